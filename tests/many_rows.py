"""Exact laws on many tiles of rows, which enumeration cannot reach.

When the rows are copies of a few distinct ones, the posterior depends on a partition only through how many copies
of each kind every cluster holds. Sums over all partitions then follow from a recursion on those counts.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from enumeration import process_nodes
from exact import z_score
from scipy import signal, special, stats

import dpfast


@dataclass(frozen=True, eq=False)
class Copies:
    """Rows of two kinds, `counts[0]` and `counts[1]` of them, in a fixed random order."""

    values: Any  # the two distinct rows
    counts: tuple[int, int]
    family: Any
    log_marginal: Any  # of a cluster with a and b copies, written independently of dpfast

    @property
    def kinds(self):
        return np.random.default_rng(0).permutation(np.repeat([0, 1], self.counts))

    @property
    def data(self):
        return np.asarray(self.values, float)[self.kinds]


def poisson_copies(first, second, counts, shape=2.0, rate=0.5):
    def log_marginal(a, b):
        total, seen = a * first + b * np.nan_to_num(second), a + b * (not np.isnan(second))
        gammas = special.gammaln(shape + total) - special.gammaln(shape)
        return gammas + shape * np.log(rate) - (shape + total) * np.log(rate + seen)

    return Copies([first, second], counts, dpfast.Poisson(shape=shape, rate=rate), log_marginal)


def flat(n):
    """One observed row among blank ones: every partition has the same likelihood."""
    return poisson_copies(1, np.nan, (1, n - 1))


def gaussian_copies(gap, counts, kappa=0.5, dof=30.0, scale=30.0):
    def log_marginal(a, b):
        n = np.maximum(a + b, 1)
        mean = gap * b / n
        scatter = gap**2 * a * b / n + kappa * n / (kappa + n) * mean**2
        gammas = special.gammaln((dof + n) / 2) - special.gammaln(dof / 2)
        scales = dof * np.log(scale) - (dof + n) * np.log(scale + scatter)
        return gammas + (np.log(kappa / (kappa + n)) + scales) / 2

    return Copies([0, gap], counts, dpfast.Gaussian(mean=0, kappa=kappa, dof=dof, scale=scale), log_marginal)


def measured_copies(values, measured, log_likelihoods, counts, mean=0.5, kappa=0.5, dof=10.0, scale=5.0):
    """`log_likelihoods` gives those of the two rows at a latent mean and deviation, which are summed out on a grid."""
    z, log_precisions = np.meshgrid(np.linspace(-6, 6, 241), np.linspace(-3, 3, 61))
    deviations = np.exp(-log_precisions.ravel() / 2)
    prior = stats.norm.logpdf(z) + stats.loggamma(dof / 2, np.log(2 / scale)).logpdf(log_precisions)
    first, second = log_likelihoods(mean + deviations * z.ravel() / np.sqrt(kappa), deviations)

    def log_marginal(a, b):
        logs = special.log_softmax(prior.ravel()) + a[..., np.newaxis] * first + b[..., np.newaxis] * second
        return special.logsumexp(logs, axis=-1)

    family = dpfast.Gaussian(mean=mean, kappa=kappa, dof=dof, scale=scale, measured={0: measured})
    return Copies(values, counts, family, log_marginal)


@cache
def exact_means(case, process):
    """Return the posterior means of `statistics`."""
    totals = exact_sums(case, process)
    return (totals[1:] / totals[0]).astype(float)


def exact_sums(case, process):
    """Return the weight of all partitions, and then the sums of `statistics` under those weights.

    With g(a, b) the weight of a cluster over a! b!, the partitions into K clusters weigh V(n, K) g*ᴷ / K! in all,
    where g*ᴷ is the K-fold convolution. Setting one cluster aside gives the mean of any sum over clusters.
    """
    (first, second), n = case.counts, sum(case.counts)
    a, b = np.ogrid[: first + 1, : second + 1]
    size = np.maximum(a + b, 1)
    sums = _terms(a, b, case.counts)
    totals = np.zeros(1 + len(sums), np.longdouble)
    alphas, sigmas, log_masses = process_nodes(process, 48)
    for sigma in np.unique(sigmas):
        log_weight = case.log_marginal(a, b) + special.gammaln(size - sigma) - special.gammaln(1 - sigma)
        weight = np.exp((log_weight - special.gammaln(a + 1) - special.gammaln(b + 1)).astype(np.longdouble))
        weight[0, 0] = 0
        others = ((a == 0) & (b == 0)).astype(np.longdouble)  # g*ᴷ⁻¹ / (K - 1)!
        largest = 0
        for count in range(1, int(min(n, process.max_clusters)) + 1):
            log_v = special.logsumexp((process.log_v(n, count, alphas, sigma) + log_masses)[sigmas == sigma])
            one_aside = np.exp(np.longdouble(log_v)) * weight * others[::-1, ::-1]
            gained = [one_aside.sum() / count, *(np.sum(one_aside * term) for term in sums)]
            totals, largest = totals + gained, max(largest, gained[0])
            if gained[0] < 1e-8 * largest:
                break
            others = signal.convolve2d(others, weight)[: first + 1, : second + 1] / count
    return totals


def _terms(a, b, counts):
    """What each cluster adds to the number of clusters, of singletons, the entropy, and two kinds of pair."""
    size, n = a + b, sum(counts)
    return [1.0 * (size > 0), 1.0 * (size == 1), special.entr(size / n), a * b / np.prod(counts), (size / n) ** 2]


def statistics(labels, case):
    """Return the sums of `_terms` for each draw of labels."""
    room = int(labels.max()) + 1
    cells = labels + room * np.arange(len(labels))[:, np.newaxis]
    a, b = (np.bincount(cells[:, case.kinds == kind].ravel(), minlength=room * len(labels)) for kind in (0, 1))
    return np.column_stack([term.reshape(-1, room).sum(axis=1) for term in _terms(a, b, case.counts)])


def worst_score(labels, case, process):
    """Return the largest error, in Monte Carlo standard errors, of the means of `statistics`."""
    batches = 40
    scores = z_score(statistics(labels, case), exact_means(case, process), batches)
    return stats.norm.isf(stats.t.sf(np.abs(scores).max(), batches - 1))
