"""Changing files safely: replacing one all at once, and taking turns with other processes."""

from __future__ import annotations

import glob
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

from ..errors import InputError

if sys.platform == "win32":
    from . import windows as system
else:
    from . import posix as system

# What tells one version of a file from another: its inode, size and time of change. Empty if it is missing.
Version: TypeAlias = tuple[int, ...]

# The system cannot limit a wait for a lock, so such a wait asks this often. It is short beside any save.
_ASK_EVERY_SECONDS = 0.005
_DRAFT = ".tallybayes-{}.draft"
_MOST_LINKS = 40  # Linux follows no more.


class Busy(TimeoutError):
    """Another process kept the lock for longer than the caller would wait."""


class Replaced(InputError):
    """Something that does not take the lock, such as `mv`, put another file in the place of the one read."""


@contextmanager
def replacing(
    path: str | os.PathLike[str], *, private: bool = False, over: Version | None = None
) -> Iterator[BinaryIO]:
    """Open a binary file that takes `path`'s place only once it is completely on disk.

    A kill or a full disk leaves the old file whole, and the new one is for the same users.
    Where there was none, a `private` file is for its owner alone. `over` is the only `version` that may be
    replaced: any other stays, and `Replaced` is raised.

    The bytes go to a draft in the same folder, which is removed after a failure, or by the next writer after
    a kill. The file's `name` is the draft's.
    """
    if _is_stream(path):
        # Opening /dev/stdout by name would empty a file that the shell has opened for appending.
        number = descriptor_named(path)
        with open(path if number is None else os.dup(number), "wb") as stream:
            yield stream
        return
    final = os.path.realpath(os.fsdecode(path))
    folder = os.path.dirname(final)
    _remove_abandoned_drafts(folder)
    draft = os.path.join(folder, _DRAFT.format(os.urandom(6).hex()))

    def check() -> None:
        if over not in (None, version(final)):
            raise Replaced(
                f"Another program replaced {os.fspath(path)} meanwhile, so nothing was saved. Try again."
            )

    try:
        with system.new_draft(draft, final, private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            system.put_in_place(file, final, check)
    except OSError as error:
        if error.filename == draft:  # The user knows nothing of the draft.
            error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        with suppress(OSError):
            os.unlink(draft)


def reading(path: str | bytes | os.PathLike[str]) -> BinaryIO:
    """Open, unbuffered, a file that another process may be replacing."""
    return system.retry_while_in_use(lambda: open(path, "rb", buffering=0))


def version(path: str) -> Version:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def is_private(path: str) -> bool:
    """Whether some users may not read this file, and so should not read what is made from it."""
    return os.path.isfile(path) and system.is_private(path)


def descriptor_named(path: str | os.PathLike[str]) -> int | None:
    """The open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    link = os.fsdecode(path)
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(link)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name) if os.path.lexists(link) else None
        if not os.path.islink(link):
            break
        link = os.path.join(folder, os.readlink(link))
    return None


@contextmanager
def locked(path: str, patience: float = math.inf) -> Iterator[Version]:
    """Be the only process that writes this file, or raise `Busy` after `patience` seconds. Gives its version.

    Readers need no lock, since files are replaced all at once. The lock is on the companion
    `path`.lock, and the system releases it however its holder ends.
    """
    if _is_stream(path):
        yield ()
        return
    deadline = time.monotonic() + patience
    while True:
        descriptor = system.open_lock(companion(path, ".lock"))
        try:
            _acquire(descriptor, deadline)
            if os.fstat(descriptor).st_nlink:  # A lock file that was deleted meanwhile keeps nobody out.
                yield version(path)
                return
        finally:
            os.close(descriptor)


def companion(path: str, suffix: str) -> str:
    """Name a file beside `path`. If it is missing, make it, empty and for the same users as `path`."""
    name = os.path.realpath(path) + suffix
    with suppress(FileExistsError):
        system.new_companion(name, path)
    return name


def _is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether it is a pipe, a device or an open descriptor, which must never be renamed over."""
    return (os.path.exists(path) and not os.path.isfile(path)) or descriptor_named(path) is not None


def _remove_abandoned_drafts(folder: str) -> None:
    for name in glob.glob(os.path.join(glob.escape(folder), _DRAFT.format("[0-9a-f]" * 12))):
        with suppress(OSError):
            system.remove_if_abandoned(name)


def _acquire(descriptor: int, deadline: float) -> None:
    while not system.lock(descriptor, may_wait=deadline == math.inf):
        if time.monotonic() > deadline:
            raise Busy
        time.sleep(_ASK_EVERY_SECONDS)
