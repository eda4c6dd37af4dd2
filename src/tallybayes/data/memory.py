"""Texts, tables, matrices and images held in memory, as a `Batch`."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Real
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..errors import InputError, listing, notify, quote
from ..kernels._core import Strings
from .batch import Batch, is_sparse
from .columns import Legacy, Spec, cell_type
from .convert import is_category, to_column
from .names import Names, notice_absent_keys, notice_no_keys
from .names import match as match
from .names import require_column as require_column

Shapes = Mapping[str, tuple[int, ...]]

# A longer Series is a column, even if its index happens to hold the name of one.
_MOST_UNREAD_COLUMNS = 500


class JsonRows(list[Any]):
    """Rows that somebody else sent. A string among them is never opened as the path of an image."""


class _Bare(NamedTuple):
    """One column without a name, not yet converted."""

    cells: Any


class _Objects(NamedTuple):
    """Rows that each map names to cells, and may leave some out."""

    rows: Sequence[Any]


def is_path(X: Any) -> bool:
    """Whether X, given in place of rows, names a file or folder of them."""
    return isinstance(X, os.PathLike) or (isinstance(X, str) and os.path.exists(X))


def for_training(
    X: Any,
    dropped: Collection[str] = (),
    wanted: Callable[[str], str | None] = lambda column: None,
    image_size: tuple[int, ...] = (),
) -> tuple[Batch, tuple[str, ...]]:
    """All of X's columns but the `dropped`, which are never converted; and the names of all.

    `wanted` gives the cell type that a column's kind reads, where the user has given it a kind.
    `image_size` is the (height, width) that image files are brought to, if the user has chosen one.
    """

    def spec(name: str) -> Spec:
        cells = wanted(name)
        return Spec(name, cells, image_size if cells == "image" else ())

    held = unpack([X] if _is_one_row(X, {}) else X)
    if isinstance(held, _Bare):
        held = _name_bare(held.cells, spec)
    if isinstance(held, Batch):
        return held, ()
    if isinstance(held, _Objects):
        held = _columns_of(held.rows)
    if len(held) > limits.COLUMNS:
        raise InputError(
            f"X has over {limits.COLUMNS:,} named columns. Give it as an array or a sparse matrix."
        )
    unwanted = {require_column(name, held, "features") for name in dropped}
    batch = _table({name: cells for name, cells in held.items() if name not in unwanted}, spec)
    return _with_index(batch, X), tuple(held)


def _name_bare(cells: Any, spec: Callable[[str], Spec]) -> Batch | dict[str, Any]:
    """Numbers and vectors are a matrix. Any other column is named for what it holds."""
    column = to_column(cells, spec("image") if spec("image").wanted == "image" else spec("text"))
    found = cell_type(column)
    if isinstance(column, Strings) or found in ("bytes", "image"):
        return {"image" if found == "image" else "text": column}
    if column.dtype.kind in "bM":
        return {"0": column}
    return Batch(len(column), {}, column if column.ndim == 2 else column[:, None])


def for_model(
    X: Any,
    columns: Mapping[str, str],
    width: int,
    inputs: Sequence[str] = (),
    *,
    shapes: Shapes = MappingProxyType({}),
    optional: Collection[str] = (),
    legacy: Legacy = "",
) -> Batch:
    """What a model reads: `columns`, by name and each with its cell type, or a matrix of `width`.

    inputs: the names of all the training table's columns, in the order in which an array has them.
    shapes: of one cell, for the columns of images and vectors.
    optional: the columns that X may lack, which then count as missing.
    """
    is_texts = isinstance(X, list) and len(columns) == 1 and "string" in columns.values()
    if is_texts and (texts := Strings.of(X)) is not None:  # The commonest call, which must stay cheap.
        return Batch(len(texts), dict.fromkeys(columns, texts))
    if is_path(X):
        return _from_file(X, columns, width, shapes=shapes, optional=optional, legacy=legacy)
    folder = None if isinstance(X, JsonRows) else ""

    def spec(name: str) -> Spec:
        return Spec(name, columns.get(name, "number"), shapes.get(name, ()), legacy=legacy, folder=folder)

    needed = [name for name in columns if name not in optional] or list(columns)
    X = _as_rows(X, columns, width)
    held = unpack(X)
    if isinstance(held, Batch):
        if held.matrix.shape[1] == width or not held.rows:
            return _with_index(held, X)
        held = _name_matrix(held.matrix, columns, needed, inputs or list(columns), width)
    elif isinstance(held, _Bare):
        if width > 1 and (vectors := _as_matrix(held.cells, width)):
            return _with_index(vectors, X)
        if len(held.cells) and len(needed) != 1 and width != 1:
            raise _single_column(needed, width)
        held = dict.fromkeys(needed or ["0"], held.cells)
    elif isinstance(held, _Objects):
        held = _columns_of(held.rows) if width else _pick_keys(held.rows, list(columns), needed)
    if width:
        if len(held) == 1 < width and (vectors := _as_matrix(next(iter(held.values())), width)):
            return _with_index(vectors, X)
        return _with_index(_table(_number_columns(held, width), spec), X)
    return _with_index(_table(_pick_columns(held, columns, needed, inputs or list(columns)), spec), X)


def _single_column(needed: list[str], width: int) -> InputError:
    if width:
        return InputError(
            f"X is a single column, but the model needs {width} columns. "
            "Reshape your data to rows x columns; if X is one row, give [X]."
        )
    return InputError(
        f"X is a single column, but the model needs the columns {listing(needed)}. Give a table of them."
    )


def _from_file(path: Any, columns: Mapping[str, Any], width: int, **options: Any) -> Batch:
    from .files import Files

    columns = columns or dict.fromkeys(map(str, range(width)), "number")
    with Files([path], columns=columns, **options) as files:
        batches = [Batch(chunk.rows, chunk.columns, None, chunk.place) for chunk in files]
    return Batch.join(batches or [Batch(0, dict.fromkeys(columns, np.empty(0)))])


def _as_rows(X: Any, columns: Mapping[str, str], width: int) -> Any:
    """X, or if it is just one row a list of that row."""
    if _is_one_row(X, columns):
        return [X]
    if hasattr(X, "iloc") and X.ndim == 1:  # Perhaps frame.iloc[0].
        if 1 < width == len(X) and isinstance(X.iloc[0], Real):
            return [X.to_dict()]
        could_be_names = X.index.dtype.kind == "O" and len(X) <= len(columns) + _MOST_UNREAD_COLUMNS
        if could_be_names and any(match(name, list(map(str, X.index))) for name in columns):
            return [X.to_dict()]
    return [X] if hasattr(X, "getbands") or hasattr(X, "as_bytes") else X  # An image, or a message.


def _is_one_row(X: Any, columns: Mapping[str, str]) -> bool:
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


def _with_index(batch: Batch, X: Any) -> Batch:
    if hasattr(X, "iloc"):
        batch.index = X.index
    return batch


def _as_matrix(cells: Any, width: int) -> Batch | None:
    """A column of vectors stands for the matrix that has them as its rows."""
    if cell_type(to_column(cells[:100], Spec("X"))) != "list":
        return None
    return Batch(len(cells), {}, to_column(cells, Spec("X", "list", (width,))))


def _name_matrix(
    matrix: Any, columns: Mapping[str, str], needed: list[str], inputs: Sequence[str], width: int
) -> dict[str, Any]:
    """The columns of a matrix, under the names of the table that the model was trained on."""
    if len(needed) == 1 and columns[needed[0]] == "list" and not is_sparse(matrix):
        return {needed[0]: matrix}
    found = matrix.shape[1]
    names = inputs if found == len(inputs) else list(columns)
    if found != len(names):
        raise InputError(
            f"X has {found} columns, but the model was trained on {width or len(inputs)}. "
            "Give the same columns, with one row of X per example (for one image, X[None])."
        )
    whole = Batch(matrix.shape[0], {}, matrix)
    return {name: whole.column(str(at)) for at, name in enumerate(names) if name in columns}


def _number_columns(held: dict[str, Any], width: int) -> dict[str, Any]:
    """A table stands for a matrix if its columns are numbered, or are just as many."""
    if len(held) != width or all(name.isdecimal() and int(name) < width for name in held):
        return {str(at): held[require_column(str(at), held, "the model")] for at in range(width)}
    notify("The model was trained on an array, so these named columns are taken in their order.")
    return {str(at): cells for at, cells in enumerate(held.values())}


def _pick_columns(
    held: dict[str, Any], columns: Collection[str], needed: Collection[str], inputs: Sequence[str]
) -> dict[str, Any]:
    if all(name in held for name in columns):
        return {name: held[name] for name in columns}
    if list(held) == [str(at) for at in range(len(held))]:  # Rows as plain tuples.
        order = inputs if len(held) == len(inputs) else columns
        held = dict(zip(order, held.values(), strict=True)) if len(held) == len(order) else held
    names, required = Names(held), set(needed)
    picked = {}
    for name in columns:
        if len(found := names.matches(name)) == 1:
            picked[name] = held[found[0]]
        elif found or name in required:
            require_column(name, held, "the model")
    gaps = [None] * len(next(iter(picked.values())))
    return {name: picked.get(name, gaps) for name in columns}


def _pick_keys(rows: Sequence[Any], columns: list[str], needed: list[str]) -> dict[str, Any]:
    """The model's columns from rows of objects. A key that a row lacks is a missing cell."""
    if len(needed) == 1:  # Then a bare text can stand for its row.
        rows = [row if isinstance(row, Mapping) else {needed[0]: row} for row in rows]
    keys = _keys(rows)
    if keys.keys() != set(columns):
        notice_absent_keys(needed, keys, len(rows))
    if not keys.keys() <= set(columns) or any(type(key) is not str for key in keys.values()):
        names = Names(columns)
        renamed = {key: found[0] for name, key in keys.items() if len(found := names.matches(name)) == 1}
        # Of two spellings in one row, the exact one is applied last, and so wins.
        order = sorted(renamed, key=lambda key: key == renamed[key])
        rows = [{renamed[key]: row[key] for key in order if key in row} for row in rows]
    if not all(rows):
        notice_no_keys(f"row {rows.index({})}", columns)
    return {name: [row.get(name) for row in rows] for name in columns}


