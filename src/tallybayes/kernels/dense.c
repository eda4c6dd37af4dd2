#include "dense.h"

#include <math.h>
#include <stdlib.h>

/* Rows are taken four at a time, so that each load of a class's numbers serves four. */
#define GROUP 4
/* Rows are read this many at a time where that saves trips to memory. */
#define BLOCK 32
/* Far below any real score, and far enough above -infinity that sums of it stay finite. */
#define LOWEST_SCORE -1e300

#define AT(row, j) (single ? (double)((const float *)(row))[j] : ((const double *)(row))[j])

TB_INLINE const char *row_of(Matrix x, size_t row) { return x.data + (ptrdiff_t)row * x.row_step; }

/* Reading. Rows become float64 in a small buffer, so that each loop below is written for one type. */

#define COPY_ROWS(T)                                                                                    \
    if (x.column_step == sizeof(T) && (n == 1 || x.row_step == (ptrdiff_t)(x.width * sizeof(T)))) {     \
        if (x.type == FLOAT64) return (const double *)from;                                             \
        for (size_t at = 0; at < n * x.width; at++) buffer[at] = ((const T *)from)[at];                 \
    } else {                                                                                            \
        for (size_t j = 0; j < x.width; j++, from += x.column_step) {                                   \
            for (size_t k = 0; k < n; k += 8) __builtin_prefetch(from + (k + BLOCK) * x.row_step);      \
            for (size_t k = 0; k < n; k++) buffer[k * x.width + j] = *(const T *)(from + k * x.row_step); \
        }                                                                                               \
    }                                                                                                   \
    break

TB_INLINE const double *as_doubles(Matrix x, size_t first, size_t n, double *restrict buffer) {
    const char *from = row_of(x, first);
    switch (x.type) {
        case FLOAT64: COPY_ROWS(double);
        case FLOAT32: COPY_ROWS(float);
        case INT64: COPY_ROWS(int64_t);
        case INT32: COPY_ROWS(int32_t);
        case UINT8: COPY_ROWS(uint8_t);
    }
    return buffer;
}

/* n rows side by side: in `buffer`, or where they already are. */
TB_VECTORISED static const double *read_rows(Matrix x, size_t first, size_t n, double *buffer) {
    const double *values = as_doubles(x, first, n, buffer);
    if (isnan(x.threshold)) return values;
    /* The last term turns NaN and infinities into NaN, so that they are still noticed. */
#pragma omp simd
    for (size_t at = 0; at < n * x.width; at++) buffer[at] = (values[at] > x.threshold ? 1.0 : 0.0) + values[at] * 0;
    return buffer;
}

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

/* A stretch of a sparse matrix's entries, read and checked without regard to where rows end. */
typedef struct {
    int64_t start, end, columns[TB_STRETCH];
    double buffer[TB_STRETCH];
    const double *values;
    int seen;
} Window;

TB_VECTORISED static int slide(Window *window, const Sparse *x, int64_t start) {
    Matrix values = x->values;
    values.data += start * values.column_step;
    const size_t n = values.width = TB_MIN(TB_STRETCH, values.width - start), width = x->width;
    window->start = start, window->end = start + n;
    window->values = read_rows(values, 0, 1, window->buffer);
    window->seen |= notice(window->values, n);
    const void *columns = x->columns.data + start * x->columns.column_step;
    const int narrow = x->columns.type == INT32;
    int64_t outside = 0;
    for (size_t at = 0; at < n; at++) {
        int64_t column = window->columns[at] = narrow ? ((const int32_t *)columns)[at] : ((const int64_t *)columns)[at];
        outside |= column | (int64_t)(width - 1 - column);
    }
    return outside < 0 ? TB_OUT_OF_RANGE : 0;
}

/* Counting. */

/* Sums about a centre. The centre is one of the class's own values, so large offsets cost no
 * digits and a constant column has a scatter of exactly zero. */
typedef struct {
    double *restrict centre, *restrict weight, *restrict first, *restrict second;
} Sums;

