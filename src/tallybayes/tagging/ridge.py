"""The block of a vector, or of a table's numbers together: ridge regressions for each tag.

All tags share the scatter S of all rows. A tag's slopes are (S + ridge I)⁻¹ times its rows' sum about the
mean, in coordinates that have a variance of 1. A row is left out exactly, by its leverage.
"""

from __future__ import annotations

import numpy as np

from ..data.batch import Batch
from ..features.evidence import Contribution, Reasons
from ..features.operations import Operations
from ..features.shared.joint_gaussian import JointGaussianFeature
from ..kernels import Array
from .block import Block, Filler, LeftOut, share_of

# Each term's ridge is worth this many rows for each coordinate. Tuning blends them, which saves a search.
_RIDGE_ROWS = np.array([0.1, 1.0, 10.0])


class RidgeBlock(Block):
    default_weights = (0.5, 0.5, 0.5)

    def __init__(self, feature: JointGaussianFeature) -> None:
        self.feature, self.is_derived, sums = feature, feature.field.kind.derived, feature.sums
        self.sizes, self.centre, scatter = sums.weights, sums.means[0], sums.scatter.matrix()
        spreads = np.sqrt(scatter.diagonal().clip(0) / max(self.sizes[0], 1e-300))
        # What a subtraction leaves of a constant is rounding, in proportion to its size.
        varies = spreads > 1e-7 * np.abs(self.centre) + 1e-140
        scales = np.divide(1, spreads, out=np.zeros(len(spreads)), where=varies)
        eigenvalues, axes = np.linalg.eigh(scatter * scales * scales[:, None])
        self.axes = scales[:, None] * axes  # They standardise a row as they rotate it.
        self.inverses = 1 / (eigenvalues.clip(0) + _RIDGE_ROWS[:, None] * len(eigenvalues))
        self.tag_sums = ((sums.means - self.centre) * self.sizes[:, None]) @ self.axes
        self.scales = _standardising(share_of(self.sizes, self.sizes[0]))

    def read(self, batch: Batch) -> Filler:
        offsets = self.feature.rows(batch) - self.centre
        present, rotated = ~np.isnan(offsets[:, 0]), np.nan_to_num(offsets) @ self.axes

        def fill(piece: slice, left_out: LeftOut | None, out: Array) -> None:
            solved = rotated[piece] * self.inverses[:, None]
            np.matmul(solved, self.tag_sums.T, out=out)  # Each estimate of a tag's share, less the overall.
            if left_out is None:
                out *= self.scales
                return
            rows, own = max(self.sizes[0], 1e-300), (left_out.rows, left_out.classes)
            copies = left_out.copies * present[piece]
            residuals = np.tile(-self.sizes / rows, (len(copies), 1))
            residuals[own] += 1
            leverage = copies * (1 / rows + np.einsum("trj,rj->tr", solved, rotated[piece]))
            # Only a row that is not in the sums, as one with a wild number is not, can have so much.
            is_counted = (leverage < 1).all(axis=0)[:, None]
            leverage = leverage[:, :, None] * is_counted
            out -= leverage * residuals
            out /= 1 - leverage
            out += (copies / np.maximum(rows - copies, 1e-9 * rows))[:, None] * residuals
            scales = np.tile(self.scales, (len(copies), 1))
            scales[own] = _standardising(left_out.own_shares(self.sizes))
            out *= scales * is_counted

        return fill

    def operations(self, weights: Array) -> Operations:
        slopes = self.axes @ (weights @ self.inverses * self.tag_sums[1:]).T * self.scales[1:]
        return self.feature.linear(self.centre, slopes, np.zeros(slopes.shape[1])) if self.axes.any() else ()

    def explain(self, row: Batch, tag: int, weights: Array, reasons: Reasons) -> None:
        field, (offsets,) = self.feature.field, self.feature.rows(row) - self.centre
        slopes = self.axes @ (weights @ self.inverses * self.tag_sums[tag]) * self.scales[tag]
        added, name = offsets * slopes, field.columns[0] if field.columns else "vector"
        if self.is_derived:  # Each number is a column, which has a term already.
            for column, weight in zip(field.columns, added.tolist(), strict=True):
                reasons.credit(column, column, weight)
        elif np.isnan(offsets[0]):
            reasons.ignored.append(f"{name} is missing")
        else:
            term = "overall meaning" if field.kind.cells == "string" else name
            reasons.contributions.append(Contribution(name, term, float(added.sum())))


def _standardising(shares: Array) -> Array:
    return np.maximum(shares * (1 - shares), 1e-15) ** -0.5
