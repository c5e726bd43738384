"""One shard's part of the parallel sweep: rows choose among clusters whose parameters were drawn.

Given those parameters and weights the rows are independent, so whole tiles are drawn at once, and only the
statistics of the rows that moved have to be passed back. A row's step is antithetic, not a fresh draw: it
pushes the statistics past the drawn parameters, so they diffuse faster where clusters overlap.
"""

import numpy as np

from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.variates cimport bits_of, uniform
from dpfast._core.vector cimport TILE, vector
from dpfast._core.visits cimport next_visits


def sweep(Family family not None, int[::1] names not None, Py_ssize_t start, Py_ssize_t end, anchored,
          const double[:, ::1] parameters not None, const double[::1] weights not None, generator,
          const unsigned char[::1] chances=None):
    """Redraw the name of each row in start..end-1 that has one of the names `anchored`, among those names.

    Returns the statistics of the rows that joined and left each of them, (2, K, width), and their net numbers.
    """
    cdef Py_ssize_t count = len(anchored), row = start
    if not (0 <= start <= end <= len(names) == family.n_rows and len(parameters) == len(weights) == count > 0
            and parameters.shape[1] == family.n_parameters > 0 and (chances is None or len(chances) == len(names))):
        raise ValueError("the rows, clusters and parameters do not match")
    changes, gains = np.zeros((2, count, family.width)), np.zeros(count, np.int64)
    places = np.full(np.max(anchored) + 1, -1, np.intc)
    places[anchored] = np.arange(count)

    cdef const int[::1] name_at = np.asarray(anchored, np.intc), place_of = places
    cdef double[:, :, ::1] moved = changes
    cdef long long[::1] net = gains
    cdef double[::1] scores = np.zeros(count * TILE)
    cdef const unsigned char* visits = NULL
    cdef bitgen_t* rng = bits_of(generator)
    cdef unsigned int name, n_names = len(places)
    cdef int[TILE] rows, chosen, own, movers
    cdef double[TILE] shift, uniforms
    cdef int lane, lanes, at, n_movers
    if chances is not None:
        visits = &chances[0]
    with nogil:
        while row < end:
            lanes = next_visits(rng, &row, end, visits, &names[0], NULL, rows)
            if not lanes:
                break
            family.load(rows, lanes)
            family.log_likelihood(&parameters[0, 0], parameters.shape[1], count, &scores[0])
            for lane in range(TILE):
                name = names[rows[lane]] if lane < lanes else n_names
                own[lane], uniforms[lane] = place_of[name] if name < n_names else -1, 1 - uniform(rng)
            vector.normalise(&scores[0], count, shift, &scores[0])
            vector.choose(&scores[0], &weights[0], count, uniforms, own, chosen)
            n_movers = 0
            for lane in range(lanes):
                movers[n_movers] = lane
                n_movers += (own[lane] >= 0) & (own[lane] != chosen[lane])
            for at in range(n_movers):
                lane = movers[at]
                names[rows[lane]] = name_at[chosen[lane]]
                family.accumulate(&moved[0, chosen[lane], 0], lane, 1)
                family.accumulate(&moved[1, own[lane], 0], lane, 1)
                net[chosen[lane]] += 1
                net[own[lane]] -= 1
    return changes, gains


def absorb(Family family not None, double[:, ::1] clusters not None, const double[:, :, ::1] changes not None):
    """Apply a shard's changes to the statistics of the anchored clusters."""
    cdef Py_ssize_t k
    if (changes.shape[0], changes.shape[1], changes.shape[2]) != (2, len(clusters), family.width) or (
            clusters.shape[1] != family.width):
        raise ValueError("the changes do not match the clusters")
    for k in range(clusters.shape[0]):
        family.merge(&clusters[k, 0], &changes[0, k, 0], 1)
        family.merge(&clusters[k, 0], &changes[1, k, 0], -1)
