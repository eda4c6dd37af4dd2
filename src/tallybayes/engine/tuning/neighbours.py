"""Near copies among rows of numbers: repeated measurements, or copies with a little noise added.

Each row is a point. Independent rows have neighbours at steadily growing distances. A row that has near
copies has a few very close neighbours, and then a gap.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...data.batch import Batch
from ...data.hashes import Distinct
from ...data.sample import Sample
from ...features.kind import Field
from ...features.shared.column_values import values_of
from ...kernels import Array, _arrays
from ..holdout import Link
from ..schema import Schema

_MOST_AXES = 64  # Wider points are projected at random, which keeps distances to about a tenth.
_MOST_KNOWN = 50_000  # Each row is compared with all the known ones, so their number is bounded.
_NEIGHBOURS = 32  # A gap is sought among the nearer half. The others show how fast distances usually grow.
_LEAST_STEP = 1.5  # Beyond a gap, the next neighbour is this many times as far.
_LEAST_SURPRISE = 6.6  # Chance gives a gap at e to the minus this: at any of 15 places, for one row in 50.
_MOST_NOISE = 0.4  # Two copies' mean squared difference on an axis. That of two independent rows is 2.
# How many rows to look at, and the share of them that must have a gap. The short look clears most tables.
_LOOKS = (32, 0.2), (256, 0.35)


def proposal(sample: Sample, schema: Schema) -> Link | None:
    """With a radius that falls in most rows' gaps, if many rows have one."""
    # Copies may be of any date.
    fields = [f for f in _fields(schema) if not f.view and sample.identifiers.isdisjoint(f.columns)]
    if all(field.kind.tabular == "category" for field in fields):
        return None
    columns = tuple(column for field in fields for column in field.columns)
    points = coordinates(Link("distance", columns), sample.rows.batch, schema)
    # Equal points are for a key to link. The sample's order is kept, so its first rows are a fair draw.
    distinct = np.sort(Distinct.of(_arrays.hash_numbers(points, 0)).firsts)
    if len(distinct) < 3 * _NEIGHBOURS:
        return None
    points, codes = _standard(points[distinct], points), sample.rows.codes[distinct]
    projected = _projected(points)
    for n_rows, least_share in _LOOKS:
        nearest, distances = _nearest(projected, n_rows)
        rows, n_copies = _gaps(distances, np.bincount(codes)[codes[:n_rows]])
        real = _are_copies(points[rows], points[nearest[rows, n_copies - 1]], points[nearest[rows, n_copies]])
        rows, n_copies = rows[real], n_copies[real]
        if len(rows) < least_share * len(nearest):
            return None
    last_copy, next_row = distances[rows, n_copies - 1], distances[rows, n_copies]
    return Link(
        "distance", columns, radius=float(np.quantile(last_copy, 0.75) * np.quantile(next_row, 0.25)) ** 0.5
    )


def _fields(schema: Schema) -> Iterator[Field]:
    return (f for f in schema.fields if (f.kind.has_coordinates or f.kind.tabular) and not f.view)


def coordinates(link: Link, batch: Batch, schema: Schema) -> Array:
    """A category is a corner of a small cube, chosen by its hash."""

    def of(field: Field) -> Array:
        if not field.kind.tabular:
            return field.kind.coordinates(field, batch)
        values = values_of(field, batch)
        return values[:, None] if field.kind.tabular == "number" else _signs(values, 3)

    columns = set(link.columns)
    parts = [of(field) for field in _fields(schema) if columns.issuperset(field.columns)]
    return np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=float))


def matches(link: Link, known: Array, asked: Array) -> tuple[Array, Array]:
    """The asked points that have a known one within the radius, and the first of those."""
    step = len(known) // _MOST_KNOWN + 1
    squares = _squared_distances(*(_projected(_standard(some, known)) for some in (asked, known[::step])))
    blocks = (block <= link.radius**2 for block in squares)
    first = np.concatenate([np.where(near.any(axis=1), near.argmax(axis=1), -1) for near in blocks])
    return np.flatnonzero(first >= 0), step * first[first >= 0]


def controls(link: Link, points: Array, rows: Array) -> tuple[Array, Array]:
    """Some of these rows, each with the nearest one beyond the radius."""
    points, rows = _projected(_standard(points, points)), rows[: _LOOKS[-1][0]]
    blocks = _squared_distances(points[rows], points)
    beyond = [np.where(block > link.radius**2, block, np.inf).argmin(axis=1) for block in blocks]
    return rows, np.concatenate([rows[:0], *beyond])


