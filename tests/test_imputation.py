"""Filling in missing values."""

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
