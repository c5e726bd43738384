# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Failures before the first success: P(x) = p (1 - p)ˣ, with p ~ Beta(a, b).

hyper       a, b
statistics  the numbers of successes (one a row) and of failures
parameters  log p, log (1 - p)
"""

from libc.math cimport isnan, log
from numpy.random cimport bitgen_t

from dpfast._core.family cimport DenseFamily
from dpfast._core.special cimport digamma, log_rising
from dpfast._core.variates cimport gamma
from dpfast._core.vector cimport TILE


cdef class Minimal(DenseFamily):
    """All that sampling, clustering and densities need."""

    def __init__(self, values, hyper, n_parameters=0):
        if values.shape[1] != 1:
            raise ValueError(f"Geometric takes one column, not {values.shape[1]}")
        DenseFamily.__init__(self, values, n_statistics=2, n_parameters=n_parameters, hyper=hyper)

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        if not isnan(self.tile[lane]):  # a missing value adds nothing, which integrates it out
            cluster[0] += weight
            cluster[1] += weight * self.tile[lane]

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        cdef double a = self.hyper[0], b = self.hyper[1]
        return log_rising(a, cluster[0]) + log_rising(b, cluster[1]) - log_rising(a + b, cluster[0] + cluster[1])


cdef class Complete(Minimal):
    """Adds the parameters, for their summaries, credible bands and variational inference."""

    def __init__(self, values, hyper):
        Minimal.__init__(self, values, hyper, 2)

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        cdef double success = gamma(rng, self.hyper[0] + cluster[0]), failure = gamma(rng, self.hyper[1] + cluster[1])
        parameters[0], parameters[1] = log(success / (success + failure)), log(failure / (success + failure))

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        cdef double a = self.hyper[0] + cluster[0], b = self.hyper[1] + cluster[1]
        parameters[0], parameters[1] = digamma(a) - digamma(a + b), digamma(b) - digamma(a + b)

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef Py_ssize_t k
        cdef int lane
        cdef double x
        for k in range(count):
            for lane in range(self.n_lanes):
                x = self.tile[lane]
                out[k * TILE + lane] = 0 if isnan(x) else parameters[k * stride] + x * parameters[k * stride + 1]
