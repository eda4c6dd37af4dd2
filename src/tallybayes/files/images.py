"""Decoding images. `data.images` brings them to one shape."""

from __future__ import annotations

import io
import os
import warnings
from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError, quote, require

SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm"}
LARGEST_OWN_SHAPE = (64, 64, 3)
_FORMATS = ["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM"]  # Not EPS, for which Pillow runs a program.


def decode(image: Any, name: str) -> Any:
    """A path, a file's bytes or a Pillow image as a viewer shows it: upright, on white, 8-bit grey or RGB."""
    pillow = require("PIL.Image", "images")
    try:
        with warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning):
            if not isinstance(image, bytes | str | os.PathLike):
                return _as_shown(image, name)
            with pillow.open(
                io.BytesIO(image) if isinstance(image, bytes) else image, formats=_FORMATS
            ) as file:
                return _as_shown(file, name)
    except InputError:
        raise
    except pillow.DecompressionBombError:
        problem = f"has more than {limits.IMAGE_PIXELS:,} pixels, which is the limit. Scale it down."
    except pillow.UnidentifiedImageError:
        problem = f"cannot be read as an image. Save it as one of {', '.join(_FORMATS)}, or remove it."
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or quote(str(error), 120)
        problem = f"cannot be read as an image: {reason}. Replace or remove it."
    raise InputError(f"{name} {problem}")


def _as_shown(file: Any, name: str) -> Any:
    pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
    if file.width * file.height > limits.IMAGE_PIXELS:
        raise pillow.DecompressionBombError
    image = operations.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255, not scale them.
        image = pillow.fromarray(_eight_bits(image, file.format, name))
    if image.has_transparency_data:
        image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L" if image.mode in ("L", "1") else "RGB")


def _eight_bits(image: Any, format: str | None, name: str) -> Any:
    """Pixels whose range is known. Scaling others each by its own range would hide which is brighter."""
    pixels = np.asarray(image)
    if image.mode.startswith("I;16") or (image.mode == "I" and format in ("PNG", "PPM")):  # 16 bits at most.
        return (pixels >> 8).astype(np.uint8)
    if image.mode == "F" and pixels.min() >= 0 and pixels.max() <= 1:
        return (255 * pixels).round().astype(np.uint8)
    what = "floating-point" if image.mode == "F" else "signed or 32-bit"
    raise InputError(
        f"{name} has {what} pixels from {pixels.min():g} to {pixels.max():g}, whose scale is not known. "
        "Save it with 8 or 16 bits a pixel, or as floats from 0 to 1."
    )
