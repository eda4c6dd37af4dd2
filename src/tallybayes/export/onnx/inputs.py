"""A graph's inputs, read as the numbers and categories that the model would see."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ...data import categories
from ...data.batch import DATE_PARTS
from ...data.cell_types import gap_values
from ...data.columns import LARGEST_NUMBER, spell, strings
from ...errors import quote
from ...features.operations import CannotExport, Numbers
from ...features.shared.flags import FLAGS
from ...kernels import Array
from ...lazy import cached_property
from ..program import Program
from .graph import Graph, Tensor, is_unicode
from .strings import StringHasher, StringHashes

OUTPUTS = ("label", "probabilities")
_MATRIX = "X"
_HOUR, _DAY = 3600 * 10**6, 86400 * 10**6
_LATEST = 3e11  # In seconds since 1970. Larger ones are after the year 9999, and most likely milliseconds.
# The calendar repeats after 400 years. These are the days on which its months start, and the next cycle.
_MONTHS = np.arange("1970-01", "2370-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
_CODE = rf"[\t-\r\x1c- \x85\pZ]*{categories.CODE}[\t-\r\x1c- \x85\pZ]*"


class Inputs:
    def __init__(self, program: Program) -> None:
        self.program, self.schema = program, program.schema
        for name in self.schema.columns:
            if name in OUTPUTS or not name or "\0" in name or not is_unicode(name):
                raise CannotExport(
                    f"column {quote(name)} to ONNX, where no input can have that name",
                    "Rename the column and train again, or export to .mjs.",
                )
        self.graph = graph = Graph(self.schema.columns)
        self.given = (
            {_MATRIX: graph.input(_MATRIX, np.float64, self.schema.width)} if self.schema.width else {}
        )
        for name, cells in self.schema.columns.items():
            width = self.schema.field_of[name].width if cells == "list" else 1
            self.given[name] = graph.input(name, object if cells == "string" else np.float64, width)
        # Each is 0 for every row, or else stops the run.
        self.checks: list[Tensor] = []
        self._categories: dict[tuple[str, str], tuple[Tensor, Array]] = {}

    def refuse(self, is_wrong: Tensor, problem: str) -> None:
        """ONNX has no way to raise an error, but a look-up beyond its table fails with the node's name."""
        check = self.graph.node("Gather", [0.0], is_wrong.any().cast(np.int64), name=problem)[0]
        if check not in self.checks:
            self.checks.append(check)

    # Numbers.

    def _doubles(self, name: str) -> Tensor:
        """A whole input. Dates are in microseconds."""
        values, is_date = self.given[name], self.schema.columns.get(name) == "date"
        problem = "is not in seconds since 1970" if is_date else "has a number that is infinite or too large"
        self.refuse(values("Abs") > (_LATEST if is_date else LARGEST_NUMBER), f"The input {name!r} {problem}")
        if is_date:
            values = (values * 1e6)("Round")
        if self.schema.columns.get(name) != "list":
            for gap in gap_values(self.schema.request.notation(name).missing, is_date):
                values = values.equals(float(gap)).where(np.nan, values)
        return values

    def numbers(self, numbers: Numbers) -> Tensor:
        """Rows x numbers."""
        if not self.schema.width:
            values = self.graph.joined([self._doubles(name) for name in numbers.columns])
        elif numbers.columns:
            values = self._doubles(_MATRIX)("Gather", list(map(int, numbers.columns)), axis=1)
        else:
            values = self._doubles(_MATRIX)
        where = ", ".join(map(repr, numbers.columns[:3] or [_MATRIX]))
        if numbers.is_counts:
            self.refuse(values < 0.0, f"A count is negative, in or beside {where}")
        if numbers.is_vector:
            gaps = values("IsNaN")
            self.refuse(gaps & (~gaps).any(), f"A vector in {where} has both numbers and NaN")
        return values / float(_DAY) if numbers.view else values

    # Categories.

    def category(self, column: str, view: str, exact: bool) -> tuple[Tensor, Array]:
        """Each row's place among some categories, and their hashes. The place after those is any other's."""
        if (column, view) not in self._categories:
            values = [*(DATE_PARTS[view] if view else self._values[column]), ""]
            if view:
                places = self._date_part(column, view)
            elif self.schema.width:
                places = self._numeric_category(column, values)
            else:
                places = self._string_category(column, values, exact)
            self._categories[column, view] = places, strings(values).hashes(exact)
        return self._categories[column, view]

    @cached_property
    def _values(self) -> dict[str, list[str]]:
        """Each column's categories, but for the gap. 1 may mean true, so all four flags are there."""
        columns = [name for name, field in self.schema.field_of.items() if field.kind.cells == "string"]
        flags = set(map(str, FLAGS.tolist()))
        return {name: sorted({*self.program.categories(name), *flags} - {""}) for name in columns}

    def _date_part(self, column: str, view: str) -> Tensor:
        moments = self._doubles(column)
        is_gap, unit = moments("IsNaN"), _HOUR if view == "hour" else _DAY
        whole = is_gap.where(0.0, moments).cast(np.int64)
        steps = (whole - whole % unit) / unit
        if view == "month":
            steps = (steps % int(_MONTHS[-1])).count_below(_MONTHS[1:] - 1)
        count = len(DATE_PARTS[view])
        return is_gap.where(count, (steps + 3 * (view == "weekday")) % count)  # 1970 began on a Thursday.

    def _numeric_category(self, column: str, values: list[str]) -> Tensor:
        found = {}
        for at, value in enumerate(values):
            with suppress(ValueError):
                if spell(float(value)) == value:
                    found[float(value)] = at
        numbers = self.numbers(Numbers((column,), 1))
        places = numbers.look_up(np.array(list(found)), list(found.values()), len(values))
        return numbers("IsNaN").where(len(values) - 1, places)

    @cached_property
    def _hashers(self) -> dict[bool, tuple[StringHasher, list[str], StringHashes]]:
        """For folded strings and for exact ones: the columns that are read so, and their hashes."""
        hashers = {}
        for exact in False, True:
            if columns := [name for name in self._values if not exact or name in self.schema.exact_columns]:
                known = [value for name in columns for value in self._values[name] + self._gaps(name)]
                hasher = StringHasher(self.graph, known, exact)
                cells = self.graph.joined([self.given[name] for name in columns])
                hashers[exact] = hasher, columns, hasher.hashes(cells)
        return hashers

    def _gaps(self, column: str) -> list[str]:
        return categories.gap_words(self.schema.request.notation(column))

    def _string_category(self, column: str, values: list[str], exact: bool) -> Tensor:
        def hashes(exact: bool) -> tuple[StringHasher, Tensor, Tensor]:
            hasher, columns, both = self._hashers[exact]
            whole, code = (own("Gather", [columns.index(column)], axis=1) for own in both)
            return hasher, whole, code

        hasher, whole, _ = hashes(exact)
        if len(np.unique(keys := hasher.of_known(values))) < len(values):
            raise CannotExport(
                f"column {quote(column)} to ONNX, since two of its categories differ only in invisible marks",
                "Export to .mjs.",
            )
        places = whole.look_up(keys, np.arange(len(values)), len(values))
        hasher, whole, code = hashes(False)
        if (notation := self.schema.request.notation(column)).widths:
            # Each number that is read as one of the learned codes, however many zeros it comes with.
            place_of = {value: at for at, value in enumerate(values)}
            numbers = sorted({value.lstrip("0") for value in values if value.isascii() and value.isdigit()})
            meant = {number: categories.learned_code(f"{number or 0}.0", notation) for number in numbers}
            meant = {number: value for number, value in meant.items() if value in place_of}
            by_number = code.look_up(
                hasher.of_known(list(meant)), [*map(place_of.get, meant.values())], places
            )
            places = self.given[column]("RegexFullMatch", pattern=_CODE).where(by_number, places)
        if gaps := self._gaps(column):
            places = whole.look_up(hasher.of_known(gaps), len(values) - 1, places)
        return places
