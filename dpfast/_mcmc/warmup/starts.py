"""The partitions from which chains and searches begin."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfast._core import mixture
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.warmup import uncollapsed


def compact(labels: np.ndarray) -> np.ndarray:
    """Renumber small non-negative labels so that none is unused."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.intc) - 1)[labels]


def cells(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    """Label each row by the nearest of `count` rows drawn at random, as the family's predictive sees it."""
    count = int(min(count, problem.n_rows, problem.process.max_clusters))
    if not problem.model.is_conjugate:
        return uncollapsed.cells(problem, count, rng)
    seeds = problem.take(rng.choice(problem.n_rows, count, replace=False)).state(np.arange(count), rng)
    return compact(mixture.assign(problem.model.rough_kernel(problem.rows), seeds.clusters(), 1.0, rng, 1e6))


def starting_labels(problem: Problem, init: Any, rng: np.random.Generator) -> np.ndarray:
    n, most = problem.n_rows, problem.process.max_clusters
    if init is None:
        return cells(problem, int(rng.integers(2, 6)), rng)
    if isinstance(init, str):
        if init not in ("one", "singletons"):
            raise ValueError(f'init must be "one", "singletons" or integer labels, not {init!r}')
        return np.zeros(n, np.intc) if init == "one" else np.arange(n) % int(min(n, most))
    labels = np.asarray(init.clustering().labels if hasattr(init, "clustering") else getattr(init, "labels", init))
    if (
        labels.dtype.kind not in "biuf"
        or labels.ndim != 1
        or not np.all(np.isfinite(labels) & (labels == np.floor(labels)))
    ):
        raise ValueError('init must be "one", "singletons" or integer labels, one for each row')
    if len(labels) != n:
        raise ValueError(f"init has {len(labels):,} labels, and data has {n:,} rows")
    small = labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < n
    labels = compact(labels.astype(np.intc)) if small else np.unique(labels, return_inverse=True)[1]
    if labels.max() >= most:
        raise ValueError(f"init has {labels.max() + 1:,} clusters, and the process allows {most:,.0f}")
    return labels
