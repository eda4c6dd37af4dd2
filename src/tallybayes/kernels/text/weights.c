#include "weights.h"

/* A row of this many doubles is one cache line, so nothing is saved by making it sparse. */
#define LINE 8

TB_INLINE size_t dense_width(const Weights *weights) { return weights->n_classes / QUAD * QUAD + QUAD; }

void weights_free(Weights *weights) { buffer_free(&weights->places), buffer_free(&weights->cells); }

/* Add a row that is the sum of the terms' `values`, as `evaluate` left them. */
TB_INLINE int append(Weights *weights, const Seen *seen, double *values, int n_terms, double gate, uint32_t *place) {
    const size_t n = seen->n, width = dense_width(weights);
    for (int t = 1; t < n_terms; t++)
        for (size_t i = 0; i < n; i++) values[i] += values[t * n + i];
    /* From a fifth of the classes on, adding whole vectors is faster than adding cells. */
    const int dense = seen->dense || width <= LINE || (n > 1 && 5 * n > weights->n_classes);
    const size_t at = weights->used + (dense && weights->used % 2); /* No vector may span two cache lines. */
    const size_t size = dense ? width * sizeof(double) / sizeof(Cell) : n + 1;
    if (at + size > INT32_MAX) return TB_NO_MEMORY;
    TB_TRY(buffer_reserve(&weights->cells, (at + size) * sizeof(Cell)));
    Cell *cells = (Cell *)weights->cells.data + at;
    double *row = (double *)cells;
    if (dense) row[weights->n_classes] = gate;
    else cells[0] = (Cell){.value = gate, .n = n};
    if (seen->dense) memcpy(row, values, n * sizeof(double));
    else if (dense) for (size_t i = 0; i < n; i++) row[seen->classes[i]] = values[i];
    else for (size_t i = 0; i < n; i++) cells[i + 1] = (Cell){.value = values[i], .cls = seen->classes[i]};
    weights->used = at + size;
    *place = 2 * at + dense;
    return 0;
}

TB_VECTORISED int weights_update(Weights *weights, const Counts *counts, uint32_t n_ids, const Blend *blend,
                                 const uint32_t *ids, size_t n) {
    if (!ids) n = n_ids, weights->n_classes = counts->n_classes, weights->used = LINE * sizeof(double) / sizeof(Cell);
    Buffer scratch = {0}, shared = {0}, values = {0};
    Seen seen;
    const int bits = TB_MIN(64 - leading_zeros(n | 1), SHARED_BITS);
    int failed = buffer_reserve(&weights->cells, LINE * sizeof(double)) ||
                 buffer_reserve(&weights->places, ((size_t)n_ids + 1) * sizeof(uint32_t)) ||
                 seen_init(&seen, &scratch, counts->n_classes) ||
                 buffer_reserve(&values, ((size_t)blend->n_terms + 1) * counts->n_classes * sizeof(double)) ||
                 buffer_reserve(&shared, sizeof(Shared) << bits);
    uint32_t *places = weights->places.data;
    for (size_t i = 0; i < n && !failed; i++) {
        if (i + 16 < n) counts_prefetch_whole(counts, ids ? ids[i + 16] : i + 16);
        const size_t id = ids ? ids[i] : i;
        const Row row = counts_row(counts, id);
        const uint64_t pattern = pattern_of(row, counts->n_classes);
        Shared *made = (Shared *)shared.data + pattern_place(pattern, bits);
        places[id] = pattern && made->pattern == pattern ? made->place : 0;
        if (places[id] || !seen_read(&seen, blend, row, 0, 0)) continue;
        const double gate = evaluate(blend, &seen, 1, values.data);
        failed = append(weights, &seen, values.data, blend->n_terms, gate, places + id);
        if (pattern) *made = (Shared){pattern, places[id]};
    }
    if (!failed) weights->n_ids = n_ids;
    buffer_free(&scratch), buffer_free(&shared), buffer_free(&values);
    return failed ? TB_NO_MEMORY : 0;
}

/* Each of these adds n ids' rows to `out` and their gates to `*gates`, and returns how much was known.
 * There are `listed` ids in all, and the places of later rows' ids are fetched meanwhile. */

