"""The compiled prior on partitions. partition_prior.pxd states the contract."""

from libc.math cimport INFINITY, exp, log

from dpfast._core.special cimport log_gamma, log_rising


cdef class PartitionPrior:
    def __init__(self, process, values, long long n_rows):
        """`values` are the α and σ of `process`, which is one of dpfast.processes."""
        self.process, self.n_rows = process, n_rows
        self.alpha, self.sigma = values

    def values(self, slot_names):
        """Return by name what the prior holds besides the partition, α and σ. Clusters go by slot."""
        return {}

    def begin(self, row_names, slot_names):
        """Take note of the starting partition."""

    def reserve(self, Py_ssize_t capacity):
        """Make room for the names below `capacity`."""
        log_v = self.process.log_v_table(self.n_rows, (self.alpha, self.sigma), capacity + 1)
        self.capacity, self.has_table = capacity, log_v is not None
        if self.has_table:
            self.log_v = log_v

    def update(self, slot_names, sizes, generator):
        """Take the process's own step, in Python, on its parameters."""
        self.alpha, self.sigma = self.process.update((self.alpha, self.sigma), sizes, self.n_rows, generator)
        if self.has_table:
            self.reserve(self.capacity)

    cdef double opening(self, Py_ssize_t n_clusters) noexcept nogil:
        cdef double weight = self.alpha + self.sigma * n_clusters
        if n_clusters == 0:
            return 1
        if not self.has_table:  # a finite mixture's last weight is zero, but for rounding
            return weight if self.sigma >= 0 or weight > 1e-9 * self.alpha else 0
        if self.log_v[n_clusters] == -INFINITY:  # a start outside the support
            return 0
        return exp(self.log_v[n_clusters + 1] - self.log_v[n_clusters])

    cdef double log_split(self, double first_size, double second_size, Py_ssize_t n_merged) noexcept nogil:
        return (log_gamma(mass(self, first_size)) + log_gamma(mass(self, second_size))
                - log_gamma(mass(self, first_size + second_size)) - log_gamma(mass(self, 1))
                + log(self.opening(n_merged)))

    cdef double log_density(self, const int* names, const long long* sizes, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t slot
        cdef double openings = 1, total = -count * log_gamma(mass(self, 1))
        total += self.log_v[count] if self.has_table else -log_rising(self.alpha + 1, self.n_rows - 1)
        for slot in range(count):
            total += log_gamma(mass(self, sizes[slot]))
            if not self.has_table:
                openings *= self.opening(slot)
                if not 1e-50 < openings < 1e50:
                    total, openings = total + log(openings), 1
        return total + log(openings)

    cdef void row_masses(self, int row, int own, const int* names, const long long* sizes, Py_ssize_t count,
                         Py_ssize_t n_others, double* out) noexcept nogil:
        cdef Py_ssize_t slot
        cdef long long others
        for slot in range(count):
            others = sizes[slot] - (names[slot] == own)
            out[slot] = mass(self, others) if others else 0
        out[count] = self.opening(n_others)

    cdef void leave(self, int row, int name, long long size) noexcept nogil:
        pass

    cdef void join(self, int row, int name, long long size, Py_ssize_t n_clusters, bitgen_t* rng) noexcept nogil:
        pass

    cdef void begin_parts(self, int one, int other) noexcept nogil:
        pass

    cdef void add_to_part(self, int row, int side) noexcept nogil:
        pass

    cdef void weigh_parts(self, int row, double* masses) noexcept nogil:
        pass

    cdef double log_split_excess(self, int one, int other, Py_ssize_t n_merged, bitgen_t* rng) noexcept nogil:
        return 0

    cdef void split(self, int one, int other) noexcept nogil:
        pass

    cdef void merge(self, int one, int other) noexcept nogil:
        pass
