"""Inputs that trouble other mixture libraries, through the public functions and with default settings."""

import numpy as np
import pandas as pd
import pytest

import dpfast

GROUP = np.arange(60) % 2
VALUES = np.random.default_rng(0).normal(size=60) + 10 * GROUP
FRAME = pd.DataFrame({"x": VALUES, "sex": np.where(GROUP, "Male", "Female")})


def fit(data, family=None):
    return dpfast.sample(data, family, draws=100, chains=1, rng=0)


@pytest.mark.parametrize("entry", [dpfast.sample, dpfast.Chain, dpfast.variational, dpfast.log_evidence])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 2], [3, np.inf]], "data.* column 1, row 1 is infinite"),
        ([], "data has no rows"),
        (np.ones((2, 2, 2)), "data.* 3 axes"),
        ([1j, 2], "data.* complex"),
        (FRAME.assign(who=[f"p{row}" for row in range(60)]), "'who'.* identifiers"),
        (FRAME.assign(day=pd.date_range("2020-01-01", periods=60)), "'day'.* dates"),
        (FRAME.assign(price=["1,5", "2,25"] * 30), "'price'.* numbers read as text"),
        (FRAME.assign(sex=["Male", "male "] * 30), "'Male' and 'male '"),
    ],
)
def test_unusable_data_are_named(entry, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        entry(data)


def test_declared_categories_may_differ_by_spelling_alone():
    clustering = fit(FRAME.assign(sex=pd.Categorical(["Male", "male "] * 30))).clustering()
    assert clustering.sizes.tolist() == [30, 30]


def test_new_frames_are_matched_by_name_and_may_hold_new_categories():
    posterior, new = fit(FRAME), pd.DataFrame({"sex": ["Other", "Other"], "x": [0.0, 10.0]})
    assert np.isfinite(posterior.log_density(new)).all()
    np.testing.assert_array_equal(posterior.predict(new), posterior.clustering().labels[:2])
    with pytest.raises(ValueError, match="no column 'x'"):
        posterior.log_density(new[["sex"]])


def test_one_gross_row_leaves_a_blob_whole():
    x = np.random.default_rng(0).normal(size=(100, 4))
    x[7] = 1e4
    posterior = fit(x)
    assert np.isfinite(posterior.log_joint).all()
    assert posterior.clustering().sizes.tolist() == [99, 1]


@pytest.mark.parametrize("family", [None, dpfast.DiagonalGaussian(), dpfast.GaussianLocation(), dpfast.Regression(0)])
@pytest.mark.parametrize("x", [VALUES, VALUES.round(), np.maximum(VALUES, 0)], ids=["exact", "rounded", "lump"])
@pytest.mark.parametrize(
    "method", [fit, lambda *model: dpfast.variational(*model, rng=0)], ids=["exact", "variational"]
)
def test_any_density_of_one_column_integrates_to_one(method, x, family):
    angles = (np.arange(20_000) + 0.5) / 20_000 * np.pi - np.pi / 2
    density = np.exp(method(x, family).log_density(5 * np.tan(angles)))
    assert np.pi * np.mean(density * 5 / np.cos(angles) ** 2) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("alpha", [50, 1e-8])
def test_drawn_weights_leave_the_remainder_that_alpha_implies(alpha):
    chain = dpfast.Chain(VALUES, process=dpfast.DirichletProcess(alpha), rng=0)
    chain.warm_up(10)
    remainders = np.array([1 - chain.draw_parameters()["weight"].sum() for _ in range(400)])
    assert remainders.min() > -1e-12
    assert remainders.mean() == pytest.approx(alpha / (alpha + 60), abs=remainders.std() / 4 + 1e-9)


def test_a_density_beyond_the_doubles_points_to_its_logarithm():
    x = 1e-120 * np.random.default_rng(0).normal(size=(40, 3))
    with pytest.raises(ValueError, match="use log_density"):
        fit(x).density(x)


@pytest.mark.parametrize("family", [dpfast.Gaussian, dpfast.DiagonalGaussian])
@pytest.mark.parametrize("name", ["mean", "scale", "resolution"])
def test_a_prior_in_the_wrong_units_is_named(family, name):
    with pytest.raises(ValueError, match=f"{name} is out of scale"):
        fit(1e-100 * VALUES, family(**{name: 1.0}))
