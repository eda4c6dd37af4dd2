"""Random ferns, the tuned reading of an image (Özuysal, Fua and Lepetit, 2007).

A fern is a fixed handful of yes-or-no tests on pixels that lie close together. Its answers form
one categorical value, so it captures local shape, and its counts merge like any others.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ...data.batch import Batch
from ...kernels import Array, Formula, Rows, Term, _arrays
from ...lazy import cached_property
from ..base import Arrays, FieldSettings
from ..evidence import Reasons, TopFeature, most_telling
from ..held_out import Classes, HeldOut, Parts
from ..kind import Field
from ..oddities import Oddities
from ..scorer import Scorer
from ..shared import shares, tables
from ..shared.keyed import KeyedFeature
from .pixels import area_name, explain_areas, read_pixels

# Most of a fern's patterns are seen only a few times, so a usual pseudocount would drown them.
_ALPHA = 0.03
# The three constants below decide what is counted, so saved models depend on them.
# Long ferns are the most telling once there are thousands of images; short ones work from a few.
_BITS = (16, 16, 16, 16, 16, 16, 16, 6)
# A fern looks at a ninth, a fifth or a half of each side, for texture, parts and outline.
_WINDOWS = (9, 5, 2)
# How much brighter one pixel must be than the other, as a share of the scale. It keeps noise in a flat
# area from passing tests.
_CONTRAST = 0.04
# A fern's answers where all its pixels are alike. Only its first test, of one pixel's brightness, can pass.
_DARK, _LIGHT = 0, 1 << 15
_IMAGES_LOOKED_AT = 128  # `oddities` checks only so many, since it costs half as much as answering them.


@lru_cache(maxsize=8)
def _layout(ferns: int, height: int, width: int, channels: int) -> tuple[Array, Array]:
    """Each test's two pixels and threshold. Pixel -1 is always 0, and an unused test never passes.

    The draws come from the kernels' fixed hash, as NumPy's generators may change between releases.
    """
    # Each fern has eight draws for its window, and eight for each of its sixteen tests.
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


def _prominence(image: Array, field: Field) -> Array:
    """How far each pixel is from the background, which is taken to be the median of the image's border."""
    pixels = np.nan_to_num(image.astype(np.float64)).reshape(*map(int, field.shape[:3]))
    background = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0)
    # Never 0, so that a fern that sees only background still has pixels to credit.
    return np.abs(pixels - background).ravel() + 0.01 * field.shape[3]


class FernFeature(KeyedFeature):
    """A key is a fern's number, and then the sixteen bits of its answers. Each fern is a part."""

    key_meaning: ClassVar = "this pattern of pixels"
    prunable: ClassVar = True

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        self.ferns = int(field.kind.options["ferns"])
        self.tests, self.thresholds = _layout(self.ferns, *map(int, field.shape[:3]))

    def keys(self, batch: Batch) -> tuple[Array, Array]:
        """The patterns of the rows that have an image (rows x ferns), and which rows those are."""
        pixels, thresholds = read_pixels(batch, self.field), self.thresholds * self.field.shape[3]
        present = ~np.isnan(pixels[:, 0])
        present[~present] = ~np.isnan(pixels[~present]).all(axis=1)
        pixels = (pixels if present.all() else pixels[present]).astype(np.float32, copy=False)
        return _arrays.fern_keys(pixels, self.tests, thresholds.astype(np.float32)), present

    def ids(self, batch: Batch, grow: bool = False) -> tuple[Array, Array]:
        """The ids of the rows' patterns (rows x ferns), and which rows have an image. The others' are 0."""
        keys, present = self.keys(batch)
        ids = np.zeros((batch.rows, self.ferns), np.uint32)
        ids[present] = self.table.find(keys.ravel(), grow).reshape(keys.shape)
        return ids, present

    def pixels_of(self, fern: int) -> Array:
        used = self.tests[fern][np.isfinite(self.thresholds[fern])]
        return used[used >= 0]

    def count(self, batch: Batch, codes: Array, weights: Array | None) -> None:
        ids, present = self.ids(batch, grow=True)
        rows = Rows.even(ids[present].ravel(), self.ferns)
        self.table.add(rows, codes[present], None if weights is None else weights[present])

    def export(self) -> dict[str, Array]:
        return tables.export_keyed(self.table)[0]

    def restore(self, arrays: Arrays) -> None:
        tables.restore_keyed(self.table, arrays, below=self.ferns << 16)

    def initial_weights(self) -> Array:
        return np.full(self.ferns, np.nan)

    def leave_out(self, held: HeldOut) -> Parts:
        alpha = held.setting("alpha", _ALPHA * held.unit)
        # Ferns x rows x classes, but in memory with the rows last, as the fit of the weights reads them.
        scores = np.empty((self.ferns, self.n_classes, held.batch.rows), np.float32).transpose(0, 2, 1)
        informed = np.zeros(held.batch.rows, bool)
        for fern, ids in enumerate(np.ascontiguousarray(self.ids(held.batch)[0].T)):
            wanted, places = np.unique(ids, return_inverse=True)
            scores[fern], totals = held.kernel.share_scores(self.table.dense(wanted), places, alpha)
            informed |= totals > 0
        return Parts(scores, informed, {"alpha": alpha})

    def prepared(self, settings: FieldSettings, classes: Classes) -> FernScorer:
        return FernScorer(self, settings, classes)


