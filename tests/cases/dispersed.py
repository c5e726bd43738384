"""NegativeBinomial, BetaBinomial, DirichletMultinomial and VonMises, with marginals by plain quadrature."""

import numpy as np
from scipy import sparse, special, stats

from cases.counts import case, columns_of, hide
from cases.kinds import Enumerable, Generative
from dpfast.families import BetaBinomial, DirichletMultinomial, NegativeBinomial, VonMises
from dpfast.priors import Gamma

NAN = np.nan
LOGS, STEP = np.linspace(-30, 30, 601, retstep=True)


def rate_prior(shape, mean, dispersion, typical=1.0):
    odds = mean * typical * dispersion
    return stats.betaprime(shape * (1 + odds), 1 + shape * (1 + 1 / odds), scale=1 / (dispersion * typical))


def negative_binomial_marginal(x, shape, mean, dispersion, exposure=1.0, typical=1.0):
    rates, total = np.exp(LOGS), 0.0
    for column in columns_of(x):
        t = np.broadcast_to(exposure, len(column))
        seen = ~np.isnan(column) & (t > 0)
        k, odds = column[seen, np.newaxis], dispersion * rates * t[seen, np.newaxis]
        terms = special.gammaln(k + 1 / dispersion) - special.gammaln(1 / dispersion) - special.gammaln(k + 1)
        terms = terms + k * np.log(odds) - (k + 1 / dispersion) * np.log1p(odds)
        total += special.logsumexp(
            terms.sum(0) + rate_prior(shape, mean, dispersion, typical).logpdf(rates) + LOGS, b=STEP
        )
    return total


def beta_binomial_marginal(x, trials, a, b, dispersion):
    p, q, total = special.expit(LOGS), special.expit(-LOGS), 0.0
    for column in columns_of(x):
        seen = ~np.isnan(column)
        k, n = column[seen, np.newaxis], np.broadcast_to(trials, len(column))[seen, np.newaxis]
        terms = stats.betabinom.logpmf(k, n, p / dispersion, q / dispersion).sum(0)
        total += special.logsumexp(terms + a * np.log(p) + b * np.log(q), b=STEP) - special.betaln(a, b)
    return total


def three_shares(concentration, count=60):
    """Gauss-Jacobi nodes for a Dirichlet distribution on three cells, by stick breaking, and their masses."""
    first, first_mass = special.roots_sh_jacobi(count, 3 * concentration - 1, concentration)
    second, second_mass = special.roots_sh_jacobi(count, 2 * concentration - 1, concentration)
    first, second = (axis.ravel() for axis in np.meshgrid(first, second, indexing="ij"))
    masses = np.outer(first_mass, second_mass).ravel()
    return np.column_stack([first, (1 - first) * second, (1 - first) * (1 - second)]), masses / masses.sum()


def dirichlet_multinomial_marginal(x, concentration, dispersion):
    shares, masses = three_shares(concentration)
    terms = np.zeros(len(masses))
    for row in x:
        seen = ~np.isnan(row)
        if row[seen].sum():
            terms += stats.dirichlet_multinomial.logpmf(row[seen], shares[:, seen] / dispersion, row[seen].sum())
    return special.logsumexp(terms, b=masses)


def von_mises_marginal(x, dispersion, period):
    means, total = np.linspace(0, 2 * np.pi, 400, endpoint=False), 0.0
    for column in columns_of(x):
        radians = column[~np.isnan(column), np.newaxis] * (2 * np.pi / period)
        terms = stats.vonmises.logpdf(radians, 1 / dispersion, means) + np.log(2 * np.pi / period)
        total += special.logsumexp(terms.sum(0), b=1 / len(means))
    return total


def with_given(name, given, y, family, marginal):
    y, given = np.array(y, float), np.array(given, float)
    data = np.rec.fromarrays([given, y], names="n,y")
    return Enumerable(name, data, family, lambda rows: marginal(y[rows], given[rows]), latent=True)


