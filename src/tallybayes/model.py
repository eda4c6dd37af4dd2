"""`NaiveBayes`, with the verbs that only a model of one label for each row has; and `load`."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np

from .analysis.answers import Rule, likeliest
from .analysis.decide import Costs, class_index
from .atomic import reading
from .base import Model, borrowed_file, read_to_answer
from .base import _unpickled as _unpickled  # Pickles of earlier releases look for it here.
from .data.labels import Label
from .engine.core import Engine, Parameters
from .engine.drift import notice_drift
from .engine.inference import Features
from .engine.settings import Priors
from .errors import InputError
from .features.base import LOG_TINY
from .features.memo import one_job
from .kernels import Array, _arrays
from .modelfile import container, header
from .tagger import Tagger

if TYPE_CHECKING:
    from .analysis.explain import Explanations


class NaiveBayes(Model):
    """A classifier for text, tables, matrices, images, vectors and mail.

    Args:
        features: One kind for all columns, such as `Text()`, or `{column: kind}`, in which None drops a
            column. The other columns' kinds are inferred.
        priors: `{label: probability}` in the wider population, or "uniform". By default, the classes are
            as common as in training.
        tune: Fit the model's few settings for accuracy and honest probabilities. False gives the textbook.
        n_jobs: Threads. -1 is all cores, and so is the default unless OMP_NUM_THREADS is set.
        interactions: Let tuning read a table's columns together, in pairs, regions and a joint Gaussian.
            False reads each column strictly on its own.
        remember: Keep at most this many training rows in the model, and retune on them as it grows.
            The saved model then holds those rows as they were given.

    `X` is a list of texts, a table (pandas, Polars, Arrow, a dict of columns or a list of dicts), an array
    or a sparse matrix. A call that fails or is interrupted leaves the model as it was, and any thread may
    call any method.

    >>> model = NaiveBayes().fit(["cheap pills", "cheap offer", "team meeting"], ["spam", "spam", "ham"])
    >>> model.predict(["cheap watches", "the meeting"]).tolist()
    ['spam', 'ham']
    """

    def __init__(
        self,
        features: Features = None,
        *,
        priors: Priors = None,
        tune: bool = True,
        n_jobs: int | None = None,
        interactions: bool = True,
        remember: int | None = None,
    ) -> None:
        self._engine.parameters = Parameters(features, priors, tune, n_jobs, interactions, remember)

    def retune(
        self, X: Any = None, y: Any = None, *, learned: bool | None = None, groups: Any = None
    ) -> Self:
        """Fit the settings again, and take the new ones if they are better. The counts stay as they are.

        Args:
            X, y: Labelled rows like those that the model will be asked about. Without them, the model uses
                the rows that it remembers.
            learned: Whether the model has learned these rows. By default, its ledger says.
            groups: As for `fit`.
        """
        if X is None and y is None:
            self._engine.retune()
        else:
            with self._engine.learning:
                self._engine.retune([self._engine.trained().labelled(X, y, groups=groups)], learned)
        return self

    def predict(self, X: Any) -> Array:
        """Each row's likeliest label. A `Notice` says so if the rows are unlike the training rows."""
        with self._engine.answering() as predictor:
            return likeliest(predictor, read_to_answer(predictor, X), self.n_jobs)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probabilities, as rows x classes, in the order of `classes_`.

        >>> texts, labels = ["cheap pills", "cheap offer", "team meeting"], ["spam", "spam", "ham"]
        >>> NaiveBayes(tune=False).fit(texts, labels).predict_proba(["cheap"]).round(3).tolist()
        [[0.176, 0.824]]
        """
        _arrays.normalise(scores := self._scores(X)[1], False)
        return scores

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`, finite even where a probability rounds to 0."""
        _arrays.normalise(scores := self._scores(X)[1], True)
        return scores

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Unnormalised scores; for the textbook, ln P(class) + the sum of ln P(feature | class)."""
        return self._scores(X)[1]

    def predict_left_out(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Array:
        """Probabilities for rows that were learned, each scored as if it had not been.

        They stand in for cross-validated predictions. A row is left out as it is in tuning: with its
        copies, and with the other rows of its group. `sample_weight` is what the rows were learned with.
        """
        from .engine.left_out import left_out_batches

        with self._engine.answering() as predictor, one_job():
            rows = predictor.state.labelled(X, y, sample_weight, groups=groups)
            pieces = left_out_batches(predictor.state, [rows], self.priors, self._engine.threads)
            left_out = np.concatenate([np.empty((0, len(predictor.labels))), *(some for _, some in pieces)])
            if sample_weight is None or np.all(sample_weight):
                return left_out
            # Rows of weight 0 were never learned, so their ordinary answers already leave them out.
            probabilities = self.predict_proba(X)
        probabilities[np.flatnonzero(sample_weight)] = left_out
        return probabilities

    def log_odds(self, X: Any, label: Label) -> Array:
        """ln P(label | x) / P(any other | x), finite even where the probability rounds to 1."""
        predictor, scores = self._scores(X)
        at = class_index(predictor, label)
        if len(predictor.labels) == 1:
            return np.full(len(scores), -LOG_TINY)
        return scores[:, at] - np.logaddexp.reduce(np.delete(scores, at, axis=1), axis=1)

    def log_evidence(self, X: Any) -> Array:
        """ln P(x), which is low for rows unlike any class. Only textbook models have it."""
        schema = self._engine.trained().tally.schema
        if schema.tuned or not all(field.kind.is_likelihood for field in schema.fields):
            raise InputError(
                "Tuned and complement scores are not probabilities of a row, so this model has no "
                "log_evidence. Train with tune=False and a multinomial or Bernoulli event model."
            )
        return np.logaddexp.reduce(self._scores(X)[1], axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows answered correctly. `tallybayes.evaluate` gives much more."""
        with self._engine.answering() as predictor:
            rows = predictor.state.labelled(X, y, sample_weight, asking=True)
            if not rows.rows:
                raise InputError("There are no rows to score. Give at least one.")
            notice_drift(predictor, rows.batch)
            answers = likeliest(predictor, rows.batch, self.n_jobs)
        right = answers.astype(object) == np.array(rows.labels, object)[rows.codes]
        return float(np.average(right, weights=rows.weights))

    def decide(
        self,
        X: Any,
        *,
        min_confidence: float | None = None,
        accuracy: float | None = None,
        costs: Costs | None = None,
        flag: Label = None,
        recall: float | None = None,
        precision: float | None = None,
    ) -> Array:
        """Labels, with None where the model is unsure or the row has no evidence.

        Args:
            min_confidence: Answer only from this probability.
            accuracy: Answer only where confident enough to be right this often, on rows like the training
                rows. `threshold` shows the confidence that this takes.
            costs: `{(truth, answer): cost}`. Other mistakes cost 1; the cheapest answer on average wins.
            flag: A label to give wherever it passes the threshold that had this `recall`, or this
                `precision`, in tuning. Other rows get the best of the other classes.

        >>> model = NaiveBayes(tune=False).fit(["cheap pills", "team meeting"], ["spam", "ham"])
        >>> model.decide(["cheap pills", "cheap meeting", "unheard of"], min_confidence=0.75).tolist()
        ['spam', None, None]
        """
        limits = {"min_confidence": min_confidence, "accuracy": accuracy, "costs": costs}
        return self._answers(X, **limits, flag=flag, recall=recall, precision=precision, abstain=True).labels

    def threshold(
        self,
        *,
        accuracy: float | None = None,
        flag: Label = None,
        recall: float | None = None,
        precision: float | None = None,
    ) -> float:
        """The probability from which `decide` answers for this accuracy, or flags for this target.

        It is infinite if tuning never reached the target.
        """
        with self._engine.answering() as predictor:
            rule = Rule(predictor, accuracy=accuracy, flag=flag, recall=recall, precision=precision)
        found = rule.threshold if flag is None else rule.flag_threshold
        if found is None:
            raise InputError("threshold needs a target. Give accuracy, or flag with recall or precision.")
        return found

    def explain(self, X: Any) -> Explanations:
        """A list with, for each row, terms that add up to the log-odds of its answer against the runner-up.

        >>> model = NaiveBayes(tune=False).fit(["cheap pills", "team meeting"], ["spam", "ham"])
        >>> term = model.explain(["so cheap"])[0].contributions[0]
        >>> term.feature, round(term.weight, 3)
        ('cheap', 0.693)
        """
        from .analysis.explain import explain

        with self._engine.answering() as predictor:
            return explain(predictor, predictor.state.read(X))


