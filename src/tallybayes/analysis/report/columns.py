"""Which columns carry the evidence, and how their values differ between classes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...data.batch import is_sparse
from ...data.labels import Label, Labelled
from ...engine.schema import Schema
from ...features import Categorical, Image, Pair, Text
from ...features.kind import Field, number_text
from ...kernels import Array
from ..explain import Explanation
from . import charts

_COLUMNS = 6
_CLASSES = 5
_VALUES = 7
_LEAST_SHOWN = 0.15  # The commonest few ticket numbers cover too few rows to say anything.
_BINS = 24
_MISSING = "(missing)"


@dataclass(frozen=True)
class Distribution:
    """One column in each of a few classes: a chart of its numbers, and the shares of its commonest values."""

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
    found = (_distribution(rows, *plottable, classes, parts) for plottable in _plottable(schema, columns))
    return list(islice(filter(None, found), _COLUMNS))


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
) -> Distribution | None:
    if isinstance(field.kind, Categorical):
        values = _categories(rows.batch.strings(column).tolist(), bool(field.kind.exact))
        sizes: dict[str, float] = defaultdict(float)
        for value, part in zip(values, parts.sum(axis=0).tolist(), strict=True):
            sizes[value] += part
        order = sorted(sizes, key=lambda value: -sizes[value])
        if sum(sizes[value] for value in order[:_VALUES]) < _LEAST_SHOWN * len(classes):
            return None
        return Distribution(column, classes, None, _shares(values, order, parts))
    if is_sparse(matrix := rows.batch.matrix):  # A slice, unlike `numbers`, costs nothing for the width.
        numbers = matrix[:, int(column) : int(column) + 1].toarray()[:, 0].astype(np.float64)
    else:
        numbers = rows.batch.numbers(column, field.view)
    distinct, at = np.unique(numbers, return_inverse=True)
    if len(distinct) <= _VALUES:
        order = [_number(x, field.view) for x in distinct]
        shares = _shares([order[code] for code in at], list(dict.fromkeys(order)), parts)
        return Distribution(column, classes, None, shares)
    # A value that most rows have, such as 0, would flatten every other bar. It is listed, as gaps are.
    apart = np.isnan(distinct) | (np.bincount(at, parts.mean(axis=0)) > 0.5)
    shares = [
        (_number(distinct[code], field.view), _in_each_class(parts[:, at == code]))
        for code in np.flatnonzero(apart)
    ]
    chart = _histograms(numbers[~apart[at]], parts[:, ~apart[at]], classes, field.view)
    return Distribution(column, classes, chart, shares)


def _categories(cells: list[str | None], exact: bool) -> list[str]:
    """Values that the model counts as one get one spelling."""
    spellings: dict[str, str] = {}
    values = [(cell if exact else cell and cell.strip()) or _MISSING for cell in cells]
    return [spellings.setdefault(value if exact else value.casefold(), value) for value in values]


def _shares(values: list[str], order: list[str], parts: Array) -> list[tuple[str, list[float]]]:
    names = (
        order if len(order) <= _VALUES else [*order[: _VALUES - 1], f"({len(order) - _VALUES + 1:,} others)"]
    )
    index = {value: min(at, _VALUES - 1) for at, value in enumerate(order)}
    codes = np.array([index[value] for value in values])
    return [(name, _in_each_class(parts[:, codes == code])) for code, name in enumerate(names)]


def _in_each_class(parts: Array) -> list[float]:
    return parts.sum(axis=1).round(9).tolist()  # Rounded, so that all of a class is exactly 1.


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
    marks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole or high - low > 3).tick_values(low, high)
    ticks = [((x - low + whole / 2) / step, _number(x, view)) for x in marks if low <= x <= high]
    stride = 1 + sum(len(text) + 2 for _, text in ticks) // 36  # Long numbers and dates need room.
    return charts.ridges(shares, list(map(str, classes)), ticks[::stride])


def _number(value: float, view: str) -> str:
    return _MISSING if np.isnan(value) else number_text(value, view) if view else f"{value + 0.0:,.10g}"
