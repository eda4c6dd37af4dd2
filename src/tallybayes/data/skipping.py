"""Leaving out the rows that have no label, or one that the user wants skipped."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable

import numpy as np

from ..errors import listing, notify, quote
from ..kernels import Array
from .columns import spell
from .labels import Label, Labelled, are_versions, composed, names_in, only, parse


class Skipper:
    """Filters the batches of one pass, and remembers enough to tell the user. Those of partitions add up."""

    def __init__(self, target: str, skip_labels: Iterable[Label] | None) -> None:
        names = [] if skip_labels is None else [skip_labels] if np.isscalar(skip_labels) else skip_labels
        self._target, self._skip = target, list(dict.fromkeys(names))
        self._met: set[Label] = set()
        self._unlabelled, self._first_unlabelled = 0, ""

    def __add__(self, other: Skipper) -> Skipper:
        total = copy.copy(self)
        total._met, total._unlabelled = self._met | other._met, self._unlabelled + other._unlabelled
        total._first_unlabelled = self._first_unlabelled or other._first_unlabelled
        return total

    def filter(self, rows: Labelled) -> tuple[Labelled, Array]:
        """The rows to learn from, and the indexes of the others."""
        skipped: set[Label] = set()
        for name in self._skip:
            if found := {label for label in names_in(rows.labels) if _is_meant(name, label)}:
                skipped |= found
                self._met.add(name)
        # The last entry is for the code -1, which is that of no label.
        unlabelled = np.array([*(label == "" for label in rows.labels), True])[rows.codes]
        if unlabelled.any():
            self._first_unlabelled = self._first_unlabelled or rows.batch.place(int(unlabelled.argmax()))
            self._unlabelled += int(unlabelled.sum())
        unwanted = unlabelled
        if skipped:
            wanted = [skipped.isdisjoint(names_in([label])) for label in rows.labels]
            unwanted = unlabelled | ~np.array([*wanted, False])[rows.codes]
        return only(rows, ~unwanted) if unwanted.any() else rows, np.flatnonzero(unwanted)

    def report(self, labels: Collection[Label]) -> None:
        """`labels` are those of the rows that were kept."""
        if count := self._unlabelled:
            notify(
                f"Skipped {count:,} row{'s' * (count > 1)} with no label in column {quote(self._target)}, "
                f"first at {self._first_unlabelled}."
            )
        if unmet := [name for name in self._skip if name not in self._met]:
            notify(
                f"No row has the label {listing(unmet)}, which was to be skipped. "
                f"The labels are {listing(sorted(labels, key=str))}."
            )


def _is_meant(name: Label, label: Label) -> bool:
    """A name as typed on the command line means the label as stored: "-1", -1 and -1.0."""
    name, label = (composed(each.strip()) if isinstance(each, str) else each for each in (name, label))
    return spell(parse(name)) == spell(parse(label)) and not are_versions(name, label)
