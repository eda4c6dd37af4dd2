"""An encoder's vectors, made ahead of need in the pool's order, and kept on disk for the next run."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

import numpy as np

from ..features import memo
from ..features.encoders import locate
from ..features.encoders.encoder import running
from ..kernels import Array
from .pool import Pool

_ROWS_AT_ONCE = 50  # A second's work or less, so that a request to stop is soon seen.


class Encoding:
    """Within `memo.one_job`, the models find the vectors that this has made."""

    def __init__(self, encoder: str, pool: Pool, columns: Sequence[str], path: str) -> None:
        _, (preferred, *_) = locate.fetch(encoder)
        self._encoder = running(preferred)
        self._pool, self._columns, self._path = pool, columns, path
        self.done = 0  # How many of the pool's order have their vectors.
        with suppress(sqlite3.Error), closing(self._connect()) as database:
            memo.keep(
                database.execute("SELECT * FROM vectors WHERE encoder = ?", [self._encoder.files.fingerprint])
            )

    def vectors(self, rows: Array) -> Array:
        """Those of the text columns, side by side."""
        return np.nan_to_num(np.hstack([self._encoder.vectors(texts) for texts in self._texts(rows)]))

    def encode_and_store(self, rows: Array) -> None:
        """Encode these rows for this run and the next. A file that cannot be written only costs time."""
        self.vectors(rows)
        digests = [memo.digest(text) for texts in self._texts(rows) for text in texts if text]
        with suppress(sqlite3.Error), closing(self._connect()) as database, database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", memo.kept(digests))

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set() and len(rows := self._pool.order[self.done : self.done + _ROWS_AT_ONCE]):
            self.encode_and_store(rows)
            self.done += len(rows)

    def _texts(self, rows: Array) -> list[list[str | None]]:
        batch = self._pool.batch[rows]
        return [batch.strings(name).tolist() for name in self._columns]

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path)
        database.execute(
            "CREATE TABLE IF NOT EXISTS vectors (text, encoder, vector, PRIMARY KEY (text, encoder))"
        )
        return database
