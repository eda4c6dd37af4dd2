"""The few operations in which every scorer describes itself, so that an export needs to know no kind.

An operation reads some cells of a row, and adds a score to each class. It also says whether the row gave it
any evidence: a tuned model answers a row that gave none by its priors alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ..kernels import Array, _arrays

_AT_ONCE = 1 << 20  # Numbers in the dense blocks from which a sparse table is made.


class CannotExport(Exception):
    """A target cannot express part of a model. The arguments are what that is, and the way out."""


@dataclass(frozen=True, eq=False)
class Scores:
    """A sparse table with a row of scores for each cell, leaf or word.

    A slot is a class's number or, counting on from those, the number of a row of `shared`, which is then
    added as many times as the value says. What many rows have in common so costs each of them one entry.
    """

    sizes: Array  # How many entries each row has.
    slots: Array
    values: Array  # float32 where that is precise enough.
    shared: Array  # Some rows x classes.

    @classmethod
    def of(
        cls, keys: Array, make: Callable[[Array], Array], shared: Array, dtype: type = np.float64
    ) -> Scores:
        """With a row for each of the `keys`. `make` gives some of them as dense rows x slots."""
        sizes, slots = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
        values: list[Array] = [np.empty(0, dtype)]
        step = max(_AT_ONCE // sum(shared.shape), 1)
        for start in range(0, len(keys), step):
            block: Array = make(keys[start : start + step]).astype(dtype)
            sizes.append(np.count_nonzero(block, axis=1))
            slots.append(block.nonzero()[1])
            values.append(block[block != 0])
        return cls(np.concatenate(sizes), np.concatenate(slots), np.concatenate(values), shared)

    @classmethod
    def of_classes(cls, n_rows: int, make: Callable[[Array], Array], n_classes: int) -> Scores:
        """For rows that are numbered from 0, and share nothing."""
        return cls.of(np.arange(n_rows), make, np.empty((0, n_classes)))

    def distinct(self) -> tuple[Scores, Array]:
        """The table with equal rows once, the commonest first; and each row's place in that.

        Most words and leaves have a few small counts, so many are equal. Rows are compared by their hashes.
        """
        bits, ends = self.values.astype(np.float64).view(np.uint64), np.cumsum(self.sizes, dtype=np.intp)
        hashes = _arrays.mixed(_arrays.mixed(bits) + self.slots.astype(np.uint64))
        through = np.cumsum(np.append(np.uint64(0), hashes))
        _, firsts, places, times = np.unique(through[ends] - through[ends - self.sizes], True, True, True)
        order = np.lexsort((firsts, -times))
        sizes = self.sizes[firsts[order]].astype(np.intp)
        entries = np.repeat(ends[firsts[order]] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        distinct = Scores(sizes, self.slots[entries], self.values[entries], self.shared)
        return distinct, np.argsort(order)[places]

    def dense(self) -> Array:
        """Rows x classes."""
        n_classes = self.shared.shape[1]
        table = np.zeros((len(self.sizes), sum(self.shared.shape)))
        table[np.repeat(np.arange(len(self.sizes)), self.sizes), self.slots] = self.values
        return table[:, :n_classes] + table[:, n_classes:] @ self.shared


# What operations read.


class Numbers(NamedTuple):
    """Several numbers of a row: one from each column, a column's vector, or with no column the matrix's."""

    columns: tuple[str, ...]
    width: int
    view: str = ""  # "time" reads dates, as days since 1970.
    is_vector: bool = False  # A vector is missing as a whole or not at all.
    is_counts: bool = False  # A negative number is then an error.


@dataclass(frozen=True, eq=False)
class Bins:
    """A number's cell is how many of the `edges` are below it. The last cell is a missing number's."""

    column: str
    view: str
    edges: Array

    @property
    def size(self) -> int:
        return len(self.edges) + 2


@dataclass(frozen=True, eq=False)
class Categories:
    """A category's cell, by its hash (see `Batch.hashes`). The last cell is that of all the others."""

    column: str
    view: str  # Nothing, or a part of a date.
    exact: bool
    hashes: Array
    cells: Array  # For each hash. Two spellings may share a cell.
    size: int


Cells: TypeAlias = Bins | Categories


