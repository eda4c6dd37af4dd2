"""Texts, tables, matrices and images held in memory, as a `Batch`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError, listing, notify
from ..kernels._core import Strings
from .batch import Batch, is_sparse
from .columns import Legacy, Spec, cell_type
from .convert import is_category, to_column
from .holders import Bare, Objects, columns_of, common_length, is_one_row, is_path, keys_of, unpack
from .holders import JsonRows as JsonRows
from .names import Names, match, needed_columns, notice_absent_keys, notice_no_keys, require_column

Shapes = Mapping[str, tuple[int, ...]]

# A longer Series is a column, even if its index happens to hold the name of one.
_MOST_UNREAD_COLUMNS = 500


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

    held = unpack([X] if is_one_row(X, {}) else X)
    if isinstance(held, Bare):
        held = _name_bare(held.cells, spec)
    if isinstance(held, Batch):
        return held, ()
    if isinstance(held, Objects):
        held = columns_of(held.rows)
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
    if is_category(cells) and cell_type(to_column(cells, Spec("0", "number"))) == "number":
        return {"0": cells}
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

    needed = needed_columns(columns, optional)
    X = _as_rows(X, columns, width)
    held = unpack(X)
    if isinstance(held, Batch):
        if held.matrix.shape[1] == width or not held.rows:
            return _with_index(held, X)
        held = _name_matrix(held.matrix, columns, needed, inputs or list(columns), width)
    elif isinstance(held, Bare):
        if width > 1 and (vectors := _as_matrix(held.cells, width)):
            return _with_index(vectors, X)
        if len(held.cells) and len(needed) != 1 and width != 1:
            raise _single_column(needed, width)
        held = dict.fromkeys(needed or ["0"], held.cells)
    elif isinstance(held, Objects):
        held = columns_of(held.rows) if width else _pick_keys(held.rows, list(columns), needed)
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
    if is_one_row(X, columns):
        return [X]
    if hasattr(X, "iloc") and X.ndim == 1:  # Perhaps frame.iloc[0].
        if 1 < width == len(X) and isinstance(X.iloc[0], Real):
            return [X.to_dict()]
        could_be_names = X.index.dtype.kind == "O" and len(X) <= len(columns) + _MOST_UNREAD_COLUMNS
        if could_be_names and any(match(name, list(map(str, X.index))) for name in columns):
            return [X.to_dict()]
    return [X] if hasattr(X, "getbands") or hasattr(X, "as_bytes") else X  # An image, or a message.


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
        expected = width or len(inputs)  # The message starts as scikit-learn's checks require.
        raise InputError(
            f"X has {found} features, but NaiveBayes is expecting {expected} features as input. "
            f"Give the {expected} columns that it was trained on, with one row of X per example "
            "(for one image, X[None])."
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
    keys = keys_of(rows)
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


def _table(held: Mapping[str, Any], spec: Callable[[str], Spec]) -> Batch:
    columns = {name: to_column(cells, spec(name)) for name, cells in held.items()}
    if not columns:
        raise InputError("There is no column to learn from. Give at least one beside the labels.")
    categories = frozenset(name for name, cells in held.items() if is_category(cells))
    return Batch(common_length(columns), columns, categories=categories)
