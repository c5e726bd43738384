"""Exact prior probabilities of partitions and of the number of clusters."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dpfast._common import checks
from dpfast._common.numerics import log_rising
from dpfast._core.restaurant import advance_stirling_ratios
from dpfast.processes import MixtureOfFinite, Process, _components
from dpfast.random._arguments import as_process

_MOST_WORK = 2 * 10**10  # rows times clusters
_WORK_BETWEEN_INTERRUPTS = 10**8
_SUMMED = 64  # terms added one by one, after which a sum over rows is smooth enough to integrate
_LOG_ALPHA_RANGE = -60, 60  # wide enough that the mean is at its limits, for any n up to 1e15
# A distribution is complete once its last entry is negligible, and its sum is 1 to within the error of log V.
_NEGLIGIBLE, _SUM_ERROR = 1e-14, 1e-5


def log_probability(labels: ArrayLike, process: Process | float) -> float:
    """Return the prior log probability of the partition that `labels` describe.

    Parameters
    ----------
    labels : array of shape (n,)
        Rows with equal labels share a cluster.
    process : Process or float
        With fixed hyperparameters.
    """
    process, labels = _fixed(as_process(process)), np.asarray(labels)
    if labels.ndim != 1 or len(labels) == 0:
        raise ValueError(f"labels must have shape (n,) with n at least 1, not {labels.shape}")
    if (missing := labels != labels).any():
        raise ValueError(f"labels is NaN at row {missing.argmax()}")
    return process.log_probability(np.unique(labels, return_counts=True)[1], process.initial())


def n_clusters_pmf(n: int, process: Process | float, *, up_to: int | None = None) -> np.ndarray:
    """Return the prior distribution of the number of clusters among `n` rows.

    Time grows as `n` times the length of the result, a product limited to 2e10.

    Parameters
    ----------
    n : int
        At most 1e8.
    process : Process or float
        With fixed hyperparameters.
    up_to : int, optional
        The largest number of clusters wanted. By default the result ends at `n`, or where the rest is negligible.

    Returns
    -------
    ndarray
        Entry K is the probability of K clusters.
    """
    n, process = checks.integer(n, "n", 1, 10**8), _fixed(as_process(process))
    if up_to is not None:
        return _pmf(n, process, checks.integer(up_to, "up_to", 1, n))
    most = int(min(n, process.max_clusters))
    top = 64 + int(3 * expected_clusters(n, process))  # a first guess, doubled until it holds the tail
    while True:
        pmf = _pmf(n, process, min(top, most))
        if top >= most or (pmf[-1] < _NEGLIGIBLE and pmf.sum() > 1 - _SUM_ERROR):
            return pmf
        top *= 2


def expected_clusters(n: int, process: Process | float) -> float:
    """Return the prior mean of the number of clusters among `n` rows, for fixed hyperparameters."""
    n, process = checks.integer(n, "n", 1, 10**15), _fixed(as_process(process))
    return _expected(n, process, *process.initial())


def alpha_for(expected: float, n: int, process: Process | None = None) -> float:
    """Return the α under which `n` rows have `expected` clusters on average.

    Parameters
    ----------
    expected : float
    n : int
    process : Process, default DirichletProcess()
        Its own α is ignored and the rest is kept: pass ``PitmanYor(discount=0.3)`` or ``FiniteDirichlet(10)``.
        For `MixtureOfFinite` the result is its `concentration`.
    """
    from scipy.optimize import brentq

    expected, n = checks.real(expected, "expected"), checks.integer(n, "n", 1, 10**15)
    template = _fixed(as_process(process), free="alpha")
    sigma = template.initial()[1]

    def mean(log_alpha: float) -> float:
        return _expected(n, template, *template.alpha_and_sigma(math.exp(log_alpha), sigma))

    low, high = map(mean, _LOG_ALPHA_RANGE)
    if not low < expected < high:
        raise ValueError(
            f"expected must be above {low:.6g} and below {high:.6g} for this n and process, not {expected}"
        )
    return math.exp(brentq(lambda log_alpha: mean(log_alpha) - expected, *_LOG_ALPHA_RANGE))


def _fixed(process: Process, free: str = "") -> Process:
    if learned := [name for name in process.learned if name != free]:
        raise ValueError(
            f"process must have a number for {' and '.join(learned)}, not a prior; "
            "to average over the prior, simulate with partition(n, process, size=...)"
        )
    return process


def _pmf(n: int, process: Process, top: int) -> np.ndarray:
    """p(K) = V(n, K) · S(n, K), with S the generalised Stirling numbers."""
    if n * top > _MOST_WORK:
        raise ValueError(
            f"n = {n:,} with up to {top:,} clusters is past the limit of {_MOST_WORK:,} for their product: "
            "lower up_to, or simulate with partition(n, process, size=...)"
        )
    alpha, sigma = process.initial()
    ratios, step = np.zeros(top + 1), _WORK_BETWEEN_INTERRUPTS // top
    for start in range(1, n, step):
        advance_stirling_ratios(ratios, sigma, start, min(start + step, n))
    log_stirling = log_rising(1 - sigma, n - 1) - np.append(0, np.log(ratios[2:]).cumsum())
    return np.append(0, np.exp(process.log_v(n, np.arange(1, top + 1), alpha, sigma) + log_stirling))


def _expected(n: int, process: Process, alpha: float, sigma: float) -> float:
    """Row i + 1 opens a cluster with probability (α + σK) / (α + i), so it scales E[α + σK] by 1 + σ / (α + i)."""
    totals, masses = np.array([alpha]), np.ones(1)
    if isinstance(process, MixtureOfFinite):
        k, log_mass = _components.nodes(process.components)
        totals, masses = alpha * k, np.exp(log_mass)
    i, weights = _summation_rule(n - 1)
    reciprocals = 1 / (totals[:, None] + i)
    if abs(sigma) < 1e-100:
        growth = reciprocals @ weights
    else:  # with one component α + σ is zero, and so may be 1 + σ / (α + i) after rounding
        growth = np.expm1(np.log1p(np.maximum(sigma * reciprocals, math.nextafter(-1, 0))) @ weights) / sigma
    return float(1 + masses @ ((totals + sigma) * growth) / masses.sum())


def _summation_rule(last: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights that sum a smooth function over 1, ..., `last`, to about nine digits.

    After the first terms comes Euler and Maclaurin's midpoint formula: an integral, taken over
    log i by Gauss and Legendre's rule, and a correction from the slope at each end.
    """
    if last <= 2 * _SUMMED:
        return np.arange(1.0, last + 1), np.ones(last)
    nodes, weights = np.polynomial.legendre.leggauss(_SUMMED)
    half = math.log((last + 0.5) / (_SUMMED + 0.5)) / 2
    i = (_SUMMED + 0.5) * np.exp(half * (nodes + 1))
    return (
        np.concatenate([np.arange(1, _SUMMED + 1), i, [_SUMMED, _SUMMED + 1, last, last + 1]]),
        np.concatenate([np.ones(_SUMMED), half * weights * i, np.array([-1, 1, 1, -1]) / 24]),
    )
