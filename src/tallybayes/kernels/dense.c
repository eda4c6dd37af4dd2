#include "dense.h"

#include <math.h>
#include <stdlib.h>

/* Rows are taken four at a time, so that each load of a class's numbers serves four. */
#define GROUP 4
/* Far below any real score, and far enough above -infinity that sums of it stay finite. */
#define LOWEST_SCORE -1e300

#define AT(row, j) (single ? (double)((const float *)(row))[j] : ((const double *)(row))[j])

TB_INLINE const void *row_of(Matrix x, size_t row) {
    return (const char *)x.data + row * x.width * (x.single ? sizeof(float) : sizeof(double));
}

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
    const int single = x.single;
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

TB_INLINE int all_finite(const double *values, size_t n) {
    double zero = 0;
#pragma omp simd reduction(+ : zero)
    for (size_t j = 0; j < n; j++) zero += values[j] * 0;
    return zero == 0;
}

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
    int finite = 1;
    for (size_t c = 0; c < n_classes && finite; c++) {
        size_t n = starts[c + 1] - starts[c];
        if (!n) continue;
        if (x.single) sum_complete(x, 1, rows + starts[c], n, weights, s);
        else sum_complete(x, 0, rows + starts[c], n, weights, s);
        if (!all_finite(s.second, width)) sum_with_gaps(x, rows + starts[c], n, weights, s);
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
    return finite ? 0 : TB_NOT_FINITE;
}

TB_INLINE double term(const int gaussian, double slope, double offset, double value) {
    return gaussian ? (slope * value + offset) * (slope * value + offset) : slope * value;
}

TB_INLINE int score(Matrix x, const int single, const int gaussian, const double *centre, const double *slope,
                    const double *offset, const double *constant, size_t n_classes, double *out) {
    const size_t width = x.width;
    const double sign = gaussian ? -1 : 1;
    double *restrict values = calloc(GROUP * width + n_classes, sizeof(double));
    if (!values) return TB_NO_MEMORY;
    double *constants = values + GROUP * width;
    for (size_t c = 0; c < n_classes; c++)
        for (size_t j = 0; j < width; j++) constants[c] += constant[c * width + j];
    int failed = 0;
    for (size_t i = 0; i < x.rows && !failed; i += GROUP) {
        size_t n = TB_MIN(GROUP, x.rows - i);
        int complete[GROUP];
        for (size_t k = 0; k < n; k++) {
            const void *row = row_of(x, i + k);
#pragma omp simd
            for (size_t j = 0; j < width; j++) values[k * width + j] = gaussian ? AT(row, j) - centre[j] : AT(row, j);
        }
        for (size_t c = 0; c < n_classes; c++) {
            const double *a = slope + c * width, *b = gaussian ? offset + c * width : a;
            double s0 = 0, s1 = 0, s2 = 0, s3 = 0;
#pragma omp simd reduction(+ : s0, s1, s2, s3)
            for (size_t j = 0; j < width; j++) {
                s0 += term(gaussian, a[j], b[j], values[j]);
                s1 += term(gaussian, a[j], b[j], values[width + j]);
                s2 += term(gaussian, a[j], b[j], values[2 * width + j]);
                s3 += term(gaussian, a[j], b[j], values[3 * width + j]);
            }
            double sums[GROUP] = {s0, s1, s2, s3};
            for (size_t k = 0; k < n; k++) {
                /* A gap or an infinity spoils every class's sum, so the first class finds it. */
                if (c == 0) complete[k] = isfinite(sums[k]);
                double total = constants[c] + sign * sums[k];
                if (!complete[k]) {
                    total = 0;
                    for (size_t j = 0; j < width; j++) {
                        double value = values[k * width + j];
                        failed |= !!isinf(value);
                        if (!isnan(value)) total += constant[c * width + j] + sign * term(gaussian, a[j], b[j], value);
                    }
                }
                out[(i + k) * n_classes + c] += total > LOWEST_SCORE ? TB_MIN(total, -LOWEST_SCORE) : LOWEST_SCORE;
            }
        }
    }
    free(values);
    return failed ? TB_NOT_FINITE : 0;
}

TB_VECTORISED int dense_gaussian(Matrix x, const double *centre, const double *slope, const double *offset,
                                 const double *constant, size_t n_classes, double *out) {
    return x.single ? score(x, 1, 1, centre, slope, offset, constant, n_classes, out)
                    : score(x, 0, 1, centre, slope, offset, constant, n_classes, out);
}

TB_VECTORISED int dense_linear(Matrix x, const double *slope, const double *constant, size_t n_classes, double *out) {
    return x.single ? score(x, 1, 0, NULL, slope, NULL, constant, n_classes, out)
                    : score(x, 0, 0, NULL, slope, NULL, constant, n_classes, out);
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
