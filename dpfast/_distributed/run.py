"""Drive the chains over a Dask cluster, and go back to the last copy of the labels when a worker is lost."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dpfast._common.notices import ProgressBar
from dpfast._distributed.blocks import Blocks
from dpfast._distributed.coordinator import ChainSummary, Coordinator
from dpfast._distributed.shard import generator
from dpfast._distributed.workers import Backup, WorkerLost, Workers
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.record import SPARE_CLUSTERS, Record, snapshot_budget, stride_for
from dpfast._mcmc.run import check_memory
from dpfast._mcmc.trace import TRACE_COLUMNS, Trace, trace_row
from dpfast._results.mixtures import Snapshot

COPY_SECONDS = 10.0  # at least, between copies of the labels; when they are made has no effect on the draws
COPY_SHARE = 0.03  # of the time, at most
MAX_LOSSES = 10  # with no new iteration between them


class RestorePoint(NamedTuple):
    """A point from which the chains can go on."""

    iteration: int
    summaries: list[ChainSummary]
    backups: list[Backup]


@dataclass(eq=False)
class DistributedRun:
    """Chains and their draws so far. Stands in for a `Run` whose records hold no partitions."""

    problem: Problem
    held: Blocks | None  # None once pickled
    chains: list[int]  # their seeds
    starts: list[Snapshot]
    anchor_share: float
    warmup: int
    thin: int
    restore_point: RestorePoint | None = None
    records: list[Record] = field(default_factory=list)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"held": None, "restore_point": None}

    @property
    def blocks(self) -> Blocks:
        if self.held is None or self.held.client.status != "running":
            raise RuntimeError(
                "this needs the rows, and the Dask client that held them is gone: ask for each clustering, or save "
                "the result, before closing it, and label rows afterwards with predict(x)"
            )
        return self.held

    @property
    def n_draws(self) -> int:
        return self.records[0].n_draws if self.records else 0

    def copy(self) -> DistributedRun:
        """Return a run on the same cluster that advances apart from this one."""
        return replace(self)

    def proposals(self) -> np.ndarray:
        return np.zeros(4, np.int64)

    def advance(self, draws: int, threads: int | None, progress: bool) -> bool:
        """Add draws. After Ctrl-C keep those that were made, and return false."""
        total, finished = self.n_draws + draws, True
        coordinator = Coordinator(self.problem, self.chains, len(self.blocks.futures), self.warmup)
        check_memory(replace(self.problem, n_rows=0), len(self.chains), total, None, 8 * coordinator.kernel.n_hyper)
        buffer, reached, losses = _DrawBuffer(self, coordinator, total), 0, 0
        if self.n_draws:
            reached = self.warmup + self.n_draws * self.thin

        def observe(done: int, summaries: list[ChainSummary]) -> None:
            nonlocal reached, losses
            if done > reached:  # what is done again after a loss is not recorded again
                reached, losses = done, 0
                if done > self.warmup and (done - self.warmup) % self.thin == 0:
                    buffer.add(summaries)
                bar.show(done)

        try:
            with ProgressBar(progress) as bar:
                end = self.warmup + total * self.thin
                bar.begin("sampling", end, "iteration", reached)
                while reached < end:
                    try:
                        with closing(Workers(self.blocks.client, self.blocks.futures)) as workers:
                            self._go_on(workers, coordinator, end, threads, observe)
                    except WorkerLost as lost:
                        losses += 1
                        if losses >= MAX_LOSSES:
                            raise RuntimeError(
                                f"Dask workers died {losses} times with no progress between, last {lost}: "
                                "they may be short of memory. Add workers, or lower chains"
                            ) from None
        except KeyboardInterrupt:
            finished = False
        finally:
            self.records = buffer.records()
        return finished

    def _go_on(
        self,
        workers: Workers,
        coordinator: Coordinator,
        end: int,
        threads: int | None,
        observe: Callable[[int, Any], None],
    ) -> None:
        """Iterate from the restore point or, without one that survives, from the start."""
        point = self.restore_point
        backups = workers.surviving(point.backups) if point else []
        workers.begin((self.problem, self.chains, self.anchor_share), threads, backups)
        if point and backups:
            first, summaries = point.iteration, point.summaries
        else:
            first, summaries = 0, coordinator.start(workers.work, self.starts)
        due = time.monotonic() + COPY_SECONDS
        for done in range(first + 1, end + 1):
            summaries = coordinator.iterate(workers.work, summaries, done - 1)
            observe(done, summaries)
            if (now := time.monotonic()) > due:
                self.restore_point = RestorePoint(done, summaries, workers.back_up())
                due = time.monotonic() + max(COPY_SECONDS, (time.monotonic() - now) / COPY_SHARE)


class _DrawBuffer:
    """Room for `total` draws. A draw counts only once every chain's is written, so Ctrl-C may fall anywhere."""

    def __init__(self, run: DistributedRun, coordinator: Coordinator, total: int) -> None:
        kernel, chains = coordinator.kernel, len(run.chains)
        self.coordinator, self.count, self.rng = coordinator, run.n_draws, generator(0)
        self.table = np.empty((chains, total, len(TRACE_COLUMNS)))
        self.hypers = np.empty((chains, total, kernel.n_hyper))
        self.snapshots = [dict(record.snapshots) for record in run.records] or [{} for _ in range(chains)]
        for chain, record in enumerate(run.records):
            self.table[chain, : self.count], self.hypers[chain, : self.count] = record.trace.table, record.trace.hypers
        room = max(len(start.sizes) for start in run.starts) + SPARE_CLUSTERS
        self.most = snapshot_budget(chains, room, len(kernel.statistic_columns))

    def add(self, summaries: list[ChainSummary]) -> None:
        at = self.count
        stride = stride_for(at + 1, self.most)
        if stride > stride_for(at, self.most):
            self.snapshots = [{old: kept[old] for old in kept if old % stride == 0} for kept in self.snapshots]
        for chain, summary in enumerate(summaries):
            state = self.coordinator.state(summary, self.rng)
            self.table[chain, at] = trace_row(state, self.coordinator.problem.log_jacobian, at)
            self.hypers[chain, at] = summary.hyper
            if at % stride == 0:
                self.snapshots[chain][at] = state.cluster_sizes(), state.statistics()
        self.count += 1

    def records(self) -> list[Record]:
        count, records = self.count, []
        for table, hypers, kept in zip(self.table, self.hypers, self.snapshots, strict=True):
            snapshots = {at: snapshot for at, snapshot in kept.items() if at < count}
            records.append(Record(0, self.most, [Trace(table[:count], hypers[:count])], snapshots=snapshots))
        return records
