"""Poisson, Exponential, Binomial, Categorical and Multinomial."""

import numpy as np
from scipy import sparse, special, stats

import dpfast
from cases.kinds import Enumerable, Generative
from dpfast.priors import Gamma

NAN = np.nan


def columns_of(x):
    return np.array(x, float).reshape(len(x), -1).T


def poisson_marginal(x, shape, rate, exposure=1.0):
    total = 0.0
    for column in columns_of(x):
        seen = ~np.isnan(column)
        k, t = column[seen], np.broadcast_to(exposure, len(column))[seen]
        total += (
            np.sum(special.xlogy(k, t) - special.gammaln(k + 1))
            + special.gammaln(shape + k.sum())
            - special.gammaln(shape)
            + shape * np.log(rate)
            - (shape + k.sum()) * np.log(rate + t.sum())
        )
    return total


def exponential_marginal(x, shape, rate, resolution=0):
    """By quadrature over each column's rate."""
    log_rates, step = np.linspace(-40, 8, 2000, retstep=True)
    rates, total = np.exp(log_rates), 0.0
    for column in columns_of(x):
        t = column[~np.isnan(column), np.newaxis]
        terms = stats.expon.logpdf(t, scale=1 / rates)
        if resolution:
            low = np.maximum(t - resolution / 2, 0)
            terms = np.log(-np.expm1(-rates * (t + resolution / 2 - low)) / resolution) - rates * low
        total += special.logsumexp(terms.sum(0) + stats.gamma.logpdf(rates, shape, scale=1 / rate) + log_rates, b=step)
    return total


def binomial_marginal(x, trials, a, b):
    total = 0.0
    for column in columns_of(x):
        seen = ~np.isnan(column)
        k, n = column[seen], np.broadcast_to(trials, len(column))[seen]
        total += (
            np.log(special.comb(n, k)).sum() + special.betaln(a + k.sum(), b + (n - k).sum()) - special.betaln(a, b)
        )
    return total


def urn_marginal(values, n_levels, concentration):
    """One value at a time, by Pólya's urn."""
    values = [value for value in values if value is not None]
    return sum(
        np.log((concentration + values[:at].count(value)) / (n_levels * concentration + at))
        for at, value in enumerate(values)
    )


def multinomial_marginal(x, concentration):
    """One row at a time, the incomplete one last."""
    alpha, total = np.full(x.shape[1], concentration), 0.0
    for row in sorted(x, key=lambda row: np.isnan(row).any()):
        seen = ~np.isnan(row)
        if row[seen].sum():
            total += stats.dirichlet_multinomial.logpmf(row[seen], alpha[seen], row[seen].sum())
        alpha = alpha + row
    return total


def case(name, x, family, marginal, *arguments, latent=False, data=None):
    x = np.array(x, float)
    return Enumerable(name, x if data is None else data(x), family, lambda rows: marginal(x[rows], *arguments), latent)


def with_given(name, given, y, family, marginal):
    y, given = np.array(y, float), np.array(given, float)
    data = np.rec.fromarrays([given, y], names="n,y")
    return Enumerable(name, data, family, lambda rows: marginal(y[rows], given[rows]))


