"""Texts, tables, matrices and images held in memory, as a `Batch`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError, listing, notify
from ..files.request import Notation, Request
from ..kernels._core import Strings
from .batch import Batch, is_sparse
from .cell_types import convert
from .columns import Conventions, Spec, cell_type, row_number
from .convert import is_category, to_column
from .holders import Bare, Objects, columns_of, common_length, is_mostly_absent, is_one_row, is_path, unpack
from .holders import JsonRows as JsonRows
from .names import Names, match, needed_columns, notice_absent_keys, notice_no_keys

_EVERYTHING = Request(others=True)
# A Series may be one row, with this many columns beside the model's. A longer one is always a column.
_MOST_UNREAD_COLUMNS = 500


def for_training(
    X: Any, request: Request = _EVERYTHING
) -> tuple[Batch, tuple[str, ...], dict[str, Notation]]:
    """X's columns but the ignored ones, which are never converted; the names of all; and their notations."""
    given, conventions = Names(request.columns), Conventions(one_writer=True)

    def spec(name: str) -> Spec:
        wanted = request.columns[found[0]] if len(found := given.matches(name)) == 1 else request.other_type
        size = request.image_shape[:2] if wanted == "image" else ()
        return Spec(name, wanted, size, notation=request.notation(name), conventions=conventions)

    held, mostly_absent = unpack([X] if is_one_row(X, {}) else X), set()
    if isinstance(held, Bare):
        held = _name_bare(held.cells, spec("image") if spec("image").wanted == "image" else spec("text"))
    if isinstance(held, Batch):
        return held, (), {}
    if isinstance(held, Objects):
        held = columns_of(held.rows)
        mostly_absent = {name for name, cells in held.items() if is_mostly_absent(cells)}
    if len(held) > limits.COLUMNS:
        raise InputError(
            f"X has over {limits.COLUMNS:,} named columns. Give it as an array or a sparse matrix."
        )
    ignored = set(Names(held).pick(request.ignore).values()) if request.ignore else ()
    batch = _table(held, [spec(name) for name in held if name not in ignored], request)
    styles = conventions.styles
    notations = {
        name: Notation(styles.get(name, ""), request.missing, name in mostly_absent) for name in batch.columns
    }
    return _with_index(batch, X), tuple(held), notations


def _name_bare(cells: Any, spec: Spec) -> Batch | dict[str, Any]:
    """Numbers and vectors are a matrix. Any other column is named for what it holds."""
    column = to_column(cells, spec)
    found = cell_type(column)
    if is_category(cells) and cell_type(to_column(cells, Spec("0", "number"))) == "number":
        return {"0": cells}
    if isinstance(column, Strings) or found in ("bytes", "image"):
        return {"image" if found == "image" else "text": column}
    if column.dtype.kind in "bM":
        return {"0": column}
    return Batch(len(column), {}, column if column.ndim == 2 else column[:, None])


def for_model(
    X: Any, request: Request, optional: Collection[str] = (), width: int = 0, inputs: Sequence[str] = ()
) -> Batch:
    """What a model reads: the request's columns, or a matrix of `width`.

    optional: further columns that X may lack, which then count as missing.
    inputs: the names of all the training table's columns, in the order in which an array has them.
    """
    columns = request.columns
    is_texts = isinstance(X, list) and len(columns) == 1 and "string" in columns.values()
    if is_texts and not request.notations and (texts := Strings.of(X)) is not None:
        return Batch(len(texts), dict.fromkeys(columns, texts))  # The commonest call, which must stay cheap.
    optional = {*optional, *request.optional} if request.optional else optional
    if is_path(X):
        return _from_file(X, replace(request, columns=columns or numbered_columns(width), optional=optional))
    folder, needed = None if isinstance(X, JsonRows) else "", needed_columns(columns, optional)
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
        held = columns_of(held.rows) if width else _pick_keys(held.rows, columns, needed)
    if width and len(held) == 1 < width and (vectors := _as_matrix(next(iter(held.values())), width)):
        return _with_index(vectors, X)
    held = _number_columns(held, width) if width else _pick_columns(held, columns, needed, inputs or columns)
    specs = [
        Spec(name, columns.get(name, "number"), request.shapes.get(name, ()), row_number, folder, notation)
        for name, notation in zip(held, map(request.notation, held), strict=True)
    ]
    return _with_index(_table(held, specs, request), X)


