"""Files of any format as one stream of typed chunks."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from types import MappingProxyType
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..data.cells import ErrorWithRemedy, infer, present
from ..errors import InputError, listing, quote
from . import images
from .columns import Converter, as_kept, as_labels, as_strings, is_image, stated_type
from .formats import open_source
from .inputs import check_encoding
from .source import CellType as CellType
from .source import RawBlock, Request, Source, fold

_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Chunk:
    """A few megabytes of rows from one file."""

    columns: dict[str, pa.Array | NDArray[np.uint8]]  # Images are (rows, height, width, channels).
    kept: dict[str, pa.Array]
    rows: int
    place: Callable[[int], str]  # An index in this chunk -> "tickets.csv, row 1042".


class Files:
    """The rows of some files, in chunks that all have the same columns and types.

    The `target`, the `columns` and those to `keep` unconverted come under the names given here, whatever
    their letter case in the files. A column's type is inferred if it is None, and so are those of all
    `others` that are not to be `ignore`d. A pipe is copied to a temporary file unless one pass is enough
    (`once`). `progress` is told the fraction of each pass that is done. docs/files.md has the rules.
    """

    format_of_input: str  # Of the first file: "csv", "jsonl", "parquet", "excel", "fasttext" or "folder".
    types: dict[str, CellType]  # Of every column but the target.
    image_shape: tuple[int, int, int] | None

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        *,
        target: str | None = None,
        columns: Mapping[str, CellType | None] = MappingProxyType({}),
        others: bool = False,
        ignore: Collection[str] = (),
        keep: Sequence[str] = (),
        encoding: str = "utf-8",
        sheet: str | None = None,
        header: bool = True,
        image_shape: tuple[int, int, int] | None = None,
        once: bool = False,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        if not paths:
            raise InputError("No files were given.")
        check_encoding(encoding)
        request = Request(target, columns, others, list(ignore), keep, encoding, sheet, header, image_shape)
        self._request, self._progress, self.image_shape = request, progress, image_shape
        self._passes = 0
        with ExitStack() as cleanup:
            once = once and len(paths) == 1
            sources = [open_source(os.fspath(path), request, cleanup, once=once) for path in paths]
            self._parts = _match_names(sources, request)
            self.format_of_input = sources[0].format
            # The batch that types are inferred from also starts the first pass, so it is read only once.
            self._rest = cleanup.enter_context(closing(sources[0].batches(self._parts[0].names)))
            self._first = next(self._rest, None)
            self.types = self._infer_types()
            self._converters = [
                Converter(part.source, {part.columns[key]: kind for key, kind in self.types.items()})
                for part in self._parts
            ]
            self._typed = {key for key in self._parts[0].columns if self._has_one_stated_type(key)}
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def __iter__(self) -> Iterator[Chunk]:
        self._passes += 1
        resume = self._passes == 1
        for index, (part, converter) in enumerate(zip(self._parts, self._converters, strict=True)):
            if resume and index == 0:
                batches: Iterator[RawBlock] = chain([self._first] if self._first else [], self._rest)
                self._first = None
            elif part.source.live:
                raise InputError(f"{part.source.name} was opened for one pass and cannot be read again.")
            else:
                batches = part.source.batches(part.names)
            for batch in batches:
                yield self._chunk(part, converter, batch)
                if self._progress and batch.done is not None:
                    self._progress((index + batch.done) / len(self._parts))

    def _chunk(self, part: _Part, converter: Converter, batch: RawBlock) -> Chunk:
        columns = {}
        for key, name in part.columns.items():
            cells, typed = batch.cells[name], key in self._typed
            if key == self._request.target:
                columns[key] = as_labels(cells, batch.place, typed=typed)
            elif is_image(cells) != (self.types[key] == "image"):
                raise InputError(
                    f"{part.source.name}: column {quote(name)} cannot be read as {self.types[key]}s. "
                    "Images come from image files, and other values from texts and tables."
                )
            elif is_image(cells):
                self.image_shape = self.image_shape or images.choose_shape(cells)
                columns[key] = images.load(cells, self.image_shape)
            else:
                columns[key] = converter.convert(batch, name, self.types[key], typed=typed)
        kept = {key: as_kept(batch.cells[name]) for key, name in part.kept.items()}
        return Chunk(columns, kept, batch.rows, batch.place)

    def _has_one_stated_type(self, key: str) -> bool:
        stated = [part.source.types.get(part.columns[key]) for part in self._parts]
        if any(kind is None for kind in stated):
            return False
        return len(set(stated)) == 1 or all(map(pa.types.is_integer, stated))

    def _infer_types(self) -> dict[str, CellType]:
        keys = [key for key in self._parts[0].columns if key != self._request.target]
        types = {key: self._request.columns.get(key) or self._evident_type(key) for key in keys}
        samples = self._samples([key for key in keys if types[key] is None])
        return {key: types[key] or infer(samples[key], key, self._parts[0].source.name) for key in keys}

    def _evident_type(self, key: str) -> CellType | None:
        for part in self._parts:
            stated = part.source.types.get(part.columns[key])
            if stated is not None and not pa.types.is_null(stated):
                return stated_type(stated)
        if self._first and is_image(cells := self._first.cells[self._parts[0].columns[key]]):
            self.image_shape = self.image_shape or images.choose_shape(cells)
            return "image"
        return "string" if fold(key) == "text" else None

    def _samples(self, keys: list[str]) -> dict[str, pa.Array]:
        """The first values of each column, from however far in they start."""
        found = {key: [as_strings([])] for key in keys}
        wanting, rows = keys, 0
        for part, batch in self._lookahead() if keys else ():
            for key in wanting:
                cells = as_strings(batch.cells[part.columns[key]]).drop_null()
                values = present(cells[:_SAMPLE_ROWS]).drop_null()
                found[key].append(values if len(values) else present(cells).drop_null()[:_SAMPLE_ROWS])
            # A batch that does not end its file is a full one, which is enough even if its rows are few.
            rows += batch.rows if batch.done == 1 else _SAMPLE_ROWS
            if rows >= _SAMPLE_ROWS and not (wanting := [k for k in wanting if not any(map(len, found[k]))]):
                break
        return {key: pa.concat_arrays(arrays) for key, arrays in found.items()}

    def _lookahead(self) -> Iterator[tuple[_Part, RawBlock]]:
        first, *later = self._parts
        if self._first:
            yield first, self._first
            # Most files are a single batch, and are then not parsed again.
            if not first.source.live and (second := next(self._rest, None)):
                self._passes += 1  # The first pass can no longer resume from here.
                yield from ((first, batch) for batch in chain([second], self._rest))
        yield from ((part, batch) for part in later for batch in part.source.batches(part.names))


@dataclass(frozen=True)
class _Part:
    """A source, and its own name for each of the caller's columns."""

    source: Source
    columns: dict[str, str]
    kept: dict[str, str]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.columns.values(), *self.kept.values()]))


