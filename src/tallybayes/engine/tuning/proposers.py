"""Ways in which the sample's rows may be linked. Each is only a proposal: `links` has the one test."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...data.batch import Batch
from ...data.hashes import Distinct, stable_order
from ...data.sample import Sample
from ...features.kind import Field
from ...features.shared.column_values import tallied, values_of
from ...kernels import Array, _arrays
from ..holdout import Link, bands
from ..identity import cell_hashes, factor, row_hashes
from ..schema import Schema
from . import neighbours
from .roles import FEWEST_VALUES, table_columns

_DRAWS = 8  # Of sets of columns. One is likely to be free of those that vary among a join's copies.
_CONTROLS = 256


class Pairs(NamedTuple):
    """Rows, each with an earlier one that it is linked to."""

    rows: Array
    mates: Array
    # Gives some rows, each with one that is nearly as close but not linked. Without it, any row is as good.
    controls: Callable[[], tuple[Array, Array]] | None = None


def proposals(sample: Sample, glance: Batch, schema: Schema) -> Iterator[Link]:
    """`glance` is the sample's first rows."""
    fields = [field for field in table_columns(schema) if field.column() not in sample.identifiers]
    for field in fields:
        n_values = len(tallied(field, sample.rows.batch).without_gaps().values)
        if FEWEST_VALUES <= n_values < sample.rows.rows and not field.view:
            yield Link("key", field.columns)
    for column, field in schema.field_of.items():
        if field.kind.free_form and len(schema.columns) > 1 + len(sample.identifiers):
            yield Link("key", (column,))
        if field.kind.has_sketches:
            yield Link("words", (column,))
    for columns in dict.fromkeys(_shared_columns(sample, glance, schema, fields)):
        yield Link("key", columns)
    if link := neighbours.proposal(sample, schema):
        yield link


def marks(link: Link, batch: Batch, schema: Schema) -> Array:
    """For each row, what `matches` compares."""
    if link.by == "distance":
        return neighbours.coordinates(link, batch, schema)
    hashes = row_hashes(batch, schema, link.columns)[:, None]
    return np.hstack([hashes, link.sketches(batch, schema)]) if link.by == "words" else hashes


def matches(link: Link, known: Array, asked: Array) -> tuple[Array, Array]:
    """From the rows' `marks`: asked rows, and for each the first known row that it is linked to. A text may
    be listed again for each of its bands."""
    if link.by == "distance":
        return neighbours.matches(link, known, asked)
    among_themselves = known is asked
    rows, found = _equal(known[:, :1], None if among_themselves else asked[:, :1])
    if link.by == "words":
        # So as not to compare all pairs, only sketches that share a band are compared.
        near, candidates = _equal(bands(known[:, 1:]), None if among_themselves else bands(asked[:, 1:]))
        alike = (asked[near, 1:] == known[candidates, 1:]).mean(axis=1) >= 0.5
        rows, found = np.append(rows, near[alike]), np.append(found, candidates[alike])
    return rows, found


def _equal(known: Array, asked: Array | None) -> tuple[Array, Array]:
    """For rows of hashes: the row of each asked hash that is known and not 0, and the first that has it.

    With no `asked`, the known ones are asked about, and those that find only themselves are left out.
    """
    hashes, firsts, places = Distinct.of(known.ravel())
    if asked is None:
        (hits,) = ((firsts[places] != np.arange(known.size)) & (known.ravel() != 0)).nonzero()
    else:
        places = _arrays.find_marks(hashes, asked.ravel(), -1)
        (hits,) = ((places >= 0) & (asked.ravel() != 0)).nonzero()
    return hits // known.shape[1], firsts[places[hits]] // known.shape[1]


