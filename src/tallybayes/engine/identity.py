"""Hashes of rows as a schema counts them, the same wherever the rows came from. Model files hold them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from ..data.batch import Batch, floats, is_sparse, stored
from ..data.columns import spell, strings
from ..data.labels import Label, parse
from ..kernels import Array, _arrays
from .schema import Schema


def cell_hashes(batch: Batch, schema: Schema, column: str) -> Array:
    """0 where the cell is missing."""
    field = schema.field_of[column]
    return batch.cached(
        ("identities", column, field.kind.cells, field.kind.free_form),
        lambda: field.kind.identities(field, batch, column),
    )


def row_hashes(batch: Batch, schema: Schema, columns: Iterable[str] = ()) -> Array:
    """Of each row's cells in these columns, or else in all. It is 0 where they are all missing."""
    if not (columns := tuple(columns) or tuple(schema.columns)):
        matrix = batch.block(())
        return (
            _arrays.hash_stored(*stored(matrix), 0)
            if is_sparse(matrix)
            else _arrays.hash_numbers(floats(matrix), 0)
        )
    total = np.zeros(batch.rows, np.uint64)
    for column in columns:
        # An odd factor for each column keeps apart two rows whose cells have only changed places.
        total += cell_hashes(batch, schema, column) * factor(column)
    return total


def label_hashes(labels: Iterable[Label]) -> Array:
    """A file's "1" and the 1 that it becomes have one hash. "1.1" and "1.10" may be two classes."""

    def spelled(label: Label) -> str:
        typed = parse(label)
        return spell(label if isinstance(typed, float) else typed)

    return strings(list(map(spelled, labels))).hashes(True)


@lru_cache(1024)
def factor(column: str) -> np.uint64:
    return strings([column]).hashes(False)[0] | np.uint64(1)
