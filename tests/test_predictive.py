"""Densities, their bands, predictive draws and leave-one-out densities, against exact answers."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from cases import ENUMERABLE
from cases.gaussian import enumerable
from enumeration import log_priors
from exact import all_partitions
from scipy import special, stats

import dpfast
from dpfast import priors
from dpfast._data.table import as_table

CASES = {case.name: case for case in ENUMERABLE}
PROCESSES = {
    "dirichlet": dpfast.DirichletProcess(1.3),
    "dirichlet-learned": dpfast.DirichletProcess(priors.Gamma(2, 1.5)),
    "pitman-yor": dpfast.PitmanYor(0.4, priors.Beta(2, 4)),
    "finite": dpfast.FiniteDirichlet(3, 2.0),
    "mixture-of-finite": dpfast.MixtureOfFinite(stats.randint(1, 6), 0.8),
}
PAIRS = [(name, "dirichlet") for name in CASES] + [("gaussian-2d", name) for name in list(PROCESSES)[1:]]
PAIRS += [("gaussian-missing", "finite"), ("gaussian-rounded", "pitman-yor")]
REPEATS = 8  # independent runs, whose scatter gives the Monte Carlo error


@cache
def log_marginal(case, rows):
    return case.log_marginal(np.array(rows)) if rows else 0.0


def log_evidence(case, process, rows):
    """Sum over all the partitions of some of a case's rows."""
    rows, n = np.asarray(rows), len(rows)
    subsets = np.array([log_marginal(case, tuple(rows[bits >> np.arange(n) & 1 > 0])) for bits in range(2**n)])
    members = (all_partitions(n)[:, np.newaxis] == np.arange(n)[:, np.newaxis]) @ 2 ** np.arange(n)
    return special.logsumexp(subsets[members].sum(axis=1) + log_priors(n, process))


def assert_agrees(estimates, exact):
    """Student's t on 7 degrees of freedom passes 8 once in 10,000 times.

    The floor allows for the error of the references that are themselves integrated numerically.
    """
    error = np.std(estimates, axis=0, ddof=1) / np.sqrt(len(estimates))
    assert np.median(error) < 0.05
    np.testing.assert_array_less(np.abs(np.mean(estimates, axis=0) - exact), 8 * error + 0.005)


def runs(data, family, process):
    return [dpfast.sample(data, family, process, draws=80, chains=1, warmup=8, rng=seed) for seed in range(REPEATS)]


pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")


@pytest.mark.parametrize(("name", "process"), PAIRS)
def test_log_density_and_loo_equal_sums_over_all_partitions(name, process):
    case, process = CASES[name], PROCESSES[process]
    table, rows = as_table(case.data), np.arange(case.n_rows)
    whole = log_evidence(case, process, rows)
    exact = np.array([whole - log_evidence(case, process, np.delete(rows, row)) for row in rows])
    fits = runs(case.data, case.family, process)
    assert_agrees([fit.loo().pointwise for fit in fits], exact)
    if not fits[0]._run.chains[0].state.family.has_rounding:  # a new row is a point, and not an interval
        refits = runs(table.take(rows[1:]), fits[0].family, process)
        assert_agrees([fit.log_density(table.take([0])) for fit in refits], exact[:1])


def test_six_points_and_three_new_ones():
    x = np.array([-2.1, -1.5, -0.4, 0.1, 1.8, 2.6, -6.0, 0.7, 2.2])
    case = enumerable("nine", x, mean=0.2, kappa=0.3, dof=3, scale=0.7 * np.eye(1))
    process = PROCESSES["dirichlet"]
    exact = [log_evidence(case, process, [*range(6), new]) - log_evidence(case, process, range(6)) for new in (6, 7, 8)]
    assert_agrees([fit.log_density(x[6:]) for fit in runs(x[:6], case.family, process)], exact)


