"""The evidence, as a product of ratios p(first `high` rows) / p(first `low` rows).

A pass runs a chain on more and more of the rows, or from the posterior of them all on fewer and fewer. Each ratio
comes from the chain's draws on both sides of it, by Meng and Wong's (1996) optimal bridge for the weight w of
src/approximate/bridge.pyx. A chain that lags behind its rows makes a rising pass too low and a falling one too high,
so their gap shows the error that their spread would hide.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from dpfast._approximate.stopping import StopSignal
from dpfast._core import schedule
from dpfast._core.bridge import Bridge, step_prior
from dpfast._core.gibbs import GibbsSweep
from dpfast._core.search import Search
from dpfast._core.state import Move, State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.schedule import REBUILD_ROUNDS
from dpfast._mcmc.steps import Pace, Step, conditional_steps
from dpfast._mcmc.trace import TRACE_COLUMNS
from dpfast._mcmc.warmup.search import find_start
from dpfast._mcmc.warmup.starts import compact
from dpfast.families._base import Rows
from dpfast.moves._split_merge import proposer

# A span's rows, as a share of those below it. Whatever the share, a pass has about the same error until the variance
# of a span's log weights passes TARGET_VARIANCE, so spans are as wide as that allows.
WIDEST, NARROWEST = 1 / 2, 1 / 512
TARGET_VARIANCE = 3.0
# A level takes DRAWS draws, and up to EXTRA_DRAWS more while its rows are few, and so cheap beside its fixed cost.
# Most of the error arises where clusters first come apart, so levels below EARLY of the rows get no more than that one.
DRAWS, EXTRA_DRAWS, FEW_ROWS, EARLY = 60, 1000, 8, 1 / 4
FEWEST_DRAWS = 4
ROUNDS = 3  # of moves to a draw: weighing a span costs about as much as these, and neighbouring rounds weigh alike
PROCESS_PERIOD = 6  # in rounds: the process's step is in Python, and its parameters mix fast
PROPOSALS = 2  # to split or merge, in a round
BURN_IN = 1 / 4  # of a level's draws
SEARCH_ROUNDS, SEARCH_PERIOD, SEARCH_SCANS = 12, 2, 4  # six tries at each cluster, with a sweep between them
PRIOR_STEPS = 20  # take the hyperparameters from their initial values to their prior
LONGEST_REDRAW_PERIOD = 8  # in draws, where the latent values hardly matter to the clusters
COMMON_PROPOSAL_VARIANCE = 1.0  # what one proposal for all clusters may add to that of the log weights
BRIDGE_STEPS = 5  # each cuts the distance to the optimal estimate to about a third


def run_pass(problem: Problem, effort: float, seed: np.ndarray, rising: bool, signal: StopSignal) -> float:
    """Return one estimate of the log evidence, in the kernel's units, with the rows in an order of its own."""
    rng = np.random.Generator(np.random.SFC64(seed))
    one_pass = Pass(problem.take(rng.permutation(problem.n_rows)), effort, rng, signal)
    return one_pass.rise() if rising else one_pass.fall()


