"""A regression's missing covariates take their prior from the row's observed ones."""

from dataclasses import replace

import numpy as np
import pytest
from exact import z_score
from scipy import stats

import dpfast
from dpfast._core import mixture, stack
from dpfast._data.table import as_table
from dpfast.families._covariates import estimate_moments

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")
nan = np.nan


def correlated(n, because_of=None):
    """y = a + b + noise, with a correlation of 0.8 between a and b, and 40% of b missing."""
    rng = np.random.default_rng(0)
    a, e, noise, chance = rng.normal(size=(4, n))
    data = {"a": a, "b": 0.8 * a + 0.6 * e}
    data["y"] = data["a"] + data["b"] + noise
    urge = chance + data.get(because_of, 0)
    return data | {"b": np.where(urge > np.quantile(urge, 0.6), nan, data["b"])}


def coefficients(data, family):
    clustering = dpfast.sample(data, family, draws=100, chains=1, rng=0).clustering()
    return clustering.parameters["coefficients"].mean[0]


@pytest.mark.parametrize("because_of", [None, "a", "y"])
def test_coefficients_are_recovered(because_of):
    # Their standard errors are 0.07.
    np.testing.assert_allclose(coefficients(correlated(1000, because_of), dpfast.Regression("y")), 1, atol=0.2)


def test_independent_holes_would_miss_them():
    data = correlated(1000)
    model = replace(dpfast.Regression("y").bind(as_table(data)), covariate_moments=None)
    assert np.abs(coefficients(data, model) - 1).min() > 0.25


def test_moments_survive_outliers_and_few_rows():
    data = correlated(1000)
    plain = dpfast.Regression("y").bind(as_table(data)).covariate_moments[1]
    data["a"][:3] = 1e9
    np.testing.assert_allclose(dpfast.Regression("y").bind(as_table(data)).covariate_moments[1], plain, atol=0.02)
    rng = np.random.default_rng(0)
    wide = np.where(rng.random((10, 40)) < 0.5, nan, rng.normal(size=(10, 40)))
    assert np.linalg.eigvalsh(estimate_moments(wide)[1])[0] > 0.5


@pytest.fixture(scope="module")
def case():
    """A model of five covariates, a cluster and its parameters, and the normal law of a row that lacks three."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)) + 3
    data = np.column_stack([x, rng.normal(x @ [1, -2, 0.5, 1, -1])])
    model = dpfast.Regression(5).bind(as_table(data))
    kernel = model.kernel(data)
    cluster = mixture.expand(kernel, stack.gather(kernel, np.zeros(300, int), 1))
    drawn = mixture.draw_parameters(kernel, cluster, rng)
    line = {name: values[0] for name, values in model.parameters(drawn).items()}

    (mean, covariance), spread = model.covariate_moments, model.spread[:5]
    mean, covariance = model.center[:5] + spread * mean, covariance * np.outer(spread, spread)
    np.testing.assert_allclose(covariance, np.cov(x.T), rtol=0.02, atol=0.02)
    gain = covariance[:, [1, 3]] @ np.linalg.inv(covariance[np.ix_([1, 3], [1, 3])])
    mean, covariance = mean + gain @ (x[0] - mean)[[1, 3]], covariance - gain @ covariance[[1, 3]]
    joint = np.vstack([np.eye(5), line["coefficients"]])
    means, covariances = joint @ mean, joint @ covariance @ joint.T
    means[5] += line["intercept"]
    covariances[5, 5] += line["variance"]
    rows = np.where([[1, 0, 1, 0, 1, 0], [0, 1, 0, 0, 0, 0]], nan, data[:2])
    return model, cluster, drawn, rows, means, covariances


def test_a_new_rows_density_and_moments_follow_the_conditional_law(case):
    model, cluster, drawn, rows, means, covariances = case
    law = stats.norm(means[5], np.sqrt(covariances[5, 5]))
    np.testing.assert_allclose(np.array(model.response_moments(rows, drawn))[:, 0, 0], [law.mean(), law.std()])
    jacobian = model.log_jacobian(as_table(rows))[0]
    assert mixture.log_scores(model.kernel(rows), drawn, True)[0, 0] + jacobian == pytest.approx(law.logpdf(rows[0, 5]))

    # The predictive is about the mean of those of the completed rows.
    filled = np.random.default_rng(0).multivariate_normal(means, covariances, 200_000, check_valid="ignore")
    filled[:, 5] = rows[0, 5]
    mean = np.exp(mixture.log_scores(model.kernel(filled), cluster)).mean()
    assert np.exp(mixture.log_scores(model.kernel(rows), cluster)[0, 0]) == pytest.approx(mean, rel=0.02)


@pytest.mark.parametrize("method", ["simulate", "draw_latent"])
def test_drawn_holes_follow_it_given_the_response(case, method):
    model, _, drawn, rows, means, covariances = case
    copies, labels, rng = rows[[0] * 20_000], np.zeros(20_000, np.intc), np.random.default_rng(0)
    if method == "simulate":
        values = np.column_stack(list(model.simulate(copies, drawn, labels, rng, fresh=False).values()))
    else:
        values = model.center + model.spread * model.draw_latent(copies, drawn, labels, rng)
    gain = covariances[5] / covariances[5, 5]
    mean, covariance = means + gain * (rows[0, 5] - means[5]), covariances - np.outer(gain, covariances[5])
    offsets = (values - mean)[:, [0, 2, 4]]
    products = (offsets[:, :, np.newaxis] * offsets[:, np.newaxis]).reshape(-1, 9)
    assert np.abs(z_score(np.hstack([offsets, products]), np.append([0, 0, 0], covariance[::2, ::2]))).max() < 4.5
