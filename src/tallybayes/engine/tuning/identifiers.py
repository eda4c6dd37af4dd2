"""Finding the columns that name rows, or groups of rows, rather than describe them."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from ...data.batch import Batch
from ...data.sample import Sample
from ...features.kind import Field
from ...kernels import Array
from ..inference import Features, given_kind
from ..schema import Schema

_NAMED = r"(?i:(^|[\W_])(id|index|idx|key|uuid)$|^unnamed)|[a-z]I[dD]$"
# Names for the thing that a label describes. New rows will mostly be about new ones.
_SUBJECT = (
    r"(?i)(customer|cust|client|user|person|people|patient|subject|participant|member|account|employee"
    r"|student|household|speaker|thread|conversation|session|visitor|subscriber|applicant|respondent)"
    r"[\W_]?(id|key|uuid|no|number|ref)?|id|uuid"
)
# With fewer rows or values than this, any column can look like an id.
_FEWEST_ROWS = _FEWEST_VALUES = 20
# Rows of one id "nearly always" share a label if they differ at most a fifth as often as other rows.
_NEARLY_ALWAYS = 0.8
# So many pairs of rows must be expected to differ in label by chance, before their agreeing means much.
_FEWEST_CHANCES = 15
# A person has several rows, and an entry of a lookup table (a shop, a product) has many.
_SEVERAL_ROWS = 15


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


def _own_columns(schema: Schema) -> list[Field]:
    """The fields that read one whole column as a number or a category."""
    return [field for field in schema.fields if field.kind.tabular and field.columns and not field.view]


def _distinct(field: Field, batch: Batch) -> Array:
    def find() -> Array:
        values = np.sort(values_of(field, batch))
        return values[np.append(True, values[1:] != values[:-1])]

    return batch.cached(("distinct", field), find)


def _are_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def identifiers(sample: Sample, schema: Schema, features: Features) -> frozenset[str]:
    """The columns that have another value in every row, such as a row number."""
    batch, found = sample.rows.batch, set()
    if batch.rows < _FEWEST_ROWS:
        return frozenset()
    for field in _own_columns(schema):
        if given_kind(features, name := field.column()):
            continue
        values = _distinct(field, batch)
        if field.kind.tabular == "number":
            # Whole numbers that never repeat may be prices, unless they count the rows or are so named.
            counts_rows = (
                len(schema.columns) > 1 and values[-1] - values[0] < 1.5 * batch.rows * sample.sparseness
            )
            if schema.width or not ((counts_rows or re.search(_NAMED, name)) and _are_whole(values)):
                continue
        # A value's repeat shows only if both of its rows were sampled.
        repeats = (1 - len(values) / batch.rows) * sample.sparseness
        if repeats + (sample.repeated if is_narrow(schema) else 0) <= 0.01:
            found.add(name)
    return frozenset(found)


@dataclass(frozen=True)
class RepeatingId:
    """A column of many values, each of whose rows nearly always share a label.

    Either it names groups (the rows of one customer), and new rows will have new values; or it is a lookup
    (a shop and its category), and they will not.
    """

    field: Field
    names_groups: bool
    attributes: frozenset[str]  # The other columns that hardly vary among the rows of one value.


def repeating_id(sample: Sample, schema: Schema, features: Features) -> RepeatingId | None:
    """The column that looks most like one, if any does."""
    found = []
    for field in _own_columns(schema):
        name, values = field.column(), _distinct(field, sample.rows.batch)
        if name in sample.identifiers or not _FEWEST_VALUES <= len(values) < sample.copies.sum():
            continue
        if field.kind.tabular == "number" and not _are_whole(values[~np.isnan(values)]):
            continue
        if rows_per_value := _rows_per_id(field, sample, is_narrow(schema)):
            found.append((_is_named(name), field.kind.tabular == "category", -rows_per_value, name, field))
    if not found:
        return None
    *_, fewer_rows, name, field = max(found)
    others = [other for other in _own_columns(schema) if other.column() not in {name, *sample.identifiers}]
    attributes = _attributes(field, others, sample)
    # Rows that agree in most of their columns are one thing, recorded several times.
    near_copies = len(attributes) >= max(3, len(others) / 2) and -fewer_rows <= _SEVERAL_ROWS
    names_subjects = bool(re.fullmatch(_SUBJECT, name)) and len(schema.columns) > 1 + len(sample.identifiers)
    return RepeatingId(field, (near_copies or names_subjects) and not given_kind(features, name), attributes)


def _is_named(name: str) -> int:
    return 2 if re.fullmatch(_SUBJECT, name) else bool(re.search(_NAMED, name))


def _present(values: Array) -> Array:
    return np.flatnonzero(~np.isnan(values) if values.dtype.kind == "f" else values)


def _rows_per_id(field: Field, sample: Sample, narrow: bool) -> float:
    """How many rows a value has on average if the column is a repeating id, and otherwise 0."""
    values = values_of(field, sample.rows.batch)
    rows = _present(values)
    # The sample is in order of hash, and that is unrelated to the label, so each row and the next one of
    # its value are a fair pair. A few thousand pairs are plenty.
    if len(rows) > 2000 and len(_distinct(field, sample.rows.batch)) < 500:
        rows = rows[:2000]
    rows = rows[np.argsort(values[rows])]
    values, codes = values[rows], sample.rows.codes[rows]
    same_value, same_label = values[1:] == values[:-1], codes[1:] == codes[:-1]
    # In a wide table, equal rows are copies, which say nothing about any one column.
    copies = sample.copies[rows] if narrow else np.ones(len(rows))
    pairs = np.append(same_value, 0) + (copies - 1)  # That each row is the first of.
    n_pairs, n_values = pairs.sum(), len(rows) - same_value.sum()
    if n_pairs * sample.sparseness < 0.1 * copies.sum():
        return 0

    shares = np.bincount(codes, copies) / copies.sum()
    differ_by_chance = float(pairs @ (1 - shares[codes]))
    differ = (same_value & ~same_label).sum()
    if differ_by_chance < _FEWEST_CHANCES or differ > (1 - _NEARLY_ALWAYS) * differ_by_chance:
        return 0
    # No id covers much of the table. A value that does is a category, or a filler such as 0.
    if np.bincount(np.cumsum(np.append(0, ~same_value)), copies).max() > 0.2 * copies.sum():
        return 0
    # A sample shows two rows of one value only as often as it shows the second.
    rows_per_value = 1 + (len(rows) / n_values - 1) * sample.sparseness * sample.rows.rows / len(rows)
    rows_per_value *= copies.mean()
    if field.kind.tabular == "number" and not _is_named(field.column()):
        # A measurement that settles the label (age, for "is a pensioner") gives neighbours the same one.
        neighbours_differ = (~same_value & ~same_label).sum() / max((1 - shares[codes]).mean() * n_values, 1)
        # And in a narrow table, an amount that comes a few times is more likely a copy than a code.
        scattered = values[-1] - values[0] > 10 * n_values * sample.sparseness
        if neighbours_differ < 0.5 or (narrow and scattered and rows_per_value < 8):
            return 0
    return float(rows_per_value)


def _attributes(key: Field, others: list[Field], sample: Sample) -> frozenset[str]:
    """The columns in which rows with one value of `key` are far more alike than rows with one label."""
    batch = sample.rows.batch
    keys = values_of(key, batch)
    by_key = _present(keys)
    by_key = by_key[np.argsort(keys[by_key], kind="stable")]
    mates = np.flatnonzero(keys[by_key[1:]] == keys[by_key[:-1]])
    by_label = np.argsort(sample.rows.codes, kind="stable")
    found = set()
    for field in others:
        values = values_of(field, batch)
        if field.kind.tabular == "number":
            ranks = np.searchsorted(np.sort(values), values)
            within, between = (np.abs(np.diff(ranks[order])) for order in (by_key, by_label))
        else:
            within, between = (values[order[1:]] != values[order[:-1]] for order in (by_key, by_label))
        if within[mates].sum() < 0.5 * between.mean() * max(len(mates), 1):
            found.add(field.column())
    return frozenset(found)
