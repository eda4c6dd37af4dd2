"""A raw message as its headers and its MIME parts, with their encodings undone.

`fast_mail_parser` reads the ordinary messages. It refuses or drops some of what real mail contains and has
no bounds of its own on memory, so the standard library, which is slower and forgives everything, reads the
rest. Which of them reads a message depends on that message alone, so what was learned can be forgotten.
"""

from __future__ import annotations

import binascii
import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import BytesFeedParser
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from ... import limits
from ...errors import require
from ...files.mail import as_sent

Headers = dict[str, list[str]]  # The values under each spelling of a name, in order.

# The quick parser copies a message once for each level of nesting in it, of which it allows 256.
_QUICK_BYTES = 256 << 10
# The standard library takes quadratic time over a header's parameters and over its encoded words.
_HEADER_CHARACTERS = 2000
_PARAMETERS = 24
_ALL_HEADER_CHARACTERS = 64 << 10
_FEED_BYTES = 16 << 10
_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+")
_TRANSFER_ENCODINGS = {"", "7bit", "8bit", "binary", "base64", "quoted-printable"}
# Mail programs declare the first of each pair when they write the second, which extends it.
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
}
_NOT_CHARSETS = {"ascii", "idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"}


class Part(NamedTuple):
    type: str
    charset: str
    encoding: str  # Its Content-Transfer-Encoding.
    filename: str
    text: str  # Empty for an attachment, and for a part that only holds others.


class _Irregular(Exception):
    """The quick parser would misread this message."""


def parse(message: bytes) -> tuple[Headers, list[Part]]:
    """As much of the message as can be read within the limits. This never fails."""
    quick = require("fast_mail_parser", "mail")
    message = as_sent(message)
    seven_bit = message.isascii()
    # The quick parser reads 8-bit headers as Latin-1, whatever the message declares.
    if len(message) <= _QUICK_BYTES and (seven_bit or message[: message.find(b"\n\n")].isascii()):
        with suppress(quick.ParseError, _Irregular):
            root = quick.parse_email_tree(message, mode="lazy")
            headers = root.headers  # Each use of the attribute builds them anew.
            parts = list(islice(_quick_parts(root, headers, 0, seven_bit), limits.MAIL_PARTS))
            return _decoded(headers, ""), parts
    return _parse_carefully(message)


def _quick_parts(node: Any, headers: Headers, depth: int, seven_bit: bool) -> Iterator[Part]:
    declared = {name.lower(): values[0] for name, values in headers.items() if name[:1] in "Cc"}
    kind, encoding = node.content_type, declared.get("content-transfer-encoding", "").lower()
    children, filename = node.children, node.filename
    if (
        depth > limits.MAIL_NESTING
        or encoding not in _TRANSFER_ENCODINGS
        or not _TYPE.fullmatch(kind)
        or (kind.startswith("multipart/") and not children)  # It has dropped the body.
        or (
            not seven_bit and (encoding == "quoted-printable" or filename)
        )  # It drops or misreads 8-bit bytes.
    ):
        raise _Irregular
    attached = (node.disposition or "").lower() == "attachment"
    charset = "" if children else _declared_charset(declared.get("content-type", "")[:_HEADER_CHARACTERS])
    text = ""
    if kind.startswith("text/") and not attached:
        text = (_text if encoding in ("base64", "quoted-printable") else _eight_bit_text)(
            node.content, charset
        )
    yield Part(kind, charset, encoding, filename and _header_text(filename, ""), text)
    for child in () if attached else children:
        yield from _quick_parts(child, child.headers, depth + 1, seven_bit)


@lru_cache(256)
def _declared_charset(content_type: str) -> str:
    holder = _Bounded()
    # The quick parser has decoded any file name in it, while the holder expects a header as it was sent.
    holder.set_raw("content-type", content_type.encode("ascii", "replace").decode())
    return holder.parameter("charset").lower()


