"""Steps on the switches of selective.pyx, and on its other hyperparameters.

Given the switches, the r relevant columns have the prior that they would have alone: κ has a cap, log ν a range and
Φ = Ψ / ν a Wishart or spherical prior, all of which may depend on r. An idle column has a normal-inverse-gamma prior.

A switch flips by a reversible jump (Green 1995), with all clusters' and idle columns' parameters integrated out. κ
keeps its share of its cap, log ν its place in its range, and Φ its entries for the other columns. A Wishart Φ gains or
loses the column's row, as slopes on the other columns and a residual variance. Those are proposed from an approximation
to their posterior: held fixed, they would hold the switch in place.

A jump costs a factorisation for each cluster. So it is tried with a chance that follows from a rough Bayes factor,
which the switch itself does not affect, and its ratio allows for the chances in the two directions.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_LN2, M_PI, exp, log, pow, sqrt
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from dpfast._core.gaussian cimport Gaussian
from dpfast._core.selective cimport Selective, gather, place
from dpfast._core.special cimport log_gamma, log_rising
from dpfast._core.triangular cimport diagonal, draw_solution, factorise, log_determinant, packed
from dpfast._core.variates cimport gamma, normal, uniform


cdef double HOPELESS_TRIES = 0.03  # in a step, over all columns: of jumps that the rough Bayes factor is against
cdef double CLUSTER_CHARGE = 2     # in that factor, nats for each cluster: below the true charge, to err towards trying
cdef double DISCOUNT = 0.1         # on its logarithm where it favours a column, which it overstates by tens of nats
cdef double CAUTION = 0.7          # a residual variance is proposed as if from this share of the rows

cdef enum:  # the columns of `limits`
    LEAST_DOF, MOST_DOF, KAPPA_CAP, LOG_KAPPA_MASS


@cython.final
cdef class SelectiveGaussian(Selective):
    cdef const double[:, ::1] limits
    cdef const int[::1] held
    cdef object prior_of
    cdef double scale_weight, scale_mean, idle_kappa, idle_dof
    cdef int[::1] order          # the other relevant columns, and then the one whose switch is being stepped
    cdef int[::1] ranks          # of those in `order`
    cdef int[::1] prior_columns  # flags the columns that `inner.prior` is for
    cdef double[::1] pooled      # the statistics of all rows
    cdef double[::1] within      # the sum of the clusters' scatters
    cdef double[::1] room, guide, row, coefficients, work
    cdef double guide_variance, guide_shape, guide_rate

    def __init__(self, values, hyper, prior, widths=None, *, limits, prior_of, scale_prior, idle_prior, held,
                 **reading):
        """`prior` is for all columns, and `prior_of(columns)` makes that of a tuple of them.

        limits       a row for each r from 0: the least and most ν, κ's cap, and the log of its gamma mass below that
        scale_prior  (w, c): a Wishart Φ has w + r degrees of freedom, and the mean c I
        idle_prior   (κ, ν): an idle σ² is inverse gamma(ν/2, ν/2), and its μ is N(0, σ²/κ)
        held         flags the columns whose switches the prior holds on
        """
        Selective.__init__(self, values, hyper, prior, widths, **reading)
        if limits.shape != (self.d + 1, 4) or len(held) != self.d:
            raise ValueError("the prior does not match the data")
        self.limits, self.prior_of, self.held = limits, prior_of, held
        self.scale_weight, self.scale_mean = scale_prior
        self.idle_kappa, self.idle_dof = idle_prior
        self.order, self.ranks, self.prior_columns = np.ones((3, self.d), np.intc)
        self.pooled, self.within, self.guide = np.zeros((3, self.cache_at))
        self.row, self.coefficients, self.work = np.zeros((3, 3 * self.d + 1))
        self.room = np.zeros(self.width)

    cdef void update(self, double* clusters, Py_ssize_t stride, Py_ssize_t count, bitgen_t* rng) noexcept nogil:
        cdef bint is_due = self.switches.are_due(count, rng), has_flipped = False, has_tried = False
        cdef Py_ssize_t k
        cdef int j
        cdef double odds, try_on, try_off
        if is_due or self.has_idle:
            self.pool(clusters, stride, count)
        for j in range(self.d if is_due else 0):
            if self.held[j]:
                if not self.switches.is_relevant[j]:  # only warm-up starts it so
                    has_flipped |= self.jump(clusters, stride, count, j, INFINITY, rng)
                    has_tried = True
                continue
            odds = exp(self.rough_log_ratio(count, j))
            try_on, try_off = self.chance(odds), self.chance(pow(odds, -DISCOUNT))
            if uniform(rng) < (try_off if self.switches.is_relevant[j] else try_on):
                has_flipped |= self.jump(clusters, stride, count, j, log(try_off / try_on), rng)
                has_tried = True
        if has_tried:
            self.prepare()
        for k in range(count if has_flipped else 0):
            self.refresh(clusters + k * stride)
        if not self.has_idle:
            Gaussian.update(self, clusters, stride, count, rng)
            return
        if self.switches.n_relevant:
            self.choose_prior(&self.switches.is_relevant[0])
            self.inner.update(clusters + self.cache_at, stride, count, rng)
            self.keep_inner_hyper(&self.switches.relevant[0])
        for j in range(self.switches.n_idle):
            self.draw_idle(self.switches.idle[j], rng)
        self.prepare()

    cdef inline double chance(self, double odds) noexcept nogil:
        return min(odds, 1) if odds > HOPELESS_TRIES / self.d else HOPELESS_TRIES / self.d

    cdef void pool(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
        """Fill `within` and, in `pooled`, the count, the means and the diagonal of the scatter."""
        cdef double* pooled = &self.pooled[0]
        cdef double* within = &self.within[0]
        cdef const double* cluster
        cdef Py_ssize_t k, at, d = self.d
        cdef double share, offset
        memset(pooled, 0, (1 + 2 * d) * sizeof(double))
        memset(within, 0, packed(d) * sizeof(double))
        for k in range(count):
            cluster = clusters + k * stride
            share = cluster[0] / (pooled[0] + cluster[0])
            for at in range(d):
                offset = cluster[1 + at] - pooled[1 + at]
                pooled[1 + at] += share * offset
                pooled[1 + d + at] += pooled[0] * share * offset * offset + cluster[1 + d + diagonal(at)]
            pooled[0] += cluster[0]
            for at in range(packed(d)):
                within[at] += cluster[1 + d + at]

    cdef double rough_log_ratio(self, Py_ssize_t count, int j) noexcept nogil:
        """What column j gains from the clusters' means and its correlations with the relevant ones, less a charge."""
        cdef const double* within = &self.within[0]
        cdef double rows = self.pooled[0], scatter = within[diagonal(j)] + 1, squares = 0, charge
        cdef int i, others = self.switches.n_relevant - self.switches.is_relevant[j]
        for i in range(self.d):
            if i != j and self.switches.is_relevant[i]:
                squares += within[place(i, j)] * within[place(i, j)] / (within[diagonal(i)] + 1)
        charge = CLUSTER_CHARGE * max(count - 1, 0) + others
        return 0.5 * rows * (log((self.pooled[1 + self.d + j] + 1) / scatter) + squares / scatter) - charge

    cdef bint jump(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, int j, double log_ratio,
                   bitgen_t* rng) noexcept nogil:
        """Propose to flip a switch, and say whether it did. `log_ratio` is for column j relevant, against idle."""
        cdef bint is_on = self.switches.is_relevant[j]
        cdef int i, others = 0
        for i in range(self.d):
            if i != j and self.switches.is_relevant[i]:
                self.order[others] = i
                others += 1
        self.order[others] = j
        cdef const double* now = &self.limits[others + is_on, 0]
        cdef double dof = others + is_on + self.hyper[self.switches_at - 1]
        cdef double span = log(now[MOST_DOF] / now[LEAST_DOF])
        cdef double height = log(dof / now[LEAST_DOF]) / span if span > 0 else uniform(rng)
        cdef double kappa_share = self.hyper[0] / now[KAPPA_CAP]

        self.set_inner(others + 1, dof, height, kappa_share)
        if self.prior.learns_matrix:
            log_ratio += self.weigh_row(clusters, stride, count, is_on, rng)
        log_ratio += self.log_inner_density(clusters, stride, count)
        memcpy(&self.row[0], &self.inner.hyper[2 + others + packed(others)], (others + 1) * sizeof(double))
        self.set_inner(others, dof, height, kappa_share)
        log_ratio -= self.log_inner_density(clusters, stride, count) + self.log_idle_marginal(j)
        if not self.switches.accepts(j, log_ratio, rng):
            return False
        if not is_on:
            self.set_inner(others + 1, dof, height, kappa_share)
            memcpy(&self.inner.hyper[2 + others + packed(others)], &self.row[0], (others + 1) * sizeof(double))
        return self.settle(j, dof)

    cdef void set_inner(self, int r, double dof, double height, double kappa_share) noexcept nogil:
        """Focus on the first r columns of `order`, with the κ and ν that are theirs. `dof` is the present ν."""
        cdef const double* limits = &self.limits[r, 0]
        cdef double new_dof = limits[LEAST_DOF] * exp(height * log(limits[MOST_DOF] / limits[LEAST_DOF]))
        cdef Py_ssize_t at
        self.focus(&self.order[0], r)
        self.inner.hyper[0] = kappa_share * limits[KAPPA_CAP]
        for at in range(1 + r, 1 + r + packed(r)):
            self.inner.hyper[at] *= new_dof / dof
        self.inner.hyper[1 + r + packed(r)] = new_dof - r

    cdef double log_inner_density(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
        """The log density of the columns in focus, of κ's share of its cap, and of a Wishart Φ."""
        cdef int j, r = self.inner.d
        cdef const double* hyper = &self.inner.hyper[0]
        cdef double total = 0, weight = self.scale_weight + r, precision
        cdef Py_ssize_t k
        self.inner.prepare()
        for k in range(count):
            gather(clusters + k * stride, self.d, &self.order[0], r, &self.room[0])
            self.inner.refresh(&self.room[0])
            total += self.inner.log_marginal(&self.room[0])
        if self.prior.learns_kappa:
            total += (self.prior.kappa_shape * log(hyper[0]) - self.prior.kappa_rate * hyper[0]
                      - self.limits[r, <int>LOG_KAPPA_MASS])
        if self.prior.learns_matrix and r:
            precision = weight / self.scale_mean
            total += 0.5 * (weight - r - 1) * (self.inner.log_prior_determinant - r * log(self.inner.dof))
            total += 0.5 * weight * r * (log(precision) - M_LN2) - 0.25 * r * (r - 1) * log(M_PI)
            for j in range(r):
                total -= 0.5 * precision * hyper[1 + r + diagonal(j)] / self.inner.dof + log_gamma(0.5 * (weight - j))
        return total

    cdef void fit_guide(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
        """Approximate the posterior of the last row of Φ, by a regression on the clusters' scatters and the prior.

        A cluster of n rows tells as much of Φ as n ν / (n + ν) rows would. The last row itself is not read.
        """
        cdef int r = self.inner.d, last = r - 1
        cdef const double* scale = &self.inner.hyper[1 + r]
        cdef double* guide = &self.guide[0]
        cdef double dof = r + scale[packed(r)], weight = self.scale_weight + r, rows = 0, share, variance
        cdef Py_ssize_t k, at
        memset(guide, 0, packed(r) * sizeof(double))
        for k in range(count):
            gather(clusters + k * stride, self.d, &self.order[0], r, &self.room[0])
            share = dof / (dof + self.room[0])
            rows += share * (self.room[0] - 1)
            for at in range(packed(r)):
                guide[at] += share * self.room[1 + r + at]
        guide[diagonal(last)] += self.scale_mean  # one row's worth, so that there is a variance without any
        variance = guide[diagonal(last)] / (rows + 1)
        for at in range(packed(last)):
            guide[at] += variance * weight / self.scale_mean * scale[at] / dof
        factorise(r, guide, &self.work[0])
        self.guide_variance = 1 / (guide[diagonal(last)] * (1 + rows * (1 - last / (rows + weight))))
        self.guide_shape = 0.5 * CAUTION * (self.scale_weight + 1 + rows)
        self.guide_rate = 0.5 * CAUTION * (weight / self.scale_mean + rows / self.guide_variance)

    cdef double weigh_row(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, bint is_on,
                          bitgen_t* rng) noexcept nogil:
        """Propose the last row of Φ, unless it `is_on`, and return minus the log density of proposing it.

        With A for the rest of Φ, that row is (A b, b' A b + s), for slopes b and a residual variance s.
        """
        cdef int i, j, r = self.inner.d, last = r - 1
        cdef double* scale = &self.inner.hyper[1 + r]
        cdef double* factor = &self.room[0]
        cdef double* slopes = &self.coefficients[0]
        cdef double* errors = slopes + r  # of the slopes, from the guide's
        cdef const double* guide = &self.guide[0]
        cdef double dof = r + scale[packed(r)], residual, squares = 0
        self.fit_guide(clusters, stride, count)
        memcpy(factor, scale, packed(r) * sizeof(double))
        factorise(r if is_on else last, factor, &self.work[0])
        if is_on:
            residual = 1 / (dof * factor[diagonal(last)])
            for i in range(last):
                errors[i] = guide[packed(last) + i] - factor[packed(last) + i]
        else:
            residual = gamma(rng, self.guide_shape) / self.guide_rate
            memset(errors, 0, last * sizeof(double))
            draw_solution(last, guide, self.guide_variance, rng, errors, &self.work[0])
            for i in range(last):
                slopes[i] = errors[i] - guide[packed(last) + i]
            scale[diagonal(last)] = dof * residual
            for i in range(last):
                scale[packed(last) + i] = 0
                for j in range(last):
                    scale[packed(last) + i] += scale[place(i, j)] * slopes[j]
                scale[diagonal(last)] += scale[packed(last) + i] * slopes[i]
        # The guide's factor is of the slopes' covariance, U' D U: solving with U' gives independent errors.
        for j in range(last - 1, -1, -1):
            squares += errors[j] * errors[j] / guide[diagonal(j)]
            for i in range(j):
                errors[i] -= guide[packed(j) + i] * errors[j]
        return (log_determinant(last, factor) - last * log(dof)  # the Jacobian from (b, s) to the row
                + 0.5 * (squares / self.guide_variance + last * log(2 * M_PI * self.guide_variance)
                         - log_determinant(last, guide))
                + log_gamma(self.guide_shape) + log(residual) + self.guide_rate * residual
                - self.guide_shape * log(self.guide_rate * residual))

    cdef bint settle(self, int j, double dof) noexcept nogil:
        """Flip the switch and keep the hyperparameters of `inner`, if their prior allows them. `dof` is the old ν."""
        cdef int at, r = self.inner.d
        cdef Py_ssize_t entry
        cdef double* scale = &self.hyper[1 + self.d]
        cdef double new_dof = r + self.inner.hyper[1 + r + packed(r)]
        self.switches.flip(&self.hyper[self.switches_at], j)
        if r and self.prior.learns and not self.is_allowed(new_dof):
            self.switches.flip(&self.hyper[self.switches_at], j)
            return False
        for entry in range(packed(self.d)):
            scale[entry] *= new_dof / dof
        for at in range(self.d if self.prior.learns_matrix else 0):
            if at != j:
                scale[place(at, j)] = 0
        self.keep_inner_hyper(&self.order[0])
        return True

    cdef bint is_allowed(self, double dof) noexcept nogil:
        """Say whether the Ψ of `inner` is in the support of its prior, which has the columns in ascending order."""
        cdef int at, other, r = self.inner.d
        cdef int* ranks = &self.ranks[0]
        self.choose_prior(&self.switches.is_relevant[0])
        for at in range(r):
            ranks[at] = 0
            for other in range(r):
                ranks[at] += self.order[other] < self.order[at]
            for other in range(at + 1):
                self.inner.prior.work[place(ranks[at], ranks[other])] = self.inner.hyper[1 + r + packed(at) + other]
        return self.inner.prior.above_floor() and self.inner.prior.above_least_variances(dof)

    cdef void choose_prior(self, const int* is_relevant) noexcept nogil:
        cdef int j
        cdef bint is_same = True
        for j in range(self.d):
            is_same &= self.prior_columns[j] == is_relevant[j]
            self.prior_columns[j] = is_relevant[j]
        if not is_same:
            with gil:
                self.inner.prior = self.prior_of(tuple([j for j in range(self.d) if is_relevant[j]]))

    cdef void keep_inner_hyper(self, const int* columns) noexcept nogil:
        """Copy them into `hyper`. An idle column's entry of a learned Ψ follows: its prior mean, or the sphere's."""
        cdef int at, other, r = self.inner.d
        cdef const double* inner_scale = &self.inner.hyper[1 + r]
        cdef double* scale = &self.hyper[1 + self.d]
        for at in range(self.d):
            if self.prior.learns_matrix:
                scale[diagonal(at)] = self.scale_mean * (r + inner_scale[packed(r)])
            elif self.prior.learns_multiple and r:
                scale[diagonal(at)] = inner_scale[0]
        for at in range(r):
            self.hyper[1 + columns[at]] = self.inner.hyper[1 + at]
            for other in range(at + 1):
                scale[place(columns[at], columns[other])] = inner_scale[packed(at) + other]
        self.hyper[0], scale[packed(self.d)] = self.inner.hyper[0], inner_scale[packed(r)]

    cdef inline double idle_scale(self, int j) noexcept nogil:
        cdef double rows = self.pooled[0], mean = self.pooled[1 + j]
        return (self.idle_dof + self.pooled[1 + self.d + j]
                + self.idle_kappa * rows / (self.idle_kappa + rows) * mean * mean)

    cdef double log_idle_marginal(self, int j) noexcept nogil:
        cdef double rows = self.pooled[0], dof = self.idle_dof
        return log_rising(0.5 * dof, 0.5 * rows) + 0.5 * (
            log(self.idle_kappa / (self.idle_kappa + rows)) - rows * log(M_PI) + dof * log(dof)
            - (dof + rows) * log(self.idle_scale(j)))

    cdef void draw_idle(self, int j, bitgen_t* rng) noexcept nogil:
        cdef double rows = self.pooled[0], kappa = self.idle_kappa + rows
        cdef double precision = 2 * gamma(rng, 0.5 * (self.idle_dof + rows)) / self.idle_scale(j)
        cdef double* means = &self.hyper[self.switches_at + self.d]
        means[j] = rows / kappa * self.pooled[1 + j] + normal(rng) / sqrt(kappa * precision)
        means[self.d + j] = precision
