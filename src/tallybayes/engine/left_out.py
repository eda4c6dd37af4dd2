"""Probabilities for rows that a model has learned, each as if it had not been.

Rows are left out by the rules of tuning: with their copies, their group, or their stretch of time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ..data.labels import Labelled, positions
from ..data.sample import Sample, row_hashes
from ..errors import InputError, NotLearned, notify
from ..features.base import floored_log
from ..features.held_out import Classes, HeldOut
from ..kernels import Array, _arrays, _core
from ..threads import each
from .predictor import Predictor
from .settings import Priors, prior_probabilities
from .sources import Batches
from .state import State
from .tally import Tally
from .tuning import repeating
from .tuning.identifiers import field_of, identifiers
from .tuning.neighbours import Nearness
from .tuning.repeating import Repeating
from .tuning.repeats import copies_to_leave_out
from .tuning.splits import ROUNDS, Groups, Periods, by_key, count_by

_MOST_SCORES = 1 << 23  # parts x rows x classes at a time
# Where a model is built for each fold of the rows, there are as many folds as this many counts in all allow,
# with so many more for each field's upkeep. A small data set then has a fold for each row or group.
_MOST_COUNTS, _COUNTS_PER_FIELD = 1 << 23, 4000
_TIME_CUTOFFS = np.arange(1, ROUNDS) / ROUNDS

Scorer: TypeAlias = Callable[[Labelled], Array]  # From rows to joint log scores, rows x classes.


def left_out_batches(
    state: State, batches: Iterable[Labelled], priors: Priors, threads: int
) -> Iterator[tuple[Labelled, Array]]:
    """The rows in order, in pieces, each with its probabilities (rows x classes).

    `batches` is read several times. 16 bytes are kept for each row, or about 200 for near copies of texts.
    Raises `NotLearned` if the counts cannot have come from these rows.
    """
    state.require_rows("leave rows out")
    if (learned := _Learned.read(state, batches, threads)) is None:
        return
    score = _scorer(state, learned, batches, priors, threads)
    n_parts = sum(len(own.weights) for own in state.settings.fields)
    most_rows = max(_MOST_SCORES // (n_parts * len(state.tally.classes)), 1)
    for rows in batches:
        for start in range(0, rows.rows, most_rows):
            piece = rows[start : start + most_rows]
            _arrays.normalise(scores := score(piece), False)
            yield piece, scores


@dataclass(frozen=True)
class _Learned:
    """What must be known of all the rows before any one is scored."""

    state: State
    sample: Sample
    hashes: Array  # Of the distinct rows, sorted.
    totals: Array  # The weight of all the copies of each.
    lookup: Repeating | None
    nearness: Nearness | None

    @classmethod
    def read(cls, state: State, batches: Iterable[Labelled], threads: int) -> _Learned | None:
        """None if there are no rows."""
        tally, schema = state.tally, state.tally.schema
        if not tally.holds(batches, threads):
            raise NotLearned(
                "Some of these rows are not in the model's counts, so they cannot be left out. Give only "
                "rows that it has learned, with the same labels and weights. New rows need no leaving out."
            )
        if (sample := Sample.draw(batches, _exact(state), threads)) is None:
            return None
        if muted := identifiers(sample, schema, None) - state.settings.used_columns(tally):
            sample = Sample.draw(batches, _exact(state), threads, muted) or sample
        hashes, weights = [], []
        for rows in filter(lambda rows: rows.rows, batches):
            hashes.append(row_hashes(rows, _exact(state), muted, threads))
            weights.append(np.ones(rows.rows) if rows.weights is None else rows.weights)
        distinct, copy_of = np.unique(np.concatenate(hashes), return_inverse=True)
        totals = np.bincount(copy_of, np.concatenate(weights))
        ties = repeating.find(sample, schema, None)
        lookup = ties if ties and ties.meaning == "lookup" else None
        return cls(state, sample, distinct, totals, lookup, ties.nearness if ties else None)

    def find(self, rows: Labelled) -> Array:
        """Each row's place among the distinct ones."""
        return np.searchsorted(self.hashes, row_hashes(rows, _exact(self.state), self.sample.identifiers))

    def copies(self, rows: Labelled) -> tuple[Array, Array]:
        """The weight to leave out with each row, and that of all its copies."""
        totals = self.totals[self.find(rows)]
        schema = self.state.tally.schema
        return copies_to_leave_out(replace(rows, weights=totals), self.sample, schema, self.lookup), totals


def _exact(state: State) -> Callable[[str], bool]:
    return state.tally.schema.exact_columns.__contains__


