"""From probabilities to an answer, or to none."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from ..data.labels import Label, matcher
from ..engine.predictor import Predictor
from ..errors import InputError, listing, notify, quote
from ..kernels import Array

Costs: TypeAlias = Mapping[tuple[Label, Label], float]


class Rule:
    """The arguments of `NaiveBayes.decide`, checked against a model."""

    def __init__(
        self,
        predictor: Predictor,
        min_confidence: float | None = None,
        accuracy: float | None = None,
        costs: Costs | None = None,
    ) -> None:
        for name, value in ("min_confidence", min_confidence), ("accuracy", accuracy):
            if value is not None and not (isinstance(value, Real) and 0 <= value <= 1):
                raise InputError(f"{name} is {quote(value)}. Give a probability from 0 to 1, such as 0.95.")
        self.labels = np.array([*predictor.tally.classes, None], object)
        self.threshold = max(min_confidence or 0, 0 if accuracy is None else _threshold(predictor, accuracy))
        self.costs = None if costs is None else _extra_costs(costs, predictor.tally.classes)

    def apply(self, probabilities: Array, informed: Array) -> tuple[Array, Array]:
        """The answers (None where there is none), and the probability of each row's best one."""
        merit = probabilities.copy() if self.costs else probabilities
        for truth, answer, extra in self.costs or ():
            merit[:, answer] -= extra * probabilities[:, truth]
        best = merit.argmax(axis=1)
        confidence = probabilities[np.arange(len(best)), best]
        return self.labels[np.where((informed > 0) & (confidence >= self.threshold), best, -1)], confidence


def _threshold(predictor: Predictor, accuracy: float) -> float:
    curve = predictor.settings.curve
    if not curve:
        raise InputError(
            "A target accuracy needs the confidence curve that tuning measures, and this model has none. "
            "Give a minimum confidence instead, or train with tuning on (retune, if it began with few rows)."
        )
    enough = [0.0 if point is curve[-1] else point[0] for point in curve if point[2] >= accuracy]
    if not enough:
        best = max(point[2] for point in curve)
        notify(
            f"No confidence reached an accuracy of {accuracy:.1%} in tuning (at best {best:.1%}), so no row "
            "is answered."
        )
    return min(enough, default=np.inf)


def _extra_costs(costs: Any, classes: list[Label]) -> list[tuple[int, int, float]]:
    """How each cost differs from the default: 1 for a mistake, and 0 for the right answer."""
    example = "Give {(truth, answer): cost}, such as {('ham', 'spam'): 9}."
    if not isinstance(costs, Mapping):
        raise InputError(f"costs is {quote(costs)}. {example}")
    rename, index, extra = matcher(classes), {label: at for at, label in enumerate(classes)}, []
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
        extra.append((truth, answer, float(cost) - (truth != answer)))
    return extra
