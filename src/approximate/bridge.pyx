"""The importance weight between the posteriors of the first `low` rows and of a few more.

The further rows are seated in turn, each in proportion to the prior's mass times the predictive, with missing
values integrated out and then imputed. The joint density of all the rows, over that of the first `low` and the
chance of this seating, is the product of those draws' normalisers times V(high, K) / V(low, K) for the K
clusters of the first rows. The caller supplies that last factor.

A row's other latent values come from `Family.propose`, whose weight joins the predictive. One proposal, made for the
empty cluster, serves them all where the values matter little. Otherwise each cluster gets its own, and the row keeps
that of the cluster which it joins. The proposals that are not kept are auxiliary variables on both sides of the bridge.
"""

import numpy as np

cimport cython
from libc.math cimport log
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.observed cimport log_observed
from dpfast._core.replay cimport Replay, stream
from dpfast._core.seating cimport draw_seat, take_seat, weigh_seats
from dpfast._core.state cimport Move, State
from dpfast._core.variates cimport bits_of
from dpfast._core.vector cimport TILE, vector


def step_prior(Family family not None, generator, Py_ssize_t steps=1):
    """Take steps on the hyperparameters given no clusters, which leave their prior invariant."""
    cdef bitgen_t* rng = bits_of(generator)
    cdef double[::1] nothing = np.zeros(family.width + 1)
    cdef Py_ssize_t _
    with nogil:
        for _ in range(steps if family.learns else 0):
            family.update(&nothing[0], family.width, 0, rng)


