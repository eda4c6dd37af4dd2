# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: auto_pickle=False, binding=False
"""The loops of tuning, for Python. See _tuning.pyi."""

cimport cython
from cython cimport floating

import numpy as np

include "base.pxi"

cdef extern from "tuning.h" nogil:
    ctypedef struct Held:
        const int32_t *codes
        const double *copies
        const double *weights
        const double *class_weights
        double weight
        size_t n_rows, n_classes
    ctypedef struct PairCounts:
        const double *joint
        const double *first
        const double *second
        const double *rows
        size_t n_cells
    ctypedef struct Scored:
        const float *scores
        const int32_t *codes
        const float *weights
        size_t n_classes, n_rows
    ctypedef struct Blend:
        const int64_t *parts
        const double *weights
        const double *base
        size_t n_parts
    ctypedef enum Curvature: NO_CURVATURE, DIAGONAL, FULL
    ctypedef struct Derivatives:
        double loss
        double *gradient
        double *curvature
        float *probabilities
        size_t n_biases
        Curvature wanted
    ctypedef struct CutRows:
        const uint8_t *cells
        const int32_t *codes
        const double *weights
        size_t n_rows
    int share_scores(Held, const double *, size_t, const int64_t *, double, double *, double *)
    int share_losses(Held, const double *, size_t, size_t, const int64_t *, const double *, size_t, double *)
    int pair_scores(Held, PairCounts, const int64_t *, double, double *)
    int blend_loss(Scored, Blend, Derivatives *)
    void pack_scores(const char *, int, ptrdiff_t, ptrdiff_t, size_t, size_t, float *, size_t)
    int pair_gain(CutRows, CutRows, const double *, const float *, size_t, size_t, size_t, const int64_t *,
                  double, double *)

ctypedef fused index:
    uint8_t
    int32_t
    int64_t


cdef int require(bint condition) except -1:
    if not condition:
        raise ValueError("the arrays do not fit each other")
    return 0


cdef bint all_below(const index *values, Py_ssize_t n, Py_ssize_t limit) noexcept nogil:
    cdef index least = 0, most = 0
    for at in range(n):
        least, most = min(least, values[at]), max(most, values[at])
    return least >= 0 and (most < limit or n == 0)


@cython.final
cdef class HeldRows:
    cdef int32_t[::1] codes
    cdef const double[::1] copies, weights, class_weights
    cdef Held held

    def __cinit__(self, codes, const double[::1] copies not None, const double[::1] weights not None,
                  const double[::1] class_weights not None):
        self.codes = np.array(codes, np.int32)  # A copy, so that what is checked here stays true.
        self.copies, self.weights, self.class_weights = copies, weights, class_weights
        require(self.codes.shape[0] == copies.shape[0] == weights.shape[0] < 1 << 31)
        require(all_below(&self.codes[0], copies.shape[0], class_weights.shape[0]))
        self.held = Held(&self.codes[0], &copies[0], &weights[0], &class_weights[0], np.sum(class_weights),
                         copies.shape[0], class_weights.shape[0])

    cdef int require_table(self, const int64_t[::1] values, Py_ssize_t n_values, Py_ssize_t n_classes) except -1:
        require(<size_t> values.shape[0] == self.held.n_rows and <size_t> n_classes == self.held.n_classes)
        return require(all_below(&values[0], values.shape[0], n_values))

    def share_scores(self, const double[:, ::1] counts not None, const int64_t[::1] values not None, double alpha):
        self.require_table(values, counts.shape[0], counts.shape[1])
        result = np.empty((self.held.n_rows, self.held.n_classes)), np.empty(self.held.n_rows)
        cdef double[:, ::1] scores = result[0]
        cdef double[::1] totals = result[1]
        with nogil:
            check(share_scores(self.held, &counts[0, 0], counts.shape[0], &values[0], alpha, &scores[0, 0], &totals[0]))
        return result

    def share_losses(self, const double[:, :, ::1] counts not None, const int64_t[::1] values not None, alphas):
        self.require_table(values, counts.shape[1], counts.shape[2])
        cdef const double[::1] tried = np.array(alphas, np.float64)
        result = np.empty(counts.shape[0] * tried.shape[0])
        cdef double[::1] losses = result
        with nogil:
            check(share_losses(self.held, &counts[0, 0, 0], counts.shape[0], counts.shape[1], &values[0], &tried[0],
                               tried.shape[0], &losses[0]))
        return result.tolist()

    def pair_scores(self, const double[:, ::1] joint not None, const double[:, ::1] first not None,
                    const double[:, ::1] second not None, const double[::1] rows not None,
                    const int64_t[::1] cells not None, double pseudocount):
        self.require_table(cells, joint.shape[0], joint.shape[1])
        require(joint.shape[0] == first.shape[0] == second.shape[0])
        require(joint.shape[1] == first.shape[1] == second.shape[1] == rows.shape[0])
        result = np.empty((self.held.n_rows, self.held.n_classes))
        cdef double[:, ::1] scores = result
        cdef PairCounts counts = PairCounts(&joint[0, 0], &first[0, 0], &second[0, 0], &rows[0], joint.shape[0])
        with nogil:
            check(pair_scores(self.held, counts, &cells[0], pseudocount, &scores[0, 0]))
        return result


