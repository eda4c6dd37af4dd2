"""A model in plain values, for `train`'s summary, `inspect`, `repr` and the report."""

from __future__ import annotations

from typing import Any

from ..engine.state import State
from ..features import Pair


def whole(rows: float) -> float:
    """Weights are numbers of rows, and mostly whole."""
    return round(rows) if abs(rows - round(rows)) < 1e-6 else float(rows)


def summarise(state: State) -> dict[str, Any]:
    """JSON-ready. `estimate` is empty unless tuning has run, and describes the rows that it ran on."""
    tally, schema = state.tally, state.tally.schema
    readings = list(zip(schema.fields, state.settings.fields, strict=True))
    weights: dict[str, float] = {}
    for field, reading in readings:
        if not isinstance(field.kind, Pair):
            each = (
                reading.weights
                if len(reading.weights) == len(field.columns)
                else [reading.weights.max()] * len(field.columns)
            )
            for column, weight in zip(field.columns, each, strict=True):
                weights[column] = max(weights.get(column, 0), float(weight))
    return {
        "rows": whole(tally.class_weights.sum()),
        "classes": list(tally.classes),
        "class_rows": [whole(rows) for rows in tally.class_weights],
        "target": state.target,
        "columns": {name: kind.name for name, kind in schema.kinds().items()},
        "options": {name: kind.options for name, kind in schema.kinds().items()},
        "dates": [name for name, cells in schema.columns.items() if cells == "date"],
        "weights": weights,
        "pairs": [
            list(field.columns)
            for field, reading in readings
            if isinstance(field.kind, Pair) and reading.weights[0]
        ],
        "features": tally.size,
        "tuned": schema.tuned,
        "tuned_on_rows": whole(state.settings.rows) if state.settings.estimate else None,
        "estimate": state.settings.estimate,
        "decayed": state.decayed,
        "pruned": state.pruned,
    }
