"""`weights`, and the repeated rows that count as weights."""

import numpy as np
import pandas as pd
import pytest
from fixtures.own import Waiting
from runs import assert_same, awkward, quick, two_groups
from scipy import stats

import dpfast

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")

WEIGHTS = np.random.default_rng(0).gamma(2, size=60)


def answers(result):
    parameters = result.clustering().parameters
    band = result.density(two_groups(4))
    return np.concatenate([band.mean, band.upper, parameters["weight"].lower, parameters["mean"].upper.ravel()])


@pytest.mark.parametrize("fit", [quick, lambda data, **options: dpfast.variational(data, rng=0, **options)])
def test_equal_weights_and_their_scale_change_nothing(fit):
    np.testing.assert_array_equal(answers(fit(awkward())), answers(fit(awkward(), weights=np.full(60, 7.3))))
    weighted = answers(fit(awkward(), weights=WEIGHTS))
    for scale in 2.0**-900, 2.0**900:
        np.testing.assert_allclose(answers(fit(awkward(), weights=scale * WEIGHTS)), weighted, rtol=1e-9)


def test_weights_change_no_draw_and_may_be_a_column():
    frame = pd.DataFrame(awkward(), columns=["a", "b"])
    named = quick(frame.assign(w=WEIGHTS), weights="w")
    assert_same(quick(frame), named)
    np.testing.assert_array_equal(answers(named), answers(quick(frame, weights=WEIGHTS)))
    assert list(named.sample_predictive(2)) == ["a", "b"]


def test_the_predictive_is_that_of_the_weighted_statistics():
    counts, (shape, rate) = np.random.default_rng(1).poisson(4, 60), (2.0, 0.5)
    posterior = quick(counts, dpfast.Poisson(shape=shape, rate=rate), dpfast.FiniteDirichlet(1, 1.0), weights=WEIGHTS)
    scaled = WEIGHTS * WEIGHTS.sum() / (WEIGHTS @ WEIGHTS)
    exact = stats.nbinom(shape + scaled @ counts, 1 - 1 / (1 + rate + scaled.sum()))
    np.testing.assert_allclose(posterior.log_density(np.arange(12)), exact.logpmf(np.arange(12)), rtol=1e-9)


@pytest.mark.parametrize("fit", [quick, dpfast.variational])
@pytest.mark.parametrize("read", [np.asarray, np.round])
def test_an_over_sampled_group_is_found_and_given_its_share(fit, read):
    x, is_rare = read(two_groups(600)), np.arange(600) % 2 == 1
    weights = np.where(is_rare, 0.01, np.exp(x[:, 0] / 2))
    clustering = fit(x, weights=weights, rng=0).clustering()
    rare, common = clustering.labels[1], clustering.labels[0]
    assert clustering.sizes.tolist() == [300, 300]
    weight, mean = clustering.parameters["weight"], clustering.parameters["mean"]
    assert weight.mean[rare] == pytest.approx(weights[is_rare].sum() / weights.sum(), rel=0.05)
    assert mean.mean[common, 0] == pytest.approx(np.average(x[~is_rare, 0], weights=weights[~is_rare]), abs=0.07)
    assert mean.upper[rare, 0] - mean.lower[rare, 0] == pytest.approx(2 * 1.96 / np.sqrt(300), rel=0.25)


FLAG = np.arange(400) % 4 == 0  # a quarter of the sample, and nine tenths of the population
NOISE = np.random.default_rng(2).normal(size=(400, 6))
COUNTS = np.random.default_rng(2).poisson(4, (400, 2))


