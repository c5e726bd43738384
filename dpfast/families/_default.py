"""Bind the user's family to the data, or choose one."""

from typing import Any

from dpfast._data.table import Table
from dpfast.families._base import Family, Model, Name
from dpfast.families._categorical import Categorical
from dpfast.families._columns import Columns
from dpfast.families._dummies import DummiesModel, dummy_sets
from dpfast.families._gaussian import ROWS_PER_COLUMN, Gaussian
from dpfast.families._multinomial import Multinomial
from dpfast.families._selective import with_switches


def bind_family(family: Any, table: Table) -> Model:
    if family is None:
        family = default_family(table)
    if not isinstance(family, Family):
        raise TypeError(f"family must be an instance of a family, such as dpfast.Gaussian(), not {family!r}")
    return with_switches(family, family.bind(table), table, alone=True)


def default_family(table: Table) -> Family:
    """Numeric and ordinal columns are jointly Gaussian, and the rest categorical.

    A set of dummies is one category, and sparse rows are multinomial.
    """
    if table.is_sparse:
        return Multinomial()
    table.refuse_unusable_columns()
    dummies = dummy_sets(table)
    taken = {name for names in dummies for name in names}
    names = [name for name in table.names if name not in taken]
    # With two levels the order says nothing, and with few rows for each column a covariance cannot use it.
    uses_order = table.n_rows >= ROWS_PER_COLUMN * len(names)
    ordinal = {name for name in names if uses_order and table.is_ordered(name) and len(table.levels(name)) > 2}
    numeric = tuple(name for name in names if name in ordinal or table.is_numeric(name))
    others = tuple(name for name in names if not (name in ordinal or table.is_numeric(name)))
    blocks: dict[tuple[Name, ...], Family] = {numeric: Gaussian(), others: Categorical()}
    blocks.pop((), None)
    blocks |= {names: DummiesModel.of(table.select(names)) for names in dummies}
    return Columns(blocks) if len(blocks) > 1 else next(iter(blocks.values()))
