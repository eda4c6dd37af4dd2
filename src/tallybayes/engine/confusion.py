"""The correction for classes that are taken for each other.

Evidence for one class may really speak for its near twin, which counts of each class alone cannot show. So
each class's score gains a weighted sum of the evidence for all of them. That is linear in the evidence, so
the terms of an explanation still add up.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.labels import Label, positions
from ..kernels import Array

# Without the evidence for classes that have this share of the matrix's squares, the rest would mislead.
_MOST_LOST = 0.1


class Mixing(NamedTuple):
    """A `ConfusionCorrection` under a tally's numbers for the classes."""

    places: Array | slice  # Of the classes that take part.
    matrix: Array  # Its columns add up to 0, so what all those classes have alike moves nothing.
    shift: Array  # For every class, what is added to its bias.

    def mix(self, evidence: Array) -> None:
        """Change rows x classes in place."""
        if isinstance(self.places, slice):  # For one row, indexing costs as much as the product.
            evidence += evidence.dot(self.matrix)
        else:
            evidence[:, self.places] += evidence[:, self.places] @ self.matrix

    def unmixed(self, contrast: Array) -> Array:
        """What to multiply the evidence by, to get the mixed evidence times `contrast`."""
        contrast = contrast.copy()
        contrast[self.places] += self.matrix @ contrast[self.places]
        return contrast

    def dense(self) -> Array:
        """Classes x classes: the evidence times this is the mixed evidence."""
        self.mix(matrix := np.eye(len(self.shift)))
        return matrix


@dataclass(frozen=True, eq=False)
class ConfusionCorrection:
    """With e the classes' evidence less `usual`, their scores gain (e - mean e) @ matrix + offsets.

    Any other class, such as one that came after tuning, neither moves them nor is moved.
    """

    labels: tuple[Label, ...]
    usual: Array
    matrix: Array
    offsets: Array

    def without(self, gone: Collection[Label]) -> ConfusionCorrection | None:
        kept = [at for at, label in enumerate(self.labels) if label not in gone]
        squares = (self.matrix**2).sum(axis=1)
        if len(kept) < 2 or squares[kept].sum() < (1 - _MOST_LOST) * squares.sum():
            return None
        labels = tuple(self.labels[at] for at in kept)
        return ConfusionCorrection(
            labels, self.usual[kept], self.matrix[np.ix_(kept, kept)], self.offsets[kept]
        )

    def mixing(self, classes: Sequence[Label], having_rows: Iterable[Label]) -> Mixing | None:
        """The evidence for a class without rows means nothing, so that takes no part."""
        if (own := self.without(set(self.labels).difference(having_rows))) is None:
            return None
        places, matrix = positions(own.labels, classes), own.matrix - own.matrix.mean(axis=0)
        shift = np.zeros(len(classes))
        shift[places] = own.offsets - own.usual @ matrix
        return Mixing(slice(None) if list(own.labels) == list(classes) else places, matrix, shift)
