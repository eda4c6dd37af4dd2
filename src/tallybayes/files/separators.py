"""How a file of delimited text is laid out, as its first rows show: its separator and its header."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

from .. import limits
from ..lazy import cached_property
from .header import SEARCHED_ROWS, Header, find_header, named_width
from .inputs import Input
from .names import fold
from .records import ALIGNED, records
from .request import Request

_SEPARATORS = "\t;|,"  # In a tie the comma loses, being the likeliest to occur inside cells.
_NO_SEPARATOR = "\x1f"  # For a file of one column, whose commas are text.
_DECLARED = re.compile(r'"?sep=([\t -~])"?[,;\t]*(?:[\r\n]|$)', re.I)  # Excel's way to name it.


@dataclass
class Layout:
    """The first rows of a file, if its separator is this one."""

    text: str
    separator: str
    rows: list[list[str]]
    ends: list[int]  # Of each row in the text.
    request: Request

    @classmethod
    def of(cls, text: str, separator: str, request: Request, *, final: bool) -> Layout:
        width = 0
        if separator == "\t":
            width = Counter(line.count("\t") + 1 for line in text.split("\n", 50)[:50]).most_common(1)[0][0]
        found = list(islice(records(text, separator, final=final, width=width, lenient=True), SEARCHED_ROWS))
        return cls(text, separator, [cells for cells, _ in found], [end for _, end in found], request)

    @cached_property
    def header(self) -> Header:
        return find_header(self.rows, self.request)

    def through(self, row: int) -> str:
        """The text to the end of this row, which may be -1."""
        return self.text[: self.ends[row]] if row >= 0 else ""

    @cached_property
    def regularity(self) -> float:
        """The share of rows with the usual number of cells, if most have it and it is more than one."""
        lengths = Counter(len(row) for row in self.rows if any(row))
        length, count = lengths.most_common(1)[0] if lengths else (0, 0)
        return count / lengths.total() if length > 1 and count > 0.6 * lengths.total() else 0

    @cached_property
    def has_row_names(self) -> bool:
        """Whether each row starts with a name that has no column in the header, as R writes tables.

        Rows that all have an unquoted separator in their first cell look the same, so that is not enough.
        """
        below = self._below_header()
        if not (self.request.header and below):
            return False
        header = self.rows[self.header.row]
        width, named = len(header) + 1, named_width(header)
        full = [at for at in below if len(self.rows[at]) == width]
        names = [self.rows[at][0] for at in full]
        if len(full) <= 0.9 * len(below) or not all(names) or len(set(names)) < len(names):
            return False
        if not any(self.rows[at][named].strip() for at in full):  # The rows only end with a separator.
            return False
        if all(self._starts_with_quote(at) for at in (self.header.row, *full)) or self.separator == "\t":
            return True
        if not all(name.isdecimal() and len(name) < 10 for name in names):
            return False
        if self.separator != ",":
            return True
        # "1,5" and "2,5" may be two numbers, but hardly if they count up for long.
        may_be_decimals = all(self.rows[at][1].isdecimal() for at in full)
        counts_up = all(int(a) + 1 == int(b) for a, b in pairwise(names))
        return named > 1 and counts_up and len(names) >= (4 if may_be_decimals else 2)

    @property
    def is_split(self) -> bool:
        return bool(self.rows) and len(self.rows[self.header.row]) + self.has_row_names > 1

    def shows_columns(self) -> bool:
        """Whether spaces separate columns here, and not words: every row must have as many as the header."""
        below = self._below_header()
        if not (below and self.is_split):
            return False
        width = len(self.rows[self.header.row]) + self.has_row_names
        if sum(len(self.rows[at]) == width for at in below) <= 0.9 * len(below):
            return False
        # Lines of text, one of which has the word "text", can be equally long by chance.
        only_strings = self.request.target is None and list(self.request.columns.values()) == ["string"]
        return not only_strings or (self.request.header and self._starts_with_quote(self.header.row))

    def _below_header(self) -> list[int]:
        return [at for at in range(self.header.row + 1, len(self.rows)) if "".join(self.rows[at]).strip()]

    def _starts_with_quote(self, row: int) -> bool:
        return self.text.startswith('"', self.ends[row - 1] if row else 0)


def best_layout(data: Input, request: Request) -> Layout:
    """Under the separator with which a row names the most wanted columns, or else rows are most regular."""
    layouts, final = _layouts(data, request)
    text = layouts[0].text
    if declared := _DECLARED.match(text):
        layout = Layout.of(text, declared[1], request, final=True)
        layout.rows[0] = []
        return layout
    best = max(layouts, key=_rank)
    if (best.header.matches and best.is_split) or (best.regularity and not request.header):
        return best
    # Spaces come last, since any text has them.
    for separator in " ", ALIGNED:
        spaced = Layout.of(text, separator, request, final=final)
        better = spaced.header.matches > best.header.matches or not (best.header.matches or best.regularity)
        # Under single spaces, a header that is lined up with its columns has empty names.
        if better and spaced.shows_columns() and all(spaced.rows[spaced.header.row][1:]):
            return spaced
    return best


def _rank(layout: Layout) -> tuple[object, ...]:
    """The greatest is the best. In a tie, a file has one column."""
    one_column = layout.separator == _NO_SEPARATOR
    if layout.header.matches:
        return layout.header, layout.is_split, one_column
    return Header(0, 0, 0), layout.is_split and layout.regularity, one_column


def _layouts(data: Input, request: Request) -> tuple[list[Layout], bool]:
    """One for each possible separator, and whether they are of the whole file."""
    size = 1 << 18
    while True:
        head = data.head(size)
        text, final = head.decode(errors="surrogateescape"), len(head) < size
        separators = _evident_separators(text, request) or _SEPARATORS + _NO_SEPARATOR
        layouts = [Layout.of(text, separator, request, final=final) for separator in separators]
        if final or size > limits.CELL_BYTES or all(layout.rows for layout in layouts):
            return layouts, final
        size = min(size * 8, limits.CELL_BYTES + 1)


def _evident_separators(text: str, request: Request) -> str:
    """Most files name every wanted column in their first line, which leaves little to try."""
    line, wanted = re.split("[\r\n]", text[:10_000], maxsplit=1)[0], set(map(fold, request.names))
    return "".join(
        separator
        for separator in (_SEPARATORS if request.header and wanted else "")
        if separator in line and wanted <= {fold(cell.strip(' "')) for cell in line.split(separator)}
    )
