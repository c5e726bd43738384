"""The sweep for `Custom` families, which keeps every cluster's parameters in the chain (Favaro and Teh 2013)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dpfast._core import reuse
from dpfast._core.state import State

OFFERS = 8  # draws from the prior that share a new cluster's weight
SPARES = 8  # further draws, scored in the same call
BLOCK_ROWS = 2048
MAX_CLUSTERS = 10_000


def sweep(state: State) -> None:
    """Step the clusters' parameters, the shared values, and then each row's cluster."""
    kernel: Any = state.family
    model, rows, rng = kernel.model, kernel.rows, state.generator
    if state.n_clusters > MAX_CLUSTERS:
        raise ValueError(f"there are {state.n_clusters:,} clusters, and a Custom family can have {MAX_CLUSTERS:,}")
    model.update(rows, state.labels(), state.clusters(), kernel.get_hyper(), rng)
    if kernel.learns:
        kernel.set_hyper(model.update_shared(state.clusters(), kernel.get_hyper(), rng))
    hyper, log_likelihoods = kernel.get_hyper(), np.zeros(len(rows))

    def offered(block: np.ndarray, occupied: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        clusters = np.concatenate([occupied, model.from_prior(count, hyper, rng)])
        return clusters, model.log_likelihoods(block, clusters)

    for first in range(0, len(rows), BLOCK_ROWS):
        if state.stopping:
            break
        block, occupied = rows[first : first + BLOCK_ROWS], state.clusters()
        more = partial(offered, block, occupied[:0], SPARES + len(occupied))
        reuse.reassign(state, first, OFFERS, *offered(block, occupied, OFFERS + SPARES), more, log_likelihoods)
    totals = np.bincount(state.labels(), np.maximum(log_likelihoods, -1e100))
    state.clusters()[:, :2] = np.column_stack([state.cluster_sizes(), totals])
