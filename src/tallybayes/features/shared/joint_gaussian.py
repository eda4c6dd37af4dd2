"""A Gaussian with a mean for each class and one covariance for all: the feature of tables and vectors alike.

This is linear discriminant analysis with a ridge (Friedman, 1989). With the scatter S and M = S + ridge I,
a part scores a row x for class k as -scale / 2 * (x - mean_k)' M⁻¹ (x - mean_k). The square of x is the
same for all classes, so every part is linear in x, and all collapse into one matrix of slopes.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Self, TypeVar

import numpy as np

from ...data.batch import Batch
from ...errors import InputError, quote
from ...kernels import Array
from ..base import Arrays, Feature, FieldSettings, NotCounted, Step, merged_totals
from ..held_out import HeldOut, Parts, remainder
from ..kind import Field
from ..operations import Operations
from ..scorer import Scorer
from .scatter import ClassSums

# Left-out rows are scored this many numbers at a time, which keeps the temporary arrays in the cache.
_BLOCK = 1 << 17


class Ridges(NamedTuple):
    """For each part, what is added to the scatter's diagonal, and the factor that makes it a covariance."""

    ridges: Array
    scales: Array


class JointGaussianFeature(Feature):
    # Whether a subtraction takes out exactly the numbers that were counted, so that it can be checked.
    _is_exact = True

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        self.sums = ClassSums.empty(n_classes, field.width, field.tagged)

    @abstractmethod
    def rows(self, batch: Batch) -> Array:
        """The batch's numbers, rows x width. A row that is to be skipped is all NaN."""

    @abstractmethod
    def ridges(self, gaps: Array, unit: float) -> Ridges | None:
        """None if the rows do not vary. `gaps` are the classes' means less the mean of all."""

    def mean_noise(self, ridges: Ridges, traces: Array, sizes: Array, unit: float) -> Array:
        """How much of the squared distance to a class of each size is due to its mean's being estimated.

        The result has a first axis for the parts. `traces` are those of S M⁻¹.
        """
        return np.zeros((len(traces), *sizes.shape))

    def informed(self, batch: Batch, present: Array) -> Array:
        """Which rows give evidence, given those that are not skipped."""
        return present

    @abstractmethod
    def linear(self, centre: Array, slopes: Array, constants: Array) -> Operations:
        """For an export: (`rows` - centre) @ slopes + constants, for each row that is not skipped."""

    # The tally.

    @property
    def size(self) -> int:
        return self.field.width

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        rows = self.rows(batch)
        if not (present := ~np.isnan(rows[:, 0])).all():
            rows, codes, weights = (
                rows[present],
                codes[present],
                None if weights is None else weights[present],
            )
        if not len(rows):
            return
        try:
            with np.errstate(over="raise", invalid="raise"):
                self.sums = self.sums.with_rows(np.ascontiguousarray(rows), codes, weights)
                if self.sums.in_range:
                    return
        except FloatingPointError:
            pass
        raise batch.error(0, self.field.column(), "the weighted values are too large. Scale them down.")

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        if scale >= 0:
            return [(setattr, (self, "sums", self.sums.plus(other.sums, classes, scale)))]
        rest = self.sums.minus(other.sums, classes, -scale)
        if self._is_exact:
            rest.require_possible(self.sums)
        self._require_digits_left(rest)
        return [(setattr, (self, "sums", rest))]

    def _require_digits_left(self, rest: ClassSums) -> None:
        # Of sixteen digits, five must be left.
        if rest.weights.any() and 0 < rest.magnitude < 1e-11 * self.sums.scatter.trace:
            raise InputError(
                f"Column {quote(self.field.column())}: the values to subtract are so far from the rest that "
                "the variance left would have lost its digits. Nothing was changed. "
                "Train again without those rows."
            )

    def stage_removal(self, other: Self, classes: Array, rows: Array) -> list[Step]:
        left = merged_totals(self.sums.weights, other.sums.weights, classes, -1)
        if (left > rows * (1 + 1e-6)).any():
            raise NotCounted("so many missing values")
        return self.stage(other, classes, -1)

    def export(self) -> dict[str, Array]:
        return self.sums.export()

    def restore(self, arrays: Arrays) -> None:
        self.sums = ClassSums.restored(arrays, self.n_classes, self.field.width, self.field.tagged)

    # The settings.

    def leave_out(self, held: HeldOut) -> Parts:
        rows = self.rows(held.batch)
        present = ~np.isnan(rows[:, 0])
        scores = np.zeros((len(self.initial_weights()), len(rows), self.n_classes), np.float32)
        centre, gaps = self.sums.centred()
        if (ridges := self.ridges(gaps, held.unit)) is None:
            return Parts(scores, np.zeros(len(rows), bool))
        # Along the scatter's own axes, M is diagonal for every ridge.
        values, axes = self.sums.scatter.whole.eigen.spanning(gaps)
        means, inverses = gaps @ axes, 1 / (values + ridges.ridges[:, None])
        step = max(_BLOCK // max(self.field.width, self.n_classes), 64)
        # Taken class by class, a block's rows share their few classes' distances to the others.
        order = np.flatnonzero(present)[np.argsort(held.codes[present], kind="stable")]
        for at in np.array_split(order, len(order) // step + 1):
            codes, own = held.codes[at], (np.arange(len(at)), held.codes[at])
            sizes = np.tile(self.sums.weights, (len(at), 1))
            sizes[own] = remainder(sizes[own], held.copies[at])
            noise = self.mean_noise(ridges, inverses @ values, sizes, held.unit)
            classes, class_of = np.unique(codes, return_inverse=True)
            asked = np.concatenate([(rows[at] - centre) @ axes, means[classes]])
            for part, both in enumerate(squared_distances(asked, means, inverses)):
                distances, between = both[: len(at)], both[len(at) :][class_of]
                _leave_out(distances, between, codes, held.copies[at], sizes[own])
                distances -= noise[part]
                distances -= distances.min(axis=1, keepdims=True)  # So that float32 keeps the differences.
                scores[part, at] = (-ridges.scales[part] / 2 * distances).clip(-1e30)
        return Parts(scores, present, {"unit": held.unit})


Joined = TypeVar("Joined", bound=JointGaussianFeature, covariant=True)


class JointGaussianScorer(Scorer[Joined]):
    def __init__(self, feature: Joined, settings: FieldSettings) -> None:
        super().__init__(feature)
        sums, self.unit = feature.sums, max(settings.chosen.get("unit", 1), 1)
        self.centre, self.gaps = sums.centred()
        ridges = feature.ridges(self.gaps, self.unit) if settings.weights.any() else None
        self.has_weight = ridges is not None
        if ridges is not None:
            factors = settings.weights * ridges.scales
            self.slopes = sums.scatter.solve(self.gaps, ridges.ridges, factors)
            self.allowance = (
                factors @ feature.mean_noise(ridges, self.slopes.traces, sums.weights, self.unit) / 2
            )
            self.constants = self.allowance - self.slopes.squares / 2

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        if not self.has_weight:
            return
        rows = self.feature.rows(batch)
        scores, present = self.slopes.times(rows - self.centre), ~np.isnan(rows[:, 0])
        scores += self.constants
        scores[~present] = 0
        if not np.isfinite(scores).all():
            raise InputError(f"The model's sums for {quote(self.field.column())} overflow. Train it again.")
        out += scores
        informed |= self.feature.informed(batch, present)

    def operations(self) -> Operations:
        if self.has_weight:
            yield from self.feature.linear(
                self.centre, self.slopes.axes @ self.slopes.turned.T, self.constants
            )

    def _boundary(self, contrast: Array) -> tuple[Array, Array]:
        """A point and a slope: x's scores times `contrast` are (x - point) @ slope, but for the allowance."""
        slope = self.slopes.axes @ (contrast @ self.slopes.turned)
        midway = np.abs(contrast) @ self.gaps / max(np.abs(contrast).sum(), 1e-300)
        if np.count_nonzero(contrast) > 2:  # Only between two classes does the boundary pass midway.
            short = contrast @ self.slopes.squares / 2 - midway @ slope
            midway += short * slope / max(slope @ slope, 1e-300)
        return self.centre + midway, slope


def squared_distances(rows: Array, means: Array, inverses: Array) -> Iterator[Array]:
    """For each part, rows x classes. Its M⁻¹ is diagonal on the axes along which these are given."""
    from_centre = (rows * rows) @ inverses.T
    for part, inverse in enumerate(inverses):
        weighted = means * inverse
        distances = rows @ weighted.T
        distances *= -2
        distances += np.einsum("kj,kj->k", means, weighted)
        distances += from_centre[:, part, None]
        yield distances


def _leave_out(distances: Array, between: Array, codes: Array, copies: Array, left: Array) -> None:
    """Change each row's squared distances to what they would be were its copies not in the sums.

    `between` has the squared distances from each row's own class to every class, and `left` the weight of
    its class without it. Taking the row out moves that class's mean away from it, and takes one outer
    product from the scatter, which Sherman and Morrison's formula carries into the inverse.
    """
    own = np.arange(len(codes)), codes
    leverage = distances[own].clip(0)
    # By the law of cosines, the product of the row's offsets from each class's mean and from its own.
    cross = (distances + leverage[:, None] - between) / 2
    stretch = np.divide(left + copies, left, out=np.zeros(len(codes)), where=left > 0)
    # The ridge keeps this above 0, unless the row was never in the sums.
    room = np.maximum(1 - copies * stretch * leverage, 1e-6)
    distances += (copies * stretch / room)[:, None] * cross * cross
    # A class with no other row could not be the answer, so it is made as far as any.
    distances[own] = np.where(left > 0, stretch**2 * leverage / room, distances.max(axis=1))