TB_INLINE double sum_short(const Weights *weights, const size_t width, const uint32_t *ids, const double *values,
                           size_t n, size_t listed, double *restrict out, double *gates) {
    const uint32_t *places = weights->places.data, n_ids = weights->n_ids;
    const double *cells = weights->cells.data;
    Lanes totals[LINE / LANES] = {0};
    double mass = 0;
    size_t known = 0;
    for (size_t i = 0; i < n; i++) {
        if (i + TB_AHEAD < listed) TB_PREFETCH((void *)((uintptr_t)places + ids[i + TB_AHEAD] * sizeof *places));
        const uint32_t place = places[TB_MIN(ids[i], n_ids)];
        const Lanes *row = (const Lanes *)(cells + (place & ~1u));
        for (size_t v = 0; v < width / LANES; v++) totals[v] += row[v] * (values ? values[i] : 1);
        if (values) mass += (place & 1) * values[i];
        known += place & 1;
    }
    double sums[LINE];
    memcpy(sums, totals, sizeof sums);
    for (size_t c = 0; c < weights->n_classes; c++) out[c] += sums[c];
    *gates += sums[weights->n_classes];
    return values ? mass : known;
}

TB_INLINE double sum_long(const Weights *weights, const uint32_t *ids, const double *values, size_t n, size_t listed,
                          double *restrict out, double *gates) {
    const uint32_t *places = weights->places.data, n_ids = weights->n_ids;
    const Cell *cells = weights->cells.data;
    /* Sorting the rows by form first leaves few branches that can be mispredicted. */
    int64_t dense[TB_STRETCH];
    uint32_t sparse[TB_STRETCH];
    double dense_times[TB_STRETCH], sparse_times[TB_STRETCH], mass = 0, gate = 0;
    size_t n_dense = 0, n_sparse = 0, n_longer = 0;
    for (size_t i = 0; i < n; i++) {
        if (i + TB_AHEAD < listed) TB_PREFETCH((void *)((uintptr_t)places + ids[i + TB_AHEAD] * sizeof *places));
        const uint32_t place = places[TB_MIN(ids[i], n_ids)];
        dense[n_dense] = sparse[n_sparse] = place & ~1u;
        if (values) mass += !!place * (dense_times[n_dense] = sparse_times[n_sparse] = values[i]);
        n_dense += place & 1, n_sparse += !!place - (place & 1);
        for (size_t line = 0; line < 3; line++) TB_PREFETCH(cells + place / 2 + (place & 1) * 4 * line);
    }
    gather(dense, values ? dense_times : NULL, n_dense, (const double *)cells, 1, weights->n_classes, out);
#pragma omp simd reduction(+ : gate)
    for (size_t j = 0; j < n_dense; j++)
        gate += ((const double *)cells)[dense[j] + weights->n_classes] * (values ? dense_times[j] : 1);
    for (size_t j = 0; j < n_sparse; j++) {
        const Cell *row = cells + sparse[j] / 2;
        gate += values ? sparse_times[j] * row->value : row->value;
        out[row[1].cls] += values ? sparse_times[j] * row[1].value : row[1].value;
        sparse[n_longer] = sparse[j];
        if (values) sparse_times[n_longer] = sparse_times[j];
        n_longer += row->n > 1;
    }
    for (size_t j = 0; j < n_longer; j++) {
        const Cell *row = cells + sparse[j] / 2;
        for (uint32_t i = 2; i <= row->n; i++) out[row[i].cls] += values ? sparse_times[j] * row[i].value : row[i].value;
    }
    *gates += gate;
    return values ? mass : n_dense + n_sparse;
}

TB_INLINE double sum(const Weights *weights, const uint32_t *ids, const double *values, size_t n, size_t listed,
                     double *out, double *gates) {
    if (dense_width(weights) == QUAD) return sum_short(weights, QUAD, ids, values, n, listed, out, gates);
    if (dense_width(weights) == LINE) return sum_short(weights, LINE, ids, values, n, listed, out, gates);
    return sum_long(weights, ids, values, n, listed, out, gates);
}

TB_VECTORISED double weights_sum(const Weights *weights, Rows rows, size_t row, double *out, double *gates) {
    double known = *gates = 0;
    for (size_t at = rows.starts[row], end = rows.starts[row + 1]; at < end; at += TB_STRETCH) {
        const size_t n = TB_MIN(end - at, TB_STRETCH), listed = rows.starts[rows.n] - at;
        known += rows.values ? sum(weights, rows.ids + at, rows.values + at, n, listed, out, gates)
                             : sum(weights, rows.ids + at, NULL, n, listed, out, gates);
    }
    return known;
}