@pytest.mark.parametrize("d", range(1, 11))
def test_one_point_gives_two_student_densities(d):
    rng = np.random.default_rng(d)
    x, new, mean = rng.normal(size=(1, d)), 2 * rng.normal(size=(5, d)), rng.normal(size=d)
    kappa, dof, scale, alpha = 0.7, d + 1.5, np.eye(d) + 0.4, 0.6
    family = dpfast.Gaussian(mean=mean, kappa=kappa, dof=dof, scale=scale)
    fit = dpfast.sample(x, family, dpfast.DirichletProcess(alpha), draws=3, chains=1, rng=0)

    def student(mean, kappa, dof, scale, at):
        shape = scale * (kappa + 1) / (kappa * (dof - d + 1))
        return stats.multivariate_t(mean, shape, dof - d + 1).pdf(at)

    spread = scale + kappa / (kappa + 1) * np.outer(x - mean, x - mean)
    joined = student((kappa * mean + x[0]) / (kappa + 1), kappa + 1, dof + 1, spread, new)
    exact = (joined + alpha * student(mean, kappa, dof, scale, new)) / (1 + alpha)
    np.testing.assert_allclose(fit.log_density(new), np.log(exact), rtol=1e-9)
    np.testing.assert_allclose(fit.loo().elpd, np.log(student(mean, kappa, dof, scale, x)), rtol=1e-9)


@pytest.mark.parametrize("process", PROCESSES)
def test_the_density_integrates_to_one(process):
    x = 3e4 + 500 * np.random.default_rng(0).normal(size=40) + 1e4 * (np.arange(40) % 2)
    fit = dpfast.sample(x, process=PROCESSES[process], draws=100, chains=1, rng=0)
    angles = (np.arange(4000) + 0.5) / 4000 * np.pi - np.pi / 2
    density = fit.density(3.5e4 + 5e3 * np.tan(angles))
    assert np.pi * np.mean(density.mean * 5e3 / np.cos(angles) ** 2) == pytest.approx(1, abs=1e-4)
    assert np.all(density.lower <= density.upper)


@pytest.mark.parametrize(("alpha", "discount"), [(1.5, 0.0), (1.0, 0.4)])
def test_bands_cover_densities_drawn_from_the_prior(alpha, discount):
    rng, grid, covered = np.random.default_rng(0), np.linspace(-6, 6, 9), []
    family, process = dpfast.Gaussian(mean=0, kappa=0.2, dof=5, scale=2), dpfast.PitmanYor(alpha, discount)
    for seed in range(120):
        shares = rng.beta(1 - discount, alpha + discount * np.arange(1, 3001))
        weights = shares * np.append(1, np.cumprod(1 - shares)[:-1])
        weights /= weights.sum()
        sd = np.sqrt(2 / rng.chisquare(5, 3000))
        means = rng.normal(0, sd / np.sqrt(0.2))
        labels = rng.choice(3000, 15, p=weights)
        fit = dpfast.sample(
            rng.normal(means[labels], sd[labels]), family, process, draws=40, chains=1, warmup=4, rng=seed
        )
        truth = stats.norm.pdf(grid[:, np.newaxis], means, sd) @ weights
        bands = [fit.density(grid, level) for level in (0.95, 0.5)]
        covered.append([np.mean((band.lower <= truth) & (truth <= band.upper)) for band in bands])
    error = np.std(covered, axis=0) / np.sqrt(len(covered))
    np.testing.assert_array_less(np.abs(np.mean(covered, axis=0) - [0.95, 0.5]), 4 * error)


@pytest.fixture(scope="module")
def correlated():
    rng = np.random.default_rng(1)
    covariance = np.array([[4.0, 1.6, 0.0], [1.6, 1.0, -30], [0.0, -30, 1e4]])
    frame = pd.DataFrame(rng.multivariate_normal([10, -3, 500], covariance, 1500), columns=["a", "b", "c"])
    return frame, dpfast.sample(frame, draws=100, chains=2, rng=0)


def test_draws_and_covariances_match_correlated_data(correlated):
    frame, fit = correlated
    drawn = fit.sample_predictive(20_000, rng=0)
    assert list(drawn.columns) == ["a", "b", "c"]
    pd.testing.assert_frame_equal(drawn, fit.sample_predictive(20_000, rng=0))
    units = np.outer(frame.std(), frame.std())
    np.testing.assert_allclose(drawn.cov() / units, frame.corr(), atol=0.05)
    np.testing.assert_allclose(fit.clustering().parameters["covariance"][0] / units, frame.corr(), atol=0.02)


