"""The one training driver: sample the rows, plan the schema, count, and tune.

Every pass over the rows is a sum that a `Source` makes, so memory, files and Spark all come this way.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..data.labels import Label, Labelled, matcher, refuse_continuous
from ..data.sample import Sample
from ..errors import listing, notify, quote
from ..features.kind import Field, Kind
from . import inference
from .inference import Features
from .schema import Schema
from .settings import Priors, Settings, prior_probabilities
from .sources import Source, no_rows
from .state import State
from .tally import Tally

FEWEST_TO_TUNE = 200  # For a first partial_fit, which more rows will follow.


@dataclass(frozen=True)
class Trainer:
    features: Features
    tuned: bool
    threads: int = 1
    shared_options: Mapping[str, Any] = field(default_factory=dict)  # See `Kind.shared_options`.
    interactions: bool = True  # Whether to add derived fields.
    priors: Priors = None  # Only checked, so that a misspelled label is refused before tuning.

    def train(self, source: Source, declared: Sequence[Label] | None = None) -> State:
        """`declared` is None for a whole fit, and lists the classes to come for a first `partial_fit`."""
        tally, sample = self.count(source)
        if typed := source.typed_labels(tally.classes):
            tally, sample = tally.renamed(typed.__getitem__), sample and sample.renamed(typed.__getitem__)
        if declared is not None:
            tally = tally.widened([*map(matcher(tally.classes), declared)])
            if self.tuned and source.first().rows < FEWEST_TO_TUNE:
                notify(
                    f"Under {FEWEST_TO_TUNE} rows are too few to tune on, so the model has default "
                    "settings. Call retune once it has learned more."
                )
                sample = None
        prior_probabilities(self.priors, tally, () if declared is None else None)
        return State(tally, self.settings(tally, sample), source.target)

    def count(self, source: Source) -> tuple[Tally, Sample | None]:
        """Reads the source once to count, and before that for each sample that is needed."""
        batch, sample = source.first(), None
        if self.tuned or inference.needs_sample(batch, self.features):
            sample = self.sample(source)
            batch = sample.rows.batch
        if source.types_are_given:
            inference.notice_numbers_in_strings(batch, self.features)
        schema = inference.infer(batch, self.features, self.tuned, self.shared_options)
        del batch
        if self.tuned and sample:
            sample = self.regrouped(sample, schema, source)
            if self.interactions:
                schema = replace(schema, fields=(*schema.fields, *self._derived_fields(schema, sample)))
        return source.count(Tally(replace(schema, inputs=source.inputs)), self.threads), sample

    def sample(self, source: Source, identifiers: frozenset[str] = frozenset()) -> Sample:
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

    def regrouped(self, sample: Sample, schema: Schema, source: Source) -> Sample:
        """The sample, drawn again if there are identifiers: they would hide that rows are repeated."""
        from .tuning.identifiers import identifiers

        found = identifiers(sample, schema, self.features)
        return self.sample(source, found) if found else sample

    def _derived_fields(self, schema: Schema, sample: Sample) -> list[Field]:
        from .tuning import pairs

        fields = list(pairs.search(schema, sample, self.threads))
        for _, kind in sorted(Kind.registry.items()):
            fields += kind.derive(schema.fields, sample, self.threads)
        return fields

    def settings(self, tally: Tally, sample: Sample | None, *, learned: bool = True) -> Settings:
        """Tune, if this trainer does, and tell the user what that found."""
        rows = tally.class_weights.sum()
        if rows >= 20 and len(tally.classes) > 0.5 * rows and (tally.class_weights == 1).mean() > 0.5:
            notify(
                f"The target looks like an identifier: {len(tally.classes):,} classes in {rows:,.0f} rows. "
                "Check that it is the column that holds the classes."
            )
        if not (self.tuned and sample):
            return Settings.untuned(tally)
        from .tuning.tune import tune

        tuning = tune(tally, sample, learned=learned, threads=self.threads)
        if muted := sample.identifiers:
            notify(
                f"These columns look like identifiers, and get no weight: {listing(sorted(muted))}. "
                "To use one, give it a kind."
            )
        if tuning.constant:
            notify(f"These columns are constant, and get no weight: {listing(tuning.constant)}.")
        for column in tuning.revealing:
            notify(
                f"Column {quote(column)} gives the label away: alone, it predicts nearly every row. "
                "If it is not known before the label is, leave it out."
            )
        if rare := [
            label
            for label, size in zip(tally.classes, tally.class_weights, strict=True)
            if size <= 5 and size < rows / 10
        ]:
            notify(
                f"These classes have five rows or fewer, and may never be predicted: {listing(rare)}. "
                "Add rows for them."
            )
        return tuning.settings
