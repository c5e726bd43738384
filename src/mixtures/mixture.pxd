from dpfast._core.family cimport Family


cdef object checked_indices(values, Py_ssize_t length, Py_ssize_t bound, Py_ssize_t least=*)
cdef void adopt(Family family, const double[:, ::1] hypers, Py_ssize_t row) noexcept nogil
