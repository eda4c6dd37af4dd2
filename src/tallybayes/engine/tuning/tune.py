"""Settings from a sample's leave-one-out scores."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.labels import positions
from ...data.sample import Sample
from ...features.base import Feature, FieldSettings
from ...features.held_out import Classes, HeldOut, Parts, remainder
from ...kernels import Array
from ...threads import each
from ..settings import Settings
from ..tally import Tally
from .blend import Problem, softmax

_MOST_SCORES = 1 << 25  # parts x rows x classes
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Tuning:
    settings: Settings
    held: HeldOut
    probabilities: Array  # classes x rows, each row left out
    strengths: list[float]  # For each field, how far it moves the scores.
    constant: list[str]
    revealing: list[str]  # Columns that give the label away.


def tune(tally: Tally, sample: Sample, *, learned: bool = True, threads: int = 1) -> Tuning:
    """`learned` says whether the sample's rows are in the tally."""
    starts = [feature.initial_weights() for feature in tally.features]
    held = _hold_out(tally, sample, sum(map(len, starts)), learned, threads)
    bounds = np.cumsum([0, *map(len, starts)])
    scores = np.empty((bounds[-1], len(tally.classes), held.batch.rows))

    def leave_out(at: int) -> Parts:
        parts, block = tally.features[at].leave_out(held), scores[bounds[at] : bounds[at + 1]]
        block[:] = parts.scores.transpose(0, 2, 1)
        block -= block.mean(axis=1, keepdims=True)
        return replace(parts, scores=block)

    parts = each(leave_out, range(len(starts)), threads)
    silent = [
        _silent(feature, part, sample.identifiers)
        for feature, part in zip(tally.features, parts, strict=True)
    ]
    informed = np.any([part.informed & ~off.all() for part, off in zip(parts, silent, strict=True)], axis=0)
    # A class that is absent once its row is left out, or from the sample, cannot be learned about.
    usable = remainder(tally.class_weights[held.codes], held.copies) > 0
    fitted = np.bincount(held.codes, usable & informed, len(tally.classes)) > 0
    log_frequencies = np.log(held.classes.frequencies)
    problem = Problem(
        scores, np.where(fitted, log_frequencies, -1e6), held.codes, held.weights * (usable & informed)
    )
    weights, biases = problem.solve(np.concatenate(starts), np.concatenate(silent))
    biases *= fitted

    logits = replace(problem, base=log_frequencies).logits(weights, biases)
    logits[:, ~informed] = log_frequencies[:, None]
    probabilities, _ = softmax(logits)
    right, confidence = probabilities.argmax(axis=0) == held.codes, probabilities.max(axis=0)
    # Even tiny weights can tip many answers their own sample's way, if there are enough of them.
    if len(weights) > max(len(right) / 10, 20) and held.weights @ confidence < held.weights @ right:
        right = confidence
    estimate = _estimate(sample, held, probabilities, right, parts)
    settings = Settings(
        tuple(
            FieldSettings(weights[bounds[at] : bounds[at + 1]], part.chosen) for at, part in enumerate(parts)
        ),
        float(tally.class_weights.sum()),
        dict(zip(tally.classes, biases.tolist(), strict=True)),
        dict(zip(tally.classes, held.classes.shares.tolist(), strict=True)),
        _curve(confidence[informed], right[informed], held.weights[informed]),
        estimate,
    )
    spread = weights * np.sqrt(np.einsum("pcr,pcr->p", scores, scores))
    strengths = np.add.reduceat(spread, bounds[:-1]).tolist()
    return Tuning(
        settings, held, probabilities, strengths, *_remarks(tally, held, parts, silent, estimate["baseline"])
    )


