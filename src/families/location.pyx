"""Clusters that differ only in their means. In each column x ~ N(μ, σ²) and μ ~ N(m, τ²).

hyper  d each of m, σ² and τ²

After n values μ has variance vₙ = 1/(1/τ² + n/σ²) about mₙ, and the predictive is N(mₙ, σ² + vₙ). Taking a row
out of the cluster stretches its distance from the mean by (σ² + vₙ₋₁)/σ², so it is scored from the same mₙ.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_PI, log, sqrt
from numpy.random cimport bitgen_t

from dpfast._core.independent cimport Independent, LogSum, add_log, log_total
from dpfast._core.variates cimport normal


@cython.final
cdef class Location(Independent):
    cdef const double[:, ::1] mean_prior
    cdef const double[::1] floors
    cdef bint learns_mean
    cdef double[:, ::1] precisions  # 1/σ² and 1/τ²

    def __init__(self, values, hyper, widths=None, mean=None, variance=None, mean_variance=None, **reading):
        """What has no prior is fixed. Each entry of a prior is a number, or one for each column.

        mean                     (centre, precision) of a normal prior; precision 0 is flat
        variance, mean_variance  (shape, rate, upper, floor): the density v^(shape - 1) exp(-rate v) between the bounds
        """
        cdef Py_ssize_t d = len(hyper) // 3
        Independent.__init__(self, values, d, False, hyper, widths, **reading)
        self.learns_mean, self.learns = mean is not None, bool(mean or variance or mean_variance)
        self.mean_prior = self.by_column(mean, 2)
        priors = np.concatenate([self.by_column(prior, 4) for prior in (None, variance, mean_variance)])
        self.hyperpriors, self.floors = priors[:, :3].copy(), priors[:, 3].copy()
        self.precisions = np.zeros((2, d))
        self.prepare()

    cdef void prepare(self) noexcept nogil:
        cdef int j
        for j in range(self.d):
            self.precisions[0, j], self.precisions[1, j] = 1 / self.hyper[self.d + j], 1 / self.hyper[2 * self.d + j]

    cdef inline double uncertainty(self, int j, double count) noexcept nogil:
        """vₙ"""
        return 1 / (self.precisions[1, j] + max(count, 0) * self.precisions[0, j])

    cdef void refresh(self, double* cluster) noexcept nogil:
        cdef int j, d = self.d
        cdef double* terms = cluster + 3 * d
        cdef double uncertainty, variance
        cdef LogSum logs = LogSum(d * log(2 * M_PI), 1), own_logs = logs
        for j in range(d):
            uncertainty = self.uncertainty(j, cluster[j])
            variance = self.hyper[d + j] + uncertainty
            terms[1 + j] = uncertainty * (self.precisions[1, j] * self.hyper[j]
                                          + self.precisions[0, j] * cluster[j] * cluster[d + j])
            terms[1 + d + j] = 1 / variance
            add_log(&logs, variance)
            variance = self.hyper[d + j] + self.uncertainty(j, cluster[j] - 1)
            terms[2 + 2 * d + j] = variance * self.precisions[0, j] * self.precisions[0, j]
            add_log(&own_logs, variance)
        terms[0], terms[1 + 2 * d] = -0.5 * log_total(&logs), -0.5 * log_total(&own_logs)

    cdef double column_constant(self, const double* cluster, int column, bint own) noexcept nogil:
        return -0.5 * log(2 * M_PI * (self.hyper[self.d + column] + self.uncertainty(column, cluster[column] - own)))

    cdef inline double deviance(self, const double* cluster, int j, LogSum* logs) noexcept nogil:
        """A column's -2 log marginal, but for n log(2πσ²) and a term that is added to `logs`."""
        cdef double count = cluster[j], variance = self.hyper[self.d + j], offset = cluster[self.d + j] - self.hyper[j]
        cdef double inflation = 1 + count * self.hyper[2 * self.d + j] / variance
        add_log(logs, inflation)
        return (cluster[2 * self.d + j] + count * offset * offset / inflation) / variance

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        cdef int j
        cdef double total = 0
        cdef LogSum logs = LogSum(0, 1)
        for j in range(self.d):
            total += self.deviance(cluster, j, &logs) + cluster[j] * log(2 * M_PI * self.hyper[self.d + j])
        return -0.5 * (total + log_total(&logs))

    cdef double log_evidence(self, double* clusters, Py_ssize_t stride, Py_ssize_t count,
                             Py_ssize_t index) noexcept nogil:
        cdef int j = index % self.d
        cdef Py_ssize_t k
        cdef double total = 0, seen = 0
        cdef LogSum logs = LogSum(0, 1)
        if self.hyper[index] < self.floors[index]:
            return -INFINITY
        for k in range(count):
            total, seen = total + self.deviance(clusters + k * stride, j, &logs), seen + clusters[k * stride + j]
        return -0.5 * (total + log_total(&logs) + seen * log(self.hyper[self.d + j]))

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        cdef int j
        cdef double mean
        for j in range(self.d):
            mean = cluster[3 * self.d + 1 + j] + sqrt(self.uncertainty(j, cluster[j])) * normal(rng)
            self.set_column(parameters, j, mean, self.precisions[0, j], 0)

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        cdef int j
        for j in range(self.d):
            self.set_column(parameters, j, cluster[3 * self.d + 1 + j], self.precisions[0, j],
                            -0.5 * self.uncertainty(j, cluster[j]) * self.precisions[0, j])

    cdef void update(self, double* clusters, Py_ssize_t stride, Py_ssize_t count, bitgen_t* rng) noexcept nogil:
        # Every step has the clusters' means integrated out.
        cdef int j, d = self.d
        cdef Py_ssize_t k
        cdef const double* cluster
        cdef double precision, total, weight
        for j in range(d if self.learns_mean else 0):
            precision, total = self.mean_prior[j, 1], self.mean_prior[j, 1] * self.mean_prior[j, 0]
            for k in range(count):
                cluster = clusters + k * stride
                weight = cluster[j] / (self.hyper[d + j] + cluster[j] * self.hyper[2 * d + j])
                precision, total = precision + weight, total + weight * cluster[d + j]
            if precision > 0:
                self.hyper[j] = total / precision + normal(rng) / sqrt(precision)
        Independent.update(self, clusters, stride, count, rng)
