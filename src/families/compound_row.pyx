"""The likelihood, latent values and predictive of one Dirichlet-multinomial row.

With shares p, size τ and (y)ₙ for a rising factorial, the likelihood is N! / Πx! * Π (τp)ₓ / (τs)_N. The cells that
are not missing have the total N and the share s. No move uses the predictive, which integrates p over a Dirichlet:

- by an exact sum over the table counts, if the row has few repeats: N less its number of positive cells;
- or else by quadrature, if the row tells only two sets of cells apart, as a beta-binomial one does;
- or else by Laplace's method. Its error in the logarithm is about 0.03 / a for a cell of Dirichlet parameter a.

Where cells are missing, s is a beta variate that is independent of the other shares' ratios: one more quadrature.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, isnan, log, log1p

from dpfast._core.dispersed cimport log_beta, softplus
from dpfast._core.quadrature cimport log_integral
from dpfast._core.rising cimport log_factorial
from dpfast._core.special cimport log_rising
from dpfast._core.table_counts cimport draw_tables
from dpfast._core.variates cimport log_gamma_variate, poisson


cdef double MOST_TABLES = 1e12    # of a missing cell: the tail is cut off here, so that sums of counts stay exact
cdef double TINY = 1e-200         # the least size or concentration, so that logarithms are finite
cdef double MODE_ERROR = 1e-6     # the squared distance from the mode, in standard deviations, at which its search ends
cdef int MOST_MODE_STEPS = 100
cdef int MOST_PAIR_REPEATS = 48   # with two bins, quadrature is quicker than a longer sum
cdef double MOST_SUBTRACTED = 0.999  # missing share, beyond which 1 less it has lost too many digits


@cython.final
cdef class CompoundRow:
    def __init__(self, Py_ssize_t n_cells, Py_ssize_t most_entries):
        self.n_cells, self.terms = n_cells, RisingSum()
        self.cells = np.zeros(most_entries + 1, np.intc)
        self.counts, self.tables, self.log_shares = np.zeros((3, most_entries + 1))
        self.bins = np.zeros(most_entries + 1, "f8, f8, f8, f8, f8, f8")

    cdef void tally(self) noexcept nogil:
        cdef Py_ssize_t i
        self.total, self.n_missing, self.n_positive = 0, 0, 0
        for i in range(self.n_entries):
            self.n_missing += isnan(self.counts[i]) != 0
            if self.counts[i] > 0:
                self.total += self.counts[i]
                self.n_positive += 1

    cdef void take_shares(self, const double* log_probabilities) noexcept nogil:
        cdef Py_ssize_t i
        cdef double missing = 0
        for i in range(self.n_entries):
            self.log_shares[i] = log_probabilities[self.cells[i]]
            if isnan(self.counts[i]):
                missing += exp(self.log_shares[i])
        if missing > MOST_SUBTRACTED and self.total:
            self.log_seen_share = log_sum_seen(self, log_probabilities)
        else:
            self.log_seen_share = log1p(-missing) if missing and self.total else 0

    cdef void fit_shares(self, Dirichlet prior, const double* cluster, double size) noexcept nogil:
        cdef Py_ssize_t i, at = 0
        cdef double whole
        if not self.total:
            return
        fill_bins(self, prior, cluster)
        whole = self.seen_mass + self.missing_mass
        self.log_seen_share = log(self.seen_mass / whole)
        find_mode(self, max(size * self.seen_mass / whole, TINY))
        for i in range(self.n_entries):
            if self.counts[i] > 0:
                self.log_shares[i], at = self.log_seen_share + log(self.bins[at].share), at + 1
            elif isnan(self.counts[i]):
                self.log_shares[i] = log(mass_of(prior, cluster, self.cells[i]) / whole)

    cdef double add_terms(self, RisingSum terms, double size) noexcept nogil:
        # The first factor of each rising factorial is taken apart, as a share may underflow.
        cdef Py_ssize_t i
        if not self.total:
            return 0
        for i in range(self.n_entries):
            if self.counts[i] > 1:
                terms.add(1 + size * exp(self.log_shares[i]), self.counts[i] - 1, False)
        terms.add(1 + (size * exp(self.log_seen_share) if self.n_missing else size), self.total - 1, True)
        return self.n_positive - 1

    cdef double log_likelihood(self, double size) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total
        if not self.total:
            return 0
        total = self.add_terms(self.terms, size) * log(size) - self.log_seen_share
        for i in range(self.n_entries):
            if self.counts[i] > 0:
                total += self.log_shares[i]
        return total + self.terms.finish() + log_orders(self)

    cdef double draw_latent(self, double size, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t i
        cdef double wait = 0
        if self.total:
            wait = log_gamma_variate(rng, self.total)
            wait -= log_gamma_variate(rng, max(size * exp(self.log_seen_share), TINY))
            wait = min(softplus(wait), MOST_TABLES / size)
        for i in range(self.n_entries):
            if self.counts[i] > 1:
                self.tables[i] = draw_tables(rng, self.counts[i], size * exp(self.log_shares[i]))
            elif isnan(self.counts[i]):
                self.tables[i] = poisson(rng, size * exp(self.log_shares[i]) * wait) if wait else 0
            else:
                self.tables[i] = self.counts[i]
        return wait

    cdef double log_predictive(self, Dirichlet prior, const double* cluster, double size) noexcept nogil:
        cdef double seen, missing
        if not self.total:
            return 0
        fill_bins(self, prior, cluster)
        if self.n_bins == 1:
            return 0
        if not self.n_missing:
            return log_orders(self) + log_mean_ratio(self, size)
        self.size, seen, missing = size, self.seen_mass, self.missing_mass
        return log_orders(self) - log_beta(seen, missing) + log_integral(
            at_seen_logit, <void*>self, log((seen + 1) / (missing + 1)), seen * missing / (seen + missing))


cdef void table_moments(double customers, double concentration, double* mean, double* variance) noexcept nogil:
    # The sums over the customers after the first, as integrals by the midpoint rule.
    cdef double start = concentration + 0.5, span = (customers - 1) / start
    if customers <= 1:
        mean[0], variance[0] = customers, 0
    else:
        mean[0] = 1 + concentration * log1p(span)
        variance[0] = max(mean[0] - 1 - concentration * concentration / start * span / (1 + span), 0)


cdef double log_orders(CompoundRow row) noexcept nogil:
    """The multinomial coefficient."""
    cdef Py_ssize_t i
    cdef double total = log_factorial(row.total)
    for i in range(row.n_entries):
        if row.counts[i] > 1:
            total -= log_factorial(row.counts[i])
    return total


cdef double log_sum_seen(CompoundRow row, const double* log_probabilities) noexcept nogil:
    cdef Py_ssize_t cell, at = 0
    cdef double total = -INFINITY
    for cell in range(row.n_cells):
        if at < row.n_entries and row.cells[at] == cell:
            at += 1
            if isnan(row.counts[at - 1]):
                continue
        total = log_probabilities[cell] + softplus(total - log_probabilities[cell])
    return total


cdef inline double mass_of(Dirichlet prior, const double* cluster, Py_ssize_t cell) noexcept nogil:
    return prior.alpha[cell] + max(cluster[cell], 0)


cdef void fill_bins(CompoundRow row, Dirichlet prior, const double* cluster) noexcept nogil:
    cdef Py_ssize_t i
    cdef double rest
    row.n_bins, row.seen_mass, row.missing_mass = 0, 0, 0
    for i in range(row.n_entries):
        if row.counts[i] > 0:
            row.bins[row.n_bins].count, row.bins[row.n_bins].mass = row.counts[i], mass_of(prior, cluster, row.cells[i])
            row.seen_mass += row.bins[row.n_bins].mass
            row.n_bins += 1
        elif isnan(row.counts[i]):
            row.missing_mass += mass_of(prior, cluster, row.cells[i])
    if row.n_positive + row.n_missing < row.n_cells:
        rest = max(mass_of(prior, cluster, row.n_cells) - row.missing_mass - row.seen_mass, prior.least_alpha)
        row.bins[row.n_bins].count, row.bins[row.n_bins].mass = 0, rest
        row.seen_mass += rest
        row.n_bins += 1


cdef void find_mode(CompoundRow row, double size) noexcept nogil:
    """Give the bins the shares at the mode of their logits' posterior, and their tables' moments there.

    At the mode each share is in proportion to b = mass + E tables. Newton's method finds it, with the derivative
    of E tables in the log share being their variance.
    """
    cdef Bin* bins = &row.bins[0]
    cdef Py_ssize_t i
    cdef double total = 0, pull, weight, gain, b, distance
    cdef int steps
    for i in range(row.n_bins):
        bins[i].share = bins[i].mass + min(bins[i].count, 1 + size * bins[i].count / row.total)
        total += bins[i].share
    for steps in range(MOST_MODE_STEPS):
        pull = weight = distance = 0
        for i in range(row.n_bins):
            bins[i].share /= total
            table_moments(bins[i].count, size * bins[i].share, &bins[i].tables, &bins[i].table_variance)
            b = bins[i].mass + bins[i].tables
            bins[i].log_step, gain = log(b / bins[i].share), b / (b - bins[i].table_variance)
            pull, weight = pull + bins[i].share * gain * bins[i].log_step, weight + bins[i].share * gain
        for i in range(row.n_bins):
            b = bins[i].mass + bins[i].tables
            bins[i].log_step = (bins[i].log_step - pull / weight) * b / (b - bins[i].table_variance)
            distance += b * bins[i].log_step * bins[i].log_step
        if distance < MODE_ERROR or steps == MOST_MODE_STEPS - 1:
            return
        total = 0
        for i in range(row.n_bins):
            bins[i].share *= exp(min(max(bins[i].log_step, -1), 1))
            total += bins[i].share


cdef double at_seen_logit(double logit, void* context) noexcept nogil:
    cdef double log_seen = -softplus(-logit)
    return ((<CompoundRow>context).seen_mass * log_seen - (<CompoundRow>context).missing_mass * softplus(logit)
            + log_mean_ratio(<CompoundRow>context, max((<CompoundRow>context).size * exp(log_seen), TINY)))


cdef double log_mean_ratio(CompoundRow row, double size) noexcept nogil:
    """log E Π (size * share)_count / (size)_total, with the bins' shares Dirichlet."""
    cdef double repeats = row.total - row.n_positive, log_mean
    if repeats <= (MOST_PAIR_REPEATS if row.n_bins == 2 else MOST_REPEATS):
        log_mean = by_summing(row, size)
    elif row.n_bins == 2:
        log_mean = by_quadrature(row, size)
    else:
        log_mean = by_laplace(row, size)
    return log_mean + (row.n_positive - 1) * log(size) - log_rising(size + 1, row.total - 1)


