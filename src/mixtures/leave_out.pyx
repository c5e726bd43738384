"""The predictive density of each row of a partition, given the other rows and their clusters."""

import numpy as np

cimport cython
from libc.math cimport log
from libc.string cimport memcpy

from dpfast._core.family cimport Family
from dpfast._core.vector cimport TILE, vector


@cython.final
cdef class Urn:
    """K occupied clusters and then the empty one. A row opens it with weight `opening`, or `alone` if it is alone."""

    cdef const double[:, ::1] clusters
    cdef const double[::1] sizes
    cdef double[::1] masses, scores
    cdef double sigma, opening, alone, others
    cdef Py_ssize_t count

    def __init__(self, clusters, sizes, double sigma, double opening, double alone):
        if len(clusters) != len(sizes) + 1:
            raise ValueError("the clusters do not match their sizes")
        self.clusters, self.sizes, self.count = clusters, np.array(sizes, float), len(sizes)
        self.sigma, self.opening, self.alone = sigma, opening, alone
        masses = np.zeros(self.count + 1)
        masses[:self.count] = np.subtract(sizes, sigma)
        self.masses, self.others, self.scores = masses, masses.sum(), np.zeros((self.count + 1) * TILE)

    cdef int check(self, Family family, const int[::1] labels, int points) except -1:
        if not (0 < points <= TILE and self.count and len(labels) * points == family.n_rows
                and self.clusters.shape[1] == family.width and 0 <= np.min(labels) <= np.max(labels) < self.count):
            raise ValueError("the clusters and labels do not match the family")
        return 0

    cdef void combine(self, const int* labels, int lanes, double* out) noexcept nogil:
        """Turn the scores into each lane's log mixture, under the weights of the rows other than its own."""
        cdef double* scores = &self.scores[0]
        cdef double[TILE] shift, own, new
        cdef int lane
        cdef double size
        for lane in range(lanes):
            if self.sizes[labels[lane]] == 1:
                scores[labels[lane] * TILE + lane] = -1e300
            if (self.alone if self.sizes[labels[lane]] == 1 else self.opening) == 0:
                scores[self.count * TILE + lane] = -1e300
        vector.normalise(scores, self.count + 1, shift, scores)
        for lane in range(lanes):
            size = self.sizes[labels[lane]]
            own[lane] = 1 if size > 1 else 1 - self.sigma  # what the row takes from its cluster's mass
            new[lane] = self.opening if size > 1 else self.alone
            scores[labels[lane] * TILE + lane] *= 1 - own[lane] / self.masses[labels[lane]]
        vector.total(scores, &self.masses[0], self.count, out)
        for lane in range(lanes):
            out[lane] += new[lane] * scores[self.count * TILE + lane]
            out[lane] = shift[lane] + log(out[lane] / (self.others - own[lane] + new[lane]))

    def in_place(self, Family family not None, const int[::1] labels not None):
        """Return each row's log density, for rows that the family reads just as the clusters hold them."""
        self.check(family, labels, 1)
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
                first += TILE
        return result[:family.n_rows]

    def by_removal(self, Family family not None, const int[::1] index not None, const int[::1] labels not None,
                   Family probe not None, int points):
        """Take each of the family's rows `index` out of its cluster, and score `points` rows of `probe` in its place.

        Return the log of their mean density. The probe forgets its imputed values, which are so integrated out.
        """
        self.check(probe, labels, points)
        if not (family.width == probe.width and len(index) == len(labels)
                and 0 <= np.min(index) <= np.max(index) < family.n_rows):
            raise ValueError("the probe and the rows do not match the family")
        result = np.zeros((len(labels), TILE))
        cdef double[:, ::1] out = result
        cdef double[::1] without = np.zeros(family.width)
        cdef int[TILE] rows, same, nobody = [-1, -1, -1, -1, -1, -1, -1, -1]
        cdef Py_ssize_t i
        cdef int lane
        with nogil:
            for i in range(labels.shape[0]):
                for lane in range(points):
                    rows[lane], same[lane] = i * points + lane, labels[i]
                memcpy(&without[0], &self.clusters[labels[i], 0], family.width * sizeof(double))
                if self.sizes[labels[i]] > 1:
                    family.load(&index[i], 1)
                    family.shift(&without[0], 0, -1)
                for lane in range(points):
                    probe.forget(rows[lane])
                probe.load(rows, points)
                probe.score(&self.clusters[0, 0], family.width, self.count + 1, nobody, &self.scores[0])
                probe.score(&without[0], family.width, 1, nobody, &self.scores[labels[i] * TILE])
                self.combine(same, points, &out[i, 0])
        top = result[:, :points].max(axis=1, keepdims=True)
        return top[:, 0] + np.log(np.exp(result[:, :points] - top).mean(axis=1))
