"""From a source's raw cells to typed columns, the same way for every format."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from ..data import cells as convert
from ..data.cells import Ambiguous
from ..data.columns import Place
from ..errors import InputError, listing, quote
from .source import Cells, CellType, RawBlock, Source, blank_out, empty_to_null, strings, too_long


def spell(value: object) -> str | None:
    """A Python value as a CSV file would have it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return None if value != value else str(value)  # NaN is missing.


def as_strings(cells: Cells) -> pa.Array:
    return strings(map(spell, cells)) if isinstance(cells, list) else cells.cast(pa.string())


def as_kept(cells: Cells) -> pa.Array:
    """A column to pass through. Python values keep their type where they share one."""
    if not isinstance(cells, list):
        return cells
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds:
        return pa.nulls(len(cells))
    if kinds == {int, float} or (len(kinds) == 1 and kinds != {str}):
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return as_strings(cells)


def as_labels(cells: Cells, place: Place, *, typed: bool) -> pa.Array:
    """The target column: in its own type if `typed`, and otherwise as trimmed strings."""
    if isinstance(cells, list):
        cells = [_one_label(v, place, i) if isinstance(v, list) else v for i, v in enumerate(cells)]
    elif hasattr(cells.type, "value_type"):
        labels = [_one_label(value or [], place, i) for i, value in enumerate(cells.to_pylist())]
        cells = pa.array(labels, cells.type.value_type)
    if isinstance(cells, list) or not typed:
        return empty_to_null(pc.utf8_trim_whitespace(as_strings(cells)))
    return empty_to_null(cells) if cells.type == pa.string() else cells


def _one_label(labels: list[Any], place: Place, index: int) -> object:
    if any(label != labels[0] for label in labels):
        raise InputError(
            f"{place(index)} has several labels ({listing(labels, 4)}), which is not supported. "
            "Keep one label in each row, or train a model for each label."
        )
    return labels[0] if labels else None


def stated_type(kind: pa.DataType) -> CellType:
    """What a column is, given the type that its file states."""
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "date"
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return "number" if any(test(kind) for test in tests) else "string"


def is_image(cells: Cells) -> bool:
    return isinstance(cells, list) and isinstance(cells[0], Path)


class Converter:
    """Converts the batches of one source, and remembers how that source writes numbers and dates."""

    def __init__(self, source: Source, types: Mapping[str, CellType]) -> None:
        self._source = source
        self._numeric = [name for name, kind in types.items() if kind == "number"]
        self._decimals: dict[str, str] = {}
        self._orders: dict[str, str | None] = {}
        self._doubt_points: bool | None = None

    def convert(self, batch: RawBlock, name: str, kind: CellType, *, typed: bool) -> pa.Array:
        """One column. If it is `typed`, numbers and booleans may stand for strings."""
        cells = batch.cells[name]
        if isinstance(cells, list) or cells.type == pa.string():
            if kind == "number":
                return self._numbers(batch, name)
            if kind == "date":
                return self._dates(batch, name)
            return self._text(as_strings(cells), name, batch.place)
        stated = stated_type(cells.type)
        try:
            if pa.types.is_duration(cells.type):
                cells = cells.cast(pa.duration("us"), safe=False).cast(pa.int64())
            if kind == "number" and (stated == kind or cells.type == pa.bool_()):
                cells = cells.cast(pa.float64(), safe=False)
                return blank_out(cells, pc.is_nan(cells))
            if kind == stated == "date":
                return cells.cast(pa.timestamp("us"), safe=False)
            if kind == "string" and typed and (stated == "number" or cells.type == pa.bool_()):
                return cells.cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells
            spelt = RawBlock({**batch.cells, name: as_strings(cells)}, batch.rows, batch.place, batch.done)
        except pa.ArrowException:
            raise InputError(
                f"{self._source.name}: column {quote(name)} has the type {quote(str(cells.type))}, which "
                f"cannot be read as a {kind}. Convert it, or leave it out with --ignore."
            ) from None
        return self.convert(spelt, name, kind, typed=typed)

    def _text(self, cells: pa.Array, name: str, place: Place) -> pa.Array:
        if cells.nbytes > limits.CELL_BYTES:
            for index, size in enumerate(pc.binary_length(cells).to_pylist()):
                if size and size > limits.CELL_BYTES:
                    raise too_long(f"{place(index)}, column {quote(name)},")
        return empty_to_null(cells) if self._source.types else cells  # Other readers have seen to it.

    def _numbers(self, batch: RawBlock, name: str) -> pa.Array:
        if self._doubt_points is None:
            # 1.234 may be a thousand and more where commas are decimal marks, or are left free to be.
            starts = (_written(batch.cells[other][:10_000]) for other in self._numeric)
            self._doubt_points = self._source.separator == ";" or any(
                pc.match_substring(start, ",").true_count and convert.decimal_mark(start) == ","
                for start in starts
            )
        cells, decimal = batch.cells[name], self._decimals.get(name)
        if isinstance(cells, list):  # With an exponent, a stored 1.234 has only one reading.
            cells = strings(f"{value:.17e}" if isinstance(value, float) else spell(value) for value in cells)
        try:
            return convert.numbers(cells, name, batch.place, decimal=decimal, doubt_points=self._doubt_points)
        except Ambiguous:
            decimal = (
                self._search(convert.decimal_mark, [name], batch)
                or self._search(convert.decimal_mark, self._numeric, batch)
                or ("." if self._source.separator == "," else None)
            )
            if decimal is None:
                raise
        self._decimals[name] = decimal
        return convert.numbers(cells, name, batch.place, decimal=decimal)

    def _dates(self, batch: RawBlock, name: str) -> pa.Array:
        cells = as_strings(batch.cells[name])
        order = self._orders[name] = self._orders.get(name) or convert.date_order(cells)
        try:
            return convert.dates(cells, name, batch.place, order=order)
        except Ambiguous:
            order = self._orders[name] = self._search(convert.date_order, [name], batch)
            if order is None:
                raise
        return convert.dates(cells, name, batch.place, order=order)

    def _search(
        self, shown: Callable[[pa.Array], str | None], names: list[str], current: RawBlock
    ) -> str | None:
        """The first convention that these columns show, anywhere in the source that can be reached."""
        batches: Iterable[RawBlock] = [current] if self._source.live else self._source.batches(names)
        findings = (shown(_written(batch.cells[name])) for batch in batches for name in names)
        return next(filter(None, findings), None)


def _written(cells: Cells) -> pa.Array:
    """The cells that are stored as text, which alone show how their author writes."""
    if isinstance(cells, list):
        return strings(value for value in cells if isinstance(value, str))
    return cells if cells.type == pa.string() else strings([])
