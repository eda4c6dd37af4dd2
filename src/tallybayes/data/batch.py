"""A batch of rows: what every feature counts and scores, wherever the rows came from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from .. import limits
from ..errors import InputError
from ..kernels import Array
from ..kernels._core import Strings
from . import vectors
from .cell_types import DATE, NUMBER
from .columns import (
    LARGEST_NUMBER,
    Column,
    Place,
    Spec,
    as_strings,
    cell_type,
    join,
    oversized_row,
    row_number,
    size_in_bytes,
    strings,
)
from .convert import to_column

Value = TypeVar("Value")

_WORK_PER_PIECE = 1 << 19  # In bytes of text, or stored numbers: a few milliseconds' worth.
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
DATE_PARTS = {
    "weekday": _WEEKDAYS.split(),
    "month": _MONTHS.split(),
    "hour": [f"{hour:02}:00" for hour in range(24)],
}
_NOT_SCALARS = {
    "image": "this is an image. Give it the kind Image(), or give one value per row.",
    "list": "this is a list of numbers. Give it the kind Vector(), or give one value per row.",
    "bytes": "these are bytes. Give them the kind Mail(), or decode them to str.",
}


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def floats(values: Array) -> Array:
    """The array as the dense kernels take it: itself, if it is already so."""
    wanted = np.float32 if values.dtype == np.float32 else np.float64
    values = np.require(values, wanted, ["C", "A"])
    # Where a long double is a double, as on Windows, NumPy converts nothing, but Cython tells them apart.
    return values if values.dtype.type is wanted else values.view(wanted)


def stored(matrix: Any) -> tuple[Array, Array, Array]:
    """A CSR matrix as the sparse kernels take it: the rows' starts, the columns and the values."""
    starts = np.ascontiguousarray(matrix.indptr)
    return (
        starts,
        np.ascontiguousarray(matrix.indices, starts.dtype),
        np.require(matrix.data, np.float64, ["C", "A"]),
    )


class _Places:
    """Rows' places, written out so that they keep nothing alive of the batches that the rows came from."""

    def __init__(self, texts: Array) -> None:
        self.texts = texts

    def __call__(self, row: int) -> str:
        return self.texts[row]

    @staticmethod
    def of(batch: Batch) -> Array:
        if isinstance(batch.place, _Places):
            return batch.place.texts
        return np.array([batch.place(row) for row in range(batch.rows)], object)


