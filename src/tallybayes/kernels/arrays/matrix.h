/* Reading a Matrix. Rows become float64 in a small buffer, so that each loop is written for one type. */
#ifndef TB_MATRIX_H
#define TB_MATRIX_H

#include <math.h>
#include <stdlib.h>

#include "arrays.h"

/* Rows are taken four at a time, so that each load of a class's numbers serves four. */
#define GROUP 4
/* Rows are read this many at a time where that saves trips to memory. */
#define BLOCK 32

TB_INLINE const char *row_of(Matrix x, size_t row) { return x.data + (ptrdiff_t)row * x.row_step; }

/* n rows side by side: in `buffer`, or where they already are. */
const double *read_rows(Matrix x, size_t first, size_t n, double *buffer);

/* How many rows to read at once. A few wide ones stay in the nearest cache, but columns that lie
 * apart in memory, as a data frame's do, should each give whole cache lines. */
TB_INLINE size_t block_of(Matrix x) { return x.width > 64 && x.row_step > x.column_step ? GROUP : BLOCK; }

TB_INLINE double *buffer_for(Matrix x, size_t more) {
    return malloc((TB_MIN(BLOCK, x.rows) * x.width + more + 1) * sizeof(double));
}

TB_INLINE int notice(const double *values, size_t n) {
    int64_t not_finite = 0, negative = 0;
    for (size_t at = 0; at < n; at++) {
        not_finite |= values[at] * 0 != 0 ? -1L : 0;
        negative |= values[at] < 0 ? -1L : 0;
    }
    return (not_finite & SAW_NOT_FINITE) | (negative & SAW_NEGATIVE);
}

#endif
