"""The six terms that are made of any counted features: words, categories, ranges of numbers or regions.

A feature has the count c with a tag and t over all n rows, and p is the tag's share of the rows. Five terms
vanish where c is 0 and the other is the same for all tags, so the work follows the counts that are not zero.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from ..features.operations import Operations, Root, Scores
from ..features.shared.cell_tables import distinct
from ..kernels import Array, Rows
from ..kernels._core import Table
from ..kernels._tags import TagCounts
from .block import Filler, LeftOut, logit, share_of

N_TERMS = 6
WORD_WEIGHTS = (0.1, -0.15, -1.5, 1.3, -2.0, 3.5)  # Typical fitted ones, for the words of a text.
# The rows that are added to a feature's own in its shares, so that a feature seen once says little.
_PRIOR_ROWS = 3.0
_DAMPING = 0.5  # Sums are divided by this power of (a row's features + 1), to even out rows' lengths.

FeatureCounts: TypeAlias = tuple[Array, Array, Array]  # Sizes, classes and counts, as from `Table.cells`.
# For an export. Given a table, some of its ids and perhaps a factor, it makes their scores.
ScoresOf: TypeAlias = Callable[..., Scores]
# Gives the operations that sum a row's features' scores, over (how many it has + 1) to the given power.
OperationsOf: TypeAlias = Callable[[ScoresOf, float], Operations]


def gather_counts(table: Table, ids: Array) -> tuple[Array, FeatureCounts]:
    """Each id's place among the distinct ones, and the counts of those."""
    few = len(ids) < table.n_ids // 20  # Sorting them is then quicker than marking them among all ids.
    wanted, places = np.unique(ids, return_inverse=True) if few else distinct(ids, table.n_ids)
    return places.astype(np.uint32), table.cells(wanted.astype(np.uint32))


class CountTerms:
    """For classes of these `sizes`, and a pseudocount of `alpha` rows.

    The logarithms would grow with the rows, and outgrow the weights that were fitted to them. So `alpha` is
    multiplied by the tally's `growth` since tuning.
    """

    def __init__(self, sizes: Array, growth: float, alpha: float = 10.0) -> None:
        self.sizes, self.alpha, self.shares = sizes, alpha * growth, share_of(sizes, sizes[0])

    def filler(self, features: Rows, cells: FeatureCounts) -> Filler:
        """For rows that list their features by place among the `cells`."""
        counts, damping = self._counts(cells, self.shares), (features.lengths() + 1.0) ** -_DAMPING

        def fill(piece: slice, left_out: LeftOut | None, out: Array) -> None:
            rows, scale = Rows(features.ids, features.starts[piece.start : piece.stop + 1]), damping[piece]
            if left_out is None:
                sums = counts.sums(rows)
                self._terms(sums, sums[0, :, :1], scale[:, None], self.shares, out)
                return
            at, tags, own_shares = left_out.rows, left_out.classes, left_out.own_shares(self.sizes)
            sums = counts.sums(rows, left_out.listed(own_shares), left_out.copies)
            self._terms(sums, sums[0, :, :1], scale[:, None], self.shares, out)
            own = np.empty((N_TERMS, len(at)))
            self._terms(sums[:, at, tags], sums[0, at, 0], scale[at], own_shares, own)
            out[:, at, tags] = own

        return fill

    def by_feature(self, cells: FeatureCounts, tag: int, weights: Array) -> Array:
        """What each of one row's features, whose counts these are, adds to a tag's score. NaN if unknown.

        A term is shared among the features in proportion to their parts of its sum, which are not negative.
        """
        sizes, classes, counts = cells
        wanted, n = (classes == 0) | (classes == tag), len(sizes)
        kept = np.bincount(np.repeat(np.arange(n), sizes)[wanted], minlength=n)
        of_two_classes = kept, (classes[wanted] > 0).astype(np.uint32), counts[wanted]
        one_each = Rows.even(np.arange(n, dtype=np.uint32))
        by_feature = self._counts(of_two_classes, self.shares[[0, tag]]).sums(one_each)
        sums, terms = by_feature.sum(axis=1, keepdims=True), np.empty((N_TERMS, 1))
        self._terms(sums[..., 1], sums[0, :, 0], np.array([(n + 1) ** -_DAMPING]), self.shares[[tag]], terms)
        lift, share, excess, rarity = by_feature[..., 1]
        parts = np.array([lift, by_feature[0, :, 0], share, excess, excess, rarity])
        parts /= np.maximum(parts.sum(axis=1, keepdims=True), 1e-300)
        return np.where(sizes > 0, (weights * terms[:, 0]) @ parts, np.nan)

    def operations(self, weights: Array, operations_of: OperationsOf) -> Operations:
        """For an export: the weighted terms of the features that `operations_of` finds, for every tag."""
        lift, familiarity, share, root, slope, rarity = weights.tolist()
        shares, rows = self.shares[1:], self.sizes[0]

        def linear(sums: Array) -> Array:
            return np.c_[familiarity * sums[0, :, 0], lift * sums[0, :, 1:] + share * sums[1, :, 1:]]

        def scores(part: Callable[[Array], Array], table: Table, ids: Array, scale: float = 1) -> Scores:
            """`part` gives from the sums what each feature adds to every tag, and then to each."""

            def of_ids(ids: Array) -> Array:
                one_each = Rows.even(np.arange(len(ids), dtype=np.uint32))
                values = scale * part(self._counts(table.cells(ids), self.shares).sums(one_each))
                return np.c_[values[:, 1:], ids > 0, values[:, 0]]

            # The first shared slot has what a feature counts in the length.
            return Scores.of(ids, of_ids, np.outer([0, 1], np.ones(len(shares))), np.float32)

        yield from operations_of(partial(scores, linear), _DAMPING)
        if root or slope:
            excess = operations_of(partial(scores, itemgetter(2)), 0)
            yield Root(tuple(excess), (root + slope * logit(shares) / 5) / np.maximum(1 - shares, 1e-9))
        if rarity:
            rare = operations_of(partial(scores, itemgetter(3)), _DAMPING)
            yield Root(
                tuple(rare), rarity * (np.log(rows + 2) * np.sqrt(rows * shares + _PRIOR_ROWS)) ** -0.5
            )

    def _counts(self, cells: FeatureCounts, shares: Array) -> TagCounts:
        return TagCounts(*cells, shares, self.sizes[0], self.alpha, _PRIOR_ROWS)

    def _terms(self, sums: Array, familiarity: Array, damping: Array, shares: Array, out: Array) -> None:
        """From the sums of `kernels/tags/tags.h`, of which `familiarity` is that of the class of all rows.

        The roots keep many weak features from outvoting one strong one, which is what finds rare tags.
        """
        (lift, share, excess, rarity), rows = sums, self.sizes[0]
        np.multiply(lift, damping, out=out[0])
        out[1] = familiarity * damping
        np.multiply(share, damping, out=out[2])
        np.sqrt(excess, out=out[3])
        out[3] *= 1 / np.maximum(1 - shares, 1e-9)
        np.multiply(out[3], logit(shares) / 5, out=out[4])
        np.multiply(rarity, damping / np.log(rows + 2), out=out[5])
        out[5] *= (rows * shares + _PRIOR_ROWS) ** -0.5
        np.sqrt(out[5], out=out[5])
