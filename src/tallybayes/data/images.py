"""Images in any form (arrays, Pillow images, paths, a file's bytes) as pixels of one shape."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ..errors import InputError, quote
from ..files.images import LARGEST_OWN_SHAPE, SUFFIXES, decode
from ..kernels import Array
from .columns import Spec

_IMAGES_INSPECTED = 48  # Enough to meet a colour image or a second size, and quick even for photographs.
_USUAL_SIZE = (32, 32)


def is_image(cell: Any) -> bool:
    """Whether a cell can be nothing else. A string is an image's path only in a column of that kind."""
    if isinstance(cell, Mapping):
        return cell.keys() == {"bytes", "path"}  # As Hugging Face stores them.
    if isinstance(cell, os.PathLike):
        return os.path.splitext(cell)[1].lower() in SUFFIXES
    return hasattr(cell, "getbands") or getattr(cell, "ndim", 0) > 1


def fitted(images: Array, shape: Sequence[int]) -> Array:
    """Images (rows x height x width x channels) in the (height, width, channels) of `shape`.

    Each new pixel is the mean of the old ones under it, and grey is the mean of the colours.
    """
    height, width, channels = shape
    if images.shape[1:3] != (height, width):
        down, across = _averager(images.shape[1], height), _averager(images.shape[2], width)
        images = (down @ images.transpose(0, 3, 1, 2).astype(np.float32) @ across.T).transpose(0, 2, 3, 1)
    if images.shape[3] != channels:
        images = images.mean(axis=3, keepdims=True) if channels == 1 else images.repeat(channels, axis=3)
    return images


def _averager(old: int, new: int) -> Array:
    """The matrix, new x old, that resizes one side."""
    edges, starts = np.linspace(0, old, new + 1), np.arange(old)
    overlap = (np.minimum(edges[1:, None], starts + 1) - np.maximum(edges[:-1, None], starts)).clip(0)
    return (overlap * new / old).astype(np.float32)


def from_objects(cells: Sequence[Any], spec: Spec) -> Array:
    """A column of images. A missing one has NaN for every pixel."""
    if all(isinstance(cell, np.ndarray) for cell in cells) and len({cell.shape for cell in cells}) == 1:
        return np.stack([_checked(cell, row, spec) for row, cell in enumerate(cells)])
    rows = [row for row, cell in enumerate(cells) if not is_missing(cell)]
    shape = spec.shape
    if len(shape) < 3:
        shape = _choose_shape((opened(cells[row], row, spec) for row in rows), shape)
    column = np.full((len(cells), *shape), np.nan, np.float32)
    for row in rows:
        column[row] = _pixels(opened(cells[row], row, spec), shape, spec)
    return column


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str | bytes) and not cell)


def _choose_shape(images: Any, size: tuple[int, ...]) -> tuple[int, ...]:
    """The first images' own size if they agree on a small one; one channel if all of them are grey."""
    sizes, grey = set(), True
    for image in islice(images, _IMAGES_INSPECTED):
        pixels = np.atleast_3d(image)[..., :3]
        sizes.add(pixels.shape[:2])
        grey = grey and bool((pixels == pixels[..., :1]).all())
    if not size:
        size = sizes.pop() if len(sizes) == 1 and max(max(sizes)) <= LARGEST_OWN_SHAPE[0] else _USUAL_SIZE
    return *size, 1 if grey else 3


def opened(cell: Any, row: int, spec: Spec) -> Any:
    """An array as it is, or else a Pillow image."""
    if isinstance(cell, np.ndarray | list | tuple):
        return _checked(cell, row, spec)
    if isinstance(cell, Mapping):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes) or hasattr(cell, "getbands"):
        return decode(cell, f"{spec.place(row)}, column {quote(spec.name)}: the cell")
    if spec.folder is None or not isinstance(cell, str | os.PathLike):
        forms = "its pixels as nested lists" if spec.folder is None else "an array, a Pillow image or a path"
        raise spec.error(row, f"{quote(cell)} is not an image. Give {forms}.")
    path = next(filter(os.path.isfile, (os.path.join(spec.folder, cell), cell)), None)
    if path is None:
        raise spec.error(row, f"{quote(os.fspath(cell), 200)} is not an image file. Correct the path.")
    name = os.fspath(path)
    return decode(path, name if name.isprintable() else repr(name))


def _checked(cell: Any, row: int, spec: Spec) -> Array:
    problem = "this is not an image. Give numbers of shape (height, width) or (height, width, channels)."
    try:
        pixels = np.asarray(cell)
    except ValueError:  # Its rows differ in length.
        raise spec.error(row, problem) from None
    if pixels.dtype.kind not in "biuf" or pixels.ndim not in (2, 3) or not pixels.size:
        raise spec.error(row, problem)
    return pixels


def _pixels(image: Any, shape: tuple[int, ...], spec: Spec) -> Array:
    channels = shape[2]
    is_file = not isinstance(image, np.ndarray)
    pixels = np.atleast_3d(image)
    if pixels.shape[2] == 4 != channels:  # Transparency.
        pixels = pixels[..., :3]
    if pixels.shape[2] != channels and 1 not in (pixels.shape[2], channels):
        raise InputError(
            f"Column {quote(spec.name)} has images of {pixels.shape[2]} channels and of {channels}. "
            "Convert them to one kind."
        )
    pixels = fitted(pixels[None], shape)[0]
    if not is_file:
        return pixels
    # The range of the pixels tells their scale. So a nearly black image must not seem to run from 0 to 1,
    # and rounding must not take one past 255.
    return pixels.round() if pixels.max() <= 1 else np.minimum(pixels, 255)
