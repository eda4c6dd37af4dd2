"""The blocks of a table: its columns' categories and ranges of numbers, and its regions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ..data.batch import Batch
from ..features.categorical import CategoricalFeature
from ..features.counts import CountsFeature
from ..features.evidence import Contribution, Reasons
from ..features.histogram import HistogramFeature
from ..features.histogram.scoring import exact_edges
from ..features.kind import number_text
from ..features.operations import Amounts, Bins, Lookup, Operations, Trees
from ..features.regions import RegionsFeature
from ..features.regions.scoring import forest
from ..features.shared import tables
from ..kernels import Array, Rows
from ..kernels._core import Table
from .block import Block, Filler
from .counts import WORD_WEIGHTS, CountTerms, FeatureCounts, ScoresOf, gather_counts

_RANGES = 8  # A column of numbers is cut into this many ranges, and has one more for its gaps.
_REGION_ALPHA = 0.3  # A region holds only a few rows, so its pseudocount is small too.

ColumnFeature: TypeAlias = CategoricalFeature | HistogramFeature


class ColumnsBlock(Block):
    """One column or several, in each of which a row has one category or one range of numbers."""

    default_weights = (0.7, -0.7, 0.0, 0.0, 0.0, 0.0)  # The first two terms differ by a log-likelihood ratio.
    is_tied = True

    def __init__(self, features: Sequence[ColumnFeature], sizes: Array, growth: float) -> None:
        self.terms = CountTerms(sizes, growth)
        self.columns = [Ranges(f) if isinstance(f, HistogramFeature) else _Categories(f) for f in features]

    def _features(self, batch: Batch) -> tuple[Rows, FeatureCounts]:
        places, parts, before = np.empty((batch.rows, len(self.columns)), np.uint32), [], 0
        for at, column in enumerate(self.columns):
            own, cells = gather_counts(column.table, column.ids(batch))
            places[:, at], before = own + before, before + len(cells[0])
            parts.append(cells)
        sizes, classes, counts = map(np.concatenate, zip(*parts, strict=True))
        return Rows.even(places.ravel(), len(self.columns)), (sizes, classes, counts)

    def read(self, batch: Batch) -> Filler:
        return self.terms.filler(*self._features(batch))

    def operations(self, weights: Array) -> Operations:
        def lookups(scores_of: ScoresOf, damping: float) -> Operations:
            for column in self.columns:
                cells, ids = column.described()
                scores = scores_of(column.table, ids, (len(self.columns) + 1) ** -damping)
                yield Lookup((cells,), scores, ids > 0)

        return self.terms.operations(weights, lookups)

    def explain(self, row: Batch, tag: int, weights: Array, reasons: Reasons) -> None:
        added = self.terms.by_feature(self._features(row)[1], tag, weights)
        for column, weight in zip(self.columns, added.tolist(), strict=True):
            if np.isnan(weight):
                reasons.ignored.append(column.name(row))
            else:
                reasons.contributions.append(Contribution(column.field.column(), column.name(row), weight))


class _Categories:
    def __init__(self, feature: CategoricalFeature) -> None:
        self.feature, self.field, self.table, self.ids = feature, feature.field, feature.table, feature.ids
        self.described = feature.described

    def name(self, row: Batch) -> str:
        return self.feature.name(row.strings(self.field.column(), self.field.view)[0])


class Ranges:
    """A histogram's counts, added up in ranges that hold about as many rows each."""

    def __init__(self, feature: HistogramFeature) -> None:
        self.feature, self.field, values = feature, feature.field, feature.table
        ids = values.live()
        numbers, rows = self.value_counts(feature)
        # The margin keeps rounding from deciding the range of a value that lies just on an edge.
        ranges = np.floor((np.cumsum(rows) - rows / 2) * _RANGES / max(rows.sum(), 1e-300) - 1e-7)
        self.edges, self.table = numbers[1:][np.diff(ranges) > 0], Table(values.n_classes)
        into = self.table.find(self._keys(values.keys(ids).view(np.float64)), True)
        self.table.merge(values, ids, into, np.arange(values.n_classes, dtype=np.int32), 1)

    @staticmethod
    def value_counts(feature: HistogramFeature) -> tuple[Array, Array]:
        """The numbers that were counted, in order, and how many rows had each."""
        ids = feature.table.live()
        numbers, (sizes, _, counts) = feature.table.keys(ids).view(np.float64), feature.table.cells(ids)
        order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
        return numbers[order], counts[np.cumsum(sizes, dtype=np.intp) - sizes][order]  # Class 0 comes first.

    def range_name(self, id: int) -> str:
        at, title = tables.key_of(self.table, id), self.field.title()
        if at > len(self.edges):
            return f"{title} is missing"
        words = [title]
        if at > 0:
            words.append(f"from {number_text(self.edges[at - 1], self.field.view)}")
        if at < len(self.edges):
            words.append(f"below {number_text(self.edges[at], self.field.view)}")
        return " ".join(words)

    def _keys(self, numbers: Array) -> Array:
        ranges = np.searchsorted(self.edges, numbers, "right")
        return np.where(np.isnan(numbers), len(self.edges) + 1, ranges).astype(np.uint64)

    def ids(self, batch: Batch) -> Array:
        return self.table.find(self._keys(self.feature.values(batch)))

    def described(self) -> tuple[Bins, Array]:
        """What `ids` does, for an export: the cells, and each one's id."""
        edges = exact_edges(np.nextafter(self.edges, -np.inf), self.feature.dropped)
        bins = Bins(self.field.column(), self.field.view, edges)
        return bins, self.table.find(np.arange(bins.size, dtype=np.uint64))

    def name(self, row: Batch) -> str:
        (number,), title = row.numbers(self.field.column(), self.field.view), self.field.title()
        if np.isnan(number):
            return f"{title} is missing"
        return f"{title} = {number_text(number, self.field.view)}"


