"""Users' own families, in plain NumPy and without conjugacy."""

from __future__ import annotations

import math
import zlib
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from dpfast._common.text import listed
from dpfast._core import custom
from dpfast._data.table import Table
from dpfast.families._base import Costs, Family, Kind, Model, Name

Values = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]

HEADER = 2  # a cluster's size and log likelihood come before its parameters
PRIOR_DRAWS = 64  # scored at once, and averaged for a new cluster in each draw of the shared values
FIXED_PRIOR_BATCHES = 64  # of those, where nothing is shared and so one average serves every draw
FITTING_UPDATES = 8  # take a cluster from the best candidate to about its posterior
FITTING_ROWS = 256  # of a cluster: enough to rank the candidates


class Custom(Family):
    """The base class for a family of your own. It needs no conjugacy, and works with every process.

    Write `draw_prior`, `log_likelihood` and `update`. Parameters are a dict of numbers or arrays, under names
    of your choice. `x` is a read-only float array of some rows, with one axis if the data had one, and with NaN
    for a missing value. Take all random numbers from `rng`, and change neither `self` nor the arguments:
    chains share the instance. To save a run, make the class a dataclass.

    Attributes
    ----------
    kind : {"continuous", "count"}
        What the modelled columns hold, for the plots.
    given : tuple of column names
        The columns that the family only conditions on, such as covariates. `x` then has two axes, with the modelled
        columns first and these last, in this order. `draw_rows` takes their values as a third argument.
    """

    kind: ClassVar[Kind] = "continuous"
    given: tuple[Name, ...] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(cls.given, str | int):
            raise TypeError(f"{cls.__name__}.given must be a tuple of columns, such as {(cls.given,)!r}")

    @abstractmethod
    def draw_prior(self, size: int, shared: Values, rng: np.random.Generator) -> Values:
        """Return the parameters of `size` clusters drawn from the prior, with the cluster on the first axis."""

    @abstractmethod
    def log_likelihood(self, x: np.ndarray, parameters: Values) -> np.ndarray:
        """Return the log density of each row under each of several clusters, as an array of shape (rows, clusters)."""

    @abstractmethod
    def update(self, x: np.ndarray, parameters: Values, shared: Values, rng: np.random.Generator) -> Values:
        """Return new parameters for one cluster with the rows `x`, by a step that leaves their posterior invariant."""

    def initial_shared(self) -> Values:
        """Return starting values for the hyperparameters of the prior that are learned. By default, none."""
        return {}

    def update_shared(self, parameters: Values, shared: Values, rng: np.random.Generator) -> Values:
        """Return new shared values, by such a step given the parameters of all the occupied clusters."""
        raise TypeError(f"{type(self).__name__} has initial_shared, so it needs an update_shared method")

    def draw_rows(self, parameters: Values, rng: np.random.Generator, *given: np.ndarray) -> np.ndarray:
        """Return one new row from each of several clusters, for `sample_predictive` and `impute`.

        If the family has `given` columns, it is passed their values, of shape (rows, columns), and returns only the
        modelled ones. A single modelled column then has one axis.
        """
        raise TypeError(f"{type(self).__name__} needs a draw_rows method to draw new rows")

    def bind(self, table: Table) -> CustomModel:
        label = f"{type(self).__name__}.given"
        if not isinstance(self.given, tuple | list) or len(set(self.given)) < len(self.given):
            raise TypeError(f"{label} must be a tuple of columns, each named once, not {self.given!r}")
        if absent := [name for name in self.given if name not in table.names]:
            raise ValueError(f"{label} has {listed(absent)}, and {table.argument}'s columns are {listed(table.names)}")
        if len(self.given) == len(table.names):
            raise ValueError(f"{label} has every column, which leaves none to model")
        shared = _arrays(self.initial_shared(), self, "initial_shared")
        drawn = _arrays(self.draw_prior(3, self.initial_shared(), np.random.default_rng(0)), self, "draw_prior")
        if not drawn or "weight" in drawn:
            raise ValueError(f'{type(self).__name__}.draw_prior must return some parameters, and none named "weight"')
        shapes = {name: value.shape[1:] for name, value in drawn.items()}
        return CustomModel(self, table.names, table.flat, shapes, {name: value.shape for name, value in shared.items()})


