"""CSV, TSV and their kin.

The file is cut into blocks of whole rows. Arrow parses the regular ones, as strings; a block with anything
odd in it goes through `records`, which can tell a harmless quirk from a broken row and name that row.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .. import limits
from ..errors import InputError
from . import source
from .header import SEARCHED_ROWS, Header, Rows, column_names, find_header
from .inputs import UNDECODED, Input, decode, wrong_encoding
from .records import UnclosedQuote, count_lines, records, regular_end
from .source import Batches, RawBlock, Request, Source, empty_to_null, strings

_SEPARATORS = "\t;|,"  # In a tie the comma loses, being the likeliest to occur inside cells.
_NO_SEPARATOR = "\x1f"  # For a file of one column, whose commas are text.
_PIECE_BYTES = 1 << 19
_Columns = list[pa.Array]


class Delimited(Source):
    format = "csv"
    separator: str

    def __init__(self, data: Input, request: Request) -> None:
        self.name, self.live, self._data = data.name, data.live, data
        text, tables = _first_rows(data, request)
        if declared := re.match(r'"?sep=([\t -~])"?[,;\t]*(?:[\r\n]|$)', text, re.I):
            tables = {declared[1]: [([], 0), *_sample(text, declared[1], final=True)[1:]]}
        layouts = {mark: [cells for cells, _ in table] for mark, table in tables.items()}
        self.separator, header = _layout(layouts, request)
        rows = layouts[self.separator]
        if not rows:
            raise source.too_long(f"{self.name}, row 1")
        self.has_header = header.matches > 0
        self.is_table = len(rows) > 1 and _regularity(rows) > 0

        self._skipped_rows = header.row + request.header
        skipped = text[: tables[self.separator][self._skipped_rows - 1][1]] if self._skipped_rows else ""
        self._skipped_bytes = len(skipped.encode(errors="surrogateescape"))
        # Undecoded bytes are the likely reason for not finding a header, so they are reported first.
        checked = skipped if self.has_header else text[: tables[self.separator][-1][1]]
        decode(checked.encode(errors="surrogateescape"), self.name)

        self.names = column_names(self.name, rows, header, request)
        source.check_width(self.name, len(self.names))
        self._named = max((j + 1 for j, name in enumerate(self.names) if name.strip()), default=1)
        self._header = rows[header.row] if request.header and self._named > 1 else None
        later = [cell for cell in rows[header.row][1:] if cell]
        self._padded = bool(later) and f"{self.separator} " in text[: tables[self.separator][header.row][1]]
        self._padded &= all(cell.startswith(" ") or f' "{cell}' in text for cell in later)
        # Rows may all end with a separator that the header lacks.
        lengths = Counter(len(row) for row in rows[self._skipped_rows :] if len(row) >= self._named)
        self._width = max(lengths, key=lengths.__getitem__, default=len(self.names))
        source.check_width(self.name, self._width)
        self._ends_empty = self._any_ends_empty(rows[self._skipped_rows :])

    def batches(self, names: Sequence[str]) -> Batches:
        positions = {name: j for j, name in enumerate(self.names)}
        for columns, first in self._tables():
            if self._padded:
                columns = [empty_to_null(pc.ascii_ltrim(column, " ")) for column in columns]
            cells = {name: columns[positions[name]] for name in names}
            numbers: Sequence[int] = range(first, first + len(columns[0]))
            if (real := self._real_rows(columns)) is not None:
                cells = {name: column.filter(real) for name, column in cells.items()}
                numbers = [first + i for i in pc.indices_nonzero(real).to_pylist()]
            if numbers:
                yield RawBlock(
                    cells, len(numbers), source.numbered(self.name, "row", numbers), self._data.done
                )

    def _real_rows(self, columns: _Columns) -> pa.Array | None:
        """A mask without blank rows, or headers left by joining files; None if there are none."""
        masks = []
        # In a file of one column, a blank line is a row whose only value is missing.
        if len(self.names) > 1 and all(column.null_count for column in columns):
            masks.append(reduce(pc.or_, (column.is_valid() for column in columns)))
        if self._header:
            pairs = zip(columns, self._header, strict=False)
            same = (pc.equal(column, strings([name])[0]) for column, name in pairs if name)
            if (repeats := next(same)).true_count:
                repeats = reduce(pc.and_, same, repeats)
                masks.append(pc.or_kleene(repeats.is_null(), pc.invert(repeats)))
        return reduce(pc.and_, masks) if masks else None

    def _tables(self) -> Iterator[tuple[_Columns, int]]:
        """All the columns of each block, blank rows included, and the number of its first row.

        Checking every quote costs as much as parsing. So once the first block has shown regular rows of
        one line each, the rest is cut at line ends unchecked, until Arrow finds a row that is not one line.
        """
        blocks = self._data.blocks(first=source.BLOCK_BYTES // 4)  # No thread can help with that one.
        rest, skip, final, by_lines = b"", self._skipped_bytes, False, False
        row = start = self._skipped_rows + 1
        parsing: deque[tuple[memoryview, Future[_Columns | None]]] = deque()
        threads = min(pa.cpu_count(), 3)
        with ThreadPoolExecutor(threads) as pool:
            while not final:
                # Doubling the read while a row stays unfinished keeps the cost of a long one linear.
                more = min(
                    max(source.BLOCK_BYTES // (2 if row > start else 8), len(rest)),
                    limits.CELL_BYTES + 1 - len(rest),
                )
                data, final = _extend(rest, blocks, skip + more)
                data, skip = data[skip:], 0
                if by_lines:
                    body, end = data, len(data) if final else data.rfind(b"\n") + 1
                else:
                    body = data.rstrip(b"\r\n")  # Blank lines count only once something follows them.
                    end = regular_end(body, self.separator, final=final)
                block, rest = memoryview(body)[:end], data[end:]
                if end:
                    parsing.append(
                        (block, pool.submit(self._parse_lines if by_lines else self._parse_regular, block))
                    )
                # Nothing is read ahead of the first block, which may be all that is wanted.
                while len(parsing) > (0 if final or not end or row == start else threads):
                    block, parsed = parsing.popleft()
                    if (columns := parsed.result()) is None and by_lines:
                        rest = b"".join([block, *(later for later, _ in parsing), rest])
                        parsing.clear()
                        by_lines, final, end = False, False, 1
                        break
                    columns = columns or self._parse_irregular(bytes(block), row, final=True)[0]
                    yield columns, row
                    if row == start and not final and self.separator != "\t" and len(self.names) > 1:
                        by_lines = count_lines(block) == len(columns[0])
                    row += len(columns[0])
                if not end:
                    columns, end = self._parse_irregular(body, row, final=final)
                    yield columns, row
                    row, rest = row + len(columns[0]), data[end:]
                    if len(rest) > limits.CELL_BYTES:
                        raise source.too_long(
                            f"{self.name}, row {row}", "Look for a quote that never closes."
                        )

    def _parse_lines(self, block: memoryview) -> _Columns | None:
        """The columns, if each line is one row. A quote that is left open takes a line end into a cell."""
        columns = self._parse_regular(block, by_lines=True) if block[-1] == ord("\n") else None
        if columns is None or count_lines(block) != len(columns[0]):
            return None
        return None if "\n" in (columns[-1][-1].as_py() or "") else columns

    def _parse_regular(self, block: memoryview, *, by_lines: bool = False) -> _Columns | None:
        keys = list(map(str, range(self._width)))
        # Arrow is faster on long texts when it takes them in pieces, but no row may span three.
        piece = len(block) + 1
        if by_lines:
            piece = min(piece, max(_PIECE_BYTES, 40_000 * self._width))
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
        if any(column.null_count < len(column) for column in columns[len(self.names) :]):
            return None
        return columns[: len(self.names)]

    def _parse_irregular(self, data: bytes, first: int, *, final: bool) -> tuple[_Columns, int]:
        """The columns of the whole rows in `data`, and those rows' length in bytes."""
        text = data.decode(errors="surrogateescape")
        undecoded = None if text.isascii() else UNDECODED.search(text)
        rows: list[list[str]] = []
        end = 0
        try:
            for cells, end in records(text, self.separator, final=final, width=self._width):
                if undecoded and undecoded.start() < end:
                    raise wrong_encoding(f"{self.name}, row {first + len(rows)}")
                rows.append(cells)
        except UnclosedQuote:
            raise InputError(
                f"{self.name}, row {first + len(rows)}: a quote opens a cell and never closes. "
                'Close it, and write a quote inside a quoted cell as "".'
            ) from None
        self._check_lengths(rows, first)
        width = min(len(self.names), self._width)
        columns = [strings(row[j] if j < len(row) else None for row in rows) for j in range(width)]
        return columns, len(text[:end].encode())

    def _check_lengths(self, rows: list[list[str]], first: int) -> None:
        """Refuse ragged rows, but not ones that differ only by separators at the end."""
        named, known = self._named, max(self._width, len(self.names))
        # Where the last column may be empty, an extra empty cell could be that one, pushed along.
        may_be_empty = self._ends_empty or self._any_ends_empty(rows)
        for i, row in enumerate(rows):
            if len(row) == self._width <= len(self.names):
                continue
            if not "".join(row).strip():
                row.clear()
            elif (
                len(row) < named
                or "".join(row[len(self.names) :]).strip()
                or (len(row) > known and (may_be_empty or "".join(row[named:]).strip()))
            ):
                remedy = "Add the missing cells, even if they are empty."
                if len(row) > named:
                    remedy = f"Put quotes around any cell that contains {self.separator!r}."
                raise InputError(
                    f"{self.name}, row {first + i} has {len(row)} cell{'s' * (len(row) != 1)}, "
                    f"but the file has {named} column{'s' * (named != 1)}. {remedy}"
                )

    def _any_ends_empty(self, rows: Rows) -> bool:
        return any(len(row) == self._width and any(row) and not row[self._named - 1] for row in rows)


