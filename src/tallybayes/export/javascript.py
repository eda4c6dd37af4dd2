"""A program as one ES module: the code in runtime/, and then a call of one of its functions for each part.

A part's function has its name, and takes its fields. Whatever came from a user is written as a JSON string.
"""

from __future__ import annotations

import base64
import dataclasses
import json
import re
from importlib.resources import files
from itertools import chain
from typing import Any

import numpy as np

from ..data import categories
from ..data.batch import DATE_PARTS
from ..data.cell_types import gap_values
from ..data.columns import strings
from ..features.operations import Categories, Scores, TextBlocks, Vocabulary
from ..files import spellings
from ..kernels import Array
from ..lazy import cached_property
from .characters import characters
from .program import CategoryHash, Known, NearCorrected, Program, TokensHash

_RUNTIME = ("arrays", "hashes", "characters", "spellings", "rows", "operations", "words", "model")
_HEADER = """\
// A model exported by tallybayes. This file imports nothing. Its code is under the MIT License.
//
//   import { classes, predict, predictProba } from "./this-file.mjs";
//
// Both functions take an array of rows. The model's own numbers are at the end.
"""
_ARRAY_READERS = {"float32": "float32s", "float64": "float64s", "uint64": "uint64s"}


class _Code(str):
    """JavaScript, as opposed to a string that is to be quoted."""


def translate(program: Program) -> bytes:
    module = _Module(program)
    model = module.call(
        "classifier" if program.always_tags is None else "tagger",
        classes=list(program.classes),
        answer=program.answer,
        corrections=program.corrections,
        layout=module.layout(),
        **({} if program.always_tags is None else {"always_tags": program.always_tags}),
    )
    lines = [f"const {name} = {code};" for code, name in module.parts.items()]
    ending = f"export const {{ classes, predict, predictProba }} = {model};\n"
    return "\n".join([_HEADER, *map(_runtime, _RUNTIME), "// The model.\n", *lines, ending]).encode("ascii")


def _runtime(name: str) -> str:
    """One of the runtime's modules, as a part of the single one."""
    code = files(__package__).joinpath("runtime", f"{name}.js").read_text("ascii")
    code = re.sub(r'^ \* @typedef \{import\("[^"]*"\)\.(\w+)\} \1\n', "", code, flags=re.M)
    return re.sub(r'^import .*\n|^export |import\("[^"]*"\)\.', "", code, flags=re.M)


