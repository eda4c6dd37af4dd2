"""Merging, saving and reading the count tables that most kinds are built on."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..errors import quote
from ..kernels import Array
from ..kernels._core import Strings, Table
from .base import Arrays, NotCounted, Step


def stage(
    ours: Table,
    theirs: Table,
    which: Array,
    into: Array,
    classes: Array,
    scale: float,
    name: Callable[[int], str],
) -> list[Step]:
    """The step that merges ids `which` of theirs into our ids `into`. `name` describes one of theirs."""
    if scale > 0 and classes.min(initial=0) >= 0:
        ours.prepare(theirs, which, into)
        return [(ours.merge, (theirs, which, into, classes, scale))]
    # Only a private copy is ever subtracted from, so this may fail half-way.
    try:
        ours.merge(theirs, which, into, classes, scale)
    except ArithmeticError as error:
        raise NotCounted(quote(name(error.args[0]))) from None
    return []


def spelling(table: Table, id: int) -> tuple[str, bool]:
    """A word or category, and whether it is negated."""
    raw = table.spell(np.array([id], np.uint32))[1].tobytes()
    return raw.removeprefix(b"\xff").decode(errors="replace"), raw.startswith(b"\xff")


def key_of(table: Table, id: int) -> int:
    return int(table.keys(np.array([id], np.uint32))[0])


def split(table: Table, label: int) -> tuple[Array, Array, Array]:
    """The ids that have counts, with each one's count in a class and in all the others."""
    ids = table.live()
    sizes, classes, counts = table.cells(ids)
    owner = np.repeat(np.arange(len(ids)), sizes)
    own, rest = (np.bincount(owner, counts * side, len(ids)) for side in (classes == label, classes != label))
    return ids, own, rest


def exceeds(table: Table, rows: Array) -> bool:
    """Whether some count is over its class's number of rows."""
    _, classes, counts = table.cells(table.live())
    return bool((counts > rows[classes] * (1 + 1e-6)).any())


def _frequent_first(table: Table, ids: Array, order: Array) -> Array:
    """Frequent features first, as training leaves them: they then share cache lines once loaded.

    Within a band the order is that of the keys. The order of arrival would spell out the first rows.
    """
    sizes, _, counts = table.cells(ids)
    totals = np.bincount(np.repeat(np.arange(len(ids)), sizes), counts, len(ids))
    bands = np.clip(-np.frexp(totals * 1.001)[1], -127, 0).astype(np.int8)
    return order[np.argsort(bands[order], kind="stable")]


def _export_counts(table: Table, ids: Array) -> dict[str, Array]:
    return dict(zip(("sizes", "classes", "counts"), table.cells(ids), strict=True))


def export_spelled(table: Table) -> tuple[dict[str, Array], Array]:
    """The arrays, and the ids in the order saved."""
    import pyarrow as pa
    import pyarrow.compute as pc

    ids = table.live()
    offsets, data = table.spell(ids)
    spellings = pa.Array.from_buffers(
        pa.large_binary(), len(ids), [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    )
    order = np.frombuffer(pc.sort_indices(spellings).buffers()[1] or b"", np.int64, len(ids))
    ids = ids[_frequent_first(table, ids, order)]
    offsets, data = table.spell(ids)
    lengths = np.diff(offsets).astype(np.uint32)
    return {"lengths": lengths, "spellings": data, **_export_counts(table, ids)}, ids


def export_keyed(
    table: Table, rekey: Callable[[Array], Array] = lambda keys: keys
) -> tuple[dict[str, Array], Array]:
    ids = table.live()
    keys = rekey(table.keys(ids))
    order = _frequent_first(table, ids, np.argsort(keys))
    return {"keys": keys[order], **_export_counts(table, ids[order])}, ids[order]


def _restore_counts(table: Table, ids: Array, arrays: Arrays) -> None:
    sizes, classes = arrays.take("sizes", np.uint32, len(ids)), arrays.take("classes", np.uint32)
    if table.n_ids != len(ids) + 1 or not sizes.all() or sizes.sum(dtype=np.uint64) != len(classes):
        raise ValueError("a table's features repeat, or do not match its counts")
    table.add_cells(np.repeat(ids, sizes), classes, arrays.take("counts", np.float64))


def restore_spelled(table: Table, arrays: Arrays) -> None:
    offsets = np.concatenate([[0], np.cumsum(arrays.take("lengths", np.uint32), dtype=np.int64)])
    spellings = Strings.of_buffers(offsets, arrays.take("spellings", np.uint8, offsets[-1]))
    _restore_counts(table, table.add_spellings(spellings), arrays)


def restore_keyed(table: Table, arrays: Arrays, below: int = 2**64) -> Array:
    keys = arrays.take("keys", np.uint64)
    if len(keys) and int(keys.max()) >= below:
        raise ValueError("a table's key is out of range")
    _restore_counts(table, table.find(keys, True), arrays)
    return keys
