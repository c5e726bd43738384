"""Gaussian clusters in the r relevant columns. Each idle one is an independent normal, the same in all clusters.

This is the model of Tadesse, Sha and Vannucci (2005). selective_steps.pyx learns which columns are which.

hyper       those of gaussian.pyx, with ν - r for ν - d; then d each of switches, idle means and idle precisions
statistics  those of gaussian.pyx, for all columns
cache       a whole cluster of `inner`; with no idle column, that of gaussian.pyx
parameters  those of gaussian.pyx, for all columns
"""

import numpy as np

from libc.math cimport INFINITY, isnan, sqrt
from libc.string cimport memset
from numpy.random cimport bitgen_t

from dpfast._core.cells cimport Cells
from dpfast._core.gaussian cimport MEAN
from dpfast._core.switches cimport idle_log_likelihood
from dpfast._core.triangular cimport diagonal, packed
from dpfast._core.variates cimport normal
from dpfast._core.vector cimport TILE


cdef class Selective(Gaussian):
    def __init__(self, values, hyper, prior, widths=None, **reading):
        cdef int d = prior.d
        self.switches, self.switches_at = NormalSwitches(d), 2 + d + packed(d)
        # Its one row is where a row's relevant values are imputed.
        self.inner = Gaussian(np.zeros((1, d)), hyper[:self.switches_at], prior, latent=np.zeros((1, d)))
        Gaussian.__init__(self, values, hyper, prior, widths, n_extra=(0, 0, 3 * d), **reading)
        self.inner.has_holes, self.learns = self.has_holes, True
        if self.cells is not None:
            self.inner.cells = Cells(0.0, 1, d, dependent=True)
        self.width += self.cache_at
        self.spare = np.zeros(self.width)

    cdef void prepare(self) noexcept nogil:
        self.switches.read(&self.hyper[self.switches_at])
        self.has_idle = self.switches.n_idle > 0
        if self.has_idle:
            self.focus(&self.switches.relevant[0], self.switches.n_relevant)
            self.inner.prepare()
        else:
            Gaussian.prepare(self)

    cdef void focus(self, const int* columns, int count) noexcept nogil:
        if self.inner.d != count:
            self.inner.d = self.inner.marginal.d = count
            self.inner.cache_at = 1 + count + packed(count)
            self.inner.dof = 0  # so that `prepare` forgets what it has remembered
        gather(&self.hyper[0], self.d, columns, count, &self.inner.hyper[0])
        self.inner.hyper[self.inner.cache_at] = self.hyper[self.switches_at - 1]

    cdef void load(self, const int* rows, int count) noexcept nogil:
        Gaussian.load(self, rows, count)
        self.switches.is_stale = True

    cdef void gather_tile(self) noexcept nogil:
        cdef int at, j, lane
        self.inner.tile, self.inner.n_lanes = <double*>self.switches.relevant_tile(self.tile), self.n_lanes
        for at in range(0 if self.cells is None else self.inner.d):
            j = self.switches.relevant[at]
            for lane in range(self.n_lanes):
                self.inner.cells.lane_values[lane, at] = self.cells.lane_values[lane, j]
                self.inner.cells.lane_widths[lane, at] = self.cells.lane_widths[lane, j]

    cdef void refresh(self, double* cluster) noexcept nogil:
        if self.has_idle:
            gather(cluster, self.d, &self.switches.relevant[0], self.inner.d, cluster + self.cache_at)
            self.inner.refresh(cluster + self.cache_at)
        else:
            Gaussian.refresh(self, cluster)

    cdef bint shift(self, double* cluster, int lane, double sign) noexcept nogil:
        cdef double before
        if not self.has_idle:
            return Gaussian.shift(self, cluster, lane, sign)
        before = scatter_trace(cluster, self.d)
        Gaussian.add_weighted(self, cluster, lane, sign)
        self.gather_tile()
        # A far outlier in an idle column takes the digits of the scatter with it, and `inner` does not see that.
        return (self.inner.shift(cluster + self.cache_at, lane, sign)
                and 1e-6 * before < 1 + scatter_trace(cluster, self.d))

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        cdef Py_ssize_t k
        cdef int at, j, lane
        cdef double hidden
        if not self.has_idle:
            Gaussian.score(self, clusters, stride, count, own, out)
            return
        self.gather_tile()
        self.inner.score(clusters + self.cache_at, stride, count, own, out)
        self.switches.add_scores(count, out)
        for lane in range(0 if self.cells is None else self.n_lanes):
            hidden = 0
            for at in range(self.switches.n_idle):
                j = self.switches.idle[at]
                hidden += self.cells.log_one(lane, j, self.switches.means[j], 1 / self.switches.precisions[j], INFINITY)
            for k in range(count):
                out[k * TILE + lane] += hidden

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        cdef int at, j
        cdef double total
        if not self.has_idle:
            return Gaussian.log_marginal(self, cluster)
        total = self.inner.log_marginal(cluster + self.cache_at)
        for at in range(self.switches.n_idle):
            j = self.switches.idle[at]
            total += idle_log_likelihood(self.switches, j, cluster[0], cluster[1 + j],
                                         cluster[1 + self.d + diagonal(j)])
        return total

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        if self.has_idle:
            self.inner.draw(cluster + self.cache_at, rng, &self.inner.drawn[0])
            self.widen_parameters(parameters)
        else:
            Gaussian.draw(self, cluster, rng, parameters)

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        if self.has_idle:
            self.inner.expect(cluster + self.cache_at, &self.inner.drawn[0])
            self.widen_parameters(parameters)
        else:
            Gaussian.expect(self, cluster, parameters)

    cdef void widen_parameters(self, double* parameters) noexcept nogil:
        cdef int at
        parameters[0] = self.inner.drawn[0]
        for at in range(self.switches.n_idle):
            parameters[0] += self.switches.constants[self.switches.idle[at]]
        self.widen(&self.inner.drawn[1], 1, parameters + 1)

    cdef void widen(self, const double* own, double spread, double* out) noexcept nogil:
        # The two kinds of column are independent, so their factors merely interleave.
        cdef const int* relevant = &self.switches.relevant[0]
        cdef int at, other, j, d = self.d, r = self.inner.d
        memset(out + d, 0, packed(d) * sizeof(double))
        for at in range(r):
            out[relevant[at]] = own[at]
            for other in range(at + 1):
                out[d + packed(relevant[at]) + relevant[other]] = own[r + packed(at) + other]
        for at in range(self.switches.n_idle):
            j = self.switches.idle[at]
            out[j], out[d + diagonal(j)] = self.switches.means[j], self.switches.precisions[j] / spread

    cdef double propose(self, int row, const double* cluster, bitgen_t* rng) noexcept nogil:
        if not (self.has_idle and self.has_rounding):
            return Gaussian.propose(self, row, cluster, rng)
        # Propose from a cluster of all columns, whose predictive t is about as wide in each as the true predictive.
        self.dof = self.d + self.hyper[self.switches_at - 1]
        self.spare[0] = cluster[0]
        self.widen(cluster + self.cache_at + self.inner.cache_at + MEAN, self.dof - self.d + 1 + cluster[0],
                   &self.spare[self.cache_at + MEAN])
        cdef double log_weight = Gaussian.propose(self, row, &self.spare[0], rng)
        self.dof = 0
        return log_weight

    cdef void impute(self, int row, const double* cluster, bitgen_t* rng) noexcept nogil:
        cdef int at, j
        if not (self.has_idle and self.has_latent):
            Gaussian.impute(self, row, cluster, rng)
            return
        for at in range(self.inner.d):
            self.inner.latent[0, at] = self.latent[row, self.switches.relevant[at]]
        self.inner.impute(0, cluster + self.cache_at, rng)
        for at in range(self.inner.d):
            self.latent[row, self.switches.relevant[at]] = self.inner.latent[0, at]
        for at in range(self.switches.n_idle):
            j = self.switches.idle[at]
            if isnan(self.latent[row, j]):
                self.latent[row, j] = self.switches.means[j] + normal(rng) / sqrt(self.switches.precisions[j])


cdef inline double scatter_trace(const double* cluster, int d) noexcept nogil:
    cdef double total = 0
    cdef int j
    for j in range(d):
        total += cluster[1 + d + diagonal(j)]
    return total


cdef void gather(const double* whole, int d, const int* columns, int count, double* out) noexcept nogil:
    cdef int at, other
    out[0] = whole[0]
    for at in range(count):
        out[1 + at] = whole[1 + columns[at]]
        for other in range(at + 1):
            out[1 + count + packed(at) + other] = whole[1 + d + place(columns[at], columns[other])]
