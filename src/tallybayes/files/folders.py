"""A folder for each class, in which each file is a text or an image."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

from .. import limits
from ..errors import InputError, listing, notify
from . import images, source
from .inputs import display, reporting, wrong_encoding
from .source import Batches, Cells, RawBlock, Request, Source

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "_success"}
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
_TABLES = {".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".gz"}


class Folder(Source):
    """Also a flat folder or a single file, whose rows have no label."""

    format = "folder"
    keep_only = ("path",)

    def __init__(self, path: str, request: Request) -> None:
        self.name, self._request = display(path), request
        with reporting(self.name):
            files = list(_walk(path, None, ())) if os.path.isdir(path) else [(path, None)]
        if not files:
            raise InputError(f"{self.name} is empty.")
        suffixes = [Path(file).suffix.lower() for file, _ in files]
        if 2 * sum(suffix in _TABLES for suffix in suffixes) > len(files):
            table = next(Path(file) for file, _ in files if Path(file).suffix.lower() in _TABLES)
            pattern = os.path.join(path, *["*"] * len(table.relative_to(path).parts)) + table.suffix
            raise InputError(f"{self.name} is a folder of tables. Name the files, as in {display(pattern)}.")
        pictures = [suffix in images.SUFFIXES for suffix in suffixes]
        pictorial = any(pictures) and ("image" in request.columns.values() or 2 * sum(pictures) >= len(files))
        self._content = "image" if pictorial else "text"
        self._files = [file for file, picture in zip(files, pictures, strict=True) if picture == pictorial]
        if odd := [file for (file, _), picture in zip(files, pictures, strict=True) if picture != pictorial]:
            notify(f"{self.name}: files that are not {self._content}s are left out: {listing(odd, 3)}.")
        labelled = any(label for _, label in self._files)
        if request.target is not None and not labelled:
            raise InputError(f"{self.name} has no labels. Give a folder that has a subfolder for each class.")
        splits = sorted({label for _, label in self._files if label})
        if request.target is not None and len(splits) > 1 and _SPLITS.issuperset(map(str.lower, splits)):
            notify(
                f"{self.name}: the subfolders {listing(splits)} are taken as the classes. "
                "If they are parts of the data, name one of them instead."
            )
        self.names = [*["label"] * labelled, self._content, "path"]

    def batches(self, names: Sequence[str]) -> Batches:
        pixels = prod(self._request.image_shape or images.LARGEST_OWN_SHAPE)
        contents: list[object] = []
        size = 0
        for done, (path, _) in enumerate(self._files, 1):
            text = self._read(path) if "text" in names else ""
            contents.append(Path(path) if self._content == "image" else text)
            size += pixels if self._content == "image" else len(text) + 100
            if size >= source.BLOCK_BYTES or done == len(self._files):
                yield self._batch(contents, done)
                contents, size = [], 0

    def _batch(self, contents: list[object], done: int) -> RawBlock:
        files = self._files[done - len(contents) : done]
        cells: dict[str, Cells] = {
            self._content: contents,
            "path": [path for path, _ in files],
            "label": [label for _, label in files],
        }
        return RawBlock(cells, len(files), lambda index: display(files[index][0]), done / len(self._files))

    def _read(self, path: str) -> str:
        with reporting(display(path)):
            if os.path.getsize(path) > limits.CELL_BYTES:
                raise source.too_long(display(path))
            try:
                return Path(path).read_text(self._request.encoding).removeprefix("\ufeff")
            except UnicodeError:
                raise wrong_encoding(display(path), self._request.encoding) from None


def _walk(folder: str, label: str | None, above: tuple[str, ...]) -> Iterator[tuple[str, str | None]]:
    """Each visible file, in order, with the name of the top subfolder that holds it."""
    if (real := os.path.realpath(folder)) in above:  # A link that leads back up.
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(entry.path, label or entry.name, (*above, real))
        elif entry.is_file():
            yield entry.path, label
