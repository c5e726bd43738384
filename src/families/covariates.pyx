"""Missing covariates: see covariates.pxd.

With mean μ and precision Q, the holes H given the rest O have covariance S = (Q_HH)⁻¹ and mean
μ_H - S Q_HO (x_O - μ_O). The factor of Q_HH gives S = U'DU, so that U'√D e has covariance S for standard normal e.
"""

import numpy as np

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcmp, memcpy

from dpfast._core.triangular cimport diagonal, entry, factorise, packed, quadratic
from dpfast._core.variates cimport normal
from dpfast._core.vector cimport vector


@cython.final
cdef class Covariates:
    def __init__(self, mean, precision):
        cdef Py_ssize_t d = len(mean)
        if np.shape(precision) != (d, d):
            raise ValueError("the covariates' mean and precision do not match")
        self.mean, self.precision = mean, precision
        self.holes, self.is_hole = np.zeros(d + 1, np.intc), np.zeros(d + 1, np.uint8)
        self.factor, self.part, self.scratch = np.empty(packed(d) + 1), np.zeros(d + 1), np.zeros(2 * d + 1)

    cdef void select(self, const unsigned char* is_hole) noexcept nogil:
        cdef int i, j, d = self.mean.shape[0]
        if not memcmp(&self.is_hole[0], is_hole, d):
            return
        memcpy(&self.is_hole[0], is_hole, d)
        self.n_holes = 0
        for j in range(d):
            if is_hole[j]:
                self.holes[self.n_holes] = j
                self.n_holes += 1
        for j in range(self.n_holes):
            for i in range(j + 1):
                self.factor[packed(j) + i] = self.precision[self.holes[j], self.holes[i]]
        factorise(self.n_holes, &self.factor[0], &self.scratch[0])

    cdef void fill(self, double* values, Py_ssize_t step) noexcept nogil:
        cdef int i, j
        for i in range(self.n_holes):
            self.part[i] = 0
            for j in range(self.mean.shape[0]):
                if not self.is_hole[j]:
                    self.part[i] += self.precision[self.holes[i], j] * (values[j * step] - self.mean[j])
        solve(self)
        for i in range(self.n_holes):
            values[self.holes[i] * step] = self.mean[self.holes[i]] - self.part[i]

    cdef double variance(self, const double* b) noexcept nogil:
        gather(self, b)
        return quadratic(self.n_holes, &self.factor[0], &self.part[0], &self.scratch[0]) if self.n_holes else 0

    cdef void add_covariance(self, double* values, double weight, const double* b) noexcept nogil:
        cdef int i
        gather(self, b)
        solve(self)
        for i in range(self.n_holes):
            values[self.holes[i]] += weight * self.part[i]

    cdef void whiten(self, double* values) noexcept nogil:
        cdef int i, j
        for j in range(self.n_holes - 1, -1, -1):
            for i in range(j):
                values[self.holes[i]] -= entry(&self.factor[0], j, i) * values[self.holes[j]]
            values[self.holes[j]] /= sqrt(self.factor[diagonal(j)])

    cdef void colour(self, double* values, Py_ssize_t step) noexcept nogil:
        cdef int i, j
        for j in range(self.n_holes):
            values[self.holes[j] * step] *= sqrt(self.factor[diagonal(j)])
            for i in range(j):
                values[self.holes[i] * step] += entry(&self.factor[0], j, i) * values[self.holes[j] * step]

    cdef void draw(self, double* values, bitgen_t* rng) noexcept nogil:
        cdef int i, j
        cdef double deviation
        self.fill(values, 1)
        for j in range(self.n_holes):
            deviation = sqrt(self.factor[diagonal(j)]) * normal(rng)
            for i in range(j + 1):
                values[self.holes[i]] += entry(&self.factor[0], j, i) * deviation


cdef inline void gather(Covariates self, const double* values) noexcept nogil:
    cdef int i
    for i in range(self.n_holes):
        self.part[i] = values[self.holes[i]]


cdef inline void solve(Covariates self) noexcept nogil:
    """Multiply `part` by S."""
    cdef int i
    if self.n_holes:
        vector.multiply(self.n_holes, &self.factor[0], &self.part[0], &self.scratch[0])
        for i in range(self.n_holes):
            self.scratch[i] *= self.factor[diagonal(i)]
        vector.multiply_transposed(self.n_holes, &self.factor[0], &self.scratch[0], &self.part[0])
