"""The single rows that the report shows and explains."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from ...data.labels import Label, Labelled, matcher, only
from ...engine.learned import as_learned
from ...engine.predictor import Predictor
from ...engine.sources import Batches
from ...engine.state import State
from ...engine.tally import Tally
from ..explain import Explanation, explain
from ..scoring import ScoredRows

# Leaving rows out copies the model, so a large one leaves out several at a time: up to this share of its
# rows, which hardly changes what it says of each.
_LEFT_OUT_TOGETHER = 0.002


@dataclass(frozen=True)
class Case:
    """One row and why it got its answer."""

    place: str
    truth: Label
    explanation: Explanation


def case_of(predictor: Predictor, row: Labelled, toward: Label = None, against: Label = None) -> Case:
    """The evidence is for the answer and against the runner-up, or else for and against these classes."""
    index = {
        label: at for at, label in enumerate(predictor.tally.classes) if predictor.tally.class_weights[at]
    }
    (explanation,) = explain(predictor, row.batch, index.get(toward), index.get(against))
    return Case(place_of(row), label_of(row), explanation)


def place_of(row: Labelled) -> str:
    place = row.batch.place(0)
    if (path := PurePath(place)).is_absolute():  # The page gets shared; the author's folders need not be.
        return str(PurePath(*path.parts[-2:]))
    return place


def label_of(row: Labelled) -> Label:
    return row.labels[row.codes[0]]


def explainers(scored: ScoredRows, shown: Mapping[int, Labelled]) -> Iterator[tuple[Predictor, list[int]]]:
    """Predictors that have not learned some of the shown rows or their groups, each with those rows' keys.

    The whole model would explain a learned row by its memory of that row's own label.
    """
    predictor, batches = scored.predictor, scored.batches
    if not scored.learned:
        yield predictor, list(shown)
        return
    with_all, listing = as_learned(predictor.state, Batches(batches), 1)
    if listing:
        shown = {key: listing.weighted(row) for key, row in shown.items()}
        batches = map(listing.weighted, batches)
    state = State(with_all.tally, with_all.settings)  # A correction would be one more memory of a row.
    pending, all_rows = list(_counts_to_leave_out(state.tally, shown, batches)), state.tally.rows
    while pending:
        counts, keys = pending.pop()
        while pending and counts.rows + pending[-1][0].rows <= _LEFT_OUT_TOGETHER * all_rows:
            more, more_keys = pending.pop()
            counts, keys = counts + more, keys + more_keys
        rest = state.minus(replace(state, tally=counts))
        if rest.tally.class_weights.any():
            yield type(predictor)(rest, predictor.priors), keys


def _counts_to_leave_out(
    tally: Tally, shown: Mapping[int, Labelled], batches: Iterable[Labelled]
) -> Iterator[tuple[Tally, list[int]]]:
    """The counts of each shown row, or of its whole group, with the keys of the shown rows among them."""
    members: dict[int, list[int]] = {}
    for key, row in shown.items():
        if row.groups is not None and row.groups[0]:
            members.setdefault(int(row.groups[0]), []).append(key)
        else:
            yield tally.counted([row]), [key]
    counts, rename = dict.fromkeys(members, tally.blank()), matcher(tally.classes)
    for rows in batches if members else ():
        for group in members:
            if (inside := np.asarray(rows.groups == np.uint64(group))).any():
                counts[group] += tally.counted([only(rows, inside).renamed(rename)])
    yield from ((counts[group], keys) for group, keys in members.items())
