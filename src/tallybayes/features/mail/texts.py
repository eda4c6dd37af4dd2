"""A message as the six texts whose words are counted."""

from __future__ import annotations

import re
from typing import NamedTuple

from ... import limits
from .markup import Markup
from .mime import parse

_SENDER = ("from", "reply-to")
# Headers that begin like this are never evidence.
_UNCOUNTED = (
    # The verdicts of filters, ours first, which a sender can forge and which would echo themselves.
    *("x-tallybayes", "x-spam", "x-bogosity", "x-rspamd", "x-dspam"),
    # What mailboxes add. It gives the folder away, and changes between learning and forgetting.
    *("status", "x-status", "x-keywords", "x-label", "x-uid", "x-imap", "content-length", "lines"),
    *("x-mozilla-", "x-evolution", "x-gmail-labels", "x-gm-", "x-folder", "x-tuid"),
    # These are counted in other texts.
    *("subject", "from", "reply-to", "content-type", "content-transfer-encoding"),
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


def texts_of(message: bytes) -> Texts:
    headers, parts = parse(message)
    others = [
        value.rpartition(";")[0] or value if name == "received" else value
        for name, values in headers.items()
        if not name.startswith(_UNCOUNTED) and not name.endswith(("date", "time"))
        for value in values
    ]
    body, structure, links = [], [], []
    room = limits.MAIL_CHARACTERS
    for part in parts:
        structure.append(" ".join(filter(None, (part.type, part.charset, part.encoding, part.filename))))
        if not (text := part.text[:room]):
            continue
        room -= len(text)
        if part.type == "text/html":
            markup = Markup(text)
            text = markup.text
            structure.append(" ".join(markup.tags))
            links += markup.links
        body.append(text.strip())
    return Texts(
        "\n".join(headers.get("subject", ()))[: limits.MAIL_CHARACTERS],
        "\n".join(value for name in _SENDER for value in headers.get(name, ()))[: limits.MAIL_CHARACTERS],
        "\n".join(others)[: limits.MAIL_CHARACTERS],
        "\n".join(body),
        "\n".join(structure),
        " ".join(dict.fromkeys(_HOST.findall("\n".join([*links, *body])))),
    )
