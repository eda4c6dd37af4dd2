"""A model's parameters, and scikit-learn's protocol around them.

scikit-learn is imported only by the methods that it alone calls, so it stays optional.
"""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from .data.labels import class_array, names_in
from .engine.core import Engine, Parameters
from .engine.inference import Features
from .engine.settings import Priors
from .errors import InputError, listing
from .kernels import Array
from .lazy import cached_property

DEFAULTS = vars(Parameters())
# The arguments beside X and y that a pipeline or a search may be asked to pass to each method.
_METADATA = {
    "fit": ("sample_weight", "groups"),
    "partial_fit": ("classes", "sample_weight"),
    "score": ("sample_weight",),
}
Value = TypeVar("Value")


class _Parameter(Generic[Value]):
    """An argument of `NaiveBayes`: the model's attribute, as scikit-learn wants, held by its engine."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Estimator | None, owner: type) -> Value:
        return getattr(Parameters if model is None else model._engine.parameters, self.name)

    def __set__(self, model: Estimator, value: Value) -> None:
        if self.name not in model._parameter_names and value != DEFAULTS[self.name]:
            model.set_params(**{self.name: value})  # This raises: a tagger takes only some of the parameters.
        elif self.name == "remember":  # Rows that are no longer wanted must go at once.
            model._engine.set_parameters(remember=value)
        else:
            setattr(model._engine.parameters, self.name, value)


class Estimator:
    """The base of every model."""

    _engine_type: ClassVar[type[Engine]] = Engine
    _parameter_names: ClassVar[tuple[str, ...]] = tuple(DEFAULTS)  # Those that its constructor takes.

    features = _Parameter[Features]()
    priors = _Parameter[Priors]()
    tune = _Parameter[bool]()
    n_jobs = _Parameter[int | None]()
    interactions = _Parameter[bool]()
    remember = _Parameter[int | None]()

    # What `set_fit_request` and its like were told. It is replaced, never changed.
    _requests: dict[tuple[str, str], bool | str | None] = {}  # noqa: RUF012

    @cached_property
    def _engine(self) -> Engine:
        return self._engine_type()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in self._parameter_names}

    def set_params(self, **params: Any) -> Self:
        """Change arguments of the constructor.

        `priors`, `n_jobs` and `remember` take effect at once, and the others at the next `fit`.
        """
        if unknown := [name for name in params if name not in self._parameter_names]:
            raise InputError(
                f"{type(self).__name__} has no parameter {listing(unknown)}. "
                f"It has {listing(self._parameter_names)}."
            )
        self._engine.set_parameters(**params)
        return self

    @property
    def classes_(self) -> Array:
        """The labels, sorted. The columns of `predict_proba` are in this order."""
        return class_array(names_in(self._engine.trained().tally.classes))

    @property
    def n_features_in_(self) -> int:
        """How many columns the training data had, dropped ones included."""
        return self._engine.trained().tally.schema.width or len(self._input_names())

    @property
    def feature_names_in_(self) -> Array:
        """The training table's columns in order. A model trained on an array has no such attribute."""
        names = self._input_names()
        if names == list(map(str, range(len(names)))):
            raise AttributeError("This model was trained on an array, whose columns have no names.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> Array:
        """How far each input column moves the answers, as shares that sum to 1. A dropped one has 0."""
        from .engine.importance import importances

        with self._engine.answering() as predictor:
            shares = importances(predictor)
        if not predictor.tally.schema.width:
            return np.array([shares.get(name, 0.0) for name in self._input_names()])
        by_position = np.zeros(self.n_features_in_)
        by_position[list(map(int, shares))] = list(shares.values())
        return by_position

    def _input_names(self) -> list[str]:
        schema = self._engine.trained().tally.schema
        return list(schema.inputs or schema.columns)

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """With scikit-learn's metadata routing on, ask for `sample_weight` or `groups` to reach `fit`."""
        return self._request("fit", requests)

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """As `set_fit_request`, for the `classes` and `sample_weight` of `partial_fit`."""
        return self._request("partial_fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """As `set_fit_request`, for the `sample_weight` of `score`."""
        return self._request("score", requests)

    def _request(self, method: str, requests: dict[str, bool | str | None]) -> Self:
        from sklearn import get_config

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "This needs metadata routing. Call sklearn.set_config(enable_metadata_routing=True) first."
            )
        if unknown := [name for name in requests if name not in _METADATA[method]]:
            raise TypeError(f"{method} takes no {listing(unknown)}. It takes {listing(_METADATA[method])}.")
        self._requests = self._requests | {(method, name): alias for name, alias in requests.items()}
        return self

    def get_metadata_routing(self) -> Any:
        """scikit-learn's `MetadataRequest` for this model."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method, names in _METADATA.items():
            for name in names:
                # Groups are usually meant for a splitter, so not having asked for them is no error.
                unasked = False if name == "groups" else None
                getattr(request, method).add_request(
                    param=name, alias=self._requests.get((method, name), unasked)
                )
        return request

    def __sklearn_clone__(self) -> Self:
        clone = type(self)(**copy.deepcopy(self.get_params()))
        clone._requests = self._requests
        return clone

    def __sklearn_is_fitted__(self) -> bool:
        return self._engine.state is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        # A list of texts is accepted too, but with `one_d_array` scikit-learn would try nothing else.
        accepted = InputTags(three_d_array=True, sparse=True, categorical=True, string=True, allow_nan=True)
        return Tags(
            "classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=accepted
        )
