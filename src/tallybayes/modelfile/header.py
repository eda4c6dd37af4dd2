"""A model as a file's header and arrays, and back. A file is untrusted, whatever its checksum says."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import limits
from ..data.batch import DATE_PARTS
from ..data.labels import Label, matcher, union
from ..engine.schema import Features, Schema, check_features
from ..engine.settings import Priors, Settings, prior_probabilities
from ..engine.state import State
from ..engine.tally import Tally
from ..errors import InputError, quote
from ..features import Categorical, Gaussian, Histogram, Image, Kind, Pair
from ..features.base import Arrays, Field, FieldSettings, is_whole
from ..features.image import LARGEST_SIDE
from . import container

# Counts mean nothing under other tokens, so any change to kernels/text/fold.c, kernels/text/tokens.c or the
# Unicode tables that alters a token needs a new number, with the old behaviour kept for this one.
TOKENISER = 1


@dataclass(frozen=True)
class Saved:
    state: State
    features: Features
    priors: Priors


def dump(saved: Saved) -> Iterator[bytes]:
    state, features, priors = saved.state, saved.features, saved.priors
    schema, settings, rename = state.tally.schema, state.settings, matcher(state.tally.classes)
    header = {
        "tokeniser": TOKENISER,
        "schema": vars(schema)
        | {"fields": [vars(field) | {"kind": _kind_out(field.kind)} for field in schema.fields]},
        "classes": state.tally.classes,
        "settings": {
            "chosen": [own.chosen for own in settings.fields],
            "rows": settings.rows,
            "biases": list(settings.biases.items()),
            "shares": list(settings.shares.items()),
            "curve": settings.curve,
            "estimate": settings.estimate,
        },
        "features": {str(k): _kind_out(v) for k, v in features.items()}
        if isinstance(features, Mapping)
        else _kind_out(features),
        "priors": [[_plain(rename(k)), float(v)] for k, v in priors.items()]
        if isinstance(priors, Mapping)
        else priors,
        "target": state.target,
        "decayed": state.decayed,
        "pruned": state.pruned,
    }
    weights = np.concatenate([own.weights for own in settings.fields])
    return container.pack(header, state.tally.export() | {"weights": weights})


def parse(data: bytes, name: str) -> Saved:
    try:
        header, arrays = container.unpack(data, name)
    except InputError:
        raise
    except Exception as error:
        raise container.damaged(name, quote(str(error), 120)) from None
    if is_whole(version := header.get("tokeniser"), TOKENISER + 1, 2**32):
        raise InputError(
            f"{name} needs tokeniser {version}, which is newer than this tallybayes has. Upgrade tallybayes."
        )
    try:
        return _rebuilt(header, Arrays(arrays))
    except Exception as error:  # Whatever a header that lies has caused.
        raise container.damaged(name, quote(f"{type(error).__name__}: {error}", 160)) from None


def _plain(label: Any) -> Label:
    return label.item() if isinstance(label, np.generic) else label


def _kind_out(kind: Kind | None) -> list[Any] | None:
    return None if kind is None else [kind.name, kind.options]


def _kind_in(saved: Any) -> Any:
    return None if saved is None else Kind.registry[saved[0]](**saved[1])


def _ensure(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"unsound {what}")


def _number(value: Any, least: float = 0, most: float = 1e100) -> float:
    _ensure(isinstance(value, int | float) and least <= value <= most, "number")
    return float(value)


def _names(values: Any) -> tuple[str, ...]:
    _ensure(not isinstance(values, str) and all(isinstance(value, str) for value in values), "column names")
    return tuple(values)


def _field(saved: Any, tuned: bool, columns: dict[str, str], width: int) -> Field:
    field = Field(
        _kind_in(saved["kind"]),
        _names(saved["columns"]),
        saved["width"],
        saved["view"],
        tuple(saved["shape"]),
    )
    kind, names = field.kind, field.columns
    _ensure(kind == kind.resolved(tuned), "kind")
    _ensure(all(name in columns or (name.isdecimal() and int(name) < width) for name in names), "field")
    views = (
        [*DATE_PARTS] if isinstance(kind, Categorical) else ["time"] * isinstance(kind, Gaussian | Histogram)
    )
    _ensure(field.view in ("", *views), "view")
    if isinstance(kind, Image):
        *sides, top = field.shape
        _ensure(
            len(sides) == 3 and all(is_whole(side, 1, LARGEST_SIDE) for side in sides) and _number(top),
            "image",
        )
        expected = math.prod(sides), 1
    elif isinstance(kind, Pair):
        _ensure(tuned and names == tuple(cut.column for cut in kind.cuts), "pair")
        _ensure(
            all(cut.view in ("", *(["time"] if cut.kind == "number" else DATE_PARTS)) for cut in kind.cuts),
            "pair",
        )
        expected = 1, 2
    else:
        expected = (len(names) or width, len(names)) if kind.grouped else (1, 1)
    _ensure(is_whole(field.width, 1, limits.MATRIX_WIDTH) and (field.width, len(names)) == expected, "width")
    return field


def _schema(saved: Any) -> Schema:
    tuned, columns, width = saved["tuned"], saved["columns"], saved["width"]
    _ensure(
        isinstance(tuned, bool) and is_whole(width, 0, limits.MATRIX_WIDTH) and bool(width) != bool(columns),
        "schema",
    )
    _ensure(set(columns.values()) <= {"number", "date", "string", "image"}, "column types")
    fields = tuple(_field(field, tuned, columns, width) for field in saved["fields"])
    schema = Schema(fields, tuned, columns, width, _names(saved["inputs"]))
    _ensure(fields and schema.kinds(), "schema")
    return schema


def _estimate(saved: Any) -> dict[str, Any]:
    if saved:
        for name in ("accuracy", "log_loss", "baseline", "sampled", "duplicates", "duplicates_exact"):
            _number(saved[name])
        for accuracy in saved["alone"].values():
            _number(accuracy)
    return dict(saved)


def _settings(saved: Any, tally: Tally, arrays: Arrays) -> Settings:
    bounds = np.cumsum([len(feature.initial_weights()) for feature in tally.features])
    weights = arrays.take("weights", np.float64, bounds[-1])
    _ensure(((weights >= 0) & (weights < 1e30)).all(), "weights")
    chosen = [{name: _number(value) for name, value in each.items()} for each in saved["chosen"]]
    return Settings(
        tuple(FieldSettings(*pair) for pair in zip(np.split(weights, bounds[:-1]), chosen, strict=True)),
        _number(saved["rows"], most=1e300),
        {label: _number(bias, -1e100) for label, bias in saved["biases"]},
        {label: _number(share, 1e-100) for label, share in saved["shares"]},
        tuple((_number(a), _number(b), _number(c)) for a, b, c in saved["curve"]),
        _estimate(saved["estimate"]),
    )


def _rebuilt(header: Any, arrays: Arrays) -> Saved:
    _ensure(header["tokeniser"] == TOKENISER, "tokeniser")
    schema, classes = _schema(header["schema"]), header["classes"]
    _ensure(
        all(isinstance(label, str | int | float) for label in classes) and union(classes, classes) == classes,
        "classes",
    )
    # Each feature saves something per class or grows only as it is filled, so the file bounds the memory.
    dense = sum(
        field.width
        for field in schema.fields
        if field.kind.name in ("gaussian", "poisson")
        or (isinstance(field.kind, Image) and not field.kind.ferns)
    )
    ferns = sum(field.kind.options.get("ferns", 0) for field in schema.fields)
    _ensure(dense * max(len(classes), 1) + ferns <= sum(map(len, arrays.arrays.values())), "sizes")
    tally = Tally.restored(schema, classes, arrays)
    features, priors, target = header["features"], header["priors"], header["target"]
    features = (
        {name: _kind_in(kind) for name, kind in features.items()}
        if isinstance(features, dict)
        else _kind_in(features)
    )
    priors = dict(priors) if isinstance(priors, list) else priors
    check_features(features)
    prior_probabilities(priors, tally)
    _ensure(target is None or isinstance(target, str), "target")
    state = State(
        tally,
        _settings(header["settings"], tally, arrays),
        target,
        bool(header["decayed"]),
        bool(header["pruned"]),
    )
    return Saved(state, features, priors)
