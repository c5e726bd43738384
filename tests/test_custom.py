"""Families written in NumPy: exactness, the answers, and errors in the user's methods."""

import pickle
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from cases.continuous import location_column
from cases.kinds import Enumerable
from enumeration import LIMIT, exact_posterior, worst_score
from exact import z_score
from scipy import stats

import dpfast
from dpfast.moves import _reuse

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")
EXAMPLE = runpy.run_path(Path(__file__).parents[1] / "examples" / "miller_harrison.py")
FEW = np.array([-2.1, -1.2, 0.1, 0.5, 2.4])
GROUPS = np.arange(120) % 2
TWO = np.random.default_rng(0).normal(4 * GROUPS - 2, 0.5)


@dataclass(frozen=True)
class Location(dpfast.families.Custom):
    """x ~ N(mean, variance) and mean ~ N(0, 4), as if that were not conjugate."""

    variance: float = 0.5

    def draw_prior(self, size, shared, rng):
        return {"mean": rng.normal(0, 2, size)}

    def log_likelihood(self, x, parameters):
        return -((x[:, None] - parameters["mean"]) ** 2 / self.variance + np.log(2 * np.pi * self.variance)) / 2

    def update(self, x, parameters, shared, rng):
        precision = 1 / 4 + len(x) / self.variance
        return {"mean": rng.normal(x.sum() / self.variance / precision, precision**-0.5)}

    def draw_rows(self, parameters, rng):
        return rng.normal(parameters["mean"], self.variance**0.5)


CASE = Enumerable("custom", FEW, Location(), lambda rows: location_column(FEW[rows], 0, 0.5, 4))


def labels_of(process, draws=4000):
    chain = dpfast.Chain(FEW, Location(), process, rng=1)
    return np.array([(chain.step(), chain.labels)[1] for _ in range(draws)])


@pytest.mark.parametrize(
    "process",
    [
        dpfast.DirichletProcess(dpfast.priors.Gamma(2, 1.5)),
        dpfast.PitmanYor(0.4, 0.35),
        dpfast.FiniteDirichlet(3, 2.0),
        dpfast.MixtureOfFinite(stats.randint(1, 6), 0.8),
    ],
    ids=lambda process: type(process).__name__,
)
def test_draws_match_enumeration(process):
    assert worst_score(labels_of(process), exact_posterior(CASE, process)) < LIMIT


def test_blocks_and_further_draws_are_exact_and_a_planted_error_is_caught(monkeypatch):
    for name, value in {"BLOCK_ROWS": 3, "OFFERS": 2, "SPARES": 1}.items():
        monkeypatch.setattr(_reuse, name, value)
    labels = labels_of(process := dpfast.DirichletProcess(2.0))
    assert worst_score(labels, exact_posterior(CASE, process)) < LIMIT
    assert worst_score(labels, exact_posterior(CASE, dpfast.DirichletProcess(2.6))) > LIMIT


def test_updates_leave_the_joint_distribution_alone():
    @dataclass(frozen=True)
    class Centred(Location):
        """The prior's centre is shared, and N(1, 1)."""

        def initial_shared(self):
            return {"center": 0.0}

        def draw_prior(self, size, shared, rng):
            return {"mean": rng.normal(shared["center"], 2, size)}

        def update(self, x, parameters, shared, rng):
            old, new = means = parameters["mean"] + np.array([0, rng.normal()])
            logs = self.log_likelihood(x, {"mean": means}).sum(0) - (means - shared["center"]) ** 2 / 8
            return {"mean": new if rng.exponential() > logs[0] - logs[1] else old}

        def update_shared(self, parameters, shared, rng):
            precision = 1 + len(parameters["mean"]) / 4
            return {"center": rng.normal((1 + parameters["mean"].sum() / 4) / precision, precision**-0.5)}

    rng, family, found = np.random.default_rng(0), Centred(2.0), []
    chain = dpfast.Chain(FEW, family, dpfast.DirichletProcess(1.5), rng=rng)
    for _ in range(4000):
        means = chain.draw_parameters()["mean"][chain.labels]
        chain.set_data(family.draw_rows({"mean": means}, rng))
        trace = chain.step()
        found.append([trace.n_clusters[0], trace.hypers[0, 0], trace.hypers[0, 0] ** 2, means[0], means[0] ** 2])
    assert np.abs(z_score(found, [np.sum(1.5 / (1.5 + np.arange(5))), 1, 2, 1, 6])).max() < LIMIT


def test_miller_and_harrisons_table(reference):
    posterior = EXAMPLE["fit"](reference("galaxies")["velocity"].to_numpy() / 1000, draws=16_000, chains=1, rng=0)
    published = [0.060, 0.134, 0.187, 0.194, 0.158, 0.110, 0.069, 0.040]
    is_count = posterior.hyperparameters["components"].reshape(-1, 1) == np.arange(3, 11)
    assert np.abs(z_score(is_count, published, batches=25)).max() < 4
    np.testing.assert_allclose(is_count.mean(0), published, atol=0.04)


@pytest.fixture(scope="module")
def posterior():
    return dpfast.sample(TWO, Location(0.25), draws=200, chains=2, rng=0)


