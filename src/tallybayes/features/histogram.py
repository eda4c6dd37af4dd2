"""Numbers of any shape: exact counts of values, grouped into cells and smoothed when read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import numpy as np

from ..data.batch import Batch
from ..kernels import Array, Rows, _arrays, _core
from ..kernels._core import Table
from . import shares, tables
from .base import Arrays, Feature, FieldSettings, Step, floored_log
from .evidence import Reasons, TopFeature, most_telling
from .held_out import Classes, HeldOut, Parts
from .kind import ColumnFacts, Field, Kind, number_text

# A histogram for each of more columns than this would cost more than it gains.
_MOST_COLUMNS = 2000
_MOST_VALUES = 1024
_MISSING = np.uint64(2**64 - 1)
# A cell of one row would not exist without that row, so noise would look harmless when it is left
# out and be loud on new data.
_CELL_ROWS = 5
_FEW_ROWS = 30  # Below this there are too few cells, and a heavy-tailed bell curve does better.
_BANDWIDTHS = (0.16, 0.0, 0.02, 0.04, 0.08, 0.32)  # The first is for a column that says little.
_RANKS = 256  # Smoothing rounds ranks to this many steps, which makes its cost that of one product.


@dataclass(frozen=True, kw_only=True, repr=False)
class Histogram(Kind):
    """Numbers with any distribution: skewed, spiked, or with several peaks.

    alpha: the pseudocount.
    bandwidth: how far counts are smoothed, as a share of all rows in order of value; 0 for not at all.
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


def _truncated(keys: Array, dropped: int) -> Array:
    """A key is a float64's bits, less the lowest few."""
    return np.where(keys == _MISSING, keys, keys >> np.uint64(dropped) << np.uint64(dropped))


@cache
def _kernel(bandwidth: float) -> Array:
    steps = np.arange(_RANKS) / _RANKS
    return np.exp(-0.5 * np.minimum(np.abs(steps[:, None] - steps) / bandwidth, 20) ** 2)


class Cells:
    """Runs of neighbouring values. After them comes one more cell, for missing values."""

    def __init__(self, values: Array, counts: Array, missing: Array, least_rows: float) -> None:
        through = np.cumsum(counts.sum(axis=1))
        following = np.searchsorted(through, np.r_[0, through] + least_rows * (1 - 1e-9)) + 1
        last = np.searchsorted(through, through[-1:] - least_rows * (1 - 1e-9), "right").max(initial=0)
        # After a huge count, adding least_rows is lost to rounding, and a hop must still move on.
        starts, hops = [0], np.maximum(following, np.arange(len(following)) + 1).tolist()
        while (start := hops[starts[-1]]) <= min(last, len(values) - 1):
            starts.append(start)
        first = np.array(starts if len(values) else [], int)
        self.lows, self.highs = values[first], values[np.r_[first[1:], len(values)][: len(first)] - 1]
        self.edges = self.highs[:-1] / 2 + self.lows[1:] / 2
        self.counts, self.missing = np.add.reduceat(counts, first, axis=0), missing
        sizes = self.counts.sum(axis=1)
        self.ranks = (np.cumsum(sizes) - sizes / 2) / max(sizes.sum(), 1e-300)

    def of(self, values: Array) -> Array:
        """Each value's cell. With no cells at all, a number gets the index after the missing cell."""
        cells = np.searchsorted(self.edges, values) + (not len(self.counts))
        cells[np.isnan(values)] = len(self.counts)
        return cells

    def smoothed(self, bandwidth: float) -> Array:
        """Counts for each index that `of` gives. A cell's own rows keep a weight of 1."""
        counts = self.counts
        if bandwidth and len(counts):
            steps = (self.ranks * _RANKS + 1e-6).astype(int).clip(max=_RANKS - 1)
            used, first, step_of = np.unique(steps, return_index=True, return_inverse=True)
            counts = (_kernel(bandwidth)[used][:, used] @ np.add.reduceat(counts, first, axis=0))[step_of]
        return np.vstack([counts, self.missing, np.zeros_like(self.missing)])


def _student(values: Array, weight: Array, first: Array, second: Array) -> Array:
    """Log densities (rows x classes) of Student's t with 3 degrees of freedom, from power sums."""
    total = np.maximum(weight.sum(axis=-1, keepdims=True), 1e-300)
    centre = first.sum(axis=-1, keepdims=True) / total
    overall = second.sum(axis=-1, keepdims=True) / total - centre**2
    varies = overall > 1e-12 * centre**2 + 1e-290
    mean = np.where(weight > 0, first / np.maximum(weight, 1e-300), centre)
    variance = np.where(varies, ((second - first * mean).clip(0) * (weight > 0) + overall) / (weight + 1), 1)
    distance = np.abs(values[:, None] - mean) / np.sqrt(3 * variance)
    density = -4 * np.log(np.hypot(1, distance)) - np.log(variance * 3 * np.pi**2 / 4) / 2
    return np.where(varies & ~np.isnan(density), density, 0)