# Each of the three methods gives log E Π share * (size * share + 1)_(count - 1), over the bins with positive counts.

cdef double by_summing(CompoundRow row, double size) noexcept nogil:
    # The first shares raise each mass a by 1. Then the mean of Π shareᵐ is Π (a)ₘ / (A)_M, so the product is expanded
    # in powers, bin by bin, keeping only their total M. Terms are scaled by their values at the mean shares.
    cdef double[MOST_REPEATS + 1] sums, own
    cdef double whole = row.seen_mass + row.n_positive, log_scale = -log_rising(row.seen_mass, row.n_positive)
    cdef double scale = 1, mass, concentration, opens, stays, factor, total
    cdef Py_ssize_t i
    cdef int degree = 0, repeats, j, m
    sums[0] = 1
    for i in range(row.n_positive):
        repeats, mass = <int>row.bins[i].count - 1, row.bins[i].mass + 1
        concentration, own[0] = size * mass / whole, 1
        multiply(&log_scale, &scale, row.bins[i].mass)
        if not repeats:
            continue
        for j in range(1, repeats + 1):
            multiply(&log_scale, &scale, concentration + j)
            opens, stays, own[j] = concentration / (concentration + j), j / (concentration + j), 0
            for m in range(j, 0, -1):
                own[m] = stays * own[m] + opens * own[m - 1]
            own[0] *= stays
        factor = 1
        for m in range(1, repeats + 1):
            own[m] *= factor
            factor *= 1 + m / mass
            sums[degree + m] = 0
        for j in range(degree, -1, -1):
            for m in range(1, repeats + 1):
                sums[j + m] += sums[j] * own[m]
            sums[j] *= own[0]
        degree += repeats
    total = sums[degree]
    for m in range(degree - 1, -1, -1):
        total = sums[m] + total * (whole / (whole + m))
    return log_scale + log(scale) + log(total)


