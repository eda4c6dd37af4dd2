"""Keeps texts' vectors while a model trains, so that each is encoded once however often it is read.

They go in a private SQLite database. That holds a few megabytes in memory and the rest in a temporary
file which has no name, so nothing is left behind however the process ends.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from ..kernels import Array

Entry: TypeAlias = tuple[bytes, str, bytes]  # A text's digest, an encoder's fingerprint, and the vector.


class _Memo:
    """One for the process, since the threads that count are not those that began the training."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self.lock = threading.RLock()
        self.jobs: set[object] = set()  # A token for each that is running.
        self.database: Any = None  # Opened for the first vector.

    def run(self, statement: str, *values: object) -> list[Any]:
        """The statement's rows, or none if no job is running."""
        import sqlite3

        with self.lock:
            if not self.jobs:
                return []
            if self.database is None:
                self.database = sqlite3.connect("", check_same_thread=False)
                self.database.execute("PRAGMA journal_mode = OFF")
                self.database.execute(
                    "CREATE TABLE memo (text, encoder, vector, PRIMARY KEY (text, encoder))"
                )
            try:
                return self.database.execute(statement, values).fetchall()
            except sqlite3.DatabaseError:  # The disk is full, so this text will be encoded again.
                return []

    def close_if_idle(self) -> None:
        with self.lock:
            if self.database is not None and not self.jobs:
                database, self.database = self.database, None
                database.close()


_memo = _Memo()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_memo.start)


@contextmanager
def one_job() -> Iterator[None]:
    """Within this, no text is encoded twice. It may be nested, and costs nothing without an encoder."""
    token = object()
    try:
        _memo.jobs.add(token)
        yield
    finally:
        _memo.jobs.discard(token)
        if _memo.database is not None:
            _memo.close_if_idle()


def once(encoder: str, text: str, encode: Callable[[str], Array]) -> Array:
    """`encode(text)`, a float32 vector, unless the encoder with this fingerprint has given it already."""
    if not _memo.jobs:
        return encode(text)
    key = digest(text)
    for (known,) in _memo.run("SELECT vector FROM memo WHERE text = ? AND encoder = ?", key, encoder):
        return np.frombuffer(known, np.float32)
    vector = encode(text)
    keep([(key, encoder, vector.tobytes())])
    return vector


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def kept(digests: Iterable[bytes]) -> list[Entry]:
    """What is kept of these texts, for `keep` in another process."""
    return [entry for key in digests for entry in _memo.run("SELECT * FROM memo WHERE text = ?", key)]


def keep(entries: Iterable[Entry]) -> None:
    for entry in entries:
        _memo.run("INSERT OR IGNORE INTO memo VALUES (?, ?, ?)", *entry)
