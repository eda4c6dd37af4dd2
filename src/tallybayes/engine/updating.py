"""From a trained state to the next: learning more rows, forgetting some, and tuning again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..data.labels import Label, matcher, union
from ..errors import InputError, NotLearned, listing, notify
from .settings import Priors
from .sources import Source
from .state import State
from .tally import Tally
from .training import FEWEST_TO_TUNE, Trainer

_OUTGROWN = 10


def learn(state: State, source: Source, declared: Sequence[Label], threads: int) -> tuple[State, Tally]:
    """The next state, and what must yet be added to its tally in place. `state` is not changed."""
    state.require_unpruned("learn")
    tally = state.tally
    more, known = source.count(tally, threads), set(tally.classes)
    new = [label for label in (*more.classes, *map(matcher(tally.classes), declared)) if label not in known]
    # A big change is made to a copy, since an interrupt while it is committed would come too late
    # to stop it. A small one is made in place, at a cost that does not follow the model's size.
    if new or more.size > max(20_000, tally.size / 20):
        return replace(state, tally=tally.copy(union(tally.classes, new)).absorb(more)), tally.blank()
    return state, more


def notice_new_classes(before: State, after: State) -> None:
    if after is before or not before.settings.estimate:
        return
    if untuned := sorted(set(after.tally.classes) - {*before.tally.classes, *before.settings.shares}):
        notify(
            f"These classes are new since tuning: {listing(untuned)}. "
            "They have no bias of their own, and with few rows will be predicted too seldom: call retune."
        )


def notice_growth(state: State, rows: float) -> bool:
    """Say so if this many rows have outgrown the settings, and return whether they have."""
    schema, tuned_on = state.tally.schema, state.settings.rows
    if not schema.tuned or rows < max(_OUTGROWN * tuned_on, FEWEST_TO_TUNE):
        return False
    # Column pairs belong to the schema, so only a new fit can find better ones.
    remedy = (
        "Fit again on all the rows, which also chooses the column pairs anew; retune repairs only part."
        if sum(bool(field.kind.tabular) for field in schema.fields) > 1
        else "Call retune with a thousand or more labelled rows (`tallybayes retune`)."
    )
    notify(f"The model now has {rows:,.0f} rows, but its settings were made for {tuned_on:,.0f}. {remedy}")
    return True


def forget(state: State, source: Source, threads: int) -> State:
    state.require_rows("forget")
    return state.minus(replace(state, tally=source.count(state.tally, threads)))


def priors_left(priors: Priors, before: State, after: State) -> Priors:
    """A forgotten class's name must not stay behind in the priors."""
    gone, rename = set(before.tally.classes) - set(after.tally.classes), matcher(before.tally.classes)
    if not (gone and isinstance(priors, Mapping)):
        return priors
    kept = {label: value for label, value in priors.items() if rename(label) not in gone}
    return {label: value / total for label, value in kept.items()} if (total := sum(kept.values())) else None


def retune(state: State, source: Source, learned: bool, trainer: Trainer) -> State:
    tally = state.tally
    if not tally.schema.tuned:
        raise InputError("A model trained with tune=False has no settings to tune. Fit again with tuning on.")
    if learned:
        state.require_rows("retune on learned rows")
    state.require_unpruned("retune")
    sample = trainer.sample(source)
    known = {label for label, rows in zip(tally.classes, tally.class_weights, strict=True) if rows}
    if unknown := sorted(set(sample.rows.labels) - known, key=str):
        raise InputError(
            f"The model has not learned the labels {listing(unknown)}. "
            "Learn their rows first, or leave them out."
        )
    if learned:
        try:
            tally - tally.counted([sample.rows], trainer.threads)
        except NotLearned:
            raise NotLearned(
                "Some of these rows are not in the model's counts. "
                "Retune with learned=False (--new), or give rows that it has learned."
            ) from None
    sample = trainer.regrouped(sample, tally.schema, source)
    return replace(state, settings=trainer.settings(tally, sample, learned=learned))
