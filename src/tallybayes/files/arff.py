"""ARFF, the format of Weka and OpenML: declarations of the columns, then a row on each line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from ..errors import InputError, quote
from . import reader
from .inputs import Input
from .names import fold
from .reader import Blocks, RawBlock, Reader
from .request import Request

ARFF = re.compile(rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\b")

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_VALUE = re.compile(rf"[ \t]*+({_QUOTED}|[^,\t%]*+) *+(?:([,\t])|(?:%.*)?$)")
_SPARSE_VALUE = re.compile(rf"\s*+(\d{{1,9}})\s++({_QUOTED}|[^,]*+)\s*+(?:,|$)")
_QUOTE_COMMENT_OR_SPACE = re.compile("['\"% \t]")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_FORMAT = re.compile(r"""(?i:date)\s+["']?([yMd])\1*[-/.][Md]+[-/.][yd]""")
_PARTS = {"y": "year", "M": "month", "d": "day"}
_NUMBERS_AND_DATES = ("numeric", "real", "integer", "date")


class _Attribute(NamedTuple):
    name: str
    is_string: bool
    omitted: str | None  # What a sparse row means by leaving it out: 0, or the first of its values.
    style: str = ""  # Of a date: the part that its format puts first.


class Arff(Reader):
    format = "arff"

    def __init__(self, data: Input, request: Request) -> None:
        self.name, self.live, self._data = data.name, data.live, data
        self._attributes, self._header_lines = self._read_header()
        self.names = reader.distinct_names(self.name, [own.name for own in self._attributes], request)
        named = zip(self.names, self._attributes, strict=True)
        # Declared values are categories even if they are digits. Labels are typed as those of CSV are.
        declared = {name: own for name, own in named if fold(name) != fold(request.target or "")}
        self.styles = {name: own.style for name, own in declared.items() if own.style}
        self.types = {name: pa.string() for name, own in declared.items() if own.is_string}
        self.types |= dict.fromkeys(self.styles, pa.timestamp("us"))

    def _read_header(self) -> tuple[list[_Attribute], int]:
        attributes: list[_Attribute] = []
        for lines in self._lines():
            for number, line in lines:
                if line.lower().startswith("@data"):
                    return attributes, number
                if not line.lower().startswith("@relation"):
                    attributes.append(self._attribute(line, number))
                    reader.check_width(self.name, len(attributes))
        raise InputError(f"{self.name} is an ARFF file without a @data line. Add one above its rows.")

    def _attribute(self, line: str, number: int) -> _Attribute:
        found = _ATTRIBUTE.match(line)
        name, kind = (_unquoted(found[1]) or "?", found[2]) if found else ("", "")
        if kind.startswith("{"):
            return _Attribute(name, True, _values(kind[1:].rpartition("}")[0])[0])
        if kind.lower().startswith("string"):
            return _Attribute(name, True, None)
        if date := _DATE_FORMAT.match(kind):
            return _Attribute(name, False, None, _PARTS[date[1]])
        if kind.lower().startswith(_NUMBERS_AND_DATES):
            return _Attribute(name, False, "0")
        raise InputError(
            f"{self.name}, line {number}: {quote(line)} does not declare an ARFF attribute that is numeric, "
            "a date, a string or a list of values. Correct it, or export the table as CSV."
        )

    def blocks(self, names: Sequence[str]) -> Blocks:
        wanted = dict(zip(names, self.positions(names), strict=True))
        # Sparse rows are short, and a block of them could hold far more cells than bytes.
        step = max(reader.BLOCK_BYTES // (4 * len(self.names) + 1), 1)
        for lines in self._lines():
            lines = [(number, line) for number, line in lines if number > self._header_lines]
            for start in range(0, len(lines), step):
                numbers, texts = zip(*lines[start : start + step], strict=True)
                columns = list(zip(*map(self._row, texts, numbers), strict=True))
                cells = {name: reader.arrow_strings(columns[at]) for name, at in wanted.items()}
                yield RawBlock(
                    cells, len(numbers), reader.places(self.name, "line", numbers), self._data.done
                )

    def _lines(self) -> Iterator[list[tuple[int, str]]]:
        """Batches of numbered lines, without comments and blank ones."""
        for first, lines in self._data.lines():
            stripped = enumerate(map(str.strip, lines), first)
            yield [(number, line) for number, line in stripped if line and not line.startswith("%")]

    def _row(self, line: str, number: int) -> list[str | None]:
        cells = self._sparse_row(line) if line.startswith("{") else _values(line)
        if len(cells) == len(self.names) + 1 and cells[-1] == "":  # The line ends with a comma.
            cells.pop()
        if len(cells) != len(self.names):
            raise InputError(
                f"{self.name}, line {number} does not have one value for each of the {len(self.names)} "
                "attributes. Put quotes around any value with a comma, write ? for a missing one, "
                "and remove any weight in braces."
            )
        return cells

    def _sparse_row(self, line: str) -> list[str | None]:
        """A row such as {0 1.5, 7 spam}. An unsound one gives no cells."""
        cells, inside, at = [attribute.omitted for attribute in self._attributes], line[1:-1].strip(), 0
        while at < len(inside):
            if not (found := _SPARSE_VALUE.match(inside, at)) or int(found[1]) >= len(cells):
                return []
            cells[int(found[1])], at = _unquoted(found[2]), found.end()
        is_weighted = re.search(r"\}\s*+,\s*+\{[^{}]*+\}$", line)
        return cells if line.endswith("}") and not is_weighted else []


def _values(line: str) -> list[str | None]:
    if not _QUOTE_COMMENT_OR_SPACE.search(line):
        return [None if cell == "?" else cell for cell in line.split(",")]
    values, at = [], 0
    while found := _VALUE.match(line, at):
        values.append(_unquoted(found[1]))
        if not found[2]:
            break
        at = found.end()
    return values


def _unquoted(value: str) -> str | None:
    value = value.strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), value[1:-1])
    return None if value == "?" else value
