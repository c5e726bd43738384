"""The posterior predictive, as an average over snapshots of the clusters. It needs no training rows or labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dpfast._core import family as compiled
from dpfast._core import mixture, stack
from dpfast._data.table import Schema, Table
from dpfast.families._base import Model, Rows, take
from dpfast.processes import Process

MAX_CELLS = 2**28  # in a matrix of rows by clusters
CHUNK_CELLS = 2**19
CHUNK_NANOSECONDS = 2e8  # so that Ctrl-C is heard
EFFORT_NANOSECONDS = 6e7  # of one answer for as many rows as were fitted
TABLE_BYTES = 2**26
FEWEST_SNAPSHOTS, MOST_SNAPSHOTS = 24, 1024
TINY_ROWS = 32  # up to here every snapshot is used


class Snapshot(NamedTuple):
    """The occupied clusters at one draw. `weights`, if given, has one more entry, for a new cluster, and sums to 1."""

    sizes: np.ndarray
    statistics: np.ndarray
    hyper: np.ndarray
    alpha: float
    sigma: float
    weights: np.ndarray | None = None


def snapshots_wanted(model: Model, n_rows: int, n_clusters: float, width: int) -> int:
    """Return how many snapshots to average over. They differ less as the rows grow in number, and cost more."""
    fitting = max(4, int(TABLE_BYTES / (8 * (n_clusters + 1) * width + 400)))
    if n_rows <= TINY_ROWS:
        return fitting
    cost = (n_clusters + 1) * (n_rows * (model.costs.score + 2) + model.costs.refresh)
    return min(fitting, int(np.clip(EFFORT_NANOSECONDS / cost, FEWEST_SNAPSHOTS, MOST_SNAPSHOTS)))


def spread(total: int, count: int) -> np.ndarray:
    """Return `count` evenly spaced indices below `total`, with repeats if there are too few."""
    return (2 * np.arange(count) + 1) * total // (2 * count)


def check_cells(n_rows: int, n_clusters: int) -> None:
    if n_rows * n_clusters > MAX_CELLS:
        raise ValueError(
            f"the probabilities of {n_rows:,} rows in {n_clusters:,} clusters would take "
            f"{8e-9 * n_rows * n_clusters:,.1f} GB: call predict_proba on fewer rows at a time"
        )


class Mixtures:
    """Snapshots of a fit to `n_rows` rows. `examples` are some of those rows, encoded.

    Arrays with an entry for each cluster run through the snapshots in turn; `mixture_of` says whose each is.
    `clusters` goes on, with each snapshot's empty cluster.
    """

    def __init__(
        self,
        model: Model,
        process: Process,
        schema: Schema,
        n_rows: int,
        snapshots: Sequence[Snapshot],
        examples: Rows,
        threads: int = 1,
    ) -> None:
        self.model, self.process, self.schema, self.n_rows = model, process, schema, n_rows
        self.snapshots, self.examples, self.threads = snapshots, examples, threads
        sizes, _, hypers, alpha, sigma, weights = zip(*snapshots, strict=True)
        self.counts = np.array([len(part) for part in sizes])
        self.starts = self.counts.cumsum() - self.counts
        self.mixture_of = np.repeat(np.arange(len(snapshots)), self.counts)
        self.sizes, self.hypers = np.concatenate(sizes, dtype=float), np.array(hypers, float)
        self.alpha, self.sigma = np.array(alpha, float), np.array(sigma, float)
        if weights[0] is None:
            masses = self.sizes - self.sigma[self.mixture_of]
            rest = np.exp(process.log_new(n_rows + 1, self.counts, self.alpha, self.sigma))
        else:
            masses, rest = np.concatenate([part[:-1] for part in weights]), np.array([part[-1] for part in weights])
        total = np.add.reduceat(masses, self.starts) + rest
        self.weights, self.rest = masses / total[self.mixture_of], rest / total

    def __len__(self) -> int:
        return len(self.snapshots)

    def kernel(self) -> compiled.Family:
        """Return a compiled family for work that reads no rows. Each call makes its own, for threads' sake."""
        return self.model.kernel(take(self.examples, slice(1)))

    def require_parameters(self, purpose: str) -> None:
        if not self.kernel().n_parameters:
            raise TypeError(f"{purpose} needs a family that can draw its parameters")

    @cached_property
    def clusters(self) -> np.ndarray:
        statistics = [snapshot.statistics for snapshot in self.snapshots]
        statistics.append(np.zeros((len(self), statistics[0].shape[1])))
        return stack.expand(self.kernel(), np.concatenate(statistics), self.hypers, self._hyper_rows)

    @property
    def empty(self) -> np.ndarray:
        return self.clusters[-len(self) :]

    @property
    def predictives(self) -> stack.Stack:
        return stack.Stack(self.clusters[: -len(self)], self.counts, self.weights, self.empty, self.rest, self.hypers)

    def draw(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw parameters for each of `clusters[chosen]`."""
        drawn = stack.draw(kernel := self.kernel(), self.clusters, chosen, self.hypers, self._hyper_rows, rng)
        kernel.check()
        return drawn

    def affordable(self, per_row: float, fewest: int, most: int, unseen: float = 2) -> int:
        """Return how many times to draw all of a snapshot's parameters, if each then costs `per_row` ns a row."""
        n_atoms = self.counts.mean() + unseen
        by_time = 2 * EFFORT_NANOSECONDS / (n_atoms * (self.model.costs.update + self.n_rows * per_row))
        by_memory = TABLE_BYTES / (8 * n_atoms * (self.kernel().n_parameters + 1))
        return max(fewest, int(min(by_time, by_memory, most)))

    def atoms(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the predictive as one mixture of parameters, drawn for all clusters of `count` snapshots."""
        times = np.bincount(spread(len(self), count), minlength=len(self))[self._hyper_rows]
        chosen = np.repeat(np.arange(len(times)), times)
        return self.draw(chosen, rng), np.append(self.weights, self.rest)[chosen] / count

    def reweighted(self, rows: Rows, atoms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the chance that each row came from each atom."""
        with np.errstate(divide="ignore"):
            scores = np.fmax(mixture.log_scores(kernel := self.model.kernel(rows), atoms, True), -1e9) + np.log(weights)
        kernel.check()
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True)

    def in_chunks(
        self, work: Callable[[compiled.Family], Any], table: Table, cells: int = 1, components: int = 0
    ) -> Iterator[tuple[slice, Any]]:
        """Yield `work` on kernels over runs of rows that each need `cells` numbers and `components` scores."""
        rows = self.model.encode(table)
        cost = (components or len(self.clusters)) * (self.model.costs.score + 2)
        step = int(np.clip(min(CHUNK_CELLS / cells, CHUNK_NANOSECONDS / cost), 8, 8192))
        parts = [slice(start, start + step) for start in range(0, table.n_rows, step)]

        def run(part: slice) -> tuple[slice, Any]:
            result = work(kernel := self.model.kernel(take(rows, part)))
            kernel.check()
            return part, result

        if self.threads == 1 or len(parts) == 1:
            yield from map(run, parts)
        else:
            with ThreadPoolExecutor(self.threads, "dpfast") as pool:
                yield from pool.map(run, parts)

    def log_density(self, table: Table) -> np.ndarray:
        result = np.empty(table.n_rows)
        for part, (sums, shift) in self.in_chunks(self.predictives.sums, table):
            with np.errstate(divide="ignore"):
                result[part] = np.log(sums[:, 0] / len(self)) + shift
        result += self.model.log_jacobian(table)
        return result

    def memberships(self, table: Table, owners: np.ndarray, n_groups: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield, for runs of rows, the chance of joining a cluster of each owner, given that they join one."""
        work = partial(self.predictives.sums, groups=owners, n_groups=n_groups)
        for part, (sums, _) in self.in_chunks(work, table, n_groups):
            # A row that no cluster could have made tells nothing.
            sums[~sums.any(axis=1)] = np.bincount(owners, self.weights, n_groups)
            yield part, sums / sums.sum(axis=1, keepdims=True)

    @property
    def _hyper_rows(self) -> np.ndarray:
        return np.append(self.mixture_of, np.arange(len(self)))
