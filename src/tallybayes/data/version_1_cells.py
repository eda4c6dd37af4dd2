"""Cells as a saved model of format version 1 learned them, so that it answers and forgets as it did.

That version converted files and tables in memory differently. The schema's `legacy` says which the model
was trained from: "files" or "memory".
"""

from __future__ import annotations

from datetime import date, time, timedelta
from typing import Any

import numpy as np

from . import images
from .columns import Spec, as_strings, strings
from .convert import as_arrow, is_for_arrow, to_column


def adapted(cells: Any, spec: Spec, trained_from: str, from_file: bool) -> Any:
    """Cells that today's conversion reads as that model read the given ones."""
    if spec.wanted == "image" and getattr(cells, "ndim", 1) == 1:
        listed = cells.to_pylist() if hasattr(cells, "to_pylist") else list(cells)
        return [_resized(cell, row, spec) for row, cell in enumerate(listed)]
    if is_for_arrow(cells) and not hasattr(cells, "iloc") and str(getattr(cells, "dtype", "")) != "Object":
        cells = _from_arrow(as_arrow(cells), spec, trained_from)
    elif trained_from == "files":
        cells = _times_as_in_files(cells, spec)
    if from_file and spec.wanted == "string":  # An empty text was a missing one.
        return strings([text or None for text in as_strings(to_column(cells, spec)).tolist()])
    return cells


def _times_as_in_files(cells: Any, spec: Spec) -> Any:
    """Python's and NumPy's durations as microseconds; dates and times among categories as their text."""
    kind = getattr(getattr(cells, "dtype", None), "kind", "O")
    if kind not in "Om":
        return cells
    present = [cell for cell in cells if cell is not None] if kind == "O" else []
    if spec.wanted == "string" and present and all(isinstance(c, date | time | timedelta) for c in present):
        return [None if cell is None else str(cell) for cell in cells]
    if kind == "m" or any(isinstance(cell, timedelta | np.timedelta64) for cell in present):
        seconds = to_column(cells, spec)
        return np.round(seconds * 1e6) if isinstance(seconds, np.ndarray) else seconds
    return cells


def _from_arrow(cells: Any, spec: Spec, trained_from: str) -> Any:
    import pyarrow as pa

    if trained_from == "files" and pa.types.is_duration(cells.type):
        return cells.cast(pa.duration("us"), safe=False).cast(pa.int64())
    if trained_from == "files" and spec.wanted == "string" and pa.types.is_temporal(cells.type):
        return cells.cast(pa.large_string())
    return cells.cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells


def _resized(cell: Any, row: int, spec: Spec) -> Any:
    """Image files were left to Pillow's resizer."""
    if images.is_missing(cell) or isinstance(cell, float):  # pandas has NaN for a gap.
        return None
    if isinstance(image := images.opened(cell, row, spec), np.ndarray):
        return cell
    height, width, channels = spec.shape
    return image.convert("L" if channels == 1 else "RGB").resize((width, height), reducing_gap=3)
