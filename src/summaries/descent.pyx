"""Greedy descent on the expected loss of a partition, by moving rows and merging clusters.

Up to a constant and a scale, the expected loss over S draws is the *cost*

    S Σ_clusters f(size) - 2 Σ_cells f(count),

with f(c) = c log c for VI and c (c - 1) / 2 for Binder's loss. A row alone costs nothing. The values
of f are integers, so every comparison is exact and the descent cannot cycle.
"""

import numpy as np

from dpfast._core.contingency import tabulate

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from dpfast._core.contingency cimport Blocks, Tables

cdef enum:
    # Thousands of clusters that all meet in large blocks would take quadratic time: the descent stops short.
    MAX_WORK_PER_LABEL = 400
    MIN_WORK_LIMIT = 100_000_000
    MAX_SLOTS_FOR_PAIR_TABLE = 256


@cython.final
cdef class Descent:
    """A partition under improvement. `slots` gives each row's cluster, or -1 for a row alone."""

    cdef Tables tables
    cdef const int64_t[::1] f
    cdef int32_t[::1] slot_of, sizes
    cdef int32_t[::1] vacant  # a stack of the empty slots
    cdef Py_ssize_t n_vacant
    cdef float[::1] margins  # the lead of each row's last choice over its next best
    cdef int64_t work_limit
    cdef bint merged_out  # no merge lowered the cost, and no row has moved since

    def __cinit__(self, Blocks draws not None, slots, Py_ssize_t n_slots):
        slots = np.array(slots, np.int32)
        self.tables = tabulate(draws, slots, n_slots)
        sizes = np.bincount(slots + 1, minlength=self.tables.n_slots + 1)[1:]
        self.f, self.slot_of, self.sizes = draws.f, slots, sizes.astype(np.int32)
        self.vacant = np.argsort(sizes, kind="stable").astype(np.int32)
        self.n_vacant = np.count_nonzero(sizes == 0)
        self.margins = np.zeros(draws.n_rows, np.float32)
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
        self.tables.spend(4 * self.tables.n_blocks)
        return total

    def sweep(self, float within=INFINITY):
        """Put each row in turn where it costs least; return how many moved.

        Rows whose last choice led by more than `within` are skipped. The unit is what doubling the
        chosen cluster would add to its step: a bit, under VI.
        """
        cdef Py_ssize_t i, row, moved = 0
        with nogil:
            for i in range(self.tables.n_rows):
                row = self.tables.order[i]
                if self.margins[row] <= within and self.tables.work < self.work_limit:
                    moved += self.visit(row)
        return moved

    cdef int visit(self, Py_ssize_t row) except -1 nogil:
        cdef int32_t own = self.slot_of[row], slot, best = -1, size
        cdef int64_t cost, least = 0, second = 1LL << 62, n_draws = self.tables.n_draws
        cdef bint cheaper, alone = own < 0 or self.sizes[own] == 1
        cdef const int32_t* step = &self.tables.step[0]
        cdef Py_ssize_t i
        self.tables.read(row)
        for i in range(self.tables.score(own)):
            slot = self.tables.candidates[i]
            size = self.sizes[slot] - (slot == own)
            cost = n_draws * step[size] - 2 * self.tables.affinity[slot]
            second = min(second, max(cost, least) if size else second)
            cheaper = cost - (slot == own and size > 0) < least  # a tie keeps the row where it is
            best = slot if cheaper else best
            least = cost if cheaper else least
        size = self.sizes[best] if best >= 0 else 1
        self.margins[row] = (second - least) / (1.0 + n_draws * (step[size] - step[size // 2]))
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
        self.slot_of[row], self.merged_out = slot, False
        if own >= 0:
            self.tables.remove(own)
            self.sizes[own] -= 1
            if self.sizes[own] == 0:
                self.vacant[self.n_vacant] = own
                self.n_vacant += 1
        if slot >= 0:
            self.tables.add(slot)
            self.sizes[slot] += 1

    def choose_cuts(self, const double[::1] uniforms):
        """For each slot, return a draw and the code of the slot's second largest piece in it, or -1 if it has none.

        The draw is chosen in proportion to the size of that piece, given a uniform in (0, 1] for each draw.
        """
        cdef Py_ssize_t n_slots = self.tables.n_slots, n_draws = self.tables.n_draws, draw, code, i, slot, n_met
        if uniforms.shape[0] != n_draws:
            raise ValueError("uniforms must have one value for each draw")
        cdef const int32_t[::1] first = np.append(self.tables.draws.first_block, np.int32(self.tables.n_blocks))
        cdef int32_t[:, ::1] cells = np.empty((2, n_slots), np.int32), cuts = np.full((2, n_slots), -1, np.int32)
        cdef int32_t[::1] met = np.empty(n_slots, np.int32)
        cdef int64_t[:, ::1] top = np.zeros((n_slots, 2), np.int64)  # the two largest pieces, as size * 2^32 + code
        cdef double[::1] total = np.zeros(n_slots), replace_above = np.zeros(n_slots)
        cdef int64_t piece
        with nogil:
            for draw in range(n_draws):
                n_met = 0
                for code in range(first[draw + 1] - first[draw]):
                    for i in range(self.tables.cells(first[draw] + code, &cells[0, 0], &cells[1, 0])):
                        slot, piece = cells[0, i], (<int64_t> cells[1, i] << 32) + code
                        if top[slot, 0] == 0:
                            met[n_met] = slot
                            n_met += 1
                        top[slot, 1] = max(top[slot, 1], min(top[slot, 0], piece))
                        top[slot, 0] = max(top[slot, 0], piece)
                for i in range(n_met):  # weighted reservoir sampling
                    slot = met[i]
                    total[slot] += top[slot, 1] >> 32
                    if total[slot] > replace_above[slot]:
                        cuts[0, slot], cuts[1, slot] = draw, <int32_t> top[slot, 1]
                        replace_above[slot] = total[slot] / uniforms[draw]
                    top[slot, 0] = top[slot, 1] = 0
        self.tables.spend(16 * self.tables.n_blocks)
        return np.asarray(cuts)

    def merge(self, double threshold=0.5):
        """Merge the pairs of clusters that are each other's best partners; return how many.

        A pair qualifies if the draws hold it together by more than `threshold`, on a scale from 0 (never)
        to 1 (always). Above one half, merging lowers the cost.
        """
        if self.merged_out and threshold >= 0.5:
            return 0
        self.merged_out = threshold <= 0.5
        cdef Partners partners = Partners(self.tables, self.sizes, threshold, self.work_limit)
        cdef int32_t[::1] target = np.full(self.tables.n_slots, -1, np.int32)
        cdef Py_ssize_t a, b, i, row, merged = 0
        with nogil:
            for a in range(self.tables.n_slots):
                b = partners.best[a]
                if b >= 0 and partners.best[b] == a and target[b] < 0 and self.sizes[a] <= self.sizes[b]:
                    target[a] = b
                    merged += 1
            for i in range(self.tables.n_rows if merged else 0):
                row = self.tables.order[i]
                if self.slot_of[row] >= 0 and target[self.slot_of[row]] >= 0:
                    self.tables.read(row)
                    self.move(row, target[self.slot_of[row]])
        return merged


@cython.final
cdef class Partners:
    """For each cluster, the one with which it would best merge, or -1."""

    cdef Tables tables
    cdef const int64_t[::1] f
    cdef const int32_t[::1] sizes
    cdef double threshold
    cdef int32_t[::1] best, slots, counts
    cdef double[::1] saving

    def __cinit__(self, Tables tables not None, sizes, double threshold, int64_t work_limit):
        self.tables, self.f, self.sizes, self.threshold = tables, tables.draws.f, sizes, threshold
        self.best, self.saving = np.full(tables.n_slots, -1, np.int32), np.zeros(tables.n_slots)
        self.slots, self.counts = np.empty((2, tables.n_slots), np.int32)
        if tables.n_slots <= MAX_SLOTS_FOR_PAIR_TABLE:
            self.search_by_block(work_limit)
        else:
            self.search_by_slot(work_limit)

    cdef inline int64_t joined(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return self.f[a + b] - self.f[a] - self.f[b]

    cdef inline Py_ssize_t read(self, Py_ssize_t block) noexcept nogil:
        return self.tables.cells(block, &self.slots[0], &self.counts[0])

    cdef inline void offer(self, Py_ssize_t a, Py_ssize_t b, int64_t shared) noexcept nogil:
        """Consider b as the partner of a, given the sum of `joined` over their cells. Ties go to the lowest b."""
        cdef double saving = shared - self.threshold * (self.tables.n_draws * self.joined(self.sizes[a], self.sizes[b]))
        if saving > self.saving[a] or (saving == self.saving[a] and b < self.best[a]):
            self.best[a], self.saving[a] = b, saving

    cdef int search_by_block(self, int64_t work_limit) except -1:
        cdef Py_ssize_t n_slots = self.tables.n_slots, block, i, j, n_cells
        cdef int64_t[:, ::1] shared = np.zeros((n_slots, n_slots), np.int64)
        with nogil:
            for block in range(self.tables.n_blocks):
                n_cells = self.read(block)
                for i in range(1, n_cells):
                    for j in range(i):
                        shared[self.slots[i], self.slots[j]] += self.joined(self.counts[i], self.counts[j])
                self.tables.spend(n_cells * n_cells // 2 + 8)
                if self.tables.work > work_limit:
                    break
            for i in range(n_slots):
                for j in range(n_slots):
                    if shared[i, j] or shared[j, i]:
                        self.offer(i, j, shared[i, j] + shared[j, i])
        return 0

    cdef int search_by_slot(self, int64_t work_limit) except -1:
        """Do without a table of all pairs: a counting sort lists each slot's cells in blocks that it shares."""
        cdef Py_ssize_t n_slots = self.tables.n_slots, block, i, j, a, b, n_cells, n_met
        cdef int32_t[::1] met = np.empty(n_slots, np.int32)
        cdef int64_t[::1] shared = np.zeros(n_slots, np.int64), ends = np.zeros(n_slots + 1, np.int64)
        with nogil:
            for block in range(self.tables.n_blocks):
                n_cells = self.read(block)
                for i in range(n_cells if n_cells > 1 else 0):
                    ends[self.slots[i] + 1] += 1
            for a in range(n_slots):
                ends[a + 1] += ends[a]
        cdef int32_t[:, ::1] listed = np.empty((ends[n_slots], 2), np.int32)
        with nogil:
            for block in range(self.tables.n_blocks):
                n_cells = self.read(block)
                self.tables.spend(2 * n_cells + 16)
                for i in range(n_cells if n_cells > 1 else 0):
                    a = self.slots[i]
                    listed[ends[a], 0], listed[ends[a], 1] = block, self.counts[i]
                    ends[a] += 1
            for a in range(n_slots):
                if self.tables.work > work_limit:
                    break
                n_met = 0
                for j in range(ends[a - 1] if a else 0, ends[a]):
                    n_cells = self.read(listed[j, 0])
                    self.tables.spend(n_cells + 16)
                    for i in range(n_cells):
                        b = self.slots[i]
                        if b != a:
                            if shared[b] == 0:
                                met[n_met] = b
                                n_met += 1
                            shared[b] += self.joined(listed[j, 1], self.counts[i])
                for i in range(n_met):
                    self.offer(a, met[i], shared[met[i]])
                    shared[met[i]] = 0
        return 0
