"""Leave-one-out densities and the evidence, where rounded and missing cells have to be integrated out.

The references are exact. Wide intervals in many columns are the hard case: a cluster fills only a corner of them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from cases import ENUMERABLE
from scipy import special, stats
from test_predictive import PROCESSES, assert_agrees, log_evidence

import dpfast

pytestmark = [
    pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:the prior came from the data"),
]

N_ROWS, N_COLUMNS = 30, 10
ONE_CLUSTER = dpfast.FiniteDirichlet(1, 1.0)
NORMAL_NODES = stats.norm.ppf((np.arange(400) + 0.5) / 400)
SPREAD = 0.05  # of a cluster, beside intervals of width 1


@dataclass(frozen=True, eq=False)
class Coarse:
    """Rows in intervals of width 1, and the log probability of each cell or row at each node of a quadrature."""

    name: str
    data: np.ndarray
    family: Any
    process: Any
    log_terms: np.ndarray  # (rows, independent blocks of columns, equally likely nodes)

    def log_evidence(self, log_terms):
        return (special.logsumexp(log_terms.sum(axis=0), axis=-1) - np.log(log_terms.shape[-1])).sum()

    @property
    def exact_evidence(self):
        return self.log_evidence(self.log_terms)

    @property
    def exact_loo(self):
        others = [self.log_evidence(np.delete(self.log_terms, row, axis=0)) for row in range(len(self.data))]
        return self.exact_evidence - np.array(others)


def with_holes(x, rng):
    return np.where(rng.random(x.shape) < 0.15, np.nan, x)


def log_sides(flips, standardised_edge):
    """The log chance that a normal value falls on each flip's side of the edge between 0 and 1; 0 if missing."""
    return np.nan_to_num(special.log_ndtr((1 - 2 * flips[..., np.newaxis]) * standardised_edge))


def location_case(rng):
    flips = with_holes(rng.random((N_ROWS, N_COLUMNS)) < np.linspace(0.2, 0.8, N_COLUMNS), rng)
    family = dpfast.GaussianLocation(variance=SPREAD**2, mean=0.5, mean_variance=SPREAD**2, resolution=1)
    return Coarse("location", flips, family, ONE_CLUSTER, log_sides(flips, NORMAL_NODES))


def diagonal_case(rng):
    # The side of the edge depends on (μ - 0.5) / σ alone, which is N(0, 1 / κ) whatever σ is.
    flips = with_holes(rng.random((N_ROWS, N_COLUMNS)) < np.linspace(0.2, 0.8, N_COLUMNS), rng)
    family = dpfast.DiagonalGaussian(mean=0.5, kappa=4, dof=20, scale=20 * SPREAD**2, resolution=1)
    return Coarse("diagonal", flips, family, ONE_CLUSTER, log_sides(flips, NORMAL_NODES / 2))


def gaussian_case(rng):
    # The prior pins every cluster to one normal with correlations of a half: a shared factor, and noise of its size.
    flips = with_holes(rng.normal(size=(N_ROWS, 1)) + rng.normal(size=(N_ROWS, N_COLUMNS)) > 0, rng)
    covariance = SPREAD**2 * (np.eye(N_COLUMNS) + 1)
    family = dpfast.Gaussian(mean=0.5, kappa=1e5, dof=1e5, scale=1e5 * covariance, resolution=1)
    by_row = special.logsumexp(log_sides(flips, NORMAL_NODES).sum(axis=1), axis=1) - np.log(len(NORMAL_NODES))
    return Coarse("gaussian", flips, family, dpfast.DirichletProcess(1.0), by_row.reshape(-1, 1, 1))


def regression_case(rng):
    # A probit model: the side depends on β / σ alone, which is N(0, I / κ).
    x = rng.normal(size=N_ROWS)
    flips, u = with_holes(x + rng.normal(size=N_ROWS) > 0, rng), (x - x.mean()) / x.std()
    intercepts, slopes = (grid.ravel() for grid in np.meshgrid(NORMAL_NODES[2::5], NORMAL_NODES[2::5]))
    family = dpfast.Regression(0, mean=0.5, kappa=1, dof=20, scale=20 * (SPREAD / 10) ** 2, resolution=1)
    log_terms = log_sides(flips, intercepts + np.outer(u, slopes))[:, np.newaxis]
    return Coarse("regression", np.column_stack([flips, x]), family, ONE_CLUSTER, log_terms)


