"""Changing files safely: replacing one all at once, and taking turns with other processes."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

# flock cannot wait for a limited time, so such a wait asks this often. It is short beside any save.
_ASK_EVERY_SECONDS = 0.005


class Busy(TimeoutError):
    """Another process kept the lock for longer than the caller would wait."""


@contextmanager
def replacing(path: str | os.PathLike[str], draft: str | None = None) -> Iterator[BinaryIO]:
    """Open a binary file that takes `path`'s place only once it is completely on disk.

    A kill or a full disk leaves the old file whole, and the new one has its owner, group and mode.
    The bytes go to a draft in the same folder, which is removed after a failure. A caller that names
    the `draft` removes it instead, and can tell from its presence that `path` was not replaced.
    """
    if _is_special(path):
        with open(path, "wb") as stream:
            yield stream
        return
    final = os.path.realpath(path)
    folder = os.path.dirname(final)
    written = draft or os.path.join(folder, f".tallybayes-{os.urandom(6).hex()}.tmp")
    try:
        with open(written, "xb") as file:
            _copy_access(final, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(written, final)
    except OSError as error:
        if error.filename == written:  # The user knows nothing of the draft.
            error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        if draft is None:
            with suppress(OSError):
                os.unlink(written)
    _sync_folder(folder)


@contextmanager
def locked(path: str, patience: float = math.inf) -> Iterator[None]:
    """Be the only process that writes this file, or raise `Busy` after `patience` seconds.

    Readers need no lock, since files are replaced all at once. The lock is on the companion
    `path`.lock, and the system releases it however its holder ends.
    """
    if _is_special(path):
        yield
        return
    deadline = time.monotonic() + patience
    while True:
        name = companion(path, ".lock")
        # NFS locks only files that are open for writing. Elsewhere reading is enough, so a lock file
        # that another user left behind can still be used.
        writable = os.access(name, os.W_OK, effective_ids=True)
        descriptor = os.open(name, (os.O_RDWR if writable else os.O_RDONLY) | os.O_NOFOLLOW)
        try:
            _acquire(descriptor, deadline)
            if os.fstat(descriptor).st_nlink:  # A lock file that was deleted meanwhile keeps nobody out.
                yield
                return
        finally:
            os.close(descriptor)


def companion(path: str, suffix: str) -> str:
    """Name a file beside `path`. If it is missing, make it, empty and for the same users as `path`."""
    name = os.path.realpath(path) + suffix
    with suppress(FileExistsError), open(name, "xb") as file:
        _copy_access(path, file.fileno(), at_least=0o600)
    return name


def _is_special(path: str | os.PathLike[str]) -> bool:
    """Whether it is a pipe or a device such as /dev/null, which must never be renamed over."""
    return os.path.exists(path) and not os.path.isfile(path)


def _copy_access(source: str, descriptor: int, at_least: int = 0) -> None:
    try:
        old = os.stat(source)
    except FileNotFoundError:
        return
    # Only root may give a file away, but any member of the old group may keep that.
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    os.fchmod(descriptor, old.st_mode & 0o777 | at_least)


def _sync_folder(folder: str) -> None:
    """Make a rename survive a power cut. It has happened by now, so a refusal must not read as a failure."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _acquire(descriptor: int, deadline: float) -> None:
    import fcntl

    if deadline == math.inf:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        if time.monotonic() > deadline:
            raise Busy
        time.sleep(_ASK_EVERY_SECONDS)
