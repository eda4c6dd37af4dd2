from datetime import datetime

import pyarrow as pa
import pytest
from reading_tools import chunks_of, read, write

from tallybayes.data.columns import Spec
from tallybayes.data.parsing import DATES, NUMBERS
from tallybayes.errors import InputError, Notice
from tallybayes.files import reader as readers

pytestmark = pytest.mark.filterwarnings("error")


def column(values, separator="\t", name="x"):
    rows = [f"{name}{separator}label", *(f'"{value}"{separator}a' for value in values)]
    return read(write("a.csv", "\n".join(rows)))[name]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "1.0", " 2e3 ", "+4", "-.5", "inf"], [1, 1, 2000, 4, -0.5, float("inf")]),
        (["1", "", "NA", "n/a", "?", "#DIV/0!", "#N/A", "NaN", "null"], [1, *[None] * 8]),
        (["1,234.5", "1,200", "1,234,567", "12,34,567"], [1234.5, 1200, 1234567, 1234567]),
        (["1.234,5", "1.200", "0,25"], [1234.5, 1200, 0.25]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1\u00a0234,5", "1'000", "−3", "(4.5)", "１２"], [1234.5, 1000, -3, -4.5, 12]),
        (["$1,200.50", "-$3", "4 €", "50%"], [1200.5, -3, 4, 0.5]),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [["007", "12"], ["9007199254740993", "1"], ["NA", "EU", "?"], ["NA", "NA"], ["1.2.10", "1.3.11"]],
)
def test_codes_and_words_stay_strings(cells):
    assert column(cells) == cells


def test_a_column_named_text_is_never_numeric():
    assert column(["1", "2", "NA"], name="Text") == ["1", "2", "NA"]


def test_mostly_numbers_and_numbers_with_units_are_strings_with_a_notice():
    with pytest.warns(Notice, match="only 70% of its values are numbers"):
        assert column([*"1234567", "A/5", "PC 1", "C.A."])[0] == "1"
    with pytest.warns(Notice, match="unit in values such as '1.5 kg'"):
        assert column(["1.5 kg", "3 kg"]) == ["1.5 kg", "3 kg"]


@pytest.mark.parametrize("before", [4, 9, 30_000])
def test_a_stray_word_among_numbers_is_an_error(before, monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", 1 << 14)
    message = rf"a.csv, row {before + 2}, column 'x': 'ten' is not a number.*--kind x=categorical"
    with pytest.raises(InputError, match=message):
        column([*range(before), "ten"])


def test_a_separator_before_three_digits_is_settled_by_the_rest_of_the_file():
    assert column(["1,200", "7"], ",") == [1200, 7]
    assert read(write("a.csv", "x;y;label\n1.200;0,5;a\n7;1;b\n"))["x"] == [1200, 7]
    assert read(write("a.csv", "x\ty\tlabel\n1.200\t0,5\ta\n7\t1\tb\n"))["x"] == [1200, 7]
    assert read(write("a.csv", "x;y;label\n1.200;0.5;a\n7;1;b\n"))["x"] == [1.2, 7]
    for cell in "1,200", "1.200":
        with pytest.raises(InputError, match=f"row 2, column 'x': '{cell}' could be"):
            column([cell, "7"], ";")


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        *[(day, ()) for day in ("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024")],
        *[(day, ()) for day in ("31 Jan 2024", "31-JAN-24", "January 31st, 2024", "2024年1月31日")],
        ("2024-01-31T13:05:09.25", (13, 5, 9, 250_000)),
        ("2024-01-31 13:05:00Z", (13, 5)),
        ("2024-01-31 05:05:00 -0800", (13, 5)),
        ("2024-01-31T14:05+01:00", (13, 5)),
        ("1/31/2024 1:05 PM", (13, 5)),
        ("1/31/2024 12:05 am", (0, 5)),
        ("Wed, 31 Jan 2024 13:05:00 GMT", (13, 5)),
    ],
)
def test_dates_are_read_in_their_usual_spellings(cell, time):
    assert column([cell, "n/a"]) == [datetime(2024, 1, 31, *time), None]


def test_day_and_month_are_never_guessed():
    assert column(["01/02/2024", "13/02/2024"])[0] == datetime(2024, 2, 1)
    assert column(["01/02/2024", "02/13/2024"])[0] == datetime(2024, 1, 2)
    with pytest.raises(InputError, match=r"row 3, column 'x': '01/02/2024' could have the day or the month"):
        column(["01/01/2024", "01/02/2024"])
    with pytest.raises(InputError, match=r"row 3.*does not have the day first"):
        column(["13/02/2024", "02/13/2024"])
    with pytest.raises(InputError, match=r"row 5.*'2024-02-30' is not a date"):
        column([*["2024-02-03"] * 3, "2024-02-30"])


def test_evidence_is_found_however_late_it_comes(monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", 256)
    content = "day;size;late;label\n" + "01/02/2024;1,234;;a\n" * 200 + "13/02/2024;0,5;7;b\n"
    found = read(write("a.csv", content))
    assert (found["day"][0], found["size"][0]) == (datetime(2024, 2, 1), 1.234)
    assert found["late"] == [*[None] * 200, 7]


def test_only_the_columns_asked_for_are_converted():
    path = write("a.csv", "ID,junk,junk,Size,code\n 007 ,1,x,1.0,1.0\n")
    with chunks_of([path], columns={"size": "number", "code": "string"}, keep=["id"]) as files:
        (chunk,) = files
    assert {key: cells.tolist() for key, cells in chunk.batch.columns.items()} == {
        "size": [1],
        "code": ["1.0"],
    }
    assert chunk.kept["id"].to_pylist() == [" 007 "]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_conversions_take_slices_of_arrays_in_memory(kind):
    assert NUMBERS.parse(pa.array(["x", "1,5", None, ""], kind)[1:], Spec("x", place=str)).to_pylist() == [
        1.5,
        None,
        None,
    ]
    assert DATES.parse(pa.array(["x", "3 May 2020"], kind)[1:], Spec("x", place=str)).to_pylist() == [
        datetime(2020, 5, 3)
    ]
    with pytest.raises(InputError, match=r"^1, column 'x': 'word'"):
        NUMBERS.parse(pa.array(["x", "1", "word"], kind)[1:], Spec("x", place=str))
