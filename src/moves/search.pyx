"""Split-merge proposals aimed where they are likely to succeed. Aiming is not reversible: warm-up only."""

import numpy as np

cimport cython
from libc.math cimport INFINITY

from dpfast._core.split_merge cimport Proposer
from dpfast._core.state cimport Move, State
from dpfast._core.variates cimport below
from dpfast._core.vector cimport TILE


@cython.final
cdef class Search(Move):
    """Offer each cluster a merge with its nearest neighbour and, failing that, a guided split."""

    cdef Proposer proposer
    cdef int[::1] picks  # by name: two rows at random

    def __init__(self, Proposer proposer not None):
        self.proposer, proposer.fitted = proposer, True

    cdef int run(self, State state) except -1 nogil:
        cdef Py_ssize_t name, count = state.capacity
        cdef int row, other
        self.proposer.make_room(state)
        with gil:
            self.picks = np.full(2 * count, -1, np.intc)
        self.pick(state, 0)
        self.pick(state, 1)
        for name in range(count):
            row = self.picks[2 * name]
            if row < 0 or state.stopping:
                continue
            other = self.neighbour(state, row, count)
            if other >= 0 and self.proposer.propose(state, row, other, False):
                continue
            other = self.picks[2 * name + 1]
            if other != row and state.names[other] == state.names[row]:
                self.proposer.propose(state, row, other, True)
        return 0

    cdef void pick(self, State state, int which) noexcept nogil:
        """Pick a row of each cluster uniformly, by its rank within the cluster."""
        cdef Py_ssize_t slot, row
        cdef double* ahead = &state.masses[0]
        for slot in range(state.n_clusters):
            ahead[state.name_of[slot]] = below(state.rng, state.sizes[slot])
        for row in range(state.n_rows):
            if ahead[state.names[row]] == 0:
                self.picks[2 * state.names[row] + which] = row
            ahead[state.names[row]] -= 1

    cdef int neighbour(self, State state, int row, Py_ssize_t n_names) noexcept nogil:
        """Return a row of the other cluster that predicts `row` best, or -1."""
        cdef int[TILE] own
        cdef int lane, name, other, nearest = -1
        cdef Py_ssize_t slot
        cdef double best = -INFINITY
        for lane in range(TILE):
            own[lane] = -1
        state.family.load(&row, 1)
        state.family.score(state.cluster(0), state.width, state.n_clusters, own, &state.scores[0])
        for slot in range(state.n_clusters):
            name = state.name_of[slot]
            other = self.picks[2 * name] if name < n_names else -1
            if other >= 0 and state.names[other] == name != state.names[row] and state.scores[slot * TILE] > best:
                nearest, best = other, state.scores[slot * TILE]
        return nearest
