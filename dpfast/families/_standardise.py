"""Put continuous columns on one scale, and find the subspace that they span."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dpfast._common.saved import Saved

SAMPLE_ROWS = 30_000  # give a column's spread to half a percent
GROSS = 8  # times the range of a column's middle four fifths: a value farther from the median is an outlier
CHUNK_VALUES = 2**20  # bounds the temporary arrays
THICKNESS = 1e-3  # in deviations: how far a new row is expected to stray from a relation that all the data obey
ROUND_OFF = 2.0**-42  # of a value: what a few hundred operations in double precision can leave
MAX_DEVIATIONS = 1e100  # squares of standardised values must stay finite


def typical_rows(values: np.ndarray) -> np.ndarray:
    """Return the rows, or a fixed sample of them, in double precision with each column contiguous."""
    if len(values) > SAMPLE_ROWS:
        values = values[np.sort(np.random.default_rng(0).choice(len(values), SAMPLE_ROWS, replace=False))]
    return np.array(values, float, order="F")


def chunks(values: np.ndarray) -> list[np.ndarray]:
    step = max(1, CHUNK_VALUES // values.shape[1])
    return [values[start : start + step] for start in range(0, len(values), step)]


def column_ranges(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value; NaN where it has none."""
    if len(values) > 4096 and values.flags.c_contiguous and values.shape[1] < 64:
        # NumPy reduces long rows far faster than short ones.
        whole = len(values) // 64 * 64
        folded = values[:whole].reshape(-1, 64 * values.shape[1])
        ends = [extreme.reduce(folded).reshape(64, -1) for extreme in (np.fmin, np.fmax)]
        values = np.concatenate([*ends, values[whole:]])
    return np.fmin.reduce(values).astype(float), np.fmax.reduce(values).astype(float)


def center_and_spread(column: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of a column without its gross outliers; spread 0 if it is constant."""
    column = np.sort(column[~np.isnan(column)])
    if not len(column):
        return 0.0, 0.0
    middle, tenth = column[len(column) // 2], -(-len(column) // 10)
    offsets = column - middle
    reach = GROSS * (offsets[-1 - tenth] - offsets[tenth]) if len(column) >= 8 else 0
    if reach > 0:
        offsets = offsets[np.abs(offsets) <= reach]
    unit = np.abs(offsets).max()  # keeps the squares in range, whatever the units
    if unit == 0:
        return float(middle), 0.0
    return float(middle + unit * np.mean(offsets / unit)), float(unit * np.std(offsets / unit))


def locate(values: np.ndarray, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's centre, its spread, which is always positive, and whether it varies beyond round-off."""
    center, spread = np.array([center_and_spread(column) for column in sample.T]).T
    noise = max(ROUND_OFF, 2 * np.finfo(values.dtype).eps) * np.abs(center)
    noise = np.minimum(noise, 0.5)  # whole numbers are exact, however large
    if np.any(spread > noise) and np.any(faint := (spread > 0) & (spread <= noise)):
        spread = np.where(faint & (np.ptp(column_ranges(values), axis=0) <= noise), 0, spread)
    varies = spread > 0
    if not varies.all():
        low, high = column_ranges(values)
        varies = high > low + (noise if varies.any() else 0)
        center = np.where(spread > 0, center, np.nan_to_num(low))
        spread = np.where(spread > 0, spread, np.where(varies, high - low, np.where(center, np.abs(center), 1)))
    return center, spread, varies


@dataclass(frozen=True, eq=False)
class Subspace(Saved):
    """The coordinates z in which a model works: x = center + spread * (z @ loadings + residual).

    z is the standardised `columns` or, with more columns than rows, their product with `basis`. The
    residual is zero for the training rows; a new row's is given a normal density of deviation `thickness`.
    """

    center: np.ndarray
    spread: np.ndarray
    columns: np.ndarray
    loadings: np.ndarray
    basis: np.ndarray | None = None
    thickness: float = THICKNESS

    @property
    def rank(self) -> int:
        return len(self.loadings)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        z = (values[:, self.columns] - self.center[self.columns]) / self.spread[self.columns]
        return z if self.basis is None else np.nan_to_num(z) @ self.basis

    def points(self, z: np.ndarray) -> np.ndarray:
        return self.center + self.spread * (z if self.is_whole else z @ self.loadings)

    def matrices(self, z: np.ndarray) -> np.ndarray:
        """Turn covariance matrices of z into those of x."""
        return (z if self.is_whole else self.loadings.T @ z @ self.loadings) * np.outer(self.spread, self.spread)

    @property
    def is_whole(self) -> bool:
        return self.basis is None and self.rank == len(self.center)

    def log_jacobian(self, values: np.ndarray) -> float | np.ndarray:
        if self.is_whole and not np.isnan(values.max()):
            return float(-np.log(self.spread).sum())
        return np.concatenate([self._log_jacobians(part) for part in chunks(values)])

    def _log_jacobians(self, values: np.ndarray) -> np.ndarray:
        seen = ~np.isnan(values)
        if self.is_whole:
            return -(seen @ np.log(self.spread))
        z = self.coordinates(values)
        residual = (values - self.center) / self.spread - np.nan_to_num(z) @ self.loadings
        seen &= ~(np.isnan(z) @ (np.abs(self.loadings) > 1e-9)) | np.isin(np.arange(len(self.center)), self.columns)
        off_span = seen.sum(axis=1) - (~np.isnan(z)).sum(axis=1)
        distance = np.where(seen, residual / self.thickness, 0) ** 2
        shrinkage = 0 if self.basis is None else np.log(np.linalg.norm(self.basis, axis=0)).sum()
        on_span = shrinkage - seen @ np.log(self.spread)
        return on_span - (off_span * np.log(2 * np.pi * self.thickness**2) + distance.sum(axis=1)) / 2


def whole_space(center: np.ndarray, spread: np.ndarray) -> Subspace:
    return Subspace(center, spread, np.arange(len(center)), np.eye(len(center)))


def span(
    values: np.ndarray, sample: np.ndarray, center: np.ndarray, spread: np.ndarray, varies: np.ndarray
) -> Subspace:
    """Leave out constant columns, and those that earlier columns determine."""
    d = len(center)
    columns = np.flatnonzero(varies)
    if not len(columns):  # every row is the same: there is nothing to reduce to
        return whole_space(center, spread)
    z = (sample - center) / spread
    complete = z[~np.isnan(z[:, columns]).any(axis=1)]
    # A relation holds to within the rounding of the values themselves, or not at all.
    noise = np.minimum(8 * np.finfo(values.dtype).eps * (np.abs(center) / spread + 4), 0.02) + 1e-7
    rich = len(np.unique(complete[: 8 * d + 64, columns], axis=0)) > len(columns) + 1
    if rich or len(complete) > 2 * d + 2:
        kept = columns[_independent(complete[:, columns], noise[columns].max())]
    else:  # so few rows satisfy relations by chance: trust only those between two columns
        kept = columns[_distinct(complete[:, columns], noise[columns].max())]

    loadings, shifted = np.eye(d)[kept], center.copy()
    redundant = np.setdiff1d(columns, kept)
    if len(redundant):
        design = _unit_rows(np.column_stack([np.ones(len(complete)), complete[:, kept], complete[:, redundant]]))
        fit = _relations(design[:, : 1 + len(kept)], design[:, 1 + len(kept) :], pairs=len(complete) <= len(kept) + 1)
        loadings[:, redundant] = fit[1:]
        shifted[redundant] += spread[redundant] * fit[0]
    space = Subspace(shifted, spread, kept, loadings, thickness=max(THICKNESS, 10 * noise[columns].max()))
    if len(redundant) and not all(_holds(space, part, redundant) for part in chunks(values)):
        space = Subspace(center, spread, columns, np.eye(d)[columns])
    if space.rank >= len(values) > 2 and len(complete) == len(values):
        return _projected(space, values)
    return space


def _unit_rows(matrix: np.ndarray) -> np.ndarray:
    """Scaling rows keeps the relations between columns, and stops one gross outlier from imitating one."""
    return matrix / np.abs(matrix).max(axis=1, keepdims=True)


def _independent(z: np.ndarray, tolerance: float) -> np.ndarray:
    """Mark the columns that are not affine functions of those before them."""
    design = _unit_rows(np.column_stack([np.ones(len(z)), z]))
    if np.linalg.eigvalsh(design.T @ design / len(z))[0] > max(1e-8, 4 * tolerance**2):
        return np.ones(z.shape[1], bool)
    triangle = np.asarray(np.linalg.qr(design, mode="r"))
    basis, marks = np.empty((len(triangle), 0)), []
    for column in triangle.T:
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        marks.append(np.linalg.norm(rest) > tolerance * np.linalg.norm(column))
        if marks[-1]:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return np.array(marks[1:])


def _directions(z: np.ndarray) -> np.ndarray:
    centred = z - z.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)


