import pickle

import numpy as np
import pytest
from cases import ENUMERABLE, GENERATIVE
from cases.gaussian import log_marginal
from enumeration import log_likelihoods, log_priors
from scipy import integrate, special, stats
from test_enumeration import CASES, FIXED, PROCESSES

import dpfast
from dpfast import priors
from dpfast._approximate.variational.ascent import Ascent
from dpfast._approximate.variational.sticks import Sticks

WITH_STICKS = {name: process for name, process in PROCESSES.items() if name != "mixture-of-finite"}
DROPPED = 1e-4  # nats a row: what leaving out responsibilities below 10⁻⁴ can cost


@pytest.fixture(autouse=True)
def gains(monkeypatch):
    """Check every pass of plain coordinate ascent in every test, those that `bounds` leaves out included.

    A merge or a change of order that overstated its gain would show as a fall in the pass after it.
    """
    take_pass, found = Ascent.take_pass, []

    def watched(self, sums, pairs, momentum):
        after, losses = take_pass(self, sums, pairs, momentum)
        if not momentum:
            found.append((after.bound - sums.bound) / self.kernel.n_rows)
        return after, losses

    monkeypatch.setattr(Ascent, "take_pass", watched)
    yield found
    assert min(found, default=0) > -DROPPED


def groups(n, count=4, d=2, gap=8.0, sd=1.0):
    rng = np.random.default_rng(0)
    labels = rng.integers(count, size=n)
    return gap * labels[:, np.newaxis] + sd * rng.normal(size=(n, d)), labels


def assert_same_partition(labels, truth, share=1.0):
    table = np.zeros((labels.max() + 1, truth.max() + 1))
    np.add.at(table, (labels, truth), 1)
    assert len(table) == table.shape[1]
    assert table.max(axis=1).sum() >= share * len(truth)


def check_bound(case, process):
    exact = special.logsumexp(log_likelihoods(case) + log_priors(case.n_rows, process))
    for init in None, "singletons":
        fit = dpfast.variational(case.data, case.family, process, init=init, rng=0)
        assert fit.converged
        assert np.all(np.diff(fit.bounds) >= 0)
        assert np.isfinite(fit.log_density(case.data)).all()
        np.testing.assert_array_equal(fit.predict(case.data), fit.clustering().labels)
        assert fit.conditional_on or exact - 1.5 * case.n_rows < fit.bound < exact
        assert case.latent or not fit.conditional_on


@pytest.mark.parametrize("case", ENUMERABLE, ids=lambda case: case.name)
def test_the_bound_rises_and_stays_under_the_evidence(case):
    check_bound(case, FIXED)


@pytest.mark.parametrize("name", WITH_STICKS)
def test_every_process(name):
    check_bound(CASES["gaussian-1d"], WITH_STICKS[name])


@pytest.mark.parametrize("case", GENERATIVE, ids=lambda case: case.name)
def test_learned_hyperparameters_are_held_and_named(case):
    fit = dpfast.variational(case.data, case.family, rng=0)
    assert fit.hyperparameters.keys() == {"alpha", *case.prior_means}
    assert ("hyperparameters" in fit.conditional_on) == bool(case.prior_means)
    assert np.all(np.diff(fit.bounds) >= 0)


