"""The event models that turn counts of words, or of a matrix's columns, into scores.

A class's score is the sum of the present features' weights (see kernels/text/formulas.h), plus one
constant for each known feature and one for the row. Bernoulli's absent features are in the last.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from ..kernels import Array, Formula, Rows, Term
from ..kernels._core import Table
from . import tables
from .base import LOG_TINY, floored_log
from .evidence import most_telling
from .held_out import Classes, HeldOut, Parts, remainder

Event: TypeAlias = Literal["multinomial", "bernoulli", "complement"]
EVENTS: tuple[str, ...] = get_args(Event)

# A tuned score is divided by (features in the row + 1) ** DAMPING: evidence is far from independent.
DAMPING = 0.5
# A sharp multinomial blended with a smooth complement beats either, whatever their smoothing.
_TUNED_ALPHA = {"multinomial": 0.1, "bernoulli": 0.1, "complement": 1.0, "strong": 4.0}


@dataclass(frozen=True)
class EventModel:
    event: str  # One of EVENTS, or "strong": the cube of how far a feature alone would favour a class.
    alpha: float

    @classmethod
    def of(cls, event: str, alpha: float | None, tuned: bool, unit: float = 1) -> EventModel:
        if alpha is None or event == "strong":
            alpha = _TUNED_ALPHA[event] * unit if tuned else 1.0
        return cls(event, alpha)

    def _log_denominator(self, totals: Array, n_features: Any, documents: Array) -> Array:
        if self.event == "bernoulli":
            size = documents + 2 * self.alpha
        elif self.event == "complement":
            size = totals.sum(axis=-1, keepdims=True) - totals + self.alpha * n_features
        else:
            size = totals + self.alpha * n_features
        return np.log(np.where(size > 0, size, 1))

    def _log(self, counts: Any, floors: Any) -> Array:
        if self.alpha:
            return np.log(counts + self.alpha)
        return np.where(counts > 0, floored_log(counts), floors)

    def term(self, weight: float, totals: Array, n_features: int, documents: Array, shares: Array) -> Term:
        per_class = {"bernoulli": documents, "strong": shares}.get(self.event)
        floors = None if self.alpha else LOG_TINY + self._log_denominator(totals, n_features, documents)
        return Term(Formula[self.event.upper()], weight, self.alpha, per_class, floors)

    def constants(self, term: Term, totals: Array, n_features: Any, documents: Array) -> tuple[Any, Any]:
        """Per class (and per row, if the arguments are): each known feature's, and the row's.

        Bernoulli's row constant is as if every count were zero; `absent` corrects it.
        """
        if self.event == "strong":
            return 0.0, 0.0
        log_denominator = self._log_denominator(totals, n_features, documents)
        if self.event == "complement":
            return log_denominator, 0.0
        if self.event == "multinomial":
            return self._log(0.0, term.floors) - log_denominator, 0.0
        lacking = self._log(documents, term.floors)
        return self._log(0.0, term.floors) - lacking, n_features * (lacking - log_denominator)

    def absent(self, term: Term, counts: Array, documents: Any, classes: Any) -> Array:
        """How much each count changes ln P(its feature is absent)."""
        floors = None if term.floors is None else term.floors[classes]
        return self._log(remainder(documents, counts), floors) - self._log(documents, floors)

    def probability(self, count: float, total: float, n_features: int, documents: float) -> float:
        size = documents + 2 * self.alpha if self.event == "bernoulli" else total + self.alpha * n_features
        return float((count + self.alpha) / size) if size else 0.0


def models_for(
    event: str | None, alpha: float | None, tuned: bool, unit: float, strong: bool = False
) -> list[EventModel]:
    blend = ["multinomial", "complement", "strong"][: 2 + strong] if tuned else ["multinomial"]
    return [EventModel.of(name, alpha, tuned, unit) for name in ([event] if event else blend)]


def models_to_compare(alpha: float | None, unit: float, binary: bool) -> list[EventModel]:
    """For the summary. Bernoulli can read only counts of presence."""
    return [EventModel.of(event, alpha, True, unit) for event in EVENTS if binary or event != "bernoulli"]


@dataclass(frozen=True)
class Bag:
    """Tables whose features are the outcomes of one distribution per class."""

    tables: Sequence[Table]
    documents: Array  # Per class, the rows that had a value.
    width: int | None = None  # How many features there are, if not just those seen.
    repeats: bool = False  # Whether a row may list a feature more than once.

    @property
    def totals(self) -> Array:
        return np.add.reduce([table.class_totals() for table in self.tables])

    @property
    def n_features(self) -> int:
        return self.width or sum(table.n_features for table in self.tables)

    def weigh(self, models: Sequence[EventModel], weights: Array, shares: Array) -> Array:
        """Set the tables' weights, and return the constants: each known feature's, then the row's."""
        totals, n_features, documents = self.totals, self.n_features, self.documents
        constants = np.zeros((2, len(totals)))
        terms = []
        for model, weight in zip(models, weights.tolist(), strict=True):
            if not weight:
                continue
            terms.append(term := model.term(weight, totals, n_features, documents, shares))
            per_feature, per_row = model.constants(term, totals, n_features, documents)
            for table in self.tables if model.event == "bernoulli" else ():
                _, classes, counts = table.cells(table.live())
                per_row = per_row + np.bincount(
                    classes, model.absent(term, counts, documents[classes], classes), len(totals)
                )
            constants[0] += weight * per_feature
            constants[1] += weight * per_row
        for table in self.tables:
            table.weigh(terms)
        return constants

    def leave_out(
        self, blended: list[EventModel], compared: list[EventModel], rows: Rows, present: Array, held: HeldOut
    ) -> Parts:
        """The `blended` models' damped scores, with the `compared` ones' as they would be alone."""
        (table,), models, damping = self.tables, list(dict.fromkeys(blended + compared)), damped(rows)
        rows = rows.without_repeats() if self.repeats else rows
        terms = [m.term(1, self.totals, self.n_features, self.documents, held.classes.shares) for m in models]
        scores, known, gone = table.leave_out(rows, held.codes, held.copies, terms)
        totals, n_features = held.remaining(self.totals, rows.masses()), (self.n_features - gone)[:, None]
        for model, term, out in zip(models, terms, scores, strict=True):
            documents = (
                held.remaining(self.documents, present) if model.event == "bernoulli" else self.documents
            )
            per_feature, per_row = model.constants(term, totals, n_features, documents)
            out += known[:, None] * per_feature
            if model.event == "bernoulli":
                out += (per_row + self._absent_without(model, term, documents, held)) * present[:, None]
        alone = {model.event: scores[models.index(model)] for model in compared}
        return Parts(scores[: len(blended)] * damping[:, None], known > 0, {"unit": held.unit}, alone)

    def _absent_without(self, model: EventModel, term: Term, documents: Array, held: HeldOut) -> Array:
        _, classes, counts = self.tables[0].cells(self.tables[0].live())
        whole = np.bincount(
            classes, model.absent(term, counts, self.documents[classes], classes), len(self.documents)
        )
        sums = np.tile(whole, (len(documents), 1))
        by_class = np.split(
            counts[np.argsort(classes, kind="stable")], np.cumsum(np.bincount(classes, None, len(whole)))
        )
        for label in np.unique(held.codes):
            # A class's sum depends on the row only through the class's size without it.
            values, times = np.unique(by_class[label], return_counts=True)
            mine = held.codes == label
            sizes, which = np.unique(documents[mine, label], return_inverse=True)
            sums[mine, label] = np.array([model.absent(term, values, size, label) @ times for size in sizes])[
                which
            ]
        return sums

    def top(
        self, table: Table, model: EventModel, label: int, n: int, classes: Classes
    ) -> Iterator[tuple[int, float, float, float, float]]:
        """Each telling feature's id, then the numbers of a `TopFeature`."""
        ids, own, rest = tables.split(table, label)
        totals, documents, n_features = self.totals, self.documents, self.n_features
        sizes = documents if model.event == "bernoulli" else totals
        others = totals.sum() - totals[label], n_features, documents.sum() - documents[label]
        for at, strength in most_telling(own, rest, sizes[label], sizes.sum() - sizes[label], classes, n):
            probability = model.probability(own[at], totals[label], n_features, documents[label])
            yield int(ids[at]), float(own[at]), probability, model.probability(rest[at], *others), strength


def damped(rows: Rows) -> Array:
    return (np.diff(rows.starts) + 1.0) ** -DAMPING
