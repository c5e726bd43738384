"""The variational fit: a start and new clusters from the sampler's moves, judged by the bound."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dpfast._approximate.variational.ascent import SHARD_ROWS, Ascent, Sums
from dpfast._approximate.variational.result import Approximation
from dpfast._approximate.variational.sticks import Sticks
from dpfast._common import checks
from dpfast._common.notices import ProgressBar, warn
from dpfast._core import latent, mixture
from dpfast._core.gibbs import Gibbs
from dpfast._core.search import Search
from dpfast._core.state import State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.run import Driver
from dpfast._mcmc.schedule import Tuning, proposer, upkeep
from dpfast._mcmc.warmup.search import Seeker
from dpfast._mcmc.warmup.starts import compact, starting_labels
from dpfast._results.convergence import ConvergenceWarning
from dpfast._results.mixtures import Snapshot

LATENT_ROUNDS = 12
HYPER_DRAWS = 24
TRIAL_PASSES = 8
FEW_ROWS = 5000  # below this a failed trial is cheap, and is repeated


def variational(
    data: Any,
    family: Any = None,
    process: Any = None,
    *,
    init: Any = None,
    tolerance: float = 5e-5,
    max_passes: int = 1000,
    threads: int | None = None,
    progress: bool | None = None,
    rng: Any = None,
) -> Approximation:
    """Fit a quick approximation to the posterior, by truncated stick-breaking (Blei and Jordan 2006).

    The truncation grows by itself. Splits, merges and changes of order are kept only if they raise the bound.

    Parameters
    ----------
    data, family, threads, progress, rng
        As for `sample`. One seed gives one result whatever `threads` is.
    process : DirichletProcess, PitmanYor or FiniteDirichlet, optional
        What has a prior is learned.
    init : "one", "singletons", integer labels or an earlier result, optional
        Start there. By default the start is found as a chain's is.
    tolerance : float
        Stop when a pass over the rows raises the bound by less than this for each row.
    max_passes : int
        Stopping here gives a warning.

    Returns
    -------
    Approximation
    """
    tolerance, max_passes = checks.real(tolerance, "tolerance", 0), checks.integer(max_passes, "max_passes", 1)
    driver = Driver(threads, None, progress)
    generator = np.random.Generator(np.random.SFC64(checks.generator(rng).integers(2**63, size=4)))
    problem = Problem.of(data, family, process)
    sticks, workers = Sticks(problem.process), min(driver.threads, 1 + problem.n_rows // SHARD_ROWS)
    _check_family(problem)
    with ProgressBar(driver.progress) as bar, ThreadPoolExecutor(workers, "dpfast") as pool:
        bar.begin("variational", 0, "pass")
        state = _start(problem, init, generator)
        kernels = [problem.model.kernel(problem.rows, state.latent) for _ in range(workers)]
        hyper = _typical_hyper(state)
        for kernel in kernels:
            kernel.set_hyper(hyper)
        ascent = Ascent(kernels, sticks, pool, lambda: bar.add(1))
        sums = ascent.start(mixture.expand(ascent.kernel, state.statistics()), state.cluster_sizes() * 1.0)
        sums, bounds, converged = _optimise(problem, ascent, sums, tolerance * problem.n_rows, max_passes, generator)
    if not converged:
        warn(
            f"the variational bound was still rising after {max_passes:,} passes: raise max_passes", ConvergenceWarning
        )
    statistics = sums.clusters[:, ascent.kernel.statistic_columns]
    snapshot = Snapshot(sums.sizes, statistics, hyper, *sticks.values(sums.sizes), sticks.weights(sums.sizes))
    held = ["hyperparameters"] * state.family.learns + ["missing values"] * bool(len(state.family.incomplete_rows))
    held += ["unrounded values"] * state.family.has_rounding
    return Approximation(problem, snapshot, np.array(bounds) + problem.log_jacobian, converged, tuple(held))


def _check_family(problem: Problem) -> None:
    problem.model.require_conjugacy("variational")
    kernel = problem.model.kernel(problem.take(np.arange(1)).rows)
    empty = mixture.expand(kernel, np.zeros((1, len(kernel.statistic_columns))))
    if not kernel.n_parameters or np.isnan(mixture.draw_parameters(kernel, empty, None)).all():
        raise ValueError("variational needs a family with `expect` and `log_likelihood`: use dpfast.sample")


def _start(problem: Problem, init: Any, rng: np.random.Generator) -> State:
    """Return a good partition, with latent values and hyperparameters drawn to suit it."""
    if init is None:
        state = Seeker(problem, rng, lambda state: None).find(None)
    else:
        state = problem.state(starting_labels(problem, init, rng), rng)
    if state.family.has_rounding or len(state.family.incomplete_rows):
        # Values drawn once from the posterior look like a sample from the fit. Mere jitter would add clusters.
        steps = [move for move, _ in upkeep(problem, state, Tuning(np.empty(0, np.uint8)))]
        for move in [*steps, Gibbs()] * LATENT_ROUNDS:
            move(state)
    return state


def _typical_hyper(state: State) -> np.ndarray:
    if not state.family.learns:
        return state.family.get_hyper()
    step, draws = latent.Hyperparameters(), []
    for _ in range(HYPER_DRAWS):
        step(state)
        draws.append(state.family.get_hyper())
    return np.mean(draws[HYPER_DRAWS // 4 :], axis=0)


def _optimise(
    problem: Problem, ascent: Ascent, sums: Sums, tolerance: float, max_passes: int, rng: np.random.Generator
) -> tuple[Sums, list[float], bool]:
    """Climb, and try splits until they stop helping. Return as `Ascent.climb` does."""
    sums, bounds, converged = ascent.climb(sums, tolerance, max_passes)
    failures = 0
    while converged and failures < (4 if problem.n_rows < FEW_ROWS else 1):
        failures += 1
        if (trial := _split(problem, ascent, sums, rng)) is None:
            continue
        trial = ascent.climb(trial, tolerance, TRIAL_PASSES)[0]
        if trial.bound > sums.bound + tolerance:
            failures *= len(trial.clusters) <= len(sums.clusters)
            sums, more, converged = ascent.climb(trial, tolerance, max_passes - len(bounds))
            bounds += more
    return sums, bounds, converged


def _split(problem: Problem, ascent: Ascent, sums: Sums, rng: np.random.Generator) -> Sums | None:
    """Offer every cluster a split, on labels drawn from the fit. Return a start from those that are taken."""
    labels = compact(mixture.assign(ascent.kernel, sums.clusters, sums.sizes, rng))
    state = State(ascent.kernel, problem.process, ascent.sticks.values(sums.sizes), labels, rng)
    splitter = proposer(problem, scans=4)
    Search(splitter)(state)
    return ascent.start(state.clusters(), state.cluster_sizes() * 1.0) if splitter.accepted_splits else None
