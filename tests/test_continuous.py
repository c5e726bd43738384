"""GaussianLocation, DiagonalGaussian and Regression: known results, defaults on hard data, and bad arguments."""

import numpy as np
import pandas as pd
import pytest
from exact import z_score
from scipy import special, stats

import dpfast
from dpfast import DiagonalGaussian, GaussianLocation, Regression, priors
from dpfast._core import mixture

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")
FAMILIES = pytest.mark.parametrize(
    "family", [GaussianLocation(), DiagonalGaussian(), Regression(0)], ids=lambda family: type(family).__name__
)
GROUPS = np.arange(200) % 2


def fit(data, family, process=None, draws=100):
    return dpfast.sample(data, family, process, draws=draws, chains=2, rng=0)


def two_groups(family):
    """For a regression the groups differ in the first column alone, and it follows the second."""
    x = np.random.default_rng(0).normal(size=(200, 3))
    if isinstance(family, Regression):
        x[:, 0] += 12 * GROUPS + 2 * x[:, 1]
        return x
    return x + 12 * GROUPS[:, None]


def finds_groups(posterior, rows=slice(None)):
    labels, groups = posterior.clustering().labels[rows], GROUPS[rows]
    first, second = (np.bincount(labels[groups == group]) for group in (0, 1))
    return first.argmax() != second.argmax() and first.max() + second.max() >= 0.98 * len(labels)


def test_neals_nine_points(reference):
    family = GaussianLocation(variance=0.01, mean=0, mean_variance=1)
    posterior = fit(reference("neal_nine"), family, dpfast.DirichletProcess(1), draws=2000)
    counts = posterior.n_clusters.reshape(-1, 1)
    found = np.hstack([counts, counts == [3, 4, 5, 6]])
    assert np.abs(z_score(found, [4.471451, 0.063920, 0.492313, 0.358214, 0.077619])).max() < 4


def test_leukemia_subtypes(reference):
    table = reference("leukemia_armstrong")
    x = stats.zscore(np.log2(table.drop(columns="subtype").to_numpy()), ddof=1)
    family = DiagonalGaussian(mean=0, kappa=1, dof=2, scale=2)
    labels = fit(x, family, dpfast.MixtureOfFinite(stats.geom(0.1), 1.0)).clustering().labels
    commonest = table["subtype"].groupby(labels).transform(lambda subtypes: subtypes.mode()[0])
    assert labels.max() == 2
    assert set(1 + np.flatnonzero(commonest != table["subtype"])) - {17} == {41, 52}


def test_tone_data_show_both_lines(reference):
    clustering = fit(reference("tonedata"), Regression("tuned"), draws=300).components()
    intercepts, slopes = (clustering.parameters[name].mean[:2].ravel() for name in ("intercept", "coefficients"))
    lines = sorted(zip(intercepts, slopes, strict=True))
    np.testing.assert_allclose(lines, [[0, 1], [1.93, 0.04]], atol=0.06)
    assert clustering.sizes[:2].sum() > 110


def test_mcycle_fits_better_than_one_line(reference):
    table = reference("mcycle")
    line = stats.linregress(table["times"], table["accel"])
    residuals = table["accel"] - line.intercept - line.slope * table["times"]
    posterior = fit(table, Regression("accel"))
    assert posterior.family.response == "accel"
    assert posterior.loo().elpd > stats.norm.logpdf(residuals, scale=residuals.std()).sum() + 10


@FAMILIES
@pytest.mark.parametrize(("n", "d"), [(300, 1), (100, 4), (30, 60)])
def test_one_blob_is_one_cluster(family, n, d):
    assert fit(np.random.default_rng(1).normal(size=(n, d)), family, draws=40).clustering().n_clusters == 1


@pytest.mark.parametrize("family", [GaussianLocation(), DiagonalGaussian(), dpfast.Gaussian()])
def test_warm_up_is_not_drawn_to_a_cloud_on_coarse_values(family):
    x = np.round(0.7 * np.random.default_rng(1).normal(size=(2000, 2)) + 5 * (np.arange(2000) % 2)[:, None])
    assert dpfast.sample(x, family, draws=5, warmup=5, chains=8, rng=0).n_clusters.max() < 7


