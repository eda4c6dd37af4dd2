"""The report's one pass over the rows, and the little that it keeps of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ...data.batch import Batch
from ...data.labels import Label, Labelled, positions
from ...data.sample import Sample
from ...engine.predictor import Predictor
from ..evaluate import Evaluation, Evaluator

_MISTAKES = 12


@dataclass(frozen=True)
class Mistake:
    confidence: float
    truth: Label
    row: Batch


@dataclass(frozen=True)
class Survey:
    evaluation: Evaluation
    mistakes: list[Mistake]  # The most confident first.
    sample: Sample | None  # Of the rows whose labels the model knows. Its codes index the model's classes.


def survey(predictor: Predictor, batches: Iterable[Labelled], n_jobs: int | None) -> Survey:
    evaluator, classes = Evaluator(predictor, n_jobs), predictor.tally.classes
    mistakes: list[Mistake] = []

    def evaluated() -> Iterator[Labelled]:
        for batch in batches:
            rows = batch.renamed(evaluator.rename)
            confidence, right = evaluator.add(rows)
            wrong = np.flatnonzero(~right)
            for at in wrong[np.argsort(-confidence[wrong], kind="stable")[:_MISTAKES]]:
                # Joining copies the row; a slice would keep its whole batch alive.
                row = Batch.join([rows.batch[at : at + 1]])
                mistakes.append(Mistake(confidence[at], rows.labels[rows.codes[at]], row))
            mistakes[:] = sorted(mistakes, key=lambda mistake: -mistake.confidence)[:_MISTAKES]
            known = Labelled(rows.batch, classes, positions(rows.labels, classes)[rows.codes])
            yield known if (known.codes >= 0).all() else known[np.flatnonzero(known.codes >= 0)]

    sample = Sample.draw(evaluated(), exact=lambda column: True)
    return Survey(evaluator.result(), mistakes, sample)
