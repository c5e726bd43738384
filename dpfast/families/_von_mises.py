"""Angles, and other values that wrap around: directions, times of day, days of the year."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._core import dispersed, von_mises
from dpfast._core import family as compiled
from dpfast._data.table import Table
from dpfast.families._base import Axes, Costs, Family, Name
from dpfast.families._dispersed import check_dispersion, default_dispersions, refuse_many_columns, side_by_side
from dpfast.families._scalars import ScalarModel, Setting, chosen, refuse, totals

MAX_RADIANS = 2 * math.tau  # an angle of over two turns is taken as a sign of some other unit
MAX_TURNS = 1e9  # beyond this, a double no longer places an angle to a millionth of a turn
# Normal bumps of this variance, in squared steps of a grid, add up to a density that is flat to a part in 10,000.
# So under it a component for each value on the grid gains nothing.
LEAST_GRID_VARIANCE = 0.5
WIDEST_STEP = math.tau / 8  # of a grid: the points of a compass
TIE_DECIMALS = 6  # of an angle in radians, which float32 and a change of units leave alone


@dataclass(frozen=True, eq=False)
class VonMises(Family):
    """Angles, with density in proportion to exp(cos(x - μ) / `dispersion`), for each column on its own.

    Each cluster has its own μ, which is uniform a priori and is the result "mean". All clusters share a column's
    dispersion. The result "concentration" is its reciprocal, the usual κ.

    Parameters
    ----------
    period : number, optional
        One full turn in the data's unit: 360 for degrees, or 24 for hours. By default the unit is the radian, and
        an angle of over two turns is refused.
    dispersion : number or `priors.Gamma`
        About the variance in squared radians, whatever the unit: from 1e-8 to 1e4. By default it is learned, and
        where the angles were rounded it is kept above half the grid's squared step.
    """

    period: float | None = None
    _: KW_ONLY
    dispersion: Setting | None = None

    data_defaults = ("dispersion",)

    def __post_init__(self) -> None:
        if self.period is not None:
            checks.real(self.period, "period", 1e-100, 1e100)
        check_dispersion(self.dispersion)

    def bind(self, table: Table) -> VonMisesModel:
        d = len(table.names)
        refuse_many_columns(table, d)
        angles = _checked_angles(table, self.period)
        period = math.tau if self.period is None else self.period
        radians, least = angles * (math.tau / period), np.full(d, dispersed.DISPERSION_RANGE[0])
        if self.dispersion is None:
            steps = np.array([_grid_step(column) for column in radians.T])
            least = np.maximum(least, LEAST_GRID_VARIANCE * steps**2)
        starts = np.where((angles < 0).any(axis=0), -period / 2, 0.0)
        dispersions = chosen(self.dispersion, default_dispersions(np.maximum(_pooled_dispersions(radians), least)))
        return VonMisesModel(table.names, tuple(dispersions), self.period, starts, least)


def _checked_angles(table: Table, period: float | None) -> np.ndarray:
    angles = np.asarray(table.numbers(), float)
    if period is None:
        reason = "over two turns in radians. Give VonMises the data's period: 360 for degrees, or 24 for hours"
        refuse(table, np.abs(angles) > MAX_RADIANS, angles, reason)
    else:
        refuse(table, np.abs(angles) > MAX_TURNS * period, angles, f"over {MAX_TURNS:g} times the period")
    return angles


def _pooled_dispersions(radians: np.ndarray) -> np.ndarray:
    """Return each column's mean squared chord to its mean direction; that of scattered angles if there are no two."""
    counts, lengths = totals(radians * 0 + 1), np.hypot(totals(np.cos(radians)), totals(np.sin(radians)))
    return np.where(counts > 1, 2 * (counts - lengths) / np.maximum(counts - 1, 1), 2)


def _grid_step(radians: np.ndarray) -> float:
    """Return the median row's distance to the nearest other value if most rows are tied, and otherwise 0."""
    wrapped = np.round(radians[~np.isnan(radians)] % math.tau, TIE_DECIMALS) % round(math.tau, TIE_DECIMALS)
    values, counts = np.unique(wrapped, return_counts=True)
    if len(values) < 2 or counts[counts > 1].sum() <= len(wrapped) / 2:
        return 0.0
    gaps = np.diff(values, append=values[0] + math.tau)
    nearest = np.minimum(gaps, np.roll(gaps, 1))
    return min(float(np.median(np.repeat(nearest, counts))), WIDEST_STEP)


@dataclass(frozen=True, eq=False)
class VonMisesModel(ScalarModel):
    """`VonMises`, bound to data. A column's results lie in the turn that begins at its entry of `starts`."""

    hyper_names = ("dispersion",)
    kind = "continuous"

    period: float | None
    starts: np.ndarray
    least_dispersions: np.ndarray

    @property
    def turn(self) -> float:
        return math.tau if self.period is None else self.period

    def encode(self, table: Table) -> np.ndarray:
        return _checked_angles(table.select(self.names), self.period)

    def kernel(self, rows: np.ndarray, latent: None = None) -> compiled.Family:
        columns = zip(rows.T * (math.tau / self.turn), self.hyper, self.least_dispersions, strict=True)
        return side_by_side([von_mises.VonMises(*column) for column in columns])

    def log_jacobian(self, table: Table) -> float | np.ndarray:
        return math.log(math.tau / self.turn) * np.count_nonzero(~np.isnan(self.encode(table)), axis=1)

    def parameters(self, drawn: np.ndarray) -> dict[str, np.ndarray]:
        means = np.arctan2(drawn[:, 1::4], drawn[:, 0::4]) * (self.turn / math.tau)
        return {
            "mean": _together(means.T, self.starts[:, np.newaxis], self.turn).T,
            "concentration": 1 / drawn[:, 3::4],
        }

    @property
    def parameter_axes(self) -> Axes:
        return {"mean": (self.names,), "concentration": (self.names,)}

    def unwrapped(self, name: Name, draws: np.ndarray) -> np.ndarray:
        return _together(draws, self.starts[self.names.index(name)], self.turn)

    def _draw(
        self, rows: np.ndarray, row: Any, column: Any, drawn: np.ndarray, cluster: Any, rng: np.random.Generator
    ) -> np.ndarray:
        means = np.arctan2(drawn[cluster, 4 * column + 1], drawn[cluster, 4 * column])
        angles = rng.vonmises(means, 1 / drawn[cluster, 4 * column + 3]) * (self.turn / math.tau)
        return _wrapped(angles, self.starts[column], self.turn)

    @property
    def description(self) -> str:
        unit = "in radians" if self.period is None else f"of period {self.period:g}"
        return f"{super().description}, {unit}"

    @property
    def costs(self) -> Costs:
        d = len(self.names)
        return Costs(30 * d, 50 * d, 20 + 400 * self.n_learned)


def _wrapped(angles: np.ndarray, start: Any, turn: float) -> np.ndarray:
    return start + (angles - start) % turn


def _together(angles: np.ndarray, start: Any, turn: float) -> np.ndarray:
    """Write each row's angles within half a turn of their circular mean, so that means and quantiles make sense."""
    vectors = np.exp(angles * (math.tau / turn) * 1j).sum(axis=-1, keepdims=True)
    center = _wrapped(np.angle(vectors) * (turn / math.tau), start, turn)
    return _wrapped(angles, center - turn / 2, turn)
