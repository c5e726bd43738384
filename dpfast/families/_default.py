"""Bind the user's family to the data, or choose one."""

from typing import Any

from dpfast._data.table import Table
from dpfast.families._base import Family, Model
from dpfast.families._categorical import Categorical
from dpfast.families._columns import Columns
from dpfast.families._gaussian import Gaussian
from dpfast.families._multinomial import Multinomial


def bind_family(family: Any, table: Table) -> Model:
    if family is None:
        family = default_family(table)
    if not isinstance(family, Family):
        raise TypeError(f"family must be an instance of a family, such as dpfast.Gaussian(), not {family!r}")
    return family.bind(table)


def default_family(table: Table) -> Family:
    """Sparse rows are multinomial. Otherwise numeric columns are jointly Gaussian, and the rest categorical."""
    if table.is_sparse:
        return Multinomial()
    table.refuse_unusable_columns()
    numeric = tuple(name for name in table.names if table.is_numeric(name))
    others = tuple(name for name in table.names if not table.is_numeric(name))
    if numeric and others:
        return Columns({numeric: Gaussian(), others: Categorical()})
    return Gaussian() if numeric else Categorical()
