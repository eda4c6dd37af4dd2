"""The estimator for columns of numbered categories."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np
from sklearn import naive_bayes

from ..errors import InputError
from ..kernels import Array, _arrays
from .base import DiscreteNB


class CategoricalNB(DiscreteNB, naive_bayes.CategoricalNB):  # type: ignore[misc]
    """For categories numbered from 0. Arguments and attributes are scikit-learn's."""

    # Floats must be checked before they become integers. For integers the check costs nothing.
    _validation_options: ClassVar = {"dtype": np.int64}

    def _check_X_y(self, X: Any, y: Any, reset: bool = True) -> tuple[Any, Array]:
        X, y = super()._check_X_y(X, y, reset)
        self._refuse_negative(X)
        return X, y

    def _learn(self, X: Any, codes: Array, weights: Array | None, first: bool) -> None:
        sizes = self._validate_n_categories(X, self.min_categories)
        earlier: list[Array] = [] if first else self.category_count_
        if earlier:
            sizes = np.maximum(sizes, [counts.shape[1] for counts in earlier])
        offsets = _offsets(sizes.tolist())
        table = np.zeros((offsets[-1], len(self.classes_)))
        _arrays.add_category_counts(np.require(X, requirements="A"), offsets, codes, weights, table)
        self.n_categories_ = sizes
        self.category_count_: list[Array] = [table[start:end].T for start, end in pairwise(offsets)]
        for counts, old in zip(self.category_count_, earlier, strict=False):
            counts[:, : old.shape[1]] += old
        self._learn_classes(codes, weights, first)
        alpha = float(self._check_alpha())
        self.feature_log_prob_ = [
            _arrays.log_shares(counts, np.full(size, alpha), counts.sum(axis=1), size)
            for counts, size in zip(self.category_count_, sizes, strict=True)
        ]

    def _joint_log_likelihood(self, X: Any) -> Array:
        tables = [self.feature_log_prob_[column] for column in range(X.shape[1])]
        sizes = [np.shape(table)[-1] for table in tables]
        cells = [self._per_class(table, size).T for table, size in zip(tables, sizes, strict=True)]
        table = np.ascontiguousarray(np.concatenate(cells))
        out = self._initial_scores(X, self.class_log_prior_)
        try:
            _arrays.add_category_scores(np.require(X, np.int64, "A"), _offsets(sizes), table, out)
        except IndexError:
            self._refuse_negative(X)
            row, column = np.argwhere(np.greater_equal(X, sizes))[0]
            raise InputError(
                f"Row {row}, column {column} of X has the category {X[row, column]}, but the model knows "
                f"only 0 to {sizes[column] - 1}. Fit with min_categories to leave room for more."
            ) from None
        return out


def _offsets(sizes: list[int]) -> Array:
    """Where each column's categories start in one table of all, and where the last one's end."""
    offsets = [0, *accumulate(sizes)]
    if min(sizes) < 1 or offsets[-1] >= 2**40:
        raise InputError("The categories in X are too high. Number them from 0, as OrdinalEncoder does.")
    return np.array(offsets, np.int64)
