/* Random partitions of a table's rows: growing them, finding each row's leaves, and reading counts.
 *
 * A partition is a binary tree, and a region is one of its leaves. Every cell of the table has been
 * reduced to one byte, its code. */
#ifndef TB_REGIONS_H
#define TB_REGIONS_H

#include "base.h"

enum {
    MOST_DEPTH = 24,   /* Tests on the way to a leaf. */
    GAP_CODE = 255,    /* A missing number, or a rare or unseen category. */
    LEAF_MARK = 255,   /* In a shape, where a split has its column. So columns number at most 255. */
    MOST_DENSE = 4,    /* Classes. See `Cells`. */
    TB_BAD_SHAPE = -4, /* Follows the codes of base.h. */
};

/* Rows x width, side by side in memory. */
typedef struct {
    const uint8_t *codes;
    size_t rows, width;
} Codes;

/* A row goes on to node `next` if its code in `column` is from `low` to `low + span`, and else to the
 * node after that one. A leaf passes every code and is its own `next`, so a walk stays there. */
typedef struct {
    uint8_t column, low, span;
    uint32_t next;
} Node;

/* Partition p has the nodes from roots[p] up to roots[p + 1], level by level. */
typedef struct {
    const Node *nodes;
    const uint32_t *roots;
    size_t n_partitions;
} Forest;

/* Counts that are not zero, in any order. An entry is a leaf, or else stands for one. */
typedef struct {
    uint32_t *entries, *classes;
    double *counts;
} ListedCells;

/* The same, arranged for reading. With up to MOST_DENSE classes they are `dense`, entries x classes, which is
 * read without a branch. With more that is NULL, and entry i has the cells from starts[i] up to starts[i + 1]. */
typedef struct {
    size_t n_classes;
    double *dense;
    uint32_t *starts, *classes;
    double *counts;
} Cells;

/* How rows read the counts: a count c of class k gives the term ln(1 + c * scales[row, k]), once
 * copies[row] have been taken from the count of the row's own class. */
typedef struct {
    const double *scales;
    size_t n_classes, row_step; /* With a step of 0, all rows have the same scales. */
    const int32_t *own;         /* NULL if nothing is left out. */
    const double *copies;
} Reading;

/* A shape lists a partition's nodes level by level: LEAF_MARK for a leaf, and for a split its column
 * and the lowest and highest code that go to its first child. Model files hold shapes. */

/* Grow a partition on `n_drawn` of the `n_pool` rows in `pool`, which is shuffled. Nodes with at least
 * `least_rows` are split. Column j holds numbers if ordered[j], and is drawn in proportion to
 * chances[j] > 0. `shape` needs room for 4 * n_drawn bytes. Returns how many it used, or TB_NO_MEMORY. */
int64_t regions_grow(Codes x, uint32_t *pool, size_t n_pool, size_t n_drawn, size_t least_rows,
                     const uint8_t *ordered, const double *chances, uint64_t seed, uint8_t *shape);

/* Read one partition's untrusted shape into the nodes from `root` on, of which it needs at most `size`.
 * Returns the index after its last node, or TB_BAD_SHAPE. */
int64_t regions_read(const uint8_t *shape, size_t size, size_t *used, size_t width, Node *nodes, uint32_t root);

/* leaves[partition, row] = the node where the row ends. */
void regions_walk(Forest forest, Codes x, uint32_t *leaves);

/* Add up the weights of rows that share a leaf and a class. `order` lists the rows class by class. `out` needs
 * room for partitions x rows. Returns how many cells there are, or TB_NO_MEMORY. */
int64_t regions_count(Forest forest, const uint32_t *leaves, size_t rows, const int64_t *order, const int32_t *classes,
                      const double *weights, ListedCells out);

/* Fill `cells`, whose arrays are zeros, from n listed ones. */
void regions_arrange(ListedCells listed, size_t n, size_t n_entries, Cells cells);

/* out[row, k] += factor * the sum over partitions of the terms of the cells at entries[partition, row]. */
int regions_score(const uint32_t *entries, size_t n_partitions, size_t rows, Cells cells, Reading reading,
                  double factor, double *out);

/* counts[node] = how much of one class has passed through the node. `cells` has an entry for each node. */
void regions_sum(Forest forest, Cells cells, uint32_t cls, double *counts);

/* Share each row's sum of one class's terms among the columns: out[row, j] += what the tests of column j
 * change on the way to the row's leaves. A row's terms are ln(1 + (counts[node] - taken[row]) * scales[row]). */
void regions_credit(Forest forest, Codes x, const double *counts, const double *taken, const double *scales,
                    double *out);

#endif
