import math

import numpy as np
import pytest
from exact import all_partitions, z_score
from scipy import special, stats

from dpfast import random
from dpfast.priors import Gamma
from dpfast.processes import DirichletProcess, FiniteDirichlet, MixtureOfFinite, PitmanYor

PROCESSES = [
    DirichletProcess(1.5),
    PitmanYor(0.5, 0.25),
    FiniteDirichlet(3, 2),
    MixtureOfFinite(stats.geom(0.3), 0.5),
]
NORMAL = stats.norm(1, 2)
each_process = pytest.mark.parametrize("process", PROCESSES, ids=repr)


def partition_p_value(rows, process):
    """Pearson's test of the ties in each row against the exact law of partitions."""
    partitions = all_partitions(rows.shape[1])
    ties, patterns = (x[:, :, None] == x[:, None, :] for x in (rows, partitions))
    observed = (ties[:, None] == patterns).all(axis=(2, 3)).sum(axis=0)
    expected = len(rows) * np.exp([random.log_probability(labels, process) for labels in partitions])
    return stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue


@each_process
def test_restaurant_urn_and_sticks_give_one_law_of_partitions(process):
    rng = np.random.default_rng(0)
    restaurant = random.partition(4, process, size=50_000, rng=rng)
    urn = random.urn(4, NORMAL, process, size=50_000, rng=rng)
    sticks = [random.measure(NORMAL, process, tolerance=1e-4, rng=rng).sample(4, rng=rng) for _ in range(1200)]
    for rows in (restaurant, urn, np.array(sticks)):
        assert partition_p_value(rows, process) > 1e-3
    assert stats.kstest(urn[:, 3], NORMAL.cdf).pvalue > 1e-3


def test_the_law_of_another_process_is_rejected():
    assert partition_p_value(random.partition(4, 1.5, size=50_000, rng=0), 1.6) < 1e-3


def test_a_prior_on_alpha_is_drawn_for_each_partition():
    labels = random.partition(2, DirichletProcess(Gamma(1, 1)), size=20_000, rng=0)
    assert abs(z_score(labels[:, 1] == 0, math.e * special.exp1(1))) < 4  # E[1 / (1 + α)]


def test_shapes_seeds_and_order_of_appearance():
    labels = random.partition(10**6, PitmanYor(1, 0.5), rng=0)
    assert np.all(np.diff(np.unique(labels, return_index=True)[1]) > 0)
    assert np.array_equal(labels, random.partition(10**6, PitmanYor(1, 0.5), rng=0))
    assert random.partition(0, size=(2, 3)).shape == (2, 3, 0)
    assert random.urn(3, NORMAL, size=0).shape == (0, 3)
    assert random.urn(1, stats.multivariate_normal([0, 0])).shape == (1, 2)
    assert random.urn(5, stats.poisson(3), size=2).shape == (2, 5)


@pytest.mark.parametrize("observations", [[], [-3, 0, 0, 0.5, 4]])
def test_a_measure_is_dirichlet_over_a_partition_of_the_line(observations):
    rng, edges = np.random.default_rng(0), np.array([-np.inf, 0, 2, np.inf])
    posterior = random.measure_posterior(observations, NORMAL, 3)
    draws = [posterior.draw(rng=rng) if observations else random.measure(NORMAL, 3, rng=rng) for _ in range(2000)]
    masses = np.diff([G.cdf(edges) for G in draws])
    a = 3 * np.diff(NORMAL.cdf(edges)) + ([3, 1, 1] if observations else 0)
    # Dirichlet means that these two shares are independent beta variables.
    first = stats.beta.cdf(masses[:, 0], a[0], a[1:].sum())
    second = stats.beta.cdf(masses[:, 1] / masses[:, 1:].sum(axis=1), a[1], a[2])
    assert stats.chisquare(np.histogram2d(first, second, 5, [(0, 1)] * 2)[0].ravel()).pvalue > 1e-3

    law, exact = posterior.mass(edges[:-1], edges[1:], level=0.9), stats.beta(a, a.sum() - a)
    np.testing.assert_allclose(law, [exact.mean(), exact.var(), *exact.interval(0.9)])
    assert np.abs(z_score((law.lower < masses) & (masses < law.upper), 0.9)).max() < 4


def test_the_band_closes_outside_the_support():
    band = random.measure_posterior([0.5], stats.uniform(), 1).cdf([-1, 2])
    np.testing.assert_array_equal(band, [[0, 1], [0, 0], [0, 1], [0, 1]])


def test_a_base_whose_draws_are_tuples_gives_vectors():
    base = stats.normal_inverse_gamma(mu=-50, lmbda=1, a=3, b=2)
    G = random.measure(base, 20, rng=0)
    assert G.atoms.shape == (len(G.weights), 2) and G.sample(5, rng=0).shape == (5, 2)
    assert np.all(G.atoms[:, 0] < -30) and np.all(G.atoms[:, 1] > 0)
    assert G.cdf([0, np.inf]) == pytest.approx(1) and G.cdf([0, 0]) == 0
    assert random.urn(7, base, 2, size=3, rng=0).shape == (3, 7, 2)


@pytest.mark.parametrize(
    "base",
    [
        *([stats.Binomial(n=5, p=0.3)] if hasattr(stats, "Binomial") else []),  # from SciPy 1.16
        stats.hypergeom(20, 7, 12),
        stats.yulesimon(2),
        stats.poisson(2, loc=-3),
        stats.rv_discrete(values=([0.5, 1, 2.5], [0.25, 0.5, 0.25])),
    ],
)
def test_a_discrete_base_has_mass_only_at_its_points(base):
    points = np.arange(-4, 6, 0.5)
    posterior = random.measure_posterior([], base, 2)
    np.testing.assert_allclose(posterior.mass(points - 0.2, points + 0.2).mean, base.pmf(points), atol=1e-12)
    assert not posterior.mass(points + 0.1, points + 0.4).upper.any()


