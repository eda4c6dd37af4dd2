"""A path or a pipe, as blocks of bytes or of UTF-8 text, unpacked if it is compressed."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BufferedReader
from itertools import chain, pairwise
from typing import IO, Any

import pyarrow as pa

from .. import limits
from ..errors import InputError, quote
from . import reader

PARQUET = b"PAR1\x15"
UNDECODED = re.compile("[\udc80-\udcff]")  # What "surrogateescape" leaves for a byte that is not UTF-8.

# How each kind of compressed file starts, and the call that reads it.
_UNPACKERS: dict[re.Pattern[bytes], Callable[[IO[bytes]], Any]] = {
    re.compile(rb"\x1f\x8b"): gzip.open,
    re.compile(rb"BZh[1-9](?:1AY&|\x17rE8)"): bz2.open,
    re.compile(rb"\xfd7zXZ\0"): lzma.open,
    re.compile(rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18"): partial(pa.input_stream, compression="zstd"),
    re.compile(rb"\x04\x22\x4d\x18"): partial(pa.input_stream, compression="lz4"),
}
_COMPRESSED_SUFFIX = re.compile(r"\.(?:gz|bz2|xz|zstd?|lz4)$")
_START_BYTES = 512  # A tar archive is the last to show what it is, at byte 257.
HEAD_BYTES = 1 << 16  # Enough to tell one format of text from another.
_PIPE_BYTES = 1 << 16
# Far more than a spreadsheet can export, which is about a million. They compress a thousandfold.
_MOST_BLANK_LINES = 4_000_000


class Input:
    """The bytes of one file. A pipe is `live`, and can be read once, unless it is spooled first."""

    start: bytes  # The first bytes, unpacked. Of a live pipe, only those that have arrived.

    def __init__(self, path: str, encoding: str, cleanup: ExitStack) -> None:
        self.name = "standard input" if path == "-" else display(path)
        self.suffix = suffix_of(path)
        self.done: float | None = None  # The fraction of the file that the latest pass has read.
        self.live = path == "-" or not os.path.isfile(path)
        self._encoding, self.cleanup = encoding, cleanup
        self._open: Callable[[], BufferedReader] = lambda: open(path, "rb")  # noqa: SIM115
        self._unpack: Callable[[IO[bytes]], Any] | None = None
        self._peeked: list[bytes] = []  # What `head` has taken from a live pipe.
        with reporting(self.name):
            if self.live:
                self._start_pipe(sys.stdin.buffer if path == "-" else cleanup.enter_context(self._open()))
            else:
                self.start = self.raw_head(_START_BYTES)
        if unpack := next((call for start, call in _UNPACKERS.items() if start.match(self.start)), None):
            self.spool()
            self._unpack = unpack
            self.start = self.raw_head(_START_BYTES)

    def _start_pipe(self, pipe: Any) -> None:
        """Wait for no more of a pipe than tells its format, since its sender may be waiting for us."""
        self.start = b""
        while len(self.start) < 8 and b"\n" not in self.start and (more := pipe.read1()):
            self.start += more
        self._arriving = chain([self.start], iter(lambda: pipe.read1(_PIPE_BYTES), b""))
        self._unread = self._utf8(self._arriving)

    def spool(self) -> None:
        """Copy a pipe to a temporary file, before anything else is read from it."""
        if self.live:
            self._store(self._arriving)
            self.live = False
            self.start = self.raw_head(_START_BYTES)

    def open(self) -> BufferedReader:
        """The unpacked bytes from the start, for a format whose reader seeks."""
        self.spool()
        if self._unpack:
            self._store(self.raw_blocks())
            self._unpack = None
        return self._open()

    def _store(self, blocks: Iterable[bytes]) -> None:
        # The file has no name, so the system removes it however the process ends.
        with reporting(self.name):
            file = self.cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(blocks)
            file.flush()
        self._open = lambda: BufferedReader(Cursor(file))

    def raw_head(self, size: int = HEAD_BYTES) -> bytes:
        """The first `size` bytes, undecoded. Not for a live pipe."""
        return _first_bytes(self._read(min(size, _PIPE_BYTES), reader.BLOCK_BYTES), size)

    def raw_blocks(self) -> Iterator[bytes]:
        """All the bytes, undecoded. Not for a live pipe."""
        return self._read(reader.BLOCK_BYTES, reader.BLOCK_BYTES)

    def head(self, size: int, *, one_line: bool = False) -> bytes:
        """The first `size` bytes. With `one_line`, a pipe is not waited on for more than a line."""
        if not self.live:
            return _first_bytes(self._utf8(self._read(size, size)), size)
        held = sum(map(len, self._peeked))
        while held < size and not (one_line and b"\n" in b"".join(self._peeked).lstrip()):
            if not (block := next(self._unread, b"")):
                break
            self._peeked.append(block)
            held += len(block)
        return b"".join(self._peeked)[:size]

    def blocks(self, first: int | None = None) -> Iterator[bytes]:
        """From the start: whole blocks of a file, or whatever has arrived in a pipe."""
        if self.live:
            blocks: Iterator[bytes] = chain([b"".join(self._peeked)], self._unread)
        else:
            blocks = self._utf8(self._read(first or reader.BLOCK_BYTES, reader.BLOCK_BYTES))
        blank_lines = 0
        for block in blocks:
            # Counting costs as much as parsing, so only a block that is blank in the middle is counted.
            if not block[len(block) // 2 : len(block) // 2 + 256].strip(b" \t\r\n,;|"):
                ends = max(block.count(b"\n"), block.count(b"\r"))
                blank_lines += max(ends - len(block.translate(None, b",;|").split()), 0)
                if blank_lines > _MOST_BLANK_LINES:
                    raise InputError(
                        f"{self.name} has more than {_MOST_BLANK_LINES:,} blank lines, which is the limit. "
                        "Remove them."
                    )
            yield block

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
                    raise reader.too_long(f"{self.name}, line {number}")
                if raw:
                    yield number, [decode(line, self.name, number + i) for i, line in enumerate(raw)]
                number += len(raw)
            parts.append(block[end:])
            held += len(block) - end
            if held > limits.CELL_BYTES:
                raise reader.too_long(f"{self.name}, line {number}")

    def _read(self, size: int, later: int) -> Iterator[bytes]:
        """A first block of about `size` bytes, and then blocks of about `later`."""
        with reporting(self.name), self._open() as file:
            total = file.seek(0, os.SEEK_END)
            file.seek(0)
            stream = self._unpack(file) if self._unpack else file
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


@contextmanager
def open_input(path: str) -> Iterator[Input]:
    """One of a folder's files, for its undecoded bytes."""
    with ExitStack() as cleanup:
        yield Input(path, "utf-8", cleanup)


