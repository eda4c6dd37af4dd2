"""What an object that holds rows is, and where its cells are. `memory` converts them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..errors import InputError, quote
from .batch import Batch, is_sparse
from .names import Names


class JsonRows(list[Any]):
    """Rows that somebody else sent. A string among them is never opened as the path of an image."""


class Bare(NamedTuple):
    """One column without a name, not yet converted."""

    cells: Any


class Objects(NamedTuple):
    """Rows that each map names to cells, and may leave some out."""

    rows: Sequence[Any]


def is_path(X: Any) -> bool:
    """Whether X, given in place of rows, names a file or folder of them."""
    return isinstance(X, os.PathLike) or (isinstance(X, str) and os.path.exists(X))


def unpack(X: Any) -> Batch | dict[str, Any] | Bare | Objects:
    """What X is: a matrix, named columns, a bare column or rows of objects. No cell is converted yet."""
    if isinstance(X, str | bytes | os.PathLike):
        if is_path(X):
            raise InputError(f"X is the path {quote(str(X))}. To train on a file, use tallybayes.train.")
        raise InputError(
            f"X is the single string {quote(X)}, and no file has that name. Give a list of texts."
        )
    if isinstance(X, list | tuple):
        return _sequence(X)
    if is_sparse(X):
        return _sparse(X)
    if isinstance(X, Mapping):
        return _named(X, X.values())
    if type(X).__name__ == "Categorical":
        return Bare(X)
    if hasattr(X, "iloc"):  # pandas
        return _named(X.columns, (column for _, column in X.items())) if X.ndim == 2 else Bare(X)
    if hasattr(X, "collect_schema") and not hasattr(X, "get_columns"):  # A Polars LazyFrame.
        X = X.collect()
    if hasattr(X, "get_columns"):  # Polars
        return _named(X.columns, X.get_columns())
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        return Bare(X) if hasattr(X, "dtype") or hasattr(X, "null_count") else _arrow_table(X)
    if hasattr(X, "__array__"):
        masked = np.ma.is_masked(X)
        if masked and X.ndim == 1:
            return Bare(X)
        return _array(X.astype(np.float64).filled(np.nan) if masked else np.asarray(X))
    if isinstance(X, set | frozenset) or not hasattr(X, "__iter__"):
        raise InputError(f"X is {quote(X)}. Give a table, an array, or a list with one value per row.")
    return _sequence(list(X))


def common_length(columns: Mapping[str, Any]) -> int:
    first, rows = next(((name, len(column)) for name, column in columns.items()), ("", 0))
    for name, column in columns.items():
        if len(column) != rows:
            raise InputError(
                f"Column {quote(name)} has {len(column)} rows, but {quote(first)} has {rows}. "
                "Make them as long."
            )
    return rows


def is_one_row(X: Any, columns: Mapping[str, str | None]) -> bool:
    """Whether X maps names to single cells, rather than to whole columns."""
    if not isinstance(X, Mapping) or is_sparse(X):  # SciPy's DOK matrices are dicts.
        return False

    def is_cell(name: str, value: Any) -> bool:
        if isinstance(value, str | bytes | Mapping) or not hasattr(value, "__iter__"):
            return True
        if columns.get(name) == "list":
            return (
                isinstance(value, list | tuple | np.ndarray) and len(value) > 0 and isinstance(value[0], Real)
            )
        return hasattr(value, "as_bytes") or (columns.get(name) == "image" and getattr(value, "ndim", 0) == 2)

    read = [name for name in X if name in columns] or list(X)
    return bool(read) and all(is_cell(name, X[name]) for name in read)


def columns_of(rows: Sequence[Any], wanted: Collection[str] = (), others: bool = True) -> dict[str, Any]:
    """Rows of objects as columns. A key that means one of the `wanted` names comes under that name."""
    for at, row in enumerate(rows):
        if not isinstance(row, dict | Mapping):
            raise InputError(f"X, row {at} is {quote(row)}. Give an object with a key for each column.")
    keys = list(dict.fromkeys(key for row in rows for key in row))
    named, columns = _named(keys, keys), dict[str, Any]()
    if all(name in wanted for name in named):  # As in most requests, which must stay cheap.
        return {name: [row.get(key) for row in rows] for name, key in named.items()}
    names = Names(wanted)
    for name, key in named.items():
        column = found[0] if len(found := names.matches(name)) == 1 else name
        if column not in columns:
            columns[column] = [row.get(key) for row in rows] if others or column in wanted else None
        else:  # Of two spellings in one row, the exact one wins.
            pairs = zip(rows, columns[column], strict=True)
            columns[column] = [
                row.get(key, old) if name == column or old is None else old for row, old in pairs
            ]
    return columns


def is_mostly_absent(cells: Sequence[Any]) -> bool:
    """Whether most rows of objects lack a key. Of many rows, a thousand are looked at."""
    some = cells[:: len(cells) // 1000 + 1]
    return 2 * sum(cell is None for cell in some) > len(some)


def _named(names: Iterable[Any], values: Iterable[Any]) -> dict[str, Any]:
    held: dict[str, Any] = {}
    for name, column in zip(names, values, strict=True):
        if str(name) in held:
            raise InputError(f"X has two columns named {quote(name)}. Rename one.")
        held[str(name)] = column
    return held


def _arrow_table(X: Any) -> dict[str, Any] | Bare:
    import pyarrow as pa

    whole = pa.chunked_array(X) if hasattr(X, "__arrow_c_stream__") else pa.array(X)
    if not pa.types.is_struct(whole.type):
        return Bare(whole)
    return _named((field.name for field in whole.type), whole.flatten())


def _sequence(rows: Sequence[Any]) -> Batch | dict[str, Any] | Bare | Objects:
    first = rows[0] if rows else None
    if isinstance(first, Mapping) or (isinstance(rows, JsonRows) and dict in map(type, rows)):
        return Objects(rows)
    if not isinstance(first, list | tuple | np.ndarray) or getattr(first, "ndim", 1) > 1:
        return Bare(rows)
    if any(row is None for row in rows):  # Vectors, of which some are missing.
        return Bare(rows)
    for at, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(first):
            raise InputError(f"X, row {at} is not as long as row 0. Give rows, or images, of one size.")
    try:
        array = np.asarray(rows)
    except ValueError:  # Some cells are themselves lists.
        return {str(at): [row[at] for row in rows] for at in range(len(first))}
    is_numeric = array.dtype.kind in "biuf" and not _rounds_integers(array, rows)
    return _array(array if is_numeric else np.array(rows, object))


def _rounds_integers(array: Any, rows: Sequence[Any]) -> bool:
    """Whether NumPy has made floats of long identifiers, because they stand beside fractions."""
    if array.dtype.kind != "f" or array.ndim != 2:
        return False
    large = zip(*np.nonzero(np.abs(array) >= np.float64(2**53)), strict=True)
    return any(isinstance(rows[row][column], Integral) for row, column in large)


def _array(array: Any) -> Batch | dict[str, Any] | Bare:
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    # These two errors have the words that scikit-learn's checks look for.
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Give X's real and imaginary parts as separate columns.")
    if array.ndim == 2 and not array.shape[1]:
        raise InputError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required. Add one."
        )
    numeric = array.dtype.kind in "biuf"
    if array.ndim == 2:
        if numeric:
            return Batch(len(array), {}, array)
        return {str(at): column for at, column in enumerate(array.T)}
    if array.ndim == 1 or (array.ndim in (3, 4) and numeric and all(array.shape[1:])):
        return Bare(array)
    raise InputError(
        f"X has the shape {array.shape} and dtype {array.dtype}. Give rows x columns, or images as numbers "
        "of shape (n, height, width) or (n, height, width, channels)."
    )


def _sparse(matrix: Any) -> Batch:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not 0 < matrix.shape[1] <= limits.MATRIX_WIDTH:
        raise InputError(
            f"X is a sparse {matrix.dtype} matrix of shape {matrix.shape}. "
            f"Give rows x columns of real numbers, with at most {limits.MATRIX_WIDTH:,} columns."
        )
    rows = matrix.tocsr()
    # A new wrapper: SciPy's check may convert index arrays in place.
    rows = type(rows)((rows.data, rows.indices, rows.indptr), shape=rows.shape)
    try:
        rows.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"The sparse matrix X is malformed: {error}. Build it again.") from None
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return Batch(rows.shape[0], {}, rows)