def _hold_out(tally: Tally, sample: Sample, n_parts: int, learned: bool, threads: int) -> HeldOut:
    kinds = [field.kind for field in tally.schema.fields]
    size = max(kind.tuning_rows or sample.size for kind in kinds)
    sample = sample.thinned(min(size, max(_MOST_SCORES // (n_parts * len(tally.classes)), 100)))
    codes, totals = positions(sample.rows.labels, tally.classes)[sample.rows.codes], sample.weights
    # Leaving out one copy of a repeated row is overconfident. Leaving out all fails where equal
    # rows are separate observations, as in a table of a few flags. Equal texts and images are not.
    free_form = len(codes) >= 20 and any(kind.free_form for kind in kinds)
    unit = float(np.clip(np.median(totals), 1, np.inf if free_form else 3))
    copies = np.minimum(totals, np.maximum(3 * unit if free_form else 3, 0.02 * tally.class_weights[codes]))
    # Rare classes are sampled more densely; weighting restores the tally's frequencies.
    weights = totals * tally.class_weights[codes] / np.bincount(codes, totals)[codes]
    weights *= totals.sum() / max(weights.sum(), 1e-300) / copies.mean()
    classes = Classes(tally.class_weights, np.maximum(tally.class_weights / tally.class_weights.sum(), 1e-12))
    return HeldOut(
        sample.rows.batch, codes, copies * learned, weights, classes, unit, threads, 1 + math.log(n_parts)
    )


def _silent(feature: Feature, parts: Parts, muted: Collection[str]) -> Array:
    off = np.full(len(parts.scores), any(column in muted for column in feature.field.columns))
    return off if parts.constant is None else off | parts.constant


def _accuracy(scores: Array, held: HeldOut) -> float:
    """Of one part (rows x classes) with the training frequencies."""
    return float(
        np.average(
            (scores + np.log(held.classes.frequencies)).argmax(axis=1) == held.codes, weights=held.weights
        )
    )


def _estimate(
    sample: Sample, held: HeldOut, probabilities: Array, right: Array, parts: list[Parts]
) -> dict[str, Any]:
    truth = probabilities[held.codes, np.arange(len(right))]
    compared = [part.alone for part in parts if part.alone]
    events = [event for event in compared[0] if all(event in alone for alone in compared)] if compared else []
    return {
        "accuracy": float(np.average(right, weights=held.weights)),
        "log_loss": float(np.average(-np.log(truth.clip(1e-15)), weights=held.weights)),
        "baseline": float(held.classes.frequencies.max()),
        "alone": {
            event: _accuracy(np.add.reduce([alone[event] for alone in compared]), held) for event in events
        },
        "sampled": len(right),
        "duplicates": round(sample.repeated * sample.copies[: sample.size].sum() * sample.sparseness),
        "duplicates_exact": sample.sparseness == 1,
    }


def _curve(confidence: Array, right: Array, weights: Array) -> tuple[tuple[float, float, float], ...]:
    levels, level_of = np.unique(-confidence, return_inverse=True)
    answered, correct = (np.cumsum(np.bincount(level_of, w)) for w in (weights, weights * right))
    if not len(levels) or not answered[-1]:
        return ()
    marks = np.unique(
        np.searchsorted(answered, np.linspace(0, answered[-1], _CURVE_POINTS + 1)[1:]).clip(
            max=len(levels) - 1
        )
    )
    # Half a mistake is added, so that a lucky few cannot promise 100%.
    points = -levels, answered / answered[-1], (correct + 0.5) / (answered + 1)
    return tuple(zip(*(values[marks].tolist() for values in points), strict=True))


def _remarks(
    tally: Tally, held: HeldOut, parts: list[Parts], silent: list[Array], baseline: float
) -> tuple[list[str], list[str]]:
    constant, revealing = [], []
    columns = tally.schema.width or len(tally.schema.columns)
    for feature, part, off in zip(tally.features, parts, silent, strict=True):
        field = feature.field
        if not field.kind.part_per_column or field.view not in ("", "time"):
            continue
        for at, scores in enumerate(part.scores):
            if part.constant is not None and part.constant[at]:
                constant.append(field.column(at))
            elif not off[at] and columns > 1 and held.weights.sum() * (1 - baseline) >= 15:  # noqa: SIM102
                if 1 - _accuracy(scores.T, held) <= 0.01 * (1 - baseline):
                    revealing.append(field.column(at))
    return constant, revealing
