"""The sentences that open the report: what the model is good for, in everyday words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..views.plain import count, percent, short

if TYPE_CHECKING:
    from ...data.labels import Label
    from ...engine.ranking import OperatingPoint
    from ..evaluate import Evaluation
    from ..tag_evaluation import TagEvaluation

# Where the rarer of two classes has under this share of the rows, the job is to find it.
_UNEVEN = 1 / 3
_TARGETS = 0.95, 0.9  # The accuracies at which answers might go unchecked.
_WIDE = 0.1  # A range of the accuracy that is wider than this is given with it.
_SLIGHT = 0.01  # A lead over the baseline that is not worth acting on.
_ENOUGH_ROWS = 10  # Of a class, to call it weak; and of sure answers, to call them reliable.


def advised_cut(e: Evaluation) -> OperatingPoint | None:
    """Where to flag the rarer of two uneven classes, and otherwise None.

    It has the best F-score with β = 1/2, which favours precision: each flag takes someone's time.
    """
    if not e.precision_recall or not (e.lopsided or e.precision_recall[-1].precision < _UNEVEN):
        return None
    return max(e.precision_recall, key=lambda c: c.precision * c.recall / (c.precision / 4 + c.recall))


def verdict(e: Evaluation) -> list[str]:
    if cut := advised_cut(e):
        return _flagging(e, cut)
    if e.interval[0] <= e.baseline:
        return [_accuracy(e), "These rows do not show that it is of any use, so do not rely on it yet."]
    return [_accuracy(e), _when_sure(e), *_weakness(e)]


def _flagging(e: Evaluation, cut: OperatingPoint) -> list[str]:
    base_rate, name = e.precision_recall[-1].precision, _named(e.rarer)
    # By chance the AUC is a half, with this standard error (Mann and Whitney).
    error = (12 * e.rows * base_rate * (1 - base_rate)) ** -0.5
    if e.auc is None or e.auc < 0.5 + 2 * error:
        return [f"These rows do not show that it finds {name} better than chance, so do not rely on it yet."]
    return [
        f"Flag the {_rounded(cut.share)} of rows that it ranks highest, and {_rounded(cut.precision)} of "
        f"those are {name}, against {_rounded(base_rate)} of all rows.",
        f"That finds {_rounded(cut.recall)} of all the {name} rows.",
        _accuracy(e)
        if e.interval[0] > e.baseline + _SLIGHT
        else "Use it to rank rows: its likeliest answer is hardly better than always giving the commonest.",
    ]


def _accuracy(e: Evaluation) -> str:
    low, high = e.interval
    caveat = ""
    if high - low > _WIDE:
        caveat = f" (with only {count(e.rows, 'row')}, anywhere from {_rounded(low)} to {_rounded(high)})"
    return (
        f"It gives the right answer for {_rounded(e.accuracy)} of rows{caveat}, "
        f"where always giving the commonest answer would be right for {_rounded(e.baseline)}."
    )


def _when_sure(e: Evaluation) -> str:
    for target in _TARGETS:
        if e.accuracy >= target:
            return "If that is often enough, let it answer every row by itself."
        reliable = [band for band in e.coverage if band.accuracy >= target]
        if reliable and (band := reliable[-1]).share * e.rows >= _ENOUGH_ROWS:
            return (
                f"Let it answer the {_rounded(band.share)} of rows that it is surest of, where it is "
                f"{_rounded(band.accuracy)} right, and pass the rest to a person."
            )
    return "Even its surest answers are wrong more than one time in ten, so have a person check them."


def _weakness(e: Evaluation) -> list[str]:
    if e.mean_absolute_error is not None:
        return [f"On average, an answer is {e.mean_absolute_error:.2g} away from the label."]
    judged = [score for score in e.per_class if score.rows >= _ENOUGH_ROWS and score.recall < 1]
    if len(e.per_class) < 3 or not judged:
        return []
    weakest = min(judged, key=lambda score: score.recall)
    taken_for = next(mistake.answer for mistake in e.confusions if mistake.truth == weakest.label)
    return [
        f"It misses {_named(weakest.label)} most: it finds {_rounded(weakest.recall)} of those rows, "
        f"and most often takes them for {_named(taken_for)}."
    ]


def tag_verdict(e: TagEvaluation) -> list[str]:
    if not e.recall:
        return ["It finds none of these rows' tags, so do not rely on it yet."]
    is_reliable = min(e.precision, e.recall) >= min(_TARGETS)
    sentences = [
        f"Of the tags that it gives, {_rounded(e.precision)} are right, and it finds {_rounded(e.recall)} "
        "of those that the rows should have.",
        f"It tags {_rounded(e.exact_match)} of rows perfectly"
        + ("." if is_reliable else ", so offer its tags as suggestions for a person to check."),
    ]
    if judged := [score for score in e.per_class if score.rows >= _ENOUGH_ROWS and score.recall < 1]:
        weakest = min(judged, key=lambda score: (score.recall, -score.rows))
        sentences += [
            f"It misses {_named(weakest.label)} most: it finds {_rounded(weakest.recall)} of those."
        ]
    return sentences


def _rounded(part: float) -> str:
    """In whole percents, except near the ends, where a tenth matters."""
    return percent(part) if 0 < part < 0.03 or 0.97 < part < 1 else f"{part:.0%}"


def _named(label: Label) -> str:
    return f"“{short(label, 40)}”"
