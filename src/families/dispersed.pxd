# What the over-dispersed counts share. All clusters have one dispersion φ, which is the last hyperparameter and the
# last parameter. Its reciprocal is called the size.
#
# A row's latent values make its likelihood conjugate: proportional to some g(parameters). The row also keeps a log
# constant, which cancels from every move. It is set so that constant * g equals the likelihood of the recorded
# counts, at the parameters under which the latent values were drawn. So `log_joint` stays near that of the counts,
# and a row's score is already the importance sampling estimate that `propose` is to give.

cimport cython
from libc.math cimport exp, log1p

from dpfast._core.family cimport Family
from dpfast._core.rising cimport Rising
from dpfast._core.special cimport log_gamma, log_rising
from dpfast._core.vector cimport TILE


# A sum of log rising factorials of whole steps, from bases of at least 1, taken a tile at a time.
@cython.final
cdef class RisingSum:
    cdef Rising rising
    cdef double[2][TILE] bases, steps
    cdef int[2] n_waiting
    cdef bint has_begun

    cdef void add(self, double base, double steps, bint subtract) noexcept nogil
    # Return the sum, and start a new one.
    cdef double finish(self) noexcept nogil


cdef class Dispersed(Family):
    cdef bint has_latent
    cdef Py_ssize_t dispersion_at  # in `hyper`
    cdef double size
    cdef RisingSum terms
    # The arguments of `update_latent_prior`, while it runs.
    cdef const int* names
    cdef const int* slots
    cdef const double* parameters
    cdef Py_ssize_t stride

    # The log density of all the counts and of the clusters' `parameters`, up to terms that are free of the size.
    cdef double log_density_of_size(self, double size) noexcept nogil


cdef bint allows_dispersion(double dispersion) noexcept nogil


cdef inline double softplus(double x) noexcept nogil:
    """log(1 + exp(x))."""
    return x + log1p(exp(-x)) if x > 0 else log1p(exp(x))


cdef inline double log_beta(double a, double b) noexcept nogil:
    """log B(a, b), without cancellation where one of them is huge."""
    return log_gamma(min(a, b)) - log_rising(max(a, b), min(a, b))
