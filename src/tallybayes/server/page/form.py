"""What the page of `serve` asks for: the form that suits the model, and what it makes of a row."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np

from ...data.batch import Batch
from ...data.columns import spell
from ...engine.predictor import Predictor
from ...errors import InputError, hushed
from ..snapshot import Snapshot
from .views import row_view

_MOST_FIELDS = 100
# By the type of cell, for a person at a form. The library's messages speak of rows, files and options.
_UNREADABLE = {
    "number": "This is not a number that the model can read. Type one such as 12.5.",
    "date": "This is not a date that the model can read. Type one such as 2024-03-14.",
    "list": "This is not a list of as many numbers as the model reads.",
    "image": "This file is not an image that the model can read.",
}


def describe(snapshot: Snapshot, learns: bool) -> dict[str, Any]:
    """A model of an array has no `fields`. `target` is the key for a lesson's label, if it takes lessons."""
    summary, usual = snapshot.summary, _usual(snapshot.predictor) if snapshot.rows else {}
    tagging = summary.details["tagged"]
    important = {column.name for column in summary.columns[:_MOST_FIELDS]}
    return {
        "rows": snapshot.rows,
        "classes": list(map(spell, summary.classes)),
        "tagging": tagging,
        "estimate": (summary.estimate or {}).get("micro_f1" if tagging else "accuracy"),
        "target": snapshot.target if learns else None,
        "width": snapshot.state.tally.schema.width,
        "fields": [
            {"name": name, "cells": cells, "usual": usual.get(name)}
            for name, cells in snapshot.state.tally.schema.columns.items()
            if name in important
        ],
    }


def answer(snapshot: Snapshot, rows: list[Any]) -> dict[str, Any]:
    """The row's view, and `remarks` on its cells by column. A row that cannot be read has only those."""
    if len(rows) != 1 or not isinstance(row := rows[0], dict):
        raise InputError("The page asks about one row, which is an object. Programs call /predict.")
    columns = snapshot.state.tally.schema.columns
    try:
        batch = _read(snapshot, row)
    except InputError:
        bad = [
            name for name in row if columns.get(name) in _UNREADABLE and not _is_readable(snapshot, row, name)
        ]
        if not bad:
            raise
        return {"remarks": {name: _UNREADABLE[columns[name]] for name in bad}}
    if not snapshot.rows:
        return {"answer": [], "ranked": [], "remarks": {}}
    remarks = {name: remark for name, remark in _odd_cells(snapshot.predictor, batch).items() if name in row}
    return row_view(snapshot.predictor, batch) | {"remarks": remarks}


def _read(snapshot: Snapshot, row: dict[str, Any]) -> Batch:
    batch = hushed(lambda: snapshot.read([row]))
    if snapshot.rows:
        snapshot.predictor.scores(batch)  # Some cells are converted only when they are scored.
    return batch


def _is_readable(snapshot: Snapshot, row: dict[str, Any], name: str) -> bool:
    try:
        _read(snapshot, {name: row[name]})
    except InputError:
        return False
    return True


def _usual(predictor: Predictor) -> dict[str, Any]:
    return {name: usual for feature in predictor.features for name, usual in feature.usual().items()}


def _odd_cells(predictor: Predictor, row: Batch) -> dict[str, str]:
    """A remark for each column whose cell is outside the usual values that the form shows."""
    remarks = {}
    for feature in predictor.features:
        if not (usual := feature.usual()):
            continue
        for oddity in feature.oddities(row):
            is_odd = np.broadcast_to(oddity.found, len(oddity.columns)) >= 1
            for name in compress(oddity.columns, is_odd):
                remarks[name] = (
                    "The model has never seen this value, and takes it as unknown."
                    if isinstance(usual.get(name), list)
                    else "This is far from the numbers that the model has seen."
                )
    return remarks
