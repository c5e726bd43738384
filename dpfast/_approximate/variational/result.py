"""What a variational fit answers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from dpfast import partitions
from dpfast._common.text import plural
from dpfast._core import mixture
from dpfast._mcmc.problem import Problem
from dpfast._results.base import Answers
from dpfast._results.clustering import Clustering
from dpfast._results.mixtures import CHUNK_CELLS, Mixtures, Snapshot, check_cells
from dpfast._results.parameters import Matching
from dpfast.families._base import Model, take
from dpfast.partitions import Loss
from dpfast.processes import Process

LOSS_LABELS, FEWEST_DRAWS, MOST_DRAWS = 2**21, 8, 1000


class Approximation(Answers):
    """A variational approximation to the posterior. Its intervals are too narrow where clusters overlap.

    Attributes
    ----------
    bounds : ndarray
        The lower bound on the log evidence, in the data's units, after each pass that was kept. It never falls.
    converged : bool
    conditional_on : tuple of str
        What the fit holds fixed at values drawn by the sampler: the family's learned "hyperparameters", "missing
        values" and "unrounded values". If there are any, the bound is on log p(completed data | hyperparameters),
        and says nothing of the evidence.
    """

    def __init__(
        self, problem: Problem, fit: Snapshot, bounds: np.ndarray, converged: bool, conditional_on: tuple[str, ...]
    ) -> None:
        self._problem, self._fit = problem, fit
        self.bounds, self.converged, self.conditional_on = bounds, converged, conditional_on
        self._clusterings = {}

    @property
    def bound(self) -> float:
        """The last of `bounds`."""
        return float(self.bounds[-1])

    @property
    def n_components(self) -> int:
        """The truncation. A component may be the likeliest for no row, so `clustering` can have fewer clusters."""
        return len(self._fit.sizes)

    @property
    def family(self) -> Model:
        """The family, with all that was derived from the data."""
        return self._problem.model

    @property
    def process(self) -> Process:
        return self._problem.process

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The value of all that is learned: the mean under the fit for the process, the one held for the family."""
        values = {"alpha": self._fit.alpha, "discount": self._fit.sigma}
        held = self.family.hyperparameters(self._fit.hyper[np.newaxis])
        return {name: values[name] for name in self.process.learned} | {name: row[0] for name, row in held.items()}

    @cached_property
    def _mixtures(self) -> Mixtures:
        problem, fit = self._problem, self._fit
        fit = fit._replace(sizes=np.maximum(fit.sizes, fit.sigma + 1e-3))  # bands need sizes above the discount
        return Mixtures(problem.model, problem.process, problem.schema, problem.n_rows, [fit], problem.rows)

    def clustering(self, loss: Loss = "vi") -> FittedClustering:
        """Give each row its likeliest cluster. `loss` affects only `expected_loss`."""
        return self._clustering(loss, lambda: FittedClustering(self._mixtures, loss))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._problem, self._fit, self.bounds, self.converged, self.conditional_on)

    def __repr__(self) -> str:
        return (
            f"<Approximation: {self._problem.n_rows:,} rows; {self.family.description}; "
            f"{plural(self.n_components, 'component')}; bound {self.bound:,.2f}>"
        )


class FittedClustering(Clustering):
    __doc__ = Clustering.__doc__

    def __init__(self, mixtures: Mixtures, loss: Loss) -> None:
        self._fitted, self._loss = mixtures, loss
        self._owners, self._pooled = np.arange(len(mixtures.sizes)), np.ones(len(mixtures.sizes), bool)
        labels = self._likeliest()
        # A component that wins no row goes to the cluster that has most of its rows, leaving its parameters alone.
        while (idle := np.bincount(labels, minlength=self._owners.max() + 1) == 0).any():
            shared = np.zeros((len(idle), np.count_nonzero(idle)))
            for part, chances in self._chances():
                np.add.at(shared, labels[part], chances[:, idle] + 1e-300)
            heirs = np.arange(len(idle))
            heirs[idle] = shared.argmax(axis=0)
            self._pooled &= ~idle[self._owners]
            self._owners = (np.cumsum(~idle) - 1)[heirs[self._owners]]
            labels = self._likeliest()
        rank = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
        self._owners, self.labels = rank[self._owners], rank[labels]
        self.sizes = np.bincount(self.labels)
        self.labels.flags.writeable = self.sizes.flags.writeable = False

    def _chances(self) -> Iterator[tuple[slice, np.ndarray]]:
        fitted, count = self._fitted, int(self._owners.max()) + 1
        step, predictives = max(8, CHUNK_CELLS // count), fitted.predictives
        for start in range(0, fitted.n_rows, step):
            part = slice(start, start + step)
            sums, _ = predictives.sums(fitted.model.kernel(take(fitted.examples, part)), self._owners, count)
            yield part, sums / sums.sum(axis=1, keepdims=True)

    def _likeliest(self) -> np.ndarray:
        return np.concatenate([chances.argmax(axis=1) for _, chances in self._chances()])

    @cached_property
    def probabilities(self) -> np.ndarray:
        check_cells(len(self.labels), self.n_clusters)
        return np.concatenate([chances for _, chances in self._chances()])

    @cached_property
    def expected_loss(self) -> float:
        fitted, rng = self._fitted, np.random.default_rng(0)
        kernel = fitted.model.kernel(fitted.examples)
        kernel.set_hyper(fitted.hypers[0])
        count = int(np.clip(LOSS_LABELS // fitted.n_rows, FEWEST_DRAWS, MOST_DRAWS))
        draws = [mixture.assign(kernel, fitted.clusters[:-1], fitted.weights, rng) for _ in range(count)]
        return partitions.expected_loss(self.labels, np.array(draws), self._loss)

    @property
    def _mixtures(self) -> Mixtures:
        return self._fitted

    @property
    def _matching(self) -> Matching:
        return Matching(self._owners, self._pooled)
