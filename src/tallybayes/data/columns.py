"""One column of whatever a user holds, as `Strings` or a NumPy array of numbers, booleans or dates.

PyArrow is imported only for Arrow input, and never asked to convert to or from NumPy: that
would import pandas.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from datetime import UTC, date, time
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from .. import limits
from ..errors import InputError, quote
from ..kernels import Array
from ..kernels._core import Strings

Column: TypeAlias = Strings | Array

_EXACT_INTEGERS = 2**53


def to_column(values: Any, name: str) -> Column:
    if isinstance(values, list | tuple):
        return _from_objects(values, name)
    if isinstance(values, Strings):
        return values
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        return _from_objects(values.tolist(), name)
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name)
    if hasattr(values, "iloc") and isinstance(values.dtype, np.dtype):
        return _from_numpy(values.to_numpy(), name)
    if _has_ranges(values):
        return _from_objects(list(values), name)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        import pyarrow as pa

        try:
            if hasattr(values, "__arrow_c_stream__") and not isinstance(values, pa.ChunkedArray):
                values = pa.chunked_array(values)
            elif not isinstance(values, pa.Array | pa.ChunkedArray):
                values = pa.array(values)
        except (pa.ArrowException, TypeError):  # pandas's sparse and mixed-category columns.
            return _from_objects(list(values), name)
        return _from_arrow(values, name)
    if isinstance(values, str | bytes | set | frozenset | dict) or not hasattr(values, "__iter__"):
        remedy = (
            "Call collect() first" if hasattr(values, "collect") else "Give a list with one value per row"
        )
        raise InputError(f"{name} is {quote(values)}. {remedy}.")
    return _from_objects(list(values), name)


def _has_ranges(values: Any) -> bool:
    """Whether these are pandas's intervals, as `cut` makes, or its periods. Their names are categories."""
    dtype = getattr(values, "dtype", None)
    dtype = dtype.categories.dtype if type(dtype).__name__ == "CategoricalDtype" and dtype else dtype
    return type(dtype).__name__ in ("IntervalDtype", "PeriodDtype")


def strings(values: Sequence[str | None]) -> Strings:
    column = Strings.of(values)
    assert column is not None
    return column