cdef inline void multiply(double* log_scale, double* scale, double factor) noexcept nogil:
    scale[0] *= factor
    if not 1e-100 < scale[0] < 1e100:
        log_scale[0], scale[0] = log_scale[0] + log(scale[0]), 1


cdef struct Pair:
    const Bin* bins
    double size


cdef double by_quadrature(CompoundRow row, double size) noexcept nogil:
    cdef Pair pair = Pair(&row.bins[0], size)
    cdef double weight = min(1, size / row.total)
    cdef double first = pair.bins[0].mass + 1 + weight * pair.bins[0].count
    cdef double second = pair.bins[1].mass + 1 + weight * pair.bins[1].count
    return (log_integral(at_pair_logit, &pair, log(first / second), first * second / (first + second))
            - log_beta(pair.bins[0].mass, pair.bins[1].mass))


cdef double at_pair_logit(double logit, void* context) noexcept nogil:
    cdef const Bin* bins = (<Pair*>context).bins
    cdef double small = exp(-abs(logit)), log_large = -log1p(small), total = 0, log_share, share
    cdef int i
    for i in range(2):
        if (logit > 0) == (i == 0):
            log_share, share = log_large, 1 / (1 + small)
        else:
            log_share, share = log_large - abs(logit), small / (1 + small)
        total += bins[i].mass * log_share
        if bins[i].count:
            total += log_share + log_rising((<Pair*>context).size * share + 1, bins[i].count - 1)
    return total


cdef double by_laplace(CompoundRow row, double size) noexcept nogil:
    # At the mode, each bin's factor is replaced by its tangent, a power of the share, whose mean is known. The ratio of
    # the two Laplace approximations, with and without the factors' curvature, then corrects for that.
    cdef const Bin* bins = &row.bins[0]
    cdef double total = 0, tables = 0, spread = 0, b, flatter
    cdef Py_ssize_t i
    find_mode(row, size)
    for i in range(row.n_bins):
        b = bins[i].mass + bins[i].tables
        flatter = b - bins[i].table_variance
        tables, spread = tables + bins[i].tables, spread + bins[i].share * b / flatter
        if bins[i].count > 1:
            row.terms.add(size * bins[i].share + 1, bins[i].count - 1, False)
            total += (log_rising(bins[i].mass, bins[i].tables) + (1 - bins[i].tables) * log(bins[i].share)
                      + 0.5 * log(b / flatter) + (1 / flatter - 1 / b) / 12)
        elif bins[i].count:
            total += log(bins[i].mass)
    return total + row.terms.finish() - log_rising(row.seen_mass, tables) - 0.5 * log(spread)
