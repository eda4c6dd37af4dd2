"""A block: some of a tally's counts, read as a few terms that each get one weight for all tags."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..data.batch import Batch
from ..data.labels import Label, Labelled
from ..data.tags import Members
from ..features.evidence import Reasons
from ..features.operations import Operations
from ..kernels import Array, Rows


class LeftOut(NamedTuple):
    """For rows that are to be scored as if the counts lacked `copies` of each."""

    copies: Array
    rows: Array  # Each row's number, once for each of its tags, rising,
    classes: Array  # and that tag's class.

    @classmethod
    def of(cls, rows: Labelled, classes: Sequence[Label], copies: Array) -> LeftOut:
        owners, own = Members(rows.labels, classes).pairs(rows.codes)
        return cls(copies, owners[own > 0], own[own > 0])

    def within(self, piece: slice) -> LeftOut:
        start, end = np.searchsorted(self.rows, (piece.start, piece.stop))
        return LeftOut(self.copies[piece], self.rows[start:end] - piece.start, self.classes[start:end])

    def own_shares(self, sizes: Array) -> Array:
        """The share of the other rows that has each of a row's own tags."""
        copies = self.copies[self.rows]
        return share_of(sizes[self.classes] - copies, sizes[0] - copies)

    def listed(self, values: Array) -> Rows:
        starts = np.searchsorted(self.rows, np.arange(len(self.copies) + 1))
        return Rows(self.classes.astype(np.uint32), starts, values)


# Given a run of a batch's rows, it fills terms x rows x classes.
Filler: TypeAlias = Callable[[slice, LeftOut | None, Array], None]


class Block(ABC):
    """It is valid until the counts change, and any number of threads may use it."""

    is_derived = False  # Whether it reads an interaction of columns that have blocks of their own.
    default_weights: tuple[float, ...]  # Those before tuning, toward which tuning shrinks.
    # Whether tuning fits one factor for all its weights. A column has too few values to fit each weight.
    is_tied = False

    @abstractmethod
    def read(self, batch: Batch) -> Filler:
        """Look the rows up once. With many tags, their terms fit in memory only a few rows at a time."""

    @abstractmethod
    def explain(self, row: Batch, tag: int, weights: Array, reasons: Reasons) -> None:
        """Add contributions that sum to one row's weighted terms for the class `tag`."""

    @abstractmethod
    def operations(self, weights: Array) -> Operations:
        """For an export: the weighted terms of every tag."""


def share_of(tagged: Array, rows: Array) -> Array:
    """The share of the rows that have a tag, smoothed so that it is never 0 or 1."""
    rows = np.maximum(rows, 0)
    return (np.clip(tagged, 0, rows) + 0.5) / (rows + 1)


def logit(shares: Array) -> Array:
    return np.log(shares) - np.log1p(-np.minimum(shares, 1 - 1e-15))


def sigmoid(logits: Array) -> Array:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))
