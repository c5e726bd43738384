/* Sum chosen rows of an int32 matrix, with the running sums held in vector registers. */
#ifndef DPFAST_ROW_SUMS_H
#define DPFAST_ROW_SUMS_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define ROW_SUM_LANES 4
typedef int32_t row_sum_vector __attribute__((vector_size(16), aligned(4), may_alias));
#else
#define ROW_SUM_LANES 1
typedef int32_t row_sum_vector;
#endif

static inline void add_row_strip(const int32_t *matrix, ptrdiff_t width, const int32_t *rows, ptrdiff_t n,
                                 int64_t *totals, const int vectors) {
    row_sum_vector sums[4] = {0};
    for (ptrdiff_t i = 0; i < n; i++) {
        const row_sum_vector *row = (const row_sum_vector *)(matrix + rows[i] * width);
        for (int v = 0; v < vectors; v++) sums[v] += row[v];
    }
    int32_t lanes[4 * ROW_SUM_LANES];
    for (int v = 0; v < vectors; v++) ((row_sum_vector *)lanes)[v] = sums[v];
    for (int j = 0; j < vectors * ROW_SUM_LANES; j++) totals[j] += lanes[j];
}

/* totals[j] += matrix[rows[0], j] + ... + matrix[rows[n - 1], j].
   The width is a multiple of ROW_SUM_LANES, and each sum must fit in 32 bits. */
static inline void add_rows(const int32_t *matrix, ptrdiff_t width, const int32_t *rows, ptrdiff_t n,
                            int64_t *totals) {
    for (ptrdiff_t j = 0; j < width; j += 4 * ROW_SUM_LANES) {
        switch ((width - j) / ROW_SUM_LANES) {
        case 1: add_row_strip(matrix + j, width, rows, n, totals + j, 1); break;
        case 2: add_row_strip(matrix + j, width, rows, n, totals + j, 2); break;
        case 3: add_row_strip(matrix + j, width, rows, n, totals + j, 3); break;
        default: add_row_strip(matrix + j, width, rows, n, totals + j, 4);
        }
    }
}

#endif
