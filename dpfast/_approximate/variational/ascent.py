"""Coordinate ascent on the bound, with memoised statistics (Hughes and Sudderth 2013).

With the best q for the clusters' parameters and for the sticks, the bound is the sum of the log marginal densities
of the weighted statistics, the sticks' term and the entropy of the responsibilities. Rows are dealt into shards,
each of which remembers its part of those sums, so the clusters can be updated after every batch of shards and the
bound is always that of all the rows. Shards follow from the data's size, and are summed in a fixed order.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from queue import SimpleQueue

import numpy as np

from dpfast._approximate.variational.sticks import Sticks
from dpfast._core import mixture, responsibilities
from dpfast._core.family import Family

SPAN_ROWS = 256  # shards take turns at this many rows, so that sorted data mislead no batch
SHARD_ROWS = 4096
MAX_SHARDS = 128
BATCHES, BATCH_SHARDS = 4, 6
MEMO_VALUES = 2**25
NO_PAIRS = np.empty((0, 2), np.intp)


@dataclass(frozen=True, eq=False)
class Sums:
    """What each shard's responsibilities add up to, and the bound that they give."""

    statistics: np.ndarray  # (shards, clusters, width)
    shard_sizes: np.ndarray  # (shards, clusters)
    entropies: np.ndarray  # (shards,)
    clusters: np.ndarray
    bound: float
    before: tuple[np.ndarray, np.ndarray] | None = None  # these clusters and their sizes, a pass ago

    @property
    def sizes(self) -> np.ndarray:
        return self.shard_sizes.sum(axis=0)


