/* What each id adds to each class's score, laid out for reading. */
#ifndef TB_WEIGHTS_H
#define TB_WEIGHTS_H

#include "formulas.h"

/* An id's place is 0 if it has no counts. Else it is where its row starts in `cells`, counted in doubles,
 * plus 1 if the row is dense. A dense row is a value for every class, then the gate, in whole vectors. Any
 * other row is a cell with the gate and the number of cells that follow, each with a class and its value.
 * With few classes, every row is dense. Rows are only ever appended, and the first is zeros. */
typedef struct {
    Buffer places, cells;
    size_t used;    /* Cells. */
    uint32_t n_ids; /* Those that have a place. All later ones read the place after the last, which is 0. */
    uint32_t n_classes;
} Weights;

TB_INLINE uint32_t weights_place(const Weights *weights, uint32_t id) {
    return ((const uint32_t *)weights->places.data)[TB_MIN(id, weights->n_ids)];
}

TB_INLINE Row weights_row(const Weights *weights, uint32_t id) {
    const uint32_t place = weights_place(weights, id);
    Cell *first = (Cell *)weights->cells.data + place / 2;
    return place & 1 ? (Row){(double *)first, weights->n_classes, 1} : (Row){(double *)(first + 1), first->n, 2};
}

/* 0 for an id without counts. */
TB_INLINE double weights_gate(const Weights *weights, uint32_t id) {
    const uint32_t place = weights_place(weights, id);
    return ((const double *)weights->cells.data)[(place & ~1u) + (place & 1) * weights->n_classes];
}

/* Make the rows of these n ids the blend of their counts; or, if `ids` is NULL, those of all `n_ids`.
 * `weights` starts as zeros. */
int weights_update(Weights *weights, const Counts *counts, uint32_t n_ids, const Blend *blend, const uint32_t *ids, size_t n);
void weights_free(Weights *weights);
/* Add the weights of one row's ids to `out`, and set `*gates` to the sum of their gates. Returns how much of
 * the row was known. */
double weights_sum(const Weights *weights, Rows rows, size_t row, double *out, double *gates);

#endif
