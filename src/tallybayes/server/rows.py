"""A body's rows, as the model takes them."""

from __future__ import annotations

import base64
from typing import Any

from ..data.labels import TagSet
from ..data.memory import JsonRows
from ..data.names import match
from ..engine.state import State
from ..errors import InputError, listing, quote
from ..files.request import Request
from .wire import Refusal

# A row that leaves out every column is two bytes in a body, but a whole row of cells in memory.
MOST_CELLS = 10_000_000


def unlabelled(rows: list[Any], state: State) -> Any:
    """An `X` of rows that are objects, bare texts, or lists of cells in the columns' order."""
    schema = state.tally.schema
    if len(rows) * (width := schema.width or len(schema.columns)) > MOST_CELLS:
        raise Refusal(413, f"This model takes at most {MOST_CELLS // width:,} rows at once. Send fewer.")
    for at, row in enumerate(rows):
        if not isinstance(row, str | dict | list):
            raise InputError(f"Row {at} is neither an object nor a text. Send each row as one of those.")
        # An array's columns are named 0, 1 and so on. Like any other key, one past the last would be ignored.
        if schema.width and isinstance(row, dict) and len(row) > width and str(width) in row:
            raise InputError(f"Row {at} has more numbers than the model reads. Send {width}.")
    if "image" in schema.columns.values():
        images = [name for name, cells in schema.columns.items() if cells == "image"]
        rows = [_with_images_decoded(row, at, images) for at, row in enumerate(rows)]
    return JsonRows(rows)


def labelled(rows: list[Any], state: State, target: str) -> tuple[Any, list[Any]]:
    """The `X` and `y` of rows that hold their labels in the `target` column."""
    schema = state.tally.schema
    if match(target, schema.columns):
        raise InputError(
            f"The model reads the column {quote(target)}, so that cannot hold the labels. "
            "Start the server with --target and another name."
        )
    objects, labels = [], []
    for at, row in enumerate(rows):
        key = match(target, row) if isinstance(row, dict) else None
        if key is None or row[key] in (None, ""):
            raise InputError(f"Row {at} has no label. Send an object that has the key {quote(target)}.")
        # A question with misspelt keys gets a notice, but such a lesson would do lasting harm.
        if schema.columns and not any(match(name, row) for name in schema.columns):
            raise InputError(
                f"Row {at} has none of the model's columns. Give it some of {listing(schema.columns)}."
            )
        objects.append({name: cell for name, cell in row.items() if name != key})
        is_tag_cell = schema.tagged and isinstance(row[key], str)
        labels.append(tags_in_cell(row[key], schema.separator or None) if is_tag_cell else row[key])
    return unlabelled(objects, state), labels


def tags_in_cell(cell: str, separator: str | None) -> TagSet | None:
    """As training reads such a cell: one tag, several with a separator between, or a list written out."""
    from ..data.raw import as_labels  # It imports PyArrow, which a server needs for nothing else.

    (tags,) = as_labels([cell], str, False, Request(tagged=True, split_labels=separator))
    return tags


def _with_images_decoded(row: Any, at: int, images: list[str]) -> Any:
    """JSON cannot hold bytes, so an image file comes in base64, alone or as a data: URL."""
    if not isinstance(row, dict):
        return row
    row = dict(row)
    for name in images:
        if (key := match(name, row)) and isinstance(row[key], str):
            try:
                row[key] = base64.b64decode(row[key].rpartition("base64,")[2])
            except ValueError:
                raise InputError(
                    f"Row {at}, column {quote(name)} is not base64. Send the image file's bytes in base64."
                ) from None
    return row
