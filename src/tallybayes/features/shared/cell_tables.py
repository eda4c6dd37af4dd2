"""Tables with a row for each cell and a column for each class, in memory that follows the work.

With a few classes such a table is tiny. With 100,000 it would take gigabytes, nearly all for zero counts
and for cells that nobody asks about.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...data.batch import is_sparse
from ...kernels import Array, _arrays

_SMALL = 1 << 17  # Numbers in a table that is simply made whole: a megabyte.


def tabulate(rows: Array, classes: Array, counts: Array, shape: tuple[int, int]) -> Any:
    """The sum of the counts in each row and class: an array if it is small, and else a CSR matrix."""
    if shape[0] * shape[1] <= _SMALL:
        sums = np.bincount(rows * shape[1] + classes, counts, shape[0] * shape[1])
        return sums.astype(np.float64, copy=False).reshape(shape)
    from scipy.sparse import csr_array

    return csr_array((counts, (rows, classes)), shape)


def dense_rows(block: Any) -> Array:
    return np.asarray(block.toarray() if is_sparse(block) else block, np.float64)


def distinct(rows: Array, n_rows: int) -> tuple[Array, Array]:
    """The rows that occur, in order, and each one's place among them. It is `np.unique` without a sort."""
    occurs, places = np.zeros(n_rows, bool), np.empty(n_rows, np.int64)
    occurs[rows] = True
    (wanted,) = occurs.nonzero()
    places[wanted] = np.arange(len(wanted))
    return wanted, places.take(rows)


class ScoreTable:
    """Rows of scores that are worked out when they are first needed."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self.whole: Array | None = None

    def add(self, rows: Array, out: Array, make: Callable[[Array], Array]) -> None:
        """Add the table's `rows` to those of `out`. `make` works out any rows of the table."""
        # The whole table is kept once it is small, or not much larger than the answers.
        if self.whole is None and self.n_rows * out.shape[1] <= max(_SMALL, 4 * out.size):
            self.whole = np.ascontiguousarray(make(np.arange(self.n_rows)))
        if self.whole is not None:
            _arrays.add_chosen(self.whole, rows, out)
        else:
            wanted, places = distinct(rows, self.n_rows)
            _arrays.add_chosen(np.ascontiguousarray(make(wanted)), places, out)
