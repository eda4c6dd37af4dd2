"""A list of numbers that mean something only together, such as a text's or a photograph's embedding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .. import limits
from ..data.batch import Batch
from ..errors import InputError, quote
from ..kernels import Array
from .base import Arrays, Feature, FieldSettings, Step, floored_log, under
from .evidence import Reasons, TopFeature
from .gaussian import GaussianFeature, GaussianScorer
from .held_out import Classes, HeldOut, Parts
from .kind import ColumnFacts, Field, Kind
from .oddities import Oddities
from .operations import Linear, Numbers, Operations
from .shared.joint_gaussian import JointGaussianFeature, JointGaussianScorer, Ridges, squared_distances
from .shared.moments import SCATTER
from .shared.wild_rows import SkipsWildRows, Spread

# Each part's ridge is worth this many rows for each coordinate. Tuning blends them, which saves a search.
_RIDGE_ROWS = np.array([0.1, 1.0, 10.0])
_INITIAL_WEIGHT = 0.1  # Typical of fitted ones.
_ODD_SQUARE = 4  # A vector is odd at twice the usual distance.
_VECTORS_LOOKED_AT = 128  # For their directions, each of which costs the width squared.


@dataclass(frozen=True, kw_only=True, repr=False)
class Vector(Kind):
    """Equally long lists of numbers, such as embeddings: a column of lists, or a whole 2-D array.

    A column of lists is given this kind by itself. With `tune=False` it is the textbook's Gaussian naive
    Bayes, in which each coordinate has its own mean and variance in each class. The tuned model blends that
    with a Gaussian that has one covariance for all classes. A missing vector gives no evidence.

    >>> import tallybayes as tb
    >>> vectors = [[0.9, 0.1], [0.8, 0.3], [0.1, 0.9], [0.2, 0.7]]
    >>> model = tb.NaiveBayes(tb.Vector()).fit(vectors, ["cat", "cat", "dog", "dog"])
    >>> model.predict([[0.7, 0.2]]).tolist()
    ['cat']
    """

    scoring_options: ClassVar = ()
    cells: ClassVar = "list"
    free_form: ClassVar = True
    has_coordinates: ClassVar = True
    takes_matrix: ClassVar = True
    tuning_rows: ClassVar = 5000  # Four weights need no more.

    @classmethod
    def claim(cls, column: ColumnFacts) -> int:
        return 1 if column.cell_dimensions == 1 else 0

    def fields(self, column: str, batch: Batch) -> list[Field]:
        width = batch.vectors(column).shape[1]
        if not width:
            raise InputError(f"Column {quote(column)} has no vector to learn from. Fill it, or leave it out.")
        return [Field(self, (column,), width, shape=(width,))]

    def coordinates(self, field: Field, batch: Batch) -> Array:
        return _vectors(field, batch)

    def is_sound(self, field: Field, matrix_width: int) -> bool:
        in_column = len(field.columns) == 1 and field.shape == (field.width,) and not matrix_width
        is_matrix = not field.columns and field.width == matrix_width
        return (in_column or is_matrix) and field.width <= limits.VECTOR_WIDTH

    def fewest_saved(self, field: Field, n_classes: int) -> int:
        return field.width * n_classes

    def describe(self, field: Field) -> str:
        return f"vectors of {field.width} numbers"

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        if field.width > limits.VECTOR_WIDTH:
            raise InputError(
                f"The vectors have {field.width:,} numbers, and the limit is {limits.VECTOR_WIDTH:,}. "
                "Shorten them, as with scikit-learn's PCA."
            )
        return (TunedVectorFeature if tuned else TextbookVectorFeature)(field, tuned, n_classes)


def _vectors(field: Field, batch: Batch) -> Array:
    return batch.vectors(field.columns[0] if field.columns else None, field.width)


def _numbers(field: Field) -> Numbers:
    return Numbers(field.columns, field.width, is_vector=True)


def _title(field: Field) -> str:
    return field.columns[0] if field.columns else "vector"


class VectorFeature(JointGaussianFeature):
    def rows(self, batch: Batch) -> Array:
        return _vectors(self.field, batch)

    def _freedom(self, unit: float) -> float:
        """The weight of the rows that the scatter has seen, beyond the one that places each mean."""
        return float((self.sums.weights - unit).clip(0).sum())

    def overall_variance(self, gaps: Array) -> float:
        """The learned rows' mean squared distance from their centre."""
        between = np.einsum("k,kj,kj->", self.sums.weights, gaps, gaps)
        return float((self.sums.scatter.trace + between) / max(self.sums.weights.sum(), 1e-300))

    def ridges(self, gaps: Array, unit: float) -> Ridges | None:
        weights, within, freedom = self.sums.weights, self.sums.scatter.trace, self._freedom(unit)
        overall = self.overall_variance(gaps)
        # What a subtraction leaves of equal vectors is rounding, in proportion to their length.
        if not overall > 1e-24 * self.sums.magnitude / max(weights.sum(), 1e-300) + 1e-280:
            return None
        # One row's worth of the overall variance gives a spread to classes that have just one row each.
        variance = (within + unit * overall) / (freedom + unit) / self.field.width
        rows = _RIDGE_ROWS * self.field.width * unit
        return Ridges(rows * variance, freedom + rows)

    def mean_noise(self, ridges: Ridges, traces: Array, sizes: Array, unit: float) -> Array:
        # The mean of n rows is off by 1 / n of a new row's expected squared distance from the true mean.
        # That distance follows from the mean leverage h as in generalised cross-validation, h / (1 - h),
        # and cannot pass what it would be under the ridge alone.
        most, freedom = 1 / (_RIDGE_ROWS * unit), self._freedom(unit)
        leverage = (traces * unit / freedom).clip(0, 1 - 1e-9) if freedom else 1 - 1e-9
        expected = np.minimum(leverage / (1 - leverage) / unit, most)
        return np.multiply.outer(expected, (sizes > 0) * unit / np.maximum(sizes, unit))

    def initial_weights(self) -> Array:
        return np.full(len(_RIDGE_ROWS), _INITIAL_WEIGHT)

    def linear(self, centre: Array, slopes: Array, constants: Array) -> Operations:
        yield Linear(_numbers(self.field), np.ones(self.field.width, bool), centre, slopes, constants[None])

    def prepared(self, settings: FieldSettings, classes: Classes) -> VectorScorer:
        return VectorScorer(self, settings, classes)


