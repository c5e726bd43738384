# A random generator whose whole state is one counter, so that a draw can be made again from its seed.
# It is SplitMix64 (Steele, Lea and Flood 2014), which unlike NumPy's generators is seeded at no cost.

from libc.stdint cimport uint32_t, uint64_t
from numpy.random cimport bitgen_t


cdef struct Replay:
    bitgen_t bits
    uint64_t counter


cdef inline bitgen_t* stream(Replay* replay, uint64_t seed, Py_ssize_t index) noexcept nogil:
    """Return a generator that gives the same numbers whenever it is asked for with this seed and index."""
    replay.counter = seed + (<uint64_t>index << 32)
    replay.bits = bitgen_t(&replay.counter, next_uint64, next_uint32, next_double, next_uint64)
    return &replay.bits


cdef inline uint64_t next_uint64(void* counter) noexcept nogil:
    cdef uint64_t* state = <uint64_t*>counter
    state[0] += 0x9e3779b97f4a7c15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL
    return z ^ (z >> 31)


cdef inline uint32_t next_uint32(void* counter) noexcept nogil:
    return next_uint64(counter) >> 32


cdef inline double next_double(void* counter) noexcept nogil:
    return (next_uint64(counter) >> 11) / 9007199254740992.  # 53 bits, over 2⁵³
