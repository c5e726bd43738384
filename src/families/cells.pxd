# Integrate out the latent values behind cells, for a kernel that keeps none. intervals.pxd says what a cell is.

cimport cython

from dpfast._core.gaussian_rows cimport Marginal


@cython.final
cdef class Cells:
    cdef int d
    cdef const double[:, :] widths
    cdef double[:, ::1] lane_values, lane_widths  # by lane and column; the width is 0 where no cell was hidden
    cdef double[::1] values, spans, means, covariance, filtered_means, filtered_covariance, scratch

    # Take the inexact cells out of a tile of these rows, and leave NaN in their places.
    cdef void hide(self, double* tile, const int* rows, int count) noexcept nogil
    # The log density of one hidden cell, or 0 if there is none, where the latent value is t with this squared scale.
    cdef double log_one(self, int lane, int column, double mean, double variance, double dof) noexcept nogil
    # That of all a lane's, given the exact values that `marginal` has measured under `normal`. Their latent values
    # are t, with `variance` times the conditional covariance for its shape. An infinite `dof` makes them normal, and
    # leaves in `filtered_means` and `filtered_covariance` the moments of all the NaN, given the cells too.
    cdef double log_joint(self, int lane, Marginal marginal, const double* normal, double variance,
                          double dof) noexcept nogil

    cdef double average_over_scale(self, int count, double variance, double dof) noexcept nogil
    cdef double filter(self, int count, double variance) noexcept nogil
