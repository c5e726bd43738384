"""Many mixtures at once, each under hyperparameters of its own.

The mixtures' components are the rows of one table, one mixture after another. Every function here
leaves the family at the last hyperparameters that it used.
"""

import numpy as np

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.string cimport memcpy

from dpfast._core.family cimport Family
from dpfast._core.mixture cimport adopt, checked_indices
from dpfast._core.vector cimport TILE, vector


cdef int[TILE] NOBODY = [-1, -1, -1, -1, -1, -1, -1, -1]


cdef int require(bint condition) except -1:
    if not condition:
        raise ValueError("the mixtures do not match each other, the family or its rows")
    return 0


def pool(Family family not None, const double[:, ::1] clusters not None, groups, Py_ssize_t n_groups):
    """Return the statistics of each group of clusters. Group -1 is left out."""
    require(clusters.shape[1] == family.width and family.width)
    cdef const Py_ssize_t[::1] group = checked_indices(groups, clusters.shape[0], n_groups, -1)
    result = np.zeros((n_groups, family.width))
    cdef double[:, ::1] pooled = result
    cdef Py_ssize_t k
    with nogil:
        for k in range(clusters.shape[0]):
            if group[k] >= 0:
                family.merge(&pooled[group[k], 0], &clusters[k, 0], 1)
    return result.take(family.statistic_columns, axis=1)


def gather(Family family not None, labels, Py_ssize_t n_clusters, weights=None):
    """Return the statistics of the clusters into which `labels` put the family's rows, each with its weight."""
    require(family.width)
    cdef const Py_ssize_t[::1] label = checked_indices(labels, family.n_rows, n_clusters)
    cdef const double[:] weight = np.broadcast_to(1.0 if weights is None else weights, family.n_rows)
    result = np.zeros((n_clusters, family.width))
    cdef double[:, ::1] clusters = result
    cdef Py_ssize_t first = 0
    cdef int lane
    with nogil:
        while first < family.n_rows:
            for lane in range(family.load_from(first)):
                if weight[first + lane]:
                    family.accumulate(&clusters[label[first + lane], 0], lane, weight[first + lane])
            first += TILE
    return result.take(family.statistic_columns, axis=1)


