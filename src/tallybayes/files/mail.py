"""Mail as bytes: what looks like it, where a mailbox's messages end, and the header that `filter` adds.

Nothing here decodes a message, which is the job of the kind `Mail`, or imports PyArrow.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from .. import limits

VERDICT_HEADER = "X-Tallybayes"
# Headers that begin like this are no part of the message that was sent.
ADDED_ON_ARRIVAL = (
    # The verdicts of filters, ours first, which a sender can forge and which would echo themselves.
    *("x-tallybayes", "x-spam", "x-bogosity", "x-rspamd", "x-dspam"),
    # What mailboxes add. It gives the folder away, and changes between learning and forgetting.
    *("status", "x-status", "x-keywords", "x-label", "x-uid", "x-imap", "content-length", "lines"),
    *("x-mozilla-", "x-evolution", "x-gmail-labels", "x-gm-", "x-folder", "x-tuid"),
)

_NAME = rb"[!-9;-~]{1,100}:"
_USUAL_NAME = (
    rb"(?i:from|to|cc|subject|date|received|return-path|delivered-to|message-id|mime-version|content-type"
    rb"|content-transfer-encoding|reply-to|newsgroups):"
)
_USUAL_HEADER = re.compile(rb"\n(" + _USUAL_NAME + rb")")
_HEADER_LINES = re.compile(rb"(?:" + _NAME + rb".*\n?(?:[ \t].*\n?)*+)*+")
# In a mailbox, a line such as "From ann@example.org Mon Jan 1 09:00:00 2024" comes before each message.
_ENVELOPE = re.compile(rb"(?:>?From (?! *:).*\n)*+")
# Not every writer escapes the lines of a body that start with "From ", so a header must follow.
_NEXT_MESSAGE = re.compile(
    rb"\nFrom (?=.{0,400}\d:\d\d.{0,80}\n" + _NAME + rb"|.{0,480}\n" + _USUAL_NAME + rb")"
)
_LOOKAHEAD = 1000  # More than that pattern reads.
_VERDICT = re.compile(rb"(?im)^" + VERDICT_HEADER.encode() + rb"[ \t]*:.*\n?(?:[ \t].*\n?)*+")
_ADDED = re.compile(rb"(?i)\n(?:%s).*(?:\n[ \t].*)*+" % "|".join(ADDED_ON_ARRIVAL).encode())
_INDENTED_LINES = re.compile(rb"(?:[ \t].*\n?)*+")
_STRAY_LINE = re.compile(rb"\n(?![ \t]|" + _NAME + rb"|\Z)")


def looks_like_mail(start: bytes, fewest: int = 1) -> bool:
    """Whether a message or a mailbox starts like this, with at least the `fewest` of mail's usual headers."""
    start = _unpadded(start[: 1 << 16])
    if _NEXT_MESSAGE.match(b"\n" + start):
        return True
    headers = start[: _end(_HEADER_LINES, start, 0)]
    return len({name.lower() for name in _USUAL_HEADER.findall(b"\n" + headers)}) >= fewest


