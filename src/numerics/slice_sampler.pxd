# Neal's (2003) slice sampler, on one variable. A log density may be off by a constant, and is -inf outside its support.

from numpy.random cimport bitgen_t

ctypedef double (*LogDensity)(double x, void* context) noexcept nogil

# A step from x within the interval from `left` to `right`, which must hold x and must not depend on it.
cdef double slice_within(LogDensity log_density, void* context, double x, double left, double right,
                         bitgen_t* rng) noexcept nogil
# A step from x, in an interval that is found by stepping out by `width`.
cdef double slice_stepping_out(LogDensity log_density, void* context, double x, double width,
                               bitgen_t* rng) noexcept nogil
