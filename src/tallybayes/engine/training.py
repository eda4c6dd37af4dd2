"""The one training driver: sample the rows, plan the schema, count, and tune.

Every pass over the rows is a sum that a `Source` makes, so memory, files and Spark all come this way.
Tuning is imported only where it is used, so that a program that only predicts starts quickly.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..data.batch import Batch
from ..data.labels import Label, Labelled, matcher, positions, refuse_continuous
from ..data.sample import Sample
from ..errors import InputError, NotLearned, listing, notify, quote
from . import inference
from .inference import Features
from .schema import Schema
from .settings import RARE, Priors, Settings, prior_probabilities
from .sources import Source, Total, no_rows
from .state import State
from .tally import Tally

if TYPE_CHECKING:
    from .tuning.plan import Plan

FEWEST_TO_TUNE = 200  # For a first partial_fit, which more rows will follow.
_TINY_CLASS = 5  # With no more rows than this, a class's evidence seldom outweighs its prior.


@dataclass(frozen=True)
class Trainer:
    features: Features
    tuned: bool
    threads: int = 1
    shared_options: Mapping[str, Any] = field(default_factory=dict)  # See `Kind.shared_options`.
    interactions: bool = True  # Whether to add derived fields.
    priors: Priors = None  # Only checked, so that a misspelled label is refused before tuning.

    def train(self, source: Source, declared: Sequence[Label] | None = None) -> State:
        """Reads the source to sample it, to count, and again if there are identifiers, groups or a time.

        `declared` is None for a whole fit, and lists the classes to come for a first `partial_fit`.
        """
        schema, sample = self._infer(source)
        plan = None
        if self.tuned and sample and (declared is None or sample.copies.sum() >= FEWEST_TO_TUNE):
            plan = self._plan(schema, sample, source)
            if self.interactions:
                schema = replace(schema, fields=(*schema.fields, *plan.derived_fields()))
        elif self.tuned:
            notify(
                f"Under {FEWEST_TO_TUNE} rows are too few to tune on, so the model has default "
                "settings. Call retune once it has learned more."
            )
        del sample

        tally = source.count(Tally(schema), self.threads)
        if typed := source.typed_labels(tally.classes):
            tally = tally.renamed(typed.__getitem__)
        if declared is not None:
            tally = tally.widened([*map(matcher(tally.classes), declared)])
        prior_probabilities(self.priors, tally, () if declared is None else None)
        _notice_target(tally, whole=declared is None)
        if plan is None:
            return State(tally, Settings.untuned(tally), source.target)
        settings = self._tune(tally, plan, _Renamed(source, typed) if typed else source)
        _notice_small_classes(tally)
        return State(*_without_idle_fields(tally, settings), source.target)

    def retune(self, state: State, source: Source, learned: bool, kept: bool = False) -> Settings:
        """Settings fitted on rows that are, or are not, in the counts.

        `kept` rows are the model's own sample, which is known to be learned, and fair within each class.
        """
        from .tuning import notices
        from .tuning.plan import Plan

        tally, sample, before = state.tally, self.sample(source), state.settings
        _require_known(tally, sample, learned and not kept, self.threads)
        # In a few of the rows, a column can look like an identifier although its values repeat in all.
        few = sample.class_weights.sum() < tally.class_weights.sum() / 2
        used = before.used_columns(tally) if before.estimate else set()
        sample = self._without_identifiers(sample, tally.schema, source, used if few else set())
        if learned:
            sizes = tally.class_weights[positions(sample.rows.labels, tally.classes)]
            sample = replace(sample, class_weights=sizes)
            plan = Plan.for_learned(tally.schema, sample, self.features, self.threads, before.group_columns)
        else:
            plan = Plan(tally.schema, sample, self.threads, learned=False)
        if (
            len(before.group_columns) == 1
        ):  # An id stays without weight, whether or not these rows show it up.
            plan.mute(set(before.group_columns) - used)
        tuning, settings = plan.tune(tally, source)
        settings = replace(settings, group_columns=settings.group_columns or before.group_columns)
        if not kept:
            notices.about_columns(tuning, plan, settings)
            notices.about_leaving_out(plan, self.features)
            notices.about_retuning(tuning, plan, before)
        return settings

    def sample(self, source: Source, identifiers: frozenset[str] = frozenset()) -> Sample:
        """Rows that differ only in `identifiers` are taken for copies."""

        def case_matters(column: str) -> bool:
            kind = inference.given_kind(self.features, column)
            return kind is not None and kind.case_matters

        def draw(batches: Iterable[Labelled], threads: int) -> Sample | None:
            def checked() -> Iterable[Labelled]:
                for rows in batches:
                    refuse_continuous(rows)
                    yield rows

            return Sample.draw(checked(), case_matters, threads, identifiers)

        if (sample := source.total(draw, Sample.__add__, self.threads)) is None:
            raise no_rows()
        return sample

    def _infer(self, source: Source) -> tuple[Schema, Sample | None]:
        """The schema without derived fields, and the sample if it or tuning needs one."""
        batch, sample = source.first(), None
        if self.tuned or inference.needs_sample(batch, self.features):
            sample = self.sample(source)
            batch = sample.rows.batch
        if source.types_are_given:
            inference.notice_unconverted_strings(batch, self.features)
        schema = inference.infer(batch, self.features, self.tuned, self.shared_options)
        return replace(schema, inputs=source.inputs), sample

    def _without_identifiers(
        self, sample: Sample, schema: Schema, source: Source, but: Set[str] = frozenset()
    ) -> Sample:
        """The sample, drawn again if there are identifiers: they would hide that rows are repeated."""
        from .tuning.identifiers import identifiers

        found = identifiers(sample, schema, self.features) - but
        return self.sample(source, found) if found else sample

    def _plan(self, schema: Schema, sample: Sample, source: Source) -> Plan:
        from .tuning.plan import Plan

        sample = self._without_identifiers(sample, schema, source)
        if typed := source.typed_labels(sample.rows.labels):
            sample = sample.renamed(typed.__getitem__)
        return Plan.for_learned(schema, sample, self.features, self.threads)

    def _tune(self, tally: Tally, plan: Plan, source: Source) -> Settings:
        from .tuning import notices

        tuning, settings = plan.tune(tally, source)
        notices.about_columns(tuning, plan, settings)
        notices.about_leaving_out(plan, self.features)
        return settings


class _Renamed(Source):
    """Another source's rows, under the labels that the model has."""

    def __init__(self, source: Source, names: Mapping[Label, Label]) -> None:
        self.source, self.names = source, names

    def first(self) -> Batch:
        return self.source.first()

    def total(
        self, work: Callable[[Iterable[Labelled], int], Total], add: Callable[[Any, Any], Any], threads: int
    ) -> Total:
        rename = self.names.__getitem__
        return self.source.total(
            lambda batches, n: work((b.renamed(rename) for b in batches), n), add, threads
        )


