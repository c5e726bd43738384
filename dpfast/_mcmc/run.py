"""Drive several chains at once, on threads or on the user's executor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._common.notices import ProgressBar, is_interactive
from dpfast._common.resources import available_cores, memory_limit
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.record import ENTRY_BYTES, Record
from dpfast._mcmc.sampler import Sampler, paced
from dpfast._mcmc.saved_chain import SavedChain
from dpfast._mcmc.warmup import warm_up

TRACE_BYTES = 48  # a draw


@dataclass(eq=False)
class Run:
    """Chains of one problem, and their draws so far. Every record has the same number."""

    chains: list[Sampler]
    thin: int
    records: list[Record] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # of `sample`: a checkpoint resumes only under the same

    @property
    def n_draws(self) -> int:
        return self.records[0].n_draws if self.records else 0

    @property
    def problem(self) -> Problem:
        return self.chains[0].problem

    def proposals(self) -> np.ndarray:
        """Return the splits proposed and accepted since warm-up, then the merges."""
        return np.sum([chain.proposal_counts() for chain in self.chains], axis=0)

    def copy(self) -> Run:
        """Return a run that advances apart from this one."""
        chains = [Sampler.restored(chain.saved(), self.problem) for chain in self.chains]
        return Run(chains, self.thin, [record.copy() for record in self.records], self.settings)


def check_memory(problem: Problem, chains: int, draws: int, keep: int | None, hyper_bytes: float = 0) -> None:
    """Refuse a run whose chains and draws alone would fill the machine's memory."""
    partitions = min(keep or 0, draws) * (problem.n_rows + ENTRY_BYTES)
    needed = chains * (5 * problem.n_rows + partitions + draws * (TRACE_BYTES + hyper_bytes))
    memory = memory_limit()
    if needed > memory:
        raise ValueError(
            f"{draws:,} draws of {chains:,} chains{f' with keep={keep:,}' if keep else ''} need "
            f"{needed / 2**30:,.0f} GiB of memory, and the limit is {memory / 2**30:,.0f} GiB: "
            "lower draws, chains or keep. To run longer in the same memory, raise thin"
        )


class Driver:
    """Chains advance together in short batches, between which come the progress bar, checkpoints and Ctrl-C."""

    def __init__(self, threads: int | None, executor: Executor | None, progress: bool | None) -> None:
        if executor is not None and not isinstance(executor, Executor):
            advice = ": pass client.get_executor()" if hasattr(executor, "get_executor") else ""
            raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}{advice}")
        self.threads = available_cores() if threads is None else checks.integer(threads, "threads", 1, 4096)
        self.executor = executor
        self.progress = is_interactive() if progress is None else bool(progress)

    def advance(
        self,
        run: Run,
        draws: int,
        *,
        prepare: Callable[[Sampler], None] = warm_up,
        keep: int | None = None,
        save: Callable[[Run, bool], None] | None = None,
    ) -> bool:
        """`prepare` each chain of a new run, then add draws to it. Return false if Ctrl-C cut it short.

        `save` is offered the run after each batch, and told whether that was the last.
        """
        draws, before, finished = checks.integer(draws, "draws"), run.n_draws, True
        try:
            with self._pool(run) as pool, ProgressBar(self.progress) as bar:
                if not run.records:
                    self._warm_up(run, prepare, keep, pool, bar)
                check_memory(run.problem, len(run.chains), before + draws, run.settings.get("keep"), _hyper_bytes(run))
                bar.begin("sampling", before + draws, "draw", before)
                for count in paced(draws, 0.2 if self.executor is None else 2.0):
                    self._batch(run, count, pool, bar)
                    bar.add(count)
                    if save and run.n_draws < before + draws:
                        save(run, False)
        except KeyboardInterrupt:
            finished = False
        if save and run.records and (draws or not finished):
            save(run, True)
        return finished

    def _warm_up(
        self, run: Run, prepare: Callable[[Sampler], None], keep: int | None, pool: Executor, bar: ProgressBar
    ) -> None:
        bar.begin("warm-up", len(run.chains), "chain")
        try:
            run.chains, _ = self._each(run, prepare, pool, bar.show)
        except BaseException:
            _stop(run)
            raise
        blank = Record.sized_for(run.chains, keep)
        run.records = [blank.blank() for _ in run.chains]

    def _batch(self, run: Run, count: int, pool: Executor, bar: ProgressBar) -> None:
        """Add `count` draws to every record or to none, and leave each chain at its record's last draw."""
        start, states, result = run.n_draws, [chain.saved() for chain in run.chains], None
        job = partial(_draw, blank=run.records[0].blank(), start=start, count=count, thin=run.thin)
        try:
            result = self._each(run, job, pool, lambda done: bar.add(0))
            _commit(run, *result, start)
        except BaseException:
            if result is None:  # the old chains stay stopped, so a job that starts late ends at once
                _stop(run)
                run.chains = [Sampler.restored(state, run.problem) for state in states]
            else:
                _commit(run, *result, start)
            raise

    def _each(
        self, run: Run, job: Callable[[Sampler], Any], pool: Executor, tick: Callable[[int], None]
    ) -> tuple[list[Sampler], list[Any]]:
        """Do the job on every chain. Return the chains as it left them, and its results."""
        futures = []
        try:
            for chain in run.chains:
                chain.threads = max(1, self.threads // len(run.chains))
                futures.append(pool.submit(job if self.executor is None else partial(_elsewhere, job), chain))
            while True:
                done, waiting = wait(futures, 0.1, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tick(len(done))
                if not waiting:
                    break
        except BaseException:
            for future in futures:
                future.cancel()
            raise
        results = [future.result() for future in futures]
        if self.executor is None:
            return run.chains, results
        return [Sampler.restored(state, run.problem) for state, _ in results], [result for _, result in results]

    @contextmanager
    def _pool(self, run: Run) -> Iterator[Executor]:
        if self.executor is not None:
            yield self.executor
            return
        pool = ThreadPoolExecutor(min(self.threads, len(run.chains)), "dpfast")
        try:
            yield pool
        except BaseException:
            pool.shutdown(wait=False)  # its chains are stopped and discarded, but a long step may still be running
            raise
        pool.shutdown()


def _hyper_bytes(run: Run) -> float:
    """Return what the family's hyperparameters add to a draw: they are stored whenever they change."""
    family, tuning = run.chains[0].state.family, run.chains[0].tuning
    return 8 * family.n_hyper * family.learns * min(1, run.thin * tuning.rounds / tuning.hyper_period)


def _stop(run: Run) -> None:
    for chain in run.chains:
        chain.stop()


def _commit(run: Run, chains: list[Sampler], later: list[Record], start: int) -> None:
    run.chains = chains
    for record, new in zip(run.records, later, strict=True):
        record.absorb(new, start)


def _draw(chain: Sampler, blank: Record, start: int, count: int, thin: int) -> Record:
    record = blank.blank()
    record.fill(chain, start, count, thin)
    return record


def _elsewhere(job: Callable[[Sampler], Any], chain: Sampler) -> tuple[SavedChain, Any]:
    """Do a job in what may be another process, and send back all but the data."""
    result = job(chain)
    return chain.saved(), result
