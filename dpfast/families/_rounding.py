"""Find the intervals that rounded values, and lumps of equal ones, stand for.

Ties make a continuous likelihood unbounded: a cluster can shrink onto one value. The probability of an
interval is at most 1, so a chain that keeps a latent value inside each interval cannot collapse.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dpfast._common.saved import Saved
from dpfast._data.column import Name
from dpfast.families._arguments import check_units

MATERIAL_TIES = 1 / 500  # the chance that two rows tie, below which a column counts as exact
# A lump has at least LUMP_ROWS rows, that many times the count of all but one of its NEIGHBOURS on either side, and
# twice the count of that one. Chance seldom does so much to a value on a grid.
LUMP_ROWS, NEIGHBOURS = 5, 3
CONSTANT_WIDTH = 1e-3  # of a constant column's value: any interval stops its variance from vanishing
LUMP_SHARE = 0.01  # of a column: fewer equal values cannot hold a cluster of their own
HEAP_RATIO, HEAP_ERRORS = 1.5, 3.0  # a heap is so many times its neighbours, and so many standard errors above them
SHARED_JUMP = 1.5  # the median square of a count's jump from its neighbours, in variances: chance gives 0.45
SHARED_NEIGHBOURS = 8  # on either side: the mean of so many counts, each as variable as it is large, errs by a quarter
FEWEST_HEAPS = 4  # fewer peaks at even steps may well be groups


@dataclass(frozen=True, eq=False)
class Rounding(Saved):
    """Interval widths in the user's units: for each column, for each value of an uneven grid, and for lumps."""

    resolution: np.ndarray
    lumps: tuple[tuple[int, float, float], ...] = ()  # column, value, width
    grids: tuple[tuple[int, np.ndarray, np.ndarray], ...] = ()  # column, values, widths; `resolution` is their median

    is_integrated: ClassVar[bool] = False  # a kernel without latent values takes rounded ones as exact

    def __bool__(self) -> bool:
        return bool(self.resolution.any() or self.lumps)

    @property
    def columns(self) -> set[int]:
        return {*np.flatnonzero(self.resolution).tolist(), *(column for column, _, _ in self.lumps)}

    @property
    def note(self) -> str:
        """What a model's description says of it."""
        return f", {len(self.columns)} taken as rounded" if self else ""

    def notes(self, names: tuple[Name, ...]) -> dict[Name, str]:
        """Say how each rounded column is read."""
        parts: dict[int, list[str]] = {column: [] for column in sorted(self.columns)}
        uneven = {column for column, _, _ in self.grids}
        for column in np.flatnonzero(self.resolution).tolist():
            parts[column].append(
                "rounded unevenly" if column in uneven else f"rounded to {self.resolution[column]:.3g}"
            )
        for column, value, _ in self.lumps:
            parts[column].append(f"a lump at {value:g}")
        return {names[column]: ", ".join(own) for column, own in parts.items()}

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
        if not (self.lumps or self.grids):
            return self.resolution[np.newaxis]
        widths = np.tile(self.resolution, (len(values), 1))
        for column, knots, steps in self.grids:
            widths[:, column] = np.interp(np.nan_to_num(values[:, column]), knots, steps)
        for column, value, width in self.lumps:
            widths[values[:, column] == value, column] = width
        return widths

    def coarseness(self, spread: np.ndarray, columns: np.ndarray, counts: np.ndarray, scatter: np.ndarray) -> float:
        """Return `Model.coarseness` from the clusters' counts and standardised scatters in `columns`."""
        blur = (self.widest / spread)[columns] ** 2 * counts
        return float(np.average(np.max(blur / (blur + scatter + 1e-300), axis=1), weights=counts.max(axis=1) + 1e-300))


class CellWidths:
    """Stands in for a `Rounding`, with a width for each cell of one set of rows.

    The widths may be those of open intervals and of noise too, as src/families/intervals.pxd describes.
    """

    is_integrated = True

    def __init__(self, widths: np.ndarray) -> None:
        self._widths = widths

    def __bool__(self) -> bool:
        return bool(self._widths.any())

    def widths(self, values: np.ndarray) -> np.ndarray:
        return self._widths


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


def find_rounding(sample: np.ndarray, columns: np.ndarray, n_parameters: int | None = None) -> Rounding:
    """Read the rounding of `columns` off the ties in a sample of rows.

    A component has `n_parameters`: by default, two for each column.
    """
    n_parameters = n_parameters or 2 * len(columns)
    resolution, lumps, grids = np.zeros(sample.shape[1]), [], []
    for column in columns:
        seen = sample[:, column][~np.isnan(sample[:, column])]
        values, counts = np.unique(seen, return_counts=True)
        if len(values) == 1 < len(seen):
            resolution[column] = CONSTANT_WIDTH * (abs(values[0]) or 1)
        if len(values) < 2 or not _has_material_ties(counts):
            continue
        lumpy = lumps_among(counts)
        if len(values) == 2:
            # Two values say nothing of a grid. Alone they are two groups; beside other columns, a flag.
            resolution[column] = np.ptp(values) / (10 if len(columns) == 1 else 1)
        elif period := _heap_period(values, counts, n_parameters):
            resolution[column] = period
        elif _has_material_ties(counts[~lumpy]):
            resolution[column] = _grid_step(values, counts, lumpy)
            if _is_uneven(values[~lumpy], counts[~lumpy], resolution.item(column)):
                steps = _local_steps(values[~lumpy], counts[~lumpy])
                grids.append((int(column), values[~lumpy], steps))
                resolution[column] = np.median(steps.repeat(counts[~lumpy]))
        for value in values[lumpy]:
            width = _lump_width(value, np.repeat(values[~lumpy], counts[~lumpy]))
            if width > resolution[column]:
                lumps.append((int(column), float(value), width))
    return Rounding(resolution, tuple(lumps), tuple(grids))


