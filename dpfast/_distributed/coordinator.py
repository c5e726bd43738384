"""An iteration, as the client sees it: from sufficient statistics alone.

1. Draw the hyperparameters, then the parameters and weights of the clusters that hold an anchor.
2. All blocks take the anchored sweep of `dpfast.moves._anchored` at once.
3. A block takes its turn at the thin collapsed sweep, with all other rows held still. That is Gibbs sampling on a
   subset of the rows which does not depend on the state, and it opens and closes clusters.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dpfast._core.state import State
from dpfast._distributed.shard import CLIENT, Key, Report, Totals, generator, no_rows, pooled
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.steps import conditional_steps
from dpfast._results.mixtures import Snapshot
from dpfast.moves._anchored import draw_anchored
from dpfast.processes import Values

CYCLE = 32  # each block takes a turn at least once in so many iterations

Work = Callable[[str, dict[Key, tuple[Any, ...]]], dict[Key, Report]]  # has shards take a step, given its arguments


class ChainSummary(NamedTuple):
    """All that the client knows of a chain."""

    reports: list[Report]  # by block
    hyper: np.ndarray
    values: Values


class Coordinator:
    """Directs chains that advance together. `problem` counts all the rows, but holds only one, of zeros."""

    def __init__(self, problem: Problem, seeds: list[int], n_blocks: int, warmup: int) -> None:
        self.problem, self.seeds, self.n_blocks, self.warmup = problem, seeds, n_blocks, warmup
        self.kernel = problem.model.kernel(problem.rows)

    def start(self, work: Work, starts: list[Snapshot]) -> list[ChainSummary]:
        orders = []
        for start in starts:
            n_rows, n_clusters = int(start.sizes.sum()), len(start.sizes)
            opening = np.exp(self.problem.process.log_new(n_rows + 1, n_clusters, start.alpha, start.sigma))
            orders.append((Totals(start.sizes, start.statistics), float(opening), start.hyper))
        reports = self._everywhere(work, "start", orders)
        return [ChainSummary(own, at.hyper, (at.alpha, at.sigma)) for own, at in zip(reports, starts, strict=True)]

    def iterate(self, work: Work, summaries: list[ChainSummary], iteration: int) -> list[ChainSummary]:
        orders, settings = [], []
        for seed, summary in zip(self.seeds, summaries, strict=True):
            state = self.state(summary, generator(seed, self.n_blocks, iteration, CLIENT))
            for step in conditional_steps(self.problem, state):
                step.move(state)
            held = np.concatenate([np.flatnonzero(report.anchored) for report in summary.reports])
            # A row's antithetic step depends on the order of the clusters. That of their names depends on the past.
            slots = state.generator.permutation(np.flatnonzero(np.isin(state.slot_names(), held)))
            hyper = self.kernel.get_hyper()
            clusters, sizes = state.clusters()[slots], state.cluster_sizes()[slots]
            drawn = draw_anchored(self.kernel, clusters, sizes, state.sigma, state.generator)
            orders.append((iteration, hyper, state.slot_names()[slots], *drawn))
            settings.append((hyper, (state.alpha, state.sigma)))
        reports = self._everywhere(work, "sweep", orders)
        self._take_turns(work, reports, settings, iteration)
        return [ChainSummary(own, *setting) for own, setting in zip(reports, settings, strict=True)]

    def state(self, summary: ChainSummary, rng: np.random.Generator) -> State:
        """Return a state for steps that read no row. It is valid until the next call."""
        kernel = self.kernel
        sizes, statistics = pooled(kernel, [report.totals for report in summary.reports])
        kernel.set_hyper(summary.hyper)
        label, background = np.array([sizes.argmax()]), np.zeros((len(sizes), kernel.width))
        return State(kernel, self.problem.process, summary.values, label, rng, statistics, sizes, background)

    def _everywhere(self, work: Work, step: str, orders: list[Any]) -> list[list[Report]]:
        blocks = range(self.n_blocks)
        reports = work(step, {(chain, block): order for chain, order in enumerate(orders) for block in blocks})
        return [[reports[chain, block] for block in blocks] for chain in range(len(orders))]

    def _take_turns(self, work: Work, reports: list[list[Report]], settings: list[Any], iteration: int) -> None:
        kernel, count = self.kernel, math.ceil(self.n_blocks / CYCLE)
        thorough = iteration < self.warmup and iteration * count < self.n_blocks  # far outliers leave at once
        # Chains begin far apart in the cycle of blocks, so that their turns fall to different workers.
        firsts = [iteration * count + chain * self.n_blocks // len(reports) for chain in range(len(reports))]
        turns = [[(first + at) % self.n_blocks for at in range(count)] for first in firsts]
        resting = [
            pooled(kernel, [no_rows(kernel), *(report.totals for at, report in enumerate(own) if at not in blocks)])
            for own, blocks in zip(reports, turns, strict=True)
        ]
        for turn in range(count):
            orders = {}
            for chain, blocks in enumerate(turns):
                waiting = [reports[chain][block].totals for block in blocks if block != blocks[turn]]
                others = pooled(kernel, [resting[chain], *waiting]) if waiting else resting[chain]
                orders[chain, blocks[turn]] = iteration, *settings[chain], others, thorough
            for (chain, block), report in work("turn", orders).items():
                reports[chain][block] = report