@pytest.mark.parametrize(
    "base", [stats.multivariate_normal([0, 0]), stats.poisson(2), stats.make_distribution(stats.t)(df=3)]
)
def test_the_cdf_matches_samples(base):
    G = random.measure(base, 20, rng=0)
    x = np.ones(G.atoms.shape[1:])
    below = (G.sample(10_000, rng=1) <= x).reshape(10_000, -1).all(axis=1)
    assert abs(z_score(below, G.cdf(x))) < 4


@pytest.mark.parametrize("process", [50, 1e-8, 1e4, FiniteDirichlet(1), FiniteDirichlet(7, 1e-8), *PROCESSES], ids=repr)
def test_weights_and_remainder_sum_to_one(process):
    weights, remainder = random.stick_breaking(process, rng=0)
    assert weights.sum() + remainder == pytest.approx(1, abs=1e-13)
    assert 0 <= remainder <= 1e-8 < remainder + weights[-1]


def test_a_stick_that_cannot_reach_the_tolerance_says_so():
    with pytest.warns(UserWarning, match="left after 1,000 sticks"):
        weights, remainder = random.stick_breaking(PitmanYor(1, 0.8), max_sticks=1000, rng=0)
    assert weights.sum() + remainder == pytest.approx(1, abs=1e-13)


@pytest.mark.parametrize("scale", [1e-320, 1e-30, 1e-4, 1, 1e8])
def test_dirichlet_draws_survive_any_concentration(scale):
    concentration = scale * np.array([[1, 2, 5], [4, 0, 4]])
    weights = random.dirichlet(concentration, size=10_000, rng=0)
    np.testing.assert_allclose(weights.sum(axis=-1), 1, rtol=1e-14)
    assert np.abs(z_score(weights, np.array([[1, 2, 5], [4, 0, 4]]) / 8)).max() < 4


def test_log_weights_stay_finite_where_weights_underflow():
    log_weights = random.dirichlet(np.full(40, 1e-4), size=5000, log=True, rng=0)
    assert abs(z_score(log_weights[:, 0], special.digamma(1e-4) - special.digamma(40e-4))) < 4


@each_process
def test_the_law_of_the_number_of_clusters_matches_enumeration(process):
    partitions = all_partitions(6)
    exact = np.bincount(partitions.max(axis=1) + 1, np.exp([random.log_probability(p, process) for p in partitions]))
    np.testing.assert_allclose(random.n_clusters_pmf(6, process, up_to=6), exact, rtol=1e-11)
    assert random.expected_clusters(6, process) == pytest.approx(exact @ np.arange(7), rel=1e-11)
    assert random.n_clusters_pmf(1, process) == pytest.approx([0, 1])


@pytest.mark.parametrize(
    ("n", "process"),
    [
        *((100_000, process) for process in PROCESSES),
        (10**6, 1e-8),
        (1000, 1e8),
        (1000, FiniteDirichlet(2, 1e8)),
        (1000, FiniteDirichlet(1, 1e30)),
        (1000, MixtureOfFinite(stats.zipf(1.5))),
    ],
    ids=repr,
)
def test_the_law_of_many_rows_has_the_right_mass_and_mean(n, process):
    pmf = random.n_clusters_pmf(n, process)
    assert pmf.sum() == pytest.approx(1, abs=1e-6)
    assert pmf @ np.arange(len(pmf)) == pytest.approx(random.expected_clusters(n, process), rel=1e-6)


@pytest.mark.parametrize("n", [10, 10**9])
def test_alpha_gives_the_wanted_number_of_clusters(n):
    alpha = random.alpha_for(2.5, n)
    assert alpha * (special.digamma(alpha + n) - special.digamma(alpha)) == pytest.approx(2.5)
    for process in (
        PitmanYor(random.alpha_for(2.5, n, PitmanYor(discount=0.01)), 0.01),
        FiniteDirichlet(4, random.alpha_for(2.5, n, FiniteDirichlet(4))),
        MixtureOfFinite(concentration=random.alpha_for(2.5, n, MixtureOfFinite())),
    ):
        assert random.expected_clusters(n, process) == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (random.partition, (-1,), "n must be from 0"),
        (random.partition, (5, "one"), "process must be"),
        (lambda: random.partition(10**6, size=10**6), (), "in batches"),
        (random.urn, (5, 1.0), "base must be a SciPy distribution"),
        (random.measure, (stats.norm([0, 1]),), "single distribution"),
        (random.measure, (stats.gamma,), "base"),
        (random.dirichlet, ([1, -1],), r"concentration .* at index \[1\]"),
        (random.dirichlet, ([[1, 1], [0, 0]],), "positive entry"),
        (random.dirichlet, (1,), "an entry for each weight"),
        (random.measure_posterior, ([0, np.nan], NORMAL, 1), r"observations is NaN at index \[1\]"),
        (random.measure_posterior, ([0, np.inf], NORMAL, 1), "infinite at row 1"),
        (random.measure_posterior, ([0], NORMAL, PitmanYor(1, 0.5)), "fixed alpha"),
        (random.measure_posterior, ([0], stats.multivariate_normal([0, 0]), 1), "univariate"),
        (random.log_probability, ([0, 1], DirichletProcess()), "a number for alpha"),
        (random.n_clusters_pmf, (10**7, 1e4), "past the limit"),
        (random.alpha_for, (5, 100, FiniteDirichlet(3)), "above 1 and below 3"),
    ],
)
def test_bad_arguments_are_named(function, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(*arguments)
