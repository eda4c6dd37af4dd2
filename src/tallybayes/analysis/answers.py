"""The one record of a model's answers, which Python, the command line, the server and Spark all give.

Rows are scored a piece at a time, and each piece is cut down to its answers at once, so memory follows
the answers and not rows times classes. `predict --text` imports this, so it stays free of PyArrow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from ..data.batch import Batch
from ..data.labels import Label, names_in
from ..engine.predictor import MOST_HELD, Predictor, is_one_piece
from ..errors import InputError, quote
from ..features.kind import is_whole
from ..kernels import Array, _arrays
from ..tagging.block import sigmoid
from ..tagging.predictor import TagPredictor
from ..threads import each, thread_count
from . import decide
from .decide import Costs

OPTIONS = ("min_confidence", "accuracy", "costs", "flag", "recall", "precision", "top", "proba")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Answers:
    """What some rows were answered. The last three arrays have no columns unless they were asked for."""

    names: list[str]  # Those of `columns`.
    labels: Array  # None for a row that got no answer. From a tagger, each is a list of tags.
    # The probability of the answer, even if it was withheld. From a tagger, a list with one for each tag.
    confidence: Array
    top_labels: Array  # rows x top, the likeliest first
    top_probabilities: Array
    probabilities: Array  # rows x classes

    def columns(self) -> dict[str, Array]:
        """The answers as a table."""
        columns = [self.labels, self.confidence]
        for rank in range(self.top_labels.shape[1]):
            columns += [self.top_labels[:, rank], self.top_probabilities[:, rank]]
        columns += [self.probabilities[:, at] for at in range(self.probabilities.shape[1])]
        return dict(zip(self.names, columns, strict=True))

    def records(self) -> list[dict[str, Any]]:
        """The table's rows, in plain values."""
        cells = (column.tolist() for column in self.columns().values())
        return [dict(zip(self.names, row, strict=True)) for row in zip(*cells, strict=True)]


