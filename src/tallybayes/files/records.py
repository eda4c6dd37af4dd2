"""Where the rows and cells of delimited text begin and end.

`regular_end` vouches for text whose quotes follow RFC 4180, which Arrow can then parse. `records` reads
everything else, and decides what a stray quote means.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from .. import limits

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n)?")
_LF_LINE = re.compile(r"(.*)\n?")  # Several times faster, for text without carriage returns.
_QUOTED = re.compile(r' *"([^"]*+(?:""[^"]*+)*+)("?) *')
_ESCAPED = re.compile(r' *"((?:[^"\\]++|\\.)*+)("?) *', re.S)  # As Spark and R write: \" for a quote.
_ALIGNED_CELL = re.compile(r""""((?:[^"\\]++|\\.|"")*+)"(?![^ \t])|([^ \t]+)""")

# Stands for any run of spaces and tabs, as between columns that are lined up.
ALIGNED = "  "


class UnclosedQuote(Exception):
    pass


def regular_end(data: bytes, separator: str, *, final: bool) -> int:
    """The length of the whole rows that `data` starts with, or 0 if they need a closer look."""
    if separator == ALIGNED:
        return 0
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
    """Each row's cells, and where it ends. Unless the text is `final`, its last row is left for later.

    Tab-separated text is often written with no quoting at all. There, quotes are plain characters
    wherever the lines make rows of `width` cells without them.
    """
    plain = re.compile(f"[^{re.escape(separator[0])}\r\n]*")
    tabs = separator == "\t"
    lines = _LINE if "\r" in text else _LF_LINE
    start = 0
    while start < len(text):
        line = _match(lines, text, start)
        cells, end = line[1].split(separator, limits.COLUMNS), line.end()
        if separator == ALIGNED:
            cells = _aligned_cells(line[1])
        elif '"' in line[1]:
            quoted, stop = _quoted_row(text, start, separator, plain, final=final, lenient=lenient or tabs)
            # Under tabs, a stray quote would take the following cells and rows into its own cell.
            may_be_stray = tabs and len(cells) == width > 1 and (stop > end or len(quoted) != width)
            if not (may_be_stray and _are_rows(text[start:stop], width, whole=final or stop < len(text))):
                cells, end = quoted, stop
        if end == len(text) and not final:
            return
        yield cells, end
        start = end


def _quoted_row(
    text: str, at: int, separator: str, plain: re.Pattern[str], *, final: bool, lenient: bool
) -> tuple[list[str], int]:
    """The cells of the row that starts `at`, and its end. If `lenient`, a bad quote is a plain character."""
    cells: list[str] = []
    while True:
        cell = None if separator == " " == text[at : at + 1] else _QUOTED.match(text, at)
        escaped = None
        if cell and not _ends_its_cell(cell, separator) and '\\"' in cell[0]:
            escaped = _match(_ESCAPED, text, at)
        if not final and any(reading and not reading[2] for reading in (cell, escaped)):
            return cells, len(text)
        if cell and _ends_its_cell(cell, separator):
            cells.append(cell[1].replace('""', '"'))
        elif escaped and _ends_its_cell(escaped, separator):
            cell = escaped
            cells.append(re.sub(r'\\([\\"])', r"\1", cell[1]))
        elif cell and not lenient and (not cell[2] or "\n" in cell[1] or "\r" in cell[1]):
            raise UnclosedQuote
        elif cell and not lenient and text[at] == '"':  # "Stop" she said: as Arrow and Excel read it.
            opening, cell = cell, _match(plain, text, cell.end(2))
            cells.append(opening[1].replace('""', '"') + cell[0])
        else:
            cell = _match(plain, text, at)
            cells.append(cell[0])
        at = _end_of(cell, separator)
        if not text.startswith(separator, at) or len(cells) > limits.COLUMNS:
            return cells, _match(_LINE, text, at).end()
        at += 1


def _end_of(cell: re.Match[str], separator: str) -> int:
    """Spaces after a closing quote are padding, unless they are what separates the cells."""
    return cell.end(2) if separator == " " and cell.re.groups else cell.end()


def _ends_its_cell(cell: re.Match[str], separator: str) -> bool:
    end = _end_of(cell, separator)
    return bool(cell[2]) and cell.string[end : end + 1] in ("", separator, "\r", "\n")


def _aligned_cells(line: str) -> list[str]:
    cells = islice(_ALIGNED_CELL.finditer(line), limits.COLUMNS + 1)
    return [cell[2] or re.sub(r'\\([\\"])|"(")', r"\1\2", cell[1]) for cell in cells]


def _are_rows(text: str, width: int, *, whole: bool) -> bool:
    """Whether the lines of one quoted row look like rows of their own."""
    full = [line.count("\t") == width - 1 for line in re.split("[\r\n]+", text.rstrip("\r\n"), maxsplit=1000)]
    ends_well = len(full) > 1000 or (whole and full[-1])
    return ends_well and 2 * sum(full) > len(full)


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    found = pattern.match(text, at)
    assert found  # These patterns match the empty string.
    return found
