"""Each class's weight, mean and scatter in a block of columns: the tally of Gaussian and Poisson."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..data.batch import Batch, is_sparse, stored
from ..kernels import Array, _arrays
from .base import Arrays, Feature, NotCounted, Step, merged_totals, placed
from .evidence import Contribution, Reasons, TopFeature, most_telling
from .held_out import Classes
from .kind import Field, number_text

# The planes of a moments array, each classes x columns. Scatter is the sum of squared deviations;
# doubt is how much of it rounding may have made up or lost in subtractions.
WEIGHT, MEAN, SCATTER, DOUBT = range(4)
_PRECISION = 1e-15


def combined(ours: Array, theirs: Array, classes: Array, scale: float) -> Array:
    """Add or subtract moments from the gap between means: sums of squares would cancel badly."""
    weight = merged_totals(ours[WEIGHT], theirs[WEIGHT], classes, scale)
    kept = classes >= 0
    other = np.stack([placed(plane[kept], classes[kept], len(weight)) for plane in theirs])
    share = np.divide(scale * other[WEIGHT], weight, out=np.zeros_like(weight), where=weight > 0)
    gap = other[MEAN] - ours[MEAN]
    between = gap * gap * ours[WEIGHT] * share
    scatter = ours[SCATTER] + scale * other[SCATTER] + between
    doubt = ours[DOUBT] + abs(scale) * other[DOUBT]
    if scale < 0:
        doubt = doubt + _PRECISION * (ours[SCATTER] + other[SCATTER] - between) * (other[WEIGHT] > 0)
        slack = 1e6 * doubt + _PRECISION * 1e3 * np.abs(ours[MEAN] * gap * ours[WEIGHT] * share)
        if (scatter < -slack - 1e-24 * ours[MEAN] ** 2 * ours[WEIGHT]).any():
            raise NotCounted("these values")
        scatter[scatter <= doubt] = 0
    return np.stack([weight, ours[MEAN] + gap * share, scatter, doubt]) * (weight > 0)


def pooled(moments: Array) -> tuple[Array, Array]:
    """Each column's mean and variance over all classes. The variance of a constant is exactly 0."""
    weight, mean, scatter, doubt = moments
    total = np.maximum(weight.sum(axis=0), 1e-300)
    surest = np.where(weight > 0, doubt, np.inf).argmin(axis=0)
    anchor = np.take_along_axis(mean, surest[None], axis=0)[0]
    gaps = (mean - anchor) * (weight > 0)
    shift = (weight * gaps).sum(axis=0) / total
    variance = (scatter + weight * (gaps - shift) ** 2).sum(axis=0) / total
    # After a subtraction, a mean is off by a rounding of the values taken away.
    residue = (1e-12 * doubt / np.maximum(weight, 1e-300) + (1e-15 * mean) ** 2) * (doubt > 0)
    varies = (scatter + (gaps**2 > residue)).any(axis=0) & (variance > 1e-290)
    return anchor + shift * varies, variance * varies


def dense_rows(block: Any) -> Array:
    return np.asarray(block.toarray() if is_sparse(block) else block, np.float64)


def has_values(block: Any, used: Array) -> Array:
    """Per row, whether a column that matters has a number."""
    if is_sparse(block):
        missing = np.r_[0, np.cumsum(np.isnan(block.data) & used[block.indices])]
        return np.diff(missing[block.indptr]) < np.count_nonzero(used)
    found: Array = ~np.isnan(block[:, used.argmax()]) & used.any()
    found[~found] = (~np.isnan(block[~found]) & used).any(axis=1)
    return found


def add_sparse(block: Any, values: Array, slope: Array, out: Array) -> None:
    """Add a CSR matrix, with these values in its cells, times `slope` (columns x classes)."""
    starts, columns, _ = stored(block)
    _arrays.add_sparse_linear(starts, columns, values.astype(np.float64), slope, out)


