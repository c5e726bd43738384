"""Steps on κ, m, Ψ and ν, given a draw of each occupied cluster's μ and Σ.

Rounded values say nothing of a variance far below their width's. Left free, Ψ and the latent values shrink together,
and hold each other and the partition in place. So the prior may be restricted to Ψ / ν in which each column's variance,
given the more finely recorded columns, is above a least value. Those variances are the pivots of Bartlett's
decomposition, independent gamma variates, so the restricted Wishart can be drawn directly.
"""

import numpy as np

cimport cython
from libc.math cimport exp, log, sqrt
from libc.string cimport memcpy, memset

from dpfast._core.slice_sampler cimport slice_within
from dpfast._core.special cimport log_gamma
from dpfast._core.triangular cimport (add_inverse, diagonal, draw_factor, draw_solution, factorise, log_determinant,
                                      packed, quadratic)
from dpfast._core.variates cimport exponential, gamma, truncated_gamma
from dpfast._core.vector cimport vector


@cython.final
cdef class GaussianPrior:
    def __init__(self, int d, kappa=None, mean=None, wishart=None, multiple=None, dof=None, double floor=0,
                 least_variances=None):
        """What is left out is fixed. Matrices are packed.

        kappa     (shape, rate, upper) of a gamma prior
        mean      (centres, precisions) of independent normal priors; precision 0 is flat
        wishart   (dof, inverse of the scale) of a Wishart prior on Ψ
        multiple  (shape, rate, upper, B): Ψ is B, a diagonal matrix, times a gamma variate
        dof       (least, most): log ν is uniform between them, and the prior above is that of Ψ / ν
        floor     the prior is restricted to Ψ with every eigenvalue above it
        least_variances  with `wishart` and `dof`, it is further restricted as described above
        """
        self.d, self.floor = d, floor
        self.least_dof, self.most_dof = dof or (0, 0)
        self.learns_kappa, self.learns_mean = kappa is not None, mean is not None
        self.learns_matrix, self.learns_multiple = wishart is not None, multiple is not None
        self.learns = d and (self.learns_kappa or self.learns_mean or self.learns_matrix or self.learns_multiple)
        if self.learns_kappa:
            self.kappa_shape, self.kappa_rate, self.kappa_upper = kappa
        if self.learns_mean:
            self.mean_center, self.mean_precision = np.full(d, mean[0], float), np.full(d, mean[1], float)
        if self.learns_matrix:
            self.scale_shape, self.scale_matrix = wishart[0], np.full(packed(d), wishart[1], float)
        if self.learns_multiple:
            self.scale_shape, self.scale_rate, self.scale_upper = multiple[:3]
            self.scale_matrix = np.full(packed(d), multiple[3], float)
        self.has_least_variances = least_variances is not None
        if self.has_least_variances:
            least_variances = np.full(d, least_variances, float)
            order = np.argsort(-least_variances, kind="stable")
            places = np.zeros((d, d), np.intp)
            places[np.tril_indices(d)] = np.arange(packed(d))
            self.reordered = np.maximum(places, places.T)[np.ix_(order, order)][np.tril_indices(d)]
            self.least_variances = least_variances[order]
        self.precision, self.work, self.other = np.zeros((3, packed(d) + 1))
        self.pull, self.scratch = np.zeros(d + 1), np.zeros(3 * d + 1)

    cdef void begin(self) noexcept nogil:
        self.count = self.spread = self.log_determinants = 0
        memset(&self.precision[0], 0, packed(self.d) * sizeof(double))
        memset(&self.pull[0], 0, self.d * sizeof(double))

    cdef void observe(self, const double* hyper, const double* normal) noexcept nogil:
        cdef int j, d = self.d
        cdef const double* factor = normal + d
        cdef double* delta = &self.scratch[0]
        cdef double* y = delta + d
        for j in range(d):
            delta[j] = normal[j] - hyper[1 + j]
        self.count += 1
        self.log_determinants += log_determinant(d, factor)
        self.spread += quadratic(d, factor, delta, y)
        if self.learns_mean:
            for j in range(d):
                y[j] *= factor[diagonal(j)]
            vector.multiply_transposed(d, factor, y, delta)
            for j in range(d):
                self.pull[j] += delta[j]
        add_inverse(d, &self.precision[0], 1, factor, delta)

    cdef void finish(self, double* hyper, bitgen_t* rng) noexcept nogil:
        cdef double* scale = hyper + 1 + self.d
        cdef double dof = self.d + scale[packed(self.d)]
        if self.learns_kappa:
            hyper[0] = truncated_gamma(rng, self.kappa_shape + 0.5 * self.count * self.d,
                                       self.kappa_rate + 0.5 * self.spread, self.kappa_upper)
        if self.learns_mean:
            self.draw_mean(hyper, rng)
        if not (self.learns_matrix or self.learns_multiple):
            return
        if self.least_dof < self.most_dof:
            dof = self.draw_dof(dof, rng)
        self.draw_scale(dof, rng)
        # That step is reversible for the unrestricted conditional of (ν, Ψ). As a Metropolis proposal for
        # the restricted one, it is accepted exactly when it lands in the support.
        if self.above_floor() and self.above_least_variances(dof):
            memcpy(scale, &self.work[0], packed(self.d) * sizeof(double))
            if self.least_dof < self.most_dof:
                scale[packed(self.d)] = dof - self.d
        if self.has_least_variances:  # where they bind, that proposal is seldom accepted
            self.step_above_least_variances(scale, rng)

    cdef void draw_mean(self, double* hyper, bitgen_t* rng) noexcept nogil:
        # Drawn as a step from the present m, with precision κ ΣΣₖ⁻¹ plus the prior's.
        cdef Py_ssize_t j
        for j in range(packed(self.d)):
            self.work[j] = hyper[0] * self.precision[j]
        for j in range(self.d):
            self.work[diagonal(j)] += self.mean_precision[j]
            self.pull[j] = hyper[0] * self.pull[j] + self.mean_precision[j] * (self.mean_center[j] - hyper[1 + j])
        factorise(self.d, &self.work[0], &self.scratch[0])
        draw_solution(self.d, &self.work[0], 1, rng, &self.pull[0], &self.scratch[0])
        for j in range(self.d):
            hyper[1 + j] += self.pull[j]

    cdef double draw_dof(self, double dof, bitgen_t* rng) noexcept nogil:
        # Slice sampling on log ν, with Ψ integrated out: given Ψ, ν could hardly move.
        return exp(slice_within(log_density_of_log_dof, <void*>self, log(dof), log(self.least_dof),
                                log(self.most_dof), rng))

    cdef double log_dof_density(self, double dof) noexcept nogil:
        cdef double total = -0.5 * dof * self.log_determinants, shape = self.scale_shape, rate = self.condition(dof)
        cdef int j
        for j in range(self.d):
            total -= self.count * log_gamma(0.5 * (dof - j))
        if self.learns_multiple:
            shape += 0.5 * self.count * dof * self.d
            return total + log_gamma(shape) - shape * log(2 * rate) - self.scale_shape * log(dof)
        shape += self.count * dof
        for j in range(self.d):
            total += log_gamma(0.5 * (shape - j))
        return total - 0.5 * (shape * log_determinant(self.d, &self.work[0]) + self.scale_shape * self.d * log(dof))

    cdef double condition(self, double dof) noexcept nogil:
        """Return the rate of the multiple's conditional, or leave in `work` the factor of V⁻¹ + ΣΣₖ⁻¹."""
        cdef double unit = 1 / dof if self.most_dof else 1, rate = self.scale_rate * unit
        cdef Py_ssize_t j
        if self.learns_multiple:
            for j in range(self.d):
                rate += 0.5 * self.scale_matrix[diagonal(j)] * self.precision[diagonal(j)]
        else:
            for j in range(packed(self.d)):
                self.work[j] = self.scale_matrix[j] * unit + self.precision[j]
            factorise(self.d, &self.work[0], &self.scratch[0])
        return rate

    cdef void draw_scale(self, double dof, bitgen_t* rng) noexcept nogil:
        """Leave a draw of Ψ in `work`."""
        cdef double multiple, rate = self.condition(dof)
        cdef Py_ssize_t j
        if self.learns_multiple:
            multiple = truncated_gamma(rng, self.scale_shape + 0.5 * self.count * dof * self.d, rate, self.scale_upper)
            for j in range(packed(self.d)):
                self.work[j] = multiple * self.scale_matrix[j]
            return
        # Ψ ~ Wishart(ν₀ + K ν, (V⁻¹ + ΣΣₖ⁻¹)⁻¹)
        draw_factor(self.d, &self.work[0], self.scale_shape + self.count * dof, rng, &self.other[0], &self.scratch[0])
        memset(&self.work[0], 0, packed(self.d) * sizeof(double))
        add_inverse(self.d, &self.work[0], 1, &self.other[0], &self.scratch[0])

    cdef bint above_floor(self) noexcept nogil:
        cdef Py_ssize_t j
        memcpy(&self.other[0], &self.work[0], packed(self.d) * sizeof(double))
        for j in range(self.d):
            self.other[diagonal(j)] -= self.floor
        return factorise(self.d, &self.other[0], &self.scratch[0])

    cdef bint above_least_variances(self, double dof) noexcept nogil:
        """Say whether the Ψ in `work` meets them, by factorising it from the finest column."""
        cdef int i, j, last = self.d - 1
        if not self.has_least_variances:
            return True
        for j in range(self.d):
            for i in range(j + 1):
                self.other[packed(j) + i] = self.work[self.reordered[packed(last - i) + last - j]]
        factorise(self.d, &self.other[0], &self.scratch[0])
        for j in range(self.d):
            if self.other[diagonal(j)] * dof * self.least_variances[last - j] > 1:
                return False
        return True

    cdef void step_above_least_variances(self, double* scale, bitgen_t* rng) noexcept nogil:
        """Step ν given Ψ / ν, which the restriction leaves free, and then draw Ψ from its restricted conditional."""
        cdef Py_ssize_t i, j, d = self.d
        cdef double* factor = &self.work[0]
        cdef double* drawn = &self.other[0]
        cdef double dof = d + scale[packed(d)], shape, least, pivot, shrinkage
        if self.least_dof < self.most_dof:
            dof = self.draw_dof_given_mean(scale, dof, rng)
        for j in range(packed(d)):
            factor[j] = self.scale_matrix[self.reordered[j]] / dof + self.precision[self.reordered[j]]
        factorise(d, factor, &self.scratch[0])
        shape = self.scale_shape + self.count * dof
        draw_factor(d, factor, shape, rng, drawn, &self.scratch[0])
        for j in range(d):
            least = dof * self.least_variances[j]
            if drawn[diagonal(j)] < least:
                # Given its pivot, a row is normal about that of `factor`, with a variance in inverse proportion.
                pivot = 2 * factor[diagonal(j)]
                pivot *= gamma_above(rng, 0.5 * (shape - d + 1 + j), least / pivot)
                shrinkage, drawn[diagonal(j)] = sqrt(drawn[diagonal(j)] / pivot), pivot
                for i in range(packed(j), diagonal(j)):
                    drawn[i] = factor[i] + shrinkage * (drawn[i] - factor[i])
        memset(factor, 0, packed(d) * sizeof(double))
        add_inverse(d, factor, 1, drawn, &self.scratch[0])
        if self.above_floor():
            for j in range(packed(d)):
                scale[self.reordered[j]] = factor[j]
            scale[packed(d)] = dof - d

    cdef double draw_dof_given_mean(self, const double* scale, double dof, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j
        self.mean_trace = 0
        for j in range(packed(self.d)):
            self.work[j] = scale[j] / dof
            self.mean_trace += 2 * self.work[j] * self.precision[j]
        for j in range(self.d):
            self.mean_trace -= self.work[diagonal(j)] * self.precision[diagonal(j)]
        factorise(self.d, &self.work[0], &self.scratch[0])
        self.mean_log_determinant = log_determinant(self.d, &self.work[0])
        return exp(slice_within(log_density_of_log_dof_given_mean, <void*>self, log(dof), log(self.least_dof),
                                log(self.most_dof), rng))

    cdef double log_dof_given_mean(self, double dof) noexcept nogil:
        """The clusters' inverse Wishart log density, with Ψ = ν M for the M whose terms have been kept."""
        cdef double total = 0.5 * dof * (self.count * (self.d * log(0.5 * dof) + self.mean_log_determinant)
                                         - self.log_determinants - self.mean_trace)
        cdef int j
        for j in range(self.d):
            total -= self.count * log_gamma(0.5 * (dof - j))
        return total


cdef double gamma_above(bitgen_t* rng, double shape, double lower) noexcept nogil:
    """A gamma variate of shape at least 1, restricted to above `lower`."""
    # Past the mode, the tangent to the log density is a close envelope; before it, a good share lies above the bound.
    cdef double slope = 1 - (shape - 1) / lower, x
    if lower > shape + 0.5 * sqrt(shape):
        while True:
            x = lower + exponential(rng) / slope
            if not exponential(rng) < (shape - 1) * (x / lower - 1 - log(x / lower)):
                return x
    while True:
        x = gamma(rng, shape)
        if not x < lower:
            return x


cdef double log_density_of_log_dof_given_mean(double log_dof, void* prior) noexcept nogil:
    return (<GaussianPrior>prior).log_dof_given_mean(exp(log_dof))


cdef double log_density_of_log_dof(double log_dof, void* prior) noexcept nogil:
    return (<GaussianPrior>prior).log_dof_density(exp(log_dof))
