"""How well a model does on labelled rows, in memory that does not grow with their number."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from ..data.labels import Label, Labelled, parse, positions
from ..engine.estimate import wilson_interval
from ..engine.predictor import Predictor
from ..engine.ranking import OperatingPoint, Ranking, Tallied, rejoined
from ..errors import InputError, notify
from ..kernels import Array, _arrays
from .measures import LEAST_PROBABILITY, Band, CalibrationBins, ClassScore
from .scoring import ScoredRows
from .summary import is_lopsided, rarer_class, whole
from .views import markup, plain

_BINS = 15  # The usual number for a calibration error, so that figures can be compared with others'.
_COVERAGES = np.arange(1, 21) / 20


@dataclass(frozen=True)
class Confusion:
    """One kind of mistake, and how many rows it was made on."""

    truth: Label
    answer: Label
    rows: float


@dataclass(frozen=True)
class Evaluation:
    """How a model did on labelled rows. It prints, shows in a notebook, and has `to_dict()`.

    A row with a sample weight counts as that many rows. `auc`, `average_precision`, `lift` and
    `precision_recall` are for a model of two classes, and need rows of both.
    """

    tagged: ClassVar[Literal[False]] = False

    rows: float
    accuracy: float
    interval: tuple[float, float]  # Wilson's, at 95%.
    baseline: float  # The accuracy of always answering the training data's commonest class.
    balanced_accuracy: float  # The mean recall of the labels that have rows.
    log_loss: float  # In nats, with probabilities clipped at 1e-15.
    ece: float  # Expected calibration error of the top label, in 15 equal bins.
    per_class: list[ClassScore]
    confusions: list[Confusion]  # Every kind of mistake made, the commonest first.
    reliability: list[Band]  # Each bin that has rows, with its mean confidence.
    coverage: list[Band]  # The most confident 5%, 10%, ... of rows, with their lowest confidence.
    unseen: dict[Label, float]  # Labels that the model never learned. Their rows count as mistakes.
    learned: bool  # Whether these were training rows, each scored as if it had not been learned.
    lopsided: bool  # Whether one class had so many of the training rows that accuracy says little.
    rarer: Label = None  # Of two classes, the one with fewer training rows.
    auc: float | None = None  # Area under the ROC curve.
    average_precision: float | None = None  # Of the rarer class.
    lift: float | None = None  # How much richer in the rarer class the riskiest tenth of the rows is.
    # Of the rarer class, by falling threshold.
    precision_recall: list[OperatingPoint] = field(default_factory=list)
    mean_absolute_error: float | None = None  # For over two classes that are whole numbers, such as stars.

    @property
    def has_rare_class(self) -> bool:
        """Whether one of two classes is so rare that the job is to flag it, and these rows show how."""
        return self.lopsided and bool(self.precision_recall)

    def __repr__(self) -> str:
        return plain.evaluation_repr(self)

    def _repr_html_(self) -> str:
        return markup.evaluation_html(self)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in plain values that JSON can hold."""
        return asdict(self)


def evaluate(
    predictor: Predictor, batches: Iterable[Labelled], n_jobs: int | None, *, learned: bool = False
) -> Evaluation:
    """With `learned`, the rows are in the counts, and `batches` may be read more than once."""
    evaluator = Evaluator(predictor, learned=learned)
    for rows, scores in ScoredRows(predictor, batches, n_jobs, learned):
        evaluator.take(rows, scores)
    return evaluator.result()


