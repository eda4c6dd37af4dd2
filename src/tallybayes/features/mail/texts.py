"""A message as the six texts whose words are counted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ... import limits
from ...files.mail import SUBJECT_TAG, as_sent, normalised
from .charsets import Decoder, Headers
from .markup import read_html
from .mime import Part, parse

# Headers that begin like this are no evidence even `as_stored`.
_UNCOUNTED = (
    *("content-type", "content-transfer-encoding"),  # They are part of the structure.
    *("x-tallybayes", "x-spam", "x-bogosity", "x-rspamd", "x-dspam"),
    *("status", "x-status", "x-keywords", "x-label", "x-uid", "x-imap", "content-length", "lines"),
    *("x-mozilla-", "x-evolution", "x-gmail-labels", "x-gm-", "x-folder", "x-tuid"),
)
# What follows a scheme, less any user name, which is there to be mistaken for the host.
_HOST = re.compile(r"://(?:[^\s/@?#<>\"']{0,100}@)?([\w.%-]{1,253})")


class Texts(NamedTuple):
    subject: str
    sender: str
    headers: str  # The other headers' values, without dates: those tell when the mail was collected.
    body: str  # The text parts, with HTML reduced to its words.
    structure: str  # Each part's type, charset, encoding and file name, and its HTML tags.
    links: str  # Their hosts.


def texts_of(message: bytes, as_stored: bool = False) -> Texts:
    """See `Mail` for `as_stored`. Saved models depend on both readings, to forget what they have learned."""
    headers, parts = parse((normalised if as_stored else as_sent)(message), Decoder(lenient=not as_stored))
    subject, sender, others = (text[: limits.MAIL_CHARACTERS] for text in _header_texts(headers, as_stored))
    if not as_stored:  # A tag may have been inside an encoded word.
        subject = " ".join(re.sub(SUBJECT_TAG, " ", subject).split())
    return Texts(subject, sender, others, *_body_texts(parts))


def _header_texts(headers: Headers, has_dates: bool) -> Iterator[str]:
    subject: list[str] = []
    sender: list[str] = []
    others: list[str] = []
    for name, values in headers.items():
        match _role(name[:100]):
            case "received" if has_dates:  # Its date follows the last semicolon.
                others += [value.rpartition(";")[0] or value for value in values]
            case "received" | "other":
                others += values
            case "from" | "reply-to":
                sender += values
            case "subject":
                subject += values
    return map("\n".join, (subject, sender, others))


@lru_cache(1024)
def _role(name: str) -> str | None:
    name = name.lower()
    if name in ("subject", "from", "reply-to", "received"):
        return name
    return None if name.startswith(_UNCOUNTED) or name.endswith(("date", "time")) else "other"


def _body_texts(parts: list[Part]) -> tuple[str, str, str]:
    """The body, the structure and the links."""
    body, structure, links = [], [], []
    room = limits.MAIL_CHARACTERS
    for part in parts:
        structure.append(" ".join(filter(None, (part.type, part.charset, part.encoding, part.filename))))
        if not (text := part.text[:room]):
            continue
        room -= len(text)
        if part.type == "text/html":
            markup = read_html(text)
            text = markup.text
            structure.append(" ".join(markup.tags))
            links += markup.links
        body.append(text.strip())
    hosts = dict.fromkeys(_HOST.findall("\n".join(links + body)))
    return "\n".join(body), "\n".join(structure), " ".join(hosts)
