"""Results as CSV, JSON Lines or Parquet. Only Parquet imports PyArrow."""

from __future__ import annotations

import gzip
import json
import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any, Literal, Protocol, cast

from ..atomic import replacing
from ..errors import InputError, quote

Format = Literal["csv", "jsonl", "parquet"]
Columns = Mapping[str, Any]  # Sequences, NumPy arrays or Arrow arrays, all of one length.

_FORMATS: dict[str, Format] = {
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r" *[+-](?:(?:\d+(?:[.,]\d*)*|\.\d+)(?:[eE][+-]?\d+)?)? *")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Writer(Protocol):
    def write(self, columns: Columns) -> None:
        """Add rows. Every call must have the same columns."""


@contextmanager
def open_writer(path: str | os.PathLike[str] | None, format: Format | None = None) -> Iterator[Writer]:
    """Write to a file, which is replaced only on success, or to standard output (None or "-")."""
    name = "-" if path is None else os.fspath(path)
    suffix = os.path.splitext(name.lower().removesuffix(".gz"))[1]
    format = format or _FORMATS.get(suffix, "csv")
    terminal = name == "-" and sys.stdout.isatty()
    if format == "parquet" and terminal:
        raise InputError("Parquet cannot be shown in a terminal. Name a file with -o.")
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError(f"Cannot write the workbook {quote(name)}. Write a .csv file, which Excel opens.")
    if suffix in (".zip", ".bz2", ".xz", ".zst"):
        raise InputError(f"Cannot write the archive {quote(name)}. End the name with .gz to compress it.")
    with ExitStack() as stack:
        sys.stdout.flush()
        file: IO[bytes] = sys.stdout.buffer if name == "-" else stack.enter_context(replacing(name))
        if name.lower().endswith(".gz") and format != "parquet":
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        if format == "parquet":
            parquet = _Parquet(file, stack)
            yield parquet
            parquet.flush()
        elif format == "jsonl":
            yield JsonLines(file, terminal)
        else:
            yield _Csv(file, terminal, "\t" if suffix == ".tsv" else ",")


class _Csv:
    def __init__(self, file: IO[bytes], terminal: bool, separator: str) -> None:
        self._file, self._terminal, self._separator = file, terminal, separator
        # Semicolons and tabs too: a spreadsheet that splits at them could find a formula after one.
        self._needs_quotes = re.compile('[",;\t\r\n]')
        self._started = False

    def write(self, columns: Columns) -> None:
        rows = list(
            zip(*(map(self._cell, python_values(column)) for column in columns.values()), strict=True)
        )
        if not self._started:
            rows.insert(0, tuple(map(self._cell, columns)))
            self._started = True
        # A lone empty cell is quoted, because readers skip blank lines.
        _write_lines(self._file, [self._separator.join(row) or '""' for row in rows])

    def _cell(self, value: object) -> str:
        if value is None or value != value:
            return ""
        if isinstance(value, int | float):
            return str(value)
        text = _json(value) if isinstance(value, list | dict) else str(value)
        if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
            text = "'" + text
        if self._terminal:
            text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
        return '"' + text.replace('"', '""') + '"' if self._needs_quotes.search(text) else text


class JsonLines:
    def __init__(self, file: IO[bytes], terminal: bool) -> None:
        self._file, self._terminal = file, terminal

    def write(self, columns: Columns) -> None:
        rows = zip(*map(python_values, columns.values()), strict=True)
        lines = [_json(dict(zip(columns, row, strict=True))) for row in rows]
        if self._terminal:
            lines = [_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", line) for line in lines]
        _write_lines(self._file, lines)


class _Parquet:
    """Gathers rows into row groups. The first one fixes the types, so it waits for a value in each column."""

    _GROUP_BYTES, _MOST_BYTES_HELD = 8 << 20, 64 << 20

    def __init__(self, file: IO[bytes], cleanup: ExitStack) -> None:
        self._file, self._cleanup = file, cleanup
        self._writer: Any = None
        self._tables: list[Any] = []
        self._untyped: set[str] | None = None
        self._size = 0

    def write(self, columns: Columns) -> None:
        import pyarrow as pa

        table = pa.table(dict(columns))
        untyped = {field.name for field in table.schema if field.type in _default_types()}
        self._untyped = untyped if self._untyped is None else self._untyped & untyped
        self._tables.append(table)
        self._size += table.nbytes
        if self._size >= (self._MOST_BYTES_HELD if self._untyped else self._GROUP_BYTES):
            self.flush()

    def flush(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            if self._writer is None:
                schemas = [table.schema for table in self._tables] or [pa.schema([])]
                fields = pa.unify_schemas(schemas, promote_options="permissive")
                schema = pa.schema(f.with_type(_default_types().get(f.type, f.type)) for f in fields)
                self._writer = self._cleanup.enter_context(pq.ParquetWriter(self._file, schema))
            tables = [table.cast(self._writer.schema) for table in self._tables]
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"A column changes type, which Parquet cannot hold: {quote(str(error), 160)}. "
                "Write CSV or JSON Lines instead."
            ) from None
        if tables:
            self._writer.write_table(pa.concat_tables(tables))
        self._tables, self._untyped, self._size = [], set(), 0


def _default_types() -> dict[Any, Any]:
    """The types of columns that have shown no value, each with the type that it gets if they never do."""
    import pyarrow as pa

    return {pa.null(): pa.string(), pa.list_(pa.null()): pa.list_(pa.string())}


def python_values(column: Any) -> list[Any]:
    """A column's cells, to be shown. Bytes that are not UTF-8 become replacement characters."""
    if hasattr(column, "to_pylist"):
        if str(column.type) == "string":  # Nothing makes a Parquet file's strings valid.
            column = column.cast("binary")
        values = column.to_pylist()
        if "binary" in str(column.type):
            return [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]
        return values
    values = column.tolist() if hasattr(column, "tolist") else column
    return [value.item() if hasattr(value, "item") else value for value in values]  # NumPy's scalars.


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode


def _json(value: object) -> str:
    try:
        return _encode(value)
    except ValueError:  # JSON has no NaN or infinity. They are rare, so they are sought only now.
        return _encode(_with_nulls(value))


def _with_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_nulls(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_nulls, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_lines(file: IO[bytes], lines: list[str]) -> None:
    file.write("\n".join([*lines, ""]).encode(errors="backslashreplace"))
    file.flush()