def _distinct(z: np.ndarray, tolerance: float) -> np.ndarray:
    """Mark the columns that are not affine functions of one earlier column."""
    marks = np.ones(z.shape[1], bool)
    if len(z) >= 4:
        key = np.abs(np.random.default_rng(0).normal(size=len(z)) @ (unit := _directions(z)))
        order = np.argsort(key)  # copies are neighbours in this order
        same = 1 - np.abs(np.sum(unit[:, order[1:]] * unit[:, order[:-1]], axis=0)) < max(tolerance**2, 1e-14)
        marks[:] = False
        marks[np.minimum.reduceat(order, np.flatnonzero(np.append(True, ~same)))] = True
    return marks


def _relations(design: np.ndarray, targets: np.ndarray, pairs: bool) -> np.ndarray:
    """Regress the targets on the design's columns or, with `pairs`, each on the first and its best other one."""
    if not pairs:
        return np.linalg.lstsq(design, targets)[0]
    fit = np.zeros((design.shape[1], targets.shape[1]))
    likeness = _directions(design[:, 1:] / design[:, :1]).T @ _directions(targets / design[:, :1])
    for target, source in enumerate(1 + np.abs(likeness).argmax(axis=0)):
        fit[[0, source], target] = np.linalg.lstsq(design[:, [0, source]], targets[:, target])[0]
    return fit


def _holds(space: Subspace, values: np.ndarray, redundant: np.ndarray) -> bool:
    """Say whether leaving out the redundant columns loses nothing of these rows."""
    z, loadings = space.coordinates(values), space.loadings[:, redundant]
    targets = (values[:, redundant] - space.center[redundant]) / space.spread[redundant]
    unknown = np.isnan(z) @ (np.abs(loadings) > 1e-6)
    wrong = np.abs(np.nan_to_num(z) @ loadings - targets) > space.thickness * (1 + np.abs(targets))
    return not np.any(~np.isnan(targets) & (unknown | wrong))


def _projected(space: Subspace, values: np.ndarray) -> Subspace:
    """Rotate onto the fewer directions that so few rows can span, at unit mean variance."""
    z = space.coordinates(values)
    middle = z.mean(axis=0)
    _, singular, directions = np.linalg.svd(z - middle, full_matrices=False)
    directions = directions[singular > 1e-10 * singular[0]]
    stretch = np.sqrt(space.rank / len(directions))
    loadings = stretch * directions @ space.loadings
    # A new row leaves this span by as much as any row would have: about one deviation a column.
    return Subspace(space.points(middle), space.spread, space.columns, loadings, directions.T / stretch, 1.0)
