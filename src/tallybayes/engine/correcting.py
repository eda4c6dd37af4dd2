"""Working out what `correct` must take out of the counts and put in, so that each row has one label."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..data.labels import Label, Labelled, only, positions, union
from ..kernels import Array
from .corrections import Corrections, correction_keys, sketches_of, text_column
from .fingerprints import removable
from .identity import row_hashes
from .predictor import Predictor
from .state import State
from .tally import Tally

_MOST_LOOKUPS = 1 << 20  # Rows x labels at a time.
_MANY_COPIES = 5  # A row of a table that has come this often may be a common one, and not one record.
_NAMES = 20  # A column of so many categories names things, such as payees, that may each have one label.


@dataclass
class Change:
    """Rows to forget and rows to learn. The same row may be among both."""

    wrong: list[Labelled]
    right: list[Labelled]
    corrections: Corrections
    held_under: list[list[Label]]  # For each given row, the labels that it had. None, if it is only learned.


def plan(state: State, batches: Iterable[Labelled], predictor: Predictor | None) -> Change:
    """For a state that has a ledger, and its predictor if it has rows. Of equal rows, the last one wins."""
    tally, schema, change = state.tally, state.tally.schema, Change([], [], state.corrections, [])
    ledger, labels = tally.ledger, tally.listed_labels
    assert ledger is not None
    for batch in batches:
        labels = union(labels, batch.labels)
        step = max(_MOST_LOOKUPS // len(labels), 1)
        for rows in (batch[start : start + step] for start in range(0, batch.rows, step)):
            held = ledger.weights_by_label(rows.batch, schema, labels)
            by_chance = _shared_by_chance(tally, held)
            held[by_chance] = 0
            change.held_under += [[labels[at] for at in np.flatnonzero(row)] for row in held]

            keys = correction_keys(rows.batch, schema, state.settings.holdout).tolist()
            given = [rows.labels[code] for code in rows.codes.tolist()]
            # A very large ledger lists only some rows, so a repeat is also told by its correction.
            is_repeat = [
                change.corrections.labels.get(key) == label for key, label in zip(keys, given, strict=True)
            ]
            is_repeat = np.array(is_repeat) & ~ledger.covers(rows, schema)
            corrected = {keys[row]: given[row] for row in np.flatnonzero(~by_chance)}
            change.corrections += Corrections(
                corrected, _mistakes(rows, keys, predictor) if predictor else {}
            )
            wanted = by_chance | (_is_last_copy(row_hashes(rows.batch, schema)) & ~is_repeat)
            wrong, right = _moves(rows[np.flatnonzero(wanted)], held[wanted], labels, tally.scale.whole_row)
            ledger = ledger.plus(ledger.of(right, schema)).minus(ledger.of(wrong, schema))
            change.wrong += [wrong] if wrong.rows else []
            change.right += [right] if right.rows else []
    return change


def _mistakes(rows: Labelled, keys: list[int], predictor: Predictor) -> dict[int, Array]:
    """The sketches of the texts that a tuned model has wrong."""
    tally = predictor.tally
    if not tally.schema.tuned or (column := text_column(tally.schema, predictor.settings.holdout)) is None:
        return {}
    answers = predictor.scores(rows.batch)[0].argmax(axis=1)
    wrong = np.flatnonzero(answers != positions(rows.labels, tally.classes)[rows.codes])
    sketches = zip(wrong.tolist(), sketches_of(rows.batch[wrong], column), strict=True)
    return {keys[row]: sketch for row, sketch in sketches if sketch.any()}


def _is_last_copy(hashes: Array) -> Array:
    last = np.zeros(len(hashes), bool)
    last[len(hashes) - 1 - np.unique(hashes[::-1], return_index=True)[1]] = True
    return last


def _moves(rows: Labelled, held: Array, labels: list[Label], whole_row: float) -> tuple[Labelled, Labelled]:
    """The copies under other labels, and what to learn in their place: the same, or else one row."""
    own = np.arange(rows.rows), positions(rows.labels, labels)[rows.codes]
    is_new, held[own] = ~held.any(axis=1), 0
    held = removable(held)
    copies, codes = np.nonzero(held)
    wrong = Labelled(rows.batch[copies], labels, codes.astype(np.int32), held[copies, codes])
    weights = np.where(is_new, whole_row, held.sum(axis=1))
    return only(wrong, np.ones(wrong.rows, bool)), only(replace(rows, weights=weights), weights > 0)


def _shared_by_chance(tally: Tally, held: Array) -> Array:
    """Whether each row is one that separate observations happen to share, as in a table of a few flags."""
    if any(field.kind.free_form for field in tally.schema.fields):
        return np.zeros(len(held), bool)
    features = [
        feature for feature in tally.features if not (feature.field.kind.derived or feature.field.view)
    ]
    copies = held.sum(axis=1) / tally.scale.whole_row
    is_tabular = all(feature.field.kind.tabular for feature in features)
    possible_rows = sum(math.log(max(feature.size, 1)) for feature in features) if is_tabular else math.inf
    is_common = (copies >= _MANY_COPIES) | (possible_rows < math.log(max(tally.size_in_rows / 2, 1)))
    has_names = any(f.field.kind.tabular == "category" and f.size >= _NAMES for f in features)
    is_lookup = has_names & (held.max(axis=1) >= 0.9 * held.sum(axis=1))
    return is_common & ~is_lookup
