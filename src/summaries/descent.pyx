"""Greedy descent on the expected loss of a partition, by moving rows and merging clusters.

Up to a constant and a scale, the expected loss over S draws is the *cost*

    S Σ_clusters f(size) - 2 Σ_cells f(count),

with f(c) = c log c for VI and c (c - 1) / 2 for Binder's loss. A row alone costs nothing. The values
of f are integers, so every comparison is exact and the descent cannot cycle.
"""

import numpy as np

from dpfast._core.contingency import tabulate

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from dpfast._core.contingency cimport Blocks, Tables

cdef enum:
    # Thousands of clusters that all meet in large blocks would take quadratic time: the descent stops short.
    MAX_WORK_PER_LABEL = 400
    MIN_WORK_LIMIT = 100_000_000


@cython.final
cdef class Descent:
    """A partition under improvement. `slots` gives each row's cluster, or -1 for a row alone."""

    cdef Tables tables
    cdef const int64_t[::1] f
    cdef int32_t[::1] slot_of, sizes
    cdef int32_t[::1] vacant  # a stack of the empty slots
    cdef Py_ssize_t n_vacant
    cdef uint8_t[::1] doubtful  # rows whose last choice was close
    cdef int64_t work_limit

    def __cinit__(self, Blocks draws not None, slots, Py_ssize_t n_slots):
        slots = np.array(slots, np.int32)
        self.tables = tabulate(draws, slots, n_slots)
        sizes = np.bincount(slots + 1, minlength=self.tables.n_slots + 1)[1:]
        self.f, self.slot_of, self.sizes = draws.f, slots, sizes.astype(np.int32)
        self.vacant = np.argsort(sizes, kind="stable").astype(np.int32)
        self.n_vacant = np.count_nonzero(sizes == 0)
        self.doubtful = np.ones(draws.n_rows, np.uint8)
        self.work_limit = MIN_WORK_LIMIT + MAX_WORK_PER_LABEL * <int64_t> draws.n_rows * draws.n_draws

    @property
    def slots(self):
        return np.array(self.slot_of)

    @property
    def work(self):
        return self.tables.work

    def cost(self):
        cdef int32_t[:, ::1] cells = np.empty((2, self.tables.n_slots), np.int32)
        cdef Py_ssize_t block, i
        cdef int64_t total = 0
        with nogil:
            for i in range(self.tables.n_slots):
                total += self.tables.n_draws * self.f[self.sizes[i]]
            for block in range(self.tables.n_blocks):
                for i in range(self.tables.cells(block, &cells[0, 0], &cells[1, 0])):
                    total -= 2 * self.f[cells[1, i]]
        return total

    def sweep(self, bint only_doubtful=False):
        """Put each row in turn where it costs least; return how many changed their company."""
        cdef Py_ssize_t row, moved = 0
        with nogil:
            for row in range(self.tables.n_rows):
                if (self.doubtful[row] or not only_doubtful) and self.tables.work < self.work_limit:
                    moved += self.visit(row)
        return moved

    cdef int visit(self, Py_ssize_t row) except -1 nogil:
        cdef int32_t own = self.slot_of[row], slot, best = -1, size
        cdef int64_t cost, least = 0, second = 1LL << 62, n_draws = self.tables.n_draws
        cdef bint alone = own < 0 or self.sizes[own] == 1
        cdef Py_ssize_t i
        self.tables.read(row)
        for i in range(self.tables.score(own)):
            slot = self.tables.candidates[i]
            size = self.sizes[slot] - (slot == own)
            if size:
                cost = n_draws * self.tables.step[size] - 2 * self.tables.affinity[slot]
                second = min(second, max(cost, least))
                if cost < least or (cost == least and slot == own):
                    best, least = slot, cost
        # Close means within a quarter of what doubling the chosen cluster would add to its step.
        size = self.sizes[best] if best >= 0 else 1
        self.doubtful[row] = 4 * (second - least) < n_draws * (self.tables.step[size] - self.tables.step[size // 2])
        if best == own and own >= 0 or best < 0 and alone and (own >= 0 or not self.n_vacant):
            return 0
        if best < 0 and self.n_vacant:  # in a slot, others can join it
            self.n_vacant -= 1
            best = self.vacant[self.n_vacant]
        self.move(row, best)
        return 1

    cdef void move(self, Py_ssize_t row, int32_t slot) noexcept nogil:
        """Move the row that the tables read last."""
        cdef int32_t own = self.slot_of[row]
        self.slot_of[row] = slot
        if own >= 0:
            self.tables.remove(own)
            self.sizes[own] -= 1
            if self.sizes[own] == 0:
                self.vacant[self.n_vacant] = own
                self.n_vacant += 1
        if slot >= 0:
            self.tables.add(slot)
            self.sizes[slot] += 1

    def merge(self, double threshold=0.5):
        """Merge disjoint pairs of clusters, the best first; return how many.

        A pair qualifies if the draws hold it together by more than `threshold`, on a scale from 0 (never)
        to 1 (always). Above one half, merging lowers the cost.
        """
        cdef Py_ssize_t n_slots = self.tables.n_slots, a, b, row, merged = 0
        cdef int32_t[::1] partner = np.zeros(n_slots, np.int32), target = np.full(n_slots, -1, np.int32)
        cdef double[::1] saving = np.zeros(n_slots)
        self.find_partners(threshold, partner, saving)
        cdef const Py_ssize_t[::1] order = np.argsort(np.negative(saving), kind="stable")
        with nogil:
            for row in range(n_slots):
                a, b = order[row], partner[order[row]]
                if saving[a] > 0 and target[a] < 0 and target[b] < 0:
                    target[a] = target[b] = a if self.sizes[a] > self.sizes[b] else b
                    merged += 1
            for row in range(self.tables.n_rows if merged else 0):
                a = self.slot_of[row]
                if a >= 0 and 0 <= target[a] != a:
                    self.tables.read(row)
                    self.move(row, target[a])
        return merged

    cdef int find_partners(self, double threshold, int32_t[::1] partner, double[::1] saving) except -1:
        """Find the cluster with which each would best merge, without a table of all pairs."""
        cdef Py_ssize_t n_slots = self.tables.n_slots, block, i, j, a, b, n_cells, n_met
        cdef int32_t[::1] slots = np.empty(n_slots, np.int32), counts = np.empty(n_slots, np.int32)
        cdef int32_t[::1] met = np.empty(n_slots, np.int32)
        cdef int64_t[::1] shared = np.zeros(n_slots, np.int64), ends = np.zeros(n_slots + 1, np.int64)
        cdef const int64_t* f = &self.f[0]
        cdef double gain
        # A counting sort lists the cells of each slot, in the blocks that it shares with another.
        with nogil:
            for block in range(self.tables.n_blocks):
                n_cells = self.tables.cells(block, &slots[0], &counts[0])
                for i in range(n_cells if n_cells > 1 else 0):
                    ends[slots[i] + 1] += 1
            for a in range(n_slots):
                ends[a + 1] += ends[a]
        cdef int32_t[:, ::1] listed = np.empty((ends[n_slots], 2), np.int32)
        with nogil:
            for block in range(self.tables.n_blocks):
                n_cells = self.tables.cells(block, &slots[0], &counts[0])
                for i in range(n_cells if n_cells > 1 else 0):
                    listed[ends[slots[i]], 0], listed[ends[slots[i]], 1] = block, counts[i]
                    ends[slots[i]] += 1
            self.tables.spend(8 * self.tables.n_blocks)
            for a in range(n_slots):
                if self.tables.work > self.work_limit:
                    break
                n_met = 0
                for j in range(ends[a - 1] if a else 0, ends[a]):
                    n_cells = self.tables.cells(listed[j, 0], &slots[0], &counts[0])
                    self.tables.spend(n_cells + 8)
                    for i in range(n_cells):
                        b = slots[i]
                        if b != a:
                            if shared[b] == 0:
                                met[n_met] = b
                                n_met += 1
                            shared[b] += joined(f, listed[j, 1], counts[i])
                for i in range(n_met):
                    b = met[i]
                    gain = shared[b] - threshold * (self.tables.n_draws * joined(f, self.sizes[a], self.sizes[b]))
                    shared[b] = 0
                    if gain > saving[a]:
                        partner[a], saving[a] = b, gain
        return 0


cdef inline int64_t joined(const int64_t* f, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return f[a + b] - f[a] - f[b]
