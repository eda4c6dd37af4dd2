"""The sample that kinds are inferred from and settings are tuned on.

It is the distinct rows with the smallest content hashes, each with its total weight, so the order
of rows, their batching and the tree in which samples are merged cannot matter.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..kernels import Array, _arrays
from ..kernels._core import Strings
from ..threads import each
from .batch import Batch, floats, is_sparse, stored
from .columns import cell_type, digests, spell, strings
from .hashes import Distinct
from .labels import Label, Labelled, by_name, only, positions, union

SIZE = 10_000  # More rows than this left the fitted weights as they were.
# Texts alone are cheap to hold, and the correction for confused classes gains from more of them.
_MORE_TEXTS = 2
_PER_CLASS = 200  # Enough to place a rare class's bias.
_MOST_NUMBERS = 1 << 25  # Wide rows are fewer, so that the sample takes at most 256 MB,
_FEWEST_ROWS = 300  # but never too few to tune on.


@dataclass(frozen=True)
class Sample:
    rows: Labelled  # In order of hash. A row's weight is that of all its copies.
    hashes: Array
    copies: Array  # How many times each row came.
    class_weights: Array  # For each of `rows.labels`, the weight of all the rows drawn from.
    # The first `size` rows are a fair draw. Any after them are there to give each class enough.
    size: int = SIZE
    # Columns that name rows or groups, and must get no weight.
    identifiers: frozenset[str] = frozenset()
    sparseness: float = 1  # About how many distinct rows there are for each one sampled.

    @classmethod
    def draw(
        cls,
        batches: Iterable[Labelled],
        exact: Callable[[str], bool],
        threads: int = 1,
        identifiers: frozenset[str] = frozenset(),
    ) -> Sample | None:
        """None if there are no rows. The arguments are those of `copy_hashes`."""
        sample = None
        for rows in batches:
            if not rows.rows:
                continue
            whole = cls(
                rows if rows.weights is not None else replace(rows, weights=np.ones(rows.rows)),
                copy_hashes(rows, exact, identifiers, threads),
                np.ones(rows.rows),
                np.bincount(rows.codes, rows.weights, len(rows.labels)).astype(float),
                _size(rows.batch),
                identifiers,
            )
            sample = _smallest([whole] if sample is None else [sample, whole], whole.size)
        return sample

    def __add__(self, other: Sample) -> Sample:
        return _smallest([self, other], self.size)

    def thinned(self, size: int) -> tuple[Sample, Array]:
        """What would have been drawn with this smaller size, and where its rows are in this sample."""
        if size >= min(self.size, self.rows.rows):
            return self, np.arange(self.rows.rows)
        kept = np.flatnonzero(_wanted(self.rows.codes, len(self.rows.labels), size))
        some = self.only(slice(size) if len(kept) == size else kept)
        return replace(some, size=size, sparseness=_sparseness(some.hashes, size)), kept

    def only(self, rows: slice | Array) -> Sample:
        return replace(self, rows=self.rows[rows], hashes=self.hashes[rows], copies=self.copies[rows])

    def part(self, kept: Array) -> Sample:
        """The rows where `kept` is true, as all that there is."""
        rows = only(self.rows, kept)
        class_weights = np.bincount(rows.codes, rows.weights)
        return Sample(rows, self.hashes[kept], self.copies[kept], class_weights, self.size, self.identifiers)

    def renamed(self, rename: Callable[[Label], Label]) -> Sample:
        rows = self.rows.renamed(rename)
        moved = positions(map(by_name(rename), self.rows.labels), rows.labels)
        return replace(self, rows=rows, class_weights=np.bincount(moved, self.class_weights))

    @property
    def weights(self) -> Array:
        assert self.rows.weights is not None
        return self.rows.weights

    @property
    def is_complete(self) -> bool:
        """Whether it holds every row that it was drawn from."""
        return self.sparseness == 1

    @property
    def repeated(self) -> float:
        """The share of rows that repeat an earlier one. Exact if the sample is complete."""
        fair = self.copies[: self.size]
        return float(1 - len(fair) / fair.sum())


def copy_hashes(
    rows: Labelled, exact: Callable[[str], bool], identifiers: Collection[str] = (), threads: int = 1
) -> Array:
    """A hash of each row's cells, label and group. Rows with the same one are copies.

    `exact` tells the columns in which letter case matters. `identifiers` are left out.
    """
    pieces = each(lambda piece: content_hashes(piece.batch, exact, identifiers), rows.pieces(), threads)
    total = np.concatenate(pieces) + strings([spell(label) for label in rows.labels]).hashes(True)[rows.codes]
    return _arrays.mixed(total if rows.groups is None else total + rows.groups)


def content_hashes(batch: Batch, exact: Callable[[str], bool], identifiers: Collection[str] = ()) -> Array:
    """A sum over each row's cells, so that the order of the columns cannot matter."""
    if is_sparse(batch.matrix):
        return _arrays.hash_stored(*stored(batch.matrix), 0)
    if batch.matrix is not None:
        return _arrays.hash_numbers(floats(batch.matrix), 0)
    total = np.zeros(batch.rows, np.uint64)
    for name in batch.columns:
        if name not in identifiers:
            total += column_hashes(batch, name, exact(name))
    return total


