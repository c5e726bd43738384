"""Draws of the random mixture itself, and the credible bands that they give."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

from dpfast._answers.interval import Interval, ends, fewest_draws
from dpfast._answers.mixtures import TABLE_BYTES, Mixtures, spread
from dpfast._core.stack import Stack
from dpfast._numerics import TINY
from dpfast._table import Table
from dpfast.random._weights import log_dirichlet

MAX_STICKS = 32
UNBROKEN_ROWS = 0.1  # sticks are broken until what is left is this share of one row's weight
MOST_DRAWS = 2000
MAX_ATOM_BYTES = 2**31


class RandomMixtures(NamedTuple):
    """Mixture b has `counts[b]` atoms with their weights, and the weight `rest[b]` unbroken."""

    snapshots: np.ndarray
    counts: np.ndarray
    atoms: np.ndarray
    weights: np.ndarray
    rest: np.ndarray


def draw_mixtures(mixtures: Mixtures, count: int, rng: np.random.Generator) -> RandomMixtures:
    """Draw weights and parameters for the occupied clusters, and sticks with atoms from the prior for the others."""
    chosen = spread(len(mixtures), count)
    counts, sigma = mixtures.counts[chosen], mixtures.sigma[chosen, np.newaxis]
    sticks = min(MAX_STICKS, max(1, TABLE_BYTES // (8 * count * mixtures.kernel().n_parameters)))
    if (size := 8 * (counts + sticks).sum() * (mixtures.kernel().n_parameters + 8)) > MAX_ATOM_BYTES:
        raise ValueError(f"{count:,} draws of this mixture would take {size / 1e9:,.1f} GB: choose a lower level")
    remainder = mixtures.process.remainder(mixtures.n_rows, counts, mixtures.alpha[chosen], sigma[:, 0], rng)
    occupied = np.arange(counts.max()) < counts[:, np.newaxis]
    clusters = np.where(occupied, mixtures.starts[chosen, np.newaxis] + np.arange(counts.max()), 0)
    shapes = np.column_stack([np.where(occupied, mixtures.sizes[clusters] - sigma, 0), remainder])
    weights = np.exp(log_dirichlet(shapes, shapes.shape, rng))

    later = remainder[:, np.newaxis] + sigma * np.arange(1, sticks + 1)
    shares = np.where(later > 1e-9 * np.abs(sigma), rng.beta(1 - sigma, np.maximum(later, TINY)), 1)
    left = np.cumprod(np.column_stack([weights[:, -1], 1 - shares]), axis=1)
    broken = left[:, :-1] > UNBROKEN_ROWS / mixtures.n_rows

    kept = np.hstack([occupied, broken])
    empty = np.broadcast_to(len(mixtures.sizes) + chosen[:, np.newaxis], broken.shape)
    atoms = mixtures.draw(np.hstack([clusters, empty])[kept], rng)
    weights = np.hstack([weights[:, :-1], left[:, :-1] * shares])[kept]
    return RandomMixtures(chosen, kept.sum(axis=1), atoms, weights, left[np.arange(count), broken.sum(axis=1)])


def density(mixtures: Mixtures, table: Table, level: float) -> Interval:
    mean, bounds = np.exp(mixtures.log_density(table)), np.full((2, table.n_rows), np.nan)
    if not mixtures.kernel().n_parameters:
        warnings.warn("this family cannot draw its parameters, so the bands are NaN", stacklevel=3)
        return Interval(mean, *bounds)
    count = mixtures.affordable(mixtures.model.costs.score + 2, fewest_draws(level, 1), MOST_DRAWS)
    drawn = draw_mixtures(mixtures, count, np.random.default_rng(0))
    # The unbroken rest is many tiny atoms, for which their mean, the prior predictive, stands in.
    empty, hypers = mixtures.empty[drawn.snapshots], mixtures.hypers[drawn.snapshots]
    stack = Stack(drawn.atoms, drawn.counts, drawn.weights, empty, drawn.rest, hypers, True)
    log_jacobian = np.broadcast_to(mixtures.model.log_jacobian(table), table.n_rows)
    for part, kernel in mixtures.chunks(table, count, len(drawn.atoms)):
        bounds[:, part] = np.exp(ends(np.maximum(stack.log_each(kernel), -1e300), level) + log_jacobian[part])
    return Interval(mean, *bounds)
