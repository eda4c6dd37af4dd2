"""A line on standard error with the progress of a long encoding, in a terminal or a notebook."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SILENT_SECONDS = 1.0  # Work that is shorter shows nothing, and a pause this long ends a piece of work.
_REDRAW_SECONDS = 0.25


class _Line:
    """Shared by all threads. A race can only miscount what is shown."""

    def __init__(self) -> None:
        self.texts, self.shown = 0, ""
        self.began = self.latest = self.drawn = -_SILENT_SECONDS

    def begin(self) -> None:
        if (now := time.monotonic()) - self.latest > _SILENT_SECONDS:
            self.texts, self.began, self.latest = 0, now, now

    def advance(self) -> None:
        self.texts, self.latest = self.texts + 1, time.monotonic()
        seconds = self.latest - self.began
        if seconds > _SILENT_SECONDS and (not self.shown or self.latest - self.drawn > _REDRAW_SECONDS):
            self.draw(f"Encoding: {self.texts:,} texts so far, {self.texts / seconds:,.0f} a second")

    def draw(self, line: str) -> None:
        if line or self.shown:
            print(line.ljust(len(self.shown)), end="\r", file=sys.stderr, flush=True)
            self.shown, self.drawn = line, self.latest


_line = _Line()


@contextmanager
def progress() -> Iterator[Callable[[], None]]:
    """Gives a function to call after each text. The count goes on from one batch to the next."""
    if not (sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda: None
        return
    _line.begin()
    try:
        yield _line.advance
    finally:
        _line.draw("")
