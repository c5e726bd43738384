"""Every kind of cell, in every family that takes `measured`."""

import numpy as np
from scipy import special, stats

import dpfast
from cases.gaussian import log_marginal, simulate
from cases.kinds import Enumerable, Generative
from cases.student import log_marginal_given
from dpfast import priors
from dpfast.families import Measured

INF = np.inf


def integrated(log_density, low, high, noise):
    """Integrate over latent values between bounds, or about `low` with noise, by quasi-Monte Carlo."""
    ranks = stats.qmc.Sobol(low.size, seed=0).random(2**15).reshape(-1, *low.shape)
    guide = stats.cauchy(scale=1.5)
    start, mass = guide.cdf(low), guide.cdf(high) - guide.cdf(low)
    z = np.where(low < high, guide.ppf(start + mass * ranks), low + noise * special.ndtri(ranks))
    log_weights = np.where(low < high, np.log(np.where(low < high, mass, 1)) - guide.logpdf(z), 0).sum((1, 2))
    return special.logsumexp(log_density(z) + log_weights) - np.log(len(z))


def enumerable(name, data, family, log_density, low, high, noise=0.0, log_slopes=0.0):
    low, high = np.column_stack(low), np.column_stack(high)
    noise, log_slopes = np.broadcast_to(noise, low.shape), np.broadcast_to(log_slopes, len(low))

    def marginal(rows):
        return integrated(lambda z: log_density(z, rows), low[rows], high[rows], noise[rows]) + log_slopes[rows].sum()

    return Enumerable(name, np.column_stack(data).astype(float), family, marginal, latent=True)


_TIME, _LOST = np.array([0.4, 0.7, 1.5, 3.0, 0.9]), np.array([0, 1, 0, 1, 0])
_TIMES = np.log(_TIME), np.where(_LOST, INF, np.log(_TIME))
_COUNT = np.array([0, 0, 3, 5, 1])
_COUNTS = np.where(_COUNT, np.log(_COUNT + 0.5), -INF), np.log(_COUNT + 1.5)
_X, _ERROR = np.array([-1.2, 0.3, 0.8, 2.0, -0.4]), np.array([0.9, 0.2, 0, 1.4, 0.5])
_PLANE = {"mean": np.array([0.2, 0.6]), "kappa": 0.4, "dof": 3.5, "scale": np.array([[1.0, 0.5], [0.5, 0.8]])}
_LINE = {"mean": 0.3, "kappa": 0.5, "dof": 3.0, "scale": 0.8}
_SURVIVAL = Measured("positive", right_censored=2)
_SLOPES = np.where(_LOST, 0, -np.log(_TIME))


def _full(z, rows):
    return log_marginal(z, **_PLANE)


def _diagonal(z, rows):
    return sum(log_marginal(z[..., [j]], **_LINE | {"scale": 0.8 * np.eye(1)}) for j in range(z.shape[-1]))


def _regression(z, rows):
    u = ((_X - _X.mean()) / _X.std())[rows]
    shape = 0.8 / 3 * (np.eye(len(u)) + (1 + np.outer(u, u)) / 0.5)
    return stats.multivariate_t(np.full(len(u), 0.3), shape, df=3).logpdf(z[..., 0])


def _student(z, rows):
    weights = np.random.default_rng(0).gamma(2, 1 / 2, z.shape[:2])
    return log_marginal_given(z, weights, **_PLANE)


ENUMERABLE = [
    enumerable(
        "measured-student",
        [_TIME, _X, _LOST, _ERROR],
        dpfast.StudentT(**_PLANE, df=4, measured={0: _SURVIVAL, 1: Measured(error=3)}, resolution=0),
        _student,
        *zip(_TIMES, (_X, _X), strict=True),
        noise=np.outer(_ERROR, [0, 1]),
        log_slopes=_SLOPES,
    ),
    enumerable(
        "measured-censored-and-count",
        [_TIME, _COUNT, _LOST],
        dpfast.Gaussian(**_PLANE, resolution=0, measured={0: _SURVIVAL, 1: Measured("count")}),
        _full,
        *zip(_TIMES, _COUNTS, strict=True),
        log_slopes=_SLOPES,
    ),
    enumerable(
        "measured-errors",
        [_X, _TIME, _ERROR, _LOST],
        dpfast.Gaussian(**_PLANE, measured={0: Measured(error=2), 1: Measured(left_censored=3)}),
        _full,
        [_X, np.where(_LOST, -INF, _TIME)],
        [_X, _TIME],
        noise=np.outer(_ERROR, [1, 0]),
    ),
    enumerable(
        "measured-diagonal",
        [_TIME, _X, _LOST, _ERROR],
        dpfast.DiagonalGaussian(**_LINE, resolution=0, measured={0: _SURVIVAL, 1: Measured(error=3)}),
        _diagonal,
        *zip(_TIMES, (_X, _X), strict=True),
        noise=np.outer(_ERROR, [0, 1]),
        log_slopes=_SLOPES,
    ),
    enumerable(
        "measured-regression",
        [_TIME, _X, _LOST],
        dpfast.Regression(0, **_LINE, measured={0: _SURVIVAL}),
        _regression,
        *zip(_TIMES, strict=True),
        log_slopes=_SLOPES,
    ),
]


def _record(z):
    """A time that is censored at 1.5, a count, an ordinal item, and a reading with an error of 0.7."""
    noise = np.random.default_rng(z.view(np.uint64).ravel()).normal(size=len(z))
    time, count = np.exp(z[:, 0]), np.maximum(np.round(np.expm1(z[:, 1])), 0)
    item = _THRESHOLDS.searchsorted(z[:, 2])
    return np.column_stack(
        [np.minimum(time, 1.5), count, item, z[:, 3] + 0.7 * noise, time > 1.5, np.full(len(z), 0.7)]
    )


_START = np.array([_TIME.clip(0, 1.5), _COUNT, [0, 1, 2, 1, 1], _X, _TIME >= 1.5, np.full(5, 0.7)]).T
_MEASURED = {
    0: Measured("positive", right_censored=4),
    1: Measured("count"),
    2: Measured("ordinal"),
    3: Measured(error=5),
}
_FAMILY = dpfast.Gaussian(
    mean=0.5,
    kappa=priors.Gamma(4, 2),
    dof=9,
    scale=priors.Wishart(12, 0.3 * np.eye(4)),
    resolution=0,
    measured=_MEASURED,
)
_THRESHOLDS = dpfast.Chain(_START, _FAMILY).family.readings[2].scale.thresholds
GENERATIVE = [Generative("measured", _START, _FAMILY, simulate, {"kappa": 2, "scale": 3.6 * np.eye(4)}, _record, 1000)]
