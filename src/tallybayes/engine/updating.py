"""From a trained state to the next: learning more rows, forgetting some, and tuning again."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.labels import Label, Labelled, matcher, union
from ..errors import InputError, NotLearned, hushed, notify, quote
from .corrections import correction_keys
from .first_rows import FirstRows, all_rows
from .kept import KeptRows
from .ledger import fingerprints
from .merging import partly_counted
from .settings import Priors
from .sources import Batches, Source
from .state import State
from .tally import Tally, is_large
from .training import Trainer, fewest_to_tune

# Settings are outgrown at this many times the rows that they were made for.
_OUTGROWN = 10
_GROWTH_BETWEEN_NOTICES = 4
# A class has filled when it has twice its rows at tuning and this many more: enough to fit its bias anew.
_ROWS_TO_FILL = 10


class Lesson(NamedTuple):
    """Some rows, counted; and those of them that the model would hold on to."""

    tally: Tally
    kept: KeptRows | None = None
    first_rows: FirstRows | None = None

    def absorb(self, other: Lesson) -> Lesson:
        kept = self.kept and other.kept and self.kept + other.kept
        return Lesson(
            self.tally.absorb(other.tally), kept, self.first_rows and self.first_rows.plus(other.first_rows)
        )


def read_lesson(state: State, source: Source, threads: int) -> Lesson:
    """One pass over the source."""
    if not (state.kept or state.first_rows):
        return Lesson(source.count(state.tally, threads))
    empty = Lesson(
        state.tally.blank(), state.kept and KeptRows(state.kept.size), state.first_rows and FirstRows()
    )
    return source.total(partial(_count_and_hold, empty), Lesson.absorb, threads)


def _count_and_hold(empty: Lesson, batches: Iterable[Labelled], threads: int) -> Lesson:
    like, kept, first_rows = empty

    def passing() -> Iterator[Labelled]:
        nonlocal kept, first_rows
        for rows in filter(lambda rows: rows.rows, batches):
            kept = kept and kept.with_rows([rows], like.schema)
            first_rows = first_rows and first_rows.with_rows(rows, like.schema)
            yield rows

    return Lesson(like.counted(passing(), threads), kept, first_rows)


def holding_rows(state: State, source: Source, size: int | None, threads: int) -> State:
    """A state that was just trained on `source`, with the rows that it is to remember or hold."""
    schema, classes, is_provisional = state.tally.schema, state.tally.classes, state.is_provisional

    def hold(batches: Iterable[Labelled], threads: int) -> tuple[KeptRows | None, FirstRows | None]:
        kept, first_rows = KeptRows(size) if size else None, FirstRows() if is_provisional else None
        for rows in (rows.renamed(matcher(classes)) for rows in batches if rows.rows):
            kept, first_rows = (
                kept and kept.with_rows([rows], schema),
                first_rows and first_rows.with_rows(rows, schema),
            )
        return kept, first_rows

    if not (size or is_provisional):
        return state
    kept, first_rows = source.total(
        hold, lambda a, b: (a[0] and a[0] + b[0], a[1] and a[1].plus(b[1])), threads
    )
    return replace(state, kept=kept, first_rows=first_rows)


def learn(
    state: State, lesson: Lesson, declared: Sequence[Label], trainer: Trainer, retunes: bool = True
) -> tuple[State, bool]:
    """The next state, and whether the lesson's counts are in it yet. `state` is not changed.

    A small lesson is left to be added in place, at a cost that does not follow the model's size. A big one
    is added to a copy, since an interrupt while it is committed would come too late to stop it.
    """
    tally, more, known = state.tally, lesson.tally, set(state.tally.classes)
    new = [label for label in (*more.classes, *map(matcher(tally.classes), declared)) if label not in known]
    if lesson.kept or state.first_rows:
        kept = state.kept + lesson.kept if state.kept and lesson.kept else state.kept
        state = replace(
            state, kept=kept, first_rows=state.first_rows and state.first_rows.plus(lesson.first_rows)
        )
    is_due = (
        retunes and (lesson.kept or state.first_rows) and _marks_passed(state, more) != _marks_passed(state)
    )
    if not (new or is_due or is_large(more, tally) or tally.changes_unit(more)):
        return state, False
    state = replace(state, tally=tally.copy(union(tally.classes, new)).absorb(more).in_due_unit())
    return _retuned_by_itself(state, trainer) if is_due else state, True


def _marks_passed(state: State, more: Tally | None = None) -> list[int]:
    """With `more` rows: how often the model has doubled since tuning, and its classes have filled."""
    tally, settings = state.tally, state.settings
    now = dict(zip(tally.classes, tally.class_weights.tolist(), strict=True))
    for label, rows in zip(more.classes, more.class_weights.tolist(), strict=True) if more else ():
        now[label] = now.get(label, 0) + rows
    total = tally.size_in_rows + (more.size_in_rows if more else 0)
    if total < fewest_to_tune(tally.schema) or not settings.is_tuned:
        return [_doublings(total, fewest_to_tune(tally.schema)), 0]
    if tally.schema.tagged:  # One of many tags would fill with nearly every lesson.
        return [_doublings(total, 2 * settings.rows), 0]
    then = (settings.shares.get(label, 0.0) * settings.rows for label in now)
    filled = sum(
        _doublings(rows, 2 * had + _ROWS_TO_FILL) for rows, had in zip(now.values(), then, strict=True)
    )
    return [_doublings(total, 2 * settings.rows), filled]


def _doublings(rows: float, first_mark: float) -> int:
    return 0 if rows < first_mark * (1 - 1e-9) else 1 + int(math.log2(rows / first_mark) + 1e-9)


def notice_growth(before: State, more: Tally) -> None:
    """Say so if these further rows take a model that cannot retune itself far past its settings."""
    schema, tuned_on, had = before.tally.schema, before.settings.rows, before.tally.size_in_rows
    first_mark, rows = max(_OUTGROWN * tuned_on, fewest_to_tune(schema)), had + more.size_in_rows

    def marks_passed(rows: float) -> int:
        return 0 if rows < first_mark else 1 + int(math.log(rows / first_mark, _GROWTH_BETWEEN_NOTICES))

    if rows < first_mark or before.kept or not schema.tuned or marks_passed(rows) == marks_passed(had):
        return
    # Interactions belong to the schema, so only a new fit can find better ones.
    if schema.tagged:
        remedy = "Fit again on all the rows."
    elif sum(bool(field.kind.tabular) for field in schema.fields) > 1:
        remedy = (
            "Fit again on all the rows, which also chooses the interactions anew; retune repairs only part."
        )
    else:
        remedy = "Call retune with a thousand or more labelled rows (`tallybayes retune`)."
    notify(f"The model now has {rows:,.0f} rows, but its settings were made for {tuned_on:,.0f}. {remedy}")


def read_removal(state: State, source: Source, threads: int, moving: bool = False) -> tuple[Tally, State]:
    """The rows to forget, counted, and the state with nothing else of them. The source is read here.

    Rows that are only `moving` to another class stay in any interaction that may never have counted them.
    That costs far less accuracy than giving the interaction up.
    """
    tally, schema = state.tally, state.tally.schema
    kept, corrections = state.kept, state.corrections

    def count(batches: Iterable[Labelled], threads: int) -> Tally:
        def passing() -> Iterator[Labelled]:
            nonlocal kept, corrections
            for rows in filter(lambda rows: rows.rows, batches):
                _require_listed(rows, tally)
                kept = kept and kept.without_rows([rows], schema)
                if corrections:
                    keys = correction_keys(rows.batch, schema, state.settings.holdout).tolist()
                    corrections = corrections.without(
                        zip(keys, (rows.labels[c] for c in rows.codes), strict=True)
                    )
                yield rows

        return tally.counted(passing(), threads)

    less = source.total(count, Tally.absorb, threads)
    if inexact := partly_counted(tally):
        sizes = dict(zip(tally.classes, tally.class_weights, strict=True))
        taken = zip(less.classes, less.class_weights, strict=True)
        if moving and all(rows < 0.999 * sizes.get(label, 0) for label, rows in taken):
            for at in inexact:
                less.features[at] = less.features[at].blank(len(less.classes))
        else:
            state = state.removable()
            less = less.restricted(state.tally.schema)
    unchanged = kept is state.kept and corrections is state.corrections
    return less, state if unchanged else replace(state, kept=kept, corrections=corrections)


def _require_listed(rows: Labelled, tally: Tally) -> None:
    """Names the first row that was never learned. The subtraction itself refuses too many copies."""
    if tally.ledger and len(
        unlisted := np.flatnonzero(tally.ledger.never_learned(fingerprints(rows, tally.schema)))
    ):
        row = int(unlisted[0])
        raise NotLearned(
            f"Cannot subtract {rows.batch.place(row)}: the model does not hold it under the label "
            f"{quote(rows.labels[rows.codes[row]])}. Nothing was changed. Give only rows that were "
            "learned, with the same labels and weights."
        )


def priors_left(priors: Priors, before: State, after: State) -> Priors:
    """A forgotten class's name must not stay behind in the priors."""
    if not isinstance(priors, Mapping):
        return priors
    gone, rename = set(before.tally.classes) - set(after.tally.classes), matcher(before.tally.classes)
    if not gone:
        return priors
    kept = {label: value for label, value in priors.items() if rename(label) not in gone}
    return {label: value / total for label, value in kept.items()} if (total := sum(kept.values())) else None


