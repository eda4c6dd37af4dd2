"""Why a row got its answer, and what marks a class out."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..data.batch import Batch
from ..data.labels import Label, names_in
from ..engine.predictor import Predictor
from ..errors import InputError
from ..features.evidence import Contribution, Picture, Reasons, TopFeature
from ..kernels import Array, _arrays
from ..tagging.block import sigmoid
from ..tagging.predictor import TagPredictor
from .results import Results
from .views import markup, plain


@dataclass(frozen=True)
class Explanation:
    """Why one row got its answer. It prints, shows in a notebook, and has `to_dict()`.

    The `contributions` add up to `margin`, the log-odds of `label` against the runner-up. For a tag, they
    are its log-odds against not having it.
    """

    label: Label
    against: Label | None  # None for a tag, and if the model has one class.
    margin: float
    confidence: float  # The probability of `label`.
    contributions: list[Contribution]  # The largest first, whichever way they point.
    ignored: list[str]  # Unknown words, and cells that were missing, unseen or of no weight.
    texts: dict[str, str] = field(default_factory=dict)  # What the spans index, by column.
    pictures: dict[str, Picture] = field(default_factory=dict, compare=False)  # By column.
    parts: tuple[str, ...] = ()  # Those of `texts` that are only part of a column, such as a subject line.
    is_tag: bool = False

    @property
    def has_terms(self) -> bool:
        """The only class of a model needs no reasons."""
        return self.is_tag or self.against is not None

    @property
    def pixels(self) -> Array | None:
        """Each pixel's share of the evidence, for the last image column. None if there is none."""
        return [None, *(picture.evidence for picture in self.pictures.values())][-1]

    def __repr__(self) -> str:
        return plain.explanation_repr(self)

    def _repr_html_(self) -> str:
        return markup.explanation_html(self)

    def to_dict(self) -> dict[str, Any]:
        """The answer and its terms, in plain values that JSON can hold."""
        names = "label", "against", "margin", "confidence", "ignored"
        terms = [vars(contribution).copy() for contribution in self.contributions]
        return {name: getattr(self, name) for name in names} | {"contributions": terms}


class Explanations(Results[Explanation]):
    """A list with an explanation for each row. Its first few print, and show in a notebook."""

    def __repr__(self) -> str:
        return plain.explanations_repr(self)

    def _repr_html_(self) -> str:
        return markup.explanations_html(self)


def explain(
    predictor: Predictor, batch: Batch, toward: int | None = None, against: int | None = None
) -> Explanations:
    """Each row's answer, or else the class at `toward`, against the best other class or that at `against`."""
    rows = (batch[row : row + 1] for row in range(batch.rows))
    if isinstance(predictor, TagPredictor):
        return Explanations(_explain_tag(predictor, row, toward) for row in rows)
    return Explanations(_explain_row(predictor, row, toward, against) for row in rows)


def _explain_row(predictor: Predictor, row: Batch, toward: int | None, against: int | None) -> Explanation:
    scores, (informed,) = predictor.scores(row)
    label = int(scores.argmax()) if toward is None else toward
    if against is None:
        rivals = np.where(predictor.tally.class_weights > 0, scores[0], -np.inf)
        rivals[label] = -np.inf
        against = int(rivals.argmax()) if rivals.max() > -np.inf else label

    own = predictor.by_sort[predictor.sorts(row)[0]]
    reasons, base = Reasons(), own.base
    # A term is a feature's score for the label less its score for the rival.
    contrast = (np.arange(len(base)) == label) - 1.0 * (np.arange(len(base)) == against)
    if own.mixing:
        contrast = own.mixing.unmixed(contrast)
    for feature in own.features:
        feature.add_terms(row, contrast, reasons)
    reasons.settle()
    if predictor.tally.schema.tuned and not informed:  # Such a row is answered by the priors alone.
        reasons.contributions, base = [], predictor.log_priors
    reasons.contributions.insert(0, Contribution(None, "prior", float(base[label] - base[against])))
    margin, classes = float(scores[0, label] - scores[0, against]), predictor.tally.classes
    _arrays.normalise(probabilities := scores, False)
    rival = classes[against] if against != label else None
    return _explanation(predictor, row, reasons, (classes[label], rival), margin, probabilities[0, label])


def _explain_tag(predictor: TagPredictor, row: Batch, toward: int | None) -> Explanation:
    if not predictor.tags:
        raise InputError("The model has no tag to explain. Give it some rows that have tags.")
    (scores,), _ = predictor.scores(row)
    tag = int(scores.argmax()) if toward is None else toward
    own = predictor.by_sort[predictor.sorts(row)[0]]
    reasons, log_odds = own.reasons(row, tag), scores[tag]
    return _explanation(
        predictor, row, reasons, (predictor.tags[tag], None), float(log_odds), sigmoid(log_odds)
    )


def _explanation(
    predictor: Predictor,
    row: Batch,
    reasons: Reasons,
    label_and_rival: tuple[Label, Label],
    margin: float,
    confidence: Any,
) -> Explanation:
    terms = reasons.contributions
    if predictor.is_corrected(row):
        terms.append(Contribution(None, "correction", margin - sum(term.weight for term in terms)))
    terms.sort(key=lambda term: -abs(term.weight))
    return Explanation(
        *label_and_rival,
        margin=margin,
        confidence=float(confidence),
        contributions=terms,
        ignored=reasons.ignored,
        texts={name: shown for name, shown in reasons.exhibits.items() if isinstance(shown, str)},
        pictures={name: shown for name, shown in reasons.exhibits.items() if isinstance(shown, Picture)},
        parts=tuple(name for name in reasons.exhibits if name not in predictor.tally.schema.columns),
        is_tag=predictor.tally.schema.tagged,
    )


def top_features(predictor: Predictor, label: int, n: int) -> list[TopFeature]:
    """The n features that best mark out the class at this index, the strongest first."""
    found = (top for feature in predictor.features for top in feature.top(label, n, predictor.classes))
    # Some values of a column of noise, such as an id, are lopsided by luck. Tuning has measured that the
    # column hardly moves the answers: by under a tenth of an even share.
    importance, weightless = predictor.settings.importance, predictor.state.weightless
    least = 0.1 / max(len(importance), 1)
    found = (top for top in found if top.column not in weightless and importance.get(top.column, 1) >= least)
    best = heapq.nsmallest(n, found, key=lambda top: (-top.strength, top.column, top.feature))
    return [replace(top, count=top.count * predictor.tally.scale.unit) for top in best]


def top_features_by_class(
    predictor: Predictor, labels: Iterable[int], n: int
) -> dict[Label, list[TopFeature]]:
    """`top_features` for each of the classes at these indices."""
    names = names_in(predictor.tally.classes)
    return {names[at]: top_features(predictor, at, n) for at in labels}
