"""Near copies among rows of numbers: repeated measurements, or copies with a little noise added.

Each row is a point. Independent rows have neighbours at steadily growing distances. A row that has near
copies has a few very close neighbours, with its own label, and then a gap.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...data.batch import Batch
from ...data.labels import Labelled
from ...data.sample import Sample, content_hashes
from ...features.kind import Field
from ...kernels import Array, _arrays
from ..schema import Schema
from .clusters import Clusters
from .identifiers import values_of

_FEWEST_ROWS = 100
_MOST_AXES = 64  # Wider points are projected at random, which keeps distances to about a tenth.
_MOST_KNOWN = 50_000  # Each row is compared with all the known ones, so their number is bounded.
_BLOCK, _STEP = 1 << 19, 2048  # Distances, and known rows, at a time.
_ROWS_FOR_SCALE = 1000  # They give a spread to within a few percent.
_FARTHEST = 1e3  # In standard deviations. Larger numbers would leave no digits for small distances.

_NEIGHBOURS = 32  # A gap is sought among the nearer half. The others show how fast distances usually grow.
_LEAST_STEP = 1.5  # Beyond a gap, the next neighbour is this many times as far,
_LEAST_SURPRISE = 6.6  # which chance gives at e to the minus this: at any of 15 places, for one row in 50.
_MOST_NOISE = 0.4  # Two copies' mean squared difference on an axis. That of two independent rows is 2.
# How many rows to look at, and the share of them that must have a gap. The first, short look is enough to
# clear most tables.
_LOOKS = (32, 0.2), (256, 0.35)
# Rows differ in label from their nearest neighbours at most this often, relative to those beyond the gap,
_SELDOM = 0.2
_FEWEST_DIFFERING = 8  # of which so many must differ. Otherwise copies tell no more than other rows do.


@dataclass(frozen=True)
class _Space:
    """Turns rows into points, on axes along which the sample varies alike."""

    fields: Sequence[Field]
    centre: Array
    factors: Array
    projection: Array | None

    @classmethod
    def fitted(cls, fields: Sequence[Field], coordinates: Array) -> _Space:
        present = ~np.isnan(coordinates)
        rows = np.maximum(present.sum(axis=0), 1)
        # Numbers so large that these sums overflow leave their axis out.
        with np.errstate(all="ignore"):
            centre = np.sum(coordinates, axis=0, where=present) / rows
            spread = np.sqrt(np.sum((coordinates - centre) ** 2, axis=0, where=present) / rows)
            factors = np.where(spread > 1e-9 * np.abs(centre), 1 / spread, 0)
        projection = None
        if len(centre) > _MOST_AXES:
            projection = _signs(_arrays.mixed(np.arange(len(centre), dtype=np.uint64)), _MOST_AXES)
        return cls(fields, centre, factors, projection)

    def scaled(self, coordinates: Array) -> Array:
        """A missing number is at the centre."""
        with np.errstate(all="ignore"):
            scaled: Array = coordinates - self.centre
            scaled *= self.factors
        scaled[np.isnan(scaled)] = 0
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)

    def projected(self, scaled: Array) -> Array:
        return scaled if self.projection is None else scaled @ self.projection

    def points(self, batch: Batch) -> Array:
        return self.projected(self.scaled(_coordinates(self.fields, batch)))


def _signs(hashes: Array, n: int) -> Array:
    """For each hash, n numbers that are 1 or -1."""
    return (hashes[:, None] >> np.arange(n, dtype=np.uint64) & np.uint64(1)) * 2.0 - 1


def _coordinates(fields: Sequence[Field], batch: Batch) -> Array:
    """A category is a corner of a small cube, chosen by its hash."""

    def of(field: Field) -> Array:
        if not field.kind.tabular:
            return field.kind.coordinates(field, batch)
        values = values_of(field, batch)
        return values[:, None] if field.kind.tabular == "number" else _signs(_arrays.mixed(values), 3)

    return np.concatenate([of(field) for field in fields], axis=1, dtype=float)


@dataclass(frozen=True)
class Nearness:
    """Rows within `radius` of each other are near copies."""

    space: _Space
    radius: float

    def clusters(self, batches: Iterable[Labelled]) -> Clusters:
        """Among the rows with the smallest hashes."""
        hashes, known = np.empty(0, np.uint64), np.empty((0, min(len(self.space.centre), _MOST_AXES)))
        for batch in (rows.batch for rows in batches if rows.rows):
            hashes, firsts = np.unique(np.append(hashes, _hashes(batch)), return_index=True)
            hashes, firsts = hashes[:_MOST_KNOWN], firsts[:_MOST_KNOWN]
            known = np.concatenate([known, self.space.points(batch)])[firsts]
        # Each point is at least near itself, so later ones need not be looked at.
        ends = range(_STEP, len(known) + _STEP, _STEP)
        earlier = np.concatenate([self._first_near(known[:end], known[end - _STEP : end]) for end in ends])
        later = np.flatnonzero(earlier >= 0)
        return Clusters.linking(hashes, (later, earlier[later]), partial(self._find, hashes, known))

    def _find(self, hashes: Array, known: Array, batch: Batch) -> Array:
        found = np.searchsorted(hashes, asked := _hashes(batch)).clip(max=len(hashes) - 1)
        if len(others := np.flatnonzero(hashes[found] != asked)):
            found[others] = self._first_near(known, self.space.points(batch[others]))
        return found

    def _first_near(self, known: Array, asked: Array) -> Array:
        """For each asked point, the first known one within the radius, or -1."""
        found = []
        for squares in _squared_distances(asked, known):
            near = squares <= self.radius**2
            first = near.argmax(axis=1)
            found.append(np.where(near[np.arange(len(first)), first], first, -1))
        return np.concatenate(found)


def _hashes(batch: Batch) -> Array:
    return content_hashes(batch, lambda _: False)


def _squared_distances(asked: Array, known: Array) -> Iterable[Array]:
    """Asked x known, a few rows at a time."""
    # With two more axes, one product gives the whole of a² - 2ab + b².
    left = np.column_stack([-2 * asked, np.einsum("rj,rj->r", asked, asked), np.ones(len(asked))])
    right = np.vstack([known.T, np.ones(len(known)), np.einsum("rj,rj->r", known, known)])
    step = max(_BLOCK // len(known), 16)
    return (left[start : start + step] @ right for start in range(0, len(asked), step))


def find(sample: Sample, schema: Schema) -> Nearness | None:
    """None unless so many rows have near copies that leaving one out would mislead."""
    fields = [
        field
        for field in schema.fields
        if (field.kind.has_coordinates or field.kind.tabular)
        and not field.view  # Copies may be of any date.
        and sample.identifiers.isdisjoint(field.columns)
    ]
    if sample.rows.rows < _FEWEST_ROWS or all(field.kind.tabular == "category" for field in fields):
        return None
    coordinates = _coordinates(fields, sample.rows.batch)
    space = _Space.fitted(fields, coordinates[:_ROWS_FOR_SCALE])
    points = space.projected(scaled := space.scaled(coordinates))
    # Equal points have rules of their own. The sample's order is kept, so its first rows are a fair draw.
    hashes = _arrays.hash_numbers(np.ascontiguousarray(coordinates), 0)
    distinct = np.sort(np.unique(hashes, return_index=True)[1])
    if len(distinct) < _FEWEST_ROWS:
        return None
    radius = _radius(points[distinct], sample.rows.codes[distinct], lambda rows: scaled[distinct[rows]])
    return None if radius is None else Nearness(space, radius)


def _radius(points: Array, codes: Array, unprojected: Callable[[Array], Array]) -> float | None:
    """A distance that falls in most rows' gaps, if enough rows have one that matters."""
    for n_rows, least_share in _LOOKS:
        nearest, distances = _neighbours(points, n_rows)
        rows, n_copies = _gaps(distances, np.bincount(codes)[codes[:n_rows]])
        before_gap, beyond_gap = nearest[rows, n_copies - 1], nearest[rows, n_copies]
        real = _are_copies(*map(unprojected, (rows, before_gap, beyond_gap)))
        rows, n_copies = rows[real], n_copies[real]
        if len(rows) < least_share * len(nearest):
            return None
    differing, beyond = (np.count_nonzero(codes[nearest[rows, at]] != codes[rows]) for at in (0, n_copies))
    if beyond < _FEWEST_DIFFERING or differing > _SELDOM * beyond:
        return None
    last_copy, next_row = distances[rows, n_copies - 1], distances[rows, n_copies]
    return float(np.sqrt(np.quantile(last_copy, 0.75) * np.quantile(next_row, 0.25)))


