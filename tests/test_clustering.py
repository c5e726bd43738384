"""The estimated clustering, its parameters, and the rest of `Posterior`."""

import pickle

import numpy as np
import pytest

import dpfast
from dpfast import partitions
from dpfast._core.overlaps import Overlaps
from dpfast._results.estimate import estimate, without_strays
from dpfast._results.interval import ends
from dpfast._results.posterior import Posterior
from dpfast.partitions._labels import overlap

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")
GROUPS = np.repeat([0, 1], [60, 40])
APART = np.random.default_rng(0).normal(size=100) + 10 * GROUPS - 5
FIXED = dpfast.Gaussian(mean=0, kappa=0.01, dof=3, scale=1)


@pytest.fixture(scope="module")
def blurred():
    x = np.random.default_rng(2).normal(size=(100, 2)) + 3.2 * GROUPS[:, np.newaxis]
    return x, dpfast.sample(x, draws=150, rng=0)


def test_traffic_intervals_sit_at_the_rates():
    rates = np.array([250, 500, 750])
    counts = np.random.default_rng(0).poisson(rates[::-1].repeat(30))
    clustering = dpfast.sample(counts, rng=0).clustering()
    mean, weight = clustering.parameters["mean"], clustering.parameters["weight"]
    order, errors = np.argsort(mean[:, 0]), np.sqrt(rates / 30)
    assert clustering.sizes.tolist() == [30, 30, 30]
    np.testing.assert_array_less(np.abs(mean[order, 0] - rates), 3 * errors)
    np.testing.assert_allclose((mean.upper - mean.lower)[order, 0], 2 * 1.96 * errors, rtol=0.5)
    assert np.all((weight.lower < 0.3) & (weight.upper > 0.37))


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1, 1e12)])
def test_means_are_in_the_units_of_the_data_and_not_averaged(scale, shift):
    fit = dpfast.sample(APART * scale + shift, draws=150, rng=0)
    clustering = fit.clustering()
    np.testing.assert_array_equal(clustering.labels, GROUPS)
    np.testing.assert_allclose((clustering.parameters["mean"][:, 0] - shift) / scale, [-5, 5], atol=0.4)
    np.testing.assert_allclose(clustering.parameters["weight"], [0.6, 0.4], atol=0.01)
    np.testing.assert_array_equal(fit.predict(np.array([4.0, -6.0]) * scale + shift), [1, 0])


@pytest.mark.parametrize("alpha", [50, 1e-8])
def test_extreme_concentrations(alpha):
    fit = dpfast.sample(APART[::4], FIXED, dpfast.DirichletProcess(alpha), draws=50, chains=1, rng=0)
    assert np.sum(fit.clustering().parameters["weight"]) == pytest.approx(1)
    band = fit.density([-5.0, 5.0])
    assert np.all((band.lower > 0) & (band.lower < band.mean) & (band.mean < band.upper))


def with_partitions(fit, partitions):
    """Return a posterior whose only chain has drawn these partitions, in turn."""
    run = fit._run.copy()
    record = run.records[0]
    for draw in record.partitions:
        state = run.problem.state(partitions[draw % len(partitions)].astype(np.intc), np.random.default_rng(0))
        record.partitions[draw], record.trace.table[draw, 0] = state.labels(), state.n_clusters
        record.snapshots[draw] = state.cluster_sizes(), state.statistics()
    return Posterior(run)


def test_draws_that_split_or_merge_a_cluster_do_not_drag_it():
    fit = dpfast.sample(APART, FIXED, draws=200, chains=1, rng=0)
    clean = with_partitions(fit, [GROUPS]).clustering("vi").parameters
    split, merged = np.where(APART < -5, 2, GROUPS), np.zeros(100)
    clustering = with_partitions(fit, [GROUPS, 1 - GROUPS, split, merged, GROUPS]).clustering("vi")
    np.testing.assert_array_equal(clustering.labels, GROUPS)
    for name, interval in clustering.parameters.items():
        np.testing.assert_allclose([interval.lower, interval.upper], [clean[name].lower, clean[name].upper], rtol=0.05)
    np.testing.assert_allclose(clustering.probabilities[[0, -1]], [[1, 0], [0.2, 0.8]])


