"""The search for pairs of columns that say more together than apart."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations, zip_longest

import numpy as np

from ...data.batch import Batch
from ...data.labels import Labelled
from ...data.sample import Sample
from ...features import Pair, pair
from ...features.kind import Field
from ...features.pair import MOST_CELLS
from ...features.shared.column_values import tallied, total_weights
from ...features.shared.cuts import Cut
from ...kernels import Array, _tuning
from ...threads import each
from ..schema import Schema
from .tune import Tuning

# With fewer rows in all, or for each class, no pair can be told from luck.
_FEWEST_ROWS = 200
_ROWS_PER_CLASS = 10
_MOST_CLASSES = 1000  # Each candidate costs its cells times the classes.
_MOST_COLUMNS = 24  # That is 276 candidates.
_MOST_PAIRS = 30
_CELL_ROWS = 5  # A category with fewer rows shares the last cell.
_MOST_NUMBER_CELLS = 16


def _usable(schema: Schema, muted: Collection[str]) -> list[int]:
    return [
        at for at, field in enumerate(schema.fields) if field.kind.tabular and field.column() not in muted
    ]


def worth_searching(schema: Schema, sample: Sample) -> bool:
    n_classes = len(sample.rows.labels)
    enough_rows = sample.copies.sum() >= max(_FEWEST_ROWS, _ROWS_PER_CLASS * n_classes)
    return bool(
        enough_rows and 1 < n_classes <= _MOST_CLASSES and len(_usable(schema, sample.identifiers)) > 1
    )


def search(pilots: Sequence[Tuning], muted: Collection[str]) -> list[Field]:
    """The pairs that would remove most of the loss of these tuned models of the sample, which take turns."""
    turns = chain.from_iterable(zip_longest(*(_best_pairs(pilot, muted) for pilot in pilots)))
    chosen = list(dict.fromkeys(filter(None, turns)))[:_MOST_PAIRS]
    chosen.sort(key=lambda both: [(cut.column, cut.view) for cut in both])
    return [Field(Pair(cuts=both), tuple(cut.column for cut in both)) for both in chosen]


def _best_pairs(pilot: Tuning, muted: Collection[str]) -> list[tuple[Cut, Cut]]:
    cuts = _strongest_cuts(pilot, muted)
    candidates = list(combinations(range(len(cuts)), 2))
    if not candidates:
        return []
    gains = _gains(pilot, cuts, np.array(candidates))
    # A gain is a squared standard normal number if the pair is noise, and the best of n is about 2 ln n.
    by_luck = 2 * math.log(len(candidates) + 1)
    best = [at for at in np.argsort(-gains, kind="stable")[:_MOST_PAIRS].tolist() if gains[at] > by_luck]
    return [(cuts[candidates[at][0]], cuts[candidates[at][1]]) for at in best]


def _strongest_cuts(pilot: Tuning, muted: Collection[str]) -> list[Cut]:
    schema, sample, periods = pilot.tally.schema, pilot.trial.sample, pilot.trial.rounds.periods
    # Later rows all fall in the time's last cell.
    usable = [at for at in _usable(schema, muted) if not (periods and schema.fields[at] == periods.column)]
    if len(usable) > _MOST_COLUMNS:
        strengths = pilot.strengths()
        usable = sorted(sorted(usable, key=lambda at: -strengths[at])[:_MOST_COLUMNS])
    # The root would leave five rows of each class in a pair's average cell. A smaller power leaves more as
    # the rows grow.
    n_cells = round((sample.copies.sum() / (_CELL_ROWS * len(sample.rows.labels))) ** 0.4)
    n_cells = min(max(n_cells, 2), _MOST_NUMBER_CELLS)
    cuts = (_cut(schema.fields[at], sample.rows.batch, sample.copies, n_cells) for at in usable)
    return [cut for cut in cuts if cut.marks]


def _cut(field: Field, batch: Batch, copies: Array, n_cells: int) -> Cut:
    """It has no marks if the column has too little in it to cut."""
    values, rows = tallied(field, batch).values, total_weights(field, batch, copies)
    if field.kind.tabular == "category":
        kind, marks = "exact" if field.kind.case_matters else "category", _commonest(values, rows)
    else:
        kind, marks = "number", _edges(values, rows, n_cells)
    return Cut(field.column(), field.view, kind, tuple(marks.tolist()))


def _commonest(hashes: Array, rows: Array) -> Array:
    commonest = np.argsort(-rows, kind="stable")[: MOST_CELLS * (len(hashes) > 1)]
    return np.sort(hashes[commonest[rows[commonest] >= _CELL_ROWS]])


def _edges(values: Array, rows: Array, n_cells: int) -> Array:
    """Between cells of about equal size. A spike, such as zero, that could fill a cell gets its own."""
    per_cell = rows.sum() / n_cells
    ends = np.searchsorted(np.cumsum(rows), per_cell * np.arange(1, n_cells if len(values) else 1))
    before_spikes = ends[rows[ends] > per_cell] - 1
    ends = np.unique(np.concatenate([ends, before_spikes]))
    ends = ends[(ends >= 0) & (ends < len(values) - 1)]
    return values[ends] / 2 + values[ends + 1] / 2


def _gains(pilot: Tuning, cuts: list[Cut], candidates: Array) -> Array:
    """Twice the nats that one step of Newton's method in each candidate's weight would save."""
    trial, held = pilot.trial, pilot.trial.held
    probabilities = np.ascontiguousarray(pilot.probabilities(pilot.plain).T)
    sizes = np.array([cut.size for cut in cuts])

    def cells(rows: Labelled) -> Array:
        return np.array([cut.cells(rows.batch) for cut in cuts], np.uint8)

    all_cells, held_cells = cells(trial.sample.rows), cells(trial.rows)
    totals = np.zeros((len(candidates), 2))
    for rows, weights in zip(trial.slices, _weights_in_rounds(pilot), strict=True):
        counted = all_cells, trial.sample.rows.codes, weights
        scored = np.ascontiguousarray(held_cells[:, rows]), held.codes[rows], held.weights[rows]
        shared = counted, scored, held.copies[rows], probabilities[rows], sizes
        jobs = [(*shared, some, pair.PSEUDOCOUNT) for some in np.array_split(candidates, held.threads)]
        totals += np.concatenate(each(lambda job: _tuning.pair_gains(*job), jobs, held.threads))
    slope, curvature = totals.T
    return slope.clip(0) ** 2 / (curvature + 1)


def _weights_in_rounds(pilot: Tuning) -> Iterator[Array]:
    """The sample's weights, with 0 for the rows that the round hides."""
    trial = pilot.trial
    weights = trial.sample.weights / pilot.tally.scale.unit
    return (weights * (~trial.hidden >> round_ & 1) for round_ in range(len(trial.slices)))
