"""Which column a name means, in memory and in files alike."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..errors import InputError, listing, notify, quote
from ..files.names import fold

_ROWS_TO_EXPECT_A_KEY = 20  # In fewer, it is no surprise that a column is missing from all.
_MOST_NAMES_COMPARED = 50  # Each pair takes some microseconds.


class Names:
    """A table's column names, to be looked up whatever their letter case, accents' encoding or spaces."""

    def __init__(self, names: Iterable[str]) -> None:
        self._alike: dict[str, list[str]] = {}
        for name in names:
            self._alike.setdefault(fold(name), []).append(name)

    def alike(self, name: str) -> list[str]:
        return self._alike.get(fold(name), [])

    def matches(self, name: str) -> list[str]:
        """The columns that come closest to `name`. Several make it ambiguous."""
        alike = self.alike(name)
        exact = [other for other in alike if other == name]
        return exact or [other for other in alike if other.strip() == name.strip()] or alike


def match(name: str, among: Collection[str]) -> str | None:
    """The one column that `name` means, if there is one."""
    found = [name] if name in among else Names(among).matches(name)
    return found[0] if len(found) == 1 else None


def require_column(name: str, among: Collection[str], asker: str) -> str:
    found = match(name, among)
    if found is None:
        raise InputError(
            f"The data has no column {quote(name)}, which {asker} names. Its columns are {listing(among)}. "
            "Add or rename one."
        )
    return found


def needed_columns(columns: Collection[str], optional: Collection[str]) -> list[str]:
    """Those that rows must have. A model whose columns are all optional still needs them all."""
    return [name for name in columns if name not in optional] or list(columns)


def notice_no_keys(place: str, columns: Iterable[str]) -> None:
    notify(
        f"Some rows have none of the model's columns ({listing(columns, 6)}), and so give no evidence. "
        f"The first is {place}. Check the names of their keys."
    )


def notice_absent_keys(columns: Collection[str], keys: Collection[str], rows: int) -> None:
    """A key that no row has is a missing cell, but it may have been misspelt or renamed."""
    present, read = Names(keys), Names(columns)
    absent = [name for name in columns if not present.alike(name)]
    unread = [key for key in keys if not read.alike(key)]
    if len(absent) == len(columns) or not (unread or rows >= _ROWS_TO_EXPECT_A_KEY):
        return
    from difflib import get_close_matches

    for name in absent[:_MOST_NAMES_COMPARED]:
        candidates = [key for key in unread[:_MOST_NAMES_COMPARED] if _letters(key) != _letters(name)]
        if alike := get_close_matches(name, candidates, 1, 0.8):
            return notify(
                f"No row has the key {quote(name)}, so it counts as missing. "
                f"If {quote(alike[0])} is meant, rename it."
            )
    if absent and rows >= _ROWS_TO_EXPECT_A_KEY:
        notify(f"No row has the keys {listing(absent, 6)}, so they count as missing. Check their names.")


def _letters(name: str) -> str:
    """Names that differ only in their numbers, as x1 and x2 do, are different columns."""
    return "".join(character for character in name if not character.isdigit())
