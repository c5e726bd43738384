# Clusters that are normal in each column on its own. A missing value is integrated out by leaving it
# out of its column's statistics, so every column has its own count.
#
# statistics  d each of counts, means, and scatters about the means
# cache       the terms of `vector.columns`
# parameters  log normaliser, then d each of means, precisions, and the columns' shares of that normaliser
# hyper       begins with d each of prior means and of scales or variances

from libc.math cimport log

from dpfast._core.cells cimport Cells
from dpfast._core.family cimport DenseFamily


# A column's predictive t. `variance` is its squared scale.
cdef struct Predictive:
    double mean, variance, dof


cdef class Independent(DenseFamily):
    cdef bint student
    cdef const double[:, :] widths
    cdef Cells cells  # None, unless there are widths and no latent values
    cdef bint has_holes
    cdef Py_ssize_t n_holes
    cdef int[::1] holes  # where in the tile

    # What a column adds to the constant of the predictive, with a row of the cluster taken out if `own`.
    cdef double column_constant(self, const double* cluster, int column, bint own) noexcept nogil
    # Amend the scores of `vector.columns` for the values that it left out.
    cdef void score_holes(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                          double* out) noexcept nogil
    cdef Predictive predictive(self, const double* cluster, int column) noexcept nogil
    # Set a column's parameters. `excess` is added to its log normaliser. Column 0 comes first.
    cdef void set_column(self, double* parameters, int column, double mean, double precision,
                         double excess) noexcept nogil


# A sum of logarithms, kept as total + log(product) so that few of them are taken.
cdef struct LogSum:
    double total, product


cdef inline void add_log(LogSum* logs, double term) noexcept nogil:
    if 1e-100 < logs.product < 1e100 and 1e-100 < term < 1e100:
        logs.product *= term
    else:
        logs.total += log(logs.product)
        logs.product = term


cdef inline double log_total(LogSum* logs) noexcept nogil:
    return logs.total + log(logs.product)
