/* Counts and scores of a matrix of numbered categories. */
#include "lanes.h"
#include "matrix.h"

/* The cells of n columns of a row, from column `first` on. */
TB_INLINE int find_cells(Matrix x, size_t row, size_t first, size_t n, const int64_t *firsts, int64_t *cells) {
    const char *from = row_of(x, row) + (ptrdiff_t)first * x.column_step;
    int outside = 0;
    for (size_t j = first; j < first + n; j++, from += x.column_step) {
        const uint64_t category = *(const int64_t *)from;
        outside |= category >= (uint64_t)(firsts[j + 1] - firsts[j]);
        cells[j - first] = firsts[j] + category;
    }
    return outside ? TB_OUT_OF_RANGE : 0;
}

/* Score if there is a `table` to read, and else count. A few columns of a few hundred rows at a
 * time keep their part of the table in the cache, whichever way the input lies in memory. */
TB_INLINE int walk_categories(Matrix x, const int64_t *firsts, const double *table, const int32_t *classes,
                              const double *weights, size_t n_classes, double *out) {
    int64_t cells[BLOCK];
    for (size_t top = 0; top < x.rows; top += TB_STRETCH) {
        for (size_t first = 0; first < x.width; first += BLOCK) {
            const size_t n = TB_MIN(BLOCK, x.width - first);
            for (size_t i = top; i < TB_MIN(top + TB_STRETCH, x.rows); i++) {
                TB_TRY(find_cells(x, i, first, n, firsts, cells));
                if (table) gather(cells, NULL, n, table, n_classes, n_classes, out + i * n_classes);
                else for (size_t j = 0; j < n; j++) out[cells[j] * n_classes + classes[i]] += weights ? weights[i] : 1;
            }
        }
    }
    return 0;
}

int count_categories(Matrix x, const int64_t *firsts, const int32_t *classes, const double *weights,
                     size_t n_classes, double *table) {
    return walk_categories(x, firsts, NULL, classes, weights, n_classes, table);
}

TB_VECTORISED int score_categories(Matrix x, const int64_t *firsts, const double *table, size_t n_classes,
                                   double *out) {
    return walk_categories(x, firsts, table, NULL, NULL, n_classes, out);
}
