import gzip
import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from reading_tools import chunks_of, pipe, places, read, write

from tallybayes import limits
from tallybayes.errors import InputError, Notice
from tallybayes.files import reader as readers

pytestmark = pytest.mark.filterwarnings("error")

VALUES = {
    "text": ["café", None],
    "size": [1.234, 2],
    "day": [datetime(2024, 1, 31), None],
    "label": ["a", "NA"],
}
ROWS = [list(VALUES), ["café", 1.234, date(2024, 1, 31), "a"], [None, 2, None, "NA"]]
TEXT = {"text": "string"}


def jsonl(*objects):
    return write("a.jsonl", "".join(json.dumps(row, default=str) + "\n" for row in objects))


def parquet(columns, name="a.parquet"):
    pq.write_table(pa.table(columns), name)
    return name


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def folder(files):
    for name, content in files.items():
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content.save(path) if isinstance(content, Image.Image) else write(path, content)
    return "data"


WRITERS = {
    "csv": lambda: write("a.csv", "text,size,day,label\ncafé,1.234,2024-01-31,a\n,2,,NA\n"),
    "jsonl": lambda: jsonl(*(dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:])),
    "parquet": lambda: parquet(VALUES),
    "excel": lambda: workbook(data=ROWS),
}


@pytest.mark.parametrize("format", WRITERS)
def test_formats_agree_and_are_known_by_their_content(format, monkeypatch):
    content = Path(WRITERS[format]()).read_bytes()
    assert read(write("export.dat", content)) == VALUES
    assert read(pipe(monkeypatch, content), once=True) == VALUES
    with chunks_of(["export.dat"], target="label") as files:
        assert files.format == format


def test_several_files_of_any_formats_make_one_table():
    done = []
    found = read(*(make() for make in WRITERS.values()), progress=done.append)
    assert found == {name: values * 4 for name, values in VALUES.items()}
    assert done == [0.25, 0.5, 0.75, 1]


def test_several_files_are_matched_by_name_and_share_types():
    first, second = parquet({"x": [True], "label": [1]}), write("b.csv", "LABEL,X \n1,false\n")
    assert read(first, second) == {"x": [True, "false"], "label": ["1", "1"]}
    wider = write("c.csv", "x,y,label\ntrue,2,1\n")
    with pytest.raises(InputError, match=r"c.csv has columns that b.csv lacks: 'y'"):
        read(second, wider)
    with pytest.raises(InputError, match=r"b.csv has no column 'y'"):
        read(wider, second)
    assert list(read(wider, second, ignore=["Y"])) == ["x", "label"]
    with pytest.raises(InputError, match="no column 'z'"):
        read(wider, ignore=["z"])


