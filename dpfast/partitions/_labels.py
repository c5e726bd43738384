"""Label vectors and matrices: checking, renumbering and cross-tabulating them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dpfast._core.label_codes import renumber

MAX_ROWS = 2**28
MAX_LABELS = 2**33  # with MAX_ROWS, keeps the search's costs within 64 bits


def as_labels(values: Any, name: str) -> np.ndarray:
    """Return a non-empty array of whole numbers, without copying one that is so already."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} must have no masked entries")
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array of labels") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold whole numbers and nothing missing, not {array.dtype} values")
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} must be an array with at least one label, not of shape {array.shape}")
    if array.shape[-1] > MAX_ROWS or array.size > MAX_LABELS:
        raise ValueError(f"{name} has shape {array.shape}; the limits are {MAX_ROWS:,} rows and {MAX_LABELS:,} labels")
    if array.dtype.kind == "f":
        checked = 0
        for part in np.nditer(array, ["external_loop", "buffered"], order="C", buffersize=2**16):
            whole = np.isfinite(part) & (np.floor(part) == part)
            if not whole.all():
                where = tuple(map(int, np.unravel_index(checked + whole.argmin(), array.shape)))
                raise ValueError(f"{name} must hold whole numbers, but {name}{list(where)} is {array[where]}")
            checked += whole.size
    return array


def batches(draws: np.ndarray, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a few (draws, n) or (chains, draws, n) labels at a time, as codes, with their numbers of clusters.

    Codes count from 0 in order of first appearance, so they do not depend on how clusters were numbered.
    They have one narrow type throughout. `rows` selects and orders the columns.
    """
    n = draws.shape[-1] if rows is None else len(rows)
    dtype = np.min_scalar_type(min(int(draws.max()) - int(draws.min()), n - 1))
    size = max(16, 2**20 // n)
    for chain in draws if draws.ndim == 3 else [draws]:
        for start in range(0, len(chain), size):
            batch = chain[start : start + size]
            if rows is not None:
                batch = batch.take(rows, axis=1)
            if batch.dtype.kind == "f":
                batch = np.add(batch, 0.0, dtype=np.float64)  # -0.0 becomes 0.0: equal labels have equal bits
            codes = np.empty(batch.shape, dtype)
            yield codes, renumber(np.require(batch, requirements=["C", "A"]).view(f"u{batch.itemsize}"), codes)


def histories(draws: np.ndarray, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes of `batches` as one (n, draws) matrix, and each draw's number of clusters."""
    n_clusters = np.empty(draws.size // draws.shape[-1], np.intp)
    done = 0
    for codes, counts in batches(draws, rows):
        if not done:
            matrix = np.empty((codes.shape[1], len(n_clusters)), codes.dtype)
        matrix[:, done : done + len(codes)] = codes.T
        n_clusters[done : done + len(codes)] = counts
        done += len(codes)
    return matrix, n_clusters


def by_size(labels: np.ndarray) -> np.ndarray:
    """Renumber a label vector 0, ..., K - 1 (as intp): the largest cluster first, and ties by their first row."""
    (codes,), (n_clusters,) = next(batches(np.asarray(labels)[None]))
    rank = np.empty(n_clusters, np.intp)
    rank[np.argsort(-np.bincount(codes), kind="stable")] = np.arange(n_clusters)
    return rank[codes]


def overlap(labels: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the (K, K') counts of rows in each pair of clusters, for two label vectors that count from 0."""
    shape = int(labels.max()) + 1, int(other.max()) + 1
    cells = np.multiply(labels, shape[1], dtype=np.intp)
    cells += other.astype(np.intp, copy=False)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