def pairs(link: Link, batch: Batch, schema: Schema) -> Pairs:
    """The batch's linked rows, with each row listed once."""
    field = schema.field_of[link.columns[0]] if len(link.columns) == 1 else None
    if link.by == "key":
        ordered = field is not None and field.kind.tabular == "number"
        if field and ordered:
            # Sorting by the bits puts each number beside the next in size, which is what controls need.
            keys = _arrays.number_keys(numbers := values_of(field, batch), 0)
            is_given = ~np.isnan(numbers)
        else:
            is_given = (keys := row_hashes(batch, schema, link.columns)) != 0
        order = stable_order(keys)
        order = order[is_given[order]]
        same = keys[order[1:]] == keys[order[:-1]]
        firsts = order[np.append(True, ~same)[: len(order)]]
        rows, mates = order[1:][same], firsts[np.cumsum(~same)[same]]
        if ordered:  # A measurement that settles the label gives the next value the same one.
            return Pairs(rows, mates, lambda: (order[1:][~same], order[:-1][~same]))
        return Pairs(rows, mates, None if field else partial(_most_alike, link, batch, schema, rows))
    rows, mates = matches(link, own := marks(link, batch, schema), own)
    earliest = np.arange(batch.rows)
    np.minimum.at(earliest, rows, mates)
    rows = np.flatnonzero(earliest < np.arange(batch.rows))
    controls = partial(neighbours.controls, link, own, rows) if link.by == "distance" else None
    return Pairs(rows, earliest[rows], controls)


def _most_alike(link: Link, batch: Batch, schema: Schema, rows: Array) -> tuple[Array, Array]:
    """Some of these rows, each with the unlinked one that agrees in most of the link's columns."""
    rows = rows[:: len(rows) // _CONTROLS + 1]
    agreeing = np.zeros((len(rows), batch.rows), np.uint16)
    for column in link.columns:
        hashes = cell_hashes(batch, schema, column).astype(np.uint16)  # Few bits are compared faster.
        agreeing += hashes[rows, None] == hashes
    return rows, (agreeing * (agreeing < len(link.columns))).argmax(axis=1)


def _shared_columns(
    sample: Sample, glance: Batch, schema: Schema, fields: list[Field]
) -> Iterator[tuple[str, ...]]:
    """Sets of columns in all of which many rows agree, though they differ elsewhere, as after a join."""
    surprise = {}  # Minus the logarithm of the chance that two rows agree.
    for field in fields:
        rows = tallied(field, sample.rows.batch).rows.astype(float)
        rows = np.append(rows, sample.rows.rows - rows.sum())
        if (equal_pairs := rows @ (rows - 1)) > 2 * FEWEST_VALUES:
            surprise[field.column()] = math.log(sample.rows.rows**2 / equal_pairs)
    names, nats = list(surprise), np.array(list(surprise.values()))
    hashes = np.array([cell_hashes(glance, schema, name) * factor(name) for name in names], np.uint64)
    enough = math.log(10 * sample.rows.rows * sample.sparseness)
    found = list(_agreeing_further(hashes, nats, enough)) if nats.sum() > enough else []
    if not found and 1 < len(names) < len(schema.columns) - len(sample.identifiers):
        found = list(_all_but_the_varying(hashes, nats))
    return (tuple(compress(names, shared)) for shared in found if shared.sum() > 1)


def _equal_pairs(keys: Array) -> tuple[Array, Array]:
    order = stable_order(keys)
    same = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    return order[same], order[same + 1]


def _agreeing_further(hashes: Array, nats: Array, enough: float) -> Iterator[Array]:
    """It draws just enough columns that rows seldom agree in them by chance. Rows that do so all the same are
    copies, if they also agree in further columns."""
    random = np.random.default_rng(0)
    for _ in range(_DRAWS):
        # The columns with the most values tend to come first, so that few are needed.
        drawn = np.argsort(random.exponential(size=len(nats)) / (nats + 1e-9))
        drawn = drawn[: np.searchsorted(nats[drawn].cumsum(), enough) + 1]
        rows, mates = _equal_pairs(hashes[drawn].sum(axis=0))
        if len(rows) >= FEWEST_VALUES:
            shared = (hashes[:, rows] != hashes[:, mates]).mean(axis=1) <= -np.expm1(-nats) / 5
            if nats[shared].sum() - nats[drawn].sum() > enough / 4:
                yield shared


def _all_but_the_varying(hashes: Array, nats: Array) -> Iterator[Array]:
    """For columns that have too few values to spare any. One varies among copies if, without it, as many
    times more rows agree as it has values."""

    def n_pairs(keys: Array) -> int:
        sizes = np.unique(keys, return_counts=True)[1]
        return int(sizes @ (sizes - 1)) // 2

    if (with_all := n_pairs(total := hashes.sum(axis=0))) >= FEWEST_VALUES / 2:
        yield np.log([n_pairs(total - own) / with_all for own in hashes]) <= 0.7 * nats