class CountsBlock(Block):
    """A matrix of counts, in which each cell above 0 is read as a text's word is."""

    default_weights = WORD_WEIGHTS

    def __init__(self, feature: CountsFeature, sizes: Array, growth: float) -> None:
        self.feature, self.terms = feature, CountTerms(sizes, growth)

    def read(self, batch: Batch) -> Filler:
        rows, _ = self.feature.rows(batch)
        places, cells = gather_counts(self.feature.table, rows.ids)
        return self.terms.filler(Rows(places, rows.starts.astype(np.int64)), cells)

    def operations(self, weights: Array) -> Operations:
        numbers, known, ids = self.feature.described()

        def amounts(scores_of: ScoresOf, damping: float) -> Operations:
            scores, zeros = scores_of(self.feature.table, ids), np.zeros(len(self.terms.sizes) - 1)
            yield Amounts(numbers, known, scores, zeros, damping, binary=True)

        return self.terms.operations(weights, amounts)

    def explain(self, row: Batch, tag: int, weights: Array, reasons: Reasons) -> None:
        rows, columns = self.feature.rows(row)
        added = self.terms.by_feature(self.feature.table.cells(rows.ids), tag, weights)
        for column, weight in zip(map(self.feature.field.column, columns), added.tolist(), strict=True):
            if np.isnan(weight):
                reasons.ignored.append(column)
            else:
                reasons.contributions.append(Contribution(column, f"{column} is present", weight))


class RegionsBlock(Block):
    """A row's region in each partition of a table."""

    is_derived = True
    default_weights = (0.1, -0.1, 0.0, 0.0, 0.0, 0.0)
    is_tied = True

    def __init__(self, feature: RegionsFeature, sizes: Array, growth: float) -> None:
        self.feature, self.terms = feature, CountTerms(sizes, growth, _REGION_ALPHA)

    def _ids(self, batch: Batch) -> Rows:
        leaves = self.feature.partitions.leaves(self.feature.codes(batch))
        return Rows.even(self.feature.table.find(leaves.T.astype(np.uint64, order="C").ravel()), len(leaves))

    def read(self, batch: Batch) -> Filler:
        rows = self._ids(batch)
        places, cells = gather_counts(self.feature.table, rows.ids)
        return self.terms.filler(Rows(places, rows.starts), cells)

    def operations(self, weights: Array) -> Operations:
        partitions, table, trees = self.feature.partitions, self.feature.table, forest(self.feature.kind)
        ids = table.find(np.flatnonzero(partitions.is_leaf()).astype(np.uint64))

        def leaves(scores_of: ScoresOf, damping: float) -> Operations:
            yield Trees(trees, scores_of(table, ids, (len(partitions) + 1) ** -damping))

        return self.terms.operations(weights, leaves)

    def explain(self, row: Batch, tag: int, weights: Array, reasons: Reasons) -> None:
        added = self.terms.by_feature(self.feature.table.cells(self._ids(row).ids), tag, weights)
        reasons.contributions.append(Contribution(None, "the columns together", float(np.nansum(added))))
