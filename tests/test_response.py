"""Predictions of a regression's response."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import dpfast


@pytest.fixture(scope="module")
def lines():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 100))
    y = np.where(rng.random(100) < 0.6, 50 + 3 * a, 60 - 2 * a) + b + 0.4 * rng.normal(size=100)
    frame = pd.DataFrame({"a": 1000 * a, "y": y, "b": b})
    return frame, dpfast.sample(frame, dpfast.Regression("y"), draws=300, chains=2, rng=0)


@pytest.mark.parametrize("row", [{"a": 0.0, "b": 1.0}, {"a": 2000.0, "b": -1.0}, {"a": np.nan, "b": 0.0}])
def test_the_prediction_summarises_the_density_of_the_response(lines, row):
    fit, grid = lines[1], np.linspace(0, 110, 1101)
    density = np.exp(fit.log_density(pd.DataFrame({**row, "y": grid})))
    prediction = fit.predict_response(pd.DataFrame([row]), level=0.9)
    assert prediction.mean[0] == pytest.approx(np.average(grid, weights=density), abs=0.1)
    masses = np.interp(
        [prediction.lower[0], prediction.upper[0]], grid[1:], integrate.cumulative_trapezoid(density, grid)
    )
    np.testing.assert_allclose(masses, [0.05, 0.95], atol=0.008)


def test_the_response_and_the_other_rows_play_no_part(lines):
    frame, fit = lines
    whole = fit.predict_response(frame).upper
    for x in frame[["b", "a"]], frame[["a", "b"]].to_numpy(), frame.assign(y=0.0):
        np.testing.assert_allclose(fit.predict_response(x).upper, whole, rtol=1e-9)
    np.testing.assert_allclose(fit.predict_response(frame[7:8]).upper, whole[7:8], rtol=1e-9)


def test_other_families_have_no_response():
    with pytest.raises(TypeError, match="Regression"):
        dpfast.sample([0.1, 0.5, 2.0], draws=2, chains=1, rng=0).predict_response([1.0])


def test_modelled_covariates_choose_the_line():
    rng = np.random.default_rng(0)
    u = rng.normal(size=160) + np.repeat([-5, 5], 80)
    family = dpfast.Columns({"u": dpfast.Gaussian(), ("u", "y"): dpfast.Regression("y")})
    fit = dpfast.sample({"u": u, "y": np.abs(u) + 0.1 * rng.normal(size=160)}, family, draws=100, chains=1, rng=0)
    prediction = fit.predict_response({"u": [-6.0, 4.0]})
    np.testing.assert_allclose([prediction.lower, prediction.upper], [[5.8, 3.8], [6.2, 4.2]], atol=0.1)
