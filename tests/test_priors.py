import math

import numpy as np
import pytest
from scipy import integrate, stats

from dpfast.priors import Beta, Flat, Gamma, Normal, Wishart


@pytest.mark.parametrize(
    "prior", [Gamma(2, 3), Gamma(0.5, 0.5, 0.5), Gamma(3, 1, 2), Gamma(9, 1, 2), Gamma(500, 1, 1), Beta(2, 0.7)]
)
def test_draws_follow_the_normalised_density(prior):
    def cdf(x):
        return integrate.quad(lambda t: math.exp(prior.log_density(t)), 0, x)[0]

    assert cdf(getattr(prior, "upper", 1)) == pytest.approx(1, abs=1e-7)
    assert math.isfinite(prior.log_density(prior.typical))
    rng = np.random.default_rng(0)
    draws = np.array([prior.draw(rng) for _ in range(20_000)])
    assert len(np.unique(draws)) == len(draws)  # clipping would pile draws on the bound
    for share in (0.1, 0.5, 0.9):
        assert abs(cdf(np.quantile(draws, share)) - share) < 4 * math.sqrt(share * (1 - share) / len(draws))


def test_densities_match_scipy():
    assert Gamma(2, 3).log_density(0.4) == pytest.approx(stats.gamma(2, scale=1 / 3).logpdf(0.4))
    assert Beta(2, 3).log_density(0.4) == pytest.approx(stats.beta(2, 3).logpdf(0.4))
    assert Gamma(2, 3, upper=1).log_density(1.1) == Beta(2, 3).log_density(1) == -math.inf


@pytest.mark.parametrize("prior", [Gamma(1e-3, 1e-3), Gamma(1e-3, 1e-3, 1e-9), Beta(1e-3, 1e-3)])
def test_vague_priors_draw_inside_their_support(prior):
    rng = np.random.default_rng(0)
    assert all(math.isfinite(prior.log_density(prior.draw(rng))) for _ in range(500))


def test_priors_are_values():
    mean = np.array([1, 2])
    prior = Normal(mean, 1)
    mean[0] = 5
    assert prior == Normal([1.0, 2.0], 1.0) != Normal(mean, 1)
    assert Gamma(1, 1) != Beta(1, 1)
    assert len({Flat(), Flat(), Wishart(3, np.diag([1e-20, 1e20]))}) == 2


@pytest.mark.parametrize(
    ("prior", "arguments", "message"),
    [
        (Gamma, (0, 1), "shape"),
        (Gamma, (1, "1"), "rate"),
        (Gamma, (1, 1, math.nan), "upper"),
        (Beta, (1, -1), "b must"),
        (Normal, ([0, math.inf], 1), "mean must be finite"),
        (Normal, ([0, [1]], 1), "mean must be a number"),
        (Normal, (0, [1, 0]), "sd must be positive"),
        (Normal, ([0, 0], [1, 1, 1]), "2 entries but sd has 3"),
        (Wishart, (1, np.eye(3)), "dof must be finite and above 2"),
        (Wishart, (3, [[1, 2], [2, 1]]), "positive definite"),
        (Wishart, (3, [[1, 0.5], [0, 1]]), "symmetric"),
        (Wishart, (3, [1, 1]), r"shape \(2,\)"),
    ],
)
def test_bad_arguments_are_named(prior, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        prior(*arguments)
