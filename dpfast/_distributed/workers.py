"""The workers of a run: a Dask actor on each, and copies of their labels from which to go on after a loss.

Actors change their labels in place and are called without the scheduler's planning, so an iteration adds no task,
no lineage and no copy of the labels.
"""

from __future__ import annotations

import pickle
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from distributed import Client, Future, wait

from dpfast._distributed.shard import Key, Report, ShardBackup, WorkerShards

POLL_SECONDS = 0.5  # between looks for a lost worker, and for Ctrl-C, while a result is awaited
NOTICE_SECONDS = 5.0  # a call to a dead worker can fail before the scheduler knows of its death


class WorkerLost(Exception):
    pass


class Backup(NamedTuple):
    """One worker's shards at one moment."""

    blocks: set[int]
    held: dict[str, Future]  # by address. Each task may run only there, so Dask never redoes it at a later moment.


class Workers:
    """Shares the blocks among the workers that there are now. Methods raise `WorkerLost` if one of these leaves."""

    def __init__(self, client: Client, blocks: list[Future]) -> None:
        wait(blocks)  # Dask recomputes those that were lost
        for block in blocks:
            if block.status not in ("finished", "pending"):
                block.result()
        client.wait_for_workers(1)
        self.client, self.blocks, self.threads = client, blocks, client.nthreads()
        holders = client.who_has(blocks)
        self.homes = _shared_out([holders.get(block.key, ()) for block in blocks], self.threads)
        self.shares: dict[str, set[int]] = {}  # each worker's blocks
        for at, home in enumerate(self.homes):
            self.shares.setdefault(home, set()).add(at)
        self.actors: dict[str, Any] = {}
        self.futures: dict[str, Future] = {}

    def close(self) -> None:
        """Free the actors' memory now: reference cycles would keep it until the next garbage collection."""
        self.client.cancel(list(self.futures.values()))

    def surviving(self, copies: list[Backup]) -> list[tuple[set[int], Future]]:
        """Return the blocks of each copy and a future that still holds it; nothing, if one of them is gone."""
        found = []
        for blocks, held in copies:
            left = [future for holder, future in held.items() if holder in self.threads and future.status == "finished"]
            if not left:
                return []
            found.append((blocks, left[0]))
        return found

    def begin(self, settings: tuple[Any, ...], threads: int | None, copies: list[tuple[set[int], Future]]) -> None:
        """Make the actors. `settings` are the first arguments of `WorkerShards`."""
        futures = self.futures
        for home, share in self.shares.items():
            blocks, saved = {at: self.blocks[at] for at in share}, [copy for held, copy in copies if held & share]
            arguments = *settings, blocks, threads or self.threads[home], saved
            futures[home] = self.client.submit(WorkerShards, *arguments, actor=True, workers=[home], pure=False)
        self._finish(list(futures.values()))
        self.actors = {home: self._await(future.result) for home, future in futures.items()}

    def work(self, step: str, orders: dict[Key, tuple[Any, ...]]) -> dict[Key, Report]:
        shares: dict[str, dict[Key, tuple[Any, ...]]] = {}
        for key, order in orders.items():
            shares.setdefault(self.homes[key[1]], {})[key] = order
        calls, reports = [], dict[Key, Report]()
        try:
            for home, share in shares.items():
                calls.append(self.actors[home].work(pickle.dumps((step, share))))
        except (RuntimeError, ValueError):  # which one depends on the version of Dask
            self._check(NOTICE_SECONDS)
            raise
        for call in calls:
            reports |= pickle.loads(self._await(call.result, call.done))
        return reports

    def back_up(self) -> list[Backup]:
        """Keep each worker's shards, as they are now, on it and on the next."""
        ring, copies = sorted(self.threads), []
        for home, actor in self.actors.items():
            holders = {home, ring[ring.index(home) - 1]}
            hidden = pickle.dumps(actor)  # as a dependency, its loss would make Dask throw the copies away
            held = {holder: self.client.submit(_fetch, hidden, workers=[holder], pure=False) for holder in holders}
            copies.append(Backup(self.shares[home], held))
        self._finish([future for copy in copies for future in copy.held.values()])
        return copies

    def _finish(self, futures: list[Future]) -> None:
        self._await(lambda timeout: wait(futures, timeout))
        for future in futures:
            if future.status == "error":
                self._await(future.result, future.done)

    def _await(self, result: Callable[[float], Any], done: Callable[[], bool] = bool) -> Any:
        """Wait for a result for as long as every worker is there."""
        try:
            while not done():
                with suppress(TimeoutError):
                    return result(POLL_SECONDS)
                self._check(0)
            return result(NOTICE_SECONDS)
        except WorkerLost:
            raise
        except Exception:
            self._check(NOTICE_SECONDS)
            raise

    def _check(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (lost := set(self.threads) - set(self.client.nthreads())):
            if time.monotonic() >= deadline:
                return
            time.sleep(POLL_SECONDS / 10)
        raise WorkerLost(", ".join(sorted(lost)))


def _fetch(actor: bytes) -> dict[Key, ShardBackup]:
    return pickle.loads(actor).backup().result()


def _shared_out(holders: list[Any], threads: dict[str, int]) -> list[str]:
    """Give each worker blocks in proportion to its threads: as far as possible, those that it holds already."""
    quotas = Counter[str]()
    for _ in holders:
        quotas[min(threads, key=lambda address: ((quotas[address] + 1) / threads[address], address))] += 1
    homes = {}
    for anywhere in False, True:
        for at, addresses in enumerate(holders):
            free = [home for home in (threads if anywhere else addresses) if quotas[home]]
            if at not in homes and free:
                homes[at] = free[0]
                quotas[free[0]] -= 1
    return [homes[at] for at in range(len(holders))]
