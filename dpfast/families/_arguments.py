"""The arguments and data checks that the continuous families share."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._data.table import Table
from dpfast.families._base import Family, Name
from dpfast.families._standardise import MAX_DEVIATIONS, column_ranges
from dpfast.priors import Flat, Gamma, Normal, Prior

DEFAULT_KAPPA = Gamma(0.5, 0.5, upper=0.5)
MAX_RATIO = 1e45  # of a length in a prior to the data's spread, either way
SCALE_FLOOR = 1e-12  # on the eigenvalues of a learned scale, in standardised units: keeps tied rows' density finite


def check_kappa_and_dof(kappa: Any, dof: Any) -> None:
    if kappa is not None:
        checks.real(kappa.typical if isinstance(kappa, Gamma) else kappa, "kappa", 1e-100, 1e100)
    if dof is not None:
        checks.real(dof, "dof", 1e-12, 1e12)


def check_hyperparameters(family: Family, **priors: tuple[type, ...]) -> None:
    """Check that each named field is None, one of its priors, or numbers, which it then holds as an array."""
    for name, allowed in priors.items():
        value = getattr(family, name)
        if isinstance(value, Prior) and not isinstance(value, allowed):
            raise TypeError(f"the prior of {name} must be {' or '.join(kind.__name__ for kind in allowed)}")
        if value is not None and not isinstance(value, Prior):
            object.__setattr__(family, name, _finite(value, name))


def check_positive(family: Family, *names: str) -> None:
    for name in names:
        if isinstance(value := getattr(family, name), np.ndarray) and not np.all(value > 0):
            raise ValueError(f"{name} must be positive, not {value}")


def start_and_prior(value: Any, spread: Any = 1.0) -> tuple[Any, tuple[Any, Any, Any] | None]:
    """Return a fixed or starting value, and any gamma prior's shape, rate and upper bound, in units of `spread`²."""
    if not isinstance(value, Gamma):
        return value / spread / spread, None
    with np.errstate(over="ignore"):  # a bound beyond the doubles is no bound
        upper = value.upper / spread / spread
    return value.typical / spread / spread, (value.shape, value.rate * spread * spread, upper)


def default_scale_shape(n_rows: int) -> float:
    """A larger shape stops a blob from being cut into tight clusters, but few rows could not overrule it.

    A shape of 4 is worth 8 rows. The shape is never more than the worth of a quarter of the rows, unless that is
    below the vague 1/2.
    """
    return min(max(n_rows / 8, 0.5), 4.0)


def scale_start_and_prior(
    scale: Any, mean: float, shape: float, spread: np.ndarray
) -> tuple[Any, tuple[Any, Any, Any] | None]:
    """`start_and_prior` for the scales of single columns. None is a gamma prior in standardised units."""
    if scale is None:
        return np.full(len(spread), mean / 2), (shape, shape / mean, np.inf)
    return start_and_prior(scale, spread)


def check_units(length: Any, spread: np.ndarray, name: str, *, may_vanish: bool = False) -> None:
    """Refuse a length so far from the data's spread that products of standardised values would leave the doubles."""
    if np.any(length / MAX_RATIO > spread) or (not may_vanish and np.any(length <= spread / MAX_RATIO)):
        raise ValueError(
            f"{name} is out of scale with the data by a factor of over {MAX_RATIO:g}: is it in their units?"
        )


def bound_mean(mean: Any, center: np.ndarray, spread: np.ndarray) -> Any:
    """Return `mean`, or its prior, with a value for each column."""
    if isinstance(mean, Flat):
        return mean
    if isinstance(mean, Normal):
        sd = per_column(mean.sd, len(center), "the sd of mean")
        check_units(sd, spread, "the sd of mean")
        return Normal(bound_mean(mean.mean, center, spread), sd)
    mean = per_column(mean, len(center), "mean")
    check_units(np.abs(mean - center), spread, "mean", may_vanish=True)
    return mean


def bound_variance(value: Any, spread: np.ndarray, name: str) -> Any:
    """Return a fixed variance with a value for each column; a prior, or None, as it is."""
    if value is None:
        return None
    value = per_column(value, len(spread), name) if isinstance(value, np.ndarray) else value
    check_units(np.sqrt(value.typical if isinstance(value, Gamma) else value), spread, name)
    return value


def checked_numbers(table: Table, names: tuple[Name, ...], center: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return the table's values, none of them so far out that its standardised square would overflow."""
    values = table.numbers()
    if values.shape[1] != len(names):
        raise ValueError(f"{table.argument} has {values.shape[1]} columns, and the family {len(names)}")
    reach = MAX_DEVIATIONS * np.minimum(spread, 1e200)
    low, high = center - reach, center + reach
    if not low.max() < values.min() <= values.max() < high.min():
        least, greatest = column_ranges(values)
        for column in np.flatnonzero((least < low) | (greatest > high))[:1]:
            row = np.argmax((values[:, column] < low[column]) | (values[:, column] > high[column]))
            raise ValueError(
                f"{table.argument} has {values[row, column]:g} in row {row}, column {names[column]!r}: "
                f"over {MAX_DEVIATIONS:g} times the column's spread. Use NaN for a missing value"
            )
    return values


def _finite(value: Any, name: str) -> np.ndarray:
    array = np.array(value)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite numbers or a prior, not {value!r}")
    return array.astype(float)


def per_column(value: Any, d: int, name: str) -> np.ndarray:
    if np.shape(value) not in ((), (1,), (d,)):
        raise ValueError(f"{name} must be a number or one for each of {d} columns, not of shape {np.shape(value)}")
    return np.full(d, value, float)