def numbered_columns(width: int) -> dict[str, str]:
    """The columns of a table that stands for a matrix."""
    return dict.fromkeys(map(str, range(width)), "number")


def _single_column(needed: list[str], width: int) -> InputError:
    if width:
        return InputError(
            f"X is a single column, but the model needs {width} columns. "
            "Reshape your data to rows x columns; if X is one row, give [X]."
        )
    return InputError(
        f"X is a single column, but the model needs the columns {listing(needed)}. Give a table of them."
    )


def _from_file(path: Any, request: Request) -> Batch:
    from .chunks import Chunks

    with Chunks([path], request) as chunks:
        batches = [chunk.batch for chunk in chunks]
    return Batch.join(batches or [Batch(0, dict.fromkeys(request.columns, np.empty(0)))])


def _as_rows(X: Any, columns: Mapping[str, str | None], width: int) -> Any:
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
    matrix: Any, columns: Mapping[str, str | None], needed: list[str], inputs: Sequence[str], width: int
) -> dict[str, Any]:
    """The columns of a matrix, under the names of the table that the model was trained on."""
    if len(needed) == 1 and columns[needed[0]] == "list" and not is_sparse(matrix):
        return {needed[0]: matrix}
    found = matrix.shape[1]
    names = inputs if found == len(inputs) else list(columns)
    if found != len(names):
        raise _wrong_width(found, width or len(inputs))
    whole = Batch(matrix.shape[0], {}, matrix)
    return {name: whole.column(str(at)) for at, name in enumerate(names) if name in columns}


def _wrong_width(found: int, expected: int) -> InputError:
    """The message starts as scikit-learn's checks require."""
    return InputError(
        f"X has {found} features, but NaiveBayes is expecting {expected} features as input. "
        f"Give the {expected} columns that it was trained on, with one row of X per example "
        "(for one image, X[None])."
    )


def _number_columns(held: dict[str, Any], width: int) -> dict[str, Any]:
    """A table stands for a matrix if its columns are numbered, or are just as many."""
    if len(held) > width and all(map(str.isdecimal, held)):  # Nothing says which column is the extra one.
        raise _wrong_width(len(held), width)
    if len(held) != width or all(name.isdecimal() and int(name) < width for name in held):
        return {key: held[name] for key, name in Names(held).pick(numbered_columns(width)).items()}
    notify("The model was trained on an array, so these named columns are taken in their order.")
    return {str(at): cells for at, cells in enumerate(held.values())}


def _pick_columns(
    held: dict[str, Any], columns: Collection[str], needed: Collection[str], inputs: Collection[str]
) -> dict[str, Any]:
    if all(name in held for name in columns):
        return {name: held[name] for name in columns}
    if list(held) == [str(at) for at in range(len(held))]:  # Rows as plain tuples.
        order = inputs if len(held) == len(inputs) else columns
        held = dict(zip(order, held.values(), strict=True)) if len(held) == len(order) else held
    picked = {key: held[name] for key, name in Names(held).pick(columns, {*columns} - {*needed}).items()}
    gaps = [None] * len(next(iter(picked.values())))
    return {name: picked.get(name, gaps) for name in columns}


def _pick_keys(rows: Sequence[Any], columns: Collection[str], needed: list[str]) -> dict[str, Any]:
    """The model's columns from rows of objects. A key that a row lacks is a missing cell."""
    if len(needed) == 1:  # Then a bare text can stand for its row.
        rows = [row if isinstance(row, Mapping) else {needed[0]: row} for row in rows]
    held = columns_of(rows, columns, others=False)
    if held.keys() != set(columns):
        notice_absent_keys(needed, held, len(rows))
    picked = {name: held.get(name) or [None] * len(rows) for name in columns}
    notice_no_keys(picked, row_number)
    return picked


def _table(held: Mapping[str, Any], specs: list[Spec], request: Request) -> Batch:
    columns = {spec.name: convert(held[spec.name], spec, request) for spec in specs}
    if not columns:
        raise InputError("There is no column to learn from. Give at least one beside the labels.")
    categories = frozenset(name for name in columns if is_category(held[name]))
    return Batch(common_length(columns), columns, categories=categories)