def engine_of(model: Model) -> Engine:
    """For the other fronts: files, the command line, the server and Spark."""
    return model._engine


def load(
    path: str | os.PathLike[str] | BinaryIO, *, encoder: str | os.PathLike[str] | None = None
) -> NaiveBayes | Tagger:
    """Open a model written by `save` or by the command line. It runs no code and downloads nothing.

    Args:
        path: The file, or a file object that is open for reading bytes.
        encoder: For a model with a text encoder, the folder where that encoder now is.

    >>> import io
    >>> file = io.BytesIO()
    >>> NaiveBayes().fit(["cheap pills", "team meeting"], ["spam", "ham"]).save(file)
    >>> load(io.BytesIO(file.getvalue())).predict(["cheap"]).tolist()
    ['spam']
    """
    opened: AbstractContextManager[BinaryIO]
    if isinstance(path, str | bytes | os.PathLike):
        name, opened = os.fsdecode(path), reading(path)
    else:
        name, opened = str(getattr(path, "name", "The file")), borrowed_file(path)
    with opened as file:
        data = container.read(file, name)
    saved = header.parse(data, name, {"encoder": os.fspath(encoder)} if encoder else {})
    state = saved.state
    if state.tally.schema.tagged:
        return Tagger(saved.features)._with(state)
    return NaiveBayes(
        saved.features,
        priors=saved.priors,
        tune=state.tally.schema.tuned,
        interactions=saved.interactions,
        remember=state.kept.size if state.kept else None,
    )._with(state)
