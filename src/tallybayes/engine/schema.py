"""What a model counts: its columns, and the fields over them."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from ..data import memory
from ..data.batch import Batch
from ..errors import InputError, listing, quote
from ..features import Kind
from ..features.kind import Field
from ..files.request import Notation, Request
from ..lazy import cached_property


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]  # In an order that does not depend on the input's.
    tuned: bool
    columns: dict[str, str]  # What a table's columns hold: "date", or their kinds' `cells`.
    width: int = 0  # Or how wide the matrix is.
    inputs: tuple[str, ...] = ()  # The training table's columns, dropped ones too.
    notations: dict[str, Notation] = dataclasses.field(default_factory=dict)  # Of the columns that have one.
    separator: str = ""  # What parted the labels of one row, in a cell of the training table.
    legacy: str = ""  # See `data.version_1_cells`.

    @cached_property
    def rows_per_piece(self) -> int:
        """The most rows that one thread should count or score at a time."""
        return min(field.kind.rows_per_piece or sys.maxsize for field in self.fields)

    @cached_property
    def image_shapes(self) -> dict[str, tuple[int, ...]]:
        """The (height, width, channels) in which each column of images is read."""
        images = (field for field in self.fields if field.kind.cells == "image")
        return {field.column(): tuple(map(int, field.shape[:3])) for field in images}

    @cached_property
    def field_of(self) -> dict[str, Field]:
        """For each column, the field that stands for it."""
        return {name: field for field in reversed(self.fields) for name in field.columns}

    @cached_property
    def exact_columns(self) -> frozenset[str]:
        """The columns in which letter case and outer spaces tell rows apart."""
        return frozenset(field.column() for field in self.fields if field.kind.case_matters)

    @property
    def tagged(self) -> bool:
        return self.fields[0].tagged

    @property
    def derived_fields(self) -> list[Field]:
        return [field for field in self.fields if field.kind.derived]

    def without_derived(self) -> Schema:
        return replace(self, fields=tuple(field for field in self.fields if not field.kind.derived))

    @cached_property
    def request(self) -> Request:
        """What the model asks of any rows."""
        return Request(
            columns=self.columns,
            optional=[name for name, notation in self.notations.items() if notation.optional],
            notations=self.notations,
            shapes=self.image_shapes,
            legacy=self.legacy,
        )

    def read(self, X: Any, optional: Collection[str] = ()) -> Batch:
        """Rows held in memory, which may lack the `optional` columns."""
        return memory.for_model(X, self.request, optional, self.width, self.inputs)

    def with_notations_of(self, other: Schema) -> Schema:
        """For a model that has the rows of both."""
        ours = self.notations
        joined = {name: ours.get(name, theirs).joined(theirs) for name, theirs in other.notations.items()}
        return replace(self, notations=ours | joined)

    def kinds(self) -> dict[str, Kind]:
        """Each column's kind, in the input's order. A date's is that of its moment in time."""
        found: dict[str, Kind] = {}
        for field in self.fields:
            if not field.kind.derived:
                for name in field.columns or [f"0 to {field.width - 1}"]:
                    found.setdefault(name, field.kind)
        return {name: found[name] for name in self.columns} or found

    def require_same(self, other: Schema) -> None:
        if (difference := self._difference(other)) is not None:
            raise InputError(
                f"These models cannot be combined: {difference}. Count the second one's rows with the first "
                "one's schema: first.blank().partial_fit(X, y), or `tallybayes train --like FIRST`."
            )

    def _difference(self, other: Schema) -> str | None:
        if self.tagged != other.tagged:
            return "one is a Tagger, and the other gives each row one label"
        if self.tuned != other.tuned:
            return "one is tuned and the other has tune=False"
        if self.width != other.width:
            return "one reads {} and the other {}".format(
                *(
                    f"a matrix of {width} columns" if width else "a table"
                    for width in (self.width, other.width)
                )
            )
        ours, theirs = self.kinds(), other.kinds()
        if lone := [name for name in ours | theirs if (name in ours) != (name in theirs)]:
            return f"only one has the columns {listing(lone)}"
        for name in ours:
            if (one := ours[name].counted()) != (another := theirs[name].counted()):
                return f"column {quote(name)} is {one} in one and {another} in the other"
        for a, b in zip_longest(self.fields, other.fields):
            if a and b and replace(a, kind=a.kind.counted()) == replace(b, kind=b.kind.counted()):
                continue
            described = [field.kind.describe(field) for field in (a, b) if field]
            how = " and ".join(described) if a and b else f"only one has {described[0]}"
            return f"they read column {quote((a or b).column())} differently ({how})"
        return None
