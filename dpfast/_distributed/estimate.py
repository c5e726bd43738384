"""Find a Dask array's clusters on a probe: a sample of rows, which stays on a worker.

No draw's labels are kept. But given a snapshot's clusters the rows are as good as independent, so labels drawn
afresh for the probe are a partition from very nearly the posterior, and all else follows as on one machine.
"""

from __future__ import annotations

import numpy as np

from dpfast import partitions
from dpfast._core import mixture
from dpfast._data.table import as_table
from dpfast._distributed.shard import generator
from dpfast._distributed.subsample import Sample
from dpfast._results.findings import Level, labelled
from dpfast._results.groups import Grouping
from dpfast._results.matching import Matching, matched
from dpfast._results.membership import ScoredRows, without_idle
from dpfast._results.mixtures import Mixtures

PROBE_ROWS, PROBE_VALUES = 2**15, 2**24  # a second's search, and 128 MB
ROWS_A_CLUSTER = 32  # at least, or all that it has: a rare cluster must not slip through
MOST_LABELS = 2**22  # in the partitions that are searched


def scored(values: np.ndarray, mixtures: Mixtures) -> ScoredRows:
    return ScoredRows(mixtures, mixtures.model.encode(as_table(values, "x")))


def probe_part(values: np.ndarray, rows: range, mixtures: Mixtures) -> Sample:
    """Return a block's rows for the probe: a uniform sample, and more from the last snapshot's small clusters."""
    chances = min(PROBE_ROWS, PROBE_VALUES / values.shape[1]) / mixtures.n_rows
    if chances < 1:
        (clusters,) = scored(values, mixtures).partitions(np.array([len(mixtures) - 1]))
        chances = np.maximum(chances, ROWS_A_CLUSTER / mixtures.sizes)[clusters]
    chosen = np.flatnonzero(generator(rows.start).random(len(values)) < chances)
    return Sample(values[chosen], rows.start + chosen)


def probe(sample: Sample, mixtures: Mixtures) -> ScoredRows:
    return scored(sample.values, mixtures)


def block_sizes(values: np.ndarray, rows: range, mixtures: Mixtures, matching: Matching) -> np.ndarray:
    return np.bincount(scored(values, mixtures).likeliest(matching), minlength=matching.n_clusters)


def matching_of(probe: ScoredRows, grouping: Grouping, level: Level) -> Matching:
    return labelled(probe, grouping, level)[0]


def least_loss(probe: ScoredRows, loss: partitions.Loss) -> Matching:
    """Estimate a partition of the probe, and match the snapshots' clusters to its own."""
    mixtures = probe.mixtures
    clusters = probe.partitions(np.arange(len(mixtures)))
    counts = np.bincount(clusters.ravel(), minlength=len(mixtures.sizes))
    draws = (clusters - mixtures.starts[:, np.newaxis]).astype(np.intc)
    labels = partitions.point_estimate(draws[:: -(-draws.size // MOST_LABELS)], loss)
    matching, kernel = matched(labels, draws, mixtures, counts), mixtures.model.kernel(probe.rows)
    for idle in np.flatnonzero(counts == 0):  # a cluster that drew no row goes with the row that suits it best
        kernel.set_hyper(mixtures.hypers[mixtures.mixture_of[idle]])
        matching.owners[idle] = labels[mixture.log_scores(kernel, mixtures.clusters[idle : idle + 1]).argmax()]
        matching.pooled[idle] = False
    return without_idle(probe, matching, probe.likeliest(matching))[0]