def _keys(rows: Sequence[Any]) -> dict[str, Any]:
    """Every key that some row has, under its name as a column."""
    for at, row in enumerate(rows):
        if not isinstance(row, dict | Mapping):
            raise InputError(f"X, row {at} is {quote(row)}. Give an object with a key for each column.")
    keys = list(dict.fromkeys(key for row in rows for key in row))
    return _named(keys, keys)


def _columns_of(rows: Sequence[Any]) -> dict[str, Any]:
    """Rows of objects as columns."""
    return {name: [row.get(key) for row in rows] for name, key in _keys(rows).items()}


def _table(held: Mapping[str, Any], spec: Callable[[str], Spec]) -> Batch:
    columns = {name: to_column(cells, spec(name)) for name, cells in held.items()}
    if not columns:
        raise InputError("There is no column to learn from. Give at least one beside the labels.")
    categories = frozenset(name for name, cells in held.items() if is_category(cells))
    return Batch(common_length(columns), columns, categories=categories)


def common_length(columns: Mapping[str, Any]) -> int:
    first, rows = next(((name, len(column)) for name, column in columns.items()), ("", 0))
    for name, column in columns.items():
        if len(column) != rows:
            raise InputError(
                f"Column {quote(name)} has {len(column)} rows, but {quote(first)} has {rows}. "
                "Make them as long."
            )
    return rows


