"""Successes in a given number of trials. Each column is a group of two cells: failures, then successes."""

import numpy as np

cimport cython

from dpfast._core.dirichlet cimport Dirichlet
from dpfast._core.family cimport DenseFamily
from dpfast._core.rising cimport Rising, log_factorial, next_batch
from dpfast._core.vector cimport TILE


@cython.final
cdef class Binomial(Dirichlet):
    cdef DenseFamily reader
    cdef double trials
    cdef double[::1] loaded  # a line for each statistic
    cdef Rising rising

    def __init__(self, values, hyper, double trials):
        """0 `trials` says that they are in the last column."""
        n_columns = values.shape[1] if trials else values.shape[1] - 1
        Dirichlet.__init__(self, len(values), [2] * n_columns, hyper)
        self.reader, self.trials = DenseFamily(values, 0), trials
        self.loaded, self.rising = np.zeros(self.width * TILE), Rising()

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef Py_ssize_t j
        cdef int lane
        cdef double* loaded
        cdef double successes, failures, trials, orders, constant
        self.n_lanes = count
        self.reader.load(rows, count)
        for lane in range(count):
            trials = self.trials if self.trials else self.reader.tile[self.n_groups * TILE + lane]
            loaded, orders, constant = &self.loaded[lane], log_factorial(trials), 0
            for j in range(self.n_groups):
                successes = self.reader.tile[j * TILE + lane]
                failures = trials - successes
                if successes >= 0 and failures >= 0:
                    constant += orders - log_factorial(successes) - log_factorial(failures)
                else:
                    successes = failures = 0
                loaded[2 * j * TILE], loaded[(2 * j + 1) * TILE] = failures, successes
                loaded[(self.n_cells + j) * TILE] = failures + successes
            loaded[(self.width - 1) * TILE] = constant

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.width):
            cluster[i] += weight * self.loaded[i * TILE + lane]

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        cdef Py_ssize_t first = 0, size, i
        cdef int[TILE] local
        cdef const double* sums
        cdef const double* constants = &self.loaded[(self.width - 1) * TILE]
        while first < count:
            size = next_batch(first, count, own, self.n_lanes, local)
            self.rising.begin(size)
            for i in range(self.width - 1):
                self.rising.gather(self.rising.bases, self.alpha[i], clusters + first * stride + i, stride, local,
                                   &self.loaded[i * TILE])
                self.rising.add(&self.loaded[i * TILE], self.alpha[i], i >= self.n_cells)
            sums = self.rising.finish()
            for i in range(size * TILE):
                out[first * TILE + i] = sums[i] + constants[i & (TILE - 1)]
            first += size

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef double[TILE] total
        cdef const double* loaded = &self.loaded[0]
        cdef Py_ssize_t k, c
        cdef int lane
        for k in range(count):
            for lane in range(TILE):
                total[lane] = loaded[(self.width - 1) * TILE + lane]
            for c in range(self.n_cells):
                for lane in range(TILE):
                    total[lane] += loaded[c * TILE + lane] * parameters[k * stride + c]
            for lane in range(TILE):
                out[k * TILE + lane] = total[lane]
