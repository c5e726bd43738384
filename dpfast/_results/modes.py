"""The modes of one mixture's density in one column."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dpfast._common import checks
from dpfast._results.conditional import Conditional, Question
from dpfast._results.drawn import Drawn
from dpfast._results.given import Given
from dpfast._results.mixtures import CHUNK_CELLS

LEAST_MASS = 0.005  # a random mixture has countless light components, and far out each makes a peak that no data show
LIGHT = 0.02  # of the least mass: a component below this gets no knots of its own
MAX_LEAST_MASS = 0.5
FINER = 64  # cells, into which the three around a peak are cut to place it


def checked_least_mass(least_mass: Any) -> float:
    return checks.real(least_mass, "least_mass", 0, MAX_LEAST_MASS)


def one_row(given: Given) -> Given:
    if given.n_rows > 1:
        raise ValueError(f"modes are found for one row of given at a time, and it has {given.n_rows:,}")
    return given


def each(question: Question, drawn: Drawn) -> Iterator[tuple[Conditional, int]]:
    """Yield each mixture, and how many of its components are occupied."""
    conditionals = question.conditionals(drawn, np.arange(1), batch_size=1)
    return zip(conditionals, question.mixtures.counts[drawn.snapshots].tolist(), strict=True)


def peaks(conditional: Conditional, n_occupied: int, least_mass: float) -> np.ndarray:
    """Return a bracket, (low, high], around each peak that has `least_mass` above the valley next to a higher peak.

    That is its excess mass (Müller and Sawitzki 1991). The highest peak always has enough. A peak that is mostly due
    to unseen components, and lies beyond all the others, is the prior's guess alone, and is left out.
    """
    weights = conditional.weights[0]
    edges = conditional.law.knots(weights >= min(LIGHT * least_mass, weights.max()))
    lows, highs = edges[:-1], edges[1:]
    heights = _heights(conditional, edges)
    if conditional.law.is_circular:  # cut the circle where the density is least
        turn, first = edges[-1] - edges[0], heights.argmin()
        lows, highs = (np.append(ends[first:], ends[:first] + turn) for ends in (lows, highs))
        heights = np.roll(heights, -first)
    padded, found = np.pad(heights, 1), []
    for top in np.flatnonzero((heights > padded[:-2]) & (heights >= padded[2:])).tolist():
        # Walk down each side as far as a higher cell. The higher of the two valleys on the way is the peak's base.
        left, right = heights[:top][::-1], heights[top + 1 :]
        sides = (left, left >= heights[top]), (right, right > heights[top])
        valleys = [side[: higher.argmax()].min(initial=heights[top]) for side, higher in sides if higher.any()]
        base = max(valleys, default=0)
        below = np.flatnonzero(padded <= base)
        after = below.searchsorted(top + 1)
        own = slice(below[after - 1], below[after] - 1)
        if not valleys or (heights[own] - base) @ (highs - lows)[own] >= least_mass:
            found.append((lows[max(top - 1, 0)], highs[min(top + 1, len(heights) - 1)]))
    brackets = np.array(found)
    if len(brackets) == 1 or conditional.law.is_circular:
        return brackets
    masses = (conditional.law.cdf(brackets[:, 1:]) - conditional.law.cdf(brackets[:, :1])) * weights
    seen = np.flatnonzero(masses[:, :n_occupied].sum(axis=1) >= masses[:, n_occupied:].sum(axis=1))
    return brackets[seen[0] : seen[-1] + 1] if len(seen) else brackets


def modes(conditional: Conditional, n_occupied: int, least_mass: float) -> np.ndarray:
    """Return the places of the `peaks`, in ascending order."""
    law, places = conditional.law, []
    first, *_, last = law.knots(np.ones(conditional.weights.shape[1], bool))
    for low, high in peaks(conditional, n_occupied, least_mass):
        edges = np.linspace(low, high, FINER + 1)
        edges = np.unique(edges.round()) if law.is_discrete else edges
        if law.is_circular:
            turns, edges = np.divmod(edges - first, last - first)
            masses = np.diff(conditional.cdf(first + edges)[:, 0] + turns)
            places.append(first + (edges[masses.argmax()] + (high - low) / FINER / 2) % (last - first))
        else:
            top = _heights(conditional, edges).argmax()
            places.append(edges[top + 1] if law.is_discrete else edges[top : top + 2].mean())
    return np.sort(places)


def _heights(conditional: Conditional, edges: np.ndarray) -> np.ndarray:
    """Return the mean density between each edge and the next."""
    step = max(1, CHUNK_CELLS // conditional.weights.shape[1])
    sums = np.concatenate([conditional.cdf(edges[at : at + step])[:, 0] for at in range(0, len(edges), step)])
    return np.maximum(np.diff(sums), 0) / np.diff(edges)
