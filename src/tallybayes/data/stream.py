"""Files, frames and queries as labelled batches, for training or for a trained model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from ..errors import InputError, quote
from ..files.request import Request
from . import suspect_labels
from .columns import Spec, spell
from .labels import Label, Labelled, composed, matcher, names_in, parse, read_groups, read_labels
from .names import match
from .skipping import Skipper

if TYPE_CHECKING:
    from .chunks import Chunk

# A path or a table (a frame, a query, an Arrow stream, a dict of columns, a list of dicts), or several.
Paths: TypeAlias = Any

# Training makes two or three passes. Rows that take less memory than this are parsed only once.
HELD_BYTES = 48 << 20


class Stream:
    """Labelled rows, as often as they are asked for. `chunks` has all the rows, labelled or not.

    After a whole pass, `skipped_rows` has the positions of the rows that were left out, from 0.
    """

    def __init__(self, data: Paths, request: Request) -> None:
        from .chunks import Chunks  # It needs PyArrow, which is slow to import.

        self.request, self.target, groups = request, request.target, request.groups
        if groups is not None:
            check_groups(groups, request.target)
            ignore = [*request.ignore, *[groups] * request.others]
            request = replace(request, keep=[*request.keep, groups], ignore=ignore)
        if request.label is not None:
            if not spell(request.label).strip():
                raise InputError("The label to give every row is empty. Give the name of a class.")
            request = replace(request, target=None)
        self.skipped_rows = np.empty(0, np.int64)
        self._held: list[Labelled] | None = None
        self._may_hold, self._reported = not request.once, False
        self.chunks = Chunks(_as_list(data), request)
        self.inputs = tuple(name for name in self.chunks.inputs if not (groups and match(groups, [name])))
        if request.others and not self.chunks.types:
            self.chunks.__exit__()
            raise InputError(
                f"There is no column to learn from beside the labels in {quote(self.target)}. "
                "Add one, or ignore fewer."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._held = None
        self.chunks.__exit__(*error)

    def __iter__(self) -> Iterator[Labelled]:
        if self._held is not None:
            for done, rows in enumerate(self._held, 1):
                yield rows
                if self.request.progress:
                    self.request.progress(done / len(self._held))
            return
        held: list[Labelled] = []
        size = 0
        for rows, fraction in self._read():
            if self._may_hold:
                held.append(rows)
                size += rows.batch.nbytes
                # The part read so far shows whether a file will be too large. A lone batch is held anyway.
                if size > HELD_BYTES * (fraction or 1) and not (fraction == 1 and len(held) == 1):
                    self._may_hold, held = False, []
            yield rows
        self._held = held if self._may_hold else None

    def read_tags(self) -> None:
        """From the next pass on, take each row's labels as a set of tags."""
        self.request, self._held = replace(self.request, tagged=True), None
        self.chunks.read_tags()

    def _read(self) -> Iterator[tuple[Labelled, float | None]]:
        """One pass over the files, with the fraction done after each batch."""
        assert self.target is not None
        classes = names_in(self.request.classes)
        rename = matcher(classes) if classes or self.chunks.labels_are_typed else _without_zero_decimals
        known = set(classes)
        seen: set[Label] = set()
        skipper = Skipper(self.target, self.request.skip_labels)
        skipped, before = [self.skipped_rows[:0]], 0
        for chunk in self.chunks:
            rows, others = skipper.filter(self._labelled(chunk))
            skipped.append(before + others)
            before += chunk.batch.rows
            rows = rows.renamed(lambda label: rename(label if label in known else composed(label)))
            seen.update(names_in(rows.labels))
            yield rows, chunk.done
        self.skipped_rows = np.concatenate(skipped)
        if not self._reported:
            self._reported = True
            skipper.report(seen)
            suspect_labels.notice(seen - known, classes)

    def _labelled(self, chunk: Chunk) -> Labelled:
        from .raw import as_labels

        request, place = self.request, chunk.batch.place
        if request.label is None:
            labels, codes = read_labels(chunk.labels, f"Column {quote(self.target)}")
        else:
            labels = read_labels(as_labels([request.label], place, True, request), "label")[0]
            codes = np.zeros(chunk.batch.rows, np.int32)
        groups = None
        if (name := self.request.groups) is not None:
            groups = read_groups(chunk.kept[name], Spec(name, place=place))
        return Labelled(chunk.batch, labels, codes, None, groups)

    def typed_labels(self, labels: Sequence[Label]) -> Mapping[Label, Label]:
        """New names for labels that a text file spells, if all are numbers or all are booleans."""
        if self.chunks.labels_are_typed:
            return {}
        typed = {label: parse(label) for label in labels if isinstance(label, str)}
        kinds = {float if type(value) is int else type(value) for value in typed.values()}
        return typed if kinds in ({float}, {bool}) and len(set(typed.values())) == len(labels) else {}


def _as_list(data: Paths) -> list[Any]:
    """The paths or tables in `data`, which may also be a pattern's matches, or one table of dicts."""
    is_table = any(hasattr(type(data), mark) for mark in ("columns", "__arrow_c_stream__", "keys"))
    is_records = getattr(getattr(data, "dtype", None), "names", None)  # A structured NumPy array.
    if isinstance(data, str) or is_table or is_records or not hasattr(data, "__iter__"):
        return [data]
    items = list(data)
    return [items] if items and isinstance(items[0], Mapping) else items


def check_groups(groups: Any, target: str | None) -> None:
    """Refuse what cannot be the name of a column of groups."""
    if not isinstance(groups, str):
        raise InputError(f"groups is {quote(groups)}. Give the name of the column that holds the groups.")
    if target is not None and match(groups, [target]):
        raise InputError(f"Column {quote(groups)} is the target, so it cannot be the groups. Name another.")


def _without_zero_decimals(label: Label) -> Label:
    """1 and 1.0 are one label. 1.1 and 1.10 are two, since they may number sections or be codes."""
    value = parse(label)
    return spell(value) if type(value) is int else label
