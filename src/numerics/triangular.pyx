"""Factors of inverse matrices: see triangular.pxd."""

from libc.math cimport fabs, log, sqrt
from libc.string cimport memcpy

from dpfast._core.variates cimport gamma, normal
from dpfast._core.vector cimport vector


cdef bint factorise(int d, double* matrix, double* scratch) noexcept nogil:
    # Row j of U regresses coordinate j on those before it, and 1/D[j] is the variance left over.
    cdef int i, j
    cdef double variance, least
    cdef double* row
    cdef bint sound = True
    for j in range(d):
        row = matrix + packed(j)
        variance = row[j]
        least = 1e-15 * fabs(variance) + 1e-300
        if j:
            vector.multiply(j, matrix, row, scratch)
            for i in range(j):
                scratch[d + i] = -scratch[i] * matrix[diagonal(i)]
                variance += scratch[i] * scratch[d + i]
            vector.multiply_transposed(j, matrix, scratch + d, row)
        if not variance > least:
            # Nothing is known of this regression: leave it out, so that the error does not spread.
            variance, sound = least, False
            row[j] = 1 / (1e15 * least)
            for i in range(j):
                row[i] = 0
        else:
            row[j] = 1 / variance
    return sound


cdef double log_determinant(int d, const double* factor) noexcept nogil:
    cdef double total = 0, product = 1, term
    cdef int j
    for j in range(d):
        term = factor[diagonal(j)]
        if 1e-100 < product < 1e100 and 1e-100 < term < 1e100:
            product *= term
        else:
            total += log(product)
            product = term
    return -(total + log(product))


cdef double quadratic(int d, const double* factor, const double* x, double* scratch) noexcept nogil:
    cdef double total = 0
    cdef int j
    vector.multiply(d, factor, x, scratch)
    for j in range(d):
        total += factor[diagonal(j)] * scratch[j] * scratch[j]
    return total


cdef void add_inverse(int d, double* matrix, double weight, const double* factor, double* scratch) noexcept nogil:
    cdef int j
    for j in range(d):
        memcpy(scratch, factor + packed(j), j * sizeof(double))
        scratch[j] = 1
        vector.add_outer(j + 1, matrix, weight * factor[diagonal(j)], scratch)


cdef void draw_factor(int d, const double* factor, double dof, bitgen_t* rng, double* out,
                      double* scratch) noexcept nogil:
    # Bartlett's decomposition from the last row up: A'A ~ Wishart(dof, I) for lower triangular A with
    # A[j, j]² ~ χ²(dof - d + 1 + j) and standard normals below. The draw's inverse is (A √D U)'(A √D U).
    cdef double* roots = scratch + d
    cdef double precision, inverse_root
    cdef int i, j
    for j in range(d):
        roots[j] = sqrt(factor[diagonal(j)])
        precision = 2 * gamma(rng, 0.5 * (dof - d + 1 + j)) * factor[diagonal(j)]
        inverse_root = 1 / sqrt(precision)
        for i in range(j):
            scratch[i] = normal(rng) * roots[i] * inverse_root
        scratch[j] = 1
        vector.multiply_transposed(j + 1, factor, scratch, out + packed(j))
        out[diagonal(j)] = precision


cdef void draw_normal(int d, const double* factor, double variance, bitgen_t* rng, double* out) noexcept nogil:
    cdef int i, j
    cdef double value
    for j in range(d):
        value = normal(rng) * sqrt(variance / factor[j])
        for i in range(j):
            value -= factor[i] * out[i]
        out[j] = value
        factor += j + 1


cdef void draw_solution(int d, const double* factor, double variance, bitgen_t* rng, double* x,
                        double* scratch) noexcept nogil:
    cdef int j
    vector.multiply(d, factor, x, scratch)
    for j in range(d):
        scratch[j] = factor[diagonal(j)] * scratch[j] + normal(rng) * sqrt(variance * factor[diagonal(j)])
    vector.multiply_transposed(d, factor, scratch, x)
