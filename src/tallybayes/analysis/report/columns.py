"""How the values of the most important columns differ between classes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...data.batch import is_sparse
from ...data.labels import Label, Labelled
from ...engine.schema import Schema
from ...features.kind import Field, number_text
from ...kernels import Array
from . import charts

# The most that the distributions show.
_COLUMNS, _CLASSES, _VALUES, _BINS = 6, 5, 7, 24
# The most that the rates show.
_RATED_COLUMNS, _RATED_VALUES, _RANGES = 9, 12, 8
# A column is shown only if its commonest values cover this share of the rows, which ticket numbers do not.
_LEAST_SHOWN = 0.15
_MISSING = "(missing)"


@dataclass(frozen=True)
class Distribution:
    """One column in each of a few classes: a chart of its numbers, and the shares of its commonest values."""

    column: str
    classes: list[Label]
    chart: charts.Chart | None
    shares: list[tuple[str, list[float]]]


@dataclass(frozen=True)
class Rates:
    """One column's values or ranges, each with its share of the rows and the rarer class's rate in them."""

    column: str
    values: list[tuple[str, float, float]]


def rates(schema: Schema, rows: Labelled, columns: Iterable[str], rare: int, sizes: Array) -> list[Rates]:
    """For the first few of these columns that hold numbers, dates or categories.

    The sample is richer in a rare class than the data is, so its rows are weighted to the classes' `sizes`.
    """
    sampled = np.bincount(rows.codes, rows.weights, len(sizes))
    shares = rows.weights * sizes[rows.codes] / sampled[rows.codes] / sizes.sum()
    found = (_rates(rows, *plottable, shares, rare) for plottable in _plottable(schema, columns))
    return list(islice(filter(None, found), _RATED_COLUMNS))


def _rates(rows: Labelled, column: str, field: Field, shares: Array, rare: int) -> Rates | None:
    if is_category := field.kind.cells == "string":
        values = _categories(rows.batch.strings(column).tolist(), field.kind.case_matters)
        if not (order := _commonest_first(values, shares)):
            return None
        names, codes = _lumped(values, order, _RATED_VALUES)
    else:
        names, codes = _ranges(_numbers(rows, column, field), shares, field.view)
    everyone, cases = (np.bincount(codes, shares * among, len(names)) for among in (1, rows.codes == rare))
    table = [(name, n, hits / n) for name, n, hits in zip(names, everyone, cases, strict=True) if n]
    return Rates(column, sorted(table, key=lambda row: -row[2]) if is_category else table)


def _ranges(numbers: Array, shares: Array, view: str) -> tuple[list[str], Array]:
    """Ranges of about equal weight, by name, and each number's range. Gaps have one of their own."""
    known = ~np.isnan(numbers)
    distinct, at = np.unique(numbers[known], return_inverse=True)
    weights = np.bincount(at, shares[known])
    range_of = np.arange(len(distinct))
    if len(distinct) > _RANGES:
        # A value that most rows have, such as 0, counts as no more than one range, so the rest get several.
        weights = weights.clip(max=(weights.sum() - weights.max()) / (_RANGES // 2))
        middles = (np.cumsum(weights) - weights / 2) / weights.sum()
        range_of = np.unique((middles * _RANGES).astype(int), return_inverse=True)[1]
    names = []
    for values in np.split(distinct, np.flatnonzero(np.diff(range_of)) + 1) if len(distinct) else ():
        names.append(" to ".join(dict.fromkeys(number_text(end, view) for end in values[[0, -1]])))
    codes = np.full(len(numbers), len(names))
    codes[known] = range_of[at]
    return [*names, _MISSING], codes


def distributions(schema: Schema, rows: Labelled, columns: Iterable[str]) -> list[Distribution]:
    """For the first few of these columns that hold numbers, dates or categories, in the largest classes."""
    sizes = np.bincount(rows.codes, rows.weights)
    codes = np.sort(np.argsort(-sizes, kind="stable")[: min(_CLASSES, np.count_nonzero(sizes))])
    rows = rows[np.flatnonzero(np.isin(rows.codes, codes))]
    # Classes x rows: each row's share of its own class.
    class_shares = (rows.codes == codes[:, None]) * rows.weights / sizes[codes, None]
    classes = [rows.labels[code] for code in codes]
    found = (
        _distribution(rows, *plottable, classes, class_shares) for plottable in _plottable(schema, columns)
    )
    return list(islice(filter(None, found), _COLUMNS))


def _plottable(schema: Schema, columns: Iterable[str]) -> Iterator[tuple[str, Field]]:
    fields = [
        field
        for field in schema.fields
        if field.kind.cells in ("number", "string")
        and not (field.kind.free_form or field.kind.derived)
        and field.view in ("", "time")
    ]
    return (
        (name, field) for name in columns for field in fields if name in field.columns or not field.columns
    )


def _distribution(
    rows: Labelled, column: str, field: Field, classes: list[Label], class_shares: Array
) -> Distribution | None:
    if field.kind.cells == "string":
        values = _categories(rows.batch.strings(column).tolist(), field.kind.case_matters)
        order = _commonest_first(values, class_shares.mean(axis=0))
        return Distribution(column, classes, None, _shares(values, order, class_shares)) if order else None
    numbers = _numbers(rows, column, field)
    distinct, at = np.unique(numbers, return_inverse=True)
    if len(distinct) <= _VALUES:
        order = [_number(x, field.view) for x in distinct]
        shares = _shares([order[code] for code in at], list(dict.fromkeys(order)), class_shares)
        return Distribution(column, classes, None, shares)
    # A value that most rows have, such as 0, would flatten every other bar. It is listed, as gaps are.
    apart = np.isnan(distinct) | (np.bincount(at, class_shares.mean(axis=0)) > 0.5)
    shares = [
        (_number(distinct[code], field.view), _in_each_class(class_shares[:, at == code]))
        for code in np.flatnonzero(apart)
    ]
    chart = _histograms(numbers[~apart[at]], class_shares[:, ~apart[at]], classes, field.view)
    return Distribution(column, classes, chart, shares)


def _numbers(rows: Labelled, column: str, field: Field) -> Array:
    if is_sparse(matrix := rows.batch.matrix):  # A slice, unlike `numbers`, costs nothing for the width.
        return matrix[:, int(column) : int(column) + 1].toarray()[:, 0].astype(np.float64)
    return rows.batch.numbers(column, field.view)


def _categories(cells: list[str | None], exact: bool) -> list[str]:
    """Values that the model counts as one get one spelling."""
    spellings: dict[str, str] = {}
    values = [(cell if exact else cell and cell.strip()) or _MISSING for cell in cells]
    return [spellings.setdefault(value if exact else value.casefold(), value) for value in values]


def _commonest_first(values: list[str], shares: Array) -> list[str]:
    """The distinct values, or none if even the commonest few are too rare to show."""
    sizes: dict[str, float] = defaultdict(float)
    for value, share in zip(values, shares.tolist(), strict=True):
        sizes[value] += share
    order = sorted(sizes, key=lambda value: -sizes[value])
    return order if sum(sizes[value] for value in order[:_VALUES]) >= _LEAST_SHOWN else []


def _lumped(values: list[str], order: list[str], most: int) -> tuple[list[str], Array]:
    """At most so many names, the last for all the rest, and each value's place among them."""
    names = order if len(order) <= most else [*order[: most - 1], f"({len(order) - most + 1:,} others)"]
    index = {value: min(at, most - 1) for at, value in enumerate(order)}
    return names, np.array([index[value] for value in values])


def _shares(values: list[str], order: list[str], class_shares: Array) -> list[tuple[str, list[float]]]:
    names, codes = _lumped(values, order, _VALUES)
    return [(name, _in_each_class(class_shares[:, codes == code])) for code, name in enumerate(names)]


def _in_each_class(class_shares: Array) -> list[float]:
    return class_shares.sum(axis=1).round(9).tolist()  # Rounded, so that all of a class is exactly 1.


def _histograms(numbers: Array, class_shares: Array, classes: list[Label], view: str) -> charts.Chart:
    # The outer bins take in the extremes, which would otherwise squeeze the rest into one bar.
    low, high = np.quantile(numbers, [0.005, 0.995], method="nearest")
    if low == high:
        low, high = numbers.min(), numbers.max()
    whole = bool((numbers == numbers.round()).all())
    # Bins of whole numbers must each span equally many, or the bars look like a comb.
    step = np.ceil((high - low + 1) / _BINS) if whole else (high - low) / _BINS
    bins = int((high - low) // step) + 1 if whole else _BINS
    at = ((numbers - low) / step).clip(0, bins - 1).astype(int)
    shares = np.array([np.bincount(at, own, bins) for own in class_shares])
    marks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole or high - low > 3).tick_values(low, high)
    ticks = [((x - low + whole / 2) / step, _number(x, view)) for x in marks if low <= x <= high]
    stride = 1 + sum(len(text) + 2 for _, text in ticks) // 36  # Long numbers and dates need room.
    return charts.ridges(shares, list(map(str, classes)), ticks[::stride])


def _number(value: float, view: str) -> str:
    return _MISSING if np.isnan(value) else number_text(value, view) if view else f"{value + 0.0:,.10g}"