class VectorScorer(JointGaussianScorer[VectorFeature]):
    def __init__(self, feature: VectorFeature, settings: FieldSettings, classes: Classes) -> None:
        super().__init__(feature, settings)
        if self.has_weight and (raised := classes.prior_weights) is not classes.weights:
            # A mean of one or two rows is so far off that, with a raised prior, a new class would take rows
            # from all the others. So a class of n rows gives back 1 / n of what its prior gained.
            gained = floored_log(raised) - floored_log(classes.weights)
            given_back = gained / np.maximum(classes.weights / self.unit, 1)
            self.allowance, self.constants = self.allowance - given_back, self.constants - given_back

    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        self._explain_whole(_title(self.field), _title(self.field), batch, contrast, reasons)


class TextbookVectorFeature(GaussianFeature):
    def block(self, batch: Batch) -> Array:
        return _vectors(self.field, batch)

    def finite(self, batch: Batch) -> Array:
        return self.block(batch)

    def prepared(self, settings: FieldSettings, classes: Classes) -> TextbookVectorScorer:
        return TextbookVectorScorer(self, settings, classes)


class TextbookVectorScorer(GaussianScorer):
    def _numbers(self) -> Numbers:
        return _numbers(self.field)

    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        self._explain_whole(_title(self.field), _title(self.field), batch, contrast, reasons)

    def oddities(self, batch: Batch) -> Iterator[Oddities]:
        return iter(())

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        return iter(())


