"""The cell type of each of a file's columns: as the file states it, or else as its first values show."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from ..files.names import fold
from ..files.source import RawBlock, strings
from . import images, vectors
from .cells import infer, present
from .columns import CellType, Spec
from .layout import Layout
from .raw import as_written

_SAMPLE_ROWS = 10_000


def infer_types(
    given: Mapping[str, CellType | None], layouts: list[Layout], blocks: Iterable[tuple[Layout, RawBlock]]
) -> dict[str, CellType | None]:
    """The `given` types, filled in. Only as many `blocks` are read as are needed.

    A type stays None where the stated one leaves a choice that converting the cells will make.
    """
    types, unknown = dict(given), []
    for key in (key for key in given if given[key] is None):
        stated = (layout.source.types.get(layout.columns[key]) for layout in layouts if key in layout.columns)
        if (kind := next((kind for kind in stated if kind not in (None, pa.null())), None)) is not None:
            types[key] = "bytes" if layouts[0].source.format == "mail" else _stated_type(kind)
        elif fold(key) == "text":
            types[key] = "string"
        else:
            unknown.append(key)
    samples, evident = _samples(unknown, blocks if unknown else ())
    return types | {
        key: evident.get(key) or infer(samples[key], key, layouts[0].source.name) for key in unknown
    }


def _stated_type(kind: pa.DataType) -> CellType | None:
    is_a = pa.types
    if is_a.is_timestamp(kind) or is_a.is_date(kind):
        return "date"
    if is_a.is_integer(kind) or is_a.is_floating(kind) or is_a.is_decimal(kind) or is_a.is_temporal(kind):
        return "number"
    if is_a.is_struct(kind) and images.is_image({field.name: None for field in kind}):
        return "image"
    return "string" if kind in (pa.string(), pa.bool_()) else None


def _samples(
    keys: list[str], blocks: Iterable[tuple[Layout, RawBlock]]
) -> tuple[dict[str, pa.Array], dict[str, CellType]]:
    """Each column's first values as strings, from however far in; and the types of images and vectors."""
    found = {key: [strings([])] for key in keys}
    evident: dict[str, CellType] = {}
    wanting, rows = keys, 0
    for layout, block in blocks:
        for key in wanting:
            cells = block.cells[layout.columns[key]]
            if isinstance(cells, list) and (kind := _structure(cells)):
                evident.setdefault(key, kind)
                continue
            cells = as_written(cells, Spec(key, "string")).drop_null()
            values = present(cells[:_SAMPLE_ROWS]).drop_null()
            found[key].append(values if len(values) else present(cells).drop_null()[:_SAMPLE_ROWS])
        # A block that does not end its file is a full one, which is enough even if its rows are few.
        rows += block.rows if block.done == 1 else _SAMPLE_ROWS
        if rows >= _SAMPLE_ROWS:
            wanting = [key for key in wanting if key not in evident and not any(map(len, found[key]))]
            if not wanting:
                break
    return {key: pa.concat_arrays(arrays) for key, arrays in found.items()}, evident


def _structure(cells: list[Any]) -> CellType | None:
    cells = [cell for cell in cells if cell is not None]
    if cells and images.is_image(cells[0]):
        return "image"
    return "list" if cells and vectors.are_vectors(cells) else None
