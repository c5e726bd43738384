"""What enumeration is too small to reach: batches, pilots, rows found by chance and proposals stopped early."""

import numpy as np
import pytest
from cases.gaussian import log_marginal
from enumeration import LIMIT
from exact import z_score
from scipy import special

import dpfast
from dpfast._core.schedule import Schedule
from dpfast._core.split_merge import Proposer

PRIOR = {"mean": 0, "kappa": 0.5, "dof": 30, "scale": 28 * np.eye(1)}
EACH = 45  # copies of each of two values


def exact_shares():
    """With two values and at most two clusters, a partition is known by the copies of each beside the first row."""
    grid = np.arange(EACH + 1)
    first, second = np.meshgrid(grid[1:], grid, indexing="ij")
    marginals = np.array(
        [[log_marginal(np.repeat([[-0.9], [0.9]], [a, b], 0), **PRIOR) if a + b else 0 for b in grid] for a in grid]
    )
    ways = special.comb(EACH - 1, first - 1) * special.comb(EACH, second)
    process, sizes = dpfast.FiniteDirichlet(2, 1.0), first + second
    priors = [
        process.log_probability([s for s in (size, 2 * EACH - size) if s], process.initial()) for size in sizes.flat
    ]
    log_weights = marginals[first, second] + marginals[EACH - first, EACH - second] + np.reshape(priors, sizes.shape)
    weights, smaller = special.softmax(log_weights + np.log(ways)), np.minimum(sizes, 2 * EACH - sizes)
    return np.array([weights[smaller <= bound].sum() for bound in (0, 3, 20)])


@pytest.mark.parametrize(
    "settings",
    [
        {"growth": 1.0},
        {"growth": 0.25, "survival": 1 / 64},
        {"growth": 1.0, "survival": 0.3, "guided": 0.5, "scans": 2, "pilot": 20},
    ],
    ids=["batches", "stopping", "pilot"],
)
def test_proposals_on_ninety_rows_are_exact(settings, monkeypatch):
    x = np.repeat([-0.9, 0.9], EACH)
    chain = dpfast.Chain(x, dpfast.Gaussian(**PRIOR), dpfast.FiniteDirichlet(2, 1.0), init="one", rng=0)
    monkeypatch.setattr(chain.sampler.plan, "schedule", Schedule([Proposer(proposals=16, **settings)], [1]))
    entropy = chain.step(40_000).entropy
    bounds = np.array([0.5, 3.5, 20.5]) / (2 * EACH)
    events = entropy[:, np.newaxis] < special.entr(bounds) + special.entr(1 - bounds)
    exact = exact_shares()
    assert np.abs(z_score(events, exact)).max() < LIMIT
    assert np.abs(z_score(events, 1.15 * exact)).max() > LIMIT
