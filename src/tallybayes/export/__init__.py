"""Models for programs that have no Python.

program     what a model does, told in the operations of `features/operations.py`
javascript  a program as an ES module, with the code in runtime/
onnx        a program as an ONNX graph
characters  the tokeniser's tables, which both need
"""

from __future__ import annotations

import os
from importlib import import_module

from ..atomic import replacing
from ..engine.predictor import Predictor
from ..errors import InputError, quote
from ..features.operations import CannotExport
from .program import of_predictor

_TARGETS = {".mjs": "javascript", ".js": "javascript", ".onnx": "onnx"}


def write(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    """The path's ending chooses the target. Any old file stays until the new one is complete."""
    name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    if not (target := _TARGETS.get(os.path.splitext(name)[1].lower())):
        raise InputError(
            f"Cannot export to {quote(name or path, 200)}. "
            "Give a path that ends in .mjs for JavaScript, or in .onnx for ONNX."
        )
    try:
        content = import_module(f"{__name__}.{target}").translate(of_predictor(predictor))
    except CannotExport as refusal:
        what, way_out = refusal.args
        raise InputError(f"Cannot export {what}. {way_out}") from None
    with replacing(path) as file:
        file.write(content)
