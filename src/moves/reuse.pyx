"""The compiled part of the sweep for families without conjugacy."""

import numpy as np

from libc.math cimport INFINITY, exp
from libc.string cimport memcpy

from dpfast._core.seating cimport take_seat
from dpfast._core.state cimport State
from dpfast._core.variates cimport below, uniform


def reassign(State state not None, Py_ssize_t first, Py_ssize_t n_offers, clusters, scores, more,
             double[::1] log_likelihoods not None):
    """Draw the clusters of the rows from `first` on, by Favaro and Teh's (2013) ReUse algorithm.

    `clusters` are the occupied ones and then draws from the prior, and `scores` has a row of log likelihoods
    under them for each row to visit. `n_offers` of the draws share a new cluster's weight. One that is taken
    is replaced by the next, `more()` giving further draws and their scores when needed; the parameters of a
    cluster that dies replace an offer at random. Each row's final score is written to `log_likelihoods`.
    """
    cdef const double[:, ::1] table = clusters, logs = scores
    cdef Py_ssize_t at, slot, count, chosen, unused = state.n_clusters + n_offers, n_rows = len(scores)
    cdef double top, total, opening
    if (n_offers < 1 or not 0 <= first <= state.n_rows - n_rows or len(log_likelihoods) != state.n_rows
            or not unused <= table.shape[0] == logs.shape[1] or table.shape[1] != state.width):
        raise ValueError("the clusters and scores do not match the state")
    # Places in `table`: the offers', then the occupied clusters' by slot.
    cdef Py_ssize_t[::1] places = np.concatenate([np.arange(state.n_clusters, unused), np.arange(unused + n_rows)])
    cdef double[::1] sums = np.empty(len(places))
    for at in range(n_rows):
        if unused == table.shape[0]:
            table, logs = [np.concatenate([old, new], axis) for old, new, axis in zip((table, logs), more(), (0, 1))]
            if not unused < table.shape[0] == logs.shape[1]:
                raise ValueError("the further clusters and scores do not match")
        slot = state.slot_of[state.names[first + at]]
        count = state.n_clusters - (state.sizes[slot] == 1)
        state.sizes[slot] -= 1
        state.prior.leave(first + at, state.names[first + at], state.sizes[slot])
        if state.sizes[slot] == 0:
            places[below(state.rng, n_offers)] = places[n_offers + slot]
            places[n_offers + slot] = places[n_offers + count]
            state.close(slot)
        state.prior.row_masses(first + at, -1, &state.name_of[0], &state.sizes[0], count, count, &state.masses[0])
        opening = state.masses[count] / n_offers
        top, total = -INFINITY, 0
        for chosen in range(0 if opening > 0 else n_offers, n_offers + count):
            top = max(top, logs[at, places[chosen]])
        for chosen in range(n_offers + count):
            if opening > 0 or chosen >= n_offers:
                total += (opening if chosen < n_offers else state.masses[chosen - n_offers]) * (
                    exp(logs[at, places[chosen]] - top) if top > -INFINITY else 1)
            sums[chosen] = total
        total *= uniform(state.rng)
        chosen = 0
        while chosen < n_offers + count - 1 and sums[chosen] <= total:
            chosen += 1
        log_likelihoods[first + at] = logs[at, places[chosen]]
        slot = chosen - n_offers if chosen >= n_offers else count
        if slot == count:
            memcpy(state.cluster(slot), &table[places[chosen], 0], state.width * sizeof(double))
            places[n_offers + slot], places[chosen], unused = places[chosen], unused, unused + 1
        take_seat(state, first + at, slot)
