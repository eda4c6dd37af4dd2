"""The estimator for numbers that follow a bell curve in each class."""

from __future__ import annotations

from functools import cache
from typing import Any, ClassVar

import numpy as np
from sklearn import naive_bayes

from ..data.batch import floats
from ..errors import InputError, listing, notify
from ..features.shared.moments import MEAN, SCATTER, WEIGHT, combined, pooled
from ..kernels import Array, _arrays
from .base import BaseNB, for_kernels

# A column with under this share of another's variance is on a scale of its own. Real tables that
# scikit-learn copes with come close: its breast cancer data has 2e-11.
_OWN_SCALE = 1e-12


class GaussianNB(BaseNB, naive_bayes.GaussianNB):  # type: ignore[misc]
    """For numbers. Arguments and attributes are scikit-learn's."""

    _fitted_attribute: ClassVar = "var_"
    _extra_attributes: ClassVar = ("_moments", "_overall", "_smoothing")

    # Float64 and never smoothed: each class's moments, and those of all rows without their weights.
    _moments: Array
    _overall: Array
    _smoothing: Array  # What `var_` has on top, per column.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def _learn(self, X: Any, codes: Array, weights: Array | None, first: bool) -> None:
        dtype = (_single_precision() if X.dtype == np.float32 else np.float64) if first else self.theta_.dtype
        moments, overall = self._measure(floats(X), codes, weights)
        if not first:
            moments = combined(self._current_moments(), moments, np.arange(len(self.classes_)), 1)
            overall = combined(self._overall, overall, np.arange(1), 1)
        centre, spread = pooled(overall)
        smoothing = self.var_smoothing * _scales(centre, spread)
        with np.errstate(over="ignore"):
            variances = (_variances(moments) + smoothing).astype(dtype)
        if not np.isfinite(variances).all():
            self._refuse_not_finite(X)
        self.class_count_ = moments[WEIGHT].max(axis=1)
        if self.priors is None:
            self.class_prior_ = (self.class_count_ / self.class_count_.sum()).astype(dtype)
        elif first:
            self.class_prior_ = self._checked_priors(dtype)
        if self.var_smoothing <= 1e-9 and (drowned := (spread > 0) & (smoothing > 100 * spread)).any():
            notify(
                f"The columns {listing(np.flatnonzero(drowned).tolist())} vary so much less than the widest "
                "that var_smoothing drowns them. Standardise X, or lower var_smoothing."
            )
        self._moments, self._overall, self._smoothing = moments, overall, smoothing
        self.epsilon_ = np.dtype(dtype).type(self.var_smoothing * spread.max())
        self.theta_: Array = moments[MEAN].astype(dtype)
        self.var_ = variances

    def _measure(self, X: Array, codes: Array, weights: Array | None) -> tuple[Array, Array]:
        """A batch's `_moments` and `_overall`."""
        moments, overall = np.zeros((4, len(self.classes_), X.shape[1])), np.zeros((4, 1, X.shape[1]))
        self._run_kernel(X, _arrays.add_moments, X, codes, weights, moments)
        if weights is None:
            centre, variance = pooled(moments)
            overall[WEIGHT], overall[MEAN], overall[SCATTER] = len(X), centre, variance * len(X)
        else:
            self._run_kernel(X, _arrays.add_moments, X, np.zeros_like(codes), np.sign(weights), overall)
            if not np.isfinite(X[weights == 0]).all():  # The kernel does not read these rows.
                self._refuse_not_finite(X)
        return moments, overall

    def _current_moments(self) -> Array:
        """`_moments`, except where the user has since changed the attributes made from them."""
        moments, variances = self._moments.copy(), _variances(self._moments)
        same = self.var_ == (variances + self._smoothing).astype(self.var_.dtype)
        moments[WEIGHT] = self._per_class(self.class_count_)[:, None]
        moments[SCATTER] = moments[WEIGHT] * np.where(same, variances, (self.var_ - self._smoothing).clip(0))
        np.copyto(moments[MEAN], self.theta_, where=self.theta_ != moments[MEAN].astype(self.theta_.dtype))
        return moments

    def _checked_priors(self, dtype: Any) -> Array:
        priors = np.asarray(self.priors, dtype)
        if priors.shape != self.classes_.shape:
            raise InputError(f"Number of priors must match number of classes, which is {len(self.classes_)}.")
        if not np.isclose(priors.sum(), 1):
            raise InputError(f"The sum of the priors should be 1, but is {priors.sum():g}.")
        if priors.min() < 0:
            raise InputError(f"Priors must be non-negative, but one is {priors.min():g}.")
        return priors

    def _answer_dtype(self, X: Any) -> Any:
        return np.result_type(X.dtype, np.asarray(self.theta_).dtype, np.float32)

    def _joint_log_likelihood(self, X: Any) -> Array:
        means, variances = (self._per_class(plane, X.shape[1]) for plane in (self.theta_, self.var_))
        priors, used = self._per_class(self.class_prior_), np.ones(X.shape[1], bool)
        if not (variances > 0).all():
            # A constant column says nothing, but any other variance of 0 has no density.
            used = variances.any(axis=0) | (np.ptp(means[np.asarray(self.class_count_) > 0], axis=0) > 0)
            if (flat := used & ~(variances[priors > 0] > 0).all(axis=0)).any():
                raise InputError(
                    f"Column {flat.argmax()} has no variance in one class. Fit with var_smoothing above 0."
                )
            variances = np.where(variances > 0, variances, 1)
        centre, slope = np.average(means, axis=0, weights=priors), used / np.sqrt(2 * variances)
        terms = slope, slope * (centre - means), used * np.log(2 * np.pi * variances) / -2
        with np.errstate(divide="ignore"):
            out = self._initial_scores(X, np.log(priors))
        planes = map(np.ascontiguousarray, terms)
        self._run_kernel(X, _arrays.add_gaussian, for_kernels(X), centre, *planes, out)
        return out


@cache
def _single_precision() -> Any:
    """The type of the installed scikit-learn's attributes for float32 input. Older versions widen it."""
    return naive_bayes.GaussianNB().fit(np.array([[0], [1]], np.float32), [0, 0]).theta_.dtype


def _variances(moments: Array) -> Array:
    return moments[SCATTER] / np.maximum(moments[WEIGHT], 1e-300)


def _scales(centre: Array, spread: Array) -> Array:
    """Per column, the largest variance among the columns on its scale."""
    scales = np.full_like(spread, spread.max())
    varying = spread > (1e-14 * centre) ** 2  # Any less is rounding.
    while (finer := varying & (spread < _OWN_SCALE * scales)).any():
        scales[finer] = spread[finer].max()
    return scales
