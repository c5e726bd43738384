"""The arguments and data checks that the continuous families share."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfast import _checks
from dpfast._table import Table
from dpfast.families._base import Family, Name
from dpfast.families._standardise import MAX_DEVIATIONS, column_ranges
from dpfast.priors import Flat, Gamma, Normal, Prior

DEFAULT_KAPPA = Gamma(0.5, 0.5, upper=0.5)
SCALE_FLOOR = 1e-12  # on the eigenvalues of a learned scale, in standardised units


def check_kappa_and_dof(kappa: Any, dof: Any) -> None:
    if kappa is not None and not isinstance(kappa, Gamma):
        _checks.real(kappa, "kappa", 1e-100, 1e100)
    if dof is not None:
        _checks.real(dof, "dof", 0, 1e12)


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
    return value.typical / spread / spread, (value.shape, value.rate * spread * spread, value.upper / spread / spread)


def default_scale_shape(n_rows: int) -> float:
    """A larger shape stops a blob from being cut into tight clusters, but few rows could not overrule it."""
    return min(max(n_rows / 8, 0.5), 4.0)


def scale_start_and_prior(
    scale: Any, dof: float, shape: float, spread: np.ndarray
) -> tuple[Any, tuple[Any, Any, Any] | None]:
    """`start_and_prior` for the scales of single columns. The default prior has this `shape`, and the mean `dof`."""
    if scale is None:
        return np.full(len(spread), dof / 2), (shape, shape / dof, np.inf)
    return start_and_prior(scale, spread)


def bound_mean(mean: Any, d: int) -> Any:
    """Return `mean`, or its prior, with a value for each column."""
    if isinstance(mean, Normal):
        return Normal(per_column(mean.mean, d, "mean"), per_column(mean.sd, d, "the sd of mean"))
    return mean if isinstance(mean, Flat) else per_column(mean, d, "mean")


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