@cython.final
cdef class Stack:
    """Mixture s has `counts[s]` rows of `table`, with their `masses`, and the cluster `empty[s]` with mass `rest[s]`.

    The table holds clusters, which score rows by their predictive densities, or else drawn parameters.
    """

    cdef const double[:, ::1] table, empty, hypers
    cdef const double[::1] masses, rest
    cdef const Py_ssize_t[::1] starts
    cdef bint is_drawn
    cdef readonly Py_ssize_t n_mixtures, most

    def __init__(self, table, counts, masses, empty, rest, hypers, bint is_drawn=False):
        self.table, self.masses, self.empty, self.rest, self.hypers = table, masses, empty, rest, hypers
        self.n_mixtures, self.is_drawn = len(counts), is_drawn
        counts = checked_indices(counts, len(empty), len(table) + 1, 1)
        require(len(table) == len(masses) == counts.sum() and len(rest) == len(hypers) == len(counts) > 0)
        self.starts, self.most = np.append(0, counts.cumsum()), counts.max()

    cdef int check(self, Family family) except -1:
        require(self.n_mixtures and family.width and self.table.shape[1])
        require(self.table.shape[1] == (family.n_parameters if self.is_drawn else family.width))
        return require(self.empty.shape[1] == family.width and self.hypers.shape[1] == family.n_hyper)

    cdef Py_ssize_t begin(self, Family family, Py_ssize_t mixture, double* masses) noexcept nogil:
        """Turn to a mixture: copy out its masses, the rest last, and return its number of rows in the table."""
        cdef Py_ssize_t count = self.starts[mixture + 1] - self.starts[mixture]
        adopt(family, self.hypers, mixture)
        memcpy(masses, &self.masses[self.starts[mixture]], count * sizeof(double))
        masses[count] = self.rest[mixture]
        return count

    cdef void score(self, Family family, Py_ssize_t mixture, bint with_rest, double* out) noexcept nogil:
        """Fill a line for each of a mixture's components, and one for the rest."""
        cdef Py_ssize_t start = self.starts[mixture], count = self.starts[mixture + 1] - start
        cdef int lane
        if self.is_drawn:
            family.log_likelihood(&self.table[start, 0], self.table.shape[1], count, out)
        else:
            family.score(&self.table[start, 0], family.width, count, NOBODY, out)
        if with_rest and self.rest[mixture] > 0:
            family.score(&self.empty[mixture, 0], family.width, 1, NOBODY, out + count * TILE)
        else:
            for lane in range(TILE):
                out[count * TILE + lane] = -INFINITY

    def log_each(self, Family family not None):
        """Return (rows, mixtures) log densities."""
        self.check(family)
        cdef Py_ssize_t mixture, count, tile, n_tiles = (family.n_rows + TILE - 1) // TILE
        totals, shifts = np.empty((2, self.n_mixtures, n_tiles * TILE))
        cdef double[:, ::1] total = totals, shift = shifts
        cdef double[::1] scores = np.zeros((self.most + 1) * TILE), masses = np.zeros(self.most + 1)
        with nogil:
            for mixture in range(self.n_mixtures):
                count = self.begin(family, mixture, &masses[0])
                for tile in range(n_tiles):
                    family.load_from(tile * TILE)
                    self.score(family, mixture, True, &scores[0])
                    vector.normalise(&scores[0], count + 1, &shift[mixture, tile * TILE], &scores[0])
                    vector.total(&scores[0], &masses[0], count + 1, &total[mixture, tile * TILE])
        with np.errstate(divide="ignore"):
            return np.add(np.log(totals, out=totals), shifts, out=totals).T[:family.n_rows]

    def sums(self, Family family not None, groups=None, Py_ssize_t n_groups=1):
        """Sum mass × density over all the mixtures, as (rows, groups) multiples of exp(shift), and return both.

        `groups` has an entry for each row of the table, and leaves out the rest. Without it there is one group.
        """
        self.check(family)
        cdef bint whole = groups is None
        cdef const Py_ssize_t[::1] group = None if whole else checked_indices(groups, self.table.shape[0], n_groups)
        cdef Py_ssize_t mixture, count, k, tile, n_tiles = (family.n_rows + TILE - 1) // TILE
        require(n_groups > 0)
        result, shifts = np.zeros((n_tiles, n_groups, TILE)), np.full(n_tiles * TILE, -DBL_MAX)
        cdef double[:, :, ::1] sums = result
        cdef double[::1] shift = shifts, scores = np.zeros((self.most + 2) * TILE), masses = np.zeros(self.most + 1)
        cdef double[TILE] line, shrinkage
        cdef double* target
        cdef int lane
        with nogil:
            for mixture in range(self.n_mixtures):
                count = self.begin(family, mixture, &masses[0])
                for tile in range(n_tiles):
                    family.load_from(tile * TILE)
                    self.score(family, mixture, whole, &scores[0])
                    # The old shift rides along as one more score, and comes out as the factor on the old sums.
                    memcpy(&scores[(count + 1) * TILE], &shift[tile * TILE], sizeof(line))
                    vector.normalise(&scores[0], count + 2, &shift[tile * TILE], &scores[0])
                    memcpy(shrinkage, &scores[(count + 1) * TILE], sizeof(line))
                    for k in range(n_groups):
                        for lane in range(TILE):
                            sums[tile, k, lane] *= shrinkage[lane]
                    for k in range(1 if whole else count):
                        if whole:
                            vector.total(&scores[0], &masses[0], count + 1, line)
                        else:
                            for lane in range(TILE):
                                line[lane] = masses[k] * scores[k * TILE + lane]
                        target = &sums[tile, 0 if whole else group[self.starts[mixture] + k], 0]
                        for lane in range(TILE):
                            target[lane] += line[lane]
        return result.transpose(0, 2, 1).reshape(-1, n_groups)[:family.n_rows], shifts[:family.n_rows]
