"""One shard's part of the parallel sweep: rows choose among clusters whose parameters were drawn.

Given those parameters and weights the rows are independent, so whole tiles are drawn at once, and only the
statistics of the rows that moved have to be passed back. A row's step is antithetic, not a fresh draw: it
pushes the statistics past the drawn parameters, so they diffuse faster where clusters overlap.
"""

import numpy as np

from libc.math cimport M_LN2, M_LOG2E, exp, floor
from libc.stdint cimport int64_t, uint64_t
from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.variates cimport bits_of
from dpfast._core.vector cimport TILE, vector
from dpfast._core.visits cimport next_visits


cdef inline double next_uniform(uint64_t* state) noexcept nogil:
    """A step of SFC64 (Doty-Humphrey), inline: calls through the generator's capsule were a fifth of the sweep."""
    cdef uint64_t result = state[0] + state[1] + state[3]
    state[0], state[1] = state[1] ^ state[1] >> 11, state[2] + (state[2] << 3)
    state[2], state[3] = (state[2] << 24 | state[2] >> 40) + result, state[3] + 1
    return <int64_t>((result >> 11) + 1) * (1. / 9007199254740992.)


cdef inline double excess(double x) noexcept nogil:
    """The ratio of the weight that `vector.leap` gives a shifted score to its exponential: 1 to 1.0615."""
    cdef double power = max(x, -600) * M_LOG2E, fraction = power - floor(power)
    return (1 + fraction) * exp(max(x, -600) - x - fraction * M_LN2)


cdef inline bint accepts(double u, double old, double new) noexcept nogil:
    """The Metropolis test that makes a leap exact. Most uniforms pass it without an exponential."""
    return (u < 0.94 and new > -600) or u * excess(new) < excess(old)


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
    places = np.full(np.max(anchored) + 2, -1, np.intc)
    places[anchored] = np.arange(count)

    cdef const int[::1] name_at = np.asarray(anchored, np.intc), place_of = places
    cdef double[:, :, ::1] moved = changes
    cdef long long[::1] net = gains
    cdef double[::1] scores = np.zeros(count * TILE), sums = np.zeros(count * TILE)
    cdef const unsigned char* visits = NULL
    cdef bitgen_t* rng = bits_of(generator)
    cdef unsigned int beyond = len(places) - 1  # stands for every other name, and for an anchor's -1
    cdef uint64_t[4] stream
    cdef int[TILE] rows, chosen, own, movers
    cdef double[TILE] shift, uniforms
    cdef int lane, lanes, at, n_movers
    if chances is not None:
        visits = &chances[0]
    for lane in range(TILE):
        own[lane], uniforms[lane], stream[lane % 4] = -1, 0, rng.next_uint64(rng.state)
    with nogil:
        while row < end:
            lanes = next_visits(rng, &row, end, visits, &names[0], NULL, rows)
            if not lanes:
                break
            family.load(rows, lanes)  # first, so that its stores have landed before vectors read them
            for lane in range(lanes):
                own[lane] = place_of[min(<unsigned int>names[rows[lane]], beyond)]
                uniforms[lane] = next_uniform(stream)
            family.log_likelihood(&parameters[0, 0], parameters.shape[1], count, &scores[0])
            vector.leap(&scores[0], &weights[0], count, uniforms, own, shift, &sums[0], chosen)
            n_movers = 0
            for lane in range(lanes):
                movers[n_movers] = lane
                n_movers += (own[lane] >= 0) & (own[lane] != chosen[lane])
            for at in range(n_movers):
                lane = movers[at]
                if not accepts(next_uniform(stream), scores[own[lane] * TILE + lane] - shift[lane],
                               scores[chosen[lane] * TILE + lane] - shift[lane]):
                    continue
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
