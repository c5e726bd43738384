import pickle
import subprocess
import sys

import numpy as np
import pytest
from joblib import effective_n_jobs, parallel_config
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import dpfast
from dpfast.sklearn import DirichletProcessMixture

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")
QUICK = {"draws": 50, "chains": 1, "random_state": 0}
COVARIANCE = np.array([[1, 0.8], [0.8, 1]])
RNG = np.random.default_rng(0)
TRUTH = RNG.choice(3, 900, p=[0.5, 0.3, 0.2])
X = np.array([[0, 0], [12, 0], [0, 12]])[TRUTH] + RNG.multivariate_normal([0, 0], COVARIANCE, 900)
ANGLE = np.random.default_rng(0).uniform(0, np.pi, 800)
ARC = 10 * np.column_stack([np.cos(ANGLE), np.sin(ANGLE)]) + np.random.default_rng(1).normal(0, 0.8, (800, 2))
VARIATIONAL = {"method": "variational", "random_state": 0}


@pytest.mark.parametrize("method", ["mcmc", "variational"])
def test_scikit_learns_checks(method):
    excused = {"check_sample_weight_equivalence_on_dense_data": "a weight is a share, and not a count of rows"}
    estimator = DirichletProcessMixture(method=method, draws=10, chains=1)
    results = check_estimator(estimator, expected_failed_checks=excused, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize("method", ["mcmc", "variational"])
def test_it_stands_in_for_the_bayesian_gaussian_mixture(method):
    ours = DirichletProcessMixture(method=method, **QUICK)
    theirs = BayesianGaussianMixture(n_components=3, random_state=0).fit(X[:600])
    assert adjusted_rand_score(ours.fit_predict(X[:600]), TRUTH[:600]) == 1
    order = np.argsort(-theirs.weights_)
    np.testing.assert_allclose(ours.weights_, theirs.weights_[order], atol=0.01)
    np.testing.assert_allclose(ours.means_, theirs.means_[order], atol=0.1)
    np.testing.assert_allclose(ours.covariances_, [COVARIANCE] * 3, atol=0.3)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X)[:, order], atol=0.01)
    assert ours.score(X[600:]) > theirs.score(X[600:])
    rows, labels = ours.sample(20_000)
    np.testing.assert_allclose(np.cov(rows[labels == 0].T), ours.covariances_[0], atol=0.06)


def test_pipelines_and_grid_searches():
    pipeline = make_pipeline(StandardScaler(), DirichletProcessMixture(method="variational", **QUICK))
    grid = {
        "dirichletprocessmixture__n_components": [2, 3],
        "dirichletprocessmixture__covariance_type": ["diag", "full"],
    }
    best = GridSearchCV(pipeline, grid, cv=2).fit(X).best_estimator_[-1]
    assert (best.n_components, best.covariance_type) == (3, "full")


def test_diagonal_covariances_and_missing_values():
    holed = np.where(np.arange(X.size).reshape(X.shape) % 21 == 0, np.nan, X)
    fit = DirichletProcessMixture(3, covariance_type="diag", **QUICK).fit(holed)
    np.testing.assert_allclose(fit.covariances_, np.ones((3, 2)), atol=0.3)
    assert fit.sample(7)[0].shape == (7, 2)
    with pytest.raises(ValueError, match="covariance_type must be 'full' or 'tied' or 'diag'"):
        DirichletProcessMixture(covariance_type="banded").fit(X)


def test_it_is_imported_on_first_use():
    code = "import sys, dpfast; assert 'sklearn' not in sys.modules; print(dpfast.sklearn.DirichletProcessMixture())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "DirichletProcessMixture()"


@pytest.mark.parametrize("n_components", [None, 20])
def test_a_curved_group_is_one_cluster_and_is_sampled_in_its_own_shape(n_components):
    fit = DirichletProcessMixture(n_components, **QUICK).fit(np.vstack([ARC, X[TRUTH == 2] + 40]))
    assert fit.n_components_ == 2 < fit.posterior_.components().n_clusters
    np.testing.assert_allclose(fit.covariances_[0], np.cov(ARC.T), atol=1)
    rows, labels = fit.sample(20_000)
    assert np.mean(fit.predict(rows) == labels) > 0.999
    np.testing.assert_allclose(rows[labels == 0].mean(axis=0), fit.means_[0], atol=0.2)
    np.testing.assert_allclose(np.cov(rows[labels == 0].T), fit.covariances_[0], atol=1.5)
    assert np.linalg.norm(rows[labels == 0], axis=1).std() < 1.2  # one Gaussian would give about 4


