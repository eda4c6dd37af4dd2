"""Files as batches, for training or for a trained model."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from ..errors import listing, notify
from .batch import Batch
from .columns import Spec, spell
from .convert import to_column
from .labels import Label, Labelled, matcher, only, parse, read_groups, read_labels

if TYPE_CHECKING:
    from ..files import Chunk

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_WIDTH_FORMS = re.compile("[\uff00-\uffef]+")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_FINAL_MARKS = " .,;:!?…。、،؟।"
_QUOTED_LIST = re.compile(r"""\[['"].*['"]\]""")


class Stream:
    """Labelled rows from files, as often as they are asked for. Takes the options of `Files`.

    Labels are named as `classes` names them, if there are any yet.
    """

    def __init__(
        self,
        paths: Paths,
        target: str | None,
        classes: Sequence[Label] = (),
        *,
        groups: str | None = None,
        skip_labels: Sequence[Label] = (),
        label: Label = None,
        **options: Any,
    ) -> None:
        from ..files import Files

        if groups is not None:
            options["keep"] = [*options.get("keep", ()), groups]
            if options.get("others"):
                options["ignore"] = [*options.get("ignore", ()), groups]
        self.files = Files(
            [paths] if isinstance(paths, str | os.PathLike) else list(paths),
            target=target if label is None else None,
            **options,
        )
        self._groups, self._label, self.inputs = groups, label, tuple(self.files.types)
        self._skipped = {parse(spell(name)) for name in skip_labels}
        self.target, self.classes = target, classes
        self._reported = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.files.__exit__(*error)

    def batch(self, chunk: Chunk) -> Batch:
        names = [name for name in chunk.columns if name != self.target]
        columns = {name: to_column(chunk.columns[name], Spec(name)) for name in names}
        return Batch(chunk.rows, columns, None, chunk.place)

    def __iter__(self) -> Iterator[Labelled]:
        assert self.target is not None
        rename = matcher(self.classes) if self.classes or not self._untyped else _plain_number
        known = set(self.classes)
        seen: set[Label] = set()
        skipped, first_skipped = 0, ""
        for chunk in self.files:
            cells = chunk.columns[self.target] if self._label is None else [self._label] * chunk.rows
            groups = None if self._groups is None else read_groups(chunk.kept[self._groups])
            rows = Labelled(self.batch(chunk), *read_labels(cells, f"Column {self.target!r}"), None, groups)
            skip = np.array([*(parse(spell(name)) in self._skipped for name in rows.labels), True])
            if (unlabelled := skip[rows.codes]).any():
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
            _notice_lookalikes(seen - known, self.classes)
            _notice_lists(seen - known, self.classes)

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


def _notice_lookalikes(new: set[Label], known: Sequence[Label]) -> None:
    spellings: dict[str, list[str]] = {}
    for label in sorted(label for label in (*new, *known) if isinstance(label, str)):
        spellings.setdefault(_bare(label), []).append(label)
    if groups := [group for group in spellings.values() if len(group) > 1 and new.intersection(group)]:
        case_only = all(len({label.casefold() for label in group}) == 1 for group in groups)
        how = "letter case" if case_only else "letter case, width, spacing or final punctuation"
        notify(
            f"These labels differ only by {how}, and are kept apart: {listing(chain(*groups))}. "
            "If they are one class, spell them alike."
        )


def _bare(label: str) -> str:
    """Without what a slip of typing adds. Signs such as + and # tell C from C++ and C#, so they stay."""
    # Not all of NFKC, which would also make m² into m2.
    narrow = _WIDTH_FORMS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), label)
    words = " ".join(_INVISIBLE.sub("", narrow).casefold().split())
    return words.rstrip(_FINAL_MARKS) or words  # "." and "," are different parts of speech.


def _notice_lists(new: set[Label], known: Sequence[Label]) -> None:
    """A text file cannot say that a cell is a list, so this is a suspicion and not an error."""
    names = {label for label in (*new, *known) if isinstance(label, str)}

    def several(label: str) -> bool:
        parts = {part.strip() for part in re.split("[,;|]", label)}
        return len(parts) > 1 and (parts <= names or bool(_QUOTED_LIST.fullmatch(label)))

    if lists := sorted(filter(several, names & new)):
        notify(
            f"These look like several labels in a row, which is not supported: {listing(lists, 4)}. "
            "Each is taken as one class. Keep one label in each row, or train a model for each label."
        )
