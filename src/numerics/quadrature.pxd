# Integrals over the real line of a smooth function with one mode.

from dpfast._core.slice_sampler cimport LogDensity

# The log integral of exp(log_density), to about 1e-6. `start` is a guess at the mode, and `curvature` one at minus
# the second derivative there. The variable is a logarithm or a logit, so that no feature is much under a unit wide
# unless the mode is as narrow.
cdef double log_integral(LogDensity log_density, void* context, double start, double curvature) noexcept nogil
