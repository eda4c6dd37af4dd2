"""How the library tells its user that something is wrong, or worth knowing."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from types import ModuleType


class InputError(ValueError):
    """Bad input, or a call that the model cannot answer. The message names the place and the remedy."""


class NotTrained(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "classes_")` is false before training."""


class NotLearned(InputError):
    """Rows were to be subtracted that the counts cannot contain."""


class Notice(UserWarning):
    """Something the user should know about a call that succeeded."""


def notify(message: str) -> None:
    """Warn with a `Notice` that points at the user's own line."""
    package = os.path.dirname(__file__)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Notice, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the '{extra}' extra. "
            f'Install it with: pip install "tallybayes[{extra}]"'
        ) from error


def quote(value: object, most: int = 60) -> str:
    """A user's value for a message: on one line, without control characters, and short."""
    text = repr(value[: most + 1] if isinstance(value, str) else value)
    return text if len(text) <= most else text[: most - 1] + "…"


def listing(values: Iterable[object], most: int = 12) -> str:
    """The first few of a user's values, for a message."""
    first = list(islice(values, most + 1))
    return ", ".join(map(quote, first[:most])) + (", …" if len(first) > most else "")
