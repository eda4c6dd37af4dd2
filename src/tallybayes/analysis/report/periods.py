"""How the model does from one period to the next, where the rows have a date."""

from __future__ import annotations

import numpy as np

from ...data.labels import Labelled
from ...engine.ranking import OperatingPoint
from ...kernels import Array
from ..views.plain import TextTable, amount, percent

_MOST_KEPT = 200_000  # Of more rows, an even share stands for all.
_MOST_PERIODS = 15
_UNITS = "D", "M", "3M", "Y", "10Y", "100Y"
_GOLDEN_RATIO = 0.6180339887  # Its multiples spread evenly, and fall in with no rhythm of the rows.


class Timeline:
    """Each row's day and outcome."""

    def __init__(self, column: str) -> None:
        self.column = column
        # Of each kept row: a draw from 0 to 1, its day, its weight, and the three arrays given to `add`.
        self._kept = np.empty((6, 0))
        self._share = 1.0  # The rows whose draw is below this are kept.

    def add(self, rows: Labelled, start: int, right: Array, is_rarer: Array, risk: Array) -> None:
        """`start` is the position of the first row. `risk` is the probability of the rarer class."""
        draw = np.arange(start, start + rows.rows) * _GOLDEN_RATIO % 1
        days = rows.batch.numbers(self.column, "time")
        weights = np.ones(rows.rows) if rows.weights is None else rows.weights
        new = np.array([draw, days, weights, right, is_rarer, risk])
        self._kept = np.hstack([self._kept, new[:, (draw < self._share) & ~np.isnan(days)]])
        while self._kept.shape[1] > _MOST_KEPT:
            self._share /= 2
            self._kept = self._kept[:, self._kept[0] < self._share]

    def table(self, cut: OperatingPoint | None) -> TextTable | None:
        """With a `cut`, also what flagging there gives. None if the rows are all of one day."""
        _, days, weights, right, is_rarer, risk = self._kept
        dates = np.floor(days).astype(np.int64).astype("M8[D]")
        for unit in _UNITS:
            starts, period = np.unique(dates.astype(f"M8[{unit}]"), return_inverse=True)
            if len(starts) <= _MOST_PERIODS:
                break
        if len(starts) < 2:
            return None

        def shares(part: Array, among: Array | int = 1) -> list[str]:
            parts, wholes = np.bincount(period, weights * among * part), np.bincount(period, weights * among)
            return [percent(a / b) if b else "" for a, b in zip(parts.tolist(), wholes.tolist(), strict=True)]

        columns = {
            "From": list(map(str, starts)),
            "Rows": [amount(rows / self._share) for rows in np.bincount(period, weights).tolist()],
            "Accuracy": shares(right),
        }
        if cut:
            flagged = risk >= cut.threshold * (1 - 1e-9)
            columns |= {"Rate": shares(is_rarer), "Flagged": shares(flagged)}
            columns |= {"Precision": shares(is_rarer, flagged), "Recall": shares(flagged, is_rarer)}
        return TextTable(list(columns), list(zip(*columns.values(), strict=True)), words=1)
