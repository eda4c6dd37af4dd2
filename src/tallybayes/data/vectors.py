"""Cells that hold lists of numbers, as one float array in which a missing vector is a row of NaN."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .. import limits
from ..errors import quote
from ..kernels import Array
from .columns import LARGEST_NUMBER, Spec

_WRITTEN = re.compile(r"\s*[\[({](.*)[\])}]\s*", re.S)


def are_vectors(cells: Sequence[Any]) -> bool:
    """Whether these cells, none of them missing, were meant as vectors."""
    if not all(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        return False
    numeric = sum(_is_number(cell[0]) for cell in cells if len(cell))
    return 2 * numeric > len(cells) and have_one_length(np.array([len(cell) for cell in cells]))


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def have_one_length(lengths: Array) -> bool:
    """A few strays leave the lists vectors, so that converting them reports the strays.

    Lists of many lengths are something else, such as the numbers of a row's tags.
    """
    strays = np.count_nonzero(lengths != _usual(lengths))
    return bool(strays <= max(len(lengths) / 10, 1))


def _usual(lengths: Array) -> int:
    """The commonest length; in a tie, the one that comes first."""
    if not len(lengths):
        return 0
    _, codes, counts = np.unique(lengths, return_inverse=True, return_counts=True)
    return int(lengths[counts[codes].argmax()])


def from_objects(cells: Sequence[Any], spec: Spec) -> Array:
    """From lists, tuples, arrays, None, and strings such as "[0.5, 2]"."""
    rows = np.flatnonzero([cell is not None and not (isinstance(cell, str) and not cell) for cell in cells])
    lists = [_listed(cells[row], row, spec) for row in rows.tolist()]
    width = common_width(np.array([len(cell) for cell in lists], np.int64), rows, spec)
    try:
        values = np.array(lists)
    except ValueError:
        values = np.array(None)
    if values.dtype.kind not in "biuf" or values.ndim > 2:
        values = np.array([_floats(cell, row, spec) for row, cell in zip(rows.tolist(), lists, strict=True)])
    return spread(values.reshape(len(rows), width), rows, len(cells), spec)


def _listed(cell: Any, row: int, spec: Spec) -> Any:
    if isinstance(cell, str) and (written := _WRITTEN.fullmatch(cell)):
        return _floats(written[1].replace(",", " ").split(), row, spec)  # NumPy prints no commas.
    if not isinstance(cell, list | tuple | np.ndarray) or getattr(cell, "ndim", 1) != 1:
        raise spec.error(row, f"{quote(cell)} is not a list of numbers. Give one, or leave the cell empty.")
    return cell


def _floats(cell: Any, row: int, spec: Spec) -> list[float]:
    values = []
    for value in cell:
        try:
            values.append(np.nan if value is None else float(value))
        except (TypeError, ValueError, OverflowError):
            raise spec.error(row, f"the vector holds {quote(value)}. Give only numbers.") from None
    return values


def common_width(lengths: Array, rows: Array, spec: Spec) -> int:
    """The length that the vectors in these `rows` must all have."""
    width = spec.shape[0] if spec.shape else _usual(lengths)
    if len(wrong := np.flatnonzero(lengths != width)):
        raise _wrong_length(rows[wrong[0]], lengths[wrong[0]], width, spec)
    return width


def _wrong_length(row: int, length: int, width: int, spec: Spec) -> Exception:
    return spec.error(
        row,
        f"the vector has {length:,} number{'s' * int(length != 1)}, but the others have {width:,}. "
        "Make them equally long, or leave the cell empty.",
    )


def spread(values: Array, rows: Array, total: int, spec: Spec) -> Array:
    """A column of `total` rows, of which `rows` have these `values` and the others are missing."""
    values = checked(values, spec._replace(place=lambda at: spec.place(int(rows[at]))), gaps=False)
    if len(rows) == total:
        return values
    column = np.full((total, values.shape[1]), np.nan, values.dtype)
    column[rows] = values
    return column


def checked(values: Array, spec: Spec, *, gaps: bool = True) -> Array:
    """The array as contiguous floats. With `gaps`, a row that is all NaN is a missing vector."""
    rows, width = values.shape
    if spec.shape and width != spec.shape[0]:
        present = np.flatnonzero(~np.isnan(values).all(axis=1))
        if len(present):
            raise _wrong_length(present[0], width, spec.shape[0], spec)
        return np.full((rows, spec.shape[0]), np.nan, np.float32)
    if rows and width > limits.VECTOR_WIDTH:
        raise spec.error(
            0,
            f"the vector has {width:,} numbers, and the limit is {limits.VECTOR_WIDTH:,}. "
            "Shorten the vectors, with PCA for instance.",
        )
    narrow = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    values = np.require(values, np.float32 if narrow else np.float64, ["C", "A"])
    # One pass, with no array as large as the input, finds the few rows that need a closer look.
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", values, values).astype(np.float64)
    suspects = np.flatnonzero(~(squares < LARGEST_NUMBER**2))
    if not len(suspects):
        return values
    wrong = ~(np.abs(values[suspects], dtype=np.float64) <= LARGEST_NUMBER)
    if gaps:
        wrong[np.isnan(values[suspects]).all(axis=1)] = False
    if wrong.any():
        suspect, at = divmod(int(wrong.argmax()), width)
        value = values[suspects[suspect], at]
        raise spec.error(
            suspects[suspect],
            f"the vector has {'NaN' if np.isnan(value) else f'{value:g}'} at position {at}. "
            "Give finite numbers, or leave the whole cell empty.",
        )
    return values
