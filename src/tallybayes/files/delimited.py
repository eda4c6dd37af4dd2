"""CSV, TSV and their kin: which separator a file has, where its header is, and which rows are real."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from . import source
from .blocks import Blocks
from .header import SEARCHED_ROWS, Header, Rows, column_names, find_header
from .inputs import Input, decode
from .records import records
from .rows import Columns, RowParser
from .source import Batches, RawBlock, Request, Source, empty_to_null, strings

_SEPARATORS = "\t;|,"  # In a tie the comma loses, being the likeliest to occur inside cells.
_NO_SEPARATOR = "\x1f"  # For a file of one column, whose commas are text.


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
        named = max((j + 1 for j, name in enumerate(self.names) if name.strip()), default=1)
        self._header = rows[header.row] if request.header and named > 1 else None
        later = [cell for cell in rows[header.row][1:] if cell]
        self._padded = bool(later) and f"{self.separator} " in text[: tables[self.separator][header.row][1]]
        self._padded &= all(cell.startswith(" ") or f' "{cell}' in text for cell in later)
        lengths = Counter(len(row) for row in rows[self._skipped_rows :] if len(row) >= named)
        width = max(lengths, key=lengths.__getitem__, default=len(self.names))
        source.check_width(self.name, width)
        self._parser = RowParser(self.name, self.separator, len(self.names), named, width)
        self._parser.ends_empty = self._parser.any_ends_empty(rows[self._skipped_rows :])

    def batches(self, names: Sequence[str]) -> Batches:
        positions = {name: j for j, name in enumerate(self.names)}
        for columns, first in Blocks(self._data, self._parser, self._skipped_bytes, self._skipped_rows + 1):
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

    def _real_rows(self, columns: Columns) -> pa.Array | None:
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
