"""Turn a list of moves, or the default, and what warm-up tuned, into a compiled schedule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpfast import moves as public
from dpfast._common.saved import Saved
from dpfast._core import latent, schedule
from dpfast._core.gibbs import Gibbs
from dpfast._core.split_merge import SplitMerge
from dpfast._core.state import Move, State
from dpfast._mcmc import uncollapsed
from dpfast._mcmc.parallel import AnchoredSweep
from dpfast._mcmc.problem import Problem

ITERATION_NS = 55_000  # the least work in a default iteration, so that Python's share of it stays small
REBUILD_ROUNDS = 512
LEAST_VISITS = 32  # in a default sweep, on average
URN_VISITS = 3000  # the least number of rows that the collapsed sweep after an anchored one should visit
URN_LARGE = 50


@dataclass
class Tuning(Saved):
    """What warm-up chooses, and then leaves alone. Periods are in rounds."""

    chances: np.ndarray  # a byte for each row: see src/moves/visits.pxd
    rounds: int = 1
    proposals: float = 1.0  # split-merge proposals a round
    hyper_period: int = 1
    rounding_period: int = 1
    rounding_spacing: int = 1
    imputation_spacing: int = 1
    urn_chances: np.ndarray | None = None  # for the collapsed half of ParallelGibbs, which the default then uses


def checked_moves(moves: Any) -> tuple[public.Move, ...] | None:
    if moves is None:
        return None
    if not isinstance(moves, Sequence) or not moves or not all(isinstance(move, public.Move) for move in moves):
        raise TypeError(f"moves must be a list of one or more moves, such as [dpfast.moves.Gibbs()], not {moves!r}")
    return tuple(moves)


def default_large(n_rows: int) -> int:
    return min(public.Gibbs().large, max(8, n_rows // 100))


def proposer(problem: Problem, scans: int = 0, *, selective: bool = False) -> SplitMerge:
    """Return a split-merge move. A selective one gives up early on most proposals that look hopeless."""
    d = problem.model.dimension
    guided = 0.75 if scans else 0.0 if d < 5 else 0.125 if selective else 0.5
    return SplitMerge(
        scans=scans or 3,
        guided=guided,
        growth=1.0 if d >= 32 or (selective and (d >= 5 or problem.n_rows < 500)) else 0.25,
        survival=1 / 128 if selective else 1.0,
        pilot=128 + 16 * d,
    )


def upkeep(problem: Problem, state: State, tuning: Tuning) -> list[tuple[Move, int]]:
    """Return the steps on everything but the partition, with their periods."""
    family, steps = state.family, list[tuple[Move, int]]()
    if len(family.incomplete_rows):
        steps.append((latent.Imputation(family.incomplete_rows, tuning.imputation_spacing), 1))
    if family.has_rounding:
        steps.append((latent.Rounding(tuning.rounding_spacing), tuning.rounding_period))
    if family.learns:
        steps.append((latent.Hyperparameters(), tuning.hyper_period))
    if problem.process.learned:
        steps.append((schedule.ProcessUpdate(), tuning.rounds))
    return steps


class Plan:
    """A compiled schedule, with handles on the moves that warm-up tunes and diagnostics read."""

    def __init__(
        self, problem: Problem, state: State, moves: tuple[public.Move, ...] | None, tuning: Tuning, clock: int = 0
    ) -> None:
        self.lazy_sweeps: list[Gibbs] = []
        self.proposers: list[SplitMerge] = []
        self.anchored_sweeps: list[AnchoredSweep] = []
        if not problem.model.is_conjugate:
            sweep = uncollapsed.move(problem, moves)
            others = [move for move, _ in upkeep(problem, state, tuning)]
            self.schedule = schedule.Schedule([sweep, *others], [1], 1, clock)
            return
        default = (
            public.Gibbs(large=default_large(problem.n_rows)) if tuning.urn_chances is None else public.ParallelGibbs()
        )
        steps = [(step, 1) for move in moves or [default] for step in self._compile(move, problem, state, tuning)]
        if moves is None:
            steps += steps[1:]  # small clusters mix only through the collapsed half, which is cheap
            self.proposers.append(split_merge := proposer(problem, selective=True))
            split_merge.proposals = max(1, round(tuning.proposals))
            steps.append((split_merge, max(1, round(1 / tuning.proposals))))
        steps += [*upkeep(problem, state, tuning), (schedule.Rebuild(), REBUILD_ROUNDS)]
        self.schedule = schedule.Schedule([move for move, _ in steps], [at for _, at in steps], tuning.rounds, clock)

    def _compile(self, move: public.Move, problem: Problem, state: State, tuning: Tuning) -> list[Move]:
        if isinstance(move, public.SplitMerge):
            self.proposers.append(proposer(problem, move.scans))
            return [self.proposers[-1]]
        if isinstance(move, public.Gibbs) and move.lazy and move.large < problem.n_rows:
            self.lazy_sweeps.append(Gibbs(tuning.chances, move.large))
            return [self.lazy_sweeps[-1]]
        if isinstance(move, public.Gibbs):
            return [Gibbs()]
        if not isinstance(move, public.ParallelGibbs):
            raise TypeError(f"moves holds {move!r}, which is not one of dpfast.moves")
        if not state.family.n_parameters:
            raise ValueError("moves holds ParallelGibbs, which needs a family that can draw its parameters")
        chances = None if tuning.urn_chances is None else tuning.chances
        self.anchored_sweeps.append(AnchoredSweep(problem, move.shards, move.anchors, chances))
        least = min(255, 256 * URN_VISITS // problem.n_rows)
        urn = np.zeros(problem.n_rows, np.uint8) if tuning.urn_chances is None else tuning.urn_chances
        return [schedule.Call(self.anchored_sweeps[-1]), Gibbs(np.maximum(urn, least), URN_LARGE)]

    def counts(self) -> np.ndarray:
        """Return the splits proposed and accepted, then the merges."""
        counts = [[move.splits, move.accepted_splits, move.merges, move.accepted_merges] for move in self.proposers]
        return np.array(counts, np.int64).reshape(-1, 4).sum(axis=0)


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


def tuned(problem: Problem, state: State, chances: np.ndarray, plan: Plan | None = None) -> Tuning:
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
