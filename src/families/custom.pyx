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
    WINDOW = 2048  # rows in one call, which make Python's overhead small

KEPT_SCORES = 2**21  # 16 MB: a window's under a thousand clusters


class Scores:
    """The scores of one window of rows at a time, which Python computes at once and callers read tile by tile.

    Callers turn between several sets of clusters within a window, so each set's are kept while there is room.
    """

    def __init__(self, model, rows, width):
        self.model, self.rows, self.width, self.kept, self.n_kept = model, rows, width, {}, 0
        self.of_empty = lru_cache(1)(lambda hyper: model.log_prior_predictive(rows, np.frombuffer(hyper)))

    def of(self, table, hyper, window):
        key = table, hyper, window
        if key not in self.kept:
            while self.n_kept > KEPT_SCORES and len(self.kept) > 1:
                self.n_kept -= max(self.kept.pop(next(iter(self.kept))).size, WINDOW)
            self.kept[key] = self.computed(table, hyper, slice(window * WINDOW, (window + 1) * WINDOW))
            self.n_kept += max(self.kept[key].size, WINDOW)
        return self.kept[key]

    def computed(self, table, hyper, part):
        rows, clusters = self.rows[part], np.frombuffer(table).reshape(-1, self.width)
        result, occupied = np.empty((len(rows), len(clusters))), clusters[:, 0] > 0
        if occupied.any():
            result[:, occupied] = self.model.log_likelihoods(rows, clusters[occupied])
        if not occupied.all():
            result[:, ~occupied] = self.of_empty(hyper)[part, np.newaxis]
        return result


@cython.final
cdef class Custom(Family):
    is_conjugate = False

    cdef readonly object model, rows
    cdef readonly object parameter_columns  # those of a cluster that its rows cannot rebuild: all
    cdef object scores, error
    cdef int[TILE] loaded

    def __init__(self, model, rows, Py_ssize_t n_values, hyper):
        Family.__init__(self, len(rows), HEADER + n_values, 0, HEADER + n_values, hyper)
        self.model, self.rows, self.learns = model, rows, self.n_hyper > 0
        self.scores, self.parameter_columns = Scores(model, rows, self.width), list(range(self.width))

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
        cdef Py_ssize_t k, window = -1
        cdef int lane
        cdef const double[:, ::1] scores = None
        key = b"".join([as_bytes(clusters + k * stride, self.width) for k in range(count)])
        hyper = as_bytes(&self.hyper[0], self.n_hyper) if self.n_hyper else b""
        for lane in range(self.n_lanes):
            if self.loaded[lane] // WINDOW != window:
                window = self.loaded[lane] // WINDOW
                scores = self.scores.of(key, hyper, window)
            if scores.shape[0] <= self.loaded[lane] % WINDOW or scores.shape[1] != count:
                raise ValueError("the scores do not match the rows and clusters")
            for k in range(count):
                out[k * TILE + lane] = scores[self.loaded[lane] % WINDOW, k]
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
