"""Draw a row's cluster and its latent values together, by conditional importance sampling.

Latent values that were drawn in one cluster suit it better than the row itself does, so a sweep that is given them
leaves the row there. Here the row keeps its values for its own cluster, each other cluster proposes values that suit
it, and one is chosen by its importance weight. That is a Gibbs step on a space that holds all the proposals, so it is
exact whatever their quality (Andrieu, Doucet and Holenstein 2010).

A visit costs a proposal for each cluster, so its chance falls with the number of clusters that the other rows form.
That number is the same before and after the visit, which is why the chance may depend on it. Rows with values that
the chain imputes are left to `Imputation`.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from dpfast._core.family cimport Family
from dpfast._core.observed cimport log_observed
from dpfast._core.replay cimport Replay, stream
from dpfast._core.seating cimport draw_seat, leave_seat, take_seat
from dpfast._core.state cimport Move, State
from dpfast._core.variates cimport uniform
from dpfast._core.vector cimport TILE, vector


@cython.final
cdef class Reseat(Move):
    """Make about `proposals` proposals for each row. `scratch` reads the same rows, with latent values of its own."""

    cdef Family scratch
    cdef double proposals
    cdef Replay replay
    cdef const int[::1] rows

    def __init__(self, Family scratch not None, double proposals):
        self.scratch, self.proposals = scratch, proposals
        self.rows = np.delete(np.arange(scratch.n_rows, dtype=np.intc), scratch.incomplete_rows)

    cdef int run(self, State state) except -1 nogil:
        cdef Py_ssize_t at, n_others
        if (self.scratch.n_rows != state.n_rows or self.scratch.width != state.width
                or self.scratch.n_hyper != state.family.n_hyper):
            raise ValueError("the scratch family does not match the state")
        if self.scratch.n_hyper:
            memcpy(&self.scratch.hyper[0], &state.family.hyper[0], self.scratch.n_hyper * sizeof(double))
            self.scratch.prepare()
        for at in range(self.rows.shape[0]):
            n_others = state.n_clusters - (state.sizes[state.slot_of[state.names[self.rows[at]]]] == 1)
            if not state.stopping and uniform(state.rng) * (n_others + 1) < self.proposals:
                self.visit(state, self.rows[at])
        return 0

    cdef int visit(self, State state, int row) except -1 nogil:
        cdef uint64_t seed = state.rng.next_uint64(state.rng.state)
        cdef Py_ssize_t slot, own = leave_seat(state, row), count = state.n_clusters
        cdef double[TILE] peak
        cdef double* scores = &state.scores[0]
        state.prior.row_masses(row, -1, &state.name_of[0], &state.sizes[0], count, count, &state.masses[0])
        count += state.masses[count] > 0
        for slot in range(count):
            if slot == own:
                scores[slot * TILE] = log_observed(state.family, row, state.cluster(slot), NULL)
            elif state.masses[slot] > 0:
                scores[slot * TILE] = log_observed(self.scratch, row, state.cluster(slot),
                                                   stream(&self.replay, seed, slot))
            else:
                scores[slot * TILE] = -INFINITY
        vector.normalise(scores, count, peak, &state.weights[0])
        slot = draw_seat(state)
        if slot != own:  # bring back the values that this cluster proposed
            log_observed(state.family, row, state.cluster(slot), stream(&self.replay, seed, slot))
        state.family.shift(state.cluster(slot), 0, 1)  # `log_observed` has left the row loaded
        return take_seat(state, row, slot)
