"""Answers from the counts in the regions."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from ...data.batch import Batch
from ...kernels import Array, _regions
from ...kernels._regions import LeafCounts
from ...lazy import cached_property
from ..base import FieldSettings
from ..evidence import Reasons
from ..held_out import Classes, is_short
from ..operations import Forest, Operations, Scores, Trees
from ..scorer import Scorer
from ..shared.cuts import Cut
from . import partitioning

if TYPE_CHECKING:
    from . import Regions, RegionsFeature

# A region holds only a few rows, so its pseudocount is small too.
ALPHA = 0.3
# Explaining needs about 2 MB for each class that it compares.
_CLASSES_KEPT = 16
# A class that came after tuning starts with about the term of a region in which it is as common as elsewhere.
# That fades by the time it has this many rows, or a third of an average class's.
_USUAL_TERM, _NEW_CLASS_ROWS = 2.5, 100.0


class RegionsScorer(Scorer["RegionsFeature"]):
    def __init__(self, feature: RegionsFeature, settings: FieldSettings, classes: Classes) -> None:
        super().__init__(feature)
        self.partitions = feature.partitions
        self.weight = float(settings.weights[0]) / len(self.partitions)  # Of one partition's term.
        if is_short(own := self.feature.class_rows(), classes.weights) and own.any():
            classes = classes._replace(weights=own)
        self.scales = class_scales(settings.chosen.get("alpha", ALPHA), classes.frequencies[None])
        self._looked_up = 0

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        if not self.weight:
            return
        feature, leaves = self.feature, self.feature.leaves(batch)
        informed |= has_values(feature.codes(batch))
        # Rows look up just their own leaves until that has cost as much as copying all the counts.
        # Learning and predicting in turn then stays cheap.
        self._looked_up += leaves.size
        if feature.copied is None and feature.listed is None and self._looked_up < feature.size:
            sizes, classes, counts = feature.cells(leaves.ravel())
            entries = np.arange(leaves.size, dtype=np.uint32)
            own = LeafCounts(np.repeat(entries, sizes), classes, counts, leaves.size, self.n_classes)
            own.add_scores(entries.reshape(leaves.shape), self.scales, self.weight, out)
        else:
            feature.counts_of_all_nodes().add_scores(leaves, self.scales, self.weight, out)

    def head_start(self, classes: Classes) -> Array | float:
        """A new class has no row yet in most of the regions where it belongs, which is not evidence."""
        if classes.tuned_weights is None:
            return 0.0
        enough = min(_NEW_CLASS_ROWS, classes.weights.mean() / 3)
        newness = (1 - classes.weights / enough).clip(0) * (classes.tuned_weights == 0)
        return _USUAL_TERM * self.weight * len(self.partitions) * newness

    def operations(self) -> Operations:
        if self.weight:
            sizes, classes, counts = self.feature.cells(np.flatnonzero(self.partitions.is_leaf()))
            terms = self.weight * np.log1p(np.minimum(counts * self.scales[0, classes], 1e150))
            yield Trees(
                forest(self.feature.kind), Scores(sizes, classes, terms, np.empty((0, self.n_classes)))
            )

    @cached_property
    def _node_counts(self) -> Callable[[int], Array]:
        """Gives one class's count in every node, and keeps those of the last few classes."""
        return lru_cache(_CLASSES_KEPT)(
            partial(self.partitions.node_counts, self.feature.counts_of_all_nodes())
        )

    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        """A node's counts are the sum of its leaves'. So a leaf's term is the sum of the changes on the
        way to it, and each change is credited to the column that was tested."""
        if not self.weight:
            return
        codes = self.feature.codes(batch)
        credits = np.zeros(codes.shape[1])
        for at in np.flatnonzero(contrast).tolist():
            counts, scale = self._node_counts(at), self.scales[:, at].copy()
            credits += contrast[at] * self.partitions.credit(codes, counts, np.zeros(1), scale)[0]
        for cut, code, credit in zip(self.feature.cuts, codes[0], credits.tolist(), strict=True):
            if credit:
                reasons.credit(cut.column, _term_name(cut, code, batch), self.weight * credit)


def forest(kind: Regions) -> Forest:
    """The partitions, for an export."""
    is_leaf, shapes = kind.partitions.is_leaf().astype(bool), kind.partitions.shapes
    # A leaf takes one byte, and a split three.
    ends = np.cumsum(np.where(is_leaf, 1, 3))[~is_leaf]
    tested, lows, highs = (np.frombuffer(shapes, np.uint8)[ends - back] for back in (3, 2, 1))
    # In the shapes, a cut's last cell has the code GAP.
    last = np.array([cut.size - 1 for cut in kind.cuts])[tested]
    highs = np.where(highs == _regions.GAP, last, np.minimum(highs, last - 1))
    cells = tuple(cut.described() for cut in kind.cuts)
    return Forest(cells, is_leaf, tested, np.minimum(lows, last), highs)


def _term_name(cut: Cut, code: int, batch: Batch) -> str:
    """A category that the partitions do not know still sends the row somewhere, but is not itself why."""
    has_all_marked = cut.kind != "number" and not cut.view and len(cut.marks) < partitioning.MOST_MARKS
    unknown = has_all_marked and code == _regions.GAP and batch.strings(cut.column)[0]
    return f"{cut.name(batch)} (unknown value)" if unknown else cut.name(batch)


def class_scales(alpha: float, frequencies: Array) -> Array:
    """What each class's counts are multiplied by."""
    return 1 / np.maximum(alpha * frequencies, 1e-200)


def has_values(codes: Array) -> Array:
    """Per row, whether it has a number or a known category."""
    found: Array = codes[:, 0] != _regions.GAP
    if not found.all():
        found[~found] = (codes[~found] != _regions.GAP).any(axis=1)
    return found
