"""The anchored sweep: the part of `moves.ParallelGibbs` that shards do at once.

Anchors are rows drawn without regard to the state. They stay where they are, so the clusters that hold one
cannot empty, and the prior weight of sharing the other rows among those clusters is Π Γ(size - σ) under every
process here. That is a Dirichlet-multinomial: given weights ~ Dirichlet(size - σ) and each cluster's
parameters, the rows are independent. Rows of the remaining clusters, the urn, sit the sweep out. A lazy
collapsed sweep follows, which moves those rows and opens and closes clusters while visiting few others.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np

from dpfast._core import anchored, mixture
from dpfast._core.family import Family
from dpfast._core.state import State

SHARD_ROWS = 40_000  # at least, so that a shard's work dwarfs the cost of starting it
MAX_DEFAULT_SHARDS = 64
ROWS_PER_ANCHOR = 64
MAX_DEFAULT_ANCHORS = 4096


def default_shards(n_rows: int) -> int:
    """Return a power of two, which most numbers of threads divide."""
    most = min(MAX_DEFAULT_SHARDS, max(1, n_rows // SHARD_ROWS))
    return 1 << (most.bit_length() - 1)


def default_anchors(n_rows: int) -> int:
    return min(MAX_DEFAULT_ANCHORS, -(-n_rows // ROWS_PER_ANCHOR))


def draw_anchored(
    family: Family, clusters: np.ndarray, sizes: np.ndarray, sigma: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the anchored clusters' parameters, and their weights up to a constant."""
    return mixture.draw_parameters(family, clusters, rng), rng.standard_gamma(sizes - sigma) + 1e-300


class AnchoredSweep:
    """A move in Python. With `chances` it visits each row only with that row's probability."""

    def __init__(
        self,
        n_rows: int,
        new_kernel: Callable[[], Family],
        shards: int | None,
        anchors: int | None,
        chances: np.ndarray | None = None,
    ) -> None:
        shards = min(n_rows, shards or default_shards(n_rows))
        self.new_kernel, self.chances, self.threads = new_kernel, chances, 1
        self.bounds = [n_rows * shard // shards for shard in range(shards + 1)]
        self.n_anchors = min(n_rows, anchors or default_anchors(n_rows))
        self.kernels: list[Family] = []

    def __call__(self, state: State) -> None:
        names, slot_names = state.row_names(), state.slot_names()
        anchors = state.generator.integers(state.n_rows, size=self.n_anchors)
        held = names[anchors]
        slots = np.flatnonzero(np.bincount(held, minlength=slot_names.max() + 1)[slot_names])
        if len(slots) < 2:
            return
        state.generator.shuffle(slots)  # a row's step depends on the clusters' order, which must not recall the past
        try:
            names[anchors] = -1
            clusters, sizes = state.clusters()[slots], state.cluster_sizes()[slots]
            drawn = draw_anchored(state.family, clusters, sizes, state.sigma, state.generator)
            for changes, gains in self._shards(state, slot_names[slots], *drawn):
                anchored.absorb(state.family, clusters, changes)
                sizes += gains
            names[anchors] = held
            state.replace(slots, clusters, sizes)
        except BaseException:  # Ctrl-C can fall between a shard's work and its report
            names[anchors] = held
            state.recount_sizes()
            raise

    def _shards(self, state: State, *job: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the shards' changes in a fixed order, so that threads cannot alter even the rounding."""
        names, shards = state.row_names(), len(self.bounds) - 1
        seeds = state.generator.integers(2**63, size=shards)
        pending, results = SimpleQueue[int](), {}
        kernels = self._kernels(state, min(self.threads, shards))
        for shard in range(shards + len(kernels)):
            pending.put(shard)

        def work(kernel: Family) -> None:
            while (shard := pending.get()) < shards and not state.stopping:
                start, end = self.bounds[shard : shard + 2]
                rng = np.random.Generator(np.random.SFC64(seeds[shard]))
                results[shard] = anchored.sweep(kernel, names, start, end, job[0], job[1], job[2], rng, self.chances)

        with ThreadPoolExecutor(len(kernels)) as pool:
            others = [pool.submit(work, kernel) for kernel in kernels[1:]]
            work(kernels[0])
        for other in others:
            other.result()
        return [results[shard] for shard in sorted(results)]

    def _kernels(self, state: State, count: int) -> list[Family]:
        """Return a kernel for each thread. They share the rows and the latent values, but not their scratch."""
        while len(self.kernels) < count - 1:
            self.kernels.append(self.new_kernel())
        for kernel in self.kernels[: count - 1]:
            kernel.set_hyper(state.family.get_hyper())
        return [state.family, *self.kernels[: count - 1]]
