"""Images: Gaussian pixels in the textbook, and random ferns when tuned.

A fern is a fixed handful of yes-or-no tests on pixels that lie close together. Its answers form
one categorical value, so it captures local shape, and its counts merge like any others.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from ..data.batch import Batch, floats
from ..kernels import Array, Formula, Rows, Term, _arrays
from ..kernels._core import Strings
from . import shares, tables
from .base import Arrays, Feature, FieldSettings
from .evidence import Contribution, Picture, Reasons, TopFeature, most_telling
from .gaussian import GaussianFeature
from .held_out import Classes, HeldOut, Parts
from .keyed import KeyedFeature
from .kind import ColumnFacts, Field, Kind, is_whole
from .oddities import Oddities

LARGEST_SIDE = 512
_FERNS = 600
_ALPHA = 0.03
# Long ferns are the most telling once there are thousands of images; short ones work from a few.
_BITS = (16, 16, 16, 16, 16, 16, 16, 6)
# A fern looks at a ninth, a fifth or a half of each side, for texture, parts and outline.
_WINDOWS = (9, 5, 2)
_CONTRAST = 0.04


@dataclass(frozen=True, kw_only=True, repr=False)
class Image(Kind):
    """Grey or colour pixels.

    ferns: how many groups of pixel tests to count (default 600; without tuning, Gaussian pixels).
    size: the side, or (height, width), that images are resized to. By default they keep their
        size up to 64 pixels a side, and are otherwise made 32 x 32.
    """

    ferns: int | None = None
    size: int | tuple[int, int] | None = None

    scoring_options: ClassVar = ("size",)  # The field's shape says what is counted.
    cells: ClassVar = "image"
    free_form: ClassVar = True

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
        images = _images(batch, column)
        height, width, channels = images.shape[1:]
        own = (height, width) if max(height, width) <= 64 else (32, 32)
        height, width = self.size if isinstance(self.size, tuple) else own
        # Scales are snapped to the usual ones, so that models trained apart agree.
        top = float(np.nanmax(np.abs(images), initial=0))
        top = 1 if top <= 1 else 255 if 64 < top <= 255 else 2 ** np.ceil(np.log2(min(top, 1e30)))
        channels = 3 if channels == 4 else channels
        shape = height, width, channels, float(top)
        return [Field(self, (column,), height * width * channels, shape=shape)]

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


def _images(batch: Batch, column: str) -> Array:
    images = batch.column(column)
    if isinstance(images, Strings) or images.ndim not in (3, 4):
        raise batch.error(
            0, column, "this is not an image. Give an array of shape (n, height, width[, channels])."
        )
    return images.reshape(*images.shape[:3], -1)


def _averager(old: int, new: int) -> Array:
    """A matrix that gives each new pixel the mean of the old ones under it."""
    edges, starts = np.linspace(0, old, new + 1), np.arange(old)
    overlap = (np.minimum(edges[1:, None], starts + 1) - np.maximum(edges[:-1, None], starts)).clip(0)
    return (overlap * new / old).astype(np.float32)


def _refuse_other_scale(batch: Batch, field: Field, images: Array) -> None:
    """Bytes and fractions of 1 are easily mixed up."""
    top, brightest = field.shape[3], np.fmax.reduce(images, axis=None, initial=0)
    if (top == 1 and brightest > 16) or (top > 16 and 0 < brightest <= 1 and (images % 1 > 0).any()):
        problem = f"pixels reach {brightest:g}, but the model's run from 0 to {top:g}. Scale them alike."
        raise batch.error(int((images == brightest).argmax()) // images[0].size, field.column(), problem)


def _pixels(batch: Batch, field: Field) -> Array:
    """The images in the field's shape, one to a row."""
    images, (height, width, channels) = _images(batch, field.column()), map(int, field.shape[:3])
    if images.shape[3] == 4 and channels != 4:
        images = images[..., :3]
    if images.shape[3] != channels and 1 not in (images.shape[3], channels):
        problem = (
            f"the images have {images.shape[3]} channels, but the model's have {channels}. Convert them."
        )
        raise batch.error(0, field.column(), problem)
    if images.dtype.kind == "f":
        batch.refuse_infinite(images.reshape(batch.rows, -1), field.columns * images[0].size)
    _refuse_other_scale(batch, field, images)
    if images.shape[1:3] != (height, width):
        down, across = _averager(images.shape[1], height), _averager(images.shape[2], width)
        images = (down @ images.transpose(0, 3, 1, 2).astype(np.float32) @ across.T).transpose(0, 2, 3, 1)
    if images.shape[3] != channels:
        images = images.mean(axis=3, keepdims=True) if channels == 1 else images.repeat(channels, axis=3)
    return floats(images.reshape(batch.rows, -1))


