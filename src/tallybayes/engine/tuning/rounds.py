"""Hiding from a scored row the rows of its group, or those of its own time and after.

Tuning then goes in a few rounds. Each hides some of the rows and scores part of those against the counts of
the rest. Whether a round hides a row depends only on that row, so the counts are still sums over rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from ...data.labels import Labelled
from ...data.sample import Sample
from ...features.kind import Field
from ...features.shared.column_values import values_of
from ...kernels import Array
from ...threads import each
from ..sources import Source
from ..tally import Tally
from .links import Groups

# Each round of groups then keeps four fifths of the rows, which is close enough to the whole model.
ROUNDS = 5
# Rounds in time score the later half of the rows, a tenth at a time. One round would not do: all its rows
# get the same score from the time, which a class's bias could give as well.
_CUTOFFS = np.linspace(0.5, 1, ROUNDS, endpoint=False)

Tallies: TypeAlias = dict[int, Tally]


def deal(groups: Array, codes: Array, n_folds: int = ROUNDS) -> Array:
    """A fold for each of the rows' groups: in turn, and class by class, so that even a few spread evenly."""
    first = np.unique(groups, return_index=True)[1]
    folds = np.empty(len(first), np.intp)
    folds[np.lexsort((first, codes[first]))] = np.arange(len(first)) % n_folds
    return folds


@dataclass(frozen=True)
class Periods:
    """A time column, cut into stretches."""

    column: Field
    cutoffs: Array  # Rising. Each starts a period.

    @classmethod
    def cut(cls, sample: Sample, column: Field, shares: Array = _CUTOFFS) -> Periods | None:
        """With these shares of the rows before the cutoffs. Equal times stay together, so there may be
        fewer, or none."""
        times = values_of(column, sample.rows.batch)[: sample.size]
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        if not len(order):
            return None
        through = np.cumsum(sample.weights[order])
        cutoffs = np.unique(times[order[np.searchsorted(through, shares * through[-1])]])
        return cls(column, cutoffs[cutoffs > times[order[0]]]) if cutoffs[-1] > times[order[0]] else None

    def period_of(self, rows: Labelled) -> Array:
        """From 0 at the first cutoff. It is -1 before that, and where the time is missing."""
        times = values_of(self.column, rows.batch)
        return np.where(np.isnan(times), -1, np.searchsorted(self.cutoffs, times, "right") - 1)


@dataclass(frozen=True)
class Rounds:
    """With groups, round r hides and scores fold r. With periods, it hides period r and all later ones, and
    scores some of each, since a model is used for longer than one period, and a month that it has begun to
    see flatters it. With both, it hides all of those, and scores the rows of fold r from period r on."""

    sampled: Labelled  # The rows that `groups` knows.
    groups: Groups | None = None
    periods: Periods | None = None
    # If the rows have been counted apart already: the bits of the rounds that hide some, and their tally.
    counted: list[tuple[int, Tally]] = field(default_factory=list, compare=False)

    def __len__(self) -> int:
        """0 if rows are left out singly."""
        if self.groups and self.groups.of_known.any():
            return min(int(self.groups.of_known.max()) + 1, ROUNDS)
        return len(self.periods.cutoffs) if self.periods else 0

    def roles(self, rows: Labelled) -> tuple[Array, Array]:
        """For each row, a bit for each round that hides it; and the round that scores it, or -1."""
        hidden, scored = np.zeros(rows.rows, np.intp), None
        if self.groups and self.groups.of_known.any():
            groups = self.groups.of_known if rows is self.sampled else self.groups.find(rows)
            # A row that is linked to no sampled one is never hidden.
            scored = np.append(deal(self.groups.of_known, self.sampled.codes), -1)[groups]
            hidden |= 1 << (scored + 1) >> 1
        if self.periods:
            period = self.periods.period_of(rows)
            last = np.where(
                period == len(self.periods.cutoffs) - 1, len(self) - 1, period
            )  # Later rounds share it.
            hidden |= (1 << (last + 1)) - 1
            turns = np.arange(rows.rows) % np.maximum(period + 1, 1) if scored is None else scored
            scored = np.where(turns <= last, turns, -1)
        return hidden, np.zeros(rows.rows, np.intp) if scored is None else scored

    def fold_counts(self, source: Source, like: Tally, threads: int) -> list[Tally]:
        """For each round, the counts of the rows that it does not hide. One pass serves them all."""
        by_hiding = [(hidden, tally.restricted(like.schema)) for hidden, tally in self.counted]
        by_hiding = by_hiding or sorted(count_by(self._hidden, source, like.bare(), threads).items())

        def fold(number: int) -> Tally:
            shown = (tally for hidden, tally in by_hiding if not hidden >> number & 1)
            return reduce(Tally.absorb, shown, like.bare(like.classes))

        return each(fold, range(len(self)), threads)

    def _hidden(self, rows: Labelled) -> Array:
        return self.roles(rows)[0]


def count_by(key: Callable[[Labelled], Array], source: Source, like: Tally, threads: int) -> Tallies:
    """A tally like this one for each number that `key` gives to some rows."""
    return source.total(partial(_count_by, key, like), _added, threads)


def _count_by(
    key: Callable[[Labelled], Array], like: Tally, batches: Iterable[Labelled], threads: int
) -> Tallies:
    def count(rows: Labelled, keyed: tuple[int, Array]) -> tuple[int, Tally]:
        # Its share of the threads. Most keys have too few rows for more than one.
        return keyed[0], like.counted([rows[keyed[1]]], max(threads * len(keyed[1]) // rows.rows, 1))

    total: Tallies = {}
    for rows in filter(lambda rows: rows.rows, batches):
        largest_first = sorted(by_key(key(rows)), key=lambda keyed: -len(keyed[1]))
        total = _added(total, dict(each(partial(count, rows), largest_first, threads)))
    return total


def _added(total: Tallies, more: Tallies) -> Tallies:
    for key, tally in more.items():
        total[key] = total[key].absorb(tally) if key in total else tally
    return total


def by_key(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, and the places that have it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)
