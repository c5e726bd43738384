"""The one call that most users need."""

from __future__ import annotations

import os
from concurrent.futures import Executor
from typing import Any

from dpfast import _checks
from dpfast._chain import MAX_STEPS, Chain
from dpfast._posterior import Posterior
from dpfast._problem import Problem
from dpfast._run import MAX_DRAWS, Driver, Run

MAX_CHAINS = 1024


def sample(
    data: Any,
    family: Any = None,
    process: Any = None,
    *,
    draws: int = 1000,
    warmup: int | None = None,
    thin: int = 1,
    chains: int = 4,
    keep: int | None = None,
    moves: Any = None,
    init: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    rng: Any = None,
) -> Posterior:
    """Sample the posterior of a mixture whose number of clusters is unknown.

    Parameters
    ----------
    data : (n,) or (n, d) array, list, data frame or sparse matrix
        NaN and None are missing values.
    family : optional
        What a cluster looks like. By default numeric columns are jointly Gaussian and the rest categorical.
    process : optional
        The prior on partitions. By default, a Dirichlet process with its concentration learned.
    draws : int
        The draws of each chain.
    warmup : int, optional
        The iterations of tuning. By default warm-up picks its own length; 0 skips it altogether.
    thin : int
        The iterations to a draw.
    chains : int
    keep : int, optional
        The most partitions stored for each chain; by default, about 256 MB in all. Traces keep every draw.
    moves : list of `dpfast.moves`, optional
        Run each once an iteration, in place of the tuned schedule.
    init : "one", "singletons", integer labels or an earlier result, optional
        Where the chains start. Warm-up leaves it if it finds a better place.
    threads : int, optional
        By default, one for each core.
    executor : concurrent.futures.Executor, optional
        Run the chains there, instead of on threads.
    checkpoint : path, optional
        Save the run there as it goes, and resume from it if it exists.
    progress : bool, optional
        Show a progress bar. By default, in a terminal or a notebook.
    rng : seed or numpy.random.Generator, optional
        One seed gives one result, whatever `threads` and `executor` are.

    Returns
    -------
    Posterior
        After Ctrl-C, the draws so far, with a warning.
    """
    chains = _checks.integer(chains, "chains", 1, MAX_CHAINS)
    draws = _checks.integer(draws, "draws", 1, MAX_DRAWS // chains)
    thin = _checks.integer(thin, "thin", 1)
    warmup = None if warmup is None else _checks.integer(warmup, "warmup", 0, MAX_STEPS)
    keep = None if keep is None else _checks.integer(keep, "keep", 1)
    driver = Driver(threads, executor, progress)
    seeds = _checks.generator(rng).integers(2**63, size=(chains, 2))
    problem = Problem.of(data, family, process)
    run = Run([Chain(problem, moves=moves, init=init, rng=seed) for seed in seeds], thin)
    driver.advance(run, draws, warmup=warmup, keep=keep)
    return Posterior(run)
