"""Excel and OpenDocument workbooks: which sheet holds the data, and its rows."""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BufferedReader
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, Any

from .. import limits
from ..errors import InputError, listing, notify, quote, require
from . import reader
from .header import SEARCHED_ROWS, Header, Rows, column_names, find_header
from .inputs import Cursor, Input, reporting
from .margins import Grid
from .names import fold
from .reader import Blocks, RawBlock
from .request import Request
from .sheets import STEP

WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

# A sheet may first take this much memory, and this much more for each byte of the unpacked workbook. A cell
# takes 32 bytes, twice while loading, and its shortest spelling about 6: only a sparse sheet needs more.
_BASE_MEMORY, _MEMORY_PER_BYTE = 256 << 20, 12
_MOST_MEMORY = 4 << 30
_Block = list[tuple[int, list[Any]]]


class Workbook(Grid):
    format = "excel"

    def __init__(self, data: Input, request: Request) -> None:
        require("python_calamine", "excel")
        self._book = book = _Book(data)
        memory = min(_BASE_MEMORY + _MEMORY_PER_BYTE * _unpacked_size(data), _MOST_MEMORY)
        wanted = None if request.sheet is None else book.named(request.sheet, memory)
        too_large = book.load(wanted, memory)
        headers = {title: find_header(top, request) for title, top in book.first_rows.items()}
        if too_large and not any(header.matches for header in headers.values()):
            if memory == _MOST_MEMORY or (too_large := book.load(too_large, _MOST_MEMORY)):
                raise _too_large(f"{data.name}, sheet {quote(too_large[0])}")
            headers = {title: find_header(top, request) for title, top in book.first_rows.items()}
        title = _best_sheet(data.name, headers, request)
        if too_large:
            notify(
                f"{data.name}: sheet {quote(title)} is read. Sheets that are vast and nearly empty were not "
                f"looked at: {listing(too_large)}. To read one of those, name it with --sheet."
            )
        self.name = f"{data.name}, sheet {quote(title)}"
        reader.check_width(self.name, len(book.first_rows[title][0]))
        self.names, self._skipped = column_names(self.name, book.first_rows[title], headers[title], request)
        self._title = title
        super().__init__(request, book.first_rows[title][headers[title].row])

    def whole_rows(self) -> Blocks:
        last = self._skipped
        for block, done in self._book.blocks(self._title):
            rows = {number: row for number, row in block if number > self._skipped}
            numbers: Sequence[int] = [n for n, row in rows.items() if any(str(cell).strip() for cell in row)]
            if len(self.names) == 1 and rows:  # As in CSV, a blank in the only column is a row.
                numbers, last = range(last + 1, max(rows) + 1), max(rows)
            if numbers:
                taken = [rows.get(number, [""]) for number in numbers]
                cells = {name: [_value(row[j]) for row in taken] for j, name in enumerate(self.names)}
                yield RawBlock(cells, len(taken), reader.places(self.name, "row", numbers), done)


