/* Finding the leaves of rows, counting them, and reading their counts. */
#include <math.h>
#include <stdlib.h>

#include "regions.h"

/* The terms of all partitions are logarithms, so their factors are multiplied and one logarithm is
 * taken. A product past this is moved into the sum. No factor is larger, so none can overflow. */
#define LARGEST_PRODUCT 1e150
/* So many rows go down side by side, first by six levels and then by four at a time. */
#define ABREAST 8
#define FIRST_STEPS 6
#define LATER_STEPS 4
/* With this many rows, each test among a partition's first nodes is put to all the rows at once. A vector holds
 * so many codes that this is quicker than following each row, for about the first six levels. */
#define MANY_ROWS 128
#define FIRST_NODES 160

TB_INLINE uint32_t step(const Node *node, const uint8_t *row) {
    return node->next + ((uint8_t)(row[node->column] - node->low) > node->span);
}

/* The codes column by column, which the caller frees. NULL if the rows are few, or memory is short. */
static uint8_t *by_column(Codes x) {
    uint8_t *columns = x.rows < MANY_ROWS ? NULL : malloc(x.rows * x.width);
    for (size_t first = 0; columns && first < x.rows; first += TB_STRETCH)
        for (size_t j = 0; j < x.width; j++)
            for (size_t i = first; i < TB_MIN(first + TB_STRETCH, x.rows); i++) columns[j * x.rows + i] = x.codes[i * x.width + j];
    return columns;
}

/* Take n rows through a partition's first nodes. Their codes in column j start at columns[j * step]. */
TB_INLINE void walk_together(const Node *nodes, uint32_t root, uint32_t end, const uint8_t *columns, size_t step, size_t n,
                             uint32_t *restrict at) {
    uint8_t places[TB_STRETCH] = {0}; /* Counted from the root. */
    for (uint32_t place = 0; place < FIRST_NODES && root + place < end; place++) {
        const Node node = nodes[root + place];
        if (node.next == root + place) continue;
        if (node.next - root >= FIRST_NODES) break;
        const uint8_t *codes = columns + node.column * step, here = place, onward = node.next - root - place;
        const uint8_t low = node.low, span = node.span;
#pragma omp simd
        for (size_t i = 0; i < n; i++)
            places[i] += (uint8_t)-(places[i] == here) & (uint8_t)(onward + ((uint8_t)(codes[i] - low) > span));
    }
    for (size_t i = 0; i < n; i++) at[i] = root + places[i];
}

/* Take the n rows listed in `walking` down by some levels, and keep in the list those that have not reached a leaf.
 * Each step of a row waits for its last one, so several rows take turns. Returns how many are kept. */
TB_INLINE size_t walk_on(const Node *nodes, const uint8_t *codes, size_t width, int n_steps, uint16_t *walking, size_t n,
                         uint32_t *restrict at) {
    size_t kept = 0;
    for (size_t k = 0; k < ABREAST; k++) walking[n + k] = walking[n - 1];
    for (size_t i = 0; i < n; i += ABREAST) {
        uint32_t node[ABREAST];
        const uint8_t *values[ABREAST];
        for (size_t k = 0; k < ABREAST; k++) node[k] = at[walking[i + k]], values[k] = codes + walking[i + k] * width;
        for (int level = 0; level < n_steps; level++)
#pragma GCC unroll 8
            for (size_t k = 0; k < ABREAST; k++) node[k] = step(nodes + node[k], values[k]);
#pragma GCC unroll 8
        for (size_t k = 0; k < ABREAST; k++) {
            const uint16_t row = walking[kept] = walking[i + k];
            at[row] = node[k];
            kept += (nodes[node[k]].next != node[k]) & (i + k < n);
        }
    }
    return kept;
}

