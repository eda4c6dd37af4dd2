"""From a sample's left-out scores to the settings for one sort of row."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ...features import Pair
from ...features.base import Feature, FieldSettings
from ...features.kind import Field
from ...kernels import Array
from ...lazy import cached_property
from ..settings import Settings
from ..sources import Source
from ..tally import Tally
from . import confusion_fit, measuring
from .blend import Blend, Fit, Problem
from .trial import MOST_DERIVED_PARTS, FieldScores, Scores, Trial

_NEVER = -1e30  # The log frequency of a class that takes no part in the fit.
# Where classes are so many that the trial has fewer rows than this for each, their biases would be noise.
_ROWS_FOR_A_BIAS = 3
# The regions and the joint Gaussian cost time and space in every prediction, so each must save this share of
# the loss. Pairs are cheap, and stay if they have any weight: those that repeat each other average out noise.
_WORTHWHILE = 2e-3
_MATTERS = 2e-3  # A column matters if it saves this many nats a row, beyond luck.
# All the rows of a round get one score from the time, so its weight rests on five observations, however many
# the rows. It is therefore held near a weight that follows a trend part of the way.
_TIME_WEIGHT = 0.7
_TIME_STIFFNESS = 0.02  # For each row.


class Tuning:
    """The fit of a tally's plain fields, to which that of its derived ones can be added."""

    def __init__(self, tally: Tally, trial: Trial, source: Source) -> None:
        """`source` has the rows of which the trial's are a sample. It is read only for a trial in rounds."""
        self.tally, self.trial = tally, trial
        features = [feature for feature in tally.features if not feature.field.kind.derived]
        self.n_plain = len(features)
        self.scores = Scores(
            trial, MOST_DERIVED_PARTS * (sum(bool(f.field.kind.tabular) for f in features) > 1)
        )
        self._folds = self._count_folds(tally, source)
        self.scores.add(features, [fold.restricted(tally.schema.without_derived()) for fold in self._folds])
        self.plain = self._fit().blend

    def _count_folds(self, tally: Tally, source: Source) -> list[Tally]:
        rounds = self.trial.rounds
        return rounds.fold_counts(source, tally, self.trial.held.threads) if rounds else []

    def counted_same_rows(self, tally: Tally) -> bool:
        """Whether a tally that has all of these rows has no others."""
        same_classes = tally.classes == self.tally.classes
        return same_classes and np.allclose(tally.class_weights, self.tally.class_weights, rtol=1e-9, atol=0)

    @cached_property
    def informed(self) -> Array:
        """Whether each row has any evidence. One that has none gets the priors, and no say in the fit."""
        informed = np.zeros(self.trial.rows.rows, bool)
        for feature, own in zip(self.tally.features, self.scores.fields[: self.n_plain], strict=False):
            if self._eligible_parts(feature.field, own).any():
                informed |= own.informed
        return informed

    def _eligible_parts(self, field: Field, own: FieldScores, without: Collection[str] = ()) -> Array:
        """Which of a field's parts may have a weight: not an identifier's, and not a constant column's."""
        muted, periods = {*self.trial.sample.identifiers, *without}, self.trial.rounds.periods
        # Among the many columns of the regions, the folds show what one that is muted does.
        is_muted = not muted.isdisjoint(field.columns) and not (field.kind.derived and len(field.columns) > 2)
        if periods and isinstance(field.kind, Pair):  # Later rows all fall in the time's last cell.
            time = periods.column.column(), periods.column.view
            is_muted |= any((cut.column, cut.view) == time for cut in field.kind.cuts)
        eligible = np.full(own.parts.stop - own.parts.start, not is_muted)
        return eligible if own.constant is None else eligible & ~own.constant

    def _fit(self, without: Collection[str] = ()) -> Fit:
        """Of all the fields that have been scored, but for these columns."""
        n_parts, periods = self.scores.n_parts, self.trial.rounds.periods
        anchors, used, stiffness = np.zeros(n_parts), np.zeros(n_parts, bool), np.zeros(n_parts)
        blocks = []
        for feature, own in zip(self.tally.features, self.scores.fields, strict=False):
            anchors[own.parts] = feature.initial_weights()
            used[own.parts] = self._eligible_parts(feature.field, own, without)
            if periods and feature.field == periods.column:
                anchors[own.parts], stiffness[own.parts] = _TIME_WEIGHT, _TIME_STIFFNESS
            if feature.field.kind.free_form and (anchors[own.parts] > 0).any():
                blocks.append(own.parts)
        return self.problem().fit(anchors, used, stiffness, blocks if self.n_plain > 1 else [])

    def problem(self) -> Problem:
        held, scores = self.trial.held, self.scores
        weights, base = held.weights * (scores.learnable & self.informed), np.log(held.classes.frequencies)
        with_biases = self.trial.sample.is_complete or len(weights) >= _ROWS_FOR_A_BIAS * len(base)
        if self.trial.rounds.periods and all(
            field.kind.tabular or field.kind.derived for field in self.tally.schema.fields
        ):
            # A table's scores need hardly any bias. Fitted on later rows, it would only learn how those
            # periods happened to differ from the earlier ones, and apply that to all.
            with_biases = False
        if with_biases:
            # Nothing can be learned about a class that has no such row, and it keeps a bias of 0.
            base = np.where(np.bincount(held.codes, weights, len(base)) > 0, base, _NEVER)
        return Problem(scores.array, base, held.codes, weights, with_biases, scores.offset)

    def probabilities(self, blend: Blend) -> Array:
        """Of each class (first) for each left-out row."""
        frequencies = self.trial.held.classes.frequencies
        probabilities = self.problem().probabilities(blend, np.log(frequencies))
        probabilities[:, ~self.informed] = np.maximum(frequencies, 1e-30)[:, None]
        return probabilities

    def strengths(self) -> list[float]:
        """For each plain field, how far it moves the scores."""
        flat = self.scores.array.reshape(self.scores.n_parts, -1)
        spread = self.plain.weights * np.sqrt(np.einsum("ps,ps->p", flat, flat))
        return [float(spread[own.parts].sum()) for own in self.scores.fields]

    def needs(self, columns: Collection[str], anyway_without: Collection[str] = ()) -> bool:
        """Whether these columns tell anything that the others cannot."""
        problem, fits = self.problem(), (self._fit({*columns, *anyway_without}), self._fit(anyway_without))
        saved = problem.loss(fits[0].blend) - problem.loss(fits[1].blend)
        return bool(saved > self.trial.held.chance + _MATTERS * problem.weights.sum())

    def settings(self, tally: Tally, source: Source) -> Settings:
        """Finish, for a tally of the same rows that may have gained derived fields."""
        if tally is not self.tally:
            self.tally, self._folds = tally, []
        if not (derived := tally.features[self.n_plain :]):
            return self._settings(self.plain)
        plain = self._settings(self.plain, corrects=False)
        schema = replace(tally.schema, fields=tally.schema.fields[self.n_plain :])
        folds = self._folds or self._count_folds(tally.restricted(schema), source)
        self.scores.add(derived, [fold.restricted(schema) for fold in folds])
        return replace(
            self._settings(self._fit().without_idle(self._costly(derived), _WORTHWHILE).blend), plain=plain
        )

    def _costly(self, derived: Sequence[Feature]) -> Array:
        """Which parts are the regions' or the joint Gaussian's. Pairs start from no weight."""
        starts = np.concatenate([feature.initial_weights() for feature in derived])
        return np.append(np.zeros(self.scores.n_parts - len(starts), bool), starts > 0)

    def _settings(self, blend: Blend, corrects: bool = True) -> Settings:
        tally, fields = self.tally, self.scores.fields
        settings = Settings(
            tuple(FieldSettings(blend.weights[own.parts], own.chosen) for own in fields),
            tally.size_in_rows,
            dict(zip(tally.classes, blend.biases.tolist(), strict=True)),
            dict(zip(tally.classes, self.trial.held.classes.shares.tolist(), strict=True)),
            importance=measuring.importance(tally.schema.fields[: len(fields)], self.scores, blend.weights),
        )
        scored = measuring.Scored.of(self.trial, self.probabilities(blend), self.informed)
        # Where biases would be noise, or would only learn how some periods differ, so would the correction.
        if corrects and (problem := self.problem()).with_biases:
            settings, scored = confusion_fit.corrected(settings, scored, tally, self.trial, problem, blend)
        return measuring.measured(settings, tally, scored, **measuring.remarks(self.trial, fields))
