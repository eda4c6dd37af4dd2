"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from ..errors import InputError, listing, quote, require
from . import source
from .header import SEARCHED_ROWS, column_names, find_header
from .inputs import Input
from .source import Batches, RawBlock, Request, Source, fold


class Workbook(Source):
    format = "excel"

    def __init__(self, data: Input, request: Request) -> None:
        calamine = require("python_calamine", "excel")
        # Opened as a stream, a workbook is recognised by its content and not its extension.
        with _reporting(data.name, calamine.CalamineError), data.path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
            titles = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet
                and (sheet.visible == calamine.SheetVisibleEnum.Visible or request.sheet)
            ]
            if request.sheet is not None:
                every, titles = titles, [title for title in titles if fold(title) == fold(request.sheet)]
                if not titles:
                    raise InputError(
                        f"{data.name} has no sheet {quote(request.sheet)}, only {listing(every)}."
                    )
            sheets = {title: book.get_sheet_by_name(title) for title in titles}
        tops = {
            title: [[_heading(cell) for cell in row] for row in islice(sheet.iter_rows(), SEARCHED_ROWS)]
            for title, sheet in sheets.items()
            if sheet.height
        }
        if not tops:
            raise InputError(f"{data.name} is empty.")
        headers = {title: find_header(rows, request) for title, rows in tops.items()}
        best = max(header[:2] for header in headers.values())
        title, *rivals = (title for title, header in headers.items() if header[:2] == best)
        if rivals and (headers[title].matches or not request.header):
            raise InputError(
                f"{data.name} has several sheets that could hold the data: {listing([title, *rivals])}. "
                "Choose one with --sheet."
            )
        self.name = f"{data.name}, sheet {quote(title)}"
        self.names = column_names(self.name, tops[title], headers[title], request)
        self._sheet, self._skipped = sheets[title], headers[title].row + request.header

    def batches(self, names: Sequence[str]) -> Batches:
        positions = {name: j for j, name in enumerate(self.names)}
        last = self._sheet.end[0] + 1
        rows: Iterator[tuple[int, list[Any]]] = islice(
            enumerate(self._sheet.iter_rows(), 1), self._skipped, None
        )
        if len(self.names) > 1:  # As in CSV, a blank in the only column is a row.
            rows = ((n, row) for n, row in rows if any(str(cell).strip() for cell in row))
        while taken := _take(rows):
            numbers = [number for number, _ in taken]
            cells = {name: [_value(row[positions[name]]) for _, row in taken] for name in names}
            yield RawBlock(cells, len(taken), source.numbered(self.name, "row", numbers), numbers[-1] / last)


def _take(rows: Iterator[tuple[int, list[Any]]]) -> list[tuple[int, list[Any]]]:
    taken, size = [], 0
    for number, row in rows:
        taken.append((number, row))
        size += sum(len(cell) + 8 if isinstance(cell, str) else 8 for cell in row)
        if size >= source.BLOCK_BYTES:
            break
    return taken


def _value(cell: object) -> object:
    """A workbook stores 7 as 7.0, and an empty cell comes as a string."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def _heading(cell: object) -> str:
    """A cell as the name of a column."""
    return str(cell).lower() if isinstance(cell, bool) else "" if cell == "" else str(_value(cell))


@contextmanager
def _reporting(name: str, failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (failure, OSError) as error:
        raise InputError(
            f"Cannot read {name} as a workbook: {quote(str(error), 160)}. "
            "If it is a zip archive, unpack it; if it has a password, save a copy without one."
        ) from None
