# Choosing the rows that a lazy sweep visits. A row's byte b stands for the probability (b + 1) / 256.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from dpfast._core.vector cimport TILE


cdef inline bint any_visit(uint64_t draws, const unsigned char* chances, const int* names,
                           const unsigned char* eager) noexcept nogil:
    """Test eight rows at once, by comparing the bytes of two words."""
    cdef uint64_t limits, hits, tops = 0x8080808080808080ULL
    cdef int at
    memcpy(&limits, chances, 8)
    hits = ((((limits | tops) - (draws & ~tops)) & ~(limits ^ draws)) | (limits & ~draws)) & tops
    if eager != NULL:
        for at in range(8):
            hits |= eager[names[at]]
    return hits != 0


cdef inline int next_visits(bitgen_t* rng, Py_ssize_t* row, Py_ssize_t end, const unsigned char* chances,
                            const int* names, const unsigned char* eager, int* rows) noexcept nogil:
    """Advance `row` until `rows` holds a tile of visits, or to `end`; return their number.

    Every row is visited where `chances` is NULL, and so are those with eager[name] == 255.
    """
    cdef int count = 0, byte
    cdef Py_ssize_t at = row[0]
    cdef uint64_t bits
    cdef const unsigned char* draws = <unsigned char*>&bits
    if chances == NULL:
        while count < TILE and at < end:
            rows[count] = at
            count, at = count + 1, at + 1
    while count < TILE and at < end:
        bits = rng.next_uint64(rng.state)
        if at + 8 <= end and not any_visit(bits, chances + at, names + at, eager):
            at += 8
            continue
        for byte in range(8):
            rows[count] = at
            count += draws[byte] <= (chances[at] | eager[names[at]] if eager != NULL else chances[at])
            at += 1
            if count == TILE or at == end:
                break
    row[0] = at
    return count
