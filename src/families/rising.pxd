# Sums of log rising factorials, log Γ(base + steps) - log Γ(base), over a block of up to BATCH lines.
# Every predictive of counts is such a sum.

cimport cython

from dpfast._core.vector cimport TILE


cdef enum:
    BATCH = 32


@cython.final
cdef class Rising:
    cdef double[BATCH * TILE] bases  # for the caller to fill before each `add`: from 1e-120 to 1e17
    cdef double[BATCH * TILE] sums, logs
    cdef double[2][BATCH * TILE] products
    cdef int[2] n_factors
    cdef double[2] least
    cdef Py_ssize_t lines

    cdef void begin(self, Py_ssize_t lines) noexcept nogil
    # bases = prior + each cluster's total, less the lane's step in the cluster that holds it.
    cdef void gather(self, double* bases, double prior, const double* totals, Py_ssize_t stride, const int* own,
                     const double* steps) noexcept nogil
    # Add the terms, or subtract them. `steps` has a whole number for each lane; no base is below `least`.
    cdef void add(self, const double* steps, double least, bint subtract) noexcept nogil
    cdef const double* finish(self) noexcept nogil


cdef double log_factorial(double count) noexcept nogil


cdef inline Py_ssize_t next_batch(Py_ssize_t first, Py_ssize_t count, const int* own, int n_lanes,
                                  int* local) noexcept nogil:
    """Return the size of the batch of clusters from `first`; `local` becomes `own` within it, or -1."""
    cdef Py_ssize_t size = min(count - first, <Py_ssize_t>BATCH)
    cdef int lane
    for lane in range(TILE):
        local[lane] = own[lane] - first if lane < n_lanes and first <= own[lane] < first + size else -1
    return size
