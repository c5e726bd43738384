"""What runs on a worker: one chain's labels for one block of rows, and the steps that change them.

Every step is a function of the shard and its arguments alone, so a lost one can be done again. A cluster has the
same name, a small integer, in every block.
"""

from __future__ import annotations

import math
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dpfast._core import anchored, mixture, stack
from dpfast._core.family import Family
from dpfast._core.gibbs import GibbsSweep
from dpfast._core.state import State
from dpfast._data.table import as_table
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.record import label_type
from dpfast._mcmc.steps import latent_steps
from dpfast.families._base import Rows, map_rows
from dpfast.moves._base import ALWAYS
from dpfast.processes import DirichletProcess, Values

LARGE = 50  # a turn visits every row of smaller clusters,
FEWEST_VISITS = 2048  # and of the others 2 in 256, or this many if that is more
REBUILD_ITERATIONS = 256  # rounding errors in the statistics stay far below one row's effect for this long
START_WEIGHT = 256  # of the subsample's clusters against a block's rows, while its latent values find their places
START_ROUNDS = 4  # of steps on those values; warm-up's turns then finish the work
DRIFT = 1e-9  # of a cluster's largest statistic: a larger error in the running totals has them rebuilt
START, ANCHORS, SWEEP, TURN, CLIENT = range(5)  # the uses of random numbers

Key = tuple[int, int]  # a chain and a block


class Totals(NamedTuple):
    """The sizes and statistics of some rows' clusters, by name."""

    sizes: np.ndarray
    statistics: np.ndarray


class Report(NamedTuple):
    """What a shard tells the client after a step."""

    totals: Totals
    anchored: np.ndarray  # by name: the cluster holds one of this block's anchors in the next sweep


class ShardBackup(NamedTuple):
    """All that a shard needs besides its rows, to go on elsewhere."""

    names: np.ndarray
    latent: Rows
    totals: Totals


def generator(*seed: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(seed))


def pooled(kernel: Family, parts: Sequence[Totals], n_names: int = 0) -> Totals:
    """Add up totals, in their order, for at least `n_names` names."""
    names = np.concatenate([np.arange(len(totals.sizes)) for totals in parts])
    sizes, statistics = map(np.concatenate, zip(*parts, strict=True))
    summed = np.bincount(names, sizes, n_names).astype(np.int64)
    occupied_names = np.where(sizes > 0, names, -1)
    return Totals(summed, stack.pool(kernel, mixture.widen(kernel, statistics), occupied_names, len(summed)))


def no_rows(kernel: Family) -> Totals:
    return Totals(np.zeros(0, np.int64), np.zeros((0, len(kernel.statistic_columns))))


