"""Priors for hyperparameters. Pass one in place of a number and that hyperparameter is learned."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._common.numerics import TINY, truncated_gamma
from dpfast._common.saved import Saved

__all__ = ["Beta", "Flat", "Gamma", "Normal", "Prior", "Wishart"]

MAX_SHAPE = 1e15  # beyond it, a log density is lost to cancellation


@dataclass(frozen=True, eq=False)
class Prior(Saved):
    """The base class of priors."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name)) for field in fields(self)
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def _store(self, **values: Any) -> None:
        vars(self).update(values)


@dataclass(frozen=True, eq=False)
class Gamma(Prior):
    """The density proportional to ``x**(shape - 1) * exp(-rate * x)`` on (0, `upper`].

    Parameters
    ----------
    shape, rate : float
        Positive. Without truncation the mean is ``shape / rate``.
    upper : float, optional
        Where the density is cut off.
    """

    shape: float
    rate: float
    upper: float = math.inf

    def __post_init__(self) -> None:
        unbounded = isinstance(self.upper, float) and self.upper == math.inf
        self._store(
            shape=checks.real(self.shape, "shape", 0, MAX_SHAPE),
            rate=checks.real(self.rate, "rate", above=0),
            upper=math.inf if unbounded else checks.real(self.upper, "upper", above=0),
        )

    @property
    def typical(self) -> float:
        """A starting value inside the support."""
        return min(self.shape / self.rate, self.upper * self.shape / (self.shape + 1))

    def log_density(self, x: float) -> float:
        """Return the normalised log density at the number `x`."""
        if not 0 < x <= self.upper:
            return -math.inf
        return (self.shape - 1) * math.log(x) - self.rate * x - self._log_normaliser

    def draw(self, rng: np.random.Generator) -> float:
        """Return one draw."""
        return truncated_gamma(self.shape, self.rate, self.upper, rng)

    @cached_property
    def _log_normaliser(self) -> float:
        whole = math.lgamma(self.shape) - self.shape * math.log(self.rate)
        if self.upper == math.inf:
            return whole
        from scipy.special import gammainc, hyp1f1

        end = self.rate * self.upper
        if end > self.shape:
            return whole + math.log(gammainc(self.shape, end))
        # Left of the mean the regularised integral can underflow; Kummer's form cannot.
        return self.shape * math.log(self.upper) - end + math.log(hyp1f1(1, self.shape + 1, end) / self.shape)


@dataclass(frozen=True, eq=False)
class Beta(Prior):
    """The density proportional to ``x**(a - 1) * (1 - x)**(b - 1)`` on (0, 1).

    Parameters
    ----------
    a, b : float
        Positive. The mean is ``a / (a + b)``.
    """

    a: float
    b: float

    def __post_init__(self) -> None:
        self._store(a=checks.real(self.a, "a", 0, MAX_SHAPE), b=checks.real(self.b, "b", 0, MAX_SHAPE))

    @property
    def typical(self) -> float:
        """A starting value inside the support."""
        return _inside_unit_interval(self.a / (self.a + self.b))

    def log_density(self, x: float) -> float:
        """Return the normalised log density at the number `x`."""
        if not 0 < x < 1:
            return -math.inf
        return (self.a - 1) * math.log(x) + (self.b - 1) * math.log1p(-x) - self._log_normaliser

    def draw(self, rng: np.random.Generator) -> float:
        """Return one draw."""
        return _inside_unit_interval(rng.beta(self.a, self.b))

    @cached_property
    def _log_normaliser(self) -> float:
        return math.lgamma(self.a) + math.lgamma(self.b) - math.lgamma(self.a + self.b)


@dataclass(frozen=True, eq=False)
class Normal(Prior):
    """Independent normal distributions.

    Parameters
    ----------
    mean, sd : float or array of shape (d,)
        One number for all columns, or one for each. `sd` is positive.
    """

    mean: float | np.ndarray
    sd: float | np.ndarray

    def __post_init__(self) -> None:
        mean, sd = _number_or_array(self.mean, "mean", axes=1), _number_or_array(self.sd, "sd", axes=1)
        if np.any(sd <= 0):
            raise ValueError(f"sd must be positive, not {sd}")
        if np.ndim(mean) and np.ndim(sd) and np.size(mean) != np.size(sd):
            raise ValueError(f"mean has {np.size(mean)} entries but sd has {np.size(sd)}")
        self._store(mean=mean, sd=sd)


@dataclass(frozen=True, eq=False)
class Wishart(Prior):
    """The Wishart distribution, with mean ``dof * scale``.

    Parameters
    ----------
    dof : float
        Degrees of freedom, above d - 1.
    scale : float or array of shape (d, d)
        A positive definite matrix, or a positive multiple of the identity.
    """

    dof: float
    scale: float | np.ndarray

    def __post_init__(self) -> None:
        scale = _number_or_array(self.scale, "scale", axes=2)
        matrix = np.atleast_2d(scale)
        if not _is_positive_definite(matrix):
            raise ValueError("scale must be a positive number or a symmetric positive definite matrix")
        self._store(dof=checks.real(self.dof, "dof", above=len(matrix) - 1), scale=scale)


@dataclass(frozen=True, eq=False)
class Flat(Prior):
    """The improper uniform prior on a location."""


def _inside_unit_interval(x: float) -> float:
    """Undo rounding to exactly 0 or 1."""
    return min(max(x, TINY), math.nextafter(1, 0))


def _number_or_array(value: Any, name: str, axes: int) -> float | np.ndarray:
    """Return a finite float, or a finite read-only copy with `axes` axes."""
    wanted = f"{name} must be a number or a {'vector' if axes == 1 else 'matrix'} of numbers"
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{wanted}, not a ragged sequence") from None
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{wanted}, not {value!r}")
    if array.ndim not in (0, axes) or array.size == 0:
        raise ValueError(f"{wanted}, not an array of shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, not {value}")
    array = np.array(array, dtype=float, order="C")
    array.flags.writeable = False
    return array if array.ndim else float(array)


def _is_positive_definite(matrix: np.ndarray) -> bool:
    """Judge on the scale of correlations, so that units do not matter."""
    if matrix.shape[0] != matrix.shape[1] or np.any(matrix.diagonal() <= 0):
        return False
    sd = np.sqrt(matrix.diagonal())
    correlation = matrix / sd / sd[:, None]
    return bool(np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 1e-15)
