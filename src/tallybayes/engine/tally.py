"""Raw counts per class, for every field of a schema. Tallies add and subtract; nothing is smoothed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..data.labels import Label, Labelled, positions, refuse_continuous, union
from ..errors import NotLearned, listing, quote
from ..features.base import Arrays, Feature, NotCounted, Step, merged_totals, under
from ..kernels import Array, _core
from ..threads import each, share
from .schema import Schema

# Each counting thread has a vocabulary of its own, so more would cost more in memory and merging
# than they save.
_MOST_COUNTERS = 8


class Tally:
    def __init__(self, schema: Schema, classes: Sequence[Label] = (), like: Sequence[Feature] = ()) -> None:
        """A tally of no rows. Histograms keep the precision of those they are `like`."""
        self.schema, self.classes, self.class_weights = schema, list(classes), np.zeros(len(classes))
        n = max(len(classes), 1)
        fresh = (field.kind.feature(field, schema.tuned, n) for field in schema.fields)
        self.features = [feature.blank(n) for feature in like] or list(fresh)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally.restored, (self.schema, self.classes, Arrays(self.export()))

    def blank(self, classes: Sequence[Label] = ()) -> Tally:
        return Tally(self.schema, classes, self.features)

    @property
    def size(self) -> int:
        return sum(feature.size for feature in self.features)

    def counted(self, batches: Iterable[Labelled], threads: int = 1) -> Tally:
        """A new tally, like this one, of these rows alone."""

        def pieces() -> Iterator[Labelled]:
            for rows in batches:
                refuse_continuous(rows)
                yield from rows.pieces()

        def count(mine: Iterator[Labelled]) -> Tally | None:
            tally = None
            for rows in mine:
                tally = tally.widened(rows.labels) if tally else self.blank(union((), rows.labels))
                codes = (
                    rows.codes
                    if rows.labels == tally.classes
                    else positions(rows.labels, tally.classes)[rows.codes]
                )
                tally.class_weights += np.bincount(codes, rows.weights, len(tally.class_weights))
                for feature in tally.features:
                    feature.count(rows.batch, codes, rows.weights)
            return tally

        tallies = [tally for tally in share(count, pieces(), min(threads, _MOST_COUNTERS)) if tally]
        while len(tallies) > 1:
            tallies = each(_absorbed, (tallies[at : at + 2] for at in range(0, len(tallies), 2)), threads)
        return tallies[0] if tallies else self.blank()

    def stage(
        self, other: Tally, scale: float = 1, min_count: float = 0, names: Sequence[Label] | None = None
    ) -> list[Step]:
        """Steps for `_core.commit` that add `scale` times `other`, whose classes may be given new `names`."""
        if not other.classes:
            return []
        classes = positions(other.classes if names is None else names, self.classes)
        steps: list[Step] = [
            (
                setattr,
                (
                    self,
                    "class_weights",
                    merged_totals(self.class_weights, other.class_weights, classes, scale),
                ),
            )
        ]
        for ours, theirs in zip(self.features, other.features, strict=True):
            try:
                steps += ours.stage(theirs, classes, scale, min_count)
            except NotCounted as error:
                raise NotCounted(f"{error} in column {quote(ours.field.column())}") from None
        return steps

    def copy(self, classes: Sequence[Label] | None = None, scale: float = 1, min_count: float = 0) -> Tally:
        """Times `scale`, and without features whose total is under `min_count`, or is nothing."""
        copy = self.blank(self.classes if classes is None else classes)
        _core.commit(copy.stage(self, scale, min_count))
        return copy

    def widened(self, labels: Sequence[Label]) -> Tally:
        """This tally, or a copy if it must gain classes."""
        return (
            self
            if labels == self.classes or set(labels) <= set(self.classes)
            else self.copy(union(self.classes, labels))
        )

    def renamed(self, rename: Callable[[Label], Label]) -> Tally:
        """With each class under a distinct new name."""
        names = [rename(label) for label in self.classes]
        renamed = self.blank(sorted(names))
        _core.commit(renamed.stage(self, names=names))
        return renamed

    def restricted(self, schema: Schema) -> Tally:
        """The counts of those fields that `schema` has. They are shared with this tally, not copied."""
        restricted = Tally.__new__(Tally)
        vars(restricted).update(vars(self), schema=schema)
        restricted.features = [self.features[self.schema.fields.index(field)] for field in schema.fields]
        return restricted

    def absorb(self, other: Tally) -> Tally:
        """The sum, made in place where it can be: for tallies that nobody else holds."""
        total = self.widened(other.classes)
        _core.commit(total.stage(other))
        return total

    def __add__(self, other: Tally) -> Tally:
        return self.copy(union(self.classes, other.classes)).absorb(other)

    def __sub__(self, other: Tally) -> Tally:
        advice = "Nothing was changed. Give only rows that were learned, with the same labels and weights."
        if unknown := sorted(
            {c for c, rows in zip(other.classes, other.class_weights, strict=True) if rows}
            - set(self.classes)
        ):
            raise NotLearned(
                f"Cannot subtract rows labelled {listing(unknown)}: the model has no such class. {advice}"
            )
        try:
            rest = self.copy()
            _core.commit(rest.stage(other, -1))
            # Copying again leaves behind the words, categories and classes that are now at zero.
            rest = rest.copy(
                [
                    c
                    for c, now, before in zip(
                        self.classes, rest.class_weights, self.class_weights, strict=True
                    )
                    if now or not before
                ]
            )
            for feature in rest.features if rest.classes else ():
                feature.verify(rest.class_weights)
        except NotCounted as error:
            raise NotLearned(
                f"Cannot subtract these rows: their classes' counts do not account for {error}. {advice}"
            ) from None
        return rest

    def export(self) -> dict[str, Array]:
        arrays = {"rows": self.class_weights}
        for at, feature in enumerate(self.features):
            arrays |= under(at, feature.export())
        return arrays

    @staticmethod
    def restored(schema: Schema, classes: Sequence[Label], arrays: Arrays) -> Tally:
        tally = Tally(schema, classes)
        tally.class_weights = arrays.take("rows", np.float64, len(classes))
        if not ((tally.class_weights >= 0) & (tally.class_weights < 1e300)).all():
            raise ValueError("a class's size is out of range")
        for at, feature in enumerate(tally.features):
            feature.restore(arrays.under(at))
        return tally


def _absorbed(tallies: list[Tally]) -> Tally:
    larger, *smaller = sorted(tallies, key=lambda tally: -tally.size)
    return larger.absorb(smaller[0]) if smaller else larger
