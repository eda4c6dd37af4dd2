"""Files and folders of mail, with a row for each message."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import islice

import numpy as np
import pyarrow as pa

from .. import limits
from ..errors import InputError, notify
from . import reader
from .folders import Entry, no_labels, notice_splits
from .inputs import Input, display, open_input
from .mail import headers_of, looks_like_mail, split_mailbox
from .reader import Blocks, Cells, RawBlock, Reader
from .request import Request

_SUFFIXES = (".eml", ".emlx", ".mbox", ".mbx")
# Kept beside mailboxes. The last is where Apple Mail keeps attachments.
_BOOKKEEPING = re.compile(
    r"(?:\.(?:msf|lock|cmeta|ibex\.index(?:\.data)?|plist|emlxpart)|/table_of_contents)$"
    r"|\.mbox/.*/Attachments/\d+/"
)
# Mail programs mark a message that was deleted or moved, and leave it until the mailbox is compacted.
_DELETED_HEADER = re.compile(
    rb"\nX-(?:Status: *[A-Z]*D"  # mutt, Alpine and Dovecot.
    rb"|Mozilla-Status: *\w{3}[89a-fA-F]|Mozilla-Status2: *\w\w[2367abefABEF]"  # Bits 0x8 and 0x200000.
    rb"|Evolution: *\w+-\w{3}[2367abefABEF]"  # Bit 0x2.
    rb"|IMAP: *\d)"  # No message, but a server's note to itself.
)
_MAILDIR_FLAGS = re.compile(r"[:;!]2,([A-Za-z]*)$")
_APPLE_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_SAMPLED_FILES = 25


class Mailboxes(Reader):
    """`entries` are the files of a folder, or just the one file that is open as `data`."""

    format = "mail"
    keep_only = ("path", "number")

    def __init__(self, name: str, entries: list[Entry], request: Request, data: Input | None = None) -> None:
        self.name, self._entries, self._data = name, entries, data
        labelled = any(label for _, label in entries)
        if request.target is not None and not labelled:
            error = no_labels(name, request)
            if data and b"\nX-Gmail-Labels:" in data.raw_head():
                raise InputError(
                    f"{error} X-Gmail-Labels gives a message several labels, and no one class: choose the "
                    "labels in Google Takeout, which then writes a mailbox for each."
                )
            raise error
        self._told_of_deleted = False
        notice_splits(name, entries, request)
        self._column = request.mail_column or "text"
        self.names = [*["label"] * labelled, self._column, *self.keep_only]
        self.types = {self._column: pa.large_binary()}

    def blocks(self, names: Sequence[str]) -> Blocks:
        for rows in reader.in_blocks(self._messages(), lambda row: len(row[2]) + 100):
            entries, numbers, messages, done = map(list, zip(*rows, strict=True))
            offsets = np.cumsum([0, *map(len, messages)], dtype=np.int64)
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(messages))]
            cells: dict[str, Cells] = {
                "label": [entry.label for entry in entries],
                "path": [entry.path for entry in entries],
                "number": numbers,
                self._column: pa.Array.from_buffers(pa.large_binary(), len(rows), buffers),
            }
            places = [f"{self.name if self._data else display(e.path)}, message {n}" for e, n, *_ in rows]
            yield RawBlock(cells, len(rows), places.__getitem__, done[-1])

    def _messages(self) -> Iterator[tuple[Entry, int, bytes, float]]:
        """Each with its file, its number there, and the fraction of all the files read so far."""
        deleted = 0
        for at, entry in enumerate(self._entries):
            with nullcontext(self._data) if self._data else open_input(entry.path) as data:
                # A message on its own may quote a mailbox's separator, since nothing has escaped it.
                alone = data.suffix == ".eml" or _is_in_maildir(entry.path)
                messages = [data.raw_head(limits.MAIL_BYTES)] if alone else split_mailbox(data.raw_blocks())
                for number, message in enumerate(messages, 1):
                    # A message that the user has named by itself is read even if it is marked as deleted.
                    asked_for = self._data and (alone or not message.startswith(b"From "))
                    if not asked_for and _is_deleted(entry.path, message):
                        deleted += 1
                    else:
                        yield entry, number, message, (at + (data.done or 0)) / len(self._entries)
        if deleted and not self._told_of_deleted:
            self._told_of_deleted = True
            notify(f"{self.name}: messages that are marked as deleted are left out: {deleted:,}.")


def is_mail(data: Input, request: Request) -> bool:
    """Whether a file holds mail. With a suffix such as .txt that takes two headers, unless mail is wanted."""
    fewest = 2 if data.suffix and not request.mail_column else 1
    return data.suffix in _SUFFIXES or looks_like_mail(data.raw_head(), fewest)


def is_mostly_mail(entries: list[Entry], request: Request) -> bool:
    """Judged by files from all over the folder. Empty ones may be empty mailboxes, and have no say."""
    votes = []
    for entry in islice(entries, 0, None, len(entries) // _SAMPLED_FILES + 1):
        with open_input(entry.path) as data:
            if data.start:
                votes.append(is_mail(data, request))
    return any(votes) and 2 * sum(votes) >= len(votes)


def mail_entries(folder: str, entries: list[Entry]) -> list[Entry]:
    """A folder's files without the bookkeeping of mail programs. A Maildir's cur and new are no classes."""
    is_maildir, kept = cache(_is_maildir), []
    for path, label in entries:
        parent = os.path.dirname(path)
        above, inner = os.path.split(parent)
        if _BOOKKEEPING.search(path.replace(os.sep, "/")) or (inner == "tmp" and is_maildir(above)):
            continue
        if is_maildir(parent):  # Servers keep their indexes here.
            with open_input(path) as data:
                if not looks_like_mail(data.raw_head()):
                    continue
        at_top = label == inner in ("cur", "new") and is_maildir(folder)
        kept.append(Entry(path, None if at_top else label))
    return kept


def _is_deleted(path: str, message: bytes) -> bool:
    if flags := _MAILDIR_FLAGS.search(path):
        return "T" in flags[1]
    if path.endswith(".emlx"):
        return any(int(flags) & 2 for flags in _APPLE_FLAGS.findall(message)[-1:])
    # MH renames the message 12 to ,12 or #12.
    is_renamed = re.fullmatch(r"[,#]\d+", os.path.basename(path))
    return bool(is_renamed or _DELETED_HEADER.search(b"\n" + headers_of(message)))


def _is_in_maildir(path: str) -> bool:
    above, inner = os.path.split(os.path.dirname(path))
    return inner in ("cur", "new") and _is_maildir(above)


def _is_maildir(folder: str) -> bool:
    """Archives and version control drop empty folders, so not all three need be there."""
    cur, new, tmp = (os.path.isdir(os.path.join(folder, name)) for name in ("cur", "new", "tmp"))
    return cur or (new and tmp)
