"""Run compiled work beside the main thread, which then hears Ctrl-C at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from dpfast._core.state import State

Result = TypeVar("Result")


class StopSignal:
    """Tells one job that its result is no longer wanted."""

    def __init__(self) -> None:
        self._stopped = False
        self._state: State | None = None

    def stop(self) -> None:
        self._stopped = True
        if (state := self._state) is not None:
            state.stopping = True

    def watch(self, state: State) -> None:
        """Let `stop` cut short the moves on this state."""
        self._state = state
        self.check()

    def check(self) -> None:
        if self._stopped:
            raise CancelledError


def run_jobs(jobs: Sequence[Callable[[StopSignal], Result]], threads: int) -> list[Result]:
    """Return the jobs' results. After Ctrl-C or an error, each job ends at its next check, and nobody waits for it."""
    signals, pool = [StopSignal() for _ in jobs], ThreadPoolExecutor(threads, "dpfast")
    try:
        futures = [pool.submit(job, signal) for job, signal in zip(jobs, signals, strict=True)]
        return [future.result() for future in futures]
    finally:
        for signal in signals:
            signal.stop()
        pool.shutdown(wait=False, cancel_futures=True)
