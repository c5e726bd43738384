"""A family written in Python, without conjugacy.

A cluster holds its number of rows, their log likelihood, and then its parameters. Drawn parameters have the same
form. The contract's methods cannot raise, so an error in Python is kept, the results are NaN, and `check` raises it.
"""

from functools import lru_cache

import numpy as np

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport NAN
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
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
