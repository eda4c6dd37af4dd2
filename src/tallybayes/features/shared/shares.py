"""The tuned score of a value that a row has exactly one of: a category, a cell or a fern's code.

It is ln(count / class frequency + alpha K), up to a constant: the pseudocounts follow the class
frequencies, so a value with little evidence says nothing about any class. Left-out rows are scored by
kernels/tuning/shares.c.
"""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from ...kernels import Array
from ..held_out import HeldOut

Choice = TypeVar("Choice")

_ALPHAS = (1.0, 0.1, 10.0)


def alphas(given: float | None) -> tuple[float, ...]:
    """The pseudocounts to try, the usual one first."""
    return _ALPHAS if given is None else (given,)


def pseudocounts(alpha: float, frequencies: Array) -> Array:
    """For each class. They average `alpha`, and are never 0."""
    return np.maximum(alpha * frequencies.shape[-1] * frequencies, 1e-200)


def choose(losses: dict[Choice, float], held: HeldOut) -> Choice:
    """The smoothing with the least loss, if the column then beats noise; or else the first.

    The same rows go on to fit the weights, and the best of many tries makes noise look useful there.
    """
    # Rounding makes a tie go to the earlier choice on every machine.
    best = min(losses, key=lambda choice: round(losses[choice], 6))
    return best if held.loss_by_frequencies - losses[best] > held.chance else next(iter(losses))
