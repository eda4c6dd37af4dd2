"""CSV, TSV and their kin. `separators` finds a file's layout, `blocks` cuts it up and `rows` parses that."""

from __future__ import annotations

from collections import Counter
from functools import reduce

import pyarrow.compute as pc

from . import reader, unsupported
from .blocks import Cutter
from .header import column_names, named_width
from .inputs import Input, decode
from .margins import Grid
from .reader import Blocks, RawBlock, empty_to_null
from .request import Request
from .rows import RowParser
from .separators import Layout, best_layout


class Delimited(Grid):
    format = "csv"
    separator: str

    def __init__(self, data: Input, request: Request) -> None:
        self.name, self.live, self._data = data.name, data.live, data
        layout = best_layout(data, request)
        if not (rows := layout.rows):
            raise reader.too_long(f"{self.name}, row 1")
        unsupported.refuse_orange(self.name, rows)
        self.separator, header = layout.separator, layout.header
        self.has_header = header.matches > 0
        self.is_table = len(rows) > 1 and layout.regularity > 0

        names, self._skipped_rows = column_names(self.name, rows, header, request)
        skipped = layout.through(self._skipped_rows - 1)
        self._skipped_bytes = len(skipped.encode(errors="surrogateescape"))
        # Undecoded bytes are the likely reason for not finding a header, so they are reported first.
        checked = skipped if self.has_header else layout.through(len(rows) - 1)
        decode(checked.encode(errors="surrogateescape"), self.name)

        row_names = [""] * layout.has_row_names  # A column without a name is left out.
        self.names = row_names + names
        reader.check_width(self.name, len(self.names))
        named = named_width(self.names) or 1
        super().__init__(request, row_names + rows[header.row])
        self._padded = _is_padded(layout)
        lengths = Counter(len(row) for row in rows[self._skipped_rows :] if len(row) >= named)
        width = max(lengths, key=lengths.__getitem__, default=len(self.names))
        reader.check_width(self.name, width)
        self._parser = RowParser(self.name, self.separator, len(self.names), named, width)
        self._parser.ends_empty = self._parser.any_ends_empty(rows[self._skipped_rows :])

    def whole_rows(self) -> Blocks:
        cutter = Cutter(self._data, self._parser, self._skipped_bytes, self._skipped_rows + 1)
        for columns, numbers, ragged in cutter:
            if self._padded:
                columns = [empty_to_null(pc.ascii_ltrim(column, " ")) for column in columns]
            cells = dict(zip(self.names, columns, strict=False))
            short = {numbers.index(number): error for number, error in ragged.items()}
            block = RawBlock(
                cells, len(numbers), reader.places(self.name, "row", numbers), cutter.done, short
            )
            # In a file of one column, a blank line is a row whose only value is missing.
            if len(self.names) > 1 and all(column.null_count for column in columns):
                is_filled = reduce(pc.or_, (column.is_valid() for column in columns))
                block = (
                    block.only(pc.indices_nonzero(is_filled).to_pylist()) if is_filled.false_count else block
                )
            if block.rows:
                yield block


def _is_padded(layout: Layout) -> bool:
    """Whether the header has a space after each separator."""
    later = [cell for cell in layout.rows[layout.header.row][1:] if cell]
    spaced = bool(later) and f"{layout.separator} " in layout.through(layout.header.row)
    return spaced and all(cell.startswith(" ") or f' "{cell}' in layout.text for cell in later)
