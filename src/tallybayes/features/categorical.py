"""Names, codes and booleans."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..data.batch import DATE_PARTS, Batch
from ..data.columns import strings
from ..kernels import Array, Formula, Rows, Term
from ..kernels._core import Table
from ..lazy import cached_property
from .base import Arrays, Feature, FieldSettings, Step
from .evidence import Reasons, TopFeature, most_telling
from .held_out import Classes, HeldOut, Parts, remainder
from .kind import ColumnFacts, Field, Kind
from .oddities import Oddities
from .operations import Categories, Lookup, Operations, Scores
from .scorer import Scorer
from .shared import shares, tables
from .shared.cell_tables import distinct
from .shared.events import EventModel
from .shared.flags import FLAGS, with_flags_alike, with_twin_flags
from .shared.trust import GAP_OR_NOT, enough_rows, is_always_trusted, trust

_MISSING = strings([None])
_MOST_WITH_FLAGS = 3  # A column of flags has at most two values and a gap.
_MOST_OFFERED = 50  # By `usual`.


@dataclass(frozen=True, kw_only=True, repr=False)
class Categorical(Kind):
    """One of a set of values, which may number millions.

    alpha: the pseudocount.
    exact: letter case and outer spaces matter.

    Strings and booleans get this kind by themselves. Name it for numbers that are codes:

    >>> import tallybayes as tb
    >>> model = tb.NaiveBayes({"shop": tb.Categorical()}, tune=False)
    >>> model = model.fit({"shop": [17, 17, 18, 18, 19]}, ["food", "food", "fuel", "fuel", "food"])
    >>> model.predict({"shop": [18, 19]}).tolist()
    ['fuel', 'food']
    """

    alpha: float | None = None
    exact: bool | None = None

    cells: ClassVar = "string"
    views: ClassVar = tuple(DATE_PARTS)
    tabular: ClassVar = "category"
    part_per_column: ClassVar = True

    def __post_init__(self) -> None:
        self._number("alpha")
        self._flags("exact")

    @property
    def case_matters(self) -> bool:
        return bool(self.exact)

    @classmethod
    def claim(cls, column: ColumnFacts) -> int:
        if column.holds_numbers and column.values is not None and column.values.dtype.kind == "b":
            return 3
        return 1 if column.holds_strings else 0

    def resolved(self, tuned: bool) -> Self:
        return replace(self, exact=bool(self.exact))

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return CategoricalFeature(field, tuned, n_classes)


def calendar_fields(column: str) -> list[Field]:
    """A date's weekday, month and hour."""
    return [Field(Categorical(exact=False), (column,), view=part) for part in DATE_PARTS]


def missing_cells(field: Field, missing: int, rows: int, learned_missing: float, learned: float) -> Oddities:
    """For `missing` gaps in so many rows, given how many of the rows learned had a gap."""
    usual = (learned_missing + 1) / (learned + 1)
    return Oddities(field.columns, "of its cells are missing", missing, rows, usual)


