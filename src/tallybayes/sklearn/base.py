"""What the five estimators share: checking a batch, learning it whole or not at all, and answering.

Each also inherits its namesake in scikit-learn, which brings the constructor, the checks of its
arguments and the tags. Answers come from the public attributes at every call, since users set them.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from sklearn.base import _fit_context
from sklearn.naive_bayes import _BaseNB
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import _check_partial_fit_first_call, unique_labels
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, check_non_negative, validate_data

from ..data.labels import positions
from ..errors import InputError, listing
from ..kernels import Array, _arrays
from ..kernels._core import factorise
from .export import deep_copy

_checking_arguments: Callable[[Any], Any] = _fit_context(prefer_skip_nested_validation=True)


class BaseNB(_BaseNB):  # type: ignore[misc]
    # For scikit-learn's validation. The kernels notice NaN and infinity as they go, which saves a pass.
    _validation_options: ClassVar[dict[str, Any]] = {"ensure_all_finite": False}
    # The attribute that `_learn` sets last.
    _fitted_attribute: ClassVar = "feature_log_prob_"
    # The attributes that scikit-learn's own class does not have.
    _extra_attributes: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def _learn(self, X: Any, codes: Array, weights: Array | None, first: bool) -> None:
        """Add a batch. Attributes are replaced, never changed in place, so that they can be put back."""

    @_checking_arguments
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn these rows, starting afresh."""
        with self._all_or_nothing():
            X, y = self._check_X_y(X, y, reset=True)
        # scikit-learn's tests expect the new `classes_` to outlast a failure below, so it cannot be
        # undone. The last fit's numbers must then not answer under the new labels.
        self.__dict__.pop(self._fitted_attribute, None)
        labels, codes = _distinct(y)
        self.classes_ = unique_labels(labels)
        self._learn(X, self._positions(labels)[codes], _weights(sample_weight, X), True)
        return self

    @_checking_arguments
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. The first call names all `classes`. A call that fails changes nothing."""
        first = not self.__sklearn_is_fitted__()
        with self._all_or_nothing():
            _check_partial_fit_first_call(self, classes)
            X, y = self._check_X_y(X, y, reset=first)
            labels, codes = _distinct(y)
            self._learn(X, self._positions(labels)[codes], _weights(sample_weight, X), first)
        return self

    def predict(self, X: Any) -> Array:
        """Each row's most probable class; of equals, the first."""
        best = self._scores_and_best(X)[1]
        return np.asarray(self.classes_)[best]

    def predict_proba(self, X: Any) -> Array:
        """Probabilities, rows x `classes_`."""
        return self._normalised(X, logarithms=False)

    def predict_log_proba(self, X: Any) -> Array:
        """Logarithms of the probabilities, rows x `classes_`."""
        return self._normalised(X, logarithms=True)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """ln P(class) + ln P(row | class), rows x `classes_`."""
        X = self._check_X(X)
        return self._joint_log_likelihood(X).astype(self._answer_dtype(X), copy=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._fitted_attribute)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deep_copy(self, memo, self._extra_attributes)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _check_X_y(self, X: Any, y: Any, reset: bool = True) -> tuple[Any, Array]:
        return validate_data(self, X, y, reset=reset, **self._validation_options)

    def _check_X(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **self._validation_options)

    def _answer_dtype(self, X: Any) -> Any:
        return np.float64

    def _normalised(self, X: Any, logarithms: bool) -> Array:
        scores, _, dtype = self._scores_and_best(X)
        _arrays.normalise(scores, logarithms)
        return scores.astype(dtype, copy=False)

    def _scores_and_best(self, X: Any) -> tuple[Array, Array, Any]:
        """Scores that can be normalised, each row's best class, and the type to answer in."""
        X = self._check_X(X)
        scores = np.ascontiguousarray(self._joint_log_likelihood(X), np.float64)
        best = _arrays.best_classes(scores)
        if best.min() < 0:
            # Without smoothing a score can be infinite. One such winner is certain; several cannot be ranked.
            rows = np.flatnonzero(best < 0)
            winners = scores[rows] == scores[rows].max(axis=1, keepdims=True)
            if (unclear := winners.sum(axis=1) != 1).any():
                raise InputError(
                    f"Row {rows[unclear][0]} of X has no most probable class: its scores are "
                    f"{listing(scores[rows[unclear][0]].tolist())}. Counts of 0 do this; give alpha above 0."
                )
            scores[rows], best[rows] = np.where(winners, 0, -np.inf), winners.argmax(axis=1)
        return scores, best, self._answer_dtype(X)

    def _positions(self, labels: Array) -> Array:
        found = positions(labels.tolist(), np.asarray(self.classes_).tolist())
        if found.min() < 0:
            raise InputError(
                f"The target label(s) {listing(labels[found < 0].tolist())} in y do not exist in the initial "
                f"classes {self.classes_}. Name every class in the first call to partial_fit."
            )
        return found

    def _per_class(self, values: Any, *more: int) -> Array:
        """An attribute as float64. The kernels trust shapes, and the user may have set this one."""
        array, shape = np.asarray(values, np.float64), (len(self.classes_), *more)
        if array.shape != shape:
            raise InputError(
                f"An attribute of this {type(self).__name__} has the shape {array.shape}, where its classes "
                f"and X call for {shape}. Correct it, or fit again."
            )
        return array

    def _initial_scores(self, X: Any, scores: Any) -> Array:
        """The same scores for every row, for a kernel to add to."""
        return np.tile(np.broadcast_to(np.asarray(scores, np.float64), len(self.classes_)), (X.shape[0], 1))

    def _run_kernel(self, X: Any, kernel: Callable[..., int], *arguments: Any, **options: Any) -> int:
        """Call a kernel that reads X, and turn what it finds wrong there into an error."""
        try:
            seen = kernel(*arguments, **options)
        except FloatingPointError:
            seen = _arrays.NOT_FINITE
        except IndexError:
            raise InputError("X is a sparse matrix with indices out of range. Build it again.") from None
        if seen & _arrays.NOT_FINITE:
            self._refuse_not_finite(X)
        return seen

    def _refuse_not_finite(self, X: Any) -> NoReturn:
        assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
        raise InputError("X has values that are too large, or not numbers. Scale or replace them.")

    def _refuse_negative(self, X: Any) -> None:
        check_non_negative(X, f"{type(self).__name__} (input X)")


