"""Find the sets of columns that spell out one category, as pandas.get_dummies makes them."""

from __future__ import annotations

import numpy as np

from dpfast._data.column import Name
from dpfast._data.table import Table

FIRST_ROWS = 16  # these rule out nearly every other column, so that the rest of it need not be read
LEAST_EVIDENCE = 14.0  # in nats, beyond the logarithm of the number of flags: chance then seldom makes a set


def dummy_sets(table: Table) -> list[tuple[Name, ...]]:
    """Return the sets of flags of which every row has just one. A set's columns need not be adjacent."""
    flags = {name: flag for name in _candidates(table) if (flag := _flag(table, name)) is not None}
    if len(flags) < 2:
        return []
    names, matrix, sets = list(flags), np.array(list(flags.values())), []
    is_free = np.ones(len(names), bool)
    for first in range(len(names)):
        members, covered, left = [], np.zeros(table.n_rows, bool), first + np.flatnonzero(is_free[first:])
        while is_free[first] and len(left) and not covered.all():
            members.append(left[0])
            covered |= matrix[left[0]]
            left = left[~matrix[np.ix_(left, np.flatnonzero(matrix[left[0]]))].any(axis=1)]
        if covered.all() and _evidence(matrix[members].mean(axis=1), table.n_rows) > LEAST_EVIDENCE + np.log(
            len(names)
        ):
            is_free[members] = False
            sets.append(tuple(names[at] for at in members))
    return sets


def _candidates(table: Table) -> list[Name]:
    first = table.take(slice(FIRST_ROWS))
    if table.named or not table.is_numeric(table.names[0]):
        return [name for name in table.names if _is_binary(first, name)]
    try:
        values = first.numbers()
    except (TypeError, ValueError):  # an array of objects, some of them text
        return [name for name in table.names if _is_binary(first, name)]
    return [table.names[at] for at in np.flatnonzero(((values == 0) | (values == 1)).all(axis=0))]


def _is_binary(table: Table, name: Name) -> bool:
    column = table.column(name)
    if column.labels is not None or column.categorical or column.mask is not None:
        return False
    return bool(((column.values == 0) | (column.values == 1)).all())


def _flag(table: Table, name: Name) -> np.ndarray | None:
    values = table.column(name).values == 1
    return values if _is_binary(table, name) and values.any() and not values.all() else None


def _evidence(shares: np.ndarray, n_rows: int) -> float:
    """Return minus the log chance that independent flags with these shares have just one in every row."""
    return float(-n_rows * (np.log1p(-shares).sum() + np.log(np.sum(shares / (1 - shares)))))
