"""A prior on partitions, times the likelihood of the classes that are known for some rows.

Each cluster has one class, drawn uniformly from the C known ones and one that is unseen, and its labelled rows show
it. So a cluster with labelled rows contributes 1 / (C + 1) if they agree, and 0 if they do not.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, log
from numpy.random cimport bitgen_t

from dpfast._core.partition_prior cimport PartitionPrior


@cython.final
cdef class KnownClasses(PartitionPrior):
    cdef PartitionPrior inner
    cdef const int[::1] classes     # by row: -1 where it is not known
    cdef int[::1] n_labelled        # by name
    cdef int[::1] class_of          # by name, where there are labelled rows
    cdef double chance              # of any one class
    cdef int[2] labelled_in_part

    def __init__(self, PartitionPrior inner not None, classes, Py_ssize_t n_classes):
        PartitionPrior.__init__(self, inner.process, (inner.alpha, inner.sigma), len(classes))
        self.by_row, self.inner, self.chance = True, inner, 1. / (n_classes + 1)
        self.classes = np.array(classes, np.intc)
        self.n_labelled, self.class_of = np.zeros((2, 0), np.intc)

    def values(self, slot_names):
        return self.inner.values(slot_names)

    def begin(self, row_names, slot_names):
        self.inner.begin(row_names, slot_names)
        classes, class_of = np.asarray(self.classes), np.asarray(self.class_of)
        names, classes = row_names[classes >= 0], classes[classes >= 0]
        class_of[names] = classes
        if np.any(class_of[names] != classes):
            raise ValueError("a cluster holds two of the known classes")
        self.n_labelled = np.bincount(names, minlength=self.capacity).astype(np.intc)

    def reserve(self, Py_ssize_t capacity):
        self.inner.reserve(capacity)
        more = 0, capacity - self.capacity
        self.n_labelled, self.class_of = np.pad(self.n_labelled, more), np.pad(self.class_of, more)
        PartitionPrior.reserve(self, capacity)

    def update(self, slot_names, sizes, generator):
        self.inner.update(slot_names, sizes, generator)
        self.alpha, self.sigma = self.inner.alpha, self.inner.sigma

    cdef double log_density(self, const int* names, const long long* sizes, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t slot, with_class = 0
        for slot in range(count):
            with_class += self.n_labelled[names[slot]] > 0
        return self.inner.log_density(names, sizes, count) + with_class * log(self.chance)

    cdef void row_masses(self, int row, int own, const int* names, const long long* sizes, Py_ssize_t count,
                         Py_ssize_t n_others, double* out) noexcept nogil:
        cdef Py_ssize_t slot
        self.inner.row_masses(row, own, names, sizes, count, n_others, out)
        if self.classes[row] < 0:
            return
        for slot in range(count):
            if self.n_labelled[names[slot]] == (names[slot] == own):
                out[slot] *= self.chance
            elif self.class_of[names[slot]] != self.classes[row]:
                out[slot] = 0
        out[count] *= self.chance

    cdef void leave(self, int row, int name, long long size) noexcept nogil:
        self.inner.leave(row, name, size)
        self.n_labelled[name] -= self.classes[row] >= 0

    cdef void join(self, int row, int name, long long size, Py_ssize_t n_clusters, bitgen_t* rng) noexcept nogil:
        self.inner.join(row, name, size, n_clusters, rng)
        if self.classes[row] >= 0:
            self.n_labelled[name] += 1
            self.class_of[name] = self.classes[row]

    cdef void begin_parts(self, int one, int other) noexcept nogil:
        self.inner.begin_parts(one, other)
        self.labelled_in_part[0] = self.labelled_in_part[1] = 0

    cdef void add_to_part(self, int row, int side) noexcept nogil:
        self.inner.add_to_part(row, side)
        self.labelled_in_part[side] += self.classes[row] >= 0

    cdef void weigh_parts(self, int row, double* masses) noexcept nogil:
        self.inner.weigh_parts(row, masses)

    cdef double log_split_excess(self, int one, int other, Py_ssize_t n_merged, bitgen_t* rng) noexcept nogil:
        cdef bint both_labelled = self.labelled_in_part[0] > 0 and self.labelled_in_part[1] > 0
        if one != other:
            both_labelled = self.n_labelled[one] > 0 and self.n_labelled[other] > 0
            if both_labelled and self.class_of[one] != self.class_of[other]:
                return INFINITY
        return self.inner.log_split_excess(one, other, n_merged, rng) + both_labelled * log(self.chance)

    cdef void split(self, int one, int other) noexcept nogil:
        self.inner.split(one, other)
        self.n_labelled[one], self.n_labelled[other] = self.labelled_in_part[0], self.labelled_in_part[1]
        self.class_of[other] = self.class_of[one]

    cdef void merge(self, int one, int other) noexcept nogil:
        self.inner.merge(one, other)
        if self.n_labelled[other]:
            self.class_of[one] = self.class_of[other]
        self.n_labelled[one] += self.n_labelled[other]
        self.n_labelled[other] = 0
