"""Geweke's (2004) test: a chain that alternates with fresh data from its own parameters samples the prior."""

import numpy as np
import pytest
from cases import GENERATIVE
from enumeration import LIMIT
from exact import z_score
from scipy import stats

import dpfast
from dpfast.moves import Gibbs, SplitMerge

ALPHA = dpfast.priors.Gamma(4, 3)


def worst_score(case, simulate, steps):
    rng = np.random.default_rng(2)
    process = dpfast.DirichletProcess(ALPHA)
    chain = dpfast.Chain(case.data, case.family, process, moves=[Gibbs(), SplitMerge()], rng=3)
    hypers, traces = [], []
    for _ in range(steps):
        data = simulate(chain.draw_parameters(), chain.labels, rng)
        chain.set_data(data if case.observe is None else case.observe(data))
        trace = chain.sampler.run(1, 3)
        hypers.append(trace.hypers[0])
        traces.append([trace.alpha[0], trace.n_clusters[0]])

    n = len(chain.labels)
    law = stats.gamma(ALPHA.shape, scale=1 / ALPHA.rate)
    scores = [z_score(traces[100:], [law.mean(), law.expect(lambda alpha: np.sum(alpha / (alpha + np.arange(n))))])]
    learned = chain.family.hyperparameters(np.array(hypers[100:]))
    assert learned.keys() == case.prior_means.keys()
    scores += [z_score(learned[name], mean) for name, mean in case.prior_means.items()]
    return max(np.abs(score).max() for score in scores)


@pytest.mark.parametrize("case", GENERATIVE, ids=lambda case: case.name)
def test_updates_leave_the_joint_distribution_alone(case):
    assert worst_score(case, case.simulate, case.steps) < LIMIT


def test_a_planted_error_is_caught():
    case = next(case for case in GENERATIVE if case.name == "gaussian-wishart")

    def too_wide(drawn, labels, rng):
        return case.simulate(drawn | {"covariance": 1.1 * drawn["covariance"]}, labels, rng)

    assert worst_score(case, too_wide, steps=12_000) > LIMIT