class Ascent:
    """`kernels` are copies of one family, one for each thread of `pool`. `tick` is called after each pass."""

    def __init__(self, kernels: list[Family], sticks: Sticks, pool: Executor, tick: Callable[[], object]) -> None:
        self.kernel, self.sticks, self.pool, self.tick = kernels[0], sticks, pool, tick
        self._idle: SimpleQueue[Family] = SimpleQueue()
        for kernel in kernels:
            self._idle.put(kernel)

    def start(self, clusters: np.ndarray, sizes: np.ndarray) -> Sums:
        """Share all the rows among these clusters."""
        count = max(1, min(self.kernel.n_rows // SHARD_ROWS, MAX_SHARDS, MEMO_VALUES // clusters.size))
        order = np.argsort(-sizes, kind="stable")
        statistics, shard_sizes, entropies, _ = self._share(clusters[order], sizes[order], range(count), count)
        return self._reordered(self._summed(statistics, shard_sizes, entropies))

    def climb(self, sums: Sums, tolerance: float, max_passes: int) -> tuple[Sums, list[float], bool]:
        """Return the last sums, the bound before and after each pass, and whether it stopped rising."""
        bounds, stalled, run = [sums.bound], False, 0
        while len(bounds) <= max_passes:
            # Merges are tried often at first, while the start's stray clusters last, and before stopping.
            merging = stalled or len(bounds) < 4 or len(bounds) % 3 == 0
            pairs = self._candidates(sums) if merging else NO_PAIRS
            after, losses = self._pass(sums, pairs, run / (run + 2))
            self.tick()
            if run and not (after.bound >= sums.bound and abs(after.sizes.sum() - self.kernel.n_rows) < 0.5):
                run = 0  # overshot, perhaps to clusters that no rows could have
                continue
            after = self._reordered(self._merged(after, pairs, losses))
            stalled = after.bound <= sums.bound + tolerance and len(after.clusters) == len(sums.clusters)
            # Dropping negligible responsibilities can cost a little, once nothing is left to gain.
            fell, run = not after.bound >= sums.bound, 0 if after.before is None else run + 1
            sums = sums if fell else after
            bounds.append(sums.bound)
            if merging and (stalled or fell):
                return sums, bounds, True
            stalled, run = stalled or fell, 0 if fell else run
        return sums, bounds, False

    def _share(
        self, clusters: np.ndarray, sizes: np.ndarray, shards: range, count: int, pairs: np.ndarray = NO_PAIRS
    ) -> list[np.ndarray]:
        """Take the E-step on some of `count` shards."""
        parameters, log_weights = mixture.draw_parameters(self.kernel, clusters, None), self.sticks.log_weights(sizes)

        def share(shard: int) -> tuple:
            firsts = np.arange(shard * SPAN_ROWS, self.kernel.n_rows, count * SPAN_ROWS)
            spans = np.column_stack([firsts, np.minimum(firsts + SPAN_ROWS, self.kernel.n_rows)])
            kernel = self._idle.get()
            try:
                return responsibilities.share_rows(kernel, parameters, log_weights, spans, pairs)
            finally:
                self._idle.put(kernel)

        return [np.array(part) for part in zip(*self.pool.map(share, shards), strict=True)]

    def _pass(self, sums: Sums, pairs: np.ndarray, momentum: float) -> tuple[Sums, np.ndarray]:
        """Update every shard; return also the entropy that each would lose by merging each pair."""
        count = len(sums.entropies)
        memo = sums.statistics.copy(), sums.shard_sizes.copy(), sums.entropies.copy(), np.empty((count, len(pairs)))
        batches = min(BATCHES, max(1, count // BATCH_SHARDS))
        clusters = sums.clusters
        for batch in range(batches):
            clusters = responsibilities.summed(self.kernel, memo[0]) if batch else clusters
            parts = self._share(
                *self._ahead(clusters, memo[1].sum(axis=0), sums, momentum), range(batch, count, batches), count, pairs
            )
            for whole, part in zip(memo, parts, strict=True):
                whole[batch::batches] = part
        return replace(self._summed(*memo[:3]), before=(sums.clusters, sums.sizes)), memo[3]

    def _ahead(
        self, clusters: np.ndarray, sizes: np.ndarray, sums: Sums, momentum: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Carry the clusters on along the last pass's change, since overlapping ones creep the same way for long."""
        if sums.before is None or not momentum:
            return clusters, sizes
        earlier, change = sums.before[0], sums.sizes - sums.before[1]
        pull = momentum * ((np.abs(change) < sizes / 4) & (sizes > 16))
        parts, weights = np.stack([clusters, sums.clusters, earlier]), np.stack([np.ones(len(sizes)), pull, -pull])
        return responsibilities.summed(self.kernel, parts, weights), sizes + pull * change

    def _summed(self, statistics: np.ndarray, shard_sizes: np.ndarray, entropies: np.ndarray) -> Sums:
        clusters = responsibilities.summed(self.kernel, statistics)
        log_marginal = mixture.log_marginals(self.kernel, clusters).sum()
        bound = log_marginal + self.sticks.bound(shard_sizes.sum(axis=0)) + entropies.sum()
        return Sums(statistics, shard_sizes, entropies, clusters, float(bound))

    def _reordered(self, sums: Sums) -> Sums:
        """Put the largest clusters first and drop the empty ones, if the bound does not fall."""
        sizes = sums.sizes
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        if np.array_equal(order, np.arange(len(sizes))):
            return sums
        gain = self.sticks.bound(sizes[order]) - self.sticks.bound(sizes)
        if gain < -1e-9:
            return sums
        parts = sums.statistics[:, order], sums.shard_sizes[:, order], sums.entropies, sums.clusters[order]
        return Sums(*parts, sums.bound + gain, sums.before and (sums.before[0][order], sums.before[1][order]))

    def _candidates(self, sums: Sums) -> np.ndarray:
        """Return the pairs of clusters that are worth merging, but for the entropy lost; the likeliest first."""
        partners, gains = responsibilities.partners(self.kernel, sums.clusters, sums.sizes)
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > -5)]
        return np.column_stack([partners[order], order])

    def _merged(self, sums: Sums, pairs: np.ndarray, losses: np.ndarray) -> Sums:
        """Make each merge that raises the bound. A loss of entropy holds only while its pair is untouched."""
        statistics, shard_sizes, entropies = sums.statistics, sums.shard_sizes, sums.entropies
        log_marginals, sizes = mixture.log_marginals(self.kernel, sums.clusters), sums.sizes
        sticks, touched, kept = self.sticks.bound(sizes), np.zeros(len(sizes), bool), np.ones(len(sizes), bool)
        for pair, loss in zip(pairs, losses.T, strict=True):
            if touched[pair].any():
                continue
            one, other = pair
            both = responsibilities.summed(self.kernel, sums.clusters[pair, np.newaxis])
            joined, left = sizes.copy(), kept.copy()
            joined[one], left[other] = sizes[pair].sum(), False
            after = self.sticks.bound(joined[left])
            gain = mixture.log_marginals(self.kernel, both)[0] - log_marginals[pair].sum() + after - sticks
            if gain > loss.sum():
                statistics[:, one] = responsibilities.summed(self.kernel, statistics[:, pair].swapaxes(0, 1))
                shard_sizes[:, one] += shard_sizes[:, other]
                entropies -= loss
                sizes, kept, sticks, touched[pair] = joined, left, after, True
        return self._summed(statistics[:, kept], shard_sizes[:, kept], entropies) if touched.any() else sums