def test_the_bound_and_the_fit_are_those_of_the_textbook_updates():
    x = groups(300, 2, 1, gap=3.5)[0][:, 0]
    mean, kappa, dof, scale, alpha = 1.0, 0.1, 3.0, 2.0, 0.7
    family = dpfast.Gaussian(mean=mean, kappa=kappa, dof=dof, scale=scale)
    fit = dpfast.variational(x, family, dpfast.DirichletProcess(alpha), tolerance=1e-10, rng=0)
    shares = fit.clustering().probabilities
    assert shares.shape == (300, fit.n_components) == (300, 2)
    for _ in range(300):
        sizes = shares.sum(axis=0)
        kappas, shapes = kappa + sizes, (dof + sizes) / 2
        means = (kappa * mean + x @ shares) / kappas
        rates = (scale + x**2 @ shares + kappa * mean**2 - kappas * means**2) / 2
        taken, left = 1 + sizes, alpha + np.array([sizes[1], 0])
        log_taken, log_left = (special.digamma(part) - special.digamma(taken + left) for part in (taken, left))
        squares = 1 / kappas + shapes / rates * (x[:, None] - means) ** 2
        scores = (
            log_taken + np.array([0, log_left[0]]) + (special.digamma(shapes) - np.log(2 * np.pi * rates) - squares) / 2
        )
        shares = special.softmax(scores, axis=1)
    # The expected log joint, less the divergences of the sticks, the precisions and the means from their priors.
    divergence = special.betaln(1, alpha) - special.betaln(taken, left) + sizes * log_taken + (left - alpha) * log_left
    divergence += sizes / 2 * special.digamma(shapes) - special.gammaln(shapes) + special.gammaln(dof / 2)
    divergence += dof / 2 * np.log(2 * rates / scale) + shapes * (scale / 2 - rates) / rates
    divergence += (kappa / kappas - 1 - np.log(kappa / kappas) + kappa * shapes / rates * (means - mean) ** 2) / 2
    assert fit.bound == pytest.approx(special.logsumexp(scores, axis=1).sum() - divergence.sum(), abs=0.01)
    np.testing.assert_allclose(fit.clustering().parameters["mean"].mean[:, 0], means, atol=0.02)


def test_a_wrong_update_makes_the_bound_fall(gains, monkeypatch):
    x, labels = groups(400, 2, 1, gap=3)
    dpfast.variational(x, init=labels, rng=0)
    assert len(gains) > 0
    assert min(gains) > -DROPPED
    log_weights = Sticks.log_weights
    monkeypatch.setattr(Sticks, "log_weights", lambda self, sizes: log_weights(self, sizes) + np.arange(len(sizes)) / 4)
    dpfast.variational(x, init=labels, rng=0)
    assert min(gains) < -DROPPED
    gains.clear()


@pytest.mark.parametrize("cells", ["exact", "rounded", "missing"])
def test_a_correct_start_is_kept(cells):
    rng = np.random.default_rng(0)
    noise, centres, truth = rng.normal(size=(300, 5)), 100 * rng.normal(size=(100, 5)), rng.integers(100, size=300)
    x, family = noise + centres[truth], dpfast.Gaussian(resolution=float(cells == "rounded"))
    if cells == "rounded":
        x = x.round()
    if cells == "missing":
        x[np.arange(0, 300, 5), rng.integers(5, size=60)] = np.nan
    fit = dpfast.variational(x, family, init=truth, rng=0)
    assert fit.n_components == len(set(truth))


def test_hundreds_of_small_groups_are_kept():
    rng = np.random.default_rng(0)
    truth = rng.integers(300, size=1000)
    centres = 50.0 * np.column_stack(np.divmod(truth, 17))  # a grid, so that no two groups overlap
    fit = dpfast.variational(centres + rng.normal(size=(1000, 2)), init=truth, rng=0)
    assert fit.n_components == len(set(truth))


def test_one_component_gives_the_exact_evidence():
    x, prior = groups(40)[0], {"mean": np.zeros(2), "kappa": 0.3, "dof": 4, "scale": np.eye(2)}
    fit = dpfast.variational(x, dpfast.Gaussian(**prior), dpfast.FiniteDirichlet(1), rng=0)
    assert fit.bound == pytest.approx(log_marginal(x, **prior))


@pytest.mark.parametrize("sizes", [[3.2, 1.5], np.linspace(500, 2, 80)])
@pytest.mark.parametrize("prior", [priors.Gamma(1, 1), priors.Gamma(400, 100), priors.Gamma(0.5, 0.1, upper=30)])
def test_a_learned_alpha_is_integrated_out(sizes, prior):
    sizes = np.array(sizes)
    grid = np.linspace(-25, np.log(min(prior.upper, 300)) - 1e-12, 4001)
    left = np.exp(grid)[:, None] + sizes.sum() - sizes.cumsum()
    terms = (special.betaln(1 + sizes, left) + grid[:, None]).sum(axis=1) + grid
    terms += [prior.log_density(alpha) for alpha in np.exp(grid)]
    exact = terms.max() + np.log(integrate.simpson(np.exp(terms - terms.max()), x=grid))
    assert Sticks(dpfast.DirichletProcess(prior)).bound(sizes) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("init", [None, "one", np.arange(600) % 40])
