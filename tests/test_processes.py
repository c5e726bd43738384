import math
from fractions import Fraction

import numpy as np
import pytest
from exact import all_partitions, z_score
from scipy import special, stats

from dpfast.priors import Beta, Gamma
from dpfast.processes import DirichletProcess, FiniteDirichlet, MixtureOfFinite, PitmanYor

FIXED = [
    *(DirichletProcess(alpha) for alpha in (1e-8, 0.7, 1e8)),
    *(PitmanYor(alpha, discount) for alpha, discount in [(0.7, 0.4), (1e-8, 0.9), (1e8, 1e-9), (2, 0)]),
    *(FiniteDirichlet(k, alpha) for k, alpha in [(3, 0.7), (1, 2), (3, 1e8), (10**8, 1e-8)]),
    MixtureOfFinite(stats.randint(2, 5), 0.5),
    MixtureOfFinite(stats.poisson(3, loc=1), 1e8),
    MixtureOfFinite(stats.rv_discrete(values=([1, 9], [0.5, 0.5])), 1e-8),
]
LEARNED = [
    DirichletProcess(),
    DirichletProcess(Gamma(3, 0.5, upper=2.5)),
    DirichletProcess(Gamma(1e-3, 1e-3)),
    PitmanYor(),
    PitmanYor(Gamma(2, 1, upper=2), 0.3),
    PitmanYor(0.5, Beta(2, 2)),
    FiniteDirichlet(3),
    FiniteDirichlet(4, Gamma(1e-3, 1e-3)),
]


def seating_probability(labels, alpha, sigma):
    """The restaurant's rule row by row, in exact arithmetic."""
    probability, sizes = Fraction(1), []
    for i, label in enumerate(labels):
        if label == len(sizes):
            probability *= (alpha + sigma * len(sizes)) / (alpha + i)
            sizes.append(1)
        else:
            probability *= (sizes[label] - sigma) / (alpha + i)
            sizes[label] += 1
    return float(probability)


def independent_probability(labels, process):
    alpha, sigma = map(Fraction, process.initial())
    if isinstance(process, MixtureOfFinite):
        masses = process.components.pmf(np.arange(30))
        return sum(masses[k] * seating_probability(labels, k * alpha, sigma) for k in range(1, 30))
    return seating_probability(labels, alpha, -alpha / process.k if isinstance(process, FiniteDirichlet) else sigma)


def geweke_scores(process, update, n=6, steps=8000):
    """Alternate partition | values and values | partition; the values must keep their prior."""
    rng = np.random.default_rng(0)

    def features(trace):
        alpha, sigma = np.transpose(trace)
        return np.column_stack([alpha < 1e-200, alpha < 0.3, alpha < 1, alpha < 2, sigma < 0.15, sigma < 0.5])

    before, after = [], []
    for _ in range(steps):  # Each step starts from the prior, so that a vague one needs no long chain.
        alpha, sigma = values = process.draw_prior(rng)
        sizes = [1]
        for i in range(1, n):
            u = rng.random() * (alpha + i)
            for k, size in enumerate(sizes):
                if (u := u - (size - sigma)) < 0:
                    sizes[k] += 1
                    break
            else:
                sizes.append(1)
        before.append(values)
        for _ in range(2):
            values = update(values, np.array(sizes), n, rng)
        after.append((*values, len(sizes)))
    after = np.array(after)
    assert (after[:, :2] != before).any(axis=1).mean() > 0.3
    change = features(after[:, :2]).astype(float) - features(before)
    return np.abs(z_score(np.hstack([change, change * after[:, 2:]]), 0))


def test_partitions_are_enumerated():
    assert [len(np.unique(all_partitions(n), axis=0)) for n in range(1, 8)] == [1, 2, 5, 15, 52, 203, 877]


@pytest.mark.parametrize("process", FIXED, ids=repr)
def test_probabilities_match_the_seating_rule_and_sum_to_one(process):
    partitions = all_partitions(5)
    found = np.exp([process.log_probability(np.bincount(labels), process.initial()) for labels in partitions])
    np.testing.assert_allclose(found, [independent_probability(labels, process) for labels in partitions], rtol=1e-10)
    assert found.sum() == pytest.approx(1, abs=1e-11)


@pytest.mark.parametrize("process", FIXED, ids=repr)
def test_the_weight_of_a_new_cluster_is_a_ratio_of_v(process):
    alpha, sigma = values = process.initial()
    counts = np.arange(1, min(process.max_clusters, 7) + 1, dtype=int)
    log_new = process.log_new(9, counts, np.full((2, 1), alpha), sigma)
    assert log_new.shape == (2, len(counts))
    log_v = process.log_v(9, np.arange(len(counts) + 2), *values)
    np.testing.assert_allclose(log_new[0], np.diff(log_v[1:]), atol=1e-10)
    if (table := process.log_v_table(9, values, len(log_v))) is None:
        np.testing.assert_allclose(np.exp(log_new[0]), alpha + sigma * counts, atol=1e-9 * alpha)
    else:
        np.testing.assert_array_equal(table, log_v)


@pytest.mark.parametrize("process", LEARNED, ids=repr)
def test_updates_keep_the_joint_distribution(process):
    assert geweke_scores(process, process.update).max() < 4.5


@pytest.mark.parametrize("process", [DirichletProcess(), PitmanYor(), FiniteDirichlet(3)], ids=repr)
def test_the_joint_distribution_test_catches_a_miscounted_row(process):
    assert geweke_scores(process, lambda values, sizes, n, rng: process.update(values, sizes, n + 1, rng)).max() > 4.5