@dataclass(frozen=True, eq=False)
class Forest:
    """Binary trees, each of whose nodes are listed level by level.

    A row goes to a split's first child if its cell in the tested column is from `low` to `high`.
    """

    cells: tuple[Cells, ...]
    is_leaf: Array  # For each node.
    tested: Array  # For each split, a place among the `cells`.
    lows: Array
    highs: Array

    def links(self) -> tuple[Array, Array]:
        """The roots, and each node's first child. The second comes next, and a leaf is its own."""
        # A tree ends where it has one more leaf than it has splits.
        trees_ended = np.maximum.accumulate(np.cumsum(np.where(self.is_leaf, 1, -1)).clip(0))
        tree = np.r_[0, trees_ended[:-1]]
        children = 2 * np.cumsum(~self.is_leaf) - 1 + tree
        roots = np.flatnonzero(np.diff(tree, prepend=-1))
        return roots, np.where(self.is_leaf, np.arange(len(tree)), children)


NEGATED = "\x01"  # No token has a control character.


class Vocabulary(NamedTuple):
    """The known features of one block of a text. They have spellings, or else numbers.

    An n-gram is the place of its first words in the block before, and that of its last word. Those count
    from 1, and 0 stands for the edge of the text. A bucket is given as a last word.
    """

    spellings: list[str]  # A negated word starts with `NEGATED`.
    firsts: Array
    lasts: Array


@dataclass(frozen=True, eq=False)
class TextBlocks:
    """How a text becomes blocks of features, as in `kernels/text/reader.h`."""

    column: str
    vocabularies: list[Vocabulary]
    ngrams: int
    chars: tuple[int, ...]  # The shortest and longest character n-grams, if there are any.
    char_tokens: int
    negation: bool
    strict_negation: bool
    binary: bool
    edges: bool
    buckets: int


# The operations.


@dataclass(frozen=True, eq=False)
class Constant:
    scores: Array


@dataclass(frozen=True, eq=False)
class Lookup:
    """A row of scores for each combination of the `cells`, of which the last changes fastest."""

    cells: tuple[Cells, ...]
    scores: Scores
    informs: Array  # For each combination, whether it is evidence.


@dataclass(frozen=True, eq=False)
class Trees:
    """The sum of the scores of a row's leaf in each tree. Any cell but a last one is evidence."""

    forest: Forest
    scores: Scores  # For each leaf.


@dataclass(frozen=True, eq=False)
class Linear:
    """Each number x that is present adds constant + slope * (x - centre), with x kept within its limits."""

    numbers: Numbers
    used: Array  # For each number, whether it is evidence.
    centres: Array
    slopes: Array  # Numbers x classes.
    constants: Array  # The same, but perhaps only for the first few numbers.
    limits: Array | None = None  # The lowest of each number, and then the highest.


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Each number x that is present adds constant - d², where d = slope * (x - centre) + offset.

    With `tails`, it adds constant - tails * ln(1 + d²).
    """

    numbers: Numbers
    used: Array
    centres: Array
    slopes: Array  # Numbers x classes, as are the next two.
    offsets: Array
    constants: Array
    tails: float = 0


@dataclass(frozen=True, eq=False)
class Amounts:
    """Each number above 0 adds its column's scores as many times, and a known column's is evidence.

    The sum, with `constant`, is divided by (how many are above 0, plus 1) ** `damping`.
    """

    numbers: Numbers
    known: Array  # The columns that have scores, in order. The last row of scores is for all others.
    scores: Scores
    constant: Array
    damping: float
    binary: bool  # Each counts once.
    zeros_inform: bool = False  # Whether every row is evidence.


@dataclass(frozen=True, eq=False)
class Words:
    """For one block of a text: its known features' scores and `constant`, over (length + 1) ** `damping`.

    An unknown feature counts 1 in the length, and a known one its value in the first shared slot. A known
    feature is evidence, and a missing text adds nothing.
    """

    text: TextBlocks
    block: int
    scores: Scores
    constant: Array
    damping: float
    opposites: Scores | None = None  # What each word adds to the sum if it comes just after a negation.


@dataclass(frozen=True, eq=False)
class Root:
    """Each class's factor times the square root of what some operations add to it, which is not negative."""

    operations: tuple[Operation, ...]
    factors: Array


Operation: TypeAlias = Constant | Lookup | Trees | Linear | Quadratic | Amounts | Words | Root
Operations: TypeAlias = Iterable[Operation]
