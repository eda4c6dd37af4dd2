"""Handing fitted estimators to tools that know only scikit-learn's own classes."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from sklearn import naive_bayes

Estimator = TypeVar("Estimator")

# Its id in `deepcopy`'s memo tells our estimators, however deep in a pipeline, what the copy is for.
_EXPORTING = object()


def to_sklearn(estimator: Estimator) -> Estimator:
    """A copy in which each of our five estimators has become its namesake in scikit-learn.

    `estimator` is one of them, or anything that holds some, such as a `Pipeline`. The copy gives the same
    answers without tallybayes, and skl2onnx, skops and MLflow take it as they do the originals.

    >>> from tallybayes.sklearn import MultinomialNB, to_sklearn
    >>> type(to_sklearn(MultinomialNB().fit([[2, 0], [0, 3]], ["a", "b"])))
    <class 'sklearn.naive_bayes.MultinomialNB'>
    """
    return copy.deepcopy(estimator, {id(_EXPORTING): _EXPORTING})


def deep_copy(estimator: Any, memo: dict[int, Any], extra_attributes: tuple[str, ...]) -> Any:
    """`__deepcopy__` for our estimators. `extra_attributes` names the attributes that the namesake lacks."""
    cls, state = type(estimator), vars(estimator)
    if id(_EXPORTING) in memo:
        originals = [getattr(naive_bayes, name) for name in naive_bayes.__all__]
        cls = next(original for original in originals if isinstance(estimator, original))
        state = {name: value for name, value in state.items() if name not in extra_attributes}
    duplicate = memo[id(estimator)] = object.__new__(cls)
    vars(duplicate).update(copy.deepcopy(state, memo))
    return duplicate
