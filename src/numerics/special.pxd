# Scalar special functions. The C library's lgamma is several times slower, and writes to a global.

from libc.math cimport log, log1p


cdef inline double log_near_one(double x) noexcept nogil:
    """log x, sooner where x is within about an eighth of 1."""
    cdef double f = (x - 1) / (x + 1), s = f * f, s2 = s * s
    if not s < 0.004:
        return log(x)
    return f * (2 + s * (2. / 3) + s2 * (2. / 5 + s * (2. / 7) + s2 * (2. / 9 + s * (2. / 11))))


cdef inline double stirling_tail(double x) noexcept nogil:
    """log Γ(x) less its leading terms, to 1e-15 for x >= 12."""
    cdef double r = 1 / x, s = r * r
    return r * (1. / 12 - s * (1. / 360 - s * (1. / 1260 - s * (1. / 1680 - s * (1. / 1188 - s * 691. / 360360)))))


cdef inline double log_gamma(double x) noexcept nogil:
    """log Γ(x) for x > 0."""
    cdef double product = 1, result
    while 0 < x < 12:
        product *= x
        x += 1
    result = (x - 0.5) * log(x) - x + 0.9189385332046727 + stirling_tail(x)
    return result if product == 1 else result - log(product)


cdef inline double log_rising(double x, double steps) noexcept nogil:
    """log Γ(x + steps) - log Γ(x) for steps >= 0, without cancellation at large x."""
    if x < 12:
        return log_gamma(x + steps) - log_gamma(x)
    return (x - 0.5) * log1p(steps / x) + steps * (log(x + steps) - 1) + stirling_tail(x + steps) - stirling_tail(x)


cdef inline double digamma(double x) noexcept nogil:
    """The derivative of log Γ, for x > 0."""
    cdef double result = 0, s
    while 0 < x < 12:
        result -= 1 / x
        x += 1
    s = 1 / (x * x)
    return result + log(x) - 0.5 / x - s * (1. / 12 - s * (1. / 120 - s * (1. / 252 - s * (1. / 240 - s / 132))))
