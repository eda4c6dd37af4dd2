"""What the left-out rows say of the tuned model: how good it is, and which columns it leans on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...features.kind import Field
from ...kernels import Array
from ..ranking import Ranking, Tallied, rejoined
from .trial import FieldScores, Scores, Trial

_IMPORTANCE_SCORES = 4000  # Rows x classes for each part. Importance is read to a percent or so.


def is_right(probabilities: Array, codes: Array) -> tuple[Array, Array]:
    """Each row's confidence, and whether its answer is right. `probabilities` are classes x rows."""
    confidence = probabilities.max(axis=0)
    right = probabilities[codes, np.arange(len(codes))] == confidence
    # Of classes that tie, the first is the answer. Only then is the slower argmax needed.
    if np.count_nonzero(probabilities == confidence) > len(codes):
        right = probabilities.argmax(axis=0) == codes
    return confidence, right


def accuracy_alone(scores: Array, trial: Trial) -> float:
    """Of one part's scores (the first rows x classes) with the training frequencies."""
    held, rows = trial.held, slice(len(scores))
    right = (scores + np.log(held.classes.frequencies)).argmax(axis=1) == held.codes[rows]
    return float(held.weights[rows] @ right / max(held.weights[rows].sum(), 1e-300))


def estimate(
    trial: Trial, fields: Sequence[FieldScores], probabilities: Array, right: Array, by_confidence: bool
) -> dict[str, Any]:
    """`right` is 1 or 0 for each row, or its confidence."""
    held, sample = trial.held, trial.sample
    codes, shares = held.codes, held.weights / held.weights.sum()
    class_shares = np.bincount(codes, shares, len(probabilities))
    present = class_shares > 0
    recalls = np.bincount(codes, shares * right, len(probabilities))[present] / class_shares[present]
    truth = probabilities[codes, np.arange(len(codes))]
    # Later rows may have other frequencies than the training rows. Guessing must be judged on the same rows.
    frequencies = class_shares if trial.split.periods else held.classes.frequencies
    figures = {
        "accuracy": min(float(shares @ right), 1.0),
        "balanced_accuracy": min(float(recalls.mean()), 1.0),
        "log_loss": float(shares @ -np.log(truth.clip(1e-15, 1))) + 0.0,
        "baseline": float(frequencies[held.classes.weights.argmax()]),
        "by_confidence": by_confidence,
        **trial.split.description,
        "alone": _event_models_alone(fields, trial),
        "sampled": len(codes),
        "duplicates": round(sample.repeated * sample.copies[: sample.size].sum() * sample.sparseness),
        "duplicates_exact": sample.is_complete,
    }
    if len(probabilities) == 2 and present.all():
        rarer = int(held.classes.weights[1] <= held.classes.weights[0])
        # Unlike a probability, log-odds do not round to 1.
        risk, by_risk = np.log(probabilities[rarer] / probabilities[1 - rarer]), Tallied()
        by_risk.add(risk, codes == rarer, held.weights)
        ranking = Ranking(rejoined(by_risk.table()))
        figures["auc"], figures["average_precision"] = ranking.auc(), ranking.average_precision()
    return figures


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
            movement = float(block.sum(axis=0).std(axis=0) @ shares)
            for column, share in zip(field.columns, credit.tolist(), strict=True):
                moved[column] += share * movement
            continue
        for at, term in enumerate(terms):
            column = field.column(at)
            by_column[column] = by_column[column] + term if column in by_column else term
    if by_column:
        movements = np.stack(list(by_column.values())).std(axis=1) @ shares
        for column, movement in zip(by_column, movements.tolist(), strict=True):
            moved[column] += movement
    total = sum(moved.values())
    return {column: movement / total if total else 1 / len(moved) for column, movement in moved.items()}


def _n_columns(field: Field) -> int:
    return len(field.columns) or (field.width if field.kind.part_per_column else 0)
