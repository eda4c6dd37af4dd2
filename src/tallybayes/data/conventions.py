"""How one file writes its numbers and dates, which a single block of it may not show."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ..files.source import Cells, RawBlock, Source, strings
from . import cells as written
from .cells import Ambiguous

_CELLS_INSPECTED = 10_000


class Conventions:
    """Reads the strings of one source as numbers and dates, and remembers what settled how."""

    def __init__(self, source: Source, numeric_columns: list[str]) -> None:
        self._source, self._numeric = source, numeric_columns
        self._decimal_marks: dict[str, str] = {}
        self._date_orders: dict[str, str | None] = {}
        self._doubt_points: bool | None = None

    def numbers(self, cells: pa.Array, name: str, block: RawBlock) -> pa.Array:
        if self._doubt_points is None:
            # 1.234 may be a thousand and more where commas are decimal marks, or are left free to be.
            starts = (_text(block.cells[other][:_CELLS_INSPECTED]) for other in self._numeric)
            self._doubt_points = self._source.separator == ";" or any(
                pc.match_substring(start, ",").true_count and written.decimal_mark(start) == ","
                for start in starts
            )
        mark = self._decimal_marks.get(name)
        try:
            return written.numbers(cells, name, block.place, decimal=mark, doubt_points=self._doubt_points)
        except Ambiguous:
            mark = (
                self._search(written.decimal_mark, [name], block)
                or self._search(written.decimal_mark, self._numeric, block)
                or ("." if self._source.separator == "," else None)
            )
            if mark is None:
                raise
        self._decimal_marks[name] = mark
        return written.numbers(cells, name, block.place, decimal=mark)

    def dates(self, cells: pa.Array, name: str, block: RawBlock) -> pa.Array:
        order = self._date_orders[name] = self._date_orders.get(name) or written.date_order(cells)
        try:
            return written.dates(cells, name, block.place, order=order)
        except Ambiguous:
            order = self._date_orders[name] = self._search(written.date_order, [name], block)
            if order is None:
                raise
        return written.dates(cells, name, block.place, order=order)

    def _search(
        self, shown: Callable[[pa.Array], str | None], names: list[str], current: RawBlock
    ) -> str | None:
        """The first convention that these columns show, anywhere in the source that can be reached."""
        blocks: Iterable[RawBlock] = [current] if self._source.live else self._source.batches(names)
        findings = (shown(_text(block.cells[name])) for block in blocks for name in names)
        return next(filter(None, findings), None)


def _text(cells: Cells) -> pa.Array:
    """The cells that are stored as text, which alone show how their author writes."""
    if isinstance(cells, list):
        return strings(value for value in cells if isinstance(value, str))
    return cells if isinstance(cells, pa.StringArray) else strings([])
