"""One clustering that stands for a posterior, and its clusters' parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpfast._answers.interval import Interval, ends, fewest_draws
from dpfast._answers.mixtures import Mixtures, spread
from dpfast._core import stack
from dpfast.random._weights import log_dirichlet

LEVEL = 0.95
MOST_DRAWS = 2000
EFFORT_VALUES = 2**21  # drawn for the parameters of all clusters


class Matching(NamedTuple):
    """How the snapshots' clusters correspond to the estimate's.

    `owners` gives each snapshot cluster an estimated one. An estimated cluster's parameters in a snapshot come
    from those that it owns and that are `pooled`; where there are none, from its own `statistics`.
    """

    owners: np.ndarray
    pooled: np.ndarray | None = None  # by default, all
    statistics: np.ndarray | None = None


class Clustering(ABC):
    """An estimated partition of the rows. Everything but `labels` and `sizes` is computed on first use.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        From 0, the largest cluster.
    sizes : ndarray of shape (K,)
    probabilities : ndarray of shape (n, K)
        The posterior probability that each row is in each cluster. Rows sum to 1.
    parameters : dict of str to Interval
        "weight" and the family's parameters, in the data's units, with the cluster on the first axis. Each has
        `mean`, and `lower` and `upper` ends of a 95% interval, and acts as the array of its means.
    expected_loss : float
    """

    labels: np.ndarray
    sizes: np.ndarray

    @property
    @abstractmethod
    def probabilities(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def _mixtures(self) -> Mixtures: ...

    @property
    @abstractmethod
    def _matching(self) -> Matching: ...

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    @cached_property
    def parameters(self) -> dict[str, Interval]:
        return cluster_parameters(self._mixtures, self._matching, self.sizes)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{size:,}" for size in self.sizes[:12]) + ", ..." * (self.n_clusters > 12)
        return f"<Clustering of {self.sizes.sum():,} rows; sizes {sizes}>"


def n_values(mixtures: Mixtures) -> int:
    """Count one cluster's parameters in the user's columns, which can be far more than the kernel's."""
    if not mixtures.kernel().n_parameters:
        return 0
    named = mixtures.model.parameters(mixtures.draw(np.zeros(1, np.intp), np.random.default_rng(0)))
    return sum(value.size for value in named.values())


def cluster_parameters(mixtures: Mixtures, matching: Matching, sizes: np.ndarray) -> dict[str, Interval]:
    """Summarise draws of each estimated cluster's weight and parameters, over its matches in the snapshots."""
    kernel, rng, n_snapshots, n_clusters = mixtures.kernel(), np.random.default_rng(0), len(mixtures), len(sizes)
    owners = matching.owners if matching.pooled is None else np.where(matching.pooled, matching.owners, -1)
    count = int(np.clip(EFFORT_VALUES // (n_clusters * (n_values(mixtures) + 8)), fewest_draws(LEVEL), MOST_DRAWS))
    chosen, every = spread(n_snapshots, count), np.arange(n_snapshots)
    shapes, found = np.empty((n_snapshots, n_clusters)), []
    order = np.argsort(owners, kind="stable")
    for cluster, members in enumerate(np.split(order, np.searchsorted(owners[order], np.arange(n_clusters)))[1:]):
        homes = mixtures.mixture_of[members]
        size = np.bincount(homes, mixtures.sizes[members], n_snapshots)
        shapes[:, cluster] = np.where(size > 0, size, sizes[cluster]) - mixtures.sigma
        if kernel.n_parameters:
            statistics = stack.pool(kernel, mixtures.clusters[members], homes, n_snapshots)
            if matching.statistics is not None:
                statistics[size == 0] = matching.statistics[cluster]
            clusters = stack.expand(kernel, statistics, mixtures.hypers, every)
            named = mixtures.model.parameters(stack.draw(kernel, clusters, chosen, mixtures.hypers, every, rng))
            found.append({name: _summary(draws) for name, draws in named.items()})
    shapes = np.maximum(shapes, 1e-3)  # a fractional size can be below the discount
    weights = np.exp(log_dirichlet(shapes[chosen], (count, n_clusters), rng))
    mean = (shapes / shapes.sum(axis=1, keepdims=True)).mean(axis=0)
    result = {"weight": Interval(mean, *ends(weights.T, LEVEL))}
    for name in found[0] if found else ():
        result[name] = Interval(*np.stack([summaries[name] for summaries in found], axis=1))
    return result


def _summary(draws: np.ndarray) -> np.ndarray:
    """Return the mean and the ends. Sums are taken about the first draw, so that a large offset costs no digits."""
    return np.stack([draws[0] + (draws - draws[0]).mean(axis=0), *ends(np.moveaxis(draws, 0, -1), LEVEL)])