def _has_material_ties(counts: np.ndarray) -> bool:
    total = counts.sum()
    return bool(counts @ (counts - 1) > max(2, MATERIAL_TIES * total * (total - 1)))


def lumps_among(counts: np.ndarray) -> np.ndarray:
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


def _heap_period(values: np.ndarray, counts: np.ndarray, n_parameters: int) -> float:
    """Return the step of a coarser grid on which some of the rows were recorded, or 0 if there is none.

    Its heaps come at even steps, and rise from a flat floor of other values: groups would have flanks and valleys.
    Intervals as wide as that step smooth the heaps out exactly. They also blur the other values, so they are used only
    where a heap could pay for a component of its own, at half the price that BIC sets.
    """
    beside = np.maximum(counts[:-2], counts[2:])
    is_clear = counts[1:-1] - beside > HEAP_ERRORS * np.sqrt(counts[1:-1] + beside)
    heaps = 1 + np.flatnonzero(is_clear & (counts[1:-1] >= HEAP_RATIO * beside))
    if len(heaps) < FEWEST_HEAPS:
        return 0.0
    heights, floors = counts[heaps], beside[heaps - 1]
    if np.all(heights * np.log(heights / floors) - heights + floors < n_parameters / 4 * np.log(heights)):
        return 0.0
    gaps = np.diff(values[heaps])
    period = float(np.quantile(gaps, 0.5, method="lower"))
    is_regular = np.abs(gaps - period) < period / 20
    starts, ends = heaps[:-1][is_regular], heaps[1:][is_regular]
    flanks, floor = (counts[starts + 1] + counts[ends - 1]).sum() / 2, counts[(starts + ends) // 2].sum()
    widest_gaps = [np.diff(values[start : end + 1]).max() for start, end in zip(starts, ends, strict=True)]
    is_filled = np.median(widest_gaps) < 0.6 * period  # a half, where every second value is a heap
    if is_regular.sum() < max(FEWEST_HEAPS - 1, len(gaps) / 2) or flanks > HEAP_RATIO * floor or not is_filled:
        return 0.0
    return _heap_period(values[heaps], counts[heaps], n_parameters) or period  # such as tens among fives


def _is_uneven(values: np.ndarray, counts: np.ndarray, step: float) -> bool:
    """Say whether most rows are tied on values that have no neighbour about a step away."""
    gaps = np.pad(np.diff(values), 1, constant_values=np.inf)
    is_apart = np.minimum(gaps[:-1], gaps[1:]) > 1.2 * step
    return len(values) > NEIGHBOURS and counts[is_apart & (counts > 2)].sum() > counts.sum() / 2


def _local_steps(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the gap around each value: a median, so that the space between two groups does not count.

    Where the counts jump about, rows share values for some other reason than rounding, as members of one department
    share its rating. Only the average over a value's neighbours then says anything of the density.
    """
    windows, gaps = np.lib.stride_tricks.sliding_window_view, np.diff(values)
    ends = np.minimum(gaps[[0, -1]], 2 * gaps[[1, -2]])
    local_gaps = np.median(windows(np.pad(gaps, 2, constant_values=tuple(ends)), 4), axis=1)
    jumps = (counts[1:-1] - (counts[:-2] + counts[2:]) / 2) ** 2 / (counts[1:-1] + (counts[:-2] + counts[2:]) / 4)
    if len(values) <= 2 * SHARED_NEIGHBOURS or np.median(jumps) < SHARED_JUMP:
        return local_gaps
    mean_gaps = windows(np.pad(local_gaps, SHARED_NEIGHBOURS, "edge"), 2 * SHARED_NEIGHBOURS + 1).mean(axis=1)
    return 2 * SHARED_NEIGHBOURS * mean_gaps


def _lump_width(value: float, others: np.ndarray) -> float:
    """A tenth of the other values' spread, but not so much that it reaches over a tenth of them."""
    low, high = np.quantile(others, [0.1, 0.9])
    return float(min((high - low) / 25, np.quantile(np.abs(others - value), 0.1)))


def starting_values(z: np.ndarray, widths: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
    """Spread standardised values over their intervals, and give the missing ones somewhere to start."""
    latent = np.array(z, float, order="C")
    if np.any(widths):
        ranks, is_open = rng.random(z.shape), np.isinf(widths)
        latent += np.where(is_open, np.sign(widths) * ranks, np.where(is_open, 0, widths) * (ranks - 0.5))
    holes = np.isnan(latent)
    latent[holes] = rng.normal(size=np.count_nonzero(holes))
    return latent
