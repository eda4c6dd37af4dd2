"""How well a model does on labelled rows, in memory that does not grow with their number."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..data.labels import Label, Labelled, matcher, positions
from ..engine.predictor import Predictor
from ..errors import InputError, listing, notify
from ..kernels import Array, _arrays

_BINS = 15
_COVERAGES = np.arange(1, 21) / 20
_Z = 1.959964


@dataclass(frozen=True)
class ClassScore:
    label: Label
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Confusion:
    truth: Label
    answer: Label
    rows: int


@dataclass(frozen=True)
class Band:
    """Some of the rows: their share of all, a confidence, and how often they were right."""

    share: float
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Evaluation:
    rows: int
    accuracy: float
    interval: tuple[float, float]  # Wilson's, at 95%.
    baseline: float  # The accuracy of always answering the training data's commonest class.
    log_loss: float  # In nats, with probabilities clipped at 1e-15.
    ece: float  # Expected calibration error of the top label, in 15 equal bins.
    auc: float | None  # Area under the ROC curve, for two classes.
    per_class: list[ClassScore]
    confusions: list[Confusion]  # Every kind of mistake made, the commonest first.
    reliability: list[Band]  # Each bin that has rows, with its mean confidence.
    coverage: list[Band]  # The most confident 5%, 10%, ... of rows, with their lowest confidence.
    unseen: dict[Label, int]  # Labels that the model never learned. Their rows count as mistakes.

    def __repr__(self) -> str:
        from . import views

        return views.evaluation_repr(self)

    def _repr_html_(self) -> str:
        from . import views

        return views.evaluation_html(self)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Ranking:
    """Hits and misses in order of a value. Exact up to 400,000 distinct values; then neighbours merge."""

    def __init__(self) -> None:
        self._parts = [np.zeros((3, 0))]

    def add(self, values: Array, hits: Array) -> None:
        self._parts.append(np.stack([values, hits, ~hits]))
        if sum(part.shape[1] for part in self._parts) > 400_000:
            table = self.table()
            if table.shape[1] > 200_000:
                before = np.cumsum(table[1:].sum(axis=0))
                first = np.unique(
                    np.searchsorted(before, np.linspace(0, before[-1], 100_000, endpoint=False), "right")
                )
                table = np.vstack(
                    [
                        table[0, (first + np.r_[first[1:], len(before)] - 1) // 2],
                        np.add.reduceat(table[1:], first, axis=1),
                    ]
                )
            self._parts = [table]

    def table(self) -> Array:
        """The distinct values, rising, with the hits and misses at each."""
        values, hits, misses = np.hstack(self._parts)
        distinct, at = np.unique(values, return_inverse=True)
        return np.stack([distinct, np.bincount(at, hits), np.bincount(at, misses)])


class Evaluator:
    def __init__(self, predictor: Predictor, n_jobs: int | None) -> None:
        self.predictor, self.n_jobs, self.classes = predictor, n_jobs, predictor.tally.classes
        self.rename = matcher(self.classes)
        self.outcomes: Counter[tuple[Label, Label]] = Counter()
        self.loss, self.bins = 0.0, np.zeros((3, _BINS))
        self.by_confidence, self.by_odds = _Ranking(), _Ranking()

    def add(self, rows: Labelled) -> tuple[Array, Array]:
        """Take in some rows. Returns each one's confidence, and whether its answer was right."""
        rows = rows.renamed(self.rename)
        # Many classes make the scores the largest array, so they are made a part at a time.
        step = max((1 << 23) // len(self.classes), 1)
        parts = [self._add(rows[at : at + step]) for at in range(0, rows.rows, step)]
        confidence, right = np.hstack([np.zeros((2, 0)), *parts])
        return confidence, right > 0

    def _add(self, rows: Labelled) -> Array:
        scores, _ = self.predictor.scores(rows.batch, self.n_jobs)
        truth, answer = positions(rows.labels, self.classes)[rows.codes], scores.argmax(axis=1)
        if len(self.classes) == 2:
            self.by_odds.add((scores[:, 1] - scores[:, 0])[truth >= 0], truth[truth >= 0] == 1)
        _arrays.normalise(scores, False)
        confidence, right = scores.max(axis=1), answer == truth
        self.loss -= float(np.log((scores[np.arange(rows.rows), truth] * (truth >= 0)).clip(1e-15)).sum())
        self.by_confidence.add(confidence, right)
        bins = (np.ceil(confidence * _BINS).astype(int) - 1).clip(0, _BINS - 1)
        self.bins += [np.bincount(bins, weights, _BINS) for weights in (None, confidence, right)]
        pairs, times = np.unique(rows.codes.astype(np.int64) * len(self.classes) + answer, return_counts=True)
        for code, given, n in zip(*np.divmod(pairs, len(self.classes)), times.tolist(), strict=True):
            self.outcomes[rows.labels[code], self.classes[given]] += n
        return np.stack([confidence, right])

    def result(self) -> Evaluation:
        if not (n := self.outcomes.total()):
            raise InputError("There are no rows to evaluate. Give at least one with a label.")
        truths: Counter[Label] = Counter()
        answers: Counter[Label] = Counter()
        for (truth, answer), times in self.outcomes.items():
            truths[truth] += times
            answers[answer] += times
        known = set(self.classes)
        if unseen := {label: times for label, times in truths.most_common() if label not in known}:
            notify(
                f"The model never learned these labels, so their rows count as mistakes: {listing(unseen)}."
            )
        per_class = []
        for label in [*self.classes, *unseen]:
            hits, rows, given = self.outcomes[label, label], truths[label], answers[label]
            per_class.append(
                ClassScore(
                    label, rows, hits / max(given, 1), hits / max(rows, 1), 2 * hits / max(rows + given, 1)
                )
            )
        mistakes = [
            Confusion(truth, answer, times)
            for (truth, answer), times in self.outcomes.items()
            if truth != answer
        ]
        accuracy = float(self.bins[2].sum() / n)
        middle, half = (
            accuracy + _Z**2 / (2 * n),
            _Z * math.sqrt(accuracy * (1 - accuracy) / n + (_Z / (2 * n)) ** 2),
        )
        return Evaluation(
            rows=n,
            accuracy=accuracy,
            interval=(max((middle - half) / (1 + _Z**2 / n), 0), min((middle + half) / (1 + _Z**2 / n), 1)),
            baseline=truths[self.classes[self.predictor.tally.class_weights.argmax()]] / n,
            log_loss=self.loss / n,
            ece=float(np.abs(self.bins[1] - self.bins[2]).sum() / n),
            auc=self._auc(),
            per_class=per_class,
            confusions=sorted(mistakes, key=lambda c: (-c.rows, str(c.truth), str(c.answer))),
            reliability=[
                Band(rows / n, sure / rows, hits / rows) for rows, sure, hits in self.bins.T.tolist() if rows
            ],
            coverage=self._coverage(n),
            unseen=unseen,
        )

    def _auc(self) -> float | None:
        _, positives, negatives = self.by_odds.table()
        pairs = positives.sum() * negatives.sum()
        return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else None

    def _coverage(self, n: int) -> list[Band]:
        confidence, hits, misses = self.by_confidence.table()[:, ::-1]
        answered, right = np.cumsum(hits + misses), np.cumsum(hits)
        marks = np.unique(np.searchsorted(answered, _COVERAGES * n - 1e-6))
        return [
            Band(float(answered[at] / n), float(confidence[at]), float(right[at] / answered[at]))
            for at in marks
        ]
