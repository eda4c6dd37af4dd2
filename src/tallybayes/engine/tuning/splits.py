"""Which rows must be hidden from a row that is being scored: its group's, or those of its own time and after.

Tuning then goes in a few rounds. Each hides some of the rows and scores part of those against the counts of
the rest. Whether a round hides a row depends only on that row, so the counts are still sums over rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ...data.labels import Labelled, positions
from ...data.sample import Sample, content_hashes
from ...features.base import Feature
from ...features.kind import Field
from ...kernels import Array
from ..sources import Source
from ..tally import Tally
from .clusters import Clusters
from .identifiers import values_of
from .repeating import key_hashes

# Each round of groups then keeps four fifths of the rows, which is close enough to the whole model.
ROUNDS = 5
# Rounds in time score the later half of the rows, a tenth at a time. One round would not do: all its rows
# get the same score from the time, which a class's bias could give as well, so the time's weight would be
# left to chance.
_CUTOFFS = np.linspace(0.5, 1, ROUNDS, endpoint=False)
_SHAPING_ROWS = 200  # With fewer groups than this, each lends several rows to make up the number.

# A class with no rows in a round's counts can still get high scores from smoothing. This rules it out.
_ABSENT = -30.0

Tallies: TypeAlias = dict[int, Tally]


class Rest(NamedTuple):
    """The counts of the rows that a round does not hide."""

    features: list[Feature]
    class_weights: Array
    prior_shift: Array  # What to add to each class's log frequency in this round.


@dataclass(frozen=True)
class Groups:
    """Groups of rows, dealt into folds."""

    columns: tuple[str, ...]  # That the rows of a group share. Empty for given groups, and for near numbers.
    clusters: Clusters | None  # Near copies, which are of one group too.
    hashes: Array  # Of the groups in the sample, sorted.
    folds: Array  # The fold of each of those. Any other's follows from its hash.
    n_folds: int
    rows_per_observation: float  # How many rows of the sample say as much as one independent row.
    usual_rows: float  # In the group of a middling row, as far as the sample shows.

    @classmethod
    def deal(
        cls, sample: Sample, columns: tuple[str, ...], clusters: Clusters | None, n_folds: int = ROUNDS
    ) -> Groups:
        """In turn, and class by class, so that even a few groups spread evenly."""
        codes = sample.rows.codes
        hashes, first, group_of = np.unique(
            _group_hashes(sample.rows, columns, clusters), return_index=True, return_inverse=True
        )
        n_folds, folds = min(n_folds, len(hashes)), np.empty(len(hashes), np.intp)
        folds[np.argsort(codes[first], kind="stable")] = np.arange(len(hashes)) % n_folds
        usual_rows = 1 + (float(np.median(np.bincount(group_of)[group_of])) - 1) * sample.sparseness
        return cls(columns, clusters, hashes, folds, n_folds, _design_effect(group_of, codes), usual_rows)

    def fold_of(self, rows: Labelled) -> Array:
        hashes = _group_hashes(rows, self.columns, self.clusters)
        found = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        by_hash = (hashes % np.uint64(self.n_folds)).astype(np.intp)
        return np.where(self.hashes[found] == hashes, self.folds[found], by_hash)


def _group_hashes(rows: Labelled, columns: tuple[str, ...], clusters: Clusters | None) -> Array:
    if columns:
        hashes = key_hashes(rows.batch, columns)
    else:
        hashes = np.zeros(rows.rows, np.uint64) if rows.groups is None else rows.groups
    if clusters:
        names = clusters.names_of(rows.batch)
        hashes = np.where(names, names, hashes)
    # A row without a group makes one with its copies.
    return hashes if hashes.all() else np.where(hashes, hashes, content_hashes(rows.batch, lambda _: False))


def _design_effect(group_of: Array, codes: Array) -> float:
    """Kish's 1 + (size - 1) * correlation, for the correlation between two labels of one group."""
    sizes = np.bincount(group_of).astype(float)
    pairs = float(sizes @ (sizes - 1))
    by_chance = float(((np.bincount(codes) / len(codes)) ** 2).sum())
    if not pairs or by_chance == 1:
        return 1.0
    alike = np.unique(group_of * (codes.max() + 1) + codes, return_counts=True)[1].astype(float)
    correlation = (float(alike @ (alike - 1)) / pairs - by_chance) / (1 - by_chance)
    return 1 + pairs / len(codes) * max(correlation, 0)


