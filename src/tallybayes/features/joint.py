"""A table's numeric columns together, as one joint Gaussian. Only tuning adds it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from ..data.batch import Batch
from ..kernels import Array
from .base import Feature, FieldSettings
from .evidence import Reasons
from .held_out import Classes, HeldOut, Parts
from .kind import Field, Kind, number_text
from .operations import Constant, Linear, Numbers, Operations
from .shared.column_values import tallied
from .shared.joint_gaussian import JointGaussianFeature, JointGaussianScorer, Ridges

if TYPE_CHECKING:
    from ..data.sample import Sample

# With fewer rows, a covariance is too noisy to lower the log loss.
_FEWEST_ROWS = 50
# The scatter grows with the square of the columns: this many cost 66 kB in a file.
_MOST_COLUMNS = 128
# Classes times columns, since every class has a mean in each: 2 MB.
_MOST_MEANS = 1 << 18
# Values are clipped to leave out this share at each end, so that a wild one cannot tilt the covariance.
_TAIL = 0.001
_INITIAL_WEIGHT = 0.2  # Typical of fitted ones.


class Scale(NamedTuple):
    """How a column is standardised: clipped to `low` and `high`, less `mean`, over `spread`."""

    low: float
    high: float
    mean: float
    spread: float

    @staticmethod
    def of(field: Field, batch: Batch) -> Scale | None:
        """None if the column's values are all alike."""
        values, rows = tallied(field, batch)
        if not len(values):
            return None
        through = rows.cumsum()
        tail = int(_TAIL * through[-1] + 0.5)
        low, high = values[through.searchsorted([tail + 1, through[-1] - tail])].tolist()
        values, shares = np.minimum(np.maximum(values, low), high), rows / through[-1]
        mean = min(max(float(shares @ values), low), high)
        scale = Scale(low, high, mean, float(shares @ (values - mean) ** 2) ** 0.5)
        return scale if scale.is_sound else None

    @property
    def is_sound(self) -> bool:
        if not all(isinstance(number, float) and abs(number) < 1e141 for number in self):
            return False
        return self.low <= self.mean <= self.high and 0 < self.high - self.low < 1e4 * self.spread


