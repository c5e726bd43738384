# A fixed division of the rows into regions of similar ones. Moves may favour them, since they are not the state.

cimport cython
from numpy.random cimport bitgen_t


@cython.final
cdef class Regions:
    cdef const int[::1] region_of      # by row
    cdef const int[::1] order          # the rows, region by region
    cdef const Py_ssize_t[::1] bounds  # region r is order[bounds[r]:bounds[r + 1]]

    cdef int check(self, Py_ssize_t n_rows) except -1 nogil
    cdef int near(self, int row, bitgen_t* rng) noexcept nogil  # any row of the same region, perhaps itself
