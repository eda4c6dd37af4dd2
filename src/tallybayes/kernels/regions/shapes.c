/* Growing a partition's shape at random, and reading a shape into nodes. */
#include <stdlib.h>

#include "regions.h"

/* Columns are drawn this many times in the hope that the two rows differ there, which is quicker on
 * most tables than looking at every column. */
#define QUICK_DRAWS 6
#define GUESSES 256

typedef struct {
    Codes x;
    const uint8_t *ordered;
    const double *chances;
    double cumulative[LEAF_MARK + 1]; /* Of the chances before each column; past the last column, of all. */
    uint8_t first_guess[GUESSES];     /* For each equal stretch of that total, the column at its start. */
    uint64_t state;
} Grower;

typedef struct {
    uint8_t column, low, high;
} Split;

/* A node that waits to be split: its rows are those from `start` up to `end` of the pool. */
typedef struct {
    uint32_t start, end, depth;
} Waiting;

TB_INLINE uint64_t draw(Grower *grower) { return mix(mix(grower->state++)); }
TB_INLINE size_t draw_below(Grower *grower, size_t n) { return multiply_wide(draw(grower), n).high; }
TB_INLINE double draw_fraction(Grower *grower) { return (int64_t)(draw(grower) >> 11) / (double)(1ull << 53); }
TB_INLINE const uint8_t *row_of(const Grower *grower, uint32_t row) { return grower->x.codes + row * grower->x.width; }

/* The column at this fraction of all the chances, which is not before the one guessed, and seldom two after. */
TB_INLINE size_t column_at(const Grower *grower, double fraction, size_t column) {
    const size_t last = grower->x.width - 1;
    const double target = fraction * grower->cumulative[last + 1];
    column += (column < last) & (grower->cumulative[column + 1] <= target);
    while (column < last && grower->cumulative[column + 1] <= target) column++;
    return column;
}

/* A column in which two unequal rows differ, drawn by the columns' chances. */
static size_t draw_column(Grower *grower, const uint8_t *first, const uint8_t *second) {
    const size_t width = grower->x.width;
    for (int attempt = 0; attempt < QUICK_DRAWS; attempt++) {
        const double fraction = draw_fraction(grower);
        const size_t column = column_at(grower, fraction, grower->first_guess[(int)(fraction * GUESSES)]);
        if (first[column] != second[column]) return column;
    }
    uint8_t differing[LEAF_MARK + 1];
    size_t n = 0, at = 0;
    for (size_t j = 0; j < width; j++) differing[n] = j, n += first[j] != second[j];
    double total = 0;
    for (size_t i = 0; i < n; i++) total += grower->chances[differing[i]];
    double target = draw_fraction(grower) * total;
    while (at + 1 < n && (target -= grower->chances[differing[at]]) >= 0) at++;
    return differing[at];
}

/* Choose a split that parts two of the rows. Returns 0 if all the rows are equal. */
static int draw_split(Grower *grower, const uint32_t *rows, size_t n, Split *split) {
    const size_t at = draw_below(grower, n), others = n - 1, skip = draw_below(grower, others);
    const uint8_t *first = row_of(grower, rows[at]), *second = NULL;
    for (size_t tried = 0; tried < others && !second; tried++) {
        size_t other = skip + tried - (skip + tried < others ? 0 : others);
        const uint8_t *candidate = row_of(grower, rows[other + (other >= at)]);
        if (memcmp(first, candidate, grower->x.width)) second = candidate;
    }
    if (!second) return 0;
    const size_t column = draw_column(grower, first, second);
    const uint8_t a = first[column], b = second[column];
    if (!grower->ordered[column] || a == GAP_CODE || b == GAP_CODE) {
        const uint8_t alone = grower->ordered[column] ? GAP_CODE : a;
        *split = (Split){column, alone, alone};
        return 1;
    }
    /* Gaps go with the first row, so to either side about as often as numbers do. */
    const uint8_t last_below = TB_MIN(a, b) + draw_below(grower, abs(a - b));
    *split = a < b ? (Split){column, last_below + 1, GAP_CODE - 1} : (Split){column, 0, last_below};
    return 1;
}

/* Move the rows that go to the first child to the front, without a branch. Returns how many they are. */
static size_t part_rows(const Grower *grower, uint32_t *rows, size_t n, Split split, uint32_t *restrict spare) {
    const uint8_t *codes = grower->x.codes + split.column, span = split.high - split.low;
    const size_t width = grower->x.width;
    size_t inside = 0;
    for (size_t i = 0; i < n; i++) {
        const uint32_t row = rows[i];
        rows[inside] = spare[i - inside] = row;
        inside += (uint8_t)(codes[row * width] - split.low) <= span;
    }
    memcpy(rows + inside, spare, (n - inside) * sizeof(uint32_t));
    return inside;
}

int64_t regions_grow(Codes x, uint32_t *pool, size_t n_pool, size_t n_drawn, size_t least_rows,
                     const uint8_t *ordered, const double *chances, uint64_t seed, uint8_t *shape) {
    /* Both children of a split have a row, so there are fewer nodes than twice the rows. */
    Waiting *queue = malloc(2 * n_drawn * sizeof(Waiting) + n_drawn * sizeof(uint32_t));
    if (!queue) return TB_NO_MEMORY;
    uint32_t *spare = (uint32_t *)(queue + 2 * n_drawn);
    Grower grower = {x, ordered, chances, .state = seed << 32};
    for (size_t j = 0; j < x.width; j++) grower.cumulative[j + 1] = grower.cumulative[j] + chances[j];
    for (size_t i = 1; i < GUESSES; i++) grower.first_guess[i] = column_at(&grower, (double)i / GUESSES, grower.first_guess[i - 1]);
    for (size_t i = 0; i < n_drawn; i++) {
        const size_t other = i + draw_below(&grower, n_pool - i);
        const uint32_t row = pool[other];
        pool[other] = pool[i], pool[i] = row;
    }
    size_t size = 0, n_nodes = 1;
    queue[0] = (Waiting){0, n_drawn, 0};
    for (size_t at = 0; at < n_nodes; at++) {
        const Waiting node = queue[at];
        const size_t n = node.end - node.start;
        Split split;
        if (n < least_rows || node.depth == MOST_DEPTH || !draw_split(&grower, pool + node.start, n, &split)) {
            shape[size++] = LEAF_MARK;
            continue;
        }
        shape[size++] = split.column, shape[size++] = split.low, shape[size++] = split.high;
        const uint32_t middle = node.start + part_rows(&grower, pool + node.start, n, split, spare);
        queue[n_nodes++] = (Waiting){node.start, middle, node.depth + 1};
        queue[n_nodes++] = (Waiting){middle, node.end, node.depth + 1};
    }
    free(queue);
    return size;
}

int64_t regions_read(const uint8_t *shape, size_t size, size_t *used, size_t width, Node *nodes, uint32_t root) {
    size_t at = 0, end = root + 1, level_end = end, depth = 0;
    for (size_t node = root; node < end; node++) {
        if (node == level_end) level_end = end, depth++;
        if (at == size) return TB_BAD_SHAPE;
        if (shape[at] == LEAF_MARK) {
            nodes[node] = (Node){0, 0, UINT8_MAX, node};
            at++;
            continue;
        }
        if (size - at < 3 || shape[at] >= width || shape[at + 1] > shape[at + 2] || depth == MOST_DEPTH)
            return TB_BAD_SHAPE;
        nodes[node] = (Node){shape[at], shape[at + 1], shape[at + 2] - shape[at + 1], end};
        at += 3, end += 2;
    }
    *used = at;
    return end;
}
