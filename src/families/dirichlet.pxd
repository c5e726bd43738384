# Counts in cells, with a Dirichlet prior on the probabilities of each group of cells.
#
# hyper       cell c's concentration is hyper[sources[c]] * weights[c]; each one serves a single group
# statistics  each cell's count, each group's total, then the sum of the rows' log constants
# parameters  each cell's log probability

from dpfast._core.family cimport Family


cdef class Dirichlet(Family):
    cdef Py_ssize_t n_cells, n_groups
    cdef const Py_ssize_t[::1] starts    # by group, and the end of the last
    cdef const Py_ssize_t[::1] sources   # by cell
    cdef const Py_ssize_t[::1] group_of  # by hyperparameter
    cdef const double[::1] weights
    cdef double[::1] alpha               # by cell, then summed by group: laid out as the statistics are
    cdef double least_alpha, most_alpha
