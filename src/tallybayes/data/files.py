"""Files of any format, and tables in memory, as one stream of chunks whose cells have their meaning."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain
from math import prod
from types import MappingProxyType
from typing import Any, Self

import pyarrow as pa

from ..errors import InputError, quote
from ..files import source as sources
from ..files.formats import open_source
from ..files.images import LARGEST_OWN_SHAPE
from ..files.inputs import check_encoding
from ..files.source import Cells, RawBlock, Request, Source, empty_to_null
from .columns import CellType, Column, Legacy, Place, Spec, as_strings, cell_type, oversized_row
from .conventions import Conventions
from .convert import is_category, to_column
from .file_types import infer_types
from .frames import open_frame
from .layout import Layout, holds_objects, lay_out
from .names import needed_columns, notice_absent_keys, notice_no_keys
from .raw import as_kept, as_labels, as_written


@dataclass(frozen=True)
class Chunk:
    """A few megabytes of rows from one file."""

    columns: dict[str, Any]  # As a `Batch` holds them, but the target's as `read_labels` takes them.
    kept: dict[str, pa.Array]
    rows: int
    place: Place
    categories: frozenset[str]  # The columns that their file declares to be categories.
    done: float | None  # The fraction of all the files that has been read with it.


class Files:
    """The rows of some files, in chunks that all have the same columns and types.

    target, columns, keep: come under the names given here, whatever their letter case in the files.
        A column whose type is None has it inferred. Those to `keep` are not converted.
    others: read all further columns but those to `ignore`, as `other_type` or else as inferred.
    optional: the columns that a file may lack. They are then all missing cells.
    shapes: of the images or vectors in some columns. Other images get `image_shape`, or else one that
        suits the first few.
    once: one pass is enough, so a pipe or a query need not be copied to a temporary file.
    progress: told the fraction of each pass that is done.
    """

    format_of_input: str  # The first file's `Source.format`.
    types: dict[str, CellType | None]  # Of every column but the target. None is settled by the first cells.
    inputs: tuple[str, ...]  # The first file's columns in order, ignored ones too, but not the target.
    labels_are_typed: bool  # Whether the files state the target's type. If not, labels come as strings.

    def __init__(
        self,
        paths: Sequence[Any],
        *,
        target: str | None = None,
        columns: Mapping[str, CellType | None] = MappingProxyType({}),
        others: bool = False,
        other_type: CellType | None = None,
        ignore: Collection[str] = (),
        keep: Sequence[str] = (),
        optional: Collection[str] = (),
        shapes: Mapping[str, tuple[int, ...]] = MappingProxyType({}),
        image_shape: tuple[int, int, int] | None = None,
        legacy: Legacy = "",
        encoding: str = "utf-8",
        sheet: str | None = None,
        header: bool = True,
        once: bool = False,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        if not paths:
            raise InputError("No files were given.")
        check_encoding(encoding)
        request = Request(target, columns, others, list(ignore), keep, encoding, sheet, header, image_shape)
        self._request, self._progress, self._legacy = request, progress, legacy
        self._shapes = dict(shapes)
        self._keys_checked: set[Source] = set()
        self._told_of_no_keys = False
        # Readers choose how to read a file by the columns that it must have.
        self._needed = {key: columns[key] for key in needed_columns(columns, optional)}
        asked = replace(request, columns=self._needed, ignore=[*ignore, *optional])
        with ExitStack() as cleanup:
            opened = [_open(path, asked, cleanup, once=once and len(paths) == 1) for path in paths]
            self._folders = list(map(_folder_of_images, paths, opened))
            self._layouts = lay_out(opened, request, set(optional))
            first = self._layouts[0]
            self.format_of_input, self.inputs = first.source.format, _inputs(first, target)
            self.labels_are_typed = target is not None and self._has_one_stated_type(target)
            # The block that types are inferred from also starts the first pass, so it is read only once.
            self._rest = cleanup.enter_context(closing(first.source.batches(first.names)))
            self._first, self._can_resume = next(self._rest, None), True
            self._keys = list(first.columns if others else {**columns, **first.columns})
            given = {key: columns.get(key) or other_type for key in self._keys if key != target}
            self.types = infer_types(given, self._layouts, self._lookahead())
            self._conventions = [
                Conventions(layout.source, self._numeric(layout)) for layout in self._layouts
            ]
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def __iter__(self) -> Iterator[Chunk]:
        resume, self._can_resume = self._can_resume, False
        for index, layout in enumerate(self._layouts):
            if resume and index == 0:
                blocks: Iterator[RawBlock] = chain([self._first] if self._first else [], self._rest)
                self._first = None
            elif layout.source.live:
                raise InputError(f"{layout.source.name} was opened for one pass and cannot be read again.")
            else:
                blocks = layout.source.batches(layout.names)
            for block in blocks:
                for piece in self._pieces(block):
                    yield (chunk := self._chunk(index, piece))
                if self._progress and chunk.done is not None:
                    self._progress(chunk.done)

    # Converting

    def _pieces(self, block: RawBlock) -> Iterator[RawBlock]:
        """A few megabytes of paths or compressed images can be gigabytes of pixels."""
        shapes = [
            self._shape(key) or LARGEST_OWN_SHAPE for key, kind in self.types.items() if kind == "image"
        ]
        step = max(sources.BLOCK_BYTES // sum(map(prod, shapes)), 1) if shapes else block.rows
        if block.rows <= step:
            yield block
            return
        for start in range(0, block.rows, step):
            rows = slice(start, start + step)
            cells = {name: getattr(cells, "iloc", cells)[rows] for name, cells in block.cells.items()}
            yield RawBlock(cells, min(step, block.rows - start), _shifted(block.place, start), block.done)

    def _numeric(self, layout: Layout) -> list[str]:
        return [name for key, name in layout.columns.items() if self.types.get(key) == "number"]

    def _shape(self, key: str) -> tuple[int, ...]:
        return self._shapes.get(key) or (self.types[key] == "image" and self._request.image_shape) or ()

    def _chunk(self, index: int, block: RawBlock) -> Chunk:
        layout, target = self._layouts[index], self._request.target
        columns = {}
        for key in self._keys:
            if key == target:
                columns[key] = as_labels(block.cells[layout.columns[key]], block.place, self.labels_are_typed)
            else:
                columns[key] = self._column(index, block, key)
        cells = {key: block.cells[name] for key, name in layout.columns.items() if key != target}
        if holds_objects(layout.source) and not self._request.others:
            self._notice_keys(layout.source, cells, block)
        kept = {key: as_kept(block.cells[name]) for key, name in layout.kept.items()}
        done = None if block.done is None else (index + block.done) / len(self._layouts)
        categories = frozenset(key for key in cells if is_category(cells[key]))
        return Chunk(columns, kept, block.rows, block.place, categories, done)

    def _column(self, index: int, block: RawBlock, key: str) -> Column:
        name, wanted = self._layouts[index].columns.get(key), self.types[key]
        cells = [None] * block.rows if name is None else block.cells[name]
        spec = Spec(name or key, wanted, self._shape(key), block.place, self._legacy, self._folders[index])
        if wanted in ("number", "date") and name is not None:
            if not isinstance(cells, pa.StringArray):
                if cell_type(column := to_column(cells, spec)) != "string":
                    return column
                cells = sources.strings(column.tolist())
            conventions = self._conventions[index]
            cells = (conventions.numbers if wanted == "number" else conventions.dates)(cells, name, block)
        elif wanted == "string" and self._blanks_are_missing(self._layouts[index].source, cells):
            cells = empty_to_null(as_written(cells, spec))
        column = to_column(cells, spec)
        if wanted == "string" and not self._layouts[index].source.types:  # Else one block could be numbers.
            column = as_strings(column)
        if (row := oversized_row(column)) is not None:
            raise sources.too_long(f"{block.place(row)}, column {quote(spec.name)},")
        if (found := cell_type(column)) in ("list", "image", "bytes"):  # Later chunks must agree with this.
            self.types[key] = found
            if all(shape := column.shape[1:]):  # type: ignore[union-attr]
                self._shapes.setdefault(key, shape)
        elif wanted is None and found == "string" and column.nbytes:
            self.types[key] = found
        return column

    def _blanks_are_missing(self, source: Source, cells: Cells) -> bool:
        """A format that has nulls can hold an empty text. The first release took that as missing too."""
        if source.format == "memory" or not isinstance(cells, list | pa.StringArray):
            return False
        return bool(self._legacy) or (isinstance(cells, list) and not holds_objects(source))

    def _notice_keys(self, source: Source, cells: Mapping[str, Cells], block: RawBlock) -> None:
        if source not in self._keys_checked:
            self._keys_checked.add(source)
            notice_absent_keys(self._needed, source.names, 0 if source.live else block.rows)
        if self._told_of_no_keys or not all(None in own for own in cells.values()):
            return
        for row, values in enumerate(zip(*cells.values(), strict=True)):
            if values.count(None) == len(values):
                self._told_of_no_keys = True
                return notice_no_keys(block.place(row), cells)

    # Looking into the files before the first pass

    def _has_one_stated_type(self, key: str) -> bool:
        stated = [layout.source.types.get(layout.columns[key]) for layout in self._layouts]
        if any(kind is None for kind in stated):
            return False
        return len(set(stated)) == 1 or all(map(pa.types.is_integer, stated))

    def _lookahead(self) -> Iterator[tuple[Layout, RawBlock]]:
        first, *later = self._layouts
        if self._first:
            yield first, self._first
            # Most files are a single block, and are then not parsed again.
            if not first.source.live and (second := next(self._rest, None)):
                self._can_resume = False
                yield from ((first, block) for block in chain([second], self._rest))
        yield from ((layout, block) for layout in later for block in layout.source.batches(layout.names))


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _folder_of_images(data: Any, source: Source) -> str:
    """A table that names image files usually names them from where it lies."""
    return os.path.dirname(data) if _is_path(data) and source.format != "folder" else ""


def _open(data: Any, request: Request, cleanup: ExitStack, *, once: bool) -> Source:
    if _is_path(data):
        return open_source(os.fspath(data), request, cleanup, once=once)
    return open_frame(data, request, cleanup, once=once)


def _inputs(layout: Layout, target: str | None) -> tuple[str, ...]:
    keys = {name: key for key, name in layout.columns.items()}
    names = (name for name in layout.source.names if name in keys or name not in layout.source.keep_only)
    return tuple(key for name in names if (key := keys.get(name, name.strip())) not in ("", target))


def _shifted(place: Place, start: int) -> Place:
    return lambda row: place(start + row)
