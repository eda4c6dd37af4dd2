"""What tuning asks of a feature, and what it gets back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..data.batch import Batch
from ..kernels import Array
from ..kernels._tuning import HeldRows
from ..lazy import cached_property

# A difference this small, relative to the count that it came from, is rounding.
ROUNDING = 1e-9
# A new class's prior is that of at least this many rows, or of a quarter of an average class if that is less.
_NEW_CLASS_ROWS = 30.0


class Classes(NamedTuple):
    weights: Array  # Each class's total weight.
    shares: Array  # Each class's share of the rows when the model was tuned.
    threads: int = 1  # How many a feature may use to prepare.
    # Each class's weight when the model was tuned, which is 0 for one that came later. None for `weights`.
    tuned_weights: Array | None = None

    @property
    def prior_weights(self) -> Array:
        """The weights that a tuned model's priors follow.

        A class that came after tuning has few rows because it is new, and not because it is rare.
        """
        if self.tuned_weights is None or self.tuned_weights.all():
            return self.weights
        floor = min(_NEW_CLASS_ROWS, self.weights.sum() / (4 * len(self.weights)))
        return np.maximum(self.weights, floor * ((self.tuned_weights == 0) & (self.weights > 0)))

    @property
    def frequencies(self) -> Array:
        """Never zero, so that a declared class without rows can be divided by."""
        return np.maximum(self.weights / self.weights.sum(), 1e-100)


@dataclass(frozen=True)
class HeldOut:
    """Rows to score as if the tally lacked `copies` of each; `weights` say how much each matters.

    Copies are 0 for rows that the tally does not hold. Their values may be new to it, and a class may be
    empty.
    """

    batch: Batch
    codes: Array
    copies: Array
    weights: Array
    classes: Classes
    unit: float = 1  # The weight of one observation, which is more than 1 if most rows are repeated.
    threads: int = 1
    chance: float = 0  # How much log loss the luckiest of the model's columns would save if all were noise.
    chosen: dict[str, float] = field(default_factory=dict)  # What the feature must use, and not choose anew.
    compare: bool = True  # Whether `Parts.alone` is wanted.

    def setting(self, name: str, default: float) -> float:
        return self.chosen.get(name, default)

    def candidates(self, name: str, usual: Sequence[float]) -> Sequence[float]:
        """The values of a setting to try."""
        return (self.chosen[name],) if name in self.chosen else usual

    @cached_property
    def frequencies(self) -> Array:
        """Per row, the class frequencies without it."""
        rows = self.remaining(self.classes.weights)
        return np.maximum(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-100), 1e-100)

    @cached_property
    def other_rows(self) -> Array:
        """Per row, the weight of all the others."""
        return remainder(self.classes.weights.sum(), self.copies)

    @cached_property
    def loss_by_frequencies(self) -> float:
        """The rows' log loss where nothing but the class frequencies is known."""
        return -float(self.weights @ np.log(self.frequencies[np.arange(len(self.codes)), self.codes]))

    @cached_property
    def kernel(self) -> HeldRows:
        arrays = self.copies, self.weights, self.classes.weights
        return HeldRows(self.codes, *(np.ascontiguousarray(array, np.float64) for array in arrays))

    def without(self, counts: Array, times: Any = 1) -> Array:
        """Take each row's copies out of its class's entry in `counts` (rows x classes), in place."""
        own = np.arange(len(self.codes)), self.codes
        counts[own] = remainder(counts[own], self.copies * times)
        return counts

    def remaining(self, totals: Array, times: Any = 1) -> Array:
        """Per row, the class totals without it."""
        return self.without(np.tile(totals, (len(self.codes), 1)), times)


@dataclass(frozen=True)
class Parts:
    """A feature's leave-one-out scores, which the weight fit blends."""

    scores: Array  # parts x rows x classes, at any strides. What a row has in all classes alike is ignored.
    informed: Array  # Per row, whether any of it was known.
    chosen: dict[str, float] = field(default_factory=dict)
    # Each event model's scores, for the summary. Those of the first rows are enough.
    alone: dict[str, Array] = field(default_factory=dict)
    constant: Array | None = None  # Per part, whether its column has just one value.
    credit: Array | None = None  # For a field of several columns, each one's share of its importance.


def is_short(some: Array, whole: Array) -> bool:
    """Whether these class weights lack some of the rows of those, beyond what rounding may have lost."""
    return bool(some.sum() < whole.sum() * (1 - 100 * ROUNDING))


def remainder(counts: Any, taken: Any) -> Array:
    """What is left of the counts, which is 0 where it would be only rounding, or less."""
    left = counts - taken
    return np.where(left > ROUNDING * counts, left, 0)
