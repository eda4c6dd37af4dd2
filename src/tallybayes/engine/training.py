"""From labelled rows to a trained state: sample, plan the schema, count, tune.

The steps are separate so that Spark can run the first and third on its executors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TypeAlias

from ..data.batch import Batch
from ..data.labels import Labelled, refuse_continuous
from ..data.sample import Sample
from ..errors import InputError, listing, notify, quote
from ..features import Categorical
from . import schema as schemas
from .schema import Features, Schema
from .settings import Settings
from .tally import Tally

# Draws a sample of the same rows, with these columns as identifiers.
Redraw: TypeAlias = Callable[[frozenset[str]], Sample | None]

FEWEST_TO_TUNE = 200  # For a first partial_fit, which more rows will follow.


def no_rows() -> InputError:
    return InputError("There are no rows to learn from. Give at least one with a label and a weight above 0.")


@dataclass(frozen=True)
class Trainer:
    features: Features
    tuned: bool
    threads: int = 1
    event: str | None = None

    def needs_sample(self, batch: Batch) -> bool:
        return self.tuned or schemas.needs_sample(batch, self.features)

    def sample(self, batches: Iterable[Labelled], identifiers: frozenset[str] = frozenset()) -> Sample | None:
        def exact(column: str) -> bool:
            kind = schemas.given_kind(self.features, column)
            return isinstance(kind, Categorical) and bool(kind.exact)

        def checked() -> Iterable[Labelled]:
            for rows in batches:
                refuse_continuous(rows)
                yield rows

        return Sample.draw(checked(), exact, self.threads, identifiers)

    def regrouped(self, sample: Sample, schema: Schema, redraw: Redraw) -> Sample:
        """The sample, drawn again if there are identifiers: they would hide that rows are repeated."""
        from .tuning.identifiers import identifiers

        found = identifiers(sample, schema, self.features)
        return (redraw(found) if found else None) or sample

    def plan(self, batch: Batch, sample: Sample | None, redraw: Redraw) -> tuple[Schema, Sample | None]:
        """The schema, from the sample if one is needed and else from any batch; and the sample to tune on."""
        schema = schemas.infer(sample.rows.batch if sample else batch, self.features, self.tuned, self.event)
        if not (self.tuned and sample):
            return schema, sample
        from .tuning import pairs

        sample = self.regrouped(sample, schema, redraw)
        return replace(schema, fields=schema.fields + pairs.search(schema, sample, self.threads)), sample

    def count(self, batches: Iterable[Labelled], inputs: tuple[str, ...] = ()) -> tuple[Tally, Sample | None]:
        """Reads `batches` once to count, and before that for each sample that is needed."""
        rest = (rows for rows in batches if rows.rows)
        if (first := next(rest, None)) is None:
            raise no_rows()
        stream, batch = chain([first], rest), first.batch
        sample = self.sample(stream) if self.needs_sample(batch) else None
        schema, sample = self.plan(batch, sample, partial(self.sample, batches))
        del first, batch
        return Tally(replace(schema, inputs=inputs)).counted(
            batches if sample else stream, self.threads
        ), sample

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


def notice_weights(rows: Labelled) -> None:
    if rows.weights is not None and rows.rows and not 0.1 <= (mean := rows.weights.mean()) <= 10:
        notify(
            f"sample_weight averages {mean:.3g}. Weights count as numbers of rows, so small ones drown in "
            "the smoothing and large ones override it. Unless they are counts, scale them to average 1."
        )
