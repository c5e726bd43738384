"""Drive several chains at once, on threads or on the user's executor."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dpfast import _checks
from dpfast._chain import Chain, paced
from dpfast._record import Record

MAX_DRAWS = 10**8  # over all chains: the traces take 48 bytes a draw


@dataclass(eq=False)
class Run:
    """Chains of one problem, and their draws so far. Every record has the same number."""

    chains: list[Chain]
    thin: int
    records: list[Record] = field(default_factory=list)

    @property
    def n_draws(self) -> int:
        return self.records[0].n_draws if self.records else 0


class Driver:
    """Chains advance together in short batches, between which come the progress bar, checkpoints and Ctrl-C."""

    def __init__(self, threads: int | None, executor: Executor | None, progress: bool | None) -> None:
        if executor is not None and not hasattr(executor, "submit"):
            raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
        self.threads = available_cores() if threads is None else _checks.integer(threads, "threads", 1, 4096)
        self.executor = executor
        self.progress = is_interactive() if progress is None else bool(progress)

    def advance(
        self,
        run: Run,
        draws: int,
        *,
        warmup: int | None = 0,
        keep: int | None = None,
        after_batch: Callable[[Run], None] = lambda run: None,
    ) -> bool:
        """Warm up a new run, then add draws to it. Return false, with a warning, if Ctrl-C cut it short."""
        _checks.integer(draws, "draws", 0, MAX_DRAWS // len(run.chains) - run.n_draws)
        before = run.n_draws
        try:
            with self._pool(run) as pool, self._bar(draws) as show:
                if not run.records:
                    run.chains = _each(pool, _warm_up, [(chain, warmup) for chain in run.chains])
                    blank = Record.sized_for(run.chains, keep)
                    run.records = [blank.blank() for _ in run.chains]
                for count in paced(draws, 0.2 if self.executor is None else 2.0):
                    jobs = [(chain, run.records[0].blank(), run.n_draws, count, run.thin) for chain in run.chains]
                    results = _each(pool, _draw, jobs)
                    # One assignment, so that an interrupt cannot leave the records at different lengths.
                    records = [record.followed_by(new) for record, (_, new) in zip(run.records, results, strict=True)]
                    run.chains, run.records = [chain for chain, _ in results], records
                    show(count)
                    after_batch(run)
        except KeyboardInterrupt:
            if not run.n_draws:
                raise
            done = run.n_draws - before
            warnings.warn(f"interrupted: returning the {done:,} of {draws:,} draws a chain made so far", stacklevel=3)
            return False
        return True

    @contextmanager
    def _pool(self, run: Run) -> Iterator[Executor]:
        for chain in run.chains:
            chain._threads = max(1, self.threads // len(run.chains))
        pool = self.executor or ThreadPoolExecutor(min(self.threads, len(run.chains)))
        try:
            yield pool
        finally:
            for chain in run.chains:
                chain._stop()
            if pool is not self.executor:
                pool.shutdown(cancel_futures=True)
            for chain in run.chains:
                with chain._lock:
                    chain._stop(False)

    @contextmanager
    def _bar(self, draws: int) -> Iterator[Callable[[int], Any]]:
        if not self.progress:
            yield lambda count: None
            return
        from tqdm.auto import tqdm

        with tqdm(total=draws, desc="dpfast", unit="draw") as bar:
            yield bar.update


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_interactive() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def _each(pool: Executor, function: Callable[..., Any], jobs: list[Any]) -> list[Any]:
    futures = [pool.submit(function, *job) for job in jobs]
    try:
        return [future.result() for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise


def _warm_up(chain: Chain, warmup: int | None) -> Chain:
    chain.warm_up(warmup)
    return chain


def _draw(chain: Chain, record: Record, start: int, count: int, thin: int) -> tuple[Chain, Record]:
    with chain._lock:
        record.fill(chain, start, count, thin)
    return chain, record
