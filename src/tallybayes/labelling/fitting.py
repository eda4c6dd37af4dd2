"""The model of the labels so far, and how good it is.

Rows that were asked for being hard say little of the rest. So the model learns from all the labels, but is
measured only on the random rows: those that begin the pool's order, up to the first without an answer.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar

import numpy as np

from ..analysis.evaluate import evaluate
from ..analysis.summary import Summary
from ..analysis.tag_evaluation import evaluate_tags
from ..base import Model
from ..data.batch import Batch
from ..data.labels import Labelled, attach
from ..data.tags import tag_sets
from ..engine.core import Engine
from ..engine.estimate import wilson_interval
from ..engine.inference import Features, given_kind
from ..engine.predictor import Predictor
from ..engine.sources import Batches
from ..engine.tag_settings import TagEstimate
from ..errors import InputError, hushed
from ..features import Kind, Text
from ..kernels import Array, _arrays
from ..model import NaiveBayes, engine_of
from ..tagger import Tagger
from ..tagging.block import sigmoid
from .labels import typed
from .pool import Answer, Pool

FEWEST_TO_MEASURE = 10  # On fewer random rows, the estimate's range is most of the scale.
TARGET_ACCURACY = 0.95
_ROWS_TO_INFER = 2000  # From so many of the pool's rows, the text columns are told from the others.
_CURVE_POINTS = 5
_CURVE_SHARE = 0.7  # A point of the curve learns at most this share of the labels, leaving some to test on.


@dataclass(frozen=True)
class Fitted:
    """A model that no longer changes."""

    model: Model
    predictor: Predictor


class Fitter:
    """For one label a row. `TagFitter` is for any number."""

    model_type: ClassVar[type[NaiveBayes | Tagger]] = NaiveBayes

    def __init__(self, pool: Pool, features: Features, encoder: str | None, n_jobs: int | None) -> None:
        self._pool, self._n_jobs = pool, n_jobs
        # A few labelled rows cannot tell a text from a category, so that is settled on the pool.
        sample = attach(batch := pool.batch[pool.order[:_ROWS_TO_INFER]], [0] * batch.rows)
        engine = engine_of(NaiveBayes(features, tune=False))
        hushed(lambda: engine.train([sample]))
        kinds = engine.trained().tally.schema.kinds()
        self.texts = [name for name, kind in kinds.items() if isinstance(kind, Text)]
        if encoder and not self.texts:
            raise InputError("An encoder was given, but no column is text. Name one with --kind COLUMN=text.")
        inferred = {name: Text() for name in self.texts if given_kind(features, name) is None}
        self._features = features if isinstance(features, Kind) else {**(features or {}), **inferred} or None
        self._encoder = encoder
        self._curve_models: dict[tuple[tuple[int, Answer], ...], Fitted | None] = {}

    def random_rows(self, answers: Mapping[int, Answer]) -> list[int]:
        answered = takewhile(answers.__contains__, map(int, self._pool.order))
        return [row for row in answered if answers[row] is not None]

    def fit(self, answers: Mapping[int, Answer], test_rows: Sequence[int] = ()) -> Fitted | None:
        """None until two rows differ in their labels."""
        labels = _labels(answers)
        if len(set(labels.values())) < 2:
            return None
        source = Batches([self._labelled(labels, list(labels))], notations=self._pool.notations)
        source.target = self._pool.target
        engine = engine_of(model := self.model_type(self._features, n_jobs=self._n_jobs))
        hushed(lambda: engine.train(source, encoder=self._encoder))
        measured = self._labelled(labels, test_rows) if len(test_rows) >= FEWEST_TO_MEASURE else None
        hushed(lambda: self._estimate(engine, measured))
        with engine.answering() as predictor:
            return Fitted(model, predictor)

    def selector(self, answers: Mapping[int, Answer]) -> Fitted | None:
        """The model whose uncertainty chooses the rows to ask. It has not learned the random ones.

        If it had, no row like those would be asked. Each would then lack the labelled neighbours that a new
        row has, and the estimate would be three or four points low.
        """
        test_rows = set(self.random_rows(answers))
        return self.fit({row: answer for row, answer in answers.items() if row not in test_rows})

    def progress(self, fit: Fitted, answers: Mapping[int, Answer]) -> dict[str, Any] | None:
        """The estimate, the learning curve, and the share of rows that can be answered at the target."""
        if not (summary := fit.model.summary()).estimate:
            return None
        labels, test_rows = _labels(answers), self.random_rows(answers)
        figures = self._figures(summary, [labels[row] for row in test_rows])
        curve = [*self._curve(labels, test_rows), (len(labels), figures["value"])]
        return figures | {"rows": len(test_rows), "curve": curve}

    def _curve(self, labels: Mapping[int, Answer], test_rows: list[int]) -> list[tuple[int, float]]:
        """Models of the first 10, 20, 40... labels, each measured on the random rows that came after."""
        sizes = [size for doubling in range(20) if (size := 10 << doubling) <= _CURVE_SHARE * len(labels)]
        prefixes = [tuple(labels.items())[:size] for size in sizes[-_CURVE_POINTS:]]
        known = self._curve_models
        self._curve_models = {
            prefix: known[prefix] if prefix in known else self.fit(dict(prefix)) for prefix in prefixes
        }
        points = []
        for prefix, fit in self._curve_models.items():
            later = sorted(set(test_rows) - dict(prefix).keys())
            if fit and len(later) >= FEWEST_TO_MEASURE:
                points.append((len(prefix), hushed(partial(self._score, fit, self._labelled(labels, later)))))
        return points

    def _labelled(self, labels: Mapping[int, Answer], rows: Sequence[int]) -> Labelled:
        """Some of the labelled rows, whose labels have the type that all of them give."""
        y = dict(zip(labels, typed(labels.values()), strict=True))
        return self._attach(self._pool.batch[np.array(rows)], [y[row] for row in rows])

    # What differs for tags.

    def margins(self, fit: Fitted, batch: Batch) -> Array:
        """How far each row's answer is from being another."""
        _arrays.normalise(probabilities := fit.predictor.scores(batch)[0], False)
        runner_up, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
        return best - runner_up

    def _attach(self, batch: Batch, y: list[Any]) -> Labelled:
        return attach(batch, y)

    def _estimate(self, engine: Engine, test_rows: Labelled | None) -> None:
        engine.estimate_on(test_rows)

    def _score(self, fit: Fitted, rows: Labelled) -> float:
        return evaluate(fit.predictor, [rows], 1).accuracy

    def _figures(self, summary: Summary, test_labels: list[Answer]) -> dict[str, Any]:
        assert summary.estimate
        answered = {target["accuracy"]: target["answered"] for target in summary.thresholds}
        return {
            "figure": "Accuracy",
            "value": summary.estimate["accuracy"],
            "range": summary.estimate["range"],
            "answerable": answered.get(TARGET_ACCURACY, 0),
        }


