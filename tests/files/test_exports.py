"""Exports as people have them."""

import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading_tools import pipe, read, write

import tallybayes as tb
from tallybayes.files import reader as readers

pytestmark = pytest.mark.filterwarnings("error")


def column(cells):
    return read(write("a.csv", "x,label\n" + "".join(f'"{cell}",a\n' for cell in cells)))["x"]


def workbook(rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(cell, -12.5) for cell in ("12.50-", "$(12.50)", "($12.50)", "-R$ 12,50", "R$ -12.50", "12,50 €-")],
        *[(cell, -12.5) for cell in ("12.50 DR", "12.50Dr", "DR 12.50", "£12.50 debit", "(12.50) USD")],
        *[(cell, 12.5) for cell in ("R$ 12.50", "12.50 CR", "12.50+", "EUR 12.50", "12,50 kr", "US$12.5")],
        ("+ £900.00", 900),
        ("- £1,900.00", -1900),
        ("CHF 1'200.-", 1200),
        ("$.50", 0.5),
        *[(cell, -12.5) for cell in ("12.50 D", "12.50 (DR)", "12,50 Db", "TRY -12.50")],
        ("12.50 C", 12.5),
        ("$ -", 0),
    ],
)
def test_amounts_are_numbers_with_their_signs(cell, value):
    assert column([cell, "3"]) == [value, 3]


@pytest.mark.parametrize("cell", ["65+", "CR7", "INV 12", "-12-", "(12", "12)", "1-2", "-5 DR", "34 D"])
def test_what_only_resembles_an_amount_is_a_string(cell):
    assert column([cell, "x", "y"])[0] == cell


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        *[(cell, ()) for cell in ("2023.03.14.", "2023. 03. 14.", "14. 3. 2023", "14.03.2023.")],
        ("2023/03/14 10:15:22 AM PST", (18, 15, 22)),
        ("2023/03/14 1:15 p.m. CEST", (11, 15)),
        ("2023/03/14 10:15:22 AM GMT+2", (8, 15, 22)),
        ("2023.03.14. 10:15", (10, 15)),
        ("3/14/23 10pm", (22,)),
        *[(cell, (10, 15, 22)) for cell in ("14/03/2023 - 10.15.22", "20230314T101522Z")],
        ("2023-03-14 10:15:22 +0100 CET", (9, 15, 22)),
        ("Tue Mar 14 2023 10:15:22 GMT+0100 (Central European Standard Time)", (9, 15, 22)),
        ("Tue Mar 14 10:15:22 +0100 2023", (9, 15, 22)),
    ],
)
def test_dates_may_have_named_zones_and_final_points(cell, time):
    assert column([cell]) == [datetime(2023, 3, 14, *time)]


LEDGER = [[f"2024-01-{day:02}", 10 * day, "ab"[day % 2]] for day in range(1, 9)]


def as_csv(rows):
    return write("a.csv", "".join(",".join(str(cell or "") for cell in row) + "\n" for row in rows))


@pytest.mark.parametrize("form", [as_csv, workbook])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        ([], [["Total", 905]]),
        ([], [["Total", 905, None]]),
        ([], [["Total", 905, None], [], ["Exported on 9 January"]]),
        ([["Opening balance", 100, None]], [[f"Note {letter}"] for letter in "abcde"]),
        ([["day", "EUR", "-"]], []),
        ([[None, "EUR", None]], [["Sum", 905, None]]),
        ([["When was it?", "How much?", "Which?"], ["{QID1}", "{QID2}", "{QID3}"]], []),
    ],
)
def test_a_row_at_either_end_that_does_not_fit_is_not_data(form, above, below):
    header = [["date", "amount", "label"]]
    clean = read(form(header + LEDGER))
    path = form(header + above + LEDGER + below)
    with pytest.warns(tb.Notice, match="row .* is left out as not data") as caught:
        assert read(path) == clean
    assert len(caught) == len(above) + sum(map(bool, below))
    with pytest.warns(tb.Notice, match="not data"):
        assert read(path, columns={"amount": "number"}) == {"amount": clean["amount"]}


