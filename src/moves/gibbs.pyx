"""The collapsed Gibbs sweep (Neal 2000, algorithm 3), with lazy visits.

Rows are scored a tile at a time, then decided in turn. A row that moves changes two clusters, and the
rest of the tile is scored again against those two, so each row sees exactly the state it would have
seen alone.

Lazy visits: row i has a fixed probability p. Let sₖ = p if cluster k holds `large` rows besides i, and 1
otherwise. The row is visited with probability s of its own cluster, and then joins k with probability
proportional to wₖ sₖ, where w is the Gibbs weight. The flow wₖsₖ wₗsₗ / Σws between two clusters is symmetric,
so any p > 0 is exact, and small clusters still form and die at nearly full speed.

A tile's visits are drawn ahead, and drawn again when a move changes who must be visited. Whether they are drawn
again must depend on that move alone. If it depended on which later rows the tile holds, the visits that are kept
would no longer have their probabilities, and the sweep would be biased.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memmove

from dpfast._core.partition_prior cimport mass
from dpfast._core.variates cimport uniform
from dpfast._core.vector cimport vector
from dpfast._core.visits cimport next_visits


cdef enum:  # what follows a visit
    GO_ON
    SCORE_AGAIN   # this row and the rest of the tile
    SCORE_REST    # the rest of the tile, since slots or singletons have changed
    CHOOSE_AGAIN  # the rest of the tile's visits, since a cluster has crossed the size `large`


@cython.final
cdef class GibbsSweep(Move):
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
        if self.lazy and self.chances.shape[0] != state.n_rows:
            raise ValueError("there must be one visit probability a row")
        self.present = NULL
        self.weigh_all(state, 0)
        while row < state.n_rows and not state.stopping:
            self.count = next_visits(state.rng, &row, state.n_rows, &self.chances[0] if self.lazy else NULL,
                                     &state.names[0], &self.eager[0] if self.any_eager else NULL, self.rows)
            row = self.visit_tile(state) or row
        return 0

    cdef int visit_rows(self, State state, const int* rows, int count, int* present) except -1 nogil:
        memcpy(self.rows, rows, count * sizeof(int))
        self.count, self.present = count, present
        return self.visit_tile(state)

    cdef int visit_tile(self, State state) except -1 nogil:
        """Return 0, or the row from which the visits have to be drawn again."""
        cdef int lane, outcome
        while self.count:
            self.score_tile(state)
            lane, outcome = 0, GO_ON
            while lane < self.count and outcome == GO_ON:
                outcome = self.visit(state, lane)
                lane += outcome != SCORE_AGAIN
            self.visits += lane
            if outcome == CHOOSE_AGAIN:
                return self.rows[lane - 1] + 1
            self.count -= lane
            if self.count:
                memmove(self.rows, self.rows + lane, self.count * sizeof(int))
        return 0

    cdef int weigh_all(self, State state, Py_ssize_t first) except -1 nogil:
        cdef Py_ssize_t slot
        if self.eager.shape[0] < state.capacity:
            with gil:
                self.eager = np.zeros(state.capacity, np.uint8)
        self.first, self.opening, self.any_eager = first, state.prior.opening(state.n_clusters), False
        for slot in range(state.n_clusters - first):
            self.weigh(state, slot)
            self.any_eager |= state.sizes[first + slot] <= self.large
        return 0

    cdef inline void weigh(self, State state, Py_ssize_t slot) noexcept nogil:
        """Keep a cluster's prior mass in one of two arrays, the large clusters' or the small ones'."""
        cdef long long size = state.sizes[self.first + slot]
        state.masses[slot] = mass(state.prior, size) if size >= self.large else 0
        state.masses[state.capacity + slot] = 0 if size >= self.large else mass(state.prior, size)
        self.eager[state.name_of[self.first + slot]] = 255 if size <= self.large else 0

    cdef inline void score_tile(self, State state) noexcept nogil:
        cdef double* scores = &state.scores[0]
        cdef double* weights = &state.weights[0]
        cdef Py_ssize_t choices = state.n_clusters - self.first + 1
        cdef int lane, slot
        state.family.load(self.rows, self.count)
        for lane in range(self.count):
            slot = state.slot_of[state.names[self.rows[lane]]]
            self.own_line[lane] = self.own[lane] = slot - self.first
            self.scored_own[lane] = self.own[lane] if state.sizes[slot] > 1 else -1
        for lane in range(self.count, TILE):
            self.scored_own[lane] = -1
        state.family.score(&state.table[self.first, 0], state.width, choices, self.scored_own, scores)
        self.scored += TILE * choices
        for lane in range(self.count):
            if self.scored_own[lane] < 0:
                scores[self.own[lane] * TILE + lane] = -INFINITY
        vector.normalise(scores, choices, self.peak, weights)
        for lane in range(self.count):
            self.staying[lane] = weights[self.own[lane] * TILE + lane]
            weights[self.own[lane] * TILE + lane] = 0
        self.sum_weights(state)

    cdef inline void rescore(self, State state, int left, int joined) noexcept nogil:
        cdef int low = min(left, joined), high = max(left, joined)
        state.family.score(&state.table[self.first + low, 0], (high - low) * state.width, 2, self.pair_own,
                           &state.scores[0])
        vector.reweigh(&state.scores[0], self.own_line, low, high, self.peak, &state.weights[0], self.staying)
        self.sum_weights(state)

    cdef inline void sum_weights(self, State state) noexcept nogil:
        cdef Py_ssize_t count = state.n_clusters - self.first
        vector.total(&state.weights[0], &state.masses[state.capacity], count, self.to_small)
        if self.lazy:
            vector.total(&state.weights[0], &state.masses[0], count, self.to_large)

    cdef void weigh_for_row(self, State state, int lane, double* staying, double* opening) noexcept nogil:
        """Under a prior that differs by row, replace the masses and their sums by this lane's own."""
        cdef Py_ssize_t slot, count = state.n_clusters - self.first
        cdef int row = self.rows[lane], own = self.own[lane]
        cdef const long long* sizes = &state.sizes[self.first]
        cdef const double* weights = &state.weights[lane]
        cdef double* large = &state.masses[0]
        cdef double* small = large + state.capacity
        cdef double to_large = 0, to_small = 0
        state.prior.row_masses(row, state.names[row], &state.name_of[self.first], sizes, count,
                               state.n_clusters - (sizes[own] == 1), small)
        staying[0], opening[0] = small[own], small[count]
        for slot in range(count):
            large[slot] = small[slot] * (sizes[slot] >= self.large)
            small[slot] -= large[slot]
            to_large += large[slot] * weights[slot * TILE]
            to_small += small[slot] * weights[slot * TILE]
        self.to_large[lane], self.to_small[lane] = to_large, to_small

    cdef inline int visit(self, State state, int lane) except -1 nogil:
        """Draw a row's cluster, and say what follows."""
        cdef double target = uniform(state.rng)
        cdef int row = self.rows[lane], own = self.own[lane]
        cdef Py_ssize_t slot, chosen, count = state.n_clusters - self.first
        cdef long long others = state.sizes[self.first + own] - 1
        cdef const double* weights = &state.weights[lane]
        cdef const double* masses = &state.masses[0]
        cdef bint is_accurate
        cdef double chance = (self.chances[row] + 1) * (1. / 256) if self.lazy else 1
        cdef double own_mass = mass(state.prior, others), new_mass = self.opening, opens, stays, leaves
        if self.present != NULL and others and self.present[state.names[row]] == 1:
            self.scored_own[lane] = -1
            return GO_ON
        if state.prior.by_row:
            self.weigh_for_row(state, lane, &own_mass, &new_mass)
        elif not others:
            new_mass = state.prior.opening(state.n_clusters - 1)
        # A row that is alone stays by opening its cluster again.
        opens = new_mass * weights[count * TILE]
        stays = own_mass * self.staying[lane] if others else opens
        leaves = self.to_small[lane] + (opens if others else 0)
        if self.learning_rate and self.small_only and others >= self.large:
            self.observe(row, chance, leaves, stays + self.to_large[lane])
        elif self.learning_rate:
            self.observe(row, chance, leaves + self.to_large[lane], stays)
        leaves += chance * self.to_large[lane]
        stays *= chance if others >= self.large else 1
        if lane and not 1e-100 < stays + leaves < 1e100:  # moves have left this row's scores far from `peak`
            return SCORE_AGAIN
        self.scored_own[lane] = -1  # its cluster may soon be down to this row alone
        target = target * (stays + leaves) - stays
        if not target >= 0:
            return GO_ON
        # The row is leaving: its old cluster can be updated while the new one is still being chosen.
        is_accurate = not others or state.family.shift(&state.table[self.first + own, 0], lane, -1)
        chosen = 0
        for slot in range(count):  # counting, where stopping early would be a second unpredictable branch
            target -= (chance * masses[slot] + masses[state.capacity + slot]) * weights[slot * TILE]
            chosen += target >= 0
        if chosen == count and not (others and opens > 0):  # only by rounding
            state.recount()
            return SCORE_REST
        return self.move(state, lane, own, chosen, is_accurate)

    cdef inline int move(self, State state, int lane, int own, int chosen, bint is_accurate) except -1 nogil:
        """Finish a row's move. Unless its removal was accurate, the statistics are counted afresh."""
        cdef int later, row = self.rows[lane]
        cdef Py_ssize_t source = self.first + own, target = self.first + chosen
        cdef int old_name = state.names[row], new_name = state.name_of[target]
        cdef long long left = state.sizes[source] - 1, joined = state.sizes[target] + 1
        for later in range(TILE):
            self.pair_own[later] = (2 - 2 * (self.scored_own[later] == min(own, chosen))
                                    - (self.scored_own[later] == max(own, chosen)))
        state.names[row] = new_name
        state.sizes[source], state.sizes[target] = left, joined
        state.drifted[source] = state.drifted[target] = True
        state.family.shift(&state.table[target, 0], lane, 1)
        self.moves += 1
        if self.present != NULL:
            self.present[old_name] -= 1
            self.present[new_name] += 1
        if not left:
            state.close(source)
        if joined == 1:
            state.open()
        if state.prior.by_row:
            state.prior.leave(row, old_name, left)
            state.prior.join(row, new_name, joined, state.n_clusters, state.rng)
        if not is_accurate:
            state.recount()
        if left == self.large or joined - 1 == self.large:
            self.weigh_all(state, self.first)
            return CHOOSE_AGAIN
        if not is_accurate or left <= 1 or joined <= 2:
            self.weigh_all(state, self.first)
            return SCORE_REST
        self.weigh(state, own)
        self.weigh(state, chosen)
        if lane + 1 < self.count:
            self.rescore(state, own, chosen)
        return GO_ON

    cdef inline void observe(self, int row, double chance, double leaves, double stays) noexcept nogil:
        # A row's visits cost time in proportion to p, and delay its moves in proportion to 1/p: so p ∝ √leaving.
        # Where the row sits in an unlikely cluster, its chance of staying says as much about the flow.
        cdef double share = min(leaves, stays) / (leaves + stays + 1e-300)
        self.leaving[row] += min(1, self.learning_rate / chance) * (share - self.leaving[row])
        self.chances[row] = <unsigned char>(255 * sqrt(self.leaving[row]))