@pytest.mark.parametrize("method", ["mcmc", "variational"])
@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_it_takes_every_argument_and_has_every_attribute_in_its_shape(kind, method):
    theirs = BayesianGaussianMixture(n_components=3, covariance_type=kind, random_state=0).fit(X)
    ours = DirichletProcessMixture(**theirs.get_params(), method=method, chains=1).fit(X)
    assert ours.converged_ and ours.n_iter_ == len(ours.lower_bounds_) <= theirs.max_iter
    for name in [name for name in vars(theirs) if name.endswith("_") and not name.startswith("lower_bound")]:
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
    if kind == "diag":
        np.testing.assert_allclose(ours.precisions_ * ours.covariances_, 1)
        np.testing.assert_allclose(ours.precisions_cholesky_**2, ours.precisions_)
    else:
        # A variance of all the rows has a standard error of 0.05, and the variational fit holds it at about one draw.
        np.testing.assert_allclose(ours.covariances_ - COVARIANCE, 0, atol=0.2 if kind == "tied" else 0.3)
        np.testing.assert_allclose(ours.precisions_ @ ours.covariances_ - np.eye(2), 0, atol=1e-10)
        assert not np.tril(ours.precisions_cholesky_, -1).any()


def test_tied_components_share_one_covariance():
    unlike = np.vstack([X[TRUTH == 0] * 0.7, X[TRUTH == 1] * 1.4])
    for kind, least, most in ("tied", 1, 1.1), ("full", 2, np.inf):
        fit = DirichletProcessMixture(2, covariance_type=kind, **QUICK).fit(unlike)
        variances = fit.posterior_.components().parameters["covariance"].mean[:, 0, 0]
        assert least < variances.max() / variances.min() < most


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_the_priors_mean_what_they_do_in_scikit_learn(kind):
    priors = {
        "mean_prior": [30, -30],
        "mean_precision_prior": 2.0,
        "degrees_of_freedom_prior": 300.0,
        "covariance_prior": [[900, 300], [300, 600]] if kind == "full" else [900, 600],
        "weight_concentration_prior": 200.0,
        "weight_concentration_prior_type": "dirichlet_distribution",
    }
    rows = X[TRUTH < 2] * [3, 1]
    theirs = BayesianGaussianMixture(n_components=2, covariance_type=kind, random_state=0, **priors).fit(rows)
    ours = DirichletProcessMixture(2, covariance_type=kind, **QUICK, **priors).fit(rows)
    order = np.argsort(-theirs.weights_)
    for name in "weights", "means", "covariances", "weight_concentration", "mean_precision", "degrees_of_freedom":
        np.testing.assert_allclose(
            getattr(ours, f"{name}_"), getattr(theirs, f"{name}_")[order], 0.02, 0.02, True, name
        )
    for name in priors.keys() - {"weight_concentration_prior_type"}:
        np.testing.assert_allclose(getattr(ours, f"{name}_"), priors[name])


def test_a_finite_mixture_reports_components_and_a_bound_reports_groups(tmp_path):
    finite = DirichletProcessMixture(10, weight_concentration_prior_type="dirichlet_distribution", **QUICK)
    bounded = DirichletProcessMixture(10, **QUICK).fit(ARC)
    assert bounded.n_components_ == 1 < finite.fit(ARC).n_components_
    bounded.posterior_.save(tmp_path / "fit")
    assert dpfast.load(tmp_path / "fit").clustering().n_clusters == 1
    assert not pickle.loads(pickle.dumps(bounded)).predict(ARC).any()


@pytest.mark.parametrize("method", ["mcmc", "variational"])
def test_max_iter_stops_the_fit_with_one_warning_of_both_libraries(method):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as caught:
        fit = DirichletProcessMixture(method=method, max_iter=1, tol=1e-9, **QUICK).fit(ARC)
    assert (fit.n_iter_, fit.converged_, len(caught)) == (1, False, 1)
    assert isinstance(caught[0].message, dpfast.ConvergenceWarning)


def test_chains_go_on_only_until_they_have_converged():
    fit = DirichletProcessMixture(draws=5, chains=1, max_iter=1000, n_init=2, random_state=0).fit(X)
    assert fit.converged_ and fit.posterior_.log_joint.shape == (2, fit.n_iter_) == (2, 20)
    assert fit.lower_bound_ == pytest.approx(fit.posterior_.log_joint.mean())


def test_tol_is_the_least_gain_that_counts(monkeypatch):
    loose, strict = (DirichletProcessMixture(tol=tol, **VARIATIONAL).fit(ARC) for tol in (0.1, 1e-7))
    assert loose.n_iter_ < strict.n_iter_
    rising = np.linspace(0, 0.1 * len(X), QUICK["draws"])[np.newaxis]
    monkeypatch.setattr(dpfast.Posterior, "log_joint", rising)
    assert [DirichletProcessMixture(tol=tol, **QUICK).fit(X).converged_ for tol in (0.1, 0.01)] == [True, False]


def test_n_init_keeps_the_highest_bound():
    rng = np.random.RandomState(0)
    bounds = [DirichletProcessMixture(method="variational", random_state=rng).fit(ARC).lower_bound_ for _ in range(3)]
    assert DirichletProcessMixture(n_init=3, **VARIATIONAL).fit(ARC).lower_bound_ == max(bounds) > min(bounds)


