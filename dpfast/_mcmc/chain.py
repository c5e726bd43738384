"""One Markov chain, to be stepped by `sample` or by the user's own sampler."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._core import mixture
from dpfast._core.state import Move, State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.schedule import Plan, Tuning, checked_moves, suits_parallel, survey, tuned
from dpfast._mcmc.trace import Trace
from dpfast._mcmc.warmup.search import Seeker
from dpfast._mcmc.warmup.starts import starting_labels
from dpfast.families._base import Model, map_rows
from dpfast.processes import Process

LEAST_WARM_UP, MOST_WARM_UP = 64, 2048
PATIENT_NS = 1e9
MAX_STEPS = 10**8  # in one call: the traces take 48 bytes a step


def paced(total: int, seconds: float) -> Iterator[int]:
    """Cut `total` steps into batches that each take the caller about `seconds`. Draws never depend on the cuts."""
    count = 1
    while total > 0:
        start, count = time.perf_counter(), min(count, total)
        yield count
        total -= count
        count = int(count * min(8, seconds / (time.perf_counter() - start + 1e-9))) + 1


class Chain:
    """One Markov chain over the partitions of `data`.

    Parameters
    ----------
    data, family, process, moves, init, rng
        As for `dpfast.sample`.
    threads : int
        The threads that `moves.ParallelGibbs` may use. They never change the draws.

    Notes
    -----
    A chain can be pickled. Calls from several threads take turns.
    """

    _plan: Plan

    def __init__(
        self,
        data: Any,
        family: Any = None,
        process: Any = None,
        *,
        moves: Any = None,
        init: Any = None,
        threads: int = 1,
        rng: Any = None,
    ) -> None:
        self._threads = checks.integer(threads, "threads", 1, 4096)
        self._moves = checked_moves(moves)
        self._problem = problem = data if isinstance(data, Problem) else Problem.of(data, family, process)
        generator = np.random.Generator(np.random.SFC64(checks.generator(rng).integers(2**63, size=4)))
        self._state = problem.state(starting_labels(problem, init, generator), generator)
        self._start = "drawn" if init is None else "given"
        self._begin()
        self._retune(np.full(problem.n_rows, 255, np.uint8))

    @property
    def family(self) -> Model:
        """The family, with all that was derived from the data."""
        return self._problem.model

    @property
    def process(self) -> Process:
        return self._problem.process

    @property
    def labels(self) -> np.ndarray:
        """Each row's cluster, from 0. The numbers are arbitrary, but match the rows of `draw_parameters`."""
        with self._lock:
            return self._state.labels()

    def warm_up(self, n: int | None = None) -> None:
        """Find the posterior and tune the moves, by short cuts that are not exact. All tuning then freezes.

        Parameters
        ----------
        n : int, optional
            The iterations spent on tuning, after the search. By default they go on until the chain stops
            drifting. 0 does nothing at all.
        """
        if n is not None and checks.integer(n, "n", 0, MAX_STEPS) == 0:
            return
        with self._lock:
            patient = False
            if self._start != "found":
                seeker = Seeker(self._problem, self._state.generator, self._watch)
                self._state, self._start = seeker.find(self._state if self._start == "given" else None), "found"
                patient = seeker.unresolved
            self._watch(self._state)
            try:
                self._adapt(n, patient)
            finally:
                self._retune(self._tuning.chances, self._plan)
                self._counts[:] = 0
            self._tune_parallel()

    def step(self, n: int = 1) -> Trace:
        """Take `n` exact iterations, and return their trace."""
        if checks.integer(n, "n", 0, MAX_STEPS) <= 1:
            return self._run(n)
        with self._lock:
            return Trace.joined([self._run(count) for count in paced(n, 0.1)])

    def draw_parameters(self) -> dict[str, np.ndarray]:
        """Draw the clusters' parameters given the partition.

        Returns
        -------
        dict
            Arrays in the data's units, with a row for each cluster of `labels`. "weight" sums to less than 1:
            the rest belongs to the clusters that hold no row.
        """
        with self._lock:
            state, rng = self._state, self._state.generator
            rest = self.process.remainder(state.n_rows, state.n_clusters, state.alpha, state.sigma, rng)
            weights = rng.standard_gamma(state.cluster_sizes() - state.sigma)
            weights /= weights.sum() + rng.standard_gamma(rest)
            drawn = mixture.draw_parameters(state.family, state.clusters(), rng)
            return {"weight": weights, **self.family.parameters(drawn)}

    def set_data(self, values: Any) -> None:
        """Give the same rows new values, keeping the partition, the hyperparameters and the prior."""
        with self._lock:
            old = self._problem
            table = old.schema.match(values, "values")
            if table.n_rows != old.n_rows:
                raise ValueError(f"values has {table.n_rows:,} rows, and the chain {old.n_rows:,}")
            problem = Problem.reading(table, old.schema, old.model, old.process)
            latent = old.model.latent(problem.rows, self._state.generator)
            if latent is None and self._state.family.reread(problem.rows):
                self._state.rebuild()
            else:
                self._state.set_family(old.model.kernel(problem.rows, latent))
            self._tuning.chances.fill(255)
            self._tuning.urn_chances = None
            other_steps = latent is not None or self._state.latent is not None
            self._problem, self._state.latent = problem, latent
            if other_steps or self._plan.anchored_sweeps:
                self._use(self._tuning)

    def _begin(self) -> None:
        self._lock = threading.RLock()
        self._stopping, self._watched = False, self._state
        self._counts = np.zeros(4, np.int64)

    def _use(self, tuning: Tuning, clock: int | None = None) -> None:
        if hasattr(self, "_plan"):
            self._counts += self._plan.counts()
            clock = self._plan.schedule.clock
        self._tuning, self._plan = tuning, Plan(self._problem, self._state, self._moves, tuning, clock or 0)

    def _retune(self, chances: np.ndarray, plan: Plan | None = None) -> None:
        self._use(Tuning(chances) if self._moves else tuned(self._problem, self._state, chances, plan))

    def _adapt(self, n: int | None, patient: bool) -> None:
        """Run the real schedule while the sweeps learn whom to visit, in stretches of doubling length."""
        chances, leaving = self._tuning.chances, np.zeros(self._problem.n_rows, np.float32)
        chances.fill(255)
        done, stretches, least = 0, list[Trace](), LEAST_WARM_UP
        if patient:
            # Data that only a pile of overlapping clusters can fit settle by diffusion, too slowly to be seen at first.
            cost = self._problem.n_rows * self._state.n_clusters * self._problem.model.costs.score
            least = int(np.clip(PATIENT_NS / cost, least, MOST_WARM_UP // 2))
        while done < n if n else done < least or (done < MOST_WARM_UP and _drifts(*stretches[-2:])):
            self._retune(chances, self._plan if done else None)
            count = min(max(1, done), (n or MAX_STEPS) - done)
            for sweep in self._plan.lazy_sweeps:
                sweep.learn(leaving, 1 / (1 + done * self._tuning.rounds))
            stretches.append(Trace.joined([self._run(batch) for batch in paced(count, 0.1)]))
            self._watch(self._state)
            done += count

    def _tune_parallel(self) -> None:
        state, tuning = self._state, self._tuning
        if self._plan.anchored_sweeps and not self._plan.lazy_sweeps:
            tuning = replace(tuning, chances=survey(state, small_only=False))
        elif self._moves is None and suits_parallel(self._problem, state, tuning.chances):
            tuning = replace(tuning, proposals=tuning.proposals / 4)
        elif not self._plan.anchored_sweeps:
            return
        self._use(replace(tuning, urn_chances=survey(state, small_only=True)))

    def _run(self, count: int, thin: int = 1, observer: Move | None = None) -> Trace:
        """Return `count` draws, or fewer if the chain is stopped."""
        with self._lock:
            family = self._state.family
            for sweep in self._plan.anchored_sweeps:
                sweep.threads = self._threads
            table, hypers = np.empty((count, 6)), np.empty((max(1, count * family.learns), family.n_hyper))
            done, used = self._plan.schedule.run(self._state, table, thin, hypers, observer)
            table[:done, 4] += self._problem.log_jacobian
            return Trace(table[:done], hypers if used == len(hypers) else hypers[:used].copy())

    def _stop(self, stopping: bool = True) -> None:
        """From another thread: make the work in hand return soon."""
        self._stopping = self._watched.stopping = self._state.stopping = stopping

    def _watch(self, state: State) -> None:
        self._watched = state
        if self._stopping:
            raise CancelledError

    def __getstate__(self) -> dict[str, Any]:
        """Return a tree that `_archive` can write, from which the chain goes on exactly as this one would."""
        with self._lock:
            state = self._state
            return {
                "problem": self._problem,
                "moves": self._moves,
                "threads": self._threads,
                "start": self._start,
                "tuning": replace(self._tuning, chances=self._tuning.chances.copy()),
                "clock": self._plan.schedule.clock,
                "counts": self._counts + self._plan.counts(),
                "generator": state.generator.bit_generator.state,
                "labels": state.labels(),
                "statistics": state.statistics(),
                "hyper": state.family.get_hyper(),
                "values": (state.alpha, state.sigma),
                "latent": map_rows(np.array, state.latent),
            }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._problem, self._moves = problem, _ = saved["problem"], saved["moves"]
        self._threads, self._start = saved["threads"], saved["start"]
        generator = np.random.Generator(np.random.SFC64())
        generator.bit_generator.state = saved["generator"]
        latent = map_rows(np.array, saved["latent"])  # what arrives from another process may be read-only
        kernel = problem.model.kernel(problem.rows, latent)
        kernel.set_hyper(saved["hyper"])
        self._state = State(kernel, problem.process, saved["values"], saved["labels"], generator, saved["statistics"])
        self._state.latent = latent
        self._begin()
        self._counts += saved["counts"]
        self._use(replace(saved["tuning"], chances=np.array(saved["tuning"].chances)), saved["clock"])


def _drifts(before: Trace, last: Trace) -> bool:
    """Say whether the fit is still improving, or clusters that overlap are still gaining on the others."""
    fit, entropy = last.log_joint.mean() - before.log_joint.mean(), last.entropy.mean() - before.entropy.mean()
    return bool(fit > 3 * last.log_joint.std() or entropy > max(0.01, 1.5 * last.entropy.std()))