def exponential_case(rng):
    waits = with_holes(np.round(rng.exponential(1 / 5, (N_ROWS, N_COLUMNS))), rng)[..., np.newaxis]
    rates = stats.gamma.ppf(special.ndtr(NORMAL_NODES), 10, scale=1 / 2)
    log_terms = np.nan_to_num(np.log(np.exp(-rates * np.maximum(waits - 0.5, 0)) - np.exp(-rates * (waits + 0.5))))
    family = dpfast.Exponential(shape=10, rate=2, resolution=1)
    return Coarse("exponential", waits[..., 0], family, ONE_CLUSTER, log_terms)


def columns_case(rng):
    left, right = location_case(rng), exponential_case(rng)
    blocks = {tuple(range(N_COLUMNS)): left.family, tuple(range(N_COLUMNS, 2 * N_COLUMNS)): right.family}
    log_terms = np.concatenate([left.log_terms, right.log_terms], axis=1)
    return Coarse("columns", np.hstack([left.data, right.data]), dpfast.Columns(blocks), ONE_CLUSTER, log_terms)


COARSE = [
    make(np.random.default_rng(0))
    for make in (location_case, diagonal_case, gaussian_case, regression_case, exponential_case, columns_case)
]


def by_name(case):
    return case.name


def loo_of_runs(case, process, draws):
    fits = (
        dpfast.sample(case.data, case.family, process, draws=draws, chains=1, warmup=8, rng=seed) for seed in range(8)
    )
    return np.array([fit.loo().pointwise for fit in fits])


@pytest.mark.parametrize("case", [case for case in ENUMERABLE if case.latent], ids=by_name)
def test_loo_with_latent_values_equals_a_sum_over_all_partitions(case):
    process, rows = PROCESSES["pitman-yor"], np.arange(case.n_rows)
    whole = log_evidence(case, process, rows)
    exact = [whole - log_evidence(case, process, np.delete(rows, row)) for row in rows]
    assert_agrees(loo_of_runs(case, process, 80), exact)


@pytest.mark.parametrize("case", COARSE, ids=by_name)
def test_loo_in_wide_intervals(case):
    estimates = loo_of_runs(case, case.process, 200)
    assert_agrees(estimates, case.exact_loo)
    totals = estimates.sum(axis=1)
    assert abs(totals.mean() - case.exact_loo.sum()) < 5 * stats.sem(totals) + 0.02


def test_a_density_at_the_midpoints_would_be_caught():
    case = COARSE[0]
    fits = [dpfast.sample(case.data, case.family, case.process, draws=20, chains=1, rng=seed) for seed in range(8)]
    with pytest.raises(AssertionError):
        assert_agrees([fit.log_density(case.data) for fit in fits], case.exact_loo)


@pytest.mark.parametrize("case", COARSE, ids=by_name)
def test_evidence_in_wide_intervals(case):
    estimate = dpfast.log_evidence(case.data, case.family, case.process, effort=0.3, threads=1, rng=0)
    assert abs(estimate.value - case.exact_evidence) < 5 * estimate.error + 0.02
    assert estimate.error < 1


@pytest.mark.parametrize("family", [dpfast.Gaussian(), dpfast.DiagonalGaussian(), dpfast.GaussianLocation()])
def test_fair_coins_score_a_little_under_the_true_model(family):
    """In expectation a model loses half a nat for each parameter that it learns, and at most 78 are identified."""
    flips = np.random.default_rng(0).integers(0, 2, (200, 12))
    shortfall = -flips.size * np.log(2) - dpfast.sample(flips, family, draws=100, chains=1, rng=0).loo().elpd
    assert 0 < shortfall < 78


def test_carcinoma_scores_under_its_saturated_likelihood(reference):
    ratings = reference("carcinoma")
    counts = ratings.value_counts().to_numpy()
    loo = dpfast.sample(ratings, dpfast.Gaussian(), draws=200, chains=2, threads=1, rng=0).loo()
    assert loo.elpd < counts @ np.log(counts / counts.sum())