TB_INLINE void sum_complete(Matrix x, const int single, const uint32_t *rows, size_t n, const double *weights, Sums s) {
    const size_t width = x.width;
    double total = 0;
    for (size_t j = 0; j < width; j++) s.centre[j] = AT(row_of(x, rows[0]), j), s.first[j] = s.second[j] = 0;
    for (size_t i = 0; i < n; i += GROUP) {
        const void *r[GROUP];
        double w[GROUP];
        for (size_t k = 0; k < GROUP; k++) {
            r[k] = row_of(x, rows[i + k < n ? i + k : 0]);
            total += w[k] = i + k >= n ? 0 : weights ? weights[rows[i + k]] : 1;
        }
        /* A class's rows lie far apart, where the processor cannot foresee them. */
        for (size_t k = i + GROUP; k < TB_MIN(i + 2 * GROUP, n); k++)
            for (ptrdiff_t at = 0; at < TB_MIN(x.row_step, 512); at += 64) __builtin_prefetch(row_of(x, rows[k]) + at);
#pragma omp simd
        for (size_t j = 0; j < width; j++) {
            double a = AT(r[0], j) - s.centre[j], b = AT(r[1], j) - s.centre[j];
            double c = AT(r[2], j) - s.centre[j], d = AT(r[3], j) - s.centre[j];
            double wa = w[0] * a, wb = w[1] * b, wc = w[2] * c, wd = w[3] * d;
            s.first[j] += (wa + wb) + (wc + wd);
            s.second[j] += (wa * a + wb * b) + (wc * c + wd * d);
        }
    }
    for (size_t j = 0; j < width; j++) s.weight[j] = total;
}

static void sum_with_gaps(Matrix x, const uint32_t *rows, size_t n, const double *weights, Sums s) {
    const int single = x.type == FLOAT32;
    for (size_t j = 0; j < x.width; j++) s.weight[j] = s.first[j] = s.second[j] = 0;
    for (size_t i = 0; i < n; i++) {
        const void *row = row_of(x, rows[i]);
        double w = weights ? weights[rows[i]] : 1;
        for (size_t j = 0; j < x.width && w; j++) {
            if (isnan(AT(row, j))) continue;
            if (!s.weight[j]) s.centre[j] = AT(row, j);
            double gap = AT(row, j) - s.centre[j];
            s.weight[j] += w, s.first[j] += w * gap, s.second[j] += w * gap * gap;
        }
    }
}

TB_INLINE int all_finite(const double *values, size_t n) { return !(notice(values, n) & SAW_NOT_FINITE); }

TB_VECTORISED int dense_moments(Matrix x, const int32_t *classes, const double *weights, size_t n_classes,
                                Moments into) {
    const size_t width = x.width;
    double *memory = malloc(4 * width * sizeof(double) + (x.rows + n_classes + 2) * sizeof(uint32_t));
    if (!memory) return TB_NO_MEMORY;
    Sums s = {memory, memory + width, memory + 2 * width, memory + 3 * width};
    /* Taking one class at a time keeps its sums in the nearest cache. */
    uint32_t *rows = (uint32_t *)(memory + 4 * width), *starts = rows + x.rows;
    memset(starts, 0, (n_classes + 2) * sizeof(uint32_t));
    for (size_t i = 0; i < x.rows; i++) starts[classes[i] + 2] += !weights || weights[i];
    for (size_t c = 2; c < n_classes + 2; c++) starts[c] += starts[c - 1];
    for (size_t i = 0; i < x.rows; i++)
        if (!weights || weights[i]) rows[starts[classes[i] + 1]++] = i;
    int finite = 1, seen = 0;
    for (size_t c = 0; c < n_classes && finite; c++) {
        size_t n = starts[c + 1] - starts[c];
        if (!n) continue;
        if (x.type == FLOAT32) sum_complete(x, 1, rows + starts[c], n, weights, s);
        else sum_complete(x, 0, rows + starts[c], n, weights, s);
        if (!all_finite(s.second, width)) {
            sum_with_gaps(x, rows + starts[c], n, weights, s);
            seen = SAW_NOT_FINITE;
        }
        double *weight = into.weight + c * width, *mean = into.mean + c * width, *scatter = into.scatter + c * width;
        for (size_t j = 0; j < width; j++) {
            if (!s.weight[j]) continue;
            double shift = s.first[j] / s.weight[j], own = s.second[j] - s.first[j] * shift;
            double gap = s.centre[j] - mean[j] + shift, share = s.weight[j] / (weight[j] + s.weight[j]);
            scatter[j] += (own < 0 ? 0 : own) + gap * gap * weight[j] * share;
            mean[j] += gap * share;
            weight[j] += s.weight[j];
        }
        finite = all_finite(scatter, width);
    }
    free(memory);
    return finite ? seen : TB_NOT_FINITE;
}

