"""Compare the snapshots by how they would label a probe: a sample of rows, which stays on a worker.

No draw's labels are kept. But given a snapshot's clusters the rows are as good as independent, so labels drawn
afresh for the probe are a partition from very nearly the posterior, and `dpfast.partitions` can take it from there.
"""

from __future__ import annotations

import numpy as np

from dpfast import partitions
from dpfast._core import mixture, stack
from dpfast._core.family import Family
from dpfast._data.table import as_table
from dpfast._distributed.shard import generator
from dpfast._distributed.subsample import Sample
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.warmup.starts import compact
from dpfast._results import convergence
from dpfast._results.clustering import Matching
from dpfast._results.draws import matched
from dpfast._results.mixtures import Mixtures, Snapshot

PROBE_ROWS, PROBE_VALUES = 2**15, 2**24
ROWS_A_CLUSTER = 32  # at least, or all that it has: a rare cluster must not slip through
MOST_LABELS = 2**22


def probe(values: np.ndarray, rows: range, problem: Problem, last: Snapshot | None) -> Sample:
    """Return a block's rows for the probe: a uniform sample, and more from the small clusters of `last`."""
    rng = generator(rows.start)
    chances = min(PROBE_ROWS, PROBE_VALUES / values.shape[1]) / problem.n_rows
    if last is None:
        chances = convergence.COMPARED_ROWS / problem.n_rows
    elif chances < 1:
        kernel = problem.model.kernel(problem.model.encode(as_table(values)))
        chances = np.maximum(chances, ROWS_A_CLUSTER / last.sizes)[_labels(kernel, last, rng)]
    chosen = np.flatnonzero(rng.random(len(values)) < chances)
    return Sample(values[chosen], rows.start + chosen)


def distances(sample: Sample, problem: Problem, snapshots: list[list[Snapshot]]) -> np.ndarray:
    """Return `Assessment.distances`, from a few snapshots of each chain."""
    kernel, rng = problem.model.kernel(problem.model.encode(as_table(sample.values))), generator(0)
    return convergence.distances(np.array([[_labels(kernel, one, rng) for one in chain] for chain in snapshots]))


def matching(sample: Sample, mixtures: Mixtures, loss: partitions.Loss) -> Matching:
    """Estimate a clustering of the probe, and match the snapshots' clusters to its own."""
    model, rng, table = mixtures.model, generator(0), as_table(sample.values)
    rows = model.encode(table)
    kernel = model.kernel(rows)
    draws = np.array([_labels(kernel, snapshot, rng) for snapshot in mixtures.snapshots])
    labels = partitions.point_estimate(draws[:: -(-draws.size // MOST_LABELS)], loss)
    counts = np.concatenate([np.bincount(draw, minlength=k) for draw, k in zip(draws, mixtures.counts, strict=True)])
    while True:
        owners, pooled = matched(labels, draws, mixtures, counts)
        for idle in np.flatnonzero(counts == 0):  # a cluster that drew no row goes with the row that suits it best
            kernel.set_hyper(mixtures.hypers[mixtures.mixture_of[idle]])
            owners[idle] = labels[mixture.log_scores(kernel, mixtures.clusters[idle : idle + 1]).argmax()]
        parts = mixtures.memberships(table, owners, labels.max() + 1)
        likeliest = np.concatenate([chances.argmax(axis=1) for _, chances in parts])
        wins = np.bincount(likeliest, minlength=labels.max() + 1) > 0
        if wins.all():
            break
        labels = compact(np.where(wins[labels], labels, likeliest))  # no cluster may end up without rows
    statistics = stack.gather(model.kernel(rows, model.latent(rows, rng)), labels, len(wins))
    return Matching(owners, pooled & (counts > 0), statistics)


def _labels(kernel: Family, snapshot: Snapshot, rng: np.random.Generator) -> np.ndarray:
    kernel.set_hyper(snapshot.hyper)
    return mixture.assign(kernel, mixture.expand(kernel, snapshot.statistics), snapshot.sizes - snapshot.sigma, rng)
