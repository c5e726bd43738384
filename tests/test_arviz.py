import pickle

import numpy as np
import pytest

import dpfast
from dpfast._results import arviz as export

pytestmark = pytest.mark.filterwarnings(r"ignore:\s*ArviZ:FutureWarning", "ignore::dpfast.ConvergenceWarning")
RNG = np.random.default_rng(0)
X = 100 * (RNG.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 120) + np.repeat([[0, 0], [8, -8]], 60, axis=0))
QUICK = {"draws": 150, "chains": 2, "threads": 1, "rng": 0}


@pytest.fixture(scope="module")
def arviz():
    return pytest.importorskip("arviz")


def pointwise(arviz, posterior):
    result = arviz.loo(posterior.to_arviz(), pointwise=True)
    return np.asarray(result.elpd_i if hasattr(result, "elpd_i") else result.loo_i)  # under 1.x, and under 0.23


@pytest.mark.parametrize(
    "data", [X, np.round(X / 40), np.where(RNG.random(X.shape) < 0.05, np.nan, X), np.tile(X, (2, 1))]
)
def test_its_leave_one_out_is_ours(arviz, data):
    posterior = dpfast.sample(data, **QUICK)
    ours, theirs = posterior.loo(), pointwise(arviz, posterior)
    np.testing.assert_allclose(theirs, ours.pointwise, atol=0.25)
    assert theirs.sum() == pytest.approx(ours.elpd, abs=1)
    assert abs(posterior.log_density(data).sum() - ours.elpd) > 3  # so the fit to the rows themselves would fail


def test_a_chain_that_never_changes_has_a_leave_one_out(arviz):
    family = dpfast.Gaussian(mean=0, kappa=0.01, dof=4, scale=1e4)
    posterior = dpfast.sample(X, family, dpfast.FiniteDirichlet(1, 1.0), **QUICK)
    np.testing.assert_allclose(pointwise(arviz, posterior), posterior.loo().pointwise, atol=1e-8)


def test_compare_prefers_the_family_that_made_the_data(arviz):
    families = {"diagonal": dpfast.DiagonalGaussian(), "full": dpfast.Gaussian()}
    fits = {name: dpfast.sample(X, family, **QUICK).to_arviz() for name, family in families.items()}
    assert list(arviz.compare(fits).index) == ["full", "diagonal"]


def test_the_log_likelihood_is_kept_within_its_limits(arviz, monkeypatch):
    posterior = dpfast.sample(X, **QUICK)
    assert not hasattr(posterior.to_arviz(log_likelihood=False), "log_likelihood")
    monkeypatch.setattr(export, "USUAL_CELLS", 1000)
    monkeypatch.setattr(export, "DEFAULT_ROWS", 100)
    assert not hasattr(posterior.to_arviz(), "log_likelihood")
    assert posterior.to_arviz(log_likelihood=True).log_likelihood["data"].shape == (2, 100, 120)
    monkeypatch.setattr(export, "MAX_CELLS", 1000)
    with pytest.raises(ValueError, match=r"use posterior\.loo"):
        posterior.to_arviz(log_likelihood=True)


def test_every_block_of_a_table_has_its_own_column_names(arviz):
    data = {"length": X[:, 0], "mass": X[:, 1], "sex": ["f", "m"] * 60, "site": ["a", "b", "c"] * 40}
    draws = dpfast.sample(data, draws=10, chains=1, rng=0).to_arviz().posterior
    assert list(draws["scale_dim_1"].values) == ["length", "mass"]
    assert list(draws["concentration_dim_0"].values) == ["sex", "site"]


def test_the_log_likelihood_is_computed_once_when_read_and_survives_copying(arviz, monkeypatch):
    calls, compute = [], export.loo.conditional_log_densities
    monkeypatch.setattr(export.loo, "conditional_log_densities", lambda *given: calls.append(1) or compute(*given))
    posterior = dpfast.sample(X, **QUICK)
    exported = posterior.to_arviz()
    arviz.summary(exported, var_names=["alpha"]), repr(exported)
    posterior.extend(50)
    assert not calls
    copies = exported, exported.copy(), pickle.loads(pickle.dumps(exported))
    first, *others = (copy.log_likelihood["data"].values for copy in copies)
    assert len(calls) == 1 and first.shape == (2, 150, 120) and all(np.array_equal(first, other) for other in others)


def test_strata_have_their_concentration_and_no_log_likelihood(arviz):
    posterior = dpfast.sample(X, by=np.arange(len(X)) % 2, draws=10, chains=1, rng=0)
    assert "stratum_alpha" in posterior.to_arviz().posterior and not hasattr(posterior.to_arviz(), "log_likelihood")
    with pytest.raises(ValueError, match="has strata"):
        posterior.to_arviz(log_likelihood=True)
