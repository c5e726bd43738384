"""The number of tables that n customers take in a Chinese restaurant of concentration c.

Customer j, counted from 0, opens a table with probability c / (c + j), whatever the others do. One uniform for each
would cost n, which may be a read depth in the millions. So unlikely customers are skipped over by thinning, and
where many open tables they are taken in blocks. The cost is at most about √n.
"""

from libc.math cimport fabs, floor, log1p, sqrt
from libc.stdint cimport uint64_t

from dpfast._core.variates cimport bits_of, exponential, gamma, uniform


cdef double LIKELY = 0.07     # from this probability up, a draw for each customer is cheaper than skipping
cdef double FEW_TRIALS = 32   # of a binomial count, which are then drawn one by one
cdef double BLOCK_DOUBTS = 8  # the doubtful customers of a block, whose cost then matches its binomial count's
cdef double BLOCK_COST = 300  # in draws for one customer each


cdef double draw_tables(bitgen_t* rng, double customers, double concentration) noexcept nogil:
    cdef double tables = min(customers, 1), at = 1, chance, length, least, doubtful
    cdef double block_tables = sqrt(BLOCK_DOUBTS * concentration)
    while at < customers:
        chance = concentration / (concentration + at)
        length = min(floor(block_tables / chance), customers - at)
        if length * min(chance / LIKELY, 1) > BLOCK_COST:
            # A customer whose uniform is under the block's least chance opens a table, and one whose uniform is over
            # its greatest does not. Only those in between have to be found.
            least = concentration / (concentration + at + length)
            tables += thinned(rng, at, at + length, concentration, least, &doubtful)
            tables += binomial(rng, length - doubtful, least / (1 - (chance - least)))
        else:
            length = min(max(at, FEW_TRIALS), customers - at)
            if chance < LIKELY:
                tables += thinned(rng, at, at + length, concentration, 0, &doubtful)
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
        if fabs(2 * gap - seats) < seats:
            gap -= uniform(rng) * seats
        tables += gap > 0
        seats += 1
    return tables


cdef double thinned(bitgen_t* rng, double at, double end, double concentration, double least,
                    double* doubtful) noexcept nogil:
    """Count the customers from `at` to `end` whose uniforms lie between `least` and their own chance.

    `doubtful` becomes the number of those between `least` and the first customer's chance.
    """
    cdef double width = concentration / (concentration + at) - least, rate = -log1p(-width), count = 0
    doubtful[0] = 0
    while rate > 0:
        at += floor(exponential(rng) / rate)
        if at >= end:
            break
        count += (least + uniform(rng) * width) * (concentration + at) < concentration
        doubtful[0] += 1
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