def _region(top: int, bottom: int, left: int, right: int) -> str:
    return f"rows {top} to {bottom}, columns {left} to {right}"


def _explain_regions(field: Field, image: Array, per_pixel: Array, reasons: Reasons) -> None:
    height, width, channels = map(int, field.shape[:3])
    pixels = per_pixel.reshape(height, width, channels).sum(axis=2)
    reasons.show(field.column(), Picture(np.array(image).reshape(height, width, channels), pixels))
    down, across = (np.unique(np.linspace(0, side, 5).astype(int)).tolist() for side in (height, width))
    for top, bottom in pairwise(down):
        for left, right in pairwise(across):
            weight = float(pixels[top:bottom, left:right].sum())
            reasons.contributions.append(
                Contribution(field.column(), _region(top, bottom - 1, left, right - 1), weight)
            )


def _prominence(image: Array, field: Field) -> Array:
    """How far each pixel is from the background, which is taken to be the median of the image's border."""
    pixels = np.nan_to_num(image.astype(np.float64)).reshape(*map(int, field.shape[:3]))
    background = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0)
    # Never 0, so that a fern that sees only background still has pixels to credit.
    return np.abs(pixels - background).ravel() + 0.01 * field.shape[3]


class _PixelField(Field):
    """Names pixels, where a block of numbers names columns."""

    def column(self, at: int = 0) -> str:
        return self.columns[0]

    def title(self, at: int = 0) -> str:
        row, column, channel = np.unravel_index(at, tuple(map(int, self.shape[:3])))
        return f"pixel ({row}, {column}{f', {channel}' if self.shape[2] > 1 else ''})"


class PixelFeature(GaussianFeature):
    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(_PixelField(**vars(field)), tuned, n_classes)

    def _block(self, batch: Batch) -> Any:
        return _pixels(batch, self.field)

    _finite = _block  # `_pixels` refuses infinities.

    def oddities(self, batch: Batch) -> Iterator[Oddities]:
        return iter(())  # One pixel's range says little. A wrong scale is refused outright.

    def explain(self, batch: Batch, label: int, against: int, reasons: Reasons) -> None:
        _explain_regions(self.field, *self.gaps(batch, label, against), reasons)


