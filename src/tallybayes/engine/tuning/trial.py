"""The rows that tuning judges by, and every part's scores for them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ...data.labels import Labelled, positions
from ...data.sample import Sample
from ...features.base import Feature
from ...features.held_out import Classes, HeldOut, Parts, remainder
from ...kernels import Array, _tuning
from ...threads import each
from ..tally import Tally
from .rounds import Rounds

_MOST_SCORES = 1 << 25  # parts x rows x classes, which is 128 MB.
_FEWEST_ROWS = 20  # Even with so many classes that this breaks the bound.
MOST_DERIVED_PARTS = 32  # Room for 30 pairs, the regions and the joint Gaussian.
# Rows that are worth more than this fit no differently, and would overflow single precision.
_MOST_WEIGHT = 1e9
# A table's smoothing grows with the copies of its rows only so far, in case they are not copies after all.
_LARGEST_TABLE_UNIT = 3.0
# Later rows all get the score of the latest time. Read over about the last tenth of the rows, that follows a
# trend and not the accidents of the last few days. Five rounds are too few to choose it by.
_RECENT = {"bandwidth": 0.12}
# A class with no rows in a round's counts can still get high scores from smoothing. This rules it out.
_ABSENT = -30.0


@dataclass(frozen=True)
class Trial:
    sample: Sample  # As far as it is thinned. Its identifiers are the columns that get no weight.
    rounds: Rounds
    hidden: Array  # For each row of `sample`, a bit for each round that hides it.
    places: Array  # Of the scored rows, in the sample before it was thinned.
    rows: Labelled  # Those that are scored, round by round.
    slices: list[slice]  # Each round's.
    held: HeldOut  # The same rows, as features take them.
    whole: Sample  # Before it was thinned.
    observations: Array  # How many each row of `whole` is.
    learned: bool

    @classmethod
    def of(
        cls, tally: Tally, sample: Sample, rounds: Rounds, observations: Array, learned: bool, threads: int
    ) -> Trial:
        """Each sampled row is so many `observations`, of which one is left out if the rows are `learned`."""
        n_parts = sum(len(f.initial_weights()) for f in tally.features if not f.field.kind.derived)
        hidden, scored = rounds.roles(sample.rows)
        before_thinning = sample, observations, learned
        sample, places = sample.thinned(_affordable_rows(tally, n_parts, sample.size))
        rows, hidden, scored, observations = sample.rows, hidden[places], scored[places], observations[places]
        codes, copies = positions(rows.labels, tally.classes)[rows.codes], sample.weights / observations
        copies /= tally.scale.unit
        weights = _weights(sample.weights, observations, codes, tally.class_weights)

        unit = max(float(np.median(sample.copies / observations)), 1.0)
        free_form = any(field.kind.free_form for field in tally.schema.fields)
        if rounds.groups:
            design_effect = rounds.groups.design_effect(rounds.sampled.codes)
            weights /= design_effect
            # Copies repeat their words and numbers, while a group that was given may share only a topic.
            given = any(link.by == "groups" for link in rounds.groups.marks)
            unit *= 1 if given and free_form else design_effect
        if not free_form or rows.rows < _FEWEST_ROWS:
            unit = min(unit, _LARGEST_TABLE_UNIT)

        slices = [slice(0, rows.rows)]
        if rounds:
            order = np.argsort(scored, kind="stable")[np.count_nonzero(scored < 0) :]
            rows, codes, weights, places = rows[order], codes[order], weights[order], places[order]
            starts = np.searchsorted(scored[order], np.arange(len(rounds) + 1)).tolist()
            slices = [slice(*ends) for ends in pairwise(starts)]
        if rounds or not learned:
            copies = np.zeros(rows.rows)
        shares = np.maximum(tally.class_weights / tally.class_weights.sum(), 1e-12)
        # The best of n noise columns saves about ln n nats.
        chance = 1 + math.log(n_parts)
        classes = Classes(tally.class_weights, shares)
        held = HeldOut(rows.batch, codes, copies, weights, classes, unit, threads, chance)
        return cls(sample, rounds, hidden, places, rows, slices, held, *before_thinning)

    def further(self, tally: Tally, size: int) -> tuple[HeldOut, Array] | None:
        """The rows that a trial of this larger size would also have, to be left out singly; and the weights
        that this trial's own rows have beside them."""
        if size <= self.sample.size:
            return None
        if not len(more := np.setdiff1d(self.whole.thinned(size)[1], self.places, assume_unique=True)):
            return None
        rows, both = self.whole.rows, np.concatenate([more, self.places])
        codes = positions(rows.labels, tally.classes)[rows.codes[both]]
        totals, observations, own = self.whole.weights[both], self.observations[both], slice(len(more))
        weights = _weights(totals, observations, codes, tally.class_weights)
        copies = self.learned * totals[own] / observations[own] / tally.scale.unit
        held = replace(
            self.held, batch=rows.batch[more], codes=codes[own], copies=copies, weights=weights[own]
        )
        return held, weights[len(more) :]


