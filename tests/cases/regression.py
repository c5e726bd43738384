from dataclasses import replace

import numpy as np
from scipy import special, stats

import dpfast
from cases.gaussian import integrated
from cases.kinds import Enumerable, Generative
from dpfast import priors
from dpfast._data.table import as_table

nan = np.nan
MEAN, COVARIANCE = np.array([0.4, -0.3]), np.array([[1.2, -0.8], [-0.8, 0.9]])  # of the standardised covariates


def log_marginal(u, y, mean, kappa, dof, scale):
    """The multivariate t density of responses on the last axis, given standardised covariates."""
    n = y.shape[-1]
    shape = scale * (np.eye(n) + (1 + u @ u.mT) / kappa)
    distance = np.vecdot(y - mean, np.linalg.solve(shape, (y - mean)[..., np.newaxis])[..., 0])
    constant = special.gammaln((dof + n) / 2) - special.gammaln(dof / 2) - n / 2 * np.log(np.pi)
    return constant - np.linalg.slogdet(shape)[1] / 2 - (dof + n) / 2 * np.log1p(distance)


def with_moments(family, data):
    """Bind the family, and give the two covariates a law that is far from independence."""
    return replace(family.bind(as_table(data)), covariate_moments=(MEAN, COVARIANCE))


def log_holes(filled, seen):
    """The log density of the covariates that `seen` lacks, given those that it has, summed over the rows."""
    total = 0
    for row in np.flatnonzero(np.isnan(seen).any(axis=1)):
        whole = stats.multivariate_normal(MEAN, COVARIANCE).logpdf(filled[..., row, :]).reshape(filled.shape[:-2])
        total += whole - np.nansum(stats.norm.logpdf(seen[row], MEAN, np.sqrt(COVARIANCE.diagonal())))
    return total


def enumerable(name, data, resolution=0, **prior):
    """The response is the first column."""
    data = np.array(data, float)
    x = data[:, 1:]
    standard = np.column_stack([data[:, 0], (x - np.nanmean(x, 0)) / np.nanstd(x, 0)])
    latent = bool(resolution or np.isnan(x).any())

    def marginal(rows):
        part = standard[rows][~np.isnan(data[rows, 0])]

        def joint(filled):
            covariates = log_holes(filled[..., 1:], part[:, 1:])
            return covariates + log_marginal(np.clip(filled[..., 1:], -50, 50), filled[..., 0], **prior)

        if latent and len(part):
            return integrated(joint, part, resolution * (np.arange(data.shape[1]) == 0))
        return joint(part) if len(part) else 0

    family = dpfast.Regression(0, **prior, resolution=resolution)
    return Enumerable(name, data, with_moments(family, data) if latent else family, marginal, latent)


_rng = np.random.default_rng(2)
_PRIOR = {"mean": 0.3, "kappa": 0.3, "dof": 3.5, "scale": 0.6}
_ROWS = _rng.normal(size=(6, 3)) * [1.5, 4, 0.1] + [0, 10, -1]
_ROWS[2, 0] = nan
ENUMERABLE = [
    enumerable("regression", _ROWS, **_PRIOR),
    enumerable("regression-latent", [[0, 0, 1], [0, nan, 3], [3, 2, 2], [-3, nan, nan], [2, 3, -1]], 1.0, **_PRIOR),
]

_START = _rng.normal(size=(5, 3)) * [2, 3, 0.5] + [0, 4, 1]
_START[0, 1] = _START[1, 1:] = nan
_CENTER, _SPREAD = np.nanmean(_START[:, 1:], 0), np.nanstd(_START[:, 1:], 0)


def round_and_hide(data):
    seen = np.where(np.isnan(_START), nan, data)
    seen[:, 0] = np.round(seen[:, 0])
    seen[2, 0] = nan
    return seen


def simulate(drawn, labels, rng):
    # The first row lacks the first covariate, and the second row both.
    z = (_START[:, 1:] - _CENTER) / _SPREAD
    z[:2] = MEAN + rng.normal(size=(2, 2)) @ np.linalg.cholesky(COVARIANCE).T
    z[0] += COVARIANCE[1] / COVARIANCE[1, 1] * ((_START[0, 2] - _CENTER[1]) / _SPREAD[1] - z[0, 1])
    x = np.where(np.isnan(_START[:, 1:]), _CENTER + _SPREAD * z, _START[:, 1:])
    line = drawn["intercept"][labels] + np.vecdot(drawn["coefficients"][labels], x)
    return np.column_stack([rng.normal(line, np.sqrt(drawn["variance"][labels])), x])


GENERATIVE = [
    Generative(
        "regression-latent",
        _START,
        with_moments(
            dpfast.Regression(0, mean=1, kappa=priors.Gamma(5, 4), dof=6, scale=priors.Gamma(6, 2), resolution=1),
            _START,
        ),
        simulate,
        {"kappa": 1.25, "scale": 3},
        observe=round_and_hide,
    )
]
