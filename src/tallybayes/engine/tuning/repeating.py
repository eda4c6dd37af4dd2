"""Finding, in the sample, what ties rows together when the user has given no groups.

The sign is always the same: rows that share some value nearly always share a label too. Such a value may name
a group (a customer), be the key of a lookup (a shop), or mark near copies (one text, sent at several times or
with a few words changed; or one row of numbers with noise added).
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...data.batch import Batch
from ...data.columns import cell_type
from ...data.labels import Labelled
from ...data.sample import Sample, cell_hashes
from ...features.kind import Field
from ...kernels import Array
from ..inference import Features, given_kind
from ..schema import Schema
from . import likeness, neighbours, shared_columns
from .clusters import Clusters
from .identifiers import ID_NAME, are_whole, distinct_values, is_narrow, values_of

# Names for the thing that a label describes. New rows will mostly be about new ones.
_SUBJECT_NAME = (
    r"(?i)(customer|cust|client|user|person|patient|subject|participant|member|account|employee|student"
    r"|household|speaker|thread|conversation|session|visitor|subscriber|applicant|respondent)"
    r"[\W_]?(id|key|uuid|no|number|ref)?|id|uuid"
)
_FEWEST_VALUES = 20  # With fewer, it is a category.
_FEWEST_REPEATS = 0.1  # A smaller share of the rows can hardly mislead.
_LARGEST_SHARE = 0.2  # No id covers more of the rows. A value that does is a category, or a filler such as 0.
# Rows "nearly always" share a label if they differ at most this often, relative to chance,
_SELDOM = 0.2
_FEWEST_CHANCES = 15  # by which at least this many pairs would differ.
_LESS_OFTEN = 0.8  # That much is enough for a column that is named as a person is.
# A person has several rows, and an entry of a lookup table has many.
_SEVERAL_ROWS = 15
_ENOUGH_ROWS = 2000  # To judge a column of a few hundred values.
_GLANCE = 1000


@dataclass(frozen=True)
class Repeating:
    columns: tuple[str, ...]  # What the rows share.
    meaning: Literal["groups", "lookup", "copies", "variants", "neighbours"]
    attributes: frozenset[str] = frozenset()  # Other columns that hardly vary among those rows.
    nearness: neighbours.Nearness | None = None  # For "neighbours", which share no column exactly.


def find(sample: Sample, schema: Schema, features: Features) -> Repeating | None:
    if sample.rows.rows < _FEWEST_VALUES:
        return None
    fields = [
        field
        for field in schema.fields
        if field.kind.tabular and field.view in ("", "time") and field.column() not in sample.identifiers
    ]
    found = _by_one_value(sample, schema, fields, features)
    found = found or _by_content(sample, schema) or _by_likeness(sample, schema)
    found = found or _by_all_but_one(sample, fields) or _by_most_columns(sample, fields)
    return found or _by_nearness(sample, schema)


def clusters(
    batches: Iterable[Labelled], schema: Schema, columns: Sequence[str], nearness: neighbours.Nearness | None
) -> Clusters | None:
    """The near copies among these rows, if groups are formed by nearness or by a text."""
    return nearness.clusters(batches) if nearness else likeness.clusters(batches, schema, columns)


def key_hashes(batch: Batch, columns: Sequence[str]) -> Array:
    """A hash of each row's cells in these columns; 0 where there is one column and its cell is missing."""
    hashes = np.add.reduce([cell_hashes(batch, name, False) for name in columns])
    if len(columns) == 1:
        column = batch.column(columns[0])
        if cell_type(column) == "string":
            hashes[batch.hashes(columns[0]) == 0] = 0
        elif cell_type(column) in ("number", "date"):
            hashes[np.isnan(np.asarray(column))] = 0
    return hashes


class _Repeats(NamedTuple):
    """How a column's values repeat."""

    rows_per_value: float  # In the whole data, for the value of an average row.
    share: float  # Of the rows, those that repeat an earlier one's value.


