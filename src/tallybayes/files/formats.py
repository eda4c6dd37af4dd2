"""Which reader a path needs. The content decides; an extension only settles what that leaves open."""

from __future__ import annotations

import os
import re
from contextlib import ExitStack

from ..errors import InputError, notify
from . import images
from .delimited import Delimited
from .excel import Workbook
from .fasttext import LABEL, FastText
from .folders import Folder
from .inputs import GZIP, PARQUET, WORKBOOK, Input
from .jsonl import JsonLines
from .source import Request, Source, fold

_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]')
_DOCUMENTS = {".md", ".rst", ".eml", ".html", ".htm"}
_HEAD_BYTES = 1 << 16
# Read as text, these would get the advice to name an encoding. Each pattern is for a file's first 8 bytes.
_FOREIGN = {
    rb"BZh[1-9]1AY&|\xfd7zXZ\0|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|7z\xbc\xaf|Rar!\x1a": (
        "is compressed, and not with gzip. Unpack it first."
    ),
    rb"ARROW1\0\0": "is an Arrow (Feather) file. Export it as Parquet or CSV.",
    rb"SQLite f": "is a SQLite database. Export a table as Parquet or CSV.",
    rb"\x93NUMPY|\x80[\x04\x05]\x95": "is a NumPy or pickle file. Load it in Python instead.",
    rb"%PDF-\d": "is a PDF. Extract its text first.",
}


def open_source(path: str, request: Request, cleanup: ExitStack, *, once: bool) -> Source:
    if path != "-" and os.path.isdir(path):
        from .parquet import open_folder

        return open_folder(path, request) or Folder(path, request)
    data = Input(path, request.encoding, cleanup)
    # Types are inferred by looking ahead, which a pipe allows only once it is in a file. JSON Lines
    # make do with their first lines, because the sender may be waiting for an answer.
    infers = request.others or None in request.columns.values()
    packed = data.start.startswith((GZIP, PARQUET, *WORKBOOK))
    if data.live and (packed or not once or (infers and not data.start.lstrip().startswith(b"{"))):
        data.spool()
    if data.start.startswith(PARQUET):
        from .parquet import open_file  # Its imports are slow.

        return open_file(data, path, request)
    if data.start.startswith(WORKBOOK):
        return Workbook(data, request)
    if data.suffix in images.SUFFIXES:
        return Folder(path, request)
    for start, problem in _FOREIGN.items():
        if re.match(start, data.start):
            raise InputError(f"{data.name} {problem}")

    head = data.head(_HEAD_BYTES, one_line=True).decode(errors="replace")
    if not head.strip() and len(head) < _HEAD_BYTES:
        raise InputError(f"{data.name} is empty.")
    if _JSON.match(head) or data.suffix in (".jsonl", ".ndjson", ".json"):
        return JsonLines(data, request)
    if LABEL.search(re.split("[\r\n]", head.lstrip(), maxsplit=1)[0]):
        return FastText(data, labelled=True)

    only_text = request.target is None and list(map(fold, request.columns)) == ["text"]
    keeps_path = "path" in map(fold, request.keep)
    if only_text and (data.suffix in _DOCUMENTS or (data.suffix == ".txt" and keeps_path)):
        return Folder(path, request)
    table = Delimited(data, request)
    if table.has_header or not request.header or data.suffix in (".csv", ".tsv"):
        return table
    if re.search(r"^__label__", head, re.M):
        return FastText(data, labelled=True)
    if only_text and (data.suffix == ".txt" or not table.is_table):
        if path != "-" and "\n" in head.strip():
            notify(
                f"{data.name} has no column 'text', so each line is a row. "
                "To read a .txt file as one document, add --keep path."
            )
        return FastText(data, labelled=False)
    return table