class _Module:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.parts: dict[str, _Code] = {}  # Each constant's name, by its code. Equal parts are made once.
        # By `id`. Each record is held beside its name, so that no other object can get its id.
        self._records: dict[int, tuple[object, _Code]] = {}

    def part(self, code: str) -> _Code:
        return self.parts.setdefault(code, _Code(f"part{len(self.parts)}"))

    def call(self, function: str, /, **fields: Any) -> _Code:
        return self.part(f"{function}({self.value(fields)})")

    def value(self, value: Any) -> str:
        match value:
            case _Code():
                return value
            case np.generic():
                return self.value(value.item())
            case int() if abs(value) >= 2**53:
                return f"{value}n"
            case None | str() | int() | float():
                return json.dumps(value).replace("<", "\\u003c")  # No string can then end a <script>.
            case dict():
                return f"{{ {', '.join(f'{_camel(key)}: {self.value(own)}' for key, own in value.items())} }}"
            case list() | tuple() if not hasattr(value, "_fields"):
                return f"[{', '.join(map(self.value, value))}]"
            case np.ndarray():
                reader = _ARRAY_READERS.get(value.dtype.name)
                data = value.astype(value.dtype.newbyteorder("<")).tobytes() if reader else _varints(value)
                return self.part(f'{reader or "integers"}("{base64.b64encode(data).decode()}")')
            case re.Pattern():
                return f"new RegExp({self.value(_pattern(value))})"
        if id(value) not in self._records:
            self._records[id(value)] = value, self._record(value)
        return self._records[id(value)][1]

    def _record(self, record: Any) -> _Code:
        names = getattr(record, "_fields", None) or [field.name for field in dataclasses.fields(record)]
        fields = {name: getattr(record, name) for name in names}
        match record:
            case Scores():
                distinct, kept = record.distinct()
                fields = {name: getattr(distinct, name) for name in names}
                fields |= {"kept": kept, "class_count": record.shared.shape[1]}
            case Vocabulary():
                return self.part(self.value(fields | {"spellings": "\n".join(record.spellings)}))
            case CategoryHash():
                return self._category(record.column, "", record.exact)
            case Categories():
                order = np.argsort(record.hashes)
                source = self._category(record.column, record.view, record.exact)
                fields = {"hashes": record.hashes[order], "cells": record.cells[order]}
                fields |= {"source": source, "size": record.size}
            case TextBlocks():
                fields["source"] = self._tokens(fields.pop("column"))
            case TokensHash():
                fields = {"source": self._tokens(record.column)}
            case Known(text=str(column)) | NearCorrected(text=column):
                fields["text"] = self._tokens(column)
        name = type(record).__name__
        return self.call(name[0].lower() + name[1:], **fields)

    def _category(self, column: str, view: str, exact: bool) -> _Code:
        if view:
            return self.call(
                "datePart", column=column, view=view, hashes=strings(DATE_PARTS[view]).hashes(exact)
            )
        return self.call("category", column=column, exact=exact, characters=self._characters)

    def _tokens(self, column: str) -> _Code:
        return self.call("tokens", column=column, characters=self._characters)

    @cached_property
    def _characters(self) -> _Code:
        runs, traits, folds, compositions = characters()
        return self.call(
            "characters",
            runs=runs,
            traits=traits,
            steps=np.diff(list(folds), prepend=0),
            sizes=np.array(list(map(len, folds.values()))),
            parts=np.array(list(chain.from_iterable(folds.values()))),
            compositions=compositions,
        )

    # Rows.

    def layout(self) -> _Code:
        schema = self.program.schema
        if schema.width:
            return self.call("matrix", width=schema.width, cell=self._column("", "number"))
        columns = [self._column(name, cells) for name, cells in schema.columns.items()]
        return self.call("table", columns=columns, needed=self.program.needed, inputs=schema.inputs)

    def _column(self, name: str, cells: str) -> _Code:
        schema = self.program.schema
        notation = schema.request.notation(name)
        if cells == "list":
            return self.call("vectorColumn", name=name, width=schema.field_of[name].width)
        if cells == "string":
            return self.call(
                "stringColumn",
                name=name,
                characters=self._characters,
                gaps=categories.gap_words(notation),
                widths=notation.widths,
                codes=notation.codes,
            )
        is_date = cells == "date"
        return self.call(
            "numberColumn",
            name=name,
            is_date=is_date,
            grammar=self._grammars[is_date],
            style=notation.style,
            gaps=self.part(self.value(sorted(spellings.GAP_WORDS | set(map(str.lower, notation.missing))))),
            gap_values=np.array(gap_values(notation.missing, is_date), np.float64),
        )

    @cached_property
    def _grammars(self) -> tuple[_Code, _Code]:
        numbers, dates = spellings.grammars()
        return self.call("numberGrammar", **numbers), self.call("dateGrammar", **dates)


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def _pattern(pattern: re.Pattern[str]) -> str:
    """In JavaScript's syntax. Its digits are only the ASCII ones, so it refuses some that Python reads."""

    def in_any_case(found: re.Match[str]) -> str:
        return "(?:" + re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", found[1]) + ")"

    source = re.sub(r"\(\?P=(\w+)\)", r"\\k<\1>", pattern.pattern).replace("(?P<", "(?<")
    return re.sub(r"\(\?i:([a-z|]+)\)", in_any_case, source)


def _varints(numbers: Array) -> bytes:
    """Seven bits to a byte, as the runtime's `integers` reads them."""
    rests = numbers.astype(np.uint32).reshape(-1, 1) >> np.arange(0, 32, 7, dtype=np.uint32)
    is_written = (rests > 0) | (np.arange(5) == 0)
    return (rests & 127 | (rests > 127) << 7).astype(np.uint8)[is_written].tobytes()
