/* What each id adds to each class's score, laid out for reading. */
#ifndef TB_WEIGHTS_H
#define TB_WEIGHTS_H

#include "counts.h"

/* An id's place is 0 if it has no counts. Else it is twice the number of its row's first cell, plus
 * 1 if the row has a value for every class. Any other row is cells, the first of which says how many.
 * With at most two classes every row is the two values. Rows are only ever appended. */
typedef struct {
    Buffer places, cells;
    size_t used; /* Cells. The first is zeros. */
    uint32_t n_classes;
} Weights;

TB_INLINE int weights_reserve(Weights *weights, size_t n_ids) {
    return buffer_reserve(&weights->places, n_ids * sizeof(uint32_t));
}

TB_INLINE Row weights_row(const Weights *weights, uint32_t id) {
    uint32_t place = ((const uint32_t *)weights->places.data)[id];
    Cell *first = (Cell *)weights->cells.data + place / 2;
    return place & 1 ? (Row){(double *)first, weights->n_classes, 1} : (Row){(double *)first, first->n, 2};
}

int weights_init(Weights *weights, uint32_t n_classes);
void weights_free(Weights *weights);
/* Drop all rows. Every place must then be set again. */
void weights_clear(Weights *weights);
int weights_append(Weights *weights, const uint32_t *classes, const double *values, uint32_t n, uint32_t *place);
/* Add each id's row (times `values`, if given) to `out`. Returns how much of the input was known. */
double weights_sum(const Weights *weights, const uint32_t *ids, const double *values, size_t n, double *out);

#endif
