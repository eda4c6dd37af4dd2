"""The cell types. Each turns cells from any source into its column, by the column's notation."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..files.request import Request
from ..files.spellings import date_readings, number_readings
from ..kernels import Array
from ..kernels._core import Strings
from . import categories, version_1_cells
from .columns import Column, Spec, as_strings, cell_type
from .convert import to_column


class _CellType:
    """Lists, bytes and images, which have no notation."""

    def convert(self, cells: Any, spec: Spec) -> Column:
        return to_column(cells, spec)


class _String(_CellType):
    def convert(self, cells: Any, spec: Spec) -> Column:
        return categories.as_learned(to_column(cells, spec), cells, spec)


class _Number(_CellType):
    """Strings are parsed as numbers. Dates stay dates, since a kind for numbers may count either."""

    dtype = "f8"

    def convert(self, cells: Any, spec: Spec) -> Column:
        is_arrow_text = type(cells).__name__ == "StringArray" and hasattr(cells, "buffers")
        column = cells if is_arrow_text else self._unparsed(cells, spec)
        if is_arrow_text or isinstance(column, Strings):
            column = self._parsed(column, spec)
        assert isinstance(column, np.ndarray)
        if spec.notation.missing and column.ndim == 1 and column.dtype.kind != "b":
            return _with_gaps_for(spec.notation.missing, column)
        return column

    def _unparsed(self, cells: Any, spec: Spec) -> Column:
        return to_column(cells, spec)

    def _parsed(self, texts: Any, spec: Spec) -> Column:
        if isinstance(texts, Strings) and not any(texts := texts.tolist()):
            return np.full(len(texts), None, self.dtype)
        from ..files.reader import arrow_strings  # These need PyArrow, which is slow to import.
        from .parsing import DATES, NUMBERS

        parser = DATES if self is DATE else NUMBERS
        cells = arrow_strings(texts) if isinstance(texts, list) else texts
        values = to_column(parser.parse(cells, spec), Spec(spec.name))
        return np.empty(0, self.dtype) if isinstance(values, Strings) else values


class _Date(_Number):
    """Strings are parsed as dates, and so are numbers such as 20240131."""

    dtype = "M8[us]"

    def _unparsed(self, cells: Any, spec: Spec) -> Column:
        column = to_column(cells, spec)
        return as_strings(column) if cell_type(column) == "number" else column


def gap_values(missing: tuple[str, ...], is_date: bool) -> list[float]:
    """The user's words for a gap, such as "-999", as the values that a typed column would hold for them."""
    if is_date:
        return [at for word in missing for at in date_readings(word).values()]
    return [value for word in missing for value in list(number_readings(word).values())[:1]]


def _with_gaps_for(missing: tuple[str, ...], column: Array) -> Array:
    is_date = column.dtype.kind == "M"
    values = gap_values(missing, is_date)
    is_gap = np.isin(column, np.array(values, "M8[us]") if is_date else values)
    return (
        np.where(is_gap, np.datetime64("NaT", "us") if is_date else np.nan, column)
        if is_gap.any()
        else column
    )


NUMBER, DATE = _Number(), _Date()
_CELL_TYPES = {"number": NUMBER, "date": DATE, "string": _String()}
_CELL_TYPES |= dict.fromkeys(("list", "bytes", "image"), _CellType())


def convert(cells: Any, spec: Spec, request: Request, *, from_file: bool = False) -> Column:
    """The one way from a source's cells to a column: of the wanted type, or else of their own."""
    if request.legacy:
        cells = version_1_cells.adapted(cells, spec, request.legacy, from_file)
    if spec.wanted:
        return _CELL_TYPES[spec.wanted].convert(cells, spec)
    column = to_column(cells, spec)
    return _CELL_TYPES[cell_type(column)].convert(column, spec) if spec.notation.missing else column
