"""The tally of a Gaussian with one covariance for all classes: their means, and the scatter about them.

Everything here is immutable, so a tally and the predictors made from it can share it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...kernels import Array, _arrays
from ...lazy import cached_property
from ..base import Arrays, NotCounted, merged_totals
from .cell_tables import distinct

# Rows are centred this many numbers at a time: enough for BLAS's full speed, and 8 MB at most.
_BLOCK = 1 << 20
# Each row kept apart from the matrix slows every solve a little, and folding them in costs a new
# eigendecomposition. The two balance at about an eighth of the width.
_MOST_RECENT = 64
# Rows of at least this many numbers are kept as they are, until they number this share of that.
_WIDE, _FEW = 128, 0.7
# A difference this small, relative to the sums that it came from, is rounding.
_ROUNDING = 1e-12


class Eigen(NamedTuple):
    """A scatter's eigenvalues, and its eigenvectors as columns. Those of the value 0 may be left out."""

    values: Array
    axes: Array

    @staticmethod
    def of_rows(rows: Array, magnitude: float) -> Eigen:
        """From the rows' products with each other, which are fewer than their outer products' entries."""
        values, mixes = np.linalg.eigh(rows @ rows.T)
        kept = values > _ROUNDING * magnitude
        return Eigen(values[kept], ((mixes[:, kept] / np.sqrt(values[kept])).T @ rows).T)

    def spanning(self, rows: Array) -> Eigen:
        """With as many of the axes that were left out as these rows need."""
        if len(self.values) == len(self.axes):
            return self
        more = Eigen.of_rows(rows - rows @ self.axes @ self.axes.T, float(np.vdot(rows, rows)))
        return Eigen(np.append(self.values, 0 * more.values), np.vstack([self.axes.T, more.axes.T]).T)


@dataclass(frozen=True, eq=False)
class _Matrix:
    matrix: Array

    @property
    def trace(self) -> float:
        return float(self.matrix.trace())

    @cached_property
    def eigen(self) -> Eigen:
        values, axes = np.linalg.eigh(self.matrix)
        return Eigen(values.clip(0), axes)  # Rounding may leave a value just under 0.


@dataclass(frozen=True, eq=False)
class _FewRows:
    """The sum of their outer products. Its decomposition costs their number cubed, and not the width's."""

    rows: Array

    @property
    def matrix(self) -> Array:
        return self.rows.T @ self.rows

    @cached_property
    def trace(self) -> float:
        return float(np.vdot(self.rows, self.rows))

    @cached_property
    def eigen(self) -> Eigen:
        return Eigen.of_rows(self.rows, self.trace)


class Solved(NamedTuple):
    """Rows times an inverse, left along the scatter's axes: turning them all back would double the cost."""

    turned: Array  # The product itself is turned @ axes.T.
    axes: Array
    squares: Array  # Each row's product with its own row of the result.
    traces: Array  # Of S M⁻¹, for each ridge that has a factor.

    def times(self, rows: Array) -> Array:
        """rows @ the product's transpose, multiplied in the cheaper order."""
        if len(rows) < len(self.turned):
            return rows @ self.axes @ self.turned.T
        return rows @ (self.axes @ self.turned.T)