def _affordable_rows(tally: Tally, n_parts: int, size: int) -> int:
    """The same with derived fields as without, so that scores made before they were chosen can be kept."""
    kinds = [field.kind for field in tally.schema.fields if not field.kind.derived]
    n_parts += MOST_DERIVED_PARTS * (sum(bool(kind.tabular) for kind in kinds) > 1)
    enough = max(kind.tuning_rows or size for kind in kinds)
    return min(enough, max(_MOST_SCORES // (n_parts * len(tally.classes)), _FEWEST_ROWS))


def _weights(totals: Array, observations: Array, codes: Array, class_weights: Array) -> Array:
    """How many independent rows each sampled row is worth."""
    # Rare classes are sampled more densely. This restores the model's frequencies.
    weights = totals / np.bincount(codes, totals)[codes] * (class_weights / class_weights.sum())[codes]
    return weights * (effective_rows(totals, observations) / max(weights.sum(), 1e-300))


def effective_rows(totals: Array, observations: Array) -> float:
    """Kish's effective sample size: observations of uneven weight say less than their number."""
    totals = totals / totals.max()
    return min(float(totals.sum() ** 2 / (totals**2 / observations).sum()), _MOST_WEIGHT)


@dataclass
class FieldScores:
    """What a field's `leave_out` said, beside the scores themselves."""

    parts: slice  # Its place in the array of all scores.
    informed: Array
    chosen: dict[str, float] = field(default_factory=dict)
    constant: Array | None = None
    credit: Array | None = None
    alone: dict[str, Array] = field(default_factory=dict)


class Scores:
    """The left-out scores of a trial's rows, to which fields are added in the order of the schema."""

    def __init__(self, trial: Trial, spare: int) -> None:
        """Room is kept for `spare` more parts, to save a copy. Memory that is never written costs nothing."""
        self.trial, self.fields, self._spare, held = trial, list[FieldScores](), spare, trial.held
        # In rounds, the first part is not the model's: it holds what the round does to the priors.
        self.offset = 0 if trial.rounds else None
        self.n_parts = int(bool(trial.rounds))
        self._room = np.zeros((self.n_parts, len(held.classes.weights), len(held.codes)), np.float32)
        # Whether each row's class is still there once the row is left out.
        self.learnable = remainder(held.classes.weights[held.codes], held.copies) > 0

    @property
    def array(self) -> Array:
        """Parts x classes x rows."""
        return self._room[: self.n_parts]

    def add(self, features: Sequence[Feature], folds: Sequence[Tally]) -> None:
        """Score the model's next features. If there are rounds, `folds` have each one's counts of them."""
        new, before = [], self.array
        for feature in features:
            start, self.n_parts = self.n_parts, self.n_parts + len(feature.initial_weights())
            new.append(FieldScores(slice(start, self.n_parts), np.zeros(self.trial.rows.rows, bool)))
        self.fields += new
        if self.n_parts > len(self._room):
            self._room = np.empty((self.n_parts + self._spare, *before.shape[1:]), np.float32)
            self._room[: len(before)] = before
        if self.trial.rounds:
            self._add_in_rounds(new, folds)
        else:
            self._score(new, features, self.trial.held, self.trial.slices[0])

    def _score(
        self, fields: Sequence[FieldScores], features: Sequence[Feature], held: HeldOut, rows: slice
    ) -> None:
        periods = self.trial.rounds.periods

        def score(at: int) -> None:
            is_time = periods and features[at].field == periods.column
            self._keep(
                fields[at], features[at].leave_out(replace(held, chosen=_RECENT) if is_time else held), rows
            )

        # A table's columns each take many short steps, in which threads would only wait for the interpreter.
        kinds = [feature.field.kind for feature in features]
        is_table = all(kind.tabular or kind.derived for kind in kinds)
        each(score, range(len(fields)), 1 if is_table else held.threads)

    def _keep(self, own: FieldScores, parts: Parts, rows: slice) -> None:
        scores = parts.scores if parts.scores.dtype.kind == "f" else parts.scores.astype(float)
        _tuning.pack(scores, self._room[own.parts, :, rows])
        own.informed[rows], own.chosen, own.credit = parts.informed, parts.chosen, parts.credit
        if parts.constant is not None:
            own.constant = parts.constant if own.constant is None else own.constant & parts.constant
        if rows.start == 0:
            own.alone = parts.alone

    def _add_in_rounds(self, fields: list[FieldScores], folds: Sequence[Tally]) -> None:
        scored, choices = [], []
        for rows, fold in zip(self.trial.slices, folds, strict=True):
            self.learnable[rows] = fold.class_weights[self.trial.held.codes[rows]] > 0
            if rows.stop == rows.start or not fold.class_weights.any():
                self._room[fields[0].parts.start : self.n_parts, :, rows] = 0
                continue
            held = self._held_in(rows, fold)
            self._room[0, :, rows] = prior_shift(self.trial, fold.class_weights)[:, None]
            self._score(fields, fold.features, held, rows)
            scored.append((rows, held, fold.features))
            choices.append([own.chosen for own in fields])

        # Each round chose its own smoothing, but the model can have only one: the middle choice.
        for at, own in enumerate(fields):
            chosen = _middle([choice[at] for choice in choices])
            for (rows, held, features), choice in zip(scored, choices, strict=True):
                if choice[at] != chosen:
                    self._keep(own, features[at].leave_out(replace(held, chosen=chosen)), rows)
            own.chosen = chosen

    def _held_in(self, rows: slice, fold: Tally) -> HeldOut:
        held = self.trial.held
        return replace(
            held,
            batch=held.batch[rows],
            codes=held.codes[rows],
            copies=held.copies[rows],
            weights=held.weights[rows],
            classes=Classes(fold.class_weights, held.classes.shares),
            chance=held.chance / len(self.trial.rounds),
            compare=rows.start == 0,
        )


def prior_shift(trial: Trial, left: Array) -> Array:
    """What a round that has these class weights `left` adds to each class's log frequency.

    Later rows are asked with the class frequencies of the earlier ones, as they will be in use. Groups are
    not: a fold that is rich in one class leaves the rest poor in it, which is a sign of nothing.
    """
    shift, present = np.full(len(left), _ABSENT), left > 0
    shift[present] = (
        np.log(left[present] / trial.held.classes.weights[present]) if trial.rounds.periods else 0
    )
    return shift


def _middle(choices: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for choice in choices for name in choice)
    values = {name: sorted(choice[name] for choice in choices if name in choice) for name in names}
    return {name: in_order[len(in_order) // 2] for name, in_order in values.items()}
