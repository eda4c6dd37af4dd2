"""Finding columns in all of which many rows agree, although they differ elsewhere, as after a join."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from ...data.batch import Batch
from ...data.sample import cell_hashes
from ...features.kind import Field
from ...kernels import Array
from .identifiers import distinct_values, values_of

_FEWEST_PAIRS = 30
_MOST_BANDS = 5  # One is likely to be free of the columns that vary.
_SELDOM = 0.2  # Copies differ in a shared column at most this often, relative to chance.


def by_bands(batch: Batch, fields: Sequence[Field], enough: float) -> Iterator[tuple[str, ...]]:
    """Sets of columns that rows share far beyond chance.

    A band is a few columns whose `surprise` adds up to `enough`, so that rows seldom agree in all by chance.
    If the rows that do so also agree in as much again, they are copies.
    """
    for band in islice(_bands(batch, fields, enough), _MOST_BANDS):
        if not _has_many_repeats(hashes := np.add.reduce([_hashes(batch, field) for field in band])):
            continue
        order = np.argsort(hashes, kind="stable")
        same = np.flatnonzero(hashes[order[1:]] == hashes[order[:-1]])
        shared, more = [], 0.0
        for field in fields:
            values, own = _hashes(batch, field), surprise(field, batch)
            if np.mean(values[order[same]] != values[order[same + 1]]) <= _SELDOM * -math.expm1(-own):
                shared.append(field.column())
                more += own * (field not in band)
        if more >= enough:
            yield tuple(shared)


def _hashes(batch: Batch, field: Field) -> Array:
    return batch.cached(("cell hashes", field), lambda: cell_hashes(batch, field.column(), False))


def _bands(batch: Batch, fields: Sequence[Field], enough: float) -> Iterator[list[Field]]:
    """The columns with the most values come first, but not those whose values never repeat."""
    sizes = {field: len(distinct_values(field, batch)) for field in fields}
    band, total = list[Field](), 0.0
    for field in sorted(fields, key=lambda field: -sizes[field]):
        if sizes[field] <= batch.rows - _FEWEST_PAIRS:
            band, total = [*band, field], total + surprise(field, batch)
        if total >= enough:
            yield band
            band, total = [], 0.0


def each_left_out(batch: Batch, names: list[str], numbers: list[str]) -> Iterator[tuple[str, Array]]:
    """Each of the `numbers` without which many rows would be equal, and the rows' hashes without it."""

    def summed(columns: Iterable[str]) -> Array:
        return sum((cell_hashes(batch, name, False) for name in columns), np.zeros(batch.rows, np.uint64))

    halves = numbers[::2], numbers[1::2]
    sums = [summed(half) for half in halves]
    whole = sums[0] + sums[1] + summed(set(names) - set(numbers))
    for half, own in zip(halves, sums, strict=True):
        # Rows that differ in one column of this half are equal without all of it, which is quickly ruled out.
        if _has_many_repeats(whole - own):
            for name in half:
                if _has_many_repeats(hashes := whole - summed([name])):
                    yield name, hashes


def _has_many_repeats(hashes: Array) -> bool:
    in_order = np.sort(hashes)
    return int(np.count_nonzero(in_order[1:] == in_order[:-1])) >= _FEWEST_PAIRS


def surprise(field: Field, batch: Batch) -> float:
    """Minus the logarithm of the chance that two rows have the same value."""

    def measure() -> float:
        shares = np.unique(values_of(field, batch), return_counts=True)[1] / batch.rows
        return -math.log(shares @ shares)

    return batch.cached(("surprise", field), measure)
