"""Idempotency keys: which lessons the model file already holds, also after a kill.

The receipts are in a SQLite file beside the model, and two files cannot be changed at once. So a save
goes in this order, all under the model's lock:

1. The new model is written to a draft.
2. The receipts are stored, marked as unsettled.
3. The draft is renamed over the model. This is the moment at which the lessons count.

The draft vanishes in the very step that replaces the model. So whoever next holds the lock can settle
the matter, even if the model has been changed again since: unsettled receipts are void if the draft is
still there, and good if it is not.
"""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import NamedTuple

from ..atomic import companion

# Long enough for a client's retries to outlast a night's outage.
KEPT_HOURS = 24

_SUFFIX = ".keys"
_TABLE = """
    CREATE TABLE IF NOT EXISTS receipts (key BLOB PRIMARY KEY, request, rows, time, settled);
    CREATE INDEX IF NOT EXISTS by_time ON receipts (time);
    CREATE INDEX IF NOT EXISTS unsettled ON receipts (key) WHERE NOT settled;
"""


class Receipt(NamedTuple):
    """What is kept of a lesson. Keys and requests are kept only as digests."""

    request: bytes
    rows: float  # What the lesson was answered with.


class Receipts:
    """The receipts of one model file. Call the methods only while holding its lock."""

    def __init__(self, model_path: str) -> None:
        self._model_path = os.path.realpath(model_path)
        folder, name = os.path.split(self._model_path)
        self.path = self._model_path + _SUFFIX
        self.draft = os.path.join(folder, f".{name}.tallybayes-draft")

    def settle(self) -> None:
        """Finish or undo the last save, and drop receipts that have expired."""
        abandoned = os.path.lexists(self.draft)
        if os.path.exists(self.path):
            with self._transaction() as database:
                if abandoned:
                    database.execute("DELETE FROM receipts WHERE NOT settled")
                else:
                    database.execute("UPDATE receipts SET settled = 1 WHERE NOT settled")
                database.execute("DELETE FROM receipts WHERE time < ?", [time.time() - KEPT_HOURS * 3600])
        if abandoned:
            os.unlink(self.draft)

    def find(self, keys: list[bytes]) -> dict[bytes, Receipt]:
        """The receipts that these keys have."""
        if not (keys and os.path.exists(self.path)):
            return {}
        with self._transaction() as database:
            query = "SELECT request, rows FROM receipts WHERE key = ?"
            return {key: Receipt(*row) for key in keys for row in database.execute(query, [key])}

    def store(self, receipts: Mapping[bytes, Receipt]) -> None:
        """Call it after the draft is made, and before the draft is renamed."""
        if receipts:
            companion(self._model_path, _SUFFIX)
            with self._transaction() as database:
                rows = [(key, *receipt, time.time()) for key, receipt in receipts.items()]
                database.executemany("INSERT INTO receipts VALUES (?, ?, ?, ?, 0)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path)) as database, database:
            # Only this level makes a commit reach the disk before the rename that follows it.
            database.execute("PRAGMA synchronous = EXTRA")
            database.executescript(_TABLE)
            yield database
