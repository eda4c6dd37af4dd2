"""Compiled loops over numbers. Arrays must be C-contiguous; callers check shapes.

Dense input is float32 or float64, and all else float64 (classes int32, CSR indices int32 or int64).
The `add_*` functions add to their last argument. Those over dense rows skip NaN as missing, and
raise FloatingPointError at an infinity.
"""

from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def add_moments(x: _Array, classes: _Array, weights: _Array | None, moments: _Array) -> None:
    """`moments` is (weight, mean, scatter) x classes x columns."""

def add_stored_moments(
    starts: _Array, columns: _Array, values: _Array, classes: _Array, weights: _Array | None, moments: _Array
) -> None:
    """The moments of a CSR matrix's stored values; a fourth plane has their weight, NaN included."""

def add_gaussian(
    x: _Array, centre: _Array, slope: _Array, offset: _Array, constant: _Array, out: _Array
) -> None:
    """Sum constant - (slope * (x - centre) + offset)**2; the three are classes x columns."""

def add_linear(x: _Array, slope: _Array, constant: _Array, out: _Array) -> None:
    """Sum constant + slope * x; both are classes x columns."""

def add_sparse_linear(starts: _Array, columns: _Array, values: _Array, slope: _Array, out: _Array) -> None:
    """A CSR matrix times `slope`, which is columns x classes."""

def add_chosen(table: _Array, choices: _Array, out: _Array) -> None: ...
def normalise(scores: _Array, logarithms: bool) -> None:
    """Softmax, or its logarithm, of each row in place."""

def fern_keys(pixels: _Array, tests: _Array, thresholds: _Array) -> _Array:
    """Per image and fern: the fern's number, then sixteen bits pixel[p] - pixel[q] > threshold."""

def mixed(values: _Array) -> _Array: ...
def hash_numbers(x: _Array, salt: int) -> _Array:
    """A fixed hash of each row. Zeros add nothing, so `hash_stored` agrees."""

def hash_stored(starts: _Array, columns: _Array, values: _Array, salt: int) -> _Array: ...