def named_columns(table: Any) -> dict[str, Any]:
    """The columns of a table that must name them, not yet converted."""
    held = unpack([table] if _is_one_row(table, {}) else table)
    if isinstance(held, Batch | _Bare):
        raise InputError(
            "The data has no named columns. Give paths, or a table with the labels in one column; "
            "or give rows and labels apart to NaiveBayes().fit(X, y)."
        )
    return _columns_of(held.rows) if isinstance(held, _Objects) else held


def _named(names: Iterable[Any], values: Iterable[Any]) -> dict[str, Any]:
    held: dict[str, Any] = {}
    for name, column in zip(names, values, strict=True):
        if str(name) in held:
            raise InputError(f"X has two columns named {quote(name)}. Rename one.")
        held[str(name)] = column
    return held


def unpack(X: Any) -> Batch | dict[str, Any] | _Bare | _Objects:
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
    if hasattr(X, "iloc"):  # pandas
        return _named(X.columns, (column for _, column in X.items())) if X.ndim == 2 else _Bare(X)
    if hasattr(X, "collect_schema") and not hasattr(X, "get_columns"):  # A Polars LazyFrame.
        X = X.collect()
    if hasattr(X, "get_columns"):  # Polars
        return _named(X.columns, X.get_columns())
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        return _Bare(X) if hasattr(X, "dtype") or hasattr(X, "null_count") else _arrow_table(X)
    if hasattr(X, "__array__"):
        masked = np.ma.is_masked(X)
        if masked and X.ndim == 1:
            return _Bare(X)
        return _array(X.astype(np.float64).filled(np.nan) if masked else np.asarray(X))
    if isinstance(X, set | frozenset) or not hasattr(X, "__iter__"):
        raise InputError(f"X is {quote(X)}. Give a table, an array, or a list with one value per row.")
    return _sequence(list(X))


def _arrow_table(X: Any) -> dict[str, Any] | _Bare:
    import pyarrow as pa

    whole = pa.chunked_array(X) if hasattr(X, "__arrow_c_stream__") else pa.array(X)
    if not pa.types.is_struct(whole.type):
        return _Bare(whole)
    return _named((field.name for field in whole.type), whole.flatten())


def _sequence(rows: Sequence[Any]) -> Batch | dict[str, Any] | _Bare | _Objects:
    first = rows[0] if rows else None
    if isinstance(first, Mapping) or (isinstance(rows, JsonRows) and dict in map(type, rows)):
        return _Objects(rows)
    if not isinstance(first, list | tuple | np.ndarray) or getattr(first, "ndim", 1) > 1:
        return _Bare(rows)
    if any(row is None for row in rows):  # Vectors, of which some are missing.
        return _Bare(rows)
    for at, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(first):
            raise InputError(f"X, row {at} is not as long as row 0. Give rows, or images, of one size.")
    try:
        array = np.asarray(rows)
    except ValueError:  # Some cells are themselves lists.
        return {str(at): [row[at] for row in rows] for at in range(len(first))}
    return _array(array if array.dtype.kind in "biuf" else np.array(rows, object))


def _array(array: Any) -> Batch | dict[str, Any] | _Bare:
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
        return _Bare(array)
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