@dataclass(frozen=True, eq=False)
class CustomModel(Model):
    """A `Custom` family, bound to data. It calls the user's methods, and checks all that they return."""

    family: Custom
    names: tuple[Name, ...]
    flat: bool
    shapes: Shapes
    shared_shapes: Shapes

    is_conjugate: ClassVar[bool] = False

    def encode(self, table: Table) -> np.ndarray:
        if len(table.names) != len(self.names):
            raise ValueError(f"{table.argument} has {len(table.names)} columns, and the family {len(self.names)}")
        rows, (modelled, given) = np.ascontiguousarray(table.numbers(), float), self._positions
        if self.family.kind == "count":
            table.select([table.names[at] for at in modelled]).counts()
        # A row with nothing to score needs nothing to condition on.
        lacking = np.isnan(rows[:, given]) & ~np.isnan(rows[:, modelled]).all(axis=1, keepdims=True)
        if lacking.any():
            row, column = np.argwhere(lacking)[0]
            raise ValueError(
                f"{table.argument} column {self.family.given[column]!r}, row {row} is missing, "
                f"and {self.description} conditions on it"
            )
        return rows

    def kernel(self, rows: np.ndarray, latent: None = None) -> custom.Custom:
        hyper = self._packed(self.family.initial_shared(), self.shared_shapes, (), "initial_shared")
        return custom.Custom(self, rows, sum(map(math.prod, self.shapes.values())), hyper)

    def from_prior(self, size: int, hyper: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return clusters drawn from the prior."""
        drawn = self.family.draw_prior(size, _unpacked(hyper, self.shared_shapes), rng)
        return np.hstack([np.ones((size, HEADER)), self._packed(drawn, self.shapes, (size,), "draw_prior")])

    def log_likelihoods(self, rows: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        result = self.family.log_likelihood(self._shown(rows), self.parameters(clusters))
        if np.shape(result) != (len(rows), len(clusters)):
            raise ValueError(
                f"{self.description}.log_likelihood must return an array of shape (rows, clusters), "
                f"here {len(rows), len(clusters)}, not {np.shape(result)}"
            )
        result = np.ascontiguousarray(result, float)
        if not result.max() < np.inf:
            row, cluster = np.argwhere(~(result < np.inf))[0]
            advice = ": it must leave out missing values" if np.isnan(rows[row]).any() else ""
            raise ValueError(
                f"{self.description}.log_likelihood returned {result[row, cluster]} for the row {rows[row]} under "
                f"{_unpacked(clusters[cluster, HEADER:], self.shapes)}{advice}"
            )
        return result

    def log_prior_predictive(self, rows: np.ndarray, hyper: np.ndarray) -> np.ndarray:
        """Return the log of each row's mean likelihood over draws from the prior."""
        rng = np.random.default_rng(zlib.crc32(hyper.tobytes()))  # so that one question always gets one answer
        batches = 1 if len(hyper) else FIXED_PRIOR_BATCHES
        total = np.full(len(rows), -np.inf)
        for _ in range(batches):
            scores = np.maximum(self.log_likelihoods(rows, self.from_prior(PRIOR_DRAWS, hyper, rng)), -1e300)
            top = scores.max(axis=1, keepdims=True)
            total = np.logaddexp(total, top[:, 0] + np.log(np.exp(scores - top).mean(axis=1) / batches))
        return total

    def update(self, rows: np.ndarray, labels: np.ndarray, clusters: np.ndarray, hyper: np.ndarray, rng: Any) -> None:
        """Step each cluster's parameters, in place."""
        shared, x = _unpacked(hyper, self.shared_shapes), self._shown(rows[np.argsort(labels, kind="stable")])
        ends = np.bincount(labels).cumsum().tolist()
        for values, start, end in zip(clusters[:, HEADER:], [0, *ends], ends, strict=False):
            new = self.family.update(x[start:end], _unpacked(values, self.shapes), shared, rng)
            values[:] = self._packed(new, self.shapes, (), "update")

    def update_shared(self, clusters: np.ndarray, hyper: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        new = self.family.update_shared(self.parameters(clusters), _unpacked(hyper, self.shared_shapes), rng)
        return self._packed(new, self.shared_shapes, (), "update_shared")

    def fitted(
        self, rows: np.ndarray, labels: np.ndarray, hyper: np.ndarray, rng: np.random.Generator, hints: Any = None
    ) -> np.ndarray:
        """Start each cluster from the likeliest of some candidates, and update it a few times."""
        candidates = self.from_prior(PRIOR_DRAWS, hyper, rng)
        candidates = candidates if hints is None else np.vstack([candidates, hints])
        sizes = np.bincount(labels)
        groups = np.split(np.argsort(labels, kind="stable"), sizes.cumsum()[:-1])
        fits = (np.maximum(self.log_likelihoods(rows[group[:FITTING_ROWS]], candidates), -1e100) for group in groups)
        clusters = candidates[[fit.sum(axis=0).argmax() for fit in fits]]
        for _ in range(FITTING_UPDATES):
            self.update(rows, labels, clusters, hyper, rng)
        clusters[:, 0], clusters[:, 1] = sizes, 0
        return clusters

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        return _unpacked(drawn[:, HEADER:], self.shapes)

    def hyperparameter_columns(self, hyper: np.ndarray) -> dict[str, tuple[Name, ...]]:
        return dict.fromkeys(self.shared_shapes, ())  # their axes are the user's own

    def hyperparameters(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        return _unpacked(hyper, self.shared_shapes)

    def simulate(
        self, rows: np.ndarray, drawn: np.ndarray, labels: np.ndarray, rng: np.random.Generator, *, fresh: bool
    ) -> dict[Name, np.ndarray]:
        modelled, given = self._positions
        holes = np.isnan(rows[:, modelled]) | fresh
        if np.any(holes != holes[:, :1]):
            raise TypeError(f"{self.description} is a Custom family, which cannot draw part of a row given the rest")
        if not len(wanted := np.flatnonzero(holes[:, 0])):
            return self.decode(rows)
        values = rows[wanted][:, given]
        if np.isnan(values).any():
            name = self.family.given[np.isnan(values).any(axis=0).argmax()]
            raise ValueError(f"{self.description} cannot draw a row that lacks column {name!r}, which it conditions on")
        new = self.family.draw_rows(self.parameters(drawn[labels[wanted]]), rng, *([values] if given else []))
        shape = () if self.flat or (given and len(modelled) == 1) else (len(modelled),)
        rows = rows.copy()
        rows[wanted[:, np.newaxis], modelled] = self._packed(
            {"rows": new}, {"rows": shape}, (len(wanted),), "draw_rows"
        )
        return self.decode(rows)

    @property
    def kinds(self) -> dict[Name, Kind]:
        return {name: "given" if name in self.family.given else self.family.kind for name in self.names}

    @property
    def description(self) -> str:
        return type(self.family).__name__

    @property
    def costs(self) -> Costs:
        return Costs(40.0 + 20 * len(self.names), 10_000.0, 20_000.0)

    @cached_property
    def _positions(self) -> tuple[list[int], list[int]]:
        """Those of the modelled columns, and of the given ones."""
        modelled = [at for at, name in enumerate(self.names) if name not in self.family.given]
        return modelled, [self.names.index(name) for name in self.family.given]

    def _shown(self, rows: np.ndarray) -> np.ndarray:
        modelled, given = self._positions
        if given:
            rows = rows[:, modelled + given]
        view = rows[:, 0] if self.flat else rows[:]
        view.flags.writeable = False
        return view

    def _packed(self, values: Any, shapes: Shapes, leading: tuple[int, ...], method: str) -> np.ndarray:
        """Join what a method returned along a last axis."""
        arrays = _arrays(values, self.family, method)
        found = {name: array.shape for name, array in arrays.items()}
        if found != (wanted := {name: leading + shape for name, shape in shapes.items()}):
            raise ValueError(f"{self.description}.{method} must return arrays of the shapes {wanted}, not {found}")
        packed = np.concatenate([np.empty((*leading, 0)), *(arrays[name].reshape(*leading, -1) for name in shapes)], -1)
        if not np.isfinite(packed).all():
            name = next(name for name in shapes if not np.isfinite(arrays[name]).all())
            raise ValueError(f"{self.description}.{method} returned NaN or infinity in {name!r}")
        return packed


def _arrays(values: Any, family: Custom, method: str) -> dict[str, np.ndarray]:
    arrays = {name: np.asarray(value) for name, value in values.items()} if isinstance(values, dict) else None
    if arrays is None or not all(isinstance(name, str) and part.dtype.kind in "biuf" for name, part in arrays.items()):
        raise TypeError(f"{type(family).__name__}.{method} must return a dict from names to numbers, not {values!r}")
    return arrays


def _unpacked(packed: np.ndarray, shapes: Shapes) -> Values:
    """Cut a copy of the last axis into named arrays."""
    values, start, packed = {}, 0, packed.copy()
    for name, shape in shapes.items():
        end = start + math.prod(shape)
        values[name], start = packed[..., start:end].reshape(packed.shape[:-1] + shape)[()], end
    return values
