"""Neal's (2003) slice sampler: stepping out (his figure 3) and shrinkage (his figure 5)."""

from libc.math cimport NAN, fabs

from dpfast._core.variates cimport below, bits_of, exponential, uniform


cdef int MOST_WIDTHS = 16    # of an interval after stepping out, which bounds the work under a flat density
cdef double NARROWEST = 1e-15  # of an interval, relative to its first width: only a NaN density shrinks it so far


cdef double shrink(LogDensity log_density, void* context, double x, double level, double left, double right,
                   bitgen_t* rng) noexcept nogil:
    cdef double trial, narrowest = NARROWEST * (right - left + fabs(x))
    while right - left > narrowest:
        trial = left + uniform(rng) * (right - left)
        if log_density(trial, context) > level:
            return trial
        if trial < x:
            left = trial
        else:
            right = trial
    return x


cdef double slice_within(LogDensity log_density, void* context, double x, double left, double right,
                         bitgen_t* rng) noexcept nogil:
    cdef double level = log_density(x, context) - exponential(rng)
    return shrink(log_density, context, x, level, left, right, rng)


cdef double slice_stepping_out(LogDensity log_density, void* context, double x, double width,
                               bitgen_t* rng) noexcept nogil:
    cdef double level = log_density(x, context) - exponential(rng)
    cdef double left = x - width * uniform(rng), right = left + width
    cdef Py_ssize_t steps_left = below(rng, MOST_WIDTHS), steps_right = MOST_WIDTHS - 1 - steps_left
    while steps_left and log_density(left, context) > level:
        left -= width
        steps_left -= 1
    while steps_right and log_density(right, context) > level:
        right += width
        steps_right -= 1
    return shrink(log_density, context, x, level, left, right, rng)


cdef double call_python(double x, void* context) noexcept with gil:
    log_density, errors = <tuple>context
    try:
        return NAN if errors else log_density(x)
    except BaseException as error:
        errors.append(error)
        return NAN


def slice_step(log_density, double x, double left, double right, generator):
    """Take one step from `x` under a Python function, shrinking the interval from `left` to `right`.

    The step is exact if the interval is fixed, or has a fixed width and is placed uniformly around `x`.
    """
    errors = []
    context = (log_density, errors)
    x = slice_within(call_python, <void*>context, x, left, right, bits_of(generator))
    if errors:
        raise errors[0]
    return x