@cython.final
cdef class Bridge(Move):
    """Leaves the state alone, and writes the log weight, K, α and σ in the next row of `record`.

    `seated` is scratch space over all the rows. If `follows`, the state holds them all too and its own seating
    is weighed. Otherwise a seating is drawn, and stays in `seated`. With `by_cluster`, latent values are
    proposed for each cluster.
    """

    cdef State seated
    cdef Py_ssize_t low, done
    cdef bint follows, imputes, proposes, by_cluster
    cdef Replay replay
    cdef double[:, ::1] record
    cdef int[::1] slots  # by the state's slot: the slot in `seated`, or -1 until its first row

    def __init__(self, State seated not None, Py_ssize_t low, bint follows, bint by_cluster,
                 double[:, ::1] record not None):
        if not 0 <= low < seated.n_rows or record.shape[1] != 4:
            raise ValueError("the bridge does not match its rows")
        self.seated, self.low, self.follows, self.record = seated, low, follows, record
        self.imputes = len(seated.family.incomplete_rows)
        self.proposes = seated.family.has_rounding
        self.by_cluster = by_cluster and self.proposes
        self.slots = np.empty(seated.n_rows, np.intc)

    cdef int run(self, State state) except -1 nogil:
        cdef Py_ssize_t row, n_clusters
        cdef double log_weight = 0
        if (self.done == self.record.shape[0] or state.width != self.seated.width
                or state.family.n_hyper != self.seated.family.n_hyper
                or state.n_rows != (self.seated.n_rows if self.follows or not self.low else self.low)):
            raise ValueError("the bridge is full, or does not match the state")
        self.begin(state)
        n_clusters = self.seated.n_clusters
        for row in range(self.low, self.seated.n_rows):
            self.seat(state, row, &log_weight)
        self.record[self.done, 0], self.record[self.done, 1] = log_weight, n_clusters
        self.record[self.done, 2], self.record[self.done, 3] = state.prior.alpha, state.prior.sigma
        self.done += 1
        return 0

    cdef int begin(self, State state) except -1 nogil:
        """Give `seated` the state's hyperparameters, and the clusters of its first `low` rows."""
        cdef Py_ssize_t first = 0, count = state.n_clusters
        cdef int lane, slot
        if state.family.n_hyper:
            memcpy(&self.seated.family.hyper[0], &state.family.hyper[0], state.family.n_hyper * sizeof(double))
            self.seated.family.prepare()
        self.seated.prior.alpha, self.seated.prior.sigma = state.prior.alpha, state.prior.sigma
        self.seated.reserve(count)
        if self.low and not self.follows:
            memcpy(self.seated.cluster(0), state.cluster(0), (count + 1) * state.width * sizeof(double))
            memcpy(&self.seated.sizes[0], &state.sizes[0], (count + 1) * sizeof(long long))
            memcpy(&self.seated.empty[0], &state.empty[0], state.width * sizeof(double))
            self.seated.n_clusters = count
            return 0
        # Counted afresh: taking the later rows away could lose every digit.
        memset(self.seated.cluster(0), 0, count * state.width * sizeof(double))
        memset(&self.seated.sizes[0], 0, (count + 1) * sizeof(long long))
        memset(&self.slots[0], -1, count * sizeof(int))
        self.seated.n_clusters = 0
        while first < self.low:
            for lane in range(min(<Py_ssize_t>state.family.load_from(first), self.low - first)):
                slot = self.followed(state, first + lane)
                self.seated.n_clusters += slot == self.seated.n_clusters
                self.seated.sizes[slot] += 1
                state.family.accumulate(&self.seated.table[slot, 0], lane, 1)
            first += TILE
        self.seated.refresh_all()
        return 0

    cdef inline int followed(self, State state, Py_ssize_t row) noexcept nogil:
        cdef int slot = state.slot_of[state.names[row]]
        if self.slots[slot] < 0:
            self.slots[slot] = self.seated.n_clusters
        return self.slots[slot]

    cdef int seat(self, State state, int row, double* log_weight) except -1 nogil:
        cdef int slot = self.followed(state, row) if self.follows else -1
        cdef uint64_t seed = 0
        if self.by_cluster:
            seed = state.rng.next_uint64(state.rng.state)
            log_weight[0] += self.weigh_by_cluster(row, slot, seed)
        else:
            if self.proposes:
                log_weight[0] += self.seated.family.propose(row, &self.seated.empty[0],
                                                            NULL if self.follows else state.rng)
            if self.imputes:
                self.seated.family.forget(row)
            log_weight[0] += weigh_seats(self.seated, row)
        if self.follows:
            state.family.load(&row, 1)
            state.family.shift(self.seated.cluster(slot), 0, 1)
        else:
            slot = draw_seat(self.seated)
            if self.by_cluster:  # bring back the latent values that were proposed for this cluster
                log_observed(self.seated.family, row, self.seated.cluster(slot), stream(&self.replay, seed, slot))
            if self.imputes:
                self.seated.family.impute(row, self.seated.cluster(slot), state.rng)
                self.seated.family.load(&row, 1)
            self.seated.family.shift(self.seated.cluster(slot), 0, 1)
        return take_seat(self.seated, row, slot)

    cdef double weigh_by_cluster(self, int row, int own, uint64_t seed) noexcept nogil:
        """As `weigh_seats`, at latent values proposed for each cluster. In the slot `own` the present ones count."""
        cdef double[TILE] shift, total
        cdef Py_ssize_t slot, count = self.seated.n_clusters
        cdef double* scores = &self.seated.scores[0]
        cdef double* masses = &self.seated.masses[0]
        self.seated.prior.row_masses(row, -1, &self.seated.name_of[0], &self.seated.sizes[0], count, count, masses)
        count += masses[count] > 0
        if own >= 0:
            scores[own * TILE] = log_observed(self.seated.family, row, self.seated.cluster(own), NULL)
        for slot in range(count):
            if slot != own:
                scores[slot * TILE] = log_observed(self.seated.family, row, self.seated.cluster(slot),
                                                   stream(&self.replay, seed, slot))
        vector.normalise(scores, count, shift, &self.seated.weights[0])
        vector.total(&self.seated.weights[0], masses, count, total)
        return shift[0] + log(total[0])
