"""A path or a pipe, as blocks of UTF-8."""

from __future__ import annotations

import codecs
import gzip
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from itertools import chain, pairwise
from pathlib import Path
from typing import cast

from .. import limits
from ..errors import InputError, quote
from . import source

GZIP, PARQUET, WORKBOOK = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
UNDECODED = re.compile("[\udc80-\udcff]")  # What "surrogateescape" leaves for a byte that is not UTF-8.


class Input:
    """The bytes of one file. A pipe is `live`, and can be read once, unless it is spooled first."""

    def __init__(self, path: str, encoding: str, cleanup: ExitStack) -> None:
        self.name = "standard input" if path == "-" else display(path)
        self.path = Path(path)
        self.suffix = Path(path.lower().removesuffix(".gz")).suffix
        self.done: float | None = None
        self.live = path == "-" or not self.path.is_file()
        self._encoding, self._cleanup = encoding, cleanup
        self._seen: list[bytes] = []
        with reporting(self.name):
            if self.live:
                pipe = sys.stdin.buffer if path == "-" else cleanup.enter_context(self.path.open("rb"))
                self._pipe = cast(BufferedReader, pipe)
                self.start = b""
                while len(self.start) < 8 and b"\n" not in self.start and (more := self._pipe.read1()):
                    self.start += more
                self._unseen = self._utf8(chain([self.start], iter(lambda: self._pipe.read1(1 << 16), b"")))
            else:
                with self.path.open("rb") as file:
                    self.start = file.read(8)

    def open(self) -> BufferedReader:
        """The stored bytes of a file, or of a pipe that has been spooled, from the start."""
        return self.path.open("rb")

    def spool(self) -> None:
        """Copy a pipe to a temporary file, before anything else is read from it."""
        with reporting(self.name):
            self.path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())) / "input"
            with self.path.open("wb") as file:
                file.write(self.start)
                shutil.copyfileobj(self._pipe, file)
        self.live = False

    def head(self, size: int, *, one_line: bool = False) -> bytes:
        """The first `size` bytes. With `one_line`, a pipe is not waited on for more than a line."""
        if not self.live:
            blocks = self._utf8(self._read(size, size))
            head = b""
            while len(head) < size and (block := next(blocks, b"")):
                head += block
            return head[:size]
        held = sum(map(len, self._seen))
        while held < size and not (one_line and b"\n" in b"".join(self._seen).lstrip()):
            if not (block := next(self._unseen, b"")):
                break
            self._seen.append(block)
            held += len(block)
        return b"".join(self._seen)[:size]

    def blocks(self, first: int | None = None) -> Iterator[bytes]:
        """From the start: whole blocks of a file, or whatever has arrived in a pipe."""
        if self.live:
            return chain([b"".join(self._seen)], self._unseen)
        return self._utf8(self._read(first or source.BLOCK_BYTES, source.BLOCK_BYTES))

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """Batches of whole lines, each with the number of its first."""
        parts: list[bytes] = []
        number, held, after_cr = 1, 0, False
        # A pipe's next block may be long in coming, so its end is known only once that has passed.
        blocks = chain(filter(None, self.blocks()), [b""])
        ends = (
            ((b, not b) for b in blocks) if self.live else ((b, not after) for b, after in pairwise(blocks))
        )
        for block, final in ends:
            # A line is answered at its CR, so the LF of a CRLF may be left to open the next block.
            block, after_cr = block.removeprefix(b"\n") if after_cr else block, block.endswith(b"\r")
            end = len(block) if final else max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
            if end or final:
                raw = b"".join([*parts, block[:end]]).splitlines()
                parts, held = [], 0
                if raw and len(raw[0]) > limits.CELL_BYTES:
                    raise source.too_long(f"{self.name}, line {number}")
                if raw:
                    yield number, [decode(line, self.name, number + i) for i, line in enumerate(raw)]
                number += len(raw)
            parts.append(block[end:])
            held += len(block) - end
            if held > limits.CELL_BYTES:
                raise source.too_long(f"{self.name}, line {number}")

    def _read(self, size: int, later: int) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            total = self.path.stat().st_size
            stream = gzip.GzipFile(fileobj=file) if self.start.startswith(GZIP) else file
            while block := stream.read(size + (_rest_of_line(file, size) if stream is file else 0)):
                self.done = file.tell() / max(total, file.tell())
                yield block
                size = later

    def _utf8(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        with reporting(self.name):
            if codecs.lookup(self._encoding).name not in ("utf-8", "utf-8-sig"):
                blocks = (text.encode() for text in codecs.iterdecode(blocks, self._encoding))
            try:
                if first := next(blocks, b"").removeprefix(codecs.BOM_UTF8):
                    yield first
                yield from blocks
            except UnicodeError:
                raise wrong_encoding(self.name, self._encoding) from None


def _rest_of_line(file: BufferedReader, ahead: int) -> int:
    """How much further a line end is. Blocks that end at one need not be copied to be joined up."""
    start = file.tell()
    file.seek(start + ahead)
    length = len(file.readline(ahead // 64))
    file.seek(start)
    return length


def decode(data: bytes, name: str, line: int = 1) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line += len(data[: error.start + 1].splitlines()) - 1
        raise wrong_encoding(f"{name}, line {line}") from None


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError:
        raise InputError(f"Unknown encoding {quote(encoding)}. Try utf-8, cp1252 or utf-16.") from None


def wrong_encoding(place: str, encoding: str = "UTF-8") -> InputError:
    return InputError(
        f"{place} is not {encoding} text. Name the file's encoding with --encoding "
        "(cp1252 and utf-16 are common on Windows), or save it as UTF-8."
    )


def display(path: object) -> str:
    """A path for a message. File names can hold terminal escapes too."""
    return str(path) if str(path).isprintable() else repr(str(path))


@contextmanager
def reporting(name: str) -> Iterator[None]:
    """Turn the system's and gzip's errors into ours."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
