import numpy as np
from scipy import stats

import dpfast
from cases.gaussian import integrated, log_marginal, round_and_hide
from cases.kinds import Enumerable, Generative
from dpfast import priors

nan = np.nan


def location_column(x, mean, variance, mean_variance):
    """The log density of one column's values, on the last axis."""
    n = x.shape[-1]
    return stats.multivariate_normal(np.full(n, mean), variance * np.eye(n) + mean_variance).logpdf(x)


def diagonal_column(x, mean, kappa, dof, scale):
    return log_marginal(x[..., np.newaxis], mean, kappa, dof, scale * np.eye(1))


def by_column(name, x, family, column_marginal, resolution=0, **prior):
    x = np.array(x, float).reshape(len(x), -1)

    def of_column(values, j):
        own = {key: np.broadcast_to(value, x.shape[1])[j] for key, value in prior.items()}
        seen, width = values[~np.isnan(values)], np.broadcast_to(resolution, x.shape[1])[j]
        if len(seen) and width:
            return integrated(lambda filled: column_marginal(filled[..., 0], **own), seen[:, np.newaxis], width)
        return column_marginal(seen, **own) if len(seen) else 0

    def marginal(rows):
        return sum(of_column(values, j) for j, values in enumerate(x[rows].T))

    return Enumerable(name, x, family(**prior, resolution=resolution), marginal, bool(np.any(resolution)))


_rng = np.random.default_rng(1)
_HOLES = [[0, nan], [nan, 1.5], [2, 1.3], [-1, -2], [-1.2, nan], [nan, nan]]
_TIES = [[0, 0], [0, nan], [2, 0.3], [2, 1], [-2, -1]]
_LOCATION = dpfast.GaussianLocation, location_column
_DIAGONAL = dpfast.DiagonalGaussian, diagonal_column
_SHARED = {"mean": [0.5, -0.3], "variance": [0.5, 0.9], "mean_variance": 2.5}
_OWN = {"mean": [0.5, -0.3], "kappa": 0.4, "dof": 2.5, "scale": [1.0, 0.6]}
ENUMERABLE = [
    by_column("location-missing", _HOLES, *_LOCATION, **_SHARED),
    by_column("location-rounded", _TIES, *_LOCATION, np.array([2.0, 0]), **_SHARED),
    by_column("diagonal-35d", _rng.normal(size=(5, 35)), *_DIAGONAL, mean=0.1, kappa=4, dof=15, scale=12),
    by_column("diagonal-missing", _HOLES, *_DIAGONAL, **_OWN),
    by_column("diagonal-rounded", _TIES, *_DIAGONAL, np.array([2.0, 0]), **_OWN),
]


def simulate(drawn, labels, rng):
    return rng.normal(drawn["mean"][labels], np.sqrt(drawn["variance"][labels]))


_MEAN = priors.Normal([1, 0, -2], [1, 2, 0.5])
_CUT = priors.Gamma(3, 2, upper=1.2)
_CUT_MEAN = stats.gamma(3, scale=1 / 2).expect(ub=1.2, conditional=True)
_START = round_and_hide(_rng.normal(size=(5, 3)) * [2, 5, 0.3])
GENERATIVE = [
    Generative(
        "location-latent",
        _START,
        dpfast.GaussianLocation(variance=_CUT, mean=_MEAN, mean_variance=priors.Gamma(4, 2), resolution=[2, 1, 0]),
        simulate,
        {"variance": _CUT_MEAN, "mean": _MEAN.mean, "mean_variance": 2},
        observe=round_and_hide,
    ),
    Generative(
        "diagonal-latent",
        _START,
        dpfast.DiagonalGaussian(mean=_MEAN, kappa=_CUT, dof=6, scale=priors.Gamma(6, 2), resolution=[2, 1, 0]),
        simulate,
        {"kappa": _CUT_MEAN, "mean": _MEAN.mean, "scale": 3},
        observe=round_and_hide,
    ),
]
