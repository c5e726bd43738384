"""Gaussian clusters with diagonal covariances. In each column σ² ~ inverse gamma(ν/2, ψ/2) and μ ~ N(m, σ²/κ).

hyper  d each of m and ψ; if it `selects`, d each of switches, shared means and shared precisions; then κ

A column is the model of gaussian.pyx with d = 1. Columns with the same count share their exponent, so where
nothing is missing the predictive takes one logarithm for the product of many columns' terms.

An idle column has one μ and σ² for all clusters, from the same prior as a cluster's own. The cache leaves it out,
and its density is added to every score. The statistics cover it all the same, so its switch can be stepped with the
parameters integrated out: its clusters' marginals against that of their pooled rows.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_PI, NAN, isnan, log, sqrt
from libc.string cimport memset
from numpy.random cimport bitgen_t

from dpfast._core.independent cimport Independent, LogSum, Predictive, add_log, log_total
from dpfast._core.special cimport digamma, log_rising
from dpfast._core.switches cimport NormalSwitches, idle_log_likelihood
from dpfast._core.variates cimport below, gamma, normal, truncated_gamma
from dpfast._core.vector cimport vector


cdef enum:
    MEMO = 1024
    SWITCH_SPACING = 2  # a step visits one switch in so many, which keeps it a small part of `update`


# What depends only on κ and a column's count. The pairs are for a new row, then for one of the cluster's own.
cdef struct Size:
    double count, kappa, share
    double log_factor  # `log_size_factor`, or NaN until it is needed
    double[2] constant, scale


@cython.final
cdef class Diagonal(Independent):
    cdef double dof, floor, kappa_shape, kappa_rate, kappa_upper
    cdef const double[:, ::1] mean_prior, scale_prior
    cdef bint learns_kappa, learns_mean, learns_scale
    cdef double[:, ::1] sums
    cdef double[::1] log_scale
    cdef Size[MEMO] memo
    cdef Py_ssize_t kappa_at
    cdef bint selects, has_idle
    cdef readonly NormalSwitches switches

    def __init__(self, values, hyper, double dof, widths=None, kappa=None, mean=None, scale=None, double floor=0,
                 bint selects=False, **reading):
        """What has no prior is fixed. Each entry of `mean` and `scale` is a number, or one for each column.

        kappa, scale  (shape, rate, upper) of a gamma prior; that of ψ is restricted to values above `floor`
        mean          (centre, precision) of a normal prior; precision 0 is flat
        """
        cdef Py_ssize_t d = (len(hyper) - 1) // (5 if selects else 2)
        Independent.__init__(self, values, d, True, hyper, widths, **reading)
        self.dof, self.floor = dof, floor
        self.learns_kappa, self.learns_mean, self.learns_scale = kappa is not None, mean is not None, scale is not None
        self.learns = self.learns_kappa or self.learns_mean or self.learns_scale or selects
        self.kappa_at, self.selects, self.switches = len(hyper) - 1, selects, NormalSwitches(d) if selects else None
        self.kappa_shape, self.kappa_rate, self.kappa_upper = kappa or (0, 0, 0)
        self.mean_prior, self.scale_prior = self.by_column(mean, 2), self.by_column(scale, 3)
        self.sums, self.log_scale = np.zeros((3, d)), np.zeros(d)
        self.prepare()

    cdef void prepare(self) noexcept nogil:
        cdef int j
        for j in range(self.d):
            self.log_scale[j] = log(self.hyper[self.d + j])
        if self.selects:
            self.switches.read(&self.hyper[2 * self.d])
            self.has_idle = self.switches.n_idle > 0

    cdef inline bint is_idle(self, int column) noexcept nogil:
        return self.has_idle and not self.switches.is_relevant[column]

    cdef void load(self, const int* rows, int count) noexcept nogil:
        Independent.load(self, rows, count)
        if self.has_idle:
            self.switches.is_stale = True

    cdef inline Size* size(self, double count) noexcept nogil:
        cdef Size* size = &self.memo[<Py_ssize_t>count & (MEMO - 1)]
        cdef double kappa = self.hyper[self.kappa_at], others
        cdef int own
        if size.count != count or size.kappa != kappa:
            size.count, size.kappa, size.share = count, kappa, count / (kappa + count)
            size.log_factor = NAN
            for own in range(2):
                others = max(count - own, 0)
                size.constant[own] = log_rising(0.5 * (self.dof + others), 0.5) + 0.5 * log(
                    (kappa + others) / (M_PI * (kappa + others + 1)))
            size.scale[0], size.scale[1] = (kappa + count) / (kappa + count + 1), -(kappa + count) / (kappa + others)
        return size

    cdef inline double center_of(self, const double* cluster, int j, double share) noexcept nogil:
        """mₙ, for share = n/(κ + n)."""
        return self.hyper[j] + share * (cluster[self.d + j] - self.hyper[j])

    cdef inline double scale(self, const double* cluster, int j, double share) noexcept nogil:
        """ψₙ, for share = n/(κ + n)."""
        cdef double offset = cluster[self.d + j] - self.hyper[j]
        return self.hyper[self.d + j] + cluster[2 * self.d + j] + self.hyper[self.kappa_at] * share * offset * offset

    cdef void refresh(self, double* cluster) noexcept nogil:
        cdef int at, j, d = self.d, r = self.switches.n_relevant if self.has_idle else d
        cdef double* terms = cluster + 3 * d
        cdef double precision, constant = 0, own_constant = 0
        cdef bint even = True
        cdef Size size = self.size(cluster[self.switches.relevant[0] if self.has_idle and r else 0])[0]
        cdef LogSum logs = LogSum(0, 1)
        for at in range(r):
            j = self.switches.relevant[at] if self.has_idle else at
            if cluster[j] != size.count:
                size, even = self.size(cluster[j])[0], False
            precision = 1 / self.scale(cluster, j, size.share)
            terms[1 + at] = self.center_of(cluster, j, size.share)
            terms[1 + r + at], terms[2 + 2 * r + at] = size.scale[0] * precision, size.scale[1] * precision
            terms[2 + 3 * r + at] = self.dof + size.count + 1
            constant, own_constant = constant + size.constant[0], own_constant + size.constant[1]
            add_log(&logs, precision)
        precision = 0.5 * log_total(&logs)
        terms[0], terms[1 + 2 * r], terms[2 + 4 * r] = constant + precision, own_constant + precision, even and r > 0

    cdef double column_constant(self, const double* cluster, int column, bint own) noexcept nogil:
        if self.is_idle(column):
            return 0
        cdef Size* size = self.size(cluster[column])
        return size.constant[own] - 0.5 * log(self.scale(cluster, column, size.share))

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        if not self.has_idle:
            Independent.score(self, clusters, stride, count, own, out)
            return
        vector.columns(self.switches.n_relevant, clusters + 3 * self.d, stride, count, own,
                       self.switches.relevant_tile(self.tile), True, out)
        self.score_holes(clusters, stride, count, own, out)
        self.switches.add_scores(count, out)

    cdef Predictive predictive(self, const double* cluster, int column) noexcept nogil:
        if self.is_idle(column):
            return Predictive(self.switches.means[column], 1 / self.switches.precisions[column], INFINITY)
        cdef Size* size = self.size(cluster[column])
        cdef double dof = self.dof + size.count
        return Predictive(self.center_of(cluster, column, size.share),
                          self.scale(cluster, column, size.share) / (size.scale[0] * dof), dof)

    cdef inline double log_size_factor(self, double count) noexcept nogil:
        """The part of a column's log marginal that depends only on κ and its count."""
        cdef double kappa = self.hyper[self.kappa_at]
        return log_rising(0.5 * self.dof, 0.5 * count) + 0.5 * (log(kappa / (kappa + count)) - count * log(M_PI))

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        cdef int j = 0, d = self.d, n_relevant
        cdef double count, share, kappa = self.hyper[self.kappa_at], total = 0
        cdef LogSum logs
        while j < self.d:  # by runs of columns with one count
            n_relevant, count, logs = 0, cluster[j], LogSum(0, 1)
            share = count / (kappa + count)
            while j < self.d and cluster[j] == count:
                if self.is_idle(j):
                    total += idle_log_likelihood(self.switches, j, count, cluster[d + j], cluster[2 * d + j])
                else:
                    add_log(&logs, self.scale(cluster, j, share))
                    total += 0.5 * self.dof * self.log_scale[j] if count else 0
                    n_relevant += 1
                j += 1
            if count:
                total += n_relevant * self.log_size_factor(count) - 0.5 * (self.dof + count) * log_total(&logs)
        return total

    cdef inline (double, double) draw_column(self, const double* cluster, int j, bitgen_t* rng) noexcept nogil:
        """Return μ and 1/σ²."""
        cdef double kappa = self.hyper[self.kappa_at] + cluster[j], share = cluster[j] / kappa
        cdef double precision = 2 * gamma(rng, 0.5 * (self.dof + cluster[j])) / self.scale(cluster, j, share)
        return self.center_of(cluster, j, share) + normal(rng) / sqrt(kappa * precision), precision

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        cdef int j
        cdef double mean, precision
        for j in range(self.d):
            if self.is_idle(j):
                mean, precision = self.switches.means[j], self.switches.precisions[j]
            else:
                mean, precision = self.draw_column(cluster, j, rng)
            self.set_column(parameters, j, mean, precision, 0)

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        cdef int j
        cdef double count = -1, kappa = 0, dof = 0, excess = 0
        for j in range(self.d):
            if self.is_idle(j):
                self.set_column(parameters, j, self.switches.means[j], self.switches.precisions[j], 0)
                continue
            if cluster[j] != count:
                count = cluster[j]
                kappa, dof = self.hyper[self.kappa_at] + count, self.dof + count
                excess = 0.5 * (digamma(0.5 * dof) - log(0.5 * dof) - 1 / kappa)
            self.set_column(parameters, j, self.center_of(cluster, j, count / kappa),
                            dof / self.scale(cluster, j, count / kappa), excess)

    cdef double column_marginal(self, const double* cluster, int j) noexcept nogil:
        cdef Size* size = self.size(cluster[j])
        if isnan(size.log_factor):
            size.log_factor = self.log_size_factor(size.count)
        return size.log_factor + 0.5 * (self.dof * self.log_scale[j]
                                        - (self.dof + size.count) * log(self.scale(cluster, j, size.share)))

    cdef void step_switches(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const double* pooled,
                            bitgen_t* rng) noexcept nogil:
        cdef int j = below(rng, SWITCH_SPACING)
        cdef Py_ssize_t k
        cdef double log_ratio
        while j < self.d:
            log_ratio = -self.column_marginal(pooled, j)
            for k in range(count):
                log_ratio += self.column_marginal(clusters + k * stride, j)
            if self.switches.accepts(j, log_ratio, rng):
                self.switches.flip(&self.hyper[2 * self.d], j)
            j += SWITCH_SPACING
        self.has_idle = self.switches.n_idle > 0

    cdef inline double observe(self, int j, double mean, double precision) noexcept nogil:
        """Add one draw of a column's parameters to its sums, and return their term in the rate of κ."""
        self.sums[0, j] += precision
        self.sums[1, j] += precision * mean
        self.sums[2, j] += 1
        return precision * (mean - self.hyper[j]) * (mean - self.hyper[j])

    cdef void update(self, double* clusters, Py_ssize_t stride, Py_ssize_t count, bitgen_t* rng) noexcept nogil:
        cdef int j, d = self.d
        cdef Py_ssize_t k, n_draws = 0
        cdef double mean, precision, weight, spread = 0
        cdef double* pooled = &self.spare[0]
        cdef bint steps_switches = self.selects and self.switches.are_due(count, rng)
        if steps_switches or self.has_idle:
            memset(pooled, 0, self.n_statistics * sizeof(double))
            for k in range(count):
                self.merge(pooled, clusters + k * stride, 1)
        if steps_switches:
            self.step_switches(clusters, stride, count, pooled, rng)
        self.sums[:] = 0
        for k in range(count):
            for j in range(d):
                if not self.is_idle(j):
                    mean, precision = self.draw_column(clusters + k * stride, j, rng)
                    spread, n_draws = spread + self.observe(j, mean, precision), n_draws + 1
        for j in range(d if self.has_idle else 0):
            if self.is_idle(j):
                mean, precision = self.draw_column(pooled, j, rng)
                self.hyper[3 * d + j], self.hyper[4 * d + j] = mean, precision
                spread, n_draws = spread + self.observe(j, mean, precision), n_draws + 1
        if self.learns_kappa:
            self.hyper[self.kappa_at] = truncated_gamma(rng, self.kappa_shape + 0.5 * n_draws,
                                                        self.kappa_rate + 0.5 * spread, self.kappa_upper)
        for j in range(d if self.learns_mean else 0):
            weight = self.mean_prior[j, 1] + self.hyper[self.kappa_at] * self.sums[0, j]
            mean = self.mean_prior[j, 1] * self.mean_prior[j, 0] + self.hyper[self.kappa_at] * self.sums[1, j]
            self.hyper[j] = mean / weight + normal(rng) / sqrt(weight)
        for j in range(d if self.learns_scale else 0):
            # A draw without the floor is a Metropolis proposal, accepted exactly when it lies above it.
            weight = truncated_gamma(rng, self.scale_prior[j, 0] + 0.5 * self.sums[2, j] * self.dof,
                                     self.scale_prior[j, 1] + 0.5 * self.sums[0, j], self.scale_prior[j, 2])
            if weight > self.floor:
                self.hyper[d + j] = weight
        self.prepare()
