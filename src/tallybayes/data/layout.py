"""Which of each file's columns are read, and under what names."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ..errors import InputError, listing, quote
from ..files.source import Request, Source
from .cells import ErrorWithRemedy
from .names import Names


@dataclass(frozen=True)
class Layout:
    """A source, and its own name for each of the caller's columns that it has."""

    source: Source
    columns: dict[str, str]
    kept: dict[str, str]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.columns.values(), *self.kept.values()]))


def holds_objects(source: Source) -> bool:
    """Whether each row names its own cells, so that a name which a row lacks is only a missing cell."""
    return source.format in ("jsonl", "json")


def lay_out(sources: list[Source], request: Request, optional: Collection[str]) -> list[Layout]:
    """The first source settles the columns. The others must have the same, but for the `optional`."""
    finders = [_Finder(source, request) for source in sources]
    for name in request.ignore:
        if not any(finder.matches(name) for finder in finders):
            raise finders[0].missing(name)
    layouts: list[Layout] = []
    for source, finder in zip(sources, finders, strict=True):
        wanted = layouts[0].columns if layouts and request.others else request.columns
        # A new model's columns must be there, and labelled rows must have something to go with the label.
        lenient = holds_objects(source) and (bool(layouts) or not request.others)
        lenient &= request.target is None or any(map(finder.matches, request.columns or wanted))
        columns = {}
        for key in wanted:
            if finder.matches(key) or not (lenient or key in optional):
                columns[key] = finder.find(key)
            elif lenient:
                columns[key] = key
        ignored = {name for key in request.ignore for name in finder.matches(key)}
        columns = {key: name for key, name in columns.items() if name not in ignored}
        if request.target is not None:
            columns[request.target] = finder.find(request.target)
        if request.others:
            taken = {*columns.values(), *ignored, *source.keep_only}
            extra = [name.strip() for name in source.names if name.strip() and name not in taken]
            if layouts and extra:
                raise InputError(
                    f"{source.name} has columns that {sources[0].name} lacks: {listing(extra)}. "
                    "Give the files the same columns, or leave these out with --ignore."
                )
            columns = columns if layouts else finder.in_order(columns, extra)
        layouts.append(Layout(source, columns, {key: finder.find(key) for key in request.keep}))
    return layouts


class _Finder(Names):
    """One source's names, with errors that say what to do about a name that it lacks or repeats."""

    def __init__(self, source: Source, request: Request) -> None:
        self._names = [name for name in source.names if name.strip()]
        super().__init__(self._names)
        self._source, self._request = source, request

    def find(self, key: str) -> str:
        matches = self.matches(key)
        if len(matches) != 1:
            raise self._ambiguous(key) if matches else self.missing(key)
        return matches[0]

    def in_order(self, columns: dict[str, str], extra: list[str]) -> dict[str, str]:
        """The columns together with the extra ones, in the file's order."""
        for key in extra:
            if key in columns:
                raise self._ambiguous(key)
            columns[key] = self.find(key)
        position = {name: at for at, name in enumerate(self._names)}
        return dict(sorted(columns.items(), key=lambda item: position[item[1]]))

    def missing(self, key: str) -> InputError:
        hints = ["Name the label column with --target."] if key == self._request.target else []
        # A first row that has any of the wanted names is a header.
        unheaded = self._request.header and not any(map(self.matches, self._request.names))
        if unheaded and self._source.format == "csv":
            hints.append("If it has no header, use --no-header.")
        names = listing(map(str.strip, self._names), 40)
        return ErrorWithRemedy(
            f"{self._source.name} has no column {quote(key)}. Its columns are: {names}.", *hints
        )

    def _ambiguous(self, key: str) -> InputError:
        return InputError(
            f"{self._source.name} has several columns that could be {quote(key)}: "
            f"{listing(self.alike(key))}. Rename all but one."
        )