def column_hashes(batch: Batch, name: str, exact: bool) -> Array:
    """Salted by the column's name, so that two columns that swap values make another row."""
    column, salt = batch.column(name), _salt(name)
    if isinstance(column, Strings) or (column.dtype.kind == "b" and column.ndim == 1):
        return _arrays.mixed(batch.hashes(name, "", exact) + salt)
    if cell_type(column) == "bytes":
        return _arrays.mixed(digests(column) + salt)
    values = batch.numbers(name, "time") if cell_type(column) == "date" else column
    return _arrays.hash_numbers(floats(values.reshape(batch.rows, -1)), int(salt))


@lru_cache(1024)
def _salt(name: str) -> np.uint64:
    return np.uint64(strings([name]).hashes(False)[0])


def _size(batch: Batch) -> int:
    if [type(column) for column in batch.columns.values()] == [Strings]:
        return _MORE_TEXTS * SIZE
    width = sum(column[:1].size for column in batch.columns.values() if not isinstance(column, Strings))
    if batch.matrix is not None and not is_sparse(batch.matrix):
        width = batch.matrix.shape[1]
    return min(max(_MOST_NUMBERS // max(width, 1), _FEWEST_ROWS), SIZE)


def _wanted(codes: Array, n_classes: int, size: int) -> Array:
    """Of distinct rows in order of hash: the first `size`, and the first few of each class.

    A class's quota only shrinks as classes appear, so a row once dropped is never wanted again.
    """
    wanted = np.arange(len(codes)) < size
    quota = min(_PER_CLASS, size // (2 * n_classes))
    room = quota - np.bincount(codes[:size], minlength=n_classes)
    later = size + np.flatnonzero(room[codes[size:]] > 0)
    later = later[np.argsort(codes[later], kind="stable")]
    classes = codes[later]
    rank_in_class = np.arange(len(later)) - np.searchsorted(classes, classes)
    wanted[later[rank_in_class < room[classes]]] = True
    return wanted


def _smallest(parts: list[Sample], size: int) -> Sample:
    """The sample of the rows of one part or two, which need be neither sorted nor distinct."""
    labels: list[Label] = []
    for part in parts:
        labels = union(labels, part.rows.labels)
    moves = [positions(part.rows.labels, labels) for part in parts]
    codes = np.concatenate([move[part.rows.codes] for move, part in zip(moves, parts, strict=True)])
    class_weights = np.bincount(
        np.concatenate(moves), np.concatenate([part.class_weights for part in parts]), len(labels)
    )

    distinct, first_copy, copy_of = Distinct.of(np.concatenate([part.hashes for part in parts]))
    # There may be as many sets of tags as rows, so they get no quota, and only the sample's are listed.
    tagged = parts[0].rows.tagged
    wanted = np.arange(len(distinct)) < size if tagged else _wanted(codes[first_copy], len(labels), size)
    chosen = first_copy[wanted]

    weights = np.bincount(copy_of, np.concatenate([part.weights for part in parts]))[wanted]
    copies = np.bincount(copy_of, np.concatenate([part.copies for part in parts]))[wanted]
    rows = Labelled(_batch_of(parts, chosen), labels, codes[chosen], weights, _groups_of(parts, chosen))
    if tagged:
        rows = only(rows, np.ones(rows.rows, bool))
        class_weights = np.bincount(rows.codes, weights)
    hashes = distinct[wanted]
    return Sample(rows, hashes, copies, class_weights, size, parts[0].identifiers, _sparseness(hashes, size))


def _sparseness(hashes: Array, size: int) -> float:
    return 1.0 if len(hashes) < size else 2.0**64 / float(hashes[size - 1])


def _batch_of(parts: list[Sample], chosen: Array) -> Batch:
    """The rows with these numbers, which count on from the first part into the second."""
    if len(parts) == 1:
        return parts[0].rows.batch[chosen]
    in_order, border = np.sort(chosen), parts[0].rows.rows
    halves = (
        parts[0].rows.batch[in_order[in_order < border]],
        parts[1].rows.batch[in_order[in_order >= border] - border],
    )
    return Batch.join(halves)[np.searchsorted(in_order, chosen)]


def _groups_of(parts: list[Sample], chosen: Array) -> Array | None:
    if all(part.rows.groups is None for part in parts):
        return None
    groups = [np.zeros(p.rows.rows, np.uint64) if p.rows.groups is None else p.rows.groups for p in parts]
    return np.concatenate(groups)[chosen]