def _scorer(
    state: State, learned: _Learned, batches: Iterable[Labelled], priors: Priors, threads: int
) -> Scorer:
    schema, settings, sample = state.tally.schema, state.settings, learned.sample
    size = state.tally.size * len(state.tally.classes) + _COUNTS_PER_FIELD * len(schema.fields)
    n_folds = max(_MOST_COUNTS // size, ROUNDS)

    folds: list[Callable[[Labelled], Array]] = []
    by_time = settings.estimate.get("held_out") == "time"
    if by_time and (column := field_of(schema, settings.estimate["held_out_by"])):
        folds.append(Periods.cut(sample, column, _TIME_CUTOFFS).period_of)
    given = sample.rows.groups is not None
    if given or settings.group_columns or learned.nearness:
        columns = () if given else settings.group_columns
        nearness = None if given or columns else learned.nearness
        clusters = repeating.clusters(batches, schema, columns, nearness)  # Not of the sample alone.
        folds.append(Groups.deal(sample, columns, clusters, ROUNDS if folds else n_folds).fold_of)
    elif settings.estimate.get("held_out") == "groups":
        notify(
            "The model was tuned with groups, but none are given here, so rows of one group vouch for each "
            "other and the figures may be too good. Give the groups again."
        )
    if folds:
        return _in_folds(state, folds, batches, priors, threads)
    if settings.estimate:
        return lambda rows: _by_subtraction(state, rows, learned.copies(rows)[0], priors, threads)

    # Features leave single rows out only as tuning reads them, so the textbook goes by folds too.
    def one_observation(rows: Labelled) -> Labelled:
        copies, totals = learned.copies(rows)
        return replace(rows, weights=copies / totals * (1 if rows.weights is None else rows.weights))

    hidden = (one_observation(rows) for rows in batches if rows.rows)
    return _in_folds(state, [lambda rows: learned.find(rows) % n_folds], hidden, priors, threads)


def _by_subtraction(state: State, rows: Labelled, copies: Array, priors: Priors, threads: int) -> Array:
    tally, settings = state.tally, state.settings
    codes = positions(rows.labels, tally.classes)[rows.codes]
    _, biases, shares = state.by_class
    classes = Classes(tally.class_weights, shares)
    held = HeldOut(rows.batch, codes, copies, np.ones(rows.rows), classes, threads=threads, compare=False)

    def evidence(at: int) -> tuple[Array, Array]:
        feature, own = tally.features[at], settings.fields[at]
        parts = feature.leave_out(replace(held, chosen=own.chosen, unit=own.chosen.get("unit", 1)))
        scores = np.tensordot(own.weights, parts.scores, 1)
        return scores, parts.informed | (feature.field.kind.derived & scores.any(axis=1))

    left = held.remaining(tally.class_weights)
    log_priors = floored_log(left if priors is None else prior_probabilities(priors, tally) * (left > 0))
    scores = log_priors + biases
    informed = np.zeros(rows.rows, bool)
    for more, known in each(
        evidence, (at for at, own in enumerate(settings.fields) if own.weights.any()), threads
    ):
        scores += more
        informed |= known
    scores[~informed] = log_priors[~informed]
    scores[left == 0] = -1e300
    return scores


def _in_folds(
    state: State,
    folds: list[Callable[[Labelled], Array]],
    hidden: Iterable[Labelled],
    priors: Priors,
    threads: int,
) -> Scorer:
    """Each of one or two `folds` numbers the rows. A row is scored without all that share a number with
    it."""

    def key(rows: Labelled) -> Array:
        numbers = [fold(rows) + 1 for fold in folds]  # Periods start at -1.
        return numbers[0] << 32 | numbers[-1]

    tallies = count_by(key, Batches(hidden), state.tally, threads)
    predictors: dict[int, Predictor] = {}

    def predictor_for(own: int) -> Predictor:
        if own not in predictors:
            if len(folds) > 1:  # Too many to keep.
                predictors.clear()
            mates = [t for at, t in tallies.items() if at >> 32 == own >> 32 or (at ^ own) % 2**32 == 0]
            predictors[own] = Predictor(replace(state, tally=_less(state.tally, mates)), priors)
        return predictors[own]

    def score(rows: Labelled) -> Array:
        scores = np.empty((rows.rows, len(state.tally.classes)))
        for own, some in by_key(key(rows)):
            scores[some] = predictor_for(own).scores(rows.batch[some], threads)[0]
        return scores

    return score


def _less(tally: Tally, parts: list[Tally]) -> Tally:
    """Unlike a difference of tallies, this keeps a class that is left with no rows."""
    rest = tally.copy()
    for part in parts:
        _core.commit(rest.stage(part, -1))
    if not rest.class_weights.any():
        raise InputError(
            "Leaving out one row or group leaves the model with no rows. Give at least two rows, in two "
            "groups."
        )
    return rest.copy()  # Which sheds the words and values that are now at zero.
