"""StudentT: exact on many rows, its densities against SciPy's, and heavy-tailed data under its defaults."""

import pickle

import numpy as np
import pytest
from cases.student import PLANE, log_marginal_given
from enumeration import LIMIT
from many_rows import Copies, worst_score
from scipy import integrate, special, stats
from test_many_rows import FIXED, few_rows_count_as_many, run  # noqa: F401

import dpfast
from dpfast import StudentT, priors
from dpfast._core import mixture, stack


def fit(x, family=None, **options):
    return dpfast.sample(x, family or StudentT(), **{"chains": 1, "draws": 200, "rng": 0} | options)


def copies(df, gap=3.0, kappa=0.5, dof=30.0, scale=30.0):
    """Sum over a grid of means and variances, with no latent weights."""
    variance = np.exp(np.linspace(-4, 2, 90))[:, np.newaxis]
    mean = np.linspace(-8, 8, 321)
    log_prior = stats.invgamma.logpdf(variance, dof / 2, scale=scale / 2) + np.log(variance)
    log_prior = special.log_softmax((log_prior + stats.norm.logpdf(mean, 0, np.sqrt(variance / kappa))).ravel())
    first, second = (stats.t.logpdf(x, df, mean, np.sqrt(variance)).ravel() for x in (0, gap))

    def log_marginal(a, b):
        return np.log(np.exp(a * first + log_prior) @ np.exp(b.T * second).T)

    return Copies([0, gap], (24, 16), StudentT(mean=0, kappa=kappa, dof=dof, scale=scale, df=df), log_marginal)


COPIES = copies(3.0)


@pytest.mark.parametrize("schedule", ["lazy", "restricted", "parallel", "default"])
def test_many_rows_follow_the_exact_posterior(schedule):
    assert worst_score(run(COPIES, FIXED, schedule, 3000), COPIES, FIXED) < LIMIT


def test_the_wrong_degrees_of_freedom_are_caught():
    assert worst_score(run(copies(6.0), FIXED, "default"), COPIES, FIXED) > LIMIT


@pytest.mark.parametrize("df", [0.5, 3, 40, 1000])
@pytest.mark.parametrize("n", [0, 1, 12])
def test_a_new_rows_weight_is_integrated_out(n, df):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(13, 2))
    model = dpfast.Chain(x, StudentT(**PLANE, df=df)).family
    latent = model.latent(x, rng)
    kernel, weights = model.kernel(x, latent), latent[1][:n, 0]
    cluster = mixture.expand(kernel, stack.gather(kernel, np.arange(13) < n, 2)[1:])
    new = np.array([[0, 0], [2, -1], [30, 5], [1e4, 0]])
    scores = mixture.log_scores(model.kernel(new), cluster)[:, 0] - np.log(model.space.spread).sum()

    log_w = np.linspace(-60, 6, 6601)
    all_weights = np.column_stack([np.tile(weights, (len(log_w), 1)), np.exp(log_w)])
    before = log_marginal_given(x[:n], weights, **PLANE)
    for row, score in zip(new, scores, strict=True):
        terms = log_marginal_given(np.vstack([x[:n], row]), all_weights, **PLANE) - before
        terms += stats.gamma.logpdf(np.exp(log_w), df / 2, scale=2 / df) + log_w
        assert score == pytest.approx(special.logsumexp(terms) + np.log(0.01), abs=2e-5)


def test_the_likelihood_is_scipys_multivariate_t():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 3)) * [1, 10, 0.1]
    chain = dpfast.Chain(x, StudentT(df=2.5), init="one", rng=0)
    model, state = chain.family, chain.sampler.state
    drawn = mixture.draw_parameters(state.family, state.clusters(), rng)
    mean, shape = (model.parameters(drawn)[name][0] for name in ("mean", "shape"))
    x[10:, 1] = np.nan
    scores = mixture.log_scores(model.kernel(x), drawn, True)[:, 0] - ~np.isnan(x) @ np.log(model.space.spread)
    np.testing.assert_allclose(scores[:10], stats.multivariate_t(mean, shape, 2.5).logpdf(x[:10]))
    np.testing.assert_allclose(scores[10:], stats.multivariate_t(mean[::2], shape[::2, ::2], 2.5).logpdf(x[10:, ::2]))