TB_VECTORISED int dense_sums(Matrix x, const int32_t *classes, const double *weights, double *sums) {
    double *buffer = buffer_for(x, 0);
    if (!buffer) return TB_NO_MEMORY;
    int seen = 0;
    for (size_t first = 0, block = block_of(x); first < x.rows; first += block) {
        const size_t n = TB_MIN(block, x.rows - first);
        const double *row = read_rows(x, first, n, buffer);
        for (size_t i = first; i < first + n; i++) {
            double *restrict sum = sums + classes[i] * x.width, weight = weights ? weights[i] : 1;
            for (size_t j = 0; j < x.width; j++) sum[j] += weight * row[(i - first) * x.width + j];
        }
        seen |= notice(row, n * x.width);
    }
    free(buffer);
    return seen;
}

TB_INLINE void count_entries(const int64_t *columns, const double *values, size_t n, double weight, double *sums) {
    for (size_t at = 0; at < n; at++) sums[columns[at]] += weight * values[at];
}

/* Scoring. */

/* Four classes side by side. Up to three of these, for each row of a group, fill the registers. */
typedef double Lanes __attribute__((vector_size(32), aligned(8), may_alias));
typedef double Pair __attribute__((vector_size(16), aligned(8), may_alias));
#define LANES 4
#define PANEL 12

/* Sum a group of rows' terms for a panel of classes. Per column, `panel` has `vectors` Lanes of
 * slopes and then, for a Gaussian, as many of offsets. */
TB_INLINE void sum_terms(const int gaussian, const size_t vectors, const double *const *rows, size_t width,
                         const Lanes *panel, const char *next, size_t step, double sums[GROUP][PANEL]) {
    Lanes totals[GROUP][PANEL / LANES] = {0};
    for (size_t j = 0; j < width; j++, panel += vectors << gaussian) {
        __builtin_prefetch(next + j * step);
#pragma GCC unroll 4
        for (size_t k = 0; k < GROUP; k++) {
#pragma GCC unroll 4
            for (size_t v = 0; v < vectors; v++) {
                if (gaussian) {
                    Lanes distance = panel[v] * rows[k][j] + panel[vectors + v];
                    totals[k][v] += distance * distance;
                } else {
                    totals[k][v] += panel[v] * rows[k][j];
                }
            }
        }
    }
    for (size_t k = 0; k < GROUP; k++)
        for (size_t v = 0; v < vectors; v++) ((Lanes *)sums[k])[v] = totals[k][v];
}

/* Classes x columns each. Without `offset` and `centre`, the score is linear. */
typedef struct {
    const double *centre, *slope, *offset, *constant;
    size_t n_classes;
} Terms;

/* Lay the terms out for sum_terms, and add up each class's constants. */
TB_INLINE void pack(const int gaussian, Terms t, size_t width, double *panels, double *constants) {
    for (size_t c = 0; c < t.n_classes; c++) {
        const size_t first = c - c % PANEL, lanes = (TB_MIN(PANEL, t.n_classes - first) + LANES - 1) / LANES * LANES;
        double *to = panels + (first * width << gaussian) + c - first, total = 0;
        for (size_t j = 0; j < width; j++, to += lanes << gaussian) {
            to[0] = t.slope[c * width + j];
            if (gaussian) to[lanes] = t.offset[c * width + j];
            total += t.constant[c * width + j];
        }
        constants[c] = total;
    }
}

