"""Pictures of images, beside where their evidence lies."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import gaussian_filter

from ...data.labels import Label, Labelled
from ...engine.predictor import Predictor
from ...features.evidence import Picture
from ..explain import explain
from . import charts

_PER_CLASS = 30


def drawn(picture: Picture) -> tuple[str, str]:
    """The addresses of an image and of its evidence."""
    # Ferns test some pixels more often than their neighbours, which speckles a large image's evidence.
    evidence = gaussian_filter(picture.evidence, min(picture.evidence.shape) / 40)
    return charts.picture(picture.image), charts.evidence_map(evidence)


def class_maps(predictor: Predictor, rows: Labelled, codes: Iterable[int]) -> dict[Label, Picture]:
    """Each class's mean image and mean evidence, in the model's first image column."""
    maps = {}
    for code in codes:
        batch = rows.batch[np.flatnonzero(rows.codes == code)[:_PER_CLASS]]
        pictures = [next(iter(e.pictures.values())) for e in explain(predictor, batch, code) if e.pictures]
        if pictures:
            image = np.mean([np.nan_to_num(picture.image) for picture in pictures], axis=0)
            maps[rows.labels[code]] = Picture(image, np.mean([p.evidence for p in pictures], axis=0))
    return maps
