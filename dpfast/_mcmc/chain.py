"""One Markov chain, to be stepped by `sample` or by the user's own sampler."""

from __future__ import annotations

from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._core import mixture
from dpfast._mcmc.problem import Problem, first_copies
from dpfast._mcmc.sampler import Sampler
from dpfast._mcmc.schedule import Tuning
from dpfast._mcmc.trace import Trace
from dpfast._mcmc.warmup import warm_up
from dpfast._mcmc.warmup.shares import first_tuning
from dpfast._mcmc.warmup.starts import compact, starting_labels
from dpfast._mcmc.weighting import effective, weighted_hyper, weighted_sizes, weighted_statistics
from dpfast.families._base import Model
from dpfast.moves import Move, ParallelGibbs
from dpfast.moves._base import ALWAYS, checked_moves
from dpfast.processes import Process
from dpfast.random._cluster_weights import draw_weights

MAX_STEPS = 10**8  # in one call: the traces take 48 bytes a step
MAX_THREADS = 4096


def initial_labels(problem: Problem, init: Any, rng: np.random.Generator) -> np.ndarray:
    """Read `init`, which labels the user's rows. Where they repeat, the first copy decides."""
    if problem.copies is None or init is None or isinstance(init, str):
        return starting_labels(problem, init, rng)
    return compact(starting_labels(problem.with_copies(), init, rng)[first_copies(problem.copies)])


def check_moves(problem: Problem, moves: tuple[Move, ...] | None) -> None:
    if not problem.design.is_exchangeable and any(isinstance(move, ParallelGibbs) for move in moves or ()):
        raise ValueError("moves holds ParallelGibbs, which cannot be used with by or known: use Gibbs")


def start_chain(problem: Problem, moves: Any, init: Any, rng: Any) -> Sampler:
    """Return a chain at its start, from the arguments of `sample` that have these names."""
    moves = checked_moves(moves)
    check_moves(problem, moves)
    generator = np.random.Generator(np.random.SFC64(checks.generator(rng).integers(2**63, size=4)))
    state = problem.state(initial_labels(problem, init, generator), generator)
    chances = np.full(problem.n_rows, ALWAYS, np.uint8)
    tuning = Tuning(chances) if moves else first_tuning(problem, state, chances)
    return Sampler(problem, state, moves, tuning, "drawn" if init is None else "given")


class Chain:
    """One Markov chain over the partitions of `data`.

    Parameters
    ----------
    data, family, process, weights, by, known, moves, init, rng
        As for `dpfast.sample`.
    threads : int
        The threads that `moves.ParallelGibbs` may use. They never change the draws.

    Notes
    -----
    A chain can be pickled. Calls from several threads take turns. It takes repeated rows as they are, because
    `set_data` may part them.
    """

    def __init__(
        self,
        data: Any,
        family: Any = None,
        process: Any = None,
        *,
        weights: Any = None,
        by: Any = None,
        known: Any = None,
        moves: Any = None,
        init: Any = None,
        threads: int = 1,
        rng: Any = None,
    ) -> None:
        threads = checks.integer(threads, "threads", 1, MAX_THREADS)
        per_row = {"weights": weights, "by": by, "known": known}
        problem = data if isinstance(data, Problem) else Problem.of(data, family, process, **per_row)
        self.sampler = start_chain(problem, moves, init, rng)
        self.sampler.threads = threads

    @property
    def family(self) -> Model:
        """The family, with all that was derived from the data."""
        return self.sampler.problem.model

    @property
    def process(self) -> Process:
        return self.sampler.problem.process

    @property
    def labels(self) -> np.ndarray:
        """Each row's cluster, from 0. The numbers are arbitrary, but match the rows of `draw_parameters`."""
        with self.sampler.lock:
            return self.sampler.state.labels()

    def warm_up(self, n: int | None = None) -> None:
        """Find the posterior and tune the moves, by short cuts that are not exact. All tuning then freezes.

        Parameters
        ----------
        n : int, optional
            The iterations spent on tuning, after the search. By default they go on until the chain stops
            drifting. 0 does nothing at all.
        """
        warm_up(self.sampler, None if n is None else checks.integer(n, "n", 0, MAX_STEPS))

    def step(self, n: int = 1) -> Trace:
        """Take `n` exact iterations, and return their trace."""
        return self.sampler.step(checks.integer(n, "n", 0, MAX_STEPS))

    def draw_parameters(self) -> dict[str, np.ndarray]:
        """Draw the clusters' parameters given the partition.

        Returns
        -------
        dict
            Arrays in the data's units, with a row for each cluster of `labels`. "weight" sums to less than 1:
            the rest belongs to the clusters that hold no row. With `by`, it is the weight that the strata share,
            and "stratum_weight", of shape (clusters, strata), holds their own. With `weights`, all describe the
            weighted population.
        """
        with self.sampler.lock:
            state, rng = self.sampler.state, self.sampler.state.generator
            design, weights = self.sampler.problem.design, self._draw_weights()
            if design.weights is None or not design.is_weighted:
                drawn = self.sampler.drawn = mixture.draw_parameters(state.family, state.clusters(), rng)
            else:
                kernel = self.family.kernel(self.sampler.problem.rows, state.latent)  # the chain keeps its own as it is
                kernel.set_hyper(state.family.get_hyper())
                statistics = weighted_statistics(kernel, state.labels(), state.n_clusters, design.weights)
                weighted_hyper(kernel, statistics, self.family.costs, rng)
                drawn = mixture.draw_parameters(kernel, mixture.expand(kernel, statistics), rng)
            return weights | self.family.parameters(drawn)

    def _draw_weights(self) -> dict[str, np.ndarray]:
        state, design, rng = self.sampler.state, self.sampler.problem.design, self.sampler.state.generator
        row_weights, sizes = design.weights if design.is_weighted else None, state.cluster_sizes()
        if design.strata is None:
            if row_weights is not None:
                sizes = weighted_sizes(sizes, np.bincount(state.labels(), effective(row_weights)), state.sigma)
            rest = self.process.remainder(state.n_rows, state.n_clusters, state.alpha, state.sigma, rng)
            return {"weight": draw_weights(sizes, state.sigma, rest, rng)[:-1]}
        shared, strata = state.prior.values(state.slot_names()), design.strata
        shapes = np.tile(shared["stratum_alpha"] * shared["weights"], (len(strata.labels), 1))
        counts = 1.0 if row_weights is None else effective(row_weights, strata.codes)
        np.add.at(shapes, (strata.codes, state.labels()), counts)
        own = draw_weights(shapes[:, :-1], 0.0, shapes[:, -1], rng)
        return {"weight": shared["weights"][:-1], "stratum_weight": own[:, :-1].T}

    def set_data(self, values: Any) -> None:
        """Give the same rows new values, keeping the partition, the hyperparameters and the prior.

        Where values are rounded or missing, a row that has changed has the true ones drawn afresh, given the
        parameters that `draw_parameters` last returned. Each row keeps its weight, stratum and known class.
        """
        with self.sampler.lock:
            old = self.sampler.problem
            table = old.schema.match(values, "values")
            if table.n_rows != old.n_rows:
                raise ValueError(f"values has {table.n_rows:,} rows, and the chain {old.n_rows:,}")
            problem = Problem.reading(table, old.schema, old.model, old.process, old.design)
            sampler = self.sampler
            sampler.replace_rows(problem)
            if sampler.start == "found":  # what warm-up tuned for the old values no longer holds
                sampler.start = "given"
                if sampler.moves is None:
                    sampler.retune(first_tuning(problem, sampler.state, sampler.tuning.chances))
