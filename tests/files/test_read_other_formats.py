"""JSON arrays, Feather and ARFF; formats that are refused by name; and files that are costly to read."""

import gzip
import io
import json
import os
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from reading_tools import pipe, places, read, write

from tallybayes import limits
from tallybayes.errors import InputError, Notice
from tallybayes.files import reader as readers

pytestmark = pytest.mark.filterwarnings("error")

VALUES = {"text": ["it's, 100%", "café", None], "size": [1.5, None, 0], "label": ["a", "b b", "a"]}
OBJECTS = [dict(zip(VALUES, row, strict=True)) for row in zip(*VALUES.values(), strict=True)]
ARFF = """% A comment
@RELATION 'two words'

@attribute text string
@ATTRIBUTE 'size'\tREAL
@attribute label {a, 'b b'}
@data
'it\\'s, 100%', 1.5, a % a remark
% Another
café,?,"b b"
{0 ?}
"""


def written(writer):
    writer(pa.table(VALUES), file := io.BytesIO())
    return file.getvalue()


def as_stream(table, file):
    with pa.ipc.new_stream(file, table.schema) as stream:
        stream.write(table)


FORMS = {
    "array": json.dumps(OBJECTS, ensure_ascii=False).encode(),
    "indented array": b"\xef\xbb\xbf\n" + json.dumps(OBJECTS, indent=2).encode() + b"\n",
    "feather": written(pyarrow.feather.write_feather),
    "arrow stream": written(as_stream),
    "gzipped parquet": gzip.compress(written(pq.write_table)),
    "arff": ARFF.encode(),
    "arff from windows": ARFF.replace("\n", "\r\n").encode(),
}


@pytest.mark.parametrize("block", [7, readers.BLOCK_BYTES])
@pytest.mark.parametrize("form", FORMS)
def test_each_format_gives_the_same_rows(form, block, monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", block)
    assert read(write("data", FORMS[form])) == VALUES
    columns = {"text": "string", "size": "number"}
    assert read(pipe(monkeypatch, FORMS[form]), target="label", columns=columns, once=True) == VALUES


def test_rows_are_placed_as_each_format_counts():
    assert places(write("a", FORMS["array"]), target="label")[1] == "a, item 2"
    assert places(write("a", ARFF), target="label")[1] == "a, line 10"


def test_digits_that_arff_declares_as_values_are_categories():
    path = write("a.arff", "@relation r\n@attribute grade{1,2}\n@attribute label{0,1}\n@data\n1,0\n2,1,\n")
    assert read(path) == {"grade": ["1", "2"], "label": ["0", "1"]}


def archive(kind):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w") as packed:
            packed.writestr("a.csv", "x,label\n1,a\n")
    else:
        with tarfile.open(fileobj=file, mode=kind) as packed:
            packed.addfile(tarfile.TarInfo("a.csv"))
    return file.getvalue()


REFUSED = {
    "item 2 is not a JSON object": '[{"label": "a"}, 1]',
    "item 2 is not valid JSON": '[{"label": "a"}, {"label": }]',
    "a comma or ] must follow item 1": '[{"label": "a"}',
    "goes on after its JSON array": '[{"label": "a"}][]',
    "item 1 is nested more than 64": '[{"label": ' + "[" * 99 + "]" * 99 + "}]",
    "line 8 does not have one value for each": ARFF.replace("1.5, a", "1.5"),
    "line 11 does not have one value for each": ARFF.replace("{0 ?}", "{0 ?}, {5}"),
    "line 4: .* does not declare": ARFF.replace("string", "relational"),
    "as Feather": FORMS["feather"][:-30],
    "is a zip archive.*Unpack": archive("zip"),
    "is a tar archive": archive("w"),
    "is a tar archive.*Unpack": archive("w:xz"),
    "LIBSVM format.*load_svmlight_file": "+1 1:0.5 7:1\n-1 2:1e-3\n0\n",
    "Orange's format": "x\ty\tlabel\ncontinuous\tlow high\tdiscrete\n\t\tclass\n1\tlow\ta\n",
    "Orange's format, whose": "x,y,label\nc,c,d\n,,c\n1,2,a\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_named(message):
    with pytest.raises(InputError, match=message):
        read(write("data", REFUSED[message]))


def test_a_damaged_length_in_an_arrow_stream_reserves_no_memory():
    path = write("data", b"\xff\xff\xff\xff" + (1 << 30).to_bytes(4, "little") + bytes(100))
    tracemalloc.start()
    with pytest.raises(InputError, match="as Feather"):
        read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_a_long_item_of_an_array_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "CELL_BYTES", 100)
    monkeypatch.setattr(readers, "BLOCK_BYTES", 16)
    with pytest.raises(InputError, match="item 1 is longer than the limit"):
        read(write("a.json", json.dumps([{"label": "x" * 1000}])))


def test_a_fasttext_label_that_swallows_a_word_is_noticed():
    with pytest.warns(Notice, match="line 2: .* 'spam,cheap' is one class"):
        read(write("a.txt", "__label__1,000 x\n__label__spam,cheap pills\n"))


@pytest.mark.parametrize(
    "start", [b"", b"x,label\n1,a\n", b'{"label": 1}\n', b"__label__a x\n", ARFF.encode()]
)
def test_a_flood_of_blank_lines_is_refused(start):
    flood = gzip.compress(start) + gzip.compress(b"\n" * (4 << 20)) * 64
    with pytest.raises(InputError, match="more than 4,000,000 blank lines"):
        read(write("a.gz", flood))


def book(**far_cells):
    made = openpyxl.Workbook()
    for row in ["x", "label"], [1, "a"]:
        made.active.append(row)
    for title, corner in far_cells.items():
        sheet = made[title] if title in made else made.create_sheet(title)
        sheet["A1"], sheet[corner] = "x", "stray"
    made.save("a.xlsx")
    return "a.xlsx"


linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems may ignore limits on memory")


@linux
def test_a_vast_empty_sheet_is_not_loaded():
    with pytest.warns(Notice, match="not looked at: 'notes', 'more'"):
        assert read(book(notes="CQ1048576", more="XFD1048576")) == {"x": [1], "label": ["a"]}
    with pytest.raises(InputError, match=r"sheet 'Sheet' needs more than 4 GB.*stray cell"):
        read(book(Sheet="XFD1048576"))


def test_a_giant_cell_in_a_workbook_is_refused(monkeypatch):
    made = openpyxl.Workbook()
    made.active["A1"] = "x" * 30_000
    made.save("a.xlsx")
    monkeypatch.setattr(limits, "CELL_BYTES", 10_000)
    with pytest.raises(InputError, match=r"A cell of a.xlsx is longer than the limit"):
        read("a.xlsx")


def test_a_blank_in_a_sheets_only_column_is_a_row():
    made = openpyxl.Workbook()
    made.active["A1"], made.active["A2"], made.active["A4"] = "text", "one", "two"
    made.save("a.xlsx")
    assert read("a.xlsx", columns={"text": "string"}) == {"text": ["one", None, "two"]}


def test_a_spooled_pipe_leaves_nothing_behind_even_when_killed(tmp_path):
    (scratch := Path("scratch")).mkdir()
    code = (
        "import time; from tallybayes.data.stream import Request, Stream\n"
        "files = Stream('-', Request(target='label', others=True)); print(flush=True); time.sleep(600)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path / scratch)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) as process:
        process.stdin.write(b"x,label\n1,a\n")
        process.stdin.close()
        assert process.stdout.readline()
        process.kill()
    assert not list(scratch.iterdir())
