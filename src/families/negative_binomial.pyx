"""One column of negative binomial counts, with mean λt and variance λt + (λt)² / r. r is the size.

At the typical exposure T, a count's likelihood is proportional to qˣ (1 - q)ʳ, where the odds of q are θ = λT / r. So
q has a beta prior, which is conjugate. With m = `mean` * T, its parameters are `shape` (1 + m / r) and
1 + `shape` (1 + r / m): λ then has that mean under any r, and is Gamma(`shape`) in the Poisson limit.

A row of another exposure ρT takes the same form, q^events (1 - q)^(r + failures), given one latent count:

- if ρ < 1, its events are those that it would have had in all of T;
- if ρ > 1, (1 + ρθ)^-(x + r) is a power series in 1 - q, and its failures pick a term.

That adds at most a factor ρ or 1 / ρ to what the row says of q, however large the count. A gamma weight for each
row, the usual latent value, would pin large counts to their clusters.

The row's density has the factor Γ(r + events + failures) min(1, 1 / ρ)ʳ / Γ(r). A latent gamma variate turns that
into exp(r * slope) / Γ(r), so that r can be learned from the clusters' statistics too.

hyper       `shape`, `mean`, 1 / r
statistics  the sums of the rows' events, failures, slopes and log constants, then the number of rows
cache       log B of the posterior's parameters
parameters  log q, log(1 - q), 1 / r
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.string cimport memset
from numpy.random cimport bitgen_t

from dpfast._core.dispersed cimport Dispersed, allows_dispersion, log_beta, softplus
from dpfast._core.quadrature cimport log_integral
from dpfast._core.rising cimport log_factorial
from dpfast._core.special cimport digamma, log_gamma, log_rising
from dpfast._core.variates cimport gamma, log_gamma_variate, poisson
from dpfast._core.vector cimport TILE


cdef enum:  # in a cluster. A row's latent values are the first four.
    EVENTS, FAILURES, SLOPE, CONSTANT, ROWS, LOG_BETA

cdef double MOST_LATENT = 1e15  # the mean of a latent count is cut off here, so that it stays a whole number


cdef struct Beta:
    double a, b


cdef struct Predictive:
    double a, b, count, size, log_ratio


@cython.final
cdef class NegativeBinomial(Dispersed):
    cdef const double[:] counts, ratios
    cdef double typical
    cdef double[:, :] latent
    cdef Beta prior
    cdef double log_prior_beta
    cdef int[TILE] loaded
    cdef double[TILE][LOG_BETA] lanes  # each one's statistics

    def __init__(self, counts, ratios, double typical, hyper, latent=None):
        """`ratios` are the exposures over the `typical` one. A ratio of 0 is like a missing count."""
        Dispersed.__init__(self, len(counts), LOG_BETA, 1, 3, hyper, latent is not None)
        if self.n_hyper != 3 or (self.has_latent and latent.shape != (self.n_rows, ROWS)):
            raise ValueError("the prior or the latent values do not match the data")
        self.counts, self.ratios, self.typical = counts, np.broadcast_to(ratios, self.n_rows), typical
        if self.has_latent:
            self.latent = latent
        self.prepare()

    cdef inline bint is_seen(self, int row) noexcept nogil:
        return self.counts[row] >= 0 and self.ratios[row] > 0

    cdef inline Beta prior_under(self, double size) noexcept nogil:
        cdef double odds = self.hyper[1] * self.typical / size
        return Beta(self.hyper[0] * (1 + odds), 1 + self.hyper[0] * (1 + 1 / odds))

    cdef void prepare(self) noexcept nogil:
        Dispersed.prepare(self)
        self.prior = self.prior_under(self.size)
        self.log_prior_beta = log_beta(self.prior.a, self.prior.b)

    cdef inline Beta posterior(self, double events, double failures, double rows) noexcept nogil:
        return Beta(self.prior.a + max(events, 0), self.prior.b + max(failures, 0) + self.size * max(rows, 0))

    cdef inline Beta posterior_of(self, const double* cluster) noexcept nogil:
        return self.posterior(cluster[EVENTS], cluster[FAILURES], cluster[ROWS])

    cdef void load(self, const int* rows, int count) noexcept nogil:
        cdef int lane, row, i
        cdef double* own
        self.n_lanes = count
        for lane in range(count):
            row, own = rows[lane], self.lanes[lane]
            self.loaded[lane] = row
            memset(own, 0, LOG_BETA * sizeof(double))
            if not self.is_seen(row):
                continue
            if self.has_latent:
                for i in range(ROWS):
                    own[i] = self.latent[row, i]
                own[ROWS] = 1
            else:  # which is exact at the typical exposure, and gives the right mean at any other
                own[EVENTS], own[ROWS] = self.counts[row], self.ratios[row]
                own[CONSTANT] = log_orders(self.counts[row], self.size)

    cdef void accumulate(self, double* cluster, int lane, double weight) noexcept nogil:
        cdef int i
        for i in range(LOG_BETA):
            cluster[i] += weight * self.lanes[lane][i]

    cdef void refresh(self, double* cluster) noexcept nogil:
        cdef Beta beta = self.posterior_of(cluster)
        cluster[LOG_BETA] = log_beta(beta.a, beta.b)

    cdef void score(self, const double* clusters, Py_ssize_t stride, Py_ssize_t count, const int* own,
                    double* out) noexcept nogil:
        cdef Py_ssize_t k
        cdef int lane
        cdef double sign
        cdef const double* cluster
        cdef const double* row
        cdef Beta beta
        for lane in range(self.n_lanes):
            row = self.lanes[lane]
            for k in range(count):
                cluster, sign = clusters + k * stride, -1 if own[lane] == k else 1
                if row[ROWS] == 0:
                    out[k * TILE + lane] = 0
                elif row[ROWS] == 1:
                    beta = self.posterior(cluster[EVENTS] + sign * row[EVENTS],
                                          cluster[FAILURES] + sign * row[FAILURES], cluster[ROWS] + sign)
                    out[k * TILE + lane] = row[CONSTANT] + sign * (log_beta(beta.a, beta.b) - cluster[LOG_BETA])
                else:
                    out[k * TILE + lane] = (row[CONSTANT] + self.integrate(self.loaded[lane], cluster)
                                            - cluster[LOG_BETA])

    cdef double integrate(self, int row, const double* cluster) noexcept nogil:
        """Integrate a row's likelihood against the cluster's beta kernel, by quadrature. No move uses this."""
        cdef Beta beta = self.posterior_of(cluster)
        cdef Predictive given = Predictive(beta.a, beta.b, self.counts[row], self.size, log(self.ratios[row]))
        cdef double curvature = 1 / (1 / (beta.a + given.count) + 1 / (beta.b + given.size))
        return log_integral(log_joint_at, &given, self.log_odds_mode(row, cluster), curvature)

    cdef double log_odds_mode(self, int row, const double* cluster) noexcept nogil:
        """The mode of log θ in a cluster that is joined by the row: the positive root of a quadratic in θ."""
        cdef Beta beta = self.posterior_of(cluster)
        cdef double count = self.counts[row], ratio = self.ratios[row]
        cdef double square = ratio * (beta.b + self.size), linear = beta.b - count + ratio * (self.size - beta.a)
        cdef double root = sqrt(linear * linear + 4 * square * (beta.a + count))
        return log(2 * (beta.a + count) / (root + linear) if linear > 0 else (root - linear) / (2 * square))

    cdef double log_marginal(self, const double* cluster) noexcept nogil:
        return cluster[CONSTANT] + cluster[LOG_BETA] - self.log_prior_beta

    cdef void draw(self, const double* cluster, bitgen_t* rng, double* parameters) noexcept nogil:
        cdef Beta beta = self.posterior_of(cluster)
        cdef double log_odds = log_gamma_variate(rng, beta.a)
        log_odds -= log_gamma_variate(rng, beta.b)
        parameters[0], parameters[1], parameters[2] = -softplus(-log_odds), -softplus(log_odds), self.hyper[2]

    cdef void expect(self, const double* cluster, double* parameters) noexcept nogil:
        cdef Beta beta = self.posterior_of(cluster)
        cdef double whole = digamma(beta.a + beta.b)
        parameters[0], parameters[1], parameters[2] = digamma(beta.a) - whole, digamma(beta.b) - whole, self.hyper[2]

    cdef void log_likelihood(self, const double* parameters, Py_ssize_t stride, Py_ssize_t count,
                             double* out) noexcept nogil:
        cdef Py_ssize_t k
        cdef int lane
        cdef double size, constant
        cdef const double* own
        cdef const double* row
        for k in range(count):
            own = parameters + k * stride
            size = 1 / own[2]
            for lane in range(self.n_lanes):
                row = self.lanes[lane]
                # Drawn parameters may come from under other hyperparameters than the present ones.
                constant = row[CONSTANT] if self.has_latent or size == self.size else log_orders(row[EVENTS], size)
                if row[ROWS] == 0:
                    out[k * TILE + lane] = 0
                elif row[ROWS] == 1:
                    out[k * TILE + lane] = constant + row[EVENTS] * own[0] + (size + row[FAILURES]) * own[1]
                else:
                    out[k * TILE + lane] = constant + at_log_odds(row[EVENTS], size, own[0] - own[1] + log(row[ROWS]))

    cdef double log_evidence(self, double* clusters, Py_ssize_t stride, Py_ssize_t count,
                             Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t k
        cdef double total
        if not allows_dispersion(self.hyper[2]):
            return -INFINITY
        total = Dispersed.log_evidence(self, clusters, stride, count, index)
        for k in range(count if index == self.dispersion_at else 0):
            total += self.size * clusters[k * stride + SLOPE] - clusters[k * stride + ROWS] * log_gamma(self.size)
        return total

    cdef double log_density_of_size(self, double size) noexcept nogil:
        # Each cluster keeps its λ, of which the counts say the same under any size, and not its q.
        cdef Beta prior = self.prior_under(size)
        cdef double total = 0, log_size = log(size), shift = log(self.size) - log_size, log_odds
        cdef const double* own
        cdef int row, slot, n_clusters = 0
        for row in range(self.n_rows):
            slot = self.slots[self.names[row]]
            n_clusters, own = max(n_clusters, slot + 1), self.parameters + slot * self.stride
            if self.is_seen(row):
                log_odds = own[0] - own[1] + shift + (log(self.ratios[row]) if self.ratios[row] != 1 else 0)
                total += at_log_odds(self.counts[row], size, log_odds) + (self.counts[row] > 0) * log_size
                self.terms.add(size + 1, self.counts[row] - 1, False)
        for slot in range(n_clusters):
            own = self.parameters + slot * self.stride
            total += at_log_odds(prior.a, prior.b, own[0] - own[1] + shift)
        return total - n_clusters * log_beta(prior.a, prior.b) + self.terms.finish()

    cdef void redraw(self, int row, const double* parameters, bitgen_t* rng) noexcept nogil:
        # The size may have changed since the parameters were drawn, and λ has not.
        if self.has_latent and self.is_seen(row):
            self.draw_at(row, parameters[0] - parameters[1] + log(self.hyper[2] / parameters[2]), rng)

    cdef double propose(self, int row, const double* cluster, bitgen_t* rng) noexcept nogil:
        if not (self.has_latent and self.is_seen(row)):
            return 0
        if rng == NULL:
            return self.log_constant(row, self.log_odds_mode(row, cluster)) - self.latent[row, CONSTANT]
        self.draw_at(row, self.log_odds_mode(row, cluster), rng)
        return 0

    cdef void draw_at(self, int row, double log_odds, bitgen_t* rng) noexcept nogil:
        cdef double count = self.counts[row], ratio = self.ratios[row], extra = 0, scale
        if ratio != 1:
            scale = 1 / (exp(-log_odds) + ratio) if ratio < 1 else 1 / (1 + ratio * exp(log_odds))
            extra = poisson(rng, min(gamma(rng, count + self.size) * fabs(1 - ratio) * scale, MOST_LATENT))
        self.latent[row, EVENTS], self.latent[row, FAILURES] = count + extra * (ratio < 1), extra * (ratio > 1)
        self.latent[row, SLOPE] = log_gamma_variate(rng, self.size + count + extra) - (log(ratio) if ratio > 1 else 0)
        self.latent[row, CONSTANT] = self.log_constant(row, log_odds)

    cdef double log_constant(self, int row, double log_odds) noexcept nogil:
        cdef double total = log_orders(self.counts[row], self.size)
        if self.ratios[row] == 1:
            return total
        return (total + at_log_odds(self.counts[row], self.size, log_odds + log(self.ratios[row]))
                - at_log_odds(self.latent[row, EVENTS], self.size + self.latent[row, FAILURES], log_odds))


cdef inline double log_orders(double count, double size) noexcept nogil:
    """The negative binomial coefficient."""
    return log_rising(size, count) - log_factorial(count) if count else 0


cdef inline double at_log_odds(double events, double failures, double log_odds) noexcept nogil:
    """log of q^events (1 - q)^failures."""
    return -(events + failures) * softplus(-fabs(log_odds)) + log_odds * (-failures if log_odds > 0 else events)


cdef double log_joint_at(double log_odds, void* context) noexcept nogil:
    cdef const Predictive* given = <Predictive*>context
    return (at_log_odds(given.a, given.b, log_odds)
            + at_log_odds(given.count, given.size, log_odds + given.log_ratio))
