"""A weight for each of some 64-bit hashes. It is a sum over rows, so it adds and subtracts as counts do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.hashes import Distinct
from ..kernels import Array

# Past this many hashes, the smallest are kept. They are a fair draw, and the same whatever the rows' order.
MOST = 1 << 20
_EVERY_HASH = 2**64 - 1
# Files hold weights in single precision, so what a subtraction leaves below this share is rounding.
ROUNDING = 1e-6
# Sorting in a few hashes costs as much as a few hundred, so up to this many small runs wait for each other.
_MOST_RUNS = 8


class _Run(NamedTuple):
    hashes: Array  # Distinct, and sorted.
    weights: Array  # Negative for what was taken out of an earlier run.


@dataclass(frozen=True)
class Fingerprints:
    """It never changes. Adding a few hashes to many takes a time that does not follow the many."""

    runs: tuple[_Run, ...] = ()
    ceiling: int = _EVERY_HASH  # Hashes above it are not kept, so nothing is known of them.

    @classmethod
    def of(cls, hashes: Array, weights: Array | None = None) -> Fingerprints:
        run = _Run(hashes, np.ones(len(hashes)) if weights is None else weights)
        return cls((run,)) if len(hashes) == 1 else cls((run,)).settled()

    @classmethod
    def in_order(cls, hashes: Array, weights: Array, ceiling: int) -> Fingerprints:
        """From the `arrays` of one that was settled."""
        return cls((_Run(hashes, weights),), ceiling)

    def __add__(self, other: Fingerprints) -> Fingerprints:
        if not other.runs and other.ceiling >= self.ceiling:
            return self
        runs, ceiling = self.runs + other.runs, min(self.ceiling, other.ceiling)
        sizes = [len(run.hashes) for run in runs]
        if sum(sizes) > 1.5 * MOST:
            return Fingerprints(runs, ceiling).settled()
        if len(runs) > _MOST_RUNS:
            # A run that is larger than all those after it is left alone, so each hash is sorted seldom.
            kept = 0
            while sizes[kept] > sum(sizes[kept + 1 :]) and kept < _MOST_RUNS - 2:
                kept += 1
            runs = (*runs[:kept], _merged(runs[kept:]))
        return Fingerprints(runs, ceiling)

    def __sub__(self, other: Fingerprints) -> Fingerprints:
        """No weight goes below 0, and one that is left with only rounding is gone."""
        hashes, taken = other.settled().arrays()
        held = self.weights_of(hashes)
        taken = np.where(held - taken > ROUNDING * held, taken, held)
        return self + Fingerprints((_Run(hashes[held > 0], -taken[held > 0]),), other.ceiling)

    def scaled(self, factor: float) -> Fingerprints:
        runs = tuple(_Run(run.hashes, run.weights * factor) for run in self.runs)
        return self if factor == 1 else Fingerprints(runs, self.ceiling)

    def settled(self) -> Fingerprints:
        """The same as one run, of at most `MOST` hashes."""
        if not self.runs:
            return self
        hashes, weights = _merged(self.runs)
        kept = min(int(np.searchsorted(hashes, np.uint64(self.ceiling), "right")), MOST)
        ceiling = self.ceiling if kept < MOST else int(hashes[kept - 1])
        return Fingerprints((_Run(hashes[:kept], weights[:kept]),), ceiling)

    def arrays(self) -> _Run:
        """The hashes in order and their weights, once settled."""
        return self.runs[0] if self.runs else _Run(np.empty(0, np.uint64), np.empty(0))

    def held(self) -> Array:
        """The hashes that have weight, in order."""
        hashes = _merged(self.runs).hashes if self.runs else self.arrays().hashes
        return hashes[self.weights_of(hashes) > 0]

    def covers(self, hashes: Array) -> Array:
        """Whether each hash would have been kept, had it come."""
        return hashes <= np.uint64(self.ceiling)

    def weights_of(self, hashes: Array) -> Array:
        """In the shape of `hashes`; 0 for those that are not here."""
        total, size = np.zeros(hashes.shape), np.zeros(hashes.shape)
        for run in self.runs:
            if len(run.hashes):
                at = np.minimum(run.hashes.searchsorted(hashes), len(run.hashes) - 1)
                found = run.weights[at] * (run.hashes[at] == hashes)
                total, size = total + found, size + np.abs(found)
        return total * ((total > 1e-12 * size) & self.covers(hashes))


def removable(weights: Array) -> Array:
    """A file holds fractions to single precision, and more than was learned cannot be taken out."""
    return np.where(weights % 1 == 0, weights, weights * (1 - ROUNDING / 2))


def whole_removal(counts: Array) -> Array:
    """For leaving rows out, where too much does no harm. A trace that `removable` left behind would keep a
    row's own words known."""
    return np.where(are_whole(counts), counts.round(), counts * (1 + ROUNDING))


def are_whole(counts: Array) -> Array:
    return np.abs(counts - counts.round()) <= ROUNDING * counts


def _merged(runs: tuple[_Run, ...]) -> _Run:
    """One run, without the hashes whose weights have cancelled."""
    hashes, weights = (np.concatenate(arrays) for arrays in zip(*runs, strict=True))
    distinct, firsts, places = Distinct.of(hashes)
    if len(distinct) == len(hashes):
        return _Run(distinct, weights[firsts])
    totals = np.bincount(places, weights)
    left = np.abs(totals) > 1e-12 * np.bincount(places, np.abs(weights))
    return _Run(distinct[left], totals[left])
