cimport cython

from dpfast._core.regions cimport Regions
from dpfast._core.state cimport Move, State


@cython.final
cdef class Proposer(Move):
    cdef public int proposals       # in one run
    cdef public int scans           # restricted scans of a guided proposal
    cdef public double guided       # the share of proposals that are guided
    cdef public double growth       # the size of a batch, as a share of the rows allocated before it
    cdef public double survival     # the least chance that a hopeless proposal is carried through
    cdef public bint fitted         # not exact: take a merge's q from the two clusters as they stand
    cdef public double favour       # not exact: added to the log ratio of every split to its merge
    cdef public Py_ssize_t pilot    # the most rows in a restricted scan
    cdef public long long splits, merges, accepted_splits, accepted_merges
    cdef public double work         # rows allocated, and batches at the cost of some rows each

    cdef Regions regions            # or None
    cdef int[::1] members           # the two anchors, then the other rows of their clusters
    cdef unsigned char[::1] sides   # beside `members`: 0 with the first anchor, 1 with the second
    cdef double[:, ::1] clusters    # the two parts, a frozen copy of them, and their union
    cdef double[2] sizes
    cdef int[2] names               # of the anchors' clusters
    cdef double log_proposal
    cdef Py_ssize_t marked          # the first members, while their names are complemented to show them taken

    cdef int make_room(self, State state) except -1 nogil
    cdef void collect(self, State state) noexcept nogil
    cdef void unmark(self, State state) noexcept nogil
    cdef int propose(self, State state, int first, int second, bint guided) except -1 nogil
    cdef Py_ssize_t begin(self, State state, int first, int second) noexcept nogil
    cdef Py_ssize_t deal_pilot(self, State state, Py_ssize_t count, int rule) noexcept nogil
    cdef Py_ssize_t deal_batch(self, State state, Py_ssize_t done, Py_ssize_t count, int rule) noexcept nogil
    cdef void take_parts(self, State state, Py_ssize_t count, int one, int other) noexcept nogil
    cdef void shuffle(self, State state, Py_ssize_t start, Py_ssize_t end, Py_ssize_t count) noexcept nogil
    cdef void seed(self, State state) noexcept nogil
    cdef void adopt(self, State state, Py_ssize_t count) noexcept nogil
    cdef void allocate(self, State state, Py_ssize_t start, Py_ssize_t end, int rule, bint again) noexcept nogil
    cdef double log_gain(self, State state, const double* first, const double* second, double first_size,
                         double second_size, bint splits) noexcept nogil
    cdef void commit_merge(self, State state, Py_ssize_t count) noexcept nogil
