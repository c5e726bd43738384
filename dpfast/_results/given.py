"""Read `given=`: values of other columns, in one row or many, and a stratum."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from dpfast._common.text import listed
from dpfast._data.column import Column, Name, name_of
from dpfast._data.table import Schema, Table, as_table

MAX_ROW_LABELS = 2**16  # a series with more is a column


class Given(NamedTuple):
    """Columns of `n_rows` values each. `strata` has a label for each row, if the rows have any."""

    columns: dict[Name, Column]
    n_rows: int = 1
    strata: Column | None = None
    argument: str = "given"  # as errors name them

    def take(self, rows: np.ndarray) -> Given:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Given(columns, len(rows), None if self.strata is None else self.strata.take(rows), self.argument)

    def beside(self, other: Given) -> Given:
        """Add the columns of equally many other rows."""
        return self._replace(columns=self.columns | other.columns)

    def in_strata(self, strata: Column | None) -> Given:
        """Pair these rows with strata, unless they have their own. Either side may have a single row."""
        if strata is None or self.strata is not None:
            return self
        n_strata = len(strata.values)
        if n_strata != self.n_rows and 1 not in (n_strata, self.n_rows):
            raise ValueError(f"there are {n_strata:,} strata for {self.n_rows:,} rows: give one, or one for each row")
        every = np.arange(max(n_strata, self.n_rows))
        return self.take(every % self.n_rows)._replace(strata=strata.take(every % n_strata))

    def without(self, names: Collection[Name]) -> Given:
        return self._replace(columns={name: column for name, column in self.columns.items() if name not in names})

    def table(self, names: tuple[Name, ...]) -> Table:
        """Return a table with these columns. Those that are not given are missing."""
        blank = Column(np.full(self.n_rows, np.nan))
        return Table(self.argument, [self.columns.get(name, blank) for name in names], names, False)


def columns_of(table: Table, names: Collection[Name]) -> dict[Name, Column]:
    return {name: table.column(name) for name in names if name in table}


def read_given(given: Any, schema: Schema, stratum: Name | None = None) -> Given:
    """Read a dict, a frame, a series or, if there is a `stratum` key, labels. A frame may have further columns."""
    if given is None or (isinstance(given, Mapping) and not given):
        return Given({})
    known = dict.fromkeys(schema.names if stratum is None else (*schema.names, stratum))
    is_bare = np.isscalar(given) or (isinstance(given, list | tuple | np.ndarray) and np.ndim(given) == 1)
    if is_bare and stratum is not None:
        given = {stratum: given}
    if isinstance(given, Mapping):
        if unknown := [key for key in given if name_of(key) not in known]:
            raise ValueError(f"given has {unknown[0]!r}, and the data's columns are {listed(list(known))}")
        table = _broadcast(given)
    elif _is_row(given, known):
        table = _broadcast({key: value for key, value in given.items() if name_of(key) in known})
    elif not np.isscalar(given) and hasattr(given, "shape") and (named := _named(given)):
        table = named
    else:
        raise TypeError(
            f"given must name its columns, as a dict, a frame or a series does: {{{schema.names[0]!r}: values}}. "
            "A bare label stands for a stratum, in a fit that has by="
        )
    if not any(name in table for name in known):
        raise ValueError(f"given has none of the data's columns, which are {listed(list(known))}")
    strata = table.column(stratum) if stratum is not None and stratum in table else None
    if strata is not None and strata.missing.any():
        raise ValueError(f"row {strata.missing.argmax()} of given has no stratum")
    return Given(columns_of(table, schema.names), table.n_rows, strata)


def labels_of(x: Any) -> set[Name]:
    """Return the names of the columns in a dict, a frame or a series."""
    labels = x if isinstance(x, Mapping) else getattr(x, "column_names", getattr(x, "columns", None))
    if labels is None and hasattr(x, "keys"):  # a pandas series is a column with a name, or a row with an index of them
        labels = (
            [x.name] if isinstance(x.name, str) else [key for key in x.index[:MAX_ROW_LABELS] if isinstance(key, str)]
        )
    return set() if labels is None else set(map(name_of, labels))


def _named(given: Any) -> Table | None:
    table = as_table(given, "given")
    if not table.named and hasattr(given, "columns"):  # a frame whose labels are positions
        return table.renamed(tuple(map(name_of, given.columns)), True, "given")
    return table if table.named else None


def _is_row(given: Any, known: Collection[Name]) -> bool:
    """Say whether this is a row of a pandas frame: a series with columns' names as its index, and not as its name."""
    if not hasattr(given, "keys") or given.ndim != 1 or (isinstance(given.name, str) and given.name in known):
        return False
    return any(name_of(key) in known for key in given.index)


def _broadcast(given: Mapping[Any, Any]) -> Table:
    """Make a table of the values, repeating any single one beside longer columns."""
    columns = {}
    for key, values in given.items():
        table = as_table({name_of(key): [values] if np.ndim(values) == 0 else values}, "given")
        columns[name_of(key)] = table.column(name_of(key))
    lengths = {name: len(column.values) for name, column in columns.items()}
    n_rows = max(lengths.values())
    if not set(lengths.values()) <= {1, n_rows}:
        raise ValueError(f"each entry of given must have one value or as many as the others, not {lengths}")
    body = [column.take(np.arange(n_rows) % lengths[name]) for name, column in columns.items()]
    return Table("given", body, tuple(columns), False)
