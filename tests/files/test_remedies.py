"""Each remedy that a reader's message names is followed, and works."""

import bz2
import glob
import gzip
import os
import re
import shlex
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from reading_tools import read, write

import tallybayes as tb

pytestmark = pytest.mark.filterwarnings("error")

TEXT = {"text": "string"}
ARFF = "@relation r\n@attribute text string\n@attribute label {a}\n"


def refusal(*paths, **options):
    with pytest.raises(tb.InputError) as caught:
        read(*paths, **options)
    return str(caught.value)


# The remedy, a file that gets it, the edit that it asks for, and the first text afterwards.
EDITS = [
    ("Put quotes around", "text,label\nx, y,a\n", ("x, y", '"x, y"'), "x, y"),
    ("Add the missing cells", "text,label,n\nx,a\n", ("x,a", "x,a,"), "x"),
    ("Close it", 'text,label\n"x,a\n', ('"x', '"x"'), "x"),
    ('write "" in place of \\"', 'text,label\n"5\\", ok",a\n', ('\\"', '""'), '5", ok'),
    ('Write "" for each', "text  label\n" + "x  a\n" * 20 + " b\n", (" b", '"" b'), "x"),
    ("Rename all but one", "text,label,label\nx,a,a\n", ("label,label", "label,other"), "x"),
    (
        "Delete those two rows",
        "text\tlabel\nstring\td\nmeta\tclass\nx\ta\n",
        ("string\td\nmeta\tclass\n", ""),
        "x",
    ),
    ("one whole object on each line", '{"text": "x",\n"label": "a"}', (",\n", ","), "x"),
    ("Add it", '[{"text": "x", "label": "a"}', ("}", "}]"), "x"),
    ("in one array", '[{"text": "x"}][{"label": "a"}]', ("][", ","), "x"),
    ("Add one above its rows", ARFF, ("{a}\n", "{a}\n@data\nx,a"), "x"),
    ("Put quotes around any value", ARFF + "@data\nx, y,a", ("x, y", "'x, y'"), "x, y"),
    ("remove any weight", ARFF + "@data\nx,a,{2}", (",{2}", ""), "x"),
]


@pytest.mark.parametrize(("remedy", "content", "edit", "text"), EDITS, ids=[case[0] for case in EDITS])
def test_the_advised_edit_mends_the_file(remedy, content, edit, text):
    assert remedy in refusal(write("data", content))
    assert read(write("data", content.replace(*edit)))["text"][0] == text


@pytest.mark.parametrize("stored", ["utf-8", "cp1252", "utf-16", "mac-roman", "cp932"])
def test_following_the_advised_encodings_leads_to_the_right_one(stored):
    text = "、日本" if stored == "cp932" else "Á ç è"  # Each has a byte that cp1252 lacks, or is in it.
    path = write("a.csv", f"text,label\n{text},a\n".encode(stored))
    wrong = "utf-8" if stored in ("cp1252", "utf-16") else "cp1252"
    advice = refusal(path, encoding=wrong).partition("--encoding")[2]
    assert stored in advice and wrong not in advice
    assert read(path, encoding=stored)["text"] == [text]


@pytest.mark.parametrize("name", ["notes", "notes.log", "notes.txt", "notes.txt.gz"])
def test_keeping_the_path_reads_one_document(name):
    path = write(name, gzip.compress(b"one\ntwo") if name.endswith("gz") else "one\ntwo")
    with pytest.warns(tb.Notice, match="--keep path"):
        assert read(path, columns=TEXT)["text"] == ["one", "two"]
    assert read(path, columns=TEXT, keep=["path"])["text"] == ["one\ntwo"]


def test_the_advised_patterns_find_every_table():
    Path("my data/plan=b").mkdir(parents=True)
    write("my data/1.csv", "text,label\nx,a\n")
    write("my data/plan=b/2.csv.bz2", bz2.compress(b"text,label\ny,b\n"))
    patterns, warning = re.search(r"as in (.*)\. (Columns.*)", refusal("my data")).groups()
    assert "left out" in warning
    words = shlex.split(patterns.replace(os.sep, "/"))
    assert read(*(path for one in words for path in glob.glob(one)))["text"] == ["x", "y"]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_unpacked_archive_is_read(kind):
    Path("texts/a").mkdir(parents=True)
    write("texts/a/1.txt", "x")
    packed = shutil.make_archive("packed", kind, "texts")
    assert "Unpack it" in refusal(packed)
    shutil.unpack_archive(packed, "unpacked", **({} if kind == "zip" else {"filter": "data"}))
    assert read("unpacked") == {"label": ["a"], "text": ["x"]}


def test_pandas_writes_the_advised_json():
    frame = pd.DataFrame({"text": ["x", "y"], "label": ["a", "b"]})
    assert "to_json(orient='records')" in refusal(write("a.json", frame.to_json()))
    assert read(write("a.json", frame.to_json(orient="records"))) == frame.to_dict("list")


def test_scikit_learn_reads_libsvm_for_us():
    from sklearn.datasets import load_svmlight_file

    assert "load_svmlight_file" in refusal(write("a.svm", "1 1:3\n-1 2:3\n"))
    X, y = load_svmlight_file("a.svm")
    assert tb.NaiveBayes(tune=False).fit(X, y).predict(X).tolist() == [1, -1]


def test_a_space_parts_a_fasttext_label_from_its_text():
    with pytest.warns(tb.Notice, match="put a space in place of the separator"):
        read(write("a.txt", "__label__spam,cheap pills\n"))
    assert read(write("a.txt", "__label__spam cheap pills\n")) == {"label": ["spam"], "text": ["cheap pills"]}


def test_a_sparse_sheet_is_read_when_it_is_named():
    book = openpyxl.Workbook()
    for sheet, text in (book.active, "x"), (book.create_sheet("sparse"), "y"):
        sheet.append(["text", "label"])
        sheet.append([text, "a"])
    book["sparse"]["CV100000"] = "stray"
    book.save("a.xlsx")
    assert read("a.xlsx", sheet="sparse")["text"] == ["y", None]