def test_warm_up_is_not_drawn_to_a_cloud_of_equal_clusters():
    x = np.random.default_rng(3).normal(size=2000)
    assert dpfast.sample(x, GaussianLocation(), draws=1, warmup=1, chains=8, rng=0).n_clusters.max() < 15


@FAMILIES
def test_results_follow_the_units(family):
    x = two_groups(family)
    plain = fit(x, family)
    variances = plain.clustering().parameters["variance"].mean[:2]
    assert finds_groups(plain) and np.all(np.abs(np.log(variances)) < 0.5)
    for unit, offset in (1e-9, 0), (500, 1e12):
        posterior = fit(x * unit + offset, family)
        assert finds_groups(posterior)
        ratio = np.sort(posterior.clustering().parameters["variance"].mean[:2], 0) / np.sort(variances, 0) / unit**2
        np.testing.assert_allclose(ratio, 1, atol=0.1)
        shift = np.log(unit) * sum(kind == "continuous" for kind in plain.family.kinds.values())
        assert np.mean(posterior.log_density(x * unit + offset) - plain.log_density(x)) == pytest.approx(
            -shift, abs=0.05
        )


@FAMILIES
@pytest.mark.parametrize("outlier", [1e4, 1e12])
def test_a_gross_outlier_leaves_the_groups_and_the_sums_alone(family, outlier):
    x = two_groups(family)
    x[0] = outlier
    posterior = fit(x, family)
    assert finds_groups(posterior, slice(1, None))
    state = posterior._run.chains[0].state
    state.rebuild()
    fresh = state.log_joint() + posterior._run.problem.log_jacobian
    assert posterior.log_joint[0, -1] == pytest.approx(fresh, abs=1e-3)


@FAMILIES
def test_constant_columns_holes_rounding_and_lumps(family):
    x, rng = two_groups(family), np.random.default_rng(1)
    assert finds_groups(fit(np.column_stack([x, np.full(200, 7.0)]), family))

    holes = rng.random(x.shape) < 0.1
    posterior = fit(np.where(holes, np.nan, x), family)
    imputed = posterior.impute()
    assert finds_groups(posterior, ~holes[:, 0])
    assert np.mean((imputed.lower <= x) & (x <= imputed.upper), where=holes) > 0.85

    rounded = np.round(0.6 * x)
    posterior = fit(np.column_stack([rounded[:, 0], x[:, 1:]]) if isinstance(family, Regression) else rounded, family)
    assert finds_groups(posterior) and np.all(posterior.family.resolution == 1)
    assert posterior.clustering().parameters["variance"].mean[:2].mean() == pytest.approx(0.36, abs=0.08)

    zeros = rng.random(200) < 0.4
    x[:, 0] = np.where(zeros, 0, x[:, 0] + 20)
    assert finds_groups(fit(x, family), ~zeros)


def test_collinear_covariates_change_nothing():
    x = two_groups(Regression(0))
    plain, wider = (fit(data, Regression(0)) for data in (x, np.column_stack([x, 2 * x[:, 1], x[:, 1] - x[:, 2]])))
    coefficients = wider.clustering().parameters["coefficients"].mean
    np.testing.assert_allclose(coefficients[:2], [[2, 0, 0, 0]] * 2, atol=0.3)
    assert np.array_equal(plain.clustering().labels, wider.clustering().labels)


def test_a_new_rows_missing_covariate_is_integrated_out():
    x, grid = two_groups(Regression(0)), np.linspace(-4, 4, 41)
    posterior = fit(x, Regression(0))
    filled = [[13, x[:, 1].mean() + x[:, 1].std() * z, 0.5] for z in grid]
    expected = special.logsumexp(posterior.log_density(filled) + special.log_softmax(-(grid**2) / 2))
    np.testing.assert_allclose(posterior.log_density([[13, np.nan, 0.5], [np.nan, 1, 1]]), [expected, 0], atol=0.02)


