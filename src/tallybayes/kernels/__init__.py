"""The compiled loops, and the plain records that they take."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]


class Rows(NamedTuple):
    """Rows of table ids: row i has `ids[starts[i]:starts[i + 1]]`, each `values` times (else once)."""

    ids: Array
    starts: Array
    values: Array | None = None

    @classmethod
    def even(cls, ids: Array, each: int = 1, values: Array | None = None) -> Rows:
        """Rows that have `each` ids apiece."""
        return cls(ids, np.arange(0, len(ids) + 1, each), values)

    def keys(self) -> Array:
        """Each entry's row in the high half of a number, and its id in the low."""
        return np.repeat(np.arange(len(self.starts) - 1) << 32, self.lengths()) | self.ids

    def lengths(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    def first(self, n: int) -> Rows:
        starts = self.starts[: n + 1]
        return Rows(
            self.ids[: starts[-1]], starts, None if self.values is None else self.values[: starts[-1]]
        )

    def without_repeats(self) -> Rows:
        """The same rows with each id once, and the number of its repeats as its value."""
        keys, times = np.unique(self.keys(), return_counts=True)
        starts = np.searchsorted(keys >> 32, np.arange(len(self.starts)))
        return Rows(keys.astype(np.uint32), starts, times.astype(float))

    def masses(self) -> Array:
        """Each row's total."""
        sizes = self.lengths()
        if self.values is None:
            return sizes
        return np.bincount(np.repeat(np.arange(len(sizes)), sizes), self.values, len(sizes))


class Formula(IntEnum):
    """See formulas.h."""

    MULTINOMIAL = 0
    COMPLEMENT = 1
    BERNOULLI = 2
    SHARE = 3
    STRONG = 4


class Term(NamedTuple):
    """One formula's share of a table's weights. See formulas.h."""

    formula: Formula
    weight: float
    alpha: float
    per_class: Array | None = None
    floors: Array | None = None


class Gate(NamedTuple):
    """What weighs each id by the probability that it is informative. See features/text/gate.py."""

    shares: Array
    concentration: float
    log_odds: float
    unit: float
