"""A family's methods over all its rows, for clusters or parameters that stand still.

Statistics, clusters and parameters are matrices with a row for each cluster.
"""

import numpy as np

from libc.math cimport log
from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.variates cimport bits_of, uniform
from dpfast._core.vector cimport TILE, vector


cdef int[TILE] NOBODY = [-1, -1, -1, -1, -1, -1, -1, -1]


cdef int check_width(const double[:, ::1] matrix, Py_ssize_t width) except -1:
    if matrix is None or matrix.shape[1] != width or not width:
        raise ValueError("the clusters or parameters do not belong to this family")
    return 0


def expand(Family family not None, statistics):
    """Return the clusters with these statistics, under the family's present hyperparameters."""
    result = np.zeros((len(statistics), family.width))
    result[:, family.statistic_columns] = statistics
    cdef double[:, ::1] clusters = result
    cdef Py_ssize_t k
    with nogil:
        for k in range(clusters.shape[0]):
            family.refresh(&clusters[k, 0])
    return result


def log_marginals(Family family not None, const double[:, ::1] clusters):
    cdef Py_ssize_t k
    check_width(clusters, family.width)
    return np.array([family.log_marginal(&clusters[k, 0]) for k in range(clusters.shape[0])])


def draw_parameters(Family family not None, const double[:, ::1] clusters, generator):
    """Draw each cluster's parameters; with no generator, give those of the expected log likelihood."""
    check_width(clusters, family.width)
    result = np.zeros((clusters.shape[0], family.n_parameters))
    cdef double[:, ::1] parameters = result
    cdef bitgen_t* rng = NULL if generator is None else bits_of(generator)
    cdef Py_ssize_t k
    with nogil:
        for k in range(clusters.shape[0] if family.n_parameters else 0):
            if rng == NULL:
                family.expect(&clusters[k, 0], &parameters[k, 0])
            else:
                family.draw(&clusters[k, 0], rng, &parameters[k, 0])
    return result


def log_scores(Family family not None, const double[:, ::1] table, bint parameters=False):
    """Return (rows, clusters) log predictive densities or, for a table of parameters, log likelihoods."""
    check_width(table, family.n_parameters if parameters else family.width)
    cdef Py_ssize_t first = 0, k, count = table.shape[0]
    cdef int lane, lanes
    result = np.empty((family.n_rows, count))
    cdef double[:, ::1] out = result
    cdef double[::1] scores = np.zeros(count * TILE)
    with nogil:
        while first < family.n_rows and count:
            lanes = family.load_from(first)
            if parameters:
                family.log_likelihood(&table[0, 0], table.shape[1], count, &scores[0])
            else:
                family.score(&table[0, 0], table.shape[1], count, NOBODY, &scores[0])
            for lane in range(lanes):
                for k in range(count):
                    out[first + lane, k] = scores[k * TILE + lane]
            first += TILE
    return result


def assign(Family family not None, const double[:, ::1] clusters, weights, generator, double sharpness=1):
    """Draw a cluster for each row, in proportion to its weight times its predictive to the power `sharpness`."""
    check_width(clusters, family.width)
    cdef Py_ssize_t first = 0, k, count = clusters.shape[0]
    cdef int lane, lanes
    result = np.zeros(family.n_rows + TILE, np.intc)
    cdef int[::1] labels = result
    cdef double[::1] scores = np.zeros(count * TILE), masses = np.full(count, weights, float)
    cdef double[TILE] shift, uniforms
    cdef bitgen_t* rng = bits_of(generator)
    with nogil:
        while first < family.n_rows and count:
            lanes = family.load_from(first)
            family.score(&clusters[0, 0], family.width, count, NOBODY, &scores[0])
            if sharpness != 1:
                for k in range(count * TILE):
                    scores[k] *= sharpness
            for lane in range(TILE):
                uniforms[lane] = uniform(rng) if lane < lanes else 0
            vector.normalise(&scores[0], count, shift, &scores[0])
            vector.choose(&scores[0], &masses[0], count, uniforms, &labels[first])
            first += TILE
    return result[:family.n_rows]


def log_mixture(Family family not None, const double[:, ::1] clusters, weights, const int[::1] labels=None):
    """Return each row's log Σ weight × predictive, less the log of its own cluster's term if labels are given."""
    check_width(clusters, family.width)
    cdef Py_ssize_t first = 0, count = clusters.shape[0]
    if labels is not None and (len(labels) != family.n_rows or not 0 <= np.min(labels) <= np.max(labels) < count):
        raise ValueError("the labels do not match the rows and clusters")
    cdef int lane, lanes, own
    result = np.zeros(family.n_rows + TILE)
    cdef double[::1] out = result, masses = np.full(count, weights, float)
    cdef double[:, ::1] blocks = np.zeros((2, count * TILE))
    cdef double[TILE] shift, total
    with nogil:
        while first < family.n_rows and count:
            lanes = family.load_from(first)
            family.score(&clusters[0, 0], family.width, count, NOBODY, &blocks[0, 0])
            vector.normalise(&blocks[0, 0], count, shift, &blocks[1, 0])
            vector.total(&blocks[1, 0], &masses[0], count, total)
            vector.logarithm(total, 1, total)
            for lane in range(lanes):
                out[first + lane] = shift[lane] + total[lane]
                if labels is not None:
                    own = labels[first + lane]
                    out[first + lane] -= blocks[0, own * TILE + lane] + log(masses[own])
            first += TILE
    return result[:family.n_rows]
