"""Which column a name means, in memory and in files alike."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..errors import InputError, listing, quote
from ..files.names import fold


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
