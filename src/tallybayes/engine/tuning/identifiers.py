"""Finding the columns that name rows rather than describe them."""

from __future__ import annotations

import re

import numpy as np

from ...data.sample import Sample
from ..inference import Features, given_kind
from ..schema import Schema

_NAMED = r"(?i:(^|[\W_])(id|index|idx|key|uuid)$|^unnamed)|[a-z]I[dD]$"


def identifiers(sample: Sample, schema: Schema, features: Features) -> frozenset[str]:
    batch, found = sample.rows.batch, set()
    if batch.rows < 20:
        return frozenset()
    # Equal rows are one row repeated if they have much in them. If not, their values really recur.
    rich = len(schema.columns) > 3 or any(field.kind.free_form for field in schema.fields)
    for field in schema.fields:
        if not field.columns or field.view or given_kind(features, name := field.column()):
            continue
        if field.kind.tabular == "category":
            values = batch.strings(name).hashes(False)
        elif field.kind.tabular == "number" and not schema.width:
            values = batch.numbers(name)
            # Whole numbers that never repeat may be prices, unless they count the rows or are so named.
            counted = len(schema.columns) > 1 and np.ptp(values) < 1.5 * batch.rows * sample.sparseness
            if not ((counted or re.search(_NAMED, name)) and (values == np.round(values)).all()):
                continue
        else:
            continue
        # A repeat shows only if both of its rows were sampled.
        repeats = (1 - len(np.unique(values)) / batch.rows) * sample.sparseness
        if repeats + (0 if rich else sample.repeated) <= 0.01:
            found.add(name)
    return frozenset(found)
