"""The engine of a tagger: that of any model, with its own plan for tuning and its own predictor."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ..data.labels import Labelled
from ..data.sample import Sample
from ..engine.core import Engine
from ..engine.schema import Schema
from ..engine.sources import Source
from ..engine.tally import Tally
from ..engine.training import Trainer
from ..errors import InputError, notify, quote
from ..features import Counts
from ..features.kind import Field
from .predictor import TagPredictor

if TYPE_CHECKING:
    from ..engine.tuning.plan import Plan

_KINDS = ("text", "embedding", "mail", "categorical", "histogram", "vector", "counts")
# A tagger counts whether a row has a feature, and smooths in its own way. So these options, if they are
# given at all, must have these values.
_FIXED_OPTIONS = {"event": "bernoulli", "binary": True, "alpha": None, "bandwidth": None}


class TagTrainer(Trainer):
    def plan_type(self) -> type[Plan]:
        from .plan import TagPlan

        return TagPlan

    def _infer(self, source: Source) -> tuple[Schema, Sample | None]:
        schema, sample = super()._infer(source)
        fields = tuple(map(_counted_as_present, schema.fields))
        return replace(schema, fields=fields, separator=source.separator), sample

    def _notice_target(self, tally: Tally, whole: bool) -> None:
        if whole and not tally.class_weights[1:].any():
            notify(
                "No row has a tag, so no answer has one. Check that this is the column that holds the tags."
            )

    def _notice_tuned(self, tally: Tally, plan: Plan) -> None:
        from ..engine.tuning import notices

        notices.about_holdout(plan)


def _counted_as_present(field: Field) -> Field:
    """The field as a tagger counts it: a row has a feature or lacks it."""
    kind, where = field.kind, f"Column {quote(field.column())}" if field.columns else "X"
    if kind.name not in _KINDS:
        raise InputError(
            f"{where} is read as {kind.name}, which a Tagger does not take. Give it the kind text, mail, "
            "categorical, histogram, counts or vector in features (--kind), or leave it out."
        )
    for option, taken in _FIXED_OPTIONS.items():
        if kind.options.get(option, taken) != taken:
            raise InputError(f"{where} has the option {option}, which a Tagger does not take. Leave it out.")
    return replace(
        field, kind=replace(kind, event="bernoulli") if isinstance(kind, Counts) else kind, tagged=True
    )


class TagEngine(Engine):
    predictor_type, trainer_type = TagPredictor, TagTrainer

    def _review(self, lessons: list[Labelled]) -> None:
        """A tagger remembers no rows, so it need not tell fair lessons from its own mistakes."""

    def estimate_on(self, rows: Labelled | None) -> None:
        """A tagger takes no estimate from given rows, so this only drops the one that tuning made."""
        with self.learning:
            state = self.trained()
            settings = state.settings.each(
                lambda own: replace(own, tagging=own.tagging and replace(own.tagging, estimate=None))
            )
            self._publish(replace(state, settings=settings))
