"""Draws of the random mixture itself. Every band, and every replicate, is built on them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dpfast._common.numerics import TINY
from dpfast._results.mixtures import TABLE_BYTES, Mixtures
from dpfast.random._cluster_weights import draw_weights

MAX_STICKS = 64  # broken for unseen clusters: under a concentration of 3, they leave 1e-8
MAX_EQUAL_ATOMS = 128  # share what the sticks leave. Where it has more, its density varies a little too much
MAX_ATOM_BYTES = 2**31
ATOM_OVERHEAD_VALUES = 8  # its weight, and the indices that lead to it
DEAR_ROWS = 2e5  # from about here a pass over the rows for one more stick is felt
LEAST_UNBROKEN, MOST_UNBROKEN = 1e-8, 0.1  # of one row's weight


class Drawn(NamedTuple):
    """Mixture b has `counts[b]` atoms, which are rows of parameters, with weights that sum to 1.

    Its first atoms are the occupied clusters of snapshot `snapshots[b]`.
    """

    snapshots: np.ndarray
    counts: np.ndarray
    atoms: np.ndarray
    weights: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts

    def batches(self, size: int) -> Iterator[Drawn]:
        """Yield runs of so many mixtures."""
        edges = np.append(0, self.counts.cumsum())
        for first in range(0, len(self.counts), size):
            last = min(first + size, len(self.counts))
            atoms = slice(edges[first], edges[last])
            yield Drawn(self.snapshots[first:last], self.counts[first:last], self.atoms[atoms], self.weights[atoms])


def unbroken_rows(n_rows: int) -> float:
    """Return the share of one row's weight at which to stop breaking sticks. Each costs a pass over the rows."""
    return float(np.clip((n_rows / DEAR_ROWS) ** 3, LEAST_UNBROKEN, MOST_UNBROKEN))


def shuffled_snapshots(mixtures: Mixtures, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose snapshots evenly, but so that each choice, and any run of them, is a fair sample."""
    return rng.permutation(((np.arange(count) + rng.random()) * len(mixtures) / count).astype(np.intp))


def draw_mixtures(mixtures: Mixtures, chosen: np.ndarray, rng: np.random.Generator) -> Drawn:
    """Draw weights and parameters for the occupied clusters, and sticks with atoms from the prior for the others."""
    counts, sigma = mixtures.counts[chosen], mixtures.sigma[chosen, np.newaxis]
    count, width = len(chosen), mixtures.kernel().n_parameters
    room = max(1, TABLE_BYTES // (8 * count * width))
    sticks, most_equal = min(MAX_STICKS, room), min(MAX_EQUAL_ATOMS, room)
    if (size := 8 * (counts + sticks + most_equal).sum() * (width + ATOM_OVERHEAD_VALUES)) > MAX_ATOM_BYTES:
        raise ValueError(
            f"{count:,} draws of this mixture would take {size / 1e9:,.1f} GB: ask for fewer, or for a lower level"
        )
    remainder = mixtures.process.remainder(mixtures.n_rows, counts, mixtures.alpha[chosen], sigma[:, 0], rng)
    occupied = np.arange(counts.max()) < counts[:, np.newaxis]
    clusters = np.where(occupied, mixtures.starts[chosen, np.newaxis] + np.arange(counts.max()), 0)
    weights = draw_weights(np.where(occupied, mixtures.sizes[clusters], 0), sigma[:, 0], remainder, rng)

    later = remainder[:, np.newaxis] + sigma * np.arange(1, sticks + 1)
    shares = np.where(later > 1e-9 * np.abs(sigma), rng.beta(1 - sigma, np.maximum(later, TINY)), 1)
    left = np.cumprod(np.column_stack([weights[:, -1], 1 - shares]), axis=1)
    is_left = left > unbroken_rows(mixtures.n_rows) / mixtures.n_rows
    broken, n_broken = is_left[:, :-1], is_left[:, :-1].sum(axis=1)

    # The weight that the sticks leave is split as if it had (1 + r + jσ) / (1 − σ) equal atoms: an average over that
    # many has the mean and the variance of one over all its own. Where it is negligible, one atom serves.
    rest = left[np.arange(count), n_broken]
    effective = (1 + remainder + n_broken * sigma[:, 0]) / (1 - sigma[:, 0])
    n_equal = np.where(is_left[:, -1], np.clip(effective.round(), 1, most_equal), rest > 0)
    equal = np.arange(n_equal.max()) < n_equal[:, np.newaxis]

    unseen = np.hstack([broken, equal])
    kept = np.hstack([occupied, unseen])
    empty = np.broadcast_to(len(mixtures.sizes) + chosen[:, np.newaxis], unseen.shape)
    atoms = mixtures.draw(np.hstack([clusters, empty])[kept], rng)
    equal_weights = equal * (rest / np.maximum(n_equal, 1))[:, np.newaxis]
    weights = np.hstack([weights[:, :-1], left[:, :-1] * shares, equal_weights])[kept]
    return Drawn(chosen, kept.sum(axis=1), atoms, weights)
