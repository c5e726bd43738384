"""The number of tables that n customers take in a Chinese restaurant of concentration c.

Customer j, counted from 0, opens a table with probability c / (c + j), whatever the others do. One uniform for each
would cost n, which may be a read depth in the millions. So unlikely customers are skipped over by thinning, and
where many open tables they are taken in blocks. The cost is at most about √n.
"""

from libc.math cimport floor, log1p, sqrt
from libc.stdint cimport uint64_t

from dpfast._core.variates cimport bits_of, exponential, gamma, uniform


cdef double LIKELY = 0.07      # from this probability up, a draw for each customer is cheaper than skipping
cdef double FEW_TRIALS = 32    # of a binomial count, which are then drawn one by one
cdef double BLOCK_EXTRAS = 8   # the candidates for thinning in a block, whose cost then matches its binomial count's
cdef double BLOCK_TABLES = 96  # a block that would open fewer is not worth a binomial count


cdef double draw_tables(bitgen_t* rng, double customers, double concentration) noexcept nogil:
    cdef double tables = min(customers, 1), at = 1, chance, length, least, extras
    while at < customers:
        chance = concentration / (concentration + at)
        length = min(floor(sqrt(BLOCK_EXTRAS * at / chance)), customers - at) if at * chance > BLOCK_TABLES else 0
        if length * chance > BLOCK_TABLES:
            # Each customer of the block has the chance `least`, after a first chance that makes up his own.
            least = concentration / (concentration + at + length)
            extras = thinned(rng, at, at + length, concentration, least)
            tables += extras + binomial(rng, length - extras, least)
        else:
            length = min(max(at, FEW_TRIALS), customers - at)
            if chance < LIKELY:
                tables += thinned(rng, at, at + length, concentration, 0)
            else:
                tables += one_by_one(rng, at, at + length, concentration)
        at += length
    return tables


cdef inline double one_by_one(bitgen_t* rng, double at, double end, double concentration) noexcept nogil:
    # A uniform's first byte settles its comparison 255 times in 256, and only otherwise is the rest of it drawn.
    cdef Py_ssize_t tables = 0, customer
    cdef uint64_t bits = 0
    cdef double seats = concentration + at, bar = 256 * concentration, gap
    for customer in range(<Py_ssize_t>(end - at)):
        bits = bits >> 8 if customer & 7 else rng.next_uint64(rng.state)
        gap = bar - <int>(bits & 255) * seats
        tables += gap >= seats
        if (gap > 0) & (gap < seats):
            tables += uniform(rng) * seats < gap
        seats += 1
    return tables


cdef double thinned(bitgen_t* rng, double at, double end, double concentration, double least) noexcept nogil:
    """Count the customers from `at` to `end` who succeed, each with probability (his chance - least) / (1 - least)."""
    cdef double bound = concentration / (concentration + at) - least, count = 0
    cdef double rate = -log1p(-bound / (1 - least))
    while rate > 0:
        at += floor(exponential(rng) / rate)
        if at >= end:
            break
        count += (uniform(rng) * bound + least) * (concentration + at) < concentration
        at += 1
    return count


cdef double binomial(bitgen_t* rng, double trials, double chance) noexcept nogil:
    """Count the uniforms below `chance`. Their median is a beta variate, and settles half of them."""
    cdef double count = 0, rank, median
    cdef int _
    while trials > FEW_TRIALS:
        rank = floor(0.5 * (trials + 1))
        median = gamma(rng, rank)
        median /= median + gamma(rng, trials + 1 - rank)
        if median < chance:
            count, trials, chance = count + rank, trials - rank, (chance - median) / (1 - median)
        else:
            trials, chance = rank - 1, chance / median
    for _ in range(<int>trials):
        count += uniform(rng) < chance
    return count


def sample(double customers, double concentration, Py_ssize_t count, generator):
    cdef bitgen_t* rng = bits_of(generator)
    return [draw_tables(rng, customers, concentration) for _ in range(count)]
