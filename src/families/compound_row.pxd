# One row of Dirichlet-multinomial counts, as a list of entries in the order of their cells. A cell that has no entry
# has a count of 0. The caller writes `n_entries`, `cells` and `counts`, and then calls `tally`.

cimport cython
from numpy.random cimport bitgen_t

from dpfast._core.dirichlet cimport Dirichlet
from dpfast._core.dispersed cimport RisingSum


cdef enum:
    MOST_REPEATS = 128  # in an exact sum over table counts, whose terms reach its factorial


# The cells with positive counts, each a bin, and then one bin for all the other cells that are not missing.
cdef struct Bin:
    double count, mass  # the mass is the cluster's Dirichlet parameter
    double share, tables, table_variance, log_step


@cython.final
cdef class CompoundRow:
    cdef Py_ssize_t n_cells, n_entries, n_missing, n_positive
    cdef int[::1] cells
    cdef double[::1] counts, tables, log_shares  # by entry; a missing count is NaN
    cdef double total, log_seen_share            # of the cells that are not missing
    cdef RisingSum terms

    cdef Bin[::1] bins
    cdef Py_ssize_t n_bins
    cdef double seen_mass, missing_mass, size

    cdef void tally(self) noexcept nogil

    # Set the shares: from each cell's log probability, or near their mode in a cluster that is joined by the row.
    cdef void take_shares(self, const double* log_probabilities) noexcept nogil
    cdef void fit_shares(self, Dirichlet prior, const double* cluster, double size) noexcept nogil

    # The next three are given the shares. The log likelihood depends on the size through rising factorials, which
    # are added to `terms`, and through a power of the size, whose exponent is returned.
    cdef double add_terms(self, RisingSum terms, double size) noexcept nogil
    cdef double log_likelihood(self, double size) noexcept nogil
    # Write `tables`, and return the row's wait: see compound.pyx.
    cdef double draw_latent(self, double size, bitgen_t* rng) noexcept nogil

    # The log probability of the counts, with the shares integrated over the cluster's posterior.
    cdef double log_predictive(self, Dirichlet prior, const double* cluster, double size) noexcept nogil


# The mean and variance of a table count, to within 0.03.
cdef void table_moments(double customers, double concentration, double* mean, double* variance) noexcept nogil
