"""The first part of warm-up: find where the posterior is, by any means.

Local moves alone get stuck. One big cluster resists being halved when it hides many groups, and a cloud of
tiny clusters resists merging. So two starts, one cluster and many small cells, are each improved until they
stop changing, and the better goes on. On large data this happens on a subsample, which then grows fourfold at
a time. Every choice uses the chain's own generator, so chains still start, and can end, apart.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dpfast._core import mixture
from dpfast._core.gibbs import Gibbs
from dpfast._core.search import Search
from dpfast._core.state import State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.schedule import Tuning, proposer
from dpfast._mcmc.steps import conditional_steps
from dpfast._mcmc.warmup import uncollapsed
from dpfast._mcmc.warmup.starts import cells, compact

GROWTH = 4
MAX_ROUNDS = 50
INTERVAL_POINTS = 8
MAX_CELLS = 400
MAX_CELL_ROWS = 40_000  # beyond this, what the cells would find is large enough to be split off


def find_start(
    problem: Problem, rng: np.random.Generator, watch: Callable[[State], None] = lambda state: None
) -> State:
    """Return a state in the posterior's main mode. `watch` sees each state before work on it, and may raise."""
    return Seeker(problem, rng, watch).find(None)


class Seeker:
    """`watch` is shown each state before work on it begins, and may raise to end the search."""

    def __init__(self, problem: Problem, rng: np.random.Generator, watch: Callable[[State], None]) -> None:
        self.problem, self.rng, self.watch = problem, rng, watch
        self.unresolved = False  # the last rows still brought new clusters

    def find(self, given: State | None) -> State:
        """Return the best state found, from scratch or from the start that the user gave."""
        if not self.problem.model.is_conjugate:
            return given or uncollapsed.find(self.problem, self.rng, self.watch)
        found = self._grow()
        if given is None:
            return found
        self._settle(self.problem, given)
        return self._better(self.problem, given, found)

    def _grow(self) -> State:
        sizes = [self.problem.n_rows]
        while sizes[0] // GROWTH >= 250 + 10 * self.problem.model.dimension:
            sizes.insert(0, sizes[0] // GROWTH)
        state, agreed = None, False
        for size in sizes:
            part = self.problem
            if size < part.n_rows:
                part = part.take(np.sort(self.rng.choice(part.n_rows, size, replace=False, shuffle=False)))
            before = state
            state = self._settle(part, part.state(self._carried(part, before), self.rng, before))
            if size <= MAX_CELL_ROWS and not (agreed and before and _n_major(state) == _n_major(before)):
                count = min(MAX_CELLS, 2 * math.isqrt(size), size // (4 + part.model.dimension // 2))
                rival = self._settle(part, part.state(cells(part, max(2, count), self.rng), self.rng))
                agreed = _n_major(rival) == _n_major(state) and (_n_major(state) > 1 or size > 100 * count)
                state = self._better(part, state, rival)
            self.unresolved = before is not None and _n_major(state) > 1.1 * _n_major(before) + 1.5
        assert state is not None
        return state

    def _better(self, part: Problem, *states: State) -> State:
        # A merit rests on one draw of the hyperparameters. Within that noise, prefer the state with fewer clusters.
        simpler, other = sorted(states, key=_n_major)
        merits = [self._merit(state) + self._unrounding(part, state) for state in (simpler, other)]
        noise = 4 * math.sqrt(part.model.n_learned) * (_n_major(other) > _n_major(simpler))
        return other if merits[1] > merits[0] + noise else simpler

    def _unrounding(self, part: Problem, state: State) -> float:
        """Turn the log density at the latent values into that of their intervals.

        Many tight clusters draw the latent values close, which raises their density and not the data's.
        """
        clusters, sizes = state.clusters(), state.cluster_sizes()
        if not state.family.has_rounding or part.model.coarseness(clusters) < 0.05:
            return 0.0
        total = np.full(part.n_rows, -np.inf)
        for _ in range(INTERVAL_POINTS):
            kernel = part.model.kernel(part.rows, part.model.latent(part.rows, self.rng))
            kernel.set_hyper(state.family.get_hyper())
            np.logaddexp(total, mixture.log_mixture(kernel, clusters, sizes / INTERVAL_POINTS), out=total)
        gains = total - mixture.log_mixture(state.family, clusters, sizes)
        return float(np.delete(gains, state.family.incomplete_rows).sum())

    def _carried(self, part: Problem, state: State | None) -> np.ndarray:
        """Label the rows by the clusters found on fewer of them."""
        if state is None:
            return np.zeros(part.n_rows, np.intc)
        kernel = part.model.kernel(part.rows)
        kernel.set_hyper(state.family.get_hyper())
        return compact(mixture.assign(kernel, state.clusters(), state.cluster_sizes(), self.rng))

    def _settle(self, part: Problem, state: State) -> State:
        """Sweep, merge and split until the log density stops rising."""
        tuning = Tuning(np.full(part.n_rows, 255, np.uint8))
        sweep, leaving = Gibbs(tuning.chances), np.zeros(part.n_rows, np.float32)
        sweep.learn(leaving, 1.0)
        # Groups that overlap come apart only after many scans of many rows: take those where they are cheap.
        guide = proposer(part, scans=4 + int(min(part.n_rows / 500, 80 / part.model.costs.score)))
        guide.pilot = max(guide.pilot, min(part.n_rows // 32, 4096))
        search, steps = Search(guide), [step.move for step in conditional_steps(part, state)]
        if state.n_clusters > part.n_rows // 4:
            # Hyperparameters fitted to a cloud would hold it together: let it condense under the initial ones.
            self.watch(state)
            sweep(state)
        patience = 4 if part.n_rows < 10_000 else 2 if part.n_rows < 200_000 else 1
        best, waited = -math.inf, 0
        for _ in range(MAX_ROUNDS):
            self.watch(state)
            before = state.n_clusters
            for move in (*steps, sweep, search):
                move(state)
            log_joint = state.log_joint()
            rising = log_joint > best + 5 + 2 * math.sqrt(part.n_rows * leaving.mean())
            waited = 0 if rising or state.n_clusters < 0.8 * before - 2 else waited + 1
            best = max(best, log_joint)
            if waited >= patience:
                break
        state.rebuild()
        return state

    def _merit(self, state: State) -> float:
        """Approximate the log posterior mass of the partitions around this one."""
        # Dividing by the chance of these labels given the clusters counts all the labellings like them.
        spread = mixture.log_mixture(state.family, state.clusters(), state.cluster_sizes(), state.labels()).sum()
        prior = self.problem.process.log_prior((state.alpha, state.sigma))
        prior += self.problem.model.log_hyper_mass(state.family.get_hyper(), state.cluster_sizes())
        return state.log_joint() + spread + prior


def _n_major(state: State) -> int:
    """Count the clusters that are more than the passing few rows which the process always offers."""
    return int(np.count_nonzero(state.cluster_sizes() >= 3 + math.sqrt(state.n_rows) / 8))
