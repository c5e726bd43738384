# The contract between a prior on partitions and the moves.
#
# The base class serves every exchangeable process: p(partition) = V(n, K) Π Γ(size - σ) / Γ(1 - σ). A row then
# weighs a cluster by `mass`, whoever the row is, and a sweep can weigh a whole tile at once. A subclass whose
# weights differ by row sets `by_row`, and overrides the second group of methods. It knows clusters by their names.

from numpy.random cimport bitgen_t


cdef class PartitionPrior:
    cdef readonly object process
    cdef readonly double alpha, sigma
    cdef readonly bint by_row
    cdef long long n_rows
    cdef Py_ssize_t capacity      # names are below this
    cdef const double[::1] log_v  # by K, where V(n, K + 1) / V(n, K) is not α + σ K
    cdef bint has_table

    cdef double opening(self, Py_ssize_t n_clusters) noexcept nogil  # V(n, K + 1) / V(n, K)
    # log p(two clusters) / p(their union), where the union is one of `n_merged` clusters.
    cdef double log_split(self, double first_size, double second_size, Py_ssize_t n_merged) noexcept nogil
    cdef double log_density(self, const int* names, const long long* sizes, Py_ssize_t count) noexcept nogil

    # A row's weights for `count` clusters, and then for a new one beside the `n_others` that other rows occupy.
    # The row is still counted in the cluster named `own`, or in none if that is negative.
    cdef void row_masses(self, int row, int own, const int* names, const long long* sizes, Py_ssize_t count,
                         Py_ssize_t n_others, double* out) noexcept nogil
    # A row has left a cluster, which now has `size` rows; or has joined one, which is now one of `n_clusters`.
    cdef void leave(self, int row, int name, long long size) noexcept nogil
    cdef void join(self, int row, int name, long long size, Py_ssize_t n_clusters, bitgen_t* rng) noexcept nogil

    # Split-merge deals the rows of the clusters `one` and `other`, which may be the same, into two parts.
    cdef void begin_parts(self, int one, int other) noexcept nogil
    cdef void add_to_part(self, int row, int side) noexcept nogil
    # Turn the parts' exchangeable masses into those by which this row is dealt.
    cdef void weigh_parts(self, int row, double* masses) noexcept nogil
    # What to add to `log_split` for the dealt parts or, if `one` and `other` differ, for those clusters. A prior
    # with a state for each cluster proposes the parts' here, and counts the density of that proposal.
    cdef double log_split_excess(self, int one, int other, Py_ssize_t n_merged, bitgen_t* rng) noexcept nogil
    cdef void split(self, int one, int other) noexcept nogil  # the parts take these names
    cdef void merge(self, int one, int other) noexcept nogil  # the union takes the first


cdef inline double mass(PartitionPrior prior, double size) noexcept nogil:
    """The weight with which a row joins a cluster of `size` other rows, under the exchangeable process."""
    return size - prior.sigma