class DiscreteNB(BaseNB):
    """The four estimators that count categories or amounts: all but the Gaussian."""

    def _learn_classes(self, codes: Array, weights: Array | None, first: bool) -> None:
        counts = np.bincount(codes, weights, len(self.classes_)).astype(np.float64)
        self.class_count_: Array = counts if first else counts + self.class_count_
        if self.class_prior is not None:
            prior = np.asarray(self.class_prior, np.float64)
            if not (np.isfinite(prior).all() and (prior >= 0).all() and prior.any()):
                raise InputError(
                    f"class_prior is {listing(prior.tolist())}. Give probabilities: none below 0, not all 0."
                )
        with np.errstate(divide="ignore"):
            self._update_class_log_prior(self.class_prior)


def for_kernels(values: Array) -> Array:
    """The array in a type that the kernels read: usually itself."""
    return np.require(values, values.dtype if values.dtype in _arrays.TYPES else np.float64, "A")


def _distinct(y: Array) -> tuple[Array, Array]:
    """The distinct labels and each row's index among them, without the sort that can outlast the counting."""
    if y.dtype.kind in "OU":
        labels, codes = factorise(y.tolist())
        return np.fromiter(labels, y.dtype, len(labels)), codes
    if y.dtype.kind in "biuf" and y.min() >= 0 and y.max() < len(y):
        numbers = y.astype(np.intp, copy=False)
        if y.dtype.kind != "f" or (numbers == y).all():
            present = np.bincount(numbers) > 0
            return np.flatnonzero(present).astype(y.dtype), (np.cumsum(present) - 1)[numbers]
    return np.unique(y, return_inverse=True)


def _weights(sample_weight: Any, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    # A lone number gets past scikit-learn's check of finiteness.
    assert_all_finite(weights, input_name="sample_weight")
    if not weights.any():  # Older versions of scikit-learn let this through.
        raise InputError("Every sample_weight is zero. Give at least one row a weight above 0.")
    return weights
