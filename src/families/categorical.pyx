"""Independent columns of categories, coded from 0; any other value is integrated out. A column is a group.

The predictive is Π (αc + nc) / Π (Σα + Σn), so a row needs one logarithm for many columns and a cluster
needs no cache. A missing value points at its group's total, which cancels that column's denominator.

If it `selects`, a switch for each column follows the concentrations in `hyper`. An idle column has a concentration so
vast that every cluster has the prior's mean probabilities.
"""

import numpy as np

cimport cython
from libc.math cimport log10
from libc.string cimport memset
from numpy.random cimport bitgen_t

from dpfast._core.dirichlet cimport Dirichlet
from dpfast._core.family cimport DenseFamily
from dpfast._core.rising cimport BATCH, next_batch
from dpfast._core.switches cimport Switches
from dpfast._core.vector cimport TILE, vector


cdef double IDLE_CONCENTRATION = 1e12  # far above any number of rows


@cython.final
cdef class Categorical(Dirichlet):
    cdef DenseFamily reader
    cdef int[::1] cells  # a line for each column: where the loaded value is counted
    cdef Py_ssize_t chunk  # the columns whose product is safe from overflow
    cdef bint selects
    cdef readonly Switches switches

    def __init__(self, values, sizes, hyper, weights=1.0, bint selects=False):
        Dirichlet.__init__(self, len(values), sizes, hyper, weights)
        self.reader, self.cells = DenseFamily(values, 0), np.zeros(self.n_groups * TILE, np.intc)
        if self.reader.d != self.n_groups:
            raise ValueError("the prior does not match the data")
        if selects:
            if self.n_hyper != self.n_groups:
                raise ValueError("switches need one concentration for each column")
            self.selects = self.learns = True
            self.switches, self.n_hyper = Switches(self.n_groups), 2 * self.n_groups
            self.hyper = np.append(self.hyper, np.ones(self.n_groups))
            self.hyperpriors = np.vstack([self.hyperpriors, np.zeros((self.n_groups, 3))])
            self.prepare()

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t at, j, cell
        Dirichlet.prepare(self)
        if self.selects:
            self.switches.read(&self.hyper[self.n_groups])
            for at in range(self.switches.n_idle):
                j = self.switches.idle[at]
                self.alpha[self.n_cells + j] = 0
                for cell in range(self.starts[j], self.starts[j + 1]):
                    self.alpha[cell] = IDLE_CONCENTRATION * self.weights[cell]
                    self.alpha[self.n_cells + j] += self.alpha[cell]
                self.most_alpha = max(self.most_alpha, self.alpha[self.n_cells + j])
        cdef double safe = 290 / log10((self.most_alpha + 1e12) / self.least_alpha)
        self.chunk = <Py_ssize_t>safe if safe > 1 else 1

    cdef void update(self, double* clusters, Py_ssize_t stride, Py_ssize_t count, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j
        if self.selects and self.switches.are_due(count, rng):
            for j in range(self.n_groups):
                self.step_switch(clusters, stride, count, j, rng)
        Dirichlet.update(self, clusters, stride, count, rng)

    cdef void step_switch(self, double* clusters, Py_ssize_t stride, Py_ssize_t count, int j,
                          bitgen_t* rng) noexcept nogil:
        cdef double concentration = self.hyper[j], log_ratio
        self.hyper[j] = IDLE_CONCENTRATION
        log_ratio = -Dirichlet.log_evidence(self, clusters, stride, count, j)
        self.hyper[j] = concentration
        log_ratio += Dirichlet.log_evidence(self, clusters, stride, count, j)
        if self.switches.accepts(j, log_ratio, rng):
            self.switches.flip(&self.hyper[self.n_groups], j)

    cdef double log_evidence(self, double* clusters, Py_ssize_t stride, Py_ssize_t count,
                             Py_ssize_t index) noexcept nogil:
        if self.selects and not self.switches.is_relevant[index]:
            return 0  # its concentration follows the prior
        return Dirichlet.log_evidence(self, clusters, stride, count, index)

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef Py_ssize_t j
        cdef int lane
        cdef double code, size
        self.n_lanes = count
        self.reader.load(rows, count)
        for j in range(self.n_groups):
            size = self.starts[j + 1] - self.starts[j]
            for lane in range(count):
                code = self.reader.tile[j * TILE + lane]
                self.cells[j * TILE + lane] = self.starts[j] + <int>code if 0 <= code < size else self.n_cells + j

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        cdef Py_ssize_t j, cell
        for j in range(self.n_groups):
            cell = self.cells[j * TILE + lane]
            if cell < self.n_cells:
                cluster[cell] += weight
                cluster[self.n_cells + j] += weight

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        cdef double[BATCH * TILE] block
        cdef int[TILE] local
        cdef Py_ssize_t first = 0, size, start, end, k
        cdef int lane
        memset(out, 0, count * TILE * sizeof(double))
        while first < count:
            size, start = next_batch(first, count, own, self.n_lanes, local), 0
            while start < self.n_groups:
                end = min(start + self.chunk, self.n_groups)
                for k in range(size):
                    self.multiply(clusters + (first + k) * stride, start, end, &block[k * TILE])
                for lane in range(TILE):
                    if local[lane] >= 0:
                        block[local[lane] * TILE + lane] = self.without(clusters + own[lane] * stride, start, end, lane)
                vector.logarithm(block, size, block)
                for k in range(size * TILE):
                    out[first * TILE + k] += block[k]
                start = end
            first += size

    cdef inline void multiply(self, const double* cluster, Py_ssize_t start, Py_ssize_t end,
                              double* out) noexcept nogil:
        cdef double[TILE] product = [1, 1, 1, 1, 1, 1, 1, 1]
        cdef const double* alpha = &self.alpha[0]
        cdef const int* cells = &self.cells[0]
        cdef double below = 1
        cdef Py_ssize_t j
        cdef int lane
        for j in range(start, end):
            below *= alpha[self.n_cells + j] + cluster[self.n_cells + j]
            for lane in range(TILE):
                product[lane] *= alpha[cells[j * TILE + lane]] + cluster[cells[j * TILE + lane]]
        for lane in range(TILE):
            out[lane] = product[lane] * (1 / below)

    cdef inline double without(self, const double* cluster, Py_ssize_t start, Py_ssize_t end, int lane) noexcept nogil:
        cdef double above = 1, below = 1
        cdef Py_ssize_t j, cell
        for j in range(start, end):
            cell = self.cells[j * TILE + lane]
            if cell < self.n_cells:
                above *= self.alpha[cell] + (cluster[cell] - 1)
                below *= self.alpha[self.n_cells + j] + (cluster[self.n_cells + j] - 1)
        return above / below

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef Py_ssize_t j, k, cell
        cdef int lane
        memset(out, 0, count * TILE * sizeof(double))
        for j in range(self.n_groups):
            for lane in range(self.n_lanes):
                cell = self.cells[j * TILE + lane]
                for k in range(count if cell < self.n_cells else 0):
                    out[k * TILE + lane] += parameters[k * stride + cell]
