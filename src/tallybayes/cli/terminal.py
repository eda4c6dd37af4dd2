"""Plain text, JSON and progress bars. Rich is imported only once there is a bar to draw."""

from __future__ import annotations

import errno
import io
import json
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..analysis.views.plain import printable


def prepare_streams() -> None:
    """Let any character be written. Windows would give redirected output a code page that lacks most."""
    is_ours_to_choose = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
    # Under PYTHONUNBUFFERED, the rest of a write that Ctrl-Z or a signal cuts short would be lost.
    if (own := sys.__stdout__) and own is sys.stdout and isinstance(own.buffer, io.FileIO):
        buffered = io.BufferedWriter(io.FileIO(own.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffered, own.encoding, line_buffering=True)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if is_ours_to_choose else None, errors="backslashreplace")


def is_closed_pipe(error: OSError) -> bool:
    """Whether our reader has all that it wants, as `head` does. Windows calls that an invalid argument."""
    if sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename:
        return stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


def say(result: str) -> None:
    """One line of a result, on standard output."""
    print(printable(result), flush=True)


def tell(message: str) -> None:
    """A notice or an error, on standard error. If it cannot be shown, the command goes on regardless."""
    if sys.stderr:
        with suppress(OSError):
            print(printable(message), file=sys.stderr)


def say_json(result: object) -> None:
    # JSON has no NaN or infinity, and reading them back is the shortest way to make them null.
    finite = json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2), flush=True)


@contextmanager
def progress(activity: str | None) -> Iterator[Callable[[float], None] | None]:
    """A bar on standard error, if that is a terminal. Gives the function that moves it."""
    if not (activity and sys.stderr and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    console = Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False)
    columns = SpinnerColumn("line"), activity, BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(activity, total=None)
        # A full bar would stop the clock, though another pass or tuning may follow.
        yield lambda done: bar.update(task, total=1, completed=min(done, 0.99))
