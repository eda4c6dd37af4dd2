"""The event models that turn counts of words, or of a matrix's columns, into scores.

A class's score is the sum of the present features' weights (see kernels/text/formulas.h), plus one
constant for each known feature and one for the row. Bernoulli's absent features are in the last.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from ...kernels import Array, Formula, Gate, Rows, Term
from ...kernels._core import Table, Weights
from ..base import LOG_TINY, floored_log
from ..evidence import most_telling
from ..held_out import Classes, HeldOut, remainder
from . import top_up
from .tables import ByClass
from .top_up import TopUp

Event: TypeAlias = Literal["multinomial", "bernoulli", "complement"]
EVENTS: tuple[str, ...] = get_args(Event)

# A tuned score is divided by (features in the row + 1) ** DAMPING: evidence is far from independent.
DAMPING = 0.5
# A sharp multinomial blended with a smooth complement beats either, whatever their smoothing.
_TUNED_ALPHA = {"multinomial": 0.1, "bernoulli": 0.1, "complement": 1.0, "strong": 4.0}
# The summary compares the event models on this many rows, which tells a gap of two points from chance.
COMPARED_ROWS = 1000


@dataclass(frozen=True)
class EventModel:
    """One formula with its pseudocount."""

    event: str  # One of EVENTS, or "strong": the cube of how far a feature alone would favour a class.
    alpha: float

    @classmethod
    def of(cls, event: str, alpha: float | None, tuned: bool, unit: float = 1) -> EventModel:
        """With the user's `alpha` or the usual one. `unit` is the weight of one observation."""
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
        """For the kernel. Without a pseudocount, its floors make a zero count the smallest probability."""
        per_class = {"bernoulli": documents, "strong": shares}.get(self.event)
        floors = None if self.alpha else LOG_TINY + self._log_denominator(totals, n_features, documents)
        return Term(Formula[self.event.upper()], weight, self.alpha, per_class, floors)

    def constants(self, term: Term, totals: Array, n_features: Any, documents: Array) -> tuple[Any, Any]:
        """What each known feature adds to each class's score beside its weight, and what the row adds.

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

    def absent(self, term: Term, counts: Array, documents: Array, classes: Any) -> Array:
        """How much each count, which is of one of `classes`, changes ln P(its feature is absent)."""
        floors, rows = None if term.floors is None else term.floors[classes], documents[classes]
        return self._log(remainder(rows, counts), floors) - self._log(rows, floors)

    def probability(self, count: float, total: float, n_features: int, documents: float) -> float:
        size = documents + 2 * self.alpha if self.event == "bernoulli" else total + self.alpha * n_features
        return float((count + self.alpha) / size) if size else 0.0


def models_for(
    event: str | None, alpha: float | None, tuned: bool, unit: float, strong: bool = False
) -> list[EventModel]:
    """The models whose scores are a table's parts."""
    blend = ["multinomial", "complement", "strong"][: 2 + strong] if tuned else ["multinomial"]
    return [EventModel.of(name, alpha, tuned, unit) for name in ([event] if event else blend)]


def top_up_for(
    event: str | None, alpha: float | None, chosen: Mapping[str, float], unit: float, classes: Classes
) -> TopUp | None:
    """For a tuned model. Bernoulli also scores absent features, and has no top-up."""
    alphas = [EventModel.of(name, alpha, True, unit).alpha for name in top_up.EVENTS]
    return None if event == "bernoulli" else TopUp.of(classes, chosen, alphas, unit)


def by_event(models: Sequence[EventModel], weights: Array) -> list[float]:
    """The weight of each of the events that are topped up."""
    given = {model.event: weight for model, weight in zip(models, weights.tolist(), strict=True)}
    return [given.get(event, 0.0) for event in top_up.EVENTS]


def visiting_order(held: HeldOut) -> Array:
    """Rows that take out the same counts are scored together, so they should be neighbours."""
    return np.lexsort((held.copies, held.codes))