TB_VECTORISED static void walk_partition(Forest forest, size_t partition, Codes x, const uint8_t *columns,
                                         uint32_t *restrict leaves) {
    const uint32_t root = forest.roots[partition], end = forest.roots[partition + 1];
    uint16_t walking[TB_STRETCH + ABREAST];
    /* Many rows reach most of the nodes, which come from memory faster in order than as they are reached. */
    for (size_t node = root; columns && node < end; node += 8) TB_PREFETCH(forest.nodes + node);
    for (size_t first = 0; first < x.rows; first += TB_STRETCH) {
        size_t n = TB_MIN(TB_STRETCH, x.rows - first);
        for (size_t i = 0; i < n; i++) leaves[first + i] = root, walking[i] = i;
        if (columns) walk_together(forest.nodes, root, end, columns + first, x.rows, n, leaves + first);
        for (int n_steps = FIRST_STEPS; n; n_steps = LATER_STEPS)
            n = walk_on(forest.nodes, x.codes + first * x.width, x.width, n_steps, walking, n, leaves + first);
    }
}

void regions_walk(Forest forest, Codes x, uint32_t *leaves) {
    uint8_t *columns = by_column(x);
    for (size_t p = 0; p < forest.n_partitions; p++) walk_partition(forest, p, x, columns, leaves + p * x.rows);
    free(columns);
}

static size_t most_nodes(Forest forest) {
    size_t most = 0;
    for (size_t p = 0; p < forest.n_partitions; p++)
        if (forest.roots[p + 1] - forest.roots[p] > most) most = forest.roots[p + 1] - forest.roots[p];
    return most;
}

int64_t regions_count(Forest forest, const uint32_t *leaves, size_t rows, const int64_t *order, const int32_t *classes,
                      const double *weights, ListedCells out) {
    double *sums = calloc(most_nodes(forest), sizeof(double));
    if (!sums) return TB_NO_MEMORY;
    size_t n_cells = 0;
    for (size_t p = 0; p < forest.n_partitions; p++, leaves += rows) {
        const uint32_t root = forest.roots[p];
        for (size_t i = 0; i < rows;) {
            /* Sum a run of one class, listing each leaf when it first gets weight. */
            const int32_t cls = classes[order[i]];
            size_t cell = n_cells;
            for (; i < rows && classes[order[i]] == cls; i++) {
                const uint32_t leaf = out.entries[n_cells] = leaves[order[i]];
                const double weight = weights ? weights[order[i]] : 1, before = sums[leaf - root];
                n_cells += (before == 0) & (weight > 0);
                sums[leaf - root] = before + weight;
            }
            for (; cell < n_cells; cell++) {
                out.classes[cell] = cls, out.counts[cell] = sums[out.entries[cell] - root];
                sums[out.entries[cell] - root] = 0;
            }
        }
    }
    free(sums);
    return n_cells;
}

void regions_arrange(ListedCells listed, size_t n, size_t n_entries, Cells cells) {
    if (cells.dense) {
        for (size_t i = 0; i < n; i++) cells.dense[listed.entries[i] * cells.n_classes + listed.classes[i]] += listed.counts[i];
        return;
    }
    /* A sort by counting. Each entry's start first marks its end, and moves back as its cells are placed. */
    for (size_t i = 0; i < n; i++) cells.starts[listed.entries[i]]++;
    for (size_t entry = 0; entry < n_entries; entry++) cells.starts[entry + 1] += cells.starts[entry];
    for (size_t i = n; i--;) {
        const size_t at = --cells.starts[listed.entries[i]];
        cells.classes[at] = listed.classes[i], cells.counts[at] = listed.counts[i];
    }
}

/* `remainder_of` by a mask, since compilers would make a branch of its condition, which here cannot be predicted. */
TB_INLINE double left_of(double count, double taken) {
    double left = count - taken;
    const uint64_t kept = load8((const uint8_t *)&left) & -(uint64_t)(left > ROUNDING * count);
    memcpy(&left, &kept, sizeof left);
    return left;
}

/* What a term is the logarithm of. */
TB_INLINE double factor_of(double count, double scale) { return TB_MIN(1 + count * scale, LARGEST_PRODUCT); }

TB_INLINE void multiply(double *product, double by, double factor, double *sum) {
    *product *= by;
    if (*product > LARGEST_PRODUCT) *sum += factor * log(*product), *product = 1;
}

/* Multiply in the terms of one partition. Each call is built for one value of `leaving_out`, so that predictions do
 * not pay for the other, and for one way in which the counts are arranged. */
