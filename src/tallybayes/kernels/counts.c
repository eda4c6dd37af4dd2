#include "counts.h"

#include <math.h>
#include <stdlib.h>

/* A difference this small, relative to the count that it came from, is rounding. */
#define ROUNDING 1e-9
#define FIRST_ROOM 4

int counts_init(Counts *counts, uint32_t n_classes) {
    *counts = (Counts){.n_classes = n_classes, .totals = calloc(n_classes + 1, sizeof(double))};
    return counts->totals ? counts_reserve(counts, 1) : TB_NO_MEMORY;
}

void counts_free(Counts *counts) {
    buffer_free(&counts->heads), buffer_free(&counts->pool);
    free(counts->totals);
}

/* Make room for one more class in a head whose cells are full. */
static int widen(Counts *counts, Cell *head) {
    size_t room = head->n == 1 ? FIRST_ROOM : 2 * (size_t)head->n;
    /* Past a quarter of the classes, a dense row is at most twice the size and much faster. */
    int dense = 4 * room > counts->n_classes;
    size_t size = dense ? counts->n_classes : 2 * room, at = counts->pool_used;
    TB_TRY(buffer_reserve(&counts->pool, (at + size) * sizeof(double)));
    double *pool = counts->pool.data;
    const Cell *cells = head->n == 1 ? head : (const Cell *)(pool + head->at);
    if (dense) {
        for (uint32_t i = 0; i < head->n; i++) pool[at + cells[i].cls] = cells[i].value;
        head->n = DENSE;
    } else {
        memcpy(pool + at, cells, head->n * sizeof(Cell));
    }
    head->at = at;
    counts->pool_used += size;
    return 0;
}

/* Where an id's count of a class is kept, making the place if it is new. NULL without memory. */
TB_INLINE double *place_of(Counts *counts, uint32_t id, uint32_t cls) {
    Cell *head = (Cell *)counts->heads.data + id;
    if (IS_FLAT(counts)) {
        double *both = (double *)head;
        counts->live += both[0] + both[1] == 0;
        return both + cls;
    }
    uint32_t n = head->n;
    if ((n == 0) | ((n == 1) & (head->cls == cls))) {
        counts->live += !n;
        head->cls = cls, head->n = 1;
        return &head->value;
    }
    if (n != DENSE) {
        Cell *cells = n == 1 ? head : (Cell *)((double *)counts->pool.data + head->at);
        uint32_t i = 0;
        for (uint32_t left = n, half; (half = left / 2); left -= half) i += cells[i + half].cls <= cls ? half : 0;
        if (cells[i].cls == cls) return &cells[i].value;
        i += cells[i].cls < cls;
        if ((n == 1 || (n >= FIRST_ROOM && !(n & (n - 1)))) && widen(counts, head)) return NULL;
        if (head->n != DENSE) {
            cells = (Cell *)((double *)counts->pool.data + head->at);
            for (uint32_t j = head->n++; j > i; j--) cells[j] = cells[j - 1];
            cells[i] = (Cell){.value = 0, .cls = cls};
            return &cells[i].value;
        }
    }
    return (double *)counts->pool.data + head->at + cls;
}

