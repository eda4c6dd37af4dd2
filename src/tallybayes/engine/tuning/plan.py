"""Deciding, from the sample alone, how rows are to be left out and which derived fields to count."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from ...data.sample import Sample
from ...features.kind import Field, Kind
from ..inference import Features
from ..schema import Schema
from ..settings import Settings
from ..sources import Batches, Source
from ..tally import Tally
from . import pairs, repeating
from .clocks import time_fields
from .neighbours import Nearness
from .repeating import Repeating
from .splits import Groups, Split
from .trial import Trial
from .tune import Tuning


@dataclass
class Plan:
    schema: Schema
    sample: Sample
    threads: int
    learned: bool = True  # Whether the sample's rows are in the tally that will be tuned.
    split: Split = Split()  # noqa: RUF009
    ties: Repeating | None = None
    _pilot: Tuning | None = None

    @classmethod
    def for_learned(
        cls, schema: Schema, sample: Sample, features: Features, threads: int, known: tuple[str, ...] = ()
    ) -> Plan:
        """`known` are the columns by which an earlier tuning grouped the rows."""
        plan = cls(schema, sample, threads)
        if sample.rows.groups is not None:
            plan._hold_out_groups(())
        elif (found := repeating.find(sample, schema, features)) and known in ((), found.columns):
            plan.ties = found
            if found.meaning != "lookup":
                plan._hold_out_groups(found.columns, found.nearness)
            if found.meaning == "groups":
                plan.mute(found.columns)
        elif known:
            plan._hold_out_groups(known)
        plan._consider_time(features)
        return plan

    def mute(self, columns: Collection[str]) -> None:
        """Give these columns no weight."""
        if not self.sample.identifiers.issuperset(columns):
            self.sample = replace(self.sample, identifiers=self.sample.identifiers.union(columns))
            self._pilot = None

    def _hold_out_groups(self, columns: tuple[str, ...], nearness: Nearness | None = None) -> None:
        clusters = repeating.clusters([self.sample.rows], self.schema, columns, nearness)
        if (groups := Groups.deal(self.sample, columns, clusters)).n_folds > 1:
            self.split = Split(groups)

    def _consider_time(self, features: Features) -> None:
        """Where the time tells of the label, a row's neighbours in time vouch for it, as no row will in
        use."""
        rows_alike = self.split.groups.rows_per_observation if self.split.groups else 1
        candidates = time_fields(self.schema, self.sample, features, rows_alike)
        if candidates and (at := self.pilot().leaning(candidates)) is not None:
            self.split, self._pilot = self.split.with_time(self.sample, self.schema.fields[at]), None

    def pilot(self) -> Tuning:
        """The tuning of a model of the sample alone, without derived fields."""
        if self._pilot is None:
            plain = tuple(field for field in self.schema.fields if not field.kind.derived)
            tally = Tally(replace(self.schema, fields=plain)).counted([self.sample.rows], self.threads)
            self._pilot = Tuning(tally, self._trial(tally), Batches([self.sample.rows]))
        return self._pilot

    def _trial(self, tally: Tally) -> Trial:
        lookup = self.ties if self.ties and self.ties.meaning == "lookup" else None
        return Trial.of(tally, self.sample, self.split, lookup, self.learned, self.threads)

    def derived_fields(self) -> tuple[Field, ...]:
        fields = pairs.search(self.pilot()) if pairs.worth_searching(self.schema, self.sample) else []
        shaping = self.split.for_shaping(self.sample)
        for _, kind in sorted(Kind.registry.items()):
            fields += kind.derive(self.schema.fields, shaping, self.threads)
        return tuple(fields)

    def tune(self, tally: Tally, source: Source) -> tuple[Tuning, Settings]:
        """`source` has the rows that the sample was drawn from."""
        if self.sample.is_complete:
            source = Batches([self.sample.rows])
        # A pilot that counted the very same rows has already scored the plain fields.
        tuning, self._pilot = self._pilot, None
        if not (tuning and self.sample.is_complete and tuning.is_of(tally)):
            del tuning
            tuning = Tuning(tally, self._trial(tally), source)
        return tuning, tuning.settings(tally, source)
