"""A block of delimited rows as columns of strings.

Arrow parses the regular blocks. One with anything odd in it goes through `records`, which can tell a
harmless quirk from a broken row, and name that row.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import pyarrow as pa
from pyarrow import csv

from ..errors import InputError
from .inputs import UNDECODED, wrong_encoding
from .margins import MARGIN_ROWS
from .reader import arrow_strings
from .records import ALIGNED, UnclosedQuote, count_lines, records, regular_end

Columns = list[pa.Array]

_PIECE_BYTES = 1 << 19
_RARE_BACKSLASHES = 500  # Up to so many in a block are looked at one by one.
_CELLS_PER_BYTE = 16  # A cell takes at least a byte, so this many can only come from blank lines.


class ParsedRows(NamedTuple):
    columns: Columns  # Some rows may be blank.
    numbers: Sequence[int]  # Of the rows, as a spreadsheet shows them.
    ragged: dict[int, InputError]  # By number: short rows near an end, which may prove to be notes or totals.


@dataclass
class RowParser:
    """Parses rows as the start of their file shows them to be. None means: try `parse_irregular`."""

    name: str
    separator: str
    columns: int  # How many cells the header has.
    named: int  # How many it has up to its last name.
    width: int  # How many most rows have, which may all end with a separator that the header lacks.
    ends_empty: bool = False  # Whether the last named column has been seen empty.

    def parse_lines(self, block: memoryview) -> Columns | None:
        """The columns, if each line is one row. A quote that is left open takes a line end into a cell."""
        if block[-1] != ord("\n") or self._may_escape_quotes(cast(bytes, block.obj), len(block)):
            return None
        columns = self.parse_regular(block, by_lines=True)
        if columns is None or count_lines(block) != len(columns[0]):
            return None
        return None if "\n" in (columns[-1][-1].as_py() or "") else columns

    def _may_escape_quotes(self, data: bytes, end: int) -> bool:
        """Arrow would take a quote after a backslash for the end of its cell, and say nothing."""
        at = 0
        # Finding one byte is many times faster than finding two, as long as it is rare.
        for _ in range(_RARE_BACKSLASHES):
            if not (at := data.find(b"\\", at, end) + 1):
                return False
            if data.startswith(b'"', at):
                start, at = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1
                if not regular_end(data[start:at], self.separator, final=True):
                    return True
        return data.find(b'\\"', at, end) >= 0

    def parse_regular(self, block: memoryview, *, by_lines: bool = False) -> Columns | None:
        if self.separator == ALIGNED or self._is_mostly_blank(block):
            return None
        keys = list(map(str, range(self.width)))
        # Arrow is faster on long texts when it takes them in pieces, but no row may span three. Each piece
        # costs something for each column, so a wide table gets larger ones.
        piece = len(block) + 1
        if by_lines:
            piece = min(piece, max(_PIECE_BYTES, 40_000 * self.width))
        try:
            table = csv.read_csv(
                pa.py_buffer(block),
                csv.ReadOptions(column_names=keys, use_threads=False, block_size=piece),
                csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=not by_lines, ignore_empty_lines=False
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        if any(column.null_count < len(column) for column in columns[self.columns :]):
            return None
        return columns[: self.columns]

    def _is_mostly_blank(self, block: memoryview) -> bool:
        """Arrow makes a full row of each blank line, which in a wide table is a vast amount of nothing."""
        if self.width <= _CELLS_PER_BYTE:
            return False
        lines = count_lines(block) or cast(bytes, block.obj).count(b"\r")
        return lines * self.width > _CELLS_PER_BYTE * len(block)

    def parse_irregular(self, data: bytes, first: int, *, final: bool) -> tuple[ParsedRows, int, int]:
        """The whole rows in `data`, numbered from `first`; and how many rows and bytes that has used up."""
        text = data.decode(errors="surrogateescape")
        undecoded = None if text.isascii() else UNDECODED.search(text)
        rows: list[list[str]] = []
        end = 0
        try:
            for cells, end in records(text, self.separator, final=final, width=self.width):
                if undecoded and undecoded.start() < end:
                    raise wrong_encoding(f"{self.name}, row {first + len(rows)}")
                rows.append(cells)
        except UnclosedQuote:
            raise InputError(
                f"{self.name}, row {first + len(rows)}: a quote opens a cell and never closes. "
                'Close it, and write a quote inside a quoted cell as "".'
            ) from None
        ragged = self._check_lengths(rows, first)
        numbers = [first + i for i, row in enumerate(rows) if row or self.columns == 1]
        kept, width = [rows[number - first] for number in numbers], min(self.columns, self.width)
        columns = [arrow_strings(row[j] if j < len(row) else None for row in kept) for j in range(width)]
        return ParsedRows(columns, numbers, ragged), len(rows), len(text[:end].encode())

    def _check_lengths(self, rows: list[list[str]], first: int) -> dict[int, InputError]:
        """Refuse ragged rows, but not ones that differ only by separators at the end."""
        named, known = self.named, max(self.width, self.columns)
        # Where the last column may be empty, an extra empty cell could be that one, pushed along.
        may_be_empty = self.ends_empty or self.any_ends_empty(rows)
        short: dict[int, InputError] = {}
        for i, row in enumerate(rows):
            if len(row) == self.width <= self.columns:
                continue
            if not "".join(row).strip():
                row.clear()
            elif (
                len(row) < named
                or "".join(row[self.columns :]).strip()
                or (len(row) > known and (may_be_empty or "".join(row[named:]).strip()))
            ):
                remedy = self._remedy(row)
                short[first + i] = InputError(
                    f"{self.name}, row {first + i} has {len(row)} cell{'s' * (len(row) != 1)}, "
                    f"but the file has {named} column{'s' * (named != 1)}. {remedy}"
                )
                if len(row) >= named or len(short) > 2 * MARGIN_ROWS:
                    raise short[min(short)]
        return short

    def _remedy(self, ragged: list[str]) -> str:
        if any(cell.endswith("\\") for cell in ragged[:-1]) and any('"' in cell for cell in ragged):
            return 'If a backslash escapes a quote there, write "" in place of \\".'
        if len(ragged) > self.named:
            return f"Put quotes around any cell that contains {self.separator[0]!r}."
        if self.separator == ALIGNED:
            return 'Write "" for each missing cell.'
        return "Add the missing cells, even if they are empty."

    def any_ends_empty(self, rows: Sequence[list[str]]) -> bool:
        return any(len(row) == self.width and any(row) and not row[self.named - 1] for row in rows)