def test_an_exact_name_wins():
    assert read(write("a.csv", "Label,label\nx,a\n")) == {"Label": ["x"], "label": ["a"]}


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_clean_files_are_read_without_pandas(format):
    code = (
        "import sys; from tallybayes.data.chunks import Chunks, Request\n"
        f"list(Chunks([{WRITERS[format]()!r}], Request(target='label', others=True, keep=['size'])))\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_row_has_one_label():
    assert read(jsonl({"label": ["a"]}, {"label": []}, {"label": 1}))["label"] == ["a", None, "1"]
    assert read(parquet({"label": [[1], [], None]}))["label"] == [1, None, None]
    for path in (
        jsonl({"label": "a"}, {"label": ["a", "b"]}),
        parquet({"label": [["a"], ["a", "b"]]}),
        write("a.txt", "__label__a x\n__label__a __label__b y\n"),
    ):
        with pytest.raises(InputError, match=r"(row|line) 2 has several labels"):
            read(path)


def test_parquet_keeps_its_types():
    columns = {
        "code": pa.array(["1", ""]).dictionary_encode(),
        "flag": [True, None],
        "price": [Decimal("1.5"), None],
        "size": [float("nan"), 1],
        "when": pa.array([datetime(2024, 1, 1, 12, tzinfo=UTC), None], pa.timestamp("ns", "Asia/Tokyo")),
        "label": [0, 1],
    }
    assert read(parquet({**columns, "__index_level_0__": [5, 9]})) == {
        "code": ["1", ""],
        "flag": ["true", None],
        "price": [1.5, None],
        "size": [None, 1],
        "when": [datetime(2024, 1, 1, 12), None],
        "label": [0, 1],
    }
    assert read("a.parquet", columns={"code": "number"}) == {"code": [1, None]}


def test_parquet_comes_in_bounded_chunks_even_from_one_row_group(monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", 10_000)
    with chunks_of([parquet({"text": ["x" * 1000] * 100})], columns=TEXT) as files:
        assert max(chunk.batch.rows for chunk in files) <= 10


def test_bad_parquet_is_refused():
    path = parquet({"nested": [{"a": 1}], "label": ["a"]})
    with pytest.raises(InputError, match=r"column 'nested' has the type.*--ignore"):
        read(path)
    assert read(path, ignore=["nested"]) == {"label": ["a"]}
    with pytest.raises(InputError, match=r"Cannot read cut\.parquet as Parquet"):
        read(write("cut.parquet", Path(path).read_bytes()[:-20]))


def test_json_keys_may_be_missing_or_spelt_differently():
    path = jsonl({"text": "a\ud83d\u2028b", "label": True}, {"Label": "b", "size": "2"})
    assert read(path) == {"text": ["a\ud83d\u2028b", None], "label": ["true", "b"], "size": [None, 2]}


def test_the_exact_key_wins_in_a_later_block_too(monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", 16)
    rows = [{"text": "a"}] * 5 + [{"text": "b", "Text": "other"}, {"Text": "c"}]
    assert read(jsonl(*rows), columns=TEXT) == read(rows, columns=TEXT) == {"text": list("aaaaabc")}


@pytest.mark.parametrize("block", [1, 3, 1 << 20])
def test_lines_are_numbered_whatever_ends_them(block, monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", block)
    path = write("a.gz", gzip.compress(b'{"label":1}\r\n\r\n{"label":2}\r{"label":3}\n{"label":4}'))
    assert places(path, target="label") == [f"a.gz, line {number}" for number in (1, 3, 4, 5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"label": "a"}\n{"label": \n', "line 2 is not valid JSON"),
        ('{"label": "a"}\n[1]', "line 2 is not a JSON object"),
        (b'{"label": "a"}\n{"label": "\xe9"}', "line 2 is not UTF-8.*--encoding"),
        ('{"label": ' + "[" * 64 + "]" * 64 + "}", "nested more than 64 deep"),
        ('{"label": ' + "[" * 100_000, "nested more than 64 deep"),
        ('{"label": "' + "x" * 300_000, "line 1 is longer than the limit"),
    ],
    ids=range(6),
)
def test_bad_json_lines_are_refused(content, message, monkeypatch):
    monkeypatch.setattr(limits, "CELL_BYTES", 200_000)
    with pytest.raises(InputError, match=message):
        read(write("a.jsonl", content))


def test_piped_json_lines_are_given_as_they_arrive(monkeypatch):
    out, into = os.pipe()
    with open(out) as stdin, open(into, "wb", buffering=0) as sender:
        monkeypatch.setattr(sys, "stdin", stdin)
        sender.write(b'{"id": 1, "text": "first"}\n')
        files = chunks_of(["-"], columns={**TEXT, "size": "number"}, keep=["id"], once=True)
        chunks = iter(files)
        assert next(chunks).kept["id"].to_pylist() == [1]
        sender.write(b'{"id": 2, "size": 3}\n')
        assert next(chunks).batch.columns["size"].tolist() == [3]
        sender.close()
        assert list(chunks) == []


def test_fasttext_labels_may_be_anywhere_or_absent():
    path = write("a.train", "__label__a one, two\n\nthree __label__b\nx__label__y\n")
    assert read(path) == {"label": ["a", "b", None], "text": ["one, two", "three", "x__label__y"]}
    assert read(write("a.txt", "__label__a __label__b x\ny\n"), columns=TEXT) == {"text": ["x", "y"]}


def test_plain_text_is_a_row_a_line_unless_its_path_is_kept(monkeypatch):
    content = 'one, two\n\n"three\nfour\n'
    with pytest.warns(Notice, match="each line is a row"):
        assert read(write("a.txt", content), columns=TEXT) == {"text": ["one, two", None, '"three', "four"]}
    assert read("a.txt", columns=TEXT, keep=["path"]) == {"text": [content]}
    assert read(pipe(monkeypatch, "one, two\n"), columns=TEXT, once=True) == {"text": ["one, two"]}
    with pytest.raises(InputError, match="no column 'text'"):
        read(pipe(monkeypatch, "id,body\n1,x\n"), columns=TEXT)


def test_the_sheet_with_the_target_is_read():
    offset = [[], [None, "Title"], *([None, *row] for row in ROWS[:2]), [], [None, *ROWS[2]]]
    path = workbook(notes=[["About this file"]], data=offset)
    assert read(path) == VALUES
    assert places(path, target="label") == [f"a.xlsx, sheet 'data', row {row}" for row in (4, 6)]


def test_rival_sheets_need_a_choice():
    path = workbook(train=ROWS, test=[["size", "label"], ["#DIV/0!", 1], [3, 2.0]])
    with pytest.raises(InputError, match=r"'train', 'test'.*--sheet"):
        read(path)
    assert read(path, sheet="Test") == {"size": [None, 3], "label": ["1", "2"]}
    with pytest.raises(InputError, match="no sheet 'other'"):
        read(path, sheet="other")
    with pytest.raises(InputError, match="as a workbook"):
        read(write("cut.xlsx", Path(path).read_bytes()[:200]))


def test_a_folder_has_a_subfolder_for_each_class():
    path = folder({"ham/1.txt": "\ufeffhi", "spam/old/2": "buy", "spam/.DS_Store": b"\xff", "README": "x"})
    assert read(path) == {"label": [None, "ham", "spam"], "text": ["x", "hi", "buy"]}
    with chunks_of(["data/ham"], columns=TEXT, keep=["path"]) as files:
        assert [chunk.kept["path"].to_pylist() for chunk in files] == [[os.path.join("data/ham", "1.txt")]]
    with pytest.raises(InputError, match="a subfolder for each class"):
        read("data/ham")
    with pytest.raises(InputError, match=r"3.txt is not utf-8.*--encoding"):
        read(folder({"ham/3.txt": b"caf\xe9"}))


def test_small_images_of_one_size_keep_their_pixels():
    pixels = np.arange(6, dtype=np.uint8).reshape(2, 3)
    deep = Image.fromarray(pixels.astype(np.uint16) * 257)
    path = folder({"a/1.png": Image.fromarray(pixels).convert("RGB"), "b/2.PNG": deep, "b/notes.txt": "x"})
    with pytest.warns(Notice, match="not images are left out"):
        assert read(path) == {"label": ["a", "b"], "image": [pixels[..., None].tolist()] * 2}


def test_other_images_are_brought_to_one_shape():
    path = folder({"a/1.png": Image.new("RGB", (100, 70), "red"), "b/2.png": Image.new("RGBA", (5, 5))})
    expected = [[[colour] * 32] * 32 for colour in ([255, 0, 0], [255, 255, 255])]
    np.testing.assert_allclose(read(path)["image"], expected, atol=1e-3)
    found = read("data/b/2.png", columns={"image": "image"}, image_shape=(1, 2, 1))
    np.testing.assert_allclose(found["image"], [[[[255]] * 2]], atol=1e-3)


def test_bad_images_are_refused(monkeypatch):
    with pytest.raises(InputError, match=r"1\.png cannot be read as an image"):
        read(folder({"a/1.png": "not one"}))
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 99)
    with pytest.raises(InputError, match="more than 99 pixels"):
        read(folder({"a/1.png": Image.new("L", (10, 10))}))


def test_a_last_line_without_a_line_end_can_bring_a_key():
    assert read(write("a.jsonl", '{"label": "a"}\n{"label": "b", "size": 1}'))["size"] == [None, 1]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"ARROW1\0\0\xff\xff\xff\xff", "Feather"),
        (b"%PDF-1.7\n%\xe2\xe3", "is a PDF"),
        ('{"text": {"0": "a", "1": "b"}, "label": {"0": "x", "1": "y"}}', "a whole table"),
        ('{"text": ["a", "b"], "label": ["x", "y"]}\n', "a whole table"),
    ],
)
def test_other_formats_are_named(tmp_path, content, problem):
    with pytest.raises(InputError, match=problem):
        read(write(tmp_path / "data", content))


def test_a_folder_of_tables_is_told_the_pattern_that_finds_them(tmp_path):
    (tmp_path / "year=2024").mkdir()
    write(tmp_path / "year=2024" / "part-0.parquet", "")
    with pytest.raises(InputError) as caught:
        read(tmp_path)
    assert str(tmp_path / "*" / "*.parquet") in str(caught.value)


def test_train_and_test_folders_do_not_pass_for_classes_in_silence(tmp_path):
    for part in "train", "test":
        (tmp_path / part / "spam").mkdir(parents=True)
        write(tmp_path / part / "spam" / "1.txt", "cheap")
    with pytest.warns(Notice, match="'test', 'train' are taken as the classes"):
        read(tmp_path)
