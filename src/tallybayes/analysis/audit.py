"""Finding the training labels that are most likely to be wrong."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.labels import Label, Labelled, positions
from ..engine.predictor import Predictor
from ..kernels import Array, _arrays
from .results import Record, Results
from .scoring import ScoredRows
from .views import markup, plain


@dataclass(frozen=True)
class Doubt(Record):
    """A learned row that the model would give another label, had it not learned that row."""

    row: int  # From 0, among the rows given.
    label: Label
    suggestion: Label
    confidence: float  # The probability of the suggestion.
    label_probability: float  # The probability of the row's own label.


class Doubts(Results[Doubt]):
    """A list of doubts, from the least likely label on. It prints as a table, and shows in a notebook."""

    def __repr__(self) -> str:
        return plain.doubts_repr(self)

    def _repr_html_(self) -> str:
        return markup.doubts_html(self)


def audit(predictor: Predictor, batches: Iterable[Labelled], n_jobs: int | None) -> Doubts:
    """The learned rows whose label is not the likeliest once they are left out."""
    predictor.state.require_one_label("audit labels", "Its report lists the mistakes that it is surest of.")
    tally, classes = predictor.tally, predictor.tally.classes
    candidates: list[tuple[Doubt, int, bool]] = []
    rows_by_class, start = np.zeros(len(classes), int), 0
    for rows, probabilities in ScoredRows(predictor, batches, n_jobs, learned=True):
        _arrays.normalise(probabilities, False)
        given, suggested = positions(rows.labels, classes)[rows.codes], probabilities.argmax(axis=1)
        own, best = probabilities[np.arange(rows.rows), given], probabilities.max(axis=1)
        is_known = given >= 0
        rows_by_class += np.bincount(given[is_known], minlength=len(classes))
        counts = 1 if rows.weights is None else rows.weights / tally.scale.unit
        is_outweighed = tally.class_weights[given] > (1 + 1e-9) * counts
        for at in np.flatnonzero((own < best) & is_known).tolist():
            doubt = Doubt(
                start + at, classes[given[at]], classes[suggested[at]], float(best[at]), float(own[at])
            )
            candidates.append((doubt, given[at], is_outweighed[at]))
        start += rows.rows
    # Without its only row a class does not exist, which says nothing about that row's label. The class has
    # others if they were given too, or if it weighs more than the row. After a decay it may weigh less.
    doubts = [doubt for doubt, code, is_outweighed in candidates if rows_by_class[code] > 1 or is_outweighed]
    # If labels go wrong at random, the odds that one has done so are inverse to its own probability. A row
    # that fits two other classes equally has a weak suggestion, and is no less in doubt for that.
    return Doubts(sorted(doubts, key=lambda doubt: doubt.label_probability))


def renumbered(doubts: Iterable[Doubt], skipped: Sequence[int] | Array) -> Doubts:
    """With the rows at the `skipped` positions counted too. Those had no label or no weight."""
    audited_before = np.asarray(skipped) - np.arange(len(skipped))
    return Doubts(
        replace(doubt, row=doubt.row + int(np.searchsorted(audited_before, doubt.row, "right")))
        for doubt in doubts
    )
