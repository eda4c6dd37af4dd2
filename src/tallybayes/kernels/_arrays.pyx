# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: auto_pickle=False, binding=False
"""Loops over dense and sparse arrays of numbers, for Python. See _arrays.pyi."""

from cython cimport floating
from libc.math cimport isnan
from libc.string cimport memcpy

import numpy as np

include "base.pxi"

cdef extern from "dense.h" nogil:
    ctypedef struct Matrix:
        const void *data
        size_t rows, width
        int single
    ctypedef struct Moments:
        double *weight
        double *mean
        double *scatter
    int dense_moments(Matrix, const int32_t *, const double *, size_t, Moments)
    int dense_gaussian(Matrix, const double *, const double *, const double *, const double *, size_t, double *)
    int dense_linear(Matrix, const double *, const double *, size_t, double *)
    void dense_normalise(double *, size_t, size_t, int)

ctypedef fused index:
    int32_t
    int64_t


cdef Matrix matrix_of(const floating[:, ::1] x) noexcept nogil:
    return Matrix(&x[0, 0], x.shape[0], x.shape[1], floating is float)


def add_moments(const floating[:, ::1] x, const int32_t[::1] classes, const double[::1] weights,
                double[:, :, ::1] moments):
    cdef const double *given = NULL
    if weights is not None:
        given = &weights[0]
    with nogil:
        check(dense_moments(matrix_of(x), &classes[0], given, moments.shape[1],
                            Moments(&moments[0, 0, 0], &moments[1, 0, 0], &moments[2, 0, 0])))


def add_stored_moments(const index[::1] starts, const index[::1] columns, const double[::1] values,
                       const int32_t[::1] classes, const double[::1] weights, double[:, :, ::1] moments):
    cdef Py_ssize_t i, at, c, j
    cdef double weight, gap, before
    with nogil:
        for i in range(starts.shape[0] - 1):
            c, weight = classes[i], 1 if weights is None else weights[i]
            for at in range(starts[i], starts[i + 1] if weight else 0):
                j = columns[at]
                moments[3, c, j] += weight
                if isnan(values[at]):
                    continue
                gap, before = values[at] - moments[1, c, j], moments[0, c, j]
                moments[0, c, j] += weight
                moments[1, c, j] += gap * (weight / moments[0, c, j])
                moments[2, c, j] += gap * gap * before * (weight / moments[0, c, j])


def add_gaussian(const floating[:, ::1] x, const double[::1] centre, const double[:, ::1] slope,
                 const double[:, ::1] offset, const double[:, ::1] constant, double[:, ::1] out):
    with nogil:
        check(dense_gaussian(matrix_of(x), &centre[0], &slope[0, 0], &offset[0, 0], &constant[0, 0], out.shape[1],
                             &out[0, 0]))


def add_linear(const floating[:, ::1] x, const double[:, ::1] slope, const double[:, ::1] constant,
               double[:, ::1] out):
    with nogil:
        check(dense_linear(matrix_of(x), &slope[0, 0], &constant[0, 0], out.shape[1], &out[0, 0]))


def add_sparse_linear(const index[::1] starts, const index[::1] columns, const double[::1] values,
                      const double[:, ::1] slope, double[:, ::1] out):
    cdef Py_ssize_t i, at, c
    with nogil:
        for i in range(out.shape[0]):
            for at in range(starts[i], starts[i + 1]):
                for c in range(out.shape[1]):
                    out[i, c] += values[at] * slope[columns[at], c]


def add_chosen(const double[:, ::1] table, const int64_t[::1] choices, double[:, ::1] out):
    cdef Py_ssize_t i, c
    with nogil:
        for i in range(out.shape[0]):
            for c in range(out.shape[1]):
                out[i, c] += table[choices[i], c]


def normalise(double[:, ::1] scores, bint logarithms):
    with nogil:
        dense_normalise(&scores[0, 0], scores.shape[0], scores.shape[1], logarithms)


def fern_keys(const float[:, ::1] pixels, const int32_t[:, :, ::1] tests, const float[:, ::1] thresholds):
    result = np.empty((pixels.shape[0], tests.shape[0]), np.uint64)
    cdef uint64_t[:, ::1] keys = result
    cdef Py_ssize_t i, fern, bit
    cdef uint64_t key
    cdef const float *row
    with nogil:
        for i in range(pixels.shape[0]):
            row = &pixels[i, 0]
            for fern in range(tests.shape[0]):
                key = fern
                for bit in range(16):
                    key = 2 * key + (row[tests[fern, bit, 0]] - row[tests[fern, bit, 1]] > thresholds[fern, bit])
                keys[i, fern] = key
    return result


def mixed(const uint64_t[::1] values):
    result = np.empty(values.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            out[i] = mix(mix(values[i]))
    return result


cdef inline uint64_t hash_number(double value, uint64_t salt) noexcept nogil:
    cdef uint64_t bits = 1
    if not isnan(value):
        memcpy(&bits, &value, 8)
    return mix(mix(bits) + salt) if value != 0 else 0


def hash_numbers(const floating[:, ::1] x, uint64_t salt):
    result = np.zeros(x.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                out[i] += hash_number(x[i, j], salt + j)
    return result


def hash_stored(const index[::1] starts, const index[::1] columns, const double[::1] values, uint64_t salt):
    result = np.zeros(starts.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] out = result
    cdef Py_ssize_t i, at
    with nogil:
        for i in range(out.shape[0]):
            for at in range(starts[i], starts[i + 1]):
                out[i] += hash_number(values[at], salt + columns[at])
    return result