@dataclass(frozen=True, kw_only=True, repr=False)
class Joint(Kind):
    scales: tuple[Scale, ...]  # One for each column.

    scoring_options: ClassVar = ()
    derived: ClassVar = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "scales", tuple(Scale(*scale) for scale in self.scales))
        self._demand("scales", all(scale.is_sound for scale in self.scales), "sound scales")

    def __repr__(self) -> str:
        return f"Joint(columns={len(self.scales)})"

    @classmethod
    def derive(cls, fields: Sequence[Field], sample: Sample, threads: int) -> list[Field]:
        rows = sample.rows
        columns = [
            field
            for field in fields
            if field.kind.tabular == "number" and not field.view and field.column() not in sample.identifiers
        ]
        most = min(_MOST_COLUMNS, _MOST_MEANS // len(rows.labels))
        if min(len(columns), most, len(rows.labels)) < 2 or rows.rows < _FEWEST_ROWS:
            return []
        if len(columns) > most:
            columns = _most_separating(columns, rows.batch, rows.codes, most)
        scales = {field.column(): scale for field in columns if (scale := Scale.of(field, rows.batch))}
        if len(scales) < 2:
            return []
        return [Field(cls(scales=tuple(scales.values())), tuple(scales), len(scales))]

    def is_sound(self, field: Field, matrix_width: int) -> bool:
        return field.width == len(field.columns) == len(self.scales) <= _MOST_COLUMNS

    def fewest_saved(self, field: Field, n_classes: int) -> int:
        return field.width * n_classes

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return JointFeature(field, tuned, n_classes)


def _most_separating(columns: list[Field], batch: Batch, codes: Array, most: int) -> list[Field]:
    """At most `most` columns, of those whose means differ between the classes by more than chance.

    Merely taking the best would, among thousands of columns of noise, pick those that happen to fit the
    sample. Its rows would then vouch for them even when left out.
    """
    from scipy.special import chdtri

    strengths = np.zeros(len(columns))
    for at, field in enumerate(columns):
        if scale := Scale.of(field, batch):
            values = batch.numbers(field.column())
            standard = np.nan_to_num((values.clip(scale.low, scale.high) - scale.mean) / scale.spread)
            # For noise, this is chi-squared with one degree of freedom fewer than there are classes.
            strengths[at] = (np.bincount(codes, standard) ** 2 / np.bincount(codes).clip(1)).sum()
    by_chance = chdtri(max(len(np.unique(codes)) - 1, 1), 0.1 / len(columns))
    best = np.argsort(-strengths, kind="stable")[:most]
    return [columns[at] for at in sorted(best) if strengths[at] > by_chance]


class JointFeature(JointGaussianFeature):
    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        assert isinstance(field.kind, Joint)
        self.scales = field.kind.scales

    def class_rows(self) -> Array:
        return self.sums.weights

    def columns(self, batch: Batch) -> Array:
        """The batch's values, columns x rows, so that each pass over them is contiguous."""
        return np.array([batch.numbers(column) for column in self.field.columns])

    def standard(self, values: Array) -> Array:
        """Rows x columns, made in place. A gap stands at the mean."""
        low, high, mean, spread = np.array(self.scales).T[:, :, None]
        np.clip(values, low, high, out=values)
        values -= mean
        values /= spread
        np.copyto(values, 0, where=np.isnan(values))
        return values.T

    def rows(self, batch: Batch) -> Array:
        return self.standard(self.columns(batch))

    def ridges(self, gaps: Array, unit: float) -> Ridges:
        # The columns have variance 1, so the ridge is one row's worth, and a little more for those that
        # are sums of others.
        rows = self.sums.weights.sum()
        return Ridges(np.array([1e-4 * rows + unit]), np.array([rows]))

    def _require_digits_left(self, rest: object) -> None:
        """Clipped values are never far enough from the rest to cost them digits."""

    def initial_weights(self) -> Array:
        return np.array([_INITIAL_WEIGHT])

    def leave_out(self, held: HeldOut) -> Parts:
        parts = super().leave_out(held)
        # All columns have the same spread, so each moves the scores as far as its slopes differ by class.
        slopes = self.prepared(FieldSettings(np.ones(1), parts.chosen), held.classes).slopes
        reach = np.sqrt(slopes.times(np.eye(self.field.width)) ** 2 @ held.classes.frequencies) + 1e-100
        informed = self.informed(held.batch, parts.informed)
        return replace(parts, informed=informed, credit=reach / reach.sum())

    def informed(self, batch: Batch, present: Array) -> Array:
        informed = np.zeros(batch.rows, bool)
        for column in self.field.columns:
            informed |= ~np.isnan(batch.numbers(column))
            if informed.all():
                break
        return informed

    def linear(self, centre: Array, slopes: Array, constants: Array) -> Operations:
        low, high, mean, spread = np.array(self.scales).T
        numbers, used = Numbers(self.field.columns, self.field.width), np.ones(self.field.width, bool)
        yield Constant(constants - centre @ slopes)
        yield Linear(numbers, used, mean, slopes / spread[:, None], slopes[:0], np.array([low, high]))

    def prepared(self, settings: FieldSettings, classes: Classes) -> JointScorer:
        return JointScorer(self, settings)


class JointScorer(JointGaussianScorer[JointFeature]):
    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        if not self.has_weight:
            return
        midway, slope = self._boundary(contrast)
        values = self.feature.columns(batch)
        terms = (self.feature.standard(values.copy())[0] - midway) * slope
        for column, (value,), term in zip(self.field.columns, values, terms.tolist(), strict=True):
            name = f"{column} is missing" if np.isnan(value) else f"{column} = {number_text(value)}"
            reasons.credit(column, name, term)