class GivenVectorFeature(VectorFeature):
    """The joint Gaussian, and as a last part the textbook's, which reads the coordinates apart.

    An encoder's coordinates are all of a kind, but a user's may be in different units, where the ridge drowns
    the small ones. Or the classes may differ in spread, which one covariance cannot tell.
    """

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        self.apart = TextbookVectorFeature(field, tuned, n_classes)

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        super().count(batch, codes, weights)
        self.apart.count(batch, codes, weights)

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        return super().stage(other, classes, scale) + self.apart.stage(other.apart, classes, scale)

    def stage_removal(self, other: Self, classes: Array, rows: Array) -> list[Step]:
        steps = super().stage_removal(other, classes, rows)
        self.apart.stage_removal(other.apart, classes, rows)  # For its check of each coordinate's digits.
        return steps

    def export(self) -> dict[str, Array]:
        return super().export() | under("apart", self.apart.export())

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self.apart.restore(arrays.under("apart"))

    def initial_weights(self) -> Array:
        return np.append(super().initial_weights(), 0)

    def leave_out(self, held: HeldOut) -> Parts:
        parts = super().leave_out(held)
        parts.scores[-1] = self.apart.leave_out_summed(held)
        return parts

    def prepared(self, settings: FieldSettings, classes: Classes) -> GivenVectorScorer:
        return GivenVectorScorer(self, settings, classes)


class GivenVectorScorer(VectorScorer):
    def __init__(self, feature: GivenVectorFeature, settings: FieldSettings, classes: Classes) -> None:
        super().__init__(feature, replace(settings, weights=settings.weights[:-1]), classes)
        weights = np.full(self.field.width, settings.weights[-1])
        self.apart = feature.apart.prepared(FieldSettings(weights), classes) if weights[0] else None

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        super().score(batch, out, informed)
        if self.apart:
            self.apart.score(batch, out, informed)

    def operations(self) -> Operations:
        return [*super().operations(), *(self.apart.operations() if self.apart else ())]

    def oddities(self, batch: Batch) -> Iterator[Oddities]:
        """Vectors on another scale lie far from the learned ones. Another network's may be just as long, but
        point where the learned ones hardly vary."""
        ridges = self.feature.ridges(self.gaps, self.unit) if self.has_weight or self.apart else None
        if ridges is None:
            return
        offsets = self.feature.rows(batch) - self.centre
        squares = np.einsum("rj,rj->r", offsets, offsets) / self.feature.overall_variance(self.gaps)
        yield self._far(squares, "of its vectors lie far from the learned ones")
        # The few rows that wait beside the settled ones would not repay a new eigendecomposition.
        if settled := self.feature.sums.scatter.at_hand().settled:
            near = offsets[squares <= _ODD_SQUARE]
            near = near[:: len(near) // _VECTORS_LOOKED_AT + 1]
            eigen = settled.eigen.spanning(np.concatenate([near, self.gaps]))
            squares = self._to_nearest_class(near, ridges, *eigen)
            yield self._far(squares, "of its vectors point in unfamiliar directions")

    def _to_nearest_class(self, offsets: Array, ridges: Ridges, values: Array, axes: Array) -> Array:
        """Squared distances under the least ridge, as multiples of the usual one for a new row."""
        inverses = 1 / (values + ridges.ridges[:, None])
        nearest = next(squared_distances(offsets @ axes, self.gaps @ axes, inverses[:1])).min(axis=1)
        to_true_mean = self.feature.mean_noise(ridges, inverses @ values, np.array([self.unit]), self.unit)[
            0, 0
        ]
        # The mean of a class of n rows is off by 1 / n of that.
        usual = to_true_mean * (1 + self.unit / np.median(self.feature.sums.weights.clip(self.unit)))
        return nearest / max(usual, 1e-300)

    def _far(self, squares: Array, problem: str) -> Oddities:
        """`squares` are distances squared, as multiples of their mean among the learned rows."""
        far, present = np.count_nonzero(squares > _ODD_SQUARE), np.count_nonzero(~np.isnan(squares))
        # By Markov's inequality, at most this share of rows like the learned ones are so far.
        return Oddities([_title(self.field)], problem, int(far), int(present), 1 / _ODD_SQUARE)


class TunedVectorFeature(SkipsWildRows, GivenVectorFeature):
    def _numbers(self, batch: Batch) -> Array:
        return self.rows(batch)

    def _spread(self) -> Spread:
        return Spread.of_classes(self.apart.moments)

    def _least_scatter(self, spread: Spread) -> float:
        # A coordinate that is nearly always 0 is judged as a typical one is.
        return float(np.median(spread.moments[SCATTER]))
