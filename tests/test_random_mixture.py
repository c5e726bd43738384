import numpy as np
import pytest
from cases import ENUMERABLE, GENERATIVE
from enumeration import LIMIT
from exact import z_score
from scipy import stats
from test_custom import Location

import dpfast
from dpfast import priors, random


@pytest.mark.parametrize("case", ENUMERABLE, ids=lambda case: case.name)
def test_every_family_can_fit_what_it_simulates(case):
    data, labels, parameters, _ = random.mixture(60, case.family, 2.0, like=case.data, rng=0)
    assert {len(values) for values in parameters.values()} == {labels.max() + 1}
    chain = dpfast.Chain(data, case.family, init=labels, rng=0)
    assert np.isfinite(chain.step(2).log_joint).all()
    assert parameters.keys() == chain.draw_parameters().keys()


@pytest.mark.parametrize("case", GENERATIVE, ids=lambda case: case.name)
def test_hyperparameters_come_from_their_priors(case):
    rng, model = np.random.default_rng(0), dpfast.Chain(case.data, case.family).family
    process = dpfast.PitmanYor(priors.Gamma(4, 2), priors.Beta(1, 4))
    draws = [random.mixture(1, model, process, like=case.data, rng=rng).hyperparameters for _ in range(100)]
    for name, mean in (case.prior_means | {"alpha": 2, "discount": 0.2}).items():
        assert np.abs(z_score([draw[name] for draw in draws], mean)).max() < LIMIT


def test_rows_and_clusters_follow_the_model():
    family = dpfast.Gaussian(mean=[3, -3], kappa=0.25, dof=9, scale=[[6, 3], [3, 6]])
    data, labels, parameters, learned = random.mixture(5000, family, 500.0, rng=0)
    roots = np.linalg.cholesky(parameters["covariance"])
    residuals = np.linalg.solve(roots[labels], (data - parameters["mean"][labels])[..., np.newaxis])
    offsets = np.linalg.solve(roots, (parameters["mean"] - [3, -3])[..., np.newaxis]) / 2
    assert stats.kstest(residuals.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest(offsets.ravel(), "norm").pvalue > 1e-3
    assert np.abs(z_score(parameters["covariance"], np.array([[1, 0.5], [0.5, 1]]))).max() < LIMIT
    expected = random.expected_clusters(5000, 500.0)
    assert labels.max() + 1 == pytest.approx(expected, abs=4 * expected**0.5)
    assert 1 - parameters["weight"].sum() == pytest.approx(500 / 5500, abs=0.02)
    assert learned == {}


def test_columns_follow_from_the_arguments():
    plain, counts = dpfast.GaussianLocation(variance=1, mean=0, mean_variance=9), dpfast.Poisson(shape=2, rate=1)
    wide = dpfast.Gaussian(mean=0, scale=priors.Wishart(5, np.eye(3)))
    assert random.mixture(5, plain).data.shape == (5,)
    assert random.mixture(5, wide).data.shape == (5, 3)
    assert random.mixture(5, counts, columns=4).data.shape == (5, 4)
    assert list(random.mixture(5, plain, columns=["a", "b"]).data) == ["a", "b"]
    assert list(random.mixture(5, dpfast.Columns({("x", "y"): plain, "n": counts})).data) == ["x", "y", "n"]
    simulated = random.mixture(200, plain, dpfast.MixtureOfFinite(stats.randint(2, 4)), rng=0)
    assert simulated.labels.max() < simulated.hyperparameters["components"] <= 3


def test_a_custom_family():
    data, labels, parameters, _ = random.mixture(2000, Location(), 5.0, rng=0)
    assert stats.kstest((data - parameters["mean"][labels]) / 0.5**0.5, "norm").pvalue > 1e-3
    for approximation in dpfast.variational, dpfast.log_evidence:
        with pytest.raises(ValueError, match="needs a conjugate family"):
            approximation(data, Location())


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        (dpfast.Gaussian(mean=0), {}, "prior of scale is left to the data"),
        (dpfast.Columns({"n": dpfast.Poisson(shape=1)}), {}, "prior of rate is left to the data"),
        (dpfast.Multinomial(concentration=1), {"columns": 3}, "pass some rows as like="),
        (dpfast.Gaussian(mean=priors.Flat()), {"like": [1.0, 2]}, "proper prior"),
        (dpfast.Gaussian(mean=[0, 0], scale=1), {"columns": 3}, "each of 3 columns"),
        (dpfast.Gaussian(mean=0, scale=1), {"columns": 1, "like": [1.0]}, "not both"),
    ],
)
def test_refusals(family, options, message):
    with pytest.raises(ValueError, match=message):
        random.mixture(5, family, **options)
