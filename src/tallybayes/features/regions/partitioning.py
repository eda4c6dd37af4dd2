"""Drawing the random partitions of `Regions` from a sample.

Labels decide only how often each column is tested. They never choose a split, so a row that is left out
of the counts has not shaped the regions in its own favour.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.batch import Batch
from ...data.sample import Sample
from ...kernels import Array, _regions
from ...threads import each
from ..kind import Field
from ..shared.column_values import tallied, total_weights
from ..shared.cuts import Cut
from ..shared.trust import GAP_OR_NOT, enough_rows, trust

MOST_MARKS = _regions.GAP - 1  # So that every cell of a cut fits in a byte, below the gap's code.
# Time and file size follow the rows that all partitions are grown on, so a small table can afford more
# partitions, and it gains most from them. These bounds keep a model under 3 MB.
_ROWS_IN_ALL, _MOST_ROWS, MOST_PARTITIONS = 200_000, 4000, 127
_FEWEST_ROWS = 50  # With fewer, regions raise the log loss.
_MOST_COLUMNS = (
    128  # A path has only about a dozen tests, so weaker columns would only dilute the partitions.
)
_SHARE_OF_ROWS = 2 / 3  # Each partition is grown on its own part of the sample, so that they differ.
# Splitting two rows would give most rows a region of their own, which is empty when they are left out.
_ROWS_TO_SPLIT = 3
# A count for every leaf and class must fit in memory, however many rows are learned later.
_MOST_COUNTS = 1 << 24
# A row that recurs by chance stands for at most this many, which is enough to get a region to itself.
_MOST_REPEATS = 8
# This share of the tests goes to all columns alike: one that says nothing alone may matter with others.
_EVEN_SHARE = 0.1
# Of the columns that are taken to tell of the label, about this share may be noise.
_LUCKY_SHARE = 0.05
# The test of a column against the label has this many bins for numbers, and at most this many classes.
_TEST_BINS, _TEST_CLASSES = 8, 32
_LEAST_TRUST = 0.03  # Which three rows do not reach in a large table.


def codes_of(cuts: Sequence[Cut], batch: Batch) -> Array:
    """One byte for each cell: rows x cuts."""
    codes = np.empty((len(cuts), batch.rows), np.uint8)
    for column, cut in zip(codes, cuts, strict=True):
        column[:] = cut.find_cells(batch, _regions.GAP)
    return np.ascontiguousarray(codes.T)


class Drawn(NamedTuple):
    """See `Regions`."""

    cuts: tuple[Cut, ...]
    partitions: _regions.Partitions
    gapless: tuple[int, ...]


def draw(fields: Sequence[Field], sample: Sample, threads: int) -> Drawn | None:
    """None if the table is too small to have regions."""
    batch, n_classes = sample.rows.batch, len(sample.rows.labels)
    # All later rows would fall beyond the last cut of a time, in regions that few rows have reached.
    usable = [
        field
        for field in fields
        if field.kind.tabular and field.view != "time" and field.column() not in sample.identifiers
    ]
    if len(usable) < 2 or n_classes < 2:
        return None
    cuts = [
        cut for cut in each(lambda field: _cut(field, batch, sample.weights), usable, threads) if cut.marks
    ]
    if len(cuts) < 2:
        return None
    codes = codes_of(cuts, batch)
    observations = _observations(codes, sample.weights)
    pool = np.repeat(np.arange(batch.rows, dtype=np.uint32), observations.clip(max=_MOST_REPEATS).astype(int))
    n_partitions, n_drawn = _sizes(len(pool), n_classes)
    if observations.sum() < _FEWEST_ROWS or n_drawn < _MOST_REPEATS:
        return None

    classes = _commonest_classes(sample.rows.codes)
    ordered = np.array([cut.kind == "number" for cut in cuts], np.uint8)
    evidence = _evidence(*_chi_squared(codes, ordered, classes, observations))
    kept = np.sort(np.argsort(-evidence, kind="stable")[:_MOST_COLUMNS])
    codes, ordered, chances = codes.take(kept, axis=1), ordered[kept], _chances(evidence[kept])

    gapless = _fill_stray_gaps(codes, sample.weights)

    def grow(seed: int) -> bytes:
        return _regions.grow(codes, pool, n_drawn, _ROWS_TO_SPLIT, ordered, chances, seed)

    partitions = _regions.Partitions(b"".join(each(grow, range(n_partitions), threads)), len(kept))
    return Drawn(tuple(cuts[j] for j in kept), partitions, gapless)


def _is_stray(totals: Array, weights: Array, n_values: int) -> Array:
    """Whether values with these totals, in a sample of these `weights`, are too rare for a test of their own.

    The test would make a region of one or two rows, which would then speak for every later row like them.
    """
    return trust(totals, enough_rows({}, weights.sum(), n_values)) < _LEAST_TRUST


def _fill_stray_gaps(codes: Array, weights: Array) -> tuple[int, ...]:
    """Returns the columns that have hardly any gaps, and gives those the middle code, in place."""
    rows, columns = np.nonzero(codes == _regions.GAP)
    gapless = _is_stray(np.bincount(columns, weights[rows], codes.shape[1]), weights, GAP_OR_NOT)
    for j in np.unique(columns[gapless[columns]]):
        codes[rows[columns == j], j] = np.sort(codes[:, j])[len(codes) // 2]
    return tuple(np.flatnonzero(gapless).tolist())


def _sizes(n_rows: int, n_classes: int) -> tuple[int, int]:
    """How many partitions to grow, and on how many rows each."""
    n_drawn = min(math.ceil(_SHARE_OF_ROWS * n_rows), _MOST_ROWS)
    n_partitions = min(_ROWS_IN_ALL // n_drawn, MOST_PARTITIONS)
    # A partition has no more leaves than it is grown on rows.
    return n_partitions, min(n_drawn, _MOST_COUNTS // (n_partitions * n_classes))


def _cut(field: Field, batch: Batch, weights: Array) -> Cut:
    """The field's column in as many cells as a byte can number. It has no marks if it is constant."""
    column, view, exact = field.column(), field.view, field.kind.case_matters
    values, rows = tallied(field, batch)
    if field.kind.tabular == "number":
        return Cut(column, view, "number", tuple(_edges(values, rows, batch.rows).tolist()))
    common = ~_is_stray(total_weights(field, batch, weights), weights, len(values))
    hashes, rows = values[common], rows[common]
    commonest = np.sort(hashes[np.argsort(-rows, kind="stable")[:MOST_MARKS]])
    marks = tuple(commonest.tolist()) if len(hashes) > 1 else ()
    return Cut(column, view, "exact" if exact else "category", marks)