@pytest.fixture
def calls(monkeypatch):
    """The arguments of each variational fit."""
    seen, variational = [], dpfast.variational
    monkeypatch.setattr(dpfast, "variational", lambda **given: seen.append(given) or variational(**given))
    return seen


@pytest.mark.parametrize("rule", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_leads_to_the_groups(rule, calls):
    holed = np.where(np.arange(X.size).reshape(X.shape) == 3, np.nan, X)
    fit = DirichletProcessMixture(8, init_params=rule, **VARIATIONAL).fit(holed)
    assert len(set(calls[0]["init"])) == 8 and adjusted_rand_score(fit.labels_, TRUTH) > 0.99


def test_a_warm_start_is_the_last_fit_on_the_new_rows(calls):
    fit = DirichletProcessMixture(warm_start=True, **VARIATIONAL).fit(X[:500])
    before = fit.precisions_
    fit.fit(X[500:])
    assert calls[0]["init"] is None and adjusted_rand_score(calls[1]["init"], TRUTH[500:]) == 1
    assert not np.allclose(fit.precisions_, before)
    assert fit.set_params(n_components=2).fit(X).n_components_ == 2


def test_n_jobs_is_counted_as_joblib_does(calls):
    with parallel_config(n_jobs=3):
        for n_jobs in None, 2, -1, -2:
            DirichletProcessMixture(n_jobs=n_jobs, **VARIATIONAL).fit(X[:50])
    assert [call["threads"] for call in calls] == [3, 2, effective_n_jobs(-1), effective_n_jobs(-2)]


def test_verbose_prints_the_bounds(capsys):
    fit = DirichletProcessMixture(verbose=2, verbose_interval=25, **QUICK).fit(X)
    assert capsys.readouterr().out.splitlines()[1:] == [f"iteration 50: lower bound {fit.lower_bounds_[-1]:.5f}"]


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_constant_and_repeated_columns_have_precisions(kind):
    rows = np.column_stack([X, np.ones(len(X)), 2 * X[:, 0]])
    plain, padded = (DirichletProcessMixture(covariance_type=kind, reg_covar=r, **VARIATIONAL) for r in (0, 0.5))
    assert np.isfinite(plain.fit(rows).precisions_).all()
    added = padded.fit(rows).covariances_ - plain.covariances_
    np.testing.assert_allclose(added - (0.5 if kind == "diag" else 0.5 * np.eye(4)), 0, atol=1e-3)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"covariance_type": "spherical"}, "use 'diag'"),
        ({"covariance_type": "tied", "covariance_prior": np.eye(2)}, "covariance_prior .* use covariance_type='full'"),
        ({"covariance_prior": [[1, 2], [2, 1]]}, "covariance_prior.* positive definite"),
        ({"mean_prior": [0, 0, 0]}, r"mean_prior .* \(2,\)"),
        ({"mean_precision_prior": -1}, "mean_precision_prior"),
        ({"degrees_of_freedom_prior": 1}, "degrees_of_freedom_prior"),
        ({"weight_concentration_prior": 0}, "weight_concentration_prior"),
        ({"weight_concentration_prior_type": "dirichlet_distribution"}, "needs n_components"),
        ({"init_params": "pca"}, "init_params"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_init": 0}, "n_init"),
        ({"tol": -1}, "tol"),
        ({"reg_covar": -1}, "reg_covar"),
    ],
)
def test_a_refused_argument_is_named_and_leaves_it_unfitted(bad, message):
    fit = DirichletProcessMixture(**VARIATIONAL).fit(X[:50])
    with pytest.raises(ValueError, match=message):
        fit.set_params(**bad).fit(X)
    assert not [name for name in vars(fit) if name.endswith("_")] and not hasattr(fit, "precisions_")
    with pytest.raises(NotFittedError):
        fit.predict(X)


@pytest.mark.parametrize("method", ["mcmc", "variational"])
def test_sample_weights_give_the_weighted_population(method):
    weights = np.array([1, 0.25, 6])[TRUTH]
    fit = DirichletProcessMixture(10, method=method, **QUICK).fit(X, sample_weight=weights)
    labels = fit.predict([[0, 0], [12, 0], [0, 12]])
    np.testing.assert_allclose(fit.weights_[labels], np.bincount(TRUTH, weights) / weights.sum(), atol=0.02)
    assert fit.score(X, sample_weight=TRUTH == 2) == pytest.approx(fit.score(X[TRUTH == 2]))
    for bad in weights[1:], -weights, 0 * weights, np.nan * weights:
        with pytest.raises(ValueError, match="sample_weight"):
            fit.fit(X, sample_weight=bad)


def test_the_tied_covariance_is_right_however_far_it_is_from_that_of_all_rows():
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal([0, 0], COVARIANCE, 20_000) + 30 * rng.integers(3, size=(20_000, 2))
    fit = DirichletProcessMixture(covariance_type="tied", **QUICK).fit(rows)
    assert fit.n_components_ == 9
    np.testing.assert_allclose(fit.covariances_, COVARIANCE, atol=0.04)  # four standard errors
