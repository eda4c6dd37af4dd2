"""Answering, as one batch, the single texts that arrive at the same moment.

Most of what one text costs is the same for a batch of any size, so a busy server gets faster this way.
A text never waits for others: it is answered on the event loop's next turn, alone if need be. Only texts
are batched, since how one is read never depends on the rows beside it.
"""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import Any

from .snapshot import Snapshot
from .wire import encode


@dataclass
class _Pending:
    snapshot: Snapshot
    texts: list[str] = field(default_factory=list)
    responses: list[str] | None = None


class Batcher:
    """Only the event loop's thread may use it."""

    def __init__(self) -> None:
        self._pending: _Pending | None = None

    async def answer(self, snapshot: Snapshot, text: str) -> str:
        """What `questions.answer` gives for this one text and no options."""
        if self._pending is None or self._pending.snapshot is not snapshot:
            self._pending = _Pending(snapshot)
        batch = self._pending
        at = len(batch.texts)
        batch.texts.append(text)
        await asyncio.sleep(0)  # The other requests that have arrived add their texts.
        if batch.responses is None:  # The first to resume answers for all.
            self._pending = None
            batch.responses = _responses(snapshot, batch.texts)
        return batch.responses[at]


def _responses(snapshot: Snapshot, texts: list[str]) -> list[str]:
    answers = snapshot.plain_rule.answer(snapshot.predictor, snapshot.state.read(texts))
    return [encode({"answers": [record]}) for record in answers.records()]


def single_text(rows: list[Any], snapshot: Snapshot) -> str | None:
    """The text, if there is one row and it holds nothing else that the model reads."""
    if len(rows) != 1 or snapshot.text_column is None:
        return None
    row = rows[0]
    # Even a column with no weight can tell which sort of row this is, or that it was corrected.
    if isinstance(row, dict) and (len(row) == 1 or len(snapshot.state.tally.schema.columns) == 1):
        row = row.get(snapshot.text_column)
    return row if isinstance(row, str) else None
