"""`Model`: the verbs that `NaiveBayes` and `Tagger` share. The engine and `analysis` do their work."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from numbers import Real
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np

from .analysis.answers import Answers, Rule
from .analysis.decide import class_index
from .atomic import replacing
from .data.batch import Batch
from .data.labels import Label, read_labels
from .engine import sources, updating
from .engine.drift import notice_drift
from .engine.predictor import Predictor
from .engine.settings import prior_probabilities
from .engine.state import State
from .errors import InputError, quote
from .estimator import DEFAULTS, Estimator
from .features.base import NotCounted
from .features.evidence import TopFeature
from .features.kind import is_whole
from .kernels import Array
from .modelfile import header

if TYPE_CHECKING:
    from .analysis.summary import Summary


class Model(Estimator):
    """For a `Tagger`, read "tags" for "label": `y` then has any number for each row."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn these rows, starting afresh.

        Args:
            X: The rows.
            y: A label for each: strings, integers or booleans.
            sample_weight: How many rows each counts as. 2 is the row twice.
            groups: A value for each row, such as its customer. Rows that share one never vouch for each
                other in tuning, so the estimate holds for new groups.
        """
        y, named = self._read_labels(y, [], None)
        self._engine.train(sources.in_memory(X, y, sample_weight, self.features, groups), named=named)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, with any new words, categories and classes. The first call fixes the schema.

        `classes` is never needed; those named have a probability of 0 until they have rows.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes(tune=False).partial_fit(["cheap pills"], ["spam"])
        >>> model.partial_fit(["team meeting"], ["ham"]).classes_.tolist()
        ['ham', 'spam']
        """
        engine, declared = self._engine, [] if classes is None else read_labels(classes, "classes")[0]
        with engine.learning:
            y, declared = self._read_labels(y, declared, engine.state)
            if engine.state is None:
                engine.train(sources.in_memory(X, y, sample_weight, self.features), declared)
            else:
                engine.learn([engine.state.labelled(X, y, sample_weight)], declared)
        return self

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take out rows that were learned with these labels and weights.

        The counts become those of a model that never saw the rows. If a row was not learned,
        nothing changes and `InputError` is raised.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit(["cheap pills", "team meeting", "fried"], ["spam", "ham", "eggs"])
        >>> model.forget(["fried"], ["eggs"]).classes_.tolist()
        ['ham', 'spam']
        """
        with self._engine.learning:
            self._engine.forget([self._engine.trained().labelled(X, y, sample_weight)])
        return self

    def correct(self, X: Any, y: Any) -> Self:
        """Hold each row under this label and no other, and give it that answer from now on.

        Copies that were learned under other labels are moved, a new row is learned, and a repeat changes
        nothing. A row that many observations share by chance, as in a table of few columns, is only learned.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit(["uber"] * 9 + ["pizza", "train"], ["food"] * 10 + ["travel"])
        >>> model.correct(["uber"], ["travel"]).predict(["Uber"]).tolist()
        ['travel']
        """
        with self._engine.learning:
            self._engine.correct([self._engine.trained().labelled(X, y)])
        return self

    def decay(self, factor: float) -> Self:
        """Multiply every count by `factor`, so that rows learned later weigh more.

        Rows can no longer be forgotten afterwards.
        """
        if not (isinstance(factor, Real) and 0 < factor <= 1):
            raise InputError(
                f"The decay factor is {quote(factor)}. Give a number above 0 and at most 1, such as 0.9."
            )
        self._engine.decay(float(factor))
        return self

    def predict_top(self, X: Any, k: int) -> tuple[Array, Array]:
        """Each row's k likeliest labels and their probabilities, each rows x k, the likeliest first.

        A model with fewer than k classes gives them all.

        >>> from tallybayes import NaiveBayes
        >>> model = NaiveBayes().fit(["refund me", "card lost", "card stolen"], ["refund", "lost", "theft"])
        >>> model.predict_top(["my card is lost"], 2)[0].tolist()
        [['lost', 'theft']]
        """
        answers = self._answers(X, top=0 if k is None else k)  # A rule refuses 0, but takes None for no list.
        return answers.top_labels, answers.top_probabilities

    def top_features(self, label: Label, n: int = 10) -> list[TopFeature]:
        """What best marks a class out from the others, with counts and conditional probabilities."""
        from .analysis.explain import top_features

        if not is_whole(n, 0, 2**62):
            raise InputError(f"n is {quote(n)}. Give how many features to list.")
        with self._engine.answering() as predictor:
            return top_features(predictor, class_index(predictor, label), n)

    def summary(self) -> Summary:
        """The rows, the classes, the estimate on new rows, and the columns with the most important first.

        It prints, shows in a notebook, and has `to_dict()`.

        >>> from tallybayes import NaiveBayes
        >>> summary = NaiveBayes().fit(["cheap pills", "team meeting"], ["spam", "ham"]).summary()
        >>> summary.rows, summary.classes, summary.columns[0].kind
        (2, ['ham', 'spam'], 'text')
        """
        from .analysis.summary import Summary

        with self._predictor_or_state() as shown:
            return Summary.of(shown, self.priors)

    def blank(self) -> Self:
        """A model with this schema and these settings, but no counts. What it learns can be added back."""
        return self._with(self._engine.trained().blank())

    def prune(self, min_count: float) -> Self:
        """A smaller model, without the features seen under `min_count` times or any remembered rows.

        It only predicts and explains.
        """
        if not (isinstance(min_count, Real) and 0 <= min_count < np.inf):
            raise InputError(f"min_count is {quote(min_count)}. Give a number of 0 or more, such as 2.")
        with self._engine.reading() as state:
            try:
                tally = state.tally.copy(min_count=float(min_count))
            except NotCounted as error:  # No rows give a phrase a larger count than its own words.
                raise InputError(
                    f"The model is damaged: its counts do not account for {error}. Train it again."
                ) from None
        tally.ledger = tally.ledger and tally.ledger.without_rows()
        tally.tag_sets.drop_all_but_untagged()
        pruned = self._with(
            State(
                tally, state.settings, state.target, state.decayed, pruned=True, corrections=state.corrections
            )
        )
        pruned.remember = None
        return pruned

    def __add__(self, other: Model) -> Self:
        """A model of both models' rows, with this one's settings.

        >>> from tallybayes import NaiveBayes
        >>> spam, ham = NaiveBayes().fit(["cheap pills"], ["spam"]), NaiveBayes().fit(["meeting"], ["ham"])
        >>> (spam + ham).predict(["pills"]).tolist()
        ['spam']
        """
        if not isinstance(other, Model):
            return NotImplemented
        with self._engine.reading() as ours, other._engine.reading() as theirs:
            state = ours.plus(theirs)
        prior_probabilities(self.priors, state.tally)  # It refuses priors that lack a new class.
        total = self._with(state)
        total._engine.keep_in_tune()
        return total

    def __radd__(self, other: int) -> Self:
        """So that `sum(models)` works."""
        return self + self.blank() if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: Model) -> Self:
        """A model without the other's rows, which this one must have learned."""
        if not isinstance(other, Model):
            return NotImplemented
        with self._engine.reading() as ours, other._engine.reading() as theirs:
            state = ours.minus(theirs)
        rest = self._with(state)
        rest.priors = updating.priors_left(self.priors, ours, state)
        return rest

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write one file for `load`, which takes the place of any old one only when it is complete.

        `path` may also be a file object that is open for writing bytes. With `remember`, a new file is for
        its owner alone.
        """
        parts = self._dump()
        opened: AbstractContextManager[BinaryIO]
        if isinstance(path, str | bytes | os.PathLike):
            opened = replacing(path, private=bool(self.remember))
        else:
            opened = borrowed_file(path)
        with opened as file:
            for part in parts:
                file.write(part)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the model for programs that have no Python. It gives the same probabilities there.

        A path that ends in .mjs gets one JavaScript module. One that ends in .onnx gets an ONNX graph, which
        needs the `onnx` extra. A model that the format cannot express is refused, with the way out.
        """
        from .export import write

        with self._engine.answering() as predictor:
            write(predictor, path)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = type(self), self.get_params(), self._engine.state and b"".join(self._dump())
        return _unpickled, arguments, {"_requests": self._requests} if self._requests else None

    def __repr__(self) -> str:
        from .analysis.views.plain import model_repr

        return model_repr(self._constructor_call(), self._engine.state)

    def __str__(self) -> str:
        call = self._constructor_call()
        return call if self._engine.state is None else f"{call}\n\n{self.summary()}"

    def _repr_html_(self) -> str:
        from .analysis.summary import model_html

        with nullcontext() if self._engine.state is None else self._predictor_or_state() as shown:
            return model_html(self._constructor_call(), shown, self.priors)

    def _constructor_call(self) -> str:
        from .analysis.views.plain import constructor_call

        return constructor_call(type(self).__name__, self.get_params(), DEFAULTS)

    @contextmanager
    def _predictor_or_state(self) -> Iterator[Predictor | State]:
        """The predictor, or the state of a model that has no rows or bad priors, which can still be shown."""
        with ExitStack() as held:
            try:
                shown: Predictor | State = held.enter_context(self._engine.answering())
            except InputError:
                shown = held.enter_context(self._engine.reading())
            yield shown

    def _read_labels(self, y: Any, declared: list[Label], state: State | None) -> tuple[Any, list[Label]]:
        """`y` and the `declared` classes as the engine takes them, for rows to be added to `state`."""
        return y, declared

    def _with(self, state: State) -> Self:
        """A new model of this state, with this one's parameters."""
        model = type(self)(**self.get_params())
        model._engine.begin(state)
        return model

    def _scores(self, X: Any) -> tuple[Predictor, Array]:
        with self._engine.answering() as predictor:
            return predictor, predictor.scores(read_to_answer(predictor, X), self.n_jobs)[0]

    def _answers(self, X: Any, **options: Any) -> Answers:
        with self._engine.answering() as predictor:
            return Rule(predictor, **options).answer(predictor, read_to_answer(predictor, X), self.n_jobs)

    def _dump(self) -> list[bytes]:
        with self._engine.reading() as state:
            prior_probabilities(self.priors, state.tally)  # Priors that do not fit must not be saved.
            return list(header.dump(header.Saved(state, self.features, self.priors, self.interactions)))


def read_to_answer(predictor: Predictor, X: Any) -> Batch:
    """The rows, with a notice if they are unlike the training rows."""
    notice_drift(predictor, batch := predictor.state.read(X))
    return batch


def borrowed_file(file: Any) -> AbstractContextManager[BinaryIO]:
    """The user's own file object, which stays open."""
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "read") or hasattr(file, "write")):
        raise InputError(f"{quote(file)} cannot hold a model. Give a path, or a file opened in binary mode.")
    return nullcontext(file)


def _unpickled(cls: type[Model], params: dict[str, Any], data: bytes | None) -> Model:
    """Pickles name this function, so it must keep its name. Those of earlier releases look in `model`."""
    model = cls(**params)
    return model._with(header.parse(data, "The pickled model").state) if data else model
