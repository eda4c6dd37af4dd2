"""Parquet as Spark, Hive, DuckDB and pandas write it."""

from datetime import datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading_tools import chunks_of, read

import tallybayes as tb
from tallybayes.files import reader as readers

pytestmark = pytest.mark.filterwarnings("error")

TABLE = pa.table(
    {"x": [1, 2, 3], "plan": ["a/b c", "basic", None], "year": [2023, 2024, 2024], "label": [0, 1, 0]}
)


def rows(columns):
    return sorted(pa.table(columns).select(TABLE.column_names).to_pylist(), key=lambda row: row["x"])


@pytest.mark.parametrize("writer", ["arrow", "duckdb"])
def test_a_partitioned_folder_is_one_table_with_its_partition_columns(tmp_path, writer):
    folder = tmp_path / "run=5" / "data"
    folder.parent.mkdir()
    if writer == "arrow":
        pq.write_to_dataset(TABLE, folder, ["plan", "year"])
    else:
        duckdb.from_arrow(TABLE).write_parquet(str(folder), partition_by=["plan", "year"])
    (folder / "_SUCCESS").touch()
    found = read(folder)
    assert rows(found) == TABLE.to_pylist() and "run" not in found
    files = sorted(folder.glob("*/*/*.parquet"))
    with pytest.warns(tb.Notice, match="'plan', 'year' are only in the names of folders.*give the folder"):
        assert list(read(*files)) == ["x", "label"]
    assert sorted(read(*files, columns={"year": "number"})["year"]) == [2023, 2024, 2024]


def test_the_target_may_be_a_partition(tmp_path):
    pq.write_to_dataset(TABLE, tmp_path, ["label"])
    assert tb.train(tmp_path, tune=False).classes_.tolist() == [0, 1]


def test_the_parts_of_one_table_are_read_together_but_other_files_are_not(tmp_path):
    pq.write_table(TABLE[:1].drop_columns("year"), tmp_path / "part-0.snappy.parquet")
    pq.write_table(TABLE[1:], tmp_path / "part-1.snappy.parquet")
    assert read(tmp_path)["year"] == [None, 2024, 2024]
    pq.write_table(TABLE, tmp_path / "test.parquet")
    with pytest.raises(tb.InputError, match="folder of tables"):
        read(tmp_path)


def test_a_column_that_contradicts_its_metadata_is_an_error_and_no_abort(tmp_path):
    """The footer says that a column has doubles, and goes on to give the sizes of its strings."""
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": [b"a"], "label": ["a"]}), path, store_schema=False)
    named_x = b"\x25\x02\x18\x01x"
    path.write_bytes(path.read_bytes().replace(b"\x0c" + named_x, b"\x0a" + named_x))
    with pytest.raises(tb.InputError, match=r"Cannot read .* as Parquet"):
        read(path)


def test_int96_timestamps_do_not_wrap_round(tmp_path):
    days = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 31, 12, 0, 0, 5)]
    table = pa.table({"day": days, "label": [0, 1, 0]})
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path / "a")["day"] == days


def test_names_may_be_repeated_or_hold_dots(tmp_path):
    columns = [[{"b": 0, "c": [0]}], [1], [2], [3], ["x"]]
    pq.write_table(pa.table(columns, ["a", "a.b", "n", "n", "label"]), tmp_path / "a")
    with pytest.warns(tb.Notice, match="repeats the names"):
        assert read(tmp_path / "a", ignore=["a"]) == {"a.b": [1], "n": [2], "n.1": [3], "label": ["x"]}


def test_the_columns_after_a_repeated_one_that_is_ignored_keep_their_own_cells(tmp_path):
    pq.write_table(pa.table([[1], [2], [3], ["a"]], ["n", "n", "x", "label"]), tmp_path / "a")
    assert read(tmp_path / "a", ignore=["n"]) == {"x": [3], "label": ["a"]}


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}])
def test_long_values_that_are_stored_once_are_read_a_few_at_a_time(tmp_path, monkeypatch, options):
    monkeypatch.setattr(readers, "BLOCK_BYTES", 100_000)
    pq.write_table(pa.table({"text": ["short"] * 64 + ["x" * 2000] * 20_000}), tmp_path / "a", **options)
    before, most, count = pa.total_allocated_bytes(), 0, 0
    with chunks_of([tmp_path / "a"], others=True) as files:
        for chunk in files:
            most, count = max(most, pa.total_allocated_bytes() - before), count + chunk.batch.rows
    assert count == 20_064 and most < 8_000_000  # The column takes 40 MB.


def test_strings_that_are_not_utf8_do_not_stop_a_run(tmp_path):
    cells = pa.array([b"caf\xe9", b"tea"]).view(pa.string())
    pq.write_table(pa.table({"text": cells, "label": cells}), tmp_path / "a")
    assert tb.train(tmp_path / "a", tune=False).classes_.tolist() == ["caf\ufffd", "tea"]


def not_utf8(*cells):
    return pa.array(cells, pa.binary()).view(pa.string())


def test_strings_that_are_not_utf8_reach_every_kind_as_replaced(tmp_path):
    mail = [b"Subject: caf\xe9 noir\n\nhot", b"Subject: tea\n\ncold"]
    pq.write_table(pa.table({"x": not_utf8(*mail), "label": ["a", "b"]}), tmp_path / "a")
    replaced = {"x": [message.decode(errors="replace") for message in mail]}
    expected = tb.NaiveBayes({"x": tb.Mail()}, tune=False).fit(replaced, ["a", "b"])
    model = tb.train(tmp_path / "a", features={"x": tb.Mail()}, tune=False)
    assert model.predict_proba(replaced) == pytest.approx(expected.predict_proba(replaced))
    with pytest.raises(tb.InputError, match="row 1, column 'x'"):
        tb.train(tmp_path / "a", features={"x": tb.Vector()})


@pytest.mark.parametrize("column", ["x", "label"])
@pytest.mark.parametrize("nesting", ["list", "struct"])
def test_nested_strings_that_are_not_utf8_are_refused_by_column(tmp_path, column, nesting):
    cells = not_utf8(b"tea", b"caf\xe9")
    nested = {
        "list": pa.ListArray.from_arrays([0, 1, 2], cells),
        "struct": pa.StructArray.from_arrays([cells], ["path"]),
    }
    pq.write_table(pa.table({"x": ["a", "b"], "label": ["a", "b"], column: nested[nesting]}), tmp_path / "a")
    with pytest.raises(tb.InputError, match=f"column '{column}' is damaged.*as UTF-8"):
        tb.train(tmp_path / "a")
