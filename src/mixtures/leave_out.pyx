"""The predictive density of each row of a partition, given the other rows and their clusters."""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, exp, log
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from dpfast._core.family cimport Family
from dpfast._core.observed cimport log_observed
from dpfast._core.partition_prior cimport PartitionPrior, mass
from dpfast._core.variates cimport bits_of
from dpfast._core.vector cimport TILE, vector


cdef enum:
    LATENT_DRAWS = 8       # of a row's latent values, in each cluster that matters to it
    SIGNAL_PERIOD = 64     # steps between looks for Ctrl-C: 0.2 s with hundreds of clusters in a hundred columns

cdef double IMPOSSIBLE = -1e300    # a score that adds nothing, and unlike -∞ can be subtracted from itself
cdef double LOG_NEGLIGIBLE = -9.2  # one draw is enough for a cluster with under 10⁻⁴ of the leading term
cdef int[TILE] NOBODY = [-1, -1, -1, -1, -1, -1, -1, -1]


@cython.final
cdef class Urn:
    """K occupied clusters and then the empty one, under an exchangeable prior."""

    cdef const double[:, ::1] clusters
    cdef const double[::1] sizes
    cdef double[::1] masses, log_masses, scores
    cdef double[::1] remaining  # a cluster's mass without one of its rows
    cdef double opening, alone  # the mass of a new cluster for a row that has company, and for one that has none
    cdef double total_mass
    cdef Py_ssize_t count

    def __init__(self, clusters, sizes, PartitionPrior prior not None):
        cdef Py_ssize_t k
        if not len(sizes) or len(clusters) != len(sizes) + 1:
            raise ValueError("the clusters do not match their sizes")
        self.clusters, self.sizes, self.count = clusters, np.array(sizes, float), len(sizes)
        prior.reserve(self.count + 1)
        self.opening, self.alone = prior.opening(self.count), prior.opening(self.count - 1)
        self.masses, self.remaining = np.zeros((2, self.count))
        for k in range(self.count):
            self.masses[k] = mass(prior, self.sizes[k])
            self.remaining[k] = mass(prior, self.sizes[k] - 1) if self.sizes[k] > 1 else 0
        self.total_mass, self.scores = np.sum(self.masses), np.zeros((self.count + 1) * TILE)
        with np.errstate(divide="ignore"):
            self.log_masses = np.log(np.append(self.masses, max(self.opening, self.alone)))

    cdef int check(self, Family family, const int[::1] labels) except -1:
        if not (self.count and len(labels) == family.n_rows and self.clusters.shape[1] == family.width
                and 0 <= np.min(labels) <= np.max(labels) < self.count):
            raise ValueError("the clusters and labels do not match the family")
        return 0

    cdef void combine(self, const int* labels, int lanes, double* out) noexcept nogil:
        """Turn the scores into each lane's log mixture, under the weights of the rows other than its own."""
        cdef double* scores = &self.scores[0]
        cdef double[TILE] shift, new
        cdef int lane, own
        for lane in range(lanes):
            own = labels[lane]
            new[lane] = self.opening if self.sizes[own] > 1 else self.alone
            if self.sizes[own] == 1:
                scores[own * TILE + lane] = IMPOSSIBLE
            if new[lane] == 0:
                scores[self.count * TILE + lane] = IMPOSSIBLE
        vector.normalise(scores, self.count + 1, shift, scores)
        for lane in range(lanes):
            own = labels[lane]
            scores[own * TILE + lane] *= self.remaining[own] / self.masses[own]
        vector.total(scores, &self.masses[0], self.count, out)
        for lane in range(lanes):
            own = labels[lane]
            out[lane] += new[lane] * scores[self.count * TILE + lane]
            out[lane] /= self.total_mass - self.masses[own] + self.remaining[own] + new[lane]
            out[lane] = shift[lane] + log(out[lane])

    def in_place(self, Family family not None, const int[::1] labels not None):
        """Return each row's log density, for rows that the family reads just as the clusters hold them."""
        self.check(family, labels)
        result = np.zeros(family.n_rows + TILE)
        cdef double[::1] out = result
        cdef Py_ssize_t first = 0
        cdef int lane, lanes
        cdef int[TILE] own
        with nogil:
            while first < family.n_rows:
                lanes = family.load_from(first)
                for lane in range(TILE):
                    own[lane] = labels[first + lane] if lane < lanes and self.sizes[labels[first + lane]] > 1 else -1
                family.score(&self.clusters[0, 0], family.width, self.count + 1, own, &self.scores[0])
                self.combine(&labels[first], lanes, &out[first])
                hear_signals(first // TILE)
                first += TILE
        return result[:family.n_rows]

    def by_removal(self, Family family not None, const int[::1] labels not None, const int[::1] rows not None,
                   generator):
        """Return the log density of what was observed of each of `rows`, which the clusters hold at latent values.

        The family's latent values for those rows are overwritten.
        """
        self.check(family, labels)
        if len(rows) and not 0 <= np.min(rows) <= np.max(rows) < family.n_rows:
            raise ValueError("the rows do not match the family")
        result = np.zeros(len(rows) + TILE)
        cdef double[::1] out = result, without = np.zeros(family.width)
        cdef bitgen_t* rng = bits_of(generator)
        cdef Py_ssize_t at
        cdef int row, own
        with nogil:
            for at in range(rows.shape[0]):
                row, own = rows[at], labels[rows[at]]
                if self.sizes[own] > 1:
                    memcpy(&without[0], &self.clusters[own, 0], family.width * sizeof(double))
                    family.load(&row, 1)
                    family.shift(&without[0], 0, -1)
                else:
                    own = self.count  # alone, the row has opened the empty cluster
                    memcpy(&without[0], &self.clusters[own, 0], family.width * sizeof(double))
                if family.has_rounding:
                    self.estimate_scores(family, row, own, &without[0], rng)
                else:
                    family.forget(row)
                    family.load(&row, 1)
                    family.score(&self.clusters[0, 0], family.width, self.count + 1, NOBODY, &self.scores[0])
                    family.score(&without[0], family.width, 1, NOBODY, &self.scores[own * TILE])
                self.combine(&labels[row], 1, &out[at])
                hear_signals(at)
        return result[:len(rows)]

    cdef void estimate_scores(self, Family family, int row, int own, const double* without,
                              bitgen_t* rng) noexcept nogil:
        """Write the first lane's scores, by importance sampling of the row's latent values in each cluster.

        The chain's own values count among the draws for the row's own cluster. The reciprocal of the mixture then
        has the right expectation, as in conditional importance sampling (Andrieu, Doucet and Holenstein 2010).
        """
        cdef double* scores = &self.scores[0]
        cdef double leading
        cdef Py_ssize_t k
        scores[own * TILE] = log_mean_observed(family, row, without, rng, True)
        leading = scores[own * TILE] + self.log_masses[own]
        for k in range(self.count + 1):
            if k != own:
                scores[k * TILE] = log_observed(family, row, &self.clusters[k, 0], rng)
                if scores[k * TILE] + self.log_masses[k] > leading + LOG_NEGLIGIBLE:
                    scores[k * TILE] = log_mean_observed(family, row, &self.clusters[k, 0], rng, False)


cdef double log_mean_observed(Family family, int row, const double* cluster, bitgen_t* rng,
                              bint keeps_first) noexcept nogil:
    """Average `log_observed` over several draws, of which the first may be the present values."""
    cdef double[LATENT_DRAWS] terms
    cdef double top = IMPOSSIBLE, total = 0
    cdef int draw
    for draw in range(LATENT_DRAWS):
        terms[draw] = log_observed(family, row, cluster, NULL if keeps_first and draw == 0 else rng)
        top = max(top, terms[draw])
    for draw in range(LATENT_DRAWS):
        total += exp(terms[draw] - top)
    return top + log(total / LATENT_DRAWS) if total > 0 else -INFINITY


cdef inline int hear_signals(Py_ssize_t step) except -1 nogil:
    if step % SIGNAL_PERIOD == 0:
        with gil:
            PyErr_CheckSignals()
    return 0
