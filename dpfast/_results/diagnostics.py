"""How well the chains mixed, by quantities that do not depend on the clusters' numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dpfast._common.text import Block, Grid, Heading, Report
from dpfast._results import convergence

if TYPE_CHECKING:
    from dpfast._results.posterior import Posterior

MAX_SIZE = 1024  # a hyperparameter with more entries than this is left out
MAX_ENTRIES = 6  # of a hyperparameter that is an array
GOOD_RHAT, GOOD_ESS = 1.01, 400  # Vehtari and others (2021)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Report):
    """Convergence diagnostics. Printing it gives a table and a verdict.

    Attributes
    ----------
    rhat, ess_bulk, ess_tail : dict of float
        Rank-normalised split R-hat and effective sample sizes (Vehtari and others 2021) of "n_clusters",
        "entropy", "log_joint" and the learned hyperparameters; for an array, the worst of a few entries.
        NaN where a quantity never moved, or there are under 8 draws. Chains that each stay at a value
        of their own have an infinite R-hat.
    distances : (chains, chains) ndarray
        The mean variation of information, in bits, between a partition from one chain and another from
        the other. Chains agree if it is about as large off the diagonal as on it. At most 16 chains.
    acceptance : dict of float
        The share of "split" and "merge" proposals accepted since warm-up; NaN where none was made.
    problems : tuple of str
        The disagreements that are large enough to change the answers: those of which `sample` warns.
    converged : bool
        There were enough draws to look for such problems, and none was found.
    """

    rhat: dict[str, float]
    ess_bulk: dict[str, float]
    ess_tail: dict[str, float]
    distances: np.ndarray
    acceptance: dict[str, float]
    problems: tuple[str, ...]
    converged: bool
    _verdict: str

    def _blocks(self) -> list[Block]:
        rows = [
            [name, _shown(rhat, ".3f"), _shown(self.ess_bulk[name], ",.0f"), _shown(self.ess_tail[name], ",.0f")]
            for name, rhat in self.rhat.items()
        ]
        blocks: list[Block] = [Heading("Traces"), Grid(["", "R-hat", "bulk ESS", "tail ESS"], rows)]
        blocks += [Heading("Distance between partitions (variation of information, bits)")]
        blocks += [f"within a chain: {_span(self.distances.diagonal())}"]
        if len(self.distances) > 1:
            blocks += [f"between chains: {_span(self.distances[np.triu_indices(len(self.distances), 1)])}"]
        rates = (f"{name}s: {_shown(rate, '.2%')}" for name, rate in self.acceptance.items())
        blocks += [Heading("Proposals accepted"), ", ".join(rates), Heading("Verdict"), self._verdict]
        slow = [name for name, rhat in self.rhat.items() if rhat > GOOD_RHAT or self.ess_bulk[name] < GOOD_ESS]
        if slow and self.converged:
            blocks += [
                f"R-hat is over {GOOD_RHAT} or the ESS under {GOOD_ESS} for {', '.join(slow)}: "
                "take more draws before quoting the posterior of these to two digits."
            ]
        return blocks


def diagnose(posterior: Posterior) -> Diagnostics:
    run = posterior._run
    scores = {name: _worst_scores(draws) for name, draws in _quantities(posterior).items()}
    rhat, bulk, tail = ({name: three[at] for name, three in scores.items()} for at in range(3))
    splits, accepted_splits, merges, accepted_merges = run.proposals()
    acceptance = {
        "split": float(accepted_splits / splits) if splits else math.nan,
        "merge": float(accepted_merges / merges) if merges else math.nan,
    }
    found = convergence.assess(run)
    converged = run.n_draws >= convergence.MIN_DRAWS and not found.problems
    verdict = convergence.verdict(found.problems, run)
    return Diagnostics(rhat, bulk, tail, found.distances, acceptance, found.problems, converged, verdict)


def _quantities(posterior: Posterior) -> dict[str, np.ndarray]:
    traces = {name: getattr(posterior, name) for name in convergence.TRACES}
    learned = posterior.hyperparameters
    return traces | {name: learned[name] for name, shape in learned.shapes.items() if math.prod(shape) <= MAX_SIZE}


def _worst_scores(draws: np.ndarray) -> tuple[float, float, float]:
    entries = draws.reshape(*draws.shape[:2], -1)
    chosen = np.unique(np.linspace(0, entries.shape[2] - 1, MAX_ENTRIES).astype(int))
    rhat, bulk, tail = zip(*(_scores(entries[..., at].astype(float)) for at in chosen), strict=True)
    return float(np.fmax.reduce(rhat)), float(np.fmin.reduce(bulk)), float(np.fmin.reduce(tail))


def _scores(draws: np.ndarray) -> tuple[float, float, float]:
    """Return R-hat and the bulk and tail ESS of (chains, draws). arviz-stats gives a constant a perfect ESS."""
    noise = 1e-12 * np.abs(draws).max()  # log_joint wanders this much while the partition stays as it is
    if draws.shape[1] < 8 or np.ptp(draws) <= noise:
        return math.nan, math.nan, math.nan
    if np.ptp(draws, axis=1).max() <= noise:
        return math.inf, float(len(draws)), float(len(draws))
    from arviz_stats.base import array_stats

    # Its R-hat needs two chains, and its ESS takes a small range for none: a power of two rescales exactly.
    draws = np.ldexp(draws, -math.frexp(np.ptp(draws))[1])
    several = draws if len(draws) > 1 else draws[0, draws.shape[1] % 2 :].reshape(2, -1)
    with np.errstate(all="ignore"):
        rhat = array_stats.rhat(several, method="rank")
        bulk, tail = array_stats.ess(draws, method="bulk"), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    low, high = np.quantile(draws, [0.05, 0.95])
    return float(rhat), float(bulk), float(tail) if low < high else math.nan


def _shown(value: float, style: str) -> str:
    return "-" if math.isnan(value) else format(value, style)


def _span(values: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(_shown(end, ".2f") for end in (values.min(), values.max())))
