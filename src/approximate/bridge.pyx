"""The importance weight between the posteriors of the first `low` rows and of a few more.

The further rows are seated in turn, each in proportion to the prior's mass times the predictive, with missing
values integrated out and then imputed. The joint density of all the rows, over that of the first `low` and the
chance of this seating, is the product of those draws' normalisers times V(high, K) / V(low, K) for the K
clusters of the first rows. The caller supplies that last factor.
"""

import numpy as np

cimport cython
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.seating cimport draw_seat, take_seat, weigh_seats
from dpfast._core.state cimport Move, State
from dpfast._core.variates cimport bits_of
from dpfast._core.vector cimport TILE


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
    is weighed. Otherwise a seating is drawn, and stays in `seated`.
    """

    cdef State seated
    cdef Py_ssize_t low, done
    cdef bint follows, imputes
    cdef double[:, ::1] record
    cdef int[::1] slots  # by the state's slot: the slot in `seated`, or -1 until its first row

    def __init__(self, State seated not None, Py_ssize_t low, bint follows, double[:, ::1] record not None):
        if not 0 <= low < seated.n_rows or record.shape[1] != 4:
            raise ValueError("the bridge does not match its rows")
        self.seated, self.low, self.follows, self.record = seated, low, follows, record
        self.imputes = len(seated.family.incomplete_rows)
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
            self.seat(state, self.seated, row, &log_weight)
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

    cdef inline int seat(self, State state, State seated, int row, double* log_weight) except -1 nogil:
        cdef int slot
        if self.imputes:
            seated.family.forget(row)
        log_weight[0] += weigh_seats(seated, row)
        if self.follows:
            slot = self.followed(state, row)
            state.family.load(&row, 1)
            state.family.shift(seated.cluster(slot), 0, 1)
        else:
            slot = draw_seat(seated)
            if self.imputes:
                seated.family.impute(row, seated.cluster(slot), state.rng)
                seated.family.load(&row, 1)
            seated.family.shift(seated.cluster(slot), 0, 1)
        return take_seat(seated, row, slot)
