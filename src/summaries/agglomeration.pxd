cdef class Agglomeration:
    cdef Py_ssize_t count
    cdef double[::1] masses                 # zero for a set that is no more
    cdef double[:, ::1] closeness           # symmetric; minus infinity on the diagonal, and for sets that are no more
    cdef unsigned char[:, ::1] is_settled   # whether that is the closeness itself, and not just a bound
    cdef Py_ssize_t[::1] nearest
    cdef bint all_are_remote                # the sets that are left, which have therefore been measured

    # A subclass's part.
    cdef void absorb(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil
    cdef double bound(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil
    cdef double measure(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil

    cdef void put(self, Py_ssize_t a, Py_ssize_t b, double closeness, bint is_settled) noexcept nogil
    cdef void find_nearest(self, Py_ssize_t a) noexcept nogil
    cdef void fill(self) noexcept nogil
    cdef Py_ssize_t closest(self) noexcept nogil
    cdef void join(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil
