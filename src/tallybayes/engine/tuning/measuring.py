"""What the left-out rows say of the tuned model: how good it is, and which columns it leans on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...features.kind import Field, number_text
from ...features.shared.column_values import values_of
from ...kernels import Array
from ..estimate import Estimate, Period, wilson_interval
from ..ranking import Ranking, Tallied, rejoined
from ..settings import Settings
from ..tally import Tally
from . import curves
from .trial import FieldScores, Scores, Trial

_IMPORTANCE_SCORES = 4000  # Rows x classes for each part. Importance is read to a percent or so.


@dataclass(frozen=True)
class Scored:
    """Rows with the probabilities that they got when left out."""

    probabilities: Array  # float32, classes x rows
    codes: Array
    weights: Array  # How many independent rows each is worth.
    informed: Array  # Whether each had any evidence.
    periods: Array | None = None  # If they were scored from earlier rows: each one's period and its time.
    time_view: str = ""

    @classmethod
    def of(cls, trial: Trial, probabilities: Array, informed: Array) -> Scored:
        scored = cls(probabilities, trial.held.codes, trial.held.weights, informed)
        if not (periods := trial.rounds.periods):
            return scored
        both = np.stack([periods.period_of(trial.rows), values_of(periods.column, trial.rows.batch)])
        return replace(scored, periods=both, time_view=periods.column.view)

    def only(self, rows: Array) -> Scored:
        periods = None if self.periods is None else self.periods[:, rows]
        arrays = np.ascontiguousarray(self.probabilities[:, rows]), self.codes[rows], self.weights[rows]
        return Scored(*arrays, self.informed[rows], periods, self.time_view)

    def answers(self) -> tuple[Array, Array]:
        """Each row's confidence, and whether its answer is right."""
        confidence = self.probabilities.max(axis=0)
        right = self._of_truth() == confidence
        # Of classes that tie, the first is the answer. Only then is the slower argmax needed.
        if np.count_nonzero(self.probabilities == confidence) > len(right):
            right = self.probabilities.argmax(axis=0) == self.codes
        return confidence, right

    def _of_truth(self) -> Array:
        return self.probabilities[self.codes, np.arange(len(self.codes))]

    def mean(self, values: Array) -> float:
        return float(self.weights @ values / max(self.weights.sum(), 1e-300))

    def log_loss(self) -> float:
        return self.mean(-np.log(self._of_truth().clip(1e-15, 1))) + 0.0

    def ranking(self, rarer: int) -> Ranking | None:
        """Of two classes, if both have rows."""
        if len(self.probabilities) != 2 or not np.bincount(self.codes, self.weights, 2).all():
            return None
        # Unlike a probability, log-odds do not round to 1.
        logs, by_risk = np.log(self.probabilities.clip(1e-38)), Tallied()
        by_risk.add(logs[rarer] - logs[1 - rarer], self.codes == rarer, self.weights)
        return Ranking(rejoined(by_risk.table()))


def measured(settings: Settings, tally: Tally, scored: Scored, **remarks: Any) -> Settings:
    """With the estimate and the curves that these rows give. `remarks` go into the estimate too."""
    (confidence, right), informed = scored.answers(), scored.informed
    flag_curves = curves.flag_curves(scored.probabilities, scored.codes, scored.weights)
    return replace(
        settings,
        curve=curves.confidence_curve(confidence[informed], right[informed], scored.weights[informed]),
        estimate=replace(_estimate(scored, right, tally.class_weights), **remarks),
        flag_curves={tally.classes[code]: curve for code, curve in flag_curves.items()},
    )


def _estimate(scored: Scored, right: Array, sizes: Array) -> Estimate:
    accuracy, commonest, rarer = min(scored.mean(right), 1.0), int(sizes.argmax()), int(sizes[-1] <= sizes[0])
    rows, found = (np.bincount(scored.codes, scored.weights * each) for each in (1, right))
    ranking, baseline = scored.ranking(rarer), float(sizes[commonest] / sizes.sum())
    bounds, periods = [*wilson_interval(accuracy, float(scored.weights.sum()))], []
    if scored.periods is not None:
        # Later rows may have other frequencies than the training rows. Guessing is judged on the same rows.
        baseline = scored.mean(scored.codes == commonest)
        numbers = scored.periods[0]
        periods = [_period(scored.only(numbers == n), commonest, rarer) for n in np.unique(numbers)]
        bounds += [period.accuracy for period in periods]
    return Estimate(
        accuracy,
        (min(bounds), max(bounds)),
        scored.log_loss(),
        baseline,
        sampled=len(right),
        balanced_accuracy=min(float((found[rows > 0] / rows[rows > 0]).mean()), 1.0),
        auc=ranking.auc() if ranking else None,
        average_precision=ranking.average_precision() if ranking else None,
        periods=tuple(periods),
    )


