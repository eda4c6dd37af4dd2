"""Mail as bytes: what looks like it, where a mailbox's messages end, and what storing has added to them.

Nothing here decodes a message, which is the job of the kind `Mail`, or imports PyArrow.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import accumulate

from .. import limits

_VERDICT_HEADER = "X-Tallybayes"
# What senders and the route write. Filters and mail programs add headers of ever new names, which give the
# folder away or change between learning and forgetting, so no list of those could be complete.
_KNOWN_HEADERS = frozenset(
    b"subject from reply-to sender to cc message-id in-reply-to references organization newsgroups "
    b"received return-path x-originating-ip x-authentication-warning x-sender resent-from resent-sender "
    b"list-id list-help list-post list-owner list-archive list-subscribe list-unsubscribe mailing-list "
    b"x-beenthere x-loop errors-to mail-followup-to feedback-id precedence auto-submitted importance "
    b"priority x-priority x-msmail-priority user-agent x-mailer x-mimeole content-language "
    b"mime-version content-type content-transfer-encoding content-disposition".split()
)
# A filter's mark in a subject, such as ***SPAM***, [Possible Spam] or {Spam? 7.1}. Replies keep it.
SUBJECT_TAG = (
    r"(?i)(?:[\[{(]|\*{1,9}+)\*{0,9}+ ?(?:(?:possible|probable|probably|likely|suspected) )?"
    r"(?:spam|junk|bulk|phishing)[ ?!:=(]{0,3}[\d./]{0,12}\)?? ?(?:\*{0,9}+[\]})]|\*++)|^ ?(?-i:SPAM):"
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
    rb"\nFrom (?=.{0,400}\d:\d\d.{0,80}\n%s|.{0,480}\n(?:%s|X-%s))" % (_NAME, _USUAL_NAME, _NAME)
)
_LOOKAHEAD = 1000  # More bytes than `_NEXT_MESSAGE` reads.
_MOST_QUOTED_MESSAGES = 100  # In the body of one message.
_LENGTH = re.compile(rb"(?i)\nContent-Length: *(\d{1,9})\s")
_EMLX = re.compile(rb"(\d{1,10}) *\r?\n(?=" + _NAME + rb")")  # Apple Mail starts with the length.
_VERDICT = re.compile(rb"(?im)^" + _VERDICT_HEADER.encode() + rb"[ \t]*:.*\n?(?:[ \t].*\n?)*+")
_INDENTED_LINES = re.compile(rb"(?:[ \t].*\n?)*+")
_STRAY_LINE = re.compile(rb"\n(?![ \t]|" + _NAME + rb"|\Z)")


def looks_like_mail(start: bytes, fewest: int = 1) -> bool:
    """Whether a message or a mailbox starts like this, with at least the `fewest` of mail's usual headers."""
    start = _unpadded(start[: 1 << 16])
    if _NEXT_MESSAGE.match(b"\n" + start):
        return True
    headers = start[: _match_end(_HEADER_LINES, start, 0)]
    return len({name.lower() for name in _USUAL_HEADER.findall(b"\n" + headers)}) >= fewest


