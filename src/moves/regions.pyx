"""Regions of similar rows: see regions.pxd."""

import numpy as np

cimport cython

from dpfast._core.variates cimport below


@cython.final
cdef class Regions:
    def __init__(self, region_of):
        """Take each row's region, numbered from 0."""
        self.bounds = np.append(0, np.bincount(region_of).cumsum()).astype(np.intp)
        self.region_of = np.array(region_of, np.intc)
        self.order = np.argsort(region_of, kind="stable").astype(np.intc)

    cdef int check(self, Py_ssize_t n_rows) except -1 nogil:
        if self.order.shape[0] != n_rows:
            raise ValueError("the regions do not match the rows")
        return 0

    cdef int near(self, int row, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t start = self.bounds[self.region_of[row]]
        return self.order[start + below(rng, self.bounds[self.region_of[row] + 1] - start)]
