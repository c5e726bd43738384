"""The answers that sampled and approximate results share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._results import bands, response, simulation
from dpfast._results import columns as _columns
from dpfast._results.clustering import Clustering
from dpfast._results.interval import Interval, checked_level
from dpfast._results.mixtures import MAX_CELLS, Mixtures, check_cells
from dpfast.partitions import Loss, _check_loss


class Answers(ABC):
    """A fitted mixture. A subclass supplies its snapshots and its clustering."""

    _clusterings: dict[str, Any]

    @property
    @abstractmethod
    def _mixtures(self) -> Mixtures: ...

    @abstractmethod
    def clustering(self, loss: Loss = "vi") -> Clustering: ...

    def _clustering(self, loss: Loss, estimate: Callable[[], Clustering]) -> Any:
        """Return the clustering for this loss, estimating it only once."""
        _check_loss(loss)
        if loss not in self._clusterings:
            self._clusterings[loss] = estimate()
        return self._clusterings[loss]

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
        return self._mixtures.log_density(self._mixtures.schema.match(x))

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

    def predict_proba(self, x: Any, loss: Loss = "vi") -> np.ndarray:
        """Return the chance that each new row joins each cluster of ``clustering(loss)``, given that it joins one.

        Returns
        -------
        ndarray of shape (m, K)
            Rows sum to 1.
        """
        table, clustering = self._mixtures.schema.match(x), self.clustering(loss)
        check_cells(table.n_rows, clustering.n_clusters)
        result = np.empty((table.n_rows, clustering.n_clusters))
        for part, chances in self._mixtures.memberships(table, clustering._matching.owners, clustering.n_clusters):
            result[part] = chances
        return result

    def predict(self, x: Any, loss: Loss = "vi") -> np.ndarray:
        """Return the likeliest cluster of ``clustering(loss)`` for each new row, as an array of shape (m,)."""
        table, clustering = self._mixtures.schema.match(x), self.clustering(loss)
        parts = self._mixtures.memberships(table, clustering._matching.owners, clustering.n_clusters)
        return np.concatenate([chances.argmax(axis=1) for _, chances in parts])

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
        n = checks.integer(n, "n", 1, MAX_CELLS // len(self._mixtures.schema.names))
        return _columns.contained(self._mixtures.schema, simulation.new_rows(self._mixtures, n, checks.generator(rng)))
