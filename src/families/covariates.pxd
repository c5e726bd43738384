# The normal law of a row's missing covariates, given its observed ones.

from numpy.random cimport bitgen_t


cdef class Covariates:
    cdef const double[::1] mean
    cdef const double[:, ::1] precision
    cdef int n_holes
    cdef int[::1] holes          # the missing covariates, in ascending order
    cdef unsigned char[::1] is_hole
    cdef double[::1] factor      # of the holes' block of the precision, whose inverse is their covariance S
    cdef double[::1] part, scratch

    # Take the holes that `is_hole` marks. The methods below speak of those, and their vectors have an entry for
    # every covariate, `step` apart. They write only the holes' entries.
    cdef void select(self, const unsigned char* is_hole) noexcept nogil
    # Write their mean, given the other entries.
    cdef void fill(self, double* values, Py_ssize_t step) noexcept nogil
    # Return b'Sb.
    cdef double variance(self, const double* b) noexcept nogil
    # Add weight Sb.
    cdef void add_covariance(self, double* values, double weight, const double* b) noexcept nogil
    # Turn deviations from the mean into independent standard normals, and back, in place.
    cdef void whiten(self, double* values) noexcept nogil
    cdef void colour(self, double* values, Py_ssize_t step) noexcept nogil
    # Write a draw, given the other entries.
    cdef void draw(self, double* values, bitgen_t* rng) noexcept nogil