def test_it_grows_and_merges_to_the_groups(init):
    x, truth = groups(600, 5)
    fit = dpfast.variational(x, dpfast.Gaussian(kappa=0.01, scale=1), init=init, rng=0)
    assert fit.n_components == 5
    assert np.all(np.diff(fit.bounds) >= 0)
    assert_same_partition(fit.clustering().labels, truth)


def test_batches_give_one_result_for_any_threads():
    x, truth = groups(60_000, gap=3)
    order = np.argsort(truth)
    one, three = (dpfast.variational(x[order], threads=threads, rng=0) for threads in (1, 3))
    np.testing.assert_array_equal(one.bounds, three.bounds)
    assert np.all(np.diff(one.bounds) >= 0)
    assert_same_partition(one.clustering().labels, truth[order], 0.97)
    true_density = np.mean([stats.norm.pdf(x, 3 * k).prod(axis=1) for k in range(4)], axis=0)
    assert one.log_density(x).mean() == pytest.approx(np.log(true_density).mean(), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_rounded_and_missing_values(seed):
    x, truth = groups(2000, 2, gap=5, sd=0.7)
    holed = np.where(np.random.default_rng(1).random(x.shape) < 0.25, np.nan, x)
    for data, held in (np.round(x), "unrounded values"), (holed, "missing values"):
        fit = dpfast.variational(data, rng=seed)
        assert held in fit.conditional_on
        assert_same_partition(fit.clustering().labels, truth, 0.95)
        variances = fit.clustering().parameters["covariance"].mean.diagonal(axis1=1, axis2=2)
        np.testing.assert_allclose(np.sqrt(variances), 0.7, atol=0.08)


@pytest.mark.parametrize("process", [None, dpfast.PitmanYor(), dpfast.FiniteDirichlet(3)])
def test_it_answers_as_a_posterior_does(process):
    x, truth = groups(300, 3, 1, gap=6)
    fit = pickle.loads(pickle.dumps(dpfast.variational(x, None, process, rng=0)))
    grid = np.linspace(-40, 50, 2000)
    band, clustering = fit.density(grid), fit.clustering()
    assert integrate.trapezoid(band.mean, grid) == pytest.approx(1, abs=1e-3)
    assert np.all((band.lower < band.mean) & (band.mean < band.upper) | (band.mean < 0.01))
    np.testing.assert_allclose(clustering.probabilities, fit.predict_proba(x), atol=1e-12)
    np.testing.assert_allclose(np.sort(clustering.parameters["mean"].mean[:, 0]), [0, 6, 12], atol=0.4)
    assert 0 < clustering.expected_loss < 0.2
    assert fit.sample_predictive(4000, rng=0).mean() == pytest.approx(x.mean(), abs=0.4)
    assert_same_partition(dpfast.Chain(x, init=fit).labels, truth, 0.99)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_few_rows(n):
    fit = dpfast.variational(groups(n)[0], rng=0)
    assert np.isfinite(fit.bound)
    assert fit.clustering().sizes.sum() == n


def test_refusals_and_warnings(capsys):
    x = groups(500, gap=2)[0]
    with pytest.raises(ValueError, match="MixtureOfFinite"):
        dpfast.variational(x, None, dpfast.MixtureOfFinite())
    with pytest.raises(ValueError, match="tolerance"):
        dpfast.variational(x, tolerance=0)
    with pytest.warns(dpfast.ConvergenceWarning, match="max_passes"):
        assert not dpfast.variational(x, init=np.arange(500) % 9, max_passes=1, progress=True, rng=0).converged
    assert "variational" in capsys.readouterr().err
