import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from dpfast.sklearn import DirichletProcessMixture

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")
QUICK = {"draws": 50, "chains": 1, "random_state": 0}
COVARIANCE = np.array([[1, 0.8], [0.8, 1]])
RNG = np.random.default_rng(0)
TRUTH = RNG.choice(3, 900, p=[0.5, 0.3, 0.2])
X = np.array([[0, 0], [12, 0], [0, 12]])[TRUTH] + RNG.multivariate_normal([0, 0], COVARIANCE, 900)


@pytest.mark.parametrize("method", ["mcmc", "variational"])
def test_scikit_learns_checks(method):
    results = check_estimator(DirichletProcessMixture(method=method, draws=10, chains=1), on_skip=None)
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
    with pytest.raises(ValueError, match="covariance_type must be 'full' or 'diag'"):
        DirichletProcessMixture(covariance_type="tied").fit(X)


def test_it_is_imported_on_first_use():
    code = "import sys, dpfast; assert 'sklearn' not in sys.modules; print(dpfast.sklearn.DirichletProcessMixture())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "DirichletProcessMixture()"


def test_a_curved_group_is_one_cluster_and_is_sampled_in_its_own_shape():
    angle = np.random.default_rng(0).uniform(0, np.pi, 800)
    arc = 10 * np.column_stack([np.cos(angle), np.sin(angle)]) + np.random.default_rng(1).normal(0, 0.8, (800, 2))
    fit = DirichletProcessMixture(**QUICK).fit(np.vstack([arc, X[TRUTH == 2] + 40]))
    assert fit.n_components_ == 2 < fit.posterior_.components().n_clusters
    np.testing.assert_allclose(fit.covariances_[0], np.cov(arc.T), atol=1)
    rows, labels = fit.sample(20_000)
    assert np.mean(fit.predict(rows) == labels) > 0.999
    np.testing.assert_allclose(rows[labels == 0].mean(axis=0), fit.means_[0], atol=0.2)
    np.testing.assert_allclose(np.cov(rows[labels == 0].T), fit.covariances_[0], atol=1.5)
    assert np.linalg.norm(rows[labels == 0], axis=1).std() < 1.2  # one Gaussian would give about 4
