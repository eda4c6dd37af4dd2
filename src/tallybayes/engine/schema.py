"""What a model counts: its columns and their kinds, inferred where the user gives none."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from ..data import memory
from ..data.batch import DATE_PARTS, Batch, is_sparse
from ..data.columns import Column
from ..errors import InputError, listing, notify, quote
from ..features import Categorical, Counts, Gaussian, Histogram, Image, Kind, Pair, Text
from ..features.base import Field
from ..kernels._core import Strings

Features: TypeAlias = Kind | Mapping[Any, Kind | None] | None

# A histogram for each of more columns than this would cost more than it gains.
_MOST_HISTOGRAMS = 2000
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+"


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]  # In an order that does not depend on the input's.
    tuned: bool
    columns: dict[str, str]  # What a table's columns hold: "number", "date", "string" or "image".
    width: int = 0  # Or how wide the matrix is.
    inputs: tuple[str, ...] = ()  # The training table's columns, dropped ones too.

    def read(self, X: Any) -> Batch:
        return memory.for_model(X, self.columns, self.width, self.inputs)

    def kinds(self) -> dict[str, Kind]:
        """Each column's kind, in the input's order. A date's is that of its moment in time."""
        found: dict[str, Kind] = {}
        for field in self.fields:
            if not isinstance(field.kind, Pair) and field.view in ("", "time"):
                found |= dict.fromkeys(field.columns or [f"0 to {field.width - 1}"], field.kind)
        return {name: found[name] for name in self.columns} or found

    def require_same(self, other: Schema) -> None:
        if (difference := self._difference(other)) is not None:
            raise InputError(
                f"These models cannot be combined: {difference}. Count the second one's rows with the first "
                "one's schema: first.blank().partial_fit(X, y), or `tallybayes train --like FIRST`."
            )

    def _difference(self, other: Schema) -> str | None:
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
            if isinstance((a or b).kind, Pair):
                return f"they have different column pairs or cells, starting with {listing((a or b).columns)}"
            shapes = (
                f" (height, width, channels and brightest value: {a.shape} and {b.shape})"
                if a and b and a.shape
                else ""
            )
            return f"they read column {quote((a or b).column())} differently{shapes}"
        return None


def check_features(features: Any) -> None:
    for kind in features.values() if isinstance(features, Mapping) else [features]:
        if kind is not None and (not isinstance(kind, Kind) or isinstance(kind, Pair)):
            raise InputError(
                f"features has {quote(kind)}. Give a kind such as tallybayes.Text() or "
                "tallybayes.Gaussian(), or a dict from column names to kinds."
            )


def dropped(features: Features) -> list[str]:
    return (
        [str(name) for name, kind in features.items() if kind is None]
        if isinstance(features, Mapping)
        else []
    )


def given_kind(features: Features, column: str) -> Kind | None:
    if not isinstance(features, Mapping):
        return features
    kinds = {str(name): kind for name, kind in features.items()}
    found = memory.match(column, kinds)
    return None if found is None else kinds[found]


def refuse_kind_for(target: str, features: Features) -> None:
    if isinstance(features, Mapping) and memory.match(target, list(map(str, features))):
        raise InputError(f"Column {quote(target)} is the target, so it cannot be given a kind or be ignored.")


def needs_sample(batch: Batch, features: Features) -> bool:
    """Whether some column's kind depends on its values."""
    return any(
        isinstance(column, Strings) and given_kind(features, name) is None and name.casefold() != "text"
        for name, column in batch.columns.items()
    )


