"""The components and groups on which several draws agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpfast._core import agglomeration
from dpfast._results.groups.draw import CUT, Draw, classes, is_too_small
from dpfast.partitions._labels import overlap


class Consensus(NamedTuple):
    """The reported components, the largest first, each made of some clusters of one typical snapshot."""

    clusters: np.ndarray  # their positions in `mixtures.sizes`
    component_of: np.ndarray  # each of those
    weights: np.ndarray  # of the probe's rows in that snapshot
    pairs: np.ndarray  # the components that each step joins; a set goes by its lowest number
    heights: np.ndarray  # of the steps
    is_outlier: np.ndarray  # for each row of the probe

    def after(self, n_joins: int) -> np.ndarray:
        """Number the sets that the tree's first steps make, for each of `clusters`."""
        sets = np.arange(len(self.pairs) + 1)
        for a, b in self.pairs[:n_joins][::-1]:
            sets[b] = sets[a]
        return np.unique(sets, return_inverse=True)[1][self.component_of]

    def only(self, is_kept: np.ndarray) -> Consensus:
        """Leave out the other components. Those that are kept join at the same heights as before."""
        kept = is_kept[self.component_of]
        pairs, heights = _pruned(agglomeration.levels_of_pairs(self.pairs, self.heights, 0), np.flatnonzero(is_kept))
        component_of = (np.cumsum(is_kept) - 1)[self.component_of[kept]]
        return self._replace(clusters=self.clusters[kept], component_of=component_of, pairs=pairs, heights=heights)


def consensus(draws: Sequence[Draw]) -> Consensus:
    """Take the most typical draw's clusters, and join them at the heights at which most draws join their matches."""
    typical = _most_typical(draws)
    matches = [np.arange(len(draw.sizes)) if draw is typical else draw.matches(typical) for draw in draws]
    each = [draw.separations[np.ix_(match, match)] for draw, match in zip(draws, matches, strict=True)]
    separations = np.sort(each, axis=0)[len(draws) // 2]  # the upper median: an even split keeps a pair apart
    pairs, closeness = agglomeration.WardLinkage(separations, typical.sizes / typical.sizes.sum()).run()
    heights = agglomeration.levels_of_pairs(pairs, -closeness, 0)
    groups = classes(heights <= CUT)

    is_outlier = np.mean([draw.groups[draw.labels] < 0 for draw in draws], axis=0) > 0.5
    is_outlying = np.bincount(typical.labels, is_outlier) > np.bincount(typical.labels) / 2
    is_outlying |= is_too_small(np.bincount(groups, typical.sizes))[groups]
    if is_outlying.all():
        is_outlying[typical.sizes.argmax()] = False
    kept = np.flatnonzero(~is_outlying)
    sizes, groups, heights = typical.sizes[kept], groups[kept], heights[np.ix_(kept, kept)]

    leaders = _leaders(classes(heights == 0), groups, sizes)
    # Every other cluster goes to the nearest leader in its group.
    distances = separations[np.ix_(kept, kept[leaders])] + (groups[:, np.newaxis] != groups[leaders])
    component_of = distances.argmin(axis=1)
    component_of[leaders] = np.arange(len(leaders))
    order = np.argsort(-np.bincount(component_of, sizes), kind="stable")
    tree = _pruned(heights, leaders[order])
    return Consensus(typical.clusters[kept], np.argsort(order)[component_of], typical.weights, *tree, is_outlier)


def _most_typical(draws: Sequence[Draw]) -> Draw:
    """Return the draw whose likeliest labels are nearest to the others', in variation of information."""
    likeliest = [draw.chances.argmax(axis=1) for draw in draws]
    joint = np.empty((len(draws), len(draws)))
    for first, labels in enumerate(likeliest):
        for second, others in enumerate(likeliest[: first + 1]):
            counts = overlap(labels, others)
            counts = counts[counts > 0]
            joint[first, second] = joint[second, first] = -counts @ np.log(counts)
    return draws[(2 * joint.mean(axis=1) - joint.diagonal()).argmin()]


def _leaders(same: np.ndarray, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the largest cluster of each component to report. Clusters that most draws do not tell apart are one.

    Small components come and go, so only a group's largest is reported whatever its size.
    """
    totals = np.bincount(same, sizes)
    order = np.lexsort((-sizes, -totals[same]))
    largest_of_component, largest_of_group = (
        order[np.unique(sets[order], return_index=True)[1]] for sets in (same, groups)
    )
    return np.union1d(largest_of_component[~is_too_small(totals)], largest_of_group)


def _pruned(heights: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps of a tree over some of its leaves, given the height at which each pair is joined."""
    pairs, closeness = agglomeration.AverageLinkage(heights[np.ix_(leaves, leaves)], np.ones(len(leaves))).run()
    return pairs, -closeness