def _repeats(
    values: Array, sample: Sample, *, with_copies: bool = False, ordered: bool = False, most: float = _SELDOM
) -> _Repeats | None:
    """None unless rows of one value differ in label at `most` so often, relative to chance.

    `values` may be of the first rows only. Exact copies count as repeats only `with_copies`. `ordered` values
    are measurements, perhaps.
    """
    rows = np.flatnonzero(~np.isnan(values) if values.dtype.kind == "f" else values)
    rows = rows[np.argsort(values[rows])]
    if len(rows) < _FEWEST_VALUES:
        return None
    # The sample's order is unrelated to the labels, so a row and the next of its value are a fair pair.
    codes, same_value = sample.rows.codes[rows], values[rows[1:]] == values[rows[:-1]]
    differ = codes[1:] != codes[:-1]
    copies = sample.copies[rows] if with_copies else np.ones(len(rows))
    pairs = np.append(same_value, 0) + (copies - 1)  # That each row is the first of.
    # A sample shows a pair only if it has the second row as well.
    sparseness = sample.sparseness * sample.rows.rows / len(values)
    share = pairs.sum() * sparseness / copies.sum()

    chance = 1 - (np.bincount(codes, copies) / copies.sum())[codes]
    if ordered:
        # A measurement that settles the label (age, for "is a pensioner") gives its neighbours the same one.
        neighbours = differ[~same_value].sum() / max((~same_value).sum(), 1)
        if neighbours < 2 * _SELDOM * chance.mean():
            return None
        chance = np.minimum(chance, neighbours)
    expected = float(pairs @ chance)
    if share < _FEWEST_REPEATS or expected < _FEWEST_CHANCES or differ[same_value].sum() > most * expected:
        return None
    value_of = np.cumsum(np.append(0, ~same_value))
    sizes, weights = np.bincount(value_of), np.bincount(value_of, copies)
    if weights.max() > _LARGEST_SHARE * copies.sum():
        return None
    return _Repeats(float((1 + (sizes @ sizes / len(rows) - 1) * sparseness) * copies.mean()), min(share, 1))


def _by_one_value(
    sample: Sample, schema: Schema, fields: list[Field], features: Features
) -> Repeating | None:
    """Of the numbers and categories that tie rows together, the one that looks most like an id."""
    batch, narrow, found = sample.rows.batch, is_narrow(schema), []
    for field in fields:
        name, distinct = field.column(), distinct_values(field, batch)
        if not _FEWEST_VALUES <= len(distinct) < (sample.copies.sum() if narrow else batch.rows):
            continue
        named = 2 if re.fullmatch(_SUBJECT_NAME, name) else int(bool(re.search(ID_NAME, name)))
        is_name = bool(named) or field.kind.tabular == "category"
        values = values_of(field, batch)[: _ENOUGH_ROWS if len(distinct) < _ENOUGH_ROWS / 4 else None]
        # In a wide table, equal rows are copies, which say nothing about any one column.
        most = _LESS_OFTEN if named == 2 else _SELDOM
        if not narrow and _labels_often_differ(values[:_GLANCE], sample.rows.codes, most):
            continue
        if repeats := _repeats(values, sample, with_copies=narrow, ordered=not is_name, most=most):
            found.append((named, is_name, -repeats.rows_per_value, name, field))
    if not found:
        return None

    named, is_name, fewer_rows, name, key = max(found, key=lambda entry: entry[:4])
    others, rows_per_value = [field for field in fields if field is not key], -fewer_rows
    attributes = _attributes(key, others, sample)
    # Rows that agree in most of their columns are one thing, recorded several times.
    near_copies = len(attributes) >= max(3, len(others) / 2) and rows_per_value <= _SEVERAL_ROWS
    has_others = len(schema.columns) > 1 + len(sample.identifiers)
    one_label_each = named == 2 and has_others and _repeats(values_of(key, batch), sample, with_copies=narrow)
    if is_name and (near_copies or one_label_each) and not given_kind(features, name):
        return Repeating((name,), "groups", attributes)
    if not is_name and near_copies:
        return Repeating((name,), "copies", attributes)
    if is_name or _are_codes(distinct_values(key, batch), rows_per_value, key):
        return Repeating((name,), "lookup", attributes)
    return None


def _labels_often_differ(values: Array, codes: Array, most: float) -> bool:
    """A glance that clears most columns: their repeats differ in label too often, even if chance is
    certain."""
    order = np.argsort(values)
    values, codes = values[order], codes[order]
    same_value = (values[1:] == values[:-1]) & (values[1:] != 0)  # 0 may stand for a gap.
    pairs, differ = np.count_nonzero(same_value), np.count_nonzero(same_value & (codes[1:] != codes[:-1]))
    return bool(differ > most * pairs + math.sqrt(pairs))


