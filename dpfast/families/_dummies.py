"""Sets of flags that spell out one category, as pandas.get_dummies makes them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpfast._common.text import listed, plural
from dpfast._core import family as compiled
from dpfast._data.column import Level, Name
from dpfast._data.table import Table
from dpfast.families._base import Axes, Costs, Kind, Model, Rows
from dpfast.families._categorical import Categorical, CategoricalModel
from dpfast.families._readings import refuse

FIRST_ROWS = 16  # these rule out nearly every other column, so that the rest of it need not be read
LEAST_EVIDENCE = 14.0  # in nats: chance then seldom makes a set, even among thousands of flags


@dataclass(frozen=True, eq=False)
class DummiesModel(Model):
    """`model` is that of one column, which holds the position of a row's flag, or the number of flags if it has none.

    Rows hold the flags. One with several, or with none where the data had no such row, has an unseen category.
    """

    names: tuple[Name, ...]
    model: CategoricalModel

    @classmethod
    def of(cls, table: Table) -> DummiesModel:
        positions = _positions(table.numbers())[:, np.newaxis]
        return cls(table.names, Categorical().bind(Table(table.argument, positions, table.names[:1], False)))

    @property
    def kinds(self) -> dict[Name, Kind]:
        return dict.fromkeys(self.names, "category")

    def encode(self, table: Table) -> np.ndarray:
        flags = table.select(self.names).numbers()
        for name, flag in zip(self.names, flags.T, strict=True):
            refuse((flag != 0) & (flag != 1) & ~np.isnan(flag), flag, table.argument, name, "but a dummy is 0 or 1")
        return flags.astype(np.float32)

    def decode(self, rows: np.ndarray) -> dict[Name, np.ndarray]:
        values = np.array([False, True, None], object)[np.nan_to_num(rows, nan=2).astype(np.intp)]
        return dict(zip(self.names, values.T, strict=True))

    def kernel(self, rows: np.ndarray, latent: Rows = None) -> compiled.Family:
        return self.model.kernel(self._codes(rows))

    def log_jacobian(self, table: Table) -> np.ndarray:
        codes = self._codes(rows := self.encode(table))[:, 0]
        for row in np.flatnonzero(np.isnan(codes) & ~np.isnan(rows).all(axis=1))[:1]:
            raise ValueError(
                f"{table.argument}, row {row} has only some of the dummies {listed(self.names)}, which are one "
                "category: give them all, or the one that is set"
            )
        return self.model.log_unseen * (codes == self._n_levels)

    def simulate(
        self, rows: np.ndarray, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator, *, fresh: bool
    ) -> dict[Name, np.ndarray]:
        # Gumbel noise picks a level in proportion to its probability, among those that a row's flags leave open.
        holes = np.isnan(rows) | fresh
        keys = drawn[labels] + rng.gumbel(size=(len(rows), self._n_levels))
        keys[:, : len(self.names)][~holes] = -np.inf
        is_open = ~((rows == 1) & ~holes).any(axis=1, keepdims=True)
        picked = keys.argmax(axis=1, keepdims=True) == np.arange(len(self.names))
        return self.decode(np.where(holes, picked & is_open, rows))

    @property
    def costs(self) -> Costs:
        return self.model.costs

    @property
    def n_learned(self) -> int:
        return self.model.n_learned

    def log_hyper_mass(self, hyper: np.ndarray, sizes: np.ndarray) -> float:
        return self.model.log_hyper_mass(hyper, sizes)

    def switches(self, hyper: np.ndarray) -> dict[Name, np.ndarray]:
        return {name: switch for switch in self.model.switches(hyper).values() for name in self.names}

    @property
    def description(self) -> str:
        return f"Categorical on {plural(len(self.names), 'flag')}"

    @property
    def column_notes(self) -> dict[Name, str]:
        return dict.fromkeys(self.names, f"one category with {self.names[0]!r}")

    @property
    def categories(self) -> dict[Name, tuple[Level, ...]]:
        return dict.fromkeys(self.names, (False, True))

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        """Give each flag the probabilities that it would have as a column of its own."""
        shares = zip(self.parameter_axes, np.exp(drawn).T[: len(self.names)], strict=True)
        return {key: np.column_stack([1 - share, share]) for key, share in shares}

    @property
    def parameter_axes(self) -> Axes:
        return {f"probabilities[{name}]": (levels,) for name, levels in self.categories.items()}

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        return self.model.hyperparameters(hyper)

    @property
    def prior(self) -> dict[str, Any]:
        return self.model.prior

    @property
    def _n_levels(self) -> int:
        return len(self.model.levels[0])

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        return np.minimum(_positions(rows), self._n_levels).astype(np.float32)[:, np.newaxis]


def _positions(flags: np.ndarray) -> np.ndarray:
    """Return each row's set flag; with none, their number; with several, one more; and NaN where it is not known."""
    counts, size = np.sum(flags == 1, axis=1), flags.shape[1]
    positions = np.where(counts == 1, np.argmax(flags == 1, axis=1), size + (counts > 1))
    return np.where((counts == 0) & np.isnan(flags).any(axis=1), np.nan, positions)


def dummy_sets(table: Table) -> list[tuple[Name, ...]]:
    """Return the sets of flags that are never set together, where chance would have had them so.

    A set's columns need not be adjacent. Each flag in turn gathers the later ones that fit, and a rare flag, which
    fits anywhere, is kept only where the set then covers every row or the flag is next to another of it.
    """
    flags = {name: flag for name in _candidates(table) if (flag := _flag(table, name)) is not None}
    if len(flags) < 2:
        return []
    names, matrix, sets = list(flags), np.array(list(flags.values())), []
    is_free = np.ones(len(names), bool)
    for first in range(len(names)):
        members, left = [], first + np.flatnonzero(is_free[first:])
        while is_free[first] and len(left):
            members.append(left[0])
            left = left[~matrix[np.ix_(left, np.flatnonzero(matrix[left[0]]))].any(axis=1)]
        if matrix[members].sum() < table.n_rows:
            members = [at for rank, at in enumerate(members) if at == first + rank]
        if len(members) > 1 and _evidence(matrix[members].sum(axis=1), table.n_rows) > LEAST_EVIDENCE:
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


def _evidence(counts: np.ndarray, n_rows: int) -> float:
    """Return minus the log chance that flags which are set in so many rows, each at random, never meet."""
    before = counts.cumsum() - counts
    return sum(
        math.lgamma(n_rows + 1) - math.lgamma(n_rows - own + 1) - math.lgamma(free + 1) + math.lgamma(free - own + 1)
        for own, free in zip(counts.tolist(), (n_rows - before).tolist(), strict=True)
    )
