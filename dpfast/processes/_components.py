"""The number of components k in a mixture of finite mixtures (Miller and Harrison 2018).

With Dirichlet(γ, ..., γ) weights and K occupied clusters among n rows,

    V(n, K) = γ^K / Γ(n) · Σ_k p(k) · k(k − 1)...(k − K + 1) · B(γk, n),

and the terms of the sum are proportional to p(k | K). They are added one by one up to 4,096 past
the largest K. From there to 2^53, where only a heavy tail has anything left, the trapezoid rule on
a slowly widening grid is good to about six digits.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from dpfast._common.numerics import log_falling, log_rising, log_sum_exp

_EXACT = 4096
_NODES_PER_E_FOLD = 1024
_LAST = 2.0**53
_NEGLIGIBLE = 45.0  # nats below the largest term
_BLOCK = 4096  # terms

Blocks = Iterator[tuple[slice, np.ndarray, np.ndarray]]


def checked(components: Any) -> Any:
    """Return `components` as a frozen SciPy distribution on 1, 2, ..."""
    from scipy.stats import rv_discrete

    if isinstance(components, rv_discrete) and components.numargs == 0:
        components = components()
    if not isinstance(getattr(components, "dist", None), rv_discrete):
        raise TypeError(
            f"components must be a frozen discrete SciPy distribution such as scipy.stats.geom(0.1), not {components!r}"
        )
    low, _ = components.support()
    if np.ndim(low) or np.isnan(low):
        raise ValueError("components must be a single distribution with valid parameters")
    if low < 1:
        raise ValueError(f"components must be a distribution on 1, 2, ..., but it starts at {low}: shift it with loc=")
    if not low < _LAST or abs(np.exp(_prior_nodes(components, 0)[1]).sum() - 1) > 1e-5:
        raise ValueError(
            f"components must be a distribution on whole numbers that varies slowly beyond its first {_EXACT:,} values"
        )
    return components


def log_sums(components: Any, concentration: float, n: int, n_clusters: np.ndarray) -> np.ndarray:
    """Return log Σ_k above for each K in `n_clusters`: minus infinity where K is impossible."""
    counts, inverse = np.unique(n_clusters, return_inverse=True)
    sums = np.full(len(counts), -np.inf)
    for rows, _, log_terms in _terms(components, concentration, n, counts):
        sums[rows] = log_sum_exp(log_terms)
    return sums[inverse].reshape(np.shape(n_clusters))


def draw(components: Any, concentration: float, n: int, n_clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw k given each K in `n_clusters`; with no rows and no clusters, from its prior."""
    counts = np.unique(n_clusters)
    drawn = np.zeros(np.shape(n_clusters), dtype=np.int64)
    for rows, k, log_terms in _terms(components, concentration, n, counts):
        for count, weights in zip(counts[rows], np.exp(log_terms - log_terms.max(axis=1)[:, None]), strict=True):
            where = n_clusters == count
            drawn[where] = rng.choice(k, size=np.count_nonzero(where), p=weights / weights.sum())
    if not drawn.all():
        raise ValueError(f"n_clusters of {np.max(n_clusters)} is impossible for {n} rows under these components")
    return drawn


def _terms(components: Any, concentration: float, n: int, counts: np.ndarray) -> Blocks:
    """Cover the possible K of the increasing `counts` with blocks: their slice, the k that matter, the log terms."""
    from scipy.special import gammaln

    top = int(counts[counts <= n].max(initial=0))
    k, log_mass = nodes(components, max(32, 1 << top.bit_length()))
    if n > 0:  # B(γk, n), from the side that cancels less
        small, large = np.minimum(concentration * k, n), np.maximum(concentration * k, n)
        log_mass = log_mass + gammaln(small) - log_rising(large, small)

    def halve(start: int, stop: int, left: int, right: int) -> Blocks:
        # p(k | K) moves right as K grows (a monotone likelihood ratio), so the middle K bounds both halves.
        middle = (start + stop) // 2
        whole = (stop - start) * (right - left) <= _BLOCK
        rows = slice(start, stop) if whole else slice(middle, middle + 1)
        log_terms = log_mass[left:right] + log_falling(k[left:right], counts[rows, None])
        yield rows, k[left:right], log_terms
        if not whole:
            kept = left + np.flatnonzero(log_terms > log_terms.max() - _NEGLIGIBLE)
            yield from halve(start, middle, left, kept[-1] + 1)
            yield from halve(middle + 1, stop, kept[0], right)

    return halve(0, int(np.count_nonzero(counts <= min(n, k[-1]))), 0, len(k))


@lru_cache(maxsize=16)
def nodes(components: Any, top: int = 32) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of k that matter for any K up to `top` and any n, and their log prior mass."""
    k, log_mass = _prior_nodes(components, top)
    log_terms = log_mass + log_falling(k, min(top, k[-1]))  # B(γk, n) falls with k, so it only helps
    stop = np.flatnonzero(log_terms > log_terms.max() - _NEGLIGIBLE)[-1] + 1
    return k[:stop], log_mass[:stop]


def _prior_nodes(components: Any, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Return values of k and the log of the prior mass that each stands for."""
    low, high = map(float, components.support())
    exact = np.arange(low, max(low, top) + _EXACT)
    steps = np.arange(1, 32 * _NODES_PER_E_FOLD) / _NODES_PER_E_FOLD
    spaced = exact[-1] + np.round(_NODES_PER_E_FOLD * np.sinh(steps))
    k = np.unique(np.minimum(np.concatenate([exact, spaced]), min(high, _LAST)))
    padded = np.concatenate([[k[0] - 1], k, [k[-1] + 1]])
    widths = (padded[2:] - padded[:-2]) / 2
    with np.errstate(all="ignore"):
        log_pmf = np.where(k == np.floor(k), components.logpmf(k), -np.inf)
    if high > _LAST and log_pmf[-1] > -np.inf:  # the last node takes the rest, as a power law
        exponent = (log_pmf[-_NODES_PER_E_FOLD] - log_pmf[-1]) / math.log(k[-1] / k[-_NODES_PER_E_FOLD])
        widths[-1] += k[-1] / (exponent - 1) if exponent > 1 else 0
    possible = log_pmf > -np.inf
    return k[possible], (log_pmf + np.log(widths))[possible]
