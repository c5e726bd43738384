# Gaussian clusters with a switch for each column. selective.pyx gives the model and the layout.

from dpfast._core.gaussian cimport Gaussian
from dpfast._core.switches cimport NormalSwitches


cdef class Selective(Gaussian):
    cdef readonly NormalSwitches switches
    cdef Gaussian inner      # the kernel of the relevant columns alone
    cdef bint has_idle
    cdef Py_ssize_t switches_at

    # Make `inner` the kernel of these columns, in this order, with their part of `hyper`. The caller prepares it.
    cdef void focus(self, const int* columns, int count) noexcept nogil
    cdef void gather_tile(self) noexcept nogil
    # Turn a mean and a factor of the relevant columns into those of all, idle variances multiplied by `spread`.
    cdef void widen(self, const double* own, double spread, double* out) noexcept nogil
    cdef void widen_parameters(self, double* parameters) noexcept nogil


# Statistics and hyperparameters both begin with a number, a vector and a packed matrix. Take some columns' part.
cdef void gather(const double* whole, int d, const int* columns, int count, double* out) noexcept nogil


cdef inline Py_ssize_t place(Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Where a packed symmetric matrix has entry (i, j)."""
    return i * (i + 1) // 2 + j if i > j else j * (j + 1) // 2 + i
