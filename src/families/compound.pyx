"""Counts that are multinomial under shares of the row's own, Dirichlet(τp) around its cluster's p. τ is the size.

A row's likelihood is proportional to Π (τp)ₓ / (τ)_N, in rising factorials. Two latent values make it conjugate:

- (τp)ₓ is a polynomial in τp. A cell's table count m picks one power, and is drawn as in a Chinese restaurant
  (Antoniak 1974; Teh and others 2006). Given them the row is multinomial, so the family `plain` does the rest.
- 1 / (τ)_N is a beta integral of exp(-τ wait), so that τ can be learned from the clusters' statistics too.

The table counts grow only as log N, so they say little more of p than the counts do. The row's own shares, the other
choice of latent value, would pin both the row to its cluster and τ to its value.

Where cells are missing, the others are Dirichlet-multinomial given their own total, and have the share s. The
factor exp(-τ s wait) is then exp(-τ wait) times a power series, and a missing cell's table count picks its term.

hyper       those of `plain`, then 1 / τ
statistics  those of `plain`, then the sums of the waits and of the rows' log constants
parameters  each cell's log probability, then 1 / τ
"""

import numpy as np

from dpfast._core.binomial import Binomial
from dpfast._core.multinomial import Multinomial

cimport cython
from libc.math cimport INFINITY, isnan, log
from numpy.random cimport bitgen_t

from dpfast._core.compound_row cimport CompoundRow, table_moments
from dpfast._core.dirichlet cimport Dirichlet
from dpfast._core.dispersed cimport Dispersed, allows_dispersion
from dpfast._core.rising cimport log_factorial
from dpfast._core.vector cimport TILE


cdef enum:  # in a row's own terms, and after the statistics of `plain`
    WAIT, CONSTANT, N_TERMS


cdef class Compound(Dispersed):
    cdef Dirichlet plain
    cdef CompoundRow row
    cdef double[:, :] row_terms
    cdef int[TILE] loaded
    cdef double[TILE] constants

    def __init__(self, Dirichlet plain not None, hyper, Py_ssize_t most_entries, row_terms):
        """`plain` reads the table counts. If there are none, `row_terms` is None, and `plain` serves as the prior."""
        Dispersed.__init__(self, plain.n_rows, plain.width + N_TERMS, 0, plain.n_cells + 1, hyper,
                           row_terms is not None)
        if self.n_hyper != plain.n_hyper + 1 or (self.has_latent and row_terms.shape != (self.n_rows, N_TERMS)):
            raise ValueError("the prior or the latent values do not match the data")
        self.plain, self.row = plain, CompoundRow(plain.n_cells, most_entries)
        if self.has_latent:
            self.row_terms = row_terms
        self.set_hyper([*plain.get_hyper(), self.hyper[self.dispersion_at]])

    cdef void read(self, int row) noexcept nogil:
        """Put a row's counts in `self.row`."""

    cdef void read_tables(self, int row) noexcept nogil:
        pass

    cdef void write_tables(self, int row) noexcept nogil:
        pass

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.plain.n_hyper):
            self.plain.hyper[i] = self.hyper[i]
        self.plain.prepare()
        Dispersed.prepare(self)

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef int lane
        self.n_lanes = count
        for lane in range(count):
            self.loaded[lane] = rows[lane]
        if self.has_latent:
            self.plain.load(rows, count)
            for lane in range(count):
                self.constants[lane] = self.row_terms[rows[lane], CONSTANT]

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        cdef Py_ssize_t i
        cdef double tables, variance
        if self.has_latent:
            self.plain.accumulate(cluster, lane, weight)
            cluster[self.plain.width + WAIT] += weight * self.row_terms[self.loaded[lane], WAIT]
            cluster[self.plain.width + CONSTANT] += weight * self.constants[lane]
            return
        # Only roughly right: the table counts that the row would expect if its own shares were the cluster's.
        self.read(self.loaded[lane])
        for i in range(self.row.n_entries):
            if self.row.counts[i] > 0:
                table_moments(self.row.counts[i], self.size * self.row.counts[i] / self.row.total, &tables, &variance)
                cluster[self.row.cells[i]] += weight * tables
                cluster[self.plain.n_cells] += weight * tables

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        cdef Py_ssize_t k
        cdef int lane
        if self.has_latent:
            self.plain.score(clusters, stride, count, own, out)
            self.add_constants(count, out)
            return
        for lane in range(self.n_lanes):
            self.read(self.loaded[lane])
            for k in range(count):
                out[k * TILE + lane] = self.row.log_predictive(self.plain, clusters + k * stride, self.size)

    cdef inline void add_constants(self, Py_ssize_t count, double* out) noexcept nogil:
        cdef Py_ssize_t k
        cdef int lane
        for k in range(count):
            for lane in range(self.n_lanes):
                out[k * TILE + lane] += self.constants[lane]

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        return self.plain.log_marginal(cluster) + cluster[self.plain.width + CONSTANT]

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        self.plain.draw(cluster, rng, parameters)
        parameters[self.plain.n_cells] = self.hyper[self.dispersion_at]

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        self.plain.expect(cluster, parameters)
        parameters[self.plain.n_cells] = self.hyper[self.dispersion_at]

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef Py_ssize_t k
        cdef int lane
        if self.has_latent:
            self.plain.log_likelihood(parameters, stride, count, out)
            self.add_constants(count, out)
            return
        for lane in range(self.n_lanes):
            self.read(self.loaded[lane])
            for k in range(count):
                self.row.take_shares(parameters + k * stride)
                out[k * TILE + lane] = self.row.log_likelihood(1 / parameters[k * stride + self.plain.n_cells])

    cdef double log_evidence(self, double* clusters, Py_ssize_t stride, Py_ssize_t count,
                             Py_ssize_t index) noexcept nogil:
        cdef double dispersion = self.hyper[self.dispersion_at], tables = 0, waits = 0
        cdef Py_ssize_t k
        if index != self.dispersion_at:
            for k in range(self.plain.n_hyper):
                self.plain.hyper[k] = self.hyper[k]
            return self.plain.log_evidence(clusters, stride, count, index)
        if not allows_dispersion(dispersion):
            return -INFINITY
        for k in range(count):
            tables += clusters[k * stride + self.plain.n_cells]
            waits += clusters[k * stride + self.plain.width + WAIT]
        return -tables * log(dispersion) - waits / dispersion

    cdef double log_density_of_size(self, double size) noexcept nogil:
        cdef double power = 0
        cdef int row
        for row in range(self.n_rows):
            self.read(row)
            self.row.take_shares(self.parameters + self.slots[self.names[row]] * self.stride)
            power += self.row.add_terms(self.terms, size)
        return power * log(size) + self.terms.finish()

    cdef void redraw(self, int row, const double* parameters, bitgen_t* rng) noexcept nogil:
        if self.has_latent:
            self.read(row)
            self.row.take_shares(parameters)
            self.draw_at_shares(row, rng)

    cdef double propose(self, int row, const double* cluster, bitgen_t* rng) noexcept nogil:
        if not self.has_latent:
            return 0
        self.read(row)
        self.row.fit_shares(self.plain, cluster, self.size)
        if rng != NULL:
            self.draw_at_shares(row, rng)
            return 0
        self.read_tables(row)
        return self.log_constant() - self.row_terms[row, CONSTANT]

    cdef void draw_at_shares(self, int row, bitgen_t* rng) noexcept nogil:
        self.row_terms[row, WAIT] = self.row.draw_latent(self.size, rng)
        self.row_terms[row, CONSTANT] = self.log_constant()
        self.write_tables(row)

    cdef double log_constant(self) noexcept nogil:
        """The log likelihood of the counts, less the multinomial one of their tables, at the row's present shares."""
        cdef Py_ssize_t i
        cdef double total = self.row.log_likelihood(self.size), tables = 0
        for i in range(self.row.n_entries):
            if self.row.tables[i]:
                total += log_factorial(self.row.tables[i]) - self.row.tables[i] * self.row.log_shares[i]
                tables += self.row.tables[i]
        return total - log_factorial(tables)


