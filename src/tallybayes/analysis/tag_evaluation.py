"""How well a tagger does on labelled rows, in memory that does not grow with their number."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ..data.labels import Label, Labelled
from ..data.tags import Members
from ..engine.predictor import Predictor
from ..errors import InputError, notify
from ..kernels import Array
from ..tagging.block import sigmoid
from ..tagging.logistic import losses
from ..tagging.predictor import TagPredictor
from .measures import LEAST_PROBABILITY, Band, CalibrationBins, ClassScore
from .scoring import ScoredRows
from .summary import whole
from .views import markup, plain

_BINS = 10
_MOST_LOSS = -np.log(LEAST_PROBABILITY)
# Calibration is judged from this probability up. Nearly all of a row's tags rightly lie below it, and they
# would hide any error in the others.
_LEAST_JUDGED = 0.05


@dataclass(frozen=True)
class TagEvaluation:
    """How a tagger did on labelled rows. It prints, shows in a notebook, and has `to_dict()`.

    A row with a sample weight counts as that many rows.
    """

    tagged: ClassVar[Literal[True]] = True

    rows: float
    micro_f1: float  # Over all pairs of a row and a tag, as are `precision` and `recall`.
    macro_f1: float  # The mean F1 of the tags that these rows have.
    precision: float
    recall: float
    precision_at_1: float  # How often the likeliest tag is right, on the rows that have a tag.
    exact_match: float  # The share of rows that got all their tags and no other.
    log_loss: float  # In nats, summed over a row's tags, with probabilities clipped at 1e-15.
    ece: float  # Expected calibration error, in 10 equal bins, of the probabilities from 0.05 up.
    per_class: list[ClassScore]
    reliability: list[Band]  # Those bins, with their mean probability and how often the tag was there.
    unseen: dict[Label, float]  # Tags that the model never learned. They count as missed.
    learned: bool  # Whether these were training rows, each scored as if it had not been learned.

    def __repr__(self) -> str:
        return plain.evaluation_repr(self)

    def _repr_html_(self) -> str:
        return markup.evaluation_html(self)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in plain values that JSON can hold."""
        return asdict(self)


def evaluate_tags(
    predictor: Predictor, batches: Iterable[Labelled], n_jobs: int | None, *, learned: bool = False
) -> TagEvaluation:
    """With `learned`, the rows are in the counts, and `batches` may be read more than once."""
    evaluator = TagEvaluator(predictor, learned=learned)
    for rows, scores in ScoredRows(predictor, batches, n_jobs, learned):
        evaluator.take(rows, scores)
    return evaluator.result()


class TagEvaluator:
    """Sums over scored rows, from which every figure of an evaluation follows."""

    def __init__(self, predictor: Predictor, *, learned: bool) -> None:
        assert isinstance(predictor, TagPredictor)
        self._predictor, self._learned = predictor, learned
        self._by_tag = np.zeros((3, len(predictor.tags)))  # Rows that have it, that got it, and both.
        # Rows, those that have a tag, those whose likeliest tag is right, exact matches, and the loss.
        self._by_row = np.zeros(5)
        self._calibration = CalibrationBins(_BINS)
        self._unseen: dict[Label, float] = defaultdict(float)

    def take(self, rows: Labelled, scores: Array) -> tuple[Array, Array]:
        """Count in some rows with their log-odds. Returns which tags each has and which it got."""
        predictor, weights = self._predictor, np.ones(rows.rows) if rows.weights is None else rows.weights
        # Class 0 is that of all rows, so a tag's class is its column plus 1. An unseen tag's is -1.
        owners, classes = Members(rows.labels, predictor.tally.classes).pairs(rows.codes)
        truth = np.zeros(scores.shape, bool)
        truth[owners[classes > 0], classes[classes > 0] - 1] = True
        unseen = np.bincount(owners[classes < 0], minlength=rows.rows)
        self._count_unseen(rows, weights, np.flatnonzero(unseen))

        # Learned rows are scored as the sort of row that the model expects.
        sorts = np.zeros(rows.rows, np.intp) if self._learned else predictor.sorts(rows.batch)
        given = predictor.given(scores, sorts)
        self._by_tag += [weights @ marks for marks in (truth, given, truth & given)]
        has_tags = truth.any(axis=1) | (unseen > 0)
        top_is_right = (
            truth[np.arange(rows.rows), scores.argmax(axis=1)] if predictor.tags else np.zeros(rows.rows)
        )
        exact = (truth == given).all(axis=1) & (unseen == 0)
        loss = losses(scores, truth).clip(max=_MOST_LOSS).sum(axis=1) + _MOST_LOSS * unseen
        self._by_row += np.array([np.ones(rows.rows), has_tags, top_is_right, exact, loss]) @ weights

        judged = np.nonzero(scores >= np.log(_LEAST_JUDGED / (1 - _LEAST_JUDGED)))
        self._calibration.add(sigmoid(scores[judged]), truth[judged], weights[judged[0]])
        return truth, given

    def _count_unseen(self, rows: Labelled, weights: Array, among: Array) -> None:
        known = set(self._predictor.tags)
        for row in among.tolist():
            for tag in set(rows.labels[rows.codes[row]]) - known:
                self._unseen[tag] += float(weights[row])

    def result(self) -> TagEvaluation:
        rows, tagged_rows, top_hits, exact, loss = self._by_row.tolist()
        if not rows:
            raise InputError("There are no rows to evaluate. Give at least one with a list of tags.")
        by_size = sorted(self._unseen.items(), key=lambda item: (-item[1], str(item[0])))
        if unseen := {tag: whole(weight) for tag, weight in by_size}:
            notify(plain.never_learned(unseen, tagged=True))
        sums = np.hstack([self._by_tag, np.outer([1, 0, 0], list(unseen.values()))])
        tags = [*self._predictor.tags, *unseen]
        per_class = [ClassScore.of(tag, *own) for tag, own in zip(tags, sums.T.tolist(), strict=True)]
        overall = ClassScore.of(None, *sums.sum(axis=1).tolist())
        f1_by_tag = [score.f1 for score in per_class if score.rows]
        return TagEvaluation(
            rows=whole(rows),
            micro_f1=overall.f1,
            macro_f1=sum(f1_by_tag) / (len(f1_by_tag) or 1),
            precision=overall.precision,
            recall=overall.recall,
            precision_at_1=top_hits / (tagged_rows or 1),
            exact_match=exact / rows,
            log_loss=loss / rows,
            ece=self._calibration.error(),
            per_class=per_class,
            reliability=self._calibration.bands(),
            unseen=unseen,
            learned=self._learned,
        )
