"""The sample that kinds are inferred from and settings are tuned on.

It is the distinct rows with the smallest content hashes, each with its total weight, so the order
of rows, their batching and the tree in which samples are merged cannot matter.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..kernels import Array, _arrays
from ..kernels._core import Strings
from ..threads import each
from .batch import Batch, floats, is_sparse, stored
from .columns import as_strings, spell, strings
from .labels import Label, Labelled, positions, union

SIZE = 10_000
_PER_CLASS = 200
_MOST_NUMBERS = 1 << 25


@dataclass(frozen=True)
class Sample:
    rows: Labelled  # In order of hash. A row's weight is that of all its copies.
    hashes: Array
    copies: Array
    size: int = SIZE
    identifiers: frozenset[str] = frozenset()  # Columns that do not tell its rows apart.

    @classmethod
    def draw(
        cls,
        batches: Iterable[Labelled],
        exact: Callable[[str], bool],
        threads: int = 1,
        identifiers: frozenset[str] = frozenset(),
    ) -> Sample | None:
        """None if there are no rows.

        `exact` tells the columns in which letter case matters. Rows that differ only in
        `identifiers` are copies.
        """
        sample = None
        for rows in batches:
            if not rows.rows:
                continue
            by_label = strings([spell(label) for label in rows.labels]).hashes(True)
            content = each(lambda piece: _hashes(piece.batch, exact, identifiers), rows.pieces(), threads)
            hashes = _arrays.mixed(np.concatenate(content) + by_label[rows.codes])
            weighted = rows if rows.weights is not None else replace(rows, weights=np.ones(rows.rows))
            whole = cls(weighted, hashes, np.ones(rows.rows), _size(rows.batch), identifiers)
            sample = _smallest([whole] if sample is None else [sample, whole], whole.size)
        return sample

    def __add__(self, other: Sample) -> Sample:
        return _smallest([self, other], self.size)

    def thinned(self, size: int) -> Sample:
        return self if size >= self.size else _smallest([self], size)

    def renamed(self, rename: Callable[[Label], Label]) -> Sample:
        return replace(self, rows=self.rows.renamed(rename))

    @property
    def weights(self) -> Array:
        assert self.rows.weights is not None
        return self.rows.weights

    @property
    def sparseness(self) -> float:
        """About how many distinct rows there are for each one sampled."""
        return 2.0**64 / float(self.hashes[self.size - 1]) if len(self.hashes) >= self.size else 1.0

    @property
    def repeated(self) -> float:
        """The share of rows that repeat an earlier one. Exact unless there are over `size` distinct rows."""
        even = self.copies[: self.size]
        return float(1 - len(even) / even.sum())


def _size(batch: Batch) -> int:
    width = sum(column[:1].size for column in batch.columns.values() if not isinstance(column, Strings))
    if batch.matrix is not None and not is_sparse(batch.matrix):
        width = batch.matrix.shape[1]
    return int(np.clip(_MOST_NUMBERS // max(width, 1), 300, SIZE))


def _smallest(parts: list[Sample], size: int) -> Sample:
    labels: list[Label] = []
    for part in parts:
        labels = union(labels, part.rows.labels)
    codes = np.concatenate([positions(part.rows.labels, labels)[part.rows.codes] for part in parts])
    hashes, first, copy_of = np.unique(
        np.concatenate([p.hashes for p in parts]), return_index=True, return_inverse=True
    )
    codes = codes[first]
    # Each class keeps its own smallest too, so that a rare one is seen. The quota only shrinks as
    # classes appear, so a row once dropped is never wanted again.
    by_class = np.argsort(codes, kind="stable")
    rank = np.arange(len(codes)) - np.searchsorted(codes[by_class], codes[by_class])
    keep = np.arange(len(codes)) < size
    keep[by_class[rank < min(_PER_CLASS, size // (2 * len(labels)))]] = True
    weights = np.bincount(copy_of, np.concatenate([part.weights for part in parts]))[keep]
    copies = np.bincount(copy_of, np.concatenate([part.copies for part in parts]))[keep]
    chosen = first[keep]
    if len(parts) == 1:
        batch = parts[0].rows.batch[chosen]
    else:
        in_order, border = np.sort(chosen), parts[0].rows.rows
        halves = (
            parts[0].rows.batch[in_order[in_order < border]],
            parts[1].rows.batch[in_order[in_order >= border] - border],
        )
        batch = Batch.join(halves)[np.searchsorted(in_order, chosen)]
    return Sample(
        Labelled(batch, labels, codes[keep], weights), hashes[keep], copies, size, parts[0].identifiers
    )


def _hashes(batch: Batch, exact: Callable[[str], bool], identifiers: Collection[str]) -> Array:
    """A sum over cells, each salted by its column's name, so that column order cannot matter."""
    if is_sparse(batch.matrix):
        return _arrays.hash_stored(*stored(batch.matrix), 0)
    if batch.matrix is not None:
        return _arrays.hash_numbers(floats(batch.matrix), 0)
    total = np.zeros(batch.rows, np.uint64)
    for name, column in batch.columns.items():
        if name in identifiers:
            continue
        salt = strings([name]).hashes(False)[0]
        if isinstance(column, Strings) or (column.dtype.kind == "b" and column.ndim == 1):
            total += _arrays.mixed(as_strings(column).hashes(exact(name)) + salt)
        else:
            values = batch.numbers(name, "time") if column.dtype.kind == "M" else column
            total += _arrays.hash_numbers(floats(values.reshape(batch.rows, -1)), int(salt))
    return total
