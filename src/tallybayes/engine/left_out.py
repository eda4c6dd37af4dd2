"""Probabilities for rows that a model has learned, each as if it had not been.

Rows are left out by the model's own rule, as the sort of row that it expects: with their copies, their group,
or their stretch of time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ..data.labels import Labelled, names_in, positions
from ..data.sample import Sample, copy_hashes
from ..errors import InputError, notify
from ..features.held_out import HeldOut
from ..kernels import Array, _arrays, _core
from .corrections import Corrections
from .fingerprints import whole_removal
from .holdout import Link
from .learned import Listing, as_learned
from .predictor import Predictor
from .settings import Priors
from .sources import Batches
from .state import State
from .tally import Tally
from .tuning import copies
from .tuning.judging import by_subtraction
from .tuning.links import Groups
from .tuning.rounds import ROUNDS, Periods, by_key, count_by, deal

_MOST_SCORES = 1 << 23  # parts x rows x classes at a time
# Where a model is built for each fold of the rows, there are as many folds as this many counts in all allow.
# A small data set then has a fold for each row or group.
_MOST_COUNTS = 1 << 23
_COUNTS_PER_FIELD = 4000  # What a field's upkeep costs as much as.
_TIME_CUTOFFS = np.arange(1, ROUNDS) / ROUNDS

Scorer: TypeAlias = Callable[[Labelled], Array]  # From rows to joint log scores, rows x classes.
Folding: TypeAlias = Callable[[Labelled], Array]  # From rows to the number of each one's fold.


def left_out_batches(
    state: State, batches: Iterable[Labelled], priors: Priors, threads: int
) -> Iterator[tuple[Labelled, Array]]:
    """The rows in order, in pieces, each with its probabilities (rows x classes)."""

    def singly(state: State) -> Callable[[Labelled, Array], Array]:
        def score(rows: Labelled, copies: Array) -> Array:
            codes = positions(rows.labels, state.tally.classes)[rows.codes]
            held = HeldOut(rows.batch, codes, copies, np.ones(rows.rows), state.classes())
            return by_subtraction(state, replace(held, threads=threads), priors)[0]

        return score

    reading = Reading(lambda state: Predictor(state, priors), singly)
    for rows, scores in left_out_scores(state, batches, reading, threads):
        _arrays.normalise(scores, False)
        yield rows, scores


class Reading(NamedTuple):
    """The two ways in which a state's counts become scores."""

    predictor: Callable[[State], Predictor]
    # What scores rows that are in the counts, given how many copies of each to take out.
    singly: Callable[[State], Callable[[Labelled, Array], Array]]