@cache
def _layout(ferns: int, height: int, width: int, channels: int) -> tuple[Array, Array]:
    """Each test's two pixels and threshold. Pixel -1 is always 0, and an unused test never passes.

    The draws come from the kernels' fixed hash, as NumPy's generators may change between releases.
    """
    draws = _arrays.mixed(np.arange(ferns * 17 * 8, dtype=np.uint64)).reshape(ferns, 17, 8) >> np.uint64(8)
    window, tests = draws[:, :1].astype(np.int64), draws[:, 1:].astype(np.int64)
    parts = np.resize(_WINDOWS, ferns)[:, None, None]
    tall, wide = ((side // parts + 1).clip(min(side, 3), side) for side in (height, width))
    rows = window[..., :1] % (height - tall + 1) + tests[..., 0:2] % tall
    columns = window[..., 1:2] % (width - wide + 1) + tests[..., 2:4] % wide
    pixels = (rows * width + columns) * channels + tests[..., 4:6] % channels
    thresholds = np.full((ferns, 16), _CONTRAST)
    # Differences alone cannot tell dark from bright, so one test of each fern looks at a single pixel.
    pixels[:, 0, 1], thresholds[:, 0] = -1, (tests[:, 0, 6] % 100 + 0.5) / 100
    thresholds[np.arange(16) >= np.resize(_BITS, ferns)[:, None]] = np.inf
    return pixels.astype(np.int32), thresholds


class FernFeature(KeyedFeature):
    """A key is a fern's number, and then the sixteen bits of its answers. Each fern is a part."""

    key_meaning: ClassVar = "this pattern of pixels"
    prunable: ClassVar = True

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        self.ferns = int(field.kind.options["ferns"])
        self.tests, self.thresholds = _layout(self.ferns, *map(int, field.shape[:3]))

    def _ids(self, batch: Batch, grow: bool = False) -> Array:
        top, pixels = self.field.shape[3], np.zeros((batch.rows, self.field.width + 1), np.float32)
        pixels[:, :-1] = _pixels(batch, self.field)
        keys = _arrays.fern_keys(
            pixels, self.tests % pixels.shape[1], (self.thresholds * top).astype(np.float32)
        )
        return self.table.find(keys.ravel(), grow)

    def _pixels_of(self, fern: int) -> Array:
        used = self.tests[fern][np.isfinite(self.thresholds[fern])]
        return used[used >= 0]

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        self.table.add(Rows.even(self._ids(batch, grow=True), self.ferns), codes, weights)

    def export(self) -> dict[str, Array]:
        return tables.export_keyed(self.table)[0]

    def restore(self, arrays: Arrays) -> None:
        tables.restore_keyed(self.table, arrays, below=self.ferns << 16)

    def initial_weights(self) -> Array:
        return np.full(self.ferns, np.nan)

    def leave_out(self, held: HeldOut) -> Parts:
        ids = np.ascontiguousarray(self._ids(held.batch).reshape(-1, self.ferns).T)
        scores, informed = np.empty((*ids.shape, self.n_classes)), np.zeros(held.batch.rows, bool)
        for fern, codes in enumerate(ids):
            scores[fern], known = shares.left_out(self.table.dense(codes), _ALPHA * held.unit, held)
            informed |= known
        return Parts(scores, informed, {"alpha": _ALPHA * held.unit})

    def prepare(self, settings: FieldSettings, classes: Classes) -> None:
        self.weights = settings.weights
        self.table.weigh(
            [
                Term(
                    Formula.SHARE,
                    1,
                    0,
                    shares.pseudocounts(settings.chosen.get("alpha", _ALPHA), classes.frequencies),
                )
            ]
        )

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        rows = Rows.even(self._ids(batch), self.ferns, np.tile(self.weights, batch.rows))
        informed |= self.table.score(rows, out) > 0

    def explain(self, batch: Batch, label: int, against: int, reasons: Reasons) -> None:
        """A fern's weight is shared among the pixels that it tests, by how far each stands out.

        Equal shares would put every class's evidence in the same blur, where the most ferns overlap.
        """
        weights = self.table.dense(self._ids(batch), weights=True)
        each = self.weights * (weights[:, label] - weights[:, against])
        image = _pixels(batch, self.field)[0]
        used = np.isfinite(self.thresholds)[..., None] & (self.tests >= 0)
        shares = _prominence(image, self.field)[self.tests] * used
        shares *= (each / shares.sum(axis=(1, 2)))[:, None, None]
        per_pixel = np.bincount(self.tests[used], shares[used], self.field.width)
        _explain_regions(self.field, image, per_pixel, reasons)

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        ids, own, rest = tables.split(self.table, label)
        size, others = classes.weights[label], max(classes.weights.sum() - classes.weights[label], 1e-300)
        for at, strength in most_telling(own, rest, size, others, classes, n):
            pixels = self._pixels_of(tables.key_of(self.table, ids[at]) >> 16)
            rows, columns, _ = np.unravel_index(pixels, tuple(map(int, self.field.shape[:3])))
            name = f"a pattern in {_region(rows.min(), rows.max(), columns.min(), columns.max())}"
            yield TopFeature(
                self.field.column(),
                name,
                float(own[at]),
                float(own[at] / size),
                float(rest[at] / others),
                strength,
            )
