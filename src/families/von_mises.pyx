"""One column of angles, with density exp(κ cos(x - μ)) / 2πI₀(κ). All clusters share κ, and μ is uniform a priori.

If a cluster's n unit vectors sum to one of length R, then μ is von Mises around its direction with concentration
κR, and the marginal density is I₀(κR) / (2πI₀(κ))ⁿ (Mardia and El-Atoum 1976).

hyper       1 / κ
statistics  n, Σ cos x, Σ sin x
cache       R, log I₀(κR) - κR
parameters  κ cos μ, κ sin μ, log normaliser, 1 / κ
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_PI, atan2, cos, exp, isnan, log, sin, sqrt
from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.variates cimport exponential, normal, uniform
from dpfast._core.vector cimport TILE, vector


cdef enum:
    ROWS, COSINES, SINES, LENGTH, LOG_BESSEL
    MOST_TERMS = 48

cdef double ASYMPTOTIC_FROM = 19  # where the asymptotic series of a Bessel function reaches the last digit
cdef double LAST_DIGIT = 1e-16
cdef double[MOST_TERMS] INVERSES = [1 / max(k, 1.) for k in range(MOST_TERMS)]


@cython.final
cdef class VonMises(Family):
    cdef const double[::1] cosines, sines
    cdef double least_dispersion, concentration
    cdef double log_peak  # the log density at the mean direction
    cdef double[TILE][LENGTH] lanes  # each one's statistics

    def __init__(self, radians, dispersion, double least_dispersion):
        Family.__init__(self, len(radians), LENGTH, 2, 4, [dispersion])
        self.cosines, self.sines, self.least_dispersion = np.cos(radians), np.sin(radians), least_dispersion
        self.set_hyper(np.maximum(self.hyper, least_dispersion))

    cdef void prepare(self) noexcept nogil:
        self.concentration = 1 / self.hyper[0]
        self.log_peak = -log(2 * M_PI * scaled_bessel(0, self.concentration))

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef int lane
        cdef double* own
        self.n_lanes = count
        for lane in range(TILE):
            own = self.lanes[lane]
            if lane < count and not isnan(self.cosines[rows[lane]]):
                own[ROWS], own[COSINES], own[SINES] = 1, self.cosines[rows[lane]], self.sines[rows[lane]]
            else:
                own[ROWS] = own[COSINES] = own[SINES] = 0

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        cdef int i
        for i in range(LENGTH):
            cluster[i] += weight * self.lanes[lane][i]

    cdef void refresh(self, double* cluster) noexcept nogil:
        cluster[LENGTH] = sqrt(cluster[COSINES] * cluster[COSINES] + cluster[SINES] * cluster[SINES])
        cluster[LOG_BESSEL] = log(scaled_bessel(0, self.concentration * cluster[LENGTH]))

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        cdef double[TILE] signs, gains, bessels
        cdef Py_ssize_t k
        cdef int lane
        cdef double x, y
        cdef const double* cluster
        for k in range(count):
            cluster = clusters + k * stride
            for lane in range(TILE):
                signs[lane] = -1 if lane < self.n_lanes and own[lane] == k else 1
                x = cluster[COSINES] + signs[lane] * self.lanes[lane][COSINES]
                y = cluster[SINES] + signs[lane] * self.lanes[lane][SINES]
                gains[lane] = sqrt(x * x + y * y)
                bessels[lane] = scaled_bessel(0, self.concentration * gains[lane])
                gains[lane] = self.concentration * (gains[lane] - cluster[LENGTH]) - cluster[LOG_BESSEL]
            vector.logarithm(bessels, 1, bessels)
            for lane in range(TILE):
                out[k * TILE + lane] = self.lanes[lane][ROWS] * (signs[lane] * (gains[lane] + bessels[lane])
                                                                 + self.log_peak - self.concentration)

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        return (self.concentration * (cluster[LENGTH] - cluster[ROWS]) + cluster[LOG_BESSEL]
                + cluster[ROWS] * self.log_peak)

    cdef double log_evidence(self, double* clusters, Py_ssize_t stride, Py_ssize_t count,
                             Py_ssize_t index) noexcept nogil:
        if self.hyper[0] < self.least_dispersion:
            return -INFINITY
        return Family.log_evidence(self, clusters, stride, count, index)

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        self.write(cluster, draw_angle(rng, self.concentration * cluster[LENGTH]), 1, parameters)

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        cdef double sharpness = self.concentration * cluster[LENGTH]
        self.write(cluster, 0, scaled_bessel(1, sharpness) / scaled_bessel(0, sharpness), parameters)

    cdef void write(self, const double* cluster, double turn, double length, double* parameters) noexcept nogil:
        """Write the parameters for a mean vector of this length, at the angle `turn` from the cluster's direction."""
        cdef double angle = atan2(cluster[SINES], cluster[COSINES]) + turn
        parameters[0] = self.concentration * length * cos(angle)
        parameters[1] = self.concentration * length * sin(angle)
        parameters[2], parameters[3] = self.log_peak - self.concentration, self.hyper[0]

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef Py_ssize_t k
        cdef int lane
        cdef const double* own
        for k in range(count):
            own = parameters + k * stride
            for lane in range(TILE):
                out[k * TILE + lane] = (own[0] * self.lanes[lane][COSINES] + own[1] * self.lanes[lane][SINES]
                                        + own[2] * self.lanes[lane][ROWS])


cdef inline double scaled_bessel(int order, double x) noexcept nogil:
    """exp(-x) times the modified Bessel function of order 0 or 1, by its power series or its asymptotic one."""
    cdef double term = 1, total = 1, step = 0.25 * x * x if x < ASYMPTOTIC_FROM else 0.125 / x
    cdef int k
    for k in range(1, MOST_TERMS - 1):
        if x < ASYMPTOTIC_FROM:
            term *= step * INVERSES[k] * INVERSES[k + order]
        else:
            term *= step * INVERSES[k] * ((2 * k - 1) * (2 * k - 1) - 4 * order)
        total += term
        if abs(term) < LAST_DIGIT * total:
            break
    if x < ASYMPTOTIC_FROM:
        return total * exp(-x) * (0.5 * x if order else 1)
    return total / sqrt(2 * M_PI * x)


cdef double draw_angle(bitgen_t* rng, double concentration) noexcept nogil:
    """A von Mises variate around 0, by rejection: 1 - cos x is at least 0, and on [-π, π] at least 2x² / π²."""
    cdef double x, envelope
    while True:
        if concentration < 0.5:
            x, envelope = M_PI * (2 * uniform(rng) - 1), 0
        else:
            envelope = normal(rng)
            x, envelope = 0.5 * M_PI * envelope / sqrt(concentration), 0.5 * envelope * envelope
        if not (abs(x) > M_PI or exponential(rng) < 2 * concentration * sin(0.5 * x) * sin(0.5 * x) - envelope):
            return x
