"""Why a row got its answer, and what marks a class out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.batch import Batch
from ..data.labels import Label
from ..engine.predictor import Predictor
from ..features.evidence import Contribution, Reasons, TopFeature
from ..kernels import Array, _arrays


@dataclass(frozen=True)
class Explanation:
    """The `contributions` add up to `margin`, the log-odds of `label` against the runner-up."""

    label: Label
    against: Label | None  # None if the model has one class.
    margin: float
    confidence: float  # The probability of `label`.
    contributions: list[Contribution]  # The largest first, whichever way they point.
    ignored: list[str]  # Unknown words, and cells that were missing, unseen or of no weight.
    texts: dict[str, str] = field(default_factory=dict)  # What the spans index, by column.
    pixels: Array | None = field(default=None, compare=False)  # Each pixel's share of the evidence.

    def __repr__(self) -> str:
        from . import views

        return views.explanation_repr(self)

    def _repr_html_(self) -> str:
        from . import views

        return views.explanation_html(self)

    def to_dict(self) -> dict[str, Any]:
        plain = {
            name: getattr(self, name) for name in ("label", "against", "margin", "confidence", "ignored")
        }
        return plain | {"contributions": [vars(contribution).copy() for contribution in self.contributions]}


def explain(predictor: Predictor, batch: Batch) -> list[Explanation]:
    return [_explain_row(predictor, batch[row : row + 1]) for row in range(batch.rows)]


def _explain_row(predictor: Predictor, row: Batch) -> Explanation:
    scores, (informed,) = predictor.scores(row)
    ranked = np.argsort(-scores[0], kind="stable")[
        : max(np.count_nonzero(predictor.tally.class_weights), 1)
    ].tolist()
    label, against = ranked[0], ranked[:2][-1]
    reasons, base = Reasons(), predictor.base
    for feature in predictor.features:
        feature.explain(row, label, against, reasons)
    if predictor.tally.schema.tuned and not informed:
        reasons.contributions, base = [], predictor.log_priors
    terms = [Contribution(None, "prior", float(base[label] - base[against])), *reasons.contributions]
    terms.sort(key=lambda term: -abs(term.weight))
    margin, classes = float(scores[0, label] - scores[0, against]), predictor.tally.classes
    _arrays.normalise(scores, False)
    runner_up = classes[against] if against != label else None
    return Explanation(
        classes[label],
        runner_up,
        margin,
        float(scores[0, label]),
        terms,
        reasons.ignored,
        reasons.texts,
        reasons.pixels,
    )


def top_features(predictor: Predictor, label: int, n: int) -> list[TopFeature]:
    found = [top for feature in predictor.features for top in feature.top(label, n, predictor.classes)]
    return sorted(found, key=lambda top: (-top.strength, top.column, top.feature))[:n]
