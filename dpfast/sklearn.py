"""A scikit-learn estimator. It needs the `sklearn` extra."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

import dpfast
from dpfast._common import checks
from dpfast._results.simulation import rows_from

__all__ = ["DirichletProcessMixture"]

_FAMILIES = {"full": (dpfast.Gaussian, "covariance"), "diag": (dpfast.DiagonalGaussian, "variance")}


class DirichletProcessMixture(DensityMixin, BaseEstimator):
    """A Gaussian mixture that finds its own number of clusters, to use in place of `BayesianGaussianMixture`.

    NaN is a missing value. The clusters' prior is learned, so the columns need no scaling. A cluster is a group,
    which may hold several Gaussian components; with `n_components`, it is one component.

    Parameters
    ----------
    n_components : int, optional
        The most components, under `dpfast.FiniteDirichlet`. By default there is no limit.
    covariance_type : {"full", "diag"}
    weight_concentration_prior : float or dpfast.priors.Gamma, optional
        The concentration α. By default it is learned.
    method : {"mcmc", "variational"}
        Fit by `dpfast.sample` or by `dpfast.variational`.
    draws, chains : int
        For "mcmc".
    n_jobs : int, optional
        The threads; -1 for one a core. By default, one. They never change the result.
    random_state : int or numpy.random.RandomState, optional

    Attributes
    ----------
    weights_ : ndarray of shape (K,)
        Posterior means, as are the next two, for the K clusters, the largest first. Any outliers make up the last.
    means_ : ndarray of shape (K, d)
        The mean of all a cluster's rows, and next their covariance. `score_samples` and `sample` use its components.
    covariances_ : ndarray of shape (K, d, d), or (K, d) for "diag"
    n_components_ : int
    labels_ : ndarray of shape (n,)
        Each fitted row's likeliest cluster. It may differ from ``predict(X)`` at rows between clusters.
    posterior_ : dpfast.Posterior or dpfast.Approximation
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        covariance_type: str = "full",
        weight_concentration_prior: Any = None,
        method: str = "mcmc",
        draws: int = 1000,
        chains: int = 4,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.weight_concentration_prior = weight_concentration_prior
        self.method = method
        self.draws = draws
        self.chains = chains
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the mixture to the rows of `X`."""
        for name, allowed in ("covariance_type", tuple(_FAMILIES)), ("method", ("mcmc", "variational")):
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {getattr(self, name)!r}")
        family, spread = _FAMILIES[self.covariance_type]
        model = self._checked(X, reset=True), family(), self._process()
        threads = None if self.n_jobs == -1 else checks.integer(self.n_jobs or 1, "n_jobs", 1, 4096)
        options = {"threads": threads, "progress": False, "rng": check_random_state(self.random_state).randint(2**31)}
        self.posterior_: dpfast.Posterior | dpfast.Approximation = (
            dpfast.sample(*model, draws=self.draws, chains=self.chains, **options)
            if self.method == "mcmc"
            else dpfast.variational(*model, **options)
        )
        clustering = self.posterior_.clustering()
        self.labels_, self.n_components_ = np.array(clustering.labels), clustering.n_clusters
        self.weights_, self.means_, self.covariances_ = (
            np.array(clustering.parameters[name]) for name in ("weight", "mean", spread)
        )
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Return ``fit(X).predict(X)``."""
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest cluster."""
        rows = self._checked(X)
        return self.posterior_.predict(rows)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's chance of joining each cluster."""
        rows = self._checked(X)
        return self.posterior_.predict_proba(rows)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log posterior predictive density."""
        rows = self._checked(X)
        return self.posterior_.log_density(rows)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows, and their groups in order. Each group has its share of `weights_`, and its fitted shape."""
        check_is_fitted(self)
        n_samples = checks.integer(n_samples, "n_samples", 1, 2**31 // self.n_features_in_)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        clustering = self.posterior_.clustering()
        mixtures, matching = clustering.mixtures, clustering.matching
        counts, components = rng.multinomial(n_samples, self.weights_), []
        for group, count in enumerate(counts):
            members = matching.members(group)
            components.append(rng.choice(members, count, p=mixtures.sizes[members] / mixtures.sizes[members].sum()))
        columns = rows_from(mixtures, np.concatenate(components), rng)
        rows = np.column_stack([columns[name] for name in mixtures.schema.names])
        return rows, np.repeat(np.arange(len(counts)), counts)

    def _process(self) -> dpfast.processes.Process:
        alpha = self.weight_concentration_prior
        if self.n_components is None:
            return dpfast.DirichletProcess(alpha)
        return dpfast.FiniteDirichlet(checks.integer(self.n_components, "n_components", 1, 10**8), alpha)

    def _checked(self, X: Any, reset: bool = False) -> np.ndarray:
        if not reset:
            check_is_fitted(self)
        return validate_data(self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
