import csv
import gzip
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tallybayes.errors import InputError
from tallybayes.files.writing import open_writer

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
HARMLESS = ["-1", "+1.5e3", "-1,5", "+", "-", "a=b", 'say "hi"', "one\rtwo", "a;b"]


def save(path, *batches, format=None):
    with open_writer(path, format) as writer:
        for batch in batches:
            writer.write(batch)
    return path


def test_lists_and_arrays_are_written_alike(capsys):
    save(None, {"a": ["x", None], "b": np.array([0.5, np.nan])}, {"a": pa.array(["é"]), "b": [np.int64(2)]})
    assert capsys.readouterr().out == "a,b\nx,0.5\n,\né,2\n"


def test_the_extension_chooses_the_format(tmp_path):
    rows = {"a": [1], "b": [None]}
    assert save(tmp_path / "a.out", rows).read_text() == "a,b\n1,\n"
    assert save(tmp_path / "a.tsv", rows).read_text() == "a\tb\n1\t\n"
    assert save(tmp_path / "a.JSONL", rows).read_text() == '{"a": 1, "b": null}\n'
    assert gzip.decompress(save(tmp_path / "a.csv.gz", rows).read_bytes()) == b"a,b\n1,\n"
    with pytest.raises(InputError, match=r"Write a \.csv file"):
        save(tmp_path / "a.xlsx", rows)
    assert json.loads(save(tmp_path / "a.json", rows).read_text()) == {"a": 1, "b": None}
    with pytest.raises(InputError, match=r"with \.gz"):
        save(tmp_path / "a.csv.zip", rows)


def test_json_has_null_for_nan_and_infinity_at_any_depth(tmp_path):
    path = save(tmp_path / "a.jsonl", {"a": [np.nan], "b": [[1.5, np.nan]], "c": [{"d": np.inf}]})
    assert path.read_text() == '{"a": null, "b": [1.5, null], "c": {"d": null}}\n'


def test_only_csv_escapes_formulas(tmp_path):
    rows = {"=name": [*FORMULAS, *HARMLESS, None]}
    with save(tmp_path / "a.csv", rows).open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", *("'" + text for text in FORMULAS), *HARMLESS, ""]
    lines = save(tmp_path / "a.jsonl", rows).read_text().splitlines()
    assert [json.loads(line)["=name"] for line in lines] == rows["=name"]
    assert pq.read_table(save(tmp_path / "a.parquet", rows)).to_pydict() == rows


def test_a_terminal_is_shown_control_characters(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    save("-", {"a": ["\x1b[31m\x9b"]})
    save("-", {"a": ["\x1b[31m\x9b"]}, format="jsonl")
    assert capsys.readouterr().out == 'a\n\\x1b[31m\\x9b\n{"a": "\\u001b[31m\\u009b"}\n'
    with pytest.raises(InputError, match="terminal"):
        save("-", format="parquet")


@pytest.mark.parametrize("label", ["a", 1, True])
def test_parquet_takes_its_types_from_the_first_values(tmp_path, label):
    path = save(tmp_path / "a.parquet", *({"prediction": [value]} for value in (None, label, None)))
    assert pq.read_table(path).to_pydict() == {"prediction": [None, label, None]}


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_failure_leaves_the_old_file(tmp_path, name):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(KeyError), open_writer(path) as writer:
        writer.write({"a": [1]})
        raise KeyError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_text_is_flushed_at_once_and_needs_no_arrow(format):
    code = (
        "import os, sys; from tallybayes.files.writing import open_writer\n"
        f"with open_writer(None, {format!r}) as writer:\n"
        "    writer.write({'a': ['row']})\n"
        "    os._exit('pyarrow' in sys.modules)"
    )
    assert b"row" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
