"""The tuned score of a value that a row has exactly one of: a category, a cell or a fern's code.

It is ln(count / class frequency + alpha K), up to a constant: the pseudocounts follow the class
frequencies, so a value with little evidence says nothing about any class.
"""

from __future__ import annotations

import numpy as np

from ..kernels import Array
from .base import ROUNDING, HeldOut

ALPHAS = (0.1, 1.0, 10.0)


def pseudocounts(alpha: float, frequencies: Array) -> Array:
    return np.maximum(alpha * frequencies.shape[-1] * frequencies, 1e-200)


def _frequencies_without(held: HeldOut) -> Array:
    def make() -> Array:
        rows = held.remaining(held.classes.rows)
        return np.maximum(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-100), 1e-100)

    return held.batch.cached("frequencies", make)


def loss(own: Array, total: Array, alpha: float, held: HeldOut) -> float:
    """The leave-one-out log loss of a column alone, from each row's value's counts: in the row's
    class, and in all."""
    frequencies = _frequencies_without(held)
    n_classes = frequencies.shape[1]
    prior = held.batch.cached("own frequency", lambda: frequencies[np.arange(len(own)), held.codes])
    alpha = max(alpha, ROUNDING) * n_classes
    own, total = (own - held.copies).clip(0), (total - held.copies).clip(0)
    return -float(held.weights @ np.log((own + alpha * prior) / (total + alpha)))


def left_out(counts: Array, alpha: float, held: HeldOut) -> tuple[Array, Array]:
    """Scores from each row's value's counts (rows x classes, overwritten), and which rows have any."""
    held.without(counts)
    known = counts @ np.ones(counts.shape[1]) > 0
    counts /= pseudocounts(alpha, _frequencies_without(held))
    return np.log1p(counts, out=counts), known