@pytest.mark.parametrize(
    ("column", "family"),
    [
        (FLAG, None),
        (FLAG * 1.0, dpfast.Binomial()),
        (NOISE[:, 2] + FLAG, dpfast.Gaussian()),
        (NOISE[:, 2] + FLAG, dpfast.DiagonalGaussian()),
        (COUNTS[:, 0] + FLAG * COUNTS[:, 1] // 2, dpfast.Poisson()),
        (COUNTS[:, 0] + FLAG * COUNTS[:, 1] // 2, dpfast.NegativeBinomial()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_column_that_is_alike_in_all_clusters_is_weighted_too(column, family):
    weights, x = np.where(FLAG, 27, 1), NOISE[:, 0] + 8 * (np.arange(400) // 4 % 2)
    family = family and dpfast.Columns({"x": dpfast.Gaussian(), "y": family})
    posterior = quick({"x": x, "y": column}, family, weights=weights, warmup=None)
    mean, expected = np.mean(posterior.sample_predictive(8000, rng=0)["y"]), np.average(column, weights=weights)
    assert abs(mean - expected) < 0.15 * abs(np.mean(column) - expected)


@pytest.mark.parametrize("fit", [quick, dpfast.variational])
def test_new_rows_take_the_populations_covariates(fit):
    data = {"x": NOISE[:, 0] + 3 * FLAG, "y": NOISE[:, 1]}
    data = {name: np.append(values, values[1:4]) for name, values in data.items()}  # with copies
    weights = np.append(np.where(FLAG, 27, 1), [1, 1, 1])
    new = fit(data, dpfast.Regression("y"), weights=weights, rng=0).sample_predictive(4000, rng=0)
    assert new["x"].mean() == pytest.approx(np.average(data["x"], weights=weights), abs=0.1)


def test_a_group_of_several_components_pools_them_by_weight():
    x, weights = two_groups(200), np.tile([1.0, 9.0], 100)
    mean = quick(x, weights=weights).clustering(k=1).parameters["mean"].mean[0]
    np.testing.assert_allclose(mean, np.average(x, axis=0, weights=weights), atol=0.1)


@pytest.mark.parametrize("process", [None, dpfast.PitmanYor(1.0, 0.3), dpfast.MixtureOfFinite()])
def test_rows_of_no_weight_are_labelled_and_count_for_nothing(process):
    x, weights = two_groups(200), np.arange(200) % 2 == 0
    posterior = quick(x, None, process, weights=weights)
    clustering = posterior.clustering()
    assert clustering.sizes[:2].sum() > 190 and clustering.parameters["weight"].mean[clustering.labels[1]] < 0.02
    assert np.mean(posterior.sample_predictive(2000, rng=0)[:, 0] > 4) < 0.04


def test_a_chain_draws_the_populations_parameters():
    chain = dpfast.Chain(two_groups(400), weights=np.tile([9.0, 1.0], 200), rng=0)
    chain.warm_up()
    drawn = chain.draw_parameters()
    assert drawn["weight"][drawn["mean"][:, 0] < 4].sum() == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("w", "weights column 'w', row 2 is -1: "),
        ([1, np.nan, 1], "weights, row 1 is missing"),
        ([1, 1, np.inf], "weights, row 2 is infinite"),
        ([1, "heavy", 1], "weights, row 1 is heavy"),
        ([0, 0, 0], "weights are all zero"),
        ([1, 2], "weights has 2 values, and data 3 rows"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        dpfast.sample({"x": [0.1, 0.5, 2.0], "w": [1, 2, -1]}, weights=weights)


def test_a_custom_family_is_refused():
    with pytest.raises(ValueError, match="weights needs a conjugate family"):
        dpfast.sample(WEIGHTS, Waiting(3.0), weights=WEIGHTS)


@pytest.mark.parametrize("most", [2, 10])
def test_repeated_rows_are_the_distinct_ones_with_weights(most, tmp_path):
    x, rng = two_groups(200), np.random.default_rng(0)
    x[3, 0] = np.nan
    times = np.where(rng.random(200) < most / 40, most, 1)
    times[3] = 1
    source = np.concatenate([np.arange(200), rng.permutation(np.repeat(np.arange(200), times - 1))])
    weighted = quick(x, weights=times)
    quick(x[source], draws=5, checkpoint=tmp_path / "run.npz")
    for repeated in quick(x[source], checkpoint=tmp_path / "run.npz"), dpfast.load(tmp_path / "run.npz"):
        np.testing.assert_array_equal(repeated.partitions, weighted.partitions[..., source])
        np.testing.assert_allclose(repeated.log_density(x), weighted.log_density(x))
        for loss in None, "vi":
            labels = repeated.clustering(loss).labels
            assert np.array_equal(labels, labels[source]) and len(repeated.clustering(loss).parameters["mean"]) == 2
        assert repeated.impute().data.shape == x[source].shape
        np.testing.assert_allclose(repeated.loo().pointwise, weighted.loo().pointwise[source])
        assert "200 rows are distinct" in str(repeated.summary())
    assert dpfast.variational(x[source], init=repeated, rng=0).clustering().sizes.sum() == len(source)


def test_rounded_rows_can_be_copies_too():
    x = np.repeat(two_groups(300).round(1), np.random.default_rng(0).integers(1, 11, 300), axis=0)
    assert quick(x).n_clusters.mean() < 5


def test_one_chance_tie_is_not_a_copy():
    x = two_groups(300).round(2)
    x[7] = x[100]
    assert quick(x, draws=1, chains=1, warmup=0)._run.problem.copies is None


def test_a_few_wide_rows_can_be_copies_too():
    rng = np.random.default_rng(0)
    x, times = rng.random((9, 30)), rng.integers(1, 5, 9)
    np.testing.assert_array_equal(quick(x).log_joint, quick(np.repeat(x, times, axis=0)).log_joint)


@pytest.mark.parametrize(
    "tied",
    [
        lambda x: x.round(1),
        lambda x: (x[:, [0, 1, 1, 0]] + np.random.default_rng(0).normal(size=(len(x), 4))).round(),
        lambda x: np.where(np.arange(len(x))[:, np.newaxis] % 4, (2 * x).round() / 2, x.round(2)),
        lambda x: x[:, :1].round(1) ** [1, 2],
        lambda x: x * (x[:, :1] > 4),
        lambda x: x[np.arange(len(x)) % 5],
    ],
    ids=["rounded", "coarse", "heaped", "one-column-and-its-square", "lump-of-zeros", "five-points"],
)
def test_rows_that_merely_tie_are_not_copies(tied):
    x = tied(two_groups(1000))
    assert len(np.unique(x, axis=0)) < len(x)
    assert quick(x, draws=1, chains=1, warmup=0)._run.problem.copies is None
