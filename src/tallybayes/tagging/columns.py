"""What a tagger's counts say of a field beside scores: its telling features, and which new cells are odd."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.batch import Batch
from ..features.base import Feature
from ..features.categorical import CategoricalFeature, missing_cells
from ..features.counts import CountsFeature
from ..features.evidence import TopFeature, most_telling
from ..features.held_out import Classes, remainder
from ..features.histogram import HistogramFeature
from ..features.oddities import Oddities
from ..features.shared import tables
from ..features.text import TextFeature
from ..kernels import Array, Rows
from ..kernels._core import Table
from ..lazy import cached_property
from .table import Ranges

_MOST_OFFERED = 50  # Of a column's values, by `usual`.
_TAIL = 0.025  # The usual range of a column of numbers leaves out this share of its rows at each end.


@dataclass(frozen=True)
class _TableByTag:
    """A table, ready to give one tag's counts after another's."""

    by_class: tables.ByClass
    totals: Array  # By id.
    name: Callable[[int], tuple[str, str]]  # An id's column, and its own name.

    @classmethod
    def of(cls, table: Table, name: Callable[[int], tuple[str, str]]) -> _TableByTag:
        by_class, totals = tables.ByClass(table), np.zeros(table.n_ids)
        ids, counts, _ = by_class.split(0)
        totals[ids] = counts
        return cls(by_class, totals, name)


class ColumnView:
    """A tagger's stand-in for a field's `Scorer`. It has only `top`, `usual` and `oddities`."""

    def __init__(self, feature: Feature, sizes: Array) -> None:
        self.feature, self.field, self.sizes = feature, feature.field, sizes

    def top(self, tag: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        """For the tag at this place among the tags."""
        rows = float(self.sizes[tag + 1])
        others = max(float(self.sizes[0]) - rows, 1e-300)
        for table in self._tables:
            ids, own, _ = table.by_class.split(tag + 1)
            rest = remainder(table.totals[ids], own)
            for at, strength in most_telling(own, rest, rows, others, classes, n):
                shares = float(own[at]) / rows, float(rest[at]) / others
                yield TopFeature(*table.name(ids[at]), float(own[at]), *shares, strength)

    @cached_property
    def _tables(self) -> list[_TableByTag]:
        feature, field = self.feature, self.field
        if isinstance(feature, TextFeature):
            return [
                _TableByTag.of(table, lambda id, block=block: (feature.column, feature.name(block, id)))  # type: ignore[misc]
                for block, table in enumerate(feature.tables[: feature.ngrams])
            ]
        if isinstance(feature, HistogramFeature):
            ranges = Ranges(feature)
            return [_TableByTag.of(ranges.table, lambda id: (field.column(), ranges.range_name(id)))]
        if isinstance(feature, CategoricalFeature):
            table, name = feature.table, feature.name
            return [_TableByTag.of(table, lambda id: (field.column(), name(tables.spelling(table, id)[0])))]
        if isinstance(feature, CountsFeature):
            table = feature.table
            return [_TableByTag.of(table, lambda id: (field.column(tables.key_of(table, id)),) * 2)]
        return []

    def usual(self) -> dict[str, list[str] | tuple[float, float]]:
        if isinstance(self.feature, CategoricalFeature) and not self.field.view:
            commonest_first = np.argsort(-self._tables[0].totals, kind="stable")
            offered = commonest_first[: min(self.feature.size, _MOST_OFFERED)]
            values = (tables.spelling(self.feature.table, id)[0] for id in offered)
            return {self.field.column(): list(filter(None, values))}
        return {self.field.column(): self._range[:2]} if self._range else {}

    @cached_property
    def _range(self) -> tuple[float, float, float] | None:
        """Of a column of numbers: its usual low and high, and how many rows have a number."""
        if not isinstance(self.feature, HistogramFeature) or self.field.view:
            return None
        values, rows = Ranges.value_counts(self.feature)
        if not len(values):
            return None
        through = rows.cumsum()
        low, high = values[through.searchsorted(np.array([_TAIL, 1 - _TAIL]) * through[-1])].tolist()
        return low, high, float(through[-1])

    def oddities(self, batch: Batch) -> Iterator[Oddities]:
        feature, field, rows = self.feature, self.field, float(self.sizes[0])
        if isinstance(feature, TextFeature):
            texts, column = feature.source.read(batch), [feature.column]
            if not feature.source.optional:
                missing = len(texts) - int(texts.present().sum())
                yield missing_cells(field, missing, len(texts), rows - feature.documents[0], rows)
            words = Rows(*feature.kernel.encode(texts, words_only=True)[0])
            lengths, unknown = words.lengths(), words._replace(values=words.ids == 0).masses()
            found, among = (unknown / np.maximum(lengths, 1)).sum(), int(np.count_nonzero(lengths))
            usual = _share_of_new(feature.tables[0])
            yield Oddities(column, "of its words were never seen", found, among, usual)
        elif isinstance(feature, CategoricalFeature) and not field.view:
            unseen = int(np.count_nonzero(feature.ids(batch) == 0))
            what = "of its cells are unlike any that were learned"
            yield Oddities(field.columns, what, unseen, batch.rows, _share_of_new(feature.table))
        elif self._range and isinstance(feature, HistogramFeature):
            (low, high, present), numbers = self._range, feature.values(batch)
            missing, outside = int(np.isnan(numbers).sum()), int(((numbers < low) | (numbers > high)).sum())
            yield missing_cells(field, missing, batch.rows, rows - present, rows)
            what = f"of its values lie outside the usual {low:.4g} to {high:.4g}"
            yield Oddities(field.columns, what, outside, batch.rows - missing, 2 * _TAIL)


def _share_of_new(table: Table) -> float:
    """The share of features that may be new. Each was new once, and new ones only get rarer."""
    return min(table.n_features / max(float(table.class_totals()[0]), 1e-300), 1)
