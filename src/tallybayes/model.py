"""NaiveBayes: the public verbs."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .atomic import replacing
from .data import memory
from .data.labels import Label, Labelled, attach, class_array, matcher, read_labels
from .engine import schema as schemas
from .engine import training, updating
from .engine.predictor import Predictor
from .engine.schema import Features
from .engine.settings import Priors, check_priors, prior_probabilities
from .engine.state import State
from .engine.training import Trainer
from .errors import InputError, NotTrained, listing, notify, quote
from .features.base import LOG_TINY, NotCounted, TopFeature, is_whole
from .kernels import Array, _arrays, _core
from .modelfile import container
from .modelfile import header as storage
from .threads import thread_count

if TYPE_CHECKING:
    from .analysis.decide import Costs
    from .analysis.explain import Explanation

_PARAMETERS = ("features", "priors", "tune", "n_jobs")


class NaiveBayes:
    """A classifier for text, tables, matrices and images.

    features: one kind for all columns, or {column: kind}; None for a column drops it. The rest is inferred.
    priors: {label: probability} in the wider population, or "uniform". Default: training frequencies.
    tune: fit the model's few settings for accuracy and honest probabilities. False gives the textbook.
    n_jobs: threads. -1 is all cores, and so is the default unless OMP_NUM_THREADS is set.

    A call that fails or is interrupted leaves the model as it was, and any thread may call any method.
    """

    def __init__(
        self,
        features: Features = None,
        *,
        priors: Priors = None,
        tune: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.features, self.priors, self.tune, self.n_jobs = features, priors, tune, n_jobs
        self._state: State | None = None
        self._predictor: Predictor | None = None
        self._told_of_growth = False
        # Learners take turns on the first lock, and hold the second only to publish their result.
        self._learning, self._reading = threading.RLock(), threading.RLock()

    # Learning.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these rows, starting afresh."""
        return self._fit_memory(X, y, sample_weight, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, with any new words, categories and classes. The first call fixes the schema.

        `classes` is never needed; those named have a probability of 0 until they have rows.
        """
        declared = [] if classes is None else read_labels(classes, "classes")[0]
        with self._learning:
            if self._state is None:
                return self._fit_memory(X, y, sample_weight, declared)
            self._learn([self._labelled(X, y, sample_weight)], declared)
        return self

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take out rows that were learned with these labels and weights."""
        with self._learning:
            self._forget([self._labelled(X, y, sample_weight)])
        return self

    def decay(self, factor: float) -> Self:
        """Multiply every count by `factor`, so that rows learned later weigh more."""
        if not (isinstance(factor, Real) and 0 < factor <= 1):
            raise InputError(
                f"The decay factor is {quote(factor)}. Give a number above 0 and at most 1, such as 0.9."
            )
        with self._learning:
            state = self._trained()
            state.require_unpruned("decay")
            if factor < 1:
                self._publish(replace(state, tally=state.tally.copy(scale=float(factor)), decayed=True))
        return self

    def retune(self, X: Any, y: Any, *, learned: bool) -> Self:
        """Fit the settings again on rows that are (`learned=True`) or are not in the counts."""
        with self._learning:
            self._retune([self._labelled(X, y)], learned)
        return self

    # Answers.

    @property
    def classes_(self) -> Array:
        return class_array(self._trained().tally.classes)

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
        schema = self._trained().tally.schema
        if schema.tuned or any(field.kind.options.get("event") == "complement" for field in schema.fields):
            raise InputError(
                "Tuned and complement scores are not probabilities of a row, so this model has no "
                "log_evidence. Train with tune=False and a multinomial or Bernoulli event model."
            )
        return np.logaddexp.reduce(self._scores(X)[1], axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows answered correctly."""
        with self._answering() as predictor:
            rows = self._labelled(X, y, sample_weight)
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

        with self._answering() as predictor:
            return explain(predictor, predictor.tally.schema.read(X))

    def top_features(self, label: Label, n: int = 10) -> list[TopFeature]:
        """What best marks a class out from the others, with counts and conditional probabilities."""
        from .analysis.explain import top_features

        if not is_whole(n, 0, 2**62):
            raise InputError(f"n is {quote(n)}. Give how many features to list.")
        with self._answering() as predictor:
            return top_features(predictor, _class_index(predictor, label), n)

    # New models from old.

    def blank(self) -> Self:
        """A model with this schema and these settings, but no counts."""
        state = self._trained()
        return self._with(replace(state, tally=state.tally.blank(), decayed=False, pruned=False))

    def prune(self, min_count: float) -> Self:
        """A smaller model, without features seen under `min_count` times. It only predicts and explains."""
        if not (isinstance(min_count, Real) and 0 <= min_count < np.inf):
            raise InputError(f"min_count is {quote(min_count)}. Give a number of 0 or more, such as 2.")
        with self._reading:
            state = self._trained()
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
        with self._both(other) as (ours, theirs):
            total = ours.plus(theirs)
        prior_probabilities(self.priors, total.tally)
        return self._with(total)

    def __radd__(self, other: int) -> Self:
        """So that `sum(models)` works."""
        return self + self.blank() if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: NaiveBayes) -> Self:
        if not isinstance(other, NaiveBayes):
            return NotImplemented
        with self._both(other) as (ours, theirs):
            rest = self._with(ours.minus(theirs))
        rest.priors = updating.priors_left(self.priors, ours, rest._trained())
        return rest

    # Files and pickles.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which takes the place of any old one only when it is complete."""
        parts = self._dump()
        with replacing(path) as file:
            file.writelines(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), self.get_params(), self._state and b"".join(self._dump()))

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
        with self._learning, self._reading:
            if self._state and "priors" in params:
                prior_probabilities(params["priors"], self._state.tally, self._expected(self._state))
            vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        accepted = InputTags(
            one_d_array=True, three_d_array=True, sparse=True, categorical=True, string=True, allow_nan=True
        )
        return Tags(
            "classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=accepted
        )

    # Shared with the file, command line and Spark fronts.

    def _trained(self) -> State:
        if self._state is None:
            raise NotTrained("This model has not been trained. Call fit, or load a saved model.")
        return self._state

    def _trainer(self, event: str | None = None) -> Trainer:
        schemas.check_features(self.features)
        check_priors(self.priors)
        if not isinstance(self.tune, bool | np.bool_):
            raise InputError(f"tune is {quote(self.tune)}. Give True or False.")
        return Trainer(self.features, bool(self.tune), thread_count(self.n_jobs), event)

    def _labelled(self, X: Any, y: Any, sample_weight: Any = None) -> Labelled:
        tally = self._trained().tally
        return attach(tally.schema.read(X), y, sample_weight).renamed(matcher(tally.classes))

    def _fit_memory(self, X: Any, y: Any, sample_weight: Any, declared: list[Label] | None) -> Self:
        """`declared` is None for `fit`, and lists the classes to come for a first `partial_fit`."""
        trainer = self._trainer()
        batch, inputs = memory.for_training(X, schemas.dropped(self.features))
        rows = attach(batch, y, sample_weight)
        training.notice_weights(rows)
        schemas.notice_numbers_in_strings(batch, self.features)
        tally, sample = trainer.count([rows], inputs)
        if declared is not None and trainer.tuned and rows.rows < training.FEWEST_TO_TUNE:
            notify(
                f"Under {training.FEWEST_TO_TUNE} rows are too few to tune on, so the model has default "
                "settings. Call retune once it has learned more."
            )
            sample = None
        tally = tally.widened([*map(matcher(tally.classes), declared or ())])
        prior_probabilities(self.priors, tally, () if declared is None else None)
        self._begin(State(tally, trainer.settings(tally, sample)))
        return self

    def _begin(self, state: State) -> None:
        with self._learning:
            self._publish(state)
            self._told_of_growth = False

    def _learn(self, batches: Iterable[Labelled], declared: Sequence[Label] = ()) -> None:
        before = self._trained()
        state, more = updating.learn(before, batches, declared, thread_count(self.n_jobs))
        if state is not before:
            prior_probabilities(self.priors, state.tally)
        # Notices come first, since a user may have made them errors.
        updating.notice_new_classes(before, state)
        if not self._told_of_growth:
            self._told_of_growth = updating.notice_growth(
                state, state.tally.class_weights.sum() + more.class_weights.sum()
            )
        with self._reading:
            self._publish(state, state.tally.stage(more))

    def _forget(self, batches: Iterable[Labelled]) -> None:
        state = self._trained()
        rest = updating.forget(state, batches, thread_count(self.n_jobs))
        self._publish(rest, [(setattr, (self, "priors", updating.priors_left(self.priors, state, rest)))])

    def _retune(self, batches: Iterable[Labelled], learned: bool) -> None:
        trainer = Trainer(self.features, True, thread_count(self.n_jobs))
        self._begin(updating.retune(self._answerable(), batches, learned, trainer))

    def _publish(self, state: State, steps: Sequence[Any] = ()) -> None:
        with self._reading:
            _core.commit([*steps, (setattr, (self, "_state", state)), (setattr, (self, "_predictor", None))])

    def _with(self, state: State) -> Self:
        model = type(self)(**self.get_params())
        model._state = state
        return model

    @staticmethod
    def _expected(state: State) -> list[Label] | None:
        """The classes that priors may name beside those learned. A blank model may get any."""
        return list(state.settings.shares) if state.tally.classes else None

    def _answerable(self) -> State:
        state = self._trained()
        if not state.tally.class_weights.any():
            raise NotTrained(
                "This model has no rows. Give it some with partial_fit, or add another model to it."
            )
        return state

    def _current_predictor(self) -> Predictor:
        """Call it, and use the result, while holding `_reading`."""
        predictor = self._predictor
        if predictor is None or predictor.priors != self.priors:
            self._predictor, state = None, self._answerable()
            predictor = self._predictor = Predictor(state.tally, state.settings, self.priors)
        return predictor

    @contextmanager
    def _answering(self) -> Iterator[Predictor]:
        with self._reading:
            yield self._current_predictor()

    def _scores(self, X: Any) -> tuple[Predictor, Array, Array]:
        with self._reading:
            predictor = self._current_predictor()
            return predictor, *predictor.scores(predictor.tally.schema.read(X), self.n_jobs)

    @contextmanager
    def _both(self, other: NaiveBayes) -> Iterator[tuple[State, State]]:
        first, second = sorted((self, other), key=id)  # One order, so that a + b and b + a cannot deadlock.
        with first._reading, second._reading:
            yield self._trained(), other._trained()

    def _dump(self) -> list[bytes]:
        with self._reading:
            state = self._trained()
            prior_probabilities(self.priors, state.tally)
            return list(storage.dump(storage.Saved(state, self.features, self.priors)))


def load(path: str | os.PathLike[str]) -> NaiveBayes:
    """Open a model written by `save` or by the command line. No code in the file is ever run."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        container.check_signature(start := file.read(len(container.SIGNATURE)), name)
        saved = storage.parse(start + file.read(), name)
    return NaiveBayes(saved.features, priors=saved.priors, tune=saved.state.tally.schema.tuned)._with(
        saved.state
    )


def _unpickled(cls: type[NaiveBayes], params: dict[str, Any], data: bytes | None) -> NaiveBayes:
    model = cls(**params)
    return model._with(storage.parse(data, "The pickled model").state) if data else model


def _class_index(predictor: Predictor, label: Label) -> int:
    classes = predictor.tally.classes
    if (named := matcher(classes)(label)) not in classes:
        raise InputError(f"The model has no class {quote(label)}. Its classes are {listing(classes)}.")
    return classes.index(named)
