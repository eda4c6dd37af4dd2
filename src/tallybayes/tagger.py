"""`Tagger`: any number of labels for a row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from .analysis.decide import class_index
from .base import Model
from .data.labels import Label
from .data.tags import classes_of, read_tags
from .engine.core import Parameters
from .engine.inference import Features
from .engine.state import State
from .errors import InputError
from .kernels import Array
from .tagging.block import sigmoid
from .tagging.engine import TagEngine

if TYPE_CHECKING:
    from .analysis.explain import Explanations


class NotForTaggers(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` tells the truth."""


class _Unsupported:
    """A member of `NaiveBayes` that a tagger lacks, with what to do instead."""

    def __init__(self, remedy: str) -> None:
        self.remedy = remedy

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: object, owner: type) -> NoReturn:
        raise NotForTaggers(f"A Tagger has no {self.name}. {self.remedy}")


class Tagger(Model):
    """A classifier that gives each row any number of tags: for text, tables, vectors and mail.

    Args:
        features: One kind for all columns, or `{column: kind}`, as for `NaiveBayes`.
        n_jobs: Threads. -1 is all cores, and so is the default unless OMP_NUM_THREADS is set.

    `y` has a list of tags for each row, which may be empty; or it is an indicator matrix, whose columns
    are the tags. The model tunes itself, and chooses the probability from which a tag is given.

    >>> texts = ["rye bread", "bread and cheese", "goat cheese", "a sharp knife"]
    >>> tagger = Tagger().fit(texts, [["bread"], ["bread", "cheese"], ["cheese"], []])
    >>> tagger.predict(["cheese on rye bread", "a knife"])
    [['bread', 'cheese'], []]
    >>> tagger.partial_fit(["red wine"], [["drink", "wine"]]).classes_.tolist()
    ['bread', 'cheese', 'drink', 'wine']
    """

    _engine_type: ClassVar = TagEngine
    _parameter_names: ClassVar = ("features", "n_jobs")

    def __init__(self, features: Features = None, *, n_jobs: int | None = None) -> None:
        self._engine.parameters = Parameters(features, n_jobs=n_jobs)

    def predict(self, X: Any, *, min_confidence: float | None = None) -> list[list[Label]]:
        """Each row's tags, in the order of `classes_`.

        Args:
            X: The rows.
            min_confidence: Give the tags that have at least this probability. By default the model's own cut
                is taken, and each row gets a tag if each learned row had one.
        """
        return list(self._answers(X, min_confidence=min_confidence).labels)

    def predict_proba(self, X: Any) -> Array:
        """Each tag's probability, as rows x `classes_`. A row's need not add up to 1."""
        return sigmoid(self._scores(X)[1])

    def log_odds(self, X: Any, label: Label) -> Array:
        """ln P(tag | x) / P(not the tag | x), finite even where the probability rounds to 1."""
        predictor, scores = self._scores(X)
        return scores[:, class_index(predictor, label)].copy()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The micro-F1. `tallybayes.evaluate` gives much more."""
        from .analysis.tag_evaluation import evaluate_tags

        with self._engine.answering() as predictor:
            rows = predictor.state.labelled(X, y, sample_weight, asking=True)
            return evaluate_tags(predictor, [rows], self.n_jobs).micro_f1

    def explain(self, X: Any, label: Label = None) -> Explanations:
        """A list with, for each row, terms that add up to the log-odds of `label`, or of its likeliest tag.

        >>> tagger = Tagger().fit(["rye bread", "goat cheese"], [["bread"], ["cheese"]])
        >>> tagger.explain(["goat"], "cheese")[0].contributions[0].feature
        'goat'
        """
        from .analysis.explain import explain

        with self._engine.answering() as predictor:
            toward = None if label is None else class_index(predictor, label)
            return explain(predictor, predictor.state.read(X), toward)

    def _read_labels(self, y: Any, declared: list[Label], state: State | None) -> tuple[Any, list[Label]]:
        tag_sets, columns = read_tags(y, declared if state is None else state.names)
        return tag_sets, classes_of([*declared, *columns])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # For a classifier, scikit-learn would stratify its folds, and refuse lists of tags.
        tags.estimator_type = tags.classifier_tags = None
        tags.target_tags.multi_output = True
        return tags

    retune = _Unsupported("Fit it again on all the rows.")
    decide = _Unsupported("Use predict, with min_confidence to set the cut yourself.")
    threshold = _Unsupported("Its cut is summary().details.cut.")
    predict_log_proba = _Unsupported("Use predict_proba or log_odds.")
    predict_joint_log_proba = _Unsupported("Use predict_proba or log_odds.")
    log_evidence = _Unsupported("Only a NaiveBayes with tune=False gives the probability of a row.")
    predict_left_out = _Unsupported("To measure it on learned rows, use tallybayes.evaluate.")
    feature_importances_ = _Unsupported("Use top_features or explain.")
