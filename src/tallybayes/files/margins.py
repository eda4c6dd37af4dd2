"""The rows at either end of a table that are not data: units, a survey's questions, totals and notes."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from ..errors import listing, notify
from .reader import Blocks, Cells, RawBlock, Reader
from .repeated_headers import RepeatedHeaders
from .request import Request
from .spellings import GAP_WORDS, is_value

_TOP_ROWS = 3  # At most so many rows are left out below the header.
MARGIN_ROWS = 10  # At most so many rows are left out at the end, where there may be footnotes.
_ROWS_COMPARED = 200
_ROWS_TO_KNOW_A_COLUMN = 20


class Grid(Reader):
    """A table as people lay one out, in CSV or a sheet."""

    def __init__(self, request: Request, header: Sequence[str]) -> None:
        """The reader's `names` must be set. `header` is the row that they were taken from."""
        self._repeated_headers = RepeatedHeaders(self.names, header if request.header else ())
        remembered = (word for notation in request.notations.values() for word in notation.missing)
        self._gaps = {"", *GAP_WORDS, *(word.lower() for word in (*request.missing, *remembered))}
        self._reported_rows: set[str] = set()  # Each gets one notice, however many passes there are.

    @abstractmethod
    def whole_rows(self) -> Blocks:
        """One pass over every column, so that which rows are data does not depend on what is asked for."""

    def blocks(self, names: Sequence[str]) -> Blocks:
        with closing(self.whole_rows()) as whole:
            blocks = (block for block in map(self._repeated_headers.removed_from, whole) if block.rows)
            previous, block = None, next(blocks, None)
            while block:
                # Reading ahead would delay the first block, so it waits until the input may have ended.
                may_be_last = block.done in (None, 1)
                following = next(blocks, None) if may_be_last else None
                if (data := self._data_of(block, previous, may_be_last and not following)).rows:
                    yield data
                previous, block = block, following if may_be_last else next(blocks, None)

    def _data_of(self, block: RawBlock, previous: RawBlock | None, is_last: bool) -> RawBlock:
        """The block without its margins. Only there may a row have too few cells."""
        start, stop = 0, block.rows
        while is_last and stop > max(block.rows - MARGIN_ROWS, 0):
            above = block.part(max(stop - _ROWS_COMPARED, 0), stop - 1)
            if not self._is_margin(block, stop - 1, previous or above, is_last=True):
                break
            stop -= 1
        top = 0 if previous else min(_TOP_ROWS, stop - 2)
        while start < top and self._is_margin(block, start, block.part(top, min(top + _ROWS_COMPARED, stop))):
            start += 1
        if ragged := [error for row, error in block.ragged.items() if start <= row < stop]:
            raise ragged[0]
        for row in (*range(start), *range(stop, block.rows)):
            if (place := block.place(row)) not in self._reported_rows:
                self._reported_rows.add(place)
                shown = listing(self._row(block, row).values(), 3)
                notify(f"{place} does not fit its columns, so it is left out as not data: {shown}.")
        return block.part(start, stop)

    def _is_margin(self, block: RawBlock, row: int, body: RawBlock, is_last: bool = False) -> bool:
        """Whether a row is unlike the `body` in several cells. One stray cell is a mistake in real data."""
        filled = self._row(block, row)
        words = [name for name, cell in filled.items() if not is_value(cell)]
        if not words or len(block.cells) < 2 or body.rows < 2:
            return False
        misfits = new_categories = new_gaps = 0
        for name in dict.fromkeys([*words, *block.cells]):
            seen = Counter(others := self._filled(body.cells[name]))
            if name not in filled:
                new_gaps += len(others) == min(body.rows, _ROWS_COMPARED)
            elif filled[name] in seen:
                return False
            elif name in words and others:
                some = others[:_ROWS_TO_KNOW_A_COLUMN]
                if sum(map(is_value, some)) > len(some) / 2:
                    misfits += 1
                else:  # Each of a column's categories comes again and again.
                    new_categories += len(some) == _ROWS_TO_KNOW_A_COLUMN and min(seen.values()) > 2
        if not misfits:
            return new_categories > 1 and len(words) == len(filled) and not is_last
        # A caption, such as "Total", and figures after it.
        is_total = is_last and words == list(filled)[:1] and not any(map(str.isdigit, filled[words[0]]))
        return is_total or misfits + new_categories + new_gaps > 1

    def _row(self, block: RawBlock, row: int) -> dict[str, Any]:
        return {
            name: cell for name, cells in block.cells.items() for cell in self._filled(cells[row : row + 1])
        }

    def _filled(self, cells: Cells) -> list[Any]:
        """The first cells, without the gaps."""
        some = cells[:_ROWS_COMPARED]
        listed = some if isinstance(some, list) else some.to_pylist()
        return [cell for cell in listed if cell is not None and str(cell).strip().lower() not in self._gaps]
