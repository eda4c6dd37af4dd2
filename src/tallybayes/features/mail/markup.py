"""HTML reduced to the words that a reader sees, its tags and the addresses that it links to."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from typing import NamedTuple

from ...errors import require

# Parsers search all the open tags at each closing one, so HTML is parsed in stretches of this many tags.
_STRETCH = re.compile(rb"(?:[^<]*+<?){1,2000}+(?:[^<>]*+>)?")
_INVISIBLE = {"style", "script"}
# Only these tags separate words. Spam breaks words up with the others, and with tags that do not exist.
_BLOCKS = frozenset(
    "address article aside blockquote body br button caption center dd div dl dt footer form h1 h2 h3 h4 "  # noqa: SIM905
    "h5 h6 header hr img input li main nav ol option p pre section table td textarea th title tr ul".split()
)
_BREAK = "\0"  # Marks the edge of a block until line ends, which HTML takes for spaces, are gone.

_idle = threading.local()  # Making a parser costs a tenth as much as using it, so each thread keeps one.


class Markup(NamedTuple):
    text: str
    tags: list[str]
    links: list[str]


def read_html(html: str) -> Markup:
    # A reader that is interrupted is not put back.
    reader = vars(_idle).pop("reader", None) or _Reader()
    markup = reader.read(html)
    _idle.reader = reader
    return markup


class _Reader:
    """lxml calls `start`, `data` and `end` as it parses, so it builds no tree and fetches nothing."""

    def __init__(self) -> None:
        self._tags: list[str] = []
        self._links: list[str] = []
        self._pieces: list[str] = []
        self._invisible_from = 0
        self.data = self._pieces.append
        etree = require("lxml.etree", "mail")
        self._parser = etree.HTMLParser(target=self, encoding="utf-8", huge_tree=True)
        # lxml for Windows has an older libxml2, which drops the text after </html>. Mail programs show it.
        self._stops_early = etree.LIBXML_VERSION < (2, 14)

    def read(self, html: str) -> Markup:
        if self._stops_early:
            html = re.sub(r"(?i)</html\b", "</body", html)
        for stretch in filter(None, _STRETCH.findall(html.replace(_BREAK, "").encode(errors="replace"))):
            self._parser.feed(stretch)
            self._parser.close()
        lines = map(str.strip, " ".join("".join(self._pieces).split()).split(_BREAK))
        markup = Markup("\n".join(filter(None, lines)), self._tags, self._links)
        self._tags, self._links, self._pieces[:] = [], [], []
        return markup

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._tags.append(tag)
        if tag in _BLOCKS:
            self._pieces.append(_BREAK)
        elif tag in _INVISIBLE:
            self._invisible_from = len(self._pieces)
        if "href" in attributes or "src" in attributes:
            self._links.append(attributes.get("href") or attributes.get("src") or "")

    def end(self, tag: str) -> None:
        if tag in _BLOCKS:
            self._pieces.append(_BREAK)
        elif tag in _INVISIBLE:
            del self._pieces[self._invisible_from :]

    def close(self) -> None:
        """lxml requires this of its target."""
