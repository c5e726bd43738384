"""Events in time: a value is x events in a time t, with likelihood ∝ λˣ exp(-λt) and λ ~ Gamma(a, b).

A Poisson count is x at a given t, and an exponential wait is t at x = 1. A missing value is x = t = 0.

hyper       a, b for each column
statistics  Σx, Σt for each column; then the sum of the rows' log constants
parameters  log λ, λ for each column

With a and b updated by a cluster's sums, the log predictive is the row's constant plus
log Γ(a + x) - log Γ(a) - a log(1 + t/b) - x log(b + t).
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, expm1, log, log1p
from numpy.random cimport bitgen_t

from dpfast._core.family cimport DenseFamily
from dpfast._core.intervals cimport propose_decay
from dpfast._core.rising cimport BATCH, Rising, log_factorial, next_batch
from dpfast._core.special cimport digamma, log_rising
from dpfast._core.variates cimport log_gamma_variate, uniform
from dpfast._core.vector cimport TILE, vector


cdef class Rates(DenseFamily):
    cdef int n_rates
    cdef double exposure    # every t, where they are all the same; otherwise 0
    cdef double[::1] pairs  # two lines for each column: the loaded x, then t
    cdef double[TILE] constants
    cdef Rising rising

    def __init__(self, values, int n_rates, hyper, **reading):
        DenseFamily.__init__(self, values, 2 * n_rates + 1, 0, 2 * n_rates, hyper, **reading)
        if not 0 < n_rates <= self.d or self.n_hyper != 2 * n_rates:
            raise ValueError("the prior does not match the data")
        self.n_rates, self.pairs, self.rising = n_rates, np.zeros(2 * n_rates * TILE), Rising()
        self.incomplete_rows = np.empty(0, np.intc)

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        cdef int i
        for i in range(2 * self.n_rates):
            cluster[i] += weight * self.pairs[i * TILE + lane]
        cluster[2 * self.n_rates] += weight * self.constants[lane]

    cdef bint shift(self, double* cluster, int lane, double sign) noexcept nogil:
        cdef int i
        cdef bint accurate = True
        self.accumulate(cluster, lane, sign)
        for i in range(1, 2 * self.n_rates, 2):
            accurate &= self.hyper[i] + cluster[i] > 1e-7 * self.pairs[i * TILE + lane]
        return accurate

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        cdef Py_ssize_t first = 0, size, k, i
        cdef int[TILE] local
        cdef int j, lane
        cdef const double* sums
        while first < count:
            size = next_batch(first, count, own, self.n_lanes, local)
            self.rising.begin(size)
            for j in range(self.n_rates):
                self.score_column(j, clusters + first * stride, stride, local)
            sums = self.rising.finish()
            for k in range(size):
                for lane in range(TILE):
                    i = k * TILE + lane
                    out[first * TILE + i] = sums[i] + self.constants[lane]
            first += size

    cdef void score_column(self, int j, const double* clusters, Py_ssize_t stride, const int* own) noexcept nogil:
        cdef double[BATCH * TILE] ratios, ends
        cdef double[TILE] x, t
        cdef double* sums = self.rising.sums
        cdef double* shapes = self.rising.bases
        cdef Py_ssize_t k, i, lines = self.rising.lines
        cdef int lane
        for lane in range(TILE):
            x[lane], t[lane] = self.pairs[2 * j * TILE + lane], self.pairs[(2 * j + 1) * TILE + lane]
        self.rising.gather(shapes, self.hyper[2 * j], clusters + 2 * j, stride, own, x)
        if self.exposure:
            self.shared_logs(self.hyper[2 * j + 1], clusters + 2 * j + 1, stride, own, t, ratios, ends)
        else:
            self.rising.gather(ratios, self.hyper[2 * j + 1], clusters + 2 * j + 1, stride, own, t)
            take_logs(ratios, t, lines, ends)
        for k in range(lines):
            for lane in range(TILE):
                i = k * TILE + lane
                sums[i] -= shapes[i] * ratios[i] + x[lane] * ends[i]
        self.rising.add(x, self.hyper[2 * j], False)

    cdef void shared_logs(self, double prior, const double* totals, Py_ssize_t stride, const int* own, const double* t,
                          double* ratios, double* ends) noexcept nogil:
        """`take_logs` under one exposure: a line for the rows' own clusters, then a lane for each cluster."""
        cdef double[BATCH + TILE] few_ratios, few_ends
        cdef double[TILE] exposure, seen
        cdef Py_ssize_t k, count = self.rising.lines, lines = 1 + (count + TILE - 1) // TILE
        cdef int lane
        for lane in range(TILE):
            exposure[lane], seen[lane] = self.exposure, t[lane] > 0
            few_ratios[lane] = prior + (max(totals[own[lane] * stride] - t[lane], 0) if own[lane] >= 0 else 0)
        for k in range((lines - 1) * TILE):
            few_ratios[TILE + k] = prior + (max(totals[k * stride], 0) if k < count else 0)
        take_logs(few_ratios, exposure, lines, few_ends)
        for k in range(count):
            for lane in range(TILE):
                ratios[k * TILE + lane], ends[k * TILE + lane] = seen[lane] * few_ratios[TILE + k], few_ends[TILE + k]
        for lane in range(TILE):
            if own[lane] >= 0:
                k = own[lane] * TILE + lane
                ratios[k], ends[k] = seen[lane] * few_ratios[lane], few_ends[lane]

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        cdef double total = cluster[2 * self.n_rates]
        cdef int i
        for i in range(0, 2 * self.n_rates, 2):
            total += column_marginal(&self.hyper[i], cluster + i)
        return total

    cdef double log_evidence(self, double* clusters, Py_ssize_t stride, Py_ssize_t count,
                             Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t k, i = index - index % 2
        cdef double total = 0
        for k in range(count):
            total += column_marginal(&self.hyper[i], clusters + k * stride + i)
        return total

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        cdef int i
        for i in range(0, 2 * self.n_rates, 2):
            parameters[i] = (log_gamma_variate(rng, self.hyper[i] + max(cluster[i], 0))
                             - log(self.hyper[i + 1] + max(cluster[i + 1], 0)))
            parameters[i + 1] = exp(parameters[i])

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        cdef int i
        cdef double shape, rate
        for i in range(0, 2 * self.n_rates, 2):
            shape, rate = self.hyper[i] + max(cluster[i], 0), self.hyper[i + 1] + max(cluster[i + 1], 0)
            parameters[i], parameters[i + 1] = digamma(shape) - log(rate), shape / rate

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef double[TILE] total
        cdef const double* pairs = &self.pairs[0]
        cdef Py_ssize_t k
        cdef int i, lane
        for k in range(count):
            for lane in range(TILE):
                total[lane] = self.constants[lane]
            for i in range(0, 2 * self.n_rates, 2):
                for lane in range(TILE):
                    total[lane] += (pairs[i * TILE + lane] * parameters[k * stride + i]
                                    - pairs[(i + 1) * TILE + lane] * parameters[k * stride + i + 1])
            for lane in range(TILE):
                out[k * TILE + lane] = total[lane]


cdef inline void take_logs(double* block, const double* t, Py_ssize_t lines, double* ends) noexcept nogil:
    """Turn a block of b into log(1 + t/b), and write log(b + t) to `ends`."""
    cdef Py_ssize_t k, i
    cdef int lane
    for k in range(lines):
        for lane in range(TILE):
            i = k * TILE + lane
            ends[i] = block[i] + t[lane]
            block[i] = ends[i] / block[i]
    vector.logarithm(block, lines, block)
    vector.logarithm(ends, lines, ends)


cdef inline double column_marginal(const double* prior, const double* sums) noexcept nogil:
    cdef double x = max(sums[0], 0), t = max(sums[1], 0)
    return log_rising(prior[0], x) - prior[0] * log1p(t / prior[1]) - x * log(prior[1] + t)


@cython.final
cdef class Poisson(Rates):
    cdef double log_exposure

    def __init__(self, values, hyper, double exposure):
        """An `exposure` of 0 says that it is in the last column."""
        Rates.__init__(self, values, values.shape[1] if exposure else values.shape[1] - 1, hyper)
        self.exposure, self.log_exposure = exposure, log(exposure)

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef int j, lane
        cdef double x, t = self.exposure, log_t = self.log_exposure
        DenseFamily.load(self, rows, count)
        for lane in range(count):
            if self.d > self.n_rates:
                t = self.tile[self.n_rates * TILE + lane]
                log_t = log(t)
            self.constants[lane] = 0
            for j in range(self.n_rates):
                x = self.tile[j * TILE + lane]
                if x >= 0 and t > 0:
                    self.pairs[2 * j * TILE + lane], self.pairs[(2 * j + 1) * TILE + lane] = x, t
                    self.constants[lane] += x * log_t - log_factorial(x)
                else:
                    self.pairs[2 * j * TILE + lane] = self.pairs[(2 * j + 1) * TILE + lane] = 0


@cython.final
cdef class Exponential(Rates):
    cdef const double[:, :] widths

    def __init__(self, values, hyper, widths=None, **reading):
        """`widths` are those of the intervals that the values stand for, standardised; 0 where exact."""
        Rates.__init__(self, values, values.shape[1], hyper, **reading)
        self.has_rounding = widths is not None and self.has_latent
        if self.has_rounding:
            self.widths = np.broadcast_to(widths, (self.n_rows, self.d))

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef int j, lane
        cdef double t
        DenseFamily.load(self, rows, count)
        for j in range(self.n_rates):
            for lane in range(count):
                t = self.tile[j * TILE + lane]
                self.pairs[2 * j * TILE + lane], self.pairs[(2 * j + 1) * TILE + lane] = t >= 0, t if t >= 0 else 0

    cdef double propose(self, int row, const double* cluster, bitgen_t* rng) noexcept nogil:
        # The predictive is Lomax, with hazard a / (b + t). Its least hazard in the interval bounds the weights.
        cdef int j
        cdef double log_weight = 0, value, width, high, rate
        for j in range(self.n_rates if self.has_rounding else 0):
            value, width = self.observed(row, j), self.widths[row, j]
            if width and 0 <= value < INFINITY:
                high = value + 0.5 * width
                rate = (self.hyper[2 * j] + max(cluster[2 * j], 0) + 1) / (
                    self.hyper[2 * j + 1] + max(cluster[2 * j + 1], 0) + high)
                log_weight += propose_decay(rng, &self.latent[row, j], rate, max(high - width, 0), high, width)
        return log_weight

    cdef void redraw(self, int row, const double* parameters, bitgen_t* rng) noexcept nogil:
        cdef int j
        cdef double value, low, width, rate
        for j in range(self.n_rates if self.has_rounding else 0):
            value, width = self.observed(row, j), self.widths[row, j]
            if width and 0 <= value < INFINITY:
                low, rate = max(value - 0.5 * width, 0), max(parameters[2 * j + 1], 1e-200)
                width = value - low + 0.5 * width
                self.latent[row, j] = low - log1p(uniform(rng) * expm1(-rate * width)) / rate