class Evaluator:
    """Sums over scored rows, from which every figure of an evaluation follows."""

    def __init__(self, predictor: Predictor, *, learned: bool) -> None:
        self._classes, self._sizes = predictor.tally.classes, predictor.tally.class_weights
        self._learned = learned
        self.rarer = rarer_class(self._sizes)
        self._outcomes: dict[tuple[Label, Label], float] = defaultdict(float)  # By truth and answer.
        self._loss = 0.0
        self._calibration = CalibrationBins(_BINS)
        self._by_confidence, self._by_risk = Tallied(), Tallied()

    def take(self, rows: Labelled, scores: Array) -> Array:
        """Count in some rows, and say which are right. Their scores become probabilities, in place."""
        weights = np.ones(rows.rows) if rows.weights is None else rows.weights
        truth, answer = positions(rows.labels, self._classes)[rows.codes], scores.argmax(axis=1)
        known, right = truth >= 0, answer == truth
        if self.rarer is not None:
            # Log-odds keep apart the rows whose probabilities would all round to 1.
            risk = scores[:, self.rarer] - scores[:, 1 - self.rarer]
            self._by_risk.add(risk[known], truth[known] == self.rarer, weights[known])

        _arrays.normalise(probabilities := scores, False)
        confidence, of_truth = probabilities.max(axis=1), probabilities[np.arange(rows.rows), truth] * known
        self._loss -= float(weights @ np.log(of_truth.clip(LEAST_PROBABILITY)))
        self._by_confidence.add(confidence, right, weights)
        self._calibration.add(confidence, right, weights)

        pairs, pair_of = np.unique(rows.codes * np.int64(len(self._classes)) + answer, return_inverse=True)
        for pair, weight in zip(pairs.tolist(), np.bincount(pair_of, weights).tolist(), strict=True):
            code, given = divmod(pair, len(self._classes))
            self._outcomes[rows.labels[code], self._classes[given]] += weight
        return right

    def result(self) -> Evaluation:
        rows = sum(self._outcomes.values())
        right = sum(weight for (truth, answer), weight in self._outcomes.items() if truth == answer)
        if not rows:
            raise InputError("There are no rows to evaluate. Give at least one with a label.")
        per_class = self._per_class()
        if unseen := {score.label: score.rows for score in per_class[len(self._classes) :]}:
            notify(plain.never_learned(unseen, tagged=False))
        mistakes = [Confusion(*pair, whole(n)) for pair, n in self._outcomes.items() if pair[0] != pair[1]]
        return Evaluation(
            rows=whole(rows),
            accuracy=right / rows,
            interval=wilson_interval(right / rows, rows),
            baseline=per_class[self._sizes.argmax()].rows / rows,
            balanced_accuracy=float(np.mean([score.recall for score in per_class if score.rows])),
            log_loss=self._loss / rows,
            ece=self._calibration.error(),
            per_class=per_class,
            confusions=sorted(mistakes, key=lambda c: (-c.rows, str(c.truth), str(c.answer))),
            reliability=self._calibration.bands(),
            coverage=self._coverage(),
            unseen=unseen,
            learned=self._learned,
            lopsided=is_lopsided(self._sizes),
            rarer=None if self.rarer is None else self._classes[self.rarer],
            **self._ranking_figures(),
            mean_absolute_error=self._mean_absolute_error(rows),
        )

    def _mean_absolute_error(self, rows: float) -> float | None:
        labels = {*self._classes, *(truth for truth, _ in self._outcomes)}
        numbers = {label: parse(label) for label in labels}
        if len(self._classes) < 3 or any(type(n) is not int or abs(n) > 2**53 for n in numbers.values()):
            return None
        misses = (n * abs(numbers[truth] - numbers[answer]) for (truth, answer), n in self._outcomes.items())
        return sum(misses) / rows

    def _per_class(self) -> list[ClassScore]:
        """The model's classes, and then the labels that it never learned, the commonest first."""
        truths: dict[Label, float] = defaultdict(float)
        answers: dict[Label, float] = defaultdict(float)
        for (truth, answer), weight in self._outcomes.items():
            truths[truth] += weight
            answers[answer] += weight
        known = set(self._classes)
        unseen = sorted((label for label in truths if label not in known), key=lambda label: -truths[label])
        return [
            ClassScore.of(label, truths[label], answers[label], self._outcomes.get((label, label), 0))
            for label in [*self._classes, *unseen]
        ]

    def _ranking_figures(self) -> dict[str, Any]:
        table = self._by_risk.table()
        if not (table[1].any() and table[2].any()):
            return {}
        ranking = Ranking(rejoined(table) if self._learned else table)
        return {
            "auc": ranking.auc(),
            "average_precision": ranking.average_precision(),
            "lift": ranking.lift(0.1),
            "precision_recall": ranking.cuts(),
        }

    def _coverage(self) -> list[Band]:
        confidence, hits, misses = self._by_confidence.table()[:, ::-1]
        answered, right = np.cumsum(hits + misses), np.cumsum(hits)
        shares = answered / answered[-1]
        return [
            Band(float(shares[at]), float(confidence[at]), float(right[at] / answered[at]))
            for at in np.unique(np.searchsorted(shares, _COVERAGES - 1e-12))
        ]
