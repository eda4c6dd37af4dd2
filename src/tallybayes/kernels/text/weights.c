#include "weights.h"

#include "lanes.h"

int weights_init(Weights *weights, uint32_t n_classes) {
    *weights = (Weights){.used = 1, .n_classes = n_classes};
    return buffer_reserve(&weights->cells, sizeof(Cell));
}

void weights_free(Weights *weights) { buffer_free(&weights->places), buffer_free(&weights->cells); }

void weights_clear(Weights *weights) { weights->used = 1; }

int weights_append(Weights *weights, const uint32_t *classes, const double *values, uint32_t n, uint32_t *place) {
    const int flat = IS_FLAT(weights), dense = flat || (n > 1 && 5 * (size_t)n > weights->n_classes);
    /* A dense row is whole vectors, each within a cache line. */
    const size_t at = weights->used + (dense && !flat && weights->used % 2);
    const size_t size = flat ? 1 : dense ? (weights->n_classes + LANES - 1) / LANES * sizeof(Lanes) / sizeof(Cell) : n;
    if (at + size > INT32_MAX) return TB_NO_MEMORY;
    TB_TRY(buffer_reserve(&weights->cells, (at + size) * sizeof(Cell)));
    Cell *row = (Cell *)weights->cells.data + at;
    if (dense) memset(row, 0, size * sizeof(Cell));
    for (uint32_t i = 0; i < n; i++) {
        if (dense) ((double *)row)[classes[i]] = values[i];
        else row[i] = (Cell){.value = values[i], .cls = classes[i], .n = n};
    }
    weights->used = at + size;
    *place = 2 * at + dense;
    return 0;
}

TB_INLINE double sum(const Weights *weights, const uint32_t *ids, const double *values, size_t n, double *restrict out) {
    const uint32_t *places = weights->places.data;
    const Cell *cells = weights->cells.data;
    double mass = 0;
    for (size_t i = 0; i < TB_MIN(n, TB_AHEAD); i++) __builtin_prefetch(places + ids[i]);
    if (IS_FLAT(weights)) {
        Pair total = {0};
        size_t known = 0;
        for (size_t i = 0; i < n; i++) {
            if (i + TB_AHEAD < n) __builtin_prefetch(places + ids[i + TB_AHEAD]);
            uint32_t place = places[ids[i]];
            total += *(const Pair *)(cells + place / 2) * (values ? values[i] : 1);
            if (values) mass += (place & 1) * values[i];
            known += place & 1;
        }
        for (size_t c = 0; c < weights->n_classes; c++) out[c] += total[c];
        return values ? mass : known;
    }
    /* Sorting the rows by form first leaves few branches that can be mispredicted. */
    int64_t dense[TB_STRETCH];
    uint32_t sparse[TB_STRETCH];
    double dense_times[TB_STRETCH], sparse_times[TB_STRETCH];
    size_t n_dense = 0, n_sparse = 0, n_longer = 0;
    for (size_t i = 0; i < n; i++) {
        if (i + TB_AHEAD < n) __builtin_prefetch(places + ids[i + TB_AHEAD]);
        uint32_t place = places[ids[i]];
        dense[n_dense] = sparse[n_sparse] = place & ~1u;
        if (values) mass += !!place * (dense_times[n_dense] = sparse_times[n_sparse] = values[i]);
        n_dense += place & 1, n_sparse += !!place - (place & 1);
        for (size_t line = 0; line < 3; line++) __builtin_prefetch(cells + place / 2 + (place & 1) * 4 * line);
    }
    gather(dense, values ? dense_times : NULL, n_dense, (const double *)cells, 1, weights->n_classes, out);
    for (size_t j = 0; j < n_sparse; j++) {
        const Cell *row = cells + sparse[j] / 2;
        out[row->cls] += values ? sparse_times[j] * row->value : row->value;
        sparse[n_longer] = sparse[j];
        if (values) sparse_times[n_longer] = sparse_times[j];
        n_longer += row->n > 1;
    }
    for (size_t j = 0; j < n_longer; j++) {
        const Cell *row = cells + sparse[j] / 2;
        for (uint32_t i = 1; i < row->n; i++) out[row[i].cls] += values ? sparse_times[j] * row[i].value : row[i].value;
    }
    return values ? mass : n_dense + n_sparse;
}

TB_VECTORISED double weights_sum(const Weights *weights, const uint32_t *ids, const double *values, size_t n,
                                 double *out) {
    double known = 0;
    for (size_t at = 0; at < n; at += TB_STRETCH) {
        size_t m = TB_MIN(n - at, TB_STRETCH);
        known += values ? sum(weights, ids + at, values + at, m, out) : sum(weights, ids + at, NULL, m, out);
    }
    return known;
}
