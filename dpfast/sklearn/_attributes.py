"""A fit, under the names and in the shapes of scikit-learn's attributes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from dpfast._results.base import Answers
from dpfast._results.clustering import Clustering
from dpfast.sklearn._arguments import PRIORS, pooled_covariance

SINGULAR_RIDGE = 1e-6  # times a column's variance: scikit-learn's default `reg_covar`, but free of units


def cluster_attributes(result: Answers, clustering: Clustering, kind: str, reg_covar: float) -> dict[str, Any]:
    if kind == "tied":
        covariances = pooled_covariance(result)
    else:
        covariances = np.array(clustering.parameters["variance" if kind == "diag" else "covariance"])
    ridge = np.maximum(reg_covar, _ridge(result.family.latent_model, kind))
    covariances += ridge if kind == "diag" else np.diag(ridge)
    return {
        "labels_": np.array(clustering.labels),
        "n_components_": clustering.n_clusters,
        "weights_": np.array(clustering.parameters["weight"]),
        "means_": np.array(clustering.parameters["mean"]),
        "covariances_": covariances,
    }


def _ridge(model: Any, kind: str) -> np.ndarray:
    """Return what gives the covariances an inverse, where columns are constant or are functions of each other."""
    if kind == "diag":
        ridge = SINGULAR_RIDGE * model.spread**2
        ridge[model.columns] = 0
        return ridge
    is_singular = model.dimension < len(model.names)
    return SINGULAR_RIDGE * model.space.spread**2 if is_singular else np.zeros(len(model.names))


def prior_attributes(clustering: Clustering, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the priors, with posterior means for those that were learned, and what each cluster's rows make them."""
    model, mixtures = clustering.mixtures.model.latent_model, clustering.mixtures
    learned = model.hyperparameters(mixtures.hypers.mean(axis=0, keepdims=True))
    priors = {name: learned[ours][0] if ours in learned else getattr(model, ours) for name, ours in PRIORS.items()}
    sizes, alpha = clustering.drawn_sizes().mean(axis=0), float(mixtures.alpha.mean())
    concentration: Any
    if arguments["weight_concentration_prior_type"] == "dirichlet_distribution":
        alpha /= arguments["n_components"]
        concentration = alpha + sizes
    else:  # the two shapes of each stick's beta distribution
        concentration = 1 + sizes, alpha + (sizes[::-1].cumsum()[::-1] - sizes)
    rows_behind_covariance = mixtures.n_rows if arguments["covariance_type"] == "tied" else sizes
    return {f"{name}_": np.array(value, float)[()] for name, value in priors.items()} | {
        "weight_concentration_prior_": alpha,
        "weight_concentration_": concentration,
        "mean_precision_": priors["mean_precision_prior"] + sizes,
        "degrees_of_freedom_": priors["degrees_of_freedom_prior"] + rows_behind_covariance,
    }


def precision_factors(covariances: np.ndarray) -> np.ndarray:
    """Return upper triangular U such that U Uᵀ inverts each matrix."""
    factors, identity = np.linalg.cholesky(covariances), np.eye(covariances.shape[-1])
    inverses = [solve_triangular(factor, identity, lower=True).T for factor in factors.reshape(-1, *identity.shape)]
    return np.reshape(inverses, covariances.shape)
