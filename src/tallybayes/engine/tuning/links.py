"""The one test of whether linked rows vouch for each other, and the groups that the links make together."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data.labels import Labelled
from ...data.sample import Sample
from ...kernels import Array
from ..holdout import Link
from ..schema import Schema
from . import proposers, vouching
from .copies import observations
from .roles import FEWEST_VALUES

LEAST_SHARE = 0.12  # Of the rows, those that repeat an earlier one. Fewer raise an estimate by a point or so.
# Linked rows vouch for each other if they differ in label at most this often, relative to other rows.
_SELDOM = 0.7
_BORDERS = 4  # So many controls may differ only because a rule, such as an age limit, runs between them.
# A group with more of the rows than this is a filler such as 0, or a regular that will come again.
_LARGEST_SHARE = 0.1
_MOST_LINKS = 3  # Each costs another tuning.
SEVERAL_ROWS = 15  # A customer has several rows, and the next is a new one. A shop has many, and comes again.
# Of two links that tell much the same, the one that knows a new row more surely is taken.
_PREFERENCE = {"key": 1, "words": 0.8, "distance": 0.6}


class _Accepted(NamedTuple):
    link: Link
    strength: float  # The share of the rows that it links, times how much of their labels it explains.
    pairs: tuple[Array, Array]  # The linked rows, and the mate of each.


def find(sample: Sample, schema: Schema) -> tuple[Link, ...]:
    """The links among the sample's rows: those that make small groups first, and then the strongest."""
    if sample.rows.groups is not None:
        return (Link("groups"),)
    glance = _glance(sample)
    proposed = proposers.proposals(sample, glance.batch, schema)
    likely = [link for link in proposed if _tested(link, glance, sample, schema)]
    accepted = filter(None, (_tested(link, sample.rows[: sample.size], sample, schema) for link in likely))
    found: list[Link] = []
    for link, _, pairs in sorted(accepted, key=lambda each: _rank(each, schema)):
        if vouching.is_harmless(link, *pairs, sample, schema):
            continue
        # A further link must still pass once the groups so far count as one row each.
        rest = Groups.of([sample.rows], schema, found).one_of_each(sample) if found else None
        if rest is None or _tested(link, rest.rows, rest, schema):
            found.append(link)
        if len(found) == _MOST_LINKS:
            break
    return (*_copies(sample, schema), *found)


def _rank(accepted: _Accepted, schema: Schema) -> tuple[bool, float]:
    """A number alone may be shared by chance, and several columns may not all be given."""
    link, strength, _ = accepted
    is_name = len(link.columns) == 1 and schema.field_of[link.columns[0]].kind.cells != "number"
    return link.group_rows > SEVERAL_ROWS, -strength * _PREFERENCE[link.by] * (1 if is_name else 0.95)


def _copies(sample: Sample, schema: Schema) -> tuple[Link, ...]:
    """Whole rows are a key too, if many come more often than chance would have them."""
    extra = sample.copies - observations(sample.rows, sample.copies, sample, schema)
    if np.count_nonzero(extra >= 1) < FEWEST_VALUES or extra.sum() < LEAST_SHARE * sample.copies.sum():
        return ()
    columns = tuple(column for column in schema.columns if column not in sample.identifiers)
    return (Link("copies", columns, float(np.median(sample.copies))),)


def _glance(sample: Sample) -> Labelled:
    """A share f of all the rows shows a pair only if it has both, which takes f squared. This shows 40."""
    fair = min(sample.rows.rows, sample.size)
    return sample.rows[
        : min(fair, max(math.ceil(math.sqrt(40 / LEAST_SHARE * fair * sample.sparseness)), 500))
    ]


