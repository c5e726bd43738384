"""Which reported group each cluster of every snapshot belongs to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dpfast._core import confusion
from dpfast._results.groups.consensus import Consensus
from dpfast._results.groups.probe import Probe
from dpfast._results.matching import PURE, SIZEABLE, Matching
from dpfast._results.mixtures import CHUNK_CELLS

STEADY_RATIO = 3  # between the ends of a 90% interval for a size: a passing component's reaches down to nothing


class Grouping(NamedTuple):
    """How the snapshots' clusters make up the reported groups. Each array has an entry for each cluster."""

    owners: np.ndarray  # the reported group, from 0 for the one of most weight
    n_groups: int
    pooled: np.ndarray  # whether the cluster is a true part of its owner, and not passing, mixed or outlying
    outlying: np.ndarray  # whether it holds outliers; its owner is then only the nearest group


def ownership(probe: Probe, consensus: Consensus, n_joins: int) -> Grouping:
    """Relate every snapshot's clusters to the sets that the first steps of the consensus's tree make."""
    mixtures, sets = probe.mixtures, consensus.after(n_joins)
    ranks = np.argsort(np.argsort(-np.bincount(sets, mixtures.sizes[consensus.clusters]), kind="stable"))
    group_of = ranks[sets]
    sizes = np.bincount(group_of, mixtures.sizes[consensus.clusters])
    order = np.argsort(group_of, kind="stable")
    chances, _ = confusion.chances(probe.log_scores(consensus.clusters[order]))
    chances = np.add.reduceat(chances, np.searchsorted(group_of[order], range(len(sizes))), axis=1)
    confused = confusion.products(chances, consensus.weights)
    # Where groups overlap or rows are blank, even a group's own rows have a mean chance of it below 1.
    sureness = confused.diagonal() / confused.sum(axis=1).clip(np.finfo(float).tiny)

    owners, pooled = np.empty(len(mixtures.sizes), np.intp), np.empty(len(mixtures.sizes), bool)
    step = max(1, CHUNK_CELLS // (mixtures.counts.max() * len(sizes)))
    for first in range(0, len(mixtures), step):
        snapshots = slice(first, first + step)
        part = slice(mixtures.starts[first], mixtures.starts[first] + mixtures.counts[snapshots].sum())
        profiles = _profiles(probe, chances, snapshots, part)
        owners[part] = owned = confusion.nearest_profiles(profiles, confused)
        purity = profiles[np.arange(len(owned)), owned]
        belongs = (purity >= PURE * sureness[owned]) | (mixtures.sizes[part] >= SIZEABLE * sizes[owned])
        homes = mixtures.mixture_of[part] - first
        pooled[part] = belongs & ~_is_mixed(profiles, owned, mixtures.sizes[part], homes, sizes)

    outliers = np.bincount(
        probe.labels[:, consensus.is_outlier].ravel(),
        np.tile(probe.weights[consensus.is_outlier], len(mixtures)),
        len(owners),
    )
    outlying = outliers > probe.masses / 2
    owners[consensus.clusters], outlying[consensus.clusters] = group_of, False
    pooled[consensus.clusters] = True
    return Grouping(owners, len(sizes), pooled & ~outlying & (probe.masses > 0), outlying)


def is_lasting(probe: Probe, grouping: Grouping) -> np.ndarray:
    """Say which groups are the largest, the likeliest for some row or, though hidden under others, steady in size."""
    mixtures, n_groups, n_rows = probe.mixtures, grouping.n_groups, len(probe.weights)
    ballots = np.where(grouping.outlying, n_groups, grouping.owners)
    cells = ballots[probe.labels] + (n_groups + 1) * np.arange(n_rows)
    votes = np.bincount(cells.ravel(), minlength=n_rows * (n_groups + 1)).reshape(n_rows, -1)
    wins = np.bincount(votes.argmax(axis=1), minlength=n_groups)[:n_groups]
    sizes = Matching(grouping.owners, grouping.pooled, n_groups).sizes(mixtures, grouping.pooled)
    least, most = np.quantile(sizes, [0.05, 0.95], axis=0)
    is_steady = (most < STEADY_RATIO * least) & (len(mixtures) > 1)
    return (wins > 0) | is_steady | (np.arange(n_groups) == 0)


def _profiles(probe: Probe, chances: np.ndarray, snapshots: slice, part: slice) -> np.ndarray:
    """Return the mean chances of each cluster's rows. A cluster with none in the probe takes the row that suits it."""
    sums = confusion.totals(chances, probe.weights, probe.labels[snapshots] - part.start, part.stop - part.start)
    idle = part.start + np.flatnonzero(probe.masses[part] == 0)
    homes = probe.mixtures.mixture_of[idle]
    for snapshot in set(homes.tolist()):
        clusters = idle[homes == snapshot]
        sums[clusters - part.start] = chances[probe.log_scores(clusters).argmax(axis=0)]
    return sums / sums.sum(axis=1, keepdims=True)


def _is_mixed(
    profiles: np.ndarray, owners: np.ndarray, sizes: np.ndarray, homes: np.ndarray, group_sizes: np.ndarray
) -> np.ndarray:
    """Say which clusters hold a sizeable part of a group that, in their snapshot, has lost most of its rows."""
    n_groups = len(group_sizes)
    owned = np.bincount(homes * n_groups + owners, sizes, (homes[-1] + 1) * n_groups).reshape(-1, n_groups)
    is_guest = (owned < group_sizes / 2)[homes] & (profiles >= SIZEABLE)
    is_guest[np.arange(len(owners)), owners] = False
    return is_guest.any(axis=1)
