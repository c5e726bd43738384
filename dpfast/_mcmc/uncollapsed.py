"""The sampler for `Custom` families, which keeps every cluster's parameters in the chain."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dpfast import moves as public
from dpfast._core import custom, schedule
from dpfast._core.state import Move, State
from dpfast._mcmc.problem import Problem

OFFERS = 8  # draws from the prior that share a new cluster's weight
SPARES = 8  # further draws, scored in the same call
BLOCK_ROWS = 2048
MAX_CLUSTERS = 10_000
MAX_CELLS = 32
JUDGED_ROWS = 5000
SETTLING_SWEEPS = 4


def move(problem: Problem, moves: tuple[public.Move, ...] | None) -> Move:
    for refused in moves or ():
        if not isinstance(refused, public.Gibbs):
            problem.model.require_conjugacy(f"the move {type(refused).__name__}")
    return schedule.Call(iterate)


def iterate(state: State) -> None:
    """Step the clusters' parameters, the shared values, and then each row's cluster."""
    kernel: Any = state.family
    model, rows, rng = kernel.model, kernel.rows, state.generator
    if state.n_clusters > MAX_CLUSTERS:
        raise ValueError(f"there are {state.n_clusters:,} clusters, and a Custom family can have {MAX_CLUSTERS:,}")
    model.update(rows, state.labels(), state.clusters(), kernel.get_hyper(), rng)
    if kernel.learns:
        kernel.set_hyper(model.update_shared(state.clusters(), kernel.get_hyper(), rng))
    hyper, log_likelihoods = kernel.get_hyper(), np.zeros(len(rows))

    def offered(block: np.ndarray, occupied: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        clusters = np.concatenate([occupied, model.from_prior(count, hyper, rng)])
        return clusters, model.log_likelihoods(block, clusters)

    for first in range(0, len(rows), BLOCK_ROWS):
        if state.stopping:
            break
        block, occupied = rows[first : first + BLOCK_ROWS], state.clusters()
        more = partial(offered, block, occupied[:0], SPARES + len(occupied))
        custom.reassign(state, first, OFFERS, *offered(block, occupied, OFFERS + SPARES), more, log_likelihoods)
    totals = np.bincount(state.labels(), np.maximum(log_likelihoods, -1e100))
    state.clusters()[:, :2] = np.column_stack([state.cluster_sizes(), totals])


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
    judged, best_merit = problem.rows[rng.permutation(n)[:JUDGED_ROWS]], -math.inf
    for most in range(count, 0, -1):
        if state.n_clusters < most < count:
            continue
        for _ in range(SETTLING_SWEEPS):
            watch(state)
            iterate(state)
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
    return best