def test_predictive_draws_follow_the_density():
    fit = dpfast.sample([-3.0, -2.6, 0.2, 4.0], dpfast.Gaussian(mean=0, kappa=0.1, dof=4, scale=1), draws=200, rng=0)
    grid = np.linspace(-60, 60, 2401)
    density = np.exp(fit.log_density(grid))
    drawn = fit.sample_predictive(20_000, rng=1)
    assert drawn.shape == (20_000,)
    cumulative = (density.cumsum() - density / 2) * 0.05
    assert stats.kstest(drawn, lambda x: np.interp(x, grid, cumulative)).pvalue > 1e-3
    assert abs(stats.spearmanr(drawn, np.arange(20_000)).statistic) < 4 / np.sqrt(20_000)


def test_marginals_equal_densities_with_missing_values(correlated):
    frame, fit = correlated
    new = frame[:20]
    marginal = fit.density(new[["c", "a"]].to_numpy(), columns=["c", "a"])
    holed = fit.density(new.assign(b=np.nan))
    np.testing.assert_allclose(marginal.mean, holed.mean, rtol=1e-9)
    np.testing.assert_allclose([marginal.lower, marginal.upper], [holed.lower, holed.upper], rtol=0.2)
    np.testing.assert_allclose(fit.density(new, columns=[0, 2]).mean, holed.mean, rtol=1e-9)
    np.testing.assert_array_equal(fit.density(new["b"], columns="b").mean, fit.density(list(new["b"]), columns=1).mean)


def test_a_redundant_column_has_its_own_marginal():
    x = np.random.default_rng(0).normal(size=(60, 2))
    fit = dpfast.sample(np.column_stack([x, 2 * x[:, 0] + 1]), draws=30, chains=1, rng=0)
    at = np.linspace(-2, 2, 5)
    np.testing.assert_allclose(2 * fit.density(2 * at + 1, columns=2).mean, fit.density(at, columns=0).mean, rtol=1e-6)


def test_new_rows_are_matched_by_name_and_answered_one_by_one(correlated):
    frame, fit = correlated
    new = frame[:11].mask(np.eye(11, 3, dtype=bool))
    answers = [fit.log_density, fit.predict, fit.predict_proba, lambda x: fit.density(x).upper]
    for answer in [*answers, lambda x: fit.impute(x).upper[["a", "b", "c"]].to_numpy()]:
        whole = answer(new)
        np.testing.assert_array_equal(answer(new[["c", "a", "b"]][::-1]), whole[::-1])
        np.testing.assert_allclose(answer(new[2:3]), whole[2:3], rtol=1e-12)
        with pytest.raises(ValueError, match="no column 'b'"):
            answer(new[["a", "c"]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.density([0, 0, 0], level=95), "level"),
        (lambda fit: fit.density([0], columns="z"), "columns has 'z'"),
        (lambda fit: fit.density([0, 0], columns=["a", 0]), "each once"),
        (lambda fit: fit.density(np.zeros((4, 3)), columns=["a", "b"]), "2 columns"),
        (lambda fit: fit.log_density(np.zeros((4, 2))), "3 columns"),
        (lambda fit: fit.predict([[0, np.inf, 0]]), "row 0"),
        (lambda fit: fit.sample_predictive(10**12), "n must be"),
        (lambda fit: fit.clustering("ari"), "loss"),
        (lambda fit: fit.impute(level=0), "level"),
        (lambda fit: fit.extend(-1), "draws"),
    ],
)
def test_bad_arguments_are_named(correlated, call, message):
    with pytest.raises(ValueError, match=message):
        call(correlated[1])


def test_threads_do_not_change_the_answers():
    x = np.random.default_rng(0).normal(size=(20_000, 2)) + 6 * (np.arange(20_000) % 2)[:, np.newaxis]
    one, three = (dpfast.sample(x[:2000], draws=10, chains=1, threads=threads, rng=0) for threads in (1, 3))
    assert three._mixtures.threads == 3
    np.testing.assert_array_equal(one.predict_proba(x), three.predict_proba(x))
    np.testing.assert_equal(vars(one.density(x)), vars(three.density(x)))
