"""NaiveBayes: the public verbs."""

from __future__ import annotations

import io
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, Self, TypeVar

import numpy as np

from .atomic import replacing
from .data.labels import Label, class_array, matcher, read_labels
from .engine import sources, updating
from .engine.core import Engine, Parameters
from .engine.inference import Features
from .engine.predictor import Predictor
from .engine.settings import Priors, prior_probabilities
from .engine.state import State
from .errors import InputError, listing, quote
from .features.base import LOG_TINY, NotCounted
from .features.evidence import TopFeature
from .features.kind import is_whole
from .kernels import Array, _arrays
from .modelfile import container
from .modelfile import header as storage

if TYPE_CHECKING:
    from .analysis.decide import Costs
    from .analysis.explain import Explanation

_PARAMETERS = tuple(vars(Parameters()))
Value = TypeVar("Value")


class _Parameter(Generic[Value]):
    """An argument of `NaiveBayes`: the model's attribute, as scikit-learn wants, held by its engine."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: NaiveBayes | None, owner: type) -> Value:
        return getattr(Parameters if model is None else model._engine.parameters, self.name)

    def __set__(self, model: NaiveBayes, value: Value) -> None:
        setattr(model._engine.parameters, self.name, value)


class NaiveBayes:
    """A classifier for text, tables, matrices and images.

    features: one kind for all columns, or {column: kind}; None for a column drops it. The rest is inferred.
    priors: {label: probability} in the wider population, or "uniform". Default: training frequencies.
    tune: fit the model's few settings for accuracy and honest probabilities. False gives the textbook.
    n_jobs: threads. -1 is all cores, and so is the default unless OMP_NUM_THREADS is set.

    A call that fails or is interrupted leaves the model as it was, and any thread may call any method.
    """

    features = _Parameter[Features]()
    priors = _Parameter[Priors]()
    tune = _Parameter[bool]()
    n_jobs = _Parameter[int | None]()
    interactions = _Parameter[bool]()

    def __init__(
        self,
        features: Features = None,
        *,
        priors: Priors = None,
        tune: bool = True,
        n_jobs: int | None = None,
        interactions: bool = True,
    ) -> None:
        self._engine.parameters = Parameters(features, priors, tune, n_jobs, interactions)

    @cached_property
    def _engine(self) -> Engine:
        return Engine()

    # Learning.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these rows, starting afresh."""
        return self._fit_memory(X, y, sample_weight, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, with any new words, categories and classes. The first call fixes the schema.

        `classes` is never needed; those named have a probability of 0 until they have rows.
        """
        declared = [] if classes is None else read_labels(classes, "classes")[0]
        with self._engine.learning:
            if self._engine.state is None:
                return self._fit_memory(X, y, sample_weight, declared)
            self._engine.learn([self._engine.labelled(X, y, sample_weight)], declared)
        return self

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take out rows that were learned with these labels and weights."""
        with self._engine.learning:
            self._engine.forget([self._engine.labelled(X, y, sample_weight)])
        return self

    def decay(self, factor: float) -> Self:
        """Multiply every count by `factor`, so that rows learned later weigh more."""
        if not (isinstance(factor, Real) and 0 < factor <= 1):
            raise InputError(
                f"The decay factor is {quote(factor)}. Give a number above 0 and at most 1, such as 0.9."
            )
        self._engine.decay(float(factor))
        return self

    def retune(self, X: Any, y: Any, *, learned: bool) -> Self:
        """Fit the settings again on rows that are (`learned=True`) or are not in the counts."""
        with self._engine.learning:
            self._engine.retune([self._engine.labelled(X, y)], learned)
        return self

    # Answers.

    @property
    def classes_(self) -> Array:
        return class_array(self._engine.trained().tally.classes)

    def predict(self, X: Any) -> Array:
        predictor, scores, _ = self._scores(X)
        return predictor.labels[scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Array:
        _arrays.normalise(scores := self._scores(X)[1], False)
        return scores

    def predict_log_proba(self, X: Any) -> Array:
        _arrays.normalise(scores := self._scores(X)[1], True)
        return scores

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Unnormalised scores; for the textbook, ln P(class) + the sum of ln P(feature | class)."""
        return self._scores(X)[1]

    def log_odds(self, X: Any, label: Label) -> Array:
        """ln P(label | x) / P(any other | x), finite even where the probability rounds to 1."""
        predictor, scores, _ = self._scores(X)
        at = _class_index(predictor, label)
        if len(predictor.labels) == 1:
            return np.full(len(scores), -LOG_TINY)
        return scores[:, at] - np.logaddexp.reduce(np.delete(scores, at, axis=1), axis=1)

    def log_evidence(self, X: Any) -> Array:
        """ln P(x), which is low for rows unlike any class."""
        schema = self._engine.trained().tally.schema
        if schema.tuned or not all(field.kind.is_likelihood for field in schema.fields):
            raise InputError(
                "Tuned and complement scores are not probabilities of a row, so this model has no "
                "log_evidence. Train with tune=False and a multinomial or Bernoulli event model."
            )
        return np.logaddexp.reduce(self._scores(X)[1], axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows answered correctly."""
        with self._engine.answering() as predictor:
            rows = self._engine.labelled(X, y, sample_weight)
            if not rows.rows:
                raise InputError("There are no rows to score. Give at least one.")
            answers = predictor.labels[predictor.scores(rows.batch, self.n_jobs)[0].argmax(axis=1)]
        return float(
            np.average(
                answers.astype(object) == np.array(rows.labels, object)[rows.codes], weights=rows.weights
            )
        )

    def decide(
        self,
        X: Any,
        *,
        min_confidence: float | None = None,
        accuracy: float | None = None,
        costs: Costs | None = None,
    ) -> Array:
        """Labels, with None where the model is unsure or the row has no evidence.

        accuracy: answer only where confident enough to be right this often, on data like the training data.
        costs: {(truth, answer): cost}. Other mistakes cost 1, and the cheapest answer on average wins.
        """
        from .analysis.decide import Rule

        predictor, scores, informed = self._scores(X)
        _arrays.normalise(scores, False)
        return Rule(predictor, min_confidence, accuracy, costs).apply(scores, informed)[0]

    def explain(self, X: Any) -> list[Explanation]:
        """For each row, terms that add up to the log-odds of its answer against the runner-up."""
        from .analysis.explain import explain

        with self._engine.answering() as predictor:
            return explain(predictor, predictor.tally.schema.read(X))

    def top_features(self, label: Label, n: int = 10) -> list[TopFeature]:
        """What best marks a class out from the others, with counts and conditional probabilities."""
        from .analysis.explain import top_features

        if not is_whole(n, 0, 2**62):
            raise InputError(f"n is {quote(n)}. Give how many features to list.")
        with self._engine.answering() as predictor:
            return top_features(predictor, _class_index(predictor, label), n)

    # New models from old.

    def blank(self) -> Self:
        """A model with this schema and these settings, but no counts."""
        state = self._engine.trained()
        return self._with(replace(state, tally=state.tally.blank(), decayed=False, pruned=False))

    def prune(self, min_count: float) -> Self:
        """A smaller model, without features seen under `min_count` times. It only predicts and explains."""
        if not (isinstance(min_count, Real) and 0 <= min_count < np.inf):
            raise InputError(f"min_count is {quote(min_count)}. Give a number of 0 or more, such as 2.")
        with self._engine.reading() as state:
            try:
                tally = state.tally.copy(min_count=float(min_count))
            except NotCounted as error:  # No rows give a phrase a larger count than its own words.
                raise InputError(
                    f"The model is damaged: its counts do not account for {error}. Train it again."
                ) from None
            return self._with(replace(state, tally=tally, pruned=True))

    def __add__(self, other: NaiveBayes) -> Self:
        if not isinstance(other, NaiveBayes):
            return NotImplemented
        with self._engine.reading() as ours, other._engine.reading() as theirs:
            total = ours.plus(theirs)
        prior_probabilities(self.priors, total.tally)
        return self._with(total)

    def __radd__(self, other: int) -> Self:
        """So that `sum(models)` works."""
        return self + self.blank() if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: NaiveBayes) -> Self:
        if not isinstance(other, NaiveBayes):
            return NotImplemented
        with self._engine.reading() as ours, other._engine.reading() as theirs:
            rest = self._with(ours.minus(theirs))
        rest.priors = updating.priors_left(self.priors, ours, rest._engine.trained())
        return rest

    # Files and pickles.

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write one file, which takes the place of any old one only when it is complete.

        `path` may also be a file object that is open for writing bytes.
        """
        parts = self._dump()
        with replacing(path) if isinstance(path, str | bytes | os.PathLike) else _binary(path) as file:
            for part in parts:
                file.write(part)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), self.get_params(), self._engine.state and b"".join(self._dump()))

    def __repr__(self) -> str:
        from .analysis import views

        return views.model_repr(self)

    def _repr_html_(self) -> str:
        from .analysis import views

        return views.model_html(self)

    # scikit-learn's estimator protocol, which needs no import of it until it asks for tags.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PARAMETERS}

    def set_params(self, **params: Any) -> Self:
        """`priors` and `n_jobs` take effect at once; `features` and `tune` at the next `fit`."""
        if unknown := [name for name in params if name not in _PARAMETERS]:
            raise InputError(
                f"NaiveBayes has no parameter {listing(unknown)}. It has {listing(_PARAMETERS)}."
            )
        self._engine.set_parameters(**params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._engine.state is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        accepted = InputTags(
            one_d_array=True, three_d_array=True, sparse=True, categorical=True, string=True, allow_nan=True
        )
        return Tags(
            "classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=accepted
        )

    def _fit_memory(self, X: Any, y: Any, sample_weight: Any, declared: list[Label] | None) -> Self:
        trainer = self._engine.trainer()
        self._engine.begin(trainer.train(sources.in_memory(X, y, sample_weight, self.features), declared))
        return self

    def _with(self, state: State) -> Self:
        model = type(self)(**self.get_params())
        model._engine.begin(state)
        return model

    def _scores(self, X: Any) -> tuple[Predictor, Array, Array]:
        with self._engine.answering() as predictor:
            return predictor, *predictor.scores(predictor.tally.schema.read(X), self.n_jobs)

    def _dump(self) -> list[bytes]:
        with self._engine.reading() as state:
            prior_probabilities(self.priors, state.tally)
            return list(storage.dump(storage.Saved(state, self.features, self.priors)))

    # TEMPORARY, until their users have moved to the engine.
    _state = property(lambda self: self._engine.state)
    _reading = property(lambda self: self._engine._publishing)
    _trained = property(lambda self: self._engine.trained)
    _answering = property(lambda self: self._engine.answering)
    _labelled = property(lambda self: self._engine.labelled)
    _learn = property(lambda self: self._engine.learn)

    def _current_predictor(self) -> Predictor:
        with self._engine.answering() as predictor:
            return predictor


def engine_of(model: NaiveBayes) -> Engine:
    """For the other fronts: files, the command line, the server and Spark."""
    return model._engine


def load(path: str | os.PathLike[str] | BinaryIO) -> NaiveBayes:
    """Open a model written by `save` or by the command line. No code in the file is ever run."""
    is_path = isinstance(path, str | bytes | os.PathLike)
    name = os.fsdecode(path) if is_path else str(getattr(path, "name", "The file"))  # type: ignore[arg-type]
    with open(path, "rb") if is_path else _binary(path) as file:  # type: ignore[arg-type]
        container.check_signature(start := file.read(len(container.SIGNATURE)), name)
        saved = storage.parse(start + file.read(), name)
    return NaiveBayes(saved.features, priors=saved.priors, tune=saved.state.tally.schema.tuned)._with(
        saved.state
    )


def _binary(file: Any) -> AbstractContextManager[BinaryIO]:
    """The user's own file object, which stays open."""
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "read") or hasattr(file, "write")):
        raise InputError(f"{quote(file)} cannot hold a model. Give a path, or a file opened in binary mode.")
    return nullcontext(file)


def _unpickled(cls: type[NaiveBayes], params: dict[str, Any], data: bytes | None) -> NaiveBayes:
    model = cls(**params)
    return model._with(storage.parse(data, "The pickled model").state) if data else model


def _class_index(predictor: Predictor, label: Label) -> int:
    classes = predictor.tally.classes
    if (named := matcher(classes)(label)) not in classes:
        raise InputError(f"The model has no class {quote(label)}. Its classes are {listing(classes)}.")
    return classes.index(named)
