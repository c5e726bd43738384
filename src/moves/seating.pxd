# Taking one row out of its cluster, and seating it again: for every move that handles rows one at a time.

from libc.math cimport log

from dpfast._core.state cimport State
from dpfast._core.variates cimport uniform
from dpfast._core.vector cimport TILE, vector


cdef inline Py_ssize_t leave_seat(State state, int row) noexcept nogil:
    """Take a row out of its cluster, and return the slot to which it would go back: the empty one if it was alone."""
    cdef Py_ssize_t slot = state.slot_of[state.names[row]]
    state.family.load(&row, 1)
    state.sizes[slot] -= 1
    state.drifted[slot] = True
    state.prior.leave(row, state.names[row], state.sizes[slot])
    if not state.sizes[slot]:
        state.close(slot)
        return state.n_clusters
    if not state.family.shift(state.cluster(slot), 0, -1):
        state.names[row] = state.name_of[state.n_clusters]  # rebuilt into the empty slot, which is then cleared
        state.recount()
    return slot


cdef inline double weigh_seats(State state, int row) noexcept nogil:
    """Weigh each cluster, and a new one, for the row as the family reads it. Return the log of the weights' sum."""
    cdef int[TILE] nobody = [-1, -1, -1, -1, -1, -1, -1, -1]
    cdef double[TILE] peak, total
    cdef Py_ssize_t count = state.n_clusters
    state.prior.row_masses(row, -1, &state.name_of[0], &state.sizes[0], count, count, &state.masses[0])
    count += state.masses[count] > 0
    state.family.load(&row, 1)
    state.family.score(state.cluster(0), state.width, count, nobody, &state.scores[0])
    vector.normalise(&state.scores[0], count, peak, &state.weights[0])
    vector.total(&state.weights[0], &state.masses[0], count, total)
    return peak[0] + log(total[0])


cdef inline int draw_seat(State state) noexcept nogil:
    """After `weigh_seats`, draw a slot."""
    cdef int[TILE] chosen
    cdef double[TILE] uniforms = [uniform(state.rng), 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t count = state.n_clusters + (state.masses[state.n_clusters] > 0)
    vector.choose(&state.weights[0], &state.masses[0], count, uniforms, chosen)
    return chosen[0]


cdef inline int take_seat(State state, int row, int slot) except -1 nogil:
    """Give a row its label, once its values are in that cluster's statistics. The empty slot opens a cluster."""
    state.names[row] = state.name_of[slot]
    state.sizes[slot] += 1
    state.drifted[slot] = True
    if slot == state.n_clusters:
        state.open()
    state.prior.join(row, state.names[row], state.sizes[slot], state.n_clusters, state.rng)
    return 0