class Shard:
    """`problem` is that of the block's rows. The steps are `start`, then `sweep`, and now and then its `turn`."""

    def __init__(self, problem: Problem, seed: tuple[int, int], n_anchors: int, backup: ShardBackup | None) -> None:
        self.problem, self.seed, self.n_anchors = problem, seed, n_anchors
        if backup is not None:
            self.names, self.latent = backup.names.astype(np.intc), map_rows(np.array, backup.latent)
            self.kernel, self.totals = problem.model.kernel(problem.rows, self.latent), backup.totals

    def backup(self) -> ShardBackup:
        return ShardBackup(
            self.names.astype(label_type(len(self.totals.sizes))), map_rows(np.array, self.latent), self.totals
        )

    def start(self, found: Totals, opening: float, hyper: np.ndarray) -> Report:
        """Label the rows by the clusters found on a subsample. Rows that suit none of them share one more."""
        model, rows, rng = self.problem.model, self.problem.rows, self._generator(0, START)
        scorer = model.kernel(rows)
        scorer.set_hyper(hyper)
        if opening > 0:
            found = pooled(scorer, [found], len(found.sizes) + 1)
        weights = np.where(found.sizes, found.sizes, opening)
        self.names = mixture.assign(scorer, mixture.expand(scorer, found.statistics), weights, rng)
        self.latent = model.latent(rows, rng)
        self.kernel = model.kernel(rows, self.latent)
        self.kernel.set_hyper(hyper)
        self._rebuild(len(weights))
        if self.latent is not None:
            # Latent values start far from their clusters. Redraw them beside so many copies of the subsample that
            # they themselves count for little, and with α = 0, so that no cluster opens.
            while found.sizes.sum() < START_WEIGHT * len(self.names):
                found = pooled(scorer, [found, found])
            state = self._state(found, (0.0, 0.0), rng, DirichletProcess())
            for _ in range(START_ROUNDS):
                for step in latent_steps(self.kernel):
                    step.move(state)
            self.names = state.row_names()
            self._rebuild(len(weights))
        return self._report(0)

    def sweep(
        self, iteration: int, hyper: np.ndarray, names: np.ndarray, parameters: np.ndarray, weights: np.ndarray
    ) -> Report:
        """Take the block's part of the anchored sweep, among the clusters `names`."""
        kernel = self.kernel
        if len(names) > 1:
            anchors, rng = self._anchors(iteration), self._generator(iteration, SWEEP)
            held = self.names[anchors]
            self.names[anchors] = -1
            kernel.set_hyper(hyper)
            changes, gains = anchored.sweep(kernel, self.names, 0, len(self.names), names, parameters, weights, rng)
            self.names[anchors] = held
            self._absorb(names, changes, gains)
        if (iteration + 1) % REBUILD_ITERATIONS == 0:
            self._rebuild(len(self.totals.sizes))
        return self._report(iteration + 1)

    def turn(self, iteration: int, hyper: np.ndarray, values: Values, others: Totals, thorough: bool) -> Report:
        """Take the collapsed steps, given the rows of all the other blocks."""
        kernel, before, n = self.kernel, self.names, len(self.names)
        kernel.set_hyper(hyper)
        state = self._state(others, values, self._generator(iteration, TURN), self.problem.process)
        chance = ALWAYS if thorough else min(ALWAYS, max(1, (ALWAYS + 1) * FEWEST_VISITS // n))
        GibbsSweep(np.full(n, chance, np.uint8), LARGE)(state)
        for step in latent_steps(kernel):
            step.move(state)
        self.names, occupied = state.row_names(), state.slot_names()
        n_names = max(len(others.sizes), len(self.totals.sizes), occupied.max() + 1)
        if self.latent is not None:
            self._rebuild(n_names)
        elif len(moved := np.flatnonzero(self.names != before)):
            movers = self.problem.model.kernel(self.problem.take(moved).rows)
            joined, left = self.names[moved], before[moved]
            changes = [mixture.widen(kernel, stack.gather(movers, names, n_names)) for names in (joined, left)]
            gains = np.bincount(joined, minlength=n_names) - np.bincount(left, minlength=n_names)
            self._absorb(np.arange(n_names), np.array(changes), gains)
            # Taking out a far outlier cancels every digit. The state notices that, and starts again from the rows.
            errors = np.abs(pooled(kernel, [others, self.totals]).statistics[occupied] - state.statistics())
            if np.any(errors > DRIFT * np.abs(state.statistics()).max(axis=1, keepdims=True)):
                self._rebuild(n_names)
        return self._report(iteration + 1)

    def _state(self, others: Totals, values: Values, rng: np.random.Generator, process: Any) -> State:
        kernel = self.kernel
        sizes, statistics = pooled(kernel, [others, self.totals])
        background = mixture.widen(kernel, pooled(kernel, [others], len(sizes)).statistics)
        return State(kernel, process, values, self.names, rng, statistics, sizes, background)

    def _absorb(self, names: np.ndarray, changes: np.ndarray, gains: np.ndarray) -> None:
        sizes, statistics = pooled(self.kernel, [self.totals], names.max() + 1)
        clusters = mixture.widen(self.kernel, statistics[names])
        anchored.absorb(self.kernel, clusters, changes)
        sizes[names] += gains
        statistics[names] = clusters[:, self.kernel.statistic_columns]
        self.totals = Totals(sizes, statistics)

    def _rebuild(self, n_names: int) -> None:
        self.totals = Totals(np.bincount(self.names, minlength=n_names), stack.gather(self.kernel, self.names, n_names))

    def _generator(self, iteration: int, use: int) -> np.random.Generator:
        return generator(*self.seed, iteration, use)

    def _anchors(self, iteration: int) -> np.ndarray:
        return self._generator(iteration, ANCHORS).integers(len(self.names), size=self.n_anchors)

    def _report(self, iteration: int) -> Report:
        return Report(self.totals, np.bincount(self.names[self._anchors(iteration)]) > 0)


class WorkerShards:
    """All the shards on one worker. Requests and replies are bytes, which Dask passes on without looking inside."""

    def __init__(
        self,
        problem: Problem,
        seeds: list[int],
        anchor_share: float,
        blocks: dict[int, np.ndarray],
        threads: int,
        backups: Sequence[dict[Key, ShardBackup]] = (),
    ) -> None:
        self.threads, self.shards = threads, dict[Key, Shard]()
        restored = {key: shard for part in backups for key, shard in part.items()}
        for block, values in blocks.items():
            part = replace(problem, rows=problem.model.encode(as_table(values)), n_rows=len(values))
            n_anchors = math.ceil(anchor_share * len(values))
            for chain, seed in enumerate(seeds):
                self.shards[chain, block] = Shard(part, (seed, block), n_anchors, restored.get((chain, block)))

    def work(self, request: bytes) -> bytes:
        """Take one step, named in the request, on each shard for which it has arguments."""
        step, orders = pickle.loads(request)
        with ThreadPoolExecutor(self.threads) as pool:
            each = pool.map if self.threads > 1 and len(orders) > 1 else map
            reports = each(lambda key: getattr(self.shards[key], step)(*orders[key]), orders)
            return pickle.dumps(dict(zip(orders, reports, strict=True)))

    def backup(self) -> dict[Key, ShardBackup]:
        return {key: shard.backup() for key, shard in self.shards.items()}
