"""Join sets of components two at a time, the closest first. A set goes by the lowest of its components' numbers."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_PI, atan, tan


cpdef double separation(double gap) noexcept nogil:
    """Map how far a log closeness falls short of the cut onto 0..1, with the cut at 1/2. Averages then act as votes."""
    return 0.5 + atan(gap) / M_PI


cdef class Agglomeration:
    """A subclass measures the closeness of two sets, and says what becomes of two that are joined.

    Where measuring is dear it may give an upper bound, which is settled only if it comes to be the highest.
    """

    def __init__(self, masses):
        self.masses, self.count = np.array(masses, float), len(masses)
        if not (self.count and np.min(masses) > 0):
            raise ValueError("every component needs a positive mass")
        self.closeness, self.nearest = np.full((self.count, self.count), -INFINITY), np.zeros(self.count, np.intp)
        self.is_settled = np.zeros((self.count, self.count), np.uint8)

    cdef void absorb(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Make set a stand for both, in all but `masses` and `closeness`."""

    cdef double bound(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Return at least the closeness of two sets, or minus infinity if they are remote."""
        return 0

    cdef double measure(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return self.bound(a, b)

    cdef void put(self, Py_ssize_t a, Py_ssize_t b, double closeness, bint is_settled) noexcept nogil:
        self.closeness[a, b] = self.closeness[b, a] = closeness
        self.is_settled[a, b] = self.is_settled[b, a] = is_settled

    cdef void find_nearest(self, Py_ssize_t a) noexcept nogil:
        cdef Py_ssize_t b
        for b in range(self.count):
            if self.closeness[a, b] > self.closeness[a, self.nearest[a]]:
                self.nearest[a] = b

    cdef void fill(self) noexcept nogil:
        cdef Py_ssize_t a, b
        for a in range(self.count):
            for b in range(a):
                if self.masses[a] and self.masses[b]:
                    self.put(a, b, self.measure(a, b) if self.all_are_remote else self.bound(a, b), self.all_are_remote)
        for a in range(self.count):
            self.find_nearest(a)

    cdef Py_ssize_t closest(self) noexcept nogil:
        """Return one of the closest two sets; the other is its `nearest`. Remote ones are measured only at the end."""
        cdef Py_ssize_t a, b, other
        while True:
            a = 0
            for other in range(self.count):
                if self.closeness[other, self.nearest[other]] > self.closeness[a, self.nearest[a]]:
                    a = other
            b = self.nearest[a]
            if self.is_settled[a, b] or not self.closeness[a, b] > -INFINITY:
                return a
            self.put(a, b, self.measure(a, b), True)
            self.find_nearest(a)
            self.find_nearest(b)

    cdef void join(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t other
        cdef double bound, best
        self.absorb(a, b)
        self.masses[a] += self.masses[b]
        self.masses[b] = 0
        self.put(a, b, -INFINITY, True)
        for other in range(self.count):
            if not self.masses[other] or other == a:
                continue
            best, bound = self.closeness[other, self.nearest[other]], self.bound(a, other)
            if bound > -INFINITY:
                self.put(a, other, bound, False)
            elif self.all_are_remote:  # then it is enough to take the nearer of the two
                self.put(a, other, max(self.closeness[a, other], self.closeness[b, other]), True)
            else:
                self.put(a, other, -INFINITY, True)
            self.put(b, other, -INFINITY, True)
            if self.closeness[other, a] >= best:
                self.nearest[other] = a
            elif self.nearest[other] == a or self.nearest[other] == b:
                self.find_nearest(other)
        self.find_nearest(a)

    def run(self):
        """Join all, and return each step's two sets and its closeness, which is taken as no more than the last's."""
        pairs, levels = np.empty((self.count - 1, 2), np.intp), np.empty(self.count - 1)
        cdef Py_ssize_t[:, ::1] pair = pairs
        cdef double[::1] level = levels
        cdef Py_ssize_t step, a, b
        self.fill()
        for step in range(self.count - 1):
            a = self.closest()
            if self.closeness[a, self.nearest[a]] == -INFINITY:
                self.all_are_remote = True
                self.fill()
                a = self.closest()
            b = self.nearest[a]
            if not self.closeness[a, b] > -INFINITY:
                raise ValueError("the closeness of two components is not a number")
            level[step] = min(self.closeness[a, b], level[step - 1]) if step else self.closeness[a, b]
            pair[step, 0], pair[step, 1] = min(a, b), max(a, b)
            self.join(pair[step, 0], pair[step, 1])
        return pairs, levels


cdef class AverageLinkage(Agglomeration):
    """The closeness of two sets is minus the mean `separation` of their components, weighted by mass."""

    cdef double[:, ::1] means

    def __init__(self, separations, masses):
        Agglomeration.__init__(self, masses)
        self.means = np.array(separations, float, order="C").reshape(self.count, self.count)

    cdef void absorb(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t other
        cdef double share = self.masses[b] / (self.masses[a] + self.masses[b])
        for other in range(self.count):
            self.means[a, other] += share * (self.means[b, other] - self.means[a, other])
            self.means[other, a] = self.means[a, other]

    cdef double bound(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return -self.means[a, b]


@cython.final
cdef class WardLinkage(AverageLinkage):
    """The same up to the cut. Past it, a gap counts by the sets' sizes as in Ward's method, so that large sets last.

    The masses sum to 1, and a gap between two halves is left as it is.
    """

    cdef double bound(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef double gap = tan(M_PI * (self.means[a, b] - 0.5))
        if gap <= 0:
            return -self.means[a, b]
        return -separation(gap * 4 * self.masses[a] * self.masses[b] / (self.masses[a] + self.masses[b]))


def levels_of_pairs(const Py_ssize_t[:, ::1] pairs not None, const double[::1] levels not None, double diagonal):
    """Return, for each pair of components, the level of the step that joins them."""
    cdef Py_ssize_t step, a, b, last = 0, count = len(levels) + 1
    if not (pairs.shape[0] == count - 1 and pairs.shape[1] == 2):
        raise ValueError("the steps do not match their levels")
    result = np.full((count, count), diagonal)
    cdef double[:, ::1] out = result
    cdef Py_ssize_t[::1] following = np.full(count, -1, np.intp)
    cdef unsigned char[::1] is_absorbed = np.zeros(count, np.uint8)
    for step in range(count - 1):
        a, b = pairs[step, 0], pairs[step, 1]
        if not 0 <= a < b < count or is_absorbed[a] or is_absorbed[b]:
            raise ValueError("the steps do not form a tree")
        while a >= 0:
            b = pairs[step, 1]
            while b >= 0:
                out[a, b] = out[b, a] = levels[step]
                b = following[b]
            last, a = a, following[a]
        following[last], is_absorbed[pairs[step, 1]] = pairs[step, 1], True
    return result
