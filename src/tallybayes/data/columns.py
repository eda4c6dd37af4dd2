"""A column as the features read it, whatever it was made from.

| Cell type | Held as                                       | A missing cell |
| string    | `Strings`                                     | None           |
| number    | an array of numbers or booleans               | NaN            |
| date      | an array of datetime64[us], in UTC            | NaT            |
| list      | a float array, rows x width                   | a row of NaN   |
| bytes     | an array of `bytes` objects                   | None           |
| image     | an array, rows x height x width (x channels)  | NaN pixels     |
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from .. import limits
from ..errors import InputError, quote
from ..files.request import Notation
from ..kernels import Array
from ..kernels._core import Strings

if TYPE_CHECKING:
    from ..files.reader import Reader

Column: TypeAlias = Strings | Array
Place: TypeAlias = Callable[[int], str]  # A row's index -> "tickets.csv, row 1042".

# Squares of larger numbers, summed over many rows, would overflow.
LARGEST_NUMBER = 1e140


def row_number(row: int) -> str:
    return f"row {row}"


class ErrorWithRemedy(InputError):
    """A finding and a remedy, apart, since the remedy names an option that applies only to data files."""

    def __str__(self) -> str:
        return " ".join(self.args)


@dataclass
class Conventions:
    """What one file or table has shown of how it writes numbers and dates, which a block alone may not."""

    one_writer: bool = False  # Whether one value's style settles that of its whole column.
    reader: Reader | None = None
    styles: dict[str, str] = field(default_factory=dict)  # By column: see `Notation.style`.
    numeric: Mapping[str, str] = field(default_factory=dict)  # Its columns of numbers, and training's styles.
    block: Mapping[str, Any] = field(default_factory=dict)  # The raw cells at hand.
    has_commas: bool | None = None  # Whether commas may be its decimal marks.

    @property
    def separator(self) -> str | None:
        return self.reader.separator if self.reader else None

    def blocks(self, names: list[str]) -> Iterable[Mapping[str, Any]]:
        """These columns, in as much of the source as can be reached."""
        if self.reader is None or self.reader.live:
            return [self.block] if self.block else []
        return (block.cells for block in self.reader.blocks(names))


class Spec(NamedTuple):
    """What is known of a column before its cells are converted."""

    name: str
    wanted: str | None = None  # The cell type that its kind reads, if it has a kind yet.
    shape: tuple[int, ...] = ()  # Of one cell: (width,) of a vector, (height, width[, channels]) of an image.
    place: Place = row_number
    folder: str | None = ""  # Where paths of images start from. None forbids opening them.
    notation: Notation = Notation()
    conventions: Conventions | None = None

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.place(int(row))}, column {quote(self.name)}: {problem}")


def cell_type(column: Column) -> str:
    if isinstance(column, Strings):
        return "string"
    if column.ndim > 1:
        return "list" if column.ndim == 2 else "image"
    return "date" if column.dtype.kind == "M" else "bytes" if column.dtype.kind == "O" else "number"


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
    """A column of strings, numbers or dates as strings."""
    if isinstance(column, Strings):
        return column
    distinct, codes = np.unique(column, return_inverse=True)
    return strings([None if value != value else spell(value) for value in distinct])[codes]


def join(parts: Sequence[Column], name: str) -> Column:
    """The rows of all the parts, which may differ in type where a part has only missing cells."""
    arrays = [part for part in parts if not isinstance(part, Strings)]
    if any(cell_type(array) == "list" for array in arrays):
        widths = sorted({array.shape[1] for array in arrays if array.ndim == 2} - {0}) or [0]
        if len(widths) > 1:
            raise InputError(
                f"Column {quote(name)} has vectors of {widths[0]} and of {widths[1]} numbers. "
                "Make them equally long."
            )
        blank = (isinstance(part, Strings) or part.shape[1:] != (widths[0],) for part in parts)
        pairs = zip(parts, blank, strict=True)
        return np.concatenate([np.full((len(p), widths[0]), np.nan, "f4") if gap else p for p, gap in pairs])
    if len(arrays) == len(parts):
        return np.concatenate(arrays)
    if any(cell_type(array) == "bytes" for array in arrays):
        return np.concatenate([as_bytes(part.tolist()) for part in parts])
    return strings(list(chain.from_iterable(as_strings(part).tolist() for part in parts)))


def as_bytes(cells: Sequence[Any]) -> Array:
    """A column of raw messages, from `bytes`, strings, `email.message.Message`s and None."""
    return np.array([None if cell is None else _encoded(cell) or None for cell in cells], object)


def _encoded(cell: Any) -> bytes:
    if hasattr(cell, "as_bytes"):
        try:
            return cell.as_bytes()
        except UnicodeError:  # It was parsed from a string, and holds more than ASCII.
            cell = cell.as_string()
    if not isinstance(cell, str):
        return bytes(cell)
    try:
        return cell.encode(errors="surrogateescape")  # Gives back bytes that could not be decoded.
    except UnicodeError:
        return cell.encode(errors="replace")


def digests(column: Array) -> Array:
    """A 64-bit hash of each cell of a column of bytes; 0 where it is missing."""
    from hashlib import sha1

    hashes = (sha1(cell, usedforsecurity=False).digest()[:8] if cell else bytes(8) for cell in column)
    return np.frombuffer(b"".join(hashes), "<u8").astype(np.uint64)


def size_in_bytes(column: Column) -> int:
    if cell_type(column) == "bytes":
        return sum(len(cell) for cell in column.tolist() if cell)
    return column.nbytes


def oversized_row(column: Column) -> int | None:
    """The first row whose cell is past the limit."""
    if isinstance(column, Strings):
        if column.longest <= limits.CELL_BYTES:
            return None
        return next(row for row in range(len(column)) if column[row : row + 1].longest > limits.CELL_BYTES)
    cells = column.tolist() if column.dtype.kind == "O" else ()
    return next((row for row, cell in enumerate(cells) if cell and len(cell) > limits.CELL_BYTES), None)
