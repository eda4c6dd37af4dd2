"""Answers from a histogram's counts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...data.batch import Batch
from ...errors import quote
from ...kernels import Array, _arrays
from ...lazy import cached_property
from ..base import FieldSettings, floored_log
from ..categorical import missing_cells
from ..evidence import Reasons, TopFeature, most_telling
from ..held_out import Classes
from ..kind import number_text
from ..oddities import Oddities
from ..operations import Bins, CannotExport, Lookup, Numbers, Operations, Quadratic, Scores
from ..scorer import Scorer
from ..shared import shares
from ..shared.cell_tables import ScoreTable, dense_rows
from ..shared.trust import GAP_OR_NOT, enough_rows, trust
from .smoothing import CELL_ROWS, Cells, ValueCounts, student_curves, student_log_density

if TYPE_CHECKING:
    from . import HistogramFeature

_UNTUNED = {"alpha": 1.0, "bandwidth": 0.04, "cell_rows": CELL_ROWS}


def exact_edges(edges: Array, dropped: int) -> Array:
    """Edges that cut numbers where the given ones cut them once they have lost their low bits."""
    low_bits, sizes = np.uint64(2**dropped - 1), np.abs(edges).view(np.uint64)
    # Losing bits moves a number toward 0. Each result is the largest number that does not end above its edge.
    rounded_up = ((sizes + low_bits) & ~low_bits).view(np.float64)
    return np.where(edges < 0, -rounded_up, (sizes | low_bits).view(np.float64))


class _UsualRange(NamedTuple):
    low: float
    high: float
    spike: float  # A very common value, which counts neither as inside nor as outside; or NaN.
    outside: float  # The share of the other values that lie outside.
    remark: str
    gaps: float  # The weight of the learned rows that had no number.
    rows: float  # The weight of all the learned rows.


class HistogramScorer(Scorer["HistogramFeature"]):
    def __init__(self, feature: HistogramFeature, settings: FieldSettings, classes: Classes) -> None:
        super().__init__(feature)
        chosen, counted = (
            _UNTUNED | settings.chosen | self.feature.kind.options,
            ValueCounts.of(self.feature.table),
        )
        self.weight, self.bandwidth, self.alpha = (
            float(settings.weights[0]),
            chosen["bandwidth"],
            chosen["alpha"],
        )
        self.curve = counted.power_sums() if self.feature.has_few_rows(counted) else None
        self.cells = Cells(counted, max(chosen["cell_rows"], 1))
        self.scores = ScoreTable(self.cells.n_rows(self.bandwidth))
        self.known = self.cells.sizes > 0
        if self.tuned:
            self.pseudocounts = shares.pseudocounts(self.alpha, classes.frequencies)
            self.enough = enough_rows(chosen, classes.weights.sum(), GAP_OR_NOT)
        else:
            self.known[self.cells.n] = False  # The textbook skips a missing cell.
            totals = self.cells.class_totals(self.bandwidth) + self.alpha * self.cells.n
            self.class_totals = np.where(totals > 0, totals, 1)

    def _score_rows(self, rows: Array) -> Array:
        smoothed = self.cells.smoothed(self.bandwidth, rows)
        if self.tuned:
            scores = self.weight * np.log1p(smoothed / self.pseudocounts)
            scores[rows == self.scores.n_rows - 2] *= trust(self.cells.counted.totals[-1], self.enough)
            return scores
        # The table's last two rows are not runs of values.
        return (
            floored_log((smoothed + self.alpha) / self.class_totals)
            * (rows < self.scores.n_rows - 2)[:, None]
        )

    def _present_and_missing(self) -> Array:
        counts = self.cells.counted.present_and_missing()
        scores = np.log1p(counts / self.pseudocounts) * trust(counts.sum(axis=1), self.enough)[:, None]
        return self.weight * scores

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        if not self.weight:
            return
        x = self.feature.values(batch)
        if self.curve:
            centre, sums = self.curve
            out += self.weight * student_log_density(x - centre, *sums)
            informed |= ~np.isnan(x)
            if self.cells.counted.totals[-1]:  # The curve knows nothing of gaps.
                out += self._present_and_missing()[np.isnan(x).astype(int)]
                informed[:] = 1
        else:
            cell = self.cells.of(x)
            self.scores.add(self.cells.rows(self.bandwidth)[cell], out, self._score_rows)
            informed |= self.known[cell]

    def operations(self) -> Operations:
        if not self.weight:
            return
        if self.curve:
            yield from self._curve_operations(*self.curve)
            return
        # With no number counted, every number falls in the empty cell after the gaps'.
        cells = np.arange(self.cells.n + 1) if self.cells.n else np.array([1, 0])
        rows = self.cells.rows(self.bandwidth)[cells]

        def scores(some: Array) -> Array:
            wanted, places = np.unique(rows[some], return_inverse=True)
            return self._score_rows(wanted)[places]

        bins = Bins(self.field.column(), self.field.view, exact_edges(self.cells.edges, self.feature.dropped))
        yield Lookup((bins,), Scores.of_classes(len(rows), scores, self.n_classes), self.known[cells])

    def _curve_operations(self, centre: float, sums: Array) -> Operations:
        column, view = self.field.column(), self.field.view
        if self.feature.dropped:
            raise CannotExport(
                f"column {quote(column)}, which has too few of its rows left", "Train again on those rows."
            )
        varies, mean, scale, peak = student_curves(*sums)
        slopes, offsets, peaks = np.array([1 / scale, -mean / scale, self.weight * peak])[:, None] * varies
        numbers = Numbers((column,), 1, view)
        yield Quadratic(
            numbers, np.ones(1, bool), np.array([centre]), slopes, offsets, peaks, tails=2 * self.weight
        )
        if self.cells.counted.totals[-1]:
            scores = Scores.of_classes(2, self._present_and_missing().__getitem__, self.n_classes)
            yield Lookup((Bins(column, view, np.empty(0)),), scores, np.ones(2, bool))

    def _range_name(self, low: float, high: float) -> str:
        start, end = (number_text(value, self.field.view) for value in (low, high))
        return f"{self.field.title()} = {start}" if start == end else f"{self.field.title()} {start} to {end}"

    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        (value,), cells = batch.numbers(self.field.column(), self.field.view), self.cells
        if np.isnan(value):
            name = f"{self.field.title()} is missing"
        elif self.curve or not self.weight or not cells.n:
            name = self._range_name(value, value)
        else:
            # The range whose rows gave most of the evidence.
            near = np.abs(cells.ranks - cells.ranks[cells.of(self.feature.values(batch))]) <= self.bandwidth
            name = self._range_name(min(value, cells.lows[near][0]), max(value, cells.highs[near][-1]))
        self._explain_whole(self.field.column(), name, batch, contrast, reasons)

    def oddities(self, batch: Batch) -> Iterator[Oddities]:
        if self.field.view or not self.cells.n:
            return
        usual = self._usual_range
        missing, among, outside = _arrays.count_odd(
            self.feature.values(batch), usual.low, usual.high, usual.spike
        )
        yield missing_cells(self.field, missing, batch.rows, usual.gaps, usual.rows)
        yield Oddities(self.field.columns, usual.remark, outside, among, usual.outside)

    @cached_property
    def _usual_range(self) -> _UsualRange:
        """The middle 90% of the values."""
        values, totals = self.cells.counted.values, self.cells.counted.totals
        through, commonest, gaps = totals[:-1].cumsum(), totals[:-1].argmax(), float(totals[-1])
        spike, all_rows = np.nan, float(through[-1]) + gaps
        # Without its spike, a column that is mostly 0 still shows a change of unit.
        if len(values) > 1 and totals[commonest] >= 0.2 * through[-1]:
            spike, totals = values[commonest], totals.copy()
            totals[commonest] = 0
            through = totals[:-1].cumsum()
        rows = float(through[-1])
        first, last = through.searchsorted([0.05 * rows, 0.95 * rows]).tolist()
        # With few rows, the range of new ones is wider: each end is exceeded about once more.
        outside = float(rows - through[last] + through[first] - totals[first] + 2) / (rows + 2)
        low, high = float(values[first]), float(values[last])
        remark = f"of its values lie outside its usual range, {number_text(low)} to {number_text(high)}"
        return _UsualRange(low, high, spike, outside, remark, gaps, all_rows)

    def usual(self) -> dict[str, list[str] | tuple[float, float]]:
        if self.field.view or not self.cells.n:
            return {}
        through = self.cells.counted.totals[:-1].cumsum()
        low, high = self.cells.counted.values[through.searchsorted(np.array([0.025, 0.975]) * through[-1])]
        return {self.field.column(): (float(low), float(high))}

    @cached_property
    def _bands(self) -> tuple[list[str], Array, Array]:
        """The names of a few ranges of values, their counts (classes x ranges) and their totals."""
        counted = self.cells.counted
        rows, spike = counted.totals[:-1].sum(), counted.totals[:-1].max(initial=0)
        # Tenths of the rows, not counting a spike such as zero, beside which the rest would be one band.
        bands = Cells(counted, max((rows - spike) / 10, rows / 40, 1e-300))
        names = [*map(self._range_name, bands.lows, bands.highs), f"{self.field.title()} is missing"]
        counts = dense_rows(bands.counts)[: bands.n + self.tuned]
        return names, counts.T, counts.sum(axis=1)

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        names, counts, totals = self._bands
        own, rest = counts[label], totals - counts[label]
        for at, strength in most_telling(own, rest, own.sum(), rest.sum(), classes, n):
            here, elsewhere = (float(side[at] / max(side.sum(), 1e-300)) for side in (own, rest))
            yield TopFeature(self.field.column(), names[at], float(own[at]), here, elsewhere, strength)
