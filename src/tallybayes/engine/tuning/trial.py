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
from .repeating import Repeating
from .repeats import copies_to_leave_out
from .splits import Rest, Split

_MOST_SCORES = 1 << 25  # parts x rows x classes, which is 128 MB.
_FEWEST_ROWS = 20  # Even with so many classes that this breaks the bound.
MOST_DERIVED_PARTS = 32  # Room for 30 pairs, the regions and the joint Gaussian.
# Rows that are worth more than this fit no differently, and would overflow single precision.
_MOST_WEIGHT = 1e9
# A table's smoothing grows with the copies of its rows only so far, in case they are not copies after all.
_LARGEST_TABLE_UNIT = 3.0
# New rows all get the score of the latest time. Read over about the last tenth of the rows, that follows a
# trend and not the accidents of the last few days. Five rounds are too few to choose it by.
_RECENT = {"bandwidth": 0.12}


@dataclass(frozen=True)
class Trial:
    sample: Sample  # As far as it is thinned.
    split: Split
    rows: Labelled  # Those that are scored, round by round.
    rounds: list[slice]
    held: HeldOut  # The same rows, as features take them.

    @classmethod
    def of(
        cls,
        tally: Tally,
        sample: Sample,
        split: Split,
        lookup: Repeating | None,
        learned: bool,
        threads: int,
    ) -> Trial:
        """`learned` says whether the sample's rows are in the tally."""
        schema, whole = tally.schema, sample
        n_parts = sum(len(f.initial_weights()) for f in tally.features if not f.field.kind.derived)
        sample = sample.thinned(_affordable_rows(tally, n_parts, sample.size))
        rows = sample.rows
        codes = positions(rows.labels, tally.classes)[rows.codes]
        copies = copies_to_leave_out(rows, whole, schema, lookup)
        weights = _weights(sample.weights, copies, codes, tally.class_weights)

        unit = max(float(np.median(copies)), 1.0)
        free_form = any(field.kind.free_form for field in schema.fields)
        if split.groups:
            weights /= split.groups.rows_per_observation
            if split.groups.clusters:  # Near copies repeat their words, as equal texts do.
                unit *= split.groups.usual_rows
            elif not free_form:
                unit *= split.groups.rows_per_observation
        if not free_form or rows.rows < _FEWEST_ROWS:
            unit = min(unit, _LARGEST_TABLE_UNIT)

        rounds = [slice(0, rows.rows)]
        if split:
            scored = split.roles(rows)[1]
            order = np.argsort(scored, kind="stable")[np.count_nonzero(scored < 0) :]
            rows, codes, weights = rows[order], codes[order], weights[order]
            starts = np.searchsorted(scored[order], np.arange(split.n_rounds + 1)).tolist()
            rounds = [slice(*ends) for ends in pairwise(starts)]
        if split or not learned:
            copies = np.zeros(rows.rows)
        shares = np.maximum(tally.class_weights / tally.class_weights.sum(), 1e-12)
        # The best of n noise columns saves about ln n nats.
        chance = 1 + math.log(n_parts)
        classes = Classes(tally.class_weights, shares)
        held = HeldOut(rows.batch, codes, copies, weights, classes, unit, threads, chance)
        return cls(sample, split, rows, rounds, held)


