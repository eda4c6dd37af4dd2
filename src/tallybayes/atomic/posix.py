"""Access, locks and renaming on Linux and macOS. windows.py has the same functions."""

from __future__ import annotations

import fcntl
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

assert sys.platform != "win32"  # For Windows, mypy stops here.

Result = TypeVar("Result")

_ACL = "system.posix_acl_access"


@contextmanager
def new_draft(name: str, like: str, private: bool) -> Iterator[BinaryIO]:
    """A new file with the access of `like`. It is locked while it is open, which shows that it is in use."""
    mode = 0o600 if private or os.path.exists(like) else 0o666
    while True:
        with open(name, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(OSError):  # Where nothing can be locked, no draft is removed either.
                fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.lexists(name):  # Another writer may have removed it just before it was locked.
                _copy_access(like, file.fileno())
                yield file
                return


def remove_if_abandoned(draft: str) -> None:
    descriptor = os.open(draft, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.unlink(draft)
    finally:
        os.close(descriptor)


def put_in_place(draft: BinaryIO, final: str, check: Callable[[], None]) -> None:
    """Rename the draft, unless `check` raises just before."""
    check()
    os.replace(draft.name, final)
    # This makes the rename survive a power cut. It has happened by now, so a refusal is no failure.
    with suppress(OSError):
        folder = os.open(os.path.dirname(final), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def retry_while_in_use(action: Callable[[], Result]) -> Result:
    """No retry is needed: a file that is in use can be opened and replaced."""
    return action()


def new_companion(name: str, like: str) -> None:
    with open(name, "xb") as file:
        _copy_access(like, file.fileno(), at_least=0o600)


def is_private(path: str) -> bool:
    return not os.stat(path).st_mode & stat.S_IROTH


def open_lock(name: str) -> int:
    # NFS locks only files that are open for writing. Elsewhere reading is enough, so a lock file
    # that another user left behind can still be used.
    writable = os.access(name, os.W_OK, effective_ids=True)
    return os.open(name, (os.O_RDWR if writable else os.O_RDONLY) | os.O_NOFOLLOW)


def lock(descriptor: int, may_wait: bool) -> bool:
    """Whether the lock was got. Closing the descriptor releases it."""
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if may_wait else fcntl.LOCK_NB))
        return True
    return False


def _copy_access(source: str, descriptor: int, at_least: int = 0) -> None:
    try:
        old = os.stat(source)
    except FileNotFoundError:
        return
    # Only root may give a file away, but any member of the old group may keep that.
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    # With an ACL, a mode's group bits are the most that anyone named in it gets, not what the group gets.
    if (acl := _acl(source)) is not None:
        os.setxattr(descriptor, _ACL, acl)
    elif _acl(descriptor) is not None:  # The folder's default, which the old file did not have.
        os.removexattr(descriptor, _ACL)
    os.fchmod(descriptor, old.st_mode & 0o777 | at_least)


def _acl(file: str | int) -> bytes | None:
    with suppress(OSError, AttributeError):  # Only Linux has the function.
        return os.getxattr(file, _ACL)
    return None
