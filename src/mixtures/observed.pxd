# The predictive density of what was observed of a row, with its latent values integrated out.

from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.vector cimport TILE


cdef inline double log_observed(Family family, int row, const double* cluster, bitgen_t* rng) noexcept nogil:
    """Return the log of an unbiased estimate, from one draw of the latent values; with NULL, from the present ones.

    The cluster must not hold the row. The row is left loaded, at those values and with its missing ones forgotten.
    """
    cdef int[TILE] nobody = [-1, -1, -1, -1, -1, -1, -1, -1]
    cdef double[TILE] scores
    cdef double log_weight = family.propose(row, cluster, rng)
    family.forget(row)
    family.load(&row, 1)
    family.score(cluster, family.width, 1, nobody, scores)
    return scores[0] + log_weight