def _first_rows(data: Input, request: Request) -> tuple[str, dict[str, list[tuple[list[str], int]]]]:
    """The start of the file, and its rows under each possible separator."""
    size = 1 << 18
    while True:
        head = data.head(size)
        text, final = head.decode(errors="surrogateescape"), len(head) < size
        # Most files name every wanted column in their first line, which leaves little to try.
        line, wanted = re.split("[\r\n]", text[:10_000], maxsplit=1)[0], set(map(source.fold, request.names))
        marks = [
            mark
            for mark in _SEPARATORS
            if mark in line
            and wanted
            and wanted <= {source.fold(cell.strip(' "')) for cell in line.split(mark)}
        ]
        tables = {
            mark: _sample(text, mark, final=final)
            for mark in (request.header and marks) or _SEPARATORS + _NO_SEPARATOR
        }
        if final or size > limits.CELL_BYTES or all(tables.values()):
            return text, tables
        size = min(size * 8, limits.CELL_BYTES + 1)


def _sample(text: str, separator: str, *, final: bool) -> list[tuple[list[str], int]]:
    width = 0
    if separator == "\t":
        width = Counter(line.count("\t") + 1 for line in text.split("\n", 50)[:50]).most_common(1)[0][0]
    return list(islice(records(text, separator, final=final, width=width, lenient=True), SEARCHED_ROWS))


