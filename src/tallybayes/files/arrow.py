"""Arrow's record batches, from Parquet or from a stream, as blocks of a few megabytes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, quote
from . import reader
from .reader import Blocks, RawBlock, Reader, blank_out
from .request import Request


class ArrowReader(Reader):
    """A reader of what states its columns' types in an Arrow schema."""

    def describe(self, schema: pa.Schema, request: Request) -> None:
        """Take the names and types from the schema, and from pandas's and Hugging Face's metadata."""
        reader.check_width(self.name, len(schema))
        self.names = reader.distinct_names(self.name, schema.names, request)
        self.keep_only = [name for name in self.names if name.startswith("__index_level_")]  # From pandas.
        self._class_labels = _class_labels(schema)
        self._categories = _categories(schema)
        self._brackets = dict(zip(self.names, map(_brackets, schema), strict=True))
        empty = (pa.nulls(0, field.type) for field in schema)
        self.types = {
            name: self._normalised(name, cells).type for name, cells in zip(self.names, empty, strict=True)
        }

    def unreadable(self, error: Exception) -> InputError:
        return InputError(
            f"Cannot read {self.name} as {self.format.title()}: {quote(str(error), 160)}. Export it again."
        )

    def regrouped(
        self, batches: Iterable[pa.RecordBatch], names: Sequence[str], place: str, total: int | None
    ) -> Blocks:
        """Blocks of about `BLOCK_BYTES`, from batches of any size that have these columns in this order."""
        done = 0
        for group in reader.in_blocks(self._pieces(batches, names), _size):
            rows = sum(map(len, group))
            parts = ([batch.column(at) for batch in group] for at in range(len(names)))
            columns = (arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays) for arrays in parts)
            numbers = reader.places(place, "row", range(done + 1, done + rows + 1))
            done += rows
            yield RawBlock(
                dict(zip(names, columns, strict=True)), rows, numbers, done / total if total else None
            )

    def _pieces(self, batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            step = max(len(batch) * reader.BLOCK_BYTES // max(_size(batch), 1), 1)
            for start in range(0, len(batch), step):
                piece = batch.slice(start, step)
                columns = [
                    self._normalised(name, cells) for name, cells in zip(names, piece.columns, strict=True)
                ]
                yield pa.RecordBatch.from_arrays(columns, list(names)) if names else piece

    def _normalised(self, name: str, cells: pa.Array) -> pa.Array:
        """Strings in one form, so that others need not know Arrow's many. Coded numbers stay categories."""
        if pa.types.is_dictionary(cells.type) and not _is_number(cells.type.value_type):
            return self._normalised(name, cells.dictionary).take(cells.indices)
        if brackets := self._brackets[name]:
            ends = getattr(cells, "storage", cells).to_pylist()
            return reader.arrow_strings(
                end and "{}{left}, {right}{}".format(*brackets, **end) for end in ends
            )
        if cells.type in (pa.large_string(), pa.string_view()):
            return cells.cast(pa.string())
        if pa.types.is_signed_integer(cells.type) and name in self._class_labels:
            cells = blank_out(cells, pc.not_equal(cells, pc.abs(cells)))  # -1 stands for no label.
        return cells.dictionary_encode() if name in self._categories and _is_number(cells.type) else cells


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())


def _decoded_size(cells: pa.Array) -> int:
    if pa.types.is_dictionary(cells.type) and len(cells.dictionary):
        if cells.type.value_type in (pa.string(), pa.large_string()):
            return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
        return int(len(cells) * cells.dictionary.nbytes // len(cells.dictionary))
    # PyArrow 18 cannot measure a slice of string views, but the whole of its buffers is a safe figure.
    size = (
        cells.get_total_buffer_size() if cells.type in (pa.string_view(), pa.binary_view()) else cells.nbytes
    )
    # A short cell, such as a boolean, takes this much once it has been converted.
    return int(max(size, 8 * len(cells)))


def _size(batch: pa.RecordBatch) -> int:
    return max(sum(map(_decoded_size, batch.columns)), 8 * len(batch))


def _metadata(schema: pa.Schema | pa.Field, writer: bytes) -> Any:
    return json.loads((schema.metadata or {})[writer])


# Other programs write the metadata, so what is not as expected is passed over.
_ODD_METADATA = (KeyError, TypeError, ValueError, AttributeError, RecursionError)


def _brackets(field: pa.Field) -> str:
    """The brackets, such as "(]", if this is a column of pandas's intervals."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    try:
        closed = getattr(kind, "closed", None) or _metadata(field, b"ARROW:extension:metadata")["closed"]
        is_interval = [end.name for end in getattr(kind, "storage_type", kind)] == ["left", "right"]
        return {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}[closed] * is_interval
    except _ODD_METADATA:
        return ""


def _class_labels(schema: pa.Schema) -> set[str]:
    try:
        features = _metadata(schema, b"huggingface")["info"]["features"]
        return {name for name, kind in features.items() if "_type" in kind and kind["_type"] == "ClassLabel"}
    except _ODD_METADATA:
        return set()


def _categories(schema: pa.Schema) -> set[str]:
    """Parquet gives back pandas's categories of numbers as plain numbers."""
    try:
        columns = _metadata(schema, b"pandas")["columns"]
        return {column["field_name"] for column in columns if column["pandas_type"] == "categorical"}
    except _ODD_METADATA:
        return set()
