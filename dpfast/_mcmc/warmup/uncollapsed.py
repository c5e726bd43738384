"""Starts and the search for `Custom` families, whose clusters have no marginal density to compare."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dpfast._core import latent, mixture
from dpfast._core.state import State
from dpfast._mcmc.problem import Problem
from dpfast.families._base import map_rows, take
from dpfast.moves._reuse import BLOCK_ROWS, sweep

MAX_CELLS = 32  # each is removed in a round of its own
JUDGED_ROWS = 5000  # their mean log density is known to about a hundredth of a nat
SETTLING_SWEEPS = 4  # after a cluster has gone, for the others to take its place


def cells(problem: Problem, count: int, rng: np.random.Generator) -> np.ndarray:
    """Label each row by the nearest of `count` rows drawn at random, with the columns on one scale."""
    parts: list = []
    map_rows(parts.append, problem.rows)
    rows = np.ma.masked_invalid(np.column_stack([part for part in parts if isinstance(part, np.ndarray)]))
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
    n = problem.n_rows
    count = int(min(n, 1 + math.isqrt(n), MAX_CELLS, problem.process.max_clusters))
    state = best = problem.state(cells(problem, count, rng), rng)
    by_row = state.prior.by_row  # the states made below have the exchangeable prior
    judged, best_merit = rng.permutation(n)[:JUDGED_ROWS], -math.inf
    for most in range(count, 0, -1):
        if state.n_clusters < most < count:
            continue
        for _ in range(SETTLING_SWEEPS):
            watch(state)
            sweep(state)
            latent.Hyperparameters()(state)  # those of any conjugate blocks
        clusters, labels, shares = state.statistics(), state.labels(), state.cluster_sizes() / n
        scores = np.maximum(_scores(problem, state, judged), -1e100) + np.log(shares)
        mixed = np.logaddexp.reduce(scores, axis=1)
        merit = n * mixed.mean() - len(clusters) * (clusters.shape[1] - 1) / 2 * math.log(n)
        if merit > best_merit:
            best, best_merit = state, merit
        if most == 1 or len(clusters) == 1:
            break
        # What the rows would lose if a cluster went, and its weight were shared among the others.
        lost = -np.log1p(-np.minimum(np.exp(scores - mixed[:, np.newaxis]), 1 - 1e-15)).mean(axis=0)
        kept = np.argsort(-lost - np.log1p(-shares))[: min(most, len(clusters)) - 1]
        for part in np.array_split(orphans := np.flatnonzero(~np.isin(labels, kept)), -(-len(orphans) // BLOCK_ROWS)):
            labels[part] = kept[_scores(problem, state, part)[:, kept].argmax(axis=1)]
        values = map_rows(np.array, state.latent)
        kernel = problem.model.kernel(problem.rows, values)
        kernel.set_hyper(state.family.get_hyper())
        kept, labels = np.unique(labels, return_inverse=True)
        state = State(kernel, problem.process, (state.alpha, state.sigma), labels, rng, clusters[kept])
        state.latent = values
    return problem.state(best.labels(), rng, best) if by_row else best


def _scores(problem: Problem, state: State, index: np.ndarray) -> np.ndarray:
    """Return the log density of some of the rows in each of the state's clusters."""
    kernel = problem.model.kernel(take(problem.rows, index))
    kernel.set_hyper(state.family.get_hyper())
    scores = mixture.log_scores(kernel, state.clusters())
    kernel.check()
    return scores
