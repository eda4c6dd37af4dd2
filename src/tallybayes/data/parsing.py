"""Columns of strings as numbers and dates.

A column has a style (see `Notation.style`). A value such as 1.234 or 01/02/2024 is ambiguous: it reads
differently in each style. A value such as 1,5 or 31/01/2024 has one reading, and so is evidence of the style.

Plain columns are converted by Arrow; others in Python, once per distinct value. Arrays are built from
buffers, because `pyarrow.array` and Python scalars in compute calls import pandas.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import notify, quote, shell_word
from ..files.reader import Cells, arrow_strings, blank_out, empty_to_null
from ..files.spellings import GAP_WORDS, date_readings, number_readings
from .columns import Conventions, ErrorWithRemedy, Spec

_CELLS_INSPECTED = 10_000
_VALUES_READ = 200  # To find a style. Each is read in Python.
# Rows in memory or in JSON may each come from somebody else. This many must show another style than
# the model's before it is applied to their neighbours.
_CONVINCING_VOTES = 3
_STYLE_NAMES = {".": "decimal points", ",": "decimal commas"}
_STYLE_NAMES |= {part: f"the {part} first" for part in ("day", "month", "year")}


def with_null_gaps(cells: pa.Array, missing: Sequence[str] = ()) -> pa.Array:
    """Trimmed cells, with nulls for whatever means "missing" among numbers or dates."""
    cells, words = empty_to_null(pc.utf8_trim_whitespace(cells)), arrow_strings([*GAP_WORDS, *missing])
    lower = pc.utf8_lower if missing else pc.ascii_lower
    return blank_out(cells, pc.is_in(lower(cells), value_set=lower(words)))


@dataclass(frozen=True)
class _Parser:
    """Numbers or dates. Each has several styles, and a value may read differently in each."""

    noun: str
    readings: Callable[[str, str], dict[str, float]]
    arrow_types: tuple[pa.DataType, ...]  # What Arrow may parse as. The result has the first type.
    style_pattern: str  # Matches the values whose reading may depend on the style.
    ambiguous_pattern: str  # Matches those of them that may be ambiguous.
    ambiguity_error: str

    def parse(self, cells: pa.Array, spec: Spec) -> pa.Array:
        """With nulls for missing values. Anything else that does not fit is an error."""
        conventions = spec.conventions or Conventions()
        # Arrow takes every point for a decimal one, so it may try only if no cell needs otherwise.
        points_may_group = (
            self is NUMBERS and _may_have_decimal_commas(conventions, spec) and self._ambiguous_value(cells)
        )
        if (values := None if points_may_group else self.cast(cells)) is None:
            cells = with_null_gaps(cells, spec.notation.missing)
            values = None if points_may_group else self.cast(cells)
        if values is not None:
            learns_style = self is NUMBERS and conventions.one_writer and not spec.notation.style
            if learns_style and pc.match_substring(cells[:_VALUES_READ], ".").true_count:
                conventions.styles.setdefault(spec.name, ".")
            return values
        style = conventions.styles.get(spec.name) or self._column_style(cells, spec, conventions)
        if style == "." and (values := self.cast(cells)) is not None:
            return values
        encoded = cells.dictionary_encode()
        distinct = np.empty(len(encoded.dictionary), np.float64 if self is NUMBERS else np.int64)
        for at, text in enumerate(encoded.dictionary.to_pylist()):
            try:
                distinct[at] = self._read(text, style, spec, conventions)
            except ErrorWithRemedy as error:
                place = f"{spec.place(encoded.indices.to_pylist().index(at))}, column {quote(spec.name)}"
                raise ErrorWithRemedy(f"{place}: {quote(text)} {error.args[0]}", *error.args[1:]) from None
        values = pa.Array.from_buffers(self.arrow_types[0], len(distinct), [None, pa.py_buffer(distinct)])
        return values.take(encoded.indices)

    def cast(self, cells: pa.Array) -> pa.Array | None:
        for to in self.arrow_types:
            try:
                cells[:16].cast(to)  # A failing cast runs to the end, slowly, so try a few cells first.
                return cells.cast(to).cast(self.arrow_types[0])
            except pa.ArrowInvalid:
                continue
        return None

    def _read(self, text: str, style: str, spec: Spec, conventions: Conventions) -> float:
        if not (readings := self.readings(text, style)):
            raise ErrorWithRemedy(f"is not a {self.noun}.", _stray_remedy(text, spec.name))
        if style in readings:
            return readings[style]
        if self is DATES and conventions.one_writer and conventions.styles.get(spec.name):
            raise ErrorWithRemedy(f"does not have the {style} first, as other dates do. Write YYYY-MM-DD.")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if presumed := self._presumed_style(text, conventions):
            return readings[presumed]
        raise ErrorWithRemedy(self.ambiguity_error.format(*readings.values()))

    def _presumed_style(self, text: str, conventions: Conventions) -> str:
        """The style to assume for an ambiguous value where there is no evidence, or "" if none is safe."""
        if self is DATES:  # Dates with points put the day first wherever they are in common use.
            return "day" if re.match(r"\d+\.", text) else ""
        return "." if conventions.separator == "," or not ("," in text or conventions.has_commas) else ""

    def _column_style(self, cells: pa.Array, spec: Spec, conventions: Conventions) -> str:
        """The style of a column: the model's, unless these rows plainly have another."""
        remembered, ambiguous = spec.notation.style, self._ambiguous_value(cells)
        default = remembered if remembered or not ambiguous else self._presumed_style(ambiguous, conventions)
        evident, votes = self.evident_style(cells, remembered)
        if ambiguous and not evident and spec.name not in conventions.styles:
            evident, votes = self._search_source(spec, conventions)
        is_convincing = evident and (conventions.one_writer or votes >= _CONVINCING_VOTES or not default)
        style = evident if is_convincing else default
        if ambiguous and evident and evident != default and (remembered or not is_convincing):
            notify(
                f"Column {quote(spec.name)} has {self.noun}s with {_STYLE_NAMES[evident]}, "
                f"unlike in training. {quote(ambiguous)} is read with {_STYLE_NAMES[style]}. "
                "If that is wrong, write them all alike."
            )
        if evident or ambiguous:  # With an entry, even an empty one, the source is not searched again.
            conventions.styles[spec.name] = style if is_convincing or not remembered else ""
        return style

    def _ambiguous_value(self, cells: pa.Array) -> str:
        """A value whose readings differ, if there is one."""
        candidates = cells.filter(pc.match_substring_regex(cells, self.ambiguous_pattern))
        texts = candidates.unique()[:_VALUES_READ].to_pylist()
        return next((text for text in texts if len(set(self.readings(text.strip(), "").values())) > 1), "")

    def evident_style(self, cells: Cells, remembered: str = "") -> tuple[str, int]:
        """The style that most of the values with one reading have, and how many have it."""
        if isinstance(cells, list):  # Only cells that are stored as text show how their author writes.
            cells = arrow_strings(cell for cell in cells if isinstance(cell, str))
        if not isinstance(cells, pa.StringArray):
            return "", 0
        cells = cells.filter(pc.match_substring_regex(cells, self.style_pattern))
        unambiguous = cells.filter(pc.invert(pc.match_substring_regex(cells, self.ambiguous_pattern)))
        texts = unambiguous[:_VALUES_READ].to_pylist()
        readings = (self.readings(text.strip(), remembered) for text in texts if not re.search("e[+-]", text))
        votes = Counter(style for found in readings if len(found) == 1 for style in found)
        return votes.most_common(1)[0] if votes else ("", 0)

    def _search_source(self, spec: Spec, conventions: Conventions) -> tuple[str, int]:
        """The evident style of the rest of the column, or else of another column that has changed style."""
        for columns in {spec.name: ""}, conventions.numeric if self is NUMBERS else {}:
            for block in conventions.blocks(list(columns)) if columns else ():
                for name, remembered in columns.items():
                    # A column that was learned as typed numbers is expected with points.
                    expected = remembered or ("." if name != spec.name and spec.notation.style else "")
                    style, votes = self.evident_style(block[name], spec.notation.style)
                    if style not in ("", expected):
                        return style, votes
        return "", 0


