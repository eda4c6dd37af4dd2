"""Numbers of any shape: exact counts of values, grouped into cells and smoothed when read."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...data.batch import Batch
from ...kernels import Array, Rows, _arrays, _core
from ...kernels._core import Table
from ..base import Arrays, Feature, FieldSettings, Step
from ..held_out import Classes, HeldOut, Parts
from ..kind import ColumnFacts, Field, Kind, number_text
from ..shared import shares, tables
from ..shared.cell_tables import distinct
from ..shared.trust import GAP_OR_NOT, enough_rows, trust
from .scoring import HistogramScorer
from .smoothing import CELL_ROWS, Cells, ValueCounts, student_log_density

# A histogram for each of more columns than this would cost more than it gains.
_MOST_COLUMNS = 2000
# Enough to keep apart the spikes of a column such as capital gains, in a table that stays small.
_MOST_VALUES = 1024
# New values must be sorted. So this many rows are counted first, after which hardly any are new.
_FIRST_ROWS = 4 * _MOST_VALUES
_MISSING = np.uint64(2**64 - 1)  # As a float64 it is a NaN.
_FEW_ROWS = 30  # Below this there are too few cells, and a heavy-tailed bell curve does better.
_BANDWIDTHS = (0.16, 0.0, 0.02, 0.04, 0.08, 0.32)  # The first is for a column that says little.


@dataclass(frozen=True, kw_only=True, repr=False)
class Histogram(Kind):
    """Numbers with any distribution: skewed, spiked, or with several peaks. The tuned default for numbers.

    alpha: the pseudocount.
    bandwidth: how far counts are smoothed, as a share of all rows in order of value; 0 for not at all.

    Tuning chooses both unless they are given. Here one class lies on both sides of the other:

    >>> import tallybayes as tb
    >>> degrees = list(range(40))
    >>> feels = ["fine" if 15 <= value < 25 else "bad" for value in degrees]
    >>> model = tb.NaiveBayes(tb.Histogram(), tune=False).fit({"degrees": degrees}, feels)
    >>> model.predict({"degrees": [3, 20.5, 37]}).tolist()
    ['bad', 'fine', 'bad']
    """

    alpha: float | None = None
    bandwidth: float | None = None

    scoring_options: ClassVar = ("alpha", "bandwidth")
    views: ClassVar = ("time",)
    tabular: ClassVar = "number"
    part_per_column: ClassVar = True

    def __post_init__(self) -> None:
        self._number("alpha")
        self._number("bandwidth")

    @classmethod
    def claim(cls, column: ColumnFacts) -> int:
        return 2 if column.holds_numbers and column.tuned and column.numeric_columns <= _MOST_COLUMNS else 0

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return HistogramFeature(field, tuned, n_classes)


class _Smoothing(NamedTuple):
    bandwidth: float
    alpha: float
    counts: Array  # Those rows of the smoothed table that the held rows need.
    places: Array  # Of each held row among them.


class HistogramFeature(Feature):
    """A value's key is the bits of its float64. When there are too many keys, all lose their lowest bit.

    Which bits are lost depends only on the set of values, so the order of the rows cannot matter.
    """

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        assert isinstance(field.kind, Histogram)
        self.kind, self.table = field.kind, Table(n_classes)
        self.dropped = 0  # How many low bits the keys have lost. It only grows.

    def blank(self, n_classes: int) -> Self:
        blank = super().blank(n_classes)
        blank.dropped = self.dropped
        return blank

    def values(self, batch: Batch) -> Array:
        """The column at the precision that was counted."""
        numbers = batch.numbers(self.field.column(), self.field.view)
        return _arrays.number_keys(numbers, self.dropped).view(np.float64) if self.dropped else numbers

    # The tally.

    @property
    def size(self) -> int:
        return self.table.n_features

    def value_counts(self) -> tuple[Array, Array]:
        """The numbers that were counted, in order, and each one's total."""
        counted = ValueCounts.of(self.table)
        return counted.values, counted.totals[:-1]

    def _bits_to_drop(self, new_keys: Array) -> int:
        """The fewest low bits to clear so that at most _MOST_VALUES distinct keys remain."""
        if self.size + len(new_keys) <= _MOST_VALUES or not len(new_keys):
            return self.dropped
        keys = np.sort(np.concatenate([self.table.keys(self.table.live()), new_keys]))
        keys = keys[keys != _MISSING]
        # Sorted neighbours merge once every bit in which they differ is cleared.
        differences = keys[1:] ^ keys[:-1]
        if np.count_nonzero(differences) < _MOST_VALUES:
            return self.dropped
        largest_to_merge = int(np.sort(differences)[-_MOST_VALUES])
        return max(self.dropped, largest_to_merge.bit_length())

    def _rebinned(self, dropped: int) -> Table:
        """The counts under keys that have lost this many bits: a new table, unless they already have."""
        if dropped == self.dropped:
            return self.table
        table, which = Table(self.n_classes), self.table.live()
        keys = self.table.keys(which)
        into = table.find(np.where(keys == _MISSING, keys, keys & np.uint64(2**64 - 2**dropped)), True)
        _core.commit(
            tables.stage(table, self.table, which, into, np.arange(self.n_classes, dtype=np.int32), 1, str)
        )
        return table

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        numbers = batch.numbers(self.field.column(), self.field.view)
        pieces = [slice(_FIRST_ROWS), slice(_FIRST_ROWS, None)] if batch.rows > _FIRST_ROWS else [slice(None)]
        for rows in pieces:
            self._count(numbers[rows], codes[rows], None if weights is None else weights[rows])

    def _count(self, numbers: Array, codes: Array, weights: Array | None) -> None:
        keys = _arrays.number_keys(numbers, self.dropped)
        ids = self.table.find(keys) if self.size else np.zeros(len(keys), np.uint32)
        new = ids == 0
        if (dropped := self._bits_to_drop(keys[new])) > self.dropped:
            self.table, self.dropped = self._rebinned(dropped), dropped
            ids = self.table.find(_arrays.number_keys(numbers, dropped), True)
        else:
            ids[new] = self.table.find(keys[new], True)
        self.table.add(Rows.even(ids), codes, weights)

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        dropped = max(self.dropped, other.dropped)
        if scale > 0:
            dropped = max(dropped, self._bits_to_drop(other.table.keys(other.table.live())))
        ours, theirs = self._rebinned(dropped), other._rebinned(dropped)

        def name(id: int) -> str:
            value = float(np.uint64(tables.key_of(theirs, id)).view(np.float64))
            return "(missing)" if np.isnan(value) else number_text(value, self.field.view)

        which = theirs.live()
        steps = tables.stage(
            ours, theirs, which, ours.find(theirs.keys(which), scale > 0), classes, scale, name
        )
        return [*steps, (setattr, (self, "table", ours)), (setattr, (self, "dropped", dropped))]

    def export(self) -> dict[str, Array]:
        return {"dropped": np.array([self.dropped], np.uint8), **tables.export_keyed(self.table)[0]}

    def restore(self, arrays: Arrays) -> None:
        self.dropped = int(arrays.take("dropped", np.uint8, 1)[0])
        keys = tables.restore_keyed(self.table, arrays)
        numbers = keys[keys != _MISSING].view(np.float64)
        if self.dropped > 63 or len(numbers) > _MOST_VALUES or not (np.abs(numbers) < 1e141).all():
            raise ValueError("a histogram is out of range")

    # The settings.

    def has_few_rows(self, counted: ValueCounts) -> bool:
        return self.tuned and self.kind.bandwidth is None and 0 < counted.totals[:-1].sum() < _FEW_ROWS

    def leave_out(self, held: HeldOut) -> Parts:
        x, counted = self.values(held.batch), ValueCounts.of(self.table)
        constant = np.array([self.size < 2])
        missing = np.isnan(x)
        if self.has_few_rows(counted):
            alpha = shares.alphas(self.kind.alpha)[0]
            scores, totals = held.kernel.share_scores(
                counted.present_and_missing(), missing.astype(np.int64), alpha
            )
            enough = enough_rows(held.chosen, held.other_rows, GAP_OR_NOT)
            scores *= trust(totals, enough)[:, None] * (counted.totals[-1] > 0)
            scores += self._curve_left_out(x, counted, held)
            return Parts(scores[None], ~missing | (totals > 0), constant=constant)
        cell_rows = held.setting("cell_rows", CELL_ROWS * held.unit)
        cells = Cells(counted, cell_rows)
        bandwidth, alpha, counts, places = self._choose_smoothing(cells, cells.of(x), held)
        scores, totals = held.kernel.share_scores(counts, places, alpha)
        if missing.any():
            enough = enough_rows(held.chosen, held.other_rows[missing], GAP_OR_NOT)
            scores[missing] *= trust(totals[missing], enough)[:, None]
        chosen = {"alpha": alpha, "bandwidth": bandwidth, "cell_rows": cell_rows}
        return Parts(scores[None], totals > 0, chosen, constant=constant)

    def _choose_smoothing(self, cells: Cells, cell: Array, held: HeldOut) -> _Smoothing:
        """The one with which the column alone best predicts the rows in `cell`."""
        given = self.kind.bandwidth
        bandwidths = held.candidates("bandwidth", _BANDWIDTHS if given is None else (given,))
        alphas = held.candidates("alpha", shares.alphas(self.kind.alpha))
        losses = dict.fromkeys(product(bandwidths, alphas), 0.0)
        smoothed: dict[float, tuple[Array, Array]] = {}
        # All bandwidths but 0 put the cells in the same rows, and so are judged together.
        for some in filter(None, ([b for b in bandwidths if b], [b for b in bandwidths if not b])):
            wanted, places = distinct(cells.rows(some[0])[cell], cells.n_rows(some[0]))
            counts = np.array([cells.smoothed(bandwidth, wanted) for bandwidth in some])
            smoothed |= {bandwidth: (own, places) for bandwidth, own in zip(some, counts, strict=True)}
            if len(losses) > 1:
                losses.update(
                    zip(product(some, alphas), held.kernel.share_losses(counts, places, alphas), strict=True)
                )
        bandwidth, alpha = shares.choose(losses, held)
        return _Smoothing(bandwidth, alpha, *smoothed[bandwidth])

    def _curve_left_out(self, x: Array, counted: ValueCounts, held: HeldOut) -> Array:
        centre, (weight, first, second) = counted.power_sums()
        tame = counted.is_tame(x)
        own = (np.arange(self.n_classes) == held.codes[:, None]) * (held.copies * tame)[:, None]
        gap = np.nan_to_num(x - centre)[:, None]
        return student_log_density(
            x - centre, held.remaining(weight, tame), first - own * gap, second - own * gap**2
        )

    # The answers.

    def prepared(self, settings: FieldSettings, classes: Classes) -> HistogramScorer:
        return HistogramScorer(self, settings, classes)
