"""How the library tells its user that something is wrong, or worth knowing."""

from __future__ import annotations

import importlib
import os
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import islice
from types import ModuleType
from typing import TypeVar

Result = TypeVar("Result")


class InputError(ValueError):
    """Bad input, or a call that the model cannot answer. The message names the place and the remedy."""


class NotTrained(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "classes_")` is false before training.

    Once scikit-learn is imported, each one is also its `NotFittedError`.
    """

    def __new__(cls, *arguments: object) -> NotTrained:
        sklearn = sys.modules.get("sklearn.exceptions")
        return InputError.__new__(_not_fitted(sklearn.NotFittedError) if sklearn else cls, *arguments)

    def __reduce__(self) -> tuple[type[NotTrained], tuple[object, ...]]:
        return NotTrained, self.args


@cache
def _not_fitted(base: type) -> type[NotTrained]:
    return type("NotTrained", (NotTrained, base), {"__module__": __name__})


class NotLearned(InputError):
    """Rows were to be subtracted that the counts cannot contain."""


class Notice(UserWarning):
    """Something the user should know about a call that succeeded."""


_hushed = ContextVar("hushed", default=False)


def hushed(work: Callable[[], Result]) -> Result:
    """Run `work` without its notices. `warnings.catch_warnings` would drop every thread's."""
    context = copy_context()  # The caller's own is never changed, so an interrupt cannot leave it hushed.
    context.run(_hushed.set, True)
    return context.run(work)


def notify(message: str) -> None:
    """Warn with a `Notice` that points at the user's own line."""
    if _hushed.get():
        return
    package = os.path.dirname(__file__)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Notice, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name in (package, module)):
            raise ImportError(f"{package} is installed, but importing it failed: {error}") from error
        raise ImportError(
            f"This needs {package}, which comes with the '{extra}' extra. "
            f"Install it with: {_install_command(extra)}"
        ) from error


def _install_command(extra: str) -> str:
    """The command names the extra's own packages, so it works wherever tallybayes itself came from."""
    from importlib import metadata

    try:
        listed = [line.partition(";") for line in metadata.requires("tallybayes") or ()]
    except metadata.PackageNotFoundError:
        listed = []
    wanted = [f'"{name.strip()}"' for name, _, marker in listed if marker.strip() == f'extra == "{extra}"']
    return f"pip install {' '.join(wanted)}" if wanted else f'pip install ".[{extra}]", in its source folder'


def quote(value: object, most: int = 60) -> str:
    """A user's value for a message: on one line, without control characters, and short."""
    text = repr(value[: most + 1] if isinstance(value, str) else value)
    return text if len(text) <= most else text[: most - 1] + "…"


def shell_word(text: str) -> str:
    """A user's text as one word of a command that a message suggests."""
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w+=:./\\-]+", text):
        return text
    # No way to quote these suits both cmd and PowerShell, so the user fills the word in.
    return "..." if re.search(r'["“”„`$%!]|\\$', text) else f'"{text}"'


def listing(values: Iterable[object], most: int = 12) -> str:
    """The first few of a user's values, for a message."""
    first = list(islice(values, most + 1))
    return ", ".join(map(quote, first[:most])) + (", …" if len(first) > most else "")