@dataclass(frozen=True)
class Bag:
    """Tables whose features are the outcomes of one distribution per class."""

    tables: Sequence[Table]
    documents: Array  # Per class, the rows that had a value.
    width: int | None = None  # How many features there are, if not just those seen.
    repeats: bool = False  # Whether a row may list a feature more than once.
    gate: Gate | None = None
    top_up: TopUp | None = None

    @property
    def totals(self) -> Array:
        return np.add.reduce([table.class_totals() for table in self.tables])

    @property
    def n_features(self) -> int:
        return self.width or sum(table.n_features for table in self.tables)

    def weigh(
        self, models: Sequence[EventModel], weights: Array, shares: Array
    ) -> tuple[list[Weights], Array]:
        """Each table's weights; and the constants: each known feature's, then the row's."""
        totals, n_features, documents = self.totals, self.n_features, self.documents
        constants = np.zeros((2, len(totals)))
        terms = []
        for model, weight in zip(models, weights.tolist(), strict=True):
            if not weight:
                continue
            terms.append(term := model.term(weight, totals, n_features, documents, shares))
            per_feature, per_row = model.constants(term, totals, n_features, documents)
            if model.event == "bernoulli":
                per_row = per_row + self._all_absent(model, term)
            constants[0] += weight * per_feature
            constants[1] += weight * per_row
        if small := self.top_up:
            own = small.constants(totals[small.small], totals.sum(), n_features, small.f, small.r)
            multinomial, complement, _ = by_event(models, weights)
            constants[0, small.small] = multinomial * own[0] + complement * own[1]
        return [table.weigh(terms, self.gate) for table in self.tables], constants

    def leave_out(
        self,
        models: Sequence[EventModel],
        rows: Rows,
        present: Array,
        held: HeldOut,
        order: Array,
        out: Array,
        damping: float = DAMPING,
    ) -> tuple[Array, Array]:
        """Put the scores of the rows in `order` into `out` (models x rows x classes).

        `present` tells the rows that have a value. Returns for each row whether the other rows know any of
        it, and what its scores were multiplied by.
        """
        (table,), lengths = self.tables, rows.lengths()
        totals, n_features = self.totals, self.n_features
        terms = [model.term(1, totals, n_features, self.documents, held.classes.shares) for model in models]
        distinct = rows.without_repeats() if self.repeats else rows
        known, gone, scales = table.leave_out(
            distinct, lengths, held.codes, held.copies, order, terms, self.gate, damping, out
        )
        for model, term, scores in zip(models, terms, out, strict=True):
            if model.event == "bernoulli":
                # The kernel leaves Bernoulli's constants to us, since they depend on the whole table.
                visited = replace(held, codes=held.codes[order], copies=held.copies[order])
                documents = visited.remaining(self.documents, present[order])
                per_feature, per_row = model.constants(
                    term, totals, n_features - gone[order, None], documents
                )
                per_row += self._all_absent_without(model, term, documents, visited.codes)
                constants = known[order, None] * per_feature + present[order, None] * per_row
                scores[order] += scales[order, None] * constants
        if small := self.top_up:
            topped_up = small.left_out(table, distinct, held, order, terms, self.gate, gone[order])
            for model, scores in zip(models, out, strict=True):
                own = topped_up[top_up.EVENTS.index(model.event)]
                scores[order[:, None], small.small] = scales[order, None] * own
        return known > 0, scales

    def compare(
        self, alpha: float | None, binary: bool, rows: Rows, present: Array, held: HeldOut
    ) -> dict[str, Array]:
        """For the summary, the first rows' left-out scores under each event model as it would be alone."""
        # Bernoulli can read only counts of presence.
        events = [event for event in EVENTS if binary or event != "bernoulli"]
        models = [EventModel.of(event, alpha, True, held.unit) for event in events]
        first = replace(held, codes=held.codes[:COMPARED_ROWS], copies=held.copies[:COMPARED_ROWS])
        out = np.empty((len(models), len(first.codes), len(self.documents)))
        replace(self, gate=None, top_up=None).leave_out(
            models, rows.first(COMPARED_ROWS), present, first, visiting_order(first), out, damping=0
        )
        return dict(zip(events, out, strict=True))

    def _all_absent(self, model: EventModel, term: Term) -> Array:
        """Per class, what the counts add to Bernoulli's score of a row that has no feature."""
        sums = np.zeros(len(self.documents))
        for table in self.tables:
            _, classes, counts = table.cells(table.live())
            sums += np.bincount(classes, model.absent(term, counts, self.documents, classes), len(sums))
        return sums

    def _all_absent_without(self, model: EventModel, term: Term, documents: Array, codes: Array) -> Array:
        """The same for each row, given the classes' `documents` without it."""
        (table,), n_classes = self.tables, len(self.documents)
        _, classes, counts = table.cells(table.live())
        times: Array = np.ones(len(counts))
        if (counts == np.floor(counts)).all() and counts.max(initial=0) * n_classes < len(counts) + 2**16:
            # Whole counts take few values, so each is worked out once.
            (cells,) = (times := np.bincount(counts.astype(np.int64) * n_classes + classes)).nonzero()
            (counts, classes), times = np.divmod(cells, n_classes), times[cells]

        def by_class(sizes: Array) -> Array:
            return np.bincount(classes, times * model.absent(term, counts, sizes, classes), n_classes)

        # Only a row's own class differs, and only in its size. Each round settles one size of every class.
        sums, waiting = np.tile(by_class(self.documents), (len(codes), 1)), np.arange(len(codes))
        while len(waiting):
            own, sizes = codes[waiting], self.documents.copy()
            sizes[own] = documents[waiting, own]
            settled = sizes[own] == documents[waiting, own]
            sums[waiting[settled], own[settled]] = by_class(sizes)[own[settled]]
            waiting = waiting[~settled]
        return sums

    def top(
        self, cells: ByClass, model: EventModel, label: int, n: int, classes: Classes
    ) -> Iterator[tuple[int, float, float, float, float]]:
        """Each telling feature's id in the table of `cells`, then the numbers of a `TopFeature`."""
        ids, own, rest = cells.split(label)
        totals, documents, n_features = self.totals, self.documents, self.n_features
        sizes = documents if model.event == "bernoulli" else totals
        others = totals.sum() - totals[label], n_features, documents.sum() - documents[label]
        for at, strength in most_telling(own, rest, sizes[label], sizes.sum() - sizes[label], classes, n):
            probability = model.probability(own[at], totals[label], n_features, documents[label])
            yield int(ids[at]), float(own[at]), probability, model.probability(rest[at], *others), strength


def damped(lengths: Any) -> Any:
    """What a tuned score is multiplied by, for rows with this many features."""
    return (lengths + 1.0) ** -DAMPING