TB_INLINE void multiply_terms(const int leaving_out, const size_t n_dense, const uint32_t *entries, size_t rows, Cells cells,
                              Reading reading, double factor, double *restrict products, double *restrict out) {
    const size_t n_classes = n_dense ? n_dense : reading.n_classes;
    for (size_t row = 0; row < rows; row++, products += n_classes, out += n_classes) {
        const double *scales = reading.scales + row * reading.row_step;
        if (row + 24 < rows && n_dense) {
            TB_PREFETCH(cells.dense + entries[row + 24] * n_dense);
        } else if (row + 24 < rows) {
            const size_t later = cells.starts[entries[row + 12]];
            TB_PREFETCH(cells.starts + entries[row + 24]), TB_PREFETCH(cells.classes + later), TB_PREFETCH(cells.counts + later);
        }
        const size_t first = n_dense ? entries[row] * n_dense : cells.starts[entries[row]];
        for (size_t i = 0, n = n_dense ? n_dense : cells.starts[entries[row] + 1] - first; i < n; i++) {
            const size_t cls = n_dense ? i : cells.classes[first + i];
            const double count = (n_dense ? cells.dense : cells.counts)[first + i];
            const double left = leaving_out ? left_of(count, ((size_t)reading.own[row] == cls) * reading.copies[row]) : count;
            multiply(products + cls, factor_of(left, scales[cls]), factor, out + cls);
        }
    }
}

TB_VECTORISED int regions_score(const uint32_t *entries, size_t n_partitions, size_t rows, Cells cells, Reading reading,
                                double factor, double *out) {
    const size_t n_scores = rows * reading.n_classes, n_dense = cells.dense ? reading.n_classes : 0;
    double *products = malloc((n_scores + 1) * sizeof(double));
    if (!products) return TB_NO_MEMORY;
    for (size_t at = 0; at < n_scores; at++) products[at] = 1;
    for (size_t p = 0; p < n_partitions; p++, entries += rows) {
#define MULTIPLY(n_dense)                                                                           \
    (reading.own ? multiply_terms(1, n_dense, entries, rows, cells, reading, factor, products, out) \
                 : multiply_terms(0, n_dense, entries, rows, cells, reading, factor, products, out))
        if (n_dense == 2) MULTIPLY(2);
        else if (n_dense) MULTIPLY(n_dense);
        else MULTIPLY(0);
    }
    for (size_t at = 0; at < n_scores; at++)
        if (products[at] != 1) out[at] += factor * log(products[at]);
    free(products);
    return 0;
}

void regions_sum(Forest forest, Cells cells, uint32_t cls, double *counts) {
    /* Children come after their parent. */
    for (size_t node = forest.roots[forest.n_partitions]; node--;) {
        const uint32_t child = forest.nodes[node].next;
        double count = child == node ? 0 : counts[child] + counts[child + 1];
        if (cells.dense) count += cells.dense[node * cells.n_classes + cls];
        else for (size_t cell = cells.starts[node]; cell < cells.starts[node + 1]; cell++)
            count += (cells.classes[cell] == cls) * cells.counts[cell];
        counts[node] = count;
    }
}

void regions_credit(Forest forest, Codes x, const double *counts, const double *taken, const double *scales,
                    double *out) {
    double products[LEAF_MARK];
    for (size_t row = 0; row < x.rows; row++, out += x.width) {
        for (size_t j = 0; j < x.width; j++) products[j] = 1;
        for (size_t p = 0; p < forest.n_partitions; p++) {
            /* The root's term is the same for all classes that have rows. It goes to the first test, and
             * the changes then add up to the leaf's term. */
            double above = 1;
            uint32_t node = forest.roots[p];
            do {
                const size_t column = forest.nodes[node].column;
                node = step(forest.nodes + node, x.codes + row * x.width);
                const double below = factor_of(left_of(counts[node], taken[row]), scales[row]);
                multiply(products + column, below / above, 1, out + column);
                if (products[column] < 1 / LARGEST_PRODUCT) out[column] += log(products[column]), products[column] = 1;
                above = below;
            } while (forest.nodes[node].next != node);
        }
        for (size_t j = 0; j < x.width; j++) out[j] += log(products[j]);
    }
}
