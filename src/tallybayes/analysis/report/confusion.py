"""The confusion matrix, arranged to be read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.labels import Label
from ..evaluate import Evaluation

_ROOMY = 16  # Up to this many classes keep their order and have full-sized cells.
_WHOLE = 100  # Past this many, only the most confused are shown.
_PART = 40


@dataclass(frozen=True)
class Matrix:
    labels: list[Label]
    totals: list[float]  # Each label's rows, whether or not their answers are among those shown.
    counts: list[list[float]]  # By label, then by answer.

    @property
    def dense(self) -> bool:
        return len(self.labels) > _ROOMY


def confusion_matrix(e: Evaluation) -> Matrix:
    scores = {score.label: score for score in e.per_class}
    labels = list(scores)
    if len(labels) > _WHOLE:
        confused = [label for c in e.confusions for label in (c.truth, c.answer)]
        labels = list(dict.fromkeys(confused + sorted(labels, key=lambda label: -scores[label].rows)))[:_PART]
    index = {label: at for at, label in enumerate(labels)}
    counts = np.diag([round(scores[label].recall * scores[label].rows, 6) for label in labels])
    for c in e.confusions:
        if c.truth in index and c.answer in index:
            counts[index[c.truth], index[c.answer]] = c.rows
    if len(labels) > _ROOMY:
        from scipy.cluster.hierarchy import leaves_list, linkage

        # Classes that are taken for each other become neighbours, so that mistakes gather at the diagonal.
        distances = 1 / (1 + (counts + counts.T)[np.triu_indices(len(labels), 1)])
        order = leaves_list(linkage(distances, "average", optimal_ordering=True))
        labels, counts = [labels[at] for at in order], counts[np.ix_(order, order)]
    return Matrix(labels, [scores[label].rows for label in labels], counts.tolist())
