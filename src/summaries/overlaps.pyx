"""Match the clusters of sampled partitions to those of one estimate, by the rows that they share."""

import numpy as np

cimport cython

ctypedef fused label:
    signed char
    short
    int


@cython.final
cdef class Overlaps:
    cdef const Py_ssize_t[::1] order, ends

    def __init__(self, labels):
        self.order, self.ends = np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()

    def match(self, const label[::1] draw not None, Py_ssize_t n_clusters):
        """Return two arrays of two rows: an index, and the number of rows shared with it.

        The first gives each of the draw's clusters its owner: the estimated cluster that has most of it, the
        lowest of equals. The second gives each estimated cluster the owner to which most of its rows go.
        """
        if self.order is None or len(draw) != len(self.order):
            raise ValueError("the draw and the estimate differ in length")
        cdef Py_ssize_t n_estimated = len(self.ends), i = 0, j, k, at, n_cells = 0, first
        owned, hosted = np.zeros((2, n_clusters), np.intp), np.zeros((2, n_estimated), np.intp)
        cdef Py_ssize_t[:, ::1] owner = owned, host = hosted
        cdef Py_ssize_t[::1] tally = np.zeros(max(n_clusters, n_estimated), np.intp)
        # The cells of the contingency table that are not empty: estimated cluster, drawn cluster, rows.
        cdef Py_ssize_t[:, ::1] cells = np.empty((min(len(draw), n_clusters * n_estimated), 3), np.intp)
        for j in range(n_estimated):
            first = n_cells
            while i < self.ends[j]:
                k = draw[self.order[i]]
                if not 0 <= k < n_clusters:
                    raise ValueError("a label is out of range")
                if not tally[k]:
                    cells[n_cells, 0], cells[n_cells, 1] = j, k
                    n_cells += 1
                tally[k] += 1
                i += 1
            for at in range(first, n_cells):
                k = cells[at, 1]
                cells[at, 2], tally[k] = tally[k], 0
                if cells[at, 2] > owner[1, k]:
                    owner[0, k], owner[1, k] = j, cells[at, 2]
        first = 0
        for at in range(n_cells):
            j, k = cells[at, 0], owner[0, cells[at, 1]]
            tally[k] += cells[at, 2]
            if tally[k] > host[1, j] or (tally[k] == host[1, j] and k < host[0, j]):
                host[0, j], host[1, j] = k, tally[k]
            if at + 1 == n_cells or cells[at + 1, 0] != j:
                for i in range(first, at + 1):
                    tally[owner[0, cells[i, 1]]] = 0
                first = at + 1
        return owned, hosted

    def vote(self, const label[::1] draw not None, Py_ssize_t n_clusters, double[:, ::1] votes not None):
        """Add one to each row's count for the owner of its cluster in the draw."""
        cdef const Py_ssize_t[::1] owner = self.match(draw, n_clusters)[0][0]
        if votes.shape[0] != len(draw) or votes.shape[1] != len(self.ends):
            raise ValueError("the votes do not match the estimate")
        cdef Py_ssize_t i
        for i in range(draw.shape[0]):
            votes[i, owner[draw[i]]] += 1