_HOLES = [[0, 3], [1, NAN], [14, 0], [NAN, NAN], [2, 2], [6, 11]]
_ANGLES = [[350, 10], [20, NAN], [100, 200], [NAN, NAN], [-170, 170], [5, 30]]
ENUMERABLE = [
    case(
        "negative-binomial-missing",
        _HOLES,
        NegativeBinomial(2.0, shape=1.5, mean=1.7, dispersion=0.4),
        negative_binomial_marginal,
        *(1.5, 1.7, 0.4, 2.0, 2.0),
    ),
    with_given(
        "negative-binomial-exposure",
        [1, 2.5, 0, 10, 0.3, 4],
        [3, 31, 0, 25, 1, 60],
        NegativeBinomial("n", shape=1.2, mean=8, dispersion=0.2),
        lambda y, n: negative_binomial_marginal(y, 1.2, 8, 0.2, n, 2.5),
    ),
    with_given(
        "beta-binomial-trials",
        [3, 400, 0, 9, 75, 6],
        [0, 280, 0, 4, 12, NAN],
        BetaBinomial("n", a=2, b=0.8, dispersion=0.1),
        lambda y, n: beta_binomial_marginal(y, n, 2, 0.8, 0.1),
    ),
    case(
        "dirichlet-multinomial-missing",
        [[3, 0, 1], [12, 1, 0], [0, 2, 7], [NAN, 5, 1], [0, 0, 0], [4, 0, NAN]],
        DirichletMultinomial(concentration=1.5, dispersion=0.15),
        dirichlet_multinomial_marginal,
        *(1.5, 0.15),
        latent=True,
        data=sparse.csr_array,
    ),
    case("von-mises-missing", _ANGLES, VonMises(360, dispersion=0.3), von_mises_marginal, 0.3, 360),
]

_START = np.array([[0, 1], [1, 0], [2, 1], [1, 1], [0, 0]])
_EXPOSURES = np.array([1, 0.3, 4, 1, 2])
_DISPERSION = Gamma(3, 8)


def draw_negative_binomial(drawn, labels, rng):
    dispersion, means = drawn["dispersion"][labels], drawn["rate"][labels] * _EXPOSURES[:, np.newaxis]
    return with_exposures(hide(rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * means))))


def with_exposures(counts):
    return {"x": counts[:, 0], "y": counts[:, 1], "t": _EXPOSURES}


def draw_beta_binomial(drawn, labels, rng):
    p, dispersion = drawn["probability"][labels], drawn["dispersion"][labels]
    return hide(stats.betabinom.rvs(12, p / dispersion, (1 - p) / dispersion, random_state=rng))


def draw_dirichlet_multinomial(drawn, labels, rng):
    """The last row's first count is missing, and the others have a fixed total."""
    shapes = drawn["probabilities"][labels] / drawn["dispersion"][labels, np.newaxis]
    complete = [rng.multinomial(n, rng.dirichlet(own)) for n, own in zip([2, 15, 0, 6], shapes, strict=False)]
    return np.array([*complete, [NAN, *rng.multinomial(8, rng.dirichlet(shapes[-1, 1:]))]])


GENERATIVE = [
    Generative(
        "negative-binomial",
        with_exposures(hide(_START)),
        NegativeBinomial("t", shape=Gamma(6, 3), mean=Gamma(8, 2), dispersion=_DISPERSION),
        draw_negative_binomial,
        {"shape": 2, "mean": 4, "dispersion": 3 / 8},
    ),
    Generative(
        "beta-binomial",
        hide(_START),
        BetaBinomial(12, a=Gamma(8, 4), b=Gamma(9, 3), dispersion=_DISPERSION),
        draw_beta_binomial,
        {"a": 2, "b": 3, "dispersion": 3 / 8},
    ),
    Generative(
        "dirichlet-multinomial",
        np.array([[1, 1, 0], [5, 5, 5], [0, 0, 0], [0, 6, 0], [NAN, 4, 4]]),
        DirichletMultinomial(concentration=Gamma(8, 4), dispersion=_DISPERSION),
        draw_dirichlet_multinomial,
        {"concentration": 2, "dispersion": 3 / 8},
    ),
    Generative(
        "von-mises",
        hide(_START),
        VonMises(dispersion=_DISPERSION),
        lambda drawn, labels, rng: hide(rng.vonmises(drawn["mean"][labels], drawn["concentration"][labels])),
        {"dispersion": 3 / 8},
    ),
]