def split_mailbox(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The messages of an mbox file, or else the whole file as one. Each is cut at the limit."""
    held, is_mailbox = b"", None
    for block in _with_line_feeds(blocks):
        searched, start = max(len(held) - _LOOKAHEAD, 0), 0
        held += block
        if is_mailbox is None:
            held = _unpadded(held)
            is_mailbox = held.startswith(b"From ") if len(held) >= 5 else None
        for found in _NEXT_MESSAGE.finditer(held, searched) if is_mailbox else ():
            yield held[start : min(found.start() + 1, start + limits.MAIL_BYTES)]
            start = found.start() + 1
        held = held[start:]
        if len(held) > limits.MAIL_BYTES + _LOOKAHEAD:
            if not is_mailbox:
                break
            held = held[: limits.MAIL_BYTES] + held[-_LOOKAHEAD:]
    if held:
        yield held[: limits.MAIL_BYTES]


def _with_line_feeds(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Old Mac programs end each line with a lone CR."""
    lone_returns = None
    for block in blocks:
        if lone_returns is None:
            lone_returns = b"\n" not in block and block.count(b"\r") > 1
        yield block.replace(b"\r", b"\n") if lone_returns else block


def as_sent(message: bytes) -> bytes:
    """A message without what storing or filtering it has changed, so that all its copies count alike."""
    message = _unpadded(message[: limits.MAIL_BYTES], b"\r\n")
    if b"\r" in message:
        message = message.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b">From " in message:  # Mailboxes differ in how many marks they add, so all go.
        message = re.sub(rb"\n>++From ", b"\nFrom ", message)
    start = _end(_ENVELOPE, message, 0) if _NEXT_MESSAGE.match(b"\n" + message[:_LOOKAHEAD]) else 0
    end = _end_of_headers(message, start)
    headers = _without_verdicts(message[start:end])
    if not _USUAL_HEADER.search(b"\n" + headers):  # A bare text, which may well start with "Note:".
        return b"\n" + headers + message[end:]
    # Parsers take the first line that is no header for the body, and would miss how that is encoded.
    if (stray := _STRAY_LINE.search(headers)) and _USUAL_HEADER.search(headers, stray.end()):
        headers = _STRAY_LINE.sub(b"\n ", headers)
    return headers.lstrip() + message[end:]


def identity(message: bytes) -> bytes:
    """The same bytes for every copy of a message, wherever it has been stored."""
    headers, _, body = (b"\n" + as_sent(message)).partition(b"\n\n")
    return _ADDED.sub(b"", headers).rstrip() + b"\n\n" + body.rstrip()


def without_verdict(message: bytes) -> bytes:
    """The message without any copy of our header. Every other byte is left alone."""
    start = _end(_ENVELOPE, message, 0)
    end = _end_of_headers(message, start)
    return b"".join([message[:start], _without_verdicts(message[start:end]), memoryview(message)[end:]])


def with_verdict(message: bytes, label: str, confidence: float) -> bytes:
    """The message with our header as its first, in place of any that it came with."""
    line_end = _line_end(message, start := _end(_ENVELOPE, message, 0))
    message = without_verdict(message)
    # An indented line after ours would be read as part of it.
    at = _end(_INDENTED_LINES, message, start)
    verdict = f"{VERDICT_HEADER}: {_header_safe(label)}; confidence={confidence:.4f}".encode() + line_end
    if at and not message.endswith(b"\n", 0, at):
        verdict = line_end + verdict
    return b"".join([message[:at], verdict, memoryview(message)[at:]])


def _header_safe(label: str) -> str:
    """A label that can neither end its line nor pass for a parameter, and fits in a line of 998 bytes."""
    safe = "".join(
        char if char.isprintable() and char != ";" else "%" + char.encode(errors="replace").hex("%").upper()
        for char in label[:200]
    ).replace("=?", "=%3F")
    safe = safe.encode()[:400].decode(errors="ignore")
    if safe.isascii():
        return safe
    from email.header import Header

    return Header(safe, "utf-8").encode(linesep="")


def _without_verdicts(headers: bytes) -> bytes:
    return _VERDICT.sub(b"", headers) if VERDICT_HEADER.lower().encode() in headers.lower() else headers


def _end_of_headers(message: bytes, start: int) -> int:
    """Where the first empty line starts. Among LF line ends, delivery agents take a lone CR for text."""
    empty_lines = {b"\n", _line_end(message, start)}
    if message.startswith(tuple(empty_lines), start):
        return start
    return min(message.find(b"\n" + line, start) + 1 or len(message) for line in empty_lines)


def _line_end(message: bytes, start: int) -> bytes:
    return b"\r\n" if message.endswith(b"\r", start, max(message.find(b"\n", start), 0)) else b"\n"


def _unpadded(data: bytes, padding: bytes = b" \t\r\n") -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip(padding)


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start
