"""Which reader a path needs. The content decides; an extension only settles what that leaves open."""

from __future__ import annotations

import os
import re
from contextlib import ExitStack
from importlib.util import find_spec

from ..errors import InputError, notify
from . import images, mailboxes, unsupported
from .arff import ARFF, Arff
from .delimited import Delimited
from .excel import WORKBOOK, Workbook
from .fasttext import LABEL, FastText
from .feather import FEATHER, Feather
from .folders import Entry, Folder, list_files
from .inputs import HEAD_BYTES, PARQUET, Input
from .jsonl import JsonArray, JsonLines
from .mailboxes import Mailboxes
from .names import fold
from .reader import Reader
from .request import Request

_JSON_LINES = re.compile(r'\s*\{\s*["}]')
_JSON_ARRAY = re.compile(r'\s*\[\s*\{\s*["}]')
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TABLE_SUFFIXES = (".csv", ".tsv")
_DOCUMENT_SUFFIXES = (".md", ".rst", ".eml", ".html", ".htm")


def open_reader(path: str, request: Request, cleanup: ExitStack) -> Reader:
    """The reader of a file or a folder."""
    if path != "-" and os.path.isdir(path):
        return _open_folder(path, request)
    data = Input(path, request.encoding, cleanup)
    if not (request.once and _can_stay_live(data, request)):
        data.spool()
    if data.start.startswith(PARQUET):
        from .parquet import open_file  # Its imports are slow.

        return open_file(data, path, request)
    if data.start.startswith(FEATHER):
        return Feather(data, request)
    unsupported.refuse_binary(data)
    if data.start.startswith(WORKBOOK):
        return Workbook(data, request)
    if data.suffix in images.SUFFIXES:
        return Folder(path, request)
    if request.mail_column and not data.live and _holds_messages(data, request):
        return Mailboxes(data.name, [Entry(path, None)], request, data)
    return _open_text(data, path, request)


def _can_stay_live(data: Input, request: Request) -> bool:
    """Whether a pipe can be read as it arrives. Inferring types means looking ahead, so then it cannot.

    JSON Lines make do with their first lines, because the sender may be waiting for an answer.
    """
    start = data.start.lstrip()
    looks_ahead = request.others or None in request.columns.values() or request.mail_column
    return start.startswith(b"{") or not (looks_ahead or start.startswith(b"["))


def _open_folder(path: str, request: Request) -> Reader:
    from .parquet import open_folder

    unsupported.refuse_versioned(path)
    if table := open_folder(path, request):
        return table
    files = list_files(path)
    if request.mail_column or (request.others and not request.columns):
        mail = mailboxes.mail_entries(path, files)
        if request.mail_column or (mailboxes.is_mostly_mail(mail, request) and _can_decode_mail(path)):
            return Mailboxes(path, mail, request)
    return Folder(path, request, files)


def _can_decode_mail(folder: str) -> bool:
    if all(map(find_spec, ("fast_mail_parser", "lxml", "webencodings"))):
        return True
    notify(
        f"{folder} holds mail, but the 'mail' extra is not installed. So each file is read as one text, "
        "even if it is a mailbox, and nothing in it is decoded."
    )
    return False


def _holds_messages(data: Input, request: Request) -> bool:
    """A model of mail takes any file as a message, however malformed, unless it is a table of messages."""
    if data.suffix in _TABLE_SUFFIXES + _JSON_SUFFIXES:
        return False
    if mailboxes.is_mail(data, request):
        return True
    head = data.raw_head().decode("utf-8-sig", "replace")
    if request.target is not None or not head or _JSON_LINES.match(head) or _JSON_ARRAY.match(head):
        return False
    return not _has_cell(_first_line(head), request.mail_column or "")


def _open_text(data: Input, path: str, request: Request) -> Reader:
    head = data.head(HEAD_BYTES, one_line=True).decode(errors="replace")
    if not head.strip() and (len(head) < HEAD_BYTES if data.live else all(map(bytes.isspace, data.blocks()))):
        raise InputError(f"{data.name} is empty.")
    if _JSON_ARRAY.match(head) or (data.suffix == ".json" and head.lstrip().startswith("[")):
        return JsonArray(data, request)
    if _JSON_LINES.match(head) or data.suffix in _JSON_SUFFIXES:
        return JsonLines(data, request)
    if LABEL.search(_first_line(head)):
        return FastText(data, labelled=True)
    if head.lstrip().startswith(("%", "@")) and ARFF.match(data.head(16 * HEAD_BYTES)):
        return Arff(data, request)

    # A model whose only column is `text` also takes a document, or a text on each line.
    bare_text = request.only_text and request.target is None
    one_document = bare_text and "path" in map(fold, request.keep) and not data.live and path != "-"
    if (bare_text and data.suffix in _DOCUMENT_SUFFIXES) or (one_document and data.suffix == ".txt"):
        return Folder(path, request)
    is_mail = not data.live and data.suffix not in _TABLE_SUFFIXES and mailboxes.is_mail(data, request)
    top = "\n".join(head.split("\n", 20)[:20])  # A table's title may have lines such as "From: May".
    if request.target is not None and is_mail and not _has_cell(top, request.target):
        return Mailboxes(data.name, [Entry(path, None)], request, data)
    if not bare_text:
        unsupported.refuse_libsvm(data.name, head)

    table = Delimited(data, request)
    if table.has_header or not request.header or data.suffix in _TABLE_SUFFIXES:
        return table
    if re.search(r"^__label__", head, re.M):
        return FastText(data, labelled=True)
    if one_document and (is_mail or not table.is_table):
        return Folder(path, request)
    if not (bare_text and (data.suffix == ".txt" or is_mail or not table.is_table)):
        return table
    if "\n" in head.strip() and os.path.isfile(path):
        notify(
            f"{data.name} has no column 'text', so each line is a row. "
            "To read it as one document, add --keep path."
        )
    return FastText(data, labelled=False)


def _has_cell(lines: str, name: str) -> bool:
    """Whether one of these lines could be a header with this name, under any of the usual separators."""
    return fold(name) in (fold(cell.strip(' "')) for cell in re.split("[,;|\t\r\n]", lines))


def _first_line(head: str) -> str:
    return re.split("[\r\n]", head.lstrip(), maxsplit=1)[0]
