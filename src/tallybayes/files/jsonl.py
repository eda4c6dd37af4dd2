"""JSON Lines: one object a line, whose keys are the columns."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from .. import limits
from ..errors import InputError, listing, notify
from .inputs import Input
from .source import Batches, RawBlock, Request, Source, check_width, fold, numbered

_Objects = tuple[list[int], list[dict[str, Any]]]


class JsonLines(Source):
    format = "jsonl"

    def __init__(self, data: Input, request: Request) -> None:
        self.name, self.live, self._data, self._others = data.name, data.live, data, request.others
        # Objects may leave keys out, so a file is searched until it has shown all that are wanted.
        wanted = {fold(name): name for name in request.names}
        names: dict[str, None] = {}
        seen: set[str] = set()
        batches = self._objects()
        for batch in batches:
            if not self.live and data.done == 1 and batch[0] == [1] and _is_table(batch[1][0]):
                raise InputError(
                    f"{self.name} holds a whole table in one JSON object. Write one object for each row, "
                    "a line each, as pandas does with to_json(orient='records', lines=True)."
                )
            for keys in dict.fromkeys(map(tuple, batch[1])):
                # Two spellings are two columns only where one object has both.
                twins = len(set(map(fold, keys))) < len(keys)
                names.update((key, None) for key in keys if twins or fold(key) not in seen)
                seen.update(map(fold, keys))
                check_width(self.name, len(names))
            if self.live:
                self._pipe = chain([batch], batches)
            if self.live or seen >= wanted.keys():
                break
        self.names = list(names)
        # A pipe cannot be searched. One of the model's columns shows that it carries the right data.
        absent = [name for name in request.columns if fold(name) not in seen]
        if self.live and 0 < len(absent) < len(request.columns):
            notify(f"{self.name} starts without {listing(absent)}. Keys that a line lacks count as missing.")
            self.names += absent

    def batches(self, names: Sequence[str]) -> Batches:
        known = set(self.names)
        spellings = {fold(name): name for name in self.names}
        for numbers, objects in self._pipe if self.live else self._objects():
            if odd := set().union(*objects) - known:
                renamed = {key: spellings[fold(key)] for key in odd if fold(key) in spellings}
                objects = [{renamed.get(key, key): value for key, value in row.items()} for row in objects]
                if self._others and (late := sorted(odd - renamed.keys())):
                    notify(f"{self.name}: keys that its first lines lack are left out: {listing(late)}.")
                    known.update(late)
            cells = {name: [row.get(name) for row in objects] for name in names}
            yield RawBlock(cells, len(objects), numbered(self.name, "line", numbers), self._data.done)

    def _objects(self) -> Iterator[_Objects]:
        for first, lines in self._data.lines():
            numbers = [first + i for i, line in enumerate(lines) if line and not line.isspace()]
            objects: list[dict[str, Any]] = []
            try:
                objects.extend(self._parse(lines[number - first], number) for number in numbers)
            except InputError:
                if self.live and objects:  # Which lines are answered must not depend on when they came.
                    yield numbers[: len(objects)], objects
                raise
            if objects:
                yield numbers, objects

    def _parse(self, line: str, number: int) -> dict[str, Any]:
        try:
            value = json.loads(line)
            if line.count("[") + line.count("{") > limits.NESTING and _too_deep(value):
                raise RecursionError
            if isinstance(value, dict):
                return value
            problem = "is not a JSON object"
        except RecursionError:
            problem = f"is nested more than {limits.NESTING} deep, which is the limit"
        except json.JSONDecodeError as error:
            problem = f"is not valid JSON ({error.msg}: character {error.pos + 1})"
        except ValueError:
            problem = "has a number with too many digits"
        remedy = "Write one whole object on each line"
        if number == 1 and line.lstrip().startswith("["):
            remedy += "; jq -c '.[]' does that to a JSON array"
        raise InputError(f"{self.name}, line {number} {problem}. {remedy}.")


def _is_table(value: dict[str, Any]) -> bool:
    """Whether each key holds a whole column, which would otherwise pass for one row's cells."""
    sizes = {len(cell) if isinstance(cell, list | dict) else 0 for cell in value.values()}
    return len(sizes) == 1 and min(sizes) > 1


def _too_deep(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(limits.NESTING + 1):
        nested = [item for item in level if isinstance(item, list | dict)]
        level = [part for item in nested for part in (item.values() if isinstance(item, dict) else item)]
    return bool(nested)
