"""How far each column moves a model's answers."""

from __future__ import annotations

import numpy as np

from .. import limits
from .predictor import Predictor

# Where importance is worked out from the counts, the largest classes stand for all,
_MOST_CLASSES = 10
# and a column's most telling values for the rest. A matrix is asked for one in each column.
_FEWEST_VALUES, _MOST_VALUES = 200, 20_000


def importances(predictor: Predictor) -> dict[str, float]:
    """Each column's share, in the order of the input. They add up to 1.

    Of a matrix wider than a table can be, only the columns that have a share are listed.
    """
    schema = predictor.tally.schema
    single = (schema.width or len(schema.columns)) == 1
    moved = predictor.settings.importance or ({} if single else _from_counts(predictor))
    if schema.width > limits.COLUMNS:
        columns = sorted(filter(str.isdecimal, moved), key=int) or ["0"]
    else:
        columns = list(schema.columns) or [str(at) for at in range(schema.width)]
    total = sum(moved.get(column, 0.0) for column in columns)
    return {column: moved.get(column, 0.0) / total if total else 1 / len(columns) for column in columns}


def _from_counts(predictor: Predictor) -> dict[str, float]:
    """For a model that tuning has not measured: the evidence that each column's values gave their own
    classes, summed over the rows that had them."""
    sizes, moved = predictor.tally.class_weights, dict[str, float]()
    labels = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_CLASSES)].tolist()
    for feature, own in zip(predictor.features, predictor.settings.fields, strict=True):
        field = feature.field
        if field.kind.derived or len(labels) < 2:
            continue
        by_column, usual = {}, float(own.weights.mean())
        if field.kind.part_per_column:
            by_column = {field.column(at): weight for at, weight in enumerate(own.weights.tolist())}
        for label in labels:
            for value in feature.top(
                label, min(max(field.width, _FEWEST_VALUES), _MOST_VALUES), predictor.classes
            ):
                evidence = by_column.get(value.column, usual) * value.count * value.strength
                moved[value.column] = moved.get(value.column, 0.0) + evidence
    return moved
