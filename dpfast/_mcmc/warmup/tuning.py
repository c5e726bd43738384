"""The second part of warm-up: run the real schedule, and share out its work."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from dpfast._core.gibbs import Gibbs
from dpfast._core.state import State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.sampler import Sampler
from dpfast._mcmc.schedule import Plan, Tuning, default_large
from dpfast._mcmc.trace import Trace
from dpfast.moves._parallel import URN_LARGE, URN_VISITS

ITERATION_NS = 55_000  # the least work in a default iteration, so that Python's share of it stays small
LEAST_VISITS = 32  # in a default sweep, on average
LEAST_WARM_UP, MOST_WARM_UP = 64, 2048
PATIENT_NS = 1e9


def tune(chain: Sampler, iterations: int | None, patient: bool) -> None:
    try:
        _adapt(chain, iterations, patient)
    finally:
        _retune(chain, chain.plan)
    _tune_parallel(chain)


def _retune(chain: Sampler, plan: Plan | None) -> None:
    chances = chain.tuning.chances
    chain.retune(Tuning(chances) if chain.moves else share_work(chain.problem, chain.state, chances, plan))


def _adapt(chain: Sampler, n: int | None, patient: bool) -> None:
    leaving = np.zeros(chain.problem.n_rows, np.float32)
    chain.tuning.chances.fill(255)
    done, stretches, least = 0, list[Trace](), LEAST_WARM_UP
    if patient:
        cost = chain.problem.n_rows * chain.state.n_clusters * chain.problem.model.costs.score
        least = int(np.clip(PATIENT_NS / cost, least, MOST_WARM_UP // 2))
    while done < n if n else done < least or (done < MOST_WARM_UP and _drifts(*stretches[-2:])):
        _retune(chain, chain.plan if done else None)
        count = min(max(1, done), (n or 10**8) - done)
        for sweep in chain.plan.lazy_sweeps:
            sweep.learn(leaving, 1 / (1 + done * chain.tuning.rounds))
        stretches.append(chain.step(count))
        chain.watch(chain.state)
        done += count


def _tune_parallel(chain: Sampler) -> None:
    state, tuning = chain.state, chain.tuning
    if chain.plan.anchored_sweeps and not chain.plan.lazy_sweeps:
        tuning = replace(tuning, chances=survey(state, small_only=False))
    elif chain.moves is None and suits_parallel(chain.problem, state, tuning.chances):
        tuning = replace(tuning, proposals=tuning.proposals / 4)
    elif not chain.plan.anchored_sweeps:
        return
    chain.retune(replace(tuning, urn_chances=survey(state, small_only=True)))


def _drifts(before: Trace, last: Trace) -> bool:
    """Say whether the fit is still improving, or clusters that overlap are still gaining on the others."""
    fit, entropy = last.log_joint.mean() - before.log_joint.mean(), last.entropy.mean() - before.entropy.mean()
    return bool(fit > 3 * last.log_joint.std() or entropy > max(0.01, 1.5 * last.entropy.std()))


def survey(state: State, *, small_only: bool) -> np.ndarray:
    """Learn visit probabilities from one collapsed sweep over every row."""
    chances = np.full(state.n_rows, 255, np.uint8)
    sweep = Gibbs(chances, URN_LARGE)
    sweep.learn(np.zeros(state.n_rows, np.float32), 1.0, small_only)
    sweep(state)
    return chances


def suits_parallel(problem: Problem, state: State, chances: np.ndarray) -> bool:
    """Say whether anchored sweeps would mix faster: on many rows in clusters that overlap, so that few are lazy."""
    visits, costs = problem.n_rows * (chances.mean() + 1) / 256, problem.model.costs
    work = visits * state.n_clusters * costs.score
    return bool(state.family.n_parameters) and visits > 4 * URN_VISITS and work > 10 * state.n_clusters * costs.update


def share_work(problem: Problem, state: State, chances: np.ndarray, plan: Plan | None = None) -> Tuning:
    """Share out the default schedule's work, from the costs of the steps and how `plan`'s proposals fared."""
    if not problem.model.is_conjugate:
        return Tuning(chances)
    n, count, costs = problem.n_rows, state.n_clusters + 1, problem.model.costs
    # On few rows the clusters come and go, and chances learned under one partition would freeze the next.
    np.maximum(chances, min(255, 256 * LEAST_VISITS // n), out=chances)
    sizes = state.cluster_sizes()
    eager = sizes[sizes <= default_large(n)].sum() / n  # rows of small clusters are always visited
    visited = eager + (1 - eager) * (chances.mean() + 1) / 256
    sweep = n * (1 + visited * (20 + 50 * visited + count * costs.score)) + 2 * costs.refresh

    proposal, success = 4 * costs.refresh + n / count * (5 + costs.score), 0.02
    if plan is not None:
        splits, accepted_splits, merges, accepted_merges = plan.counts()
        tried = splits + merges + 1
        proposal = (proposal + plan.proposers[0].work * (15 + 3 * costs.score + costs.refresh / 32)) / tried
        proposal += costs.refresh
        success = (accepted_splits + accepted_merges) / tried
    share = float(np.clip(1000 * success, 0.1, 1.0) + np.clip(10 * success, 0, 1))
    work = sweep * (1 + share)
    rounds = max(1, round(ITERATION_NS / (1 if problem.process.learned else 3) / work))

    # The other steps each get about a tenth of the time. Hyperparameters get more on few rows, where they
    # move with the partition, and rounding where it is coarse.
    update = (count + 2) * costs.update
    hyper_period = min(math.ceil(min(10, 3 + n / 200) * update / work), 16 * rounds)
    spacing = 1
    if state.family.has_rounding:
        allowed = work * (0.1 + 2 * problem.model.coarseness(state.clusters()))
        spacing = math.ceil(n * (20 + 20 * problem.model.dimension + 4 * costs.score) / allowed)
    rounding_period = min(spacing, hyper_period)
    imputation = len(state.family.incomplete_rows) * (150 + count * 12 * costs.score)
    return Tuning(
        chances,
        rounds,
        float(np.clip(share * sweep / proposal, 1 / 64, 1024)),
        hyper_period,
        rounding_period,
        spacing // rounding_period,
        max(1, min(16, math.ceil(imputation / work))),
    )
