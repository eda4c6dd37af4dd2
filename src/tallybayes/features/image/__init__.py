"""Images: Gaussian pixels in the textbook, and random ferns when tuned."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ...data.batch import Batch
from ...kernels import Array
from ..base import Feature
from ..kind import ColumnFacts, Field, Kind, is_whole
from .ferns import FernFeature
from .pixels import PixelFeature, image_column, read_pixels

LARGEST_SIDE = 512
_FERNS = 600  # More gain little, and time and size grow with them.
_THUMBNAIL_SIDE = 8
# An image is an outlier if its brightest pixel is this many times that of the median image.
_OUTLIER_BRIGHTNESS = 8.0


def _scale(brightest: float) -> float:
    """The top of the range that holds this value: 1, 255 or a power of two, so that models agree on it."""
    if brightest <= 1:
        return 1.0
    return 255.0 if 64 < brightest <= 255 else 2.0 ** math.ceil(math.log2(min(brightest, 1e30)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Image(Kind):
    """Grey or colour pixels.

    ferns: how many groups of pixel tests to count (default 600; without tuning, Gaussian pixels).
    size: the side, or (height, width), that images are resized to. By default they keep their
        size up to 64 pixels a side, and are otherwise made 32 x 32.

    An array of shape (n, height, width) or (n, height, width, channels) gets this kind by itself:

    >>> import numpy as np
    >>> import tallybayes as tb
    >>> images = np.random.default_rng(0).integers(100, size=(40, 8, 8))
    >>> images[::2, :4] += 150
    >>> model = tb.NaiveBayes(tb.Image(ferns=50)).fit(images[:36], ["bright top", "dark"] * 18)
    >>> model.predict(images[36:38]).tolist()
    ['bright top', 'dark']
    """

    ferns: int | None = None
    size: int | tuple[int, int] | None = None

    scoring_options: ClassVar = ("size",)  # The field's shape says what is counted.
    cells: ClassVar = "image"
    free_form: ClassVar = True
    has_coordinates: ClassVar = True

    def __post_init__(self) -> None:
        self._whole("ferns", 1, 20_000)
        if self.size is not None:
            sides = tuple(self.size) if isinstance(self.size, tuple | list) else (self.size, self.size)
            valid = len(sides) == 2 and all(is_whole(side, 1, LARGEST_SIDE) for side in sides)
            self._demand("size", valid, f"a side or (height, width), from 1 to {LARGEST_SIDE} pixels")
            object.__setattr__(self, "size", tuple(map(int, sides)))

    def resolved(self, tuned: bool) -> Self:
        return replace(self, ferns=self.ferns or (_FERNS if tuned else None))

    @property
    def wanted_shape(self) -> tuple[int, ...] | None:
        return (*self.size, 3) if isinstance(self.size, tuple) else None

    @classmethod
    def claim(cls, column: ColumnFacts) -> int:
        return 4 if column.cell_dimensions > 1 else 0

    def fields(self, column: str, batch: Batch) -> list[Field]:
        """Its `shape` is the height, the width, the channels and the brightest value."""
        images = image_column(batch, column)
        height, width, channels = images.shape[1:]
        own = (height, width) if max(height, width) <= 64 else (32, 32)
        height, width = self.size if isinstance(self.size, tuple) else own
        brightest = np.fmax.reduce(np.abs(images).reshape(len(images), -1), axis=1, initial=0)
        if self.ferns and (usual := np.median(brightest)):
            # The ferns' thresholds follow the scale, so an outlier must not set it.
            brightest = brightest[brightest <= _OUTLIER_BRIGHTNESS * usual]
        top = _scale(float(brightest.max(initial=0)))
        channels = 3 if channels == 4 else channels
        shape = height, width, channels, top
        return [Field(self, (column,), height * width * channels, shape=shape)]

    def coordinates(self, field: Field, batch: Batch) -> Array:
        """A grey thumbnail, in which noise and small shifts are averaged away."""
        shape = *(min(side, _THUMBNAIL_SIDE) for side in field.shape[:2]), 1, field.shape[3]
        return read_pixels(batch, replace(field, shape=shape))

    def is_sound(self, field: Field, matrix_width: int) -> bool:
        *sides, brightest = field.shape
        sized = len(sides) == 3 and all(is_whole(side, 1, LARGEST_SIDE) for side in sides)
        return sized and 0 < brightest <= 1e100 and (field.width, len(field.columns)) == (math.prod(sides), 1)

    def fewest_saved(self, field: Field, n_classes: int) -> int:
        return self.ferns or field.width * n_classes

    def describe(self, field: Field) -> str:
        return f"height, width, channels and brightest value: {field.shape}"

    def feature(self, field: Field, tuned: bool, n_classes: int) -> Feature:
        return (FernFeature if self.ferns else PixelFeature)(field, tuned, n_classes)
