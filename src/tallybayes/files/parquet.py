"""Parquet files and partitioned folders of them, a few megabytes at a time however they are stored."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import InputError, listing, notify, quote
from . import reader
from .arrow import ArrowReader
from .inputs import PARQUET, Input, display, reporting
from .names import fold
from .reader import Blocks, RawBlock, Reader
from .request import Request
from .unsupported import refuse_versioned

_PARTITION = re.compile(r"([^=]+)=(.*)", re.S)
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # As Hive, Spark and Arrow write it, and as DuckDB does.
_SHARD = re.compile(r"part[-._]\d|data_\d")  # As Spark, Arrow, Dask and DuckDB name the parts of one table.
_MOST_BLOCKS_PER_READ = 3  # Even if all the cells are as long as the longest.
_ROWS_OF_UNKNOWN_LENGTH = 1024


class Parquet(ArrowReader):
    """One file. The `key=value` folders above it are further columns, which are read only by name."""

    format = "parquet"

    def __init__(
        self, name: str, open: Callable[[], IO[bytes]], folders: Sequence[str], request: Request
    ) -> None:
        self.name, self._open_bytes = name, open
        with self._open() as file:
            schema, self.rows = file.schema_arrow, file.metadata.num_rows
        self.describe(schema, request)
        self._stored = set(self.names)
        stored = set(map(fold, self.names))
        self.partition = {key: value for key, value in _partition(folders).items() if fold(key) not in stored}
        self.names, self.keep_only = [*self.names, *self.partition], [*self.keep_only, *self.partition]

    def blocks(self, names: Sequence[str]) -> Blocks:
        stored = [name for name in names if name in self._stored]
        for block in self.regrouped(self._record_batches(stored), stored, self.name, self.rows):
            for name in set(names) - set(stored):
                block.cells[name] = pa.repeat(reader.arrow_strings([self.partition.get(name)])[0], block.rows)
            yield block

    def _record_batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        with self._open() as file, self._open(dictionaries_of=file.metadata) as undecoded:
            # By number, since a name can be repeated, and a dot in it would be taken for a struct's field.
            leaves = _leaves(file.schema_arrow)
            wanted = [leaf for at in self.positions(names) for leaf in leaves[at]]
            for group in range(file.num_row_groups):
                rows = _rows_per_read(undecoded, group, wanted)
                for batch in file.reader.iter_batches(rows, [group], wanted, use_threads=False):
                    self._check_nested(batch, names)
                    yield batch

    def _check_nested(self, batch: pa.RecordBatch, names: list[str]) -> None:
        """Arrow does not check strings as it reads them, and later fails on a bad one in a list or struct."""
        for name, cells in zip(names, batch.columns, strict=True):
            try:
                if getattr(cells.type, "storage_type", cells.type).num_fields:
                    cells.validate(full=True)
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"{self.name}: column {quote(name)} is damaged: {quote(str(error), 160)}. "
                    "Export it again, with its text as UTF-8."
                ) from None

    @contextmanager
    def _open(self, dictionaries_of: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
        """With `dictionaries_of` the file's metadata, strings are not decoded."""
        undecoded = dictionaries_of and list(range(dictionaries_of.num_columns))
        try:
            with self._open_bytes() as raw:
                yield pq.ParquetFile(
                    raw,
                    metadata=dictionaries_of,
                    read_dictionary=undecoded,
                    buffer_size=1 << 20,  # Without one, Arrow loads each column of a row group whole.
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="us",  # Nanoseconds wrap round after the year 2262.
                )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise self.unreadable(error) from None


def open_file(data: Input, path: str, request: Request) -> Parquet:
    refuse_versioned(path)
    file = Parquet(data.name, data.open, Path(path).parent.parts, request)
    named = set(map(fold, request.names))
    if request.others and (unused := [key for key in file.partition if fold(key) not in named]):
        notify(
            f"The columns {listing(unused)} are only in the names of folders, and are left out. "
            "To learn from them, give the folder that holds those folders, and not its files."
        )
    return file


