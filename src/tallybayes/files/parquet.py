"""Parquet, a few megabytes at a time however large its row groups are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import InputError, quote
from . import source
from .inputs import Input
from .source import Batches, RawBlock, Source


class Parquet(Source):
    format = "parquet"

    def __init__(self, data: Input) -> None:
        self.name, self._path = data.name, data.path
        with self._open() as file:
            schema = file.schema_arrow
        source.check_width(self.name, len(schema))
        self.names = schema.names
        self.keep_only = [name for name in self.names if name.startswith("__index_level_")]  # From pandas.
        self.types = {field.name: _plain(field.type) for field in schema}

    def batches(self, names: Sequence[str]) -> Batches:
        with self._open() as file:
            done, total = 0, file.metadata.num_rows
            for batch in file.iter_batches(_batch_rows(file, names), columns=names, use_threads=False):
                cells = {name: _decoded(batch.column(name)) for name in names}
                numbers = range(done + 1, done + len(batch) + 1)
                done += len(batch)
                yield RawBlock(cells, len(batch), source.numbered(self.name, "row", numbers), done / total)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            # Without a buffer size, Arrow loads each column of a row group whole.
            with pa.OSFile(str(self._path)) as raw:
                yield pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"Cannot read {self.name} as Parquet: {quote(str(error), 160)}. Export it again."
            ) from None


def _batch_rows(file: pq.ParquetFile, names: Sequence[str]) -> int:
    # Stored sizes understate repeated values, and the first rows may be short: trust the larger estimate.
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    sizes = [group.total_byte_size / group.num_rows for group in groups if group.num_rows]
    if first := next(file.iter_batches(64, columns=names, use_threads=False), None):
        sizes.append(sum(_decoded(column).nbytes for column in first.columns) / len(first))
    return max(1, int(source.BLOCK_BYTES / max([16, *sizes])))


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def _decoded(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    return cells.cast(pa.string()) if cells.type in (pa.large_string(), pa.string_view()) else cells