@FAMILIES
def test_draws_average_to_the_predictive_and_the_expected_likelihood(family):
    rng = np.random.default_rng(0)
    chain = dpfast.Chain(rng.normal(size=(30, 3)), family, init="one", rng=0)
    rows = rng.normal(size=(4, 3))
    rows[1, 0] = rows[2, 1] = np.nan
    kernel, cluster = chain.family.kernel(rows), chain.sampler.state.clusters()
    drawn = mixture.log_scores(kernel, mixture.draw_parameters(kernel, cluster.repeat(5000, 0), rng), True).T
    expected = mixture.log_scores(kernel, mixture.draw_parameters(kernel, cluster, None), True)[:, 0]
    exact = [0, 1, 3] if isinstance(family, Regression) else slice(4)  # a missing covariate has no closed form
    assert np.abs(z_score(drawn, expected)[exact]).max() < 4
    assert np.abs(z_score(np.exp(drawn), np.exp(mixture.log_scores(kernel, cluster)[:, 0]))[exact]).max() < 4


def test_products_beyond_the_range_of_doubles():
    x = np.random.default_rng(0).normal(size=(3, 70)) * [[1], [1e9], [1e60]]
    family = DiagonalGaussian(mean=0, kappa=1, dof=3, scale=1.5)
    model = dpfast.Chain(np.eye(70), family).family
    kernel = model.kernel(x)
    scores = mixture.log_scores(kernel, mixture.expand(kernel, np.zeros((1, 210))))[:, 0] - np.log(model.spread).sum()
    np.testing.assert_allclose(scores, stats.t.logpdf(x, 3).sum(axis=1), rtol=1e-10)


@pytest.mark.parametrize("family", [GaussianLocation(), DiagonalGaussian(mean=priors.Normal(0, [1, 2, 3, 4]))])
def test_the_density_of_some_columns(family):
    x = np.column_stack([np.ones(200), two_groups(family) * [1, 10, 100]])
    posterior, rows = fit(x, family), np.where([False, True, False, True], x[:5], np.nan)
    found = posterior.density(x[:5, [3, 1]], columns=[3, 1]).mean
    np.testing.assert_allclose(np.log(found), posterior.log_density(rows), rtol=1e-9)


@FAMILIES
def test_a_saved_run_goes_on_alike(family, tmp_path):
    x = np.round(two_groups(family))
    x[:20, 1] = x[15:30, 0] = np.nan
    fit(x, family, draws=10).save(tmp_path / "run")
    assert np.array_equal(dpfast.load(tmp_path / "run").extend(10).log_joint, fit(x, family, draws=20).log_joint)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: GaussianLocation(variance=0), ValueError, "variance must be positive"),
        (lambda: GaussianLocation(variance=1e-200), ValueError, "variance is out of scale with the data"),
        (lambda: GaussianLocation(mean_variance=[1, 2, 3]), ValueError, "mean_variance must be a number or one for"),
        (lambda: GaussianLocation(variance=priors.Flat()), TypeError, "prior of variance must be Gamma"),
        (lambda: DiagonalGaussian(scale=np.ones((2, 2))), ValueError, "scale must be a number or one for"),
        (lambda: DiagonalGaussian(mean=np.nan), ValueError, "mean must be finite"),
        (lambda: DiagonalGaussian(dof=0), ValueError, "dof must be"),
        (lambda: DiagonalGaussian(resolution=-1), ValueError, "resolution must be"),
        (lambda: Regression("z"), ValueError, "no column 'z'"),
        (lambda: Regression(2), ValueError, "no column 2"),
        (lambda: Regression(["x", "y"]), TypeError, "response must be the name or position"),
        (lambda: Regression("y", scale=[1, 2]), TypeError, "scale must be a number"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        dpfast.Chain(pd.DataFrame({"x": [0.1, 0.5, 0.9], "y": [1.0, 3.0, 2.5]}), make())


def test_columns_that_a_regression_cannot_take():
    with pytest.raises(TypeError, match=r"'site'.*columns of 0 and 1"):
        dpfast.Chain(pd.DataFrame({"site": ["a", "b", "a"], "y": [1.0, 3.0, 2.5]}), Regression("y"))
    with pytest.raises(ValueError, match="has no values"):
        dpfast.Chain([[1, np.nan], [2, np.nan]], Regression(1))
