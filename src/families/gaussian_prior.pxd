# Steps on the hyperparameters (κ, m, Ψ, ν - d) of normal-inverse-Wishart clusters.

cimport cython
from numpy.random cimport bitgen_t


@cython.final
cdef class GaussianPrior:
    cdef readonly int d
    cdef readonly bint learns
    cdef bint learns_kappa, learns_mean, learns_matrix, learns_multiple
    cdef double kappa_shape, kappa_rate, kappa_upper
    cdef double scale_shape, scale_rate, scale_upper, floor, least_dof, most_dof
    cdef const double[::1] mean_center, mean_precision, scale_matrix
    cdef bint has_least_variances
    cdef const double[::1] least_variances
    cdef const Py_ssize_t[::1] reordered  # a packed matrix's entries, with the columns taken from the coarsest
    cdef double mean_log_determinant, mean_trace  # for `log_dof_given_mean`
    cdef double count, spread, log_determinants
    cdef double[::1] precision, pull, work, other, scratch

    # One step is `begin`, `observe` for a draw (μ, then the factor of Σ) from each cluster, and `finish`.
    cdef void begin(self) noexcept nogil
    cdef void observe(self, const double* hyper, const double* normal) noexcept nogil
    cdef void finish(self, double* hyper, bitgen_t* rng) noexcept nogil

    cdef void draw_mean(self, double* hyper, bitgen_t* rng) noexcept nogil
    cdef double draw_dof(self, double dof, bitgen_t* rng) noexcept nogil
    cdef double log_dof_density(self, double dof) noexcept nogil
    cdef double condition(self, double dof) noexcept nogil
    cdef void draw_scale(self, double dof, bitgen_t* rng) noexcept nogil
    cdef bint above_floor(self) noexcept nogil
    cdef bint above_least_variances(self, double dof) noexcept nogil
    cdef void step_above_least_variances(self, double* scale, bitgen_t* rng) noexcept nogil
    cdef double draw_dof_given_mean(self, const double* scale, double dof, bitgen_t* rng) noexcept nogil
    cdef double log_dof_given_mean(self, double dof) noexcept nogil
