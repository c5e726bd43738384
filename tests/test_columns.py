"""Blocks of columns, and the family that is chosen by default."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from test_counts import fit

import dpfast
from dpfast import Binomial, Categorical, Columns, Exponential, Gaussian, Multinomial, Poisson, Regression

pytestmark = pytest.mark.filterwarnings("ignore::dpfast.ConvergenceWarning")
GROUPS = np.repeat([0, 1], [120, 80])


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, years = rng.normal(5 * GROUPS), rng.uniform(1, 3, len(GROUPS))
    return pd.DataFrame(
        {
            "colour": np.where(rng.random(len(GROUPS)) < 0.05 + 0.9 * GROUPS, "red", "blue"),
            "x": x,
            "visits": rng.poisson(years * (1 + 9 * GROUPS)),
            "years": years,
            "y": rng.normal(np.where(GROUPS, -x, 2 * x), 0.1),
            "wait": rng.exponential(1 + 20 * GROUPS),
        }
    )


@pytest.fixture(scope="module")
def mixed(frame):
    blocks = {("y", "x"): Regression("y"), "visits": Poisson(exposure="years"), 0: Categorical(), -1: Exponential()}
    return fit(frame, Columns(blocks | {"x": Gaussian()}))


def test_names_are_plain_unless_shared(mixed):
    assert adjusted_rand_score(GROUPS, mixed.clustering().labels) == 1
    parameters = mixed.clustering().parameters
    assert {"mean", "coefficients", "probabilities", "rate[visits]", "rate[wait]"} < parameters.keys()
    assert {"kappa[x]", "kappa[y]", "shape[visits]", "concentration"} < mixed.hyperparameters.keys()
    np.testing.assert_allclose(parameters["rate[visits]"].mean[:, 0], [1, 10], rtol=0.15)


def test_a_simulated_response_follows_the_simulated_covariate(mixed):
    made = mixed.sample_predictive(500, rng=0)
    assert np.median(np.minimum(abs(made.y - 2 * made.x), abs(made.y + made.x))) < 0.1


def test_other_blocks_inform_the_response(mixed, frame):
    assert np.abs(mixed.predict_response(frame.drop(columns="y")).mean - frame.y).mean() < 0.15


def test_a_marginal_density_leaves_the_other_columns_missing(frame):
    posterior, x = fit(frame[["colour", "y", "x"]], draws=20), np.linspace(-2, 8, 5)
    holes = posterior.log_density({"x": x, "y": x * np.nan, "colour": [None] * 5})
    np.testing.assert_allclose(posterior.density(x, columns="x").mean, np.exp(holes))


def test_a_chain_resumes_exactly(frame):
    data = frame.assign(a=frame.visits.mask(frame.index % 9 == 0), x=frame.x.round().mask(frame.index % 7 == 0))
    family = Columns(
        {("a", "visits"): Multinomial(), ("x", "y", "years"): Gaussian(), 0: Categorical(), 5: Exponential()}
    )
    chain = dpfast.Chain(data, family, rng=0)
    chain.step(5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(chain)).step(5).log_joint, chain.step(5).log_joint)


def test_a_saved_fit_gives_the_same_answers(mixed, frame, tmp_path):
    mixed.save(tmp_path / "fit.npz")
    again = dpfast.load(tmp_path / "fit.npz")
    np.testing.assert_array_equal(again.log_density(frame[frame.columns[::-1]]), mixed.log_density(frame))


@pytest.mark.parametrize(
    ("columns", "description"),
    [
        (["x", "y"], "Gaussian on 2 columns"),
        (["colour"], "Categorical on 1 column"),
        (["x", "colour", "y"], "Gaussian on 2 columns (x,y); Categorical on 1 column (colour)"),
    ],
)
def test_the_default_follows_the_types(frame, columns, description):
    assert dpfast.Chain(frame[columns], rng=0).family.description == description


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({}, "takes a dict"),
        ({("a", "b"): Poisson}, "must be an instance"),
        ({"a": Poisson()}, "no family for 'b'"),
        ({("a", "b"): Poisson(), 0: Gaussian()}, "column 'a' 2 times"),
        ({("a", "a", "b"): Poisson()}, "column 'a' 2 times"),
        ({("a", "c"): Poisson()}, "no column 'c'"),
        ({("a", 2): Poisson()}, "no column 2"),
        ({"a": Poisson(exposure="b"), "b": Binomial("a")}, "condition on each other"),
    ],
)
def test_bad_blocks(blocks, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dpfast.Chain({"a": [4, 5], "b": [1, 2]}, Columns(blocks))


def purity(labels, truth):
    return pd.crosstab(labels, truth).max(axis=1).sum() / len(labels)


def test_penguins_as_read(reference):
    penguins = reference("penguins")
    clustering = fit(penguins.drop(columns=["species", "year"])).clustering()
    assert purity(clustering.labels, penguins.species) > 0.97
    assert clustering.sizes[:6].sum() > 0.97 * len(penguins)  # at most a cluster for each species and sex


def test_house_votes_as_read(reference):
    votes = reference("house_votes_84")
    clustering = fit(votes.drop(columns="party")).components()
    assert purity(clustering.labels, votes.party) > 0.9
    assert clustering.sizes[:8].sum() > 0.95 * len(votes)


def test_diamonds_as_read(reference):
    trace = dpfast.Chain(reference("diamonds"), rng=0).step(5)
    assert trace.log_joint[-1] > trace.log_joint[0] > -np.inf
