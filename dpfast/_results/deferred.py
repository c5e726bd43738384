"""An xarray variable whose values are worked out when they are first read. Importing this imports xarray."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing


class _Source(BackendArray):
    """Follows xarray's protocol for arrays that are loaded lazily from a file."""

    def __init__(self, compute: Callable[[], np.ndarray], shape: tuple[int, ...]) -> None:
        self._values, self.shape, self.dtype = cache(compute), shape, np.dtype(float)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        return np.array(self._values()[key])  # a copy, since copies of the variable share this source

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the values, and nothing of dpfast's."""
        return indexing.NumpyIndexingAdapter, (self._values(),)


def deferred(compute: Callable[[], np.ndarray], shape: tuple[int, ...]) -> Any:
    """Return the data of a variable that will hold the floats of `compute()`, which must have this shape."""
    return indexing.MemoryCachedArray(indexing.LazilyIndexedArray(_Source(compute, shape)))