def _are_codes(distinct: Array, rows_per_value: float, field: Field) -> bool:
    """Whole numbers are codes if they fill their range or come often. An amount that comes thrice is a
    copy."""
    distinct = distinct[~np.isnan(distinct)]
    dense = distinct[-1] - distinct[0] <= 10 * len(distinct)
    return not field.view and are_whole(distinct) and bool(dense or rows_per_value > _SEVERAL_ROWS / 2)


def _attributes(key: Field, others: list[Field], sample: Sample) -> frozenset[str]:
    """The columns in which rows with one value of `key` differ under half as much as rows with one label."""
    batch = sample.rows.batch
    keys = key_hashes(batch, key.columns)
    by_key, by_label = np.argsort(keys, kind="stable"), np.argsort(sample.rows.codes, kind="stable")
    mates = np.flatnonzero((keys[by_key[1:]] == keys[by_key[:-1]]) & (keys[by_key[1:]] != 0))
    found = set()
    for field in others:
        values = values_of(field, batch)
        if field.kind.tabular == "number":
            ranks = np.searchsorted(np.sort(values), values)
            within, between = (np.abs(np.diff(ranks[order])) for order in (by_key, by_label))
        else:
            within, between = (values[order[1:]] != values[order[:-1]] for order in (by_key, by_label))
        if within[mates].sum() < between.mean() * max(len(mates), 1) / 2:
            found.add(field.column())
    return frozenset(found)


def _by_content(sample: Sample, schema: Schema) -> Repeating | None:
    """A text or an image that comes again in rows that differ elsewhere, as in their time."""
    if len(schema.columns) <= 1 + len(sample.identifiers):
        return None
    for name in dict.fromkeys(field.column() for field in schema.fields if field.kind.free_form):
        repeats = _repeats(key_hashes(sample.rows.batch, [name]), sample)
        if repeats and repeats.rows_per_value <= _SEVERAL_ROWS:
            return Repeating((name,), "copies")
    return None


def _by_likeness(sample: Sample, schema: Schema) -> Repeating | None:
    """A text that comes again with a few words changed."""
    for field in likeness.sketched_fields(schema):
        if likeness.are_common(sample, field):
            return Repeating(field.columns, "variants")
    return None


def _by_nearness(sample: Sample, schema: Schema) -> Repeating | None:
    """Numbers that come again with a little noise."""
    nearness = neighbours.find(sample, schema)
    return Repeating((), "neighbours", nearness=nearness) if nearness else None


def _by_all_but_one(
    sample: Sample, fields: list[Field], least: float = 2 * _FEWEST_REPEATS
) -> Repeating | None:
    """Rows that differ only in a number, such as the month of a snapshot, and are the `least` share of
    all."""
    batch, names = sample.rows.batch, [field.column() for field in fields]
    numbers = [field.column() for field in fields if field.kind.tabular == "number"]
    if len(names) < 5 or not numbers:  # Fewer columns agree by chance too easily.
        return None
    for name, hashes in shared_columns.each_left_out(batch, names, numbers):
        repeats = _repeats(hashes, sample)
        if repeats and repeats.share >= least and repeats.rows_per_value <= _SEVERAL_ROWS:
            rest = [field for field in fields if field.column() != name]
            if sum(shared_columns.surprise(field, batch) for field in rest) > _enough_surprise(sample):
                # There may be more such numbers, each of which hides further copies.
                more = _by_all_but_one(sample, rest, repeats.share + _FEWEST_REPEATS)
                return more or Repeating(tuple(field.column() for field in rest), "copies")
    return None


def _by_most_columns(sample: Sample, fields: list[Field]) -> Repeating | None:
    """Rows that agree in very much, whatever the columns in which they differ."""
    for columns in shared_columns.by_bands(sample.rows.batch, fields, _enough_surprise(sample)):
        repeats = _repeats(key_hashes(sample.rows.batch, columns), sample)
        if repeats and repeats.share >= 2 * _FEWEST_REPEATS and repeats.rows_per_value <= _SEVERAL_ROWS:
            return Repeating(columns, "copies")
    return None


def _enough_surprise(sample: Sample) -> float:
    """With this much, chance gives under a tenth of the rows an equal."""
    return math.log(sample.rows.rows * sample.sparseness / _FEWEST_REPEATS)
