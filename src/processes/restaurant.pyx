"""Row-by-row recurrences of the two-parameter Chinese restaurant, for dpfast.random."""

from libc.stdint cimport int32_t

import numpy as np


def seat(const double[:, ::1] uniforms, const double[::1] alpha, const double[::1] sigma, const double[::1] most):
    """Turn each row of `uniforms` into a partition with at most `most` clusters.

    Cluster k has weight n_k − σ = (n_k − 1) + (1 − σ): one for each member but its first, and an equal
    share for every cluster. Both parts are uniform choices, so a row is seated in constant time.
    """
    cdef Py_ssize_t count = uniforms.shape[0], n = uniforms.shape[1], draw, i, n_clusters, n_joined
    cdef double position, share
    cdef int32_t label
    if not alpha.shape[0] == sigma.shape[0] == most.shape[0] == count:
        raise ValueError("alpha, sigma and most need one entry for each row of uniforms")
    result = np.zeros((count, n), dtype=np.int32)
    cdef int32_t[:, ::1] labels = result
    cdef int32_t[::1] joined = np.empty(n, dtype=np.int32)
    with nogil:
        for draw in range(count):
            n_clusters = 1
            for i in range(1, n):
                n_joined = i - n_clusters
                position = uniforms[draw, i] * (alpha[draw] + i)
                share = (position - n_joined) / (1 - sigma[draw])
                if 0 <= position < n_joined:
                    label = joined[<Py_ssize_t>position]
                elif 0 <= share < n_clusters:
                    label = <int32_t>share
                elif n_clusters < most[draw]:
                    labels[draw, i] = n_clusters
                    n_clusters += 1
                    continue
                else:  # only by rounding
                    label = n_clusters - 1
                labels[draw, i] = joined[n_joined] = label
    return result


def advance_stirling_ratios(double[::1] ratios, double sigma, Py_ssize_t start, Py_ssize_t stop):
    """Take ratios[K] = S(n, K − 1) / S(n, K), K ≥ 1, from n = `start` to n = `stop`; at n = 1 they are zeros.

    S(n, K) sums Π_k Γ(n_k − σ) / Γ(1 − σ) over the partitions with K clusters, and
    S(n + 1, K) = (n − σK) S(n, K) + S(n, K − 1). The ratios need no logarithm and cannot overflow.
    """
    cdef Py_ssize_t size = ratios.shape[0], n
    cdef int k, top  # int converts to double in a vector register
    if start < 1 or not 2 <= size < 2**31:
        raise ValueError("start must be at least 1, and ratios must have from 2 to 2**31 - 1 entries")
    cdef double[::1] growth = np.zeros(size)
    with nogil:
        for n in range(start, stop):
            top = min(n, size - 1)
            for k in range(1, top + 1):
                growth[k] = n - sigma * k + ratios[k]
            for k in range(2, top + 1):
                ratios[k] *= growth[k - 1] / growth[k]
            if n + 1 < size:
                ratios[n + 1] = growth[n]
