import numpy as np
from scipy import special, stats

import dpfast
from cases import gaussian
from cases.kinds import Enumerable, Generative
from dpfast import priors

nan = np.nan


def log_marginal_given(x, weights, mean, kappa, dof, scale):
    """The matrix t density of rows on the last two axes, given their weights."""
    n, d = x.shape[-2:]
    between_rows = np.eye(n) / weights[..., np.newaxis] + 1 / kappa
    posterior = scale + (x - mean).mT @ np.linalg.solve(between_rows, x - mean)
    return (
        special.multigammaln((dof + n) / 2, d)
        - special.multigammaln(dof / 2, d)
        + dof / 2 * np.linalg.slogdet(scale)[1]
        - (dof + n) / 2 * np.linalg.slogdet(posterior)[1]
        - d / 2 * (np.linalg.slogdet(between_rows)[1] + n * np.log(np.pi))
    )


def enumerable(name, x, df, resolution=0, **prior):
    x = np.array(x, float).reshape(len(x), -1)
    law = stats.gamma(df / 2, scale=2 / df)
    weights = law.ppf(stats.qmc.Sobol(len(x), seed=1).random(2**15))
    if np.any(resolution) or np.isnan(x).any():  # or they would be tied to the points that `integrated` takes
        weights = np.random.default_rng(0).permutation(weights)

    def marginal(rows):
        given = weights[:, : len(rows)]
        return gaussian.integrated(lambda filled: log_marginal_given(filled, given, **prior), x[rows], resolution)

    return Enumerable(name, x, dpfast.StudentT(**prior, df=df, resolution=resolution), marginal, latent=True)


PLANE = {"mean": np.array([0.5, -0.5]), "kappa": 0.4, "dof": 3.5, "scale": np.array([[1.0, 0.6], [0.6, 0.8]])}
ENUMERABLE = [
    enumerable("student", [[0, 0.2], [0.4, 0.1], [2, 1.3], [3, -2], [-1.2, -1]], 3, **PLANE),
    enumerable("student-latent", [[0, nan], [nan, 1.5], [2, 1.3], [0, -2], [-2, -1]], 4, np.array([2.0, 0]), **PLANE),
]


def simulate(drawn, labels, rng):
    deviations = gaussian.simulate({"mean": 0 * drawn["mean"], "covariance": drawn["shape"]}, labels, rng)
    df = drawn["df"][labels, np.newaxis]
    return drawn["mean"][labels] + deviations * np.sqrt(df / rng.chisquare(df))


_START = 2 * np.random.default_rng(3).normal(size=(5, 3))
_LEARNED = {"mean": 0, "kappa": priors.Gamma(4, 2), "dof": 6, "scale": priors.Gamma(6, 3), "df": priors.Gamma(6, 1.5)}
_MEANS = {"kappa": 2, "scale": 2 * np.eye(3), "df": 4}
GENERATIVE = [
    Generative(
        "student-latent",
        gaussian.round_and_hide(_START),
        dpfast.StudentT(**_LEARNED, resolution=[2, 1, 0]),
        simulate,
        _MEANS,
        observe=gaussian.round_and_hide,
    ),
]