class Span:
    """The rows from `low` up to `high`, and their log weights under the draws without them and with them."""

    def __init__(self, problem: Problem, low: int, high: int, coarseness: float, rng: np.random.Generator) -> None:
        self.low, self.high = low, high
        self.problem = problem.take(np.arange(high))
        self.seated = self.problem.state(np.zeros(high, np.intc), rng)
        # A value that is uniform over an interval moves its log density by a variance of (width / deviation)² / 12.
        self._by_cluster = (high - low) * problem.model.dimension * coarseness / 12 > COMMON_PROPOSAL_VARIANCE
        self._log_weights: dict[bool, np.ndarray] = {}

    def moves(self, state: State, follows: bool, record: np.ndarray) -> list[Move]:
        """Return the steps that weigh the state's draws into `record`. If it `follows`, the state holds the span."""
        bridge = Bridge(self.seated, self.low, follows, self._by_cluster, record)
        if follows and self.seated.latent is not None:
            pairs = list(_paired(state.latent, self.seated.latent))
            return [schedule.Call(lambda _: _copy_each(pairs)), bridge]
        return [bridge]

    def add(self, follows: bool, record: np.ndarray) -> None:
        log_weights, counts, alpha, sigma = record.T
        log_v = self.problem.process.log_v
        if self.low:
            log_weights = log_weights + log_v(self.high, counts, alpha, sigma) - log_v(self.low, counts, alpha, sigma)
        self._log_weights[follows] = log_weights

    def variance(self, follows: bool) -> float:
        return float(self._log_weights[follows].var())

    def log_ratio(self) -> float:
        """Solve E_low[w / (w + r)] = E_high[r / (w + r)] for log r, starting from the geometric bridge."""
        below, above = self._log_weights[False], self._log_weights[True]
        estimate = _log_mean_exp(below / 2) - _log_mean_exp(-above / 2)
        for _ in range(BRIDGE_STEPS if math.isfinite(estimate) else 0):
            from_below = _log_mean_exp(-np.logaddexp(0, estimate - below))
            from_above = _log_mean_exp(-np.logaddexp(0, above - estimate))
            # The slope of their difference goes from -1, for sides that overlap, to -2 for sides that do not.
            estimate += (from_below - from_above) / 1.5
        return estimate


