"""A folder for each class, in which each file is a text or an image."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from io import BytesIO, TextIOWrapper
from math import prod
from pathlib import Path
from typing import NamedTuple

from .. import limits
from ..errors import InputError, listing, notify, shell_word
from . import images, reader
from .inputs import display, open_input, reporting, suffix_of, wrong_encoding
from .reader import Blocks, Cells, RawBlock, Reader
from .request import Request

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "_success"}
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
_TABLES = {".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".feather", ".arrow", ".arff"}


class Entry(NamedTuple):
    path: str
    label: str | None  # The name of the top subfolder that holds it.


def list_files(folder: str) -> list[Entry]:
    """The visible files, in order."""
    with reporting(display(folder)):
        entries = list(_walk(folder, None, ()))
    if not entries:
        raise InputError(f"{display(folder)} is empty.")
    tables = [Path(path) for path, _ in entries if _is_table(path)]
    if 2 * len(tables) > len(entries):
        raise _folder_of_tables(folder, tables)
    return entries


def _is_table(path: str) -> bool:
    return suffix_of(path) in _TABLES or path.lower().endswith(".json.gz")


def _folder_of_tables(folder: str, tables: list[Path]) -> InputError:
    inner = [table.relative_to(folder) for table in tables]
    endings = (os.sep.join("*" * len(path.parts)) + _ending(path) for path in inner)
    patterns = [os.path.join(shell_word(display(folder)), ending) for ending in dict.fromkeys(endings)]
    warning = ""
    if any("=" in part for path in inner for part in path.parent.parts):
        warning = " Columns that are only in the names of its subfolders are then left out."
    return InputError(
        f"{display(folder)} is a folder of tables. Name the files, as in {' '.join(patterns[:6])}.{warning}"
    )


def _ending(path: Path) -> str:
    return "".join(path.suffixes[-1 if path.suffix.lower() in _TABLES else -2 :])


def notice_splits(name: str, entries: list[Entry], request: Request) -> None:
    splits = sorted({label for _, label in entries if label})
    if request.target is not None and len(splits) > 1 and _SPLITS.issuperset(map(str.lower, splits)):
        notify(
            f"{name}: the subfolders {listing(splits)} are taken as the classes. "
            "If they are parts of the data, name one of them instead."
        )


class Folder(Reader):
    """Also a flat folder or a single file, whose rows have no label."""

    format = "folder"
    keep_only = ("path",)

    def __init__(self, path: str, request: Request, files: list[Entry] | None = None) -> None:
        self.name, self._request = display(path), request
        files = files or [Entry(path, None)]
        pictures, others = list[Entry](), list[Entry]()
        for entry in files:
            (pictures if Path(entry.path).suffix.lower() in images.SUFFIXES else others).append(entry)
        if pictures and ("image" in request.columns.values() or len(pictures) >= len(others)):
            self._content, self._files, left_out = "image", pictures, others
        else:
            self._content, self._files, left_out = "text", others, pictures
        if odd := [entry.path for entry in left_out]:
            notify(f"{self.name}: files that are not {self._content}s are left out: {listing(odd, 3)}.")
        labelled = any(label for _, label in self._files)
        if request.target is not None and not labelled:
            raise no_labels(self.name, request)
        notice_splits(self.name, self._files, request)
        self.names = [*["label"] * labelled, self._content, "path"]

    def blocks(self, names: Sequence[str]) -> Blocks:
        pixels = prod(self._request.image_shape or images.LARGEST_OWN_SHAPE)
        texts = ((file, self._read(file.path) if "text" in names else "") for file in self._files)
        is_text, done = self._content == "text", 0
        for rows in reader.in_blocks(texts, lambda row: len(row[1]) + 100 if is_text else pixels):
            paths, done = [file.path for file, _ in rows], done + len(rows)
            cells: dict[str, Cells] = {
                self._content: [text if is_text else Path(file.path) for file, text in rows],
                "path": paths,
                "label": [file.label for file, _ in rows],
            }
            yield RawBlock(cells, len(rows), list(map(display, paths)).__getitem__, done / len(self._files))

    def _read(self, path: str) -> str:
        with open_input(path) as data:
            data.spool()
            content = data.raw_head(limits.CELL_BYTES + 1)
        if len(content) > limits.CELL_BYTES:
            raise reader.too_long(data.name)
        try:
            return TextIOWrapper(BytesIO(content), self._request.encoding).read().removeprefix("\ufeff")
        except UnicodeError:
            raise wrong_encoding(data.name, self._request.encoding) from None


def no_labels(name: str, request: Request) -> InputError:
    remedy = "Give a folder that has a subfolder for each class"
    if not request.others:  # There is a model already.
        remedy += ", or tell update or forget the class with --label NAME"
    return InputError(f"{name} has no labels. {remedy}.")


def _walk(folder: str, label: str | None, above: tuple[str, ...]) -> Iterator[Entry]:
    if (real := os.path.realpath(folder)) in above:  # A link that leads back up.
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILES:
            continue
        if entry.is_dir():
            yield from _walk(entry.path, label or entry.name, (*above, real))
        elif entry.is_file():
            yield Entry(entry.path, label)
