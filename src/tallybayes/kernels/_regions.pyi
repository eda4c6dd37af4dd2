"""Random partitions of a table's rows, and the counts in their leaves. See regions/regions.h.

`codes` is always a C-contiguous uint8 array, rows x columns. A length or an index that does not fit
raises ValueError.
"""

from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

GAP: int  # The code of a missing number, or of a rare or unseen category.
MOST_COLUMNS: int

def grow(
    codes: _Array, pool: _Array, n_drawn: int, least_rows: int, ordered: _Array, chances: _Array, seed: int
) -> bytes:
    """The shape of one partition, grown on `n_drawn` of the rows listed in `pool` (uint32).

    Nodes with at least `least_rows` are split. `ordered` (uint8) marks the columns of numbers, and
    columns are drawn in proportion to `chances`.
    """

class LeafCounts:
    """Counts, each of one entry and one class (both uint32), in any order, arranged for reading."""

    def __init__(
        self, entries: _Array, classes: _Array, counts: _Array, n_entries: int, n_classes: int
    ) -> None: ...
    def add_scores(
        self,
        entries: _Array,
        scales: _Array,
        factor: float,
        out: _Array,
        own: _Array | None = None,
        copies: _Array | None = None,
    ) -> None:
        """Add `factor` times the terms of each row's entries (uint32, partitions x rows) to `out`.

        A count c of class k gives the term ln(1 + c * scales[row, k]); `scales` may have one row for all.
        With `own` (int32), `copies` of each row are first taken from the count of that class.
        """

class Partitions:
    """Shapes that were joined end to end, ready to walk. Their nodes are numbered from 0, across all."""

    shapes: bytes
    width: int
    n_nodes: int
    def __init__(self, shapes: bytes, width: int) -> None: ...
    def __len__(self) -> int: ...
    def first(self, n: int) -> Partitions:
        """The first n partitions, whose nodes keep their numbers."""
    def is_leaf(self) -> _Array: ...
    def leaves(self, codes: _Array) -> _Array:
        """The node where each row ends: partitions x rows."""
    def count(self, leaves: _Array, classes: _Array, weights: _Array | None) -> tuple[_Array, _Array, _Array]:
        """From the rows' `leaves`: each leaf and class (both uint32) that has weight, and its total."""
    def node_counts(self, counts: LeafCounts, cls: int) -> _Array:
        """How much of one class has passed through each node. `counts` has an entry for every node."""
    def credit(self, codes: _Array, counts: _Array, taken: _Array, scales: _Array) -> _Array:
        """Each row's sum of one class's terms, shared among the columns tested on the way: rows x columns.

        A row's term at a node is ln(1 + (counts[node] - taken[row]) * scales[row]).
        """
