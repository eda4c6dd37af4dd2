"""Image files as pixel arrays of one shape."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import limits
from ..errors import InputError, quote, require
from .inputs import display

Shape = tuple[int, int, int]

SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"}
LARGEST_OWN_SHAPE = (64, 64, 3)
_FORMATS = ["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM"]  # Not EPS, for which Pillow runs a program.


def choose_shape(paths: Sequence[Path]) -> Shape:
    """The first images' own size if they agree on a small one, else 32 x 32; one channel if all are grey."""
    sizes, grey = set(), True
    for path in paths[:48]:
        image = _open(path)
        sizes.add((image.height, image.width))
        grey = grey and not np.ptp(np.asarray(image.resize((64, 64))), axis=2).any()
    height, width = sizes.pop()
    if sizes or max(height, width) > LARGEST_OWN_SHAPE[0]:
        height = width = 32
    return height, width, 1 if grey else 3


def load(paths: Sequence[Path], shape: Shape) -> NDArray[np.uint8]:
    height, width, channels = shape
    pixels = np.empty((len(paths), *shape), np.uint8)
    for i, path in enumerate(paths):
        image = _open(path).convert("L" if channels == 1 else "RGB").resize((width, height), reducing_gap=3)
        pixels[i] = np.asarray(image).reshape(shape)
    return pixels


def _open(path: Path) -> Any:
    """An image as a viewer shows it: upright, on white, in 8-bit RGB."""
    pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning),
            pillow.open(path, formats=_FORMATS) as file,
        ):
            if file.width * file.height > limits.IMAGE_PIXELS:
                raise pillow.DecompressionBombError
            image = operations.exif_transpose(file)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit values, not scale them.
            image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
    except pillow.DecompressionBombError:
        problem = f"has more than {limits.IMAGE_PIXELS:,} pixels, which is the limit. Scale it down."
    except (OSError, ValueError, SyntaxError) as error:
        problem = f"cannot be read as an image: {quote(str(error), 120)}. Replace or remove it."
    raise InputError(f"{display(path)} {problem}")