@cython.final
cdef class DirichletMultinomial(Compound):
    cdef const Py_ssize_t[::1] row_starts
    cdef const int[::1] columns
    cdef const double[::1] counts
    cdef double[::1] tables

    def __init__(self, matrix, hyper, weights=1.0, tables=None, row_terms=None):
        """`tables` has an entry for each of `matrix.data`."""
        complete = matrix
        if np.isnan(matrix.data).any():  # a missing cell's table count is like any other's
            complete = type(matrix)((np.nan_to_num(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
        if (tables is None) != (row_terms is None):
            raise ValueError("the latent values do not match the data")
        plain = Multinomial(complete, hyper[:len(hyper) - 1], weights, tables)
        Compound.__init__(self, plain, hyper, np.diff(matrix.indptr).max(initial=0), row_terms)
        self.row_starts, self.columns = matrix.indptr.astype(np.intp), np.ascontiguousarray(matrix.indices, np.intc)
        self.counts = matrix.data
        if self.has_latent:
            self.tables = tables

    cdef void read(self, int row) noexcept nogil:
        cdef Py_ssize_t i, start = self.row_starts[row]
        self.row.n_entries = self.row_starts[row + 1] - start
        for i in range(self.row.n_entries):
            self.row.cells[i], self.row.counts[i] = self.columns[start + i], self.counts[start + i]
        self.row.tally()

    cdef void read_tables(self, int row) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.row.n_entries):
            self.row.tables[i] = self.tables[self.row_starts[row] + i]

    cdef void write_tables(self, int row) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.row.n_entries):
            self.tables[self.row_starts[row] + i] = self.row.tables[i]


@cython.final
cdef class BetaBinomial(Compound):
    """One column, as two cells: failures, then successes."""

    cdef const double[:] successes, trials
    cdef double[:, :] tables

    def __init__(self, successes, trials, hyper, latent=None):
        """A row of `latent` holds the successes' tables and all the tables, as `Binomial` reads them, and its terms."""
        self.successes, self.trials = successes, np.broadcast_to(trials, len(successes))
        if latent is None:
            values, row_terms = np.broadcast_to(0.0, (len(successes), 2)), None
        elif latent.shape == (len(successes), 2 + N_TERMS):
            values, row_terms = latent[:, :2], latent[:, 2:]
            self.tables = values
        else:
            raise ValueError("the latent values do not match the data")
        Compound.__init__(self, Binomial(values, hyper[:len(hyper) - 1], 0), hyper, 2, row_terms)
        self.row.n_entries, self.row.cells[1] = 2, 1

    cdef void read(self, int row) noexcept nogil:
        if isnan(self.successes[row]):
            self.row.counts[0] = self.row.counts[1] = 0
        else:
            self.row.counts[0], self.row.counts[1] = self.trials[row] - self.successes[row], self.successes[row]
        self.row.tally()

    cdef void read_tables(self, int row) noexcept nogil:
        self.row.tables[0], self.row.tables[1] = self.tables[row, 1] - self.tables[row, 0], self.tables[row, 0]

    cdef void write_tables(self, int row) noexcept nogil:
        self.tables[row, 0], self.tables[row, 1] = self.row.tables[1], self.row.tables[0] + self.row.tables[1]
