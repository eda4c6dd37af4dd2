"""Access, locks and renaming on Windows. posix.py has the same functions.

Windows renames and removes no file that is open, and opens none that is being renamed.
"""

from __future__ import annotations

import errno
import msvcrt
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeVar

import pywintypes
import win32api
import win32file
import win32security

assert sys.platform == "win32"  # On other systems, mypy stops here.

Result = TypeVar("Result")

# Long enough for another process to read a model, or for a virus scanner to look at one.
_PATIENCE_SECONDS = 5
_ASK_EVERY_SECONDS = 0.01
# A draft is closed for its rename, so one that is closed and younger than this may still have a writer.
_ABANDONED_SECONDS = 60
_ACL = win32security.DACL_SECURITY_INFORMATION
# In an access list's text: an entry that allows something to Everyone, Users or Authenticated Users.
_FOR_ALL_USERS = re.compile(r"\(A;[^)]*;(WD|BU|AU)\)")


@contextmanager
def new_draft(name: str, like: str, private: bool) -> Iterator[BinaryIO]:
    """A new file with the access of `like`."""
    with open(name, "wb", opener=lambda name, _: _create(name, like, private)) as file:
        yield file


def remove_if_abandoned(draft: str) -> None:
    if time.time() - os.lstat(draft).st_mtime > _ABANDONED_SECONDS:
        os.unlink(draft)


def put_in_place(draft: BinaryIO, final: str, check: Callable[[], None]) -> None:
    """Rename the draft, unless `check` raises just before."""

    def rename() -> None:
        check()
        os.replace(draft.name, final)

    draft.close()
    try:
        retry_while_in_use(rename)
    except PermissionError:
        problem = "Another program has it open, or it is read-only. Close it and try again"
        raise PermissionError(errno.EACCES, problem, draft.name) from None


def retry_while_in_use(action: Callable[[], Result]) -> Result:
    """Open or replace a file that another process may be using for a moment."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(_ASK_EVERY_SECONDS)
    return action()


def new_companion(name: str, like: str) -> None:
    os.close(_create(name, like, private=False))


def is_private(path: str) -> bool:
    with _as_os_error(path):
        text = win32security.ConvertSecurityDescriptorToStringSecurityDescriptor(
            win32security.GetFileSecurity(path, _ACL), win32security.SDDL_REVISION_1, _ACL
        )
    return not _FOR_ALL_USERS.search(text)


def open_lock(name: str) -> int:
    return os.open(name, os.O_RDONLY)


def lock(descriptor: int, may_wait: bool) -> bool:
    """Whether the lock was got. It never waits, since Ctrl-C could not end the wait."""
    with suppress(PermissionError):
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        return True
    return False


def _create(name: str, like: str, private: bool) -> int:
    """The file has its access list from the start, so that nobody else can open it before then."""
    attributes = pywintypes.SECURITY_ATTRIBUTES()
    attributes.bInheritHandle = False
    with _as_os_error(name):
        if os.path.exists(like):
            attributes.SECURITY_DESCRIPTOR = win32security.GetFileSecurity(like, _ACL)
        elif private:
            attributes.SECURITY_DESCRIPTOR = _for_this_user()
        else:
            attributes = None  # The file gets its folder's list.
        sharing = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_WRITE
        handle = win32file.CreateFile(
            name, win32file.GENERIC_WRITE, sharing, attributes, win32file.CREATE_NEW, 0, None
        )
    return msvcrt.open_osfhandle(handle.Detach(), os.O_WRONLY | os.O_NOINHERIT)


def _for_this_user() -> Any:
    """An access list that inherits nothing, and admits only this user, the system and administrators."""
    token = win32security.OpenProcessToken(win32api.GetCurrentProcess(), win32security.TOKEN_QUERY)
    user, _ = win32security.GetTokenInformation(token, win32security.TokenUser)
    text = f"D:P(A;;FA;;;{win32security.ConvertSidToStringSid(user)})(A;;FA;;;SY)(A;;FA;;;BA)"
    return win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(
        text, win32security.SDDL_REVISION_1
    )


@contextmanager
def _as_os_error(name: str) -> Iterator[None]:
    try:
        yield
    except pywintypes.error as error:
        raise OSError(None, error.strerror.rstrip("."), name, error.winerror) from None
