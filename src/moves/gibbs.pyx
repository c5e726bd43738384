"""The collapsed Gibbs sweep (Neal 2000, algorithm 3), with lazy visits.

Rows are scored a tile at a time, then decided in turn. A row that moves changes two clusters, and the
rest of the tile is scored again against those two, so each row sees exactly the state it would have
seen alone.

Lazy visits: row i has a fixed probability p. Let sₖ = p if cluster k holds `large` rows besides i, and 1
otherwise. The row is visited with probability s of its own cluster, and then joins k with probability
proportional to wₖ sₖ, where w is the Gibbs weight. The flow wₖsₖ wₗsₗ / Σws between two clusters is symmetric,
so any p > 0 is exact, and small clusters still form and die at nearly full speed.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memmove

from dpfast._core.state cimport Move, State
from dpfast._core.variates cimport uniform
from dpfast._core.vector cimport TILE, vector
from dpfast._core.visits cimport next_visits


cdef enum:
    RESCORE = 2


@cython.final
cdef class Gibbs(Move):
    cdef unsigned char[::1] chances  # by row: see visits.pxd
    cdef unsigned char[::1] eager    # by name: 255 for a small cluster
    cdef float[::1] leaving          # by row: the estimated chance that a visit moves it
    cdef double learning_rate, opening
    cdef bint lazy, any_eager, small_only
    cdef long long large
    cdef int count
    cdef int[TILE] rows, own, scored_own, pair_own
    cdef double[TILE] own_line, shift, staying, to_large, to_small

    def __init__(self, chances=None, long long large=50):
        self.lazy = chances is not None
        self.large = large if self.lazy else 1LL << 62
        self.chances = chances if self.lazy else np.zeros(1, np.uint8)
        self.eager = np.zeros(0, np.uint8)

    def learn(self, float[::1] leaving, double rate, bint small_only=False):
        """Average the chances of leaving into `leaving`, and set the visits from them. Rate 0 ends it.

        With `small_only`, moves between large clusters are another sweep's business, and do not count.
        """
        if rate and not (self.lazy and leaving is not None and len(leaving) == len(self.chances)):
            raise ValueError("there must be one estimate for each row of a lazy sweep")
        self.leaving, self.learning_rate, self.small_only = leaving, rate, small_only

    cdef int run(self, State state) except -1 nogil:
        cdef Py_ssize_t row = 0
        cdef int lane, outcome
        if self.lazy and self.chances.shape[0] != state.n_rows:
            raise ValueError("there must be one visit probability a row")
        self.weigh_all(state)
        while row < state.n_rows and not state.stopping:
            self.count = next_visits(state.rng, &row, state.n_rows, &self.chances[0] if self.lazy else NULL,
                                     &state.names[0], &self.eager[0] if self.any_eager else NULL, self.rows)
            if self.count:
                self.score_tile(state)
            lane = 0
            while lane < self.count:
                outcome = self.visit(state, lane)
                if outcome == RESCORE:
                    self.count -= lane
                    memmove(self.rows, self.rows + lane, self.count * sizeof(int))
                    self.score_tile(state)
                    lane = 0
                elif outcome:
                    # Slots, or who is visited, have changed: drop the rest of the tile and choose again.
                    row = self.rows[lane] + 1
                    self.weigh_all(state)
                    break
                else:
                    lane += 1
        return 0

    cdef int weigh_all(self, State state) except -1 nogil:
        cdef Py_ssize_t slot
        if self.eager.shape[0] < state.capacity:
            with gil:
                self.eager = np.zeros(state.capacity, np.uint8)
        self.opening, self.any_eager = state.opening(state.n_clusters), False
        for slot in range(state.n_clusters):
            self.weigh(state, slot)
            self.any_eager |= state.sizes[slot] <= self.large
        return 0

    cdef inline void weigh(self, State state, Py_ssize_t slot) noexcept nogil:
        """Keep a cluster's prior mass in one of two arrays, the large clusters' or the small ones'."""
        cdef long long size = state.sizes[slot]
        state.masses[slot] = size - state.sigma if size >= self.large else 0
        state.masses[state.capacity + slot] = 0 if size >= self.large else size - state.sigma
        self.eager[state.name_of[slot]] = 255 if size <= self.large else 0

    cdef inline void score_tile(self, State state) noexcept nogil:
        cdef double* scores = &state.scores[0]
        cdef double* weights = &state.weights[0]
        cdef int lane, slot
        state.family.load(self.rows, self.count)
        for lane in range(self.count):
            slot = self.own[lane] = state.slot_of[state.names[self.rows[lane]]]
            self.own_line[lane] = slot
            self.scored_own[lane] = slot if state.sizes[slot] > 1 else -1
        for lane in range(self.count, TILE):
            self.scored_own[lane] = -1
        state.family.score(&state.table[0, 0], state.width, state.n_clusters + 1, self.scored_own, scores)
        for lane in range(self.count):
            if self.scored_own[lane] < 0:
                scores[self.own[lane] * TILE + lane] = -INFINITY
        vector.normalise(scores, state.n_clusters + 1, self.shift, weights)
        for lane in range(self.count):
            self.staying[lane] = weights[self.own[lane] * TILE + lane]
            weights[self.own[lane] * TILE + lane] = 0
        self.sum_weights(state)

    cdef inline void rescore(self, State state, int left, int joined) noexcept nogil:
        cdef int low = min(left, joined), high = max(left, joined)
        state.family.score(&state.table[low, 0], (high - low) * state.width, 2, self.pair_own, &state.scores[0])
        vector.reweigh(&state.scores[0], self.own_line, low, high, self.shift, &state.weights[0], self.staying)
        self.sum_weights(state)

    cdef inline void sum_weights(self, State state) noexcept nogil:
        vector.total(&state.weights[0], &state.masses[state.capacity], state.n_clusters, self.to_small)
        if self.lazy:
            vector.total(&state.weights[0], &state.masses[0], state.n_clusters, self.to_large)

    cdef inline int visit(self, State state, int lane) except -1 nogil:
        """Draw a row's cluster. Return false, true if the rest of the tile has to be dropped, or RESCORE."""
        cdef double target = uniform(state.rng)
        cdef int row = self.rows[lane], own = self.own[lane]
        cdef Py_ssize_t slot, chosen, count = state.n_clusters
        cdef long long others = state.sizes[own] - 1
        cdef const double* weights = &state.weights[lane]
        cdef const double* masses = &state.masses[0]
        cdef bint sound
        cdef double chance = (self.chances[row] + 1) * (1. / 256) if self.lazy else 1
        cdef double opens = (self.opening if others else state.opening(count - 1)) * weights[count * TILE]
        cdef double stays = (others - state.sigma) * self.staying[lane] if others else opens
        cdef double leaves = self.to_small[lane] + (opens if others else 0)
        if self.learning_rate and self.small_only and others >= self.large:
            self.observe(row, chance, leaves, stays + self.to_large[lane])
        elif self.learning_rate:
            self.observe(row, chance, leaves + self.to_large[lane], stays)
        leaves += chance * self.to_large[lane]
        stays *= chance if others >= self.large else 1
        if lane and not 1e-100 < stays + leaves < 1e100:  # moves have left the shift far from this row's scores
            return RESCORE
        self.scored_own[lane] = -1  # its cluster may soon be down to this row alone
        target = target * (stays + leaves) - stays
        if not target >= 0:
            return False
        # The row is leaving: its old cluster can be updated while the new one is still being chosen.
        sound = not others or state.family.shift(&state.table[own, 0], lane, -1)
        chosen = 0
        for slot in range(count):  # counting, where stopping early would be a second unpredictable branch
            target -= (chance * masses[slot] + masses[state.capacity + slot]) * weights[slot * TILE]
            chosen += target >= 0
        if chosen == count and not (others and opens > 0):  # only by rounding
            state.recount()
            return True
        return self.move(state, lane, own, chosen, sound)

    cdef inline int move(self, State state, int lane, int own, int chosen, bint sound) except -1 nogil:
        cdef int later
        cdef long long left = state.sizes[own] - 1, joined = state.sizes[chosen] + 1
        for later in range(TILE):
            self.pair_own[later] = (2 - 2 * (self.scored_own[later] == min(own, chosen))
                                    - (self.scored_own[later] == max(own, chosen)))
        state.names[self.rows[lane]] = state.name_of[chosen]
        state.sizes[own], state.sizes[chosen] = left, joined
        state.drifted[own] = state.drifted[chosen] = True
        state.family.shift(&state.table[chosen, 0], lane, 1)
        if not left:
            state.close(own)
        if joined == 1:
            state.open()
        if not sound:
            state.recount()
        if not sound or left == 0 or joined == 1 or left == self.large or joined - 1 == self.large:
            return True
        if left == 1 or joined == 2:  # a row still to come may have become a singleton, or ceased to be one
            for later in range(lane + 1, self.count):
                if self.own[later] == (own if left == 1 else -1) or self.own[later] == (chosen if joined == 2 else -1):
                    return True
        self.weigh(state, own)
        self.weigh(state, chosen)
        if lane + 1 < self.count:
            self.rescore(state, own, chosen)
        return False

    cdef inline void observe(self, int row, double chance, double leaves, double stays) noexcept nogil:
        # A row's visits cost time in proportion to p, and delay its moves in proportion to 1/p: so p ∝ √leaving.
        # Where the row sits in an unlikely cluster, its chance of staying says as much about the flow.
        cdef double share = min(leaves, stays) / (leaves + stays + 1e-300)
        self.leaving[row] += min(1, self.learning_rate / chance) * (share - self.leaving[row])
        self.chances[row] = <unsigned char>(255 * sqrt(self.leaving[row]))
