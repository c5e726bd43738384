"""Warm-up: the search for the posterior, and the tuning of the moves. Its steps need not be exact."""

from __future__ import annotations

from dpfast._mcmc.sampler import Sampler
from dpfast._mcmc.warmup.search import find_start
from dpfast._mcmc.warmup.tuning import tune


def warm_up(chain: Sampler, iterations: int | None = None) -> None:
    """Search, unless that is done, and then tune: by default until the chain stops drifting. 0 does nothing."""
    if iterations == 0:
        return
    with chain.lock:
        chain.drawn = None
        if chain.start != "found":
            given = chain.state if chain.start == "given" else None
            chain.state, chain.start = find_start(chain.problem, chain.state.generator, chain.watch, given), "found"
        chain.watch(chain.state)
        try:
            tune(chain, iterations)
        finally:
            chain.forget_proposals()
