"""The contingency tables of one partition with every draw, kept up to date as rows move.

A *block* is a cluster of a draw; blocks are numbered through all the draws. A *slot* holds a cluster
of the partition, and a row in no slot (-1) is alone. A *cell* counts the rows in a block and a slot.
"""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

cdef extern from "row_sums.h" nogil:
    void add_rows(const int32_t* matrix, Py_ssize_t width, const int32_t* rows, Py_ssize_t n, int64_t* totals)

cdef enum:
    LANES = 4
    MAX_DENSE_SLOTS = 192
    WORK_BETWEEN_SIGNAL_CHECKS = 1 << 24

ctypedef fused code_t:
    uint8_t
    uint16_t
    uint32_t


def tabulate(Blocks draws not None, slots, Py_ssize_t n_slots):
    """Return tables with at least `n_slots` slots: dense where that is quick and small, else sparse."""
    cdef Py_ssize_t width = (n_slots + LANES - 1) // LANES * LANES
    if width <= MAX_DENSE_SLOTS and width * draws.n_blocks <= 2 * draws.n_rows * draws.n_draws:
        return DenseTables(draws, slots, width)
    return SparseTables(draws, slots, n_slots)


cdef inline void find_blocks(const code_t* codes, const int32_t* first, int32_t* blocks, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t draw
    for draw in range(n):
        blocks[draw] = first[draw] + codes[draw]


cdef class Blocks:
    """The draws, as (rows, draws) codes below `n_clusters`, and the loss, as the steps f(c + 1) - f(c)."""

    def __cinit__(self, histories, n_clusters, step):
        self.n_rows, self.n_draws = histories.shape
        self.n_blocks, self.itemsize = np.sum(n_clusters), histories.itemsize
        if not (
            histories.dtype in (np.uint8, np.uint16, np.uint32)
            and len(n_clusters) == self.n_draws
            and np.all(np.max(histories, axis=0) < n_clusters)
            and self.n_blocks < 2**31
            and len(step) == self.n_rows + 1
            and step[0] == 0 < step[1]
            and np.all(step[:self.n_rows] <= step[1:])
        ):
            raise ValueError("histories, n_clusters and step do not fit together")
        self.histories, self.step = histories.view(np.uint8), step
        self.first_block = (np.cumsum(n_clusters) - n_clusters).astype(np.int32)
        self.f = np.cumsum(step, dtype=np.int64) - step


cdef class Tables:
    def __cinit__(self, Blocks draws not None, slots, Py_ssize_t n_slots):
        if len(slots) != draws.n_rows or np.min(slots) < -1 or max(np.max(slots), 0) >= n_slots:
            raise ValueError("slots must give each row a number from -1 to n_slots - 1")
        self.draws, self.step, self.n_slots = draws, draws.step, n_slots
        self.n_rows, self.n_draws, self.n_blocks = draws.n_rows, draws.n_draws, draws.n_blocks
        self.order = np.argsort(slots.astype(np.min_scalar_type(-n_slots)), kind="stable")  # a radix sort if narrow
        self.blocks = np.empty(self.n_draws, np.int32)
        self.affinity = np.zeros(n_slots, np.int64)
        self.candidates = np.arange(n_slots + 1, dtype=np.int32)

    cdef int spend(self, int64_t work) except -1 nogil:
        self.work += work
        if self.work > self.next_check + WORK_BETWEEN_SIGNAL_CHECKS:
            self.next_check = self.work
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef int read(self, Py_ssize_t row) except -1 nogil:
        cdef const uint8_t* codes = &self.draws.histories[row, 0]
        cdef const int32_t* first = &self.draws.first_block[0]
        if self.draws.itemsize == 1:
            find_blocks(codes, first, &self.blocks[0], self.n_draws)
        elif self.draws.itemsize == 2:
            find_blocks(<const uint16_t*> codes, first, &self.blocks[0], self.n_draws)
        else:
            find_blocks(<const uint32_t*> codes, first, &self.blocks[0], self.n_draws)
        return self.spend(self.n_draws + 16)

    cdef Py_ssize_t score(self, int32_t own) noexcept nogil:
        return 0

    cdef void add(self, int32_t slot) noexcept nogil:
        pass

    cdef void remove(self, int32_t slot) noexcept nogil:
        pass

    cdef Py_ssize_t cells(self, Py_ssize_t block, int32_t* slots, int32_t* counts) noexcept nogil:
        return 0


@cython.final
cdef class DenseTables(Tables):
    """Every cell is stored with its step, so scoring a row adds up one short vector for each draw."""

    cdef int32_t[::1] counts, steps
    cdef Py_ssize_t run  # this many steps can be added in 32 bits

    def __cinit__(self, Blocks draws, const int32_t[::1] slots, Py_ssize_t n_slots):
        if n_slots % LANES:
            raise ValueError("n_slots must fill whole vectors")
        self.run = (2**31 - 1) // self.step[self.n_rows]
        self.counts = np.zeros(self.n_blocks * n_slots, np.int32)
        self.steps = np.empty(self.n_blocks * n_slots, np.int32)
        cdef Py_ssize_t row, draw, cell
        cdef int32_t* column
        with nogil:
            for row in range(self.n_rows):
                if slots[row] >= 0:
                    self.read(row)
                    column = &self.counts[slots[row]]
                    for draw in range(self.n_draws):
                        column[self.blocks[draw] * n_slots] += 1
            for cell in range(self.counts.shape[0]):
                self.steps[cell] = self.step[self.counts[cell]]

    cdef Py_ssize_t score(self, int32_t own) noexcept nogil:
        cdef Py_ssize_t width = self.n_slots, start = 0, draw, slot
        cdef const int32_t* blocks = &self.blocks[0]
        cdef const int32_t* cell
        cdef int64_t total = 0
        for slot in range(width):
            self.affinity[slot] = 0
        while start < self.n_draws:
            add_rows(&self.steps[0], width, blocks + start, min(self.run, self.n_draws - start), &self.affinity[0])
            start += self.run
        if own >= 0:
            cell = &self.counts[own]
            for draw in range(self.n_draws):
                total += self.step[cell[blocks[draw] * width] - 1]
            self.affinity[own] = total
        self.work += (self.n_draws + 16) * width // 16
        return width

    cdef void add(self, int32_t slot) noexcept nogil:
        self.change(slot, 1)

    cdef void remove(self, int32_t slot) noexcept nogil:
        self.change(slot, -1)

    cdef inline void change(self, int32_t slot, int32_t by) noexcept nogil:
        cdef Py_ssize_t draw, cell
        for draw in range(self.n_draws):
            cell = self.blocks[draw] * self.n_slots + slot
            self.counts[cell] += by
            self.steps[cell] = self.step[self.counts[cell]]
        self.work += self.n_draws

    cdef Py_ssize_t cells(self, Py_ssize_t block, int32_t* slots, int32_t* counts) noexcept nogil:
        cdef Py_ssize_t slot, found = 0
        cdef const int32_t* stored = &self.counts[block * self.n_slots]
        cdef int32_t count
        for slot in range(self.n_slots):
            count = stored[slot]
            slots[found], counts[found] = slot, count
            found += count > 0
        return found


cdef struct Cell:
    int32_t slot
    int32_t count


@cython.final
cdef class SparseTables(Tables):
    """Each block lists its occupied cells. They are no more than its rows, so memory is linear in the input."""

    cdef int32_t[:, ::1] storage
    cdef int64_t[::1] starts
    cdef int32_t[::1] lengths
    cdef Py_ssize_t n_candidates

    def __cinit__(self, Blocks draws, const int32_t[::1] slots, Py_ssize_t n_slots):
        cdef Py_ssize_t i, row, draw, block, room = 0
        cdef Cell* end
        self.lengths = np.zeros(self.n_blocks, np.int32)
        self.starts = np.empty(self.n_blocks, np.int64)
        with nogil:
            for i in range(self.n_rows):
                self.read(self.order[i])
                for draw in range(self.n_draws):
                    self.lengths[self.blocks[draw]] += 1
            for block in range(self.n_blocks):
                self.starts[block] = room
                room += min(self.lengths[block], n_slots)
                self.lengths[block] = 0
        self.storage = np.empty((room + 1, 2), np.int32)
        with nogil:
            for i in range(self.n_rows):  # slot by slot, so a row's cell is the last in its block, or new
                row = self.order[i]
                if slots[row] < 0:
                    continue
                self.read(row)
                for draw in range(self.n_draws):
                    block = self.blocks[draw]
                    end = self.listed(block) + self.lengths[block]
                    if self.lengths[block] and (end - 1).slot == slots[row]:
                        (end - 1).count += 1
                    else:
                        end[0] = Cell(slots[row], 1)
                        self.lengths[block] += 1

    cdef inline Cell* listed(self, Py_ssize_t block) noexcept nogil:
        return <Cell*> &self.storage[0, 0] + self.starts[block]

    cdef inline Py_ssize_t find(self, Py_ssize_t block, int32_t slot) noexcept nogil:
        cdef Cell* cells = self.listed(block)
        cdef Py_ssize_t i = 0
        while i < self.lengths[block] and cells[i].slot != slot:
            i += 1
        self.work += i // 2 + 2
        return i

    cdef Py_ssize_t score(self, int32_t own) noexcept nogil:
        cdef Py_ssize_t draw, i, length, found = 0, scanned = 0
        cdef int64_t* affinity = &self.affinity[0]
        cdef int32_t* candidates = &self.candidates[0]
        cdef const int32_t* step = &self.step[0]
        cdef Cell* cells
        cdef Cell cell
        for i in range(self.n_candidates):
            affinity[candidates[i]] = 0
        if own >= 0:
            candidates[0], affinity[own], found = own, 1, 1  # not zero, so that it is listed only once
        for draw in range(self.n_draws):
            cells, length = self.listed(self.blocks[draw]), self.lengths[self.blocks[draw]]
            scanned += length + 2
            for i in range(length):
                cell = cells[i]
                if affinity[cell.slot] == 0:
                    candidates[found] = cell.slot
                    found += 1
                affinity[cell.slot] += step[cell.count - (cell.slot == own)]
        if own >= 0:
            affinity[own] -= 1
        self.work += scanned
        self.n_candidates = found
        return found

    cdef void add(self, int32_t slot) noexcept nogil:
        cdef Py_ssize_t draw, block, i
        for draw in range(self.n_draws):
            block = self.blocks[draw]
            i = self.find(block, slot)
            if i == self.lengths[block]:
                self.listed(block)[i] = Cell(slot, 0)
                self.lengths[block] += 1
            self.listed(block)[i].count += 1

    cdef void remove(self, int32_t slot) noexcept nogil:
        cdef Py_ssize_t draw, block
        cdef Cell* cell
        for draw in range(self.n_draws):
            block = self.blocks[draw]
            cell = self.listed(block) + self.find(block, slot)
            cell.count -= 1
            if cell.count == 0:
                self.lengths[block] -= 1
                cell[0] = self.listed(block)[self.lengths[block]]

    cdef Py_ssize_t cells(self, Py_ssize_t block, int32_t* slots, int32_t* counts) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.lengths[block]):
            slots[i], counts[i] = self.listed(block)[i].slot, self.listed(block)[i].count
        return self.lengths[block]
