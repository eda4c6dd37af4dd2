"""Rows of JSON objects, whose keys are the columns: one object a line, or all in one array."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from .. import limits
from ..errors import InputError, listing, notify
from . import reader
from .inputs import Input, decoded_blocks
from .names import fold
from .reader import Blocks, RawBlock, Reader, check_width, places, too_long
from .request import Request

_Objects = tuple[list[int], list[dict[str, Any]]]  # Some objects' numbers in the file, and the objects.
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_FLATTEN = (
    "Keys inside nested objects are not columns. Export flat rows (from Label Studio, JSON-MIN or CSV), "
    "or flatten them with pandas.json_normalize."
)
_parse_value = json.JSONDecoder().raw_decode


class _JsonObjects(Reader):
    keyed = True
    _unit: str  # What its messages count.

    def __init__(self, data: Input, request: Request) -> None:
        self.name, self.live, self._data, self._others = data.name, data.live, data, request.others
        # Objects may leave keys out, so a file is searched until it has shown all that are wanted.
        wanted = set(map(fold, request.names))
        names: dict[str, None] = {}
        seen: set[str] = set()
        batches = self._objects()
        for batch in batches:
            for keys in dict.fromkeys(map(tuple, batch[1])):
                # Two spellings are two columns only where one object has both.
                has_two_spellings = len(set(map(fold, keys))) < len(keys)
                names.update((key, None) for key in keys if has_two_spellings or fold(key) not in seen)
                seen.update(map(fold, keys))
                check_width(self.name, len(names))
            if any(isinstance(cell, dict) for row in batch[1][:1] for cell in row.values()):
                self.advice = _FLATTEN
            if self.live:
                batches = chain([batch], batches)
            if self.live or seen >= wanted:
                break
        self.names, self._arriving = list(names), batches if self.live else None

    @abstractmethod
    def _objects(self) -> Iterator[_Objects]:
        """One pass over the objects, a block at a time."""

    def blocks(self, names: Sequence[str]) -> Blocks:
        known = {*self.names, *names}
        spellings = {fold(name): name for name in (*self.names, *names)}
        # Short objects with different keys could make far more cells than the block has bytes.
        step = max(reader.BLOCK_BYTES // max(len(names), 1), 1)
        for numbers, objects in self._arriving or self._objects():
            if new_keys := set().union(*objects) - known:
                renamed = {key: spellings[fold(key)] for key in new_keys if fold(key) in spellings}
                objects = [  # Of two spellings in one object, the exact one wins.
                    {
                        renamed.get(key, key): value
                        for key, value in row.items()
                        if renamed.get(key) not in row
                    }
                    for row in objects
                ]
                if self._others and (late := sorted(new_keys - renamed.keys())):
                    notify(
                        f"{self.name}: keys that its first {self._unit}s lack are left out: {listing(late)}."
                    )
                    known.update(late)
            for start in range(0, len(objects), step):
                rows, place = objects[start : start + step], numbers[start : start + step]
                cells = {name: [row.get(name) for row in rows] for name in names}
                yield RawBlock(cells, len(rows), places(self.name, self._unit, place), self._data.done)


class JsonLines(_JsonObjects):
    format, _unit = "jsonl", "line"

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
            if not self.live and self._data.done == 1 and numbers == [1] and _is_table(objects[0]):
                raise InputError(
                    f"{self.name} holds a whole table in one JSON object. Write one object for each row, "
                    "as pandas does with to_json(orient='records')."
                )
            if objects:
                yield numbers, objects

    def _parse(self, line: str, number: int) -> dict[str, Any]:
        try:
            return _checked(json.loads(line), line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{self.name}, line {number} {_problem(error, 0)}. "
                "Write one whole object on each line, or an array of objects."
            ) from None


class JsonArray(_JsonObjects):
    """The standard library parses only whole values, so the array is taken apart an item at a time."""

    format, _unit = "json", "item"

    def _objects(self) -> Iterator[_Objects]:
        for items in reader.in_blocks(self._items(), lambda item: item[2]):
            yield [number for number, _, _ in items], [item for _, item, _ in items]

    def _items(self) -> Iterator[tuple[int, dict[str, Any], int]]:
        """Each with its number and its length."""
        text = _Window(decoded_blocks(self._data))
        number, mark = 0, text.take_character()
        while mark != "]" and not (mark == "[" and text.next_character() == "]" and text.take_character()):
            yield (number := number + 1), *self._parse(text, number)
            if (mark := text.take_character()) not in (",", "]"):
                raise InputError(f"{self.name}: a comma or ] must follow item {number}. Add it.")
        if text.next_character():
            raise InputError(f"{self.name} goes on after its JSON array. Put all the objects in one array.")

    def _parse(self, text: _Window, number: int) -> tuple[dict[str, Any], int]:
        """The next item, and its length."""
        text.next_character()
        while True:
            start = text.at
            try:
                value, text.at = _parse_value(text.held, start)
                return _checked(value, text.held[start : text.at]), text.at - start
            except (ValueError, RecursionError) as error:
                # An item that the block has cut short fails in an open string, or in its last few characters.
                cut_short = isinstance(error, json.JSONDecodeError) and (
                    error.msg.startswith("Unterminated") or error.pos > len(text.held) - 16
                )
                if cut_short and len(text.held) - start > limits.CELL_BYTES:
                    raise too_long(f"{self.name}, item {number}") from None
                if not (cut_short and text.extend()):
                    raise InputError(
                        f"{self.name}, item {number} {_problem(error, start)}. "
                        "Write an array that has one object for each row."
                    ) from None


class _Window:
    """The part of a long text that is being read."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self.held, self.at = blocks, "", 0

    def extend(self) -> bool:
        """Drop what has been read, and double the rest, so that a long item takes linear time."""
        parts, wanted = [self.held[self.at :]], len(self.held) - self.at
        while wanted >= 0 and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            wanted -= len(block)
        if len(parts) > 1:
            self.held, self.at = "".join(parts), 0
        return len(parts) > 1

    def next_character(self) -> str:
        """Move to the next character that is no space, and give it. At the end there is none."""
        while not (found := _NOT_SPACE.search(self.held, self.at)):
            self.at = len(self.held)
            if not self.extend():
                return ""
        self.at = found.start()
        return found[0]

    def take_character(self) -> str:
        mark = self.next_character()
        self.at += len(mark)
        return mark


class _NotObject(ValueError):
    pass


def _checked(value: object, spelling: str) -> dict[str, Any]:
    if spelling.count("[") + spelling.count("{") > limits.NESTING and _too_deep(value):
        raise RecursionError
    if not isinstance(value, dict):
        raise _NotObject
    return value


def _problem(error: Exception, start: int) -> str:
    if isinstance(error, RecursionError):
        return f"is nested more than {limits.NESTING} deep, which is the limit"
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON ({error.msg}: character {error.pos - start + 1})"
    return "is not a JSON object" if isinstance(error, _NotObject) else "has a number with too many digits"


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
