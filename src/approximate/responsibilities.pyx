"""The loops of variational inference: rows shared among clusters, and sums of weighted statistics."""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memcpy

from dpfast._core.family cimport Family
from dpfast._core.special cimport log_gamma
from dpfast._core.vector cimport TILE, vector


cdef double NEGLIGIBLE = 1e-4  # beside a row's largest responsibility


def share_rows(Family family not None, const double[:, ::1] parameters not None, const double[::1] log_weights not None,
               const Py_ssize_t[:, ::1] spans not None, const Py_ssize_t[:, ::1] pairs not None):
    """Take the E-step on the rows from each span's first number up to its second.

    Returns the clusters' weighted statistics, their total weights, the entropy of the responsibilities, and the
    entropy that merging each pair of clusters would lose. A negligible responsibility is set to zero before the
    others are normalised, so all of these are exact for the distribution that is used.
    """
    cdef Py_ssize_t count = parameters.shape[0], span, first, k, at
    if (not count or not family.n_parameters or parameters.shape[1] != family.n_parameters or len(log_weights) != count
            or spans.shape[1] != 2 or np.min(spans, initial=0) < 0 or np.max(spans, initial=0) > family.n_rows
            or pairs.shape[1] != 2 or np.min(pairs, initial=0) < 0 or np.max(pairs, initial=0) >= count):
        raise ValueError("the parameters, rows and pairs do not match")
    cdef double[:, ::1] clusters = np.zeros((count, family.width))
    cdef double[:, ::1] blocks = np.zeros((2, count * TILE))
    cdef double[::1] sizes = np.zeros(count), entropies = np.zeros(count), losses = np.zeros(len(pairs))
    cdef int[::1] active = np.zeros(count * TILE + 1, np.intc)
    cdef double* scores = &blocks[0, 0]
    cdef double* shares = &blocks[1, 0]
    cdef double[TILE] shift, total, log_total
    cdef int lane, lanes, place, n_active
    with nogil:
        for span in range(spans.shape[0]):
            first = spans[span, 0]
            while first < spans[span, 1]:
                lanes = min(<Py_ssize_t>family.load_from(first), spans[span, 1] - first)
                family.log_likelihood(&parameters[0, 0], family.n_parameters, count, scores)
                for k in range(count):
                    for lane in range(TILE):
                        scores[k * TILE + lane] += log_weights[k]
                vector.normalise(scores, count, shift, shares)
                n_active = 0
                for lane in range(TILE):
                    total[lane] = lane >= lanes
                for k in range(count):
                    for lane in range(lanes):
                        active[n_active] = k * TILE + lane
                        n_active += shares[k * TILE + lane] > NEGLIGIBLE
                for place in range(n_active):
                    total[active[place] % TILE] += shares[active[place]]
                vector.logarithm(total, 1, log_total)
                for lane in range(TILE):
                    total[lane], shift[lane] = 1 / total[lane], shift[lane] + log_total[lane]
                for k in range(pairs.shape[0]):
                    losses[k] += merged_entropy(shares + pairs[k, 0] * TILE, shares + pairs[k, 1] * TILE, total, lanes)
                for place in range(n_active):
                    at = active[place]
                    k, lane = at // TILE, at % TILE
                    shares[at] *= total[lane]
                    sizes[k] += shares[at]
                    entropies[k] -= shares[at] * (scores[at] - shift[lane])
                    family.accumulate(&clusters[k, 0], lane, shares[at])
                first += TILE
    parts = np.asarray(entropies)
    return np.asarray(clusters), np.asarray(sizes), parts.sum(), parts[np.asarray(pairs)].sum(axis=1) - losses


cdef inline double merged_entropy(const double* one, const double* other, const double* scale,
                                  int lanes) noexcept nogil:
    cdef double[TILE] both, logs
    cdef double entropy = 0
    cdef int lane
    for lane in range(TILE):
        both[lane] = scale[lane] * (one[lane] * (one[lane] > NEGLIGIBLE) + other[lane] * (other[lane] > NEGLIGIBLE))
        logs[lane] = both[lane] + 1e-300
    vector.logarithm(logs, 1, logs)
    for lane in range(lanes):
        entropy -= both[lane] * logs[lane]
    return entropy


def summed(Family family not None, const double[:, :, :] parts not None, weights=1.0):
    """Return the clusters whose statistics are the weighted sums over the first axis, taken in order."""
    if parts.shape[2] != family.width or (family.width > 1 and parts.size and parts.strides[2] != sizeof(double)):
        raise ValueError("the clusters do not belong to this family")
    cdef double[:, ::1] clusters = np.zeros((parts.shape[1], family.width))
    cdef double[:, ::1] factors = np.full((parts.shape[0], parts.shape[1]), weights, float)
    cdef Py_ssize_t part, k
    with nogil:
        for k in range(parts.shape[1]):
            for part in range(parts.shape[0]):
                family.merge(&clusters[k, 0], &parts[part, k, 0], factors[part, k])
            family.refresh(&clusters[k, 0])
    return np.asarray(clusters)


def partners(Family family not None, const double[:, ::1] clusters not None, const double[::1] sizes not None):
    """Return, for each cluster, the one before it that it would best merge with, and about what that would gain.

    The gain is in the log marginal density and the log likelihood of the weights. Entropy can only lessen it.
    """
    cdef Py_ssize_t k, other, count = clusters.shape[0]
    if clusters.shape[1] != family.width or len(sizes) != count:
        raise ValueError("the clusters do not belong to this family")
    cdef double[::1] both = np.zeros(family.width), alone = np.zeros(count), gains = np.full(count, -INFINITY)
    cdef Py_ssize_t[::1] best = np.zeros(count, np.intp)
    cdef double gain
    with nogil:
        for k in range(count):
            alone[k] = family.log_marginal(&clusters[k, 0]) + log_gamma(1 + sizes[k])
            for other in range(k):
                memcpy(&both[0], &clusters[other, 0], family.width * sizeof(double))
                family.merge(&both[0], &clusters[k, 0], 1)
                family.refresh(&both[0])
                gain = family.log_marginal(&both[0]) + log_gamma(1 + sizes[k] + sizes[other]) - alone[k] - alone[other]
                if gain > gains[k]:
                    best[k], gains[k] = other, gain
    return np.asarray(best), np.asarray(gains)
