"""Raw counts per class, for every field of a schema. Tallies add and subtract; nothing is smoothed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, groupby
from typing import Any

import numpy as np

from ..data.labels import Label, Labelled, by_name, names_in, positions, refuse_continuous, union
from ..data.tags import ALL_ROWS, classes_of, spread
from ..errors import NotLearned, listing, quote
from ..features.base import Arrays, Feature, NotCounted, Step, merged_totals, under
from ..kernels import Array, _core
from ..threads import each, share
from .ledger import Ledger, listing_of
from .scale import Scale
from .schema import Schema
from .tag_sets import TagSets

# Each counting thread has counts of its own, so more would cost more in memory and merging than they save.
_MOST_COUNTERS = 8
# Where a feature allows it, this many threads share its counts. Each step on a table is done by one thread
# at a time, and the longest step is a third to a half of the work, so more would mostly wait.
_TEAM = 2
# Forgotten words keep their memory until the tally is copied. That is done once they may number this many
# and half of the rest, so that the cost of the copy is spread over many rows.
_MOST_FORGOTTEN = 20_000
# Rounding can hide what is left of a class after a subtraction that leaves less than this share of it.
_LEAST_LEFT = 1e-3
_WHOLE_ROWS = Scale()


class Tally:
    def __init__(
        self,
        schema: Schema,
        classes: Sequence[Label] = (),
        like: Sequence[Feature] = (),
        scale: Scale = _WHOLE_ROWS,
        ledger: Ledger | None = None,
    ) -> None:
        """A tally of no rows. Histograms keep the precision of those they are `like`."""
        self.schema, self.classes, self.scale, self.ledger = schema, list(classes), scale, ledger
        self.class_weights = np.zeros(len(classes))  # Like all the counts, in units of `scale.unit`.
        n = max(len(classes), 1)
        fresh = (field.kind.feature(field, schema.tuned, n) for field in schema.fields)
        self.features = [feature.blank(n) for feature in like] or list(fresh)
        self.tag_sets = TagSets()  # Empty, unless the schema is tagged.
        self._forgotten = 0  # At most how many features have lost all their counts in place.

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally.restored, (self.schema, self.classes, Arrays(self.export()), self.scale, self.ledger)

    def blank(self, classes: Sequence[Label] = ()) -> Tally:
        return Tally(
            self.schema, classes, self.features, self.scale.blank(), self.ledger and self.ledger.blank()
        )

    def bare(self, classes: Sequence[Label] = ()) -> Tally:
        """A blank one that lists no rows, for counts that are only read."""
        return Tally(self.schema, classes, self.features, self.scale.blank())

    @property
    def size(self) -> int:
        return sum(feature.size for feature in self.features)

    @property
    def size_in_rows(self) -> float:
        """How many usual rows weigh as much as all of them. A tagger's first class has them all."""
        return float(self.class_weights[0] if self.classes[:1] == [ALL_ROWS] else self.class_weights.sum())

    @property
    def rows(self) -> float:
        """The weight of all the rows, as the user gave it."""
        return self.size_in_rows * self.scale.unit

    @property
    def class_rows(self) -> Array:
        """The same for each class."""
        return self.class_weights * self.scale.unit

    @property
    def listed_labels(self) -> list[Label]:
        """Those under which the ledger may list a row."""
        return self.tag_sets.listed if self.schema.tagged else self.classes

    def counted(self, batches: Iterable[Labelled], threads: int = 1) -> Tally:
        """A new tally, like this one, of these rows alone."""

        def pieces() -> Iterator[tuple[list[Label], Labelled]]:
            """Each thread's jobs, with all the classes so far."""
            classes: list[Label] = []
            for rows in batches:
                refuse_continuous(rows)
                if rows.rows and rows.labels != classes:
                    classes = union(
                        classes, classes_of(names_in(rows.labels)) if rows.tagged else rows.labels
                    )
                yield from ((classes, rows.piece(cut)) for cut in rows.batch.cuts(self.schema.rows_per_piece))

        # Tables cannot gain a class while threads count into them, so a new class starts a new run.
        total = None
        for classes, run in groupby(pieces(), key=lambda piece: piece[0]):
            start = total.widened(classes) if total else self.blank(classes)
            total = self._count_onto(start, (rows for _, rows in run), threads)
        return total or self.blank()

    def _count_onto(self, start: Tally, pieces: Iterable[Labelled], threads: int) -> Tally:
        """`start`, which nobody else holds, plus these rows of its classes."""
        tallies, numbers = {0: start}, count()

        def tally_of(thread: int) -> Tally:
            return tallies.get(thread) or tallies.setdefault(thread, self.blank(start.classes))

        def work(mine: Iterator[Labelled]) -> None:
            thread = next(numbers)
            own, team = tally_of(thread), tally_of(thread - thread % _TEAM)
            for rows in mine:
                for counted in spread([rows]):
                    own._count(counted, team)
                own._list(rows)

        share(work, pieces, min(threads, _MOST_COUNTERS))
        left = [tallies[thread] for thread in sorted(tallies)]
        while len(left) > 1:
            left = each(_absorbed, (left[at : at + 2] for at in range(0, len(left), 2)), threads)
        return left[0]

    def _count(self, rows: Labelled, team: Tally) -> None:
        """Features that several threads may count into are the `team`'s."""
        codes = (
            rows.codes if rows.labels == self.classes else positions(rows.labels, self.classes)[rows.codes]
        )
        weights = rows.weights
        if self.scale.unit != 1:
            weights = (np.ones(rows.rows) if weights is None else weights) / self.scale.unit
        self.class_weights += np.bincount(codes, weights, len(self.classes))
        for feature, shared in zip(self.features, team.features, strict=True):
            (shared if feature.shares_counting else feature).count(rows.batch, codes, weights)

    def _list(self, rows: Labelled) -> None:
        self.scale = self.scale.with_rows(rows.rows, rows.weights)
        if self.ledger:
            self.ledger = self.ledger.plus(self.ledger.of(rows, self.schema))
            if rows.tagged:
                self.tag_sets.count(rows, self.scale.unit)

    def stage(
        self, other: Tally, scale: float = 1, min_count: float = 0, names: Sequence[Label] | None = None
    ) -> list[Step]:
        """Steps for `_core.commit` that add `scale` times `other`, whose classes may be given new `names`.

        The scale is positive, or -1. Nothing changes until the steps are run, and they cannot fail.
        """
        if not other.classes:
            return []
        ledger, roots = self.ledger, math.copysign(math.sqrt(abs(scale)), scale) * other.scale.roots
        if ledger and scale < 0:
            if other.ledger and ledger.never_learned(*other.ledger.rows.settled().arrays()).any():
                raise NotCounted("so many copies of these rows")
            ledger = ledger.minus(other.ledger)
        elif ledger:
            ledger = ledger.plus(
                other.ledger and (other.ledger if scale == 1 else other.ledger.scaled(scale))
            )
        if scale < 0:
            other = other.in_unit(self.scale.unit)
        else:
            scale *= other.scale.unit / self.scale.unit
        classes = positions(other.classes if names is None else names, self.classes)
        weights = merged_totals(self.class_weights, other.class_weights, classes, scale)
        changes = {"class_weights": weights, "scale": self.scale.with_roots(roots), "ledger": ledger}
        steps: list[Step] = [(vars(self).update, (changes,))]
        if self.schema.tagged:
            new_names = names and dict(zip(names_in(other.classes), names_in(names), strict=True))
            steps.append(self.tag_sets.stage(other.tag_sets, scale, new_names or None))
        for ours, theirs in zip(self.features, other.features, strict=True):
            try:
                if scale < 0:
                    steps += ours.stage_removal(theirs, classes, weights)
                else:
                    steps += ours.stage(theirs, classes, scale, min_count)
            except NotCounted as error:
                raise NotCounted(f"{error} in column {quote(ours.field.column())}") from None
        return steps

    def stage_removal(self, less: Tally) -> list[Step] | None:
        """Steps that subtract `less` in place, at a cost that follows its size and not ours.

        None if `self - less` should be used instead. Raises `NotLearned`, with nothing changed.
        """
        forgotten = self._forgotten + less.size
        if forgotten > max(_MOST_FORGOTTEN, self.size / 2) or is_large(less, self):
            return None
        with self._subtracting(less):
            classes = positions(less.classes, self.classes)
            left = merged_totals(self.class_weights, less.class_weights, classes, -1)
            if (left < _LEAST_LEFT * self.class_weights).any() or self.changes_unit(less, -1):
                return None
            return [*self.stage(less, -1), (setattr, (self, "_forgotten", forgotten))]

    @contextmanager
    def _subtracting(self, less: Tally) -> Iterator[None]:
        """Words the errors of a subtraction."""
        advice = "Nothing was changed. Give only rows that were learned, with the same labels and weights."
        having_rows = {label for label, rows in zip(less.classes, less.class_weights, strict=True) if rows}
        if unknown := sorted(having_rows.difference(self.classes)):
            raise NotLearned(
                f"Cannot subtract rows labelled {listing(names_in(unknown))}: the model has no such class. "
                + advice
            )
        try:
            yield
        except NotCounted as error:
            raise NotLearned(
                f"Cannot subtract these rows: their classes' counts do not account for {error}. {advice}"
            ) from None

    def copy(self, classes: Sequence[Label] | None = None, scale: float = 1, min_count: float = 0) -> Tally:
        """Times `scale`, and without features whose total is under `min_count`, or is nothing."""
        copy = self.blank(self.classes if classes is None else classes)
        _core.commit(copy.stage(self, scale, min_count))
        return copy

    def decayed(self, factor: float) -> Tally:
        """With every row's weight multiplied. A tuned model's counts stay, and only their unit changes."""
        if not self.schema.tuned:
            return self.copy(scale=factor)
        copy = self.copy()
        copy.scale, copy.ledger = self.scale.decayed(factor), self.ledger and self.ledger.scaled(factor)
        return copy

    def in_unit(self, unit: float) -> Tally:
        if unit == self.scale.unit:
            return self
        copy = self.blank(self.classes)
        copy.scale = replace(copy.scale, unit=unit)
        return copy.absorb(self)

    def in_due_unit(self) -> Tally:
        """This tally, or a copy if the weight of a usual row has moved."""
        return self.in_unit(self.scale.due_unit(self.rows)) if self.schema.tuned else self

    def changes_unit(self, other: Tally, sign: int = 1) -> bool:
        """Whether adding the other's rows, or subtracting them, would call for another unit."""
        scale = self.scale.with_roots(sign * other.scale.roots)
        return self.schema.tuned and scale.due_unit(self.rows + sign * other.rows) != scale.unit

    def widened(self, labels: Sequence[Label]) -> Tally:
        """This tally, or a copy if it must gain classes."""
        return (
            self
            if labels == self.classes or set(labels) <= set(self.classes)
            else self.copy(union(self.classes, labels))
        )

    def renamed(self, rename: Callable[[Label], Label]) -> Tally:
        """With each class under a distinct new name."""
        names = list(map(by_name(rename), self.classes))
        renamed = self.blank(sorted(names))
        _core.commit(renamed.stage(self, names=names))
        return renamed

    def restricted(self, schema: Schema) -> Tally:
        """The counts of those fields that `schema` has. They are shared with this tally, not copied."""
        restricted = Tally.__new__(Tally)
        vars(restricted).update(vars(self), schema=schema)
        by_field = dict(zip(self.schema.fields, self.features, strict=True))
        restricted.features = [by_field[field] for field in schema.fields]
        return restricted

    def with_features(self, features: Sequence[Feature]) -> Tally:
        """With further fields, counted under the same classes. The counts are shared, not copied."""
        joined = self.restricted(self.schema)
        joined.schema = replace(self.schema, fields=(*self.schema.fields, *(each.field for each in features)))
        joined.features += features
        return joined

    def absorb(self, other: Tally) -> Tally:
        """The sum, made in place where it can be: for tallies that nobody else holds."""
        total = self.widened(other.classes)
        _core.commit(total.stage(other))
        return total

    def __add__(self, other: Tally) -> Tally:
        return self.copy(union(self.classes, other.classes)).absorb(other).in_due_unit()

    def __sub__(self, other: Tally) -> Tally:
        with self._subtracting(other):
            rest = self.copy()
            _core.commit(rest.stage(other, -1))
            # Copying again leaves behind the words, categories and classes that are now at zero.
            emptied = (rest.class_weights == 0) & (self.class_weights > 0)
            return rest.copy([label for label, gone in zip(self.classes, emptied, strict=True) if not gone])

    def holds(self, batches: Iterable[Labelled], threads: int) -> bool:
        """Whether these rows were learned. Without a whole ledger, whether the counts could have them."""
        if self.ledger and not self.ledger.is_partial:
            listed = listing_of(batches, self.schema, Ledger())
            return not self.ledger.never_learned(*listed.rows.settled().arrays()).any()
        try:
            self - self.counted(batches, threads)
        except NotLearned:
            return False
        return True

    def export(self) -> dict[str, Array]:
        arrays = {"rows": self.class_weights}
        for at, feature in enumerate(self.features):
            arrays |= under(at, feature.export())
        if self.schema.tagged:
            arrays |= under("tag_sets", self.tag_sets.export(self.classes))
        return arrays

    @staticmethod
    def restored(
        schema: Schema, classes: Sequence[Label], arrays: Arrays, scale: Scale, ledger: Ledger | None
    ) -> Tally:
        tally = Tally(schema, classes, (), scale, ledger)
        tally.class_weights = arrays.take("rows", np.float64, len(classes))
        if not ((tally.class_weights >= 0) & (tally.class_weights < 1e300)).all():
            raise ValueError("a class's size is out of range")
        for at, feature in enumerate(tally.features):
            feature.restore(arrays.under(at))
        if schema.tagged:
            tally.tag_sets.restore(arrays.under("tag_sets"), classes)
        return tally


def is_large(change: Tally, tally: Tally) -> bool:
    """Whether a change should be made to a copy: in place, it could not be interrupted for too long."""
    return change.size > max(20_000, tally.size / 20)


def _absorbed(tallies: list[Tally]) -> Tally:
    larger, *smaller = sorted(tallies, key=lambda tally: -tally.size)
    return larger.absorb(smaller[0]) if smaller else larger
