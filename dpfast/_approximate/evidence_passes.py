"""The evidence, as a product of ratios p(first `high` rows) / p(first `low` rows).

A pass runs a chain on more and more of the rows, or from the posterior of them all on fewer and fewer. Each
ratio comes from the chain's draws on both sides of it, by Meng and Wong's (1996) geometric bridge:
E_low[√w] / E_high[1 / √w], for the weight w of src/approximate/bridge.pyx. A chain that lags behind its rows makes
a rising pass too low and a falling one too high, so their gap shows the error that their spread would hide.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import CancelledError

import numpy as np

from dpfast._common.numerics import log_sum_exp
from dpfast._core import schedule
from dpfast._core.bridge import Bridge, step_prior
from dpfast._core.gibbs import Gibbs
from dpfast._core.state import Move, State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.schedule import REBUILD_ROUNDS, Tuning, proposer, upkeep
from dpfast._mcmc.warmup.search import Seeker
from dpfast._mcmc.warmup.starts import compact
from dpfast.families._base import Rows

WIDEST, NARROWEST = 1 / 8, 1 / 512  # the rows between two levels, as a share of those below
TARGET_VARIANCE = 1.5  # of a bridge's log weights
POOL_ROWS = 2**16


class Span:
    """The rows from `low` up to `high`, and the terms of their ratio."""

    def __init__(self, problem: Problem, low: int, high: int, rng: np.random.Generator) -> None:
        self.low, self.high, self.rng = low, high, rng
        self.problem = problem.take(np.arange(high))
        self.seated = self.problem.state(np.zeros(high, np.intc), rng)
        self.log_ratio = self.variance = 0.0
        self._pool: list[list[tuple[np.ndarray, np.ndarray]]] = []

    def moves(self, state: State, follows: bool, record: np.ndarray) -> list[Move]:
        """Return the steps that weigh the state's draws into `record`."""
        bridge = Bridge(self.seated, self.low, follows, record)
        if self.seated.latent is None:
            return [bridge]
        if follows:
            return [schedule.Call(lambda _: _copy(state.latent, self.seated.latent)), bridge]
        return [schedule.Call(lambda _: self._scatter()), bridge] if self.seated.family.has_rounding else [bridge]

    def _scatter(self) -> None:
        """Give the span's rows new latent values, uniform over their intervals."""
        if not self._pool:
            count = max(1, min(256, POOL_ROWS // (self.high - self.low)))
            copies = self.problem.take(np.tile(np.arange(self.low, self.high), count))
            pairs = list(_paired(copies.model.latent(copies.rows, self.rng), self.seated.latent))
            self._pool = [
                [(part.reshape(count, -1, *part.shape[1:])[at], to) for part, to in pairs] for at in range(count)
            ]
        for source, target in self._pool.pop():
            target[len(target) - len(source) :] = source

    def add(self, follows: bool, record: np.ndarray) -> None:
        log_weights, counts, alpha, sigma = record.T
        log_v = self.problem.process.log_v
        if self.low:
            log_weights = log_weights + log_v(self.high, counts, alpha, sigma) - log_v(self.low, counts, alpha, sigma)
        sign = -1 if follows else 1
        self.log_ratio += sign * (float(log_sum_exp(sign * log_weights / 2)) - math.log(len(record)))
        self.variance = float(log_weights.var())


class Pass:
    """One estimate of the log evidence, with the rows in an order of its own."""

    def __init__(self, problem: Problem, effort: float, seed: np.ndarray) -> None:
        self.problem, self.effort, self.rng = problem, effort, np.random.Generator(np.random.SFC64(seed))
        self._share = WIDEST / 4
        self._stopped, self._watched = False, list[State]()

    def stop(self) -> None:
        self._stopped = True
        for state in self._watched:
            state.stopping = True

    def _watch(self, state: State) -> None:
        self._watched = [state]
        if self._stopped:
            raise CancelledError

    def run(self, rising: bool) -> float:
        problem = self.problem.take(self.rng.permutation(self.problem.n_rows))
        if rising:
            return self._rise(problem)
        found = Seeker(problem, self.rng, self._watch).find(None)
        self._draw(problem, found, [])
        return self._fall(problem, found)

    def _rise(self, problem: Problem) -> float:
        below, total = self._first(problem), 0.0
        state = below.problem.state(np.zeros(1, np.intc), self.rng)
        while below.high < problem.n_rows:
            high = min(problem.n_rows, below.high + self._width(below.high))
            above = Span(problem, below.high, high, self.rng)
            self._draw(below.problem, state, [(below, True), (above, False)])
            total += below.log_ratio
            self._adapt(above)
            labels = np.concatenate([state.labels(), above.seated.labels()[above.low :]])
            _copy(state.latent, above.seated.latent)
            state, below = self._state(above.problem, labels, above.seated.latent, state), above
        self._draw(problem, state, [(below, True)])
        return total + below.log_ratio

    def _fall(self, problem: Problem, state: State) -> float:
        above: list[tuple[Span, bool]] = []
        total, high = 0.0, problem.n_rows
        while True:
            below = self._first(problem) if high == 1 else Span(problem, high - self._width(high), high, self.rng)
            state = self._state(below.problem, compact(state.labels()[:high]), state.latent, state)
            self._draw(below.problem, state, [(below, True), *above])
            total += sum(span.log_ratio for span, _ in above)
            if high == 1:
                return total + below.log_ratio
            self._adapt(below)
            above, high = [(below, False)], below.low

    def _first(self, problem: Problem) -> Span:
        """Return the span of the first row, weighed under the prior."""
        span = Span(problem, 0, 1, self.rng)
        state = span.problem.state(np.zeros(1, np.intc), self.rng)
        record = np.empty((4 * self._draws(1), 4))
        step_prior(state.family, self.rng, 20)
        redraw = [schedule.Call(lambda _: step_prior(state.family, self.rng))] * state.family.learns
        self._iterate(state, [(move, 1) for move in (*redraw, *span.moves(state, False, record))], len(record))
        span.add(False, record)
        return span

    def _width(self, rows: int) -> int:
        return max(1, int(self._share * rows))

    def _adapt(self, span: Span) -> None:
        """Size the next span from the weights of this one."""
        growth = np.clip(TARGET_VARIANCE / (span.variance + 1e-9), 0.5, 2)
        share = min(self._share, (span.high - span.low + 2) / span.low)  # a width rounds down
        self._share = float(np.clip(share * growth, NARROWEST, WIDEST))

    def _draws(self, rows: int) -> int:
        """Few rows are cheap and matter as much as many, so they get more draws."""
        narrowness = math.sqrt(max(self._share, min(1 / rows, WIDEST)) / WIDEST)
        return 4 + int(self.effort * narrowness * (30 + 30_000 / (rows + 100)))

    def _state(self, problem: Problem, labels: np.ndarray, latent: Rows, like: State) -> State:
        state = problem.state(labels, self.rng, like)
        if state.latent is not None:
            _copy(latent, state.latent)
            state.rebuild()
        return state

    def _draw(self, problem: Problem, state: State, spans: list[tuple[Span, bool]]) -> None:
        """Run the chain, and after a short burn-in weigh its draws for each span, which it may follow."""
        draws = self._draws(state.n_rows)
        split_merge = proposer(problem, selective=True)
        split_merge.proposals = 2
        steps = [(Gibbs(), 1), (split_merge, 1), (schedule.Rebuild(), REBUILD_ROUNDS)]
        steps += upkeep(problem, state, Tuning(np.empty(0, np.uint8), rounds=2))
        self._iterate(state, steps, draws // 4)
        records = np.empty((len(spans), draws, 4))
        for (span, follows), record in zip(spans, records, strict=True):
            steps += [(move, 1) for move in span.moves(state, follows, record)]
        self._iterate(state, steps, draws)
        for (span, follows), record in zip(spans, records, strict=True):
            span.add(follows, record)

    def _iterate(self, state: State, steps: list[tuple[Move, int]], count: int) -> None:
        self._watch(state)
        plan = schedule.Schedule([move for move, _ in steps], [period for _, period in steps])
        plan.run(state, np.empty((1, 6)), count, np.empty((1, state.family.n_hyper)))
        self._watch(state)


def _paired(source: Rows, target: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the arrays that two sets of latent values both have. Complete, exact rows may have none."""
    if isinstance(source, tuple) and isinstance(target, tuple):
        for parts in zip(source, target, strict=True):
            yield from _paired(*parts)
    elif source is not None and target is not None:
        yield source, target


def _copy(source: Rows, target: Rows) -> None:
    """Copy the latent values of the leading rows that both have."""
    for values, into in _paired(source, target):
        into[: len(values)] = values[: len(into)]