def _affordable_rows(tally: Tally, n_parts: int, size: int) -> int:
    """The same with derived fields as without, so that scores made before they were chosen can be kept."""
    kinds = [field.kind for field in tally.schema.fields if not field.kind.derived]
    n_parts += MOST_DERIVED_PARTS * (sum(bool(kind.tabular) for kind in kinds) > 1)
    enough = max(kind.tuning_rows or size for kind in kinds)
    return min(enough, max(_MOST_SCORES // (n_parts * len(tally.classes)), _FEWEST_ROWS))


def _weights(totals: Array, copies: Array, codes: Array, class_weights: Array) -> Array:
    """How many independent rows each sampled row is worth."""
    # Rare classes are sampled more densely. This restores the model's frequencies.
    weights = totals / np.bincount(codes, totals)[codes] * (class_weights / class_weights.sum())[codes]
    # Where some rows weigh a fraction of others, as after decay, all together say less than their number:
    # this is Kish's effective sample size.
    times, fractions = totals / copies, np.minimum(copies, 1) / min(copies.max(), 1)
    unevenness = (times @ fractions**2) / (times @ fractions)
    observations = min(float(times @ fractions / unevenness), _MOST_WEIGHT)
    return weights * (observations / max(weights.sum(), 1e-300))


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
        self.offset = 0 if trial.split else None
        self.n_parts = int(bool(trial.split))
        self._room = np.zeros((self.n_parts, len(held.classes.weights), len(held.codes)), np.float32)
        # Whether each row's class is still there once the row is left out.
        self.learnable = remainder(held.classes.weights[held.codes], held.copies) > 0

    @property
    def array(self) -> Array:
        """Parts x classes x rows."""
        return self._room[: self.n_parts]

    def add(self, features: Sequence[Feature], rests: Sequence[Rest]) -> None:
        """Score the model's next features. `rests` are each round's counts, if there are rounds."""
        new, before = [], self.array
        for feature in features:
            start, self.n_parts = self.n_parts, self.n_parts + len(feature.initial_weights())
            new.append(FieldScores(slice(start, self.n_parts), np.zeros(self.trial.rows.rows, bool)))
        self.fields += new
        if self.n_parts > len(self._room):
            self._room = np.empty((self.n_parts + self._spare, *before.shape[1:]), np.float32)
            self._room[: len(before)] = before
        if self.trial.split:
            self._add_in_rounds(new, rests)
        else:
            self._score(new, features, self.trial.held, self.trial.rounds[0])

    def _score(
        self, fields: Sequence[FieldScores], features: Sequence[Feature], held: HeldOut, rows: slice
    ) -> None:
        periods = self.trial.split.periods

        def score(at: int) -> None:
            is_time = periods and features[at].field == periods.column
            self._keep(
                fields[at], features[at].leave_out(replace(held, chosen=_RECENT) if is_time else held), rows
            )

        each(score, range(len(fields)), held.threads)

    def _keep(self, own: FieldScores, parts: Parts, rows: slice) -> None:
        scores = parts.scores if parts.scores.dtype.kind == "f" else parts.scores.astype(float)
        _tuning.pack(scores, self._room[own.parts, :, rows])
        own.informed[rows], own.chosen, own.credit = parts.informed, parts.chosen, parts.credit
        if parts.constant is not None:
            own.constant = parts.constant if own.constant is None else own.constant & parts.constant
        if rows.start == 0:
            own.alone = parts.alone

    def _add_in_rounds(self, fields: list[FieldScores], rests: Sequence[Rest]) -> None:
        rounds, choices = [], []
        for rows, rest in zip(self.trial.rounds, rests, strict=True):
            self.learnable[rows] = rest.class_weights[self.trial.held.codes[rows]] > 0
            if rows.stop == rows.start or not rest.class_weights.any():
                self._room[fields[0].parts.start : self.n_parts, :, rows] = 0
                continue
            held, features = self._held_in(rows, rest), rest.features
            self._room[0, :, rows] = rest.prior_shift[:, None]
            self._score(fields, features, held, rows)
            rounds.append((rows, held, features))
            choices.append([own.chosen for own in fields])

        # Each round chose its own smoothing, but the model can have only one: the middle choice.
        for at, own in enumerate(fields):
            chosen = _middle([choice[at] for choice in choices])
            for (rows, held, features), choice in zip(rounds, choices, strict=True):
                if choice[at] != chosen:
                    self._keep(own, features[at].leave_out(replace(held, chosen=chosen)), rows)
            own.chosen = chosen

    def _held_in(self, rows: slice, rest: Rest) -> HeldOut:
        held = self.trial.held
        return replace(
            held,
            batch=held.batch[rows],
            codes=held.codes[rows],
            copies=held.copies[rows],
            weights=held.weights[rows],
            classes=Classes(rest.class_weights, held.classes.shares),
            chance=held.chance / self.trial.split.n_rounds,
            compare=rows.start == 0,
        )


def _middle(choices: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for choice in choices for name in choice)
    values = {name: sorted(choice[name] for choice in choices if name in choice) for name in names}
    return {name: in_order[len(in_order) // 2] for name, in_order in values.items()}
