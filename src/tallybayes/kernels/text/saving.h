/* A table's contents as flat arrays, in an order that does not tell how the rows came. */
#ifndef TB_SAVING_H
#define TB_SAVING_H

#include "counts.h"
#include "keys.h"

/* Sort ids, with the commonest first as training leaves them, so that they share cache lines once loaded.
 * Ids whose totals are within the same power of two go by a fixed hash of their `keys`, or else spellings. */
int saving_order(const Keys *table, const Counts *counts, const uint32_t *ids, const uint64_t *keys, size_t n,
                 uint32_t *sorted_ids, uint64_t *sorted_keys);
/* The ids' spellings, back to back in `*size` bytes. A negated word starts with NEGATED_PREFIX. */
int saving_spell(const Keys *table, const uint32_t *ids, size_t n, uint32_t *lengths, Buffer *bytes, size_t *size);
/* How many counts each id has, and the classes (uint32) and values of all `*n_cells`. */
int saving_cells(const Counts *counts, const uint32_t *ids, size_t n, uint32_t *sizes, Buffer *classes, Buffer *values,
                 size_t *n_cells);

#endif
