"""The groups and the components that stand for a set of snapshots."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpfast._core import mixture
from dpfast._results.mixtures import Mixtures, spread
from dpfast.families._base import Rows, count_rows, take

PROBE_ROWS = 2000
CUT = 0.9
FEWEST_ROWS = 3


class Grouping(NamedTuple):
    """How the snapshots' clusters make up the reported groups. Each array has an entry for each cluster."""

    owners: np.ndarray  # the reported group, from 0 for the one of most weight
    n_groups: int
    pooled: np.ndarray  # whether the cluster is a true part of its owner, and not passing, mixed or outlying
    outlying: np.ndarray  # whether it holds outliers; its owner is then only the nearest group


class JoinTree(NamedTuple):
    """How the reported components join. Those that join at or below `cut` are one group."""

    linkage: np.ndarray  # (components - 1, 4), as in scipy.cluster.hierarchy
    cut: float


class GroupFinder:
    """Finds the groups of `mixtures` from `rows`, by default its examples.

    `partitions`, if given, holds each snapshot's labels of those rows.
    """

    def __init__(self, mixtures: Mixtures, rows: Rows = None, partitions: Sequence[np.ndarray] | None = None) -> None:
        self._mixtures, self._probe = mixtures, _probe(mixtures, rows)

    def components(self) -> Grouping:
        return self._grouping(np.arange(self._reference.shape[1]))

    def groups(self, k: int | None = None) -> Grouping:
        """Return the groups, or exactly `k` of them."""
        linkage, cut = self.tree()
        n_components = len(linkage) + 1
        if k is not None and k > n_components:
            raise ValueError(f"k must be at most {n_components}, the number of components, not {k}")
        joins = np.count_nonzero(linkage[:, 2] <= cut) if k is None else n_components - k
        nodes = np.arange(n_components)
        for step, pair in enumerate(linkage[:joins, :2]):
            nodes[np.isin(nodes, pair)] = n_components + step
        shares = np.bincount(nodes, self._reference.sum(axis=0))
        return self._grouping(np.argsort(np.argsort(-shares, kind="stable"))[nodes])

    def tree(self) -> JoinTree:
        return JoinTree(_linkage(self._reference), CUT)

    @cached_property
    def _reference(self) -> np.ndarray:
        mixtures = self._mixtures
        chances = _chances(mixtures, int(np.argsort(mixtures.counts)[len(mixtures) // 4]), self._probe)
        wins = np.bincount(chances.argmax(axis=1))
        return chances[:, np.argsort(-wins, kind="stable")[: max(1, np.count_nonzero(wins >= FEWEST_ROWS))]]

    def _grouping(self, group_of: np.ndarray) -> Grouping:
        mixtures, n_groups = self._mixtures, int(group_of.max()) + 1
        members = self._reference @ np.eye(n_groups)[group_of]
        shared = np.vstack([_chances(mixtures, index, self._probe).T @ members for index in range(len(mixtures))])
        outlying = mixtures.sizes < min(FEWEST_ROWS, mixtures.sizes.max())
        return Grouping(shared.argmax(axis=1), n_groups, ~outlying, outlying)


def count_groups(mixtures: Mixtures, rows: Rows = None) -> np.ndarray:
    """Return the number of groups in each snapshot."""
    probe, counts = _probe(mixtures, rows), []
    for index, snapshot in enumerate(mixtures.snapshots):
        chances = _chances(mixtures, index, probe)[:, snapshot.sizes >= min(FEWEST_ROWS, snapshot.sizes.max())]
        counts.append(1 + np.count_nonzero(_linkage(chances)[:, 2] > CUT))
    return np.array(counts)


def _probe(mixtures: Mixtures, rows: Rows) -> Rows:
    rows = mixtures.examples if rows is None else rows
    return take(rows, spread(count_rows(rows), min(count_rows(rows), PROBE_ROWS)))


def _chances(mixtures: Mixtures, index: int, rows: Rows) -> np.ndarray:
    kernel, own = mixtures.model.kernel(rows), np.flatnonzero(mixtures.mixture_of == index)
    kernel.set_hyper(mixtures.hypers[index])
    scores = np.fmax(mixture.log_scores(kernel, mixtures.clusters[own]), -1e9) + np.log(mixtures.weights[own])
    kernel.check()
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)


def _linkage(chances: np.ndarray) -> np.ndarray:
    """Join first the pair whose rows are most often confused."""
    shared, masses, count = chances.T @ chances, chances.sum(axis=0) + 1e-300, chances.shape[1]
    nodes, leaves, linkage, height = np.arange(count), np.ones(count), np.empty((count - 1, 4)), 0.0
    for step in range(count - 1):
        closeness = np.where(np.outer(leaves, leaves) > 0, shared / np.minimum.outer(masses, masses), -1)
        np.fill_diagonal(closeness, -1)
        a, b = np.unravel_index(closeness.argmax(), closeness.shape)
        height = max(height, 1 - closeness[a, b])
        linkage[step] = nodes[a], nodes[b], height, leaves[a] + leaves[b]
        shared[a] += shared[b]
        shared[:, a] += shared[:, b]
        masses[a] += masses[b]
        nodes[a], leaves[a], leaves[b] = count + step, leaves[a] + leaves[b], 0
    return linkage
