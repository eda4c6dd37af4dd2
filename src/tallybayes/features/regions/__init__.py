"""Regions: what the columns of a table say together. Only tuning adds them.

A partition cuts the table's rows into regions by random tests on its columns, and a row's region is
counted like a category. The part's score for a class C is the mean over the partitions of

    ln(1 + c / (alpha * P(C)))        where the row's region has c rows of class C.

The method is that of totally randomised trees (Geurts, Ernst and Wehenkel, 2006), read as naive Bayes.
"""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...data.batch import Batch
from ...data.sample import Sample
from ...kernels import Array, _regions
from ...kernels._core import Table
from ...kernels._regions import LeafCounts, Partitions
from ...lazy import cached_property
from ..base import Arrays, Feature, FieldSettings, Step, merged_totals
from ..held_out import Classes, HeldOut, Parts, is_short
from ..kind import Field, Kind, is_whole
from ..shared.cuts import Cut
from ..shared.keyed import KeyedFeature
from . import partitioning
from .scoring import ALPHA, RegionsScorer, class_scales, has_values

# Importance is shared among the columns by following this many rows, in a few classes and partitions.
_CREDIT_ROWS, _CREDIT_CLASSES, _CREDIT_PARTITIONS = 100, 8, 16
# What a row counts for with 0, 1, 2, 3 or more gaps that the trees never met. Each test sends all such gaps
# one way, so rows that share several would meet in the same few regions, where one would speak for them all.
_SHARE_BY_GAPS = np.array([1, 1, 1 / 4, 1 / 16, 0])
# The weight of a row that is left out may differ from what was counted by the rounding of a model's file.
_SLACK = 1e-5


@dataclass(frozen=True, kw_only=True, repr=False)
class Regions(Kind):
    """Random partitions of several columns.

    cuts: how each column becomes one byte.
    shapes: the partitions' trees, in base64. `kernels/regions/regions.h` gives their layout.
    gapless: the numbers of the cuts that had no gaps, or hardly any, when the trees were grown.
    """

    cuts: tuple[Cut, ...]
    shapes: str = field(hash=False)
    gapless: tuple[int, ...] = ()

    scoring_options: ClassVar = ()
    derived: ClassVar = True
    rows_per_piece: ClassVar = 1 << 14  # So that the list of their leaves stays a few megabytes.

    def __post_init__(self) -> None:
        object.__setattr__(self, "cuts", tuple(map(Cut.of, self.cuts)))
        object.__setattr__(self, "gapless", tuple(self.gapless))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Regions, cuts=self.cuts, shapes=self.shapes, gapless=self.gapless), ()

    def __repr__(self) -> str:
        return f"Regions(columns={len(self.cuts)}, partitions={len(self.partitions)})"

    @cached_property
    def partitions(self) -> Partitions:
        """ValueError if the shapes are unsound. Every tally of a model shares the one copy."""
        return Partitions(base64.b64decode(self.shapes, validate=True), len(self.cuts))

    @classmethod
    def of(cls, cuts: tuple[Cut, ...], partitions: Partitions, gapless: tuple[int, ...]) -> Self:
        kind = cls(cuts=cuts, shapes=base64.b64encode(partitions.shapes).decode(), gapless=gapless)
        vars(kind)["partitions"] = partitions
        return kind

    @property
    def columns(self) -> tuple[str, ...]:
        """Each column once, though a date has a cut for each of its views."""
        return tuple(dict.fromkeys(cut.column for cut in self.cuts))

    @classmethod
    def derive(cls, fields: Sequence[Field], sample: Sample, threads: int) -> list[Field]:
        if (drawn := partitioning.draw(fields, sample, threads)) is None:
            return []
        kind = cls.of(*drawn)
        return [Field(kind, kind.columns)]

    def is_sound(self, field: Field, matrix_width: int) -> bool:
        return (
            all(cut.is_sound(partitioning.MOST_MARKS) for cut in self.cuts)
            and all(is_whole(at, 0, len(self.cuts) - 1) for at in self.gapless)
            and (field.width, field.columns) == (1, self.columns)
            and len(self.partitions) <= partitioning.MOST_PARTITIONS
        )

    def counted(self) -> Self:
        return self

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return RegionsFeature(field, tuned, n_classes)


