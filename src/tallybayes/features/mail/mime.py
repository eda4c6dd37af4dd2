"""A raw message as its headers and its MIME parts, with their encodings undone.

`fast_mail_parser` reads the ordinary messages. It refuses or drops some of what real mail contains and has
no bounds of its own on memory, so the standard library, which is slower and forgives everything, reads the
rest. Which of them reads a message depends on that message alone, so what was learned can be forgotten.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from email.parser import BytesFeedParser
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from ... import limits
from ...errors import require
from .charsets import HEADER_CHARACTERS, Decoder, Headers

# The quick parser copies a message once for each level of nesting in it, of which it allows 256.
_QUICK_BYTES = 256 << 10
_PARAMETERS = 24  # The most that are read of a header: the standard library takes quadratic time.
_FEED_BYTES = 16 << 10
_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+")
_TRANSFER_ENCODINGS = {"", "7bit", "8bit", "binary", "base64", "quoted-printable"}


class Part(NamedTuple):
    type: str
    charset: str
    encoding: str  # Its Content-Transfer-Encoding.
    filename: str
    text: str  # Empty for an attachment, and for a part that only holds others.


class _Irregular(Exception):
    """The quick parser would misread this message."""


def parse(message: bytes, decoder: Decoder) -> tuple[Headers, list[Part]]:
    """As much of a message with LF line ends as can be read within the limits. This never fails."""
    quick = require("fast_mail_parser", "mail")
    seven_bit = message.isascii()
    # The quick parser reads 8-bit headers as Latin-1, whatever the message declares.
    if len(message) <= _QUICK_BYTES and (seven_bit or message[: message.find(b"\n\n")].isascii()):
        with suppress(quick.ParseError, _Irregular):
            root = quick.parse_email_tree(message, mode="lazy")
            headers = root.headers  # Each use of the attribute builds them anew.
            parts = list(islice(_quick_parts(root, headers, 0, seven_bit, decoder), limits.MAIL_PARTS))
            return decoder.headers(headers, ""), parts
    return _parse_carefully(message, decoder)


def _quick_parts(
    node: Any, headers: Headers, depth: int, seven_bit: bool, decoder: Decoder
) -> Iterator[Part]:
    declared = {name.lower(): values[0] for name, values in headers.items() if name[:1] in "Cc"}
    kind, encoding = node.content_type, declared.get("content-transfer-encoding", "").lower()
    children, filename = node.children, node.filename
    if (
        depth > limits.MAIL_NESTING
        or encoding not in _TRANSFER_ENCODINGS
        or not _TYPE.fullmatch(kind)
        or (kind.startswith("multipart/") and not children)  # It has dropped the body.
        # It drops or misreads the 8-bit bytes in these.
        or (not seven_bit and (encoding == "quoted-printable" or filename))
    ):
        raise _Irregular
    attached = (node.disposition or "").lower() == "attachment"
    charset = (
        "" if children else _declared_charset(declared.get("content-type", "")[:HEADER_CHARACTERS], decoder)
    )
    text = ""
    if kind.startswith("text/") and not attached:
        decode = decoder.text if encoding in ("base64", "quoted-printable") else decoder.eight_bit
        text = decode(node.content, charset)
    yield Part(kind, charset, encoding, filename and decoder.header(filename, ""), text)
    for child in () if attached else children:
        yield from _quick_parts(child, child.headers, depth + 1, seven_bit, decoder)


@lru_cache(256)
def _declared_charset(content_type: str, decoder: Decoder) -> str:
    holder = _BoundedMessage(decoder)
    # The quick parser has decoded any file name in it, while the holder expects a header as it was sent.
    holder.set_raw("content-type", content_type.encode("ascii", "replace").decode())
    return holder.parameter("charset").lower()


class _BoundedMessage(Message):
    """A part that cannot make the standard library's parser recurse deeply or take quadratic time."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder, self.depth = decoder, 0

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        if name.lower().startswith("content-"):
            value = ";".join(value.split(";", _PARAMETERS)[:_PARAMETERS])
        # As Latin-1, 8-bit bytes pass through the library unchanged, until their charset is known.
        value = value[:HEADER_CHARACTERS].encode("ascii", "surrogateescape").decode("latin-1")
        super().set_raw(name, " ".join(line.strip(" \t") for line in value.split("\n")))

    def get_content_type(self) -> str:
        found = _TYPE.match(super().get_content_type())
        kind = found[0] if found else "text/plain"
        holds_parts = kind.startswith("multipart/") or kind == "message/rfc822"
        return "text/plain" if holds_parts and self.depth >= limits.MAIL_NESTING else kind

    def get_boundary(self, failobj: Any = None) -> Any:
        boundary = self.parameter("boundary").rstrip()
        return boundary.encode("latin-1", "replace").decode("ascii", "surrogateescape") or failobj

    def parameter(self, name: str, header: str = "content-type") -> str:
        # Broken continuations (RFC 2231) raise these from inside the library.
        with suppress(TypeError, ValueError):
            value = self.get_param(name, "", header)
            if isinstance(value, str):
                return value
            return self.decoder.text(value[2].encode("latin-1"), value[0] or "")
        return ""


def _parse_carefully(message: bytes, decoder: Decoder) -> tuple[Headers, list[Part]]:
    made: list[_BoundedMessage] = []

    def new_part(**_: Any) -> _BoundedMessage:
        made.append(_BoundedMessage(decoder))
        return made[-1]

    parser, lines = BytesFeedParser(new_part), 0
    for at in range(0, len(message), _FEED_BYTES):
        if lines > limits.MAIL_LINES or len(made) > limits.MAIL_PARTS:
            break
        parser.feed(piece := message[at : at + _FEED_BYTES])
        lines += piece.count(b"\n")
    root = parser.close()
    headers: Headers = {}
    for name, value in root.raw_items():
        headers.setdefault(name, []).append(value)
    parts = list(islice(_careful_parts(root), limits.MAIL_PARTS))
    return decoder.headers(headers, next((part.charset for part in parts if part.charset), "")), parts


def _careful_parts(node: Any) -> Iterator[Part]:
    kind, charset, decoder = node.get_content_type(), node.parameter("charset").lower(), node.decoder
    encoding = decoder.transfer_encoding(node.get("content-transfer-encoding", ""))
    filename = node.parameter("filename", "content-disposition") or node.parameter("name")
    attached = node.get_content_disposition() == "attachment"
    text = ""
    # A multipart whose boundary never comes is shown as text by mail programs.
    if not attached and not node.is_multipart() and kind.startswith(("text/", "multipart/")):
        del node["content-transfer-encoding"]  # The library gives up on base64 with a stray character.
        text = decoder.body(node.get_payload(decode=True) or b"", encoding, charset)
    yield Part(
        kind, "" if node.is_multipart() else charset, encoding, decoder.header(filename, charset), text
    )
    if node.is_multipart() and not attached and kind.startswith(("multipart/", "message/rfc822")):
        for child in node.get_payload():
            yield from _careful_parts(child)
