"""A model as a file's header and arrays, and back. A file is untrusted, whatever its checksum says."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..data.labels import Label, matcher, names_in, saved_label, union
from ..data.tags import classes_of
from ..engine.inference import Features, check_features
from ..engine.scale import Scale
from ..engine.settings import Priors, prior_probabilities
from ..engine.state import State
from ..engine.tally import Tally
from ..errors import InputError, quote
from ..features.base import Arrays, under
from ..features.kind import is_whole
from . import container, corrections, kept, ledger, settings
from . import schema as schemas
from .checks import ensure, number
from .upgrade import upgrade, upgraded_state

# Counts mean nothing under other tokens, so any change to kernels/text/fold.c, kernels/text/tokens.c or the
# Unicode tables that alters a token needs a new number, with the old behaviour kept for this one.
TOKENISER = 1


@dataclass(frozen=True)
class Saved:
    state: State
    features: Features
    priors: Priors
    interactions: bool = True


def dump(saved: Saved) -> Iterator[bytes]:
    state, features, priors = saved.state, saved.features, saved.priors
    schema, rename = state.tally.schema, matcher(state.tally.classes)
    settings_header, settings_arrays = settings.dump(state.settings)
    kept_header, kept_arrays = kept.dump(state.kept, state.tally) if state.kept else (None, {})
    ledger_header, ledger_arrays = ledger.dump(state.tally.ledger) if state.tally.ledger else (None, {})
    corrections_header, corrections_arrays = corrections.dump(state.corrections)
    header = {
        "tokeniser": TOKENISER,
        "schema": schemas.dump(schema),
        "settings": settings_header,
        "classes": state.tally.classes,
        "features": {str(k): schemas.dump_kind(v) for k, v in features.items()}
        if isinstance(features, Mapping)
        else schemas.dump_kind(features),
        "priors": [[_plain(rename(k)), float(v)] for k, v in priors.items()]
        if isinstance(priors, Mapping)
        else priors,
        "target": state.target,
        "decayed": state.decayed,
        "pruned": state.pruned,
        "stamp": state.stamp,
        "provisional": state.is_provisional,
        "scale": asdict(state.tally.scale),
        "ledger": ledger_header,
        "corrections": corrections_header,
        "remembered": kept_header,
        "interactions": bool(saved.interactions),
    }
    arrays = state.tally.export() | settings_arrays | under("remembered", kept_arrays)
    arrays |= under("ledger", ledger_arrays) | under("corrected", corrections_arrays)
    return container.pack(header, arrays)


def parse(data: bytes, name: str, options: Mapping[str, Any] | None = None) -> Saved:
    """`options` are those of `load`: see `Kind.reopened`."""
    with container.checking(data, name):
        return _parsed(data, name, options)


def _parsed(data: bytes, name: str, options: Mapping[str, Any] | None) -> Saved:
    try:
        version, header, arrays = container.contents(data)
    except Exception as error:
        raise container.damaged(name, quote(str(error), 120)) from None
    if is_whole(needed := header.get("tokeniser"), TOKENISER + 1, 2**32):
        raise InputError(
            f"{name} needs tokeniser {needed}, which is newer than this tallybayes has. Upgrade tallybayes."
        )
    try:
        upgrade(version, header, arrays)
        saved = _rebuilt(header, Arrays(arrays), partial(schemas.parse_kind, options=options or {}))
        return replace(saved, state=upgraded_state(version, saved.state))
    except schemas.WrongOption as error:
        raise InputError(str(error)) from None
    except schemas.UnknownKind as error:
        raise InputError(
            f"{name} has a column of the kind {quote(error.args[0])}, which this tallybayes lacks. "
            "Upgrade tallybayes, or first import the code that defines that kind."
        ) from None
    except Exception as error:  # Whatever a header that lies has caused.
        raise container.damaged(name, quote(f"{type(error).__name__}: {error}", 160)) from None


def _plain(label: Any) -> Label:
    return label.item() if isinstance(label, np.generic) else label


def _rebuilt(header: Any, arrays: Arrays, read_kind: schemas.KindReader) -> Saved:
    ensure(header["tokeniser"] == TOKENISER, "tokeniser")
    schema, classes = schemas.parse(header["schema"], read_kind), list(map(saved_label, header["classes"]))
    names = names_in(classes)
    ensure(classes == (classes_of(names) if classes and schema.tagged else union(names, names)), "classes")
    # A small file must not be able to make its fields reserve much memory.
    fewest_numbers = sum(field.kind.fewest_saved(field, max(len(classes), 1)) for field in schema.fields)
    ensure(fewest_numbers <= sum(map(len, arrays.arrays.values())), "sizes")
    own_ledger = ledger.parse(header["ledger"], schema, arrays.under("ledger")) if header["ledger"] else None
    tally = Tally.restored(schema, classes, arrays, _scale(header["scale"]), own_ledger)
    features, priors, target = header["features"], header["priors"], header["target"]
    features = (
        {name: read_kind(kind) for name, kind in features.items()}
        if isinstance(features, dict)
        else read_kind(features)
    )
    priors = dict(priors) if isinstance(priors, list) else priors
    check_features(features)
    prior_probabilities(priors, tally)  # It raises if they do not suit the classes.
    ensure(target is None or isinstance(target, str), "target")
    ensure(isinstance(stamp := header["stamp"], str) and len(stamp) <= 100, "stamp")
    remembered = header["remembered"]
    state = State(
        tally,
        settings.parse(header["settings"], tally, arrays),
        target,
        bool(header["decayed"]),
        bool(header["pruned"]),
        None if remembered is None else kept.parse(remembered, tally, arrays.under("remembered")),
        stamp,
        corrections.parse(header["corrections"], arrays.under("corrected"), tally),
        bool(header["provisional"]),
    )
    return Saved(state, features, priors, bool(header["interactions"]))


def _scale(saved: Any) -> Scale:
    unit, whole_row = (number(saved[name], 5e-324, 1e300) for name in ("unit", "whole_row"))
    return Scale(unit, whole_row, number(saved["roots"], most=1e300))
