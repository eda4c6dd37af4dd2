"""The confusion matrix, arranged to be read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.labels import Label
from ..evaluate import Evaluation

_ROOMY = 16  # Up to this many classes keep their order and have full-sized cells.
_MOST_IN_FULL = 100  # The most classes whose matrix is shown in full.
_MOST_CONFUSED = 40  # How many classes of a larger matrix are shown.


@dataclass(frozen=True)
class ConfusionMatrix:
    labels: list[Label]
    totals: list[float]  # Each label's rows, whether or not their answers are among those shown.
    counts: list[list[float]]  # By label, then by answer.

    @property
    def dense(self) -> bool:
        return len(self.labels) > _ROOMY


def confusion_matrix(e: Evaluation) -> ConfusionMatrix:
    scores = {score.label: score for score in e.per_class}
    labels = list(scores)
    if len(labels) > _MOST_IN_FULL:
        confused = [label for c in e.confusions for label in (c.truth, c.answer)]
        by_size = sorted(labels, key=lambda label: -scores[label].rows)
        labels = list(dict.fromkeys(confused + by_size))[:_MOST_CONFUSED]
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
    return ConfusionMatrix(labels, [scores[label].rows for label in labels], counts.tolist())