def retune(state: State, source: Source | None, learned: bool | None, trainer: Trainer) -> State:
    """With no source, on the rows that the model holds. If `learned` is None, the ledger says."""
    if not state.tally.schema.tuned:
        raise InputError(
            "A model trained with tune=False (--no-tune) has no settings to tune. Train again with tuning on."
        )
    state.require_one_label("retune", "Fit it again on all the rows.")
    state.require_unpruned("retune")
    if source:
        return _retuned(state, source, learned, trainer)
    if tuned := _on_held_rows(state, trainer):
        return tuned
    if not state.kept:
        raise InputError(
            "This model remembers no rows to retune on. Give it labelled rows, or train it with "
            "remember=2000 (--remember 2000)."
        )
    raise InputError(
        "This model's remembered sample is empty, as after heavy decay or forgetting. Give retune "
        "labelled rows, or learn some first."
    )


def kept_in_tune(state: State, trainer: Trainer) -> State:
    """After a merge: the state, tuned again if it holds rows and has outgrown its settings."""
    return _retuned_by_itself(state, trainer) if any(_marks_passed(state)) else state


def _retuned_by_itself(state: State, trainer: Trainer) -> State:
    return hushed(lambda: _on_held_rows(state, trainer)) or state


def _on_held_rows(state: State, trainer: Trainer) -> State | None:
    """A whole fit if the schema may still change and every row is held. None if no rows are."""
    kept = state.kept and state.kept.rows()
    if state.is_provisional:
        lessons = state.first_rows.lessons if state.first_rows else (kept,) if kept else ()
        if rows := all_rows(lessons, state.tally):
            return trainer.refit(state, rows)
    return _retuned(state, Batches([kept]), True, trainer, kept=True) if kept else None


def _retuned(
    state: State, source: Source, learned: bool | None, trainer: Trainer, kept: bool = False
) -> State:
    from .retuning import retuned  # Tuning is slow to import, and a program that only predicts needs none.

    return retuned(state, source, learned, trainer, kept)