def pack(const floating[:, :, :] scores, float[:, :, :] out):
    cdef Py_ssize_t part, n_rows = scores.shape[1], n_classes = scores.shape[2]
    require(out.shape[0] == scores.shape[0] and out.shape[1] == n_classes and out.shape[2] == n_rows)
    require((n_rows < 2 or out.strides[2] == sizeof(float)) and out.strides[1] >= 0)
    with nogil:
        for part in range(scores.shape[0]):
            pack_scores(<const char *>&scores[part, 0, 0], floating is double, scores.strides[1],
                        scores.strides[2], n_rows, n_classes, &out[part, 0, 0], out.strides[1] // sizeof(float))


cdef class Loss:
    cdef const float[:, :, ::1] scores
    cdef int32_t[::1] codes
    cdef float[::1] weights

    def __cinit__(self, const float[:, :, ::1] scores, codes, weights):
        # Copies, so that what is checked here stays true.
        self.scores, self.codes, self.weights = scores, np.array(codes, np.int32), np.array(weights, np.float32)
        require(self.codes.shape[0] == self.weights.shape[0] == scores.shape[2] and scores.shape[1] > 0)
        require(all_below(&self.codes[0], scores.shape[2], scores.shape[1]))

    cdef int run(self, const int64_t[::1] parts, const double[::1] weights, const double[::1] base,
                 Derivatives *out) except -1:
        require(parts.shape[0] == weights.shape[0] and base.shape[0] == self.scores.shape[1])
        require(all_below(&parts[0], parts.shape[0], self.scores.shape[0]))
        cdef Scored scored = Scored(&self.scores[0, 0, 0], &self.codes[0], &self.weights[0],
                                    self.scores.shape[1], self.scores.shape[2])
        cdef Blend blend = Blend(&parts[0], &weights[0], &base[0], parts.shape[0])
        with nogil:
            check(blend_loss(scored, blend, out))
        return 0

    def derivatives(self, parts, weights, base, bint biases, int dimensions):
        require(0 <= dimensions <= 2)
        cdef size_t n_biases = self.scores.shape[1] * biases, size = len(parts) + n_biases
        gradient, curvature = np.zeros(size), np.zeros((size,) * dimensions)
        cdef double[::1] slopes = gradient, bends = curvature.reshape(-1)
        cdef Derivatives out = Derivatives(0, &slopes[0], &bends[0], NULL, n_biases, <Curvature>dimensions)
        self.run(parts, weights, base, &out)
        cdef size_t i, j
        for i in range(size if dimensions == 2 else 0):
            for j in range(i):
                bends[i * size + j] = bends[j * size + i]
        return out.loss, gradient, curvature

    def probabilities(self, parts, weights, base):
        result = np.empty((self.scores.shape[1], self.scores.shape[2]), np.float32)
        cdef float[:, ::1] view = result
        cdef Derivatives out = Derivatives(0, NULL, NULL, &view[0, 0], 0, NO_CURVATURE)
        self.run(parts, weights, base, &out)
        return result


cdef CutRows cut_rows(const uint8_t[:, ::1] cells, const int32_t[::1] codes, const double[::1] weights,
                      const int64_t[::1] sizes, Py_ssize_t n_classes) except *:
    """Good for as long as the caller holds the arrays."""
    cdef Py_ssize_t n_rows = cells.shape[1]
    require(cells.shape[0] == sizes.shape[0] and codes.shape[0] == weights.shape[0] == n_rows)
    require(all_below(&codes[0], n_rows, n_classes))
    for column in range(sizes.shape[0]):
        require(0 < sizes[column] <= 256 and all_below(&cells[column, 0], n_rows, sizes[column]))
    return CutRows(&cells[0, 0], &codes[0], &weights[0], n_rows)


def pair_gains(tuple counted, tuple held, const double[::1] copies, const float[:, ::1] probabilities,
               const int64_t[::1] sizes, const int64_t[:, ::1] pairs, double pseudocount):
    cdef Py_ssize_t at, n_classes = probabilities.shape[1]
    cdef CutRows all_rows = cut_rows(counted[0], counted[1], counted[2], sizes, n_classes)
    cdef CutRows held_rows = cut_rows(held[0], held[1], held[2], sizes, n_classes)
    require(copies.shape[0] == probabilities.shape[0] == <Py_ssize_t>held_rows.n_rows)
    require(pairs.shape[1] == 2 and all_below(&pairs[0, 0], 2 * pairs.shape[0], sizes.shape[0]))
    result = np.zeros((pairs.shape[0], 2))
    cdef double[:, ::1] out = result
    with nogil:
        for at in range(pairs.shape[0]):
            check(pair_gain(all_rows, held_rows, &copies[0], &probabilities[0, 0], n_classes, pairs[at, 0],
                            pairs[at, 1], &sizes[0], pseudocount, &out[at, 0]))
    return result
