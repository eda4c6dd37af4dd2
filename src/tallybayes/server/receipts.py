"""Idempotency keys: which lessons the model file already holds.

The receipts are in a SQLite file beside the model. A save of lessons that have keys gives the model a new
random stamp, and first stores their receipts with that stamp and the one before it. A receipt counts only if
its stamp is the model's, or led to the model's. So it is void after a kill between the two writes, and when
the model has been trained anew or replaced by an older copy.
"""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from ..atomic import companion

# Long enough for a client's retries to outlast a night's outage.
KEPT_HOURS = 24

_SUFFIX = ".keys"
_TABLE = """
    CREATE TABLE IF NOT EXISTS lessons
        (key, stamp, previous, time, request, response, PRIMARY KEY (key, stamp));
    CREATE INDEX IF NOT EXISTS lessons_by_stamp ON lessons (stamp);
    CREATE INDEX IF NOT EXISTS lessons_by_time ON lessons (time);
"""
# A key's receipt, if it was stored under this stamp or under one that led to it.
_RECEIPT_IN_HISTORY = """
    WITH RECURSIVE held (stamp) AS
        (VALUES (:stamp) UNION SELECT previous FROM held JOIN lessons USING (stamp))
    SELECT request, response FROM held CROSS JOIN lessons USING (stamp) WHERE key = :key LIMIT 1
"""


class Receipt(NamedTuple):
    """What is kept of a lesson. Keys and requests are kept only as digests."""

    request: bytes
    response: dict[str, Any]


class Receipts:
    """The receipts of one model file. Call the methods only while holding its lock."""

    def __init__(self, model_path: str) -> None:
        self._model_path = os.path.realpath(model_path)
        self.path = self._model_path + _SUFFIX

    def find(self, keys: list[bytes], stamp: str) -> dict[bytes, Receipt]:
        """The receipts that these keys have for the model with this stamp."""
        if not (keys and os.path.exists(self.path)):
            return {}
        with self._transaction() as database:
            database.execute("DELETE FROM lessons WHERE time < ?", [time.time() - KEPT_HOURS * 3600])
            # Nearly every key is new, and need not be looked for back through the stamps.
            used = [
                key for key in keys if any(database.execute("SELECT 1 FROM lessons WHERE key = ?", [key]))
            ]
            return {
                key: Receipt(request, json.loads(response))
                for key in used
                for request, response in database.execute(_RECEIPT_IN_HISTORY, {"key": key, "stamp": stamp})
            }

    def store(self, receipts: Mapping[bytes, Receipt], previous: str) -> str:
        """The stamp to save the model with, in place of the `previous`. Until then these do not count."""
        companion(self._model_path, _SUFFIX)
        stamp, now = secrets.token_hex(16), time.time()
        rows = [
            (key, stamp, previous, now, one.request, json.dumps(one.response))
            for key, one in receipts.items()
        ]
        with self._transaction() as database:
            database.executemany("INSERT INTO lessons VALUES (?, ?, ?, ?, ?, ?)", rows)
        return stamp

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path)) as database, database:
            # Only this level makes a commit reach the disk before the rename that follows it.
            database.execute("PRAGMA synchronous = EXTRA")
            database.executescript(_TABLE)
            yield database
