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

from dpfast._core import anchored, latent, mixture, stack
from dpfast._core.family import Family
from dpfast._core.gibbs import Gibbs
from dpfast._core.state import Move, State
from dpfast._data.table import as_table
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.record import label_type
from dpfast.families._base import Rows, map_rows
from dpfast.processes import DirichletProcess, Values

LARGE = 50  # a turn visits every row of smaller clusters,
FEWEST_VISITS = 2048  # and of the others 2 in 256, or this many if that is more
REBUILD_ITERATIONS = 256
START, ANCHORS, SWEEP, TURN, LEAD = range(5)  # the uses of random numbers

Key = tuple[int, int]  # a chain and a block


class Tally(NamedTuple):
    """The sizes and statistics of some rows' clusters, by name."""

    sizes: np.ndarray
    statistics: np.ndarray


class Report(NamedTuple):
    tally: Tally
    anchored: np.ndarray  # by name: the cluster holds one of this block's anchors in the next sweep


class Saved(NamedTuple):
    names: np.ndarray
    latent: Rows
    tally: Tally


def generator(*seed: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(seed))


def widened(kernel: Family, statistics: np.ndarray) -> np.ndarray:
    """Return clusters with these statistics, and no cache."""
    clusters = np.zeros((len(statistics), kernel.width))
    clusters[:, kernel.statistic_columns] = statistics
    return clusters


def pooled(kernel: Family, tallies: Sequence[Tally], n_names: int = 0) -> Tally:
    """Add up tallies, in their order, for at least `n_names` names."""
    names = np.concatenate([np.arange(len(tally.sizes)) for tally in tallies])
    sizes, statistics = map(np.concatenate, zip(*tallies, strict=True))
    totals = np.bincount(names, sizes, n_names).astype(np.int64)
    return Tally(totals, stack.pool(kernel, widened(kernel, statistics), np.where(sizes, names, -1), len(totals)))


def no_rows(kernel: Family) -> Tally:
    return Tally(np.zeros(0, np.int64), np.zeros((0, len(kernel.statistic_columns))))