class HistogramFeature(Feature):
    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        assert isinstance(field.kind, Histogram)
        self.kind, self.table = field.kind, Table(n_classes)
        self.dropped = 0  # Low bits of each value. It only grows, to keep the number of keys bounded.

    def blank(self, n_classes: int) -> Self:
        blank = super().blank(n_classes)
        blank.dropped = self.dropped
        return blank

    def _keys(self, batch: Batch) -> Array:
        values = batch.numbers(self.field.column(), self.field.view) + 0.0  # So that -0.0 is 0.0.
        return _truncated(np.where(np.isnan(values), _MISSING, values.view(np.uint64)), self.dropped)

    def _values(self, batch: Batch) -> Array:
        return self._keys(batch).view(np.float64)

    def _bits_to_drop(self, *more: Array) -> int:
        """How many bits must go for our values and these to be few enough."""
        keys = np.sort(np.concatenate([self.table.keys(self.table.live()), *more]))
        keys = keys[keys != _MISSING]
        differences = keys[1:] ^ keys[:-1]
        if np.count_nonzero(differences) < _MOST_VALUES:
            return self.dropped
        return max(self.dropped, int(np.partition(differences, -_MOST_VALUES)[-_MOST_VALUES]).bit_length())

    def _rebinned(self, sources: list[tuple[Table, Array, float]], dropped: int) -> Table:
        table = Table(self.n_classes)
        for source, classes, scale in sources:
            which = source.live()
            into = table.find(_truncated(source.keys(which), dropped), True)

            def name(id: int, source: Table = source) -> str:
                value = np.uint64(tables.key_of(source, id)).view(np.float64)
                return "(missing)" if np.isnan(value) else number_text(float(value), self.field.view)

            _core.commit(tables.stage(table, source, which, into, classes, scale, name))
        return table

    def _own(self) -> tuple[Table, Array, float]:
        return self.table, np.arange(self.n_classes, dtype=np.int32), 1

    def _sorted(self) -> tuple[Array, Array, Array]:
        """The values in order, their counts, and the counts of missing cells."""
        ids = self.table.live()
        values, counts = self.table.keys(ids).view(np.float64), self.table.dense(ids)
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        return values[order], counts[order], counts[np.isnan(values)].sum(axis=0)

    def _power_sums(self, values: Array, counts: Array) -> tuple[float, Array] | None:
        """A centre and the classes' sums about it, if there are few enough rows to need them."""
        if not (self.tuned and self.kind.bandwidth is None and 0 < counts.sum() < _FEW_ROWS):
            return None
        centre = float(values[len(values) // 2])
        return centre, np.array([(values - centre) ** power @ counts for power in range(3)])

    @property
    def size(self) -> int:
        return self.table.n_features

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        keys = self._keys(batch)
        if (dropped := self._bits_to_drop(keys[self.table.find(keys) == 0])) > self.dropped:
            self.table, self.dropped = self._rebinned([self._own()], dropped), dropped
            keys = _truncated(keys, dropped)
        self.table.add(Rows.even(self.table.find(keys, True)), codes, weights)

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        dropped = self._bits_to_drop(other.table.keys(other.table.live())) if scale > 0 else self.dropped
        dropped = max(dropped, other.dropped)
        table = self._rebinned([self._own(), (other.table, classes, scale)], dropped)
        return [(setattr, (self, "table", table)), (setattr, (self, "dropped", dropped))]

    def export(self) -> dict[str, Array]:
        return {"dropped": np.array([self.dropped], np.uint8), **tables.export_keyed(self.table)[0]}

    def restore(self, arrays: Arrays) -> None:
        self.dropped = int(arrays.take("dropped", np.uint8, 1)[0])
        keys = tables.restore_keyed(self.table, arrays)
        numbers = keys[keys != _MISSING].view(np.float64)
        if self.dropped > 63 or len(numbers) > _MOST_VALUES or not (np.abs(numbers) < 1e141).all():
            raise ValueError("a histogram is out of range")

    def leave_out(self, held: HeldOut) -> Parts:
        x, (values, counts, missing) = self._values(held.batch), self._sorted()
        constant = np.array([self.size < 2])
        if few := self._power_sums(values, counts):
            centre, sums = few
            present, own = ~np.isnan(x), np.eye(self.n_classes)[held.codes] * held.copies[:, None]
            weight = held.remaining(sums[0], present)
            first, second = (
                sums[power] - own * np.nan_to_num(x - centre)[:, None] ** power for power in (1, 2)
            )
            return Parts(_student(x - centre, weight, first, second)[None], present, constant=constant)
        cell_rows = _CELL_ROWS * held.unit
        cells = Cells(values, counts, missing, cell_rows)
        cell = cells.of(x)
        tried = {}
        for bandwidth in _BANDWIDTHS if self.kind.bandwidth is None else [self.kind.bandwidth]:
            smoothed = cells.smoothed(bandwidth)
            own, total = smoothed.ravel()[cell * self.n_classes + held.codes], smoothed.sum(axis=1)[cell]
            for alpha in shares.alphas(self.kind.alpha):
                tried[bandwidth, alpha] = shares.loss(own, total, alpha, held)
        bandwidth, alpha = shares.choose(tried, held)
        scores, known = shares.left_out(cells.smoothed(bandwidth).take(cell, axis=0), alpha, held)
        return Parts(
            scores[None],
            known,
            {"alpha": alpha, "bandwidth": bandwidth, "cell_rows": cell_rows},
            constant=constant,
        )

    def prepare(self, settings: FieldSettings, classes: Classes) -> None:
        chosen = (
            {"alpha": 1.0, "bandwidth": 0.04, "cell_rows": _CELL_ROWS} | settings.chosen | self.kind.options
        )
        values, counts, missing = self._sorted()
        self.weight, self.bandwidth = float(settings.weights[0]), chosen["bandwidth"]
        self.few = self._power_sums(values, counts)
        self.cells = Cells(values, counts, missing, max(chosen["cell_rows"], 1))
        smoothed, alpha = self.cells.smoothed(self.bandwidth), chosen["alpha"]
        self.known = smoothed.sum(axis=1) > 0
        if self.tuned:
            self.scores = self.weight * np.log1p(smoothed / shares.pseudocounts(alpha, classes.frequencies))
        else:
            self.known[-2] = False
            sizes = smoothed[:-2].sum(axis=0) + alpha * len(self.cells.counts)
            self.scores = (
                floored_log((smoothed + alpha) / np.where(sizes > 0, sizes, 1)) * self.known[:, None]
            )

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        if not self.weight:
            return
        x = self._values(batch)
        if self.few:
            centre, sums = self.few
            out += self.weight * _student(x - centre, *sums)
            informed |= ~np.isnan(x)
        else:
            cell = self.cells.of(x)
            _arrays.add_chosen(self.scores, cell, out)
            informed |= self.known[cell]

    def _range(self, low: float, high: float) -> str:
        ends = dict.fromkeys(number_text(end, self.field.view) for end in (low, high))
        return f"{self.field.title()} {'= ' * (len(ends) == 1)}{' to '.join(ends)}"

    def explain(self, batch: Batch, label: int, against: int, reasons: Reasons) -> None:
        (value,), cells = batch.numbers(self.field.column(), self.field.view), self.cells
        if np.isnan(value):
            name = f"{self.field.title()} is missing"
        elif self.few or not self.weight or not len(cells.counts):
            name = self._range(value, value)
        else:
            # The range whose rows gave most of the evidence.
            near = np.abs(cells.ranks - cells.ranks[cells.of(self._values(batch))]) <= self.bandwidth
            name = self._range(min(value, cells.lows[near][0]), max(value, cells.highs[near][-1]))
        self._explain_whole(self.field.column(), name, batch, label, against, reasons)

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        values, counts, missing = self._sorted()
        # Tenths of the rows, not counting a spike such as zero, beside which the rest would be one band.
        spread = counts.sum() - counts.sum(axis=1).max(initial=0)
        bands = Cells(values, counts, missing, max(spread / 10, counts.sum() / 40, 1e-300))
        counts = np.vstack([bands.counts, missing * self.tuned])
        own, rest = counts[:, label], counts.sum(axis=1) - counts[:, label]
        names = [*map(self._range, bands.lows, bands.highs), f"{self.field.title()} is missing"]
        for at, strength in most_telling(own, rest, own.sum(), rest.sum(), classes, n if self.weight else 0):
            here, elsewhere = (float(side[at] / max(side.sum(), 1e-300)) for side in (own, rest))
            yield TopFeature(self.field.column(), names[at], float(own[at]), here, elsewhere, strength)
