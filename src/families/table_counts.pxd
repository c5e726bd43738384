from numpy.random cimport bitgen_t


# The number of tables at which a Chinese restaurant process seats a whole number of customers.
cdef double draw_tables(bitgen_t* rng, double customers, double concentration) noexcept nogil
