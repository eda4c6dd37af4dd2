# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: auto_pickle=False, binding=False
"""Random partitions, for Python. Every length and index that the C loops trust is checked here.

See _regions.pyi.
"""

cimport cython

import numpy as np

include "base.pxi"

cdef extern from "regions.h" nogil:
    enum: GAP_CODE, LEAF_MARK, MOST_DENSE
    ctypedef struct Codes:
        const uint8_t *codes
        size_t rows, width
    ctypedef struct Node:
        uint32_t next
    ctypedef struct Forest:
        const Node *nodes
        const uint32_t *roots
        size_t n_partitions
    ctypedef struct ListedCells:
        uint32_t *entries
        uint32_t *classes
        double *counts
    ctypedef struct Cells:
        size_t n_classes
        double *dense
        uint32_t *starts
        uint32_t *classes
        double *counts
    ctypedef struct Reading:
        const double *scales
        size_t n_classes, row_step
        const int32_t *own
        const double *copies
    int64_t regions_grow(Codes, uint32_t *, size_t, size_t, size_t, const uint8_t *, const double *, uint64_t,
                         uint8_t *)
    int64_t regions_read(const uint8_t *, size_t, size_t *, size_t, Node *, uint32_t)
    void regions_walk(Forest, Codes, uint32_t *)
    int64_t regions_count(Forest, const uint32_t *, size_t, const int64_t *, const int32_t *, const double *, ListedCells)
    void regions_arrange(ListedCells, size_t, size_t, Cells)
    int regions_score(const uint32_t *, size_t, size_t, Cells, Reading, double, double *)
    void regions_sum(Forest, Cells, uint32_t, double *)
    void regions_credit(Forest, Codes, const double *, const double *, const double *, double *)

GAP, MOST_COLUMNS = GAP_CODE, LEAF_MARK


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"unsound {what}")
    return 0


cdef bint all_within(const uint32_t *values, size_t n, uint32_t first, size_t limit) noexcept nogil:
    cdef uint32_t farthest = 0
    cdef size_t at
    for at in range(n):
        farthest = max(farthest, <uint32_t> (values[at] - first))
    return not n or farthest < limit - first


cdef bint all_below(const uint32_t *values, size_t n, size_t limit) noexcept nogil:
    return all_within(values, n, 0, limit)


cdef Codes codes_of(const uint8_t[:, ::1] codes, size_t width) except *:
    require(codes is not None and <size_t> codes.shape[1] == width and 0 < width <= LEAF_MARK, "number of columns")
    return Codes(&codes[0, 0], codes.shape[0], width)


cdef Reading reading_of(const double[:, ::1] scales, const int32_t[::1] own, const double[::1] copies,
                        Py_ssize_t rows) except *:
    require(scales is not None and scales.shape[0] in (1, rows), "scales")
    cdef Reading reading = Reading(&scales[0, 0], scales.shape[1], scales.shape[1] * (scales.shape[0] > 1), NULL, NULL)
    if own is not None:
        require(copies is not None and own.shape[0] == copies.shape[0] == rows, "rows to leave out")
        reading.own, reading.copies = &own[0], &copies[0]
    return reading


def grow(codes, const uint32_t[::1] pool not None, Py_ssize_t n_drawn, Py_ssize_t least_rows,
         const uint8_t[::1] ordered not None, const double[::1] chances not None, uint32_t seed):
    cdef Codes x = codes_of(codes, ordered.shape[0])
    require(chances.shape[0] == ordered.shape[0], "chances")
    require(0 < n_drawn <= pool.shape[0] < 1 << 30 and least_rows >= 2, "number of rows")
    require(all_below(&pool[0], pool.shape[0], x.rows), "rows")
    cdef uint32_t[::1] shuffled = np.array(pool)
    cdef uint8_t[::1] shape = np.empty(4 * n_drawn, np.uint8)
    cdef int64_t size
    with nogil:
        size = regions_grow(x, &shuffled[0], shuffled.shape[0], n_drawn, least_rows, &ordered[0], &chances[0], seed,
                            &shape[0])
        check(min(size, 0))
    return (<char *> &shape[0])[:size]


@cython.final
cdef class LeafCounts:
    cdef uint32_t[::1] starts, classes
    cdef double[::1] counts
    cdef Py_ssize_t n_entries, n_classes
    cdef Cells cells

    def __cinit__(self, uint32_t[::1] entries not None, uint32_t[::1] classes not None,
                  double[::1] counts not None, Py_ssize_t n_entries, Py_ssize_t n_classes):
        cdef Py_ssize_t n = counts.shape[0]
        require(entries.shape[0] == classes.shape[0] == n < 1 << 31, "number of cells")
        require(n_entries >= 0 and all_below(&entries[0], n, n_entries), "entries")
        require(n_classes > 0 and all_below(&classes[0], n, n_classes), "classes")
        self.n_entries, self.n_classes = n_entries, n_classes
        if n_classes <= MOST_DENSE:
            self.counts = np.zeros(n_entries * n_classes + 1)
            self.cells = Cells(n_classes, &self.counts[0], NULL, NULL, NULL)
        else:
            self.starts, self.classes, self.counts = np.zeros(n_entries + 1, np.uint32), np.empty(n, np.uint32), np.empty(n)
            self.cells = Cells(n_classes, NULL, &self.starts[0], &self.classes[0], &self.counts[0])
        with nogil:
            regions_arrange(ListedCells(&entries[0], &classes[0], &counts[0]), n, n_entries, self.cells)

    def add_scores(self, const uint32_t[:, ::1] entries not None, scales, double factor,
                   double[:, ::1] out not None, own=None, copies=None):
        cdef Py_ssize_t n_partitions = entries.shape[0], rows = entries.shape[1]
        cdef Reading reading = reading_of(scales, own, copies, rows)
        require(out.shape[0] == rows and out.shape[1] == <Py_ssize_t> reading.n_classes == self.n_classes, "scores")
        require(all_below(&entries[0, 0], n_partitions * rows, self.n_entries), "entries")
        with nogil:
            check(regions_score(&entries[0, 0], n_partitions, rows, self.cells, reading, factor, &out[0, 0]))


