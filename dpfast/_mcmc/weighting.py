"""The clusters of a weighted population, given a partition of the sampled rows.

Weights say how much of the population a row stands for, and never add information. Weights w hold as much as
(Σw)² / Σw² equal ones (Kish 1965), and are scaled to add up to that effective size.
"""

from __future__ import annotations

import numpy as np

from dpfast._core import latent, stack
from dpfast._core.family import Family
from dpfast._core.state import State
from dpfast.families._base import Costs
from dpfast.processes import DirichletProcess

LEAST_SCALE = 1e-12  # of a cluster that has no weight, so that it still counts as occupied
# A step can move a scale by a factor of several. Where steps are dear there are many columns, and they are Gibbs steps.
FEWEST_STEPS, MOST_STEPS, STEPS_NANOSECONDS = 6, 24, 5e5


def effective(weights: np.ndarray, sets: np.ndarray | None = None) -> np.ndarray:
    """Scale the weights to add up to their effective size: over all the rows, or within each of some `sets`."""
    sets = np.zeros(len(weights), np.intp) if sets is None else sets
    weights = weights / weights.max()
    totals, squares = np.bincount(sets, weights), np.bincount(sets, weights**2)
    return weights * np.divide(totals, squares, np.zeros(len(totals)), where=squares > 0)[sets]


def weighted_sizes(sizes: np.ndarray, totals: np.ndarray, discount: float) -> np.ndarray:
    """Return the sizes of clusters whose rows' weights have these `totals`. Each stays above the `discount`."""
    discount = max(discount, 0)
    return discount + (sizes - discount) * np.maximum(totals / sizes, LEAST_SCALE)


def weighted_statistics(
    kernel: Family,
    labels: np.ndarray,
    n_clusters: int,
    weights: np.ndarray,
    owners: np.ndarray | None = None,
    scale: float = 1.0,
) -> np.ndarray:
    """Return the clusters' statistics, each at its own effective size, or each of their `owners` at its own."""
    sets = labels if owners is None else owners[labels]
    return stack.gather(kernel, labels, n_clusters, scale * effective(weights, sets))


def weighted_hyper(kernel: Family, statistics: np.ndarray, costs: Costs, rng: np.random.Generator) -> np.ndarray:
    """Step the kernel's hyperparameters given weighted statistics, and return them.

    Those of the sampled rows would draw every cluster back towards the sample, most of all where clusters are alike.
    """
    if kernel.learns:
        labels = np.arange(kernel.n_rows) % len(statistics)  # which the step does not read
        state, step = State(kernel, DirichletProcess(), (1.0, 0.0), labels, rng, statistics), latent.Hyperparameters()
        for _ in range(int(np.clip(STEPS_NANOSECONDS / (len(statistics) * costs.update), FEWEST_STEPS, MOST_STEPS))):
            step(state)
    return kernel.get_hyper()
