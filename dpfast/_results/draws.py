"""A run's kept partitions and snapshots, and the clustering estimated from them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from dpfast import partitions
from dpfast._core import stack
from dpfast._core.overlaps import Overlaps
from dpfast._mcmc.record import label_type
from dpfast._mcmc.run import Run
from dpfast._results.clustering import Clustering
from dpfast._results.estimate import FEWEST_SEARCHED, SEARCHED_LABELS, estimate
from dpfast._results.mixtures import Mixtures, Snapshot, check_cells, snapshots_wanted, spread
from dpfast._results.parameters import Matching
from dpfast.families._base import take

VOTING_LABELS, FEWEST_VOTING = 2**25, 100
PURE = 0.75  # a small piece counts towards a cluster's parameters if this share of it comes from that cluster
SIZEABLE = 0.1  # of a cluster's size

Key = tuple[int, int]  # a chain and a draw


class Draws:
    """The draws of a run as it stands now. Extending the run leaves this view as it is."""

    def __init__(self, run: Run, threads: int = 1) -> None:
        self.chains, self.records, self.thin = run.chains, run.records, run.thin
        self.problem, self.threads = run.problem, threads

    def trace(self, name: str) -> np.ndarray:
        return np.stack([getattr(record.trace, name) for record in self.records])

    @cached_property
    def n_clusters(self) -> np.ndarray:
        return self.trace("n_clusters")

    @cached_property
    def partitions(self) -> np.ndarray:
        kept = list(self.records[0].partitions)
        shape = len(self.records), len(kept), self.problem.n_rows
        stacked = np.empty(shape, label_type(int(self.n_clusters[:, kept].max())))
        for record, rows in zip(self.records, stacked, strict=True):
            for draw, row in zip(kept, rows, strict=True):
                row[:] = record.partitions[draw]
                record.partitions[draw] = row  # so that memory holds each partition once
        stacked.flags.writeable = False
        return stacked

    def keys(self, most: int, kind: str = "partitions") -> list[Key]:
        """Spread at most so many of the draws that have partitions, or snapshots, over all the chains."""
        kept = list(getattr(self.records[0], kind))
        total = len(self.records) * len(kept)
        return [(index // len(kept), kept[index % len(kept)]) for index in spread(total, min(total, most)).tolist()]

    def labels(self, key: Key) -> np.ndarray:
        return self.records[key[0]].partitions[key[1]]

    @cached_property
    def snapshot_keys(self) -> list[Key]:
        problem = self.problem
        width = problem.model.kernel(take(problem.rows, slice(1))).width
        return self.keys(snapshots_wanted(problem.model, problem.n_rows, self.n_clusters.mean(), width), "snapshots")

    def mixtures_at(self, keys: list[Key]) -> Mixtures:
        problem = self.problem
        traces = [(t.hypers, t.hyper_rows, t.alpha, t.sigma) for t in (record.trace for record in self.records)]
        snapshots = []
        for chain, draw in keys:
            hypers, rows, alpha, sigma = traces[chain]
            sizes, statistics = self.records[chain].snapshots[draw]
            snapshots.append(Snapshot(sizes, statistics, hypers[rows[draw]], alpha[draw], sigma[draw]))
        return Mixtures(
            problem.model, problem.process, problem.schema, problem.n_rows, snapshots, problem.rows, self.threads
        )

    @cached_property
    def mixtures(self) -> Mixtures:
        return self.mixtures_at(self.snapshot_keys)


class SampledClustering(Clustering):
    __doc__ = Clustering.__doc__

    def __init__(self, draws: Draws, loss: partitions.Loss) -> None:
        keys = draws.keys(max(FEWEST_SEARCHED, SEARCHED_LABELS // draws.problem.n_rows))
        self._draws, self._loss = draws, loss
        self.labels = estimate([draws.labels(key) for key in keys], loss)
        self.sizes = np.bincount(self.labels)
        self.labels.flags.writeable = self.sizes.flags.writeable = False  # all that is computed later reads them

    @cached_property
    def expected_loss(self) -> float:
        return partitions.expected_loss(self.labels, self._draws.partitions, self._loss)

    @cached_property
    def probabilities(self) -> np.ndarray:
        draws, overlaps = self._draws, Overlaps(self.labels)
        check_cells(len(self.labels), self.n_clusters)
        votes = np.zeros((len(self.labels), self.n_clusters))
        keys = draws.keys(max(FEWEST_VOTING, VOTING_LABELS // len(self.labels)))
        for key in keys:
            overlaps.vote(draws.labels(key), draws.n_clusters[key], votes)
        votes /= len(keys)
        return votes

    @property
    def _mixtures(self) -> Mixtures:
        return self._draws.mixtures

    @cached_property
    def _matching(self) -> Matching:
        draws, mixtures = self._draws, self._mixtures
        chain = draws.chains[0]
        with chain._lock:
            family, rng = chain._state.family, np.random.default_rng(0)
            hints = mixtures.snapshots[-1].statistics
            statistics = mixtures.model.fitted(draws.problem.rows, self.labels, mixtures.hypers[-1], rng, hints)
            if statistics is None:
                statistics = stack.gather(family, self.labels, self.n_clusters)
        owners, pooled = matched(self.labels, map(draws.labels, draws.snapshot_keys), mixtures, mixtures.sizes)
        return Matching(owners, pooled, statistics)


def matched(
    labels: np.ndarray, draws: Iterable[np.ndarray], mixtures: Mixtures, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a `Matching`'s owners and pooled, from each snapshot's labels and its clusters' counts of those rows."""
    overlaps, sizes = Overlaps(labels), np.bincount(labels)
    matches = [overlaps.match(draw, count) for draw, count in zip(draws, mixtures.counts, strict=True)]
    owners, shared = np.hstack([owned for owned, _ in matches])
    hosts = np.array([hosted[0] for _, hosted in matches])
    # A cluster that has lost most of its rows to another, or taken in most of a sizeable one, has no match.
    lost = hosts != np.arange(len(sizes))
    snapshots, guests = np.nonzero(lost & (sizes >= SIZEABLE * sizes[hosts]))
    lost[snapshots, hosts[snapshots, guests]] = True
    belongs = (shared >= PURE * counts) | (shared >= SIZEABLE * sizes[owners])
    return owners, belongs & ~lost[mixtures.mixture_of, owners]
