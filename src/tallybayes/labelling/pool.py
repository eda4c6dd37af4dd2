"""The rows to label. Copies of a row are one row, which is known by its cells and not by its place.

So the labels still find their rows after the data has been sorted, or has grown.
"""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..data.batch import Batch
from ..data.names import match
from ..data.stream import Stream
from ..engine.inference import Features
from ..engine.sources import open_for_training
from ..errors import InputError, listing, notify
from ..files.request import Notation, Request
from ..files.writing import python_values

# A class's name, or a row's tags, or None for a row that was skipped.
Answer: TypeAlias = str | tuple[str, ...] | None

# The rows are held in memory, at about five times their size.
MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class FileRows:
    """The rows of the data, or of a file of labels."""

    cells: dict[str, list[Any]]  # Every column but the labels, as the files have it.
    labels: list[Any]
    batch: Batch  # The columns to learn from.
    types: Mapping[str, str | None]
    notations: Mapping[str, Notation]

    def row_texts(self, names: Sequence[str]) -> list[str]:
        """A text for each row, which is the same for its copies in a file of any format."""
        columns = (map(_normalised, self.cells[name]) for name in names)
        return list(map("\t".join, zip(*columns, strict=True)))


def read(paths: Sequence[Any], target: str, features: Features = None, **reading: Any) -> FileRows:
    """Files that need not have the `target` column, converted as `train` would."""
    names = column_names(paths[0], **reading)
    label_column = match(target, names)
    unlearned = [label_column] if label_column else []
    with open_for_training(paths, features, Request(ignore=unlearned, keep=names, **reading)) as stream:
        if binary_columns := [
            name for name, held in stream.chunks.types.items() if held in ("image", "bytes")
        ]:
            raise InputError(
                f"The page shows texts and tables, but {listing(binary_columns)} holds images or mail. "
                "Leave it out with --ignore, or sort the files into a folder for each class."
            )
        return _table(stream, label_column)


def read_like(data: FileRows, path: str, target: str) -> FileRows:
    """A file of labels, converted as the data was: its own few rows may not show how dates are written."""
    request = Request(columns=data.types, notations=data.notations, keep=[*data.cells, target])
    if unshared := sorted({*column_names(path)} ^ {*request.keep}):
        raise InputError(
            f"{path} holds the labels of other data: only one of the two has {listing(unshared)}. "
            "Give another --labels, or the --target that it was made with."
        )
    with Stream([path], request) as stream:
        return _table(stream, target)


def column_names(path: Any, **reading: Any) -> list[str]:
    with Stream([path], Request(others=True, other_type="string", **reading)) as stream:
        return list(stream.inputs)


def _table(stream: Stream, label_column: str | None) -> FileRows:
    cells: dict[str, list[Any]] = {name: [] for name in stream.request.keep}
    batches, rows = [], 0
    for chunk in stream.chunks:
        if (rows := rows + chunk.batch.rows) > MOST_ROWS:
            raise InputError(f"The data has over {MOST_ROWS:,} rows. Label a random sample of it.")
        batches.append(chunk.batch)
        for name in cells:
            cells[name] += python_values(chunk.kept[name])
    if not rows:
        raise InputError("There are no rows to label. Give a file that has some.")
    labels = cells.pop(label_column) if label_column else [None] * rows
    return FileRows(cells, labels, Batch.join(batches), stream.chunks.types, stream.chunks.notations())


class Pool:
    """The data's rows, and after them any labelled rows that it no longer has."""

    def __init__(self, data: FileRows, target: str) -> None:
        self.target, self.cells, self.batch, self.size = target, data.cells, data.batch, data.batch.rows
        self.notations = data.notations
        self._texts = data.row_texts(list(self.cells))
        self.ids = list(map(_digest, self._texts))
        self.rows: dict[str, int] = {}  # By id.
        # For each of the data's rows, the first of its copies, which stands for them all.
        self.first_copies = [self.rows.setdefault(id, row) for row, id in enumerate(self.ids)]
        # It is random, yet the same on every run. So the rows that begin it are a fair draw of the data.
        self.order = np.array([self.rows[id] for id in sorted(self.rows)])

    def given(self, answers: Sequence[Answer]) -> dict[int, Answer]:
        """The labels that the data came with, in the random order."""
        votes: dict[int, Counter[Answer]] = defaultdict(Counter)
        for row, answer in zip(self.first_copies, answers, strict=True):
            if answer is not None:
                votes[row][answer] += 1
        if disputed := sum(len(counts) > 1 for counts in votes.values()):
            notify(f"The copies of {disputed:,} rows differ in their labels. Each gets its commonest.")
        return {row: votes[row].most_common(1)[0][0] for row in self.order.tolist() if row in votes}

    def ids_of(self, other: FileRows) -> list[str]:
        """For a table of the same columns."""
        return list(map(_digest, other.row_texts(list(self.cells))))

    def extend(self, other: FileRows, rows: list[int]) -> None:
        """Add these rows of another table. They are learned, but never asked."""
        ids = self.ids_of(other)
        for row in rows:
            self.rows.setdefault(ids[row], len(self.ids))
            self.ids.append(ids[row])
            for name, cells in self.cells.items():
                cells.append(other.cells[name][row])
        self.batch = Batch.join([self.batch, other.batch[np.array(rows)]])

    def search(self, query: str) -> Iterator[int]:
        """The rows that hold all of these words, or parts of words, in any letter case."""
        words = query.casefold().split()
        for row in self.order.tolist():
            text = self._texts[row].casefold()
            if all(word in text for word in words):
                yield row

    def shown(self, row: int, most: int) -> list[tuple[str, str]]:
        """Each column's name, and the first `most` characters of its cell."""
        texts = ((name, _cell_text(cells[row])) for name, cells in self.cells.items())
        return [(name, text[:most] + "…" * (len(text) > most)) for name, text in texts]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if cell is None or cell != cell else str(cell).removesuffix(".0")


def _normalised(cell: Any) -> str:
    """Without what a format may change: line ends, the apostrophe before a formula, and 3.0 for 3."""
    return " ".join(_cell_text(cell).split()).lstrip("' ").removesuffix(".0")


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()
