"""A Dask array, cut into blocks of rows that depend on its shape alone."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, Future, futures_of, wait

from dpfast._data import containers
from dpfast._data.column import refuse_dtype
from dpfast.moves._anchored import SHARD_ROWS

FEW_BLOCKS = 16  # more only where blocks would be too large: each waits its turn at the collapsed steps
MAX_BLOCK_ROWS, MAX_BLOCK_VALUES = 2**20, 2**24  # a block is then at most 128 MB, and its turn stays short
MAX_BLOCKS = 2**16  # each sends the client a report in every iteration
COUNTABLE_ROWS = 2**30  # the compiled steps number a block's rows in 32 bits


def checked_array(data: Any, argument: str) -> da.Array:
    """Return a Dask array of numbers, with NaN for masked ones, whose chunks are whole rows."""
    if not isinstance(data, da.Array):
        raise TypeError(
            f"{argument} is a Dask {type(data).__name__}, and only Dask arrays are read in place: pass a frame's "
            "numeric columns as frame[columns].to_dask_array(), or collect it with .compute()"
        )
    containers.check_shape(data.shape, argument)
    refuse_dtype(data.dtype, argument)
    if data.dtype.kind not in "biuf" or not isinstance(data._meta, np.ndarray):
        raise TypeError(
            f"the chunks of {argument} must be NumPy arrays of numbers, not {type(data._meta).__name__} of "
            f"{data.dtype}: convert it with .astype(float), giving each category a number"
        )
    if np.isnan(data.shape[1:]).any():
        data = data.copy().compute_chunk_sizes()
    if np.ma.isMaskedArray(data._meta):
        data = da.ma.filled(data.astype(np.promote_types(data.dtype, np.float32)), np.nan)
    return data.rechunk({1: -1}, method="tasks") if data.ndim == 2 else data


def default_blocks(n_rows: int, n_columns: int) -> int:
    power_of_two = 2 ** int(math.log2(max(2, n_rows // SHARD_ROWS)))
    needed = math.ceil(max(n_rows / MAX_BLOCK_ROWS, n_rows * n_columns / MAX_BLOCK_VALUES))
    return max(min(FEW_BLOCKS, power_of_two), needed)


@contextmanager
def renumbered(rows: Any) -> Iterator[None]:
    """Make errors about some of the rows give their numbers in the whole array, which are `rows`."""
    try:
        yield
    except (ValueError, TypeError) as error:
        message = re.sub(r"(?<=\brow )\d+", lambda found: str(rows[int(found[0])]), str(error))
        raise (ValueError if isinstance(error, ValueError) else TypeError)(message) from None


class Blocks:
    """The array, in the workers' memory as (rows, columns), for as long as this object lives."""

    def __init__(self, client: Client, array: da.Array, count: int | None) -> None:
        if np.isnan(array.shape[0]):
            array = client.persist(array).compute_chunk_sizes()
            containers.check_shape(array.shape, "data")
        self.client, self.flat = client, array.ndim == 1
        array = array[:, np.newaxis] if self.flat else array
        n, d = array.shape
        fewest = math.ceil(n / COUNTABLE_ROWS)
        count = min(n, max(fewest, count or default_blocks(n, d)))
        if count > MAX_BLOCKS:
            raise ValueError(f"data has {n:,} rows of {d:,} columns, which make over {MAX_BLOCKS:,} blocks: use fewer")
        bounds = [n * block // count for block in range(count + 1)]
        self.rows = [range(start, end) for start, end in pairwise(bounds)]
        self.array = client.persist(array.rechunk((tuple(map(len, self.rows)), d), method="tasks"))
        self.futures = sorted(futures_of(self.array), key=lambda future: future.key[1])

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Future]:
        """Run ``function(values, rows, *arguments)`` on each block. If some fail, raise the first one's error."""
        pairs = zip(self.futures, self.rows, strict=True)
        futures = [self.client.submit(function, *pair, *arguments, pure=False) for pair in pairs]
        wait(futures)
        for future in futures:
            if future.status == "error":
                future.result()
        return futures

    def on_worker(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self.client.submit(function, *arguments, pure=False)
