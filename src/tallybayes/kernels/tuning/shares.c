/* Left-out scores of a value that each row has exactly one of. See features/shared/shares.py. */
#include <math.h>
#include <stdlib.h>

#include "tuning.h"

/* The weight of all the other rows. */
TB_INLINE double others_of(Held held, size_t row) {
    const double own = held.class_weights[held.codes[row]];
    return held.weight - (remainder_of(own, held.copies[row]) ? held.copies[row] : own);
}

TB_INLINE double at_least(double value, double least) { return value > least ? value : least; }

TB_INLINE double frequency(double class_weight, double others) {
    return at_least(class_weight / at_least(others, 1e-100), 1e-100);
}

TB_INLINE double share_score(double count, double class_weight, double others, double pseudocounts) {
    return count ? log(1 + count / at_least(pseudocounts * frequency(class_weight, others), 1e-200)) : 0;
}

TB_INLINE double total_of(const double *counts, size_t n_classes) {
    double total = 0;
    for (size_t c = 0; c < n_classes; c++) total += counts[c];
    return total;
}

/* A row's scores follow from its value, its class and its copies. Each is remembered with the number of copies
 * that it was worked out for, which is nearly always the next row's too. */
int share_scores(Held held, const double *counts, size_t n_values, const int64_t *values, double alpha, double *scores,
                 double *totals) {
    const size_t n_classes = held.n_classes;
    const double pseudocounts = alpha * n_classes;
    Remembered *own = calloc(n_values * (n_classes + 1) + 1, sizeof(Remembered)), *of_value = own + n_values * n_classes;
    double *plain = malloc((n_values * n_classes + 1) * sizeof(double));
    if (!own || !plain) return free(own), free(plain), TB_NO_MEMORY;
    for (size_t row = 0; row < held.n_rows; row++, scores += n_classes) {
        const size_t value = values[row], cls = held.codes[row], first = value * n_classes;
        const double others = others_of(held, row), copies = held.copies[row], *seen = counts + first;
        if (!is_remembered(of_value + value, others)) {
            for (size_t c = 0; c < n_classes; c++) plain[first + c] = share_score(seen[c], held.class_weights[c], others, pseudocounts);
            of_value[value].value = total_of(seen, n_classes);
        }
        const double left = remainder_of(seen[cls], copies);
        if (!is_remembered(own + first + cls, copies))
            own[first + cls].value = share_score(left, remainder_of(held.class_weights[cls], copies), others, pseudocounts);
        for (size_t c = 0; c < n_classes; c++) scores[c] = plain[first + c];
        scores[cls] = own[first + cls].value;
        totals[row] = of_value[value].value - seen[cls] + left;
    }
    free(own), free(plain);
    return 0;
}

/* ln x for a positive x that is not subnormal, to a float's precision. Unlike logf, it can be vectorised. */
TB_INLINE float logarithm(float x) {
    union {
        float value;
        int32_t bits;
    } rest = {x};
    /* Take out the power of two that leaves a number between the roots of a half and of two. */
    const int32_t twos = (rest.bits - 0x3F3504F3) >> 23;
    rest.bits -= twos * (1 << 23);
    const float s = (rest.value - 1) / (rest.value + 1), q = s * s;
    return twos * 0.693147181f + s * (2 + q * (2 / 3.f + q * (2 / 5.f + q * (2 / 7.f + q * (2 / 9.f)))));
}

TB_INLINE float as_count(double count) { return TB_MIN(at_least(count, 0), 1e18); }

/* Rows that agree in value, class and copies have the same loss, so one of them stands for all. Lists those that
 * do in `rows`, with their total `weights`, and returns how many they are. `places` starts as zeros. */
TB_INLINE size_t distinct_rows(Held held, const int64_t *values, uint32_t *places, uint32_t *rows, double *weights) {
    size_t n = 0;
    for (size_t row = 0; row < held.n_rows; row++) {
        uint32_t *place = places + values[row] * held.n_classes + held.codes[row];
        if (*place && held.copies[rows[*place - 1]] == held.copies[row]) {
            weights[*place - 1] += held.weights[row];
            continue;
        }
        rows[n] = row, weights[n++] = held.weights[row];
        if (!*place) *place = n;
    }
    return n;
}

TB_VECTORISED int share_losses(Held held, const double *counts, size_t n_tables, size_t n_values, const int64_t *values,
                               const double *alphas, size_t n_alphas, double *losses) {
    const size_t n_classes = held.n_classes, most = held.n_rows;
    uint32_t *rows = calloc(most + n_values * n_classes + 1, sizeof(uint32_t));
    double *weights = malloc((most + n_values + 1) * sizeof(double)), *sums = weights + most;
    float *own = malloc((3 * most + 1) * sizeof(float)), *total = own + most, *frequencies = total + most;
    if (!rows || !weights || !own) return free(rows), free(weights), free(own), TB_NO_MEMORY;
    const size_t n = distinct_rows(held, values, rows + most, rows, weights);
    for (size_t i = 0; i < n; i++) {
        const double left = remainder_of(held.class_weights[held.codes[rows[i]]], held.copies[rows[i]]);
        frequencies[i] = at_least(frequency(left, others_of(held, rows[i])), 1e-10);
    }
    for (size_t table = 0; table < n_tables; table++, counts += n_values * n_classes) {
        for (size_t value = 0; value < n_values; value++) sums[value] = total_of(counts + value * n_classes, n_classes);
        for (size_t i = 0; i < n; i++) {
            const size_t row = rows[i], value = values[row];
            own[i] = as_count(counts[value * n_classes + held.codes[row]] - held.copies[row]);
            total[i] = as_count(sums[value] - held.copies[row]);
        }
        for (size_t a = 0; a < n_alphas; a++) {
            const float added = TB_MIN(at_least(alphas[a], ROUNDING), 1e12) * n_classes;
            double loss = 0;
#pragma omp simd reduction(+ : loss)
            for (size_t i = 0; i < n; i++) loss += weights[i] * logarithm((total[i] + added) / (own[i] + added * frequencies[i]));
            *losses++ = loss;
        }
    }
    free(rows), free(weights), free(own);
    return 0;
}