def _period(scored: Scored, commonest: int, rarer: int) -> Period:
    assert scored.periods is not None
    start, end = (number_text(time, scored.time_view) for time in np.quantile(scored.periods[1], [0, 1]))
    accuracy, baseline = min(scored.mean(scored.answers()[1]), 1.0), scored.mean(scored.codes == commonest)
    ranking = scored.ranking(rarer)
    return Period(
        start,
        end,
        len(scored.codes),
        accuracy,
        baseline,
        scored.log_loss(),
        ranking.auc() if ranking else None,
    )


def remarks(trial: Trial, fields: Sequence[FieldScores]) -> dict[str, Any]:
    """The members of an estimate that do not follow from the probabilities."""
    sample = trial.sample
    duplicates = round(sample.repeated * sample.copies[: sample.size].sum() * sample.sparseness)
    return {
        "alone": _event_models_alone(fields, trial),
        "duplicates": duplicates,
        "duplicates_exact": sample.is_complete,
    }


def accuracy_alone(scores: Array, trial: Trial) -> float:
    """Of one part's scores (the first rows x classes) with the training frequencies."""
    held, rows = trial.held, slice(len(scores))
    right = (scores + np.log(held.classes.frequencies)).argmax(axis=1) == held.codes[rows]
    return float(held.weights[rows] @ right / max(held.weights[rows].sum(), 1e-300))


def _event_models_alone(fields: Sequence[FieldScores], trial: Trial) -> dict[str, float]:
    compared = [own.alone for own in fields if own.alone]
    accuracies = {}
    for event in compared[0] if compared else ():
        if all(event in alone for alone in compared):
            rows = min(len(alone[event]) for alone in compared)
            accuracies[event] = accuracy_alone(
                np.add.reduce([alone[event][:rows] for alone in compared]), trial
            )
    return accuracies


def importance(fields: Sequence[Field], scores: Scores, weights: Array) -> dict[str, float]:
    """Each column's share of how far the scores move from row to row; empty if the parts cannot tell."""
    moved = dict.fromkeys((field.column(at) for field in fields for at in range(_n_columns(field))), 0.0)
    if any(not (field.columns or field.kind.part_per_column) for field in fields):
        return {}
    if len(moved) == 1:
        return dict.fromkeys(moved, 1.0)

    held, array = scores.trial.held, scores.array
    step = max(array[0].size // max(_IMPORTANCE_SCORES, 50 * array.shape[1]), 1)
    weighted = array[:, :, ::step] * weights[:, None, None].astype(np.float32)
    shares = (held.weights[::step] / max(held.weights[::step].sum(), 1e-300)).astype(np.float32)
    # What a part gives every row alike moves no answer.
    weighted -= (weighted @ shares)[:, :, None]

    by_column: dict[str, Array] = {}
    for field, own in zip(fields, scores.fields, strict=False):
        block = weighted[own.parts]
        if field.kind.part_per_column and len(block) == _n_columns(field):
            terms = list(block)
        elif len(field.columns) == 1:
            terms = [block.sum(axis=0)]
        else:
            credit = np.full(len(field.columns), 1 / len(field.columns)) if own.credit is None else own.credit
            movement = float(_spread(block.sum(axis=0)) @ shares)
            for column, share in zip(field.columns, credit.tolist(), strict=True):
                moved[column] += share * movement
            continue
        for at, term in enumerate(terms):
            column = field.column(at)
            by_column[column] = by_column[column] + term if column in by_column else term
    for column, term in by_column.items():
        moved[column] += float(_spread(term) @ shares)
    total = sum(moved.values())
    return {column: movement / total if total else 1 / len(moved) for column, movement in moved.items()}


def _spread(scores: Array) -> Array:
    """For each row, the standard deviation of its scores (classes x rows), whose mean is 0."""
    return np.sqrt(np.einsum("cr,cr->r", scores, scores) / len(scores))


def _n_columns(field: Field) -> int:
    return len(field.columns) or (field.width if field.kind.part_per_column else 0)
