"""How many separate observations some equal rows are.

Equal rows may be copies of one record, which must all be left out or they vouch for each other. Or they may
be separate observations that happen to agree, as in a table of a few flags, and then only one may go or the
value loses all its evidence. The sample can tell which: it knows how many such rows to expect by chance.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...data.batch import is_sparse
from ...data.labels import Labelled, positions
from ...data.sample import Sample, column_hashes
from ...kernels import Array, _arrays
from ..schema import Schema
from .roles import FEWEST_VALUES


def counted(sample: Sample, schema: Schema) -> Sample:
    """With the copies that its weights stand for."""
    return replace(sample, copies=as_counts(sample.weights, sample.copies, sample, schema))


def as_counts(weights: Array, copies: Array, sample: Sample, schema: Schema) -> Array:
    """How many times each distinct row stands in the data, given its total weight and how often it came.

    Weights that are counts stand for so many equal rows. Others, such as a survey's, only say how much a row
    matters. Counts are multiples of the least of them, unless nearly every possible row has been seen.
    """
    if np.array_equal(sample.weights, sample.copies):
        return copies
    units = [float((sample.weights / sample.copies).min())]
    if sample.rows.rows <= sample.copies.sum() < 2 * sample.rows.rows and not is_sparse(
        sample.rows.batch.matrix
    ):
        values = (
            len(np.unique(column_hashes(sample.rows.batch, name, False))) for name in _columns(sample, schema)
        )
        is_free = any(field.kind.free_form for field in schema.fields)
        if not is_free and sum(map(math.log, values)) < math.log(2 * sample.rows.rows) and units[0] > 1:
            units.insert(0, 1.0)
    for unit in units:
        counts = sample.weights / unit
        if np.abs(counts - counts.round()).max() < 1e-6 and (unit == 1 or counts.max() < 1e6):
            return np.maximum((weights / unit).round(), 1)
    return copies


def observations(rows: Labelled, copies: Array, sample: Sample, schema: Schema) -> Array:
    """For rows that each stand `copies` times: as many as chance would give, from 1 to `copies`."""
    found, repeated = np.ones(rows.rows), np.flatnonzero(copies > 1)
    if not len(repeated):
        return found
    copies, codes = copies[repeated], positions(rows.labels, sample.rows.labels)[rows.codes[repeated]]
    n_classes = len(sample.rows.labels)
    sampled = np.bincount(sample.rows.codes, sample.copies, n_classes).clip(1e-300)
    weights = np.bincount(sample.rows.codes, sample.weights, n_classes).clip(1e-300)
    sizes = (sample.class_weights * sampled / weights)[codes]
    if any(field.kind.free_form for field in schema.fields):
        # Chance never repeats a text or an image. But one that makes up 2% of its class is a regular, such as
        # a form letter, and so are all of a very few.
        usual = float(np.median(sample.copies)) if sample.rows.rows >= FEWEST_VALUES else 1
        found[repeated] = np.maximum(copies / np.maximum(3 * usual, 0.02 * sizes), 1)
        return found
    expected = sizes * _chance(rows[repeated], codes, sample, schema, sampled[codes], copies / sizes)
    found[repeated] = expected.clip(1, np.maximum(copies / _common_factors(sample)[codes], 1))
    return found


def _common_factors(sample: Sample) -> Array:
    """For each class, a number of which all its rows' copies are multiples, as after oversampling it."""
    codes, n_classes = sample.rows.codes, len(sample.rows.labels)
    factors = np.zeros(n_classes, np.int64)
    np.gcd.at(factors, codes, sample.copies.clip(max=2**53).astype(np.int64))
    # Counts that are all the same may be a lookup table's, and a few may share a factor by luck.
    varied = np.bincount(codes, sample.copies > factors[codes], n_classes) > 0
    return np.where(varied & (np.bincount(codes, minlength=n_classes) >= FEWEST_VALUES), factors, 1)


def _columns(sample: Sample, schema: Schema) -> list[str]:
    return sorted(schema.columns.keys() - sample.identifiers) or list(map(str, range(schema.width)))


def _chance(
    rows: Labelled, codes: Array, sample: Sample, schema: Schema, sampled: Array, least: Array
) -> Array:
    """Of each row in its class, were its cells independent. Its own copies have the `least` share."""
    known, n_classes = sample.rows, len(sample.rows.labels)
    if is_sparse(rows.batch.matrix):  # Its zeros are taken as certain.
        (row, asked), (known_row, keys) = (
            (at := some.tocoo().row, some.indices.astype(np.int64) * n_classes + classes[at])
            for some, classes in ((rows.batch.matrix, codes), (known.batch.matrix, known.codes))
        )
        shares = np.maximum(_weight_of(asked, keys, sample.copies[known_row]) / sampled[row], least[row])
        return np.exp(np.bincount(row, np.log(shares), rows.rows))
    chance = np.ones(rows.rows)
    for name in _columns(sample, schema):
        if (chance * sampled * sample.sparseness < 0.5).all():  # Further columns can only lower it.
            break
        # Adding the class's number to a value's hash gives a key for the two together.
        asked, keys = (
            column_hashes(some.batch, name, name in schema.exact_columns) + classes.astype(np.uint64)
            for some, classes in ((rows, codes), (known, known.codes))
        )
        chance *= np.maximum(_weight_of(asked, keys, sample.copies) / sampled, least) * _can_recur(
            name, rows, sample
        )
    return chance


def _can_recur(name: str, rows: Labelled, sample: Sample) -> Array | bool:
    """False for a measurement so precise that two rows would hardly share it. Gaps do recur."""
    column = sample.rows.batch.column(name)
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "fiuM":
        return True
    values = column[~np.isnan(column)]
    distinct = np.unique(
        values.view(np.int64) // 86_400_000_000 if column.dtype.kind == "M" else values.astype(float)
    )
    if len(distinct) < max(FEWEST_VALUES, 0.9 * len(values)):
        return True
    # Whole numbers that fill their range are codes or counts.
    are_codes = not (distinct % 1).any() and np.ptp(distinct) <= 10 * len(distinct) * sample.sparseness
    return bool(are_codes) or np.isnan(np.asarray(rows.batch.column(name)))


def _weight_of(asked: Array, keys: Array, weights: Array) -> Array:
    """The total weight of the `keys` that equal each asked one."""
    distinct, which = np.unique(asked.view(np.uint64), return_inverse=True)
    places = _arrays.find_marks(distinct, keys.view(np.uint64), len(distinct))
    return np.bincount(places, weights, len(distinct))[which]
