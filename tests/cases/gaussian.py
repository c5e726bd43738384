from dataclasses import replace

import numpy as np
from scipy import special, stats

import dpfast
from cases.kinds import Enumerable, Generative
from dpfast import priors


def log_marginal(x, mean, kappa, dof, scale):
    """The normal-inverse-Wishart marginal of rows on the last two axes."""
    n, d = x.shape[-2:]
    centred, offset = x - x.mean(-2, keepdims=True), x.mean(-2, keepdims=True) - mean
    posterior = scale + centred.mT @ centred + kappa * n / (kappa + n) * offset.mT @ offset
    return (
        special.multigammaln((dof + n) / 2, d)
        - special.multigammaln(dof / 2, d)
        + dof / 2 * np.linalg.slogdet(scale)[1]
        - (dof + n) / 2 * np.linalg.slogdet(posterior)[1]
        + d / 2 * (np.log(kappa / (kappa + n)) - n * np.log(np.pi))
    )


def integrated(log_density, x, resolution):
    """Integrate over rounding intervals (per unit of width) and over missing values, by quasi-Monte Carlo."""
    uniform = stats.qmc.Sobol(x.size, seed=0).random(2**15).reshape(-1, *x.shape)
    missing = np.isnan(x)
    wide = 2 * np.tan(np.pi * (uniform - 0.5))
    terms = log_density(np.where(missing, wide, x + resolution * (uniform - 0.5)))
    terms -= np.where(missing, stats.cauchy.logpdf(wide, scale=2), 0).sum((1, 2))
    return special.logsumexp(terms) - np.log(len(terms))


def enumerable(name, x, resolution=0, **prior):
    x = np.array(x, float).reshape(len(x), -1)
    latent = bool(np.any(resolution) or np.isnan(x).any())

    def marginal(rows):
        if latent:
            return integrated(lambda filled: log_marginal(filled, **prior), x[rows], resolution)
        return log_marginal(x[rows], **prior)

    return Enumerable(name, x, dpfast.Gaussian(**prior, resolution=resolution), marginal, latent)


_rng = np.random.default_rng(0)
_PLANE = {"mean": np.array([0.5, -0.5]), "kappa": 0.4, "dof": 3.5, "scale": np.array([[1.0, 0.6], [0.6, 0.8]])}
ENUMERABLE = [
    enumerable(
        "gaussian-1d", [-2.1, -1.5, -0.4, 0.1, 0.3, 1.8, 2.6], mean=0.2, kappa=0.3, dof=3, scale=0.7 * np.eye(1)
    ),
    enumerable("gaussian-2d", 1.3 * _rng.normal(size=(7, 2)), **_PLANE),
    enumerable("gaussian-11d", _rng.normal(size=(7, 11)), mean=0.1, kappa=1.5, dof=20, scale=9 * np.eye(11) + 0.3),
    enumerable("gaussian-rounded", [[0, 0], [0, 0], [2, 0.3], [2, 1], [-2, -1]], np.array([2.0, 0]), **_PLANE),
    enumerable("gaussian-missing", [[0, np.nan], [np.nan, 1.5], [2, 1.3], [-1, -2], [-1.2, -1]], **_PLANE),
]


def simulate(drawn, labels, rng):
    roots = np.linalg.cholesky(drawn["covariance"])[labels]
    return drawn["mean"][labels] + (roots @ rng.normal(size=(*roots.shape[:2], 1)))[..., 0]


def round_and_hide(x):
    seen = np.column_stack([2 * np.round(x[:, 0] / 2), np.round(x[:, 1]), x[:, 2]])
    seen[0, 1] = seen[1, [0, 2]] = seen[2] = np.nan
    return seen


_KAPPA = priors.Gamma(3, 2, upper=1.2)
_KAPPA_MEAN = stats.gamma(3, scale=1 / 2).expect(ub=1.2, conditional=True)
_SPACE = np.array([[0.3, 0.1, 0], [0.1, 0.2, -0.1], [0, -0.1, 0.4]])


def default_prior(name, spherical):
    """The default prior on unit columns, with dof learned between 7 and 30."""
    x = _rng.normal(size=(40, 3))
    model = dpfast.Chain((x - x.mean(0)) / x.std(0), dpfast.Gaussian(kappa=1)).family
    mean_dof = (30 - 7) / np.log(30 / 7)
    family = replace(model, spherical=spherical, dof=7.0, most_dof=30.0)
    return Generative(name, x[:5], family, simulate, {"dof": mean_dof, "scale": mean_dof / 2 * np.eye(3)})


def restricted_prior():
    """The default prior with least variances. Its mean is found by rejection, the columns taken from the finest."""
    case, least, finest = default_prior("gaussian-least-variances", False), np.array([0.2, 0, 0.6]), [1, 0, 2]
    means = stats.wishart(10, np.eye(3) / 20).rvs(100_000, random_state=0)
    pivots = np.diagonal(np.linalg.cholesky(means[:, finest][:, :, finest]), axis1=1, axis2=2) ** 2
    scale = case.prior_means["dof"] * means[(pivots > least[finest]).all(axis=1)].mean(axis=0)
    family = replace(case.family, least_variances=least)
    return replace(case, family=family, prior_means=case.prior_means | {"scale": scale})


GENERATIVE = [
    default_prior("gaussian-default", False),
    default_prior("gaussian-default-spherical", True),
    Generative(
        "gaussian-wishart",
        5 * _rng.normal(size=(5, 3)),
        dpfast.Gaussian(
            mean=priors.Normal([1, 0, -2], [1, 2, 0.5]), kappa=_KAPPA, dof=6, scale=priors.Wishart(8, _SPACE)
        ),
        simulate,
        {"kappa": _KAPPA_MEAN, "mean": np.array([1, 0, -2]), "scale": 8 * _SPACE},
    ),
    Generative(
        "gaussian-spherical",
        _rng.normal(size=(5, 2)) * [1, 7],
        dpfast.Gaussian(mean=0, kappa=priors.Gamma(4, 2), dof=5, scale=priors.Gamma(6, 3)),
        simulate,
        {"kappa": 2, "scale": 2 * np.eye(2)},
    ),
    Generative(
        "gaussian-latent",
        round_and_hide(2 * _rng.normal(size=(5, 3))),
        dpfast.Gaussian(mean=0, kappa=_KAPPA, dof=6, scale=priors.Wishart(8, _SPACE), resolution=[2, 1, 0]),
        simulate,
        {"kappa": _KAPPA_MEAN, "scale": 8 * _SPACE},
        observe=round_and_hide,
    ),
    restricted_prior(),
]
