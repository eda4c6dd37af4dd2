"""What the reader of each format gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from ..errors import InputError, listing, notify
from .names import fold
from .request import Request

Cells: TypeAlias = pa.Array | list[Any]  # A list holds Python values, as from JSON or a spreadsheet.
Blocks = Generator["RawBlock", None, None]
Item = TypeVar("Item")

# Large enough that the work for each block is negligible, and small enough to keep memory flat.
BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class RawBlock:
    """Some rows as their file spells them. What the cells mean is decided in `data`."""

    cells: dict[str, Cells]
    rows: int
    place: Callable[[int], str]  # An index in this block -> "tickets.csv, row 1042".
    done: float | None  # The fraction of the source read so far.
    ragged: Mapping[int, InputError] = field(default_factory=dict)  # Rows with too few cells: see `margins`.

    def part(self, start: int, stop: int) -> RawBlock:
        if start == 0 and stop >= self.rows:
            return self
        cells = {name: getattr(own, "iloc", own)[start:stop] for name, own in self.cells.items()}
        return RawBlock(cells, min(stop, self.rows) - start, lambda row: self.place(start + row), self.done)

    def only(self, rows: list[int]) -> RawBlock:
        indexes = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(np.array(rows, np.int64))])
        cells = {
            name: [own[row] for row in rows] if isinstance(own, list) else own.take(indexes)
            for name, own in self.cells.items()
        }
        ragged = {rows.index(row): error for row, error in self.ragged.items() if row in rows}
        return RawBlock(cells, len(rows), lambda row: self.place(rows[row]), self.done, ragged)


class Reader(ABC):
    """One file or folder."""

    name: str
    format: str
    names: list[str]  # As the file spells them; blank for an unnamed column.
    keep_only: Sequence[str] = ()  # Columns that are read only by name, and so are never learned from.
    types: Mapping[str, pa.DataType] = MappingProxyType({})  # Of the columns whose type the file states.
    styles: Mapping[str, str] = MappingProxyType({})  # Of those whose `Notation.style` it states.
    separator: str | None = None
    keyed = False  # Each row names its own cells, so a name that it lacks is only a missing cell.
    advice = ""  # For a user who asks for a column that is not there.
    live = False  # A pipe that is read as it arrives, and so only once.

    @abstractmethod
    def blocks(self, names: Sequence[str]) -> Blocks:
        """One pass over these columns."""

    def positions(self, names: Sequence[str]) -> list[int]:
        """The index of each of these columns among the reader's `names`."""
        position = {name: at for at, name in enumerate(self.names)}
        return [position[name] for name in names]


def in_blocks(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Runs of items, each of at most `BLOCK_BYTES` unless one item is larger."""
    run, total = list[Item](), 0
    for item in items:
        if (total := total + (own := size(item))) > BLOCK_BYTES and run:
            yield run
            run, total = [], own
        run.append(item)
    if run:
        yield run


def distinct_names(place: str, names: Sequence[str], request: Request) -> list[str]:
    """The names, with each repeat numbered as pandas numbers it: Comment, Comment.1, Comment.2.

    The repeats of a column that training ignores keep their name, so that all are ignored. So do the
    target's, so that they are refused: a second copy of the labels must not be learned from.
    """
    exempt = {fold(name) for name in ("", request.target or "", *(request.ignore if request.others else ()))}
    taken, repeats = {name.strip() for name in names}, Counter[str]()
    numbered, renamed = [], []
    for name in names:
        bare = name.strip()
        if repeats[bare] and fold(bare) not in exempt:
            while (name := f"{bare}.{repeats[bare]}") in taken:
                repeats[bare] += 1
            renamed.append(name)
        repeats[bare] += 1
        numbered.append(name)
    if renamed and request.others and fold(request.target or "") in map(fold, names):
        notify(f"{place} repeats the names of some columns. The repeats are read as {listing(renamed, 6)}.")
    return numbered


def arrow_strings(values: Iterable[str | None]) -> pa.Array:
    """An Arrow array in which empty strings are null. Lone surrogates become `?`.

    It is built from buffers because `pyarrow.array` imports pandas, which takes longer than most reads.
    """
    encoded = [value.encode(errors="replace") if value else b"" for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    valid = np.packbits(np.diff(offsets) > 0, bitorder="little")
    buffers = [pa.py_buffer(part) for part in (valid, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def blank_out(cells: pa.Array, where: pa.Array) -> pa.Array:
    """The cells, with nulls where the mask is true."""
    return pc.if_else(where, pa.nulls(1, cells.type)[0], cells) if where.true_count else cells


def empty_to_null(cells: pa.Array) -> pa.Array:
    return blank_out(cells, pc.invert(pc.binary_length(cells).cast(pa.bool_())))


def places(name: str, unit: str, numbers: Sequence[int]) -> Callable[[int], str]:
    """A `RawBlock.place` for rows with these numbers in their file. `unit` is a word such as "line"."""
    return lambda index: f"{name}, {unit} {numbers[index]}"


def too_long(place: str, hint: str = "") -> InputError:
    return InputError(
        f"{place} is longer than the limit of {limits.CELL_BYTES >> 20} MB. {hint or 'Split it.'}"
    )


def check_width(name: str, width: int) -> None:
    if width > limits.COLUMNS:
        raise InputError(f"{name} has more than {limits.COLUMNS:,} columns, which is the limit. Remove some.")
