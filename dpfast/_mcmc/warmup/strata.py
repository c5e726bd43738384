"""The search where only the strata can tell the clusters apart, as documents do for the topics of their words."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dpfast._core.gibbs import GibbsSweep
from dpfast._core.state import State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.steps import conditional_steps
from dpfast._mcmc.warmup.starts import compact

IDENTIFYING_COLUMNS = 3  # of categories: with fewer, many mixtures give the rows one and the same law
MOST_CELLS = 32
STRETCH, MOST_STRETCHES = 25, 12  # sweeps between looks at the fit, and looks


def needs_strata(problem: Problem) -> bool:
    kinds = list(problem.model.kinds.values())
    return problem.design.strata is not None and set(kinds) == {"category"} and len(kinds) < IDENTIFYING_COLUMNS


def find(problem: Problem, rng: np.random.Generator, watch: Callable[[State], None], given: State | None) -> State:
    """Start with half of each stratum's rows in one cluster, and sweep until the fit stops rising.

    From labels that ignore the strata, the hyperparameters would make all clusters and all strata alike. From labels
    that follow them wholly, the strata's concentration would vanish. Either would then hold the labels in place.
    """
    strata = problem.design.strata
    assert strata is not None
    count = min(len(strata.labels), MOST_CELLS)
    cells = rng.permutation(len(strata.labels))[strata.codes] % count
    labels = np.where(rng.random(problem.n_rows) < 0.5, cells, rng.integers(count, size=problem.n_rows))
    state = given or problem.state(compact(labels), rng)
    moves, before = [*(step.move for step in conditional_steps(problem, state)), GibbsSweep()], -math.inf
    for _ in range(MOST_STRETCHES):
        fits = []
        for _ in range(STRETCH):
            watch(state)
            for move in moves:
                move(state)
            fits.append(state.log_joint())
        if abs(np.mean(fits) - before) < np.std(fits):
            break
        before = float(np.mean(fits))
    return state