def _partition(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = filter(None, map(_PARTITION.fullmatch, folders))
    return {unquote(pair[1]): None if pair[2] in _NO_VALUE else unquote(pair[2]) for pair in pairs}


def _leaves(schema: pa.Schema) -> list[range]:
    """The Parquet columns that store each of the schema's."""

    def count(kind: pa.DataType) -> int:
        kind = getattr(kind, "storage_type", kind)
        return sum(count(kind.field(at).type) for at in range(kind.num_fields)) or 1

    leaves = [range(0)]
    for field in schema:
        leaves.append(range(leaves[-1].stop, leaves[-1].stop + count(field.type)))
    return leaves[1:]


def _rows_per_read(undecoded: pq.ParquetFile, group: int, leaves: list[int]) -> int:
    """A block's worth of average rows, or fewer where some rows may be far longer than the average."""
    # Reading no rows raises an error for damaged metadata, on which `column` would abort the process.
    if leaves:
        next(undecoded.reader.iter_batches(0, [group], leaves, use_threads=False), None)
    stored = undecoded.metadata.row_group(group)
    columns = [stored.column(leaf) for leaf in leaves]
    size = sum(max(column.total_uncompressed_size, 8 * column.num_values) for column in columns)
    rows = min(stored.num_rows, stored.num_rows * reader.BLOCK_BYTES // max(size, 1))
    most_bytes, longest_row = _MOST_BLOCKS_PER_READ * reader.BLOCK_BYTES, 1
    for leaf, column in zip(leaves, columns, strict=True):
        if column.physical_type != "BYTE_ARRAY" or rows * column.total_uncompressed_size <= most_bytes:
            continue
        shares_prefixes = any(encoding.startswith("DELTA") for encoding in column.encodings)
        if shares_prefixes or column.total_uncompressed_size > most_bytes:
            rows = min(rows, _ROWS_OF_UNKNOWN_LENGTH)
        # A repeated value is stored once, so only the dictionary shows how long the rows can be.
        if not shares_prefixes and any("DICTIONARY" in encoding for encoding in column.encodings):
            first = next(undecoded.reader.iter_batches(1, [group], [leaf], use_threads=False))
            longest_row += _longest_entry(first.column(0))
    return max(min(rows, most_bytes // longest_row), 1)


def _longest_entry(cells: Any) -> int:
    while cells.type.num_fields:  # Down to the one leaf that was read.
        cells = cells.field(0) if pa.types.is_struct(cells.type) else cells.values
    if not pa.types.is_dictionary(cells.type):
        return 0
    return int(pc.max(pc.binary_length(cells.dictionary)).as_py() or 0)


class _Dataset(Reader):
    """A folder of Parquet files that are one table. A column that a file lacks is missing in its rows."""

    format = "parquet"

    def __init__(self, folder: str, paths: list[Path], request: Request) -> None:
        self.name = display(folder)
        self._files = [
            Parquet(display(path), partial(pa.OSFile, str(path)), path.parent.parts, request)
            for path in paths
        ]
        self.names = list(dict.fromkeys(name for file in self._files for name in file.names))
        # Folders above the one that was named say nothing about its rows but what they all share.
        inside = {key for path in paths for key in _partition(path.relative_to(folder).parent.parts)}
        self.keep_only = list({name for file in self._files for name in file.keep_only} - inside)
        types = ((name, kind) for file in reversed(self._files) for name, kind in file.types.items())
        self.types = {name: kind for name, kind in types if kind != pa.null()}

    def blocks(self, names: Sequence[str]) -> Blocks:
        done, total = 0, sum(file.rows for file in self._files)
        for file in self._files:
            for block in file.blocks(names):
                done += block.rows
                for name in (self.types.keys() - file.names).intersection(names):
                    block.cells[name] = pa.nulls(block.rows, self.types[name])
                yield RawBlock(block.cells, block.rows, block.place, done / total)


def open_folder(folder: str, request: Request) -> _Dataset | None:
    """The folder as one table, if it is one. train.parquet beside test.parquet is not."""
    with reporting(display(folder)):
        paths = []
        for path in _visible_files(Path(folder)):
            *folders, name = path.relative_to(folder).parts
            is_part = folders or _SHARD.match(name) or Path(folder).suffix == ".parquet"
            if not (is_part and all(map(_PARTITION.fullmatch, folders)) and _is_parquet(path)):
                return None
            paths.append(path)
    return _Dataset(folder, paths, request) if paths else None


def _visible_files(folder: Path) -> Iterator[Path]:
    """In order, without bookkeeping such as _SUCCESS and .crc files."""
    for path in sorted(folder.iterdir()):
        if _PARTITION.fullmatch(path.name) or not path.name.startswith((".", "_")):
            is_partition = _PARTITION.fullmatch(path.name) and path.is_dir()
            yield from _visible_files(path) if is_partition else [path]


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == PARQUET[:4]