@pytest.fixture(scope="module")
def heavy():
    rng, group = np.random.default_rng(0), np.arange(1000) % 2
    x = stats.multivariate_t([0, 0], [[1, 0.5], [0.5, 1]], 3).rvs(1000, rng) + 25 * group[:, np.newaxis]
    x[:30, 0] = np.nan
    return x, group, fit(x)


def test_heavy_tails_need_no_clusters_of_their_own(heavy):
    x, group, posterior = heavy
    df = posterior.hyperparameters["df"]
    assert abs(df.mean() - 3) < 3 * df.std() < 1.5
    largest = np.sort([np.bincount(labels, minlength=1000) for labels in posterior.partitions[0]])[:, -2:]
    assert largest.sum(axis=1).mean() > 950
    clustering = posterior.clustering()
    assert np.mean(clustering.labels == clustering.labels[group + 30]) > 0.99
    shapes = clustering.parameters["shape"]
    for row in 30, 31:
        noise, shape = x[row::2] - 25 * group[row], np.eye(2)
        for _ in range(50):  # EM, for the maximum likelihood estimate
            weights = (df.mean() + 2) / (df.mean() + np.vecdot(noise @ np.linalg.inv(shape), noise))
            shape = noise.T * weights @ noise / len(noise)
        label = clustering.labels[row]
        assert np.all(np.abs(shapes.mean[label] - shape) < (shapes.upper - shapes.lower)[label] / 4)


def test_the_answers_agree_with_each_other(heavy):
    x, _, posterior = heavy
    grid = 12 + np.sinh(np.linspace(-8, 8, 1001)) * 5
    densities = np.exp(posterior.log_density(np.column_stack([np.full(len(grid), np.nan), grid])))
    assert integrate.trapezoid(densities, grid) == pytest.approx(1, abs=2e-3)
    np.testing.assert_allclose(posterior.density(grid[::100], columns=[1]).mean, densities[::100], rtol=1e-4)
    below = integrate.trapezoid(densities[grid < -3], grid[grid < -3])
    new = np.asarray(posterior.sample_predictive(20_000, rng=0))
    assert abs(np.mean(new[:, 1] < -3) - below) < LIMIT * np.sqrt(below / 20_000)
    assert -30 < posterior.loo().elpd - posterior.log_density(x).sum() < 0
    assert np.mean(np.abs(np.asarray(posterior.impute().data)[:30, 0] - x[:30, 1]) < 5) > 0.9


def test_a_saved_or_pickled_run_goes_on_as_it_would_have(tmp_path):
    x = np.round(np.random.default_rng(0).standard_t(3, (60, 2)), 1)
    x[0, 0] = np.nan
    family = dpfast.Columns({0: StudentT(), 1: StudentT(df=4)})
    posterior = fit(x, family, draws=20)
    posterior.save(tmp_path / "run.npz")
    runs = [dpfast.load(tmp_path / "run.npz"), pickle.loads(pickle.dumps(posterior)), posterior]
    for one in runs:
        one.extend(10)
    assert posterior.hyperparameters["df"].shape == (1, 30)
    for one in runs[:2]:
        np.testing.assert_array_equal(one.hyperparameters["df"], posterior.hyperparameters["df"])


@pytest.mark.parametrize("far", [1e4, 1e30])
def test_a_gross_outlier_leaves_the_groups_alone(far):
    x = np.random.default_rng(0).normal(size=(100, 4)) + 8 * (np.arange(100) % 2)[:, np.newaxis]
    x[0] = far
    posterior = fit(x)
    labels = posterior.clustering().labels
    assert np.isfinite(posterior.log_joint).all() and np.isfinite(posterior.log_density(x)).all()
    assert set(labels[1::2]) == {labels[1]} and set(labels[2::2]) == {labels[2]} and labels[1] != labels[2]


@pytest.mark.parametrize("df", [0, 0.1, 1e4, np.inf, np.nan, "3", priors.Normal(3, 1), priors.Gamma(1, 1, upper=0.2)])
def test_bad_degrees_of_freedom_are_refused(df):
    with pytest.raises((TypeError, ValueError), match="df"):
        StudentT(df=df)
