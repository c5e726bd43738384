"""Sums over the rows' chances of belonging to each component. Most of those chances are nil, and are skipped."""

import numpy as np

from libc.math cimport exp, log

cdef double LOG_NEGLIGIBLE = -12  # a chance this far below a row's best is taken as zero


def chances(const double[:, ::1] log_scores not None):
    """Exponentiate each row of finite scores, and scale it to sum to 1. Return those and the log of each sum."""
    cdef Py_ssize_t i, k, count = log_scores.shape[1]
    result, log_totals = np.zeros((log_scores.shape[0], count)), np.zeros(log_scores.shape[0])
    cdef double[:, ::1] out = result
    cdef double[::1] log_total = log_totals
    cdef double best, total
    with nogil:
        for i in range(log_scores.shape[0] if count else 0):
            best, total = log_scores[i, 0], 0
            for k in range(count):
                best = max(best, log_scores[i, k])
            for k in range(count):
                if log_scores[i, k] - best > LOG_NEGLIGIBLE:
                    out[i, k] = exp(log_scores[i, k] - best)
                    total += out[i, k]
            log_total[i], total = best + log(total), 1 / total
            for k in range(count):
                out[i, k] *= total
    return result, log_totals


def products(const double[:, ::1] values not None, const double[::1] weights not None):
    """Return the sum over rows of weight × v v', in time that grows with the entries of v that are not zero."""
    if len(weights) != values.shape[0]:
        raise ValueError("the weights do not match the rows")
    cdef Py_ssize_t i, j, k, n_present, count = values.shape[1]
    result = np.zeros((count, count))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t[::1] present = np.empty(count + 1, np.intp)
    cdef double factor
    with nogil:
        for i in range(values.shape[0]):
            n_present = 0
            for k in range(count):
                present[n_present] = k
                n_present += values[i, k] != 0
            for j in range(n_present):
                factor = weights[i] * values[i, present[j]]
                for k in range(n_present):
                    out[present[j], present[k]] += factor * values[i, present[k]]
    return result


def totals(const double[:, ::1] values not None, const double[::1] weights not None,
           const Py_ssize_t[:, ::1] labels not None, Py_ssize_t n_clusters):
    """Return, for each cluster, the sum of weight × values over its rows. Each line of `labels` labels every row."""
    if not values.shape[0] == len(weights) == labels.shape[1]:
        raise ValueError("the weights and labels do not match the rows")
    cdef Py_ssize_t i, k, line, cluster
    cdef double term
    result = np.zeros((n_clusters, values.shape[1]))
    cdef double[:, ::1] out = result
    for i in range(values.shape[0]):
        for k in range(values.shape[1]):
            if values[i, k] != 0:
                term = weights[i] * values[i, k]
                for line in range(labels.shape[0]):
                    cluster = labels[line, i]
                    if not 0 <= cluster < n_clusters:
                        raise ValueError("a label is out of range")
                    out[cluster, k] += term
    return result


def nearest_profiles(const double[:, ::1] profiles not None, confused):
    """Match sets of rows to components, given each set's mean chances and the components' `products` of chances.

    A component's own rows have mean chances too, and the nearest of those wins. The largest chance would not do:
    most of a component's rows may be likelier under another that overlaps it, or be blank.
    """
    cdef Py_ssize_t i, j, k, count = profiles.shape[1]
    if not count or confused.shape != (count, count):
        raise ValueError("the profiles do not match the components")
    means = np.ascontiguousarray(confused / confused.sum(axis=0).clip(np.finfo(float).tiny))
    cdef const double[:, ::1] own = means  # a column for each component
    cdef const double[::1] lengths = np.einsum("jk,jk->k", means, means)
    cdef double[::1] distances = np.empty(count)  # squared, less the profile's own squared length
    result = np.zeros(profiles.shape[0], np.intp)
    cdef Py_ssize_t[::1] nearest = result
    with nogil:
        for i in range(profiles.shape[0]):
            for k in range(count):
                distances[k] = lengths[k]
            for j in range(count):
                for k in range(count if profiles[i, j] != 0 else 0):
                    distances[k] -= 2 * profiles[i, j] * own[j, k]
            for k in range(count):
                if distances[k] < distances[nearest[i]]:
                    nearest[i] = k
    return result