class Cursor(io.RawIOBase):
    """Reads an open file from a position of its own, so that one pass does not disturb another."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, os.fstat(self.fileno()).st_size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._position += (size := _read_at(self._file, self._position, buffer))
        return size


if sys.platform == "win32":  # It cannot read from a position without moving there.
    _seeking = threading.Lock()

    def _read_at(file: IO[bytes], position: int, buffer: Any) -> int:
        with _seeking, io.FileIO(file.fileno(), closefd=False) as raw:
            raw.seek(position)
            return raw.readinto(buffer) or 0

else:

    def _read_at(file: IO[bytes], position: int, buffer: Any) -> int:
        return os.preadv(file.fileno(), [buffer], position)


def suffix_of(path: str) -> str:
    """The extension in lower case, apart from that of any compression."""
    return os.path.splitext(_COMPRESSED_SUFFIX.sub("", path.lower()))[1]


def _first_bytes(blocks: Iterator[bytes], size: int) -> bytes:
    parts, wanted = [], size
    while wanted > 0 and (block := next(blocks, b"")):
        parts.append(block)
        wanted -= len(block)
    return b"".join(parts)[:size]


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


def decoded_blocks(data: Input) -> Iterator[str]:
    try:
        yield from codecs.iterdecode(data.blocks(), "utf-8")
    except UnicodeError:
        raise wrong_encoding(data.name) from None


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError:
        raise InputError(f"Unknown encoding {quote(encoding)}. Try utf-8, cp1252 or utf-16.") from None


def wrong_encoding(place: str, encoding: str = "UTF-8") -> InputError:
    if codecs.lookup(encoding).name.startswith("utf-8"):
        others = "cp1252 and utf-16 are common on Windows"
    else:
        usual = ("utf-8", "cp1252", "utf-16", "mac-roman", "cp932", "gb18030")
        others = "try " + ", ".join(name for name in usual if name != codecs.lookup(encoding).name)
    return InputError(
        f"{place} is not {encoding} text. Name the file's encoding with --encoding ({others}), "
        "or save it as UTF-8."
    )


def display(path: object) -> str:
    """A path for a message. File names can hold terminal escapes too."""
    return str(path) if str(path).isprintable() else repr(str(path))


@contextmanager
def reporting(name: str) -> Iterator[None]:
    """Turn the errors of the system and of unpacking into ours."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
