"""Find the intervals that rounded values, and lumps of equal ones, stand for.

Ties make a continuous likelihood unbounded: a cluster can shrink onto one value. The probability of an
interval is at most 1, so a chain that keeps a latent value inside each interval cannot collapse.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dpfast._common.saved import Saved
from dpfast.families._arguments import check_units

MATERIAL_TIES = 1 / 500  # the chance that two rows tie, below which a column counts as exact
# A lump has at least LUMP_ROWS rows, that many times the count of all but one of its NEIGHBOURS on either side, and
# twice the count of that one. Chance seldom does so much to a value on a grid.
LUMP_ROWS, NEIGHBOURS = 5, 3
CONSTANT_WIDTH = 1e-3  # of a constant column's value: any interval stops its variance from vanishing
LUMP_SHARE = 0.01  # of a column: fewer equal values cannot hold a cluster of their own


@dataclass(frozen=True, eq=False)
class Rounding(Saved):
    """Interval widths in the user's units: one for each column, and wider ones for lumps."""

    resolution: np.ndarray
    lumps: tuple[tuple[int, float, float], ...] = ()  # column, value, width

    def __bool__(self) -> bool:
        return bool(self.resolution.any() or self.lumps)

    @property
    def columns(self) -> set[int]:
        return {*np.flatnonzero(self.resolution).tolist(), *(column for column, _, _ in self.lumps)}

    @property
    def note(self) -> str:
        """What a model's description says of it."""
        return f", {len(self.columns)} taken as rounded" if self else ""

    @property
    def widest(self) -> np.ndarray:
        """The width of each column's widest interval."""
        widths = self.resolution.copy()
        for column, _, width in self.lumps:
            widths[column] = max(widths[column], width)
        return widths

    def variances(self, spread: np.ndarray) -> np.ndarray:
        """Return the standardised variance of a value that is uniform in each column's widest interval."""
        return (self.widest / spread) ** 2 / 12

    def widths(self, values: np.ndarray) -> np.ndarray:
        """Return the widths, in a shape that broadcasts against `values`."""
        if not self.lumps:
            return self.resolution[np.newaxis]
        widths = np.tile(self.resolution, (len(values), 1))
        for column, value, width in self.lumps:
            widths[values[:, column] == value, column] = width
        return widths

    def coarseness(self, spread: np.ndarray, columns: np.ndarray, counts: np.ndarray, scatter: np.ndarray) -> float:
        """Return `Model.coarseness` from the clusters' counts and standardised scatters in `columns`."""
        blur = (self.widest / spread)[columns] ** 2 * counts
        return float(np.average(np.max(blur / (blur + scatter + 1e-300), axis=1), weights=counts.max(axis=1) + 1e-300))


def stated_rounding(resolution: Any, spread: np.ndarray) -> Rounding:
    d = len(spread)
    try:
        widths = np.full(d, resolution, float)
    except (TypeError, ValueError):
        raise ValueError(f"resolution must be a number or one for each of {d} columns, not {resolution!r}") from None
    if not np.all((widths >= 0) & np.isfinite(widths)):
        raise ValueError(f"resolution must be finite and not negative, not {resolution!r}")
    check_units(widths, spread, "resolution", may_vanish=True)
    return Rounding(widths)


def find_rounding(sample: np.ndarray, columns: np.ndarray) -> Rounding:
    """Read the rounding of `columns` off the ties in a sample of rows."""
    resolution, lumps = np.zeros(sample.shape[1]), []
    for column in columns:
        seen = sample[:, column][~np.isnan(sample[:, column])]
        values, counts = np.unique(seen, return_counts=True)
        if len(values) == 1 < len(seen):
            resolution[column] = CONSTANT_WIDTH * (abs(values[0]) or 1)
        if len(values) < 2 or not _has_material_ties(counts):
            continue
        lumpy = _lumps(counts)
        if len(values) == 2:
            # Two values say nothing of a grid. Alone they are two groups; beside other columns, a flag.
            resolution[column] = np.ptp(values) / (10 if len(columns) == 1 else 1)
        elif _has_material_ties(counts[~lumpy]):
            resolution[column] = _grid_step(values, counts, lumpy)
        for value in values[lumpy]:
            width = _lump_width(value, np.repeat(values[~lumpy], counts[~lumpy]))
            if width > resolution[column]:
                lumps.append((int(column), float(value), width))
    return Rounding(resolution, tuple(lumps))


def _has_material_ties(counts: np.ndarray) -> bool:
    total = counts.sum()
    return bool(counts @ (counts - 1) > max(2, MATERIAL_TIES * total * (total - 1)))


def _lumps(counts: np.ndarray) -> np.ndarray:
    """Mark the values that are far commoner than those around them."""
    marks = np.zeros(len(counts), bool)
    if len(counts) >= 2 * NEIGHBOURS:
        for at in np.flatnonzero(counts >= max(LUMP_ROWS, LUMP_SHARE * counts.sum())):
            around = np.concatenate([counts[max(0, at - NEIGHBOURS) : at], counts[at + 1 : at + 1 + NEIGHBOURS]])
            marks[at] = counts[at] >= LUMP_ROWS * np.sort(around)[-2] and counts[at] >= 2 * around.max()
    return marks


def _grid_step(values: np.ndarray, counts: np.ndarray, lumpy: np.ndarray) -> float:
    # Where most rows are tied, a few values off the grid must not set its step.
    common = values[counts >= max(3, counts[~lumpy].max() / 10)]
    if len(common) >= 3 and counts[np.isin(values, common)].sum() > 0.8 * counts.sum():
        values = common
    gaps = np.diff(values)
    return float(gaps[gaps > 1e-6 * np.median(gaps)].min())


def _lump_width(value: float, others: np.ndarray) -> float:
    """A tenth of the other values' spread, but not so much that it reaches over a tenth of them."""
    low, high = np.quantile(others, [0.1, 0.9])
    return float(min((high - low) / 25, np.quantile(np.abs(others - value), 0.1)))


def starting_values(z: np.ndarray, widths: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
    """Spread standardised values over their intervals, and give the missing ones somewhere to start."""
    latent = np.array(z, float, order="C")
    if np.any(widths):
        latent += widths * (rng.random(z.shape) - 0.5)
    holes = np.isnan(latent)
    latent[holes] = rng.normal(size=np.count_nonzero(holes))
    return latent
