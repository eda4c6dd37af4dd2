"""The one training driver: sample the rows, plan the schema, count, and tune.

Every pass over the rows is a sum that a `Source` makes, so memory, files and Spark all come this way.
Tuning is imported only where it is used, so that a program that only predicts starts quickly.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..data.labels import Label, Labelled, matcher, names_in, refuse_continuous
from ..data.sample import Sample
from ..errors import notify, quote, shell_word
from . import inference
from .holdout import Holdout
from .identity import label_hashes
from .inference import Features
from .kept import KeptRows
from .ledger import Ledger
from .scale import Scale
from .schema import Schema
from .settings import RARE, Priors, Settings, prior_probabilities
from .sources import Batches, Changed, Source, no_rows
from .state import State
from .tally import Tally

if TYPE_CHECKING:
    from .tuning.plan import Plan


def fewest_to_tune(schema: Schema) -> int:
    """For a first partial_fit, which more rows will follow. A tagger's usual weights suit it less well."""
    return 50 if schema.tagged else 200


@dataclass(frozen=True)
class Trainer:
    features: Features
    tuned: bool
    threads: int = 1
    shared_options: Mapping[str, Any] = field(default_factory=dict)  # See `Kind.shared_options`.
    interactions: bool = True  # Whether to add derived fields.
    priors: Priors = None  # Only checked, so that a misspelled label is refused before tuning.

    def train(
        self, source: Source, declared: Sequence[Label] | None = None, named: Sequence[Label] = ()
    ) -> State:
        """Reads the source to sample it, to count, and again if there are identifiers, groups or a time.

        `declared` is None for a whole fit, and lists the classes to come for a first `partial_fit`.
        `named` are further classes to have, even without rows.
        """
        schema, sample = self._infer(source)
        like, plan = Tally(schema), None
        if self.tuned and sample:
            tunes = declared is None or sample.copies.sum() >= fewest_to_tune(schema)
            plan = self._plan(schema, sample, source, tunes)
            if tunes and self.interactions and not plan.sample.is_complete:
                schema = replace(schema, fields=(*schema.fields, *plan.derived_fields()))
            like = Tally(schema, scale=plan.scale, ledger=Ledger(plan.holdout.known_links))
            plan = plan if tunes else None
        del sample

        tally = (plan.count(like, source) if plan else source.count(like, self.threads)).in_due_unit()
        tally.schema = inference.completed(tally, source.notations(), whole=declared is None)
        if typed := source.typed_labels(names_in(tally.classes)):
            tally = tally.renamed(typed.__getitem__)
        renamed = Changed(source, lambda rows: rows.renamed(typed.__getitem__)) if typed else source
        if tally.ledger and (label_hashes(typed) != label_hashes(typed.values())).any():  # As "0.50" and 0.5.
            tally.ledger = renamed.listed(tally.schema, tally.ledger, self.threads)
        if plan and self.interactions and plan.sample.is_complete:
            tally = plan.with_derived_fields(tally)
        if further := [*(declared or ()), *named]:
            tally = tally.widened([*map(matcher(tally.classes), further)])
        prior_probabilities(self.priors, tally, () if declared is None else None)
        self._notice_target(tally, whole=declared is None)
        settings = Settings.untuned(tally)
        if plan:
            settings = plan.tune(tally, renamed)
            self._notice_tuned(tally, plan)
            tally, settings = _without_idle_fields(tally, settings)
        return State(tally, settings, source.target, is_provisional=self.tuned and declared is not None)

    def refit(self, state: State, rows: Labelled) -> State:
        """A whole fit of all the rows of a provisional state, kinds and interactions included."""
        schema = state.tally.schema
        source = Batches([rows], schema.inputs, schema.notations)
        source.types_are_given = False  # They are the schema's, and have had their notices.
        fitted = replace(self, priors=None).train(source)
        tally = fitted.tally.widened(state.tally.classes)
        tally.scale = replace(tally.scale, whole_row=state.tally.scale.whole_row)
        kept = state.kept and KeptRows(state.kept.size).with_rows([rows], tally.schema)
        corrections = state.corrections.rekeyed(
            rows.batch, (schema, state.settings.holdout), (tally.schema, fitted.settings.holdout)
        )
        return replace(state, tally=tally, settings=fitted.settings, kept=kept, corrections=corrections)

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

    def identifiers(self, sample: Sample, schema: Schema) -> frozenset[str]:
        """Where rows repeat, a column that is new in each distinct one may be a lookup's key."""
        from .tuning import copies, links, roles

        sample = copies.counted(sample, schema)
        return (
            roles.identifiers(sample, schema, self.features)
            if sample.repeated < links.LEAST_SHARE
            else frozenset()
        )

    def counted(self, source: Source, schema: Schema, sample: Sample, identifiers: frozenset[str]) -> Sample:
        """The sample with all its rows' copies. Identifiers hide some, so it is drawn again without them."""
        from .tuning import copies

        return copies.counted(self.sample(source, identifiers) if identifiers else sample, schema)

    def plan_type(self) -> type[Plan]:
        from .tuning.plan import Plan

        return Plan

    def _plan(self, schema: Schema, sample: Sample, source: Source, tunes: bool) -> Plan:
        sample = self.counted(
            source, schema, sample, self.identifiers(sample, schema) if tunes else frozenset()
        )
        if typed := source.typed_labels(names_in(sample.rows.labels)):
            sample = sample.renamed(typed.__getitem__)
        plan = self.plan_type()(schema, sample, self.features, self.threads, Holdout(), Scale.of(sample))
        if tunes:
            plan.discover()
        return plan

    def _notice_tuned(self, tally: Tally, plan: Plan) -> None:
        from .tuning import notices

        notices.about_holdout(plan)
        notices.about_columns(plan)
        _notice_rare_class(tally)

    def _notice_target(self, tally: Tally, whole: bool) -> None:
        """`whole` is False where more rows, perhaps of more classes, are expected."""
        rows = tally.size_in_rows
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


def _without_idle_fields(tally: Tally, settings: Settings) -> tuple[Tally, Settings]:
    """A derived field that got no weight would only make the model larger and slower."""
    if settings.plain is None:
        return tally, settings
    weighted = [
        any(own.fields[at].weights.any() for own in settings.by_sort.values())
        for at in range(len(settings.fields))
    ]
    kept = [at for at, field in enumerate(tally.schema.fields) if weighted[at] or not field.kind.derived]
    tally = tally.restricted(replace(tally.schema, fields=tuple(tally.schema.fields[at] for at in kept)))

    def trimmed(own: Settings) -> Settings:
        plain = own.plain if tally.schema.derived_fields else None
        return replace(own, fields=tuple(own.fields[at] for at in kept), plain=plain)

    return tally, settings.each(trimmed)


def _notice_rare_class(tally: Tally) -> None:
    sizes = tally.class_weights
    if len(sizes) == 2 and 0 < (share := float(sizes.min() / sizes.sum())) < RARE:
        label = tally.classes[sizes.argmin()]
        notify(
            f"Only {100 * share:.2g}% of the rows are {quote(label)}, so accuracy says little, and few "
            "rows may get that answer. To find them, flag by recall or precision: "
            f"decide(X, flag={quote(label)}, recall=0.8), or predict --flag {shell_word(str(label))} "
            "--recall 0.8."
        )