TB_INLINE int add(Counts *counts, const uint32_t *ids, const double *values, size_t n, uint32_t cls, double weight) {
    Cell *heads = counts->heads.data;
    for (size_t i = 0; i < n; i++) __builtin_prefetch(heads + ids[i], 1);
    if (IS_FLAT(counts)) {
        size_t born = 0;
        for (size_t i = 0; i < n; i++) {
            double *both = (double *)(heads + ids[i]);
            born += !(load8((uint8_t *)both) | load8((uint8_t *)(both + 1)));
            both[cls] += values ? weight * values[i] : weight;
        }
        counts->live += born;
        return 0;
    }
    /* Most ids have a dense row or this class alone. Sorting those out leaves their loops without branches. */
    uint16_t dense[TB_STRETCH], rest[TB_STRETCH], shared[TB_STRETCH];
    size_t n_dense = 0, n_rest = 0, n_shared = 0, born = 0;
    uintptr_t pool = (uintptr_t)counts->pool.data;
#define AMOUNT(i) (values ? weight * values[i] : weight)
    for (size_t i = 0; i < n; i++) {
        size_t is_dense = heads[ids[i]].n == DENSE;
        dense[n_dense] = rest[n_rest] = i;
        n_dense += is_dense, n_rest += !is_dense;
    }
    for (size_t j = 0; j < n_rest; j++) {
        Cell *head = heads + ids[rest[j]];
        uint64_t alone = (head->n == 0) | ((head->n == 1) & (head->cls == cls));
        __builtin_prefetch((void *)(pool + 8 * (head->at & -(uint64_t)(head->n > 1))), 1);
        shared[n_shared] = rest[j - n_shared] = rest[j];
        n_shared += !alone;
    }
    for (size_t j = 0; j < n_dense; j++) ((double *)pool)[heads[ids[dense[j]]].at + cls] += AMOUNT(dense[j]);
    for (size_t j = 0; j < n_rest - n_shared; j++) {
        Cell *head = heads + ids[rest[j]];
        born += !head->n;
        head->value += AMOUNT(rest[j]), head->cls = cls, head->n = 1;
    }
    counts->live += born;
    for (size_t j = 0; j < n_shared; j++) {
        double *count = place_of(counts, ids[shared[j]], cls);
        if (!count) return TB_NO_MEMORY;
        *count += AMOUNT(shared[j]);
    }
    return 0;
}

TB_VECTORISED int counts_add(Counts *counts, const uint32_t *ids, const double *values, size_t n, uint32_t cls,
                             double weight) {
    double mass = values ? 0 : n;
    for (size_t i = 0; values && i < n; i++) mass += values[i];
    counts->totals[cls] += mass * weight;
    for (size_t at = 0; at < n; at += TB_STRETCH) {
        size_t m = TB_MIN(n - at, TB_STRETCH);
        TB_TRY(values ? add(counts, ids + at, values + at, m, cls, weight) : add(counts, ids + at, NULL, m, cls, weight));
    }
    return 0;
}

int counts_prepare(Counts *counts, const Counts *other, const uint32_t *which, const uint32_t *into, size_t n) {
    size_t size = counts->pool_used;
    for (size_t i = 0; i < n && !IS_FLAT(counts); i++) {
        size_t cells = (size_t)counts_row(counts, into[i]).n + counts_row(other, which[i]).n;
        /* The rooms that a row passes through double, so their sum is under twice the last. */
        if (cells > 1 && ((Cell *)counts->heads.data)[into[i]].n != DENSE)
            size += TB_MIN(16 * cells, 2 * (size_t)counts->n_classes);
    }
    return buffer_reserve(&counts->pool, size * sizeof(double));
}

TB_VECTORISED int counts_merge(Counts *counts, const Counts *other, const uint32_t *which, const uint32_t *into,
                               size_t n, const int32_t *classes, double scale, size_t *culprit) {
    const Cell *heads = counts->heads.data;
    for (size_t i = 0; i < n; i++) {
        if (i + 24 < n) __builtin_prefetch(heads + into[i + 24], 1);
        if (i + 12 < n) __builtin_prefetch(counts_row(counts, into[i + 12]).values, 1);
        Row row = counts_row(other, which[i]);
        *culprit = i;
        for (uint32_t j = 0; j < row.n; j++) {
            double change = scale * row_value(row, j);
            if (change == 0) continue;
            int32_t cls = classes[row_class(row, j)];
            if (cls < 0) return TB_NOT_COUNTED;
            double *count = place_of(counts, into[i], cls);
            if (!count) return TB_NO_MEMORY;
            double after = *count + change;
            if (scale < 0 && fabs(after) <= ROUNDING * *count) after = 0;
            if (after < 0) return TB_NOT_COUNTED;
            *count = after;
            counts->totals[cls] += change;
        }
    }
    return 0;
}
