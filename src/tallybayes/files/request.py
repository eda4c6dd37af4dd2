"""What is asked of some rows, whatever holds them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..lazy import cached_property
from .names import fold


class Notation(NamedTuple):
    """How a column's cells were written in training. A model keeps it, to read later rows alike."""

    style: str = ""  # The decimal mark, or what comes first in a date: "day", "month" or "year".
    missing: tuple[str, ...] = ()  # The user's own words for a gap.
    optional: bool = False  # Most rows lacked its key, so a table may lack the column.
    gaps: tuple[str, ...] = ()  # Its categories that are usual words for a gap; "" if it had real gaps.
    widths: tuple[int, ...] = ()  # How many digits its codes are padded to; 1 is no padding.
    codes: tuple[str, ...] = ()  # The codes themselves, only if they are padded in several ways.

    def joined(self, other: Notation) -> Notation:
        """For the rows of both. Where their styles differ, neither can be assumed."""
        style = "".join(styles) if len(styles := {self.style, other.style} - {""}) == 1 else ""
        return Notation(
            style,
            missing=tuple(dict.fromkeys(self.missing + other.missing)),
            optional=self.optional or other.optional,
            gaps=tuple(sorted({*self.gaps, *other.gaps})),
            widths=tuple(sorted({*self.widths, *other.widths})),
            codes=tuple(sorted({*self.codes, *other.codes})),
        )


@dataclass(frozen=True, kw_only=True)
class Request:
    """Columns come under the names given here, whatever their letter case in the data."""

    columns: Mapping[str, str | None] = field(default_factory=dict)  # Their cell types; None is inferred.
    optional: Collection[str] = ()  # Those that the data may lack. They are then all missing cells.
    others: bool = False  # Read all further columns too, as for a new model.
    other_type: str | None = None  # The cell type of those further columns; None is inferred.
    ignore: Sequence[str] = ()  # Columns that are left out.
    keep: Sequence[str] = ()  # Columns to pass through unconverted.

    target: str | None = None  # The column of labels.
    label: Any = None  # The label of every row, in place of the target's.
    classes: Sequence[Any] = ()  # Labels are named as these are.
    skip_labels: Sequence[Any] | None = None  # Rows with these labels count as unlabelled.
    tagged: bool = False  # A row has any number of labels.
    split_labels: str | None = None  # What stands between the labels that share a cell.
    groups: str | None = None  # The column that says which rows belong together. It is not learned from.

    notations: Mapping[str, Notation] = field(default_factory=dict)  # What a trained model remembers.
    missing: tuple[str, ...] = ()  # Further words for a gap, in the columns that have no notation yet.
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # Of one image or vector.
    image_shape: tuple[int, ...] = ()  # For other images. By default, one that suits the first few.
    legacy: str = ""  # Of a model of format version 1: see `data.version_1_cells`.

    encoding: str = "utf-8"
    sheet: str | None = None
    header: bool = True
    once: bool = False  # One pass is enough, so a pipe or a query need not be copied to a temporary file.
    progress: Callable[[float], None] | None = None  # Told the fraction of each pass that is done.

    @property
    def names(self) -> list[str]:
        """Every column that the caller mentions."""
        return [*([] if self.target is None else [self.target]), *self.columns, *self.keep, *self.ignore]

    @property
    def mail_column(self) -> str | None:
        """The name of the only column, if that is to hold raw messages."""
        return next(iter(self.columns)) if list(self.columns.values()) == ["bytes"] else None

    @property
    def only_text(self) -> bool:
        """Whether the only column is `text`, so that a file need not be a table."""
        return list(map(fold, self.columns)) == ["text"]

    def notation(self, column: str) -> Notation:
        return self.notations.get(column, self._new_notation)

    @cached_property
    def _new_notation(self) -> Notation:
        return Notation(missing=self.missing)
