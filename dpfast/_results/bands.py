"""Draws of the random mixture itself, and the credible bands that they give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dpfast._common.notices import warn
from dpfast._common.numerics import TINY
from dpfast._core.family import Family
from dpfast._core.stack import Stack
from dpfast._data.table import Table
from dpfast._results.interval import Interval, ends, fewest_draws
from dpfast._results.mixtures import (
    CHUNK_NANOSECONDS,
    FEWEST_CHUNK_ROWS,
    SUM_NANOSECONDS,
    TABLE_BYTES,
    Mixtures,
    spread,
)
from dpfast.random._cluster_weights import draw_weights

MAX_STICKS = 64  # broken for unseen clusters: under a concentration of 3, they leave 1e-8
SMOOTH_ATOMS = 20  # from this many effective atoms, their mean stands in for them
MOST_DRAWS = 1000  # the ends of a band are then within about 4% of its half-width
MAX_ATOM_BYTES = 2**31
ATOM_OVERHEAD_VALUES = 8  # its weight, and the indices that lead to it
MAX_LOG_DENSITY = 695  # leaves room for the upper end of a band
LEAST_LOG_DENSITY = -1e300  # finite, so that the ends can be interpolated
DEAR_ROWS = 2e5  # from about here a pass over the rows for one more stick is felt
LEAST_UNBROKEN, MOST_UNBROKEN = 1e-8, 0.1  # of one row's weight


class RandomMixtures(NamedTuple):
    """Mixture b has `counts[b]` atoms with their weights, and the weight `rest[b]` unbroken."""

    snapshots: np.ndarray
    counts: np.ndarray
    atoms: np.ndarray
    weights: np.ndarray
    rest: np.ndarray


def unbroken_rows(n_rows: int) -> float:
    """Return the share of one row's weight at which to stop breaking sticks. Each costs a pass over the rows."""
    return float(np.clip((n_rows / DEAR_ROWS) ** 3, LEAST_UNBROKEN, MOST_UNBROKEN))


def draw_mixtures(mixtures: Mixtures, count: int, rng: np.random.Generator) -> RandomMixtures:
    """Draw weights and parameters for the occupied clusters, and sticks with atoms from the prior for the others."""
    chosen = spread(len(mixtures), count)
    counts, sigma = mixtures.counts[chosen], mixtures.sigma[chosen, np.newaxis]
    sticks = min(MAX_STICKS, max(1, TABLE_BYTES // (8 * count * mixtures.kernel().n_parameters)))
    if (size := 8 * (counts + sticks).sum() * (mixtures.kernel().n_parameters + ATOM_OVERHEAD_VALUES)) > MAX_ATOM_BYTES:
        raise ValueError(f"{count:,} draws of this mixture would take {size / 1e9:,.1f} GB: choose a lower level")
    remainder = mixtures.process.remainder(mixtures.n_rows, counts, mixtures.alpha[chosen], sigma[:, 0], rng)
    occupied = np.arange(counts.max()) < counts[:, np.newaxis]
    clusters = np.where(occupied, mixtures.starts[chosen, np.newaxis] + np.arange(counts.max()), 0)
    weights = draw_weights(np.where(occupied, mixtures.sizes[clusters], 0), sigma[:, 0], remainder, rng)

    later = remainder[:, np.newaxis] + sigma * np.arange(1, sticks + 1)
    shares = np.where(later > 1e-9 * np.abs(sigma), rng.beta(1 - sigma, np.maximum(later, TINY)), 1)
    left = np.cumprod(np.column_stack([weights[:, -1], 1 - shares]), axis=1)
    broken = left[:, :-1] > unbroken_rows(mixtures.n_rows) / mixtures.n_rows
    # Far from the data the density hangs on a few tiny atoms, and a smooth rest would lift the band's lower end.
    # So the last stick takes the rest, unless that would have been spread over many.
    n_broken = broken.sum(axis=1)
    is_smooth = 1 + remainder + n_broken * sigma[:, 0] >= SMOOTH_ATOMS * (1 - sigma[:, 0])
    shares[~is_smooth, n_broken[~is_smooth] - 1] = 1
    rest = left[np.arange(count), n_broken] * is_smooth

    kept = np.hstack([occupied, broken])
    empty = np.broadcast_to(len(mixtures.sizes) + chosen[:, np.newaxis], broken.shape)
    atoms = mixtures.draw(np.hstack([clusters, empty])[kept], rng)
    weights = np.hstack([weights[:, :-1], left[:, :-1] * shares])[kept]
    return RandomMixtures(chosen, kept.sum(axis=1), atoms, weights, rest)


def density(mixtures: Mixtures, table: Table, level: float) -> Interval:
    log_mean = mixtures.log_density(table)
    if log_mean.max() > MAX_LOG_DENSITY:
        raise ValueError(f"the density at row {log_mean.argmax()} is too large for a float: use log_density")
    mean, bounds = np.exp(log_mean), np.full((2, table.n_rows), np.nan)
    if not mixtures.kernel().n_parameters:
        warn("this family cannot draw its parameters, so the bands are NaN")
        return Interval(mean, *bounds)
    sticks = -np.log(unbroken_rows(mixtures.n_rows))
    count = mixtures.affordable(
        mixtures.model.costs.score + SUM_NANOSECONDS, fewest_draws(level, 1), MOST_DRAWS, sticks
    )
    drawn = draw_mixtures(mixtures, count, np.random.default_rng(0))
    rows, log_jacobian = mixtures.model.encode(table), np.broadcast_to(mixtures.model.log_jacobian(table), table.n_rows)
    tile_nanoseconds = FEWEST_CHUNK_ROWS * len(drawn.atoms) * mixtures.score_nanoseconds(rows)
    stacks = _stacks(mixtures, drawn, min(count, int(tile_nanoseconds / CHUNK_NANOSECONDS) + 1))

    def log_ends(kernel: Family) -> np.ndarray:
        return ends(np.maximum(np.hstack([stack.log_each(kernel) for stack in stacks]), LEAST_LOG_DENSITY), level)

    for part, logs in mixtures.in_chunks(log_ends, rows, count, len(drawn.atoms)):
        bounds[:, part] = np.exp(logs + log_jacobian[part])
    return Interval(mean, *bounds)


def _stacks(mixtures: Mixtures, drawn: RandomMixtures, n_stacks: int) -> list[Stack]:
    """Deal the mixtures into stacks, between which Ctrl-C is heard. The prior predictive stands for the rest."""
    edges, stacks = np.append(0, drawn.counts.cumsum()), []
    for batch in np.array_split(np.arange(len(drawn.counts)), n_stacks):
        atoms, snapshots = slice(edges[batch[0]], edges[batch[-1] + 1]), drawn.snapshots[batch]
        occupied = drawn.atoms[atoms], drawn.counts[batch], drawn.weights[atoms]
        stacks.append(Stack(*occupied, mixtures.empty[snapshots], drawn.rest[batch], mixtures.hypers[snapshots], True))
    return stacks