TB_INLINE double bounded(double score) {
    return score > LOWEST_SCORE ? TB_MIN(score, -LOWEST_SCORE) : LOWEST_SCORE;
}

static int score_with_gaps(Terms t, const double *row, size_t width, size_t c, double *out) {
    double total = 0;
    int seen = 0;
    for (size_t j = 0, at = c * width; j < width; j++, at++) {
        if (isinf(row[j])) return TB_NOT_FINITE;
        double term = t.slope[at] * row[j] + (t.offset ? t.offset[at] : 0);
        if (isnan(row[j])) seen = SAW_NOT_FINITE;
        else total += t.constant[at] + (t.offset ? -term * term : term);
    }
    *out += bounded(total);
    return seen;
}

TB_INLINE int score(Matrix x, const int gaussian, Terms t, double *out) {
    const size_t width = x.width, n_classes = t.n_classes;
    const size_t packed = (n_classes + LANES - 1) / LANES * LANES * width << gaussian;
    double *buffer = buffer_for(x, n_classes), *memory = calloc(packed + LANES, sizeof(double));
    int seen = buffer && memory ? 0 : TB_NO_MEMORY;
    double *constants = buffer, *panels = (double *)(((uintptr_t)memory + 31) & ~(uintptr_t)31);
    if (!seen) pack(gaussian, t, width, panels, constants);
    /* With several panels, each should serve many rows while it is in the cache. */
    const size_t block = n_classes > PANEL ? BLOCK : block_of(x);
    const size_t step = x.row_step > x.column_step ? GROUP * x.column_step : 0;
    for (size_t first = 0; first < x.rows && seen >= 0; first += block) {
        const size_t n = TB_MIN(block, x.rows - first);
        double *centred = buffer + n_classes;
        const double *values = read_rows(x, first, n, centred);
        for (size_t i = 0; gaussian && i < n; i++) {
#pragma omp simd
            for (size_t j = 0; j < width; j++) centred[i * width + j] = values[i * width + j] - t.centre[j];
        }
        if (gaussian) values = centred;
        for (size_t c = 0; c < n_classes; c += PANEL) {
            const size_t classes = TB_MIN(PANEL, n_classes - c);
            const Lanes *panel = (const Lanes *)(panels + (c * width << gaussian));
            for (size_t i = 0; i < n; i += GROUP) {
                const double *rows[GROUP];
                for (size_t k = 0; k < GROUP; k++) rows[k] = values + TB_MIN(i + k, n - 1) * width;
                /* The next block is fetched while this one is multiplied. */
                const char *next = row_of(x, first + block + i);
                double sums[GROUP][PANEL];
                if (classes > 2 * LANES) sum_terms(gaussian, 3, rows, width, panel, next, step, sums);
                else if (classes > LANES) sum_terms(gaussian, 2, rows, width, panel, next, step, sums);
                else sum_terms(gaussian, 1, rows, width, panel, next, step, sums);
                for (size_t k = 0; k < GROUP && i + k < n; k++) {
                    double *restrict to = out + (first + i + k) * n_classes + c;
                    /* A gap or an infinity spoils every class's sum, so the first class finds it. */
                    if (isfinite(sums[k][0])) {
                        for (size_t v = 0; v < classes; v++)
                            to[v] += bounded(constants[c + v] + (gaussian ? -sums[k][v] : sums[k][v]));
                        continue;
                    }
                    for (size_t v = 0; v < classes && seen >= 0; v++) {
                        int found = score_with_gaps(t, rows[k], width, c + v, to + v);
                        seen = found ? found : seen;
                    }
                }
            }
        }
    }
    free(buffer), free(memory);
    return seen;
}

TB_VECTORISED int dense_gaussian(Matrix x, const double *centre, const double *slope, const double *offset,
                                 const double *constant, size_t n_classes, double *out) {
    return score(x, 1, (Terms){centre, slope, offset, constant, n_classes}, out);
}

