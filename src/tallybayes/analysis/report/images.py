"""Pictures of images, beside where their evidence lies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...data.batch import Batch
from ...data.labels import Label, Labelled
from ...engine.predictor import Predictor
from ...features.image import _pixels
from ...features.kind import Field
from ..explain import Explanation, explain
from . import charts

_PER_CLASS = 30


def pictures(field: Field, batch: Batch, explanations: Sequence[Explanation]) -> tuple[str, str]:
    """The mean of some images as the model sees them, and the mean of their evidence."""
    mean = np.nan_to_num(_pixels(batch, field)).mean(axis=0).reshape(*map(int, field.shape[:3]))
    evidence = np.mean([e.pixels for e in explanations if e.pixels is not None], axis=0)
    return charts.picture(mean), charts.evidence_map(evidence)


def class_maps(
    predictor: Predictor, field: Field, rows: Labelled, codes: Iterable[int]
) -> Iterator[tuple[Label, tuple[str, str]]]:
    """From right answers only: a wrong one's evidence is for another class."""
    for code in codes:
        batch = rows.batch[np.flatnonzero(rows.codes == code)[:_PER_CLASS]]
        explanations, label = explain(predictor, batch), rows.labels[code]
        if right := [at for at, e in enumerate(explanations) if e.label == label]:
            yield label, pictures(field, batch[np.array(right)], [explanations[at] for at in right])