@cython.final
cdef class Partitions:
    cdef Buffer nodes, roots
    cdef Forest forest
    cdef readonly bytes shapes
    cdef readonly size_t width, n_nodes

    def __cinit__(self, bytes shapes not None, size_t width):
        cdef const uint8_t *first = shapes
        cdef size_t size = len(shapes), at = 0, used = 0, n = 0
        cdef int64_t end = 0
        require(0 < width <= LEAF_MARK and 0 < size < 1 << 30, "partitions")
        # A node takes at least a byte, so the shapes' size bounds the memory.
        check(buffer_reserve(&self.nodes, size * sizeof(Node)))
        while at < size:
            end = regions_read(first + at, size - at, &used, width, <Node *> self.nodes.data, end)
            require(end >= 0, "partitions")
            at, n = at + used, n + 1
            check(buffer_reserve(&self.roots, (n + 1) * sizeof(uint32_t)))
            (<uint32_t *> self.roots.data)[n] = end
        self.forest = Forest(<Node *> self.nodes.data, <uint32_t *> self.roots.data, n)
        self.shapes, self.width, self.n_nodes = shapes, width, end

    def __dealloc__(self):
        buffer_free(&self.nodes)
        buffer_free(&self.roots)

    def __len__(self):
        return self.forest.n_partitions

    def first(self, size_t n):
        # A tree has one more leaf than it has splits. A leaf takes one byte, and a split three.
        n = min(n, self.forest.n_partitions)
        return Partitions(self.shapes[: 2 * <size_t> self.forest.roots[n] - n], self.width)

    def is_leaf(self):
        result = np.empty(self.n_nodes, np.uint8)
        cdef uint8_t[::1] out = result
        cdef size_t node
        for node in range(self.n_nodes):
            out[node] = self.forest.nodes[node].next == node
        return result.view(bool)

    def leaves(self, codes):
        cdef Codes x = codes_of(codes, self.width)
        result = np.empty((self.forest.n_partitions, x.rows), np.uint32)
        cdef uint32_t[:, ::1] out = result
        with nogil:
            regions_walk(self.forest, x, &out[0, 0])
        return result

    def count(self, const uint32_t[:, ::1] leaves not None, const int32_t[::1] classes not None,
              const double[::1] weights):
        cdef size_t p, rows = classes.shape[0]
        require(<size_t> leaves.shape[0] == self.forest.n_partitions and <size_t> leaves.shape[1] == rows, "leaves")
        require(weights is None or <size_t> weights.shape[0] == rows, "weights")
        for p in range(self.forest.n_partitions):
            require(all_within(&leaves[p, 0], rows, self.forest.roots[p], self.forest.roots[p + 1]), "leaves")
        cdef const int64_t[::1] order = np.argsort(classes, kind="stable")
        result = [np.empty(self.forest.n_partitions * rows, dtype) for dtype in (np.uint32, np.uint32, np.float64)]
        cdef uint32_t[::1] cell_leaves = result[0], cell_classes = result[1]
        cdef double[::1] cell_counts = result[2]
        cdef const double *row_weights = NULL
        cdef int64_t n_cells
        if weights is not None:
            row_weights = &weights[0]
        with nogil:
            n_cells = regions_count(self.forest, &leaves[0, 0], rows, &order[0], &classes[0], row_weights,
                                    ListedCells(&cell_leaves[0], &cell_classes[0], &cell_counts[0]))
            check(min(n_cells, 0))
        return tuple([array[:n_cells].copy() for array in result])

    def node_counts(self, LeafCounts counts not None, uint32_t cls):
        require(<size_t> counts.n_entries >= self.n_nodes and cls < counts.n_classes, "counts")
        result = np.empty(self.n_nodes)
        cdef double[::1] out = result
        with nogil:
            regions_sum(self.forest, counts.cells, cls, &out[0])
        return result

    def credit(self, codes, const double[::1] counts not None, const double[::1] taken not None,
               const double[::1] scales not None):
        cdef Codes x = codes_of(codes, self.width)
        require(<size_t> counts.shape[0] == self.n_nodes, "counts")
        require(taken.shape[0] == scales.shape[0] == <Py_ssize_t> x.rows, "number of rows")
        result = np.zeros((x.rows, x.width))
        cdef double[:, ::1] out = result
        with nogil:
            regions_credit(self.forest, x, &counts[0], &taken[0], &scales[0], &out[0, 0])
        return result