def _match_names(sources: list[Source], request: Request) -> list[_Part]:
    parts: list[_Part] = []
    finders = [_Names(source, request) for source in sources]
    for name in request.ignore:
        if not any(finder.matches(name) for finder in finders):
            finders[0].find(name)
    for source, finder in zip(sources, finders, strict=True):
        ignored = {name for key in request.ignore for name in finder.matches(key)}
        columns = {key: finder.find(key) for key in (parts[0].columns if parts else request.columns)}
        columns = {key: name for key, name in columns.items() if name not in ignored}
        if request.target is not None:
            columns[request.target] = finder.find(request.target)
        if request.others:
            taken = {*columns.values(), *ignored, *source.keep_only}
            extra = [name.strip() for name in source.names if name.strip() and name not in taken]
            if parts and extra:
                raise InputError(
                    f"{source.name} has columns that {sources[0].name} lacks: {listing(extra)}. "
                    "Give the files the same columns, or leave these out with --ignore."
                )
            for key in extra:
                if key in columns:
                    raise finder.ambiguous(key)
                columns[key] = finder.find(key)
            order = {name: j for j, name in enumerate(source.names)}
            columns = columns if parts else dict(sorted(columns.items(), key=lambda item: order[item[1]]))
        parts.append(_Part(source, columns, {key: finder.find(key) for key in request.keep}))
    return parts


class _Names:
    """Finds a source's columns, whatever their letter case and outer spaces."""

    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._request = source, request
        self._folded = defaultdict(list)
        for name in source.names:
            if name.strip():
                self._folded[fold(name)].append(name)

    def matches(self, key: str) -> list[str]:
        alike = self._folded.get(fold(key), [])
        exact = [name for name in alike if name == key]
        return exact or [name for name in alike if name.strip() == key.strip()] or alike

    def find(self, key: str) -> str:
        matches = self.matches(key)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise self.ambiguous(key)
        names = [name.strip() for name in self._source.names if name.strip()]
        hints = ["Name the label column with --target."] if key == self._request.target else []
        # A first row that has any of the wanted names is a header.
        unheaded = self._request.header and not any(map(self.matches, self._request.names))
        if unheaded and self._source.format == "csv":
            hints.append("If it has no header, use --no-header.")
        raise ErrorWithRemedy(
            f"{self._source.name} has no column {quote(key)}. Its columns are: {listing(names, 40)}.", *hints
        )

    def ambiguous(self, key: str) -> InputError:
        return InputError(
            f"{self._source.name} has several columns that could be {quote(key)}: "
            f"{listing(self._folded[fold(key)])}. Rename all but one."
        )
