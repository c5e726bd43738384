"""The Gibbs sampler of examples/regression_errors.py, and what it needs of a Chain."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from enumeration import LIMIT
from exact import z_score

import dpfast

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "regression_errors.py"))


def worst_score(steps, *, forgetful=False):
    """Alternate the sampler with fresh responses from its own parameters: all must then follow their priors."""
    rng, n, family, sd = np.random.default_rng(0), 5, EXAMPLE["ERRORS"], EXAMPLE["PRIOR_SD"]
    x, y = 0.1 * rng.normal(size=(n, 2)), rng.normal(size=n)
    moves = [dpfast.moves.Gibbs(), dpfast.moves.SplitMerge()]
    chain, seen = dpfast.Chain(y, family, dpfast.DirichletProcess(1.0), moves=moves, rng=1), []
    for _ in range(steps):
        beta, mean, variance = EXAMPLE["gibbs_step"](chain, x, y, rng)
        y = x @ beta + rng.normal(mean, np.sqrt(variance))
        chain.set_data(y if forgetful else y - x @ beta)
        seen.append([*beta, *beta**2, chain.labels.max() + 1, mean[0], 1 / variance[0], mean[0] ** 2 / variance[0]])
    prior = [0, 0, sd**2, sd**2, np.sum(1 / np.arange(1, n + 1)), 0, family.dof / family.scale.item(), 1 / family.kappa]
    return np.abs(z_score(seen[100:], prior, batches=25)).max()


def test_the_embedding_leaves_the_joint_distribution_alone():
    assert worst_score(6000) < LIMIT


def test_wrong_residuals_are_caught():
    assert worst_score(3000, forgetful=True) > LIMIT


def test_the_example_finds_the_slopes_more_sharply_than_least_squares(capsys):
    EXAMPLE["main"]()
    table = np.loadtxt(capsys.readouterr().out.replace("±", "").splitlines()[1:])
    truth, mean, sd, _, least_squares_error = table.T
    assert np.all(np.abs(mean - truth) < 4 * sd) and np.all(sd < least_squares_error / 3)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_new_data_are_copied_and_give_the_chain_that_they_would_have_made(dtype):
    rng, options = np.random.default_rng(0), {"init": np.arange(30) % 3, "moves": [dpfast.moves.Gibbs()], "rng": 0}
    first, second = rng.normal(size=30), rng.normal(size=30).astype(dtype)
    changed, fresh = (dpfast.Chain(data, EXAMPLE["ERRORS"], **options) for data in (first, second))
    changed.set_data(second)
    second[:] = 0
    np.testing.assert_allclose(changed.step(5).log_joint, fresh.step(5).log_joint, rtol=1e-6)
