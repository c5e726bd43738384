"""Kernels on label matrices: renumbering, distances and co-clustering counts."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef fused label_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused code_t:
    uint8_t
    uint16_t
    uint32_t


def renumber(const label_t[:, ::1] labels, code_t[:, ::1] codes):
    """Write each draw's labels as 0, 1, ... in order of first appearance; return the numbers of clusters."""
    cdef Py_ssize_t n = labels.shape[1], draw, i
    if codes.shape[0] != labels.shape[0] or codes.shape[1] != n or not 0 < n < 2**30:
        raise ValueError("labels and codes must have one shape, with 1 to 2^30 columns")
    # Narrow labels index the table directly. Wide ones are hashed, and it is at most half full.
    cdef int bits = 8 * sizeof(label_t) if sizeof(label_t) <= 2 else int(2 * n).bit_length()
    cdef uint64_t slot, mask = (<uint64_t> 1 << bits) - 1, golden = 0x9E3779B97F4A7C15ULL
    cdef int32_t[::1] table = np.zeros(mask + 1, np.int32)  # a code plus one, or 0 if vacant
    cdef uint32_t[::1] slot_of = np.empty(n, np.uint32)
    cdef uint64_t[::1] label_of = np.empty(n, np.uint64)
    result = np.empty(labels.shape[0], np.intp)
    cdef Py_ssize_t[::1] n_clusters = result
    cdef int32_t found
    cdef label_t label
    cdef const label_t* source
    cdef code_t* target
    with nogil:
        for draw in range(labels.shape[0]):
            source, target, found = &labels[draw, 0], &codes[draw, 0], 0
            for i in range(n):
                slot = label = source[i]
                if sizeof(label_t) > 2:
                    slot = ((slot ^ (slot >> 32)) * golden) >> (64 - bits)
                    while table[slot] and label_of[table[slot] - 1] != label:
                        slot = (slot + 1) & mask
                if not table[slot]:
                    slot_of[found], label_of[found] = slot, label
                    found += 1
                    table[slot] = found
                target[i] = table[slot] - 1
            n_clusters[draw] = found
            for i in range(found):
                table[slot_of[i]] = 0
    return result


def disagreements(const code_t[:, ::1] codes, const Py_ssize_t[::1] ends, const double[::1] g):
    """Return, for each draw, the sum of c (g[a] + g[b] - 2 g[c]) over its contingency table with a partition.

    A cell holds c rows, and its margins a and b. The partition's clusters are the runs of columns that
    stop at `ends`. No term is negative, so equal partitions give exactly 0.
    """
    cdef Py_ssize_t n = codes.shape[1], draw, i, k, start, top = np.max(codes)
    if g.shape[0] <= n or top >= n or np.any(np.diff(ends, prepend=0, append=n) < 0):
        raise ValueError("codes, ends and g do not fit together")
    cdef int32_t[::1] sizes = np.zeros(top + 1, np.int32), shared = np.zeros(top + 1, np.int32)
    cdef int32_t[::1] cell_code = np.empty(n, np.int32), cell_count = np.empty(n, np.int32)
    result = np.empty(codes.shape[0])
    cdef double[::1] totals = result
    cdef Py_ssize_t n_cells, first, c
    cdef code_t code
    cdef double total
    with nogil:
        for draw in range(codes.shape[0]):
            start, n_cells, total = 0, 0, 0
            for k in range(ends.shape[0]):
                first = n_cells
                for i in range(start, ends[k]):
                    code = codes[draw, i]
                    if shared[code] == 0:
                        cell_code[n_cells] = code
                        n_cells += 1
                    shared[code] += 1
                for i in range(first, n_cells):
                    c = cell_count[i] = shared[cell_code[i]]
                    shared[cell_code[i]] = 0
                    sizes[cell_code[i]] += c
                    total += c * (g[ends[k] - start] - g[c])
                start = ends[k]
            for i in range(n_cells):
                total += cell_count[i] * (g[sizes[cell_code[i]]] - g[cell_count[i]])
            for i in range(n_cells):
                sizes[cell_code[i]] = 0
            totals[draw] = total
    return result


def share_together(const code_t[:, ::1] histories, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] shares):
    """Write the share of draws in which rows i and j agree, both ways round, for start <= i < stop and j >= i."""
    cdef Py_ssize_t n = histories.shape[0], n_draws = histories.shape[1], i, j, draw
    cdef uint32_t together
    if not (0 <= start <= stop <= n == shares.shape[0] == shares.shape[1]):
        raise ValueError("histories, start, stop and shares do not fit together")
    with nogil:
        for j in range(start, n):
            for i in range(start, min(stop, j + 1)):
                together = 0
                for draw in range(n_draws):
                    together += histories[i, draw] == histories[j, draw]
                shares[i, j] = shares[j, i] = together / <double> n_draws
