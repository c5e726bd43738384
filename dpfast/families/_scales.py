"""The monotone maps between a column's recorded values and its latent Gaussian ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from dpfast._common.saved import Saved
from dpfast._data.column import Level, Name
from dpfast._data.table import Table
from dpfast.families._base import Kind

MOST_LOG = 690.0  # the exponential of a latent value stays a float up to here


class Latent(NamedTuple):
    """What recorded values say of their latent ones: that they are from `low` to `high`, which are equal if exact."""

    low: np.ndarray
    high: np.ndarray
    point: np.ndarray  # a finite value between them
    log_factor: np.ndarray  # turns the latent value's density, or the interval's probability, into the value's density


@dataclass(frozen=True, eq=False)
class Scale(Saved, ABC):
    """Its methods take arrays of recorded numbers, with NaN for a missing one, and may warn of invalid operations."""

    kind: ClassVar[Kind] = "continuous"
    is_whole: ClassVar[bool] = False  # its values are whole numbers

    @abstractmethod
    def latent(self, x: np.ndarray) -> Latent: ...

    @abstractmethod
    def recorded(self, z: np.ndarray) -> np.ndarray:
        """Return what is recorded of latent values."""

    @abstractmethod
    def threshold(self, x: np.ndarray) -> np.ndarray:
        """Return the latent value up to which the recorded one is at most x."""

    @property
    @abstractmethod
    def note(self) -> str:
        """How the column is read, in a few words."""

    @property
    def is_exact(self) -> bool:
        """Whether every value gives its latent one."""
        return False

    def is_impossible(self, x: np.ndarray) -> np.ndarray:
        return np.zeros(x.shape, bool)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        """Return the log derivative of the latent value, for a scale that takes errors."""
        return np.zeros(x.shape)

    def numbers(self, table: Table, name: Name) -> np.ndarray:
        return table.select([name]).numbers()[:, 0]

    def values(self, x: np.ndarray) -> np.ndarray:
        """Undo `numbers`."""
        return x


@dataclass(frozen=True, eq=False)
class Bounded(Scale):
    """Real values from `low` to `high`, each of which may be infinite. A value stands for an interval of `resolution`.

    Values on a bound stand for all those within that bound's entry of `margins`. Where it is 0 they are impossible.
    """

    low: float
    high: float
    resolution: float
    margins: tuple[float, float]

    @property
    def is_exact(self) -> bool:
        return not (self.resolution or any(self.margins))

    def latent(self, x: np.ndarray) -> Latent:
        start, end = self.low + self.margins[0], self.high - self.margins[1]
        is_first, is_last = x <= self.low, x >= self.high
        low, high, point = x - self.resolution / 2, x + self.resolution / 2, x.copy()
        low[is_first], high[is_first], point[is_first] = self.low, start, (self.low + start) / 2
        low[is_last], high[is_last], point[is_last] = end, self.high, (self.high + end) / 2
        low, high = self._mapped(low), self._mapped(high)
        inside = np.where(low < high, -np.log(self.resolution), self.log_slope(x))
        return Latent(low, high, self._mapped(point), np.where(is_first | is_last, 0, inside))

    def recorded(self, z: np.ndarray) -> np.ndarray:
        if not self._is_mapped:
            return z
        ratio = np.exp(np.clip(z, -MOST_LOG, MOST_LOG))
        if self.high == np.inf:
            x = self.low + ratio
        elif self.low == -np.inf:
            x = self.high - 1 / ratio
        else:
            x = self.low + (self.high - self.low) * (ratio / (1 + ratio))
        x = np.clip(x, np.nextafter(self.low, np.inf), np.nextafter(self.high, -np.inf))
        return np.select([x < self.low + self.margins[0], x > self.high - self.margins[1]], [self.low, self.high], x)

    def threshold(self, x: np.ndarray) -> np.ndarray:
        inside = np.clip(x, self.low + self.margins[0], self.high - self.margins[1])
        return np.select([x < self.low, x >= self.high], [-np.inf, np.inf], self._mapped(inside))

    @property
    def note(self) -> str:
        if not self._is_mapped:
            return "real"
        return "positive" if (self.low, self.high) == (0, np.inf) else f"from {self.low:g} to {self.high:g}"

    def is_impossible(self, x: np.ndarray) -> np.ndarray:
        below = x < self.low if self.margins[0] else x <= self.low
        return below | (x > self.high if self.margins[1] else x >= self.high)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return np.log(1 / (x - self.low) + 1 / (self.high - x)) if self._is_mapped else np.zeros(x.shape)

    @property
    def _is_mapped(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    def _mapped(self, x: np.ndarray) -> np.ndarray:
        if not self._is_mapped:
            return x
        x = np.clip(x, self.low, self.high)
        above_low = x - self.low if self.low > -np.inf else 1
        below_high = self.high - x if self.high < np.inf else 1
        return np.log(above_low) - np.log(below_high)


@dataclass(frozen=True, eq=False)
class Limited(Scale):
    """Real values that pile up on `limits`, either of which may be infinite. Each takes in those within its margin.

    Where a limit is censoring, it stands for all the values beyond it. Its density is then its probability over
    `width`, as a rounded value's is. Otherwise it is a lump, and is left to the family's own rounding. No one stated
    the limits, so a new value beyond them is taken as exact.
    """

    limits: tuple[float, float]
    margins: tuple[float, float]
    is_censoring: tuple[bool, bool]
    width: float

    @property
    def is_exact(self) -> bool:
        return not any(self.is_censoring)

    def latent(self, x: np.ndarray) -> Latent:
        is_first, is_last = (x == self.limits[0]) & self.is_censoring[0], (x == self.limits[1]) & self.is_censoring[1]
        low = np.where(is_first, -np.inf, x - is_last * self.margins[1])
        high = np.where(is_last, np.inf, x + is_first * self.margins[0])
        return Latent(low, high, x, np.where(is_first | is_last, -np.log(self.width), 0))

    def recorded(self, z: np.ndarray) -> np.ndarray:
        return np.select([z < self.limits[0] + self.margins[0], z > self.limits[1] - self.margins[1]], self.limits, z)

    def threshold(self, x: np.ndarray) -> np.ndarray:
        inside = np.clip(x, self.limits[0] + self.margins[0], self.limits[1] - self.margins[1])
        return np.select([x < self.limits[0], x >= self.limits[1]], [-np.inf, np.inf], inside)

    @property
    def note(self) -> str:
        sides = zip(self.limits, self.is_censoring, strict=True)
        return ", ".join(f"{'censored' if cuts else 'a lump'} at {at:g}" for at, cuts in sides if np.isfinite(at))


@dataclass(frozen=True, eq=False)
class Counts(Scale):
    """Whole numbers from `low` to `high`: the nearest to exp(z) - 1 (Canale and Dunson 2011)."""

    low: float
    high: float

    kind = "count"
    is_whole = True

    def latent(self, x: np.ndarray) -> Latent:
        low, high = self.threshold(x - 1), self.threshold(x)
        return Latent(low, high, np.log1p(x), np.where(low < high, 0, -np.log1p(x)))

    def recorded(self, z: np.ndarray) -> np.ndarray:
        return np.clip(np.round(np.expm1(np.minimum(z, MOST_LOG))), self.low, self.high) + 0.0  # never -0

    def threshold(self, x: np.ndarray) -> np.ndarray:
        return np.where(x < self.low, -np.inf, np.where(x >= self.high, np.inf, np.log(np.floor(x) + 1.5)))

    @property
    def note(self) -> str:
        return "a count" if (self.low, self.high) == (0, np.inf) else f"a count from {self.low:g} to {self.high:g}"

    def is_impossible(self, x: np.ndarray) -> np.ndarray:
        return (x < self.low) | (x > self.high) | (np.floor(x) < x)


@dataclass(frozen=True, eq=False)
class Graded(Scale):
    """Consecutive whole numbers from `first`, between `thresholds`. `points` has a latent value for each.

    A value between two of them counts as the nearer, and one beyond them all as exact.
    """

    first: float
    thresholds: np.ndarray
    points: np.ndarray

    is_whole = True

    def latent(self, x: np.ndarray) -> Latent:
        place = np.round(x - self.first)
        is_level = (place >= 0) & (place < len(self.points))
        at, edges = np.where(is_level, place, 0).astype(np.intp), self._edges
        low, high, point = (np.where(is_level, part[at], x) for part in (edges[:-1], edges[1:], self.points))
        return Latent(low, high, point, np.zeros(x.shape))

    def recorded(self, z: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(z), z, self.first + self.thresholds.searchsorted(z))

    def threshold(self, x: np.ndarray) -> np.ndarray:
        return self._edges[(self.first + np.arange(len(self.points))).searchsorted(x, "right")]

    @property
    def note(self) -> str:
        return f"ordinal, with {len(self.points):,} levels"

    @property
    def _edges(self) -> np.ndarray:
        return np.concatenate([[-np.inf], self.thresholds, [np.inf]])


@dataclass(frozen=True, eq=False)
class Ordinal(Graded):
    """`Graded` positions among `levels`. Any other level has the log probability `log_unseen` in every cluster."""

    levels: tuple[Level, ...]
    log_unseen: float

    kind = "category"

    def latent(self, x: np.ndarray) -> Latent:
        is_unseen = x == len(self.levels)
        return super().latent(np.where(is_unseen, np.nan, x))._replace(log_factor=self.log_unseen * is_unseen)

    def numbers(self, table: Table, name: Name) -> np.ndarray:
        codes = table.codes(name, self.levels)
        return np.where(codes < 0, np.nan, codes)

    def values(self, x: np.ndarray) -> np.ndarray:
        return np.array([*self.levels, None], object)[np.fmax(x, -1).astype(np.intp)]
