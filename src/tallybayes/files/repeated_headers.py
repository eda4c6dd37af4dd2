"""The header rows that joining several files has left among a table's data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from .reader import Cells, RawBlock, arrow_strings
from .spellings import is_value

# A later file's byte-order mark stays in its first cell, and keeps that cell's quotes from being parsed.
_AROUND_A_NAME = ' "\ufeff'


class RepeatedHeaders:
    """`header` is the header row as it is written, and `names` are the reader's names for its columns."""

    def __init__(self, names: Sequence[str], header: Sequence[str]) -> None:
        named = {name: cell for name, cell in zip(names, header, strict=False) if cell.strip()}
        # One name may well be a value of its column, and names such as 0, 1, 2 may well be a row of data.
        is_unlike_data = len(named) > 1 and not all(map(is_value, named.values()))
        self._columns = list(named) if is_unlike_data else []
        self._header = _normalised(arrow_strings(named.values()))

    def removed_from(self, block: RawBlock) -> RawBlock:
        if not self._columns:
            return block
        # Most blocks have none, which the column that is cheapest to search is enough to show.
        smallest = min((block.cells[name] for name in self._columns), key=lambda c: getattr(c, "nbytes", 0))
        if not pc.is_in(_normalised(_as_strings(smallest).unique()), self._header).true_count:
            return block
        columns = [_normalised(_as_strings(block.cells[name])) for name in self._columns]
        has_only_names = reduce(pc.and_, (pc.is_in(column, self._header) for column in columns))
        header, repeats = self._header.to_pylist(), set()
        for row in pc.indices_nonzero(has_only_names).to_pylist():
            cells = [column[row].as_py() for column in columns]
            if cells == header:
                repeats.add(row)
            elif sorted(cells) == sorted(header):
                raise InputError(
                    f"{block.place(row)} repeats the header, with the columns in another order. "
                    "If files were joined there, give them separately."
                )
        return block.only([row for row in range(block.rows) if row not in repeats]) if repeats else block


def _as_strings(cells: Cells) -> pa.Array:
    return (
        arrow_strings(None if cell is None else str(cell) for cell in cells)
        if isinstance(cells, list)
        else cells
    )


def _normalised(cells: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim(cells, _AROUND_A_NAME))
