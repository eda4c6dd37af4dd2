"""From a sample to settings: how rows are to be left out, which derived fields to count, and a fit for each
sort of row."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ...data.sample import Sample
from ...features.kind import Field, Kind
from ...kernels import Array
from ...lazy import cached_property
from ..holdout import Holdout, Link, Sort
from ..inference import Features, given_kind
from ..scale import Scale
from ..schema import Schema
from ..settings import Settings
from ..sources import Batches, Source
from ..tally import Tally
from . import counting_once, cross_validation, links, measuring, pairs, roles
from .copies import observations
from .judging import judged
from .links import Groups
from .rounds import Periods, Rounds
from .trial import Trial
from .tune import Tuning

_SHAPING_ROWS = 200  # With fewer groups than this, each lends several rows to make up the number.


@dataclass
class Plan:
    schema: Schema  # Without derived fields.
    sample: Sample
    features: Features
    threads: int
    holdout: Holdout
    scale: Scale  # Of the tally that will be tuned.
    learned: bool = True  # Whether the sample's rows are in that tally.
    is_of_all_rows: bool = True  # Whether the sample was drawn from all of them.
    sorting_times: tuple[str, ...] = field(default=(), init=False)  # In which the classes follow one another.
    tunings: dict[Sort, Tuning] = field(default_factory=dict, init=False)  # At first, the pilots.
    _groups: dict[tuple[Link, ...], Groups] = field(default_factory=dict, init=False)
    _counted_rounds: dict[Sort, Rounds] = field(default_factory=dict, init=False)

    def discover(self) -> None:
        """Take the rule that the sample's rows call for."""
        found = links.find(self.sample, self.schema)
        lookups = (at for at, link in enumerate(found) if _is_lookup(link, self.features))
        self.holdout = Holdout(self.sample.identifiers, found, expected=Sort(next(lookups, len(found))))
        self._consider_time()

    def _consider_time(self) -> None:
        """Where the time tells of the label, a row's neighbours in time vouch for it, as none will later."""
        sort = self.holdout.expected
        rows, groups = self.sample.rows, self.groups(sort)
        worth = rows.rows / groups.design_effect(rows.codes) if groups else 0
        independent = self._with_one_label(self._independent_rows(sort, int(0.8 * worth)))
        times = roles.times(independent, self.schema, self.features)
        collection = [time.column for time in times if time.sorts_classes]
        self.sorting_times = tuple(collection)
        others = [time.column for time in times if not time.sorts_classes]
        if others and not self._needs(others, collection):
            collection, others = collection + others, []
        if collection or others:
            time = others[0] if others else None
            later = sort._replace(later=True)
            self.holdout = replace(
                self.holdout, time=time, collection_times=tuple(collection), expected=later
            )

    def _needs(self, times: list[str], without: list[str]) -> bool:
        """Whether the other columns leave anything for these to tell."""
        return self.pilot(self.holdout.expected).needs(times, without)

    def _with_one_label(self, sample: Sample) -> Sample:
        """For the tests that ask whether a column tells of the label."""
        return sample

    def _pairs(self, muted: frozenset[str]) -> list[Field]:
        if not pairs.worth_searching(self.schema, replace(self.sample, identifiers=muted)):
            return []
        sort = self.holdout.expected
        sorts = (sort, sort._replace(later=False)) if self.holdout.time else (sort,)
        return pairs.search([self.pilot(each) for each in sorts], muted)

    # What each sort of row is judged by.

    def groups(self, sort: Sort) -> Groups | None:
        """None if the sort hides no more than a row's own copies."""
        hidden = self.holdout.hidden_links(sort)
        if not (self.learned and any(link.by != "copies" for link in hidden)):
            return None
        if hidden not in self._groups:
            self._groups[hidden] = Groups.of([self.sample.rows], self.schema, hidden)
        return self._groups[hidden]

    def rounds(self, sort: Sort) -> Rounds:
        if sort in self._counted_rounds:
            return self._counted_rounds[sort]
        time = self.holdout.time if sort.later and self.learned else None
        periods = Periods.cut(self.sample, self.schema.field_of[time]) if time else None
        return Rounds(self.sample.rows, self.groups(sort), periods)

    def _independent_rows(self, sort: Sort, fewest: int = 0) -> Sample:
        """One row of each group, with the columns that this sort must not read as its identifiers."""
        groups = self.groups(sort)
        sample = groups.one_of_each(self.sample, fewest) if groups else self.sample
        return replace(sample, identifiers=self._muted(sort))

    def _muted(self, sort: Sort) -> frozenset[str]:
        muted = self.sample.identifiers.union(self.holdout.collection_times if sort.later else ())
        if not (hidden := self.holdout.hidden_links(sort)):
            return muted
        # What numbers the groups is to a new group what a row's number is to a row.
        groups = self.groups(sort)
        each = groups.one_of_each(self.sample) if groups else self.sample
        keys = (link.columns[0] for link in hidden if link.by == "key" and len(link.columns) == 1)
        names = (key for key in keys if self.schema.field_of[key].kind.tabular == "category")
        return muted.union(roles.identifiers(each, self.schema, self.features) if self.learned else (), names)

    @cached_property
    def _observations(self) -> Array:
        return observations(self.sample.rows, self.sample.copies, self.sample, self.schema)

    def _separate(self, sort: Sort) -> Array:
        """How many observations each sampled row is to this sort of row. One of them is left out."""
        return self.sample.copies if self.holdout.keeps_copies(sort) else self._observations

    def trial(self, tally: Tally, sort: Sort) -> Trial:
        sample = replace(self.sample, identifiers=self._muted(sort))
        return Trial.of(tally, sample, self.rounds(sort), self._separate(sort), self.learned, self.threads)

    # The fits.

    @cached_property
    def _sample_counts(self) -> Tally:
        return Tally(self.schema, scale=self.scale.blank()).counted([self.sample.rows], self.threads)

    def pilot(self, sort: Sort) -> Tuning:
        """The tuning of a model of the sample alone, without derived fields."""
        if sort not in self.tunings:
            tally = self._sample_counts
            self.tunings[sort] = Tuning(tally, self.trial(tally, sort), Batches([self.sample.rows]))
        return self.tunings[sort]

    def derived_fields(self) -> tuple[Field, ...]:
        """All sorts share them. They are shaped for the expected one, at any time."""
        sort = self.holdout.expected
        # A region drawn tightly around one group's rows is empty when the group is hidden. It would then look
        # harmless in tuning, and be loud on new rows.
        shaping = self._with_one_label(self._independent_rows(sort, _SHAPING_ROWS))
        shaping = replace(shaping, rows=replace(shaping.rows, weights=shaping.weights / self.scale.unit))
        fields = self._pairs(shaping.identifiers)
        if (time := self.holdout.time) and not self.schema.field_of[time].view:
            # Later rows would all fall at the end of the time, in regions that few rows have reached.
            shaping = replace(shaping, identifiers=shaping.identifiers | {time})
        for _, kind in sorted(Kind.registry.items()):
            fields += kind.derive(self.schema.fields, shaping, self.threads)
        return tuple(replace(field, tagged=self.schema.tagged) for field in fields)

    def with_derived_fields(self, plain: Tally) -> Tally:
        """For a sample that has every row. The pilots then read the model's own counts. Derived fields are
        counted from the batch that tuning goes on to score, which keeps what they work out."""
        vars(self).setdefault("_sample_counts", plain)
        if not (fields := self.derived_fields()):
            return plain
        like = Tally(replace(self.schema, fields=fields), scale=plain.scale.blank())
        derived = like.counted([self.sample.rows], self.threads).widened(plain.classes)
        return plain.with_features(derived.features)

    def count(self, like: Tally, source: Source) -> Tally:
        """All the rows, in a pass that serves the rounds too. No pilot may be asked for afterwards."""
        if not self.sample.is_complete:
            self._counted_rounds = {sort: self.rounds(sort) for sort in self.holdout.sorts}
        return counting_once.counted(list(self._counted_rounds.values()), like, source, self.threads)

    def tune(self, tally: Tally, source: Source) -> Settings:
        """For every sort of row. `source` has the rows that the sample was drawn from."""
        fitted = {
            sort: self._honest(self.tune_sort(tally, source, sort), tally, sort)
            for sort in self.holdout.sorts
        }
        sort = Sort(0, self.holdout.expected.later)
        if sort not in fitted and self.holdout.links[0].by == "distance":
            # No row is known by its distance, so this is only an estimate for one that is near a learned row.
            new = fitted[sort._replace(new_links=min(each.new_links for each in fitted))]
            scored = judged(new, tally, self.trial(tally, sort), self.source_of(source))
            fitted[sort] = replace(new, estimate=measuring.measured(new, tally, scored).estimate)
        return Settings.of_sorts(self.holdout, fitted)

    def source_of(self, source: Source) -> Source:
        """The quickest way to the rows that the sample was drawn from."""
        return Batches([self.sample.rows]) if self.sample.is_complete else source

    def tune_sort(self, tally: Tally, source: Source, sort: Sort) -> Settings:
        source = self.source_of(source)
        # A pilot that counted the very same rows has already scored the plain fields.
        tuning = self.tunings.pop(sort, None)
        if not (tuning and self.sample.is_complete and tuning.counted_same_rows(tally)):
            del tuning
            tuning = Tuning(tally, self.trial(tally, sort), source)
        self.tunings[sort] = tuning
        return tuning.settings(tally, source)

    def _honest(self, settings: Settings, tally: Tally, sort: Sort) -> Settings:
        """With few rows for each weight, left-out scores flatter. The whole fit is then cross-validated."""
        tuning = self.tunings[sort]
        if not (self.is_of_all_rows and cross_validation.is_needed(tuning)):
            return settings

        def refit(sample: Sample) -> tuple[Tally, Settings]:
            plan = replace(self, sample=sample)
            counts = Tally(self.schema, scale=tally.scale.blank()).counted([sample.rows], self.threads)
            counts = plan.with_derived_fields(counts) if tally.schema.derived_fields else counts
            counts = counts.widened(tally.classes)
            return counts, plan.tune_sort(counts, Batches([sample.rows]), sort)

        return cross_validation.corrected(settings, tuning, self.sample, self._separate(sort), refit)


def _is_lookup(link: Link, features: Features) -> bool:
    """The guess that new rows will mostly be known by this link. To give a key its kind is to say so."""
    if link.by == "key" and len(link.columns) == 1 and (kind := given_kind(features, link.columns[0])):
        return kind.tabular == "category" or link.group_rows > links.SEVERAL_ROWS
    return link.can_be_known and link.group_rows > links.SEVERAL_ROWS
