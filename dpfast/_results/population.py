"""The mixtures of the population, or of one stratum, where the rows have weights or strata.

A chain's snapshots describe the sampled rows. Those made here have the same clusters in the same order, with other
sizes and statistics, so every answer reads them as it would the chain's own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpfast._mcmc.problem import Problem
from dpfast._mcmc.weighting import effective, weighted_hyper, weighted_sizes, weighted_statistics
from dpfast._results.mixtures import Mixtures, Snapshot
from dpfast.processes import DirichletProcess, Process


class Population:
    """`partitions` are the labels of the problem's rows in each snapshot of `sampled`.

    The rows may be `repeats` of the fitted ones, each time with labels of their own.
    """

    def __init__(self, problem: Problem, sampled: Mixtures, partitions: Sequence[np.ndarray], repeats: int = 1) -> None:
        self.problem, self.sampled, self.partitions, self.repeats = problem, sampled, partitions, repeats

    def mixtures(self, owners: np.ndarray | None = None) -> Mixtures:
        """With `owners`, the clusters that one owns share an effective size, so that their statistics can be pooled."""
        if not self.problem.design.is_weighted:
            return self.sampled
        assert self.problem.design.weights is not None
        weights, snapshots = effective(self.problem.design.weights) / self.repeats, []
        for snapshot, labels in zip(self._with_weighted_statistics(owners), self.partitions, strict=True):
            totals = np.bincount(labels, weights, len(snapshot.sizes))
            snapshots.append(snapshot._replace(sizes=weighted_sizes(snapshot.sizes, totals, snapshot.sigma)))
        return self._like_sampled(self.sampled.process, snapshots)

    def _with_weighted_statistics(self, owners: np.ndarray | None) -> list[Snapshot]:
        problem, sampled, weights = self.problem, self.sampled, self.problem.design.weights
        if weights is None or not problem.design.is_weighted:
            return list(sampled.snapshots)
        model, rng, snapshots = problem.model, np.random.default_rng(0), []
        has_latent, kernel = model.latent(problem.rows, rng) is not None, model.kernel(problem.rows)
        for at, (snapshot, labels) in enumerate(zip(sampled.snapshots, self.partitions, strict=True)):
            own = sampled.span(at)
            if has_latent:  # snapshots do not keep latent values, but one Gibbs step gives others with the same law
                drawn = sampled.draw(np.arange(own.start, own.stop), rng)
                kernel = model.kernel(problem.rows, model.draw_latent(problem.rows, drawn, labels.astype(np.intc), rng))
            kernel.set_hyper(snapshot.hyper)
            sets = None if owners is None else owners[own]
            statistics = weighted_statistics(kernel, labels, len(snapshot.sizes), weights, sets, 1 / self.repeats)
            hyper = weighted_hyper(kernel, statistics, model.costs, rng)
            snapshots.append(snapshot._replace(statistics=statistics, hyper=hyper, weights=None))
        return snapshots

    def _like_sampled(self, process: Process, snapshots: Sequence[Snapshot]) -> Mixtures:
        old = self.sampled
        new = Mixtures(old.model, process, old.schema, old.n_rows, snapshots, old.examples, old.threads, old.chain_of)
        new.example_chances = self._example_chances
        return new

    @cached_property
    def _example_chances(self) -> np.ndarray | None:
        """A row's copies share its weight."""
        weights, copies = self.problem.design.weights, self.problem.copies
        if weights is None or not (self.problem.design.is_weighted and self.problem.model.given):
            return None
        weights = weights[: len(weights) // self.repeats] / weights.max()
        if copies is not None:
            weights = (weights / np.bincount(copies))[copies]
        return weights / weights.sum()


class TopLevel(NamedTuple):
    """What the strata share at one draw."""

    stratum_alpha: float
    weights: np.ndarray  # of the clusters, and then of all the unoccupied ones

    @property
    def masses(self) -> np.ndarray:
        return self.stratum_alpha * self.weights


class StratifiedPopulation(Population):
    """Given a snapshot, a stratum's weights are Dirichlet: its rows in each cluster, plus the top level's masses."""

    def __init__(
        self, problem: Problem, sampled: Mixtures, partitions: Sequence[np.ndarray], tops: Sequence[TopLevel]
    ) -> None:
        super().__init__(problem, sampled, partitions)
        assert problem.design.strata is not None
        weights = problem.design.weights
        self.strata, self.tops = problem.design.strata, tops
        self._weights = weights / weights.max() if weights is not None else np.ones(problem.n_rows)
        self._counts = effective(self._weights, self.strata.codes)  # what each row counts for in its stratum

    def mixtures(self, owners: np.ndarray | None = None) -> Mixtures:
        """Return the strata together, each in proportion to its rows' weight, as Dirichlet laws of that variance."""
        codes, shapes = self.strata.codes, []
        shares, sizes = np.bincount(codes, self._weights) / self._weights.sum(), np.bincount(codes, self._counts)
        for top, labels in zip(self.tops, self.partitions, strict=True):
            parts = shares / (top.stratum_alpha + sizes)
            means = np.bincount(labels, self._counts * parts[codes], len(top.weights)) + parts.sum() * top.masses
            shapes.append(means / (parts @ shares))
        return self._with_shapes(self._with_weighted_statistics(owners), shapes)

    def for_stratum(self, label: object, pooled: Mixtures) -> Mixtures:
        """Return `pooled`, one of `mixtures`, with a stratum's weights. A label that was not fitted has no rows."""
        order, bounds, codes = self._by_stratum
        rows = order[bounds[codes[label]] : bounds[codes[label] + 1]] if label in codes else order[:0]
        pairs = zip(self.tops, self.partitions, strict=True)
        shapes = [np.bincount(labels[rows], self._counts[rows], len(top.weights)) + top.masses for top, labels in pairs]
        mixtures = self._with_shapes(pooled.snapshots, shapes)
        mixtures.clusters = pooled.clusters  # which cost far more than the weights
        return mixtures

    def share_shapes(self, snapshot: int, owners: np.ndarray, n_groups: int) -> np.ndarray:
        """Return the Dirichlet shapes of each stratum's shares of the groups that `owners` make of the clusters."""
        own, n_strata = owners[self.sampled.span(snapshot)], len(self.strata.labels)
        cells = self.strata.codes.astype(np.intp) * n_groups + own[self.partitions[snapshot]]
        counts = np.bincount(cells, self._counts, n_strata * n_groups).reshape(n_strata, n_groups)
        return counts + np.bincount(own, self.tops[snapshot].masses[:-1], n_groups)

    @cached_property
    def _by_stratum(self) -> tuple[np.ndarray, np.ndarray, dict[object, int]]:
        """The rows in order of stratum, where each stratum starts among them, and each label's code."""
        codes, labels = self.strata.codes, self.strata.labels
        bounds = np.append(0, np.bincount(codes).cumsum())
        return np.argsort(codes, kind="stable"), bounds, {label: code for code, label in enumerate(labels)}

    def _with_shapes(self, snapshots: Sequence[Snapshot], shapes: Sequence[np.ndarray]) -> Mixtures:
        """A Dirichlet process whose clusters have these sizes, and whose concentration is the last, has that law."""
        pairs = zip(snapshots, shapes, strict=True)
        return self._like_sampled(
            DirichletProcess(), [one._replace(sizes=own[:-1], alpha=own[-1], sigma=0.0) for one, own in pairs]
        )
