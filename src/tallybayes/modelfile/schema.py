"""The schema as part of a model file, and back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from .. import limits
from ..data.categories import LONGEST_CODE
from ..engine.schema import Schema
from ..errors import InputError
from ..features import Kind
from ..features.kind import Field, is_whole
from ..files.request import Notation
from .checks import checked_strings, ensure

KindReader: TypeAlias = Callable[[Any], Any]


class UnknownKind(Exception):
    """The argument is its name."""


class WrongOption(Exception):
    """An option of `load` does not suit the model, which is no fault of the file."""


def dump(schema: Schema) -> dict[str, Any]:
    fields = [
        {"kind": dump_kind(f.kind), "columns": f.columns, "width": f.width, "view": f.view, "shape": f.shape}
        for f in schema.fields
    ]
    return {
        "fields": fields,
        "tuned": schema.tuned,
        "columns": schema.columns,
        "width": schema.width,
        "inputs": schema.inputs,
        "notations": {name: notation._asdict() for name, notation in schema.notations.items()},
        "tagged": schema.tagged,
        "separator": schema.separator,
        "legacy": schema.legacy,
    }


def parse(saved: Any, read_kind: KindReader) -> Schema:
    tuned, columns, width = saved["tuned"], saved["columns"], saved["width"]
    ensure(
        isinstance(tuned, bool) and is_whole(width, 0, limits.MATRIX_WIDTH) and bool(width) != bool(columns),
        "schema",
    )
    ensure(
        set(columns.values()) <= {"date", *(kind.cells for kind in Kind.registry.values())}, "column types"
    )
    tagged, separator = saved["tagged"], saved["separator"]
    ensure(isinstance(tagged, bool) and isinstance(separator, str) and (tuned or not tagged), "schema")
    fields = tuple(
        replace(_field(own, read_kind, tuned, columns, width), tagged=tagged) for own in saved["fields"]
    )
    ensure(saved["legacy"] in ("", "memory", "files"), "schema")
    notations = {name: _notation(**own) for name, own in saved["notations"].items()}
    ensure(notations.keys() <= columns.keys(), "notation")
    schema = Schema(
        fields, tuned, columns, width, checked_strings(saved["inputs"]), notations, separator, saved["legacy"]
    )
    ensure(fields and schema.kinds(), "schema")
    return schema


def _notation(style: Any, missing: Any, optional: Any, gaps: Any, widths: Any, codes: Any) -> Notation:
    notation = Notation(
        style,
        checked_strings(missing),
        optional,
        checked_strings(gaps),
        tuple(widths),
        checked_strings(codes),
    )
    ensure(style in ("", ".", ",", "day", "month", "year") and isinstance(optional, bool), "notation")
    ensure(all(is_whole(width, 1, LONGEST_CODE) for width in widths), "notation")
    ensure(all(code.isdecimal() and len(code) <= LONGEST_CODE for code in codes), "notation")
    return notation


def dump_kind(kind: Kind | None) -> list[Any] | None:
    return None if kind is None else [kind.name, kind.options]


def parse_kind(saved: Any, options: Mapping[str, Any]) -> Any:
    """`options` are those of `load`: see `Kind.reopened`."""
    if saved is None:
        return None
    if isinstance(saved[0], str) and saved[0] not in Kind.registry:
        raise UnknownKind(saved[0])
    kind = Kind.registry[saved[0]](**saved[1])
    try:
        return kind.reopened(options)
    except InputError as error:
        raise WrongOption(error) from None


def _field(saved: Any, read_kind: KindReader, tuned: bool, columns: dict[str, str], width: int) -> Field:
    field = Field(
        read_kind(saved["kind"]),
        checked_strings(saved["columns"]),
        saved["width"],
        saved["view"],
        tuple(saved["shape"]),
    )
    kind, names = field.kind, field.columns
    ensure(kind == kind.resolved(tuned), "kind")
    ensure(all(name in columns or (name.isdecimal() and int(name) < width) for name in names), "field")
    ensure(field.view in ("", *kind.views) and (tuned or not kind.derived), "field")
    ensure(is_whole(field.width, 1, limits.MATRIX_WIDTH) and kind.is_sound(field, width), kind.name)
    return field
