"""The compiled part of the sweep for families without conjugacy."""

import numpy as np

from libc.math cimport INFINITY, exp
from libc.string cimport memset

from dpfast._core.family cimport Family
from dpfast._core.seating cimport take_seat
from dpfast._core.state cimport State
from dpfast._core.variates cimport below, uniform
from dpfast._core.vector cimport TILE


cdef int[TILE] NOBODY = [-1, -1, -1, -1, -1, -1, -1, -1]


def reassign(State state not None, Py_ssize_t first, Py_ssize_t n_offers, clusters, scores, more,
             double[::1] log_likelihoods not None, tuple collapsed not None):
    """Draw the clusters of the rows from `first` on, by Favaro and Teh's (2013) ReUse algorithm.

    `clusters` are the parameters of the occupied ones and then draws from the prior, and `scores` has a row of log
    likelihoods under them for each row to visit. `n_offers` of the draws share a new cluster's weight. One that is
    taken is replaced by the next, `more()` giving further draws and their scores when needed; the parameters of a
    cluster that dies replace an offer at random. Each row's final score is written to `log_likelihoods`.

    `collapsed` pairs the kernel of each conjugate block with its offset in a cluster. Their parameters and the row's
    missing values stay integrated out, and those values are drawn once the row has its cluster.
    """
    cdef const double[:, ::1] table = clusters, logs = scores
    cdef const Py_ssize_t[::1] columns = np.array(state.family.parameter_columns, np.intp)
    cdef Py_ssize_t at, slot, count, chosen, column, unused = state.n_clusters + n_offers, n_rows = len(scores)
    cdef int row
    cdef double top, total, opening
    if (n_offers < 1 or not 0 <= first <= state.n_rows - n_rows or len(log_likelihoods) != state.n_rows
            or not unused <= table.shape[0] == logs.shape[1] or table.shape[1] != columns.shape[0]
            or not all([0 <= offset <= state.width - block.width for block, offset in collapsed])):
        raise ValueError("the clusters and scores do not match the state")
    # Places in `table`: the offers', then the occupied clusters' by slot.
    cdef Py_ssize_t[::1] places = np.concatenate([np.arange(state.n_clusters, unused), np.arange(unused + n_rows)])
    cdef double[::1] sums = np.empty(len(places)), predictives = np.zeros(len(places))
    cdef const unsigned char[::1] has_holes = incomplete(state.family, first, n_rows)
    for at in range(n_rows):
        if unused == table.shape[0]:
            table, logs = [np.concatenate([old, new], axis) for old, new, axis in zip((table, logs), more(), (0, 1))]
            if not unused < table.shape[0] == logs.shape[1]:
                raise ValueError("the further clusters and scores do not match")
        row = first + at
        slot = state.slot_of[state.names[row]]
        count = state.n_clusters - (state.sizes[slot] == 1)
        state.sizes[slot] -= 1
        state.prior.leave(row, state.names[row], state.sizes[slot])
        if state.sizes[slot] == 0:
            places[below(state.rng, n_offers)] = places[n_offers + slot]
            places[n_offers + slot] = places[n_offers + count]
            state.close(slot)
        elif collapsed:
            remove_row(state, row, slot)
        if collapsed:
            if has_holes[at]:
                state.family.forget(row)
            predict(state, row, collapsed, &predictives[0])

        state.prior.row_masses(row, -1, &state.name_of[0], &state.sizes[0], count, count, &state.masses[0])
        opening = state.masses[count] / n_offers
        top, total = -INFINITY, 0
        for chosen in range(0 if opening > 0 else n_offers, n_offers + count):
            sums[chosen] = logs[at, places[chosen]] + predictives[chosen - n_offers if chosen >= n_offers else count]
            top = max(top, sums[chosen])
        for chosen in range(n_offers + count):
            if opening > 0 or chosen >= n_offers:
                total += (opening if chosen < n_offers else state.masses[chosen - n_offers]) * (
                    exp(sums[chosen] - top) if top > -INFINITY else 1)
            sums[chosen] = total
        total *= uniform(state.rng)
        chosen = 0
        while chosen < n_offers + count - 1 and sums[chosen] <= total:
            chosen += 1

        log_likelihoods[row] = logs[at, places[chosen]]
        slot = chosen - n_offers if chosen >= n_offers else count
        if slot == count:
            for column in range(columns.shape[0]):
                state.cluster(slot)[columns[column]] = table[places[chosen], column]
            places[n_offers + slot], places[chosen], unused = places[chosen], unused, unused + 1
        if collapsed:
            if has_holes[at]:
                state.family.impute(row, state.cluster(slot), state.rng)
                state.family.load(&row, 1)
            state.family.shift(state.cluster(slot), 0, 1)
        take_seat(state, row, slot)


cdef object incomplete(Family family, Py_ssize_t first, Py_ssize_t count):
    """Flag those of `count` rows from `first` on that have values which the chain imputes."""
    start, end = family.incomplete_rows.searchsorted([first, first + count])
    flags = np.zeros(count, np.uint8)
    flags[family.incomplete_rows[start:end] - first] = True
    return flags


cdef int remove_row(State state, int row, Py_ssize_t slot) except -1:
    """Take a row out of the statistics of a cluster that has others."""
    state.family.load(&row, 1)
    if not state.family.shift(state.cluster(slot), 0, -1):
        state.names[row] = state.name_of[state.n_clusters]  # rebuilt into the empty slot, which is then cleared
        state.rebuild()
    return 0


cdef int predict(State state, int row, tuple collapsed, double* out) except -1:
    """Write the row's log predictive density in the conjugate blocks, for each cluster and then the empty one."""
    cdef Family block
    cdef Py_ssize_t offset, slot, count = state.n_clusters + 1
    memset(out, 0, count * sizeof(double))
    state.family.load(&row, 1)
    for block, offset in collapsed:
        block.score(state.cluster(0) + offset, state.width, count, NOBODY, &state.scores[0])
        for slot in range(count):
            out[slot] += state.scores[slot * TILE]
    return 0
