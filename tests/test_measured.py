"""Columns as they were recorded: what the user states with `Measured`, and what the defaults find."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dpfast
from dpfast import Measured
from dpfast._core import mixture
from dpfast._data.table import as_table

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")

_rng = np.random.default_rng(0)
N = 200
U = _rng.normal(size=N)
Z = 0.8 * U + 0.6 * _rng.normal(size=N)
LEVELS = ["never", "seldom", "often", "always"]
FAMILIES = {
    "full": dpfast.Gaussian,
    "student": dpfast.StudentT,
    "diagonal": dpfast.DiagonalGaussian,
    "location": dpfast.GaussianLocation,
    "regression": lambda **options: dpfast.Regression("y", **options),
}
each_family = pytest.mark.parametrize("make", FAMILIES.values(), ids=FAMILIES)


def fit(data, family=None, **options):
    return dpfast.sample(data, family, **{"chains": 1, "draws": 60, "warmup": 20, "rng": 0} | options)


def blobs(r, count, size):
    return r.normal(size=(count * size, 2)) + 6 * np.repeat(np.eye(3, 2)[:count], size, axis=0)


@each_family
def test_the_probabilities_of_a_count_sum_to_one_and_match_its_cdf_and_its_draws(make):
    counts = np.clip(np.round(np.exp(1 + 0.7 * Z) - 1), 0, 9)
    posterior = fit({"y": counts, "u": U}, make(measured={"y": Measured("count", bounds=(0, 9))}))
    masses = posterior.density(np.arange(-1, 11), columns="y", given={"u": 0.5}).mean
    assert masses[0] == masses[-1] == 0 and masses.sum() == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(posterior.cdf(np.arange(-1, 11), "y", given={"u": 0.5}).mean, masses.cumsum(), atol=0.02)
    new = posterior.sample_predictive(4000, rng=0)["y"]
    assert set(new) == set(range(10)) and new.mean() == pytest.approx(counts.mean(), abs=0.3)
    predictive = np.exp(posterior.log_density({"y": np.arange(10), "u": np.full(10, 0.5)}))
    np.testing.assert_allclose(predictive / predictive.sum(), masses[1:-1], atol=0.02)


@pytest.mark.parametrize(
    ("measured", "values", "grid"),
    [
        (Measured("positive"), np.exp(Z / 2), np.geomspace(1e-3, 200, 2000)),
        (Measured(bounds=(2, 5)), 2 + 3 * stats.logistic.cdf(Z), np.linspace(2, 5, 2000)),
        (Measured(bounds=(None, 1)), 1 - np.exp(Z / 2), 1 - np.geomspace(200, 1e-3, 2000)),
    ],
)
def test_a_mapped_column_keeps_to_its_support(measured, values, grid):
    posterior = fit(np.append(values, np.nan), dpfast.Gaussian(measured={0: measured}))
    assert np.trapezoid(np.exp(posterior.log_density(grid)), grid) == pytest.approx(1, abs=0.005)
    (low, high), new = measured.support, posterior.sample_predictive(4000, rng=0)
    assert low < new.min() and new.max() < high and stats.ks_2samp(new, values).pvalue > 0.05
    assert posterior.log_density([low - 1 if low > -np.inf else high + 1])[0] == -np.inf
    assert posterior.quantile(0.5, 0).mean == pytest.approx(np.median(values), abs=0.1)
    assert posterior.impute().data[-1] == pytest.approx(values.mean(), abs=0.15)


def test_values_on_a_bound_keep_their_share():
    shares = np.clip(0.5 + 0.4 * Z, 0, 1)
    new = fit(shares, dpfast.Gaussian(measured={0: Measured(bounds=(0, 1))})).sample_predictive(4000, rng=0)
    assert [np.mean(new == end) for end in (0, 1)] == pytest.approx(
        [np.mean(shares == end) for end in (0, 1)], abs=0.04
    )


@each_family
def test_censoring_is_undone(make):
    time, limit = np.exp(Z), np.exp(np.random.default_rng(1).normal(size=N))
    data = pd.DataFrame({"y": np.minimum(time, limit), "u": U, "lost": time > limit})
    posterior = fit(data, make(measured={"y": Measured("positive", right_censored="lost")}))
    assert posterior.cdf(1.0, "y", given={"u": 0.0}).mean == pytest.approx(0.5, abs=0.1) and np.mean(data.y < 1) > 0.7
    # A censored cell's density is its probability of being exceeded.
    row = pd.DataFrame({"y": [1e-30, 1.0], "u": 0.0, "lost": True})
    beyond = np.exp(np.diff(posterior.log_density(row)))
    assert beyond == pytest.approx(1 - posterior.cdf(1.0, "y", given={"u": 0.0}).mean, abs=0.02)
    assert posterior.predict_response({"u": [0.0]}, column="y").lower[0] > 0
    assert np.array_equal(posterior.log_density(data[["y", "u"]]), posterior.log_density(data.assign(lost=False)))
    assert not posterior.sample_predictive(50, rng=0)["lost"].any()
    assert "y (positive, right-censored by 'lost')" in str(posterior.summary())


def test_errors_are_taken_out_of_the_spread_and_put_back_in_new_rows():
    r = np.random.default_rng(2)
    errors = r.uniform(0, 2, 1000)
    data = {"y": r.normal(size=1000) + errors * r.normal(size=1000), "e": errors}
    posterior = fit(data, dpfast.Gaussian(measured={"y": Measured(error="e")}))
    grid = np.linspace(-6, 6, 7)
    for error in 0.0, 2.0:
        expected = stats.norm(0, np.hypot(1, error))
        density = np.exp(posterior.log_density({"y": grid, "e": np.full(7, error)}))
        np.testing.assert_allclose(density, expected.pdf(grid), atol=0.04)
        assert posterior.cdf(1.0, "y", given={"e": error}).mean == pytest.approx(expected.cdf(1), abs=0.04)
    assert stats.ks_2samp(posterior.sample_predictive(4000, rng=0)["y"], data["y"]).pvalue > 0.05


def test_inexact_cells_are_integrated_out_given_the_exact_ones():
    data = {"a": Z, "b": U, "c": np.roll(U, 1) + Z, "e": np.ones(N), "low": U < -1}
    family = dpfast.Gaussian(measured={"a": Measured(error="e"), "b": Measured(left_censored="low")})
    posterior = fit(data, family, draws=4)
    model, atom = posterior.family, posterior._mixtures.draw(np.zeros(1, np.intp), np.random.default_rng(0))
    row = as_table({"a": [0.3], "b": [-0.4], "c": [1.0], "e": [0.7], "low": [True]})
    score = mixture.log_scores(model.kernel(model.encode(row)), atom, True)[0, 0] + model.log_jacobian(row)[0]
    mean, covariance = (part[0] for part in model.parameters(atom).values())
    grid, law = np.linspace(-12, -0.4, 20_001), stats.multivariate_normal(mean, covariance + np.diag([0.49, 0, 0]))
    expected = np.trapezoid(law.pdf(np.column_stack(np.broadcast_arrays(0.3, grid, 1.0))), grid)
    assert score == pytest.approx(np.log(expected), abs=1e-5)


def test_an_ordered_categorical_is_ordinal():
    codes = np.searchsorted([-1, 0.2, 0.6], Z)
    data = pd.DataFrame({"u": U, "item": pd.Categorical.from_codes(np.where(U > 1.8, -1, codes), LEVELS, ordered=True)})
    posterior = fit(data)
    new = posterior.sample_predictive(4000, rng=0)
    assert posterior.clustering().n_clusters == 1 and new["item"].dtype == data["item"].dtype
    assert stats.spearmanr(new["u"], new["item"].cat.codes)[0] == pytest.approx(stats.spearmanr(U, codes)[0], abs=0.08)
    assert set(posterior.impute().data["item"][U > 1.8]) == {"always"}
    assert posterior.impute(pd.DataFrame({"u": [np.nan], "item": ["never"]})).mean["u"][0] == pytest.approx(
        -1.2, abs=0.3
    )
    assert posterior.density(LEVELS, columns="item").mean.sum() == pytest.approx(1, abs=1e-3)
    assert np.isfinite(posterior.log_density({"u": [0.0], "item": ["unheard of"]})).all()


def test_a_stated_resolution_is_on_the_recorded_scale():
    days = np.ceil(5 * np.exp(Z / 2))
    posterior = fit(days, dpfast.Gaussian(resolution=1, measured={0: Measured("positive")}))
    assert np.exp(posterior.log_density(np.arange(1, 400))).sum() == pytest.approx(1, abs=0.01)


UNEVEN = {
    "heaped": lambda x, r: np.where(r.random(len(x)) < 0.4, 5 * np.round(x / 5), np.round(x)),
    "two units": lambda x, r: np.where(r.random(len(x)) < 0.5, 2.54 * np.round(x / 2.54), x.round(1)),
    "logged counts": lambda x, r: np.log1p(r.poisson(8, len(x))),
}


@pytest.mark.parametrize("record", UNEVEN.values(), ids=UNEVEN)
def test_uneven_ties_form_no_components(record):
    r = np.random.default_rng(3)
    x = record(r.normal(70, 8, 1500), r)
    assert fit(x).n_clusters.mean() < 8 < fit(x, dpfast.Gaussian(resolution=1e-3)).n_clusters.mean()


def test_evenly_spaced_groups_are_not_heaps():
    x = np.round(0.7 * np.random.default_rng(0).normal(size=3000) + 5 * (np.arange(3000) % 6))
    assert dpfast.Chain(x).family.resolution == [1]


def test_heaps_too_small_to_become_components_are_left_alone():
    r = np.random.default_rng(0)
    x = UNEVEN["heaped"](r.normal(70, 8, 1000), r)
    assert dpfast.Chain(x).family.resolution == [5]
    assert dpfast.Chain(np.c_[x, r.normal(size=(1000, 40))], init="one").family.resolution[0] == 1


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_lump_at_a_limit_stays_in_new_rows(share):
    r = np.random.default_rng(0)
    x = np.maximum(r.normal(-stats.norm.ppf(share), size=1000), 0)
    posterior = fit(x)
    new = posterior.sample_predictive(10_000, rng=0)
    assert new.min() == 0 and np.mean(new == 0) == pytest.approx(np.mean(x == 0), abs=0.03)
    assert posterior.cdf([-1e-9, 0], 0).mean == pytest.approx([0, np.mean(x == 0)], abs=0.03)


IDLE = {
    "round-off": (0.1 * np.arange(400) + 0.3) - 0.1 * np.arange(400),
    "years": np.random.default_rng(1).integers(2019, 2022, 400),
    "dummies": np.eye(4)[np.random.default_rng(1).integers(4, size=400)],
    "dummies without the first": np.eye(4)[np.random.default_rng(1).integers(4, size=400), 1:],
}


@pytest.mark.parametrize("columns", IDLE.values(), ids=IDLE)
def test_columns_that_say_nothing_cut_no_group(columns):
    posterior = fit(np.c_[blobs(np.random.default_rng(0), 2, 200), columns])
    assert list(posterior.components().sizes[:2]) == pytest.approx([200, 200], abs=5)
    new = posterior.sample_predictive(200, rng=0)[:, 2:]
    assert set(new.sum(axis=1).round(9)) <= set(columns.reshape(400, -1).sum(axis=1).round(9))


def test_dummies_are_one_category():
    data = pd.get_dummies(pd.DataFrame({"u": U, "kind": np.array(list("abc"))[np.searchsorted([-0.5, 0.5], U)]}))
    posterior, flags = fit(data), ["kind_a", "kind_b", "kind_c"]
    assert posterior.density(np.eye(3), columns=flags).mean.sum() == pytest.approx(1, abs=0.01)
    assert (posterior.sample_predictive(100, rng=0).dtypes == data.dtypes).all()
    holed = pd.DataFrame({"u": [2.0, -2.0], "kind_a": [np.nan, 0], "kind_b": np.nan, "kind_c": [np.nan, 0]})
    assert posterior.impute(holed).data[flags].astype(int).to_numpy().tolist() == [[0, 0, 1], [0, 1, 0]]
    with pytest.raises(ValueError, match="row 1 has only some of the dummies"):
        posterior.log_density(holed)


def test_rare_flags_that_never_meet_by_chance_are_not_dummies():
    assert not dpfast.Chain(np.random.default_rng(0).random((100, 40)) < 0.03).family.column_notes


GOOD = {"y": [1.0, 2.0, 3.0, 4.5], "e": [0.1, 0.2, 0.1, 0.3], "c": [False, True, False, False]}
REFUSED = [
    (Measured(error="e"), {"e": [0.1, 0.2, -1, 0.3]}, "column 'e', row 2 is -1, but an error must not be negative"),
    (Measured(error="e"), {"e": [0.1, np.nan, 1, 0.3]}, "column 'e', row 1 is missing"),
    (Measured("positive"), {"y": [1, 2, 3, -4]}, "column 'y', row 3 is -4, but the column is positive"),
    (Measured(bounds=(0, 4)), {}, "column 'y', row 3 is 4.5, but the column is from 0 to 4"),
    (Measured("count"), {}, "column 'y', row 3 is 4.5, but the column is a count"),
    (
        Measured(right_censored="c"),
        {"c": [0, 1, 2, 1]},
        "column 'c', row 2 is 2, but a censoring column must be Boolean",
    ),
    (
        Measured(left_censored="c"),
        {"c": list("nyny")},
        "column 'c', row 0 is n, but a censoring column must be Boolean",
    ),
    (Measured(left_censored="c", right_censored="c"), {}, "column 'y', row 1 is 2, and is censored on both sides"),
    (Measured(error="sd"), {}, "no column 'sd'"),
    (Measured(error="y"), {}, "holds errors or censoring flags"),
    (Measured("ordinal"), {"y": list("abab")}, "holds text, whose order is not known"),
]


@pytest.mark.parametrize(("measured", "changes", "message"), REFUSED)
def test_bad_cells_are_named(measured, changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dpfast.Chain(GOOD | changes, dpfast.Gaussian(measured={"y": measured}))


@pytest.mark.parametrize(
    "changes",
    [{"kind": "log"}, {"bounds": (1, 1)}, {"bounds": (-1, 3)}, {"bounds": 3}, {"bounds": (0, 2.5)}, {"error": "e"}],
)
def test_bad_arguments_are_named(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        replace(Measured("count"), **changes)


def test_a_block_is_handed_its_errors_and_flags():
    data = {"y": np.exp(Z), "lost": U > 1, "kind": np.where(U > 0, "a", "b")}
    family = dpfast.Gaussian(measured={"y": Measured("positive", right_censored="lost")})
    posterior = fit(data, dpfast.Columns({"y": family, "kind": dpfast.Categorical()}))
    medians = posterior.quantile(0.5, "y", given={"kind": ["b", "a"]}).mean
    assert 0 < medians[0] < 1 < medians[1]
