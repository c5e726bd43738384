"""Starts and the search for `Custom` families, whose clusters have no marginal density to compare."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dpfast._core.state import State
from dpfast._mcmc.problem import Problem
from dpfast.moves._reuse import BLOCK_ROWS, sweep

MAX_CELLS = 32
JUDGED_ROWS = 5000
SETTLING_SWEEPS = 4


def cells(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    """Label each row by the nearest of `count` rows drawn at random, with the columns on one scale."""
    rows = np.ma.masked_invalid(problem.rows)
    width = np.ptp(rows, axis=0).filled(0)
    z = ((rows - rows.mean(axis=0)) / np.where(width > 0, width, 1)).filled(0)
    labels, least = np.zeros(len(z), np.intc), np.full(len(z), np.inf)
    for label, seed in enumerate(z[rng.choice(len(z), count, replace=False)]):
        distance = np.square(z - seed).sum(axis=1)
        labels[distance < least], least = label, np.minimum(distance, least)
    return np.unique(labels, return_inverse=True)[1]


def find(problem: Problem, rng: np.random.Generator, watch: Callable[[State], None]) -> State:
    """Return a good start. Sweeps alone seldom halve or join large clusters, so begin with too many.

    The cluster that is least missed is then removed, again and again, and the BIC chooses among the results.
    """
    model: Any = problem.model
    n = problem.n_rows
    count = int(min(n, 1 + math.isqrt(n), MAX_CELLS, problem.process.max_clusters))
    state = best = problem.state(cells(problem, count, rng), rng)
    by_row = state.prior.by_row  # the states made below have the exchangeable prior
    judged, best_merit = problem.rows[rng.permutation(n)[:JUDGED_ROWS]], -math.inf
    for most in range(count, 0, -1):
        if state.n_clusters < most < count:
            continue
        for _ in range(SETTLING_SWEEPS):
            watch(state)
            sweep(state)
        clusters, labels = state.clusters(), state.labels()
        scores = np.maximum(model.log_likelihoods(judged, clusters), -1e100) + np.log(clusters[:, 0] / n)
        mixed = np.logaddexp.reduce(scores, axis=1)
        merit = n * mixed.mean() - len(clusters) * (clusters.shape[1] - 1) / 2 * math.log(n)
        if merit > best_merit:
            best, best_merit = state, merit
        if most == 1 or len(clusters) == 1:
            break
        # What the rows would lose if a cluster went, and its weight were shared among the others.
        lost = -np.log1p(-np.minimum(np.exp(scores - mixed[:, np.newaxis]), 1 - 1e-15)).mean(axis=0)
        kept = np.argsort(-lost - np.log1p(-clusters[:, 0] / n))[: min(most, len(clusters)) - 1]
        for part in np.array_split(orphans := np.flatnonzero(~np.isin(labels, kept)), -(-len(orphans) // BLOCK_ROWS)):
            labels[part] = kept[model.log_likelihoods(problem.rows[part], clusters[kept]).argmax(axis=1)]
        kernel = model.kernel(problem.rows)
        kernel.set_hyper(state.family.get_hyper())
        kept, labels = np.unique(labels, return_inverse=True)
        state = State(kernel, problem.process, (state.alpha, state.sigma), labels, rng, clusters[kept])
    return problem.state(best.labels(), rng, best) if by_row else best
