"""Where the rows and cells of delimited text begin and end.

`regular_end` vouches for text whose quotes follow RFC 4180, which Arrow can then parse. `records` reads
everything else, and decides what a stray quote means.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from .. import limits

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n)?")
_LF_LINE = re.compile(r"(.*)\n?")  # Several times faster, for text without carriage returns.
_QUOTED = re.compile(r' *"([^"]*+(?:""[^"]*+)*+)("?) *')


class UnclosedQuote(Exception):
    pass


def regular_end(data: bytes, separator: str, *, final: bool) -> int:
    """The length of the whole rows that `data` starts with, or 0 if they need a closer look."""
    view = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(view == ord('"')) if b'"' in data else np.empty(0, np.intp)
    end = len(data)
    if not final:
        newline = b"\n" if b"\n" in data else b"\r"
        end = data.rfind(newline) + 1
        for _ in range(1000):  # Step back out of a quoted cell. `records` is quicker on a huge one.
            if (before := int(quotes.searchsorted(end))) % 2 == 0:
                break
            end = data.rfind(newline, 0, quotes[before - 1]) + 1
        quotes = quotes[:before]
    if len(quotes) % 2:
        return 0
    # Quotes alternate between opening and closing; a doubled one closes and at once reopens. At either
    # end of the data, clipping makes a quote its own neighbour.
    border = np.zeros(256, bool)
    border[list(f'{separator}"\r\n'.encode())] = True
    for neighbours in (quotes[::2] - 1, quotes[1::2] + 1):
        if not border.take(view.take(neighbours, mode="clip")).all():
            return 0
    if separator == "\t" and len(quotes) and (quotes.searchsorted(np.flatnonzero(view[:end] == 9)) % 2).any():
        return 0  # A tab inside quotes: perhaps two stray ones, with rows between them.
    return end


def count_lines(data: memoryview) -> int:
    view = np.frombuffer(data, np.uint8)
    step = 1 << 18  # Small enough for the comparison's result to stay in cache.
    return sum(int(np.count_nonzero(view[at : at + step] == ord("\n"))) for at in range(0, len(view), step))


def records(
    text: str, separator: str, *, final: bool, width: int = 0, lenient: bool = False
) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and where it ends. Unless the text is `final`, its last row may go on: it is held.

    Tab-separated text is often written with no quoting at all. There, quotes are plain characters
    wherever the lines make rows of `width` cells without them.
    """
    plain = re.compile(f"[^{re.escape(separator)}\r\n]*")
    tabs = separator == "\t"
    lines = _LINE if "\r" in text else _LF_LINE
    start = 0
    while start < len(text):
        line = _match(lines, text, start)
        cells, end = line[1].split(separator, limits.COLUMNS), line.end()
        if '"' in line[1]:
            quoted, stop = _quoted_row(text, start, separator, plain, final=final, lenient=lenient or tabs)
            swallows = tabs and len(cells) == width > 1 and (stop > end or len(quoted) != width)
            if not (swallows and _are_rows(text[start:stop], width, whole=final or stop < len(text))):
                cells, end = quoted, stop
        if end == len(text) and not final:
            return
        yield cells, end
        start = end


def _quoted_row(
    text: str, at: int, separator: str, plain: re.Pattern[str], *, final: bool, lenient: bool
) -> tuple[list[str], int]:
    cells: list[str] = []
    while True:
        cell = _QUOTED.match(text, at)
        if cell and not cell[2] and not final:
            return cells, len(text)
        if cell and cell[2] and text[cell.end() : cell.end() + 1] in ("", separator, "\r", "\n"):
            cells.append(cell[1].replace('""', '"'))
        elif cell and not lenient and (not cell[2] or "\n" in cell[1] or "\r" in cell[1]):
            raise UnclosedQuote
        elif cell and not lenient and text[at] == '"':  # "Stop" she said: as Arrow and Excel read it.
            opening, cell = cell, _match(plain, text, cell.end(2))
            cells.append(opening[1].replace('""', '"') + cell[0])
        else:
            cell = _match(plain, text, at)
            cells.append(cell[0])
        at = cell.end()
        if not text.startswith(separator, at) or len(cells) > limits.COLUMNS:
            return cells, _match(_LINE, text, at).end()
        at += 1


def _are_rows(text: str, width: int, *, whole: bool) -> bool:
    """Whether the lines of one quoted row look like rows of their own."""
    full = [line.count("\t") == width - 1 for line in re.split("[\r\n]+", text.rstrip("\r\n"), maxsplit=1000)]
    ends_well = len(full) > 1000 or (whole and full[-1])
    return ends_well and 2 * sum(full) > len(full)


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    found = pattern.match(text, at)
    assert found  # These patterns match the empty string.
    return found
