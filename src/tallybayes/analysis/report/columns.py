"""Which columns carry the evidence, and how their values differ between classes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...data.labels import Label, Labelled
from ...features import Categorical, Image, Pair, Text
from ...features.base import Field, number_text
from ...kernels import Array
from ...schema import Schema
from ..explain import Explanation
from . import charts

_COLUMNS = 6
_CLASSES = 5
_VALUES = 7
_BINS = 24


@dataclass(frozen=True)
class Distribution:
    """One column in each of a few classes: a chart of numbers, or else the shares of the commonest values."""

    column: str
    classes: list[Label]
    chart: charts.Chart | None
    shares: list[tuple[str, list[float]]]


def strengths(explanations: Sequence[Explanation], weights: Iterable[float]) -> dict[str, float]:
    """How far each column moves an answer's log-odds on average, either way. The strongest come first."""
    moved: dict[str, float] = defaultdict(float)
    total = 0.0
    for explanation, weight in zip(explanations, weights, strict=True):
        net: dict[str, float] = defaultdict(float)
        for term in explanation.contributions:
            if term.column is not None:
                net[term.column] += term.weight
        for column, evidence in net.items():
            moved[column] += weight * abs(evidence)
        total += weight
    return {name: moved[name] / total for name in sorted(moved, key=lambda name: -moved[name]) if moved[name]}


def distributions(schema: Schema, rows: Labelled, columns: Iterable[str]) -> list[Distribution]:
    """For the first few of these columns that hold numbers, dates or categories, in the largest classes."""
    sizes = np.bincount(rows.codes, rows.weights)
    codes = np.sort(np.argsort(-sizes, kind="stable")[: min(_CLASSES, np.count_nonzero(sizes))])
    rows = rows[np.flatnonzero(np.isin(rows.codes, codes))]
    # What each row adds to its class's distribution.
    parts = (rows.codes == codes[:, None]) * rows.weights / sizes[codes, None]
    classes = [rows.labels[code] for code in codes]
    return [
        _distribution(rows, column, field, classes, parts)
        for column, field in islice(_plottable(schema, columns), _COLUMNS)
    ]


def _plottable(schema: Schema, columns: Iterable[str]) -> Iterator[tuple[str, Field]]:
    fields = [
        field
        for field in schema.fields
        if not isinstance(field.kind, Text | Image | Pair) and field.view in ("", "time")
    ]
    return (
        (name, field) for name in columns for field in fields if name in field.columns or not field.columns
    )


def _distribution(
    rows: Labelled, column: str, field: Field, classes: list[Label], parts: Array
) -> Distribution:
    if isinstance(field.kind, Categorical):
        values = _categories(rows.batch.strings(column).tolist(), bool(field.kind.exact))
        order = [value for value, _ in Counter(values).most_common()]
        return Distribution(column, classes, None, _shares(values, order, parts))
    numbers = rows.batch.numbers(column, field.view)
    missing, distinct = np.isnan(numbers), np.unique(numbers)
    if len(distinct) <= _VALUES:
        order = ["(missing)" if np.isnan(x) else _number(x, field.view) for x in distinct]
        values = [order[at] for at in np.searchsorted(distinct, numbers)]
        return Distribution(column, classes, None, _shares(values, list(dict.fromkeys(order)), parts))
    chart = _histograms(numbers[~missing], parts[:, ~missing], classes, field.view)
    gaps = [("(missing)", parts[:, missing].sum(axis=1).tolist())] if missing.any() else []
    return Distribution(column, classes, chart, gaps)


def _categories(cells: list[str | None], exact: bool) -> list[str]:
    """Values that the model counts as one get one spelling."""
    spellings: dict[str, str] = {}
    values = [(cell if exact else cell and cell.strip()) or "(missing)" for cell in cells]
    return [spellings.setdefault(value if exact else value.casefold(), value) for value in values]


def _shares(values: list[str], order: list[str], parts: Array) -> list[tuple[str, list[float]]]:
    names = (
        order if len(order) <= _VALUES else [*order[: _VALUES - 1], f"({len(order) - _VALUES + 1:,} others)"]
    )
    index = {value: min(at, _VALUES - 1) for at, value in enumerate(order)}
    shares = np.array([np.bincount([index[value] for value in values], part) for part in parts])
    return list(zip(names, shares.T.clip(max=1).round(9).tolist(), strict=True))


def _histograms(numbers: Array, parts: Array, classes: list[Label], view: str) -> charts.Chart:
    # The outer bins take in the extremes, which would otherwise squeeze the rest into one bar.
    low, high = np.quantile(numbers, [0.005, 0.995], method="nearest")
    if low == high:
        low, high = numbers.min(), numbers.max()
    whole = bool((numbers == numbers.round()).all())
    # Bins of whole numbers must each span equally many, or the bars look like a comb.
    step = np.ceil((high - low + 1) / _BINS) if whole else (high - low) / _BINS
    bins = int((high - low) // step) + 1 if whole else _BINS
    at = ((numbers - low) / step).clip(0, bins - 1).astype(int)
    shares = np.array([np.bincount(at, part, bins) for part in parts])
    marks = MaxNLocator(3 if view else 5, steps=[1, 2, 5, 10], integer=whole or high - low > 3).tick_values(
        low, high
    )
    ticks = [((x - low + whole / 2) / step, _number(x, view)) for x in marks if low <= x <= high]
    return charts.ridges(shares, list(map(str, classes)), ticks)


def _number(value: float, view: str) -> str:
    return number_text(value, view) if view else f"{value + 0.0:,.10g}"