def infer(batch: Batch, features: Features, tuned: bool, event: str | None = None) -> Schema:
    """The schema for rows like these. `event` is the event model of text whose kind does not say."""
    width = 0 if batch.matrix is None else batch.matrix.shape[1]
    if isinstance(features, Mapping):
        for name in map(str, features):
            if width and not (name.isdecimal() and int(name) < width):
                raise InputError(
                    f"features names the column {quote(name)}, but X is a matrix. "
                    f"Give a number from 0 to {width - 1}."
                )
            if not width and name not in dropped(features):
                memory.require_column(name, batch.columns, "features")
    numeric = width or sum(not isinstance(column, Strings) for column in batch.columns.values())
    numbers = (
        Counts()
        if is_sparse(batch.matrix)
        else Histogram()
        if tuned and numeric <= _MOST_HISTOGRAMS
        else Gaussian()
    )
    whole = features if isinstance(features, Kind) else None if features else numbers
    if width and whole and whole.grouped:
        return Schema((Field(whole, (), width),), tuned, {}, width)

    names = [str(at) for at in range(width)] if width else list(batch.columns)
    names = sorted(set(names) - set(dropped(features) if width else ()), key=_name_order)
    if not names:
        raise InputError("There is no column to learn from. Give at least one beside the labels.")
    fields: list[Field] = []
    groups: dict[Kind, list[str]] = {}
    cells = {}
    for name in names:
        given, column = given_kind(features, name), batch.columns.get(name)
        if not given and isinstance(column, Strings) and name.casefold() != "text":
            column = _as_dates(batch, name, column)
        kind = given or _inferred(name, column, numbers)
        if event and isinstance(kind, Text) and not kind.event:
            kind = replace(kind, event=event)  # type: ignore[arg-type]
        kind, cells[name] = kind.resolved(tuned), kind.cells
        if isinstance(kind, Image):
            fields.append(kind.field(name, batch))
        elif (
            isinstance(column, np.ndarray)
            and column.dtype.kind == "M"
            and isinstance(kind, Gaussian | Histogram)
        ):
            cells[name] = "date"
            fields.append(Field(kind, (name,), view="time"))
            fields += [
                Field(Categorical(exact=False), (name,), view=part) for part in DATE_PARTS if not given
            ]
        elif kind.grouped:
            groups.setdefault(kind, []).append(name)
        else:
            fields.append(Field(kind, (name,)))
    fields += [Field(kind, tuple(group), len(group)) for kind, group in groups.items()]
    if event and not any(isinstance(field.kind, Text) for field in fields):
        raise InputError("An event model was given, but no column is text. Name one with --kind COLUMN=text.")
    return Schema(tuple(fields), tuned, {name: cells[name] for name in batch.columns}, width)


def _name_order(name: str) -> tuple[int, str, str]:
    return len(name) if name.isdecimal() else 0, name.casefold(), name


def _as_dates(batch: Batch, name: str, column: Strings) -> Column:
    """Dates, if all the strings are ISO dates, as `pandas.read_csv` leaves them. Else the strings."""
    values = [value for value in column.tolist() if value]
    if values and all(re.match(r"\d{4}-\d\d-\d\d", value) for value in values):
        with suppress(InputError):
            return batch.dates(name)
    return column


def _inferred(name: str, column: Any, numbers: Kind) -> Kind:
    if isinstance(column, Strings):
        return Text() if name.casefold() == "text" or _is_text(column) else Categorical()
    if column is not None and column.ndim > 2:
        return Image()
    return Categorical() if column is not None and column.dtype.kind == "b" else numbers


def _is_text(column: Strings) -> bool:
    values = [value for value in column.tolist() if value]
    distinct = list(dict.fromkeys(values))
    words = float(np.mean([len(re.findall(_WORD, value[:200])) for value in distinct[:1000]] or [0]))
    # Sentences are text even when they repeat, as form letters do beside other columns.
    return (words >= 1.75 and len(distinct) > len(values) / 2) or (words >= 5 and len(distinct) > 50)


def notice_numbers_in_strings(batch: Batch, features: Features) -> None:
    """In memory a column's type is the user's word, but one stray cell may have set it."""
    for name, column in batch.columns.items():
        if isinstance(column, Strings) and given_kind(features, name) is None and name.casefold() != "text":
            values = [value for value in column[:1000].tolist() if value]
            words = [
                value
                for value in values
                if not re.fullmatch(r" *[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)? *", value[:50])
            ]
            if len(set(values)) > 5 and len(words) <= max(len(values) / 10, 1):
                notify(
                    f"Column {quote(name)} holds strings, so it is not read as numbers, though nearly all are"
                    f"{f' (not {listing(dict.fromkeys(words), 3)})' if words else ''}. "
                    "Convert it, or give it a kind in features."
                )