@pytest.mark.parametrize("process", [DirichletProcess(), PitmanYor(discount=0.2), FiniteDirichlet(400)], ids=repr)
def test_updates_find_the_posterior_of_a_large_partition(process):
    rng, sizes = np.random.default_rng(0), np.arange(1, 301) ** 2
    n, trace = int(sizes.sum()), [process.initial()]
    for _ in range(1100):
        trace.append(process.update(trace[-1], sizes, n, rng))
    grid = [process.alpha_and_sigma(alpha, trace[0][1]) for alpha in np.geomspace(1e-6, 200, 1000)]
    log_mass = [process.log_probability(sizes, v) + process.log_prior(v) + math.log(v[0]) for v in grid]
    assert abs(z_score(np.array(trace)[100:, 0], special.softmax(log_mass) @ np.array(grid)[:, 0])) < 4.5


@pytest.mark.parametrize("n", [1, 7, 3000, 10**9])
def test_a_heavy_tail_matches_gnedins_closed_form(n):
    """Gnedin (2010): with p(k) = g·(1 − g)^(k − 1 rising) / k! and concentration 1, V(n, K) is explicit."""
    g, count = 0.3, 3001

    class Gnedin(stats.rv_discrete):
        def _pmf(self, k):
            return g / special.gamma(1 - g) / special.poch(k - g, 1 + g)

    table = MixtureOfFinite(Gnedin(a=1)(), 1).log_v_table(n, (1.0, -1.0), count)
    K = np.arange(1, min(n + 1, count))
    ratios = np.append(1, K[:-1] * (K[:-1] - g) / (n - K[:-1] - 1 + g))
    log_first = math.log(g / (g + n - 1)) - math.lgamma(n)
    np.testing.assert_allclose(table[K], log_first + np.log(ratios).cumsum(), rtol=1e-15, atol=1e-5)
    assert np.all(table[n + 1 :] == -np.inf)


def test_components_are_drawn_given_the_clusters():
    process, rng = MixtureOfFinite(stats.geom(0.2), 0.5), np.random.default_rng(0)
    counts = np.tile([2, 5], (20_000, 1))
    drawn = process.hyperparameters(8, counts, 0.5, -0.5, rng)["components"]
    k = np.arange(1, 200)[:, None]
    weights = stats.geom(0.2).pmf(k) * special.perm(k, [2, 5]) / special.poch(0.5 * k, 8)
    assert np.abs(z_score(drawn, (k * weights).sum(axis=0) / weights.sum(axis=0))).max() < 4


@pytest.mark.parametrize("process", [PitmanYor(0.7, 0.4), FiniteDirichlet(3, 2), MixtureOfFinite()], ids=repr)
def test_the_remainder_has_the_chance_of_a_new_cluster_as_its_mean_weight(process):
    alpha, sigma = process.initial()
    counts = np.tile([1, 3], (10_000, 1))
    remainder = process.remainder(6, counts, alpha, sigma, np.random.default_rng(0))
    new, joined = np.exp(process.log_new(7, counts[0], alpha, sigma)), 6 - sigma * counts[0]
    assert np.abs(z_score(remainder / (remainder + joined), new / (new + joined))).max() < 4


def test_defaults_and_names():
    assert DirichletProcess(None) == DirichletProcess(alpha=Gamma(1, 1))
    assert PitmanYor(None, None).learned == ("alpha", "discount")
    assert MixtureOfFinite(None, None).learned == DirichletProcess(2).learned == ()
    assert list(PitmanYor(1).hyperparameters(5, [2], [1.0], [0.3], None)) == ["discount"]
    assert PitmanYor().log_prior((2.0, 0.5)) == pytest.approx(-2 + math.log(0.75))
    assert MixtureOfFinite(stats.randint(1, 31)).max_clusters == 30


@pytest.mark.parametrize(
    ("process", "arguments", "message"),
    [
        (DirichletProcess, (0,), "alpha must be finite and above 0"),
        (DirichletProcess, (Beta(1, 1),), "alpha must be a number or a priors.Gamma"),
        (PitmanYor, (1, 1), "discount must be at least 0 and below 1"),
        (PitmanYor, (1, Gamma(1, 1)), "discount must be a number or a priors.Beta"),
        (FiniteDirichlet, (2.5,), "k must be an integer"),
        (FiniteDirichlet, (0,), "k must be from 1"),
        (MixtureOfFinite, (5,), "components must be a frozen discrete"),
        (MixtureOfFinite, (stats.gamma(2),), "components must be a frozen discrete"),
        (MixtureOfFinite, (stats.poisson(3),), "starts at 0"),
        (MixtureOfFinite, (stats.geom(2),), "valid parameters"),
        (MixtureOfFinite, (stats.geom(0.5, loc=0.5),), "whole numbers"),
        (MixtureOfFinite, (None, Gamma(1, 1)), "concentration must be a number .*cannot learn"),
    ],
)
def test_bad_arguments_are_named(process, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        process(*arguments)


@pytest.mark.parametrize("components", [stats.randint(1, 10**6), stats.poisson(10**5, loc=1), stats.geom(1e-4)])
def test_wide_priors_on_components_match_the_plain_sum(components):
    k, n = np.arange(40, 10**6), 50
    log_terms = components.logpmf(k) + special.gammaln(k + 1) - special.gammaln(k - 39)
    plain = special.logsumexp(log_terms + special.gammaln(k) - special.gammaln(k + n))
    assert MixtureOfFinite(components).log_v(n, 40, 1.0, -1.0) == pytest.approx(plain, abs=1e-4)