def _neighbours(points: Array, n_rows: int) -> tuple[Array, Array]:
    """For each of the first rows, the nearest others and their distances, the nearest first."""
    squares = np.concatenate(list(_squared_distances(points[:n_rows], points)))
    np.fill_diagonal(squares, np.inf)
    nearest = np.argpartition(squares, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    squares = np.take_along_axis(squares, nearest, axis=1)
    order = np.argsort(squares, axis=1)
    # Below this floor, a squared distance is rounding.
    distances = np.sqrt(np.take_along_axis(squares, order, axis=1).clip(1e-10))
    return np.take_along_axis(nearest, order, axis=1), distances


def _gaps(distances: Array, class_sizes: Array) -> tuple[Array, Array]:
    """The rows that have a gap, and how many neighbours each has before it."""
    logs = np.log(distances)
    # In d dimensions, four times the neighbours lie 4 ** (1 / d) times as far,
    dimensions = np.log(4) / max(float(np.median(logs[:, -1] - logs[:, _NEIGHBOURS // 4 - 1])), 1e-3)
    # and by chance, neighbour j + 1 is over s times as far as neighbour j once in s ** (j * d).
    steps, before = np.diff(logs[:, : _NEIGHBOURS // 2]), np.arange(1, _NEIGHBOURS // 2)
    # A few close rows that are much of their class are simply that class.
    possible = (steps > np.log(_LEAST_STEP)) & (3 * (before + 1) <= class_sizes[:, None])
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