def _edges(values: Array, rows: Array, n_rows: int) -> Array:
    """Midpoints between values: all of them if they are few, or else those that make bins of equal mass."""
    midpoints, through = values[:-1] / 2 + values[1:] / 2, rows.cumsum()
    if len(midpoints) > MOST_MARKS:
        quantiles = np.arange(1, MOST_MARKS + 1) * through[-1] // (MOST_MARKS + 1)
        return np.unique(midpoints.take(through.searchsorted(quantiles, "right"), mode="clip"))
    return values if len(values) == 1 and through[0] < n_rows else midpoints  # One value differs from a gap.


def _observations(codes: Array, weights: Array) -> Array:
    """How many separate observations each distinct row stands for.

    In a table of a few flags, equal rows are separate observations. In a wide table they are copies of
    one record. So a row counts no more often than independent columns would repeat it by chance.
    """
    if weights.max() <= 1:
        return np.ones(len(weights))
    total = weights.sum()
    by_chance = np.full(len(weights), total)
    for column in codes.T:
        by_chance *= (np.bincount(column, weights) / total)[column]
    return np.minimum(weights, by_chance).clip(min=1)


def _commonest_classes(classes: Array) -> Array:
    """Each row's class, numbered from the commonest. The rarest share the last number."""
    rank = np.argsort(np.argsort(-np.bincount(classes), kind="stable"))
    return rank.clip(max=_TEST_CLASSES - 1)[classes]


def _chi_squared(codes: Array, ordered: Array, classes: Array, observations: Array) -> tuple[Array, Array]:
    """Pearson's statistic for each column against the label, and its degrees of freedom."""
    n_classes, n_codes = int(classes.max()) + 1, _regions.GAP + 1
    class_sizes = np.bincount(classes, observations)
    statistics, n_bins = np.empty(len(ordered)), np.empty(len(ordered))
    for j, column in enumerate(np.ascontiguousarray(codes.T)):
        bins = column.astype(np.intp)
        if ordered[j]:
            sizes = np.bincount(bins, observations, n_codes)
            through = sizes.cumsum()
            bin_of_code = ((through - sizes / 2) * _TEST_BINS / through[-2]).astype(np.intp)
            bin_of_code[_regions.GAP] = _TEST_BINS
            bins = bin_of_code.take(bins)
        table = np.bincount(bins * n_classes + classes, observations)
        (cells,) = table.nonzero()
        found, (own_bins, own_classes) = table[cells], np.divmod(cells, n_classes)
        bin_sizes = np.bincount(own_bins, found)
        statistics[j] = found @ (found / (bin_sizes[own_bins] * class_sizes[own_classes]))
        n_bins[j] = np.count_nonzero(bin_sizes)
    freedom = np.maximum((n_bins - 1) * (np.count_nonzero(class_sizes) - 1), 1)
    return np.maximum(statistics - 1, 0) * class_sizes.sum(), freedom


def _evidence(statistics: Array, freedom: Array) -> Array:
    """How far each column's statistic is beyond that of noise; 0 for one that may only be lucky.

    Lucky columns would take most of the tests, and the sample's rows would then vouch for them even when
    left out. So they are screened as by Benjamini and Hochberg (1995).
    """
    # The cube root of a chi-squared statistic is nearly normal (Wilson and Hilferty, 1931).
    variance = 2 / (9 * freedom)
    deviations = (np.cbrt(statistics / freedom) - 1 + variance) / np.sqrt(variance)
    by_luck = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in deviations.tolist()])
    ranked = np.sort(by_luck)
    passed = ranked[ranked <= _LUCKY_SHARE * np.arange(1, len(ranked) + 1) / len(ranked)]
    # For noise, the statistic's mean is its degrees of freedom, and its variance twice that.
    beyond = statistics - freedom - 2 * np.sqrt(2 * freedom)
    return beyond.clip(0) * (by_luck <= passed.max(initial=-1))


def _chances(evidence: Array) -> Array:
    """How often each column is drawn. The fourth root keeps strong columns from crowding out weak ones."""
    strength = evidence**0.25 if evidence.any() else np.ones(len(evidence))
    return _EVEN_SHARE / len(evidence) + (1 - _EVEN_SHARE) * strength / strength.sum()