def test_a_total_is_found_in_a_pipe_and_in_a_block_of_its_own(monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", 600)
    for rows in range(20, 60):
        text = "date,amount\n" + "2024-01-02,5\n" * rows + "Total,905\n"
        for path in write("a.csv", text), pipe(monkeypatch, text):
            with pytest.warns(tb.Notice, match=f"row {rows + 2} .*'Total', '905'"):
                assert read(path, columns={"amount": "number"}, once=True)["amount"] == [5] * rows


def test_a_total_is_found_though_the_file_was_searched_for_its_decimal_mark(monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", 4000)
    for later in range(0, 600, 100):
        amounts = ["0,5", *["5"] * 600, "1,234", *["5"] * later]
        rows = "".join(
            f"2024-01-02\t{7 if at else amount}\t{amount if at else 7}\n" for at, amount in enumerate(amounts)
        )
        with pytest.warns(tb.Notice, match="'Total'"):
            found = read(
                write("a.tsv", f"date\tfee\tamount\n{rows}Total\t9\t9\n"),
                columns={"fee": "number", "amount": "number"},
            )
        assert len(found["amount"]) == len(amounts) and found["amount"][601] == 1.234


@pytest.mark.parametrize("form", [as_csv, workbook])
def test_a_header_that_is_repeated_among_the_rows_is_not_data(form):
    header = [["date", 2024, "label"]]
    assert read(form(header + LEDGER + header + LEDGER)) == read(form(header + LEDGER * 2))


def test_a_surveys_questions_are_no_class_even_without_numbers():
    rows = [["Q1", "label"], ["Your plan?", "Would you stay?"], *[["basic", "no"], ["plus", "yes"]] * 15]
    with pytest.warns(tb.Notice, match="row 2 .*not data"):
        assert set(read(as_csv(rows))["label"]) == {"no", "yes"}


@pytest.mark.parametrize("at", [0, 4, 8])
@pytest.mark.parametrize(
    ("row", "problem"),
    [(["soon", 5, "a"], "'soon' is not a date"), (["2024-02-01", 5], "has 2 cells")],
)
def test_a_faulty_row_of_data_is_an_error_wherever_it_is(at, row, problem):
    with pytest.raises(tb.InputError, match=f"row {at + 2}.*{problem}"):
        read(as_csv([["date", "amount", "label"], *LEDGER[:at], row, *LEDGER[at:]]))


def test_rows_of_new_categories_and_gaps_are_data():
    body = [[at + 1, f"note {at}", "x", "y", "z"] for at in range(30)]
    rows = [list("ntabc"), [None, "only a text", None, None, None], *body, [99, "new", "p", "q", "r"]]
    assert len(read(as_csv(rows), columns={"n": "number"})["n"]) == 32


@pytest.mark.parametrize("form", [as_csv, workbook])
@pytest.mark.parametrize("label_row", [0, 1])
def test_columns_are_named_from_both_header_rows(form, label_row):
    headers = [["id", "Which do you use?", None, None, None], [None, "Mail", "Phone", "Chat", None]]
    headers[label_row][4] = "label"
    found = read(
        form(
            [
                *headers,
                [1, "Mail", None, "Chat", "a"],
                [2, None, "Phone", None, "b"],
                [3, "Mail", "Phone", None, "a"],
            ]
        )
    )
    assert found["id"] == [1, 2, 3] and found["Phone"] == [None, "Phone", "Phone"] and len(found) == 5


def test_a_merged_cell_has_its_value_in_each_row():
    rows = [[], [None, "region", "n", "label"], *([None, None, at, "a"] for at in range(32))]
    rows[2][1], rows[32][1] = "north", "south"
    assert read(workbook(rows, ["B3:B32"]))["region"] == ["north"] * 30 + ["south", None]


@pytest.mark.parametrize("form", [as_csv, workbook, lambda rows: pd.DataFrame(rows[1:], columns=rows[0])])
def test_a_word_among_numbers_can_be_named_as_a_gap(form):
    ratings = ["NEW" if at % 20 == 7 else 1 + at % 2 * 3 + at / 100 for at in range(100)]
    data = form([["rating", "label"], *([rating, "ab"[at % 2]] for at, rating in enumerate(ratings))])
    if isinstance(data, str):
        with pytest.raises(tb.InputError, match=r"row 9.*--missing NEW"):
            tb.train(data)
    model = tb.train(data, tune=False, missing=["NEW"])
    assert model.predict({"rating": [1.333, 4.777]}).tolist() == ["a", "b"]
    assert model.predict_proba([{"rating": "new"}])[0] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("name", ["date", "OrderDate", "due_date"])
def test_a_spreadsheets_day_numbers_get_a_notice(name):
    rows = [[name, "label"], [45000, "a"], [45100.5, "b"]]
    with pytest.warns(tb.Notice, match=f"'{name}' seems to hold a spreadsheet's day numbers"):
        tb.train(as_csv(rows), tune=False)
    tb.train(as_csv([["updates", "label"], *rows[1:]]), tune=False)


@pytest.mark.parametrize(("one", "other"), [("{} kg", "{} g"), ("${}", "€{}"), ("{}mi", "{}km")])
def test_numbers_in_two_units_get_a_notice(one, other):
    cells = [unit.format(at) for at in range(1, 9) for unit in (one, other)]
    with pytest.warns(tb.Notice, match=r"unit.*'\W?1.*' and '\W?1.*'"):
        column(cells)
    with pytest.warns(tb.Notice, match=r"not read as numbers.*with '.*', '.*'"):
        tb.NaiveBayes(tune=False).fit({"x": cells}, ["a", "b"] * 8)


def test_a_text_column_that_is_all_empty_is_refused():
    rows = [["text", "n", "label"], *([None, at + 1, "ab"[at % 2]] for at in range(20))]
    for data in as_csv(rows), pd.read_csv("a.csv"):
        with pytest.raises(tb.InputError, match="'text' is empty in every row"):
            tb.train(data)
    assert tb.train("a.csv", features={"text": None}, tune=False).n_features_in_ == 2


def test_nested_json_is_told_the_way_out_which_works():
    choice = [{"result": [{"value": {"choices": ["pos"]}}]}]
    tasks = [{"id": 1, "data": {"text": "good"}, "annotations": choice}]
    with pytest.raises(tb.InputError, match=r"no column 'label'.*Label Studio, JSON-MIN"):
        read(write("a.json", json.dumps(tasks)))
    minimal = write("a.json", json.dumps([{"text": "good", "id": 1, "sentiment": "pos"}]))
    assert read(minimal, target="sentiment")["sentiment"] == ["pos"]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize("path", ["table", "table/year=2024", "table/year=2024/part-0.parquet"])
def test_no_part_of_a_versioned_table_is_read(log, name, path):
    for file in log, "year=2024/part-0.parquet":
        Path("table", file).parent.mkdir(parents=True)
        pq.write_table(pa.table({"x": [1], "label": ["a"]}), Path("table", file))
    with pytest.raises(tb.InputError, match=f"{name} table.*Export"):
        read(path)


def test_intervals_in_feather_are_spelt_as_pandas_spells_them():
    numbers = np.array([1, 15, 99])
    frame = pd.DataFrame(
        {"x": pd.cut(numbers, [0, 10, 20.5]), "y": pd.cut(numbers, [0, 10, 100], right=False)}
    )
    frame.assign(label=list("aba")).to_feather("a.feather")
    expected = {"x": ["(0.0, 10.0]", "(10.0, 20.5]", None], "y": ["[0, 10)", "[10, 100)", "[10, 100)"]}
    assert (
        read("a.feather", columns=dict.fromkeys("xy")) == read(frame, columns=dict.fromkeys("xy")) == expected
    )
    assert read(pa.table(frame), columns=dict.fromkeys("xy")) == expected
    frame[["y"]].astype("interval[int64, left]").to_parquet("a.parquet")  # pandas still has its type.
    assert pd.read_parquet("a.parquet")["y"].dtype == "interval[int64, left]"
    without_pandas = "import tallybayes as tb; print(tb.train('a.feather', tune=False).n_features_in_)"
    assert subprocess.check_output([sys.executable, "-c", without_pandas], text=True) == "2\n"
