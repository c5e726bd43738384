"""Join components two at a time, the closest first. docs/groups.md gives the reasons for the measure of closeness.

A set of joined components goes by the lowest of their numbers.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_PI, atan, exp, fabs, log, log1p, sqrt, tan

cdef enum:
    GRID = 24  # the points between two sets' centres at which their density is read

cdef double LOG_NEGLIGIBLE = -12  # a term this far below the largest is left out of a sum
cdef double TOUCHING = 1e-3  # sets that share less of the smaller's rows than this are joined last, as is quicker
cdef double DISPUTE = 1.5
cdef double CAUTION = 0.4
cdef double LEAST_REACH = 0.1


cpdef double separation(double gap) noexcept nogil:
    """Map how far a log closeness falls short of the cut onto 0..1, with the cut at 1/2. Averages then act as votes."""
    return 0.5 + atan(gap) / M_PI


cdef class Agglomeration:
    """A subclass measures the closeness of two sets, and says what becomes of two that are joined.

    Where measuring is dear it may give an upper bound, which is settled only if it comes to be the highest.
    """

    cdef Py_ssize_t count
    cdef double[:, ::1] closeness   # symmetric; minus infinity on the diagonal, and for sets that are no more
    cdef unsigned char[:, ::1] is_settled
    cdef double[::1] masses         # zero for a set that is no more
    cdef Py_ssize_t[::1] nearest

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

    cdef void fill(self, bint settle) noexcept nogil:
        cdef Py_ssize_t a, b
        for a in range(self.count):
            for b in range(a):
                if self.masses[a] and self.masses[b]:
                    self.put(a, b, self.measure(a, b) if settle else self.bound(a, b), settle)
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
        cdef double bound
        self.absorb(a, b)
        self.masses[a] += self.masses[b]
        self.masses[b] = 0
        for other in range(self.count):
            if self.masses[other] and other != a:
                bound = self.bound(a, other)
                if bound > -INFINITY:
                    self.put(a, other, bound, False)
                else:  # a remote set is as close as it was to the nearer of the two
                    self.put(a, other, max(self.closeness[a, other], self.closeness[b, other]), True)
            self.put(b, other, -INFINITY, True)
        for other in range(self.count):
            if self.masses[other] and (other == a or self.nearest[other] == a or self.nearest[other] == b):
                self.find_nearest(other)
            elif self.closeness[other, a] > self.closeness[other, self.nearest[other]]:
                self.nearest[other] = a

    def run(self):
        """Join all, and return each step's two sets and its closeness, which is taken as no more than the last's."""
        pairs, levels = np.empty((self.count - 1, 2), np.intp), np.empty(self.count - 1)
        cdef Py_ssize_t[:, ::1] pair = pairs
        cdef double[::1] level = levels
        cdef Py_ssize_t step, a, b
        self.fill(False)
        for step in range(self.count - 1):
            a = self.closest()
            if self.closeness[a, self.nearest[a]] == -INFINITY:
                self.fill(True)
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


@cython.final
cdef class Border:
    """The share of all rows that lies on the border between each pair of sets."""

    cdef double[:, ::1] between     # sets by sets
    cdef double[:, ::1] parts       # sets by the other set's components

    def __init__(self, shares, Py_ssize_t count):
        self.between = np.array(shares, float, order="C").reshape(count, count)
        self.parts = np.array(self.between)

    cdef void absorb(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t other
        for other in range(self.between.shape[0]):
            self.between[a, other] += self.between[b, other]
            self.between[other, a] = self.between[a, other]
            self.parts[a, other] += self.parts[b, other]


@cython.final
cdef class BorderLinkage(Agglomeration):
    """Two sets are close if many rows lie on their border, and their density has no valley there.

    `log_scores` holds log(share × density) for each row and component, and is overwritten. `labels` give each row a
    component, and each component a row. `weights` sum to 1. `confusion` and `dispute` are shares of the rows.
    """

    cdef double[:, ::1] log_scores
    cdef const double[::1] weights, shares
    cdef const Py_ssize_t[::1] order, starts   # the rows, sorted by component
    cdef Py_ssize_t[::1] following             # the next component of the same set, or -1
    cdef Border confusion, dispute
    cdef double[::1] means, precisions, log_peaks, terms   # of the log ratio, in each component of a pair of sets

    def __init__(self, log_scores, labels, weights, confusion, dispute):
        self.log_scores, self.weights = log_scores, weights
        self.shares = np.bincount(labels, weights)
        Agglomeration.__init__(self, self.shares)
        if log_scores.shape != (len(labels), self.count):
            raise ValueError("the scores do not match the rows and components")
        self.order, self.starts = np.argsort(labels, kind="stable"), np.append(0, np.bincount(labels).cumsum())
        self.following = np.full(self.count, -1, np.intp)
        self.confusion, self.dispute = Border(confusion, self.count), Border(dispute, self.count)
        self.means, self.precisions, self.log_peaks, self.terms = np.empty((4, self.count))

    cdef void absorb(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t i, last = a
        cdef double gap
        for i in range(self.log_scores.shape[0]):
            gap = -fabs(self.log_scores[i, a] - self.log_scores[i, b])
            self.log_scores[i, a] = max(self.log_scores[i, a], self.log_scores[i, b])
            if gap > LOG_NEGLIGIBLE:
                self.log_scores[i, a] += log1p(exp(gap))
        while self.following[last] >= 0:
            last = self.following[last]
        self.following[last] = b
        self.confusion.absorb(a, b)
        self.dispute.absorb(a, b)

    cdef double bound(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef double border = self.confusion.between[a, b] + self.dispute.between[a, b]
        return self.log_contact(a, b) if border >= TOUCHING * min(self.masses[a], self.masses[b]) else -INFINITY

    cdef double measure(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return self.log_contact(a, b) + self.log_valley(a, b)

    cdef double log_contact(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Return the log of the rows on the border, over what sets of these sizes would have if they coincided."""
        cdef double contact = TOUCHING + DISPUTE * self.dispute.between[a, b] / (self.masses[a] * self.masses[b])
        if self.confusion.between[a, b] > 0:
            contact += self.confusion.between[a, b] / (self.reach(a, b) * self.reach(b, a))
        return log(contact * (1 - CAUTION * (self.masses[a] + self.masses[b])))

    cdef double reach(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Return the share of the rows in those of a's components that border on b.

        It is all of a's if each component takes part in proportion to its size, and one's if only that takes part.
        So a long chain of components is judged by the link at its end.
        """
        cdef double total = 0, part
        cdef Py_ssize_t k = a
        while k >= 0:
            part = self.confusion.parts[b, k] / self.confusion.between[a, b]
            total += part * part / self.shares[k]
            k = self.following[k]
        return max(1 / total, LEAST_REACH * self.masses[a])

    cdef double summarise(self, Py_ssize_t members, Py_ssize_t a, Py_ssize_t b, Py_ssize_t* count) noexcept nogil:
        """Append a normal for t = log(a's density / b's) in each component of a set, and return t's mean in all."""
        cdef Py_ssize_t at, row, n, k = members
        cdef double t, first, total, squares, mean, variance, centre = 0
        while k >= 0:
            row = self.order[self.starts[k]]
            first, total, squares = self.log_scores[row, a] - self.log_scores[row, b], 0, 0
            for at in range(self.starts[k] + 1, self.starts[k + 1]):
                row = self.order[at]
                t = self.log_scores[row, a] - self.log_scores[row, b] - first
                total += self.weights[row] * t
                squares += self.weights[row] * t * t
            mean, n = total / self.shares[k], self.starts[k + 1] - self.starts[k]
            variance = max(squares / self.shares[k] - mean * mean, 0)
            mean += first
            # Between two normals that differ only in place, t has variance 2 |mean|. That counts as one more row.
            variance += 2 * max(fabs(mean), 1) / n
            self.means[count[0]], self.precisions[count[0]] = mean, 1 / variance
            self.log_peaks[count[0]] = log(self.shares[k] / sqrt(variance))
            count[0] += 1
            centre += self.shares[k] * mean
            k = self.following[k]
        return centre / self.masses[members]

    cdef double log_density(self, double t, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t k
        cdef double largest = -INFINITY, total = 0
        for k in range(count):
            self.terms[k] = self.log_peaks[k] - 0.5 * self.precisions[k] * (t - self.means[k]) * (t - self.means[k])
            largest = max(largest, self.terms[k])
        for k in range(count):
            if self.terms[k] - largest > LOG_NEGLIGIBLE:
                total += exp(self.terms[k] - largest)
        return largest + log(total)

    cdef double log_valley(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Between the two sets' centres, return the least log ratio of t's density to the lower peak on either side."""
        cdef Py_ssize_t i, count = 0
        cdef double start = self.summarise(a, a, b, &count), end = self.summarise(b, a, b, &count)
        cdef double[GRID] density, peak_before
        cdef double peak = -INFINITY, lowest = 0
        for i in range(GRID):
            density[i] = self.log_density(start + (end - start) * i / (GRID - 1), count)
            peak_before[i] = peak = max(peak, density[i])
        peak = -INFINITY
        for i in reversed(range(GRID)):
            peak = max(peak, density[i])
            lowest = min(lowest, density[i] - min(peak_before[i], peak))
        return lowest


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
