"""A DataFrame's columns on their way to Python, where they arrive as Arrow arrays."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions, types

from .. import limits
from ..data.names import Names, match
from ..engine.schema import Schema
from ..errors import InputError, quote

_SPARSE = 0  # The `type` of a sparse MLlib vector.
_OPAQUE = ("variant", "geometry", "geography")  # Spark calls them atomic, but they arrive as structs.


def holds_vectors(df: DataFrame, name: str) -> bool:
    """Whether a column has arrays of numbers, or MLlib's vectors."""
    dtype = df.schema[name].dataType
    if isinstance(dtype, types.ArrayType):
        return isinstance(dtype.elementType, types.NumericType)
    return isinstance(dtype, types.UserDefinedType) and dtype.simpleString() == "vector"


def selected(df: DataFrame, name: str) -> Column:
    """The column that has this name, or one that differs only as names from different sources do."""
    name = Names(df.columns).find(name)
    dtype, column = df.schema[name].dataType, _named(df, name)
    is_plain = isinstance(dtype, types.AtomicType | types.NullType) and dtype.typeName() not in _OPAQUE
    if not (is_plain or holds_vectors(df, name)):
        raise InputError(
            f"Column {quote(name)} has the type {quote(dtype.simpleString())}, but a cell must hold one "
            "string, number, boolean or date, or a vector of numbers. "
            "Give the columns that it was made from, or leave it out."
        )
    return functions.unwrap_udt(column) if isinstance(dtype, types.UserDefinedType) else column


def holds_lists(df: DataFrame, name: str) -> bool:
    return isinstance(df.schema[name].dataType, types.ArrayType)


def labels(df: DataFrame, name: str, tagged: bool) -> Column:
    """The target, which for a tagger may hold arrays."""
    return _named(df, name) if tagged and holds_lists(df, name) else selected(df, name)


def _named(df: DataFrame, name: str) -> Column:
    return df["`" + name.replace("`", "``") + "`"]


def read_by(schema: Schema, df: DataFrame, optional: Collection[str] = ()) -> list[str]:
    """The names of the columns that a model reads, less the `optional` ones that `df` lacks.

    For a model of a matrix, the one column of vectors will do.
    """
    if schema.columns:
        optional = {*optional, *schema.request.optional}
        at_hand = [name for name in schema.columns if name not in optional or match(name, df.columns)]
        return at_hand or list(schema.columns)
    vectors = [name for name in df.columns if holds_vectors(df, name)]
    return vectors if len(vectors) == 1 and "0" not in df.columns else list(map(str, range(schema.width)))


def table(names: Sequence[str], arrays: Iterable[pa.Array]) -> dict[str, pa.Array]:
    """What arrived from `selected` columns, as the rest of the library reads it."""
    return {
        name: _dense(name, array) if pa.types.is_struct(array.type) else array
        for name, array in zip(names, arrays, strict=True)
    }


def _dense(name: str, vectors: pa.Array) -> pa.Array:
    """MLlib's vectors as lists. Only a sparse one has a size and indices beside its values."""
    forms, sizes, indices, values = vectors.flatten()
    sparse = forms.fill_null(-1).to_numpy() == _SPARSE
    if not sparse.any():
        return values
    stored = values.value_lengths().fill_null(0).to_numpy()
    lengths = np.where(sparse, sizes.fill_null(0).to_numpy(), stored).astype(np.int64)
    if lengths.max() > limits.VECTOR_WIDTH:
        raise InputError(
            f"Column {quote(name)} has vectors of {lengths.max():,} numbers, and the limit is "
            f"{limits.VECTOR_WIDTH:,}. Give the text or the columns that they were made from."
        )
    starts = np.r_[0, lengths.cumsum()]
    rows = np.repeat(np.arange(len(vectors)), stored)
    places = np.arange(len(rows)) - np.r_[0, stored.cumsum()][rows]
    places[sparse[rows]] = indices.filter(sparse).flatten().to_numpy()
    numbers = np.zeros(starts[-1])
    numbers[starts[rows] + places] = values.flatten().to_numpy()
    return pa.LargeListArray.from_arrays(starts, numbers, mask=vectors.is_null())
