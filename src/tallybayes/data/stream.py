"""Files as batches, for training or for a trained model."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from ..errors import listing, notify
from .batch import Batch
from .columns import spell, to_column
from .labels import Label, Labelled, matcher, only, parse, read_labels

if TYPE_CHECKING:
    from ..files import Chunk

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Stream:
    """Labelled rows from files, as often as they are asked for. Takes the options of `Files`.

    Labels are named as `classes` names them, if there are any yet.
    """

    def __init__(
        self, paths: Paths, target: str | None, classes: Sequence[Label] = (), **options: Any
    ) -> None:
        from ..files import Files

        self.files = Files(
            [paths] if isinstance(paths, str | os.PathLike) else list(paths), target=target, **options
        )
        self.target, self.classes = target, classes
        self._reported = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.files.__exit__(*error)

    def batch(self, chunk: Chunk) -> Batch:
        names = [name for name in chunk.columns if name != self.target]
        columns = {name: to_column(chunk.columns[name], f"Column {name!r}") for name in names}
        return Batch(chunk.rows, columns, None, chunk.place)

    def __iter__(self) -> Iterator[Labelled]:
        assert self.target is not None
        rename = matcher(self.classes) if self.classes or not self._untyped else _plain_number
        known = set(self.classes)
        seen: set[Label] = set()
        skipped, first_skipped = 0, ""
        for chunk in self.files:
            rows = Labelled(
                self.batch(chunk), *read_labels(chunk.columns[self.target], f"Column {self.target!r}")
            )
            if (unlabelled := rows.codes < 0).any():
                first_skipped = first_skipped or chunk.place(int(unlabelled.argmax()))
                skipped += int(unlabelled.sum())
                rows = only(rows, ~unlabelled)
            rows = rows.renamed(lambda label: rename(label if label in known else _composed(label)))
            seen.update(rows.labels)
            yield rows
        if not self._reported:
            self._reported = True
            if skipped:
                notify(
                    f"Skipped {skipped:,} row{'s' * (skipped > 1)} with no label in column {self.target!r}, "
                    f"first at {first_skipped}."
                )
            _notice_letter_case(seen - known, self.classes)

    @property
    def _untyped(self) -> bool:
        return self.files.format_of_input != "parquet"

    def typed_labels(self, labels: Sequence[Label]) -> Mapping[Label, Label]:
        """New names for labels that a text file spells, if all are numbers or all are booleans."""
        typed = {label: parse(label) for label in labels if self._untyped and isinstance(label, str)}
        kinds = {float if type(value) is int else type(value) for value in typed.values()}
        return typed if kinds in ({float}, {bool}) and len(set(typed.values())) == len(labels) else {}


def _composed(label: Label) -> Label:
    """Folder names on macOS, and some exports, spell an accent as a separate character."""
    return unicodedata.normalize("NFC", label).replace("\xa0", " ") if isinstance(label, str) else label


def _plain_number(label: Label) -> Label:
    """So that 1 and 1.0 are one label."""
    value = parse(label) if isinstance(label, str) else label
    return label if isinstance(value, str | bool) else spell(value)


def _notice_letter_case(new: set[Label], known: Sequence[Label]) -> None:
    spellings: dict[str, list[str]] = {}
    for label in sorted(label for label in (*new, *known) if isinstance(label, str)):
        spellings.setdefault(label.casefold(), []).append(label)
    if alike := [
        label for group in spellings.values() if len(group) > 1 and new.intersection(group) for label in group
    ]:
        notify(
            f"These labels differ only by letter case, and are kept apart: {listing(alike)}. "
            "If they are one class, spell them alike."
        )
