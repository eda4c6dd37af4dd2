"""A file's cells that are not features: its labels, and the columns that are passed through."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import listing
from ..files.reader import Cells, arrow_strings, empty_to_null
from ..files.request import Request
from .columns import Place, Spec, as_strings, spell
from .convert import to_column
from .labels import SEVERAL_LABELS, SeveralLabels, names_in, plain_label
from .tags import indicated, tag_sets

# A list as JSON, Python or NumPy writes one into a cell.
_ITEM = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?\d++""")
_WRITTEN_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[\s,]*+)*+\]")


def as_written(cells: Cells, spec: Spec) -> pa.Array:
    """Cells as a CSV file would have them."""
    if isinstance(cells, pa.StringArray):
        return cells
    return arrow_strings(as_strings(to_column(cells, spec)).tolist())


def as_kept(cells: Cells) -> pa.Array:
    """A column to pass through. Python values keep their type where they share one."""
    if not isinstance(cells, list):
        return cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) else cells
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds:
        return pa.nulls(len(cells))
    if kinds == {int, float} or (len(kinds) == 1 and kinds != {str}):
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return as_written(cells, Spec("", "string"))


def as_labels(cells: Cells, place: Place, typed: bool, request: Request) -> Any:
    """The target column: in its own type if `typed`, and otherwise as trimmed strings."""
    if request.tagged:
        values = cells.to_pylist() if hasattr(cells, "to_pylist") else cells
        values = indicated(values, names_in(request.classes)) or values
        return tag_sets((_tags(cell, typed, request.split_labels) for cell in values), "The target")
    if isinstance(cells, pa.Array) and hasattr(cells.type, "value_field"):
        labels = [_one_label(value or [], place, row) for row, value in enumerate(cells.to_pylist())]
        cells = pa.array(labels, cells.type.value_type)
    elif isinstance(cells, list):
        cells = [
            _one_label(cell, place, row) if isinstance(cell, list) else cell for row, cell in enumerate(cells)
        ]
    if typed:
        return cells
    if isinstance(cells, list):  # A date or a time stays as it is written, since it names a class.
        cells = [cell if isinstance(cell, str | int | float | dict | None) else str(cell) for cell in cells]
    return empty_to_null(pc.utf8_trim_whitespace(as_written(cells, Spec("", "string", place=place))))


def _one_label(labels: list[Any], place: Place, row: int) -> object:
    if any(label != labels[0] for label in labels):
        raise SeveralLabels(f"{place(row)} has several labels ({listing(labels, 4)}). {SEVERAL_LABELS}")
    return labels[0] if labels else None


def _tags(cell: Any, typed: bool, separator: str | None) -> Any:
    """A cell's tags, or None if it is unlabelled. Where cells are split, an empty one has no tags."""
    if isinstance(cell, str) and _WRITTEN_LIST.fullmatch(cell.strip()):
        with suppress(SyntaxError, ValueError):
            cell = [ast.literal_eval(item) for item in _ITEM.findall(cell)]
    if isinstance(cell, str):
        tags = [tag.strip() for tag in (cell.split(separator) if separator else [cell])]
        return tags if separator or tags[0] else None
    if not isinstance(cell, list | tuple | set | np.ndarray):
        if plain_label(cell, "The target") is None:
            return [] if separator else None
        cell = [cell]
    return cell if typed else [spell(tag).strip() for tag in cell if tag is not None]