_TEXT = np.array([list(row) for row in ["aux", "aux", "buy", "bv-", "cvy", "--x"]], object)
_TEXT[_TEXT == "-"] = None
_WORDS = [[3, 0, 1, 0], [2, 1, 0, 0], [0, 2, 0, 3], [0, 0, 0, 0], [19, 7, 2, 1], [0, 1, 1, 1]]
_HOLES = [[0, 3], [1, NAN], [4, 0], [NAN, NAN], [2, 2], [6, 1]]
ENUMERABLE = [
    case("poisson-missing", _HOLES, dpfast.Poisson(shape=1.5, rate=0.9, exposure=2), poisson_marginal, 1.5, 0.9, 2.0),
    with_given(
        "poisson-exposure",
        [1, 2.5, 0, 10, 0.3, 4],
        [9, 31, 0, 85, 1, 60],
        dpfast.Poisson(shape=3, rate=0.3, exposure="n"),
        lambda y, n: poisson_marginal(y, 3, 0.3, n),
    ),
    case(
        "exponential-missing",
        np.multiply(_HOLES, [0.4, 7]),
        dpfast.Exponential(shape=1.2, rate=2),
        exponential_marginal,
        *(1.2, 2),
    ),
    case(
        "exponential-rounded",
        [0, 0, 0, 3, 12],
        dpfast.Exponential(shape=1.2, rate=0.5, resolution=3),
        exponential_marginal,
        *(1.2, 0.5, 3),
        latent=True,
    ),
    case("bernoulli", np.mod(_HOLES, 2), dpfast.Binomial(1, a=0.3, b=0.7), binomial_marginal, 1, 0.3, 0.7),
    with_given(
        "binomial-trials",
        [3, 40, 0, 9, 25, 6],
        [0, 28, 0, 4, 12, NAN],
        dpfast.Binomial("n", a=2, b=0.8),
        lambda y, n: binomial_marginal(y, n, 2, 0.8),
    ),
    Enumerable(
        "categorical-missing",
        _TEXT,
        dpfast.Categorical(concentration=0.4),
        lambda rows: sum(urn_marginal(_TEXT[rows, j], size, 0.4) for j, size in enumerate([3, 2, 2])),
    ),
    case(
        "multinomial", _WORDS, dpfast.Multinomial(concentration=0.6), multinomial_marginal, 0.6, data=sparse.csr_array
    ),
    case(
        "multinomial-missing",
        [[3, 0, 1, 0], [2, 1, 0, 0], [0, 2, 0, 3], [NAN, 3, 0, NAN], [1, 0, 4, 1]],
        dpfast.Multinomial(concentration=1.5),
        multinomial_marginal,
        1.5,
        latent=True,
    ),
]


def hide(x):
    x = np.array(x, float)
    x[0, 1] = x[3] = NAN
    return x


def draw_codes(probabilities, rng):
    return rng.multinomial(1, probabilities).argmax(axis=1)


_START = np.array([[0, 1], [1, 0], [2, 1], [1, 1], [0, 0]])
_CAPPED = Gamma(3, 2, upper=2.0)
_CAPPED_MEAN = stats.gamma(3, scale=1 / 2).expect(ub=2, conditional=True)
GENERATIVE = [
    Generative(
        "poisson",
        hide(_START),
        dpfast.Poisson(shape=_CAPPED, rate=Gamma(6, 4), exposure=1.5),
        lambda drawn, labels, rng: hide(rng.poisson(1.5 * drawn["rate"][labels])),
        {"shape": _CAPPED_MEAN, "rate": 1.5},
    ),
    Generative(
        "exponential-rounded",
        hide(7 * _START),
        dpfast.Exponential(shape=Gamma(20, 5), rate=Gamma(6, 2), resolution=1),
        lambda drawn, labels, rng: hide(rng.exponential(1 / drawn["rate"][labels])),
        {"shape": 4, "rate": 3},
        observe=np.round,
    ),
    Generative(
        "binomial",
        hide(_START),
        dpfast.Binomial(4, a=_CAPPED, b=Gamma(5, 2)),
        lambda drawn, labels, rng: hide(rng.binomial(4, drawn["probability"][labels])),
        {"a": _CAPPED_MEAN, "b": 2.5},
    ),
    Generative(
        "categorical",
        hide(_START),
        dpfast.Categorical(concentration=Gamma(2, 3)),
        lambda drawn, labels, rng: hide(
            np.transpose([draw_codes(drawn[f"probabilities[{j}]"][labels], rng) for j in range(2)])
        ),
        {"concentration": 2 / 3},
    ),
    Generative(
        "multinomial",
        np.array(_WORDS),
        dpfast.Multinomial(concentration=_CAPPED),
        lambda drawn, labels, rng: rng.multinomial([1, 2, 3, 0, 5, 2], drawn["probabilities"][labels]),
        {"concentration": _CAPPED_MEAN},
    ),
]