class Pass:
    """A chain that goes through the first 1, 2, ... rows of `problem`, up or down. Each such count is a level."""

    def __init__(self, problem: Problem, effort: float, rng: np.random.Generator, signal: StopSignal) -> None:
        self.problem, self.effort, self.rng, self.signal = problem, effort, rng, signal
        self._share = WIDEST / 2

    def rise(self) -> float:
        below, total = self._first(), 0.0
        state = self._state(below.problem, np.zeros(1, np.intc), below.seated.latent, below.seated)
        while below.high < self.problem.n_rows:
            high = min(self.problem.n_rows, below.high + max(1, int(self._share * below.high)))
            above = Span(self.problem, below.high, high, self._coarseness(state), self.rng)
            self._draw(below.problem, state, [(below, True), (above, False)])
            total += below.log_ratio()
            self._adapt(above, above.variance(False))
            labels = np.concatenate([state.labels(), above.seated.labels()[above.low :]])
            _copy(state.latent, above.seated.latent)
            state, below = self._state(above.problem, labels, above.seated.latent, state), above
        self._draw(self.problem, state, [(below, True)])
        return total + below.log_ratio()

    def fall(self) -> float:
        state = find_start(self.problem, self.rng, self.signal.watch)
        self._draw(self.problem, state, [])
        above: list[Span] = []  # the last level's span, once there is one
        total, high = 0.0, self.problem.n_rows
        while high:
            if high == 1:
                below = self._first()
            else:
                width = max(1, int(self._share / (1 + self._share) * high))
                below = Span(self.problem, high - width, high, self._coarseness(state), self.rng)
            state = self._state(below.problem, compact(state.labels()[:high]), state.latent, state)
            self._draw(below.problem, state, [(below, True), *((span, False) for span in above)])
            total += sum(span.log_ratio() for span in above)
            if below.low:
                self._adapt(below, below.variance(True))
            above, high = [below], below.low
        return total + below.log_ratio()

    def _first(self) -> Span:
        """Return the span of the first row, weighed under the prior."""
        span = Span(self.problem, 0, 1, math.inf, self.rng)
        state = span.problem.state(np.zeros(1, np.intc), self.rng)
        record = np.empty((ROUNDS * self._draws(1), 4))
        step_prior(state.family, self.rng, PRIOR_STEPS)
        moves = span.moves(state, False, record)
        if state.family.learns:
            moves.insert(0, schedule.Call(lambda _: step_prior(state.family, self.rng)))
        self._iterate(state, [Step(move) for move in moves], len(record))
        span.add(False, record)
        return span

    def _adapt(self, span: Span, variance: float) -> None:
        """Size the next span from the weights of this one. Their variance is noisy, so the size at most doubles."""
        growth = np.clip(TARGET_VARIANCE / (variance + 1e-9), 0.5, 2) if math.isfinite(variance) else 0.5
        share = min(self._share, (span.high - span.low + 2) / span.low)  # a width rounds down
        self._share = float(np.clip(share * growth, NARROWEST, WIDEST))

    def _draws(self, rows: int) -> int:
        """Narrow spans are many, so each gets fewer draws."""
        narrowness = math.sqrt(max(self._share, min(1 / rows, WIDEST)) / WIDEST)
        cheapness = FEW_ROWS / (FEW_ROWS + max(rows, EARLY * self.problem.n_rows))
        return FEWEST_DRAWS + int(self.effort * narrowness * (DRAWS + EXTRA_DRAWS * cheapness))

    def _coarseness(self, state: State) -> float:
        return self.problem.model.coarseness(state.clusters()) if state.family.has_rounding else 0.0

    def _state(self, problem: Problem, labels: np.ndarray, latent: Rows, like: State) -> State:
        state = problem.state(labels, self.rng, like)
        if state.latent is not None:
            _copy(latent, state.latent)
            state.rebuild()
        return state

    def _steps(self, problem: Problem, state: State) -> list[Step]:
        split_merge = proposer(problem.n_rows, problem.model.dimension, selective=True)
        split_merge.proposals = PROPOSALS
        # Redrawing a row's latent values costs several visits to it, and matters in proportion to their coarseness.
        period = round(1 / max(self._coarseness(state), 1 / (ROUNDS * LONGEST_REDRAW_PERIOD)))
        steps = [Step(GibbsSweep()), Step(split_merge), Step(schedule.Rebuild(), REBUILD_ROUNDS)]
        return steps + conditional_steps(problem, state, Pace(redraw_period=period, process_period=PROCESS_PERIOD))

    def _draw(self, problem: Problem, state: State, spans: list[tuple[Span, bool]]) -> None:
        """Run the chain, and after a short burn-in weigh its draws for each span, which it may follow."""
        draws, steps = self._draws(state.n_rows), self._steps(problem, state)
        # A chain is slow to see that more rows have made a split worth while, or fewer a merge. So burn-in, which
        # need not be exact, begins with the warm-up's aimed proposals.
        search = Search(proposer(problem.n_rows, problem.model.dimension, SEARCH_SCANS))
        self._iterate(state, [*steps, Step(search, SEARCH_PERIOD)], SEARCH_ROUNDS)
        self._iterate(state, steps, int(BURN_IN * draws * ROUNDS))
        records = np.empty((len(spans), draws, 4))
        for (span, follows), record in zip(spans, records, strict=True):
            steps += [Step(move, ROUNDS) for move in span.moves(state, follows, record)]
        self._iterate(state, steps, draws * ROUNDS)
        for (span, follows), record in zip(spans, records, strict=True):
            span.add(follows, record)

    def _iterate(self, state: State, steps: list[Step], rounds: int) -> None:
        self.signal.watch(state)
        plan = schedule.Schedule([step.move for step in steps], [step.period for step in steps])
        plan.run(state, np.empty((1, len(TRACE_COLUMNS))), rounds, np.empty((1, state.family.n_hyper)))
        self.signal.check()


def _log_mean_exp(values: np.ndarray) -> float:
    return float(np.logaddexp.reduce(values)) - math.log(len(values))


def _paired(source: Rows, target: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the arrays that two sets of latent values both have. Complete, exact rows may have none."""
    if isinstance(source, tuple) and isinstance(target, tuple):
        for parts in zip(source, target, strict=True):
            yield from _paired(*parts)
    elif source is not None and target is not None:
        yield source, target


def _copy(source: Rows, target: Rows) -> None:
    """Copy the latent values of the leading rows that both have."""
    _copy_each(_paired(source, target))


def _copy_each(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    for values, into in pairs:
        into[: len(values)] = values[: len(into)]
