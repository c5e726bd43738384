"""Bind the user's family to the data, or choose one."""

from typing import Any

from dpfast._table import Table
from dpfast.families._base import Family, Model
from dpfast.families._gaussian import Gaussian


def bind_family(family: Any, table: Table) -> Model:
    if family is None:
        table.refuse_unusable_columns()
        family = Gaussian()
    if not isinstance(family, Family):
        raise TypeError(f"family must be an instance of a family, such as dpfast.Gaussian(), not {family!r}")
    return family.bind(table)