class TagFitter(Fitter):
    model_type = Tagger

    def margins(self, fit: Fitted, batch: Batch) -> Array:
        """The lower, the more of a row's tags are in doubt."""
        probabilities = sigmoid(fit.predictor.scores(batch)[0])
        return -(probabilities * (1 - probabilities)).sum(axis=1)

    def _attach(self, batch: Batch, y: list[Any]) -> Labelled:
        return attach(batch, tag_sets(y, "y"))

    def _estimate(self, engine: Engine, test_rows: Labelled | None) -> None:
        engine.estimate_on(None)
        with engine.answering() as predictor:
            state, tagging = predictor.state, predictor.settings.tagging
            if test_rows is None or tagging is None:
                return
            found = evaluate_tags(predictor, [test_rows], 1, learned=True)
        estimate = TagEstimate(found.micro_f1, found.precision_at_1, found.log_loss, found.rows)
        tagging = replace(tagging, estimate=estimate)
        engine.begin(replace(state, settings=replace(state.settings, tagging=tagging)))

    def _score(self, fit: Fitted, rows: Labelled) -> float:
        return evaluate_tags(fit.predictor, [rows], 1).micro_f1

    def _figures(self, summary: Summary, test_labels: list[Answer]) -> dict[str, Any]:
        assert summary.estimate
        value = summary.estimate["micro_f1"]
        # One row's tags are right or wrong together, so the range is that of a share of the tagged rows.
        bounds = wilson_interval(value, sum(map(bool, test_labels)))
        return {"figure": "Micro-F1", "value": value, "range": bounds, "answerable": None}


def _labels(answers: Mapping[int, Answer]) -> dict[int, Answer]:
    """Without the rows that were skipped."""
    return {row: answer for row, answer in answers.items() if answer is not None}
