"""Every family's methods against each other, and against its marginal likelihood."""

import numpy as np
import pytest
from cases import ENUMERABLE
from enumeration import LIMIT
from scipy import special

from dpfast._core import mixture, responsibilities, stack
from dpfast._data.table import as_table
from dpfast._mcmc.problem import Problem
from dpfast.families._base import map_rows

DRAWS = 20_000


class Bound:
    """A case's model, a kernel over its rows with any latent values filled in, and clusters of them."""

    def __init__(self, case):
        self.case, self.rng = case, np.random.default_rng(0)
        self.problem = Problem.of(case.data, case.family, None)
        self.model, self.rows, self.n = self.problem.model, self.problem.rows, case.n_rows
        self.kernel = self.model.kernel(self.rows, self.model.latent(self.rows, self.rng))

    def cluster(self, members):
        statistics = stack.gather(self.kernel, np.isin(np.arange(self.n), members), 2)
        return mixture.expand(self.kernel, statistics[1:])

    def marginal(self, members):
        return mixture.log_marginals(self.kernel, self.cluster(members))[0]

    def draws(self, cluster, count=DRAWS):
        if not self.kernel.n_parameters:
            pytest.skip("this family does not draw its parameters")
        return mixture.draw_parameters(self.kernel, cluster.repeat(count, axis=0), self.rng)

    def read(self, columns):
        columns = {name: columns[name] for name in self.problem.schema.names}
        return self.model.encode(self.problem.schema.match(as_table(columns)))


@pytest.fixture(params=ENUMERABLE, ids=lambda case: case.name)
def bound(request):
    return Bound(request.param)


def assert_mean(samples, expected):
    error = samples.std(axis=0) / np.sqrt(len(samples))
    np.testing.assert_array_less(np.abs(samples.mean(axis=0) - expected), LIMIT * error + 1e-9)


def is_missing(column):
    return np.array([value is None or value != value for value in column])


def test_scores_are_ratios_of_marginals(bound):
    """Over more clusters than any kernel scores at once."""
    subsets = [np.flatnonzero(bits >> np.arange(bound.n) & 1) for bits in range(16)]
    clusters = np.vstack([bound.cluster(members) for members in subsets])
    scores = mixture.log_scores(bound.kernel, np.tile(clusters, (17, 1)))
    np.testing.assert_allclose(scores, np.tile(scores[:, :16], 17), atol=1e-11)
    for members, column in zip(subsets, scores.T, strict=False):
        for row in np.setdiff1d(np.arange(bound.n), members):
            assert column[row] == pytest.approx(bound.marginal([*members, row]) - bound.marginal(members), abs=1e-9)


def test_merging_adds_statistics(bound):
    parts = np.vstack([bound.cluster([0, 2]), bound.cluster([]), bound.cluster([1, 3, 4])])
    merged = mixture.expand(bound.kernel, stack.pool(bound.kernel, parts, [0, 0, 0], 1))
    assert mixture.log_marginals(bound.kernel, merged)[0] == pytest.approx(bound.marginal(range(5)), abs=1e-9)
    assert bound.marginal([]) == pytest.approx(0, abs=1e-12)


def test_merging_takes_fractional_and_negative_weights(bound):
    whole, part = bound.cluster(range(5)), bound.cluster([1, 3])
    weights = np.array([[0.25], [0.75], [-0.4], [-0.6]])
    rest = responsibilities.summed(bound.kernel, np.stack([whole, whole, part, part]), weights)
    assert mixture.log_marginals(bound.kernel, rest)[0] == pytest.approx(bound.marginal([0, 2, 4]), abs=1e-9)


@pytest.mark.parametrize("latent", [True, False], ids=["imputed", "integrated"])
def test_the_likelihood_averages_to_the_predictive(bound, latent):
    cluster, kernel = bound.cluster(range(bound.n)), bound.kernel if latent else bound.model.kernel(bound.rows)
    likelihoods = mixture.log_scores(kernel, bound.draws(cluster), True)
    exact = np.ones(bound.n, bool)  # no formula integrates out a covariate together with its coefficient
    for name in () if latent else bound.model.given:
        exact &= ~is_missing(bound.model.decode(bound.rows)[name])
    assert_mean(np.exp(likelihoods - mixture.log_scores(kernel, cluster))[exact].T, 1)


def test_expect_gives_the_mean_log_likelihood(bound):
    cluster = bound.cluster(range(bound.n - 1))
    likelihoods = mixture.log_scores(bound.kernel, bound.draws(cluster), True)
    expected = mixture.log_scores(bound.kernel, mixture.draw_parameters(bound.kernel, cluster, None), True)
    assert_mean(likelihoods.T, expected[:, 0])


def test_decoding_gives_the_data_back(bound):
    decoded = bound.model.decode(bound.rows)
    assert decoded.keys() == bound.model.kinds.keys()
    cluster = bound.cluster([0, 1])
    scores = [mixture.log_scores(bound.model.kernel(rows), cluster) for rows in (bound.rows, bound.read(decoded))]
    np.testing.assert_allclose(*scores, atol=1e-9)


@pytest.mark.parametrize("fresh", [True, False], ids=["fresh", "holes"])
def test_simulated_values_follow_the_likelihood(bound, fresh):
    """Under p, the weight q / (p + q) has the mean that p / (p + q) has under q."""
    count, model = 500, bound.model
    drawn = bound.draws(bound.cluster(range(bound.n)), 2)
    rows = map_rows(lambda part: part[np.tile(np.arange(bound.n), 2 * count)], bound.rows)
    labels = np.repeat([0, 1], count * bound.n)
    before, after = model.decode(rows), model.simulate(rows, drawn, labels, bound.rng, fresh=fresh)
    for name, kind in model.kinds.items():
        kept = ~is_missing(before[name])
        assert kind == "given" or not is_missing(after[name]).any()
        if fresh and name in model.optional and after[name].dtype == bool:
            assert not after[name].any()  # a new row is never censored
        elif kind == "given" or not fresh:
            np.testing.assert_allclose(
                *(np.unique(side[name][kept], return_inverse=True)[1] for side in (before, after))
            )

    simulated = model.kernel(bound.read(after))
    logs = mixture.log_scores(simulated, drawn, True)
    if not fresh:
        logs -= mixture.log_scores(model.kernel(rows), drawn, True)
    others = special.softmax(logs, axis=1)[np.arange(len(labels)), 1 - labels].reshape(2, count, bound.n)
    assert_mean(others[0] - others[1], 0)


def test_the_model_describes_itself(bound):
    model, drawn = bound.model, bound.draws(bound.cluster([0, 1]), 3)
    assert all(len(values) == 3 and np.isfinite(values).all() for values in model.parameters(drawn).values())
    assert model.hyperparameters(bound.kernel.get_hyper()[np.newaxis]) == {}
    assert min(*model.costs[:3], model.dimension) > 0
    assert "\n" not in model.description
