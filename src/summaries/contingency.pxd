from libc.stdint cimport int32_t, int64_t, uint8_t


cdef class Blocks:
    cdef const uint8_t[:, ::1] histories  # (rows, draws) codes, as bytes
    cdef Py_ssize_t itemsize, n_rows, n_draws, n_blocks
    cdef int32_t[::1] first_block  # of each draw
    cdef const int32_t[::1] step  # f(c + 1) - f(c)
    cdef const int64_t[::1] f


cdef class Tables:
    cdef Blocks draws
    cdef Py_ssize_t n_rows, n_draws, n_blocks, n_slots
    cdef const int32_t[::1] step
    cdef const Py_ssize_t[::1] order  # the rows by their first slots: neighbours share blocks, which stay in cache
    cdef int32_t[::1] blocks  # those of the row that was read last, one in each draw
    cdef int64_t[::1] affinity  # by slot: the sum over that row's blocks of step[other rows in the cell]
    cdef int32_t[::1] candidates  # the slots whose affinity was written
    cdef readonly int64_t work  # entries handled, roughly: a clock that is the same on every machine
    cdef int64_t next_check

    cdef int spend(self, int64_t work) except -1 nogil
    cdef int read(self, Py_ssize_t row) except -1 nogil
    # The next three act on the row that was read last.
    cdef Py_ssize_t score(self, int32_t own) noexcept nogil  # returns the number of candidates
    cdef void add(self, int32_t slot) noexcept nogil
    cdef void remove(self, int32_t slot) noexcept nogil
    # Write a block's occupied cells; return their number.
    cdef Py_ssize_t cells(self, Py_ssize_t block, int32_t* slots, int32_t* counts) noexcept nogil
