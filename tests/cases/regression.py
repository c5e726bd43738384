import numpy as np
from scipy import special, stats

import dpfast
from cases.gaussian import integrated
from cases.kinds import Enumerable, Generative
from dpfast import priors

nan = np.nan


def log_marginal(u, y, mean, kappa, dof, scale):
    """The multivariate t density of responses on the last axis, given standardised covariates."""
    n = y.shape[-1]
    shape = scale * (np.eye(n) + (1 + u @ u.mT) / kappa)
    distance = np.vecdot(y - mean, np.linalg.solve(shape, (y - mean)[..., np.newaxis])[..., 0])
    constant = special.gammaln((dof + n) / 2) - special.gammaln(dof / 2) - n / 2 * np.log(np.pi)
    return constant - np.linalg.slogdet(shape)[1] / 2 - (dof + n) / 2 * np.log1p(distance)


def enumerable(name, data, resolution=0, **prior):
    """The response is the first column."""
    data = np.array(data, float)
    x = data[:, 1:]
    standard = np.column_stack([data[:, 0], (x - np.nanmean(x, 0)) / np.nanstd(x, 0)])
    latent = bool(resolution or np.isnan(x).any())

    def marginal(rows):
        part = standard[rows][~np.isnan(data[rows, 0])]

        def joint(filled):
            covariates = np.where(np.isnan(part), stats.norm.logpdf(filled), 0).sum((-1, -2))
            return covariates + log_marginal(np.clip(filled[..., 1:], -50, 50), filled[..., 0], **prior)

        if latent and len(part):
            return integrated(joint, part, resolution * (np.arange(data.shape[1]) == 0))
        return joint(part) if len(part) else 0

    return Enumerable(name, data, dpfast.Regression(0, **prior, resolution=resolution), marginal, latent)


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
    x = np.where(np.isnan(_START[:, 1:]), rng.normal(_CENTER, _SPREAD, (5, 2)), _START[:, 1:])
    line = drawn["intercept"][labels] + np.vecdot(drawn["coefficients"][labels], x)
    return np.column_stack([rng.normal(line, np.sqrt(drawn["variance"][labels])), x])


GENERATIVE = [
    Generative(
        "regression-latent",
        _START,
        dpfast.Regression(0, mean=1, kappa=priors.Gamma(5, 4), dof=6, scale=priors.Gamma(6, 2), resolution=1),
        simulate,
        {"kappa": 1.25, "scale": 3},
        observe=round_and_hide,
    )
]