class CategoricalFeature(Feature):
    """Missing cells are counted as the empty string. Only a tuned model reads that count."""

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        assert isinstance(field.kind, Categorical)
        self.kind, self.table = field.kind, Table(n_classes)

    def ids(self, batch: Batch, grow: bool = False) -> Array:
        values = batch.strings(self.field.column(), self.field.view)
        ids = self.table.find_categories(values, exact := bool(self.kind.exact), grow)
        if self.size > _MOST_WITH_FLAGS or ids.all():
            return ids
        return with_flags_alike(ids, values.hashes(exact), self.table.find_categories(FLAGS, True), unknown=0)

    def name(self, value: str | None) -> str:
        return f"{self.field.title()} = {value.strip()}" if value else f"{self.field.title()} is missing"

    def gap_id(self) -> int:
        """0 if no cell was missing."""
        return int(self.table.find_categories(_MISSING, True)[0])

    def missing_counts(self) -> Array:
        return self.table.dense(self.table.find_categories(_MISSING, True))[0]

    def read(self) -> tuple[Array, int]:
        """The class totals and the number of values that the model reads."""
        if self.tuned:
            return self.table.class_totals(), self.size
        missing = self.missing_counts()
        return remainder(self.table.class_totals(), missing), self.size - int(missing.any())

    def textbook(self) -> EventModel:
        return EventModel.of("multinomial", self.kind.alpha, tuned=False)

    @property
    def size(self) -> int:
        return self.table.n_features

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        self.table.add(Rows.even(self.ids(batch, grow=True)), codes, weights)

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        which = other.table.live(min_count)
        into = self.table.adopt(other.table, which, scale > 0)
        return tables.stage(
            self.table,
            other.table,
            which,
            into,
            classes,
            scale,
            lambda id: tables.spelling(other.table, id)[0] or "(missing)",
        )

    def export(self) -> dict[str, Array]:
        return tables.export_spelled(self.table)[0]

    def restore(self, arrays: Arrays) -> None:
        tables.restore_spelled(self.table, arrays)

    def leave_out(self, held: HeldOut) -> Parts:
        ids, places = distinct(self.ids(held.batch), self.table.n_ids)
        counts = self.table.dense(ids.astype(np.uint32))
        alpha, *others = alphas = held.candidates("alpha", shares.alphas(self.kind.alpha))
        if others:
            losses = held.kernel.share_losses(counts[None], places, alphas)
            alpha = shares.choose(dict(zip(alphas, losses, strict=True)), held)
        scores, totals = held.kernel.share_scores(counts, places, alpha)
        if not is_always_trusted(totals.min(initial=np.inf)):
            scores *= trust(totals, self.rows_to_trust(ids[places], held.chosen, held.other_rows))[:, None]
        return Parts(scores[None], totals > 0, {"alpha": alpha}, constant=np.array([self.size < 2]))

    def rows_to_trust(self, ids: Array, chosen: Mapping[str, float], rows: Any) -> Array:
        """How many rows each of these values needs to be trusted."""
        is_gap = ids == self.gap_id()
        return np.where(is_gap, enough_rows(chosen, rows, GAP_OR_NOT), enough_rows(chosen, rows, self.size))

    def described(self, skipped: int = 0) -> tuple[Categories, Array]:
        """What `ids` does, for an export: the cells, and each one's id. A `skipped` id counts as unknown."""
        ids, exact = tables.export_spelled(self.table)[1], bool(self.kind.exact)
        ids = ids[ids != skipped]
        known = strings(tables.spellings(self.table, ids)).hashes(exact), np.arange(len(ids))
        if self.size <= _MOST_WITH_FLAGS:
            known = with_twin_flags(*known)
        cells = Categories(self.field.column(), self.field.view, exact, *known, len(ids) + 1)
        return cells, np.append(ids, np.uint32(0))

    def categories(self) -> list[str] | None:
        return None if self.field.view else tables.spellings(self.table, self.table.live())

    def prepared(self, settings: FieldSettings, classes: Classes) -> CategoricalScorer:
        return CategoricalScorer(self, settings, classes)


