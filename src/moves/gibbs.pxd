cimport cython

from dpfast._core.state cimport Move, State
from dpfast._core.vector cimport TILE


@cython.final
cdef class GibbsSweep(Move):
    cdef unsigned char[::1] chances  # by row: see visits.pxd
    cdef unsigned char[::1] eager    # by name: 255 for a small cluster
    cdef float[::1] leaving          # by row: the estimated chance that a visit moves it
    cdef double learning_rate, opening
    cdef bint lazy, any_eager, small_only
    cdef long long large
    cdef readonly long long visits, moves
    cdef readonly double scored      # rows times clusters

    cdef Py_ssize_t first            # rows choose among the slots from here on
    cdef int* present                # NULL, or by name: see `visit_rows`
    cdef int count                   # rows in the tile
    cdef int[TILE] rows, own, scored_own, pair_own  # slots count from `first`
    cdef double[TILE] own_line, peak, staying, to_large, to_small

    # Visit at most a tile of rows, which choose among the slots from `first` on. `present` counts some set of rows,
    # these among them, in each of those clusters; a row that is the only one of them in a larger cluster stays.
    # Call `weigh_all` first, and again if anything else changes the state.
    cdef int visit_rows(self, State state, const int* rows, int count, int* present) except -1 nogil
    cdef int weigh_all(self, State state, Py_ssize_t first) except -1 nogil

    cdef int visit_tile(self, State state) except -1 nogil
    cdef inline void weigh(self, State state, Py_ssize_t slot) noexcept nogil
    cdef inline void score_tile(self, State state) noexcept nogil
    cdef inline void rescore(self, State state, int left, int joined) noexcept nogil
    cdef inline void sum_weights(self, State state) noexcept nogil
    cdef void weigh_for_row(self, State state, int lane, double* staying, double* opening) noexcept nogil
    cdef inline int visit(self, State state, int lane) except -1 nogil
    cdef inline int move(self, State state, int lane, int own, int chosen, bint is_accurate) except -1 nogil
    cdef inline void observe(self, int row, double chance, double leaves, double stays) noexcept nogil
