"""What the Python layer knows of a family, before and after it has seen the data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from dpfast._common.saved import Saved
from dpfast._core import family as compiled
from dpfast._data.column import Name
from dpfast._data.table import Table

Kind = Literal["continuous", "count", "category", "given"]  # "given": conditioned on, as trials or covariates are
# A model's encoding of the data: an array or sparse matrix with one row for each row, or a tuple of encodings.
Rows = Any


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


class Costs(NamedTuple):
    """Rough nanoseconds, from which the schedule shares out work without reading a clock."""

    score: float  # one row against one cluster
    refresh: float  # one cluster's cache from its statistics
    update: float  # the hyperparameter step, for each cluster


class Marginal(NamedTuple):
    """A model of fewer columns, and the maps to its statistics and hyperparameters from the whole model's."""

    model: Model
    statistics: Callable[[np.ndarray], np.ndarray]  # a row for each cluster
    hyper: Callable[[np.ndarray], np.ndarray]  # a row for each draw


class Factored(NamedTuple):
    """The symmetric matrices ``loadings.T @ cores @ loadings``, which would be far larger than these."""

    cores: np.ndarray  # (matrices, rank, rank)
    loadings: np.ndarray  # (rank, columns)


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


class Model(Family):
    """A family bound to data. It holds no rows, and may be passed as the family for other rows like them."""

    is_conjugate: ClassVar[bool] = True  # only `Custom` families are not

    def bind(self, table: Table) -> Model:
        return self

    @property
    def response(self) -> Name | None:
        """The column that the model regresses on others, if there is just one."""
        return None

    @property
    def given(self) -> tuple[Name, ...]:
        return tuple(name for name, kind in self.kinds.items() if kind == "given")

    @abstractmethod
    def encode(self, table: Table) -> Rows:
        """Check the rows, and return them as `kernel` reads them; the user's buffer itself where possible."""

    @abstractmethod
    def kernel(self, rows: Rows, latent: Rows = None) -> compiled.Family:
        """Return a compiled family over the rows, at its initial hyperparameters.

        It keeps its imputed and unrounded values in `latent`. Without that, it takes rounded values as
        exact and integrates out missing ones, which serves for scoring but not for accumulating.
        """

    @abstractmethod
    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        """Turn the kernel's parameters, a row for each cluster, into named arrays in the user's units."""

    @abstractmethod
    def decode(self, rows: Rows) -> dict[Name, np.ndarray]:
        """Return the columns as the user would write them, with NaN or None where a value is missing."""

    @abstractmethod
    def simulate(
        self, rows: Rows, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator, *, fresh: bool
    ) -> dict[Name, np.ndarray]:
        """Decode the rows, drawing row i's missing values given its others from the parameters `drawn[labels[i]]`.

        With `fresh`, draw every value but those of the "given" columns.
        """

    @property
    @abstractmethod
    def kinds(self) -> dict[Name, Kind]:
        """Each column that the model reads, and what it holds."""

    @property
    def description(self) -> str:
        """The model in a line of plain text."""
        return type(self).__name__.removesuffix("Model")

    def factored_parameters(self, drawn: np.ndarray) -> dict[str, Any]:
        """Return `parameters`, but with any matrices of low rank as `Factored`."""
        return self.parameters(drawn)

    def latent(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Return starting latent values, rounded ones uniform in their intervals; None where the rows need none."""
        return None

    def require_conjugacy(self, purpose: str) -> None:
        if not self.is_conjugate:
            raise ValueError(f"{purpose} needs a conjugate family, and {self.description} is a Custom one")

    def fitted(
        self, rows: Rows, labels: np.ndarray, hyper: np.ndarray, rng: np.random.Generator, hints: Any = None
    ) -> np.ndarray | None:
        """Without conjugacy, return clusters that suit these labels, perhaps starting from the clusters `hints`."""
        return None

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        """Name what is learned in the kernel's hyperparameters, a row for each draw, in the user's units."""
        return {}

    def log_jacobian(self, table: Table) -> float | np.ndarray:
        """Return what turns the kernel's log density of each row into one in the user's units."""
        return 0.0

    def log_interval_shares(self, rows: Rows) -> float | np.ndarray:
        """Return the log share of each row's rounding intervals that lies where values are possible."""
        return 0.0

    def response_moments(self, rows: Rows, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a model with a `response`, return its normal mean and deviation, (rows, parameters), in its units."""
        raise NotImplementedError

    def marginal(self, names: tuple[Name, ...]) -> Marginal | None:
        """Return the model of these columns alone, in this order, where that beats leaving the others missing."""
        return None

    @property
    def costs(self) -> Costs:
        return Costs(5.0, 50.0, 500.0)

    @property
    def dimension(self) -> int:
        """About how many rows a cluster needs before it has a shape of its own."""
        return 1

    @property
    def n_learned(self) -> int:
        """The number of free values among the hyperparameters."""
        return 0

    def log_hyper_mass(self, hyper: np.ndarray, sizes: np.ndarray) -> float:
        """Approximate the log prior mass of the hyperparameters that clusters of these sizes leave open."""
        return float(-self.n_learned / 2 * np.log(len(sizes)))

    def coarseness(self, clusters: np.ndarray) -> float:
        """Return, from 0 to 1, how much the rounding of the data matters to these clusters."""
        return 1.0