def _tested(link: Link, glance: Labelled, sample: Sample, schema: Schema) -> _Accepted | None:
    """The link, with the size of its groups, if it ties many rows to others that share their label."""
    rows, mates, controls = proposers.pairs(link, glance.batch, schema)
    sizes, codes = np.bincount(mates, minlength=glance.rows) + 1, glance.codes
    ordinary = sizes[mates] <= max(FEWEST_VALUES, _LARGEST_SHARE * glance.rows)
    rows, mates = rows[ordinary], mates[ordinary]
    sparseness = min(sample.rows.rows, sample.size) * sample.sparseness / glance.rows
    # A lone pair stands for many that were missed, while a larger group has hardly been missed at all.
    repeats = len(rows) + np.count_nonzero(sizes[mates] == 2) * (sparseness - 1)
    if len(np.unique(mates)) < FEWEST_VALUES or repeats < LEAST_SHARE * glance.rows:
        return None
    chance = among_all = 1 - (np.bincount(codes) / len(codes))[codes[mates]]
    if controls is not None:
        some, others = controls()
        n_differing = int(np.count_nonzero(codes[some] != codes[others]))
        chance = np.minimum(chance, max(n_differing - _BORDERS, 0) / max(len(some), 1))
    expected, differing = chance.sum(), np.count_nonzero(codes[rows] != codes[mates])
    if differing >= min(_SELDOM * expected, expected - 3 * math.sqrt(expected)):
        return None
    group_rows = float(1 + sizes[mates].sum() / glance.rows * sparseness)
    explained = 1 - differing / among_all.sum()
    return _Accepted(replace(link, group_rows=group_rows), repeats / glance.rows * explained, (rows, mates))


@dataclass(frozen=True)
class Groups:
    """Some known rows, joined by links into groups. Any other row joins a group that it is linked to."""

    schema: Schema
    marks: dict[Link, Array]  # Of the known rows.
    of_known: Array  # Each known row's group, numbered from 0.

    @classmethod
    def of(cls, batches: Iterable[Labelled], schema: Schema, links: Sequence[Link]) -> Groups:
        from scipy.sparse import coo_array, csgraph

        read = [[_marks(link, rows, schema) for link in links] for rows in batches if rows.rows]
        marks = dict(zip(links, map(np.concatenate, zip(*read, strict=True)), strict=True))
        groups = np.arange(n := len(marks[links[0]]))
        for link, own in marks.items():
            rows, mates = (groups[ends].astype(np.int32) for ends in proposers.matches(link, own, own))
            graph = coo_array((np.ones(len(rows)), (rows, mates)), (n, n))
            joined = csgraph.connected_components(graph, directed=False)[1][groups]
            # A regular's rows keep the groups that they had. So do all, where links cross and would make one.
            regular = np.bincount(joined)[joined] > max(FEWEST_VALUES, _LARGEST_SHARE * n)
            groups = np.where(regular & (link.by != "groups"), n + groups, joined)
            groups = np.unique(groups, return_inverse=True)[1]
        return cls(schema, marks, groups)

    def find(self, rows: Labelled) -> Array:
        """Each row's group, or -1."""
        groups = np.full(rows.rows, -1)
        for link, known in reversed(self.marks.items()):
            asked, found = proposers.matches(link, known, _marks(link, rows, self.schema))
            groups[asked[::-1]] = self.of_known[found[::-1]]
        return groups

    def one_of_each(self, sample: Sample, fewest: int = 0) -> Sample:
        """Of the sample whose rows are the known ones; or several of each group, to make up `fewest` rows."""
        order = np.argsort(self.of_known, kind="stable")
        rank = np.arange(len(order)) - np.searchsorted(self.of_known[order], self.of_known[order])
        return sample.only(np.sort(order[rank < max(fewest / (self.of_known.max() + 1), 1)]))

    def design_effect(self, codes: Array) -> float:
        """Kish's rows for each independent observation: 1 + (size - 1) * the correlation of two labels."""
        sizes = np.bincount(self.of_known).astype(float)
        pairs, by_chance = float(sizes @ (sizes - 1)), float(((np.bincount(codes) / len(codes)) ** 2).sum())
        if not pairs or by_chance == 1:
            return 1.0
        alike = np.unique(self.of_known * (codes.max() + 1) + codes, return_counts=True)[1].astype(float)
        correlation = (float(alike @ (alike - 1)) / pairs - by_chance) / (1 - by_chance)
        return 1 + pairs / len(codes) * max(correlation, 0)


def _marks(link: Link, rows: Labelled, schema: Schema) -> Array:
    if link.by != "groups":
        return proposers.marks(link, rows.batch, schema)
    # A row without a group makes one with its copies.
    given = np.zeros(rows.rows, np.uint64) if rows.groups is None else rows.groups
    return (
        given if given.all() else np.where(given, given, proposers.marks(link, rows.batch, schema)[:, 0])
    )[:, None]
