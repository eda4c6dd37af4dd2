"""What the reader of each format is asked for, and what it gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, TypeAlias
from unicodedata import normalize

import pyarrow as pa

from .. import limits
from ..errors import InputError

CellType = Literal["number", "date", "string", "image"]
Cells: TypeAlias = pa.Array | list[Any]  # A list holds Python values, as from JSON or a spreadsheet.
Batches = Generator["RawBlock", None, None]

BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class Request:
    """The arguments of `Files` that readers need."""

    target: str | None
    columns: Mapping[str, CellType | None]
    others: bool
    ignore: Sequence[str]
    keep: Sequence[str]
    encoding: str
    sheet: str | None
    header: bool
    image_shape: tuple[int, int, int] | None

    @property
    def names(self) -> list[str]:
        """Every column that the caller mentions."""
        return [*([] if self.target is None else [self.target]), *self.columns, *self.keep, *self.ignore]


@dataclass(frozen=True)
class RawBlock:
    cells: dict[str, Cells]
    rows: int
    place: Callable[[int], str]
    done: float | None  # The fraction of the source read so far.


class Source(ABC):
    """One file or folder."""

    name: str
    format: str
    names: list[str]  # As the file spells them; blank for an unnamed column.
    keep_only: Sequence[str] = ()
    types: Mapping[str, pa.DataType] = MappingProxyType({})  # Of the columns whose type the file states.
    separator: str | None = None
    live = False  # A pipe that is read as it arrives, and so only once.

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Batches:
        """One pass over these columns."""


def fold(name: str) -> str:
    """A name without what does not matter in matching it."""
    return normalize("NFC", name.strip().casefold())


def numbered(name: str, unit: str, numbers: Sequence[int]) -> Callable[[int], str]:
    return lambda index: f"{name}, {unit} {numbers[index]}"


def too_long(place: str, hint: str = "") -> InputError:
    return InputError(
        f"{place} is longer than the limit of {limits.CELL_BYTES >> 20} MB. {hint or 'Split it.'}"
    )


def check_width(name: str, width: int) -> None:
    if width > limits.COLUMNS:
        raise InputError(f"{name} has more than {limits.COLUMNS:,} columns, which is the limit. Remove some.")