class _Cells(NamedTuple):
    """Counts that are not zero, each of one leaf and one class."""

    leaves: Array
    classes: Array
    counts: Array


class RegionsFeature(KeyedFeature):
    """A key is a leaf's number among the nodes of all partitions.

    Scores come straight from the counts. Weights worked out beforehand would depend on the class
    frequencies, so learning a single row would outdate all of them.
    """

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        assert isinstance(field.kind, Regions)
        self.kind, self.cuts, self.partitions = field.kind, field.kind.cuts, field.kind.partitions
        self.gapless = np.array(field.kind.gapless, np.intp)
        self.uncounted = np.zeros(n_classes)  # The weight that rows with gaps were not counted with.
        # All the counts, if they came at once and have not changed. Answers then need no table.
        self.listed: _Cells | None = None
        self.copied: LeafCounts | None = None

    @cached_property
    def table(self) -> Table:
        """Made from the `listed` counts when it is first needed. Other counts are in a table all along."""
        assert self.listed is not None
        return _with_cells(Table(self.n_classes), self.listed)

    def codes(self, batch: Batch) -> Array:
        return batch.cached((self.partitions, "codes"), lambda: partitioning.codes_of(self.cuts, batch))

    def leaves(self, batch: Batch) -> Array:
        """Partitions x rows. The batch keeps them, since a small table's are both counted and left out."""
        return batch.cached((self.partitions, "leaves"), lambda: self.partitions.leaves(self.codes(batch)))

    def counted_shares(self, codes: Array) -> Array:
        """The share of each row's weight that is counted."""
        if _regions.GAP not in codes:
            return np.ones(len(codes))
        gaps = np.count_nonzero(codes[:, self.gapless] == _regions.GAP, axis=1)
        return _SHARE_BY_GAPS.take(gaps, mode="clip")

    def cells(self, nodes: Array) -> tuple[Array, Array, Array]:
        return self.table.cells(self.table.find(nodes.astype(np.uint64, copy=False)))

    def all_cells(self) -> _Cells:
        if self.listed is not None:
            return self.listed
        sizes, classes, counts = self.table.cells(ids := self.table.live())
        return _Cells(np.repeat(self.table.keys(ids).astype(np.uint32), sizes), classes, counts)

    def counts_of_all_nodes(self) -> LeafCounts:
        """A copy that is read without look-ups. It is kept until the counts change."""
        if self.copied is None:
            self.copied = LeafCounts(*self.all_cells(), self.partitions.n_nodes, self.n_classes)
        return self.copied

    def _add_cells(self, cells: _Cells) -> None:
        if self.table.n_ids == 1:
            self.listed, self.copied = cells, None
            del self.table
        else:
            self.listed = self.copied = None
            _with_cells(self.table, cells)

    # The tally.

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        if (shares := self.counted_shares(self.codes(batch))).min(initial=1) < 1:
            whole = 1 if weights is None else weights
            self.uncounted = self.uncounted + np.bincount(codes, (1 - shares) * whole, self.n_classes)
            weights = shares * whole
        self._add_cells(_Cells(*self.partitions.count(self.leaves(batch), codes, weights)))

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        uncounted = merged_totals(self.uncounted, other.uncounted, classes, scale)
        changes = {"uncounted": uncounted, "listed": None, "copied": None}
        return [*super().stage(other, classes, scale, min_count), (vars(self).update, (changes,))]

    def class_rows(self) -> Array:
        if (listed := self.listed) is None:
            return self.table.class_totals() / len(self.partitions) + self.uncounted
        # Each partition has every row, so the first is enough.
        (own,) = (listed.leaves < self.partitions.first(1).n_nodes).nonzero()
        return np.bincount(listed.classes[own], listed.counts[own], self.n_classes) + self.uncounted

    def first(self, n: int) -> RegionsFeature:
        """The first `n` partitions with their counts, as a field of their own."""
        if n >= len(self.partitions):
            return self
        kind = Regions.of(self.cuts, self.partitions.first(n), self.kind.gapless)
        some = RegionsFeature(replace(self.field, kind=kind), self.tuned, self.n_classes)
        cells = self.all_cells()
        is_kept = cells.leaves < kind.partitions.n_nodes
        some._add_cells(_Cells(*(array[is_kept] for array in cells)))
        some.uncounted = self.uncounted
        return some

    def export(self) -> dict[str, Array]:
        """How many classes each leaf has counts for, and then all those classes and counts."""
        cells = self.cells(np.flatnonzero(self.partitions.is_leaf()))
        arrays = dict(zip(("sizes", "classes", "counts"), cells, strict=True))
        return arrays | {"unsaid": self.uncounted} if self.uncounted.any() else arrays

    def restore(self, arrays: Arrays) -> None:
        leaves = np.flatnonzero(self.partitions.is_leaf()).astype(np.uint32)
        sizes = arrays.take("sizes", np.uint32, len(leaves))
        n_cells = int(sizes.sum(dtype=np.uint64))
        classes, counts = (
            arrays.take("classes", np.uint32, n_cells),
            arrays.take("counts", np.float64, n_cells),
        )
        if not ((classes < self.n_classes) & (counts > 0) & (counts < 1e300)).all():
            raise ValueError("a count or its class is out of range")
        self._add_cells(_Cells(np.repeat(leaves, sizes), classes, counts))
        if arrays.has("unsaid"):
            self.uncounted = arrays.take("unsaid", np.float64, self.n_classes).clip(0, 1e300)

    # The settings.

    def initial_weights(self) -> Array:
        return np.ones(1)

    def leave_out(self, held: HeldOut) -> Parts:
        alpha = held.setting("alpha", ALPHA * held.unit)
        codes, scales = self.codes(held.batch), class_scales(alpha, held.frequencies)
        counts = self.counts_of_all_nodes()
        own, copies = held.codes.astype(np.int32), held.copies * self.counted_shares(codes)
        scores, leaves = np.zeros((held.batch.rows, self.n_classes)), self.leaves(held.batch)
        if is_short(self.class_rows(), held.classes.weights):
            copies *= self._may_hold(leaves, own, copies)
        counts.add_scores(leaves, scales, 1 / len(leaves), scores, own, copies)
        credit = self._column_shares(held, codes, counts, scales) if held.compare else None
        return Parts(scores[None], has_values(codes), {"alpha": alpha}, credit=credit)

    def _may_hold(self, leaves: Array, classes: Array, copies: Array) -> Array:
        """For a sum of models that were fitted apart: a row was the other's if any of its leaves lacks it."""
        least = np.empty(len(classes))
        for label in np.unique(classes).tolist():
            counts = self.partitions.node_counts(self.counts_of_all_nodes(), label)
            least[classes == label] = counts[leaves[:, classes == label]].min(axis=0)
        return least >= copies * (1 - _SLACK)

    def _column_shares(self, held: HeldOut, codes: Array, counts: LeafCounts, scales: Array) -> Array | None:
        """Each column's share of how much the part's left-out scores vary."""
        rows = slice(None, None, -(-len(codes) // _CREDIT_ROWS))
        codes, own, copies = np.ascontiguousarray(codes[rows]), held.codes[rows], held.copies[rows]
        copies = copies * self.counted_shares(codes)
        partitions = self.partitions.first(_CREDIT_PARTITIONS)
        credits = np.array(
            [
                partitions.credit(
                    codes,
                    partitions.node_counts(counts, label),
                    np.where(own == label, copies, 0.0),
                    scales[rows, label].copy(),
                )
                for label in np.argsort(-held.classes.weights, kind="stable")[:_CREDIT_CLASSES]
            ]
        )
        credits -= credits.mean(axis=0)
        # The covariances of the columns' credits with their sum add up to the variance of that sum.
        by_cut = np.einsum("crj,cr->j", credits, credits.sum(axis=2)).clip(0)
        shares = np.bincount([self.field.columns.index(cut.column) for cut in self.cuts], by_cut)
        return shares / shares.sum() if shares.any() else None

    # The answers.

    def prepared(self, settings: FieldSettings, classes: Classes) -> RegionsScorer:
        return RegionsScorer(self, settings, classes)


def _with_cells(table: Table, cells: _Cells) -> Table:
    table.add_cells(table.find(cells.leaves.astype(np.uint64), True), cells.classes, cells.counts)
    return table
