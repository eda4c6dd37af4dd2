"""A model as a file's header and arrays, and back. A file is untrusted, whatever its checksum says."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import limits
from ..data.labels import Label, matcher, union
from ..engine.inference import Features, check_features
from ..engine.schema import Schema
from ..engine.settings import Priors, prior_probabilities
from ..engine.state import State
from ..engine.tally import Tally
from ..errors import InputError, quote
from ..features import Kind
from ..features.base import Arrays, under
from ..features.kind import Field, is_whole
from . import container, kept, settings
from .checks import ensure, names_in

# Counts mean nothing under other tokens, so any change to kernels/text/fold.c, kernels/text/tokens.c or the
# Unicode tables that alters a token needs a new number, with the old behaviour kept for this one.
TOKENISER = 1

_KindReader = Callable[[Any], Any]


@dataclass(frozen=True)
class Saved:
    state: State
    features: Features
    priors: Priors
    interactions: bool = True


class _UnknownKind(Exception):
    """The argument is its name."""


class _WrongOption(Exception):
    """An option of `load` does not suit the model, which is no fault of the file."""


def dump(saved: Saved) -> Iterator[bytes]:
    state, features, priors = saved.state, saved.features, saved.priors
    schema, rename = state.tally.schema, matcher(state.tally.classes)
    settings_header, settings_arrays = settings.dump(state.settings)
    kept_header, kept_arrays = kept.dump(state.kept, state.tally) if state.kept else (None, {})
    header = {
        "tokeniser": TOKENISER,
        "schema": _schema_out(schema),
        "settings": settings_header,
        "classes": state.tally.classes,
        "features": {str(k): _kind_out(v) for k, v in features.items()}
        if isinstance(features, Mapping)
        else _kind_out(features),
        "priors": [[_plain(rename(k)), float(v)] for k, v in priors.items()]
        if isinstance(priors, Mapping)
        else priors,
        "target": state.target,
        "decayed": state.decayed,
        "pruned": state.pruned,
        "remembered": kept_header,
        "interactions": bool(saved.interactions),
    }
    return container.pack(header, state.tally.export() | settings_arrays | under("remembered", kept_arrays))


def _schema_out(schema: Schema) -> dict[str, Any]:
    fields = [
        {"kind": _kind_out(f.kind), "columns": f.columns, "width": f.width, "view": f.view, "shape": f.shape}
        for f in schema.fields
    ]
    return {
        "fields": fields,
        "tuned": schema.tuned,
        "columns": schema.columns,
        "width": schema.width,
        "inputs": schema.inputs,
        "legacy": schema.legacy,
    }


def parse(data: bytes, name: str, options: Mapping[str, Any] | None = None) -> Saved:
    """`options` are those of `load`: see `Kind.reopened`."""
    with container.checking(data, name):
        return _parsed(data, name, options)


def _parsed(data: bytes, name: str, options: Mapping[str, Any] | None) -> Saved:
    try:
        header, arrays = container.contents(data)
    except Exception as error:
        raise container.damaged(name, quote(str(error), 120)) from None
    if is_whole(version := header.get("tokeniser"), TOKENISER + 1, 2**32):
        raise InputError(
            f"{name} needs tokeniser {version}, which is newer than this tallybayes has. Upgrade tallybayes."
        )
    try:
        return _rebuilt(header, Arrays(arrays), partial(_kind_in, options=options or {}))
    except _WrongOption as error:
        raise InputError(str(error)) from None
    except _UnknownKind as error:
        raise InputError(
            f"{name} has a column of the kind {quote(error.args[0])}, which this tallybayes lacks. "
            "Upgrade tallybayes, or first import the code that defines that kind."
        ) from None
    except Exception as error:  # Whatever a header that lies has caused.
        raise container.damaged(name, quote(f"{type(error).__name__}: {error}", 160)) from None


def _plain(label: Any) -> Label:
    return label.item() if isinstance(label, np.generic) else label


def _kind_out(kind: Kind | None) -> list[Any] | None:
    return None if kind is None else [kind.name, kind.options]


def _kind_in(saved: Any, options: Mapping[str, Any]) -> Any:
    if saved is None:
        return None
    if isinstance(saved[0], str) and saved[0] not in Kind.registry:
        raise _UnknownKind(saved[0])
    kind = Kind.registry[saved[0]](**saved[1])
    try:
        return kind.reopened(options)
    except InputError as error:
        raise _WrongOption(error) from None


def _field(saved: Any, kind_in: _KindReader, tuned: bool, columns: dict[str, str], width: int) -> Field:
    field = Field(
        kind_in(saved["kind"]),
        names_in(saved["columns"]),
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


def _schema(saved: Any, kind_in: _KindReader) -> Schema:
    tuned, columns, width = saved["tuned"], saved["columns"], saved["width"]
    ensure(
        isinstance(tuned, bool) and is_whole(width, 0, limits.MATRIX_WIDTH) and bool(width) != bool(columns),
        "schema",
    )
    ensure(
        set(columns.values()) <= {"date", *(kind.cells for kind in Kind.registry.values())}, "column types"
    )
    fields = tuple(_field(field, kind_in, tuned, columns, width) for field in saved["fields"])
    inputs = names_in(saved["inputs"])
    # Version 1 does not say where it was trained, but it listed the inputs only for a table in memory.
    legacy = saved.get("legacy", "files" if columns and not inputs else "memory")
    ensure(legacy in ("", "memory", "files"), "schema")
    schema = Schema(fields, tuned, columns, width, inputs, legacy)
    ensure(fields and schema.kinds(), "schema")
    return schema


def _rebuilt(header: Any, arrays: Arrays, kind_in: _KindReader) -> Saved:
    ensure(header["tokeniser"] == TOKENISER, "tokeniser")
    schema, classes = _schema(header["schema"], kind_in), header["classes"]
    ensure(
        all(isinstance(label, str | int | float) for label in classes) and union(classes, classes) == classes,
        "classes",
    )
    fewest = sum(field.kind.fewest_saved(field, max(len(classes), 1)) for field in schema.fields)
    ensure(fewest <= sum(map(len, arrays.arrays.values())), "sizes")
    tally = Tally.restored(schema, classes, arrays)
    features, priors, target = header["features"], header["priors"], header["target"]
    features = (
        {name: kind_in(kind) for name, kind in features.items()}
        if isinstance(features, dict)
        else kind_in(features)
    )
    priors = dict(priors) if isinstance(priors, list) else priors
    check_features(features)
    prior_probabilities(priors, tally)
    ensure(target is None or isinstance(target, str), "target")
    remembered = header.get("remembered")
    state = State(
        tally,
        settings.parse(header["settings"], tally, arrays),
        target,
        bool(header["decayed"]),
        bool(header["pruned"]),
        None if remembered is None else kept.parse(remembered, tally, arrays.under("remembered")),
    )
    return Saved(state, features, priors, bool(header.get("interactions", True)))