class MomentsFeature(Feature):
    used: Array  # Per column, whether it gives evidence. Set by `prepare`.

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        self.moments = np.zeros((4, n_classes, field.width))

    def _block(self, batch: Batch) -> Any:
        return batch.block(self.field.columns, self.field.view)

    def _finite(self, batch: Batch) -> Any:
        block = self._block(batch)
        batch.refuse_infinite(block, self.field.columns)
        return block

    @abstractmethod
    def _terms(self, x: Array) -> Array:
        """One row's weighted score in each class and column."""

    @abstractmethod
    def _beyond(self, threshold: Array) -> Array:
        """Per class and column, the probability of a value above the threshold."""

    @property
    def size(self) -> int:
        return self.field.width

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        block = self._block(batch)
        if not is_sparse(block):
            try:
                _arrays.add_moments(block, codes, weights, self.moments)
                if max(np.abs(self.moments[MEAN]).max(), self.moments[SCATTER].max()) < 1e130:
                    return
            except FloatingPointError:
                self._finite(batch)
                raise batch.error(
                    0, self.field.column(), "the weighted values are too large. Scale them down."
                ) from None
            self._finite(batch)
            return
        cells, zeros = np.zeros((2, *self.moments.shape))
        _arrays.add_stored_moments(*stored(self._finite(batch)), codes, weights, cells)
        rows = np.bincount(codes, weights, self.n_classes)[:, None]
        zeros[WEIGHT] = np.where(rows - cells[3] > 1e-12 * rows, rows - cells[3], 0)
        cells[DOUBT], same = 0, np.arange(self.n_classes)
        self.moments = combined(self.moments, combined(cells, zeros, same, 1), same, 1)

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        return [(setattr, (self, "moments", combined(self.moments, other.moments, classes, scale)))]

    def verify(self, rows: Array) -> None:
        if (self.moments[WEIGHT] > rows[:, None] * (1 + 1e-6)).any():
            raise NotCounted("so many missing values")

    def export(self) -> dict[str, Array]:
        return dict(zip(("weight", "mean", "scatter", "doubt"), self.moments.reshape(4, -1), strict=True))

    def restore(self, arrays: Arrays) -> None:
        for name, plane in self.export().items():
            plane[:] = arrays.take(name, np.float64, len(plane))
        if (self.moments[[WEIGHT, SCATTER, DOUBT]] < 0).any() or (np.abs(self.moments[MEAN]) > 1e141).any():
            raise ValueError("a class's moments are out of range")

    def gaps(self, batch: Batch, label: int, against: int) -> tuple[Array, Array]:
        """One row's values, and each one's score for `label` less that for `against`."""
        (x,) = dense_rows(self._finite(batch))
        terms = self._terms(x)
        return x, np.where(np.isnan(x), 0, terms[label] - terms[against])

    def explain(self, batch: Batch, label: int, against: int, reasons: Reasons) -> None:
        x, gaps = self.gaps(batch, label, against)
        shown = x != 0 if is_sparse(batch.matrix) else np.ones(len(x), bool)
        for at in np.flatnonzero(shown).tolist():
            missing = np.isnan(x[at])
            name = self.field.title(at) + (
                " is missing" if missing else f" = {number_text(x[at], self.field.view)}"
            )
            if missing or not self.used[at]:
                reasons.ignored.append(name)
            else:
                reasons.contributions.append(Contribution(self.field.column(at), name, float(gaps[at])))
        if not shown.all():
            reasons.contributions.append(Contribution(None, "columns at 0", float(gaps[~shown].sum())))

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        """Each column is cut between the class's mean and the others'; the counts are the model's."""
        weight, mean = self.moments[WEIGHT], self.moments[MEAN]
        size, others = weight[label], np.maximum(weight.sum(axis=0) - weight[label], 1e-300)
        mean_of_others = np.delete(weight * mean, label, axis=0).sum(axis=0) / others
        threshold, above = (mean[label] + mean_of_others) / 2, mean[label] > mean_of_others
        beyond = self._beyond(threshold)
        expected = weight * np.where(above, beyond, 1 - beyond) * self.used
        own, rest = expected[label], np.delete(expected, label, axis=0).sum(axis=0)
        for at, strength in most_telling(own, rest, size, others, classes, n):
            side = "above" if above[at] else "below"
            name = f"{self.field.title(at)} {side} {number_text(threshold[at], self.field.view)}"
            numbers = own[at], own[at] / size[at], rest[at] / others[at], strength
            yield TopFeature(self.field.column(at), name, *map(float, numbers))
