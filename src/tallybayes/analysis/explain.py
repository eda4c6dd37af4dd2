"""Why a row got its answer, and what marks a class out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.batch import Batch
from ..data.labels import Label
from ..features.base import Contribution, Reasons, TopFeature
from ..kernels import Array, _arrays
from ..scoring import Scorer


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


def explain(scorer: Scorer, batch: Batch) -> list[Explanation]:
    return [_explain_row(scorer, batch[row : row + 1]) for row in range(batch.rows)]


def _explain_row(scorer: Scorer, row: Batch) -> Explanation:
    scores, (informed,) = scorer.scores(row)
    ranked = np.argsort(-scores[0], kind="stable")[: max(np.count_nonzero(scorer.tally.rows), 1)].tolist()
    label, against = ranked[0], ranked[:2][-1]
    reasons, base = Reasons(), scorer.base
    for feature in scorer.tally.features:
        feature.explain(row, label, against, reasons)
    if scorer.tally.schema.tuned and not informed:
        reasons.contributions, base = [], scorer.log_priors
    terms = [Contribution(None, "prior", float(base[label] - base[against])), *reasons.contributions]
    terms.sort(key=lambda term: -abs(term.weight))
    margin, classes = float(scores[0, label] - scores[0, against]), scorer.tally.classes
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


def top_features(scorer: Scorer, label: int, n: int) -> list[TopFeature]:
    found = [top for feature in scorer.tally.features for top in feature.top(label, n, scorer.classes)]
    return sorted(found, key=lambda top: (-top.strength, top.column, top.feature))[:n]