class Rule:
    """How probabilities become answers: the options of `decide` and `predict`, checked against a model.

    With `abstain`, or any option but `top` and `proba`, a row that is unsure or has no evidence gets None.
    A rule holds no counts, so it is cheap to send to another process.
    """

    def __init__(
        self,
        predictor: Predictor,
        *,
        min_confidence: float | None = None,
        accuracy: float | None = None,
        costs: Costs | None = None,
        flag: Label = None,
        recall: float | None = None,
        precision: float | None = None,
        top: int | None = None,
        proba: bool = False,
        abstain: bool = False,
    ) -> None:
        if top is not None and not is_whole(top, 1, 2**62):
            raise InputError(f"top (k) is {quote(top)}. Give how many classes to list: 1 or more.")
        if not isinstance(proba, bool | np.bool_):
            raise InputError(f"proba is {quote(proba)}. Give True or False.")
        if flag is not None and (costs is not None or accuracy is not None):
            raise InputError(
                "flag cannot go with costs or accuracy, which choose answers another way. Give one."
            )
        if isinstance(predictor, TagPredictor):
            _refuse_for_tagger(accuracy=accuracy, costs=costs, flag=flag, recall=recall, precision=precision)
        classes, self._tag_cut = names_in(predictor.tally.classes), min_confidence
        self._thresholds = decide.least_confidence(predictor, min_confidence, accuracy)
        self._costs = None if costs is None else decide.extra_costs(costs, classes)
        self._flag = decide.flag_for(predictor, flag, recall, precision)
        self._top, self._proba = min(top or 0, len(classes)), proba
        self._abstains = abstain or any(limit is not None for limit in (self._thresholds, costs, flag))
        self._labels = predictor.labels

        ranks = [f"top_{rank + 1}" for rank in range(self._top)]
        self.label_names = ["prediction", *ranks]  # The other columns hold probabilities.
        self.names = ["prediction", "confidence"]
        self.names += [name for rank in ranks for name in (rank, f"{rank}_probability")]
        self.names += [f"p_{label}" for label in classes] if proba else []

    @property
    def threshold(self) -> float | None:
        """The confidence from which the expected sort of row is answered."""
        return None if self._thresholds is None else float(self._thresholds[0])

    @property
    def flag_threshold(self) -> float | None:
        """The probability of the flagged class from which it is the answer, for the expected sort of row."""
        return None if self._flag is None else float(self._flag.thresholds[0])

    def describe(self) -> str | None:
        """The thresholds in force, for a person to read. None if there are none, or none can be met."""
        sentences = []
        if self._flag and self._flag.thresholds[0] <= 1:
            label = quote(self._flag.label)
            sentences.append(f"Flagging {label} from a probability of {self.flag_threshold:.3g}.")
        if self.threshold is not None and self.threshold <= 1:
            sentences.append(f"Answering from a confidence of {self.threshold:.3g}.")
        return " ".join(sentences) or None

    def answer(self, predictor: Predictor, batch: Batch, n_jobs: int | None = 1) -> Answers:
        """The answers to all of a batch's rows."""
        reduce = (
            partial(self._tag_piece, predictor) if isinstance(predictor, TagPredictor) else self._answer_piece
        )
        pieces = _by_piece(reduce, predictor, batch, n_jobs)
        arrays = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
        return Answers(self.names, *arrays)

    def pieces(
        self, predictor: Predictor, batch: Batch, n_jobs: int | None = 1
    ) -> Iterator[tuple[slice, Answers]]:
        """Runs of rows with their answers, each small even with `proba`. No rows give one empty run."""
        step = max(MOST_HELD // len(self.names), 1)
        for start in range(0, max(batch.rows, 1), step):
            cut = slice(start, min(start + step, batch.rows))
            yield cut, self.answer(predictor, batch[cut], n_jobs)

    def _answer_piece(self, scores: Array, informed: Array) -> tuple[Array, ...]:
        # Scores are ranked before they become probabilities, of which many can round to 0 or 1.
        chosen = self._flag.best_other(scores) if self._flag else scores.argmax(axis=1)
        ranked = _best_first(scores, self._top)
        _arrays.normalise(probabilities := scores, False)
        if flag := self._flag:
            chosen[probabilities[:, flag.index] >= flag.thresholds[_sorts(informed)]] = flag.index
        elif self._costs:
            chosen = decide.cheapest(probabilities, self._costs)
        rows = np.arange(len(chosen))
        labels, confidence = self._labels.take(chosen), probabilities[rows, chosen]
        if self._abstains:
            labels = labels.astype(object)
            least = 0 if self._thresholds is None else self._thresholds[_sorts(informed)]
            labels[(informed == 0) | (confidence < least)] = None
        return labels, confidence, *self._extras(probabilities, ranked)

    def _tag_piece(self, predictor: TagPredictor, scores: Array, informed: Array) -> tuple[Array, ...]:
        rows, tags = np.nonzero(predictor.given(scores, _sorts(informed), self._tag_cut))
        bounds = np.searchsorted(rows, np.arange(len(scores) + 1)).tolist()

        def by_row(values: list[Any]) -> Array:
            return np.fromiter((values[start:end] for start, end in pairwise(bounds)), object, len(scores))

        given = by_row(self._labels[tags].tolist()), by_row(sigmoid(scores[rows, tags]).tolist())
        probabilities = sigmoid(scores) if self._top or self._proba else scores
        return *given, *self._extras(probabilities, _best_first(scores, self._top))

    def _extras(self, probabilities: Array, ranked: Array) -> tuple[Array, Array, Array]:
        """What `top` and `proba` ask for."""
        nothing = np.empty((len(ranked), 0))  # An empty slice of the probabilities would keep them all alive.
        everything = probabilities if self._proba else nothing
        if not self._top:
            return nothing, nothing, everything
        return self._labels[ranked], np.take_along_axis(probabilities, ranked, axis=1), everything


def _sorts(informed: Array) -> Array:
    """Each row's place in `Predictor.by_sort`. A row without evidence counts as the expected sort."""
    return np.maximum(informed, 1) - 1


def _refuse_for_tagger(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"This model is a Tagger, which takes no {name}. To set the probability from which a tag is "
                "given, use min_confidence (--min-confidence)."
            )


def likeliest(predictor: Predictor, batch: Batch, n_jobs: int | None = 1) -> Array:
    """Each row's likeliest label, without the cost of working out its probability."""
    best = _by_piece(lambda scores, _: scores.argmax(axis=1), predictor, batch, n_jobs)
    return predictor.labels[best[0] if len(best) == 1 else np.concatenate(best)]


def _by_piece(
    reduce: Callable[[Array, Array], Result], predictor: Predictor, batch: Batch, n_jobs: int | None
) -> list[Result]:
    """`reduce` of each piece's scores and of whether its rows gave evidence, in order."""
    if not batch.rows or is_one_piece(batch, n_jobs):
        return [reduce(*predictor.scores(batch))]
    return each(
        lambda cut: reduce(*predictor.scores(batch[cut])), predictor.cuts(batch), thread_count(n_jobs)
    )


def _best_first(scores: Array, n: int) -> Array:
    """Each row's n best classes. Of equal ones the first leads, as it does in `predict`."""
    if not n:
        return np.empty((len(scores), 0), np.intp)
    if n > 16:  # A sort costs about as much as this many passes over the scores.
        return np.argsort(-scores, axis=1, kind="stable")[:, :n]
    left, rows, best = scores.copy(), np.arange(len(scores)), np.empty((len(scores), n), np.intp)
    for rank in range(n):
        best[:, rank] = left.argmax(axis=1)
        left[rows, best[:, rank]] = -np.inf
    return best
