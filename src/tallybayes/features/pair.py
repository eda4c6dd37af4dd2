"""Two columns together: what their joint counts say beyond each alone. Only tuning makes pairs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..data.batch import Batch
from ..kernels import Array, Rows
from .base import Arrays, Feature, FieldSettings
from .evidence import Contribution, Reasons
from .held_out import Classes, HeldOut, Parts, remainder
from .kind import Field, Kind
from .operations import Lookup, Operations, Scores
from .scorer import Scorer
from .shared import tables
from .shared.cell_tables import ScoreTable, dense_rows, distinct, tabulate
from .shared.cuts import Cut  # Pickles of format version 1 look for it in this module.
from .shared.keyed import KeyedFeature
from .shared.trust import enough_rows, is_always_trusted, trust

MOST_CELLS = 32
# Added to the joint count and to the one expected, so that a cell of a few rows says almost nothing.
PSEUDOCOUNT = 2


@dataclass(frozen=True, kw_only=True, repr=False)
class Pair(Kind):
    """Two columns, each cut into a few cells, and counted by the two cells together."""

    cuts: tuple[Cut, ...]

    scoring_options: ClassVar = ()
    derived: ClassVar = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "cuts", tuple(map(Cut.of, self.cuts)))

    def __repr__(self) -> str:
        return f"Pair(cells={self.cuts[0].size} x {self.cuts[1].size})"

    def is_sound(self, field: Field, matrix_width: int) -> bool:
        return (
            len(self.cuts) == 2
            and all(cut.is_sound(MOST_CELLS) for cut in self.cuts)
            and (field.width, field.columns) == (1, tuple(cut.column for cut in self.cuts))
        )

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return PairFeature(field, tuned, n_classes)


def _interaction(joint: Array, first: Array, second: Array, rows: Array) -> Array:
    """How much commoner two cells are together than if they were independent in the class."""
    return np.log((joint + PSEUDOCOUNT) / (first * second / np.maximum(rows, 1e-300) + PSEUDOCOUNT))


class PairFeature(KeyedFeature):
    """A key numbers a joint cell: the first column's cell times the second's size, plus the second's cell."""

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        assert isinstance(field.kind, Pair)
        self.first, self.second = field.kind.cuts
        self.n_cells = self.first.size * self.second.size

    def cells(self, batch: Batch) -> Array:
        return self.first.cells(batch) * self.second.size + self.second.cells(batch)

    def sums(self, cells: Array) -> tuple[Array, Array, Array, Array]:
        """The arguments of `_interaction` for these joint cells, each cells x classes but the last."""
        ids = self.table.find(np.arange(self.n_cells, dtype=np.uint64))
        sizes, classes, counts = self.table.cells(ids)
        counted_in = np.divmod(np.repeat(np.arange(self.n_cells), sizes), self.second.size)
        first, second = (
            dense_rows(tabulate(rows, classes, counts, (cut.size, self.n_classes))[wanted])
            for cut, rows, wanted in zip(
                (self.first, self.second), counted_in, np.divmod(cells, self.second.size), strict=True
            )
        )
        return self.table.dense(ids[cells]), first, second, np.bincount(classes, counts, self.n_classes)

    def trust(self, first: Array, second: Array, chosen: Mapping[str, float], rows: Any) -> Array:
        """That of the rarer of the two columns' cells, given their totals."""
        return np.minimum(
            trust(first, enough_rows(chosen, rows, self.first.size)),
            trust(second, enough_rows(chosen, rows, self.second.size)),
        )

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        cells = self.cells(batch)
        if batch.rows < self.n_cells * self.n_classes:
            self.table.add(Rows.even(self.table.find(cells.view(np.uint64), True)), codes, weights)
            return
        # Many rows are added up first, so that each cell is looked up once.
        (counted,) = (counts := np.bincount(cells * self.n_classes + codes, weights)).nonzero()
        cells, classes = np.divmod(counted, self.n_classes)
        ids = self.table.find(cells.astype(np.uint64), True)
        self.table.add_cells(ids, classes.astype(np.uint32), counts[counted].astype(np.float64))

    def class_rows(self) -> Array:
        return self.table.class_totals()

    def export(self) -> dict[str, Array]:
        return tables.export_keyed(self.table)[0]

    def restore(self, arrays: Arrays) -> None:
        tables.restore_keyed(self.table, arrays, below=self.n_cells)

    def initial_weights(self) -> Array:
        return np.zeros(1)

    def leave_out(self, held: HeldOut) -> Parts:
        wanted, places = distinct(self.cells(held.batch), self.n_cells)
        joint, first, second, rows = self.sums(wanted)
        scores = held.kernel.pair_scores(joint, first, second, rows, places, PSEUDOCOUNT)
        totals = first.sum(axis=1), second.sum(axis=1)
        rarest = min(each.min(initial=np.inf) for each in totals) - held.copies.max(initial=0)
        if not is_always_trusted(rarest):
            one, other = (remainder(each[places], held.copies) for each in totals)
            scores *= self.trust(one, other, held.chosen, held.other_rows)[:, None]
        return Parts(scores[None], np.zeros(len(scores), bool))

    def prepared(self, settings: FieldSettings, classes: Classes) -> PairScorer:
        return PairScorer(self, settings, classes)


class PairScorer(Scorer[PairFeature]):
    def __init__(self, feature: PairFeature, settings: FieldSettings, classes: Classes) -> None:
        super().__init__(feature)
        self.weight, self.scores = float(settings.weights[0]), ScoreTable(self.feature.n_cells)
        self.chosen = settings.chosen
        self.known = np.zeros(self.feature.n_cells, bool)
        self.known[self.feature.table.keys(self.feature.table.live())] = True
        self.known[-1] = False  # Both values are missing, rare or unseen.

    def _score_rows(self, cells: Array) -> Array:
        joint, first, second, rows = self.feature.sums(cells)
        trusted = self.feature.trust(first.sum(axis=1), second.sum(axis=1), self.chosen, rows.sum())
        return self.weight * trusted[:, None] * _interaction(joint, first, second, rows)

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        if self.weight:
            self.scores.add(cells := self.feature.cells(batch), out, self._score_rows)
            informed |= self.known[cells]

    def operations(self) -> Operations:
        if self.weight:
            cells = self.feature.first.described(), self.feature.second.described()
            yield Lookup(
                cells, Scores.of_classes(len(self.known), self._score_rows, self.n_classes), self.known
            )

    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        if self.weight:
            (scores,) = out = np.zeros((1, self.n_classes))
            self.scores.add(self.feature.cells(batch), out, self._score_rows)
            name = f"{self.feature.first.name(batch)} with {self.feature.second.name(batch)}"
            reasons.contributions.append(
                Contribution(" & ".join(self.field.columns), name, float(scores @ contrast))
            )
