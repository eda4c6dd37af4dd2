"""The three estimators that sum each class's columns, and score a row by a linear function."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn import naive_bayes

from ..data.batch import is_sparse
from ..errors import InputError
from ..kernels import Array, _arrays
from .base import DiscreteNB, for_kernels

# With this many classes and columns, a dense product is bound by arithmetic, and BLAS does that best.
_BLAS_SIZE = 64


class _LinearNB(DiscreteNB):
    _validation_options: ClassVar = {**DiscreteNB._validation_options, "accept_sparse": "csr"}
    _takes_negatives: ClassVar = False

    @abstractmethod
    def _smoothed(self, alpha: Array) -> Array:
        """`feature_log_prob_`, from the counts and each column's alpha."""

    def _threshold(self, X: Any) -> float:
        return np.nan

    def _learn(self, X: Any, codes: Array, weights: Array | None, first: bool) -> None:
        counts = np.zeros((len(self.classes_), X.shape[1]))
        kernel = _arrays.add_sparse_sums if is_sparse(X) else _arrays.add_sums
        seen = self._run_kernel(X, kernel, *_buffers(X), codes, weights, counts, threshold=self._threshold(X))
        if seen & _arrays.NEGATIVE and not self._takes_negatives:
            self._refuse_negative(X)
        if not first:
            counts += self.feature_count_
        self.feature_count_: Array = counts
        self._learn_classes(codes, weights, first)
        alpha = np.asarray(self._check_alpha(), np.float64)
        self.feature_log_prob_ = self._smoothed(np.broadcast_to(alpha, X.shape[1]))

    def _log_probabilities(self, X: Any) -> Array:
        return self._per_class(self.feature_log_prob_, X.shape[1])

    def _product(self, X: Any, slope: Array, start: Any) -> Array:
        """start + X @ slope.T, for a finite slope."""
        threshold = self._threshold(X)
        if min(slope.shape) >= _BLAS_SIZE and np.isnan(threshold) and not is_sparse(X):
            with np.errstate(all="ignore"):
                out = for_kernels(X) @ slope.T
            # NaN or infinity in a row spoils every class's sum. The kernel then says what is wrong.
            if np.isfinite(out[:, 0]).all():
                return np.add(out, start, out=out)
        out = self._initial_scores(X, start)
        if is_sparse(X):
            slope = np.ascontiguousarray(slope.T)
            self._run_kernel(X, _arrays.add_sparse_linear, *_buffers(X), slope, out, threshold=threshold)
        else:
            terms = np.ascontiguousarray(slope), np.zeros(slope.shape)
            self._run_kernel(X, _arrays.add_linear, *_buffers(X), *terms, out, threshold=threshold)
        return out

    def _linear(self, X: Any, slope: Array, start: Any) -> Array:
        """The same, where an infinite slope counts only in rows that have its column."""
        if (finite := np.isfinite(slope)).all():
            return self._product(X, slope, start)
        out = self._product(X, np.where(finite, slope, 0), start)
        hits = self._product(X, np.where(finite, 0, np.sign(slope)), 0)
        return out + np.where(hits == 0, 0, np.copysign(np.inf, hits))


class MultinomialNB(_LinearNB, naive_bayes.MultinomialNB):  # type: ignore[misc]
    """For counts, such as a document's words. Arguments and attributes are scikit-learn's."""

    def _smoothed(self, alpha: Array) -> Array:
        counts = self.feature_count_
        return _arrays.log_shares(counts, alpha, counts.sum(axis=1) + alpha.sum(), 0)

    def _joint_log_likelihood(self, X: Any) -> Array:
        return self._linear(X, self._log_probabilities(X), self.class_log_prior_)


class ComplementNB(_LinearNB, naive_bayes.ComplementNB):  # type: ignore[misc]
    """For counts in classes of unequal size. Arguments and attributes are scikit-learn's."""

    def _smoothed(self, alpha: Array) -> Array:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        others = self.feature_all_ + alpha - self.feature_count_
        logs = _arrays.log_shares(others, np.zeros_like(alpha), others.sum(axis=1), 0)
        if not self.norm:
            return np.negative(logs, out=logs)
        totals = np.einsum("cj->c", logs)[:, None]  # Faster than `sum` across Fortran order.
        if not np.isfinite(totals).all():
            raise InputError("With norm=True, a count of 0 makes every weight undefined. Give alpha above 0.")
        return np.divide(logs, totals, out=logs, where=totals != 0)  # A lone column's weight is 0.

    def _joint_log_likelihood(self, X: Any) -> Array:
        start = self.class_log_prior_ if len(self.classes_) == 1 else 0
        return self._linear(X, self._log_probabilities(X), start)


class BernoulliNB(_LinearNB, naive_bayes.BernoulliNB):  # type: ignore[misc]
    """For flags, whose absence is evidence too. Arguments and attributes are scikit-learn's."""

    _takes_negatives: ClassVar = True

    def _threshold(self, X: Any) -> float:
        if self.binarize is None:
            return np.nan
        # As in NumPy's `X > binarize`: a float32 0.1 is not above 0.1.
        return float(np.result_type(X.dtype, self.binarize, 0.0).type(self.binarize))

    def _smoothed(self, alpha: Array) -> Array:
        logs = _arrays.log_shares(self.feature_count_, alpha, self.class_count_, 2)
        if self.binarize is None and not (logs <= 0).all():
            raise InputError(
                "With binarize=None, X must hold flags, but its values give probabilities outside 0 to 1. "
                "Give a threshold, such as binarize=0."
            )
        return logs

    def _joint_log_likelihood(self, X: Any) -> Array:
        present = np.asfortranarray(self._log_probabilities(X))
        absent = _arrays.log_rests(present.ravel("F")).reshape(present.shape, order="F")
        # Start from a row with every flag absent, and correct for those present.
        if np.isfinite(empty := np.einsum("cj->c", absent)).all():
            return self._linear(X, np.subtract(present, absent, out=absent), self.class_log_prior_ + empty)
        # Without smoothing, a class may need a flag: rows that lack it are impossible there.
        needed = np.isneginf(absent)
        absent[needed] = 0
        out = self._linear(X, present - absent, self.class_log_prior_ + absent.sum(axis=1))
        out[self._product(X, -1.0 * needed, needed.sum(axis=1)) > 0] = -np.inf
        return out


def _buffers(X: Any) -> tuple[Array, ...]:
    """A matrix as the kernels' first arguments."""
    if not is_sparse(X):
        return (for_kernels(X),)
    if len(X.indptr) != X.shape[0] + 1:
        raise InputError("X is a sparse matrix whose indptr does not fit its shape. Build it again.")
    return X.indptr, np.ascontiguousarray(X.indices), for_kernels(X.data)