def test_intervals_widen_with_doubt_about_the_partition():
    x = np.random.default_rng(0).normal(size=100) + 4 * GROUPS
    fit = dpfast.sample(x, FIXED, draws=300, chains=1, rng=0)
    sure, unsure = (
        with_partitions(fit, [x > cut for cut in cuts]).clustering().parameters["mean"] for cuts in ([2], [0.8, 2, 3.2])
    )
    assert np.all(unsure.upper - unsure.lower > 1.2 * (sure.upper - sure.lower))


def test_numbering_changes_no_answer(blurred):
    x, fit = blurred
    run, rng = fit._run.copy(), np.random.default_rng(0)
    for record in run.records:
        for draw, (sizes, statistics) in record.snapshots.items():
            order = rng.permutation(len(sizes))
            record.snapshots[draw] = sizes[order], statistics[order]
            record.partitions[draw] = np.argsort(order)[record.partitions[draw]].astype(np.int8)
    other = Posterior(run)
    for answer in (
        lambda fit: fit.clustering().labels,
        lambda fit: fit.clustering().probabilities,
        lambda fit: fit.clustering().parameters["covariance"].upper,
        lambda fit: fit.predict_proba(x),
        lambda fit: fit.log_density(x),
        lambda fit: fit.loo().pointwise,
    ):
        np.testing.assert_allclose(answer(other), answer(fit), rtol=1e-9)


@pytest.mark.parametrize("loss", ["vi", "binder"])
def test_summaries_agree_with_each_other(blurred, loss):
    x, fit = blurred
    clustering = fit.clustering(loss)
    assert np.all(np.diff(clustering.sizes) <= 0)
    assert clustering.expected_loss == partitions.expected_loss(clustering.labels, fit.partitions, loss)
    for chances in clustering.probabilities, fit.predict_proba(x, loss):
        assert chances.shape == (100, clustering.n_clusters)
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        assert np.mean(chances.argmax(axis=1) == clustering.labels) > 0.9
    np.testing.assert_array_equal(fit.similarity([3, 70]), fit.similarity()[np.ix_([3, 70], [3, 70])])
    assert fit.credible_ball(0.5, loss).radius < fit.credible_ball(0.95, loss).radius


def test_overlaps_match_a_contingency_table():
    rng = np.random.default_rng(0)
    for k, m in (1, 4), (5, 3), (12, 20):
        labels, draw = (rng.permutation(np.arange(40) % count) for count in (k, m))
        owned, hosted = Overlaps(labels).match(draw.astype(np.int16), m)
        table = overlap(labels, draw)
        np.testing.assert_array_equal(owned, [table.argmax(axis=0), table.max(axis=0)])
        table = table @ np.eye(k)[owned[0]]
        np.testing.assert_array_equal(hosted, [table.argmax(axis=1), table.max(axis=1)])


def test_ends_are_quantiles():
    draws = np.random.default_rng(0).normal(size=(3, 101))
    np.testing.assert_allclose(ends(draws, 0.9), np.quantile(draws, [0.05, 0.95], axis=1, method="weibull"))


def test_an_interval_acts_as_its_means(blurred):
    mean = blurred[1].clustering().parameters["mean"]
    assert mean.shape == mean.lower.shape == (len(mean), 2)
    for same in np.asarray(mean), mean[:], mean + 0, mean.T.T, list(mean), pickle.loads(pickle.dumps(mean)).mean:
        np.testing.assert_array_equal(same, mean.mean)


def test_hyperparameters(blurred):
    fit = blurred[1]
    shapes = {name: draws.shape for name, draws in fit.hyperparameters.items()}
    assert shapes == {"alpha": (4, 150), "kappa": (4, 150), "scale": (4, 150, 2, 2)}
    np.testing.assert_array_equal(fit.hyperparameters["alpha"], fit.alpha)
    assert fit.hyperparameters["kappa"][-1, -1] == fit._run.chains[-1].state.family.get_hyper()[0]
    with pytest.raises(KeyError, match="kappa"):
        fit.hyperparameters["dof"]


