"""How the clusters of the snapshots make up the clusters that are reported."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dpfast._core.overlaps import Overlaps
from dpfast._results.mixtures import Mixtures

PURE = 0.75  # a small piece counts towards a cluster's parameters if this share of it comes from that cluster
SIZEABLE = 0.1  # of a cluster's size: a piece or a guest this large shifts its parameters


class Matching(NamedTuple):
    """`owners` gives each cluster of the snapshots one of the reported ones, which are numbered below `n_clusters`.

    A reported cluster's parameters come from the clusters that it owns and that are `pooled`. With
    `has_outliers`, the last one is no group, but all the rows that belong to none.
    """

    owners: np.ndarray
    pooled: np.ndarray
    n_clusters: int
    has_outliers: bool = False

    @property
    def n_groups(self) -> int:
        """The number of reported clusters, without that of the outliers."""
        return self.n_clusters - 1 if self.has_outliers else self.n_clusters

    def sizes(self, mixtures: Mixtures, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the rows of each reported cluster in each snapshot, counting only the `chosen` clusters."""
        cells = mixtures.mixture_of[chosen] * self.n_clusters + self.owners[chosen]
        return np.bincount(cells, mixtures.sizes[chosen], len(mixtures) * self.n_clusters).reshape(-1, self.n_clusters)

    def own_sizes(self, mixtures: Mixtures, own_groups: np.ndarray) -> np.ndarray:
        """Like `sizes`, but as each snapshot would report them: the size of its own group that has most of each.

        `own_groups` numbers each snapshot's groups from 0, with -1 for a cluster that is in none.
        """
        sizes = self.sizes(mixtures)
        known = np.flatnonzero((own_groups >= 0) & (self.owners < self.n_groups))
        groups = mixtures.starts[mixtures.mixture_of[known]] + own_groups[known]  # now distinct between snapshots
        totals = np.bincount(groups, mixtures.sizes[known])
        pairs, pair_of = np.unique(groups * self.n_clusters + self.owners[known], return_inverse=True)
        groups, owners = np.divmod(pairs[np.argsort(-np.bincount(pair_of, mixtures.sizes[known]))], self.n_clusters)
        cells, largest = np.unique(mixtures.mixture_of[groups] * self.n_clusters + owners, return_index=True)
        sizes.flat[cells] = totals[groups[largest]]
        return sizes

    def members(self, cluster: int) -> np.ndarray:
        """Return the snapshots' clusters that stand for a reported one: those pooled or, if none is, all it owns."""
        owned = np.flatnonzero(self.owners == cluster)
        return owned[self.pooled[owned]] if self.pooled[owned].any() else owned

    def ranks(self, sizes: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
        """Return new numbers for the reported clusters: by size, then by first row, and the outliers last."""
        is_outliers = np.arange(self.n_clusters) >= self.n_groups
        return np.argsort(np.lexsort((first_rows, -sizes, is_outliers)))

    def renumbered(self, numbers: np.ndarray) -> Matching:
        return self._replace(owners=numbers[self.owners], n_clusters=int(numbers.max()) + 1)


def matched(labels: np.ndarray, draws: Iterable[np.ndarray], mixtures: Mixtures, counts: np.ndarray) -> Matching:
    """Give each cluster of the snapshots to the cluster of `labels` that holds most of its rows.

    `draws` are the snapshots' own labels of the same rows, and `counts` say how many of those each cluster has.
    """
    overlaps, sizes = Overlaps(labels), np.bincount(labels)
    matches = [overlaps.match(draw, count) for draw, count in zip(draws, mixtures.counts, strict=True)]
    owners, shared = np.hstack([owned for owned, _ in matches])
    hosts = np.array([hosted[0] for _, hosted in matches])
    # A cluster that has lost most of its rows to another, or taken in most of a sizeable one, has no match.
    lost = hosts != np.arange(len(sizes))
    snapshots, guests = np.nonzero(lost & (sizes >= SIZEABLE * sizes[hosts]))
    lost[snapshots, hosts[snapshots, guests]] = True
    belongs = (shared >= PURE * counts) | (shared >= SIZEABLE * sizes[owners])
    return Matching(owners, belongs & ~lost[mixtures.mixture_of, owners], len(sizes))
