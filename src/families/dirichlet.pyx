"""What the categorical, binomial and multinomial families share. dirichlet.pxd gives the layout."""

import numpy as np

from libc.math cimport INFINITY, exp, log
from numpy.random cimport bitgen_t

from dpfast._core.special cimport digamma, log_rising
from dpfast._core.variates cimport log_gamma_variate


cdef enum:
    SCANNED = 512     # cells at a time
    MOST_FACTORS = 12  # of a rising factorial that is multiplied out: beyond it, Stirling's series is quicker


cdef class Dirichlet(Family):
    def __init__(self, n_rows, sizes, hyper, weights=1.0):
        """Groups have `sizes` cells. There is one of `hyper` for each group, or else for each cell."""
        sizes = np.asarray(sizes, np.intp)
        self.n_cells, self.n_groups = sizes.sum(), len(sizes)
        if not 0 < sizes.min() <= self.n_cells < 2**30 or len(hyper) not in (self.n_groups, self.n_cells):
            raise ValueError("the prior does not match the data")
        Family.__init__(self, n_rows, self.n_cells + self.n_groups + 1, 0, self.n_cells, hyper)
        groups = np.repeat(np.arange(self.n_groups), sizes)
        each = np.arange(self.n_hyper)
        self.sources, self.group_of = (groups, each) if self.n_hyper == self.n_groups else (each, groups)
        self.starts, self.weights = np.append(0, np.cumsum(sizes)), np.full(self.n_cells, weights, float)
        self.alpha = np.zeros(self.n_cells + self.n_groups)
        # Under a large concentration all clusters look alike, and none is ever found: a vague prior starts low.
        shapes, start = np.asarray(self.hyperpriors)[:, 0], self.get_hyper()
        self.set_hyper(np.where((0 < shapes) & (shapes < 1), np.minimum(start, 1), start))

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_groups):
            prepare_group(self, i)
        self.least_alpha = self.most_alpha = 1
        for i in range(self.n_cells + self.n_groups):
            self.least_alpha = min(self.least_alpha, self.alpha[i])
            self.most_alpha = max(self.most_alpha, self.alpha[i])

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        return cluster[self.n_cells + self.n_groups] + groups_marginal(self, cluster, 0, self.n_groups)

    cdef double log_evidence(self, double* clusters, Py_ssize_t stride, Py_ssize_t count,
                             Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t k, group = self.group_of[index]
        cdef double total = 0
        prepare_group(self, group)
        for k in range(count):
            total += groups_marginal(self, clusters + k * stride, group, group + 1)
        return total

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        # In logarithms throughout: under a tiny concentration every gamma variate may underflow.
        cdef Py_ssize_t group, c
        cdef double top, total
        for group in range(self.n_groups):
            top, total = -INFINITY, 0
            for c in range(self.starts[group], self.starts[group + 1]):
                parameters[c] = log_gamma_variate(rng, self.alpha[c] + max(cluster[c], 0))
                top = max(top, parameters[c])
            for c in range(self.starts[group], self.starts[group + 1]):
                parameters[c] -= top
                total += exp(parameters[c])
            total = log(total)
            for c in range(self.starts[group], self.starts[group + 1]):
                parameters[c] -= total

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        cdef Py_ssize_t group, c
        cdef double whole
        for group in range(self.n_groups):
            whole = digamma(self.alpha[self.n_cells + group] + max(cluster[self.n_cells + group], 0))
            for c in range(self.starts[group], self.starts[group + 1]):
                parameters[c] = digamma(self.alpha[c] + max(cluster[c], 0)) - whole


cdef void prepare_group(Dirichlet self, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t c
    cdef double total = 0
    for c in range(self.starts[group], self.starts[group + 1]):
        self.alpha[c] = self.hyper[self.sources[c]] * self.weights[c]
        total += self.alpha[c]
    self.alpha[self.n_cells + group] = total


cdef inline double groups_marginal(Dirichlet self, const double* cluster, Py_ssize_t first,
                                   Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t cell = self.starts[first], total = self.n_cells + first
    return (sum_rising(&self.alpha[cell], cluster + cell, self.starts[end] - cell)
            - sum_rising(&self.alpha[total], cluster + total, end - first))


cdef double sum_rising(const double* alpha, const double* counts, Py_ssize_t size) noexcept nogil:
    """Σ log Γ(alpha + count) - log Γ(alpha). Small whole counts go into one running product."""
    # Among many cells, whether a count is 0, 1 or more is unpredictable. So they are sorted without branches.
    cdef int[SCANNED] cells
    cdef double[2] factors = [1, 1]
    cdef double total = 0, product = 1, count
    cdef int at, cell, i, n_filled, n_others
    while size > 0:
        n_filled = n_others = 0
        for cell in range(min(size, <Py_ssize_t>SCANNED)):
            cells[n_filled] = cell
            n_filled += counts[cell] > 0
        for at in range(n_filled):
            cell = cells[n_others] = cells[at]
            factors[1] = alpha[cell]
            product *= factors[counts[cell] == 1]
            n_others += counts[cell] != 1
            if not 1e-150 < product < 1e150:
                total, product = total + log(product), 1
        for at in range(n_others):
            cell = cells[at]
            count = counts[cell]
            if count <= MOST_FACTORS and count == <int>count and alpha[cell] < 1e12:
                for i in range(<int>count):
                    product *= alpha[cell] + i
                if not 1e-150 < product < 1e150:
                    total, product = total + log(product), 1
            else:
                total += log_rising(alpha[cell], count)
        alpha, counts, size = alpha + SCANNED, counts + SCANNED, size - SCANNED
    return total + log(product)
