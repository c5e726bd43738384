"""Groups that follow the known classes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dpfast._data.column import Level
from dpfast._data.design import Labelling
from dpfast._results.groups import GroupFinder, Grouping, JoinTree
from dpfast._results.mixtures import Mixtures

# A few rows of any class stray among a population that has no labels. Labels are sparse in a set of rows if it has
# under this share of those that a part of their class so large would have,
SPARSE = 0.25
ENOUGH_EXPECTED = 7  # and that is no accident if so many were due: chance gives none once in 1,000 times
TYPICAL_QUANTILE = 0.75  # of the share of labelled rows around each of a class's own, so that strays do not set it


def class_groups(
    finder: GroupFinder, mixtures: Mixtures, partitions: Sequence[np.ndarray], known: Labelling
) -> Grouping:
    """Make each class one group, and number the new groups after the classes.

    A cluster with labelled rows is of their class. One without takes after its component or, failing that, the
    components that it runs into. A component that is too large to have so few labels is part of a new group.
    """
    n_classes, (classes, n_labelled) = len(known.labels), _labels_by_cluster(mixtures, partitions, known)
    groups, components = finder.groups(), finder.components()
    component_of, count = components.owners, components.n_groups
    shares = np.where(components.outlying, 0, 1 / len(mixtures))  # of each cluster, in a mean over the snapshots
    sizes = np.bincount(component_of, shares * mixtures.sizes, count)
    tally = _tally(component_of, classes.clip(0), shares * n_labelled, (count, n_classes))
    group_of = _tally(component_of, groups.owners, mixtures.sizes, (count, groups.n_groups)).argmax(axis=1)

    rates = _labelling_rates(mixtures, classes, n_labelled, n_classes)
    has_labels = tally.max(axis=1) >= 0.5
    around = _tally(group_of[component_of], classes.clip(0), shares * n_labelled, (groups.n_groups, n_classes))
    nearest = np.where(has_labels, tally.argmax(axis=1), around.argmax(axis=1)[group_of])
    expected = sizes * rates[nearest]
    is_new = (expected >= ENOUGH_EXPECTED) & (tally.sum(axis=1) < SPARSE * expected)
    decided = np.where(is_new, n_classes + group_of, np.where(has_labels, nearest, -1))
    decided = _spread_along(finder.tree(), decided, sizes)
    owners = np.where(decided >= 0, decided, n_classes + group_of)[component_of]

    is_stray = is_new[component_of] & (n_labelled < SPARSE * rates[classes] * mixtures.sizes)
    has_class = (classes >= 0) & ~is_stray
    has_class |= (classes >= 0) & ~np.isin(classes, classes[has_class])  # no class is all strays
    used, owners = np.unique(np.where(has_class, classes, owners), return_inverse=True)
    pooled = has_class | (groups.pooled & ~groups.outlying)
    return Grouping(owners, len(used), pooled, groups.outlying & ~has_class)


def _labels_by_cluster(
    mixtures: Mixtures, partitions: Sequence[np.ndarray], known: Labelling
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's class, or -1, and its number of labelled rows."""
    labelled = np.flatnonzero(known.codes >= 0)
    classes, counts = np.full(len(mixtures.sizes), -1), np.zeros(len(mixtures.sizes))
    for at, labels in enumerate(partitions):
        own = mixtures.span(at)
        classes[own][labels[labelled]] = known.codes[labelled]
        counts[own] = np.bincount(labels[labelled], minlength=mixtures.counts[at])
    return classes, counts


def _tally(first: np.ndarray, second: np.ndarray, weights: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.bincount(first * shape[1] + second, weights, shape[0] * shape[1]).reshape(shape)


def _labelling_rates(mixtures: Mixtures, classes: np.ndarray, n_labelled: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the share of each class's rows that are labelled. Small clusters overstate it, so it is capped."""
    densities, rates = n_labelled / mixtures.sizes, np.empty(n_classes)
    for code in range(n_classes):
        own = np.flatnonzero(classes == code)
        own = own[np.argsort(densities[own])]
        below = n_labelled[own].cumsum()
        rates[code] = densities[own[np.searchsorted(below, TYPICAL_QUANTILE * below[-1])]]
    return np.minimum(rates, n_labelled.sum() / mixtures.sizes.sum())


def _spread_along(tree: JoinTree, decided: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Give each undecided component (-1) the commonest value in the first set that it joins, below the cut."""
    decided, members = decided.copy(), [np.array([leaf]) for leaf in range(len(decided))]
    for first, second, height, _ in tree.linkage:
        members.append(joined := np.concatenate([members[int(first)], members[int(second)]]))
        settled = joined[decided[joined] >= 0]
        if height <= tree.cut and len(settled):
            decided[joined[decided[joined] < 0]] = np.bincount(decided[settled], 1 + sizes[settled]).argmax()
    return decided


def commonest_classes(labels: np.ndarray, n_clusters: int, known: Labelling | None) -> tuple[Level | None, ...]:
    """Return the commonest known class among each cluster's rows, or None where it has no labelled row."""
    names: list[Level | None] = [None] * n_clusters
    if known is not None:
        is_labelled = known.codes >= 0
        pairs, counts = np.unique([labels[is_labelled], known.codes[is_labelled]], axis=1, return_counts=True)
        for cluster, code in pairs.T[np.argsort(counts, kind="stable")].tolist():
            names[cluster] = known.labels[code]
    return tuple(names)