class _Bounded(Message):
    """A part that cannot make the standard library's parser recurse or dawdle."""

    depth = 0

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        if name.lower().startswith("content-"):
            value = ";".join(value.split(";", _PARAMETERS)[:_PARAMETERS])
        # As Latin-1, 8-bit bytes pass through the library unchanged, until their charset is known.
        value = value[:_HEADER_CHARACTERS].encode("ascii", "surrogateescape").decode("latin-1")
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
            return _text(value[2].encode("latin-1"), value[0] or "")
        return ""


def _parse_carefully(message: bytes) -> tuple[Headers, list[Part]]:
    made: list[_Bounded] = []

    def new_part(**_: Any) -> _Bounded:
        made.append(_Bounded())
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
    return _decoded(headers, next((part.charset for part in parts if part.charset), "")), parts


def _careful_parts(node: Any) -> Iterator[Part]:
    kind, charset = node.get_content_type(), node.parameter("charset").lower()
    encoding = node.get("content-transfer-encoding", "").strip(' ;"').lower()
    filename = node.parameter("filename", "content-disposition") or node.parameter("name")
    attached = node.get_content_disposition() == "attachment"
    text = ""
    # A multipart whose boundary never comes is shown as text by mail programs.
    if not attached and not node.is_multipart() and kind.startswith(("text/", "multipart/")):
        del node["content-transfer-encoding"]  # The library gives up on base64 with a stray character.
        text = _body_text(node.get_payload(decode=True) or b"", encoding, charset)
    yield Part(kind, "" if node.is_multipart() else charset, encoding, _header_text(filename, charset), text)
    if node.is_multipart() and not attached and kind.startswith(("multipart/", "message/rfc822")):
        for child in node.get_payload():
            yield from _careful_parts(child)


def _body_text(data: bytes, encoding: str, charset: str) -> str:
    if encoding == "quoted-printable":
        return _text(binascii.a2b_qp(data), charset)
    if encoding != "base64":
        return _eight_bit_text(data, charset)
    try:
        return _text(binascii.a2b_base64(data + b"=="), charset)
    except binascii.Error:  # One character is left over, which no padding can make into a byte.
        return _text(binascii.a2b_base64(data + b"A=="), charset)


def _decoded(headers: Headers, charset: str) -> Headers:
    """The headers as text. Their 8-bit bytes are taken to be in `charset`."""
    everything = "".join(chain.from_iterable(headers.values()))
    if everything.isascii() and "=?" not in everything:
        return headers
    decoded: Headers = {name: [] for name in headers}
    room = _ALL_HEADER_CHARACTERS
    for name, values in headers.items():
        for value in values:
            if value.isascii() and "=?" not in value:
                decoded[name].append(value)
            elif (room := room - len(value)) >= 0:
                decoded[name].append(_header_text(value, charset))
    return decoded


def _header_text(value: str, charset: str) -> str:
    value = value[:_HEADER_CHARACTERS]
    if not value.isascii():
        with suppress(UnicodeEncodeError):  # Then it is text already.
            value = _eight_bit_text(value.encode("latin-1"), charset)
    if "=?" not in value:
        return value
    try:
        # The library mangles characters beyond Latin-1 that stand beside encoded words, but not bytes.
        pieces = decode_header(value.encode(errors="replace").decode("latin-1"))
    except HeaderParseError:
        return value
    return "".join(value if isinstance(piece, str) else _text(piece, name or "") for piece, name in pieces)


def _eight_bit_text(data: bytes, charset: str) -> str:
    """A message that was passed as a string is in UTF-8 by now, whatever its headers still declare."""
    if not data.isascii():
        with suppress(UnicodeDecodeError):
            return data.decode()
    return _text(data, charset)


def _text(data: bytes, charset: str) -> str:
    if codec := _codec(charset[:40]):
        return data.decode(codec, "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


@lru_cache(256)
def _codec(charset: str) -> str | None:
    """Python's name for a declared charset, unless that says nothing about 8-bit bytes."""
    try:
        name = codecs.lookup(charset.partition("*")[0].removeprefix("x-")).name  # A language may follow *.
        if name in _NOT_CHARSETS:
            return None
        b"a".decode(name, "replace")  # Refuses codecs such as zlib.
    except (LookupError, ValueError):
        return None
    return _SUPERSETS.get(name, name)
