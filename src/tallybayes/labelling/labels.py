"""The labels so far, and the file that keeps them: each labelled row's cells, with its label.

The file is replaced whole at each change, so a kill at any moment leaves all that was acknowledged.
"""

from __future__ import annotations

import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..atomic import replacing, version
from ..data.columns import spell
from ..data.labels import Label, composed, parse
from ..errors import InputError
from ..files.writing import JsonLines, open_writer
from .pool import Answer, Pool


class Edit(NamedTuple):
    """One step that can be undone."""

    id: str  # A request to undo gives it, so that sending the request twice undoes only one step.
    rows: list[int]
    before: dict[int, Answer]  # Of those rows, the ones that had an answer.


class Labels:
    """`answers` are by row, the oldest first. A change makes a new dict, so a reader may keep an old one."""

    def __init__(self, path: str, pool: Pool, answers: dict[int, Answer]) -> None:
        self.path, self.answers, self._pool = path, answers, pool
        self.edits: list[Edit] = []
        self._version = version(path)
        self._can_append = False  # Whether the file is JSON Lines that this has written.

    def set(self, answers: Mapping[int, Answer]) -> None:
        old = self.answers
        if changed := {row: answer for row, answer in answers.items() if (row, answer) not in old.items()}:
            self.save(old | changed, added=() if changed.keys() & old.keys() else list(changed))
            before = {row: old[row] for row in changed if row in old}
            self.edits.append(Edit(secrets.token_hex(8), list(changed), before))

    def rename(self, old: str, new: str) -> None:
        """If there is a class of the new name, the two become one."""

        def renamed(answer: Answer) -> Answer:
            if isinstance(answer, tuple):
                return tuple(sorted({new if tag == old else tag for tag in answer}))
            return new if answer == old else answer

        self.set({row: renamed(answer) for row, answer in self.answers.items()})

    def undo(self) -> Edit:
        edit = self.edits[-1]
        added = set(edit.rows) - edit.before.keys()
        self.save({row: answer for row, answer in self.answers.items() if row not in added} | edit.before)
        return self.edits.pop()

    def save(self, answers: dict[int, Answer], added: Sequence[int] = ()) -> None:
        """`added` are the new rows, if nothing else has changed."""
        if version(self.path) != self._version:
            raise InputError(
                f"Another program has changed {os.path.basename(self.path)}, so this label was not saved. "
                "Start the command again, and it will read the changes."
            )
        before, after = (list(dict.fromkeys(each.values())) for each in (self.answers, answers))
        labels = dict(zip(after, typed(after), strict=True))

        def columns(rows: Collection[int]) -> dict[str, list[Any]]:
            cells_by_column = {name: [cells[row] for row in rows] for name, cells in self._pool.cells.items()}
            return cells_by_column | {self._pool.target: [labels[answers[row]] for row in rows]}

        if added and self._can_append and typed(before) == [labels[answer] for answer in before]:
            # Copying the other rows takes a small part of the time that spelling them again would.
            with replacing(self.path) as file, open(self.path, "rb") as old:
                shutil.copyfileobj(old, file)
                JsonLines(file, terminal=False).write(columns(added))
        elif answers:
            with open_writer(self.path) as writer:
                writer.write(columns(answers))
        else:
            with replacing(self.path):
                pass
        self.answers, self._version = answers, version(self.path)
        self._can_append = self.path.lower().endswith((".jsonl", ".ndjson"))


def names_of(answer: Answer) -> tuple[str, ...]:
    return (answer,) if isinstance(answer, str) else answer or ()


def typed(answers: Collection[Answer]) -> list[Any]:
    """As labels, with lists for tags. As in a CSV file, they are integers or booleans if all spell those."""
    values: dict[str, Label] = {name: parse(name) for answer in set(answers) for name in names_of(answer)}
    if set(map(type, values.values())) not in ({int}, {bool}) or len(set(values.values())) < len(values):
        values = {name: name for name in values}
    return [
        [values[tag] for tag in answer] if isinstance(answer, tuple) else answer and values[answer]
        for answer in answers
    ]


def class_name(label: Any) -> str:
    """Without the apostrophe that keeps it from being a formula in a CSV file. Empty for no label."""
    if label is None or label != label:
        return ""
    return re.sub(r"^'(?=[=+\-@])", "", composed(spell(label)).strip())


def tags_of(labels: Iterable[Any]) -> tuple[str, ...]:
    return tuple(sorted(set(map(class_name, labels)) - {""}))
