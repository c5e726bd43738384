"""What the families with independent normal columns share. independent.pxd gives the layout."""

import numpy as np

from libc.math cimport INFINITY, M_PI, isnan, log
from numpy.random cimport bitgen_t

from dpfast._core.cells cimport Cells
from dpfast._core.intervals cimport propose_in_cell, step_in_cell
from dpfast._core.vector cimport TILE, vector


cdef class Independent(DenseFamily):
    def __init__(self, values, Py_ssize_t d, bint student, hyper, widths, **reading):
        """`widths` are those of the cells, standardised. Without latent values, the densities integrate those out."""
        n_cached = 3 + 4 * d if student else 2 + 3 * d
        DenseFamily.__init__(self, values, 3 * d, n_cached, 1 + 3 * d, hyper, **reading)
        if self.d != d or d < 1 or len(hyper) < 2 * d:
            raise ValueError("the prior does not match the data")
        self.student, self.incomplete_rows = student, np.empty(0, np.intc)
        self.has_holes = values.size and np.isnan(values.max())
        self.holes = np.zeros(d * TILE + 1, np.intc)
        self.has_rounding = widths is not None and self.has_latent
        if self.has_rounding:
            self.widths = np.broadcast_to(widths, (self.n_rows, d))
        elif widths is not None:
            self.cells, self.has_holes = Cells(widths, self.n_rows, d), True

    def by_column(self, prior, int size):
        """Return a prior's `size` entries as a row for each column; zeros for None."""
        return np.column_stack([np.full(self.d, prior[at] if prior else 0, float) for at in range(size)])

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef int j, lane
        cdef Py_ssize_t found = 0
        DenseFamily.load(self, rows, count)
        if self.cells is not None:
            self.cells.hide(self.tile, rows, count)
        for j in range(self.d if self.has_holes else 0):
            for lane in range(count):
                self.holes[found] = j * TILE + lane
                found += isnan(self.tile[j * TILE + lane]) != 0
        self.n_holes = found

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        cdef int j
        for j in range(self.d):
            if not isnan(self.tile[j * TILE + lane]):
                pool(cluster + j, self.d, weight, self.tile[j * TILE + lane], 0)

    cdef void merge(self, double* cluster, const double* other, double weight) noexcept nogil:
        cdef int j, d = self.d
        for j in range(d):
            pool(cluster + j, d, weight * other[j], other[d + j], weight * other[2 * d + j])

    cdef bint shift(self, double* cluster, int lane, double sign) noexcept nogil:
        cdef int j, d = self.d
        cdef double before
        cdef bint accurate = True
        for j in range(d):
            if not isnan(self.tile[j * TILE + lane]):
                before = cluster[2 * d + j]
                pool(cluster + j, d, sign, self.tile[j * TILE + lane], 0)
                accurate &= 1e-6 * before < cluster[2 * d + j] + min(self.hyper[d + j], 1)
        self.refresh(cluster)
        return accurate

    cdef double column_constant(self, const double* cluster, int column, bint own) noexcept nogil:
        return 0

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        vector.columns(self.d, clusters + 3 * self.d, stride, count, own, self.tile, self.student, out)
        self.score_holes(clusters, stride, count, own, out)

    cdef void score_holes(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                          double* out) noexcept nogil:
        cdef Py_ssize_t k, at
        cdef int lane, j
        cdef Predictive t
        for k in range(count if self.n_holes else 0):
            for at in range(self.n_holes):
                lane, j = self.holes[at] % TILE, self.holes[at] // TILE
                out[k * TILE + lane] -= self.column_constant(clusters + k * stride, j, own[lane] == k)
                if self.cells is not None:
                    t = self.predictive(clusters + k * stride, j)
                    out[k * TILE + lane] += self.cells.log_one(lane, j, t.mean, t.variance, t.dof)

    cdef Predictive predictive(self, const double* cluster, int column) noexcept nogil:
        cdef const double* terms = cluster + 3 * self.d
        cdef double dof
        if not self.student:
            return Predictive(terms[1 + column], 1 / terms[1 + self.d + column], INFINITY)
        dof = terms[2 + 3 * self.d + column] - 1  # it keeps dof + 1, and its term is 1 / (dof scale²)
        return Predictive(terms[1 + column], 1 / (dof * terms[1 + self.d + column]), dof)

    cdef void set_column(self, double* parameters, int column, double mean, double precision,
                         double excess) noexcept nogil:
        cdef double constant = excess + 0.5 * log(precision / (2 * M_PI))
        parameters[0] = constant + (parameters[0] if column else 0)
        parameters[1 + column], parameters[1 + self.d + column] = mean, precision
        parameters[1 + 2 * self.d + column] = constant

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef Py_ssize_t k, at
        cdef const double* own
        cdef int lane, j, d = self.d
        vector.columns(d, parameters, stride, count, NULL, self.tile, False, out)
        for k in range(count if self.n_holes else 0):
            own = parameters + k * stride + 1
            for at in range(self.n_holes):
                lane, j = self.holes[at] % TILE, self.holes[at] // TILE
                out[k * TILE + lane] -= own[2 * d + j]
                if self.cells is not None:
                    out[k * TILE + lane] += self.cells.log_one(lane, j, own[j], 1 / own[d + j], INFINITY)

    cdef double propose(self, int row, const double* cluster, bitgen_t* rng) noexcept nogil:
        cdef double log_weight = 0, value, width
        cdef Predictive t
        cdef int j
        for j in range(self.d if self.has_rounding else 0):
            value, width = self.observed(row, j), self.widths[row, j]
            if width and not isnan(value):
                t = self.predictive(cluster, j)
                log_weight += propose_in_cell(rng, &self.latent[row, j], t.mean, t.variance, value, width)
        return log_weight

    cdef void redraw(self, int row, const double* parameters, bitgen_t* rng) noexcept nogil:
        cdef int j
        cdef double value, width
        for j in range(self.d if self.has_rounding else 0):
            value, width = self.observed(row, j), self.widths[row, j]
            if width and not isnan(value):
                self.latent[row, j] = step_in_cell(rng, self.latent[row, j], parameters[1 + j],
                                                   parameters[1 + self.d + j], value, width)


cdef inline void pool(double* column, Py_ssize_t d, double count, double mean, double scatter) noexcept nogil:
    """Add a group of values to one column's statistics (Chan, Golub and LeVeque 1979)."""
    cdef double total = column[0] + count, delta = mean - column[d], share
    if total <= 1e-13 * column[0]:
        column[0] = column[d] = column[2 * d] = 0
    else:
        share = count / total
        column[d] += share * delta
        column[2 * d] = max(column[2 * d] + scatter + column[0] * share * delta * delta, 0)
        column[0] = total
