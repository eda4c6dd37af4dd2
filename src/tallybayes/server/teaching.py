"""What each route that teaches does to the model. The keeper runs these, and saves the result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..engine.core import Engine
from ..engine.corrections import Corrections, correction_keys
from ..engine.state import State
from ..errors import InputError


class Verb(NamedTuple):
    """`teach` is given the engine, X, y and the body's `options`. It returns more keys for the response."""

    name: str  # In the metrics.
    teach: Callable[..., dict[str, Any]]
    options: tuple[str, ...] = ()


def _learn(engine: Engine, X: Any, y: list[Any]) -> dict[str, Any]:
    engine.learn([engine.trained().labelled(X, y)])
    return {}


def _correct(engine: Engine, X: Any, y: list[Any]) -> dict[str, Any]:
    return {"was": engine.correct([engine.trained().labelled(X, y)])}


def _forget(engine: Engine, X: Any, y: list[Any]) -> dict[str, Any]:
    engine.forget([engine.trained().labelled(X, y)])
    return {}


# A correction moves a row's counts, and also pins its answer. Correcting the row back would move the counts,
# but pin it again. So the page is told of the pin that its correction replaces, and Undo restores that.


def _correct_from_page(engine: Engine, X: Any, y: list[Any]) -> dict[str, Any]:
    """`pinned` has the label of the row's earlier pin, if it had one. `near`: if that reached near copies."""
    key, corrections = _pin_key(engine.trained(), X, y), engine.trained().corrections
    pinned = [corrections.labels[key]] if key in corrections.labels else []
    return _correct(engine, X, y) | {"pinned": pinned, "near": key in corrections.sketches}


def _undo_from_page(
    engine: Engine, X: Any, y: list[Any], was: Any = None, pinned: Any = None, near: Any = False
) -> dict[str, Any]:
    """Take back the correction of a row to the label `y`. The options are from its response."""
    if not all(isinstance(labels, list) and len(labels) <= 1 for labels in (was, pinned)):
        raise InputError("This lesson cannot be undone. Correct the row instead.")
    sketch = engine.trained().corrections.sketches.get(_pin_key(engine.trained(), X, y)) if near else None
    pin = engine.trained().labelled(X, pinned).labels if pinned else []  # Refused before anything changes.
    if was:
        _correct(engine, X, was)
    else:
        _forget(engine, X, y)

    state = engine.trained()
    key, corrections = _pin_key(state, X, y), state.corrections
    corrections = corrections.without([(key, corrections.labels.get(key))])
    if pin:
        corrections += Corrections({key: pin[0]}, {} if sketch is None else {key: sketch})
    engine.begin(replace(state, corrections=corrections.of_classes(state.tally.classes)))
    return {}


def _pin_key(state: State, X: Any, y: list[Any]) -> int:
    if len(y) != 1:
        raise InputError("The page teaches one row at a time. Programs call /correct.")
    return int(correction_keys(state.labelled(X, y).batch, state.tally.schema, state.settings.holdout)[0])


VERBS = {
    "/learn": Verb("learn", _learn),
    "/correct": Verb("correct", _correct),
    "/forget": Verb("forget", _forget),
    "/page/correct": Verb("correct", _correct_from_page),
    "/page/undo": Verb("undo", _undo_from_page, ("was", "pinned", "near")),
}