class Shard:
    """`problem` is that of the block's rows. The steps are `start`, and then `sweep` and `turn`."""

    def __init__(self, problem: Problem, seed: tuple[int, int], n_anchors: int, saved: Saved | None) -> None:
        self.problem, self.seed, self.n_anchors = problem, seed, n_anchors
        if saved is not None:
            self.names, self.latent = saved.names.astype(np.intc), map_rows(np.array, saved.latent)
            self.kernel, self.tally = problem.model.kernel(problem.rows, self.latent), saved.tally

    def saved(self) -> Saved:
        return Saved(self.names.astype(label_type(len(self.tally.sizes))), map_rows(np.array, self.latent), self.tally)

    def start(self, found: Tally, opening: float, hyper: np.ndarray) -> Report:
        """Label the rows by the clusters found on a subsample. Rows that suit none of them share one more."""
        model, rows, rng = self.problem.model, self.problem.rows, self._generator(0, START)
        (scorer := model.kernel(rows)).set_hyper(hyper)
        found = pooled(scorer, [found], len(found.sizes) + (opening > 0))
        weights = np.where(found.sizes, found.sizes, opening)
        self.names = mixture.assign(scorer, mixture.expand(scorer, found.statistics), weights, rng)
        self.latent = model.latent(rows, rng)
        self.kernel = model.kernel(rows, self.latent)
        self.kernel.set_hyper(hyper)
        self._rebuild(len(weights))
        if self.latent is not None:
            # Latent values start far from their clusters. Redraw them beside so many copies of the subsample that
            # they themselves count for little, and with α = 0, so that no cluster opens.
            while found.sizes.sum() < 256 * len(self.names):
                found = pooled(scorer, [found, found])
            state = self._state(found, (0.0, 0.0), rng, DirichletProcess())
            for move in 4 * self._latent_moves():
                move(state)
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
            self._rebuild(len(self.tally.sizes))
        return self._report(iteration + 1)

    def turn(self, iteration: int, hyper: np.ndarray, values: Values, others: Tally, thorough: bool) -> Report:
        """Take the collapsed steps, given the rows of all the other blocks."""
        kernel, before, n = self.kernel, self.names, len(self.names)
        kernel.set_hyper(hyper)
        state = self._state(others, values, self._generator(iteration, TURN), self.problem.process)
        chance = 255 if thorough else min(255, max(1, 256 * FEWEST_VISITS // n))
        for move in (Gibbs(np.full(n, chance, np.uint8), LARGE), *self._latent_moves()):
            move(state)
        self.names, occupied = state.row_names(), state.slot_names()
        n_names = max(len(others.sizes), len(self.tally.sizes), occupied.max() + 1)
        if self.latent is not None:
            self._rebuild(n_names)
        elif len(moved := np.flatnonzero(self.names != before)):
            movers, ends = self.problem.model.kernel(self.problem.take(moved).rows), (self.names[moved], before[moved])
            changes = np.array([widened(kernel, stack.gather(movers, names, n_names)) for names in ends])
            gains = np.subtract(*(np.bincount(names, minlength=n_names) for names in ends))
            self._absorb(np.arange(n_names), changes, gains)
            # Taking out a far outlier cancels every digit. The state notices that, and starts again from the rows.
            errors = np.abs(pooled(kernel, [others, self.tally]).statistics[occupied] - state.statistics())
            if np.any(errors > 1e-9 * np.abs(state.statistics()).max(axis=1, keepdims=True)):
                self._rebuild(n_names)
        return self._report(iteration + 1)

    def _state(self, others: Tally, values: Values, rng: np.random.Generator, process: Any) -> State:
        kernel = self.kernel
        sizes, statistics = pooled(kernel, [others, self.tally])
        background = widened(kernel, pooled(kernel, [others], len(sizes)).statistics)
        return State(kernel, process, values, self.names, rng, statistics, sizes, background)

    def _latent_moves(self) -> list[Move]:
        holes = self.kernel.incomplete_rows
        moves: list[Move] = [latent.Imputation(holes)] if len(holes) else []
        return moves + [latent.Rounding()] * self.kernel.has_rounding

    def _absorb(self, names: np.ndarray, changes: np.ndarray, gains: np.ndarray) -> None:
        sizes, statistics = pooled(self.kernel, [self.tally], names.max() + 1)
        clusters = widened(self.kernel, statistics[names])
        anchored.absorb(self.kernel, clusters, changes)
        sizes[names] += gains
        statistics[names] = clusters[:, self.kernel.statistic_columns]
        self.tally = Tally(sizes, statistics)

    def _rebuild(self, n_names: int) -> None:
        self.tally = Tally(np.bincount(self.names, minlength=n_names), stack.gather(self.kernel, self.names, n_names))

    def _generator(self, iteration: int, use: int) -> np.random.Generator:
        return generator(*self.seed, iteration, use)

    def _anchors(self, iteration: int) -> np.ndarray:
        return self._generator(iteration, ANCHORS).integers(len(self.names), size=self.n_anchors)

    def _report(self, iteration: int) -> Report:
        return Report(self.tally, np.bincount(self.names[self._anchors(iteration)]) > 0)


class Crew:
    """All the shards on one worker. Requests and replies are bytes, which Dask passes on without looking inside."""

    def __init__(
        self,
        problem: Problem,
        seeds: list[int],
        anchor_share: float,
        blocks: dict[int, np.ndarray],
        threads: int,
        copies: Sequence[dict[Key, Saved]] = (),
    ) -> None:
        self.threads, self.shards = threads, dict[Key, Shard]()
        saved = {key: shard for copy in copies for key, shard in copy.items()}
        for block, values in blocks.items():
            part = replace(problem, rows=problem.model.encode(as_table(values)), n_rows=len(values))
            n_anchors = math.ceil(anchor_share * len(values))
            for chain, seed in enumerate(seeds):
                self.shards[chain, block] = Shard(part, (seed, block), n_anchors, saved.get((chain, block)))

    def work(self, request: bytes) -> bytes:
        """Take one step, named in the request, on each shard for which it has arguments."""
        step, orders = pickle.loads(request)
        with ThreadPoolExecutor(self.threads) as pool:
            each = map if 1 in (self.threads, len(orders)) else pool.map
            reports = each(lambda key: getattr(self.shards[key], step)(*orders[key]), orders)
            return pickle.dumps(dict(zip(orders, reports, strict=True)))

    def saved(self) -> dict[Key, Saved]:
        return {key: shard.saved() for key, shard in self.shards.items()}
