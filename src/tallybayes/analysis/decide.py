"""What the options of `decide` mean for one model: thresholds from tuning's curves, and costs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from ..data.labels import Label, matcher, names_in
from ..engine.predictor import Predictor
from ..engine.settings import Curve
from ..errors import InputError, listing, notify, quote
from ..kernels import Array

Costs: TypeAlias = Mapping[tuple[Label, Label], float]
ExtraCosts: TypeAlias = list[tuple[int, int, float]]  # The truth's index, the answer's, and the extra.


def class_index(predictor: Predictor, label: Label) -> int:
    """Where a label, spelt in any way that means it, stands among the classes."""
    classes = names_in(predictor.tally.classes)
    named = matcher(classes)(label) if isinstance(label, str | Real | np.bool_) else None
    if named not in classes:
        raise InputError(f"The model has no class {quote(label)}. Its classes are {listing(classes)}.")
    return classes.index(named)


def _check_probabilities(**options: object) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(f"{name} is {quote(value)}. Give a probability from 0 to 1, such as 0.95.")


# Answering only when sure.


def least_confidence(
    predictor: Predictor, min_confidence: float | None, accuracy: float | None
) -> Array | None:
    """For each sort of row, the confidence from which it is answered. None if no limit is asked for.

    It is infinite where tuning never reached the accuracy.
    """
    _check_probabilities(min_confidence=min_confidence, accuracy=accuracy)
    if accuracy is None:
        return None if min_confidence is None else np.full(len(predictor.by_sort), float(min_confidence))
    if not predictor.settings.curve and not predictor.settings.estimate:
        raise InputError(
            "A target accuracy needs the confidence curve that tuning measures, and this model has none. "
            "Give a minimum confidence instead, or train with tuning on (retune, if it began with few rows)."
        )
    curves = [own.settings.curve for own in predictor.by_sort]
    thresholds = np.array([confidence_for(curve, accuracy, len(predictor.labels)) for curve in curves])
    if np.isinf(thresholds).all():
        best = max((right for curve in curves for _, _, right in curve), default=0)
        notify(
            f"No confidence reached an accuracy of {accuracy:.1%} in tuning (at best {best:.1%}), so no row "
            "is answered."
        )
    return np.maximum(thresholds, min_confidence or 0)


def confidence_for(curve: Curve, accuracy: float, n_classes: int) -> float:
    """The lowest confidence from which tuning's rows were right this often, but never a near guess."""
    lowest = min((confidence for confidence, _, right in curve if right >= accuracy), default=math.inf)
    if curve and lowest == curve[-1][0]:
        # Tuning saw no row less sure than this, so below it the model's own probability is the guide.
        lowest = min(lowest, accuracy)
    # The target is a mean over rows, so sure ones could carry any number of guesses. An answer must also
    # be at least as likely as not, and between two classes clearly better than a coin.
    near_guess = 0.6 if n_classes == 2 else 0.5
    return max(lowest, min(near_guess, accuracy))


# Flagging one class.


@dataclass(frozen=True)
class Flag:
    """A class that is the answer wherever its probability reaches a threshold."""

    label: Label
    index: int
    thresholds: Array  # For each sort of row.

    def best_other(self, scores: Array) -> Array:
        """Each row's likeliest class apart from this one."""
        others = scores.copy()
        others[:, self.index] = -np.inf
        return others.argmax(axis=1)


def flag_for(
    predictor: Predictor, label: Label, recall: float | None, precision: float | None
) -> Flag | None:
    """The flag that had this recall or precision in tuning. None if no flag is asked for."""
    if label is None and recall is None and precision is None:
        return None
    if label is None or (recall is None) == (precision is None):
        raise InputError(
            "Flagging needs a class and one target, either recall or precision: flag='yes', recall=0.8 "
            "(--flag yes --recall 0.8)."
        )
    _check_probabilities(recall=recall, precision=precision)
    index = class_index(predictor, label)
    label = predictor.tally.classes[index]
    if not predictor.settings.flag_curves.get(label):
        raise InputError(
            "Flagging needs the precision and recall that tuning measures for the largest classes, and this "
            f"model has none for {quote(label)}. Give costs instead, or train with tuning on (retune, if it "
            "began with few rows or is of format version 1)."
        )
    # A sort of row among which tuning saw none of the class has the expected sort's threshold.
    curves = [
        flag_curve(own if own.settings.flag_curves.get(label) else predictor, index)
        for own in predictor.by_sort
    ]
    if recall is not None:
        thresholds = np.array([curve[curve[:, 1] >= recall - 1e-9, 0].max(initial=0) for curve in curves])
        return Flag(label, index, thresholds)
    thresholds = np.array([curve[curve[:, 2] >= precision, 0].min(initial=math.inf) for curve in curves])
    if np.isinf(thresholds).all():
        notify(
            f"No threshold reached a precision of {precision:.1%} for {quote(label)} in tuning (at best "
            f"{curves[0][:, 2].max():.1%}), so no row is flagged. Ask for less, or flag by recall."
        )
    return Flag(label, index, thresholds)


def flag_curve(predictor: Predictor, index: int) -> Array:
    """Rows of a threshold, a recall and a precision: tuning's for this class, under today's priors."""
    curve = np.array(predictor.settings.flag_curves[predictor.tally.classes[index]])
    # Other class frequencies than tuning's multiply the odds of this class, and so those of a right flag.
    factor = _odds(math.exp(predictor.log_priors[index])) / _odds(predictor.classes.shares[index])
    probabilities = curve[:, ::2]  # The thresholds and the precisions.
    curve[:, ::2] = probabilities * factor / (probabilities * factor + (1 - probabilities))
    return curve


def _odds(probability: float) -> float:
    return max(probability, 1e-12) / max(1 - probability, 1e-12)


# Costs.


def extra_costs(costs: Any, classes: list[Label]) -> ExtraCosts:
    """How each cost differs from the default: 1 for a mistake, and 0 for the right answer."""
    example = "Give {(truth, answer): cost}, such as {('ham', 'spam'): 9}."
    if not isinstance(costs, Mapping):
        raise InputError(f"costs is {quote(costs)}. {example}")
    rename, index = matcher(classes), {label: at for at, label in enumerate(classes)}
    by_pair: dict[tuple[int, int], float] = {}
    for key, cost in costs.items():
        if not (
            isinstance(key, tuple) and len(key) == 2 and isinstance(cost, Real) and 0 <= float(cost) < np.inf
        ):
            raise InputError(f"costs has {quote(key)}: {quote(cost)}. {example} A cost is 0 or more.")
        if unknown := [label for label in key if rename(label) not in index]:
            raise InputError(
                f"costs names {listing(unknown)}, but the classes are {listing(classes)}. Name only those."
            )
        truth, answer = (index[rename(label)] for label in key)
        # Two keys can be one pair of classes, as (0, 1) and ("0", "1") are.
        if by_pair.setdefault((truth, answer), float(cost)) != float(cost):
            raise InputError(f"costs gives {quote(key)} two costs, under two spellings. Keep one.")
    return [(truth, answer, cost - (truth != answer)) for (truth, answer), cost in by_pair.items()]


def cheapest(probabilities: Array, costs: ExtraCosts) -> Array:
    """Each row's answer of least expected cost."""
    # With the default costs, an answer's expected cost is 1 less its probability. This is 1 less the cost.
    merit = probabilities.copy()
    for truth, answer, extra in costs:
        merit[:, answer] -= extra * probabilities[:, truth]
    return merit.argmax(axis=1)
