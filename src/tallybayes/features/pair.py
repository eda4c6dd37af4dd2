"""Two columns together: what their joint counts say beyond each alone. Only tuning makes pairs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..data.batch import DATE_PARTS, Batch
from ..kernels import Array, Rows, _arrays
from ..kernels._core import Table
from . import tables
from .base import Arrays, Feature, FieldSettings, Step
from .categorical import FLAG_HASHES, with_flags_alike
from .evidence import Contribution, Reasons, TopFeature
from .held_out import Classes, HeldOut, Parts
from .kind import Field, Kind, is_whole, number_text, view_title

MOST_CELLS = 32
_PSEUDOCOUNT = 2


class Cut(NamedTuple):
    """A column in a few cells. The last is for missing numbers, or for the rarer categories.

    Categories are known by their hashes, so a forgotten one leaves no text in the schema.
    """

    column: str
    view: str
    kind: str  # "number", "category" or "exact"
    marks: tuple[float, ...]  # Sorted: the edges between cells, or the categories' hashes.

    @property
    def size(self) -> int:
        return len(self.marks) + 1 + (self.kind == "number")

    def cells(self, batch: Batch) -> Array:
        return batch.cached(self, lambda: self._cells(batch))

    def _cells(self, batch: Batch) -> Array:
        if self.kind == "number":
            values = batch.numbers(self.column, self.view)
            return np.where(np.isnan(values), self.size - 1, np.searchsorted(self.marks, values))
        hashes, marks = batch.strings(self.column, self.view).hashes(self.kind == "exact"), self.marks
        cells, of_flags = (_positions(some, np.array(marks, np.uint64)) for some in (hashes, FLAG_HASHES))
        return with_flags_alike(cells, hashes, of_flags, unknown=len(marks))

    def name(self, batch: Batch) -> str:
        title = view_title(self.column, self.view)
        if self.kind == "number":
            (number,) = batch.numbers(self.column, self.view)
            value = None if np.isnan(number) else number_text(number, self.view)
        else:
            value = batch.strings(self.column, self.view)[0]
        return f"{title} = {value.strip()}" if value else f"{title} is missing"


def _positions(hashes: Array, marks: Array) -> Array:
    found = np.searchsorted(marks, hashes)
    return np.where(marks.take(found, mode="clip") == hashes, found, len(marks))


@dataclass(frozen=True, kw_only=True, repr=False)
class Pair(Kind):
    cuts: tuple[Cut, ...]

    scoring_options: ClassVar = ()
    derived: ClassVar = True

    def __post_init__(self) -> None:
        cuts = tuple(Cut(column, view, kind, tuple(marks)) for column, view, kind, marks in self.cuts)
        for cut in cuts:
            sound = [
                isinstance(m, float) if cut.kind == "number" else is_whole(m, 0, 2**64 - 1) for m in cut.marks
            ]
            self._demand(
                "cuts", len(cuts) == 2 and 0 < len(sound) <= MOST_CELLS and all(sound), "two sound cuts"
            )
        object.__setattr__(self, "cuts", cuts)

    def __repr__(self) -> str:
        return f"Pair(cells={self.cuts[0].size} x {self.cuts[1].size})"

    def is_sound(self, field: Field, matrix_width: int) -> bool:
        viewed = all(
            cut.view in ("", *(["time"] if cut.kind == "number" else DATE_PARTS)) for cut in self.cuts
        )
        return viewed and field.width == 1 and field.columns == tuple(cut.column for cut in self.cuts)

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return PairFeature(field, tuned, n_classes)


def _interaction(joint: Array, first: Array, second: Array, rows: Array) -> Array:
    """How much commoner two cells are together than if they were independent in the class."""
    return np.log((joint + _PSEUDOCOUNT) / (first * second / np.maximum(rows, 1e-300) + _PSEUDOCOUNT))


def _scores(counts: Array) -> Array:
    """From counts (first's cells x second's cells x classes), a row of scores per joint cell."""
    margins = counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True), counts.sum(axis=(0, 1))
    return _interaction(counts, *margins).reshape(-1, counts.shape[2])


def left_out(counts: Array, first: Array, second: Array, held: HeldOut) -> Array:
    """Leave-one-out scores for rows in these cells of the two columns."""
    n_classes, codes = counts.shape[2], held.codes
    cell = first * counts.shape[1] + second
    scores = _scores(counts).take(cell, axis=0)
    sums = (
        (counts, cell),
        (counts.sum(axis=1), first),
        (counts.sum(axis=0), second),
        (counts.sum(axis=(0, 1)), 0),
    )
    own = [(table.take(at * n_classes + codes) - held.copies).clip(0) for table, at in sums]
    scores.put(np.arange(len(cell)) * n_classes + codes, _interaction(*own))
    return scores


class PairFeature(Feature):
    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        assert isinstance(field.kind, Pair)
        (self.first, self.second), self.table = field.kind.cuts, Table(n_classes)
        self.n_cells = self.first.size * self.second.size

    def _cells(self, batch: Batch) -> Array:
        return self.first.cells(batch) * self.second.size + self.second.cells(batch)

    def _counts(self) -> Array:
        ids = self.table.find(np.arange(self.n_cells, dtype=np.uint64))
        return self.table.dense(ids).reshape(self.first.size, self.second.size, -1)

    @property
    def size(self) -> int:
        return self.table.n_features

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        self.table.add(Rows.even(self.table.find(self._cells(batch).view(np.uint64), True)), codes, weights)

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        which = other.table.live()
        into = self.table.find(other.table.keys(which), True)
        return tables.stage(
            self.table, other.table, which, into, classes, scale, lambda id: "these values together"
        )

    def export(self) -> dict[str, Array]:
        return tables.export_keyed(self.table)[0]

    def restore(self, arrays: Arrays) -> None:
        tables.restore_keyed(self.table, arrays, below=self.n_cells)

    def initial_weights(self) -> Array:
        return np.zeros(1)

    def leave_out(self, held: HeldOut) -> Parts:
        scores = left_out(self._counts(), self.first.cells(held.batch), self.second.cells(held.batch), held)
        return Parts(scores[None], np.zeros(len(scores), bool))

    def prepare(self, settings: FieldSettings, classes: Classes) -> None:
        self.weight = float(settings.weights[0])
        counts = self._counts()
        self.scores, self.known = self.weight * _scores(counts), counts.any(axis=2).ravel()
        self.known[-1] = False  # Both values are missing, rare or unseen.

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        if self.weight:
            _arrays.add_chosen(self.scores, cells := self._cells(batch), out)
            informed |= self.known[cells]

    def explain(self, batch: Batch, label: int, against: int, reasons: Reasons) -> None:
        if self.weight:
            (scores,) = self.scores[self._cells(batch)]
            name = f"{self.first.name(batch)} with {self.second.name(batch)}"
            reasons.contributions.append(
                Contribution(" & ".join(self.field.columns), name, float(scores[label] - scores[against]))
            )

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        return iter(())
