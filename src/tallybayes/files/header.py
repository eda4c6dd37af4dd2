"""Which of a table's first rows is its header: the one that names the columns we are looking for."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_low
from typing import NamedTuple

from ..errors import notify
from .names import fold
from .reader import distinct_names
from .request import Request
from .spellings import is_value

SEARCHED_ROWS = 100
Rows = Sequence[list[str]]


class Header(NamedTuple):
    """A candidate. The fields are in order of importance, so the greatest is the best."""

    matches: int  # How many of the wanted names it has.
    fit: int  # With several cells: 2 if as many as the rows below it have, 1 if over half as many.
    earliness: int  # Minus its row's index.

    @property
    def row(self) -> int:
        return -self.earliness


def find_header(rows: Rows, request: Request) -> Header:
    """The best candidate. Where no row has a wanted name, the first that looks like part of a table."""
    wanted = set(map(fold, request.names))
    used = [(i, row, filled) for i, row in enumerate(rows) if (filled := _filled(row))]
    candidates = [Header(0, 0, -used[0][0] if used else 0)]
    if not request.header:
        return candidates[0]
    for at, (i, row, filled) in enumerate(used):
        below = used[at + 1 :]
        found = {fold(cell): j for j, cell in enumerate(row) if len(cell) < 1000 and fold(cell) in wanted}
        if at and len(found) == 1:
            # A name that recurs in its column is one of that column's values: --target spam, say.
            (j,) = found.values()
            if any(n >= filled and other != row and other[j : j + 1] == [row[j]] for _, other, n in used):
                continue
        usual = median_low([count for _, _, count in below[:20] or used])
        width = median_low([len(other) for _, other, _ in below[:20] or used])
        fit = (filled >= usual) + (2 * filled > usual) if 1 < filled <= width else 0
        candidates.append(Header(len(found), fit, -i))
        if not at and fit == 2 and len(found) == len(wanted):
            break
    best = max(candidates)
    # Nothing was found, so the aim is only to list the likeliest names in the error.
    return best if best.matches else max(candidates, key=lambda header: (header.fit > 0, header.earliness))


def column_names(name: str, rows: Rows, header: Header, request: Request) -> tuple[list[str], int]:
    """The names, and how many rows precede the data. What might have been meant as data gets a notice."""
    row, end = rows[header.row], header.row + 1
    below = [other for other in rows[end:] if _filled(other)]
    if not request.header:
        width = max((j + 1 for other in (row, *below) for j, cell in enumerate(other) if cell), default=1)
        return [str(j + 1) for j in range(min(width, len(row)))], header.row
    unnamed = [
        j for j, cell in enumerate(row) if not cell.strip() and any(_filled(r[j : j + 1]) for r in below)
    ]
    above = rows[header.row - 1] if header.row else []
    if unnamed and _filled(above) > 1 and _names_all(above, unnamed):
        row = _completed(row, above)
    # An unnamed first column alone is an index, as pandas writes one, and no sign of a second header row.
    elif (
        max(unnamed, default=0) > 0
        and _names_all(rows[end], unnamed)
        and _is_second_header(row, rows[end], below[1:])
    ):
        row, end = _completed(row, rows[end]), end + 1
    elif header.matches and _filled(above) >= _filled(row) > 1:
        notify(f"{name}: row {header.row + 1} is taken as the header, and the rows above it are left out.")
    for j in unnamed if request.others and header.matches else ():
        if not row[j].strip() and 2 * sum(_filled(other[j : j + 1]) for other in below) > len(below):
            notify(f"{name}: column {j + 1} has no name and is left out. Name it to have it used.")
    return distinct_names(name, row, request), end


def named_width(row: Sequence[str]) -> int:
    """How many cells a header has up to its last name."""
    return max((j + 1 for j, name in enumerate(row) if name.strip()), default=0)


def _names_all(row: list[str], columns: list[int]) -> bool:
    return all(_filled(row[j : j + 1]) for j in columns)


def _completed(header: list[str], other: list[str]) -> list[str]:
    pairs = zip_longest(header, other[: len(header)], fillvalue="")
    return [name if name.strip() else cell for name, cell in pairs]


def _is_second_header(header: list[str], row: list[str], data: Rows) -> bool:
    """Whether a row has only words, and under some name a blank or a word where the data has neither."""
    if len(data) < 2 or any(cell.strip() and is_value(cell) for cell in row):
        return False
    return any(
        all(_filled(other[j : j + 1]) and (not cell.strip() or is_value(other[j])) for other in data)
        for j, (name, cell) in enumerate(zip(header, row, strict=False))
        if name.strip()
    )


def _filled(row: Sequence[str]) -> int:
    """How many of the cells are not blank."""
    return sum(1 for cell in row if cell and not cell.isspace())
