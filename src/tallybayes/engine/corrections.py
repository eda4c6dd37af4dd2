"""Rows whose answer the user has set. Counts alone may take a hundred lessons to change their mind."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ..data.batch import Batch
from ..data.labels import Label, names_in, positions
from ..kernels import Array, _core
from ..lazy import cached_property
from .holdout import Holdout
from .identity import row_hashes
from .schema import Schema

# The counts' own probabilities keep this share of a corrected row's, so that the other classes stay in order.
LEFT_TO_THE_COUNTS = 1e-3
# A text is a near copy of a corrected one if their sketches agree in this many of their 24 numbers. It gains
# this many nats for that label, which settles a doubt but leaves alone a text that plainly says otherwise.
NEAR_NUMBERS, NEAR_NATS = 11, 3.5
FEWEST_TOKENS = 3  # Shorter texts have no near copies.


def compared_columns(schema: Schema, holdout: Holdout) -> list[str]:
    """Those by which a corrected row is known. It will come again under another number."""
    return [name for name in schema.columns if name not in holdout.identifiers]


def correction_keys(batch: Batch, schema: Schema, holdout: Holdout) -> Array:
    return row_hashes(batch, schema, compared_columns(schema, holdout))


def text_column(schema: Schema, holdout: Holdout) -> str | None:
    """The column of a model that reads one text and nothing else, whose corrections reach near copies too."""
    columns = compared_columns(schema, holdout)
    is_one_text = len(columns) == 1 and schema.field_of[columns[0]].kind.has_sketches
    return columns[0] if is_one_text and not schema.tagged else None


def sketches_of(batch: Batch, column: str) -> Array:
    return _core.sketch(batch.strings(column), FEWEST_TOKENS)


@dataclass(frozen=True)
class Corrections:
    """It never changes."""

    labels: dict[int, Label] = field(default_factory=dict)  # By the row's `correction_keys`.
    sketches: dict[int, Array] = field(default_factory=dict)  # Of the texts that the model had wrong.

    def __bool__(self) -> bool:
        return bool(self.labels)

    def __add__(self, later: Corrections) -> Corrections:
        return Corrections(self.labels | later.labels, self.sketches | later.sketches) if later else self

    def _only(self, keys: list[int]) -> Corrections:
        sketches = {key: self.sketches[key] for key in keys if key in self.sketches}
        return Corrections({key: self.labels[key] for key in keys}, sketches)

    def without(self, rows: Iterable[tuple[int, Label]]) -> Corrections:
        """`rows` are hashes with labels. A correction to another label stays."""
        gone = {key for key, label in rows if key in self.labels and self.labels[key] == label}
        return self._only([key for key in self.labels if key not in gone]) if gone else self

    def of_classes(self, classes: Iterable[Label]) -> Corrections:
        is_known = set(names_in(classes)).issuperset
        return self._only([key for key, label in self.labels.items() if is_known(names_in([label]))])

    def rekeyed(self, batch: Batch, old: tuple[Schema, Holdout], new: tuple[Schema, Holdout]) -> Corrections:
        """For a model of these rows that has been fitted anew."""
        if not self:
            return self
        before = correction_keys(Batch(batch.rows, batch.columns, batch.matrix), *old)
        rows, labels = self.find(before)
        keys = correction_keys(batch[rows], *new).tolist()
        moves = zip(before[rows].tolist(), keys, strict=True) if text_column(*new) else ()
        sketches = {to: self.sketches[key] for key, to in moves if key in self.sketches}
        return Corrections(dict(zip(keys, labels, strict=True)), sketches)

    @cached_property
    def _hashes(self) -> Array:
        return np.sort(np.fromiter(self.labels, np.uint64, len(self.labels)))

    def find(self, hashes: Array) -> tuple[Array, list[Label]]:
        """The rows that were corrected, and their labels."""
        at = np.minimum(self._hashes.searchsorted(hashes), len(self.labels) - 1)
        rows = np.flatnonzero(self._hashes[at] == hashes) if self.labels else at[:0]
        return rows, [self.labels[key] for key in hashes[rows].tolist()]

    @cached_property
    def _sketch_index(self) -> tuple[list[int], Array, Array]:
        """The sketches' keys in order; all their numbers in order, with their places; and whose each is."""
        keys = sorted(self.sketches)
        numbers = _placed(np.array([self.sketches[key] for key in keys]))
        order = np.argsort(numbers, axis=None)
        return keys, numbers.ravel()[order], order // numbers.shape[1]

    def find_near(self, sketches: Array) -> tuple[Array, list[Label]]:
        """The rows that are near copies of a corrected text, and the label of the nearest."""
        (keys, numbers, owners), asked = self._sketch_index, _placed(sketches).ravel()
        starts = numbers.searchsorted(asked)
        found = numbers.searchsorted(asked, "right") - starts
        at = np.arange(found.sum()) + np.repeat(starts - found.cumsum() + found, found)
        rows = np.repeat(np.arange(len(asked)) // sketches.shape[1], found)
        pairs, agreeing = np.unique(rows * len(keys) + owners[at], return_counts=True)
        near = pairs[np.argsort(-agreeing, kind="stable")[: np.count_nonzero(agreeing >= NEAR_NUMBERS)]]
        rows, nearest = np.unique(near // len(keys), return_index=True)
        return rows, [self.labels[keys[owner]] for owner in (near[nearest] % len(keys)).tolist()]

    def apply(self, hashes: Array, classes: list[Label], scores: Array, informed: Array) -> None:
        """Change the corrected rows' joint log scores, in place."""
        rows, labels = self.find(hashes)
        if len(rows):
            total = np.logaddexp.reduce(scores[rows], axis=1)
            scores[rows] += np.log(LEFT_TO_THE_COUNTS)
            own = rows, positions(labels, classes)
            scores[own] = np.logaddexp(scores[own], total + np.log1p(-LEFT_TO_THE_COUNTS))
            informed[rows] = np.maximum(informed[rows], 1)


def _placed(sketches: Array) -> Array:
    """So that numbers are equal only in the same place of two sketches."""
    return sketches.astype(np.int64) * sketches.shape[1] + np.arange(sketches.shape[1])
