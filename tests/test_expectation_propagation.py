import numpy as np
import pytest
from exact import all_partitions
from scipy import special, stats

import dpfast
from dpfast import random
from dpfast._approximate.expectation_propagation import propagate


def enumerate_posterior(x, variance, mean, mean_variance, alpha):
    """The exact log evidence and posterior means, by a sum over all partitions."""
    n = len(x)
    members = (all_partitions(n)[:, :, None] == np.arange(n)).astype(float)
    sizes = members.sum(axis=1)[..., None]
    sums = np.einsum("pik,id->pkd", members, x - mean)
    centres = sums * mean_variance / (variance + sizes * mean_variance)
    log_joint = (
        stats.norm.logpdf(x, mean, np.sqrt(variance)).sum()
        + 0.5 * (centres * sums / variance - np.log1p(sizes * mean_variance / variance)).sum(axis=(1, 2))
        + np.where(sizes > 0, np.log(alpha) + special.gammaln(sizes), 0).sum(axis=(1, 2))
        - np.log(alpha + np.arange(n)).sum()
    )
    means = np.tensordot(special.softmax(log_joint), members @ centres, axes=1)
    return special.logsumexp(log_joint), mean + means


def model(d, sd):
    return np.full(d, sd**2), np.zeros(d), np.ones(d)


def simulate(n, d, sd, rng):
    locations = random.urn(n, stats.multivariate_normal(np.zeros(d)), 1, rng=rng).reshape(n, d)
    return locations + sd * rng.normal(size=(n, d))


@pytest.mark.parametrize(("n", "alpha"), [(1, 1), (2, 0.3), (6, 1e12)])
def test_it_is_exact_for_two_rows_and_for_independent_rows(n, alpha):
    x = np.random.default_rng(0).normal(size=(n, 2))
    arguments = np.array([0.5, 2]), np.array([1, -1]), np.array([3, 0.7]), alpha
    log_evidence, means = enumerate_posterior(x, *arguments)
    fit = propagate(x, *arguments, tolerance=1e-10)
    assert fit.log_evidence == pytest.approx(log_evidence, abs=1e-8)
    np.testing.assert_allclose(fit.means, means, atol=1e-8)


def test_neals_nine_points(reference):
    x = reference("neal_nine").to_numpy()
    log_evidence, means = enumerate_posterior(x, *model(1, 0.1), 1)
    assert (log_evidence, means[0, 0]) == pytest.approx((-13.196914, -1.398555), abs=1e-6)
    fit = propagate(x, *model(1, 0.1), 1)
    assert fit.log_evidence == pytest.approx(log_evidence, abs=0.1)
    np.testing.assert_allclose(fit.means, means, atol=0.011)


def errors_against_enumeration(d, sets):
    """The errors in the log evidence and in the worst mean. The docstring of `propagate` reports 300 sets."""
    rng, errors = np.random.default_rng(d), []
    for sd in [0.1, 0.3, 1] * (sets // 3):
        x = simulate(8, d, sd, rng)
        log_evidence, means = enumerate_posterior(x, *model(d, sd), 1)
        fit = propagate(x, *model(d, sd), 1)
        assert fit.converged
        errors.append([abs(fit.log_evidence - log_evidence), np.abs(fit.means - means).max() / sd])
    return np.array(errors)


@pytest.mark.parametrize(
    ("d", "median", "worst"),
    [(1, [0.06, 0.07], [0.3, 0.67]), (2, [0.15, 0.1], [0.67, 0.73]), (5, [0.66, 0.19], [2.13, 1.02])],
)
def test_errors_against_enumeration_are_as_stated(d, median, worst):
    errors = errors_against_enumeration(d, 21)
    assert np.all(errors <= worst)
    assert np.all((errors > median).sum(axis=0) <= stats.binom(21, 0.5).ppf(0.999))


def test_row_order_and_units_do_not_matter():
    x = simulate(40, 2, 0.2, np.random.default_rng(0))
    fit = propagate(x, *model(2, 0.2), 1)
    scale, offset = np.array([1e-9, 1e4]), np.array([0, 1e12])
    moved = propagate(x[::-1] * scale + offset, 0.04 * scale**2, offset, scale**2, 1)
    np.testing.assert_allclose((moved.means[::-1] - offset) / scale, fit.means, atol=1e-6)
    assert moved.log_evidence == pytest.approx(fit.log_evidence - 40 * np.log(scale).sum(), abs=1e-4)


def test_limits_are_reported():
    with pytest.warns(UserWarning, match="not converged after 2"):
        fit = propagate(simulate(20, 1, 0.2, np.random.default_rng(0)), *model(1, 0.2), 1, max_iterations=2)
    assert not fit.converged
    with pytest.raises(ValueError, match="at most 5,000 rows"):
        propagate(np.zeros((5001, 1)), *model(1, 1), 1)
    with pytest.raises(ValueError, match="mean_variance"):
        propagate(np.zeros((5, 1)), *model(1, 1e6), 1)


def test_the_public_function_reads_a_family_and_a_process():
    x = simulate(12, 2, 0.2, np.random.default_rng(0))
    family = dpfast.GaussianLocation(variance=[0.04, 0.1], mean=0.5, mean_variance=2)
    fit = dpfast.expectation_propagation({"a": x[:, 0], "b": x[:, 1]}, family, dpfast.DirichletProcess(0.5))
    expected = propagate(x, np.array([0.04, 0.1]), np.full(2, 0.5), np.full(2, 2.0), 0.5)
    np.testing.assert_array_equal(fit.means, expected.means)
    assert fit.log_evidence == expected.log_evidence
    for arguments, message in [
        ((x, dpfast.Gaussian()), "must be a dpfast.GaussianLocation"),
        ((x, dpfast.GaussianLocation(variance=1)), "cannot learn mean"),
        ((x, family, dpfast.DirichletProcess()), "a number for alpha"),
        (([[0, 1], [2, np.nan]], family), "row 1, column 1"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            dpfast.expectation_propagation(*arguments)
