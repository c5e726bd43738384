"""Quantiles of mixtures of normal distributions."""

import numpy as np

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, fabs, sqrt


def lower_quantiles(const double[:, :] weights not None, const double[:, ::1] means not None,
                    const double[:, ::1] deviations not None, double tail):
    """Return the point below which each row's mixture has mass `tail`, to a millionth of that mass."""
    cdef Py_ssize_t i, k, count = means.shape[1]
    if not (len(weights) == len(means) == len(deviations) and weights.shape[1] == deviations.shape[1] == count):
        raise ValueError("the weights, means and deviations differ in shape")
    result = np.empty(len(means))
    cdef double[::1] out = result
    cdef double low, high, x, z, mass, slope, center, spread
    with nogil:
        for i in range(means.shape[0]):
            low, high, center, spread = INFINITY, -INFINITY, 0, 0
            for k in range(count):
                low, high = min(low, means[i, k] - 8 * deviations[i, k]), max(high, means[i, k])
                center += weights[i, k] * means[i, k]
            for k in range(count):
                spread += weights[i, k] * (fabs(means[i, k] - center) + 2 * deviations[i, k])
            x = min(max(center - spread, low), high)
            # Newton's steps, or a halving of the bracket where they would leave it. One atom from a vague prior can
            # make the bracket as wide as the doubles.
            for _ in range(2200):
                mass = slope = 0
                for k in range(count):
                    z = (x - means[i, k]) / deviations[i, k]
                    if z > 7:
                        mass += weights[i, k]
                    elif z > -7:
                        mass += weights[i, k] * 0.5 * erfc(-M_SQRT1_2 * z)
                        slope += weights[i, k] * exp(-0.5 * z * z) / deviations[i, k]
                if fabs(mass - tail) < 1e-6 * tail:
                    break
                if mass < tail:
                    low = x
                else:
                    high = x
                x -= (mass - tail) * sqrt(2 * M_PI) / slope
                if not low < x < high:
                    x = 0.5 * (low + high)
                    if not low < x < high:
                        break
            out[i] = x
    return result
