"""Factors of inverse matrices: see triangular.pxd."""

from libc.math cimport fabs, log, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from dpfast._core.variates cimport gamma, normal
from dpfast._core.vector cimport TILE, vector


# The cubic steps take a large matrix TILE rows at a time, so that each entry which they read serves TILE products.
cdef int LEAST_BLOCKED = 24  # columns: below this, copying the rows in and out costs more than that saves
cdef double LEAST_PIVOT = 1e-15  # of its diagonal entry: anything less is rounding error


cdef struct Blocks:
    int first, count  # the rows before the first block are taken singly
    double* buffer    # TILE × d numbers, for the caller to free


cdef inline Blocks blocks_of(int d) noexcept nogil:
    cdef double* buffer = <double*>malloc(TILE * d * sizeof(double)) if d >= LEAST_BLOCKED else NULL
    cdef int count = 0 if buffer == NULL else d // TILE - 1
    return Blocks(d - count * TILE, count, buffer)


cdef bint factorise(int d, double* matrix, double* scratch) noexcept nogil:
    cdef Blocks blocks = blocks_of(d)
    cdef bint is_definite = factorise_rows(0, blocks.first, matrix, scratch)
    cdef int block, start
    for block in range(blocks.count):
        start = blocks.first + block * TILE
        if not factorise_block(start, matrix, blocks.buffer, scratch):
            is_definite &= factorise_rows(start, start + TILE, matrix, scratch)
    free(blocks.buffer)
    return is_definite


cdef bint factorise_rows(int start, int end, double* matrix, double* scratch) noexcept nogil:
    # Row j of U regresses coordinate j on those before it, and 1/D[j] is the variance left over.
    cdef int i, j
    cdef double variance, least
    cdef double* row
    cdef double* pulls = scratch + end
    cdef bint is_definite = True
    for j in range(start, end):
        row = matrix + packed(j)
        variance = row[j]
        least = LEAST_PIVOT * fabs(variance) + 1e-300
        if j:
            vector.multiply(j, matrix, row, scratch)
            for i in range(j):
                pulls[i] = -scratch[i] * matrix[diagonal(i)]
                variance += scratch[i] * pulls[i]
            vector.multiply_transposed(j, matrix, pulls, row)
        if not variance > least:
            # Nothing is known of this regression: leave it out, so that the error does not spread.
            is_definite = False
            row[j] = LEAST_PIVOT / least
            for i in range(j):
                row[i] = 0
        else:
            row[j] = 1 / variance
    return is_definite


cdef bint factorise_block(int start, double* matrix, double* block, double* scratch) noexcept nogil:
    """Factorise the TILE rows from `start`. If a pivot would have to be raised, change nothing and return false."""
    # Regress them all on the earlier coordinates, and then on each other through the covariance that is left.
    cdef double[TILE * TILE] left  # packed
    cdef double* rows[TILE]
    cdef double precision
    cdef int i, lane, other
    for lane in range(TILE):
        rows[lane] = matrix + packed(start + lane)
        memcpy(left + packed(lane), rows[lane] + start, (lane + 1) * sizeof(double))
        for i in range(start):
            block[i * TILE + lane] = rows[lane][i]
    vector.multiply_tile(start, matrix, block)
    for i in range(start):
        precision = matrix[diagonal(i)]
        vector.add_outer(TILE, left, -precision, block + i * TILE)
        for lane in range(TILE):
            block[i * TILE + lane] *= -precision
    if not factorise_rows(0, TILE, left, scratch):
        return False
    for lane in range(TILE):
        if not left[diagonal(lane)] * (LEAST_PIVOT * rows[lane][start + lane] + 1e-300) < 1:
            return False

    vector.multiply_transposed_tile(start, matrix, block)
    for lane in range(TILE):
        for i in range(start):
            rows[lane][i] = block[i * TILE + lane]
    for lane in range(TILE - 1, -1, -1):
        memcpy(rows[lane] + start, left + packed(lane), (lane + 1) * sizeof(double))
        for other in range(lane):
            add_multiple(rows[lane], left[packed(lane) + other], rows[other], start)
    return True


cdef inline void add_multiple(double* out, double multiple, const double* x, int length) noexcept nogil:
    cdef int i
    for i in range(length):
        out[i] += multiple * x[i]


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
    cdef Blocks blocks = blocks_of(d)
    cdef double[TILE] weights
    cdef int j, block, lane
    for j in range(blocks.first):
        write_row(factor, j, j + 1, scratch)
        vector.add_outer(j + 1, matrix, weight * factor[diagonal(j)], scratch)
    for block in range(blocks.count):
        j = blocks.first + block * TILE
        for lane in range(TILE):
            write_row(factor, j + lane, j + TILE, blocks.buffer + lane * d)
            weights[lane] = weight * factor[diagonal(j + lane)]
        vector.add_outers(j + TILE, matrix, weights, blocks.buffer, d)
    free(blocks.buffer)


cdef inline void write_row(const double* factor, int j, int length, double* out) noexcept nogil:
    """Write the first `length` entries of row j of U."""
    memcpy(out, factor + packed(j), j * sizeof(double))
    memset(out + j, 0, (length - j) * sizeof(double))
    out[j] = 1


cdef void draw_factor(int d, const double* factor, double dof, bitgen_t* rng, double* out,
                      double* scratch) noexcept nogil:
    # Bartlett's decomposition from the last row up: A'A ~ Wishart(dof, I) for lower triangular A with
    # A[j, j]² ~ χ²(dof - d + 1 + j) and standard normals below. The draw's inverse is (A √D U)'(A √D U).
    cdef Blocks blocks = blocks_of(d)
    cdef double* roots = scratch + d
    cdef double* row
    cdef double precision
    cdef int i, j, block, lane
    for j in range(d):
        roots[j] = sqrt(factor[diagonal(j)])
    for j in range(blocks.first):
        precision = draw_row(j, dof - d + 1, roots, rng, scratch, 1)
        vector.multiply_transposed(j + 1, factor, scratch, out + packed(j))
        out[diagonal(j)] = precision
    for block in range(blocks.count):
        j = blocks.first + block * TILE
        memset(blocks.buffer + j * TILE, 0, TILE * TILE * sizeof(double))
        for lane in range(TILE):
            out[diagonal(j + lane)] = draw_row(j + lane, dof - d + 1, roots, rng, blocks.buffer + lane, TILE)
        vector.multiply_transposed_tile(j + TILE, factor, blocks.buffer)
        for lane in range(TILE):
            row = out + packed(j + lane)
            for i in range(j + lane):
                row[i] = blocks.buffer[i * TILE + lane]
    free(blocks.buffer)


cdef inline double draw_row(int j, double least_dof, const double* roots, bitgen_t* rng, double* out,
                            int step) noexcept nogil:
    """Write row j of A √D over its last entry, `step` apart, and return the square of that entry."""
    cdef double precision = 2 * gamma(rng, 0.5 * (least_dof + j)) * roots[j] * roots[j]
    cdef double inverse_root = 1 / sqrt(precision)
    cdef int i
    for i in range(j):
        out[i * step] = normal(rng) * roots[i] * inverse_root
    out[j * step] = 1
    return precision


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