def left_out_scores(
    state: State, batches: Iterable[Labelled], reading: Reading, threads: int
) -> Iterator[tuple[Labelled, Array]]:
    """The rows in order, in pieces, each with its scores.

    `batches` is read several times. 24 bytes are kept for each row, and more for near copies.
    Raises `NotLearned` if the counts cannot have come from these rows.
    """
    names = names_in(state.tally.classes)
    state, listing = as_learned(state, Batches(batches), threads)
    # Rows that were never learned may have brought classes of their own, which the model cannot answer.
    columns = positions(names, names_in(state.tally.classes))
    given, batches = batches, _Weighted(batches, listing) if listing else batches
    state = replace(state, settings=state.settings.alone(state.settings.holdout), corrections=Corrections())
    if (learned := _Learned.read(state, batches, threads)) is None:
        return
    score = _scorer(learned, batches, reading, threads)
    n_parts = sum(len(own.weights) for own in state.settings.fields)
    most_rows = max(_MOST_SCORES // (n_parts * len(state.tally.classes)), 1)
    for rows in given:
        for start in range(0, rows.rows, most_rows):
            piece = rows.piece(slice(start, start + most_rows))
            yield piece, score(listing.weighted(piece) if listing else piece).take(columns, axis=1)


@dataclass(frozen=True)
class _Weighted:
    """Batches with the weights that a ledger has for them. Like those, they can be read several times."""

    batches: Iterable[Labelled]
    listing: Listing

    def __iter__(self) -> Iterator[Labelled]:
        return map(self.listing.weighted, self.batches)


@dataclass(frozen=True)
class _Learned:
    """What must be known of all the rows before any one is scored."""

    state: State
    sample: Sample  # Its copies include those that weights stand for.
    hashes: Array  # Of the distinct rows, sorted.
    totals: Array  # The weight of all the copies of each.
    copies: Array

    @classmethod
    def read(cls, state: State, batches: Iterable[Labelled], threads: int) -> _Learned | None:
        """None if there are no rows."""
        schema, muted = state.tally.schema, state.settings.holdout.identifiers
        if (sample := Sample.draw(batches, schema.exact_columns.__contains__, threads, muted)) is None:
            return None
        hashes, weights = [], []
        for rows in filter(lambda rows: rows.rows, batches):
            hashes.append(copy_hashes(rows, schema.exact_columns.__contains__, muted, threads))
            weights.append(np.ones(rows.rows) if rows.weights is None else rows.weights)
        distinct, copy_of, times = np.unique(np.concatenate(hashes), return_inverse=True, return_counts=True)
        totals = np.bincount(copy_of, np.concatenate(weights))
        times = copies.as_counts(totals, times.astype(float), sample, schema)
        return cls(state, copies.counted(sample, schema), distinct, totals, times)

    def find(self, rows: Labelled) -> Array:
        """Each row's place among the distinct ones."""
        exact = self.state.tally.schema.exact_columns
        return np.searchsorted(self.hashes, copy_hashes(rows, exact.__contains__, self.sample.identifiers))

    def observations(self, rows: Labelled) -> Array:
        """How many separate observations each row and its copies are. One of them is left out."""
        times, holdout = self.copies[self.find(rows)], self.state.settings.holdout
        if holdout.keeps_copies(holdout.expected):
            return times
        return copies.observations(rows, times, self.sample, self.state.tally.schema)


def _scorer(learned: _Learned, batches: Iterable[Labelled], reading: Reading, threads: int) -> Scorer:
    state, sample = learned.state, learned.sample
    tally, holdout = state.tally, state.settings.holdout
    n_folds = _MOST_COUNTS // (tally.size * len(tally.classes) + _COUNTS_PER_FIELD * len(tally.features))
    n_folds, group_rows = max(n_folds, ROUNDS), 1.0

    foldings: list[Folding] = []
    if holdout.time and (periods := Periods.cut(sample, tally.schema.field_of[holdout.time], _TIME_CUTOFFS)):
        foldings.append(periods.period_of)
    if links := _links(learned):
        groups = Groups.of(batches, tally.schema, links)
        usual = max(link.group_rows for link in links)
        if (
            np.bincount(groups.of_known)[groups.of_known].mean() < 0.6 * usual
            and sample.class_weights.sum() < 0.9 * tally.rows
        ):
            group_rows = usual  # The rows' near copies were not given, so further copies of each stand in.
        else:
            codes = np.concatenate([positions(rows.labels, tally.classes)[rows.codes] for rows in batches])
            folds = deal(groups.of_known, codes, ROUNDS if foldings else n_folds)
            foldings.append(lambda rows: folds[groups.find(rows)])
    if foldings:
        return _in_folds(state, foldings, batches, reading, threads)

    def own_counts(rows: Labelled) -> Array:
        weights = group_rows * learned.totals[learned.find(rows)] / learned.observations(rows)
        return whole_removal(weights / tally.scale.unit)

    if state.settings.is_tuned or tally.schema.tagged:
        singly = reading.singly(state)
        return lambda rows: singly(rows, own_counts(rows))

    # Features leave single rows out only as tuning reads them, so the textbook goes by folds too.
    def one_observation(rows: Labelled) -> Labelled:
        return replace(
            rows, weights=(1 if rows.weights is None else rows.weights) / learned.observations(rows)
        )

    hidden = (one_observation(rows) for rows in batches if rows.rows)
    return _in_folds(state, [lambda rows: learned.find(rows) % n_folds], hidden, reading, threads)


def _links(learned: _Learned) -> list[Link]:
    """Those by which rows are left out together. Groups that are given now come before any other."""
    if learned.sample.rows.groups is not None:
        return [Link("groups")]
    holdout = learned.state.settings.holdout
    hidden = holdout.hidden_links(holdout.expected)
    if Link("groups") in hidden:
        notify(
            "The model was tuned with groups, but none are given here, so rows of one group vouch for each "
            "other and the figures may be too good. Give the groups again."
        )
    return [link for link in hidden if link.by not in ("groups", "copies")]


def _in_folds(
    state: State, foldings: list[Folding], hidden: Iterable[Labelled], reading: Reading, threads: int
) -> Scorer:
    """Each of one or two `foldings` numbers the rows. A row is scored without all that share a number with
    it."""
    state = state.removable()

    def key(rows: Labelled) -> Array:
        numbers = [fold(rows) + 1 for fold in foldings]  # Periods start at -1.
        return numbers[0] << 32 | numbers[-1]

    tallies = count_by(key, Batches(hidden), state.tally.bare(), threads)
    predictors: dict[int, Predictor] = {}

    def predictor_for(own: int) -> Predictor:
        if own not in predictors:
            if len(foldings) > 1:  # Too many to keep.
                predictors.clear()
            mates = [t for at, t in tallies.items() if at >> 32 == own >> 32 or (at ^ own) % 2**32 == 0]
            predictors[own] = reading.predictor(replace(state, tally=_less(state.tally, mates)))
        return predictors[own]

    def score(rows: Labelled) -> Array:
        scores = np.empty((rows.rows, len(names_in(state.tally.classes))))
        for own, some in by_key(key(rows)):
            scores[some] = predictor_for(own).scores(rows.batch[some], threads)[0]
        return scores

    return score


def _less(tally: Tally, parts: list[Tally]) -> Tally:
    """Unlike a difference of tallies, this keeps a class that is left with no rows."""
    rest = tally.bare(tally.classes).absorb(tally)
    for part in parts:
        _core.commit(rest.stage(part, -1))
    if not rest.class_weights.any():
        raise InputError(
            "Leaving out one row or group leaves the model with no rows. Give at least two rows, in two "
            "groups."
        )
    return rest.copy()  # Which sheds the words and values that only the parts had.
