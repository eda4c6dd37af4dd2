"""Cutting delimited text into blocks of whole rows, which threads parse while more is read."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from .. import limits
from ..errors import InputError
from . import reader
from .inputs import Input
from .records import count_lines, regular_end
from .rows import Columns, RowParser

_Table = tuple[Columns, Sequence[int], dict[int, InputError]]
_Tables = Iterator[_Table]


class Cutter:
    """One pass: each block's columns, the numbers of its rows (some may be blank), and the short rows."""

    def __init__(self, data: Input, parser: RowParser, skipped_bytes: int, first_row: int) -> None:
        self.done = data.done  # Of this pass. Another that runs meanwhile changes the input's own.
        self._data, self._input = (
            data,
            data.blocks(first=reader.BLOCK_BYTES // 4),
        )  # No thread can help with it.
        self._parser, self._skip = parser, skipped_bytes
        self._row = self._first_row = first_row
        self._uncut, self._ended = b"", False
        self._parsing: deque[tuple[memoryview, Future[Columns | None]]] = deque()
        self._threads = min(pa.cpu_count(), 3)  # More would only wait for the one that reads.

    def __iter__(self) -> _Tables:
        parser = self._parser
        with ThreadPoolExecutor(self._threads) as self._pool:
            while self._uncut or not self._ended:
                for block, columns in self._parsed(self._cut_at_row_end, parser.parse_regular):
                    is_first = self._row == self._first_row
                    yield self._numbered(columns) if columns else self._irregular(bytes(block), final=True)[0]
                    # Under tabs quotes may be plain characters, and one column gives Arrow nothing to check.
                    checkable = parser.separator != "\t" and parser.columns > 1
                    if is_first and checkable and count_lines(block) == self._row - self._first_row:
                        yield from self._while_lines_are_rows()
                if self._uncut:
                    yield from self._irregular_rows()

    def _while_lines_are_rows(self) -> _Tables:
        """Checking every quote costs as much as parsing. So once the first block has shown rows of one line
        each, the rest is cut at line ends unchecked, until Arrow finds a row that is not one line."""
        for block, columns in self._parsed(self._cut_at_line_end, self._parser.parse_lines):
            if columns is None:
                self._uncut = b"".join([block, *(later for later, _ in self._parsing), self._uncut])
                self._parsing.clear()
                return
            yield self._numbered(columns)

    def _irregular_rows(self) -> _Tables:
        """The whole rows of what has been read, where no regular one could be cut from it."""
        table, end = self._irregular(self._uncut.rstrip(b"\r\n"), final=self._ended)
        yield table
        self._uncut = b"" if self._ended else self._uncut[end:]
        if len(self._uncut) > limits.CELL_BYTES:
            raise reader.too_long(
                f"{self._parser.name}, row {self._row}", "Look for a quote that never closes."
            )

    def _parsed(
        self, cut: Callable[[], memoryview], parse: Callable[[memoryview], Columns | None]
    ) -> Iterator[tuple[memoryview, Columns | None]]:
        """Blocks and their columns, in order, for as long as `cut` finds one."""
        while True:
            self._read()
            if block := cut():
                self._parsing.append((block, self._pool.submit(parse, block)))
            # Nothing is read ahead of the first block, which may be all that is wanted.
            while len(self._parsing) > (self._threads if block and self._row > self._first_row else 0):
                done, columns = self._parsing.popleft()
                yield done, columns.result()
            if not block:
                return

    def _read(self) -> None:
        # Doubling the read while a row stays unfinished keeps the cost of a long one linear.
        usual = reader.BLOCK_BYTES // (2 if self._row > self._first_row else 8)
        size = self._skip + min(max(usual, len(self._uncut)), limits.CELL_BYTES + 1 - len(self._uncut))
        parts = [self._uncut] if self._uncut else []  # Joining a single part does not copy it.
        for block in self._input:
            parts.append(block)
            self.done = self._data.done
            if (size := size - len(block)) <= 0:
                break
        else:
            self._ended = True
        self._uncut, self._skip = b"".join(parts)[self._skip :], 0

    def _cut_at_row_end(self) -> memoryview:
        rows = self._uncut.rstrip(b"\r\n")  # Blank lines count only once something follows them.
        end = regular_end(rows, self._parser.separator, final=self._ended)
        self._uncut = b"" if self._ended and end == len(rows) else self._uncut[end:]
        return memoryview(rows)[:end]

    def _cut_at_line_end(self) -> memoryview:
        end = len(self._uncut) if self._ended else self._uncut.rfind(b"\n") + 1
        block, self._uncut = memoryview(self._uncut)[:end], self._uncut[end:]
        return block

    def _numbered(self, columns: Columns) -> _Table:
        first, self._row = self._row, self._row + len(columns[0])
        return columns, range(first, self._row), {}

    def _irregular(self, data: bytes, *, final: bool) -> tuple[_Table, int]:
        parsed = self._parser.parse_irregular(data, self._row, final=final)
        self._row += parsed.rows
        return (parsed.columns, parsed.numbers, parsed.ragged), parsed.length
