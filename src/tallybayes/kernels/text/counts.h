/* One number per id and class, stored so that memory follows the numbers that are not zero. */
#ifndef TB_COUNTS_H
#define TB_COUNTS_H

#include "base.h"

/* Each id has one head cell, whose `n` says what it holds:
 *   0       nothing;
 *   1       its one class and value;
 *   DENSE   `at`, the place in the pool of a value for every class;
 *   other   `at`, the place of `n` cells sorted by class, with room up to a power of two.
 * With few classes a head is flat: simply a value for every class, in one cell or two. That takes about as much
 * memory, since many ids would need a dense row too, and is read without a branch. */
typedef struct {
    union {
        double value;
        uint64_t at;
    };
    uint32_t cls, n;
} Cell;

#define DENSE UINT32_MAX
#define IS_FLAT(counts) ((counts)->n_classes <= 4)

typedef struct {
    Buffer heads, pool; /* Places in the pool count doubles. */
    size_t pool_used;
    uint32_t n_classes;
    size_t live;    /* Ids that have a count. */
    double *totals; /* Per class, the sum over all ids. */
} Counts;

/* Rows of ids. Row i has those from `starts[i]` to `starts[i + 1]`, each `values` times, or else once. */
typedef struct {
    const uint32_t *ids;
    const int64_t *starts;
    const double *values;
    size_t n;
} Rows;

/* An id's values, whichever way they are stored: value i is `values[i * step]`. */
typedef struct {
    double *values;
    uint32_t n, step;
} Row;

TB_INLINE size_t cells_in_head(const Counts *counts) { return 1 + (IS_FLAT(counts) && counts->n_classes > 2); }

TB_INLINE Cell *counts_head(const Counts *counts, uint32_t id) {
    return (Cell *)counts->heads.data + id * cells_in_head(counts);
}

TB_INLINE Row counts_row(const Counts *counts, uint32_t id) {
    Cell *head = counts_head(counts, id);
    if (IS_FLAT(counts)) return (Row){(double *)head, counts->n_classes, 1};
    if (head->n <= 1) return (Row){(double *)head, head->n, 2};
    double *values = (double *)counts->pool.data + head->at;
    return head->n == DENSE ? (Row){values, counts->n_classes, 1} : (Row){values, head->n, 2};
}

/* Fetch the start of what an id has in the pool, without a branch that could be mispredicted. */
TB_INLINE void counts_prefetch(const Counts *counts, uint32_t id) {
    if (IS_FLAT(counts)) return;
    const Cell *head = counts_head(counts, id);
    uintptr_t row = (uintptr_t)counts->pool.data + sizeof(double) * (head->at & -(uint64_t)(head->n > 1));
    for (size_t line = 0; line < 3; line++) TB_PREFETCH((void *)(row + (head->n == DENSE ? 64 : 24) * line));
}

/* The same for a reader that spends long enough on each id to repay a branch, and the rest of a dense row. */
TB_INLINE void counts_prefetch_whole(const Counts *counts, uint32_t id) {
    counts_prefetch(counts, id);
    if (counts->n_classes <= 16 || counts_head(counts, id)->n != DENSE) return;
    const double *row = counts_row(counts, id).values;
    for (size_t at = 24; at < TB_MIN(counts->n_classes + 8, 128); at += 8) TB_PREFETCH((void *)((uintptr_t)row + at * sizeof *row));
}

TB_INLINE uint32_t row_class(Row row, uint32_t i) { return row.step == 1 ? i : ((const Cell *)row.values)[i].cls; }
TB_INLINE double row_value(Row row, uint32_t i) { return row.values[(size_t)i * row.step]; }

TB_INLINE double row_total(Row row) {
    double total = 0;
    for (uint32_t i = 0; i < row.n; i++) total += row_value(row, i);
    return total;
}

TB_INLINE int counts_reserve(Counts *counts, size_t n_ids) {
    return buffer_reserve(&counts->heads, n_ids * cells_in_head(counts) * sizeof(Cell));
}

int counts_init(Counts *counts, uint32_t n_classes);
void counts_free(Counts *counts);
/* Add each row's ids to its class, times its weight if there are `weights`. All amounts must be positive. */
int counts_add(Counts *counts, Rows rows, const int32_t *classes, const double *weights);
/* Give the ids from 1 to n, which have no counts yet, `sizes` of the cells each. Their classes must ascend. */
int counts_fill(Counts *counts, const uint32_t *sizes, size_t n, const uint32_t *classes, const double *values);
/* List the ids whose total is above 0 and at least `least`. Returns how many. */
size_t counts_live(const Counts *counts, size_t n_ids, double least, uint32_t *ids);
/* Set aside all the memory that merging these ids of `other` can need. */
int counts_prepare(Counts *counts, const Counts *other, const uint32_t *which, const uint32_t *into, size_t n);
/* Add a positive `scale` times the counts of `other`'s ids `which` to the ids `into`, renumbering classes.
 * TB_NOT_COUNTED, with `*culprit` an index into `which`, if a count falls in a class that maps to -1. */
int counts_merge(Counts *counts, const Counts *other, const uint32_t *which, const uint32_t *into, size_t n,
                 const int32_t *classes, double scale, size_t *culprit);
/* The index of the first of the distinct ids `from` that has less than `other`'s id `which`, or else n.
 * Both tables have the same classes. */
size_t counts_lacking(const Counts *counts, const Counts *other, const uint32_t *which, const uint32_t *from, size_t n);
/* Take those counts away. It needs no memory, so it cannot fail. */
void counts_subtract(Counts *counts, const Counts *other, const uint32_t *which, const uint32_t *from, size_t n);

#endif
