"""The rows that a model remembers, as part of its file, and back."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np

from .. import limits
from ..data.batch import Batch, is_sparse
from ..data.columns import Column, as_bytes, strings
from ..data.labels import Labelled, positions
from ..engine.kept import KeptRows
from ..engine.tally import Tally
from ..features.base import Arrays, under
from ..features.kind import is_whole
from ..kernels import Array
from .checks import ensure


def dump(kept: KeptRows, tally: Tally) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header's entry, and the arrays."""
    if (rows := kept.rows()) is None:
        return {"size": kept.size, "rows": 0}, {}
    batch, arrays = rows.batch, {"classes": positions(rows.labels, tally.classes)[rows.codes]}
    arrays["weights"] = np.asarray(rows.weights)
    arrays["groups"] = np.zeros(rows.rows, np.uint64) if rows.groups is None else rows.groups
    if is_sparse(batch.matrix):
        arrays |= {"starts": batch.matrix.indptr, "columns": batch.matrix.indices}
    if batch.matrix is not None:
        arrays |= _dump_numbers(batch.matrix.data if is_sparse(batch.matrix) else batch.matrix)
    for at, (name, cell_type) in enumerate(tally.schema.columns.items()):
        arrays |= under(at, _dump_column(batch.columns[name], cell_type))
    shapes = [getattr(batch.columns[name], "shape", ())[1:] for name in tally.schema.columns]
    return {"size": kept.size, "rows": rows.rows, "shapes": shapes}, arrays


def parse(saved: Any, tally: Tally, arrays: Arrays) -> KeptRows:
    size, n, schema = saved["size"], saved["rows"], tally.schema
    ensure(is_whole(size, 1, limits.REMEMBERED_ROWS) and is_whole(n, 0, size), "remembered rows")
    if not n:
        return KeptRows(size)
    codes, weights = arrays.take("classes", np.uint32, n), arrays.take("weights", np.float64, n)
    ensure(codes.max() < len(tally.classes) and ((weights >= 0) & (weights < 1e300)).all(), "remembered rows")
    columns = {
        name: _parse_column(arrays.under(at), cell_type, (n, *shape))
        for at, ((name, cell_type), shape) in enumerate(
            zip(schema.columns.items(), saved["shapes"], strict=True)
        )
    }
    batch = Batch(n, columns, _parse_matrix(arrays, n, schema.width) if schema.width else None)
    rows = Labelled(
        batch, tally.classes, codes.astype(np.int32), weights, arrays.take("groups", np.uint64, n)
    )
    return KeptRows(size).with_rows([rows], schema)


def _dump_column(column: Column, cell_type: str) -> dict[str, Array]:
    if cell_type in ("string", "bytes"):
        raw = [x.encode(errors="surrogatepass") if isinstance(x, str) else x for x in column.tolist()]
        lengths = np.array([0 if cell is None else len(cell) + 1 for cell in raw], np.uint32)  # 0 is missing.
        return {"lengths": lengths, "bytes": np.frombuffer(b"".join(filter(None, raw)), np.uint8)}
    assert isinstance(column, np.ndarray)
    return (
        {"moments": column.astype("M8[us]").view(np.uint64)} if cell_type == "date" else _dump_numbers(column)
    )


def _parse_column(arrays: Arrays, cell_type: str, shape: tuple[int, ...]) -> Column:
    if cell_type == "date":
        return arrays.take("moments", np.uint64, shape[0]).view("M8[us]")
    if cell_type not in ("string", "bytes"):
        ensure(all(is_whole(side, 1, 2**31) for side in shape), "remembered rows")
        return _parse_numbers(arrays, math.prod(shape)).reshape(shape)
    lengths = arrays.take("lengths", np.uint32, shape[0]).astype(np.int64)
    ends = [0, *np.cumsum((lengths - 1).clip(0)).tolist()]
    data = arrays.take("bytes", np.uint8, ends[-1]).tobytes()
    raw = [data[a:b] if present else None for (a, b), present in zip(pairwise(ends), lengths, strict=True)]
    if cell_type == "bytes":
        return as_bytes(raw)
    return strings([None if cell is None else cell.decode(errors="surrogatepass") for cell in raw])


def _parse_matrix(arrays: Arrays, rows: int, width: int) -> Any:
    if width <= limits.VECTOR_WIDTH:
        return _parse_numbers(arrays, rows * width).reshape(rows, width)
    from scipy.sparse import csr_array

    starts, columns = (arrays.take(name, np.uint64).astype(np.int64) for name in ("starts", "columns"))
    matrix = csr_array((_parse_numbers(arrays, len(columns)), columns, starts), shape=(rows, width))
    matrix.check_format(full_check=True)
    return matrix


def _dump_numbers(values: Array) -> dict[str, Array]:
    """A file's numbers are all finite, so the gaps are listed apart."""
    return {"numbers": np.nan_to_num(values).ravel(), "gaps": np.flatnonzero(np.isnan(values))}


def _parse_numbers(arrays: Arrays, size: int) -> Array:
    values = arrays.take("numbers", np.float64, size)
    values[arrays.take("gaps", np.uint64)] = np.nan
    return values
