"""The blocked matrix steps, which only Gaussians of many columns reach, against NumPy and SciPy."""

import numpy as np
import pytest
from cases.gaussian import log_marginal
from enumeration import LIMIT
from scipy import stats

import dpfast
from dpfast import priors
from dpfast._core import latent, mixture

pytestmark = pytest.mark.parametrize("d", [24, 43])


def correlated(n, d, rng):
    return rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / d**0.5 / 2)


def assert_mean(samples, expected):
    error = samples.std(axis=0) / np.sqrt(len(samples))
    np.testing.assert_array_less(np.abs(samples.mean(axis=0) - expected), LIMIT * error)


def test_marginals_predictives_and_draws(d):
    rng, n = np.random.default_rng(0), 30
    x, prior = correlated(n, d, rng), {"mean": 0.0, "kappa": 0.5, "dof": d + 9, "scale": 4 * np.eye(d)}
    chain = dpfast.Chain(x, dpfast.Gaussian(**prior), init="one", rng=0)
    model, kernel, cluster = chain.family, chain.sampler.state.family, chain.sampler.state.clusters()
    log_spreads = np.log(model.space.spread)
    assert mixture.log_marginals(kernel, cluster)[0] - n * log_spreads.sum() == pytest.approx(log_marginal(x, **prior))

    kappa, dof = prior["kappa"] + n, prior["dof"] + n - d + 1
    mean = x.sum(axis=0) / kappa
    scale = prior["scale"] + x.T @ x - kappa * np.outer(mean, mean)
    new = np.where(rng.random((20, d)) < np.linspace(0, 0.85, 20)[:, np.newaxis], np.nan, correlated(20, d, rng))
    for row, score in zip(new, mixture.log_scores(model.kernel(new), cluster)[:, 0], strict=True):
        seen = ~np.isnan(row)
        law = stats.multivariate_t(mean[seen], scale[np.ix_(seen, seen)] * (1 + 1 / kappa) / dof, dof)
        assert score - log_spreads[seen].sum() == pytest.approx(law.logpdf(row[seen]))

    drawn = model.parameters(mixture.draw_parameters(kernel, cluster.repeat(2000, axis=0), rng))
    assert_mean(drawn["covariance"], scale / (dof - 2))


def test_the_scale_follows_its_wishart_conditional(d):
    """So many rows fix the cluster's covariance."""
    x = correlated(20_000, d, np.random.default_rng(0))
    family = dpfast.Gaussian(mean=0, kappa=1, dof=d + 2, scale=priors.Wishart(d + 5, np.eye(d)))
    chain, hypers = dpfast.Chain(x, family, init="one", rng=0), []
    for _ in range(1000):
        latent.Hyperparameters()(chain.sampler.state)
        hypers.append(chain.sampler.state.family.get_hyper())
    expected = (2 * d + 7) * np.linalg.inv(np.eye(d) + np.linalg.inv(np.cov(x.T)))
    assert_mean(chain.family.hyperparameters(np.array(hypers))["scale"], expected)


def test_a_singular_block_gives_finite_densities(d):
    x = correlated(10, d, np.random.default_rng(0))
    chain = dpfast.Chain(x, dpfast.Gaussian(mean=0, kappa=1, dof=d + 2, scale=1e-30), init="one", rng=0)
    assert np.isfinite(chain.step(5).log_joint).all()
