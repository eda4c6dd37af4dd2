"""Files of any format, and tables in memory, as one series of chunks of converted columns."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from math import prod
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ..errors import InputError, listing, quote
from ..files import reader as readers
from ..files.formats import open_reader
from ..files.images import LARGEST_OWN_SHAPE
from ..files.inputs import check_encoding
from ..files.names import fold
from ..files.reader import Cells, RawBlock, Reader
from ..files.request import Notation, Request
from .batch import Batch
from .cell_types import convert
from .columns import Column, Conventions, Spec, as_strings, cell_type, oversized_row
from .convert import is_category
from .file_types import has_any_word, infer_types, stated_type
from .frames import open_frame
from .holders import is_mostly_absent
from .names import Names, needed_columns, notice_absent_keys, notice_no_keys
from .raw import as_kept, as_labels


@dataclass(frozen=True)
class Chunk:
    """A few megabytes of rows from one file."""

    batch: Batch
    labels: Any  # The target's cells, as `read_labels` takes them.
    kept: dict[str, pa.Array]
    done: float | None  # The fraction of all the files that has been read with it.


class _Table(NamedTuple):
    """One file or frame."""

    reader: Reader
    columns: dict[str, str]  # Its own name for each of the request's columns that it has, the target too.
    kept: dict[str, str]
    folder: str  # A table that names image files usually names them from where it lies.
    conventions: Conventions

    def blocks(self) -> readers.Blocks:
        return self.reader.blocks(list(dict.fromkeys([*self.columns.values(), *self.kept.values()])))


class Chunks:
    """The rows of some paths or tables, in chunks that all have the same columns and types."""

    format: str  # The first file's `Reader.format`.
    types: dict[str, str | None]  # Of every column but the target. None until some cells show it.
    inputs: tuple[str, ...]  # The first file's columns in order, ignored ones too, but not the target.
    labels_are_typed: bool  # Whether the files state the target's type. If not, labels come as strings.

    def __init__(self, data: Sequence[Any], request: Request) -> None:
        if not data:
            raise InputError("No files were given.")
        check_encoding(request.encoding)
        self._request, self._shapes, target = request, dict(request.shapes), request.target
        self._keys_checked: set[Reader] = set()
        self._told_of_no_keys = False
        # Readers choose how to read a file by the columns that it must have.
        self._needed = {
            key: request.columns[key] for key in needed_columns(request.columns, request.optional)
        }
        reader_request = replace(request, columns=self._needed, ignore=[*request.ignore, *request.optional])
        reader_request = replace(reader_request, once=request.once and len(data) == 1)
        with ExitStack() as cleanup:
            self._tables = _tables(data, [_open(one, reader_request, cleanup) for one in data], request)
            first = self._tables[0]
            self.format, self.inputs = first.reader.format, _inputs(first, target)
            self.labels_are_typed = target is not None and self._has_one_stated_type(target)
            # The block that types are inferred from also starts the first pass, so it is read only once.
            self._later_blocks = cleanup.enter_context(closing(first.blocks()))
            self._first_block, self._can_resume = next(self._later_blocks, None), True
            keys = first.columns if request.others else {**request.columns, **first.columns}
            self.types = self._types([key for key in keys if key != target])
            seen = self._first_block.cells if self._first_block and first.reader.keyed else {}
            self._mostly_absent = {
                key for key, name in first.columns.items() if is_mostly_absent(seen.get(name, ()))
            }
            for table in self._tables:
                numeric = (key for key in table.columns if self.types.get(key) == "number")
                table.conventions.numeric = {table.columns[k]: request.notation(k).style for k in numeric}
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def __iter__(self) -> Iterator[Chunk]:
        resume, self._can_resume = self._can_resume, False
        for index, table in enumerate(self._tables):
            if resume and index == 0:
                blocks: Iterator[RawBlock] = chain(
                    [self._first_block] if self._first_block else [], self._later_blocks
                )
                self._first_block = None
            elif table.reader.live:
                raise InputError(f"{table.reader.name} was opened for one pass and cannot be read again.")
            else:
                blocks = table.blocks()
            for block in blocks:
                done = None if block.done is None else (index + block.done) / len(self._tables)
                yield from (self._chunk(table, piece, done) for piece in self._pieces(block))
                if self._request.progress and done is not None:
                    self._request.progress(done)

    def read_tags(self) -> None:
        """From the next pass on, take each row's labels as a set of tags."""
        self._request = replace(self._request, tagged=True)

    def notations(self) -> dict[str, Notation]:
        """How the rows read so far are written."""

        def of(key: str, table: _Table) -> Notation:
            style = table.conventions.styles.get(table.columns.get(key, key), "")
            return Notation(style, self._request.missing, key in self._mostly_absent)

        return {
            key: reduce(Notation.joined, (of(key, table) for table in self._tables)) for key in self.types
        }

    # Converting

    def _pieces(self, block: RawBlock) -> Iterator[RawBlock]:
        """The block in parts, since megabytes of paths or compressed images can be gigabytes of pixels."""
        shapes = [self._shape(key) or LARGEST_OWN_SHAPE for key in self.types if self.types[key] == "image"]
        step = max(readers.BLOCK_BYTES // sum(map(prod, shapes)), 1) if shapes else block.rows
        return (block.part(start, start + step) for start in range(0, block.rows, step))

    def _shape(self, key: str) -> tuple[int, ...]:
        return self._shapes.get(key) or (self._request.image_shape if self.types[key] == "image" else ())

    def _chunk(self, table: _Table, block: RawBlock, done: float | None) -> Chunk:
        table.conventions.block, target = block.cells, self._request.target
        cells = {key: block.cells[name] for key, name in table.columns.items()}
        labels = None
        if target is not None:
            labels = as_labels(cells.pop(target), block.place, self.labels_are_typed, self._request)
        columns = {key: self._column(table, block, key) for key in self.types}
        if table.reader.keyed and not self._request.others:
            self._notice_keys(table.reader, cells, block)
        categories = frozenset(key for key in cells if is_category(cells[key]))
        kept = {key: as_kept(block.cells[name]) for key, name in table.kept.items()}
        return Chunk(Batch(block.rows, columns, None, block.place, categories), labels, kept, done)

    def _column(self, table: _Table, block: RawBlock, key: str) -> Column:
        name, wanted, reader = table.columns.get(key), self.types[key], table.reader
        cells = [None] * block.rows if name is None else block.cells[name]
        notation = self._request.notation(key)
        spec = Spec(
            name or key, wanted, self._shape(key), block.place, table.folder, notation, table.conventions
        )
        if reader.format in ("folder", "fasttext") and wanted == "string":  # An empty text is a gap.
            cells = [cell or None for cell in cells]
        column = convert(cells, spec, self._request, from_file=reader.format != "memory")
        if wanted == "string" and not reader.types:  # Else one block could be numbers.
            column = as_strings(column)
        if (row := oversized_row(column)) is not None:
            raise readers.too_long(f"{block.place(row)}, column {quote(spec.name)},")
        if (found := cell_type(column)) in ("list", "image", "bytes"):  # Later chunks must agree with this.
            self.types[key] = found
            if all(shape := column.shape[1:]):  # type: ignore[union-attr]
                self._shapes.setdefault(key, shape)
        elif wanted is None and found == "string" and column.nbytes:
            self.types[key] = found
        return column

    def _notice_keys(self, reader: Reader, cells: Mapping[str, Cells], block: RawBlock) -> None:
        if reader not in self._keys_checked:
            self._keys_checked.add(reader)
            notice_absent_keys(self._needed, reader.names, 0 if reader.live else block.rows)
        if not self._told_of_no_keys:
            self._told_of_no_keys = notice_no_keys(cells, block.place)

    # Looking into the files before the first pass

    def _stated_types(self, key: str) -> list[pa.DataType | None]:
        return [table.reader.types.get(table.columns[key]) for table in self._tables if key in table.columns]

    def _has_one_stated_type(self, key: str) -> bool:
        stated = self._stated_types(key)
        return None not in stated and (len(set(stated)) == 1 or all(map(pa.types.is_integer, stated)))

    def _types(self, keys: list[str]) -> dict[str, str | None]:
        request, first = self._request, self._tables[0]
        types, unknown = {key: request.columns.get(key) or request.other_type for key in keys}, []
        for key in [key for key in keys if types[key] is None]:
            stated = next((kind for kind in self._stated_types(key) if kind not in (None, pa.null())), None)
            if stated is not None:
                types[key] = "bytes" if self.format == "mail" else stated_type(stated)
            if fold(key) == "text":
                types[key] = types[key] if stated is not None else "string"
            elif stated is None or self._has_gap_words(key):
                unknown.append(key)
        return types | infer_types(unknown, self._lookahead(), first.reader.name, request.missing)

    def _has_gap_words(self, key: str) -> bool:
        """The user's word for a gap may be all that made a column of numbers into strings."""
        block, words = self._first_block, self._request.missing
        return bool(words and block and has_any_word(block.cells[self._tables[0].columns[key]], key, words))

    def _lookahead(self) -> Iterator[tuple[dict[str, str], RawBlock]]:
        """The blocks of all the tables, for as long as inferring types needs more."""
        first, *later = self._tables
        if self._first_block:
            yield first.columns, self._first_block
            # Most files are a single block, and are then not parsed again.
            if not first.reader.live and (second := next(self._later_blocks, None)):
                self._can_resume = False
                yield from ((first.columns, block) for block in chain([second], self._later_blocks))
        yield from ((table.columns, block) for table in later for block in table.blocks())


def _open(data: Any, request: Request, cleanup: ExitStack) -> Reader:
    if isinstance(data, str | os.PathLike):
        return open_reader(os.fspath(data), request, cleanup)
    return open_frame(data, request, cleanup)


def _tables(data: Sequence[Any], opened: list[Reader], request: Request) -> list[_Table]:
    """The first settles the columns. The others must have the same, but for the optional ones."""
    headers = [Names.of(reader, request) for reader in opened]
    for key in request.ignore:
        if not any(names.matches(key) for names in headers):
            raise headers[0].absent(key)
    tables: list[_Table] = []
    for given, reader, names in zip(data, opened, headers, strict=True):
        wanted = tables[0].columns if tables and request.others else request.columns
        # Objects may lack any key, unless they are to give a new model its columns or have only a label.
        may_lack_any = reader.keyed and (bool(tables) or not request.others)
        may_lack_any &= request.target is None or any(map(names.matches, request.columns or wanted))
        found = names.pick(wanted, wanted if may_lack_any else request.optional)
        ignored = {name for key in request.ignore for name in names.matches(key)}
        columns = {key: found.get(key, key) for key in wanted if may_lack_any or key in found}
        columns = {key: name for key, name in columns.items() if name not in ignored}
        if request.target is not None:
            columns[request.target] = names.find(request.target)
        if request.others:
            taken = {*columns.values(), *ignored, *reader.keep_only}
            extra = [name.strip() for name in reader.names if name.strip() and name not in taken]
            if tables and extra:
                raise InputError(
                    f"{reader.name} has columns that {opened[0].name} lacks: {listing(extra)}. "
                    "Give the files the same columns, or leave these out with --ignore."
                )
            columns = columns if tables else names.in_order(columns, extra)
        is_file = isinstance(given, str | os.PathLike)
        folder = os.path.dirname(given) if is_file and reader.format != "folder" else ""
        conventions = Conventions(
            request.others or (is_file and not reader.keyed), reader, dict(reader.styles)
        )
        tables.append(_Table(reader, columns, names.pick(request.keep), folder, conventions))
    return tables


def _inputs(table: _Table, target: str | None) -> tuple[str, ...]:
    keys = {name: key for key, name in table.columns.items()}
    names = (name for name in table.reader.names if name in keys or name not in table.reader.keep_only)
    return tuple(key for name in names if (key := keys.get(name, name.strip())) not in ("", target))
