"""Groups that follow the known classes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dpfast._data.column import Level
from dpfast._data.design import Labelling
from dpfast._results.groups import GroupFinder, Grouping
from dpfast._results.mixtures import Mixtures

# A few rows of any class stray among a large group that has no labels. They do not name it if the share of its rows
# that they make up is this much below the one in their class's own group.
STRAY_DENSITY = 0.1


def class_groups(
    finder: GroupFinder, mixtures: Mixtures, partitions: Sequence[np.ndarray], known: Labelling
) -> Grouping:
    """Make each class one group. A cluster without labels joins the class beside it, if it runs into one.

    The other groups that `finder` finds are new ones, and come after the classes.
    """
    labelled, n_classes = np.flatnonzero(known.codes >= 0), len(known.labels)
    classes, n_labelled = np.full(len(mixtures.sizes), -1), np.zeros(len(mixtures.sizes))
    for start, labels in zip(mixtures.starts, partitions, strict=True):
        clusters = start + labels[labelled].astype(np.intp)
        classes[clusters] = known.codes[labelled]
        np.add.at(n_labelled, clusters, 1 / len(mixtures))

    def tally(found: Grouping) -> np.ndarray:
        """Return the mean number of each class's labelled rows in each of the sets found."""
        cells, counts = found.owners * n_classes + classes.clip(0), n_labelled * ~found.outlying
        return np.bincount(cells, counts, found.n_groups * n_classes).reshape(-1, n_classes)

    groups, components = finder.groups(), finder.components()
    in_groups, in_components = tally(groups), tally(components)
    sizes = np.bincount(groups.owners, mixtures.sizes, groups.n_groups) / len(mixtures)
    densities = in_groups / sizes[:, np.newaxis]
    least = STRAY_DENSITY * densities[in_groups.argmax(axis=0), np.arange(n_classes)]
    is_named = ((in_groups >= 0.5) & (densities >= least)).any(axis=1)

    nearest = np.where(
        in_components.max(axis=1)[components.owners] >= 0.5,
        in_components.argmax(axis=1)[components.owners],
        in_groups.argmax(axis=1)[groups.owners],
    )
    owners = np.where(is_named[groups.owners], nearest, n_classes + groups.owners)
    is_dense = len(mixtures) * n_labelled / mixtures.sizes >= least[classes]
    has_class = (classes >= 0) & (is_named[groups.owners] | is_dense | groups.outlying)
    used, owners = np.unique(np.where(has_class, classes, owners), return_inverse=True)
    pooled = has_class | (groups.pooled & ~groups.outlying)
    return Grouping(owners, len(used), pooled, groups.outlying & ~has_class)


def commonest_classes(labels: np.ndarray, n_clusters: int, known: Labelling | None) -> tuple[Level | None, ...]:
    """Return the commonest known class among each cluster's rows, or None where it has no labelled row."""
    names: list[Level | None] = [None] * n_clusters
    if known is not None:
        is_labelled = known.codes >= 0
        pairs, counts = np.unique([labels[is_labelled], known.codes[is_labelled]], axis=1, return_counts=True)
        for cluster, code in pairs.T[np.argsort(counts, kind="stable")].tolist():
            names[cluster] = known.labels[code]
    return tuple(names)
