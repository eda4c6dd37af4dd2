"""How many copies of a repeated row to leave out together.

Equal rows may be copies of one record, which must all go or they vouch for each other. Or they may be
separate observations that happen to agree, as in a table of a few flags, and then only one may go or the
value loses all its evidence. The model can tell which: it knows how many such rows to expect by chance.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...data.batch import Batch, is_sparse
from ...data.labels import Labelled, positions
from ...data.sample import Sample, cell_hashes
from ...kernels import Array
from ..schema import Schema
from .repeating import Repeating

# With fewer distinct rows, equal texts may be all that there is to learn from.
_FEWEST_ROWS = 20
# A sparse matrix up to this wide goes column by column, as a dense one does. A wider one is nearly all zeros,
# which are as good as certain.
_MOST_SPARSE_COLUMNS = 200


def copies_to_leave_out(rows: Labelled, sample: Sample, schema: Schema, lookup: Repeating | None) -> Array:
    """For rows whose weights are those of all their copies, the weight of one observation.

    A row of weight m, of which chance would give e, is e observations that each weigh m / e.
    """
    assert rows.weights is not None
    copies = np.minimum(rows.weights, 1)
    repeated = np.flatnonzero(rows.weights > 1)
    if not len(repeated):
        return copies
    totals = rows.weights[repeated]
    codes = positions(rows.labels, sample.rows.labels)[rows.codes[repeated]]
    class_weights = sample.class_weights[codes]
    if any(field.kind.free_form for field in schema.fields):
        # Chance never repeats a text or an image. But one that makes up 2% of its class is a regular, such
        # as a form letter, which will come again.
        usual = max(float(np.median(sample.weights)), 1) if sample.rows.rows >= _FEWEST_ROWS else 1
        copies[repeated] = np.minimum(totals, np.maximum(3 * usual, 0.02 * class_weights))
        return copies
    expected = _expected(rows.batch, repeated, codes, totals, sample, schema, lookup)
    least = np.minimum(totals, _common_factors(sample)[codes])
    copies[repeated] = np.maximum(least, totals / np.maximum(expected, 1))
    return copies


def _common_factors(sample: Sample) -> Array:
    """For each class, a weight of which all its rows' are multiples, as after oversampling it; or 1."""
    codes, weights, n_classes = sample.rows.codes, sample.weights, len(sample.rows.labels)
    least = np.full(n_classes, np.inf)
    np.minimum.at(least, codes, weights)
    multiples = weights / least[codes]
    uneven = np.bincount(codes, np.abs(multiples - np.round(multiples)) > 1e-6, n_classes)
    # Counts that are all the same may be a lookup table's, and a few may share a factor by luck.
    varied = np.bincount(codes, multiples > 1.5, n_classes)
    shared = (uneven == 0) & (varied > 0) & (np.bincount(codes, minlength=n_classes) >= _FEWEST_ROWS)
    return np.where(shared, np.maximum(least, 1), 1)


def _expected(
    batch: Batch,
    repeated: Array,
    codes: Array,
    totals: Array,
    sample: Sample,
    schema: Schema,
    lookup: Repeating | None,
) -> Array:
    """How many rows like each `repeated` one its class would have by chance: its size times each P(value |
    class)."""
    n_classes = len(sample.rows.labels)
    sampled = np.maximum(np.bincount(sample.rows.codes, sample.weights, n_classes), 1e-300)[codes]
    expected = sample.class_weights[codes]
    least_share = totals / expected  # A row's own copies are known to be there, sampled or not.
    if is_sparse(batch.matrix) and schema.width > _MOST_SPARSE_COLUMNS:
        return expected * _chance_of_stored(batch[repeated], codes, sample, sampled, least_share)
    pending = np.arange(len(repeated))
    for name, exact in _chance_columns(sample, schema, lookup):
        # Each column only lowers the number, and all numbers up to 1 mean the same.
        if not len(pending := pending[expected[pending] > 1]):
            break
        if not (lookup and name in lookup.columns) and _is_fine_grained(name, sample):
            return np.zeros(len(codes))
        # Adding the class's number to a value's hash gives a key for the two together.
        asked = cell_hashes(batch, name, exact)[repeated[pending]] + codes[pending].astype(np.uint64)
        known = cell_hashes(sample.rows.batch, name, exact) + sample.rows.codes.astype(np.uint64)
        shares = _weight_of(asked, known, sample.weights) / sampled[pending]
        expected[pending] *= np.maximum(shares, least_share[pending])
    return expected


def _chance_columns(sample: Sample, schema: Schema, lookup: Repeating | None) -> Iterator[tuple[str, bool]]:
    """The columns that are left to chance, and whether letter case matters in each."""
    settled = sample.identifiers | (lookup.attributes if lookup else set())
    for name in sorted(schema.columns) or map(str, range(schema.width)):
        if name not in settled:
            yield name, name in schema.exact_columns


def _is_fine_grained(name: str, sample: Sample) -> bool:
    """Whether a column holds measurements so precise that two rows would hardly share one."""
    column = sample.rows.batch.column(name)
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "fiuM":
        return False
    values = column.view(np.int64) // 86_400_000_000 if column.dtype.kind == "M" else column.astype(float)
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < max(_FEWEST_ROWS, 0.9 * len(column)):
        return False
    # Whole numbers that fill their range are codes or counts, and do repeat.
    return bool((distinct % 1).any() or distinct[-1] - distinct[0] > 10 * len(distinct) * sample.sparseness)


def _weight_of(asked: Array, keys: Array, weights: Array) -> Array:
    """The total weight of the `keys` that equal each asked one."""
    distinct, which = np.unique(asked, return_inverse=True)
    found = np.searchsorted(distinct, keys).clip(max=len(distinct) - 1)
    return np.bincount(found, weights * (distinct[found] == keys), len(distinct))[which]


def _chance_of_stored(
    batch: Batch, codes: Array, sample: Sample, sampled: Array, least_share: Array
) -> Array:
    """For a sparse matrix, the chance in each row's class of having the columns that the row has."""
    n_classes = len(sample.rows.labels)

    def entries(batch: Batch, codes: Array) -> tuple[Array, Array]:
        row = np.repeat(np.arange(batch.rows), np.diff(batch.matrix.indptr))
        return row, batch.matrix.indices.astype(np.int64) * n_classes + codes[row]

    (row, asked), (known_row, known) = entries(batch, codes), entries(sample.rows.batch, sample.rows.codes)
    if not len(row):
        return np.ones(batch.rows)
    shares = np.maximum(_weight_of(asked, known, sample.weights[known_row]) / sampled[row], least_share[row])
    return np.exp(np.bincount(row, np.log(shares), batch.rows))
