# Choosing the rows that a lazy sweep visits. A row's byte b stands for the probability (b + 1) / 256.

from libc.stdint cimport uint64_t
from numpy.random cimport bitgen_t

from dpfast._core.vector cimport TILE


cdef inline int next_visits(bitgen_t* rng, Py_ssize_t* row, Py_ssize_t end, const unsigned char* chances,
                            const int* names, const unsigned char* eager, int* rows) noexcept nogil:
    """Advance `row` until `rows` holds a tile of visits, or to `end`; return their number.

    Every row is visited where `chances` is NULL, and so are those with eager[name] == 255.
    """
    cdef int count = 0, _
    cdef Py_ssize_t at = row[0]
    cdef uint64_t bits
    if chances == NULL:
        while count < TILE and at < end:
            rows[count] = at
            count, at = count + 1, at + 1
    while count < TILE and at < end:
        bits = rng.next_uint64(rng.state)
        for _ in range(8):
            rows[count] = at
            count += <unsigned char>bits <= (chances[at] | eager[names[at]] if eager != NULL else chances[at])
            bits, at = bits >> 8, at + 1
            if count == TILE or at == end:
                break
    row[0] = at
    return count