def split_mailbox(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The messages of an mbox file, or else the whole file as one. Each is cut at the limit."""
    pieces, ahead = _split_at_envelopes(blocks), deque[bytes]()
    while message := (ahead.popleft() if ahead else next(pieces, b"")):
        # A mailbox that states a body's length escapes nothing in it, so the pieces within that length are
        # joined up again. A length that does not end where a piece does is stale, and is ignored.
        headers = headers_of(message)
        stated = _LENGTH.search(headers)
        missing = len(headers) + int(stated[1]) - len(message) if stated else 0
        if 0 < missing < limits.MAIL_BYTES:
            while (
                sum(map(len, ahead)) < missing
                and len(ahead) < _MOST_QUOTED_MESSAGES
                and (piece := next(pieces, b""))
            ):
                ahead.append(piece)
            ends = enumerate(accumulate(map(len, ahead)), 1)
            quoted = next((n for n, end in ends if 0 <= end - missing <= len(b"\r\n\r\n")), 0)
            message = b"".join([message, *(ahead.popleft() for _ in range(quoted))])
        yield message[: limits.MAIL_BYTES]


def _split_at_envelopes(blocks: Iterable[bytes]) -> Iterator[bytes]:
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


def headers_of(message: bytes) -> bytes:
    return message[: _end_of_headers(message, 0)]


def normalised(message: bytes) -> bytes:
    """A message with LF line ends, and without a mailbox's envelope and escapes or our own header."""
    message = _unpadded(message[: limits.MAIL_BYTES], b"\r\n")
    if b"\r" in message:
        message = message.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b">From " in message:  # Mailboxes differ in how many marks they add, so all go.
        message = re.sub(rb"\n>++From ", b"\nFrom ", message)
    start = _match_end(_ENVELOPE, message, 0) if _NEXT_MESSAGE.match(b"\n" + message[:_LOOKAHEAD]) else 0
    end = _end_of_headers(message, start)
    headers = _without_verdicts(message[start:end])
    if not _USUAL_HEADER.search(b"\n" + headers):  # A bare text, which may well start with "Note:".
        return b"\n" + headers + message[end:]
    # Parsers take the first line that is no header for the body, and would miss how that is encoded.
    if (stray := _STRAY_LINE.search(headers)) and _USUAL_HEADER.search(headers, stray.end()):
        headers = _STRAY_LINE.sub(b"\n ", headers)
    return headers.lstrip() + message[end:]


def as_sent(message: bytes, reports: int = 3) -> bytes:
    """The message as it was sent: the same bytes however filters, mail programs and mailboxes have kept it.

    It is taken out of SpamAssassin's `reports`, up to so many deep. Dates go, as they are no evidence.
    """
    if emlx := _EMLX.match(message):
        message = message[emlx.end() :][: int(emlx[1])]
    headers, _, body = (b"\n" + normalised(message)).partition(b"\n\n")
    if reports and (original := _original_in_report(headers, body)):
        return as_sent(original, reports - 1)
    if stray := _STRAY_LINE.search(headers):  # The empty line before the body was left out.
        headers, body = headers[: stray.start()], headers[stray.end() :] + b"\n\n" + body
    known: dict[bytes, list[bytes]] = {}
    for line in headers.replace(b"\n\t", b" ").replace(b"\n ", b" ").split(b"\n"):
        name, _, value = line.partition(b":")
        if (name := name.lower()) not in _KNOWN_HEADERS:
            continue
        if name == b"received":  # Its date follows the last semicolon.
            value = value.rpartition(b";")[0] or value
        elif name == b"subject":
            value = re.sub(SUBJECT_TAG.encode(), b" ", value)
        # Programs fold long lines anew, but the spaces within a boundary matter.
        value = value.strip() if name == b"content-type" else b" ".join(value.split())
        known.setdefault(name, []).append(b"%s: %s\n" % (name, value))
    return b"".join([*(line for name in sorted(known) for line in known[name]), b"\n", body.rstrip()])


def _original_in_report(headers: bytes, body: bytes) -> bytes | None:
    """The original, if this is the report to which SpamAssassin attaches spam, and no forward of one."""
    boundary = re.search(rb'multipart/mixed;\s*boundary="?([^"\n;]+)', headers)
    if not boundary or b"x-spam-type" not in body:
        return None
    for part in (b"\n" + body).split(b"\n--" + boundary[1], 3)[2:3]:
        about, _, original = part.partition(b"\n\n")
        senders = [re.findall(rb"(?im)^From:.*", block) for block in (headers, headers_of(original))]
        flagged = senders[0] == senders[1] or re.search(rb"(?i)\nX-Spam-Flag: *YES", headers)
        if flagged and re.search(rb'x-spam-type="?original', about):
            return original
    return None


def without_verdict(message: bytes) -> bytes:
    """The message without any copy of our header. Every other byte is left alone."""
    start = _match_end(_ENVELOPE, message, 0)
    end = _end_of_headers(message, start)
    return b"".join([message[:start], _without_verdicts(message[start:end]), memoryview(message)[end:]])


def with_verdict(message: bytes, label: str, confidence: float) -> bytes:
    """The message with our header as its first, in place of any that it came with."""
    line_end = _line_end(message, start := _match_end(_ENVELOPE, message, 0))
    message = without_verdict(message)
    # An indented line after ours would be read as part of it.
    at = _match_end(_INDENTED_LINES, message, start)
    verdict = f"{_VERDICT_HEADER}: {_header_safe(label)}; confidence={confidence:.4f}".encode() + line_end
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
    return _VERDICT.sub(b"", headers) if _VERDICT_HEADER.lower().encode() in headers.lower() else headers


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


def _match_end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start
