import numpy as np
import pytest
from cases import ENUMERABLE
from cases.gaussian import log_marginal
from enumeration import LIMIT, log_likelihoods, log_priors
from exact import all_partitions
from scipy import special, stats
from test_enumeration import CASES, FIXED, PROCESSES

import dpfast
from dpfast import priors

pytestmark = pytest.mark.filterwarnings("ignore:the prior came from the data")


def exact_evidence(case, process):
    return special.logsumexp(log_likelihoods(case) + log_priors(case.n_rows, process))


def assert_agrees(estimate, exact, precision=0.1):
    assert estimate.error < precision
    assert abs(estimate.value - exact) < LIMIT * estimate.error + 2e-3  # the references' own quadrature error


@pytest.mark.parametrize("case", ENUMERABLE, ids=lambda case: case.name)
def test_every_family(case):
    estimate = dpfast.log_evidence(case.data, case.family, FIXED, effort=0.3, threads=1, rng=0)
    assert_agrees(estimate, exact_evidence(case, FIXED))


@pytest.mark.parametrize("name", PROCESSES)
def test_every_process(name):
    case, process = CASES["gaussian-missing"], PROCESSES[name]
    estimate = dpfast.log_evidence(case.data, case.family, process, effort=0.5, threads=1, rng=0)
    assert_agrees(estimate, exact_evidence(case, process), 0.03)


def test_neals_nine_points(reference):
    family = dpfast.GaussianLocation(variance=0.1**2, mean=0, mean_variance=1)
    estimate = dpfast.log_evidence(reference("neal_nine"), family, dpfast.DirichletProcess(1), effort=4, rng=0)
    assert abs(estimate.value + 13.196914) < 3 * estimate.error < 0.05
    assert estimate.prior_from_data == ()


def test_learned_hyperparameters_and_rounding_against_quadrature():
    x, draws = 10 * np.array([-2.0, -2, 0, 3]), 2**14
    uniform = stats.qmc.Sobol(7, seed=0).random(draws)
    mean, kappa = stats.norm.ppf(uniform[:, 0], 5, 20), stats.gamma.ppf(uniform[:, 1], 2, scale=1 / 4)
    scale, latent = stats.gamma.ppf(uniform[:, 2], 3, scale=100), x + 10 * (uniform[:, 3:] - 0.5)

    def marginal(rows):  # the model is the same after moving and stretching the data
        moved = (latent[:, rows] - mean[:, None]) / np.sqrt(scale)[:, None]
        count, average = rows.sum(), moved.mean(axis=1)
        scatter = 1 + count * moved.var(axis=1) + kappa * count / (kappa + count) * average**2
        gammas = special.gammaln((3 + count) / 2) - special.gammaln(3 / 2)
        return (
            gammas
            + (np.log(kappa / (kappa + count)) - count * np.log(np.pi * scale) - (3 + count) * np.log(scatter)) / 2
        )

    terms = [sum(marginal(labels == k) for k in set(labels)) for labels in all_partitions(4)]
    exact = special.logsumexp(terms + log_priors(4, FIXED)[:, None]) - np.log(draws)
    family = dpfast.Gaussian(
        mean=priors.Normal(5, 20), kappa=priors.Gamma(2, 4), dof=3, scale=priors.Gamma(3, 0.01), resolution=10
    )
    assert_agrees(dpfast.log_evidence(x, family, FIXED, effort=2, threads=1, rng=0), exact, 0.03)


def test_a_slice_sampled_hyperparameter_against_quadrature():
    x, rates = np.array([0, 1, 7, 9, 30]), stats.gamma.ppf((np.arange(2000) + 0.5) / 2000, 2, scale=1 / 5)

    def marginal(counts):
        gammas = special.gammaln(1.5 + counts.sum()) - special.gammaln(1.5) - special.gammaln(counts + 1).sum()
        return gammas + 1.5 * np.log(rates) - (1.5 + counts.sum()) * np.log(rates + len(counts))

    terms = [sum(marginal(x[labels == k]) for k in set(labels)) for labels in all_partitions(5)]
    exact = special.logsumexp(terms + log_priors(5, FIXED)[:, None]) - np.log(len(rates))
    family = dpfast.Poisson(shape=1.5, rate=priors.Gamma(2, 5))
    assert_agrees(dpfast.log_evidence(x, family, FIXED, effort=2, threads=1, rng=0), exact, 0.05)


def test_far_groups_of_many_rows_against_their_one_partition():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=1000)
    x = 1e3 * np.array([[0, 1], [1, 0], [-1, -1]])[labels] + rng.normal(size=(1000, 2))
    prior, process = {"mean": np.zeros(2), "kappa": 1e-6, "dof": 5, "scale": 3 * np.eye(2)}, dpfast.DirichletProcess(1)
    exact = sum(log_marginal(x[labels == k], **prior) for k in range(3))
    exact += process.log_probability(np.bincount(labels), (1.0, 0.0))
    assert_agrees(dpfast.log_evidence(x, dpfast.Gaussian(**prior), process, effort=0.2, threads=1, rng=0), exact, 0.02)


def test_the_error_matches_the_spread_over_seeds():
    rng = np.random.default_rng(0)
    x = rng.normal(2.5 * rng.integers(3, size=200))
    model = dpfast.Gaussian(mean=2, kappa=0.1, dof=3, scale=2), dpfast.DirichletProcess(1)
    estimates = [dpfast.log_evidence(x, *model, effort=0.05, threads=1, rng=seed) for seed in range(8)]
    values, errors = np.array([(estimate.value, estimate.error) for estimate in estimates]).T
    assert stats.chi2.ppf(1e-3, 7) / 2 < 7 * values.var(ddof=1) / np.mean(errors**2) < stats.chi2.isf(1e-3, 7)


def test_threads_and_units_do_not_matter():
    x = np.random.default_rng(0).normal(size=(12, 2))
    one, two = (dpfast.log_evidence(x, effort=0.1, threads=threads, rng=0) for threads in (1, 2))
    np.testing.assert_array_equal(one.passes, two.passes)
    assert dpfast.log_evidence(8 * x, effort=0.1, rng=0).value == pytest.approx(one.value - x.size * np.log(8))


def test_priors_that_are_not_priors():
    with pytest.raises(ValueError, match=r"mean has priors\.Flat"):
        dpfast.log_evidence([1.0, 2], dpfast.Gaussian(mean=priors.Flat()), FIXED)
    with pytest.warns(UserWarning, match=r"came from the data \(scale\)"):
        assert dpfast.log_evidence([1.0, 2], dpfast.Gaussian(mean=0), FIXED, effort=0.1).prior_from_data == ("scale",)
    with pytest.raises(ValueError, match="effort"):
        dpfast.log_evidence([1.0, 2], effort=0)
