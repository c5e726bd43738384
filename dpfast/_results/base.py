"""The answers that sampled and approximate results share."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._results import bands, response, simulation
from dpfast._results import columns as _columns
from dpfast._results.clustering import Clustering
from dpfast._results.findings import Findings
from dpfast._results.interval import Interval, checked_level
from dpfast._results.matching import Matching
from dpfast._results.membership import ScoredRows
from dpfast._results.mixtures import MAX_CELLS, Mixtures
from dpfast._results.summary import Summary, summarise
from dpfast.families._base import Model
from dpfast.partitions import Loss
from dpfast.processes import Process


class Answers:
    """A fitted mixture. A subclass supplies `_findings`, and may replace them whole while others are answering."""

    _findings: Findings

    @property
    def _mixtures(self) -> Mixtures:
        return self._findings.mixtures

    @property
    def family(self) -> Model:
        """The family, with all that was derived from the data."""
        return self._findings.problem.model

    @property
    def process(self) -> Process:
        """The prior on partitions."""
        return self._findings.problem.process

    @property
    def n_groups(self) -> np.ndarray:
        """The number of groups in draws spread over each chain, (chains, up to 200 in all). Outliers do not count."""
        return self._findings.n_groups.copy()

    def clustering(self, loss: Loss | None = None, *, k: int | None = None) -> Clustering:
        """Sort the rows into groups: one component, or several that run into each other.

        Under `FiniteDirichlet` and `MixtureOfFinite`, which are chosen for their components, it gives `components`.

        Parameters
        ----------
        loss : {"vi", "binder"}, optional
            Instead, search the components' partitions for the one of least expected loss. See `dpfast.partitions`.
        k : int, optional
            Give this many groups, by cutting the tree of `dpfast.plot.tree` higher or lower.

        Returns
        -------
        Clustering
            With `labels`, `sizes`, `outliers`, `probabilities`, `parameters` and `to_frame`.
        """
        return self._findings.clustering(loss, k)

    def components(self) -> Clustering:
        """Sort the rows into the mixture's components, keeping apart those that overlap."""
        return self._findings.at_level("components")

    def summary(self) -> Summary:
        """Return a report to print: the groups, how sure they are, whether the chains agree, and the model."""
        return summarise(self._findings)

    def log_density(self, x: Any) -> np.ndarray:
        """Return the log posterior predictive density of each row, the chance of a new cluster included.

        Parameters
        ----------
        x : rows like the data's
            Named columns are matched by name. Missing values are integrated out.

        Returns
        -------
        ndarray of shape (m,)
        """
        mixtures = self._mixtures
        return mixtures.log_density(mixtures.schema.match(x))

    def density(self, x: Any, level: float = 0.95, columns: Any = None) -> Interval:
        """Return the density at each row, with a pointwise credible band from draws of the random mixture.

        Parameters
        ----------
        x : rows like the data's, or of `columns` alone and in their order
        level : float
        columns : name, position or list of them, optional
            Give the marginal density of these columns.

        Returns
        -------
        Interval
            `mean`, the posterior predictive density, `lower` and `upper`; each of shape (m,).
        """
        level = checked_level(level)
        return bands.density(*_columns.marginal(self._mixtures, x, columns), level)

    def predict_proba(self, x: Any, loss: Loss | None = None, *, k: int | None = None) -> np.ndarray:
        """Return the chance that each new row joins each cluster of ``clustering(loss, k=k)``, if it joins one.

        Returns
        -------
        ndarray of shape (m, K)
            Rows sum to 1.
        """
        rows, matching = self._new_rows(x, loss, k)
        return rows.probabilities(matching)

    def predict(self, x: Any, loss: Loss | None = None, *, k: int | None = None) -> np.ndarray:
        """Return the likeliest cluster of ``clustering(loss, k=k)`` for each new row, as an array of shape (m,)."""
        rows, matching = self._new_rows(x, loss, k)
        return rows.likeliest(matching)

    def _new_rows(self, x: Any, loss: Loss | None, k: int | None) -> tuple[ScoredRows, Matching]:
        rows = self.family.encode(self._findings.problem.schema.match(x))
        clustering = self.clustering(loss, k=k)
        return ScoredRows(clustering.mixtures, rows), clustering.matching

    def predict_response(self, x: Any, level: float = 0.95) -> Interval:
        """Predict the response of a `dpfast.Regression` from the other columns.

        Parameters
        ----------
        x : rows like the data's, with or without the response
        level : float

        Returns
        -------
        Interval
            The `mean` of a new response, and the `lower` and `upper` ends of its predictive interval, noise
            included; each of shape (m,).
        """
        return response.predict_response(self._mixtures, x, checked_level(level))

    def sample_predictive(self, n: int = 1, *, rng: Any = None) -> Any:
        """Draw new rows from the posterior predictive.

        What the family conditions on, such as covariates or numbers of trials, is resampled from the data.

        Parameters
        ----------
        n : int
        rng : seed or numpy.random.Generator, optional

        Returns
        -------
        array, data frame or sparse matrix
            Of the kind that the data came in.
        """
        mixtures = self._mixtures
        n = checks.integer(n, "n", 1, MAX_CELLS // len(mixtures.schema.names))
        return mixtures.schema.build(simulation.new_rows(mixtures, n, checks.generator(rng)))


def findings_of(result: Any) -> Findings:
    """Return what lies behind a result's answers, for dpfast's own front ends."""
    if not isinstance(result, Answers):
        raise TypeError(
            f"posterior must be a result of dpfast.sample or dpfast.variational, not {type(result).__name__}"
        )
    return result._findings
