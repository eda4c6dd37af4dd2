"""The report's pass over the rows, and the little that it keeps of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...data.batch import Batch
from ...data.labels import Labelled, only, positions
from ...data.sample import Sample
from ...kernels import Array
from ..evaluate import Evaluation, Evaluator
from ..scoring import ScoredRows
from ..summary import is_lopsided
from .cases import Case, case_of, explainers, label_of
from .periods import Timeline

_MISTAKES = 12
_RISKIEST = 6


@dataclass(frozen=True)
class Survey:
    evaluation: Evaluation
    mistakes: list[Case]  # The most confident first.
    riskiest: list[Case]  # Where one of two classes is rare, the rows likeliest to be of it.
    sample: Sample | None  # Of the rows whose labels the model knows. Its codes index the model's classes.
    timeline: Timeline | None  # By the model's first column of dates.
    warning: str | None  # That the rows are unlike the training rows.


class HighestRows:
    """The few rows with the highest values, by their position among all rows."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: list[tuple[float, int, Labelled]] = []

    def offer(self, rows: Labelled, start: int, values: Array, among: Array) -> None:
        """`start` is the position of the first row, and `among` the indices of those that may be kept."""
        for at in among[np.argsort(-values[among], kind="stable")[: self._most]].tolist():
            row = only(rows[at : at + 1], np.ones(1, bool))
            # Joining copies the row; a slice would keep its whole batch alive.
            self._kept.append((-values[at], start + at, replace(row, batch=Batch.join([row.batch]))))
        self._kept = sorted(self._kept, key=lambda kept: kept[:2])[: self._most]

    @property
    def rows(self) -> dict[int, Labelled]:
        return {position: row for _, position, row in self._kept}


def survey(scored: ScoredRows) -> Survey:
    predictor = scored.predictor
    evaluator, classes = Evaluator(predictor, learned=scored.learned), predictor.tally.classes
    rare = evaluator.rarer if is_lopsided(predictor.tally.class_weights) else None
    wrong, risky = HighestRows(_MISTAKES), HighestRows(_RISKIEST)
    dates = [name for name, cells in predictor.tally.schema.columns.items() if cells == "date"]
    timeline = Timeline(dates[0]) if dates else None

    def evaluated() -> Iterator[Labelled]:
        start = 0
        for rows, scores in scored:
            right = evaluator.take(rows, probabilities := scores)
            wrong.offer(rows, start, probabilities.max(axis=1), np.flatnonzero(~right))
            if rare is not None:
                risky.offer(rows, start, probabilities[:, rare], np.arange(rows.rows))
            codes = positions(rows.labels, classes)[rows.codes]
            if timeline:
                timeline.add(
                    rows, start, right, codes == evaluator.rarer, probabilities[:, evaluator.rarer or 0]
                )
            start += rows.rows
            known = Labelled(rows.batch, classes, codes, rows.weights)
            yield known if (codes >= 0).all() else known[np.flatnonzero(codes >= 0)]

    sample = Sample.draw(evaluated(), exact=lambda column: True)
    evaluation = evaluator.result()

    shown = wrong.rows | risky.rows
    mistakes, riskiest = [], []
    for explainer, chosen in explainers(scored, shown):
        misses = [shown[at] for at in chosen if at in wrong.rows]
        mistakes += [case_of(explainer, row, against=label_of(row)) for row in misses]
        riskiest += [case_of(explainer, shown[at], evaluation.rarer) for at in chosen if at in risky.rows]
    # A narrow mistake can come out right when other rows are left out with it.
    mistakes = [case for case in mistakes if case.explanation.label != case.truth]
    return Survey(
        evaluation, _surest_first(mistakes), _surest_first(riskiest), sample, timeline, scored.drift.remark()
    )


def _surest_first(cases: list[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: -case.explanation.confidence)
