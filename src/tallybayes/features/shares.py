"""The tuned score of a value that a row has exactly one of: a category, a cell or a fern's code.

It is ln(count / class frequency + alpha K), up to a constant: the pseudocounts follow the class
frequencies, so a value with little evidence says nothing about any class.
"""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from ..kernels import Array
from .held_out import ROUNDING, HeldOut

Choice = TypeVar("Choice")

_ALPHAS = (1.0, 0.1, 10.0)


def alphas(given: float | None) -> tuple[float, ...]:
    """The pseudocounts to try, the usual one first."""
    return _ALPHAS if given is None else (given,)


def pseudocounts(alpha: float, frequencies: Array) -> Array:
    return np.maximum(alpha * frequencies.shape[-1] * frequencies, 1e-200)


def loss(own: Array, total: Array, alpha: float, held: HeldOut) -> float:
    """The leave-one-out log loss of a column alone, from each row's value's counts: in the row's
    class, and in all."""
    alpha = max(alpha, ROUNDING) * len(held.classes.weights)
    own, total = (own - held.copies).clip(0), (total - held.copies).clip(0)
    return -float(held.weights @ np.log((own + alpha * held.own_frequency) / (total + alpha)))


def choose(losses: dict[Choice, float], held: HeldOut) -> Choice:
    """The smoothing with the least loss, if the column then beats noise; or else the first.

    The same rows go on to fit the weights, and the best of many tries makes noise look useful there.
    """
    best = min(losses, key=lambda choice: round(losses[choice], 6))
    saved = -float(held.weights @ np.log(held.own_frequency)) - losses[best]
    return best if saved > held.chance else next(iter(losses))


def left_out(counts: Array, alpha: float, held: HeldOut) -> tuple[Array, Array]:
    """Scores from each row's value's counts (rows x classes, overwritten), and which rows have any."""
    held.without(counts)
    known = counts @ np.ones(counts.shape[1]) > 0
    counts /= pseudocounts(alpha, held.frequencies)
    return np.log1p(counts, out=counts), known