def spell(value: object) -> str:
    """A value as a category or label: 1 and 1.0 are the same."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e18:
        return str(int(value))
    return str(value)


def as_strings(column: Column) -> Strings:
    if isinstance(column, Strings):
        return column
    distinct, codes = np.unique(column, return_inverse=True)
    names = np.array([None if value != value else spell(value) for value in distinct], object)
    return strings(names[codes].tolist())


def join(parts: Sequence[Column]) -> Column:
    arrays = [part for part in parts if not isinstance(part, Strings)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays)
    return strings([value for part in parts for value in as_strings(part).tolist()])


def to_arrow(column: Strings) -> Any:
    import pyarrow as pa

    cells = [cell and cell.encode("utf-8", "replace").decode() for cell in column.tolist()]
    return pa.array([cell or None for cell in cells], pa.large_string())


def _from_numpy(values: Array, name: str) -> Column:
    if values.dtype.kind in "biuf" and values.ndim != 2:
        return values
    if values.ndim != 1:
        raise InputError(f"{name} has the shape {values.shape}. Give one value per row.")
    if values.dtype.kind == "M":
        return values.astype("M8[us]")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return _from_objects(values.tolist(), name)


def _from_objects(values: Sequence[Any], name: str) -> Column:
    column = Strings.of(values)
    if column is not None:
        return column
    pandas = sys.modules.get("pandas")
    blanks = {type(None), type(pandas.NA), type(pandas.NaT)} if pandas else {type(None)}
    types = set(map(type, values))
    if all(issubclass(kind, np.ndarray) for kind in types) and len({value.shape for value in values}) == 1:
        return _from_numpy(np.stack(values), name)
    named = (UUID, pandas.Interval, pandas.Period) if pandas else (UUID,)
    for kind in types - blanks:
        if not issubclass(kind, (str, Real, Decimal, np.bool_, date, time, np.datetime64, *named)):
            row = next(row for row, value in enumerate(values) if type(value) is kind)
            remedy = (
                "Decode it to str" if issubclass(kind, bytes) else "Give a string, number, boolean or date"
            )
            raise InputError(f"{name}, row {row}: {quote(values[row])} is of type {kind.__name__}. {remedy}.")
    cells = [None if type(value) in blanks or value != value else value for value in values]
    types = set(map(type, cells))
    gaps = type(None) in types
    types.discard(type(None))
    if types and types <= {bool, np.bool_}:
        if not gaps:
            return np.array(cells)
    elif types and all(issubclass(kind, date | np.datetime64) for kind in types):
        return np.array([_without_zone(cell) for cell in cells], "M8[us]")
    elif types == {time}:
        return np.array([cell and 3600 * cell.hour + 60 * cell.minute + cell.second for cell in cells], float)
    elif types and all(issubclass(kind, Real | Decimal) for kind in types):
        whole = [abs(int(cell)) for cell in cells if isinstance(cell, int | np.integer)]
        if max(whole, default=0) <= _EXACT_INTEGERS:
            return np.array(cells, np.float64)
        if len(whole) == len(cells) and max(whole) < 2**63:
            return np.array(cells, np.int64)
    return strings([None if cell is None else spell(cell) for cell in cells])


def _without_zone(moment: Any) -> Any:
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(UTC).replace(tzinfo=None)


def _bits(buffer: Any, offset: int, n: int) -> Array:
    bits = np.unpackbits(
        np.frombuffer(buffer, np.uint8)[offset // 8 :], count=offset % 8 + n, bitorder="little"
    )
    return bits[offset % 8 :]


def _from_arrow(values: Any, name: str) -> Column:
    import pyarrow as pa

    is_a, kind = pa.types, values.type
    if is_a.is_dictionary(kind):
        kind = kind.value_type
        if is_a.is_string_view(kind):  # Arrow cannot take from a view.
            values = values.cast(pa.dictionary(values.type.index_type, pa.large_string()))
            kind = pa.large_string()
        values = values.cast(kind)
    if is_a.is_null(kind) or not len(values):
        return strings([None] * len(values))
    if is_a.is_string(kind) or is_a.is_large_string(kind) or is_a.is_string_view(kind):
        values = values.cast(pa.large_string())
    elif is_a.is_date(kind) or is_a.is_timestamp(kind):
        values = values.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
    elif is_a.is_decimal(kind):
        values = values.cast(pa.float64())
    elif is_a.is_time(kind) or is_a.is_duration(kind):
        ticks = _from_arrow(values.cast(pa.int32() if kind.bit_width == 32 else pa.int64()), name)
        return (
            ticks
            if isinstance(ticks, Strings)
            else ticks / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        )
    elif not (is_a.is_integer(kind) or is_a.is_floating(kind) or is_a.is_boolean(kind)):
        raise InputError(
            f"{name} has the type {quote(str(kind))}. Convert it to strings, numbers, booleans or dates, "
            "or leave it out."
        )
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    kind, start, n, buffers = values.type, values.offset, len(values), values.buffers()
    present = _bits(buffers[0], start, n) if values.null_count else None
    if is_a.is_large_string(kind):
        offsets = np.frombuffer(buffers[1], np.int64, n + 1, 8 * start)
        return Strings.of_buffers(offsets, np.frombuffer(buffers[2] or b"", np.uint8), present)
    if is_a.is_boolean(kind):
        return (
            _bits(buffers[1], start, n).view(bool)
            if present is None
            else _from_objects(values.to_pylist(), name)
        )
    letter = "f" if is_a.is_floating(kind) else "u" if is_a.is_unsigned_integer(kind) else "i"
    dtype = np.dtype("M8[us]" if is_a.is_timestamp(kind) else f"{letter}{kind.byte_width}")
    array = np.frombuffer(buffers[1], dtype, n, start * dtype.itemsize)
    if present is None:
        return array
    if dtype.kind in "iu" and np.abs(array[present > 0]).max(initial=0) > _EXACT_INTEGERS:
        return _from_objects(values.to_pylist(), name)
    return np.where(present, array, np.datetime64("NaT", "us") if dtype.kind == "M" else np.nan)


def oversized_row(column: Column) -> int | None:
    if not isinstance(column, Strings) or column.longest <= limits.CELL_BYTES:
        return None
    return next(row for row in range(len(column)) if column[row : row + 1].longest > limits.CELL_BYTES)
