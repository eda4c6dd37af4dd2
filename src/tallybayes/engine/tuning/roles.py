"""Columns that tell how the rows were collected: those that number them, and the time. Names play no part."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...data.sample import Sample
from ...features.kind import Field
from ...features.shared.column_values import tallied, values_of
from ...kernels import Array
from ..inference import Features, given_kind
from ..schema import Schema

FEWEST_VALUES = 20  # With fewer, a column is a plain category, whatever else it looks like.
_FEWEST_TIMED_ROWS = 100
# Readings of a clock: seconds to nanoseconds since 1970, digits such as 20240131, and years.
_CLOCKS = (*((6e8 * 1000**at, 2.6e9 * 1000**at) for at in range(4)), (19_700_101, 21_000_101), (1970, 2100))
# The rows are cut into this many eras, and each era into as many spells.
_ERAS = 8
_QUANTILES = np.array([0.01, 0.25, 0.75, 0.99])
_GLANCE = 2000  # Rows enough to see the spells along a number that looks like no clock.


def table_columns(schema: Schema) -> list[Field]:
    """One field for each column of numbers, dates or categories."""
    return [field for field in schema.fields if field.kind.tabular and field.view in ("", "time")]


def identifiers(sample: Sample, schema: Schema, features: Features) -> frozenset[str]:
    """The columns that have another value in every row, and are categories or count the rows."""
    found = set()
    for field in table_columns(schema):
        values, rows = tallied(field, sample.rows.batch).without_gaps()
        # A repeat shows only if both of its rows were sampled.
        repeats = (rows.sum() - len(values)) * sample.sparseness
        if (
            len(values) < FEWEST_VALUES
            or repeats > 0.01 * len(values)
            or given_kind(features, field.column())
        ):
            continue
        is_number = field.kind.tabular == "number"
        if not is_number or (
            len(schema.columns) > 1 and not field.view and _counts_rows(values, rows, sample)
        ):
            found.add(field.column())
    return frozenset(found)


def _counts_rows(values: Array, rows: Array, sample: Sample) -> bool:
    """Whole measurements that lie this close would often be equal: half as often as they differ by one."""
    steps = np.diff(values)
    by_one, equal = np.count_nonzero(steps == 1), rows.sum() - len(values)
    is_packed = by_one >= max(FEWEST_VALUES - 1, 10 * equal) or np.median(steps) <= sample.sparseness
    return bool(is_packed and (values % 1 == 0).all())


class Time(NamedTuple):
    has_spells: bool
    strength: float  # About how many nats its spells tell of a row's label.
    column: str
    sorts_classes: bool  # Whether the classes simply follow one another along it.


def times(sample: Sample, schema: Schema, features: Features) -> list[Time]:
    """The columns that may be the time and tell of the label, the likeliest first."""
    found = []
    for field in table_columns(schema):
        if field.kind.tabular == "category" or field.column() in sample.identifiers:
            continue
        values, rows = tallied(field, sample.rows.batch)
        if rows.sum() < max(_FEWEST_TIMED_ROWS, sample.rows.rows / 2) or given_kind(features, field.column()):
            continue
        moments, codes = values_of(field, sample.rows.batch), sample.rows.codes
        is_clock = bool(field.view) or _reads_like_a_clock(values, rows)
        if not field.view and len(schema.columns) == 1:
            continue
        if not is_clock:
            if len(values) < _ERAS**2 or not _fills_its_range(values, rows):
                continue
            # One row for each value, since rows that share a value may share a label for other reasons.
            moments, first = np.unique(moments[:_GLANCE], return_index=True)
            codes = codes[first]
        order = np.argsort(moments)[: np.count_nonzero(~np.isnan(moments))]
        ranks, codes = np.searchsorted(moments[order], moments[order]) / len(order), codes[order]
        (trend, by_luck), (whole, all_luck) = (_chi_square(ranks, codes, n) for n in (_ERAS, _ERAS**2))
        rough, rough_luck = whole - trend, all_luck - by_luck
        # Along a measurement the classes change smoothly, or at a step. Only in time do they come and go.
        errors = 3 if is_clock else 4
        has_spells = _beats_luck(rough, rough_luck, errors) and rough - rough_luck > (trend - by_luck) / 4
        if has_spells or (is_clock and _beats_luck(trend, by_luck, errors)):
            strength = (whole - all_luck) / len(codes) / 2
            found.append(Time(has_spells, strength, field.column(), _classes_follow(ranks, codes)))
    return sorted(found, reverse=True)


def _reads_like_a_clock(values: Array, rows: Array) -> bool:
    """Whether the numbers are in a clock's range, or are whole and step more evenly than chance would."""
    if any(low <= values[0] and values[-1] <= high for low, high in _CLOCKS):
        return True
    if len(values) < 0.9 * rows.sum() or (values % 1).any():
        return False
    short, usual = np.quantile(np.diff(values), [0.25, 0.75])
    return bool(usual < 3.5 * short)  # Between independent draws it is 4.8 times, or more.


def _fills_its_range(values: Array, rows: Array) -> bool:
    """As a clock's readings do, while measurements crowd in the middle, at one end or on round numbers. One
    with fractions must also count from a distant start, as a spreadsheet's days do."""
    if (values % 1).any() and values[0] < np.ptp(values):
        return False
    first, early, late, last = values[np.searchsorted(rows.cumsum(), rows.sum() * _QUANTILES)]
    # The middle half of the rows takes half of the range if they are even, and 0.29 if they are normal.
    return bool(rows.max() < rows.sum() / 10 and late - early > 0.37 * (last - first))


def _chi_square(ranks: Array, codes: Array, n_stretches: int) -> tuple[float, int]:
    """Pearson's, for equal stretches of the ranks against classes; and what luck gives it on average."""
    stretches, n_classes = (ranks * n_stretches).astype(np.intp), int(codes.max()) + 1
    cells, found = np.unique(stretches * n_classes + codes, return_counts=True)
    sizes, class_sizes = np.bincount(stretches), np.bincount(codes)
    expected = sizes[cells // n_classes] * class_sizes[cells % n_classes] / len(codes)
    freedom = (np.count_nonzero(sizes) - 1) * (np.count_nonzero(class_sizes) - 1)
    return float((found**2 / expected).sum() - len(codes)), int(freedom)


def _beats_luck(chi_square: float, freedom: int, standard_errors: int) -> bool:
    return bool(chi_square - freedom > standard_errors * ((2 * freedom) ** 0.5 + 1))


def _classes_follow(ranks: Array, codes: Array) -> bool:
    """Whether much of the rows outside the largest class are in classes that each keep to one stretch."""
    sizes = np.bincount(codes)
    in_order, starts = ranks[np.argsort(codes, kind="stable")], sizes.cumsum() - sizes
    others = np.flatnonzero((sizes > 1) & (np.arange(len(sizes)) != sizes.argmax()))
    starts, sizes, strays = starts[others], sizes[others], sizes[others] // 100
    spans = in_order[starts + sizes - 1 - strays] - in_order[starts + strays]
    by_luck = sizes * spans ** (sizes - 1.0)
    return bool(sizes[(spans < 0.6) & (by_luck < 0.05)].sum() > sizes.sum() / 4)
