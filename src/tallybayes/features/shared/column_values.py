"""A column of numbers or categories as its distinct values, which most steps of tuning start from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...data.batch import Batch
from ...kernels import Array
from ..kind import Field


def values_of(field: Field, batch: Batch) -> Array:
    """A tabular field's numbers (NaN if missing), or the hashes of its categories (0 if missing)."""
    if field.kind.tabular == "number":
        return batch.numbers(field.column(), field.view)
    return batch.hashes(field.column(), field.view, field.kind.case_matters)


class ValueTally(NamedTuple):
    values: Array  # Distinct, and in order. A gap is one of the categories, but not one of the numbers.
    rows: Array  # How many rows have each.

    @classmethod
    def of(cls, cells: Array) -> ValueTally:
        """From a column's `values_of`."""
        in_order = np.sort(cells)
        if cells.dtype.kind == "f":
            in_order = in_order[: in_order.searchsorted(np.nan)]
        is_border = np.ones(len(in_order) + 1, bool)
        np.not_equal(in_order[1:], in_order[:-1], out=is_border[1:-1])
        (borders,) = is_border.nonzero()
        return cls(in_order[borders[:-1]], borders[1:] - borders[:-1])

    def without_gaps(self) -> ValueTally:
        has_gaps = self.values.dtype.kind == "u" and len(self.values) and not self.values[0]
        return ValueTally(self.values[1:], self.rows[1:]) if has_gaps else self


def tallied(field: Field, batch: Batch) -> ValueTally:
    """The batch keeps the answer, so that each column is sorted once."""
    key = "tallied", field.column(), field.view, field.kind.cells, field.kind.case_matters
    return batch.cached(key, lambda: ValueTally.of(values_of(field, batch)))


def total_weights(field: Field, batch: Batch, weights: Array) -> Array:
    """For each of the `tallied` values, the weight of the rows that have it."""
    values, rows = tallied(field, batch)
    if not len(unusual := (weights != 1).nonzero()[0]):
        return rows
    places = values.searchsorted(values_of(field, batch)[unusual])
    return rows + np.bincount(places, weights[unusual] - 1, len(values) + 1)[:-1]  # NaN sorts last.