class FernScorer(Scorer[FernFeature]):
    def __init__(self, feature: FernFeature, settings: FieldSettings, classes: Classes) -> None:
        super().__init__(feature)
        self.table, self.ferns = feature.table, feature.ferns
        self.fern_weights, self.unit = settings.weights, settings.chosen.get("alpha", _ALPHA) / _ALPHA
        pseudocounts = shares.pseudocounts(settings.chosen.get("alpha", _ALPHA), classes.frequencies)
        self.weights = self.table.weigh([Term(Formula.SHARE, 1, 0, pseudocounts)])

    def score(self, batch: Batch, out: Array, informed: Array) -> None:
        rows = Rows.even(
            self.feature.ids(batch)[0].ravel(), self.ferns, np.tile(self.fern_weights, batch.rows)
        )
        informed |= self.weights.score(rows, out) > 0

    def add_terms(self, batch: Batch, contrast: Array, reasons: Reasons) -> None:
        """A fern's weight is shared among the pixels that it tests, by how far each stands out.

        Equal shares would put every class's evidence in the same blur, where the most ferns overlap.
        """
        weights = self.weights.dense(self.feature.ids(batch)[0][0])
        per_fern = self.fern_weights * (weights @ contrast)
        image = read_pixels(batch, self.field)[0]
        used = np.isfinite(self.feature.thresholds)[..., None] & (self.feature.tests >= 0)
        credits = _prominence(image, self.field)[self.feature.tests] * used
        credits *= (per_fern / credits.sum(axis=(1, 2)))[:, None, None]
        per_pixel = np.bincount(self.feature.tests[used], credits[used], self.field.width)
        explain_areas(self.field, image, per_pixel, reasons)

    def _seen(self, answers: int) -> float:
        """How often the ferns have given these answers."""
        keys = np.arange(self.ferns, dtype=np.uint64) << np.uint64(16) | np.uint64(answers)
        return float(self.table.cells(self.table.find(keys))[2].sum())

    def oddities(self, batch: Batch) -> Iterator[Oddities]:
        """Images with too low a range of brightness look blank, and negatives have the other background."""
        keys, _ = self.feature.keys(batch[:: batch.rows // _IMAGES_LOOKED_AT + 1])
        column = [self.field.column()]
        total = max(float(self.table.class_totals().sum()), 1e-300)
        unseen = np.count_nonzero(self.table.find(keys.ravel()) == 0) / self.ferns
        # Each pattern was new once, and new ones only get rarer, so this is on the safe side.
        usual = min(self.table.n_features * self.unit / total, 1)
        yield Oddities(column, "of its patterns of pixels were never seen", unseen, len(keys), usual)

        dark, light = (((keys & np.uint64(0xFFFF)) == flat).sum(axis=1) for flat in (_DARK, _LIGHT))
        seen_dark, seen_light = self._seen(_DARK), self._seen(_LIGHT)
        yield Oddities(column, "of its area is blank", dark.sum() / self.ferns, len(keys), seen_dark / total)
        if seen_flat := seen_dark + seen_light:
            flat = dark + light
            for name, own, seen in ("dark", dark, seen_dark), ("light", light, seen_light):
                found, among = (own / np.maximum(flat, 1)).sum(), int(np.count_nonzero(flat))
                yield Oddities(column, f"of its plain background is {name}", found, among, seen / seen_flat)

    @cached_property
    def _by_class(self) -> tables.ByClass:
        return tables.ByClass(self.table)

    def top(self, label: int, n: int, classes: Classes) -> Iterator[TopFeature]:
        ids, own, rest = self._by_class.split(label)
        size, others = classes.weights[label], max(classes.weights.sum() - classes.weights[label], 1e-300)
        for at, strength in most_telling(own, rest, size, others, classes, n):
            pixels = self.feature.pixels_of(tables.key_of(self.table, ids[at]) >> 16)
            rows, columns, _ = np.unravel_index(pixels, tuple(map(int, self.field.shape[:3])))
            name = f"a pattern in {area_name(rows.min(), rows.max(), columns.min(), columns.max())}"
            here, elsewhere = float(own[at] / size), float(rest[at] / others)
            yield TopFeature(self.field.column(), name, float(own[at]), here, elsewhere, strength)
