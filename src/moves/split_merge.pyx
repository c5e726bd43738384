"""Split-merge proposals: sequential allocation (Dahl 2005) and restricted scans (Jain and Neal 2004).

Two anchor rows are drawn. If they share a cluster, its other rows are dealt between them in random
order; otherwise their clusters merge, and the same procedure gives the probability q of dealing the
rows as they lie now. R = p(split) / (p(merged) q) decides. Rows are dealt in batches, during which the
two parts stand still, so that a pass costs little more than scoring. A guided proposal first fits the two
parts to a pilot sample by restricted scans, which finds groups where single rows cannot, in high dimensions.

Hopeless proposals stop early. Let Rₘ be the ratio after m rows, s = min(1, c Rₘ) and t = min(1, c / Rₘ) over
the checkpoints, both kept above `survival`. They are functions of the split and the order, the same for a
split and for its reverse merge. Accepting a split with probability min(s, R t) and a merge with min(t, s / R)
satisfies detailed balance, and with the uniform drawn first, the pass ends as soon as s or t falls below it.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, log
from libc.string cimport memcpy

from dpfast._core.partition_prior cimport mass
from dpfast._core.variates cimport below, exponential, uniform
from dpfast._core.vector cimport TILE, vector


cdef enum:
    PARTS = 0  # rows of `clusters`
    FROZEN = 2
    UNION = 4

cdef enum:
    DRAW, FOLLOW, NEAREST  # how `allocate` picks a side

cdef double LOG_SLACK = 1.5  # log c
cdef double NEARBY_SHARE = 0.5  # of the pairs, which come from one region: among many clusters, few others could merge


@cython.final
cdef class Proposer(Move):
    def __init__(self, proposals=1, scans=0, guided=0.0, growth=0.25, survival=1.0, pilot=512,
                 Regions regions=None):
        self.proposals, self.scans, self.guided = proposals, scans, guided
        self.growth, self.survival, self.pilot = growth, survival, pilot
        self.regions = regions
        self.members, self.clusters = np.zeros(0, np.intc), np.zeros((0, 0))

    cdef int make_room(self, State state) except -1 nogil:
        if self.members.shape[0] != state.n_rows + 1 or self.clusters.shape[1] != state.width:
            with gil:
                self.sides = np.zeros(state.n_rows + 1, np.uint8)
                self.clusters = np.zeros((UNION + 1, state.width))
                self.members = np.zeros(state.n_rows + 1, np.intc)
        return 0

    cdef int run(self, State state) except -1 nogil:
        cdef int first, second, _
        self.make_room(state)
        if self.regions is not None:
            self.regions.check(state.n_rows)
        for _ in range(self.proposals if state.n_rows > 1 else 0):
            first, second = below(state.rng, state.n_rows), below(state.rng, state.n_rows - 1)
            second += second >= first
            if self.regions is not None and uniform(state.rng) < NEARBY_SHARE:
                second = self.regions.near(first, state.rng)
            if first != second:
                self.propose(state, first, second, uniform(state.rng) < self.guided)
        return 0

    cdef void collect(self, State state) noexcept nogil:
        """List the members that are not yet taken, unless that is done."""
        if not self.marked:
            return
        cdef const int* names = &state.names[0]
        cdef int* members = &self.members[0]
        cdef int row, one = ~names[members[0]], other = ~names[members[1]]
        cdef Py_ssize_t count = self.marked
        for row in range(<int>state.n_rows):
            members[count] = row
            count += (names[row] == one) | (names[row] == other)
        self.work += state.n_rows / 32.
        self.unmark(state)

    cdef void unmark(self, State state) noexcept nogil:
        while self.marked:
            self.marked -= 1
            state.names[self.members[self.marked]] = ~state.names[self.members[self.marked]]

    cdef int propose(self, State state, int first, int second, bint guided) except -1 nogil:
        """Return whether the proposal was accepted."""
        cdef int one = state.slot_of[state.names[first]], other = state.slot_of[state.names[second]]
        cdef bint splits = one == other
        cdef int rule = DRAW if splits else FOLLOW
        cdef double log_uniform = -exponential(state.rng), gain = 0, log_ratio = 0, log_s = 0, log_t = 0
        cdef double least = log(self.survival)
        cdef Py_ssize_t count, done = 2, checkpoint = 16
        self.names[0], self.names[1] = state.names[first], state.names[second]
        self.splits += splits
        self.merges += not splits
        if state.stopping or (splits and state.prior.opening(state.n_clusters) == 0):
            return False
        if not splits:
            gain = self.log_gain(state, state.cluster(one), state.cluster(other), state.sizes[one], state.sizes[other],
                                 False)
            gain += state.prior.log_split_excess(self.names[0], self.names[1], state.n_clusters - 1, state.rng)
            if not log_uniform < -gain:  # q is at most 1
                return False

        count = self.begin(state, first, second)
        self.seed(state)
        if self.fitted and not splits and count > 2:
            self.collect(state)
            self.adopt(state, count)
            self.allocate(state, 2, count, FOLLOW, True)
            done = count
        elif guided and count > 2:
            done = self.deal_pilot(state, count, rule)
        while done < count:
            if done >= checkpoint and least < 0:
                checkpoint = 2 * done
                log_ratio = self.log_gain(state, &self.clusters[PARTS, 0], &self.clusters[PARTS + 1, 0],
                                          self.sizes[0], self.sizes[1], splits) - self.log_proposal
                log_s = min(log_s, max(least, LOG_SLACK + log_ratio))
                log_t = min(log_t, max(least, LOG_SLACK - log_ratio))
            if state.stopping or log_uniform >= (log_s if splits else min(log_t, log_s + self.log_proposal - gain)):
                self.unmark(state)
                return False
            done = self.deal_batch(state, done, count, rule)

        if splits:
            gain = self.log_gain(state, &self.clusters[PARTS, 0], &self.clusters[PARTS + 1, 0], self.sizes[0],
                                 self.sizes[1], True)
            gain += state.prior.log_split_excess(self.names[0], self.names[0], state.n_clusters, state.rng)
            if not (log_uniform < log_s and log_uniform < gain - self.log_proposal + log_t):
                return False
            self.take_parts(state, count, one, state.n_clusters)
            self.accepted_splits += 1
            state.open()
            return True
        if not (log_uniform < log_t and (gain == -INFINITY or log_uniform < log_s + self.log_proposal - gain)):
            return False
        self.log_gain(state, state.cluster(one), state.cluster(other), state.sizes[one], state.sizes[other], False)
        self.commit_merge(state, count)
        return True

    cdef Py_ssize_t begin(self, State state, int first, int second) noexcept nogil:
        """Take the anchors as the first members, and return the number of rows in their clusters."""
        cdef int one = state.slot_of[state.names[first]], other = state.slot_of[state.names[second]]
        cdef Py_ssize_t count = state.sizes[one] + (0 if one == other else state.sizes[other])
        self.members[0], self.members[1], self.marked = first, second, 2
        state.names[first], state.names[second] = ~state.names[first], ~state.names[second]
        if count == 2:
            self.unmark(state)
        return count

    cdef Py_ssize_t deal_pilot(self, State state, Py_ssize_t count, int rule) noexcept nogil:
        """Fit the parts to a sample of the members by restricted scans, deal those once more, and count them."""
        cdef Py_ssize_t done = min(count, 2 + self.pilot)
        self.shuffle(state, 2, done, count)
        self.allocate(state, 2, done, NEAREST, False)
        for _ in range(self.scans):
            self.allocate(state, 2, done, DRAW, True)
        self.log_proposal = 0
        self.allocate(state, 2, done, rule, True)
        return done

    cdef Py_ssize_t deal_batch(self, State state, Py_ssize_t done, Py_ssize_t count, int rule) noexcept nogil:
        """Deal the next batch, in whole tiles once it is that large, and return the members dealt in all."""
        cdef Py_ssize_t size = 1 + <Py_ssize_t>(self.growth * done)
        cdef Py_ssize_t end = min(count, done + (size if size < TILE else size - size % TILE))
        self.shuffle(state, done, end, count)
        self.allocate(state, done, end, rule, False)
        return end

    cdef void shuffle(self, State state, Py_ssize_t start, Py_ssize_t end, Py_ssize_t count) noexcept nogil:
        """Make members start..end-1 a uniform sample of those not yet taken."""
        cdef Py_ssize_t at, other
        cdef int row
        if self.marked and 16 * end < count:
            # Most proposals end within a few dozen rows, which are quicker to hit at random than to list.
            self.work += (end - start) * state.n_rows / (4. * count)
            while self.marked < end:
                row = below(state.rng, state.n_rows)
                if ~state.names[row] in (state.names[self.members[0]], state.names[self.members[1]]):
                    self.members[self.marked], state.names[row] = row, ~state.names[row]
                    self.marked += 1
            return
        self.collect(state)
        for at in range(start, end):
            other = at + below(state.rng, count - at)
            self.members[at], self.members[other] = self.members[other], self.members[at]

    cdef void seed(self, State state) noexcept nogil:
        """Make each part its anchor alone."""
        cdef int side
        state.family.load(&self.members[0], 2)
        state.prior.begin_parts(self.names[0], self.names[1])
        for side in range(2):
            state.prior.add_to_part(self.members[side], side)
            memcpy(&self.clusters[PARTS + side, 0], &state.empty[0], state.width * sizeof(double))
            state.family.shift(&self.clusters[PARTS + side, 0], side, 1)
            self.sizes[side], self.sides[side] = 1, side
        self.log_proposal = 0

    cdef void adopt(self, State state, Py_ssize_t count) noexcept nogil:
        """Make the parts the anchors' two clusters."""
        cdef Py_ssize_t at, slot
        for at in range(2):
            slot = state.slot_of[state.names[self.members[at]]]
            memcpy(&self.clusters[PARTS + at, 0], state.cluster(slot), state.width * sizeof(double))
            self.sizes[at] = state.sizes[slot]
        for at in range(count):
            self.sides[at] = state.names[self.members[at]] == state.names[self.members[1]]

    cdef void allocate(self, State state, Py_ssize_t start, Py_ssize_t end, int rule, bint again) noexcept nogil:
        """Deal members start..end-1 given the parts as they are now; `again` if the parts hold them already."""
        cdef int[TILE] own
        cdef double[TILE] peak
        cdef double[2 * TILE] weights
        cdef double[2] masses, row_masses
        cdef double* parts = &self.clusters[PARTS, 0]
        cdef bint in_place = end - start <= TILE and not again
        cdef int lane, count = 0, side, second_name = state.names[self.members[1]]
        cdef double first, second, product = 1, log_proposal = self.log_proposal
        masses[0], masses[1] = mass(state.prior, self.sizes[0]), mass(state.prior, self.sizes[1])
        self.work += end - start + 8
        if not in_place:
            memcpy(&self.clusters[FROZEN, 0], parts, 2 * state.width * sizeof(double))
        if again:
            self.seed(state)
        while start < end:
            count = min(<Py_ssize_t>TILE, end - start)
            for lane in range(TILE):
                own[lane] = self.sides[start + lane] if again and lane < count else -1
            state.family.load(&self.members[start], count)
            state.family.score(parts if in_place else &self.clusters[FROZEN, 0], state.width, 2, own, weights)
            vector.normalise(weights, 2, peak, weights)
            for lane in range(count):
                row_masses[0], row_masses[1] = masses[0] - (own[lane] == 0), masses[1] - (own[lane] == 1)
                if state.prior.by_row and not again:
                    state.prior.weigh_parts(self.members[start + lane], row_masses)
                first, second = row_masses[0] * weights[lane], row_masses[1] * weights[TILE + lane]
                if rule == DRAW:
                    side = uniform(state.rng) * (first + second) < second
                elif rule == FOLLOW:
                    side = state.names[self.members[start + lane]] == second_name
                else:
                    side = second > first
                weights[lane], weights[TILE + lane] = first, second
                product *= weights[side * TILE + lane] / (first + second)
                if product < 1e-30:
                    log_proposal, product = log_proposal + log(product), 1
                self.sides[start + lane] = side
                self.sizes[side] += 1
                if state.prior.by_row:
                    state.prior.add_to_part(self.members[start + lane], side)
                if in_place and count <= 2:
                    state.family.shift(parts + side * state.width, lane, 1)
                else:
                    state.family.accumulate(parts + side * state.width, lane, 1)
            start += count
        if not (in_place and count <= 2):
            state.family.refresh(parts)
            state.family.refresh(parts + state.width)
        self.log_proposal = log_proposal + log(product)

    cdef double log_gain(self, State state, const double* first, const double* second, double first_size,
                         double second_size, bint splits) noexcept nogil:
        """Return log p(split) / p(merged) for two clusters, and leave their union in its row."""
        cdef double* both = &self.clusters[UNION, 0]
        self.work += 8
        memcpy(both, first, state.width * sizeof(double))
        state.family.merge(both, second, 1)
        state.family.refresh(both)
        return (state.family.log_marginal(first) + state.family.log_marginal(second) - state.family.log_marginal(both)
                + state.prior.log_split(first_size, second_size, state.n_clusters - (not splits)) + self.favour)

    cdef void take_parts(self, State state, Py_ssize_t count, int one, int other) noexcept nogil:
        """Put the two parts in these slots."""
        cdef int[2] slots = [one, other]
        cdef Py_ssize_t at
        for at in range(count):
            state.names[self.members[at]] = state.name_of[slots[self.sides[at]]]
        for at in range(2):
            memcpy(state.cluster(slots[at]), &self.clusters[PARTS + at, 0], state.width * sizeof(double))
            state.sizes[slots[at]], state.drifted[slots[at]] = <long long>self.sizes[at], True
        state.prior.split(state.name_of[slots[0]], state.name_of[slots[1]])

    cdef void commit_merge(self, State state, Py_ssize_t count) noexcept nogil:
        cdef int name = state.names[self.members[0]], slot = state.slot_of[name]
        cdef int other = state.slot_of[state.names[self.members[1]]]
        cdef Py_ssize_t at
        for at in range(count):
            state.names[self.members[at]] = name
        memcpy(state.cluster(slot), &self.clusters[UNION, 0], state.width * sizeof(double))
        state.sizes[slot], state.drifted[slot] = count, False
        state.prior.merge(name, state.name_of[other])
        self.accepted_merges += 1
        state.close(other)
