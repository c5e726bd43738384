"""Rows of counts over one group of cells, read from a compressed sparse matrix.

Where some counts are missing, so is the row's total N. The others, of total M, are then multinomial over
their own cells. That is not conjugate, but it is the margin of Multinomial(x | N, θ) M / N, under which the
missing counts are negative multinomial. So the chain imputes them.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN, exp, isnan, log, log10
from numpy.random cimport bitgen_t

from dpfast._core.dirichlet cimport Dirichlet
from dpfast._core.rising cimport BATCH, Rising, log_factorial
from dpfast._core.variates cimport log_gamma_variate, poisson
from dpfast._core.vector cimport TILE, vector


cdef enum:
    AT_ONCE = BATCH * TILE  # clusters
    SMALL = 4               # a count up to this is written out as tokens, a factor of the predictive each
    ROW_TOKENS = 2048       # at most so many a row
    TOKENS = TILE * ROW_TOKENS


cdef struct Token:
    Py_ssize_t cell
    double offset, count  # its factor is offset + the cluster's count, less `count` in the row's own cluster


cdef double LOG_MOST_IMPUTED = 27  # the tail is cut off near 1e12, so that sums of counts stay exact


@cython.final
cdef class Multinomial(Dirichlet):
    cdef const Py_ssize_t[::1] row_starts
    cdef const int[::1] columns
    cdef const double[::1] observed, values  # by entry; `values` is `latent` if there is one
    cdef double[::1] latent
    cdef bint has_latent
    cdef Py_ssize_t[TILE] begins, ends
    cdef double[TILE] totals, constants
    cdef bint[TILE] has_holes
    cdef Rising rising
    cdef Token[TOKENS] tokens
    cdef Py_ssize_t[TILE + 1] token_starts
    cdef Py_ssize_t[TILE] cuts  # by lane: the entry from which there was no room for tokens
    cdef double[TOKENS + TILE] products

    def __init__(self, matrix, hyper, weights=1.0, latent=None):
        """`latent` stands in for `matrix.data`."""
        matrix.check_format()
        Dirichlet.__init__(self, matrix.shape[0], [matrix.shape[1]], hyper, weights)
        self.row_starts, self.columns = matrix.indptr.astype(np.intp), np.ascontiguousarray(matrix.indices, np.intc)
        self.values, self.observed = matrix.data, matrix.data
        self.rising, self.has_latent = Rising(), latent is not None
        if self.has_latent:
            if latent.shape != matrix.data.shape:
                raise ValueError("the latent values do not match the data")
            self.values, self.latent = latent, latent
            holes = np.flatnonzero(np.isnan(matrix.data))
            self.incomplete_rows = np.unique(np.searchsorted(matrix.indptr, holes, "right") - 1).astype(np.intc)

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef int lane
        cdef Py_ssize_t at
        cdef double x, total, imputed, constant
        self.n_lanes = count
        for lane in range(count):
            self.begins[lane], self.ends[lane] = self.row_starts[rows[lane]], self.row_starts[rows[lane] + 1]
            total = imputed = constant = 0
            self.has_holes[lane] = False
            for at in range(self.begins[lane], self.ends[lane]):
                x = self.values[at]
                if isnan(x):
                    self.has_holes[lane] = True
                    continue
                total += x
                if x > 1:
                    constant -= log_factorial(x)
                if self.has_latent and isnan(self.observed[at]):
                    imputed += x
            self.totals[lane] = total
            self.constants[lane] = constant + log_factorial(total) + (log(1 - imputed / total) if imputed else 0)

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(self.begins[lane], self.ends[lane]):
            if not isnan(self.values[at]):
                cluster[self.columns[at]] += weight * self.values[at]
        cluster[self.n_cells] += weight * self.totals[lane]
        cluster[self.n_cells + 1] += weight * self.constants[lane]

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        cdef Py_ssize_t first, size, k
        cdef Py_ssize_t run = <Py_ssize_t>(290 / max(17, -log10(self.least_alpha)))  # factors that cannot overflow
        cdef int lane
        cdef const double* sums
        self.write_tokens()
        for k in range(count):
            self.score_tokens(clusters + k * stride, own, k, max(run, 1), out + k * TILE)
        for lane in range(self.n_lanes):
            first = 0
            while first < count:
                size = min(count - first, <Py_ssize_t>AT_ONCE)
                sums = self.score_rest(lane, clusters + first * stride, stride, size, own[lane] - first)
                for k in range(size):
                    out[(first + k) * TILE + lane] += sums[k] + self.constants[lane]
                first += size

    cdef void write_tokens(self) noexcept nogil:
        cdef Py_ssize_t at, used = 0
        cdef int lane, i
        cdef double x
        for lane in range(self.n_lanes):
            at = self.begins[lane]
            while at < self.ends[lane] and used + SMALL <= self.token_starts[lane] + ROW_TOKENS:
                x = self.values[at]
                for i in range(<int>x if 0 < x <= SMALL else 0):
                    self.tokens[used] = Token(self.columns[at], self.alpha[self.columns[at]] + i, x)
                    used += 1
                at += 1
            self.cuts[lane], self.token_starts[lane + 1] = at, used

    cdef void score_tokens(self, const double* cluster, const int* own, Py_ssize_t k, Py_ssize_t run,
                           double* out) noexcept nogil:
        """Score the whole tile against one cluster, while it is in the cache."""
        cdef Py_ssize_t[TILE] ends
        cdef Py_ssize_t at, i, end, used = 0
        cdef int lane
        cdef double product
        cdef const Token* tokens = self.tokens
        for lane in range(self.n_lanes):
            at = self.token_starts[lane]
            while at < self.token_starts[lane + 1]:
                product, end = 1, min(at + run, self.token_starts[lane + 1])
                if own[lane] == k:
                    for i in range(at, end):
                        product *= tokens[i].offset + (cluster[tokens[i].cell] - tokens[i].count)
                else:
                    product = product_of(tokens + at, end - at, cluster)
                self.products[used], used, at = product, used + 1, end
            ends[lane] = used
        for i in range(TILE):
            self.products[used + i], out[i] = 1, 0
        vector.logarithm(self.products, (used + TILE - 1) // TILE, self.products)
        for lane in range(self.n_lanes):
            for i in range(ends[lane - 1] if lane else 0, ends[lane]):
                out[lane] += self.products[i]

    cdef const double* score_rest(self, int lane, const double* clusters, Py_ssize_t stride, Py_ssize_t count,
                                  Py_ssize_t own) noexcept nogil:
        """Score a row's total, and the counts that are not tokens, with the clusters across the lanes."""
        cdef double[TILE] steps
        cdef double* bases = self.rising.bases
        cdef Py_ssize_t at, k, cell, end = self.ends[lane]
        cdef double x, alpha
        self.rising.begin((count + TILE - 1) // TILE)
        for k in range(count, self.rising.lines * TILE):
            bases[k] = 100
        for at in range(self.begins[lane], end + 1):  # the row's entries, then its total
            cell = self.columns[at] if at < end else self.n_cells
            x = self.values[at] if at < end else self.totals[lane]
            if not x > (SMALL if at < self.cuts[lane] else 0):
                continue
            alpha = self.alpha[cell]
            for k in range(count):
                bases[k] = alpha + clusters[k * stride + cell]
            if 0 <= own < count:
                bases[own] = alpha + (clusters[own * stride + cell] - x)
            for k in range(count if at == end and self.has_holes[lane] else 0):
                bases[k] = self.observed_mass(self.begins[lane], end, clusters + k * stride)
            for k in range(TILE):
                steps[k] = x
            self.rising.add(steps, self.least_alpha if at == end and self.has_holes[lane] else alpha, at == end)
        return self.rising.finish()

    cdef double observed_mass(self, Py_ssize_t begin, Py_ssize_t end, const double* cluster) noexcept nogil:
        """The cluster's Dirichlet parameters, summed over the cells that a row is not missing."""
        cdef double alpha = self.alpha[self.n_cells], count = cluster[self.n_cells]
        cdef Py_ssize_t at
        for at in range(begin, end):
            if isnan(self.values[at]):
                alpha, count = alpha - self.alpha[self.columns[at]], count - cluster[self.columns[at]]
        return max(alpha, self.least_alpha) + max(count, 0)

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef Py_ssize_t k, at
        cdef int lane
        cdef double total
        for k in range(count):
            for lane in range(self.n_lanes):
                total = self.constants[lane]
                for at in range(self.begins[lane], self.ends[lane]):
                    if self.values[at] > 0:
                        total += self.values[at] * parameters[k * stride + self.columns[at]]
                if self.has_holes[lane] and self.totals[lane]:
                    total -= self.totals[lane] * self.log_observed_share(lane, parameters + k * stride)
                out[k * TILE + lane] = total

    cdef double log_observed_share(self, int lane, const double* parameters) noexcept nogil:
        cdef Py_ssize_t cell, at = self.begins[lane]
        cdef double top = -INFINITY, total = 0
        for cell in range(self.n_cells):
            if at < self.ends[lane] and self.columns[at] == cell:
                at += 1
                if isnan(self.values[at - 1]):
                    continue
            if parameters[cell] > top:
                total, top = total * exp(top - parameters[cell]), parameters[cell]
            total += exp(parameters[cell] - top)
        return top + log(total)

    cdef void forget(self, int row) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(self.row_starts[row], self.row_starts[row + 1] if self.has_latent else 0):
            self.latent[at] = self.observed[at]

    cdef void impute(self, int row, const double* cluster, bitgen_t* rng) noexcept nogil:
        # Each missing count is Poisson, with mean Gamma(M) θc / θ(observed). The row says nothing of that ratio.
        cdef Py_ssize_t at, cell, begin = self.row_starts[row], end = self.row_starts[row + 1]
        cdef double total = 0, log_scale = NAN, log_mean
        if not self.has_latent:
            return
        for at in range(begin, end):
            total += 0 if isnan(self.values[at]) else self.values[at]
        if total > 0:
            log_scale = log_gamma_variate(rng, total) - log_gamma_variate(rng, self.observed_mass(begin, end, cluster))
        for at in range(begin, end):
            if isnan(self.values[at]):
                cell = self.columns[at]
                log_mean = log_scale + log_gamma_variate(rng, self.alpha[cell] + cluster[cell])
                self.latent[at] = 0 if isnan(log_mean) else poisson(rng, exp(min(log_mean, LOG_MOST_IMPUTED)))


cdef inline double product_of(const Token* tokens, Py_ssize_t count, const double* cluster) noexcept nogil:
    """Multiply the tokens' factors, two at a time so that each step waits on only half of the multiplications."""
    cdef double product = tokens[count - 1].offset + cluster[tokens[count - 1].cell] if count & 1 else 1
    cdef Py_ssize_t i
    for i in range(0, count - 1, 2):
        product *= (tokens[i].offset + cluster[tokens[i].cell]) * (tokens[i + 1].offset + cluster[tokens[i + 1].cell])
    return product
