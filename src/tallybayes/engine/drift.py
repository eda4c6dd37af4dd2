"""The notice that the rows asked about are unlike the training rows.

Each feature counts its odd cells: unseen values, numbers out of range, gaps. A column is named when far
more of its cells are odd than training gives reason to expect, and chance cannot account for it.
"""

from __future__ import annotations

import numpy as np

from ..data.batch import Batch
from ..errors import notify, quote
from ..features.oddities import Oddities
from ..kernels import Array
from .predictor import Predictor

# Smaller batches are not looked at: they could prove little, and must stay cheap.
FEWEST_ROWS = 16
# This many rows of a batch give a share to within a few points, at a cost that does not grow with it.
_ROWS_LOOKED_AT = 256
_LONG_ROWS_LOOKED_AT = 64  # At least, where that many would be more than one thread's piece of work.
# At least this share of the cells that should be ordinary must be odd. Mild drift is no fault.
_LEAST_EXCESS = 0.35
# Chernoff's bound puts the chance of a false alarm under e^-20 for each column, however wide the table.
_LEAST_SURPRISE = 20
_MOST_NAMED = 6


class Drift:
    """Add each batch of one job, then call `notice`. A sorted file is thus judged as a whole."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._rows = self._rows_looked_at = 0
        self._sums: dict[tuple[int, str], Oddities] = {}

    def add(self, batch: Batch) -> None:
        # A pruned model has dropped its rare values, and with them its sense of how many are usual.
        if batch.rows < FEWEST_ROWS or self._predictor.state.pruned:
            return
        looked_at = _rows_to_look_at(batch)
        self._rows, self._rows_looked_at = self._rows + batch.rows, self._rows_looked_at + looked_at.rows
        stands_for = batch.rows / looked_at.rows
        weightless = self._predictor.state.weightless
        for at, feature in enumerate(self._predictor.features):
            if feature.field.columns and weightless.issuperset(feature.field.columns):
                continue
            for odd in feature.oddities(looked_at):
                found, among = odd.found * stands_for, odd.among * stands_for
                if before := self._sums.get((at, odd.what)):
                    found, among = found + before.found, among + before.among
                self._sums[at, odd.what] = Oddities(odd.columns, odd.what, found, among, odd.usual)

    def notice(self) -> None:
        if remark := self.remark():
            notify(remark)

    def remark(self) -> str | None:
        remarks: dict[str, tuple[float, str]] = {}
        for odd in self._sums.values():
            # Nearly every column fails this, which is far cheaper than judging it.
            if (is_suspect := odd.found > _LEAST_EXCESS * odd.among) is False or not np.any(is_suspect):
                continue
            share, alarming = self._judged(odd)
            for at in np.flatnonzero(alarming).tolist():
                remark = float(share[at]), odd.what
                remarks[odd.columns[at]] = max(remark, remarks.get(odd.columns[at], remark))
        if not remarks:
            return None
        worst = sorted(remarks.items(), key=lambda entry: -entry[1][0])[:_MOST_NAMED]
        named = "; ".join(f"in {quote(column)}, {share:.0%} {what}" for column, (share, what) in worst)
        more = f"; and so on in {len(remarks) - len(worst):,} more columns" * (len(remarks) > len(worst))
        return (
            f"These rows are unlike the training rows, so their answers may be wrong: {named}{more}. "
            "Check the units, codes and language, or train on rows like these."
        )

    def _judged(self, odd: Oddities) -> tuple[Array, Array]:
        """For each column, the share of odd cells and whether it is alarming."""
        found, among, usual = (
            np.broadcast_to(x, len(odd.columns)) for x in (odd.found, odd.among, odd.usual)
        )
        # The usual share was itself measured on the training rows, so it is raised by two standard errors.
        margin = max(self._predictor.tally.size_in_rows, 1) ** -0.5
        usual, share = (usual + margin).clip(0.01, 1 - 1e-9), found / np.maximum(among, 1e-9)
        q = share.clip(1e-9, 1 - 1e-9)
        divergence = q * np.log(q / usual) + (1 - q) * np.log((1 - q) / (1 - usual))
        surprise = divergence * among * self._rows_looked_at / self._rows
        return share, (share - usual >= _LEAST_EXCESS * (1 - usual)) & (surprise > _LEAST_SURPRISE)


def _rows_to_look_at(batch: Batch) -> Batch:
    piece_rows = next(batch.cuts()).stop
    count = min(max(piece_rows, _LONG_ROWS_LOOKED_AT), _ROWS_LOOKED_AT)
    # A batch of one piece shares its converted columns with scoring, so it is cheaper whole than in part.
    if batch.rows <= max(count, min(piece_rows, 5 * _ROWS_LOOKED_AT)):
        return batch
    # Steps of the golden ratio spread evenly, and fall in with no period that the rows may have.
    places = (np.arange(count) * 0.6180339887 % 1 * batch.rows).astype(int)
    return batch[np.unique(places)]


def notice_drift(predictor: Predictor, batch: Batch) -> None:
    """For a job of one batch."""
    if batch.rows >= FEWEST_ROWS:
        drift = Drift(predictor)
        drift.add(batch)
        drift.notice()
