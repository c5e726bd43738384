"""The sweep for `Custom` families, which keeps every cluster's parameters in the chain (Favaro and Teh 2013).

Inside `Columns`, only the `Custom` blocks' parameters are kept. Those of the conjugate blocks stay integrated out.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dpfast._core import latent, reuse
from dpfast._core.columns import Columns
from dpfast._core.state import State

OFFERS = 8  # draws from the prior that share a new cluster's weight
SPARES = 8  # further draws, scored in the same call
BLOCK_ROWS = 2048  # scored in one call, which makes Python's overhead small
MAX_CLUSTERS = 10_000


class Part(NamedTuple):
    """A block's kernel, and where its values lie in a cluster and among the hyperparameters."""

    kernel: Any
    cluster: slice
    hyper: slice


def _parts(kernel: Any, at: int = 0, hyper_at: int = 0) -> Iterator[Part]:
    """Yield the kernel's blocks, each of them either wholly conjugate or one `Custom` family."""
    if kernel.is_conjugate or not isinstance(kernel, Columns):
        yield Part(kernel, slice(at, at + kernel.width), slice(hyper_at, hyper_at + kernel.n_hyper))
        return
    for block in kernel.blocks:
        yield from _parts(block, at, hyper_at)
        at, hyper_at = at + block.width, hyper_at + block.n_hyper


def sweep(state: State) -> None:
    """Step the clusters' parameters, the shared values and the latent ones, and then each row's cluster."""
    if state.n_clusters > MAX_CLUSTERS:
        raise ValueError(f"there are {state.n_clusters:,} clusters, and a Custom family can have {MAX_CLUSTERS:,}")
    kernel: Any = state.family
    parts = list(_parts(kernel))
    custom = [part for part in parts if not part.kernel.is_conjugate]
    collapsed = tuple((part.kernel, part.cluster.start) for part in parts if part.kernel.is_conjugate)
    _update_parameters(state, custom)
    if kernel.has_rounding:
        _redraw_latent(state)

    log_likelihoods = np.zeros(state.n_rows)
    for first in range(0, state.n_rows, BLOCK_ROWS):
        if state.stopping:
            break
        offered = partial(_offered, custom, slice(first, first + BLOCK_ROWS), state.generator)
        clusters, scores = offered(state.clusters(), OFFERS + SPARES)
        more = partial(offered, state.clusters()[:0], SPARES + state.n_clusters)
        reuse.reassign(state, first, OFFERS, clusters, scores, more, log_likelihoods, collapsed)

    # Only the sum of the blocks' log likelihoods is ever read, so the first block holds it.
    totals = np.bincount(state.labels(), np.maximum(log_likelihoods, -1e100))
    for part in custom:
        header = state.clusters()[:, part.cluster]
        header[:, 0], header[:, 1] = state.cluster_sizes(), totals if part is custom[0] else 0
    if collapsed:
        state.rebuild()


def _update_parameters(state: State, custom: list[Part]) -> None:
    hyper, labels = state.family.get_hyper(), state.labels()
    for kernel, columns, shared in custom:
        clusters = state.clusters()[:, columns]
        kernel.model.update(kernel.rows, labels, clusters, hyper[shared], state.generator)
        if kernel.learns:
            hyper[shared] = kernel.model.update_shared(clusters, hyper[shared], state.generator)
            state.family.set_hyper(hyper)


def _redraw_latent(state: State) -> None:
    """Take the conjugate blocks' step, which counts whole clusters afresh and so would lose the parameters."""
    kernel: Any = state.family
    parameters = state.clusters()[:, kernel.parameter_columns]
    latent.Redraw(1, kernel.learns_latent_prior)(state)
    state.clusters()[:, kernel.parameter_columns] = parameters


def _offered(
    custom: list[Part], rows: slice, rng: np.random.Generator, occupied: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parameters of the `occupied` clusters and of `count` from the prior, and the rows' scores."""
    tables, scores = [], []
    for kernel, columns, _ in custom:
        tables.append(np.concatenate([occupied[:, columns], kernel.model.from_prior(count, kernel.get_hyper(), rng)]))
        scores.append(kernel.model.log_likelihoods(kernel.rows[rows], tables[-1]))
    return np.hstack(tables), sum(scores[1:], scores[0])