@dataclass(frozen=True)
class Periods:
    """A time column, cut into stretches."""

    column: Field
    cutoffs: Array  # Rising. Each starts a period.

    @classmethod
    def cut(cls, sample: Sample, column: Field, shares: Array = _CUTOFFS) -> Periods:
        """With these shares of the rows before the cutoffs. Equal times stay together, so there may be
        fewer."""
        times = values_of(column, sample.rows.batch)[: sample.size]
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        if not len(order):
            return cls(column, times[:0])
        through = np.cumsum(sample.weights[order])
        cutoffs = np.unique(times[order[np.searchsorted(through, shares * through[-1])]])
        return cls(column, cutoffs[cutoffs > times[order[0]]])

    def period_of(self, rows: Labelled) -> Array:
        """From 0 at the first cutoff. It is -1 before that, and where the time is missing."""
        times = values_of(self.column, rows.batch)
        return np.where(np.isnan(times), -1, np.searchsorted(self.cutoffs, times, "right") - 1)


@dataclass(frozen=True)
class Split:
    """With groups, round r hides and scores fold r. With periods, it hides period r and all later ones, and
    scores period r. With both, it hides all of those, and scores the rows of fold r from period r on."""

    groups: Groups | None = None
    periods: Periods | None = None

    def __bool__(self) -> bool:
        return bool(self.groups or self.periods)

    @property
    def n_rounds(self) -> int:
        return self.groups.n_folds if self.groups else len(self.periods.cutoffs) if self.periods else 1

    @property
    def group_columns(self) -> tuple[str, ...]:
        return self.groups.columns if self.groups else ()

    @property
    def description(self) -> dict[str, str | None]:
        """For the estimate."""
        if self.periods:
            return {"held_out": "time", "held_out_by": self.periods.column.column()}
        column = self.group_columns[0] if len(self.group_columns) == 1 else None
        return {"held_out": "groups" if self.groups else "rows", "held_out_by": column}

    def roles(self, rows: Labelled) -> tuple[Array, Array]:
        """For each row, a bit for each round that hides it; and the round that scores it, or -1."""
        hidden, scored = np.zeros(rows.rows, np.intp), np.zeros(rows.rows, np.intp)
        if self.groups:
            scored = self.groups.fold_of(rows)
            hidden |= 1 << scored
        if self.periods:
            period = self.periods.period_of(rows)
            # Rounds past the last cutoff share it.
            last = np.where(period == len(self.periods.cutoffs) - 1, self.n_rounds - 1, period)
            hidden |= (1 << (last + 1)) - 1
            scored = np.where(scored <= last, scored, -1) if self.groups else period
        return hidden, scored

    def rests(self, source: Source, like: Tally, threads: int) -> list[Rest]:
        """What each round leaves. One pass over the source serves them all."""
        by_hiding = sorted(count_by(lambda rows: self.roles(rows)[0], source, like, threads).items())
        everything = np.zeros(len(like.classes))
        for _, tally in by_hiding:
            everything[positions(tally.classes, like.classes)] += tally.class_weights
        rests = []
        for round_ in range(self.n_rounds):
            rest = like.blank(like.classes)
            for hidden, tally in by_hiding:
                if not hidden >> round_ & 1:
                    rest = rest.absorb(tally)
            rests.append(Rest(rest.features, rest.class_weights, self._shift(rest.class_weights, everything)))
        return rests

    def _shift(self, left: Array, everything: Array) -> Array:
        """Later rows are asked with the class frequencies of the earlier ones, as they will be in use.

        Groups are not: a fold that is rich in one class leaves the rest poor in it, which is a sign of
        nothing.
        """
        shift, present = np.full(len(left), _ABSENT), left > 0
        shift[present] = np.log(left[present] / everything[present]) if self.periods else 0
        return shift

    def for_shaping(self, sample: Sample) -> Sample:
        """The rows from which derived kinds may take their shapes.

        A region drawn tightly around one group's rows is empty when the group is hidden. It would then look
        harmless in tuning, and be loud on new rows. So each group lends as few rows as will do.
        """
        if not self.groups:
            return sample
        hashes = _group_hashes(sample.rows, self.groups.columns, self.groups.clusters)
        order = np.argsort(hashes, kind="stable")
        rank_in_group = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
        return sample.only(np.sort(order[rank_in_group < _SHAPING_ROWS / len(self.groups.hashes)]))

    def with_time(self, sample: Sample, column: Field) -> Split:
        periods = Periods.cut(sample, column)
        return replace(self, periods=periods) if len(periods.cutoffs) else self


def count_by(key: Callable[[Labelled], Array], source: Source, like: Tally, threads: int) -> Tallies:
    """A tally for each number that `key` gives to some rows."""
    return source.total(partial(_count_by, key, like.blank()), _added, threads)


def _count_by(
    key: Callable[[Labelled], Array], like: Tally, batches: Iterable[Labelled], threads: int
) -> Tallies:
    total: Tallies = {}
    for rows in batches:
        if rows.rows:
            total = _added(total, {at: like.counted([rows[some]], threads) for at, some in by_key(key(rows))})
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
