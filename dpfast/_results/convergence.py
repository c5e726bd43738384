"""The quick check, after every run, that the chains agree in substance.

R-hat alone would cry wolf. With many rows, traces move so little within a chain that a harmless slow drift
(one small cluster coming and going) sends it far above 1. So a trace counts against a run only when the
halves of the chains also differ by an amount that matters. Partitions are compared as well, since two chains
can have the same traces and different clusters.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dpfast import partitions
from dpfast._common.notices import warn
from dpfast._results.mixtures import spread

if TYPE_CHECKING:
    from dpfast._mcmc.run import Run

TRACES = "n_clusters", "entropy", "log_joint"  # what every run has, and no relabelling changes
MIN_DRAWS = 20  # fewer say nothing either way
MAX_RHAT = 1.3
MIN_TREND = 0.05  # nats
MAX_COMPARED = 16  # chains whose partitions are compared, pair by pair
COMPARED_DRAWS = 6  # of each chain; up to four times as many on few rows, where single draws vary most
COMPARED_ROWS = 1000


class ConvergenceWarning(UserWarning):
    """The chains disagree, so answers drawn from them cannot yet be trusted."""


@dataclass(frozen=True, eq=False)
class Assessment:
    distances: np.ndarray  # (chains, chains): the mean VI, in bits, between a draw of one and another of the other
    problems: tuple[str, ...]


def conclude(run: Run, wanted: int, finished: bool) -> None:
    """Warn if Ctrl-C cut a run short, or if its chains disagree."""
    if not run.n_draws:
        warn("interrupted before the first draw: there is nothing to return")
        raise KeyboardInterrupt
    if not finished:
        warn(f"interrupted: returning the {run.n_draws:,} of {wanted:,} draws a chain made so far")
    elif problems := assess(run).problems:
        warn(verdict(problems, run), ConvergenceWarning)


def assess(run: Run) -> Assessment:
    # A run whose labels stay on other machines measures its chains' distances there.
    between = run.distances() if hasattr(run, "distances") else distances(compared_partitions(run))
    if run.n_draws < MIN_DRAWS:
        return Assessment(between, ())
    return Assessment(between, (*_partition_problems(between), *_trace_problems(run, between)))


def verdict(problems: tuple[str, ...], run: Run) -> str:
    """Say how the run went and, if badly, what to do."""
    several = len(run.chains) > 1
    if run.n_draws < MIN_DRAWS:
        return f"Under {MIN_DRAWS} draws are too few to judge convergence."
    if not problems and (trend := _shared_trend(run)):
        return f"No large disagreement, but entropy is still {trend} in every chain: extend the run until it levels."
    if not problems:
        return "The chains agree in substance." if several else "No drift, but one chain cannot show a missed mode."
    return (
        f"The {'chains disagree' if several else 'chain has not settled'}: {'; '.join(problems)}. "
        "Sample for longer (more draws, a larger thin, or extend), and read diagnostics(). If that does not help, "
        "the posterior has several modes or the family suits the data badly: compare the chains with dpfast.plot.trace."
    )


def compared_partitions(run: Run) -> np.ndarray:
    """Return a few draws that are far apart, on a sample of the rows: (chains, draws, rows)."""
    records, n = run.records[:MAX_COMPARED], run.problem.n_rows
    kept = list(records[0].partitions)
    count = min(int(COMPARED_DRAWS * np.clip(np.sqrt(COMPARED_ROWS / n), 1, 4)), len(kept))
    chosen = [kept[at] for at in spread(len(kept), count)]
    rows = np.random.default_rng(0).choice(n, COMPARED_ROWS, replace=False) if n > COMPARED_ROWS else slice(None)
    return np.array([[record.partitions[at][rows] for at in chosen] for record in records])


def distances(compared: np.ndarray) -> np.ndarray:
    """Return `Assessment.distances`, from a few draws of each chain. NaN where a chain has only one."""
    chains, count, _ = compared.shape
    draws = np.concatenate(compared)
    between = np.zeros((len(draws), len(draws)))
    for at in range(1, len(draws)):
        between[at, :at] = partitions.distances(draws[at], draws[:at])
    totals = (between + between.T).reshape(chains, count, chains, count).sum(axis=(1, 3))
    pairs = count * (count - np.eye(chains))
    return totals / np.where(pairs, pairs, np.nan)


def _shared_trend(run: Run) -> str:
    """Say whether the entropy rises or falls steadily, and in every chain by more than its noise."""
    quarters = np.array([record.trace.entropy[run.n_draws % 4 :].reshape(4, -1) for record in run.records])
    means, noise = quarters.mean(axis=2), max(2 * quarters.std(axis=2).mean(), MIN_TREND)
    for name, heights in ("rising", means), ("falling", -means):
        if np.all(np.diff(heights.mean(axis=0)) > 0) and np.all(heights[:, -1] - heights[:, 0] > noise):
            return name
    return ""


def _partition_problems(distances: np.ndarray) -> list[str]:
    within = np.add.outer(distances.diagonal(), distances.diagonal()) / 2
    excess = np.nan_to_num(distances - 1.25 * within - 0.1)
    first, second = np.unravel_index(excess.argmax(), excess.shape)
    if excess[first, second] <= 0:
        return []
    return [
        f"chains {first} and {second} cluster the rows differently ({distances[first, second]:.2f} bits apart, "
        f"against {within[first, second]:.2f} within a chain)"
    ]


def _trace_problems(run: Run, distances: np.ndarray) -> list[str]:
    # Where clusters overlap, any two draws differ by bits a row, and a shift must be larger to matter.
    nats_a_row = 0.1 * (1 + np.nan_to_num(distances.diagonal().mean()))
    half, problems = run.n_draws // 2, []
    for name in TRACES:
        traces = [getattr(record.trace, name) for record in run.records]
        halves = [part for trace in traces for part in (trace[:half], trace[-half:])]
        means, variance = np.array([part.mean() for part in halves]), np.mean([part.var() for part in halves])
        material = {
            "n_clusters": 3 + 0.3 * means.min(),
            "entropy": nats_a_row,
            "log_joint": 5 + nats_a_row * run.problem.n_rows,
        }
        # Split R-hat is the root of 1 + the variance between the halves over that within them.
        if np.ptp(means) > material[name] and means.var(ddof=1) > (MAX_RHAT**2 - 1) * variance:
            problems.append(f"the mean of {name} runs from {means.min():.5g} to {means.max():.5g} over half-chains")
    return problems
