"""What the Python layer knows of a family, before and after it has seen the data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from dpfast._common.saved import Saved
from dpfast._core import family as compiled
from dpfast._data.column import Name
from dpfast._data.table import Table
from dpfast.families._describe import described
from dpfast.families._roles import Axes, Costs, Factored, Hints, Kind, Marginal, Presentation, Rows, Statistics

__all__ = [
    "Axes",
    "Costs",
    "Factored",
    "Family",
    "Kind",
    "Marginal",
    "Model",
    "Name",
    "Rows",
    "count_rows",
    "map_rows",
    "take",
]


def map_rows(function: Callable[[Any], Any], rows: Rows) -> Rows:
    """Apply `function` to each array of an encoding."""
    if isinstance(rows, tuple):
        return tuple(map_rows(function, part) for part in rows)
    return None if rows is None else function(rows)


def take(rows: Rows, index: slice | np.ndarray) -> Rows:
    return map_rows(lambda part: part[index], rows)


def count_rows(rows: Rows) -> int:
    lengths: list[int] = []
    map_rows(lambda part: lengths.append(part.shape[0]), rows)
    return lengths[0]


class Family(Saved, ABC):
    """A model for the rows of one cluster, as the user states it. Subclasses are frozen dataclasses."""

    data_defaults: ClassVar[tuple[str, ...]] = ()  # the arguments that, if None, take their prior from the data

    @abstractmethod
    def bind(self, table: Table) -> Model:
        """Fix all that is derived from the data."""

    @property
    def given(self) -> tuple[Name, ...]:
        """The columns that the family's arguments name and condition on, which `Columns` hands it unasked."""
        return ()


class Model(Family, Statistics, Hints, Presentation):
    """A family bound to data. It holds no rows, and may be passed as the family for other rows like them.

    Its fields hold its whole prior, so that a saved model means the same whatever the defaults become. A subclass
    must give `kinds`, `encode`, `kernel` and `simulate`.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__repr__" not in vars(cls):  # or `dataclass` would write one that lists every field
            cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return described(self.description, list(self.kinds), self.prior)

    def bind(self, table: Table) -> Model:
        return self

    def hyperparameter_columns(self, hyper: np.ndarray) -> dict[str, tuple[Name, ...]]:
        """For each of `hyperparameters(hyper)`, the columns along each of its axes; none if they are not columns."""
        names = tuple(name for name, kind in self.kinds.items() if kind != "given")
        named = self.hyperparameters(hyper)
        return {name: names if set(draws.shape[1:]) == {len(names)} else () for name, draws in named.items()}

    @property
    def given(self) -> tuple[Name, ...]:
        return tuple(name for name, kind in self.kinds.items() if kind == "given")

    @property
    def latent_model(self) -> Model:
        """The model that holds the prior and the parameters: this one, unless it reads measured columns."""
        return self

    def rough_kernel(self, rows: Rows) -> compiled.Family:
        """Return a kernel that scores quickly, for the search: it may take a typical latent value for exact."""
        return self.kernel(rows)

    def scattered_kernels(self, rows: Rows, count: int, rng: np.random.Generator) -> list[compiled.Family]:
        """Return at most `count` kernels, whose mean density for a row is about that of its recorded values."""
        return [self.kernel(rows, self.latent(rows, rng)) for _ in range(count)]

    def require_conjugacy(self, purpose: str) -> None:
        if not self.is_conjugate:
            raise ValueError(f"{purpose} needs a conjugate family, and {self.description} is a Custom one")
