"""Compiled loops over numbers. Lengths that disagree raise ValueError, and an index out of range IndexError.

Arrays are C-contiguous float64 (classes int32, CSR indices int32 or int64), except for the input:
float32 will do too, and the sums and scores take any aligned array of the `TYPES`, whatever its strides.
With a `threshold`, they read a value as 1 if it is above that and else as 0.

The `add_*` functions add to their last positional argument. Those that return an int give the set of
bits NOT_FINITE and NEGATIVE (sums only) that they saw in the input. Moments and scores of dense rows
skip NaN as missing, and raise FloatingPointError at an infinity.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]

NOT_FINITE: int
NEGATIVE: int
TYPES: dict[np.dtype[Any], int]

def add_moments(x: _Array, classes: _Array, weights: _Array | None, moments: _Array) -> int:
    """`moments` is (weight, mean, scatter) x classes x columns."""

def add_stored_moments(
    starts: _Array, columns: _Array, values: _Array, classes: _Array, weights: _Array | None, moments: _Array
) -> None:
    """The moments of a CSR matrix's stored values; a fourth plane has their weight, NaN included."""

def add_sums(
    x: _Array, classes: _Array, weights: _Array | None, sums: _Array, *, threshold: float = ...
) -> int:
    """`sums` is classes x columns."""

def add_sparse_sums(
    starts: _Array,
    columns: _Array,
    values: _Array,
    classes: _Array,
    weights: _Array | None,
    sums: _Array,
    *,
    threshold: float = ...,
) -> int: ...
def add_category_counts(
    x: _Array, firsts: _Array, classes: _Array, weights: _Array | None, table: _Array
) -> None:
    """`x` is int64. Column j has the rows firsts[j]:firsts[j + 1] of `table`, which is cells x classes."""

def add_gaussian(
    x: _Array, centre: _Array, slope: _Array, offset: _Array, constant: _Array, out: _Array
) -> int:
    """Sum constant - (slope * (x - centre) + offset)**2; the three are classes x columns."""

def add_linear(x: _Array, slope: _Array, constant: _Array, out: _Array, *, threshold: float = ...) -> int:
    """Sum constant + slope * x; both are classes x columns."""

def add_sparse_linear(
    starts: _Array, columns: _Array, values: _Array, slope: _Array, out: _Array, *, threshold: float = ...
) -> int:
    """A CSR matrix times `slope`, which is columns x classes."""

def add_category_scores(x: _Array, firsts: _Array, table: _Array, out: _Array) -> None:
    """Sum each row's cells of a table laid out as for `add_category_counts`."""

def add_chosen(table: _Array, choices: _Array, out: _Array) -> None:
    """Add row `choices[i]` (int64) of `table` to row i of `out`."""

def find_intervals(edges: _Array, values: _Array, missing: int) -> _Array:
    """How many of the sorted `edges` are less than each value, or `missing` for NaN.

    It is several times as fast as `np.searchsorted` for values in no order.
    """

def find_marks(marks: _Array, values: _Array, unknown: int) -> _Array:
    """Where each value is among the sorted `marks`, or `unknown`. Both are uint64."""

def number_keys(values: _Array, dropped: int) -> _Array:
    """Each value's bits (uint64), with the lowest `dropped` cleared. NaN has all bits set, and -0.0 none."""

def count_odd(values: _Array, low: float, high: float, skipped: float) -> tuple[int, int, int]:
    """How many values are NaN, how many others are not `skipped`, and how many of those are out of range."""

def number_runs(through: _Array, least: float) -> _Array:
    """Each item's run, from the running total of their sizes. A run ends once it has `least` and as much
    remains."""

def log_shares(counts: _Array, alpha: _Array, totals: _Array, outcomes: float) -> _Array:
    """ln((counts[c, j] + alpha[j]) / (totals[c] + outcomes * alpha[j])), where 0 / 0 is 0.

    The result is in Fortran order, so that its transpose can be a sparse matrix's `slope`.
    """

def log_rests(log_shares: _Array) -> _Array:
    """ln(1 - p) for each ln(p) of a flat array."""

def best_classes(scores: _Array) -> _Array:
    """Where each row's first highest score is; -1 if that is infinite, or the row has a NaN."""

def normalise(scores: _Array, logarithms: bool) -> None:
    """Softmax, or its logarithm, of each row in place."""

def fern_keys(pixels: _Array, tests: _Array, thresholds: _Array) -> _Array:
    """Per image and fern: the fern's number, then sixteen bits pixel[p] - pixel[q] > threshold.

    `pixels` and `thresholds` are float32. `tests` (int32) is ferns x 16 x (p, q), and pixel -1 is always 0.
    """

def mixed(values: _Array) -> _Array: ...
def hash_numbers(x: _Array, salt: int) -> _Array:
    """A fixed hash of each row. Zeros add nothing, so `hash_stored` agrees."""

def hash_stored(starts: _Array, columns: _Array, values: _Array, salt: int) -> _Array: ...