def _standard(points: Array, like: Array) -> Array:
    """In units of each axis's spread among the points `like`, of which a thousand are enough."""
    present = ~np.isnan(like := like[:: len(like) // 1000 + 1])
    rows = np.maximum(present.sum(axis=0), 1)
    with np.errstate(all="ignore"):  # Numbers so large that these sums overflow leave their axis out.
        centre = np.sum(like, axis=0, where=present) / rows
        spread = np.sqrt(np.sum((like - centre) ** 2, axis=0, where=present) / rows)
        standard = (points - centre) * np.where(spread > 1e-9 * np.abs(centre), 1 / spread, 0)
    standard[np.isnan(standard)] = 0
    return standard.clip(-1e3, 1e3, out=standard)  # Larger numbers would leave no digits for small distances.


def _projected(points: Array) -> Array:
    width = points.shape[1]
    return points if width <= _MOST_AXES else points @ _signs(np.arange(width, dtype=np.uint64), _MOST_AXES)


def _signs(hashes: Array, n: int) -> Array:
    """For each hash, n numbers that are 1 or -1."""
    return (_arrays.mixed(hashes)[:, None] >> np.arange(n, dtype=np.uint64) & np.uint64(1)) * 2.0 - 1


def _squared_distances(asked: Array, known: Array) -> Iterator[Array]:
    """Asked x known, a few rows at a time."""
    # With two more axes, one product gives the whole of a² - 2ab + b².
    left = np.column_stack([-2 * asked, np.einsum("rj,rj->r", asked, asked), np.ones(len(asked))])
    right = np.vstack([known.T, np.ones(len(known)), np.einsum("rj,rj->r", known, known)])
    step = max(2**19 // len(known), 16)
    return (left[start : start + step] @ right for start in range(0, len(asked), step))


def _nearest(points: Array, n_rows: int) -> tuple[Array, Array]:
    """For each of the first rows, the nearest others and their distances, the nearest first."""
    squares = np.concatenate(list(_squared_distances(points[:n_rows], points)))
    np.fill_diagonal(squares, np.inf)
    # Positive numbers sort as their bits do, far faster than places are sorted. So each carries its place.
    low_bits = np.uint64(2 ** len(points).bit_length() - 1)
    carrying = np.maximum(squares, 0).view(np.uint64)
    carrying &= ~low_bits
    carrying |= np.arange(len(points), dtype=np.uint64)
    carrying.partition(_NEIGHBOURS, axis=1)
    nearest = (np.sort(carrying[:, :_NEIGHBOURS], axis=1) & low_bits).view(np.int64)
    return nearest, np.sqrt(np.take_along_axis(squares, nearest, 1).clip(1e-10))  # Less is rounding.


def _gaps(distances: Array, class_sizes: Array) -> tuple[Array, Array]:
    """The rows that have a gap, and how many neighbours each has before it."""
    logs = np.log(distances)
    # In d dimensions, four times the neighbours lie 4 ** (1 / d) times as far.
    dimensions = np.log(4) / max(float(np.median(logs[:, -1] - logs[:, _NEIGHBOURS // 4 - 1])), 1e-3)
    steps, before = np.diff(logs[:, : _NEIGHBOURS // 2]), np.arange(1, _NEIGHBOURS // 2)
    # A few close rows that are much of their class are simply that class.
    possible = (steps > np.log(_LEAST_STEP)) & (3 * (before + 1) <= class_sizes[:, None])
    # By chance, neighbour j + 1 is over s times as far as neighbour j once in s ** (j * d).
    surprise = steps * before * dimensions * possible
    rows = np.flatnonzero(surprise.max(axis=1) > _LEAST_SURPRISE)
    return rows, before[surprise[rows].argmax(axis=1)]


def _are_copies(rows: Array, before_gap: Array, beyond_gap: Array) -> Array:
    """Categories and whole numbers make gaps too, around the rows that share them by chance. But on the axes
    where those rows do differ, they are no closer than other rows."""
    inner, outer = (rows - before_gap) ** 2, (rows - beyond_gap) ** 2
    noise, differs = inner.sum(axis=1), inner > 0
    is_small = noise < _MOST_NOISE * differs.sum(axis=1)
    return is_small & (_LEAST_STEP**2 * noise < np.sum(outer, axis=1, where=differs))
