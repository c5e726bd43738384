"""Expectation propagation for a Dirichlet process mixture of Gaussians with known variance.

The method of Minka and Ghahramani (2003). Row i has its own location θ_i, and the prior is the urn

    f_i = (α·G₀(θ_i) + Σ_{j<i} δ(θ_i − θ_j)) / (α + i),     i = 0, 1, ...

The posterior is approximated by an independent Gaussian for each θ_j and column. Each f_i is replaced by
Gaussian messages to θ_0, ..., θ_i, chosen in turn so that means and variances match those under the true f_i,
except that no message may widen a Gaussian.

Gaussians are held as (precision, precision × mean) along a first axis of length two, in units of
the noise and with θ_j measured from x_j, so that neither scale nor offset costs precision.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._common.notices import warn
from dpfast._common.numerics import log_sum_exp
from dpfast._data.table import as_table
from dpfast._results.convergence import ConvergenceWarning
from dpfast.families._arguments import per_column
from dpfast.families._location import GaussianLocation
from dpfast.processes import DirichletProcess

_MOST_MESSAGES = 25_000_000  # n² · d, at 8 bytes each
_UNDAMPED = 50  # iterations; after these, half steps settle an oscillation


@dataclass(frozen=True, eq=False)
class Propagation:
    """The result of expectation propagation.

    Attributes
    ----------
    means : ndarray of shape (n, d)
        The posterior mean of each row's cluster location.
    log_evidence : float
        The approximation to log p(data).
    converged : bool
    iterations : int
    """

    means: np.ndarray
    log_evidence: float
    converged: bool
    iterations: int


def expectation_propagation(
    data: Any, family: Any, process: Any = None, *, max_iterations: int = 300, tolerance: float = 1e-3
) -> Propagation:
    """Approximate each row's cluster location, and the evidence, by Minka and Ghahramani's (2003) method.

    The evidence is usually too high, and more so with more rows and columns or a tiny α. Compare models with
    `log_evidence`.

    Parameters
    ----------
    data : (n,) or (n, d) array, list or data frame, with no missing value
        An iteration takes time and memory in proportion to n² · d, which is limited to 25 million:
        5,000 rows of one column.
    family : GaussianLocation
        With numbers for `variance`, `mean` and `mean_variance`.
    process : DirichletProcess, default DirichletProcess(1)
        With a number for `alpha`.
    max_iterations : int, default 300
        Passes over the rows. Stopping here gives a warning.
    tolerance : float, default 1e-3
        Stop when no update moves a mean by this many posterior standard deviations, or a variance by this share.

    Returns
    -------
    Propagation
    """
    process = DirichletProcess(1.0) if process is None else process
    if not isinstance(family, GaussianLocation):
        raise TypeError(f"family must be a dpfast.GaussianLocation for expectation propagation, not {family!r}")
    if not isinstance(process, DirichletProcess) or not isinstance(process.alpha, float):
        raise ValueError(f"process must be a DirichletProcess with a number for alpha, not {process!r}")
    if family.measured or (family.resolution is not None and np.any(family.resolution)):
        raise ValueError("expectation propagation takes values as exact: leave resolution out, and measured too")
    table, fixed = as_table(data), []
    for name in "variance", "mean", "mean_variance":
        if not isinstance(getattr(family, name), np.ndarray):
            raise ValueError(f"expectation propagation cannot learn {name}: give a number, or use sample")
        fixed.append(per_column(getattr(family, name), len(table.names), name))
    x = table.numbers()
    for row, column in np.argwhere(np.isnan(x))[:1]:
        raise ValueError(f"data has a missing value in row {row}, column {table.names[column]!r}: use sample")
    variance, mean, mean_variance = fixed
    return propagate(
        x, variance, mean, mean_variance, process.alpha, max_iterations=max_iterations, tolerance=tolerance
    )


def propagate(
    x: np.ndarray,
    variance: np.ndarray,
    mean: np.ndarray,
    mean_variance: np.ndarray,
    alpha: float,
    *,
    max_iterations: int = 300,
    tolerance: float = 1e-3,
) -> Propagation:
    """Approximate the posterior of x_i ~ N(θ_i, `variance`), θ_i ~ G, G ~ DP(`alpha`, N(`mean`, `mean_variance`))."""
    max_iterations = checks.integer(max_iterations, "max_iterations", 1)
    tolerance = checks.real(tolerance, "tolerance", above=0)
    n, d = x.shape
    if n * n * d > _MOST_MESSAGES:
        raise ValueError(
            f"expectation propagation takes at most {math.isqrt(_MOST_MESSAGES // d):,} rows of {d} column(s), "
            f"and data has {n:,}: use sample or variational"
        )
    sd = np.sqrt(variance)
    y, spread = (x - mean) / sd, mean_variance / variance
    if np.min(spread) < 1e-9:  # the rows' own precisions would vanish in rounding beside the prior's
        raise ValueError(f"mean_variance must be at least 1e-9 times variance, but is not in column {spread.argmin()}")
    order = _farthest_first(y)
    y = y[order]
    belief = np.stack([np.ones((n, d)), np.zeros((n, d))])  # the likelihood alone
    messages = [np.zeros((2, i + 1, d)) for i in range(n)]
    log_scales = np.zeros(n)
    iterations, change = 0, math.inf
    while change > tolerance and iterations < max_iterations:
        step = 1.0 if iterations < _UNDAMPED else 0.5
        iterations, change = iterations + 1, 0.0
        for i, message in enumerate(messages):
            current = belief[:, : i + 1]
            cavity = current - message
            log_mass, new_mean, new_variance = _match(cavity, y[: i + 1], spread, alpha)
            precision = np.maximum(1 / new_variance, cavity[0])  # no negative messages, so every cavity is proper
            moved = np.abs(new_mean - current[1] / current[0]) * np.sqrt(precision)
            change = max(change, float(moved.max()), float(np.abs(current[0] / precision - 1).max()))
            current += step * (np.stack([precision, precision * new_mean]) - current)
            message[:] = current - cavity
            log_scales[i] = log_mass + _log_integral(cavity) - _log_integral(current)
    if change > tolerance:
        warn(f"expectation propagation has not converged after {iterations} iterations", ConvergenceWarning)
    means = np.empty((n, d))
    means[order] = x[order] + sd * belief[1] / belief[0]
    log_evidence = log_scales.sum() + _log_integral(belief) - n * np.log(sd).sum()
    return Propagation(means, float(log_evidence), change <= tolerance, iterations)


def _match(cavity: np.ndarray, y: np.ndarray, spread: np.ndarray, alpha: float) -> tuple[float, np.ndarray, np.ndarray]:
    """Multiply the cavity by the last row's factor; return the log of the integral, the means and the variances."""
    variance = 1 / cavity[0]
    mean = cavity[1] * variance
    # The last row's partners: each earlier row, then G₀ in its own place.
    partner, partner_variance = y + mean, variance.copy()
    partner[-1], partner_variance[-1] = 0, spread
    gap, total = partner - (y[-1] + mean[-1]), partner_variance + variance[-1]
    pull = gap / total
    log_weights = -0.5 * (gap * pull + np.log(2 * math.pi * total)).sum(axis=1)
    log_weights[-1] += math.log(alpha)
    log_total = log_sum_exp(log_weights)
    share = np.exp(log_weights - log_total)[:, None]
    tied_variance = partner_variance * variance[-1] / total

    # An earlier row is tied to the last with probability `share`; the last is a mixture over its partners.
    shift = -variance * pull
    new_mean = mean + share * shift
    new_variance = share * tied_variance + (1 - share) * (variance + share * shift**2)
    shift = variance[-1] * pull
    average = (share * shift).sum(axis=0)
    new_mean[-1] = mean[-1] + average
    new_variance[-1] = (share * (tied_variance + (shift - average) ** 2)).sum(axis=0)
    return float(log_total) - math.log(alpha + (len(y) - 1)), new_mean, new_variance


def _log_integral(gaussians: np.ndarray) -> float:
    """log ∫ exp(−precision·θ²/2 + shift·θ) dθ / √(2π), summed."""
    precision, shift = gaussians
    return 0.5 * float((shift**2 / precision - np.log(precision)).sum())


def _farthest_first(y: np.ndarray) -> np.ndarray:
    """Order the rows so that each is as far as can be from the prior mean and the rows before it.

    The approximation depends on the order. This one errs less than a random one, and ignores the data's own.
    """
    order, distance = [], (y**2).sum(axis=1)
    for _ in y:
        order.append(row := int(distance.argmax()))
        distance = np.minimum(distance, ((y - y[row]) ** 2).sum(axis=1))
        distance[row] = -1
    return np.array(order)
