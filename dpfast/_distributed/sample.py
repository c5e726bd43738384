"""`dpfast.sample`, for a Dask array."""

from __future__ import annotations

from typing import Any

import numpy as np
from distributed import get_client

from dpfast._distributed import subsample
from dpfast._distributed.blocks import Blocks, checked_array
from dpfast._distributed.result import DistributedPosterior
from dpfast._distributed.run import DistributedRun
from dpfast._mcmc.run import Driver
from dpfast._results.posterior import concluded
from dpfast.moves import ParallelGibbs
from dpfast.moves._anchored import default_anchors
from dpfast.moves._base import checked_moves

DEFAULT_WARMUP = 100  # iterations, in which every block takes at least three turns
REFUSED = {
    "weights": "the workers keep no weighted statistics",
    "by": "the blocks' sweep gives all rows the same weights",
    "known": "the blocks' sweep gives all rows the same weights",
    "keep": "no partitions are stored",
    "init": "the chains start from warm-up on a subsample",
    "executor": "the chains run on the current dask.distributed client",
    "checkpoint": "the labels stay on the workers, and a lost one is made up for without a file",
}


def sample(
    data: Any,
    family: Any,
    process: Any,
    seeds: np.ndarray,
    moves: Any,
    refused: dict[str, Any],
    draws: int,
    warmup: int | None,
    thin: int,
    threads: int | None,
    progress: bool | None,
) -> DistributedPosterior:
    for name, value in refused.items():
        if value is not None:
            raise ValueError(f"{name} cannot be used with a Dask array: {REFUSED[name]}")
    move, *more = checked_moves(moves) or [ParallelGibbs()]
    if more or not isinstance(move, ParallelGibbs):
        raise ValueError(f"with a Dask array, moves can hold only one dpfast.moves.ParallelGibbs, not {moves!r}")
    shown, array = Driver(threads, None, progress).progress, checked_array(data, "data")
    blocks = Blocks(_client(), array, move.shards)
    problem, rows = subsample.bind(blocks, family, process)
    chains = seeds[:, 0].tolist()
    starts = blocks.client.gather(
        [blocks.on_worker(subsample.start, rows, problem, seed, warmup != 0) for seed in chains]
    )
    del rows
    block = len(blocks.rows[-1])
    share = min(1, move.anchors / problem.n_rows) if move.anchors else default_anchors(block) / block
    run = DistributedRun(problem, blocks, chains, starts, share, DEFAULT_WARMUP if warmup is None else warmup, thin)
    finished = run.advance(draws, threads, shown)
    return concluded(DistributedPosterior(run), draws, finished)


def _client() -> Any:
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "data is a Dask array, and there is no dask.distributed client to run on: make one first, with "
            "dask.distributed.Client(), or pass data.compute() if it fits in memory"
        ) from None
    if client.asynchronous:
        raise ValueError("a Dask array needs a client that is not asynchronous")
    return client