TB_VECTORISED int dense_linear(Matrix x, const double *slope, const double *constant, size_t n_classes, double *out) {
    return score(x, 0, (Terms){NULL, slope, NULL, constant, n_classes}, out);
}

TB_INLINE void gather_some(const size_t some, const int64_t *cells, const double *values, size_t n,
                           const double *table, size_t n_classes, double *out) {
    Lanes totals[4] = {0};
    Pair pair = {0};
    double last = 0;
    for (size_t at = 0; at < n; at++) {
        const double *cell = table + cells[at] * n_classes, value = values ? values[at] : 1;
        for (size_t v = 0; v < some / LANES; v++) totals[v] += ((const Lanes *)cell)[v] * value;
        if (some & 2) pair += *(const Pair *)(cell + some / LANES * LANES) * value;
        if (some & 1) last += cell[some - 1] * value;
    }
    for (size_t v = 0; v < some / LANES; v++) ((Lanes *)out)[v] += totals[v];
    if (some & 2) *(Pair *)(out + some / LANES * LANES) += pair;
    if (some & 1) out[some - 1] += last;
}

/* out += the table's rows `cells`, each times its value. A fixed number of classes at a time lets
 * their sums stay in registers. */
TB_INLINE void gather(const int64_t *cells, const double *values, size_t n, const double *table, size_t n_classes,
                      double *out) {
    size_t c = 0;
#define GATHER(some) \
    for (; n_classes - c >= some; c += some) gather_some(some, cells, values, n, table + c, n_classes, out + c)
    GATHER(16);
    GATHER(8);
    GATHER(4);
    GATHER(3);
    GATHER(2);
    GATHER(1);
}

/* Score a sparse matrix if there is a `slope`, and else count it. */
TB_INLINE int walk(Sparse x, const double *slope, size_t n_classes, const int32_t *classes, const double *weights,
                   double *out) {
    if (x.columns.width != x.values.width) return TB_OUT_OF_RANGE;
    Window window = {0};
    for (size_t i = 0; i < x.rows; i++) {
        const int64_t start = x.starts[i], end = x.starts[i + 1];
        if (start < 0 || end < start || (size_t)end > x.values.width) return TB_OUT_OF_RANGE;
        for (int64_t at = start, n; at < end; at += n) {
            if (at >= window.end) TB_TRY(slide(&window, &x, at));
            n = TB_MIN(end, window.end) - at;
            const int64_t *columns = window.columns + (at - window.start);
            const double *values = window.values + (at - window.start);
            if (slope) gather(columns, values, n, slope, n_classes, out + i * n_classes);
            else count_entries(columns, values, n, weights ? weights[i] : 1, out + classes[i] * x.width);
        }
    }
    return window.seen;
}

TB_VECTORISED int sparse_linear(Sparse x, const double *slope, size_t n_classes, double *out) {
    int seen = walk(x, slope, n_classes, NULL, NULL, out);
    return seen < 0 ? seen : seen & SAW_NOT_FINITE;
}

int sparse_sums(Sparse x, const int32_t *classes, const double *weights, double *sums) {
    return walk(x, NULL, 0, classes, weights, sums);
}

/* Categories. */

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
                if (table) gather(cells, NULL, n, table, n_classes, out + i * n_classes);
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

void dense_normalise(double *scores, size_t rows, size_t n_classes, int logarithms) {
    for (; rows--; scores += n_classes) {
        double best = -INFINITY, total = 0;
        for (size_t c = 0; c < n_classes; c++) best = scores[c] > best ? scores[c] : best;
        for (size_t c = 0; c < n_classes; c++) {
            double gap = scores[c] - best, odds = gap < -746 ? 0 : exp(gap);
            scores[c] = logarithms ? gap : odds;
            total += odds;
        }
        if (logarithms) total = log(total);
        for (size_t c = 0; c < n_classes; c++) scores[c] = logarithms ? scores[c] - total : scores[c] / total;
    }
}
