"""Filling in missing values."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dpfast

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")


def holed(n, seed):
    """Two groups, in each of which the second column is the first plus noise of deviation 0.3."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=n)
    first = rng.normal(size=n) + 12 * groups
    expected = first - 20 * groups
    x = np.column_stack([first, expected + 0.3 * rng.normal(size=n)])
    truth, holes = x[:, 1].copy(), rng.random(n) < 0.3
    x[holes, 1] = np.nan
    return x, holes, truth[holes], expected[holes]


@pytest.mark.parametrize("is_new", [False, True])
def test_holes_get_their_conditional_distribution(is_new):
    fit = dpfast.sample(holed(1000, 0)[0], draws=150, chains=1, rng=0)
    x, holes, truth, expected = holed(1000, int(is_new))
    result = fit.impute(x if is_new else None, level=0.9)
    np.testing.assert_array_equal(result.missing, np.isnan(x))
    for filled in result.data, result.mean, result.lower, result.upper:
        np.testing.assert_array_equal(filled[~result.missing], x[~result.missing])
    assert np.abs(result.data[holes, 1] - expected).mean() < 0.05
    covered = (result.lower[holes, 1] < truth) & (truth < result.upper[holes, 1])
    assert abs(covered.mean() - 0.9) < 4 * np.sqrt(0.09 / len(truth))


@pytest.mark.parametrize(
    "contain",
    [
        lambda x: pd.DataFrame(x, columns=["a", "b"], index=np.arange(len(x))[::-1] * 2),
        lambda x: pd.DataFrame(x, index=[f"row {i}" for i in range(len(x))]),
        lambda x: pl.DataFrame(x, schema=["a", "b"], nan_to_null=True),
        lambda x: pd.Series(x[:, 1], name="b"),
        lambda x: x[:, 1],
    ],
)
def test_results_come_in_the_container_of_the_data(contain, tmp_path):
    data = contain(holed(40, 0)[0])
    dpfast.sample(data, draws=20, chains=1, rng=0).save(tmp_path / "run.npz")
    fit = dpfast.load(tmp_path / "run.npz")
    for result in fit.impute().data, fit.impute(data).data, fit.sample_predictive(40, rng=0):
        assert type(result) is type(data)
        assert result.shape == data.shape
        assert list(getattr(result, "columns", [])) == list(getattr(data, "columns", []))
        assert np.isfinite(np.asarray(result)).all()
    if hasattr(data, "index"):
        assert fit.impute().data.index.equals(data.index)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    groups = np.arange(200) % 2
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=200) + 10 * groups,
            "colour": np.where((rng.random(200) < 0.9) == groups, "red", "blue"),
            "visits": rng.poisson(3 + 30 * groups).astype(float),
        }
    )
    frame.loc[:3, "colour"] = None
    frame.loc[2:5, "visits"] = np.nan
    family = dpfast.Columns({"size": dpfast.Gaussian(), "colour": dpfast.Categorical(), "visits": dpfast.Poisson()})
    return frame, dpfast.sample(frame, family, draws=200, chains=1, rng=0)


@pytest.mark.parametrize("is_new", [False, True])
def test_categories_and_counts(mixed, is_new):
    frame, fit = mixed
    result = fit.impute(frame if is_new else None)
    pd.testing.assert_frame_equal(result.data[6:], frame[6:])
    assert list(result.data["colour"][:4]) == ["blue", "red", "blue", "red"]
    np.testing.assert_allclose(result.probabilities["colour"]["red"], [0.1, 0.9, 0.1, 0.9], atol=0.1)
    np.testing.assert_allclose(result.mean["visits"][2:6], [3, 33, 3, 33], rtol=0.2)
    np.testing.assert_array_equal(result.data["visits"], result.mean["visits"].round())


def test_an_unseen_category_is_left_alone(mixed):
    frame, fit = mixed
    new = frame[2:6].assign(colour=["green", None, "green", "red"])
    assert list(fit.impute(new).data["colour"]) == ["green", "red", "green", "red"]
    assert np.isfinite(fit.log_density(new)).all()


def test_marginals_of_mixed_columns(mixed):
    frame, fit = mixed
    for columns in ["size"], ["colour"], ["visits", "size"]:
        holes = {name: np.nan for name in frame if name not in columns}
        exact = np.exp(fit.log_density(frame[:9].assign(**holes)))
        np.testing.assert_allclose(fit.density(frame[:9], columns=columns).mean, exact, rtol=1e-9)


@pytest.mark.parametrize("is_new", [False, True])
def test_probabilities_list_every_category_in_order(is_new):
    grades = pd.CategoricalDtype(["low", "mid", "unused", "high"], ordered=True)
    frame = pd.DataFrame({"x": np.repeat([0.0, 20, 40], 30), "grade": np.repeat(["low", "mid", "high"], 30)})
    frame = frame.astype({"grade": grades}).assign(x=frame["x"] + np.random.default_rng(0).normal(size=90))
    frame.loc[[0, 40, 80], "grade"] = None
    fit = dpfast.sample(frame, draws=50, chains=1, rng=0)
    result = fit.impute(frame if is_new else None)
    assert list(result.probabilities["grade"]) == ["low", "mid", "high"]
    chances = np.array(list(result.probabilities["grade"].values()))
    np.testing.assert_allclose(chances.sum(axis=0), 1)
    assert chances.argmax(axis=0).tolist() == [0, 1, 2]
    assert list(result.data["grade"][[0, 40, 80]]) == ["low", "mid", "high"] and result.data["grade"].dtype == grades


def test_memory_does_not_grow_as_holes_times_categories():
    rng, n_rows, n_categories = np.random.default_rng(0), 30_000, 5000
    code = pd.Categorical(np.where(rng.random(n_rows) < 0.5, np.nan, rng.integers(n_categories, size=n_rows)))
    fit = dpfast.sample({"x": rng.normal(size=n_rows), "code": code}, draws=10, warmup=10, chains=1, rng=0)
    tracemalloc.start()
    result = fit.impute()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not result.data["code"].isna().any()
    assert peak < 8 * code.isna().sum() * len(code.categories) / 4


def test_the_mean_of_booleans_is_a_chance_and_the_filled_value_a_boolean():
    frame = pl.DataFrame({"flag": [True, True, True, False, None] * 10})
    result = dpfast.sample(frame, dpfast.Binomial(), draws=20, chains=1, rng=0).impute(frame)
    assert result.data["flag"].dtype == pl.Boolean and result.data["flag"][4] is True
    assert 0.5 < result.mean["flag"][4] < 1


def test_numbered_categories_stay_numbers():
    x = np.array([[1, 5], [1, 5], [2, np.nan], [2, 7.0], [2, 7]])
    fit = dpfast.sample(x, dpfast.Categorical(), draws=20, chains=1, rng=0)
    for result in fit.impute().data, fit.impute(x).data, fit.sample_predictive(5, rng=0):
        assert result.dtype.kind in "if"
        assert np.isin(result[:, 1], [5, 7]).all()