class Batch:
    """Named columns, or one matrix (dense or CSR) whose columns are named "0", "1" and so on.

    `place` says where a row came from, for messages. A feature asks for a column in the form that it
    counts (`strings`, `numbers`, `vectors`, `messages`), and a cell that cannot have that form is an error.
    `categories` are the columns that the user's table declares to be categories.
    """

    __slots__ = ("_cache", "categories", "columns", "index", "matrix", "place", "rows")

    def __init__(
        self,
        rows: int,
        columns: dict[str, Column],
        matrix: Any = None,
        place: Place = row_number,
        categories: frozenset[str] = frozenset(),
    ) -> None:
        self.categories = categories
        self.rows, self.columns, self.matrix, self.place = rows, columns, matrix, place
        self.index: Any = None  # Of the pandas object that held the rows, to check their labels' order.
        self._cache: dict[Hashable, Any] = {}
        for name, column in columns.items():
            if (row := oversized_row(column)) is not None:
                raise self.error(
                    row, name, f"the cell is over {limits.CELL_BYTES >> 20} MB. Shorten or split it."
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self.rows, self.columns, self.matrix)

    def __getitem__(self, rows: slice | Array) -> Batch:
        chosen: Any = range(self.rows)[rows] if isinstance(rows, slice) else rows
        if isinstance(chosen, range):
            if chosen.step != 1:  # A slice of `Strings` has no step.
                return self[np.array(chosen, np.intp)]
            if len(chosen) == self.rows:
                return self
        elif chosen.dtype.kind == "b":
            return self[np.flatnonzero(chosen)]
        place = self.place
        return Batch(
            len(chosen),
            {name: column[rows] for name, column in self.columns.items()},
            None if self.matrix is None else self.matrix[rows],
            _Places(place.texts[rows]) if isinstance(place, _Places) else lambda row: place(int(chosen[row])),
            self.categories,
        )

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        """The rows of all, in memory of their own."""
        batches = [batch for batch in batches if batch.rows] or batches[:1]
        matrix = batches[0].matrix
        if is_sparse(matrix):
            from scipy.sparse import vstack

            matrix = vstack([batch.matrix for batch in batches], "csr")
        elif matrix is not None:
            matrix = np.concatenate([batch.matrix for batch in batches])
        columns = {
            name: join([batch.columns[name] for batch in batches], name) for name in batches[0].columns
        }
        places = np.concatenate([_Places.of(batch) for batch in batches])
        return Batch(len(places), columns, matrix, _Places(places), batches[0].categories)

    @property
    def nbytes(self) -> int:
        """About how much memory the named columns take. A string has 24 bytes beside its characters."""
        string_columns = sum(isinstance(column, Strings) for column in self.columns.values())
        return sum(map(size_in_bytes, self.columns.values())) + 24 * string_columns * self.rows

    def cuts(self, most_rows: int | None = None) -> Iterator[slice]:
        """Slices of equal size: just enough of them for threads to share, and for Ctrl-C to act soon."""
        if is_sparse(self.matrix):  # Each piece also pays for the whole width.
            pieces = self.matrix.nnz / max(_WORK_PER_PIECE, self.matrix.shape[1])
        elif self.matrix is not None:  # Dense numbers are several times quicker, given enough rows.
            pieces = min(self.matrix.size / (4 * _WORK_PER_PIECE), self.rows / 256)
        else:  # Each piece pays a Python call for each column, so wider tables get larger pieces.
            sizes = [size_in_bytes(column) + 16 * self.rows for column in self.columns.values()]
            pieces = sum(sizes) / (min(len(sizes), 64) * _WORK_PER_PIECE)
        step = max(1, -(-self.rows // (int(pieces) + 1)))
        step = min(step, most_rows or step)
        return (slice(start, start + step) for start in range(0, self.rows, step))

    def error(self, row: int, name: str, problem: str) -> InputError:
        return Spec(name, place=self.place).error(row, problem)

    def cached(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def column(self, name: str) -> Column:
        if self.matrix is None:
            return self.columns[name]
        if is_sparse(self.matrix):
            return self.cached("by column", self.matrix.tocsc)[:, [int(name)]].toarray()[:, 0]
        return self.matrix[:, int(name)]

    def strings(self, name: str, view: str = "") -> Strings:
        """A column as text or categories. `view` is one of DATE_PARTS."""
        if not view and isinstance(column := self.columns.get(name), Strings):
            return column
        return self.cached(("strings", name, view), lambda: self._strings(name, view))

    def hashes(self, name: str, view: str = "", exact: bool = False) -> Array:
        """A hash of each category, or 0 if it is missing. Only `exact` heeds case and outer spaces."""
        return self.cached(("hashes", name, view, exact), lambda: self.strings(name, view).hashes(exact))

    def _strings(self, name: str, view: str) -> Strings:
        if not view:
            return as_strings(self._scalars(name))
        moments = self.dates(name)
        # Counted from the start of 1970, which was a Thursday: day 3 of its week.
        unit, shift = {"weekday": ("D", 3), "month": ("M", 0), "hour": ("h", 0)}[view]
        names = strings([*DATE_PARTS[view], None])
        codes = (moments.astype(f"M8[{unit}]").view(np.int64) + shift) % (len(names) - 1)
        return names[np.where(np.isnat(moments), len(names) - 1, codes)]

    def numbers(self, name: str, view: str = "") -> Array:
        """A column as finite float64, with NaN for missing. The view "time" is days since 1970.

        Several features may share the array, so it must not be changed.
        """
        return self.cached(("numbers", name, view), lambda: self._numbers(name, view))

    def _numbers(self, name: str, view: str) -> Array:
        if view:
            return (self.dates(name) - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        column = self._scalars(name)
        if isinstance(column, Strings):
            column = np.asarray(NUMBER.convert(column, Spec(name, "number", place=self.place)))
        if column.dtype.kind == "M":
            raise self.error(
                0, name, "this is a date, where a number is needed. Convert it, or let its kind be inferred."
            )
        values = column.astype(np.float64)
        if column.dtype.kind == "f":
            self.refuse_infinite(values[:, None], (name,))
        return values

    def vectors(self, name: str | None, width: int = 0) -> Array:
        """A column of lists, or with no name the matrix, as contiguous floats: rows x width.

        A missing vector is a row of NaN, and all other numbers are finite.
        """
        return self.cached(("vectors", name, width), lambda: self._vectors(name, width))

    def _vectors(self, name: str | None, width: int) -> Array:
        spec = Spec(name or "X", "list", (width,) if width else (), self.place)
        if name is None:
            if is_sparse(self.matrix):
                raise InputError("A sparse matrix cannot be read as vectors. Give X.toarray().")
            return vectors.checked(self.block(()), spec)
        column = self.column(name)
        if isinstance(column, Strings) or column.ndim != 2:
            return np.asarray(to_column(column.tolist(), spec))
        # Its numbers were checked when the column was made.
        return (
            np.ascontiguousarray(column) if width in (0, column.shape[1]) else vectors.checked(column, spec)
        )

    def messages(self, name: str) -> list[bytes | None]:
        """A column of raw messages. Strings are taken as UTF-8."""
        column = self.column(name)
        if cell_type(column) != "bytes":
            column = to_column(column.tolist(), Spec(name, "bytes", place=self.place))
        cells: list[Any] = column.tolist()
        return cells

    def block(self, names: Sequence[str], view: str = "") -> Any:
        """Several columns (with no names, all) as a contiguous float array or a CSR matrix."""
        if self.matrix is None:
            return np.stack([self.numbers(name, view) for name in names or self.columns], axis=1)
        matrix = self.matrix[:, [int(name) for name in names]] if names else self.matrix
        return matrix if is_sparse(matrix) else floats(matrix)

    def refuse(self, values: Any, names: Sequence[str], test: Callable[[Array], Array], problem: str) -> None:
        """Raise at the first value of a block that `test` is true of."""
        wrong = test(values.data if is_sparse(values) else values)
        if not wrong.any():
            return
        at = int(wrong.argmax())
        if is_sparse(values):
            row, column = int(np.searchsorted(values.indptr, at, "right")) - 1, int(values.indices[at])
        else:
            row, column = divmod(at, values.shape[1])
        name = names[column] if names else str(column)
        raise self.error(row, name, f"the value {values[row, column]:g} {problem}")

    def refuse_infinite(self, values: Any, names: Sequence[str]) -> None:
        problem = "is infinite or too large. Replace it with a number, or leave it missing."
        self.refuse(values, names, lambda x: np.abs(x) > np.float64(LARGEST_NUMBER), problem)

    def _scalars(self, name: str) -> Column:
        column = self.column(name)
        if not isinstance(column, Strings) and (problem := _NOT_SCALARS.get(cell_type(column))):
            raise self.error(0, name, problem)
        return column

    def dates(self, name: str) -> Array:
        spec = Spec(name, "date", place=self.place)
        return self.cached(("dates", name), lambda: np.asarray(DATE.convert(self._scalars(name), spec)))
