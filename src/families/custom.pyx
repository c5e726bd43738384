"""A family written in Python, without conjugacy, and the compiled part of its sweep.

A cluster holds its number of rows, their log likelihood, and then its parameters. Drawn parameters have the same
form. The contract's methods cannot raise, so an error in Python is kept, the results are NaN, and `check` raises it.
"""

from functools import lru_cache

import numpy as np

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport INFINITY, NAN, exp
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.state cimport State
from dpfast._core.variates cimport below, uniform
from dpfast._core.vector cimport TILE


cdef enum:
    HEADER = 2


def scorer(model, rows, Py_ssize_t width):
    """Python scores all the rows at once. Callers turn between two sets of clusters tile by tile, so keep two."""
    @lru_cache(1)
    def of_empty(bytes hyper):
        return model.log_prior_predictive(rows, np.frombuffer(hyper))[:, np.newaxis]

    @lru_cache(2)
    def scores(bytes table, bytes hyper):
        clusters = np.frombuffer(table).reshape(-1, width)
        result, occupied = np.empty((len(rows), len(clusters))), clusters[:, 0] > 0
        if occupied.any():
            result[:, occupied] = model.log_likelihoods(rows, clusters[occupied])
        if not occupied.all():
            result[:, ~occupied] = of_empty(hyper)
        return result

    return scores


@cython.final
cdef class Custom(Family):
    is_conjugate = False

    cdef readonly object model, rows
    cdef object scores, error
    cdef int[TILE] loaded

    def __init__(self, model, rows, Py_ssize_t n_values, hyper):
        Family.__init__(self, len(rows), HEADER + n_values, 0, HEADER + n_values, hyper)
        self.model, self.rows, self.learns = model, rows, self.n_hyper > 0
        self.scores = scorer(model, rows, self.width)

    def check(self):
        if self.error is not None:
            error, self.error = self.error, None
            raise error

    cdef void load(self, const int* rows, int count) noexcept nogil:
        self.n_lanes = count
        memcpy(self.loaded, rows, count * sizeof(int))

    cdef void merge(self, double* cluster, const double* other, double weight) noexcept nogil:
        """Parameters cannot be pooled: keep those of the larger cluster."""
        if other[0] > cluster[0]:
            memcpy(cluster, other, self.width * sizeof(double))

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        return cluster[1]

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        self.log_likelihood(clusters, stride, count, out)

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(count * TILE):
            out[k] = NAN
        with gil:
            try:
                if self.error is None and count:
                    self.copy_scores(parameters, stride, count, out)
            except BaseException as error:
                self.error = error

    cdef int copy_scores(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, double* out) except -1:
        cdef Py_ssize_t k
        cdef int lane
        key = b"".join([as_bytes(clusters + k * stride, self.width) for k in range(count)])
        hyper = as_bytes(&self.hyper[0], self.n_hyper) if self.n_hyper else b""
        cdef const double[:, ::1] scores = self.scores(key, hyper)
        if scores.shape[0] != self.n_rows or scores.shape[1] != count:
            raise ValueError("the scores do not match the rows and clusters")
        for k in range(count):
            for lane in range(self.n_lanes):
                out[k * TILE + lane] = scores[self.loaded[lane], k]
        return 0

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        memcpy(parameters, cluster, self.width * sizeof(double))
        if cluster[0] == 0:
            with gil:
                try:
                    if self.error is None:
                        generator = np.random.default_rng(rng.next_uint64(rng.state))
                        np.asarray(<double[:self.width]>parameters)[:] = self.model.from_prior(
                            1, self.get_hyper(), generator)[0]
                except BaseException as error:
                    self.error = error


cdef bytes as_bytes(const double* values, Py_ssize_t count):
    return PyBytes_FromStringAndSize(<const char*>values, count * sizeof(double))


def reassign(State state not None, Py_ssize_t first, Py_ssize_t n_offers, clusters, scores, more,
             double[::1] log_likelihoods not None):
    """Draw the clusters of the rows from `first` on, by Favaro and Teh's (2013) ReUse algorithm.

    `clusters` are the occupied ones and then draws from the prior, and `scores` has a row of log likelihoods
    under them for each row to visit. `n_offers` of the draws share a new cluster's weight. One that is taken
    is replaced by the next, `more()` giving further draws and their scores when needed; the parameters of a
    cluster that dies replace an offer at random. Each row's final score is written to `log_likelihoods`.
    """
    cdef const double[:, ::1] table = clusters, logs = scores
    cdef Py_ssize_t at, slot, count, chosen, unused = state.n_clusters + n_offers, n_rows = len(scores)
    cdef double top, total, opening
    if (n_offers < 1 or not 0 <= first <= state.n_rows - n_rows or len(log_likelihoods) != state.n_rows
            or not unused <= table.shape[0] == logs.shape[1] or table.shape[1] != state.width):
        raise ValueError("the clusters and scores do not match the state")
    # Places in `table`: the offers', then the occupied clusters' by slot.
    cdef Py_ssize_t[::1] places = np.concatenate([np.arange(state.n_clusters, unused), np.arange(unused + n_rows)])
    cdef double[::1] sums = np.empty(len(places))
    for at in range(n_rows):
        if unused == table.shape[0]:
            table, logs = [np.concatenate([old, new], axis) for old, new, axis in zip((table, logs), more(), (0, 1))]
            if not unused < table.shape[0] == logs.shape[1]:
                raise ValueError("the further clusters and scores do not match")
        slot = state.slot_of[state.names[first + at]]
        count = state.n_clusters - (state.sizes[slot] == 1)
        opening = state.opening(count) / n_offers
        state.sizes[slot] -= 1
        if state.sizes[slot] == 0:
            places[below(state.rng, n_offers)] = places[n_offers + slot]
            places[n_offers + slot] = places[n_offers + count]
            state.close(slot)
        top, total = -INFINITY, 0
        for chosen in range(0 if opening > 0 else n_offers, n_offers + count):
            top = max(top, logs[at, places[chosen]])
        for chosen in range(n_offers + count):
            if opening > 0 or chosen >= n_offers:
                total += (opening if chosen < n_offers else state.sizes[chosen - n_offers] - state.sigma) * (
                    exp(logs[at, places[chosen]] - top) if top > -INFINITY else 1)
            sums[chosen] = total
        total *= uniform(state.rng)
        chosen = 0
        while chosen < n_offers + count - 1 and sums[chosen] <= total:
            chosen += 1
        log_likelihoods[first + at] = logs[at, places[chosen]]
        slot = chosen - n_offers if chosen >= n_offers else count
        state.names[first + at] = state.name_of[slot]
        state.sizes[slot] += 1
        if slot == count:
            memcpy(state.cluster(slot), &table[places[chosen], 0], state.width * sizeof(double))
            places[n_offers + slot], places[chosen], unused = places[chosen], unused, unused + 1
            state.open()
