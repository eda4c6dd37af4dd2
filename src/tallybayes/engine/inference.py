"""From the user's `features` and a sample of rows to a schema."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ..data.batch import Batch, is_sparse
from ..data.columns import Column, cell_type
from ..data.names import match, require_column
from ..errors import InputError, listing, notify, quote
from ..features.categorical import calendar_fields
from ..features.kind import ColumnFacts, Field, Kind
from ..kernels._core import Strings
from .schema import Schema

Features: TypeAlias = Kind | Mapping[Any, Kind | None] | None

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OTHER_DATE = re.compile(
    r"(?i)(\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]|[a-z]{3,9} \d\d?, )(19|20)\d\d( [\d:]+( ?[ap]m)?)?"
)
_NUMBER = re.compile(r" *[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)? *")


def check_features(features: Any) -> None:
    for kind in features.values() if isinstance(features, Mapping) else [features]:
        if kind is not None and (not isinstance(kind, Kind) or kind.derived or kind.internal):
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
    found = match(column, kinds)
    return None if found is None else kinds[found]


def refuse_kind_for(target: str, features: Features) -> None:
    if isinstance(features, Mapping) and match(target, list(map(str, features))):
        raise InputError(f"Column {quote(target)} is the target, so it cannot be given a kind or be ignored.")


def needs_sample(batch: Batch, features: Features) -> bool:
    """Whether some column's kind depends on its values."""
    return any(
        _is_undecided(name, column, features)
        or getattr(column, "shape", ())[1:] == (0,)  # Lists, none of which has shown its length yet.
        for name, column in batch.columns.items()
    )


def infer(batch: Batch, features: Features, tuned: bool, shared: Mapping[str, Any]) -> Schema:
    """The schema for rows like these. `shared` has options for every kind that takes them and has none."""
    width = 0 if batch.matrix is None else batch.matrix.shape[1]
    _require_named_columns(batch, width, features)
    numeric = width or sum(cell_type(column) in ("number", "date") for column in batch.columns.values())
    facts = ColumnFacts("", None, tuned, numeric, is_sparse(batch.matrix))
    whole = features if isinstance(features, Kind) else None if features else _best_claim(facts)
    if width and whole and (whole.grouped or whole.takes_matrix):
        return Schema((Field(whole, (), width),), tuned, {}, width)

    names = set(map(str, range(width))) - set(dropped(features)) if width else set(batch.columns)
    if not names:
        raise InputError("There is no column to learn from. Give at least one beside the labels.")
    fields: list[Field] = []
    groups: dict[Kind, list[str]] = {}
    cells = {}
    for name in sorted(names, key=_name_order):
        given, values = given_kind(features, name), batch.columns.get(name)
        if isinstance(values, Strings) and _is_undecided(name, values, features):
            values = _as_dates(batch, name, values)
        kind = given or _best_claim(replace(facts, name=name, values=values))
        unset = {key: shared[key] for key in kind.shared_options if key in shared and key not in kind.options}
        kind = (replace(kind, **unset) if unset else kind).resolved(tuned)
        is_date = isinstance(values, np.ndarray) and values.dtype.kind == "M" and "time" in kind.views
        cells[name] = "date" if is_date else kind.cells
        if is_date:
            fields += [Field(kind, (name,), view="time"), *(() if given else calendar_fields(name))]
        elif kind.grouped:
            groups.setdefault(kind, []).append(name)
        else:
            fields += kind.fields(name, batch)
    fields += [Field(kind, tuple(group), len(group)) for kind, group in groups.items()]
    if unused := set(shared).difference(*(field.kind.shared_options for field in fields)):
        raise InputError(
            f"An {min(unused)} was given, but no column is text. Name one with --kind COLUMN=text."
        )
    return Schema(tuple(fields), tuned, {name: cells[name] for name in batch.columns}, width)


def _require_named_columns(batch: Batch, width: int, features: Features) -> None:
    for name in map(str, features if isinstance(features, Mapping) else ()):
        if width and not (name.isdecimal() and int(name) < width):
            raise InputError(
                f"features names the column {quote(name)}, but X is a matrix. "
                f"Give a number from 0 to {width - 1}."
            )
        if not width and name not in dropped(features):
            require_column(name, batch.columns, "features")


def _best_claim(column: ColumnFacts) -> Kind:
    # Of equal claims `max` takes the first, so a user's subclass does not displace the kind it extends.
    best = max(Kind.registry.values(), key=lambda kind: kind.claim(column))
    if not best.claim(column):
        raise InputError(f"No kind suits column {quote(column.name)}. Give it one in features, or drop it.")
    return best()


def _name_order(name: str) -> tuple[int, str, str]:
    return len(name) if name.isdecimal() else 0, name.casefold(), name


def _as_dates(batch: Batch, name: str, column: Strings) -> Column:
    """Dates, if all the strings are ISO dates, as `pandas.read_csv` leaves them. Else the strings."""
    # The first few rows rule most columns out, and spare reading the rest.
    for some in column[:20], column:
        if not all(map(_ISO_DATE.match, values := list(filter(None, some.tolist())))):
            return column
    with suppress(InputError):
        return batch.dates(name) if values else column
    return column


def notice_unconverted_strings(batch: Batch, features: Features) -> None:
    """In memory a column's type is the user's word, but one stray cell, or a reader, may have set it."""
    for name, column in batch.columns.items():
        if name in batch.categories or not _is_undecided(name, column, features):
            continue
        assert isinstance(column, Strings)
        if problem := _unconverted(Counter(filter(None, column[:1000].tolist()))):
            notify(
                f"Column {quote(name)} holds strings, so it is not read as {problem}. "
                "Convert it, or give it a kind in features."
            )


def _unconverted(counts: Counter[str]) -> str | None:
    """What these strings seem to be, if not words."""
    if len(counts) <= 5:
        return None
    if all(map(_OTHER_DATE.fullmatch, counts)):
        return f"dates, though all are, such as {quote(min(counts))}"
    words = [value for value in counts if not _NUMBER.fullmatch(value[:50])]
    if sum(counts[word] for word in words) <= max(counts.total() / 10, 1):
        return f"numbers, though nearly all are{f' (not {listing(words, 3)})' if words else ''}"
    return None


def _is_undecided(name: str, column: Any, features: Features) -> bool:
    """Whether a column holds strings whose meaning only their values can tell."""
    return isinstance(column, Strings) and given_kind(features, name) is None and name.casefold() != "text"