class CategoricalScorer(Scorer[CategoricalFeature]):
    def __init__(self, feature: CategoricalFeature, settings: FieldSettings, classes: Classes) -> None:
        super().__init__(feature)
        self.table = feature.table
        self.weight = float(settings.weights[0])
        # The id that scores as unknown: the textbook skips a missing cell.
        self.skipped = 0 if self.tuned else feature.gap_id()
        if self.tuned:
            alpha = settings.chosen.get("alpha", self.feature.textbook().alpha)
            term = Term(Formula.SHARE, self.weight, 0, shares.pseudocounts(alpha, classes.frequencies))
            self.constant = np.zeros(self.n_classes)
            self.trust = self._trust_by_id(settings.chosen, classes.weights.sum()) if self.weight else None
        else:
            model, (totals, n_values) = self.feature.textbook(), self.feature.read()
            term = model.term(1, totals, n_values, totals, classes.shares)
            self.constant = model.constants(term, totals, n_values, totals)[0]
            self.trust = None
        self.weights = self.table.weigh([term])

    def _trust_by_id(self, chosen: Mapping[str, float], rows: float) -> Array | None:
        """None if every value is trusted."""
        # No value needs more rows than a gap does.
        if len(self.table.live(enough_rows(chosen, rows, GAP_OR_NOT))) == self.feature.size:
            return None
        ids = np.arange(self.table.n_ids, dtype=np.uint32)
        return trust(tables.totals(self.table, ids), self.feature.rows_to_trust(ids, chosen, rows))

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        if not self.weight:
            return
        ids = self.feature.ids(batch)
        if self.skipped:
            ids[ids == self.skipped] = 0
        known = self.weights.score(Rows.even(ids, 1, None if self.trust is None else self.trust[ids]), out)
        informed |= known > 0
        if not self.tuned:
            out += known[:, None] * self.constant

    def operations(self) -> Operations:
        if not self.weight:
            return
        cells, ids = self.feature.described(self.skipped)

        def rows(ids: Array) -> Array:
            trusted = 1 if self.trust is None else self.trust[ids, None]
            return np.c_[self.weights.dense(ids) * trusted, (ids > 0) * (not self.tuned)]

        yield Lookup((cells,), Scores.of(ids, rows, self.constant[None]), ids > 0)

    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        name = self.feature.name(batch.strings(self.field.column(), self.field.view)[0])
        self._explain_whole(self.field.column(), name, batch, contrast, reasons)

    def oddities(self, batch: Batch) -> Iterator[Oddities]:
        if self.field.view:
            return
        gap, rows = self.feature.gap_id(), sum(self.table.class_totals().tolist())
        gaps, ids = sum(self.feature.missing_counts().tolist()) if gap else 0.0, self.feature.ids(batch)
        unknown = batch.rows - np.count_nonzero(ids)
        if gap:
            missing, unseen = np.count_nonzero(ids == gap), unknown
        else:  # With no gap among the rows learned, a gap is unknown too.
            exact = self.feature.kind.case_matters
            missing = unknown and batch.rows - np.count_nonzero(batch.hashes(self.field.column(), "", exact))
            unseen = unknown - missing
        yield missing_cells(self.field, int(missing), batch.rows, gaps, rows)
        # Each value was unseen once, and new ones only grow rarer.
        usual = min(self.feature.size / max(rows - gaps, 1), 1)
        among = batch.rows - int(missing)
        yield Oddities(self.field.columns, "of its values were never seen", int(unseen), among, usual)

    def usual(self) -> dict[str, list[str] | tuple[float, float]]:
        if self.field.view:
            return {}
        ids = self.table.live()
        commonest = ids[np.argsort(-tables.totals(self.table, ids), kind="stable")[: _MOST_OFFERED + 1]]
        values = [value for id in commonest if (value := tables.spelling(self.table, id)[0])]
        return {self.field.column(): values[:_MOST_OFFERED]}

    @cached_property
    def _listing(self) -> tuple[tables.ByClass, Array, float, int]:
        """What `top` needs for every class: the counts, the class totals, their sum and the values."""
        totals, n_values = self.feature.read()
        return tables.ByClass(self.table), totals, totals.sum(), n_values

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        (by_class, totals, total, n_values), model = self._listing, self.feature.textbook()
        ids, own, rest = by_class.split(label)
        own, sizes = own * (ids != self.skipped), (totals[label], total - totals[label])
        for at, strength in most_telling(own, rest, *sizes, classes, n):
            name = self.feature.name(tables.spelling(self.table, ids[at])[0])
            here, elsewhere = (
                model.probability(c[at], size, n_values, 0)
                for c, size in zip((own, rest), sizes, strict=True)
            )
            yield TopFeature(self.field.column(), name, float(own[at]), here, elsewhere, strength)