def test_answers_agree_with_the_conjugate_family(posterior):
    conjugate = dpfast.sample(TWO, dpfast.GaussianLocation(variance=0.25, mean=0, mean_variance=4), chains=1, rng=0)
    clustering, grid = posterior.clustering(), np.linspace(-9, 9, 181)
    assert np.array_equal(clustering.labels == clustering.labels[1], GROUPS)
    assert np.array_equal(posterior.predict([-2, 2]), clustering.labels[:2])
    means = clustering.parameters["mean"].mean[clustering.labels[:2]]
    np.testing.assert_allclose(means, [TWO[::2].mean(), TWO[1::2].mean()], atol=0.05)
    density = posterior.density(grid)
    assert np.trapezoid(density.mean, grid) == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(density.mean, np.exp(conjugate.log_density(grid)), atol=0.015)
    np.testing.assert_allclose(posterior.log_density([-4.5, 4.5]), conjugate.log_density([-4.5, 4.5]), atol=0.5)
    assert np.all(density.lower[[70, 110]] < density.mean[[70, 110]]) and np.all(density.upper >= density.lower)
    assert posterior.loo().elpd == pytest.approx(conjugate.loo().elpd, abs=1)
    assert np.abs(posterior.sample_predictive(2000, rng=0)).mean() == pytest.approx(np.abs(TWO).mean(), abs=0.1)
    assert "Location" in str(posterior.summary())


def test_saved_and_pickled_runs_go_on_alike(posterior, tmp_path):
    posterior.save(tmp_path / "run")
    loaded, copied = dpfast.load(tmp_path / "run").extend(5), pickle.loads(pickle.dumps(posterior)).extend(5)
    whole = dpfast.sample(TWO, Location(0.25), draws=205, chains=2, threads=1, rng=0)
    assert np.array_equal(loaded.log_joint, whole.log_joint) and np.array_equal(copied.log_joint, whole.log_joint)


def test_warm_up_finds_groups_that_no_draw_from_the_prior_is_near():
    class Vector(dpfast.families.Custom):
        def draw_prior(self, size, shared, rng):
            return {"mean": rng.normal(0, 3, (size, 20))}

        def log_likelihood(self, x, parameters):
            return -np.nansum((x[:, None] - parameters["mean"]) ** 2, axis=2) / 2

        def update(self, x, parameters, shared, rng):
            precision = 1 / 9 + np.sum(~np.isnan(x), axis=0)
            return {"mean": rng.normal(np.nansum(x, axis=0) / precision, precision**-0.5)}

    rng = np.random.default_rng(0)
    x = rng.normal(np.repeat(rng.normal(0, 3, (4, 20)), 60, axis=0))
    x[rng.random(x.shape) < 0.05] = np.nan
    assert dpfast.sample(x, Vector(), draws=20, chains=1, rng=0).clustering().sizes.tolist() == [60] * 4


@pytest.mark.parametrize(
    ("method", "wrong", "error", "message"),
    [
        ("draw_prior", lambda size, *_: np.zeros(size), TypeError, "draw_prior must return a dict"),
        ("draw_prior", lambda *_: {"mean": 0.0}, ValueError, "draw_prior must return arrays of the shapes"),
        ("log_likelihood", lambda x, _: x, ValueError, r"shape \(rows, clusters\)"),
        (
            "log_likelihood",
            lambda x, drawn: x[:, None] + drawn["mean"] + np.nan,
            ValueError,
            "returned nan for the row",
        ),
        ("update", lambda *_: {"mean": np.inf}, ValueError, "update returned NaN or infinity in 'mean'"),
        ("update", lambda *_: {"mu": 0.0}, ValueError, "update must return arrays of the shapes"),
        ("update", lambda x, *_: x.sort(), ValueError, "read-only"),
        ("update", lambda *_: 1 / 0, ZeroDivisionError, "division"),
        ("initial_shared", lambda: {"rate": 1.0}, TypeError, "needs an update_shared"),
    ],
)
def test_faults_in_the_users_methods_are_raised(method, wrong, error, message):
    with pytest.raises(error, match=message):
        dpfast.sample(FEW, type("Faulty", (Location,), {method: staticmethod(wrong)})(), draws=5, rng=0)


@pytest.mark.parametrize("answer", ["log_density", "density", "predict", "predict_proba", "impute"])
def test_faults_while_answering_are_raised(posterior, answer):
    with pytest.raises(ValueError, match="must leave out missing values"):
        getattr(posterior, answer)([0.0, np.nan])


def test_faults_in_later_draws_from_the_prior_are_raised(posterior, monkeypatch):
    monkeypatch.setattr(Location, "draw_prior", lambda *_: 1 / 0)
    for answer in posterior.loo, lambda: posterior.sample_predictive(5000), lambda: posterior.extend(1):
        with pytest.raises(ZeroDivisionError):
            answer()


def test_what_needs_conjugacy_is_refused():
    for move in dpfast.moves.SplitMerge(), dpfast.moves.ParallelGibbs():
        with pytest.raises(ValueError, match="needs a conjugate family"):
            dpfast.sample(FEW, Location(), moves=[move])
    for fit in dpfast.variational, dpfast.log_evidence:
        with pytest.raises(ValueError, match="needs a conjugate family"):
            fit(FEW, Location(), dpfast.DirichletProcess())
