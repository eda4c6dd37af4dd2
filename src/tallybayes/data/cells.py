"""Strings to numbers and dates, as people and spreadsheets write them.

Plain columns are converted by Arrow; others in Python, once per distinct value. Arrays are built from
buffers, because `pyarrow.array` and Python scalars in compute calls import pandas.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, notify, quote
from ..files.source import blank_out, empty_to_null
from ..files.source import strings as strings
from . import vectors
from .columns import CellType, Place


class Ambiguous(InputError):
    """A value with two readings, which the cells at hand do not settle. More of the file might."""


class ErrorWithRemedy(InputError):
    """A finding and a remedy, apart, since the remedy names an option that applies only to data files."""

    def __str__(self) -> str:
        return " ".join(self.args)


_SHORTEST_VECTOR = 8
_DIGIT = "[0-9０-９]"
_MISSING_WORDS = r"na n/a n.a. nan nat null none <na> ? - -- – — . \n"
_SHEET_ERRORS = "#n/a #na #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #error! #nv #wert!"
_MISSING = strings(_MISSING_WORDS.split() + _SHEET_ERRORS.split())


def present(cells: pa.Array) -> pa.Array:
    """Trimmed cells, with nulls for whatever means "missing" among numbers or dates."""
    cells = empty_to_null(pc.utf8_trim_whitespace(cells))
    return blank_out(cells, pc.is_in(pc.ascii_lower(cells), value_set=_MISSING))


def infer(cells: pa.Array, column: str, place: str) -> CellType:
    """The type of a column, from a sample of its `present` cells without nulls.

    A few stray words leave a column numeric, so that converting it reports them.
    """
    distinct = cells.unique()
    if not pc.match_substring_regex(distinct, _DIGIT).true_count or _has_codes(distinct):
        return "string"
    if _cast(distinct, pa.float64()) is not None:
        return "number"
    if _cast(distinct, *_TIMESTAMPS) is not None:
        return "date"
    if _are_vectors(distinct):
        return "list"
    counts = Counter(cells.filter(pc.match_substring_regex(cells, _DIGIT)).to_pylist())
    readers: dict[CellType, Callable[[str], object]] = {"number": _number, "date": _date}
    for kind, read in readers.items():
        fitting = sum(count for text, count in counts.items() if read(text) != (None, None))
        strays = len(cells) - fitting
        if strays <= len(cells) / 10 or (strays == 1 and fitting >= 3):
            return kind
        if fitting >= strays:
            notify(
                f"{place}: column {quote(column)} is read as strings, "
                f"because only {fitting / len(cells):.0%} of its values are {kind}s."
            )
            return "string"
    if example := _measurement(counts, len(cells)):
        notify(
            f"{place}: column {quote(column)} is read as strings, because of the unit in values such as "
            f"{quote(example)}. Remove the unit to have them read as numbers."
        )
    return "string"


def _measurement(counts: Counter[str], total: int) -> str | None:
    """One of the values, if nine in ten are a number followed by the same unit."""
    short = (text for text in counts if len(text) < 40)
    found = list(filter(None, map(re.compile(r"-?[\d.,]+ ?([^\d\s.,]{1,5})").fullmatch, short)))
    one_unit = len({match[1] for match in found}) == 1
    return found[0][0] if one_unit and sum(counts[match[0]] for match in found) >= 0.9 * total else None


def _are_vectors(cells: pa.Array) -> bool:
    """Whether these are lists of numbers as pandas writes them. Short ones may be ranges, such as [0, 5]."""
    if pc.match_substring_regex(cells, r"^\[([-+.\deE,\s]|nan|inf)+\]$").false_count:
        return False
    lengths = np.array([len(text[1:-1].replace(",", " ").split()) for text in cells[:1000].to_pylist()])
    return bool(np.median(lengths) >= _SHORTEST_VECTOR and vectors.have_one_length(lengths))


def _has_codes(cells: pa.Array) -> bool:
    """Whether some digit strings would not survive as floats: 007, or a 19-digit identifier."""
    suspects = cells.filter(pc.match_substring_regex(cells, r"^(0\d+|-?\d{16,})$")).to_pylist()
    return any(text[0] == "0" or len(text) > 20 or abs(int(text)) > 2**53 for text in suspects)


# Numbers

_TWO_WAYS = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"  # Such as 1,234: its mark may or may not be the decimal one.
_PLAIN = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I)
# With a currency, a percent sign, or digits in groups of three (or of two, as in India).
_DRESSED = re.compile(
    r"(?P<sign>[+-]?)(?:[$€£¥₹] ?)?(?P<inner>-?)"
    r"(?P<whole>\d+|(?!0)\d{1,3}(?P<gap>[, '])\d{3}(?:(?P=gap)\d{3})*|\d\d?(?:,\d\d)+,\d{3})"
    r"(?P<rest>(?:\.\d+)?(?:[eE][+-]?\d+)?) ?(?P<unit>[$€£¥₹%]?)"
)
# A time of day, or a duration as pandas and Python write one. It counts as its number of seconds.
_CLOCK = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_BOOLEANS = {"false": 0.0, "true": 1.0}
_TYPOGRAPHY = str.maketrans("−–－．，’\u00a0\u202f\u2009", "---.,'   ")
_SWAP_MARKS = str.maketrans(".,", ",.")


def numbers(
    cells: pa.Array, column: str, place: Place, *, decimal: str | None = None, doubt_points: bool = False
) -> pa.Array:
    """Strings as float64, with nulls for missing values. Anything else is an error.

    Only values such as 1,234 depend on the `decimal` mark, which the other cells may show if it is not
    given. 1.234 is taken at face value unless there is reason to `doubt_points`.
    """
    # Arrow's quick cast takes every point as decimal, so it is `plain` only if no cell needs otherwise.
    if (doubt_points or decimal == ",") and pc.match_substring_regex(cells, _TWO_WAYS).true_count:
        decimal = decimal or decimal_mark(cells)
        plain = decimal == "."
    else:
        plain = True
    values = _cast(cells, pa.float64()) if plain else None
    if values is None:
        cells = present(cells)
        values = _cast(cells, pa.float64()) if plain else None
    if values is not None:
        return blank_out(values, pc.is_nan(values))
    decimal = decimal or decimal_mark(cells)

    def read(text: str) -> float:
        point, comma = _number(text)
        if point is None or comma is None or point == comma:
            if (value := comma if point is None else point) is None:
                raise ErrorWithRemedy("is not a number.", _stray_remedy(column))
            return value
        if decimal is None and ("," in text or doubt_points):
            raise Ambiguous(
                f"could be {point:g} or {comma:g}. Write the column without thousands separators, "
                "or with a number of decimals other than three."
            )
        return comma if decimal == "," else point

    return _each_distinct(cells, read, np.float64, column, place)


def decimal_mark(cells: pa.Array) -> str | None:
    """The decimal mark that these numbers show, if any does."""
    cells = cells.filter(pc.match_substring_regex(cells, "[.,]"))
    cells = cells.filter(pc.invert(pc.match_substring_regex(cells, _TWO_WAYS)))
    readings = [_number(text.strip()) for text in cells[:200].to_pylist()]
    lead = sum((comma is None) - (point is None) for point, comma in readings)
    return "." if lead > 0 else "," if lead < 0 else None


def _number(text: str) -> tuple[float | None, float | None]:
    """The value with a decimal point, and with a decimal comma."""
    if len(text) > 400:  # The largest float has 309 digits.
        return None, None
    if text.lower() in _BOOLEANS:
        return (value := _BOOLEANS[text.lower()]), value
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return (total := 86400 * days + 3600 * hours + 60 * minutes + seconds), total
    text = text.translate(_TYPOGRAPHY)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    return _with_point(text), None if text.endswith(",") else _with_point(text.translate(_SWAP_MARKS))


def _with_point(text: str) -> float | None:
    if _PLAIN.fullmatch(text):
        return float(text)
    parts = _DRESSED.fullmatch(text)
    if not parts or (parts["sign"] and parts["inner"]):
        return None
    value = float(parts["sign"] + parts["inner"] + re.sub(r"\D", "", parts["whole"]) + parts["rest"])
    return value / 100 if parts["unit"] == "%" else value


# Dates

_TIMESTAMPS = pa.timestamp("us"), pa.timestamp("us", "UTC")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: i for i, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_TIME = (
    r"(?:(?:t|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_DATES = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + day + _TIME)
    for day in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?|[a-z]{3})[-/.月](?P<day>\d\d?)日?",
        # With points and a short year, 1.2.10 is a version number.
        r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(?P<day>\d\d?)(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)" + _YEAR,
        _DAY + r"\.?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?" + _YEAR,
        r"(?P<month>[a-z]{3,9})\.?[-/ ]+" + _DAY + r"(?:, ?|[-/ ])" + _YEAR,
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    )
]


def dates(cells: pa.Array, column: str, place: Place, *, order: str | None = None) -> pa.Array:
    """Strings as timestamp[us], in UTC where they have a zone, with nulls for missing values.

    `order` says whether the "day" or the "month" comes first in 01/02/2024; other cells may show it.
    """
    values = _cast(cells, *_TIMESTAMPS)
    if values is None:
        cells = present(cells)
        values = _cast(cells, *_TIMESTAMPS)
    if values is not None:
        return values.cast(pa.timestamp("us"))
    order = order or date_order(cells)

    def read(text: str) -> int:
        day, month = _date(text)
        if day is None and month is None:
            raise ErrorWithRemedy("is not a date.", _stray_remedy(column))
        # Dates with points put the day first wherever they are in common use.
        first = order or ("day" if re.match(r"\d+\.", text) else None)
        if first is None and day != month and None not in (day, month):
            raise Ambiguous("could have the day or the month first. Write the column's dates as YYYY-MM-DD.")
        value = month if first == "month" or (order is None and day is None) else day
        if value is None:
            raise InputError(f"does not have the {first} first, as other dates do. Write them as YYYY-MM-DD.")
        return value

    return _each_distinct(cells, read, np.int64, column, place).cast(pa.timestamp("us"))


def date_order(cells: pa.Array) -> str | None:
    """Whether the "day" or the "month" comes first, by the first date that can be read only one way."""
    day = r"(1[3-9]|2\d|3[01])"
    telling = pc.match_substring_regex(cells, rf"^\D*({day}[-/.]\d\d?|\d\d?[-/.]{day})[-/.]\d\d")
    for text in cells.filter(telling)[:200].to_pylist():
        day_first, month_first = _date(text.strip())
        if day_first != month_first:
            return "month" if day_first is None else "day"
    return None


def _date(text: str) -> tuple[int | None, int | None]:
    """Microseconds since 1970 if the day comes first, and if the month does."""
    if len(text) <= 64:
        text = " ".join(text.lower().split())
        for pattern in _DATES:
            if parts := pattern.fullmatch(text):
                day, month = parts["day"], parts["month"]
                value = _instant(parts, day, month)
                return value, _instant(parts, month, day) if "gap" in pattern.groupindex else value
    return None, None


def _instant(parts: re.Match[str], day: str, month: str) -> int | None:
    year, hour, minute, second, hours, minutes = (
        int(part or 0) for part in parts.group("year", "hour", "minute", "second", "hours", "minutes")
    )
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # As POSIX's strptime does.
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    try:
        moment = datetime(year, _MONTHS.get(month) or int(month), int(day), hour, minute, second)
    except ValueError:
        return None
    zone = timedelta(hours=hours, minutes=minutes) * (-1 if parts["sign"] == "-" else 1)
    micros = int((parts["part"] or "").ljust(6, "0")[:6])
    return (moment - datetime(1970, 1, 1) - zone) // timedelta(microseconds=1) + micros


# Shared by both


def _cast(cells: pa.Array, *types: pa.DataType) -> pa.Array | None:
    for to in types:
        try:
            cells[:16].cast(to)  # A failing cast runs to the end, slowly, so try a few cells first.
            return cells.cast(to)
        except pa.ArrowInvalid:
            continue
    return None


def _each_distinct(
    cells: pa.Array, read: Callable[[str], float], dtype: type[np.generic], column: str, place: Place
) -> pa.Array:
    """Apply `read`, whose errors say what is wrong with a value, and add where that value is."""
    encoded = cells.dictionary_encode()
    values = np.empty(len(encoded.dictionary), dtype)
    for i, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values[i] = read(text)
        except InputError as error:
            where = place(encoded.indices.to_pylist().index(i))
            finding, *remedy = error.args
            raise type(error)(f"{where}, column {quote(column)}: {quote(text)} {finding}", *remedy) from None
    distinct = pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, pa.py_buffer(values)])
    return distinct.take(encoded.indices)


def _stray_remedy(column: str) -> str:
    option = f"{column}=categorical"
    option = option if re.fullmatch(r"[\w.=-]+", option) else quote(option, 200)
    return f"Fix or empty the cell, or train with --kind {option} if the column holds categories."
