"""Cutting delimited text into blocks of whole rows, which threads parse while more is read."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from .. import limits
from . import reader
from .inputs import Input
from .records import count_lines, regular_end
from .rows import Columns, ParsedRows, RowParser


class Cutter:
    """One pass over a file's rows. Each block is cut and parsed in the quickest way that is safe for it.

    - At line ends, without a look at the quotes, for as long as each line proves to be one row.
    - At a row's end, where the quotes are regular. Arrow parses both of these.
    - In Python, where they are not, or where Arrow refuses a block.
    """

    def __init__(self, data: Input, parser: RowParser, skipped_bytes: int, first_row: int) -> None:
        self.done = data.done  # Of this pass. Another that runs meanwhile changes the input's own.
        self._data = data
        self._input = data.blocks(first=reader.BLOCK_BYTES // 4)  # The first is small: it is parsed alone.
        self._parser, self._skip = parser, skipped_bytes
        self._row = self._first_row = first_row
        self._uncut, self._ended = b"", False
        self._parsing: deque[tuple[memoryview, Future[Columns | None]]] = deque()
        self._threads = min(pa.cpu_count(), 3)  # More would only wait for the one that reads.

    def __iter__(self) -> Iterator[ParsedRows]:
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

    def _while_lines_are_rows(self) -> Iterator[ParsedRows]:
        """This is worth a path of its own because checking every quote costs as much as parsing."""
        for block, columns in self._parsed(self._cut_at_line_end, self._parser.parse_lines):
            if columns is None:
                self._uncut = b"".join([block, *(later for later, _ in self._parsing), self._uncut])
                self._parsing.clear()
                return
            yield self._numbered(columns)

    def _irregular_rows(self) -> Iterator[ParsedRows]:
        """The whole rows of what has been read, where no regular one could be cut from it."""
        parsed, end = self._irregular(self._uncut.rstrip(b"\r\n"), final=self._ended)
        yield parsed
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

    def _numbered(self, columns: Columns) -> ParsedRows:
        first, self._row = self._row, self._row + len(columns[0])
        return ParsedRows(columns, range(first, self._row), {})

    def _irregular(self, data: bytes, *, final: bool) -> tuple[ParsedRows, int]:
        parsed, rows, length = self._parser.parse_irregular(data, self._row, final=final)
        self._row += rows
        return parsed, length
