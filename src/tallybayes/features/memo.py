"""Keeps texts' vectors while a model trains, so that each is encoded once however often it is read.

They go in a private SQLite database. That holds a few megabytes in memory and the rest in a temporary
file which has no name, so nothing is left behind however the process ends.
"""

from __future__ import annotations

import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from ..kernels import Array

Entry: TypeAlias = tuple[bytes, str, bytes]  # A text's digest, an encoder's fingerprint, and the vector.


class _Memo:
    """Lives as long as a job holds it. A job has nothing to undo, so no interrupt can leave it running."""

    def __init__(self) -> None:
        self.database: Any = None  # Opened for the first vector.

    def run(self, statement: str, values: Sequence[object]) -> list[Any]:
        import sqlite3

        if self.database is None:
            database = sqlite3.connect("", check_same_thread=False)
            weakref.finalize(self, database.close)
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("CREATE TABLE memo (text, encoder, vector, PRIMARY KEY (text, encoder))")
            self.database = database
        try:
            return self.database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError:  # The disk is full, so this text will be encoded again.
            return []


class _Process:
    """All of a process's jobs share a memo, since the threads that count did not begin the training."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self.lock = threading.RLock()
        self.memo: Callable[[], _Memo | None] = lambda: None  # A weak reference, once there is a job.


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.start)


def one_job() -> AbstractContextManager[object]:
    """Within this, no text is encoded twice. It may be nested, and costs nothing without an encoder."""
    # Two jobs that begin at the same instant may each make one. At worst, some texts are encoded again.
    if (memo := _process.memo()) is None:
        _process.memo = weakref.ref(memo := _Memo())
    return nullcontext(memo)


def _run(statement: str, *values: object) -> list[Any]:
    """The statement's rows, or none if no job is running."""
    with _process.lock:
        return [] if (memo := _process.memo()) is None else memo.run(statement, values)


def once(encoder: str, text: str, encode: Callable[[str], Array]) -> Array:
    """`encode(text)`, a float32 vector, unless the encoder with this fingerprint has given it already."""
    if _process.memo() is None:
        return encode(text)
    key = digest(text)
    for (known,) in _run("SELECT vector FROM memo WHERE text = ? AND encoder = ?", key, encoder):
        return np.frombuffer(known, np.float32)
    vector = encode(text)
    keep([(key, encoder, vector.tobytes())])
    return vector


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def kept(digests: Iterable[bytes]) -> list[Entry]:
    """What is kept of these texts, for `keep` in another process."""
    return [entry for key in digests for entry in _run("SELECT * FROM memo WHERE text = ?", key)]


def keep(entries: Iterable[Entry]) -> None:
    for entry in entries:
        _run("INSERT OR IGNORE INTO memo VALUES (?, ?, ?)", *entry)
