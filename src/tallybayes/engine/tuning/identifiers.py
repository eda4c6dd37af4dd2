"""Finding the columns that name rows rather than describe them."""

from __future__ import annotations

import re

import numpy as np

from ...data.batch import Batch
from ...data.sample import Sample
from ...features.kind import Field
from ...kernels import Array
from ..inference import Features, given_kind
from ..schema import Schema

ID_NAME = r"(?i:(^|[\W_])(id|index|idx|key|uuid)$|^unnamed)|[a-z]I[dD]$"
_FEWEST_ROWS = 20  # With fewer, any column can look like an id.


def is_narrow(schema: Schema) -> bool:
    """Whether rows have so little in them that equal ones are more likely observations than copies."""
    columns = schema.width or len(schema.columns)
    return columns <= 3 and not any(field.kind.free_form for field in schema.fields)


def values_of(field: Field, batch: Batch) -> Array:
    """A tabular field's numbers (NaN if missing), or the hashes of its categories (0 if missing)."""
    if field.kind.tabular == "number":
        return batch.numbers(field.column(), field.view)
    return batch.hashes(field.column(), field.view, field.kind.case_matters)


def field_of(schema: Schema, column: str | None) -> Field | None:
    """The field that stands for a column."""
    return next((field for field in schema.fields if field.columns == (column,) and field.kind.tabular), None)


def distinct_values(field: Field, batch: Batch) -> Array:
    """In order. Each missing number counts as another."""

    def find() -> Array:
        values = np.sort(values_of(field, batch))
        return values[np.append(True, values[1:] != values[:-1])]

    return batch.cached(("distinct", field), find)


def are_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def identifiers(sample: Sample, schema: Schema, features: Features) -> frozenset[str]:
    """The columns that have another value in every row, such as a row number."""
    batch, found = sample.rows.batch, set()
    if batch.rows < _FEWEST_ROWS:
        return frozenset()
    for field in schema.fields:
        if not field.kind.tabular or field.view or given_kind(features, name := field.column()):
            continue
        values = distinct_values(field, batch)
        if field.kind.tabular == "number":
            # Whole numbers that never repeat may be prices, unless they count the rows or are so named.
            counts_rows = (
                len(schema.columns) > 1 and values[-1] - values[0] < 1.5 * batch.rows * sample.sparseness
            )
            if schema.width or not ((counts_rows or re.search(ID_NAME, name)) and are_whole(values)):
                continue
        # A value's repeat shows only if both of its rows were sampled.
        repeats = (1 - len(values) / batch.rows) * sample.sparseness
        if repeats + (sample.repeated if is_narrow(schema) else 0) <= 0.01:
            found.add(name)
    return frozenset(found)
