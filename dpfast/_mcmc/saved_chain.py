"""A chain as plain values: for files, for other processes, and for going back after Ctrl-C."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from dpfast._core.state import State
from dpfast._mcmc.problem import Problem
from dpfast._mcmc.schedule import Tuning
from dpfast.families._base import Rows, map_rows
from dpfast.moves import Move

# Where the partition came from: drawn at random, given by the user, or found by warm-up's search.
Start = Literal["drawn", "given", "found"]


class SavedChain(TypedDict):
    """All that a chain needs, besides its problem, to go on exactly as it would have."""

    moves: tuple[Move, ...] | None
    threads: int
    start: Start
    tuning: Tuning
    clock: int  # rounds so far, which decide when each periodic step is next due
    counts: np.ndarray  # splits proposed and accepted, then merges
    generator: Any
    labels: np.ndarray
    statistics: np.ndarray | None  # None has them counted from the rows, with other rounding errors
    hyper: np.ndarray
    values: tuple[float, float]  # the process's α and σ
    stratified: NotRequired[dict[str, Any]]  # with strata, their concentration and the weights that they share
    latent: Rows


def saved_state(saved: SavedChain, problem: Problem) -> State:
    generator = np.random.Generator(np.random.SFC64())
    generator.bit_generator.state = saved["generator"]
    latent = map_rows(np.array, saved["latent"])  # what arrives from another process may be read-only
    kernel = problem.model.kernel(problem.rows, latent)
    kernel.set_hyper(saved["hyper"])
    prior = problem.partition_prior(saved["values"], **saved.get("stratified", {}))
    state = State(kernel, prior, saved["values"], saved["labels"], generator, saved["statistics"])
    state.latent = latent
    return state
