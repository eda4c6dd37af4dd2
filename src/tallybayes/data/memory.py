"""Texts, tables, matrices and images held in memory, as a `Batch`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError, listing, notify, quote
from ..kernels._core import Strings
from .batch import Batch, is_sparse
from .columns import Column, to_column


def match(name: str, among: Iterable[str]) -> str | None:
    """The column that `name` means: itself, or the only one alike but for case and outer spaces."""
    if name in among:
        return name
    alike = [other for other in among if other.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def for_training(X: Any, dropped: Collection[str] = ()) -> tuple[Batch, tuple[str, ...]]:
    """All of X's columns but the `dropped`, which are never converted; and the names of all."""
    held = _unpack(X)
    if isinstance(held, Batch):
        return held, ()
    if not isinstance(held, dict):
        held = {"text" if isinstance(held, Strings) else "image" if held.ndim > 2 else "0": held}
    if len(held) > limits.COLUMNS:
        raise InputError(
            f"X has over {limits.COLUMNS:,} named columns. Give it as an array or a sparse matrix."
        )
    unwanted = {require_column(name, held, "features") for name in dropped}
    return _table({name: values for name, values in held.items() if name not in unwanted}), tuple(held)


def for_model(X: Any, columns: Collection[str], width: int, inputs: Sequence[str] = ()) -> Batch:
    """The columns that a model reads: `columns` by name, or a matrix of `width`.

    `inputs` are the names of all the training table's columns, by which an array is read.
    """
    if type(X) is list and len(columns) == 1 and (texts := Strings.of(X)) is not None:
        return Batch(len(texts), dict.fromkeys(columns, texts))
    held = _unpack(X)
    if isinstance(held, Batch):
        found = held.matrix.shape[1]
        if found == width or not held.rows:
            return held
        names = inputs if found == len(inputs) else list(columns)
        if found != len(names):
            raise InputError(
                f"X has {found} columns, but the model was trained on {width or len(inputs)}. "
                "Give the same columns, with one row of X per example (for one image, X[None])."
            )
        return Batch(
            held.rows, {name: held.column(str(at)) for at, name in enumerate(names) if name in columns}
        )
    if not isinstance(held, dict):
        if len(held) and len(columns) != 1 and width != 1:
            needed = f"the columns {listing(columns)}" if columns else f"{width} columns"
            raise InputError(
                f"X is a single column, but the model needs {needed}. Give a table that has them."
            )
        return Batch(len(held), dict.fromkeys(columns or ["0"], held))
    if width:
        # A table stands for a matrix if its columns are numbered, or are just as many.
        numbered = len(held) != width or all(name.isdecimal() and int(name) < width for name in held)
        if not numbered:
            notify("The model was trained on an array, so these named columns are taken in their order.")
        found_names = (
            (require_column(str(at), held, "the model") for at in range(width)) if numbered else held
        )
        return _table({str(at): held[name] for at, name in enumerate(found_names)})
    if list(held) == [str(at) for at in range(len(inputs))] and not set(inputs) & set(held):
        held = dict(zip(inputs, held.values(), strict=True))  # Rows as plain tuples.
    return _table({name: held[require_column(name, held, "the model")] for name in columns})


def require_column(name: str, among: Collection[str], asker: str) -> str:
    found = match(name, among)
    if found is None:
        raise InputError(
            f"The data has no column {quote(name)}, which {asker} names. Its columns are {listing(among)}. "
            "Add or rename one."
        )
    return found


def _table(held: Mapping[str, Any]) -> Batch:
    columns = {name: to_column(values, f"Column {quote(name)}") for name, values in held.items()}
    if not columns:
        raise InputError("X has no columns left to use. Give at least one.")
    first, rows = next((name, len(column)) for name, column in columns.items())
    for name, column in columns.items():
        if len(column) != rows:
            raise InputError(
                f"Column {quote(name)} has {len(column)} rows, but {quote(first)} has {rows}. "
                "Make them as long."
            )
    return Batch(rows, columns)


def _named(names: Iterable[Any], values: Iterable[Any]) -> dict[str, Any]:
    held: dict[str, Any] = {}
    for name, column in zip(names, values, strict=True):
        if str(name) in held:
            raise InputError(f"X has two columns named {quote(name)}. Rename one.")
        held[str(name)] = column
    return held


def _unpack(X: Any) -> Batch | dict[str, Any] | Column:
    """A matrix, named columns that are not yet converted, or a bare column."""
    if isinstance(X, str | bytes):
        raise InputError(
            f"X is the single string {quote(X)}. Give a list of texts, or use tallybayes.train for a file."
        )
    if is_sparse(X):
        return _sparse(X)
    if isinstance(X, Mapping):
        return _named(X, X.values())
    if hasattr(X, "iloc") and X.ndim == 2:
        return _named(X.columns, (column for _, column in X.items()))
    if hasattr(X, "get_columns"):  # Polars
        return _named(X.columns, X.get_columns())
    if hasattr(X, "schema") and hasattr(X, "__arrow_c_stream__"):
        import pyarrow as pa

        table = pa.table(X)
        return _named(table.column_names, table.columns)
    is_column = hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__")
    if hasattr(X, "__array__") and not is_column:
        return _array(
            X.astype(np.float64).filled(np.nan) if np.ma.is_masked(X) and X.ndim > 1 else np.asarray(X)
        )
    if not is_column and hasattr(X, "__iter__") and not isinstance(X, set | frozenset):
        X = X if isinstance(X, list | tuple) else list(X)
        if X and isinstance(X[0], Mapping | list | tuple | np.ndarray):
            return _rows(X)
    return _bare(to_column(X, "X"))


def _bare(column: Column) -> Batch | Column:
    if isinstance(column, Strings) or column.dtype.kind in "bM":
        return column
    return Batch(len(column), {}, column[:, None])


def _rows(rows: Sequence[Any]) -> Batch | dict[str, Any] | Column:
    if all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return _named(names, ([row.get(name) for row in rows] for name in names))
    for at, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(rows[0]):
            raise InputError(f"X, row {at} is not as long as row 0. Give rows, or images, of one size.")
    try:
        array = np.asarray(rows)
    except ValueError:
        raise InputError("The rows of X differ in shape. Give rows, or images, of one size.") from None
    return _array(array if array.dtype.kind in "biuf" else np.array(rows, object))


def _array(array: Any) -> Batch | dict[str, Any] | Column:
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    numeric = array.dtype.kind in "biuf"
    if array.ndim == 1:
        return _bare(to_column(array, "X"))
    if array.ndim == 2 and array.shape[1]:
        return (
            Batch(len(array), {}, array)
            if numeric
            else {str(at): column for at, column in enumerate(array.T)}
        )
    if array.ndim in (3, 4) and numeric and all(array.shape[1:]):
        return array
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
