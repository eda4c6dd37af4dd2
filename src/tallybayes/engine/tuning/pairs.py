"""The search for pairs of columns that say more together than apart."""

from __future__ import annotations

import math
from itertools import combinations

import numpy as np

from ...data.batch import Batch
from ...data.sample import Sample
from ...features import Pair, pair
from ...features.kind import Field
from ...features.pair import MOST_CELLS, Cut
from ...kernels import Array
from ...threads import each
from ..schema import Schema
from ..tally import Tally
from .tune import tune

_FEWEST_ROWS = 200
_MOST_COLUMNS = 24
_MOST_PAIRS = 30


def search(schema: Schema, sample: Sample, threads: int) -> tuple[Field, ...]:
    """Tune a model of the sample alone, then rank pairs by how much of its loss each would remove."""
    usable = [
        at
        for at, field in enumerate(schema.fields)
        if field.kind.tabular and field.column() not in sample.identifiers
    ]
    n_classes = len(sample.rows.labels)
    if len(usable) < 2 or sample.copies.sum() < max(_FEWEST_ROWS, 10 * n_classes) or n_classes < 2:
        return ()
    tuning = tune(Tally(schema).counted([sample.rows], threads), sample, threads=threads)
    held, probabilities = tuning.held, np.ascontiguousarray(tuning.probabilities.T)
    usable.sort(key=lambda at: -tuning.strengths[at])
    n_cells = int(np.clip(round((sample.copies.sum() / (5 * n_classes)) ** 0.4), 2, 16))
    found = (
        _cut(schema.fields[at], sample.rows.batch, sample.copies, n_cells)
        for at in sorted(usable[:_MOST_COLUMNS])
    )
    candidates = list(combinations([cut for cut in found if cut], 2))
    errors, ones = -probabilities, np.ones(n_classes)
    errors[np.arange(len(errors)), held.codes] += 1
    errors *= held.weights[:, None]

    def gain(cuts: tuple[Cut, Cut]) -> float:
        first, second = cuts
        cells = (first.cells(sample.rows.batch) * second.size + second.cells(sample.rows.batch)) * n_classes
        counts = np.bincount(cells + sample.rows.codes, sample.weights, first.size * second.size * n_classes)
        scores = pair.left_out(
            counts.reshape(first.size, second.size, -1),
            first.cells(held.batch),
            second.cells(held.batch),
            held,
        )
        slope, expected = float(np.vdot(errors, scores)), probabilities * scores
        curvature = held.weights @ ((expected * scores) @ ones - (expected @ ones) ** 2)
        return max(slope, 0) ** 2 / float(curvature + 1)

    gains = np.array(each(gain, candidates, threads))
    # Among so many candidates, the best of pure noise gains about this much.
    best = [
        at
        for at in np.argsort(-gains, kind="stable")[:_MOST_PAIRS]
        if gains[at] > 2 * math.log(len(candidates) + 1)
    ]
    return tuple(
        Field(Pair(cuts=candidates[at]), tuple(cut.column for cut in candidates[at])) for at in sorted(best)
    )


def _cut(field: Field, batch: Batch, copies: Array, n_cells: int) -> Cut | None:
    if field.kind.tabular == "category":
        hashes, value_of = np.unique(
            batch.strings(field.column(), field.view).hashes(field.kind.case_matters), return_inverse=True
        )
        rows = np.bincount(value_of, copies)
        commonest = np.argsort(-rows, kind="stable")[:MOST_CELLS]
        marks, kind = (
            np.sort(hashes[commonest[rows[commonest] >= 5]]),
            "exact" if field.kind.case_matters else "category",
        )
        marks = marks[: len(marks) * (len(hashes) > 1)]
    else:
        numbers = batch.numbers(field.column(), field.view)
        values, value_of = np.unique(numbers[~np.isnan(numbers)], return_inverse=True)
        through = np.cumsum(np.bincount(value_of, copies[~np.isnan(numbers)]))
        # A cell ends before and after each quantile's value, if that is a spike such as zero.
        at = (
            np.searchsorted(through, through[-1:] * np.arange(1, n_cells) / n_cells)
            if len(values)
            else through
        )
        spikes = at[np.diff(through, prepend=0)[at] > through[-1:] / n_cells] if len(values) else at
        last = np.unique(np.r_[at, spikes - 1]).astype(int)
        last = last[(last >= 0) & (last < len(values) - 1)]
        marks, kind = values[last] / 2 + values[last + 1] / 2, "number"
    return Cut(field.column(), field.view, kind, tuple(marks.tolist())) if len(marks) else None
