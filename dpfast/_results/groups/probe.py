"""The sample of rows on which components are compared."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dpfast._core import mixture
from dpfast._results.holes import incomplete_rows
from dpfast._results.mixtures import Mixtures
from dpfast.families._base import Rows, count_rows, take

UNIFORM_ROWS = 2000  # a border that holds 3% of the rows then has 60 of them
ROWS_A_CLUSTER = 8  # on average at least, or all that it has: a rare cluster is missed 3 times in 10,000
LEAST_SCORE = -1e9  # stands for the log of no density, so that scores can be subtracted


class Probe:
    """A uniform sample of `rows`, and more from every snapshot's small clusters.

    `labels`, (snapshots, rows), gives each row's cluster by its position in `mixtures.sizes`. They come from
    `partitions`, or are drawn if there are none. `weights` undo the uneven sampling.
    """

    def __init__(self, mixtures: Mixtures, rows: Rows, partitions: Sequence[np.ndarray] | None) -> None:
        self.mixtures, rng, n_rows = mixtures, np.random.default_rng(0), count_rows(rows)
        if partitions is None:
            partitions = _drawn_partitions(mixtures, rows, rng)
        chances = np.full(n_rows, min(1.0, UNIFORM_ROWS / n_rows))
        if n_rows > UNIFORM_ROWS:
            for labels in partitions:
                wanted = ROWS_A_CLUSTER / np.bincount(labels).clip(ROWS_A_CLUSTER)
                rare = np.flatnonzero((wanted > UNIFORM_ROWS / n_rows).take(labels))
                chances[rare] = np.maximum(chances[rare], wanted[labels[rare]])
        chosen = np.flatnonzero(rng.random(n_rows) < chances)
        self.rows, self.weights = take(rows, chosen), 1 / chances[chosen]
        self.labels = np.array([labels[chosen] for labels in partitions], np.intp) + mixtures.starts[:, np.newaxis]
        self.masses = np.bincount(self.labels.ravel(), np.tile(self.weights, len(mixtures)), len(mixtures.sizes))

    def log_scores(self, clusters: np.ndarray) -> np.ndarray:
        """Return log(weight × predictive density) of the rows under some clusters of one snapshot."""
        return self._log_scores(self.rows, clusters)

    def complete(self, scores: np.ndarray, clusters: np.ndarray, labels: np.ndarray) -> bool:
        """Draw missing cells from `clusters[labels]`, and score those rows again in place. Say if there were any.

        A row with few cells fits many components, however far apart they are. Completed, it says where they lie.
        """
        if not len(self._incomplete):
            return False
        mixtures, rng = self.mixtures, np.random.default_rng(0)
        model, schema, holed = mixtures.model, mixtures.schema, take(self.rows, self._incomplete)
        try:
            columns = model.simulate(holed, mixtures.draw(clusters, rng), labels[self._incomplete], rng, fresh=False)
            unread = [name for name in schema.names if name not in columns]
            filled = model.encode(schema.match(schema.build(columns), optional=unread))
        except (TypeError, NotImplementedError, ValueError):
            # The family cannot draw cells, or under a wild prior drew some beyond the range that it reads.
            return False
        scores[self._incomplete] = self._log_scores(filled, clusters)
        return True

    def _log_scores(self, rows: Rows, clusters: np.ndarray) -> np.ndarray:
        mixtures = self.mixtures
        kernel = mixtures.model.kernel(rows)  # a new one for each call, since threads may share a result
        kernel.set_hyper(mixtures.hypers[mixtures.mixture_of[clusters[0]]])
        scores = mixture.log_scores(kernel, mixtures.clusters[clusters])
        kernel.check()
        np.minimum(scores, -LEAST_SCORE, out=scores)
        np.fmax(scores, LEAST_SCORE, out=scores)
        scores += np.log(mixtures.weights[clusters].clip(np.finfo(float).tiny))
        return scores

    @cached_property
    def _incomplete(self) -> np.ndarray:
        return incomplete_rows(self.mixtures.model, self.rows)


def _drawn_partitions(mixtures: Mixtures, rows: Rows, rng: np.random.Generator) -> list[np.ndarray]:
    kernel, partitions = mixtures.model.kernel(rows), []
    for snapshot, hyper in enumerate(mixtures.hypers):
        own = mixtures.span(snapshot)
        kernel.set_hyper(hyper)
        partitions.append(mixture.assign(kernel, mixtures.clusters[own], mixtures.weights[own], rng))
    kernel.check()
    return partitions
