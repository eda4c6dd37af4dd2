"""Rows with any number of tags: reading the tags, and spreading each row over its classes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import Any, TypeAlias

import numpy as np

from ..errors import InputError, quote
from ..kernels import Array
from .batch import is_sparse
from .labels import Label, Labelled, TagSet, names_in, positions, read_labels, union

ALL_ROWS = TagSet()  # The class in which a tagger counts every row.

_SEQUENCES = list, tuple, np.ndarray
_LISTS = *_SEQUENCES, set, frozenset
_Ones: TypeAlias = tuple[Array, Array, tuple[int, int]]  # The rows and columns of a matrix's ones; its shape.


def read_tags(y: Any, known: Sequence[Label] = ()) -> tuple[list[TagSet | None], list[Label]]:
    """Each row's tags; and the tags that an indicator matrix has columns for, even if no row has them.

    Columns without names are the `known` tags if they are as many, and are otherwise numbered from 0.
    """
    if y is None or isinstance(y, str | dict) or not hasattr(y, "__getitem__"):
        raise InputError(f"y is {quote(y)}. Give a list of tags for each row, or an indicator matrix.")
    columns = getattr(y, "column_names", getattr(y, "columns", None))
    if columns is not None:
        y = np.asarray(y)
    elif not (is_sparse(y) or isinstance(y, np.ndarray)):
        y = y.to_pylist() if hasattr(y, "to_pylist") else y.to_list() if hasattr(y, "to_list") else list(y)
    if (ones := _find_ones(y, len(known))) is None:
        if getattr(y, "ndim", 1) == 2 and columns is not None and len(columns) == 1:
            y = y[:, 0]
        elif is_sparse(y) or (getattr(y, "ndim", 1) == 2 and y.dtype.kind == "f" and columns is not None):
            raise InputError("y has a value that is neither 0 nor 1. Give 1 where a row has a tag, else 0.")
        return tag_sets(y, "y"), []
    return _tags_of_ones(ones, columns, known)


def indicated(cells: list[Any], known: Sequence[Label]) -> list[TagSet | None] | None:
    """Each row's tags, if a column's cells are the rows of an indicator matrix."""
    ones = _find_ones(cells, len(known))
    return ones and _tags_of_ones(ones, None, known)[0]


def _tags_of_ones(
    ones: _Ones, columns: Any, known: Sequence[Label]
) -> tuple[list[TagSet | None], list[Label]]:
    rows, tag_columns, (n_rows, width) = ones
    if columns is None and len(known) != width and any(isinstance(tag, str) for tag in known):
        raise InputError(
            f"y has {width} columns, but the model has {len(known)} tags. "
            "Give a column for each of classes_, a table whose columns are named, or lists of tags."
        )
    names = list(columns if columns is not None else known if len(known) == width else range(width))
    bounds = np.searchsorted(rows, np.arange(n_rows + 1)).tolist()
    tags = [names[column] for column in tag_columns.tolist()]
    return tag_sets([tags[start:end] for start, end in pairwise(bounds)], "y"), read_labels(names)[0]


def _find_ones(y: Any, n_known: int) -> _Ones | None:
    """None unless `y` is a matrix of zeros and ones."""
    if is_sparse(y):
        y = y.tocsr()
        return (*y.nonzero(), y.shape) if np.isin(y.data, (0, 1)).all() else None
    if getattr(y, "ndim", 1) == 1:
        # Lists are the rows of a matrix only if they are all as long and hold nothing but 0 and 1.
        width = len(y[0]) if len(y) and isinstance(y[0], _SEQUENCES) else 0
        if width < 2 or isinstance(y[0][0], str):
            return None
        if not all(isinstance(cell, _SEQUENCES) and len(cell) == width for cell in y):
            return None
        # [0, 1] may also list the tags 0 and 1. It does if every row has it, or if the tags are not two.
        pairs = {tuple(cell) for cell in y} if width == 2 else set()
        if pairs == {(0, 1)} or (pairs and pairs <= {(0, 1), (1, 0)} and n_known not in (0, 2)):
            return None
        y = np.array([list(cell) for cell in y], object)
    if y.ndim != 2 or y.dtype.kind not in "biufO" or not ((y == 0) | (y == 1)).all():
        return None
    rows, columns = np.nonzero(y == 1)
    return rows, columns, y.shape


def tag_sets(cells: Iterable[Any], name: str) -> list[TagSet | None]:
    """The tags in each cell, which is a list of them or just one. None where the cell is missing."""
    cells = list(cells)
    lists = [cell if isinstance(cell, _LISTS) else (cell,) for cell in cells]
    tags, codes = read_labels(list(chain.from_iterable(lists)), name)
    unread_codes, made = iter(codes.tolist()), {}
    found: list[TagSet | None] = []
    for cell, own in zip(cells, lists, strict=True):
        if (key := tuple(islice(unread_codes, len(own)))) not in made:
            made[key] = TagSet(tags[code] for code in sorted(set(key)) if code >= 0 and tags[code] != "")
        is_missing = not isinstance(cell, _LISTS) and key == (-1,)
        found.append(None if is_missing else made[key])
    return found


def classes_of(tags: Iterable[Label]) -> list[TagSet]:
    """The classes of a tally that counts these tags."""
    return union([ALL_ROWS], [TagSet((tag,)) for tag in tags])


class Members:
    """Which of a tally's classes each of some sets of tags is counted in."""

    def __init__(self, labels: Sequence[TagSet], classes: Sequence[TagSet]) -> None:
        self._sizes = np.array([1 + len(label) for label in labels], np.intp)
        self._starts = np.cumsum(self._sizes) - self._sizes
        # None stands for the class of all rows, since it is never a tag.
        names = chain.from_iterable((None, *label) for label in labels)
        self._classes = positions(names, [None, *names_in(classes)])

    @classmethod
    def of(cls, rows: Labelled) -> Members:
        """Among the classes of these rows alone."""
        return cls(rows.labels, classes_of(names_in(rows.labels)))

    def pairs(self, codes: Array) -> tuple[Array, Array]:
        """For rows with these labels: each row once for each of its classes, and that class, or else -1."""
        sizes = self._sizes[codes]
        rows = np.repeat(np.arange(len(codes)), sizes)
        shifts = self._starts[codes] - (np.cumsum(sizes) - sizes)
        return rows, self._classes[np.arange(len(rows)) + shifts[rows]]


def spread(batches: Iterable[Labelled]) -> Iterator[Labelled]:
    """Rows as a tally counts them: one with tags comes once as one of all rows, and once for each tag."""
    for rows in batches:
        if not rows.tagged:
            yield rows
            continue
        classes = classes_of(names_in(rows.labels))
        members = Members(rows.labels, classes)
        for piece in (rows[cut] for cut in rows.batch.cuts()):
            repeated, codes = members.pairs(piece.codes)
            yield replace(piece[repeated], labels=classes, codes=codes)
