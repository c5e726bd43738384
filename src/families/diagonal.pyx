"""Gaussian clusters with diagonal covariances. In each column σ² ~ inverse gamma(ν/2, ψ/2) and μ ~ N(m, σ²/κ).

hyper  d each of m and ψ, then κ

A column is the model of gaussian.pyx with d = 1. Columns with the same count share their exponent, so where
nothing is missing the predictive takes one logarithm for the product of many columns' terms.
"""

import numpy as np

cimport cython
from libc.math cimport M_PI, log, sqrt
from numpy.random cimport bitgen_t

from dpfast._core.independent cimport Independent, LogSum, add_log, log_total
from dpfast._core.special cimport digamma, log_rising
from dpfast._core.variates cimport gamma, normal, truncated_gamma


cdef enum:
    MEMO = 1024


# What depends only on κ and a column's count. The pairs are for a new row, then for one of the cluster's own.
cdef struct Size:
    double count, kappa, share
    double[2] constant, scale


@cython.final
cdef class Diagonal(Independent):
    cdef double dof, floor, kappa_shape, kappa_rate, kappa_upper
    cdef const double[:, ::1] mean_prior, scale_prior
    cdef bint learns_kappa, learns_mean, learns_scale
    cdef double[:, ::1] sums
    cdef double[::1] log_scale
    cdef Size[MEMO] memo

    def __init__(self, values, hyper, double dof, widths=None, kappa=None, mean=None, scale=None, double floor=0,
                 **reading):
        """What has no prior is fixed. Each entry of `mean` and `scale` is a number, or one for each column.

        kappa, scale  (shape, rate, upper) of a gamma prior; that of ψ is restricted to values above `floor`
        mean          (centre, precision) of a normal prior; precision 0 is flat
        """
        cdef Py_ssize_t d = (len(hyper) - 1) // 2
        Independent.__init__(self, values, d, True, hyper, widths, **reading)
        self.dof, self.floor = dof, floor
        self.learns_kappa, self.learns_mean, self.learns_scale = kappa is not None, mean is not None, scale is not None
        self.learns = self.learns_kappa or self.learns_mean or self.learns_scale
        self.kappa_shape, self.kappa_rate, self.kappa_upper = kappa or (0, 0, 0)
        self.mean_prior, self.scale_prior = self.by_column(mean, 2), self.by_column(scale, 3)
        self.sums, self.log_scale = np.zeros((2, d)), np.zeros(d)
        self.prepare()

    cdef void prepare(self) noexcept nogil:
        cdef int j
        for j in range(self.d):
            self.log_scale[j] = log(self.hyper[self.d + j])

    cdef inline Size* size(self, double count) noexcept nogil:
        cdef Size* size = &self.memo[<Py_ssize_t>count & (MEMO - 1)]
        cdef double kappa = self.hyper[2 * self.d], others
        cdef int own
        if size.count != count or size.kappa != kappa:
            size.count, size.kappa, size.share = count, kappa, count / (kappa + count)
            for own in range(2):
                others = max(count - own, 0)
                size.constant[own] = log_rising(0.5 * (self.dof + others), 0.5) + 0.5 * log(
                    (kappa + others) / (M_PI * (kappa + others + 1)))
            size.scale[0], size.scale[1] = (kappa + count) / (kappa + count + 1), -(kappa + count) / (kappa + others)
        return size

    cdef inline double scale(self, const double* cluster, int j, double share) noexcept nogil:
        """ψₙ, for share = n/(κ + n)."""
        cdef double offset = cluster[self.d + j] - self.hyper[j]
        return self.hyper[self.d + j] + cluster[2 * self.d + j] + self.hyper[2 * self.d] * share * offset * offset

    cdef void refresh(self, double* cluster) noexcept nogil:
        cdef int j, d = self.d
        cdef double* terms = cluster + 3 * d
        cdef double precision, constant = 0, own_constant = 0
        cdef bint even = True
        cdef Size size = self.size(cluster[0])[0]
        cdef LogSum logs = LogSum(0, 1)
        for j in range(d):
            if cluster[j] != size.count:
                size, even = self.size(cluster[j])[0], False
            precision = 1 / self.scale(cluster, j, size.share)
            terms[1 + j] = self.hyper[j] + size.share * (cluster[d + j] - self.hyper[j])
            terms[1 + d + j], terms[2 + 2 * d + j] = size.scale[0] * precision, size.scale[1] * precision
            terms[2 + 3 * d + j] = self.dof + size.count + 1
            constant, own_constant = constant + size.constant[0], own_constant + size.constant[1]
            add_log(&logs, precision)
        precision = 0.5 * log_total(&logs)
        terms[0], terms[1 + 2 * d], terms[2 + 4 * d] = constant + precision, own_constant + precision, even

    cdef double column_constant(self, const double* cluster, int column, bint own) noexcept nogil:
        cdef Size* size = self.size(cluster[column])
        return size.constant[own] - 0.5 * log(self.scale(cluster, column, size.share))

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        cdef int j = 0, first
        cdef double count, share, kappa = self.hyper[2 * self.d], total = 0
        cdef LogSum logs
        while j < self.d:  # by runs of columns with one count
            first, count, logs = j, cluster[j], LogSum(0, 1)
            share = count / (kappa + count)
            while j < self.d and cluster[j] == count:
                add_log(&logs, self.scale(cluster, j, share))
                total += 0.5 * self.dof * self.log_scale[j] if count else 0
                j += 1
            if count:
                total += (j - first) * (log_rising(0.5 * self.dof, 0.5 * count)
                                        + 0.5 * (log(kappa / (kappa + count)) - count * log(M_PI)))
                total -= 0.5 * (self.dof + count) * log_total(&logs)
        return total

    cdef inline (double, double) draw_column(self, const double* cluster, int j, bitgen_t* rng) noexcept nogil:
        """Return μ and 1/σ²."""
        cdef double kappa = self.hyper[2 * self.d] + cluster[j]
        cdef double precision = 2 * gamma(rng, 0.5 * (self.dof + cluster[j])) / self.scale(cluster, j,
                                                                                           cluster[j] / kappa)
        return cluster[3 * self.d + 1 + j] + normal(rng) / sqrt(kappa * precision), precision

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        cdef int j
        cdef double mean, precision
        for j in range(self.d):
            mean, precision = self.draw_column(cluster, j, rng)
            self.set_column(parameters, j, mean, precision, 0)

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        cdef int j
        cdef double count = -1, kappa = 0, dof = 0, excess = 0
        for j in range(self.d):
            if cluster[j] != count:
                count = cluster[j]
                kappa, dof = self.hyper[2 * self.d] + count, self.dof + count
                excess = 0.5 * (digamma(0.5 * dof) - log(0.5 * dof) - 1 / kappa)
            self.set_column(parameters, j, cluster[3 * self.d + 1 + j], dof / self.scale(cluster, j, count / kappa),
                            excess)

    cdef void update(self, double* clusters, Py_ssize_t stride, Py_ssize_t count, bitgen_t* rng) noexcept nogil:
        cdef int j, d = self.d
        cdef Py_ssize_t k
        cdef double mean, precision, weight, spread = 0
        self.sums[:] = 0
        for k in range(count):
            for j in range(d):
                mean, precision = self.draw_column(clusters + k * stride, j, rng)
                spread += precision * (mean - self.hyper[j]) * (mean - self.hyper[j])
                self.sums[0, j] += precision
                self.sums[1, j] += precision * mean
        if self.learns_kappa:
            self.hyper[2 * d] = truncated_gamma(rng, self.kappa_shape + 0.5 * count * d,
                                                self.kappa_rate + 0.5 * spread, self.kappa_upper)
        for j in range(d if self.learns_mean else 0):
            weight = self.mean_prior[j, 1] + self.hyper[2 * d] * self.sums[0, j]
            mean = (self.mean_prior[j, 1] * self.mean_prior[j, 0] + self.hyper[2 * d] * self.sums[1, j]) / weight
            self.hyper[j] = mean + normal(rng) / sqrt(weight)
        for j in range(d if self.learns_scale else 0):
            # A draw without the floor is a Metropolis proposal, accepted exactly when it lies above it.
            weight = truncated_gamma(rng, self.scale_prior[j, 0] + 0.5 * count * self.dof,
                                     self.scale_prior[j, 1] + 0.5 * self.sums[0, j], self.scale_prior[j, 2])
            if weight > self.floor:
                self.hyper[d + j] = weight
        self.prepare()