def test_extending_a_pickled_posterior_equals_one_run(blurred):
    x, whole = blurred
    fit = pickle.loads(pickle.dumps(dpfast.sample(x, draws=50, rng=0)))
    early, kept = fit.clustering("vi"), fit.partitions
    assert fit.extend(100) is fit
    np.testing.assert_array_equal(fit.partitions, whole.partitions)
    np.testing.assert_array_equal(fit.density(x).lower, whole.density(x).lower)
    assert fit.clustering().expected_loss == whole.clustering().expected_loss
    assert early.expected_loss == partitions.expected_loss(early.labels, kept)
    assert "4 chains of 150 draws" in repr(fit)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_every_answer_on_the_fewest_rows_and_draws(n):
    x = np.random.default_rng(n).normal(size=(n, 2))
    fit = dpfast.sample(x, draws=1, chains=1, rng=0)
    clustering = fit.clustering()
    answers = [clustering.probabilities, *clustering.parameters.values(), fit.predict_proba(x), fit.density(x).upper]
    for answer in [*answers, fit.loo().pointwise, fit.sample_predictive(3, rng=0), fit.impute().data]:
        assert np.isfinite(answer).all()


@pytest.mark.parametrize("with_category", [False, True])
def test_wide_covariances_are_built_on_demand_and_equal_the_plain_ones(with_category, monkeypatch):
    groups = np.arange(12) % 2
    x = np.random.default_rng(0).normal(size=(12, 110)) + 5 * groups[:, np.newaxis]
    data = {f"x{at}": column for at, column in enumerate(x.T)} | {"kind": np.array(["a", "b"])[groups]}
    posterior = dpfast.sample(data if with_category else x, draws=30, chains=1, rng=0)
    monkeypatch.setattr("dpfast._results.parameters.MOST_DRAWS", 79)
    parameters = posterior.clustering().parameters
    assert "covariance" in parameters and "covariance" not in parameters.small
    assert "mean[" in str(posterior.summary())
    with monkeypatch.context() as patch:
        patch.setattr("dpfast._results.parameters.MAX_CELLS", 100)
        with pytest.raises(ValueError, match="DiagonalGaussian"):
            parameters["covariance"]

    monkeypatch.delattr("dpfast.families._gaussian.GaussianModel.factored_parameters")
    del posterior.clustering().parameters
    plain = posterior.clustering().parameters.small["covariance"]
    for part in "mean", "lower", "upper":
        np.testing.assert_allclose(getattr(parameters["covariance"], part), getattr(plain, part), atol=1e-9)


def test_rows_between_large_clusters_do_not_become_clusters():
    rng = np.random.default_rng(0)
    draws = np.tile(np.append(np.repeat([0, 1, 2], 500), [3, 0]), (20, 1))
    draws[:, -1] = rng.choice(3, 20, p=[0.3, 0.4, 0.3])
    searched = dpfast.partitions.point_estimate(draws)
    assert np.bincount(searched).tolist() == [500, 500, 500, 1, 1]
    cleaned = without_strays(searched, draws)
    assert np.bincount(cleaned).tolist() == [501, 500, 500, 1]  # the outlier stays apart
    assert cleaned[-1] == cleaned[500 * np.bincount(draws[:, -1]).argmax()]


def test_a_sample_of_very_many_rows_gives_the_whole_estimate(monkeypatch):
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2, 3], [20_000, 12_000, 8000, 2])
    noisy = [np.where((rng.random(len(truth)) < 0.05) & (truth < 3), (truth + 1) % 3, truth) for _ in range(20)]
    monkeypatch.setattr("dpfast._results.estimate.SEARCHED_ROWS", 2000)
    np.testing.assert_array_equal(estimate([rng.permutation(4).astype("i1")[draw] for draw in noisy], "vi"), truth)