NUMBERS = _Parser(
    "number",
    number_readings,
    (pa.float64(),),
    style_pattern="[.,]",
    ambiguous_pattern=r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$",
    ambiguity_error="could be {:g} or {:g}. Write the column without thousands separators, "
    "or with a number of decimals other than three.",
)
DATES = _Parser(
    "date",
    date_readings,
    (pa.timestamp("us"), pa.timestamp("us", "UTC")),
    style_pattern=r"^\D*(\d\d?[-/.] ?){2}\d\d",
    ambiguous_pattern=r"^\D*((0?\d|1[0-2])[-/.] ?){2}\d\d",
    ambiguity_error="could have the day or the month first. Write the column's dates as YYYY-MM-DD.",
)


def _may_have_decimal_commas(conventions: Conventions, spec: Spec) -> bool:
    """If so, the point in 1.234 may separate thousands. Files with semicolons often have them."""
    if conventions.has_commas is None:
        columns = (conventions.block[name] for name in conventions.numeric)
        conventions.has_commas = conventions.separator == ";" or any(map(_has_decimal_commas, columns))
    return conventions.has_commas or "," in (spec.notation.style, conventions.styles.get(spec.name))


def _has_decimal_commas(cells: Cells) -> bool:
    if isinstance(cells, pa.StringArray) and not pc.match_substring(cells[:_CELLS_INSPECTED], ",").true_count:
        return False
    return (
        isinstance(cells, list | pa.StringArray) and NUMBERS.evident_style(cells[:_CELLS_INSPECTED])[0] == ","
    )


def _stray_remedy(text: str, column: str) -> str:
    def as_argument(option: str) -> str:
        return shell_word(option) if option.isprintable() and len(option) < 200 else quote(option)

    return (
        f"Fix or empty the cell, or train with --missing {as_argument(text)} if it stands for a gap, "
        f"or with --kind {as_argument(column + '=categorical')} if the column holds categories."
    )
