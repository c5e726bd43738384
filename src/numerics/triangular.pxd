# Positive definite matrices M, held as factors of their inverses: M⁻¹ = U' D U with U unit lower
# triangular. A factor is packed by rows, with D in the place of U's diagonal. Scoring then needs no
# division and an update no square root, and both stay accurate where an explicit inverse would not.

from numpy.random cimport bitgen_t

from dpfast._core.vector cimport vector


cdef inline Py_ssize_t packed(Py_ssize_t d) noexcept nogil:
    """The length of a packed triangle, and so the start of its row d."""
    return d * (d + 1) // 2


cdef inline Py_ssize_t diagonal(Py_ssize_t j) noexcept nogil:
    return packed(j) + j


cdef inline double entry(const double* factor, Py_ssize_t j, Py_ssize_t i) noexcept nogil:
    """U[j, i], for i <= j."""
    return factor[packed(j) + i] if i < j else 1


# `scratch` always holds 2d numbers.

# Replace M by its factor. Returns false if rounding or M itself gave a pivot that had to be raised.
cdef bint factorise(int d, double* matrix, double* scratch) noexcept nogil
cdef double log_determinant(int d, const double* factor) noexcept nogil  # of M
cdef double quadratic(int d, const double* factor, const double* x, double* scratch) noexcept nogil  # x' M⁻¹ x
cdef void add_inverse(int d, double* matrix, double weight, const double* factor, double* scratch) noexcept nogil
# The factor of a draw from inverse Wishart(dof, M).
cdef void draw_factor(int d, const double* factor, double dof, bitgen_t* rng, double* out,
                      double* scratch) noexcept nogil
# out ~ N(0, variance M)
cdef void draw_normal(int d, const double* factor, double variance, bitgen_t* rng, double* out) noexcept nogil
# x ~ N(M⁻¹ x, variance M⁻¹), in place.
cdef void draw_solution(int d, const double* factor, double variance, bitgen_t* rng, double* x,
                        double* scratch) noexcept nogil


cdef inline double update_factor(int d, double* factor, double weight, const double* x, double* scratch) noexcept nogil:
    """M += weight x x'. Returns the ratio of the new determinant to the old."""
    # With y = U x and t[j] = 1 + weight Σ(i <= j) D[i] y[i]², row j loses weight y[j] / t[j - 1] times
    # Σ(i < j) D[i] y[i] U[i], and D[j] is scaled by t[j - 1] / t[j] (Gill, Golub, Murray and Saunders 1974).
    cdef double* running = scratch + d
    cdef double ratio = 1, inverse = 1, gain, loss, old
    cdef int i, j
    if d > 2:
        vector.multiply(d, factor, x, scratch)
    else:
        scratch[0] = x[0]
        if d == 2:
            scratch[1] = x[1] + factor[1] * x[0]
    for j in range(d):
        gain, loss = factor[j] * scratch[j], weight * scratch[j] * inverse
        for i in range(j):
            old = factor[i]
            factor[i] = old - loss * running[i]
            running[i] += gain * old
        running[j] = gain
        old = ratio
        ratio += weight * gain * scratch[j]
        inverse = 1 / ratio
        factor[j] *= old * inverse
        factor += j + 1
    return ratio