def _without_idle_fields(tally: Tally, settings: Settings) -> tuple[Tally, Settings]:
    """A derived field that got no weight would only make the model larger and slower."""
    if settings.plain is None:
        return tally, settings
    both = zip(tally.schema.fields, settings.fields, strict=True)
    fields, own = zip(*((f, own) for f, own in both if not f.kind.derived or own.weights.any()), strict=True)
    tally = tally.restricted(replace(tally.schema, fields=fields))
    return tally, settings.plain if len(own) == len(settings.plain.fields) else replace(settings, fields=own)


def _require_known(tally: Tally, sample: Sample, learned: bool, threads: int) -> None:
    known = {label for label, rows in zip(tally.classes, tally.class_weights, strict=True) if rows}
    if unknown := sorted(set(sample.rows.labels) - known, key=str):
        raise InputError(
            f"The model has not learned the labels {listing(unknown)}. "
            "Learn their rows first, or leave them out."
        )
    if learned and not tally.holds([sample.rows], threads):
        raise NotLearned(
            "Some of these rows are not in the model's counts. "
            "Retune with learned=False (--new), or give rows that it has learned."
        )


def _notice_target(tally: Tally, whole: bool) -> None:
    """`whole` is False where more rows, perhaps of more classes, are expected."""
    rows = tally.class_weights.sum()
    if whole and len(tally.classes) == 1:
        notify(
            f"The target has only one value, {quote(tally.classes[0])}, so that is every answer. "
            "Add rows of another class, or check that this is the column that holds the classes."
        )
    elif rows >= 20 and len(tally.classes) > 0.5 * rows and (tally.class_weights == 1).mean() > 0.5:
        notify(
            f"The target looks like an identifier: {len(tally.classes):,} classes in {rows:,.0f} rows. "
            "Check that it is the column that holds the classes."
        )


def _notice_small_classes(tally: Tally) -> None:
    sizes, rows = tally.class_weights, tally.class_weights.sum()
    small = [
        (label, size) for label, size in zip(tally.classes, sizes.tolist(), strict=True) if size < RARE * rows
    ]
    if tiny := [label for label, size in small if size <= _TINY_CLASS]:
        notify(
            f"These classes have five rows or fewer, and may never be predicted: {listing(tiny)}. "
            "Add rows for them."
        )
    elif small and len(sizes) == 2:
        ((label, size),) = small
        notify(
            f"Only {100 * size / rows:.2g}% of the rows are {quote(label)}, so accuracy says little, and few "
            "rows may get that answer. To find them, flag by recall or precision: "
            f"decide(X, flag={quote(label)}, recall=0.8), or predict --flag {shlex.quote(str(label))} "
            "--recall 0.8."
        )
