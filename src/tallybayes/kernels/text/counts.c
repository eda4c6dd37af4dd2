#include "counts.h"

#include <math.h>
#include <stdlib.h>

#define FIRST_ROOM 4

int counts_init(Counts *counts, uint32_t n_classes) {
    *counts = (Counts){.n_classes = n_classes, .totals = calloc(n_classes + 1, sizeof(double))};
    return counts->totals ? counts_reserve(counts, 1) : TB_NO_MEMORY;
}

void counts_free(Counts *counts) {
    buffer_free(&counts->heads), buffer_free(&counts->pool);
    free(counts->totals);
}

/* Move a head's cells to a place with more room. */
static int widen(Counts *counts, Cell *head, size_t room) {
    /* Past a quarter of the classes, a dense row is at most twice the size and much faster. */
    int dense = 4 * room > counts->n_classes;
    size_t size = dense ? counts->n_classes : 2 * room, at = counts->pool_used;
    TB_TRY(buffer_reserve(&counts->pool, (at + size) * sizeof(double)));
    double *pool = counts->pool.data;
    const Cell *cells = head->n <= 1 ? head : (const Cell *)(pool + head->at);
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
        int full = n == 1 || (n >= FIRST_ROOM && !(n & (n - 1)));
        if (full && widen(counts, head, n == 1 ? FIRST_ROOM : 2 * (size_t)n)) return NULL;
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
    for (size_t i = 0; i < TB_MIN(n, TB_AHEAD); i++) __builtin_prefetch(heads + ids[i], 1);
    if (IS_FLAT(counts)) {
        size_t born = 0;
        for (size_t i = 0; i < n; i++) {
            if (i + TB_AHEAD < n) __builtin_prefetch(heads + ids[i + TB_AHEAD], 1);
            double *both = (double *)(heads + ids[i]);
            born += !(load8((uint8_t *)both) | load8((uint8_t *)(both + 1)));
            both[cls] += values ? weight * values[i] : weight;
        }
        counts->live += born;
        return 0;
    }
    /* Most ids have a dense row or this class alone. Sorting those out leaves their loops without branches. */
    double *dense[TB_STRETCH], spare[8] = {0}; /* `spare` takes what is meant for other rows. */
    uint16_t rest[TB_STRETCH], shared[TB_STRETCH];
    size_t n_rest = 0, n_shared = 0, born = 0;
    const uintptr_t pool = (uintptr_t)counts->pool.data;
#define AMOUNT(i) (values ? weight * values[i] : weight)
    for (size_t i = 0; i < n; i++) {
        if (i + TB_AHEAD < n) __builtin_prefetch(heads + ids[i + TB_AHEAD], 1);
        const Cell head = heads[ids[i]];
        uintptr_t is_dense = head.n == DENSE, count = pool + 8 * (head.at + cls), unused = (uintptr_t)(spare + i % 8);
        __builtin_prefetch(dense[i] = (double *)(unused ^ ((unused ^ count) & -is_dense)), 1);
        rest[n_rest] = i;
        n_rest += !is_dense;
    }
    for (size_t j = 0; j < n_rest; j++) {
        Cell *head = heads + ids[rest[j]];
        uint64_t alone = (head->n == 0) | ((head->n == 1) & (head->cls == cls));
        __builtin_prefetch((void *)(pool + 8 * (head->at & -(uint64_t)(head->n > 1))), 1);
        shared[n_shared] = rest[j - n_shared] = rest[j];
        n_shared += !alone;
    }
    for (size_t i = 0; i < n; i++) *dense[i] += AMOUNT(i);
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

size_t counts_live(const Counts *counts, size_t n_ids, double least, uint32_t *ids) {
    size_t n = 0;
    for (size_t id = 1; id < n_ids; id++) {
        if (id + TB_AHEAD < n_ids) counts_prefetch(counts, id + TB_AHEAD);
        Row row = counts_row(counts, id);
        double total = row.n && !least && row.values[0] > 0 ? 1 : row_total(row);
        ids[n] = id;
        n += total > 0 && total >= least;
    }
    return n;
}

int counts_prepare(Counts *counts, const Counts *other, const uint32_t *which, const uint32_t *into, size_t n) {
    const Cell *heads = counts->heads.data;
    size_t size = counts->pool_used;
    for (size_t i = 0; i < n && !IS_FLAT(counts); i++) {
        if (i + TB_AHEAD < n) __builtin_prefetch(heads + into[i + TB_AHEAD]);
        size_t theirs = IS_FLAT(other) ? 2 : ((const Cell *)other->heads.data)[which[i]].n;
        size_t ours = heads[into[i]].n, cells = ours + theirs;
        /* The rooms that a row passes through double, so their sum is under twice the last. */
        size += ((cells > 1) & (ours != DENSE)) * TB_MIN(16 * cells, 2 * (size_t)counts->n_classes);
    }
    return buffer_reserve(&counts->pool, size * sizeof(double));
}

/* Add a whole dense row to an id of a table with the same classes. */
TB_INLINE int add_dense(Counts *counts, uint32_t id, const double *values) {
    Cell *head = (Cell *)counts->heads.data + id;
    counts->live += !head->n;
    if (head->n != DENSE) TB_TRY(widen(counts, head, counts->n_classes));
    double *restrict row = (double *)counts->pool.data + head->at, *restrict totals = counts->totals;
    for (size_t c = 0; c < counts->n_classes; c++) row[c] += values[c], totals[c] += values[c];
    return 0;
}

TB_VECTORISED int counts_merge(Counts *counts, const Counts *other, const uint32_t *which, const uint32_t *into,
                               size_t n, const int32_t *classes, double scale, size_t *culprit) {
    const Cell *heads = counts->heads.data;
    /* A smaller scale could round a whole row to nothing, and its id must then not count as live. */
    int alike = scale == 1 && !IS_FLAT(counts) && counts->n_classes == other->n_classes;
    for (uint32_t c = 0; alike && c < counts->n_classes; c++) alike = classes[c] == (int32_t)c;
    for (size_t i = 0; i < n; i++) {
        if (i + TB_AHEAD < n) __builtin_prefetch(heads + into[i + TB_AHEAD], 1);
        if (i + TB_AHEAD / 2 < n) {
            counts_prefetch(counts, into[i + TB_AHEAD / 2]);
            counts_prefetch(other, which[i + TB_AHEAD / 2]);
        }
        Row row = counts_row(other, which[i]);
        if (alike && row.step == 1) {
            TB_TRY(add_dense(counts, into[i], row.values));
            continue;
        }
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