@dataclass(frozen=True, eq=False)
class Scatter:
    """A sum of outer products: those of the settled rows, and of a few recent ones.

    Keeping the two apart lets the settled ones keep their eigendecomposition, so that learning one row and
    then predicting costs the width squared rather than cubed.
    """

    recent: Array  # rows x width
    settled: _Matrix | _FewRows | None = None

    @staticmethod
    def of(matrix: Array) -> Scatter:
        return Scatter(np.empty((0, len(matrix))), _Matrix(matrix))

    @property
    def trace(self) -> float:
        return (self.settled.trace if self.settled else 0) + float(np.vdot(self.recent, self.recent))

    def matrix(self) -> Array:
        if self.settled and not len(self.recent):
            return self.settled.matrix
        total = self.recent.T @ self.recent
        if self.settled:
            total += self.settled.matrix
        return total

    @cached_property
    def whole(self) -> _Matrix | _FewRows:
        """The same sum with no row kept apart."""
        if self.settled and not len(self.recent):
            return self.settled
        if not isinstance(self.settled, _Matrix):
            rows = np.concatenate([self.settled.rows, self.recent]) if self.settled else self.recent
            if rows.shape[1] >= _WIDE and len(rows) < _FEW * rows.shape[1]:
                return _FewRows(rows)
        return _Matrix(self.matrix())

    def at_hand(self) -> Scatter:
        """The same sum, with every row settled if tuning has paid for that already."""
        return Scatter(self.recent[:0], self.whole) if "whole" in vars(self) else self

    def with_rows(self, rows: Array) -> Scatter:
        """This sum plus the outer product of each row with itself."""
        before = self.at_hand()
        recent = np.concatenate([before.recent, rows]) if len(before.recent) else rows
        if len(recent) > min(rows.shape[1] // 8, _MOST_RECENT):
            return Scatter(recent[:0].copy(), Scatter(recent, before.settled).whole)
        return Scatter(recent[recent.any(axis=1)], before.settled)

    def plus(self, other: Scatter, scale: float) -> Scatter:
        """This sum plus a positive multiple of another."""
        other = other.at_hand()
        total, more = self, other.recent
        if other.settled and not self.settled and scale == 1:
            total = Scatter(self.recent, other.settled)
        elif isinstance(other.settled, _FewRows):
            more = np.concatenate([other.settled.rows, more])
        elif other.settled:
            matrix = scale * other.settled.matrix + (self.settled.matrix if self.settled else 0)
            total = Scatter(self.recent, _Matrix(matrix))
        return total.with_rows(more * scale**0.5)

    def solve(self, rows: Array, ridges: Array, factors: Array) -> Solved:
        """With M = S + ridge I for each ridge, the sum of factor * rows @ M⁻¹."""
        recent, settled = (scatter := self.at_hand()).recent, scatter.settled
        both = np.concatenate([rows, recent])
        values, axes = (settled or Scatter(recent[:0]).whole).eigen.spanning(both)
        turned = both @ axes
        rows, recent = turned[: len(rows)], turned[len(rows) :]
        inverses = 1 / (values + ridges[:, None])
        total, traces = rows * (factors @ inverses), inverses @ values
        # Woodbury's identity takes the recent rows into each inverse.
        for part in np.flatnonzero(factors) if len(recent) else ():
            scaled = recent * inverses[part]
            correction = np.linalg.inv(np.eye(len(recent)) + scaled @ recent.T) @ scaled
            total -= (factors[part] * (rows @ scaled.T)) @ correction
            traces[part] += ridges[part] * np.vdot(correction, scaled)
        return Solved(total, axes, np.einsum("kj,kj->k", rows, total), traces)


@dataclass(frozen=True, eq=False)
class ClassSums:
    """Each class's weight and mean, and the scatter of all rows about their own classes' means.

    Sums are combined through the gaps between means (Chan, Golub and LeVeque, 1979), so they need no
    common centre, and a large offset costs no digits.
    """

    weights: Array
    means: Array  # classes x width; zero for a class without rows.
    scatter: Scatter
    nested: bool = False  # Whether the first class has every row, so that the scatter is of that one alone.

    @staticmethod
    def empty(n_classes: int, width: int, nested: bool = False) -> ClassSums:
        scatter = Scatter(np.empty((0, width)))
        return ClassSums(np.zeros(n_classes), np.zeros((n_classes, width)), scatter, nested)

    def with_rows(self, rows: Array, codes: Array, weights: Array | None) -> ClassSums:
        """These sums with more rows, which are finite and contiguous. FloatingPointError on overflow."""
        classes, codes = distinct(codes, len(self.weights))
        moments = np.zeros((4, len(classes), rows.shape[1]))
        _arrays.add_moments(rows, codes.astype(np.int32), weights, moments)
        sizes, means = moments[0, :, 0], moments[1]
        if self.nested:
            first = classes[codes] == 0
            rows, codes, weights = rows[first], codes[first], None if weights is None else weights[first]
        scatter, step = self.scatter, max(_BLOCK // rows.shape[1], 1024)
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            centred = means[codes[block]]
            centred -= rows[block]
            if weights is not None:
                centred *= np.sqrt(weights[block, None])
            scatter = scatter.with_rows(centred)
        total, between = self._shifted(sizes, means, classes, 1)
        return replace(total, scatter=scatter.with_rows(between))

    def plus(self, other: ClassSums, classes: Array, scale: float) -> ClassSums:
        """These sums plus a positive multiple of `other`, whose class c is our `classes[c]`."""
        total, between = self._shifted(other.weights, other.means, classes, scale)
        return replace(total, scatter=self.scatter.plus(other.scatter, scale).with_rows(between))

    def minus(self, other: ClassSums, classes: Array, scale: float) -> ClassSums:
        """These sums less a positive multiple of `other`. See `require_possible`."""
        rest, between = self._shifted(other.weights, other.means, classes, -scale)
        matrix = self.scatter.matrix() - scale * other.scatter.matrix() - between.T @ between
        if not rest.weights.any() or np.abs(matrix).max() <= _ROUNDING * self.scatter.trace:
            return replace(rest, scatter=Scatter(np.empty((0, len(matrix)))))
        return replace(rest, scatter=Scatter.of(matrix))

    def _shifted(self, sizes: Array, means: Array, classes: Array, scale: float) -> tuple[ClassSums, Array]:
        """The new weights and means, and rows whose outer products are the scatter between the two sides."""
        weights = merged_totals(self.weights, sizes, classes, scale)
        touched = sizes > 0
        at = classes[touched]
        gaps, left = means[touched] - self.means[at], weights[at] > 0
        shares = np.divide(scale * sizes[touched], weights[at], out=np.zeros(len(at)), where=left)
        shifted = self.means.copy()
        shifted[at] = (self.means[at] + shares[:, None] * gaps) * left[:, None]
        strengths = np.abs(shares) * self.weights[at] * (at == 0 if self.nested else 1)
        between = gaps[strengths > 0] * np.sqrt(strengths[strengths > 0, None])
        return replace(self, weights=weights, means=shifted), between

    def require_possible(self, before: ClassSums) -> None:
        """Refuse what a subtraction from `before` left, if it has a negative variance in some direction."""
        if not self.scatter.settled:
            return
        # The means are rounded too, by an amount that follows their size rather than their spread.
        slack = 1e-7 * before.scatter.trace + 1e-20 * before.magnitude + 1e-300
        try:
            np.linalg.cholesky(self.scatter.matrix() + np.diag(np.full(self.means.shape[1], slack)))
        except np.linalg.LinAlgError:
            raise NotCounted("these values") from None

    @property
    def magnitude(self) -> float:
        """The weighted sum of the rows' squared lengths."""
        return float(self.scatter.trace + np.einsum("k,kj,kj->", self.weights, self.means, self.means))

    def centred(self) -> tuple[Array, Array]:
        """The mean of all rows, and each class's mean less that. A class without rows is at the centre."""
        # Averaging the gaps from one class's mean leaves exactly 0 where all the means are equal.
        anchor, present = self.means[self.weights.argmax()], (self.weights > 0)[:, None]
        gaps = (self.means - anchor) * present
        shift = self.weights @ gaps / max(self.weights.sum(), 1e-300)
        return anchor + shift, (gaps - shift) * present

    def export(self) -> dict[str, Array]:
        triangle = self.scatter.matrix()[np.tri(self.means.shape[1], dtype=bool)]
        return {"weights": self.weights, "means": self.means.ravel(), "scatter": triangle}

    @staticmethod
    def restored(arrays: Arrays, n_classes: int, width: int, nested: bool = False) -> ClassSums:
        """From `export`'s arrays, trusting none. ValueError if they are unsound."""
        weights = arrays.take("weights", np.float64, n_classes)
        means = arrays.take("means", np.float64, n_classes * width).reshape(n_classes, width)
        triangle = arrays.take("scatter", np.float64, width * (width + 1) // 2)
        matrix, lower = np.zeros((width, width)), np.tri(width, dtype=bool)
        matrix[lower] = matrix.T[lower] = triangle
        sums = ClassSums(weights, means, Scatter.of(matrix), nested)
        with np.errstate(over="ignore", invalid="ignore"):
            if (weights < 0).any() or not sums.in_range or np.abs(triangle).max() > 1e290:
                raise ValueError("a joint Gaussian's sums are out of range")
        return sums

    @property
    def in_range(self) -> bool:
        """Whether the sums are far enough from overflow to be added to and squared."""
        return bool(
            self.weights.sum() < 1e290 and np.abs(self.means).max() < 1e141 and self.magnitude < 1e290
        )
