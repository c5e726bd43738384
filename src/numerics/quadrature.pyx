"""The trapezoidal rule, on nodes that lie evenly around the mode and spread out in the tails.

For an analytic integrand the rule's error falls exponentially with the spacing. Node k lies at
mode + spacing * EVEN_NODES * sinh(k / EVEN_NODES), so a slow exponential tail takes few of them.
"""

from libc.math cimport exp, fabs, log, sqrt


cdef double EVEN_NODES = 8     # on each side, after which the spacing starts to grow
cdef double SPACING = 0.9      # in standard deviations, for an error of 1e-10 under a normal curve
cdef double LEAST_CURVATURE = 5  # the spacing that this gives resolves the shoulder of a logistic curve
cdef double NEGLIGIBLE = 1e-9  # of the sum, for a node to be the last on its side
cdef int MOST_STEPS = 500      # towards the mode, of up to a unit each: the range of a double's logarithm
cdef int MOST_NODES = 2000     # on each side, which reaches 1e108 spacings


cdef double log_integral(LogDensity log_density, void* context, double start, double curvature) noexcept nogil:
    cdef double mode = start, spacing = SPACING / sqrt(curvature + LEAST_CURVATURE)
    cdef double peak = 0, left, right, step, before, growth, term, total = 1
    cdef int side, _
    for _ in range(MOST_STEPS):  # damped Newton steps, on a parabola through three nodes
        peak = log_density(mode, context)
        left, right = log_density(mode - spacing, context), log_density(mode + spacing, context)
        curvature = max((2 * peak - left - right) / (spacing * spacing), 0)
        step = (right - left) / (2 * spacing * (curvature + 1))
        before, spacing = spacing, SPACING / sqrt(curvature + LEAST_CURVATURE)
        if not (fabs(step) > spacing or spacing < 0.5 * before):
            break
        mode += min(max(step, -1), 1)
    step = exp(1 / EVEN_NODES)
    for side in range(-1, 2, 2):
        growth = 1
        for _ in range(MOST_NODES):
            growth *= step
            term = exp(log_density(mode + side * spacing * EVEN_NODES * 0.5 * (growth - 1 / growth), context) - peak)
            term *= 0.5 * (growth + 1 / growth)
            total += term
            if not term > NEGLIGIBLE * total:
                break
    return peak + log(spacing * total)
