"""The parameters of an estimated partition's clusters, summarised over the draws."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dpfast._core import stack
from dpfast._results.interval import Interval, ends, fewest_draws
from dpfast._results.mixtures import CHUNK_CELLS, MAX_CELLS, Mixtures, spread
from dpfast.families._base import Factored
from dpfast.random._weights import log_dirichlet

LEVEL = 0.95
MOST_DRAWS = 2000
EFFORT_VALUES = 2**21  # drawn for the parameters of all clusters


class Matching(NamedTuple):
    """How the snapshots' clusters correspond to the estimate's.

    `owners` gives each snapshot cluster an estimated one. An estimated cluster's parameters in a snapshot come
    from those that it owns and that are `pooled`; where there are none, from its own `statistics`.
    """

    owners: np.ndarray
    pooled: np.ndarray | None = None  # by default, all
    statistics: np.ndarray | None = None


class Parameters(Mapping[str, Interval]):
    """Intervals by name. Matrices that dwarf the data, as wide rows' covariances do, are built when asked for."""

    def __init__(self, entries: dict[str, Interval | list[Factored]]) -> None:
        self._entries = entries
        self.small = {name: entry for name, entry in entries.items() if isinstance(entry, Interval)}

    def __getitem__(self, name: str) -> Interval:
        if name not in self._entries:
            raise KeyError(f"{name!r} is not among the clusters' parameters, {list(self)}")
        entry = self._entries[name]
        if not isinstance(entry, Interval):
            entry = self._entries[name] = _matrix_summaries(name, entry)
        return entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<Parameters: {', '.join(self)}>"


def n_values(mixtures: Mixtures) -> int:
    """Count the numbers in one draw of one cluster's parameters."""
    if not mixtures.kernel().n_parameters:
        return 0
    named = mixtures.model.factored_parameters(mixtures.draw(np.zeros(1, np.intp), np.random.default_rng(0)))
    return sum((value.cores if isinstance(value, Factored) else value).size for value in named.values())


def cluster_parameters(mixtures: Mixtures, matching: Matching, sizes: np.ndarray) -> Parameters:
    """Summarise draws of each estimated cluster's weight and parameters, over its matches in the snapshots."""
    kernel, rng, n_snapshots, n_clusters = mixtures.kernel(), np.random.default_rng(0), len(mixtures), len(sizes)
    owners = matching.owners if matching.pooled is None else np.where(matching.pooled, matching.owners, -1)
    count = int(np.clip(EFFORT_VALUES // (n_clusters * (n_values(mixtures) + 8)), fewest_draws(LEVEL), MOST_DRAWS))
    chosen, every = spread(n_snapshots, count), np.arange(n_snapshots)
    shapes, found = np.empty((n_snapshots, n_clusters)), dict[str, list]()
    order = np.argsort(owners, kind="stable")
    for cluster, members in enumerate(np.split(order, np.searchsorted(owners[order], np.arange(n_clusters)))[1:]):
        homes = mixtures.mixture_of[members]
        size = np.bincount(homes, mixtures.sizes[members], n_snapshots)
        shapes[:, cluster] = np.where(size > 0, size, sizes[cluster]) - mixtures.sigma
        if kernel.n_parameters:
            statistics = stack.pool(kernel, mixtures.clusters[members], homes, n_snapshots)
            if matching.statistics is not None:
                statistics[size == 0] = matching.statistics[cluster]
            clusters = stack.expand(kernel, statistics, mixtures.hypers, every)
            drawn = stack.draw(kernel, clusters, chosen, mixtures.hypers, every, rng)
            for name, draws in mixtures.model.factored_parameters(drawn).items():
                found.setdefault(name, []).append(draws if isinstance(draws, Factored) else _summary(draws))
    shapes = np.maximum(shapes, 1e-3)  # a fractional size can be below the discount
    weights = np.exp(log_dirichlet(shapes[chosen], (count, n_clusters), rng))
    mean = (shapes / shapes.sum(axis=1, keepdims=True)).mean(axis=0)
    entries: dict[str, Interval | list[Factored]] = {"weight": Interval(mean, *ends(weights.T, LEVEL))}
    for name, parts in found.items():
        entries[name] = parts if isinstance(parts[0], Factored) else Interval(*np.stack(parts, axis=1))
    return Parameters(entries)


def _summary(draws: np.ndarray) -> np.ndarray:
    """Return the mean and the ends. Sums are taken about the first draw, so that a large offset costs no digits."""
    flat = draws.reshape(len(draws), -1)
    parts = np.array_split(flat, 1 + flat.size // CHUNK_CELLS, axis=1)
    summaries = [np.vstack([part[0] + (part - part[0]).mean(axis=0), ends(part.T, LEVEL)]) for part in parts]
    return np.hstack(summaries).reshape(3, *draws.shape[1:])


def _matrix_summaries(name: str, clusters: list[Factored]) -> Interval:
    """Summarise symmetric matrices from the fewest draws that give an interval, a few lines at a time."""
    rank, d = clusters[0].loadings.shape
    if len(clusters) * d * d > MAX_CELLS:
        raise ValueError(
            f"{name!r} of {len(clusters):,} clusters in {d:,} columns would take {24e-9 * len(clusters) * d * d:,.1f} "
            "GB: use family=dpfast.DiagonalGaussian() for the variances alone"
        )
    result, count = np.empty((3, len(clusters), d, d)), fewest_draws(LEVEL)
    step = max(8, CHUNK_CELLS // (count * d))
    for (cores, loadings), (mean, *bounds) in zip(clusters, result.swapaxes(0, 1), strict=True):
        mean[:] = loadings.T @ cores.mean(axis=0) @ loadings
        halves = np.ascontiguousarray((cores[spread(len(cores), count)] @ loadings).transpose(1, 2, 0))
        for start in range(0, d, step):
            lines, end = slice(start, start + step), min(start + step, d)
            draws = loadings[:, lines].T @ halves.reshape(rank, -1)[:, : end * count]
            for bound, values in zip(bounds, ends(draws.reshape(-1, end, count), LEVEL), strict=True):
                bound[lines, :end], bound[:end, lines] = values, values.T
    return Interval(*result)