class _Book:
    """The sheets that have been copied, by the program in sheets.py, to a temporary file."""

    def __init__(self, data: Input) -> None:
        self._data = data
        with reporting(data.name):
            self._file = data.cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._offsets: dict[str, list[int]] = {}  # Of each sheet's blocks.
        self.first_rows: dict[str, Rows] = {}  # The first rows of each sheet that has any, as text.

    def named(self, sheet: str, memory: int) -> list[str]:
        titles = self._run([], memory)[0]["titles"]
        if found := [title for title in titles if fold(title) == fold(sheet)]:
            return found
        raise InputError(f"{self._data.name} has no sheet {quote(sheet)}, only {listing(titles)}.")

    def load(self, titles: list[str] | None, memory: int) -> list[str]:
        """Copy these sheets, or all the visible ones. Returns those that need more memory."""
        too_large: list[str] = []
        while titles != []:
            contents, *copied = self._run(titles, memory)
            for sheet in filter(lambda sheet: sheet["blocks"], copied):
                self._offsets[sheet["title"]] = sheet["blocks"]
                self.first_rows[sheet["title"]] = self._read_first_rows(sheet["title"])
            # If the program ran out of memory, that was on the first of the sheets that it did not copy.
            left = (contents["visible"] if titles is None else titles)[len(copied) :]
            too_large, titles = too_large + left[:1], left[1:]
        return too_large

    def blocks(self, title: str) -> Iterator[tuple[_Block, float]]:
        """Each with the fraction of the sheet that has then been read."""
        with BufferedReader(Cursor(self._file)) as file:
            for done, offset in enumerate(self._offsets[title], 1):
                file.seek(offset)
                yield pickle.load(file), done / len(self._offsets[title])

    def _read_first_rows(self, title: str) -> Rows:
        numbered = chain.from_iterable(block for block, _ in self.blocks(title))
        first = next(numbered)
        rows = dict(takewhile(lambda row: row[0] <= SEARCHED_ROWS, chain([first], numbered)))
        blank = [""] * len(first[1])
        return [list(map(_heading, rows.get(n, blank))) for n in range(1, max(rows, default=1) + 1)]

    def _run(self, titles: list[str] | None, memory: int) -> list[dict[str, Any]]:
        """The steps that the program reported before it finished or ran out of memory."""
        arguments = json.dumps([memory, reader.BLOCK_BYTES, titles])
        with reporting(self._data.name), self._data.open() as book:
            ended = subprocess.run(
                [sys.executable, "-P", Path(__file__).with_name("sheets.py"), arguments],
                stdin=book,
                stdout=self._file,
                stderr=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        messages = ended.stderr.decode(errors="replace")
        steps = [
            json.loads(line.removeprefix(STEP)) for line in messages.split("\n") if line.startswith(STEP)
        ]
        if not steps and ended.returncode not in (0, 1):  # It was aborted.
            # Some formats are loaded whole, so the first step may be the one that needs the memory.
            if memory < _MOST_MEMORY:
                return self._run(titles, _MOST_MEMORY)
            raise _too_large(self._data.name)
        if not steps or "error" in steps[-1]:
            cause = steps[-1]["error"] if steps else messages[-160:]
            raise InputError(
                f"Cannot read {self._data.name} as a workbook: {quote(cause, 160)}. "
                "Save it again, without a password if it has one."
            )
        return steps


def _best_sheet(name: str, headers: dict[str, Header], request: Request) -> str:
    if not headers:
        raise InputError(f"{name} is empty.")
    best = max(header[:2] for header in headers.values())
    title, *others = (title for title, header in headers.items() if header[:2] == best)
    if others and (headers[title].matches or not request.header):
        raise InputError(
            f"{name} has several sheets that could hold the data: {listing([title, *others])}. "
            "Choose one with --sheet."
        )
    return title


def _unpacked_size(data: Input) -> int:
    """Also refuses a cell past the limit, at the cost of unpacking no more of it than that."""
    with reporting(data.name), data.open() as file:
        # What cannot be unpacked here is in the old format, or is left for Calamine to report.
        with suppress(zipfile.BadZipFile, zlib.error, EOFError, UnicodeError, RuntimeError, OSError):
            archive = zipfile.ZipFile(file)
            for part in archive.infolist():
                if part.file_size > limits.CELL_BYTES and part.filename.endswith(".xml"):
                    _refuse_long_text(archive.open(part), data.name)
            return sum(part.file_size for part in archive.infolist())
        return file.seek(0, os.SEEK_END)


def _refuse_long_text(xml: IO[bytes], name: str) -> None:
    since_tag = 0
    while block := xml.read(min(1 << 20, limits.CELL_BYTES)):
        if since_tag + len(block.partition(b"<")[0]) > limits.CELL_BYTES + len("<t xml:space='preserve'>"):
            raise reader.too_long(f"A cell of {name}")
        since_tag = len(block) - block.rfind(b"<") if b"<" in block else since_tag + len(block)


def _too_large(place: str) -> InputError:
    return InputError(
        f"{place} needs more than {_MOST_MEMORY >> 30} GB of memory, which is the limit. "
        "Delete any stray cell far from the table (Ctrl+End finds it), or export the table as CSV."
    )


def _value(cell: object) -> object:
    """A workbook stores 7 as 7.0, and an empty cell comes as a string."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def _heading(cell: object) -> str:
    """A cell as the name of a column."""
    return str(cell).lower() if isinstance(cell, bool) else "" if cell == "" else str(_value(cell))
