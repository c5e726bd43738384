"""Special functions and scalar samplers behind the priors and processes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Positive draws that would underflow are rounded up to this, which leaves room to divide them.
TINY = 1e-250

_STIRLING_FROM = 50.0  # from here on, three terms of the series are exact to double precision


def _stirling_difference(x: Any, m: Any, module: Any) -> Any:
    """log Γ(x + m) − log Γ(x) from Stirling's series, arranged so that nothing large cancels."""
    a, b = 1 / x, 1 / (x + m)
    series = (b - a) / 12 - (b * b * b - a * a * a) / 360 + (b**5 - a**5) / 1260
    return (x - 0.5) * module.log1p(m * a) + m * (module.log(x + m) - 1) + series


def scalar_log_rising(x: float, m: float) -> float:
    """`log_rising` for two numbers, in a fraction of the time."""
    return math.lgamma(x + m) - math.lgamma(x) if x < _STIRLING_FROM else _stirling_difference(x, m, math)


def log_rising(x: ArrayLike, m: ArrayLike) -> np.ndarray:
    """Return log Γ(x + m) − log Γ(x) for x > 0 and m ≥ 0, accurately however large x is."""
    from scipy.special import gammaln

    x, m = np.broadcast_arrays(np.asarray(x, dtype=float), np.asarray(m, dtype=float))
    result = np.asarray(_stirling_difference(np.maximum(x, _STIRLING_FROM), m, np))
    small = x < _STIRLING_FROM
    result[small] = gammaln(x[small] + m[small]) - gammaln(x[small])
    return result


def log_falling(k: ArrayLike, m: ArrayLike) -> np.ndarray:
    """Return log k(k − 1)...(k − m + 1) for whole numbers: minus infinity when m > k."""
    spare = np.subtract(k, m, dtype=float)
    return np.where(spare >= 0, log_rising(np.maximum(spare, 0) + 1, m), -np.inf)


def log_sum_exp(x: np.ndarray) -> np.ndarray:
    """Reduce the last axis, which has a finite entry. On small arrays SciPy's takes ten times as long."""
    largest = x.max(axis=-1, keepdims=True)
    return largest[..., 0] + np.log(np.exp(x - largest).sum(axis=-1))


def truncated_gamma(shape: float, rate: float, upper: float, rng: np.random.Generator) -> float:
    """Draw from Gamma(shape, rate) conditioned on being at most `upper`, by rejection."""
    end = rate * upper
    if shape <= end + math.sqrt(end):  # at least a seventh of the mass is below the cut
        while (x := rng.standard_gamma(shape) / rate) > upper:
            pass
        return max(x, TINY)
    # t = log(upper / x) has the concave log density −shape·t − end·exp(−t): propose from its tangent at 0.
    while True:
        t = rng.standard_exponential() / (shape - end)
        if rng.standard_exponential() >= end * (math.expm1(-t) + t):
            return max(upper * math.exp(-t), TINY)