def _layout(layouts: Mapping[str, Rows], request: Request) -> tuple[str, Header]:
    """The separator under which a row names the most wanted columns, or else the rows are most regular."""
    headers = {mark: find_header(rows, request) for mark, rows in layouts.items()}

    def merit(mark: str) -> tuple[object, ...]:
        rows, header = layouts[mark], headers[mark]
        split = bool(rows) and len(rows[header.row]) > 1
        if header.matches:
            return header, split, mark == _NO_SEPARATOR
        return Header(0, 0, 0), split and _regularity(rows), mark == _NO_SEPARATOR

    best = max(layouts, key=merit)
    return best, headers[best]


def _regularity(rows: Rows) -> float:
    """The share of rows with the usual number of cells, if most have it and it is more than one."""
    lengths = Counter(len(row) for row in rows if any(row))
    length, count = lengths.most_common(1)[0] if lengths else (0, 0)
    return count / lengths.total() if length > 1 and count > 0.6 * lengths.total() else 0


def _extend(data: bytes, blocks: Iterator[bytes], size: int) -> tuple[bytes, bool]:
    """`data` and at least `size` more bytes, and whether the input ended first."""
    parts = [data] if data else []  # Joining a single part does not copy it.
    for block in blocks:
        parts.append(block)
        if (size := size - len(block)) <= 0:
            return b"".join(parts), False
    return b"".join(parts), True
