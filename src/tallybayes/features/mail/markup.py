"""HTML reduced to the words that a reader sees, its tags and the addresses that it links to."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ...errors import require

# Parsers search all the open tags at each closing one, so HTML is parsed in stretches of this many tags.
_STRETCH = re.compile(rb"(?:[^<]*+<?){1,2000}+(?:[^<>]*+>)?")
_UNSEEN = {"style", "script"}
# Only these part words. Spam breaks words up with the others, and with tags that do not exist.
_BLOCKS = frozenset(
    "address article aside blockquote body br button caption center dd div dl dt footer form h1 h2 h3 h4 "  # noqa: SIM905
    "h5 h6 header hr img input li main nav ol option p pre section table td textarea th title tr ul".split()
)


class Markup:
    """What some HTML holds. lxml calls the methods as it reads, so it builds no tree and fetches nothing."""

    def __init__(self, html: str) -> None:
        self.tags: list[str] = []
        self.links: list[str] = []
        self._pieces: list[str] = []
        self._unseen_from = 0
        self.data = self._pieces.append
        parser = require("lxml.etree", "mail").HTMLParser(target=self, encoding="utf-8", huge_tree=True)
        for stretch in _STRETCH.findall(html.replace("\0", "").encode(errors="replace")):
            if stretch:
                parser.feed(stretch)
                parser.close()

    @property
    def text(self) -> str:
        lines = (" ".join(line.split()) for line in "".join(self._pieces).split("\0"))
        return "\n".join(filter(None, lines))

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.tags.append(tag)
        if tag in _BLOCKS:
            self._pieces.append("\0")
        elif tag in _UNSEEN:
            self._unseen_from = len(self._pieces)
        if attributes and (link := attributes.get("href") or attributes.get("src")):
            self.links.append(link)

    def end(self, tag: str) -> None:
        if tag in _BLOCKS:
            self._pieces.append("\0")
        elif tag in _UNSEEN:
            del self._pieces[self._unseen_from :]

    def close(self) -> None:
        """lxml requires this of its target."""
