"""Tuning a tagger. Rows are left out by the rules of any other model; only what is fitted differs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..data.labels import Labelled, names_in
from ..data.sample import Sample
from ..data.tags import Members
from ..engine.holdout import Sort
from ..engine.settings import Settings
from ..engine.sources import Source
from ..engine.tag_settings import TagSettings
from ..engine.tally import Tally
from ..engine.tuning.plan import Plan
from ..engine.tuning.trial import effective_rows
from ..features.base import FieldSettings
from ..features.kind import Field
from ..kernels import Array
from . import fitting
from .block import LeftOut
from .fitting import PairTerms
from .terms import Terms

# Every tag is scored for each row that is tuned on, so the rows are as many as make this many pairs.
_PAIRS = 3_000_000
_ROWS_AT_LEAST, _ROWS_AT_MOST = 2000, 6000  # The bounds on the rows tuned on, however many the tags.
_FEWEST_ROWS = 30  # With fewer, the default weights do better than fitted ones.
# Some steps of tuning need one label for each row. It is the row's rarest among this many commonest tags.
_LEADING_TAGS = 16


class TagPlan(Plan):
    def _needs(self, times: list[str], without: list[str]) -> bool:
        return True  # A time that turns out to tell nothing gets little weight from the fit.

    def _pairs(self, muted: frozenset[str]) -> list[Field]:
        return []

    def _with_one_label(self, sample: Sample) -> Sample:
        rows = sample.rows
        owners, classes = Members.of(rows).pairs(rows.codes)
        commonest_first = np.argsort(-np.bincount(classes), kind="stable")
        ranks = np.argsort(commonest_first)  # The class of all rows has rank 0.
        codes = np.zeros(rows.rows, np.intp)
        np.maximum.at(codes, owners, np.where(ranks <= _LEADING_TAGS, ranks, 0)[classes])
        labels, codes = np.unique(codes, return_inverse=True)
        relabelled = Labelled(rows.batch, labels.tolist(), codes.astype(np.int32), rows.weights, rows.groups)
        return replace(sample, rows=relabelled, class_weights=np.bincount(codes, rows.weights))

    def tune(self, tally: Tally, source: Source) -> Settings:
        source = self.source_of(source)
        return Settings.of_sorts(
            self.holdout, {sort: self.tune_sort(tally, source, sort) for sort in self.holdout.sorts}
        )

    def tune_sort(self, tally: Tally, source: Source, sort: Sort) -> Settings:
        muted = self._muted(sort)
        fields = tuple(
            FieldSettings(own.weights * (field.kind.derived or muted.isdisjoint(field.columns)), own.chosen)
            for field, own in zip(tally.schema.fields, Settings.untuned(tally).fields, strict=True)
        )
        n_plain = len(tally.schema.without_derived().fields)
        whole, plain = Settings(fields, tally.size_in_rows), Settings(fields[:n_plain], tally.size_in_rows)
        weights = self._weights(tally, sort)
        if weights.sum() >= _FEWEST_ROWS - 0.5 and len(tally.classes) > 1:
            terms = Terms.of_tally(tally, fields)
            pairs = PairTerms.joined(self._pair_terms(tally, fields, source, sort))
            if groups := self.groups(sort):
                weights /= groups.design_effect(self.sample.rows.codes)

            def fitted(settings: Settings, kept: Array) -> Settings:
                """With only the `kept` terms."""
                moves = terms.directions[:, kept].any(axis=1)
                some, directions = pairs._replace(terms=pairs.terms[moves]), terms.directions[moves][:, kept]
                tags = names_in(tally.classes)
                tagging = fitting.fit(some, directions, terms.default_weights[kept], weights, tags)
                return _tuned(settings, tagging, tally)

            whole = fitted(whole, np.ones(len(terms.default_weights), bool))
            plain = fitted(plain, terms.plain_terms) if n_plain < len(fields) else plain
        return replace(whole, plain=plain if n_plain < len(fields) else None)

    def _weights(self, tally: Tally, sort: Sort) -> Array:
        """How many independent rows each row that is tuned on is worth."""
        totals = self.sample.weights[_tuned_on(tally)]
        return totals / totals.sum() * effective_rows(totals, self._separate(sort)[_tuned_on(tally)])

    def _pair_terms(
        self, tally: Tally, fields: tuple[FieldSettings, ...], source: Source, sort: Sort
    ) -> Iterator[PairTerms]:
        """The first rows of the sample, each against counts that lack what this sort of row would lack."""
        first = _tuned_on(tally)
        rows, rounds = self.sample.rows[first], self.rounds(sort)
        if not rounds:
            copies = (self.sample.weights / self._separate(sort) / tally.scale.unit)[first]
            left_out = LeftOut.of(rows, tally.classes, copies)
            yield from PairTerms.of(Terms.of_tally(tally, fields), rows.batch, left_out, np.arange(rows.rows))
            return
        scored_in = rounds.roles(self.sample.rows)[1][first]
        for at, counts in enumerate(rounds.fold_counts(source, tally, self.threads)):
            numbers = np.flatnonzero(scored_in == at)
            some = rows[numbers]
            left_out = LeftOut.of(some, tally.classes, np.zeros(some.rows))
            yield from PairTerms.of(Terms.of_tally(counts, fields), some.batch, left_out, numbers)


def _tuned_on(tally: Tally) -> slice:
    """The sample's first rows. It is in random order, so those are a random draw too."""
    return slice(min(max(_PAIRS // len(tally.classes), _ROWS_AT_LEAST), _ROWS_AT_MOST))


def _tuned(settings: Settings, tagging: TagSettings, tally: Tally) -> Settings:
    shares = dict(zip(tally.classes, (tally.class_weights / tally.size_in_rows).tolist(), strict=True))
    # A tag that has only been named is calibrated as one that comes later.
    tagging = tagging.without({label for label, share in shares.items() if not share})
    return replace(settings, shares={label: s for label, s in shares.items() if s}, tagging=tagging)
