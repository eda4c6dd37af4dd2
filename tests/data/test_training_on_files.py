import numpy as np
import pandas as pd
import pytest
from support import assert_same_counts, people, topics

import tallybayes as tb
from tallybayes.model import engine_of


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("tune", [False, True])
def test_files_give_the_model_that_memory_gives(tmp_path, tune):
    X, y = people(900)
    X["note"] = topics(900)[0]
    frame, expected = pd.DataFrame(X | {"label": y}).sort_values("label"), tb.NaiveBayes(tune=tune).fit(X, y)
    frame.to_parquet(tmp_path / "all.parquet", index=False, row_group_size=100)
    frame[:300].to_csv(tmp_path / "a.csv", index=False)
    frame[300:][frame.columns[::-1]].to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")
    for paths in tmp_path / "all.parquet", [tmp_path / "a.csv", tmp_path / "b.csv"]:
        model = tb.train(paths, target="label", tune=tune)
        assert_same_counts(model, expected)
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("1 1.0 10 2", [1, 2, 10]),
        ("0.50 0.25 1.00 0.50", [0.25, 0.5, 1.0]),
        ("1.10 other 1.10 other", ["1.10", "other"]),
        ("True False True False", [False, True]),
        ("007 7 NA 7.0", ["007", "7", "NA"]),
        ("caf\u00e9 cafe\u0301 True x", ["True", "café", "x"]),
    ],
)
def test_labels_in_text_files_get_their_natural_type(tmp_path, labels, classes):
    rows = "".join(f"word {at},{label}\n" for at, label in enumerate(labels.split()))
    found = tb.train(write(tmp_path / "data.csv", "text,label\n" + rows)).classes_.tolist()
    assert repr(found) == repr(classes)


def test_section_numbers_that_differ_by_a_final_zero_are_two_classes(tmp_path):
    path = write(tmp_path / "data.csv", "text,label\n" + "first,1.1\nsecond,1.2\ntenth,1.10\n" * 3)
    with pytest.warns(tb.Notice, match=r"final zeros.*kept apart: '1\.1', '1\.10'"):
        model = tb.train(path)
    assert model.predict(["first", "tenth"]).tolist() == ["1.1", "1.10"]
    assert tb.evaluate(model, path, learned=False).accuracy == 1
    assert tb.train(path, skip_labels=["1.10"]).classes_.tolist() == [1.1, 1.2]
    assert tb.train(path, skip_labels=[1.1]).classes_.tolist() == [1.2]  # A number is any of its spellings.
    later = tb.NaiveBayes().fit(["first", "second"], ["1.1", "1.2"]).partial_fit(["tenth"], ["1.10"])
    assert later.classes_.tolist() == ["1.1", "1.10", "1.2"]


def test_skipping_the_label_0_keeps_the_label_false(tmp_path):
    path = write(tmp_path / "data.csv", "text,label\n" + "unrated,0\nlie,false\nunsure,maybe\n" * 3)
    assert tb.train(path, skip_labels=["0"]).classes_.tolist() == ["false", "maybe"]


def test_unlabelled_rows_and_labels_alike_but_for_case_are_reported(tmp_path):
    path = write(tmp_path / "data.csv", "text,label\na,spam\nb,\nc,Spam\nd, \ne,ham\n")
    with pytest.warns(tb.Notice) as caught:
        model = tb.train(path, tune=False)
    skipped, alike = (str(notice.message) for notice in caught)
    assert "Skipped 2 rows" in skipped and "data.csv, row 3" in skipped and "'Spam', 'spam'" in alike
    assert engine_of(model).trained().tally.class_weights.sum() == 3


def test_like_gives_a_model_that_merges(tmp_path):
    for name, seed in ("a", 0), ("b", 1):
        X, y = people(500, seed)
        pd.DataFrame(X | {"Answer": y}).to_csv(tmp_path / f"{name}.csv", index=False)
    first = tb.train(tmp_path / "a.csv", "answer")
    second = tb.train(tmp_path / "b.csv", like=first)
    assert_same_counts(first + second, first.blank().partial_fit(*people(500)).partial_fit(*people(500, 1)))


def test_kinds_decide_how_cells_are_read(tmp_path):
    path = write(tmp_path / "data.csv", "zip,label\n" + "10001,a\n20002,b\n" * 9 + "abroad,b\n")
    with pytest.raises(tb.InputError, match=r"row 20.*'abroad'"):
        tb.train(path)
    for features in tb.Categorical(), {"ZIP": tb.Categorical()}:
        assert list(tb.train(path, features=features, tune=False).predict({"zip": [10001, "abroad"]})) == [
            "a",
            "b",
        ]
    with pytest.raises(tb.InputError, match="no column is text"):
        tb.train(path, features=tb.Categorical(), event="bernoulli")


def train_on_labels(tmp_path, labels):
    pd.DataFrame({"text": "word", "label": labels}).to_csv(tmp_path / "data.csv", index=False)
    return tb.train(tmp_path / "data.csv", tune=False)


@pytest.mark.parametrize("twin", ["\uff47\uff4f\uff4f\uff44", "good.", "Good !", "good\u3002", "good\u200b"])
def test_labels_that_look_alike_are_reported_and_kept_apart(tmp_path, twin):
    with pytest.warns(tb.Notice, match="width, spacing or final punctuation") as caught:
        assert len(train_on_labels(tmp_path, ["good", twin, "bad"]).classes_) == 3
    assert repr(twin) in str(caught[0].message) and "'bad'" not in str(caught[0].message)


@pytest.mark.parametrize("several", ["x,y", "y; x", "x|y", "['x', 'z']"])
def test_several_labels_in_a_cell_are_reported(tmp_path, several):
    with pytest.warns(tb.Notice, match="several labels"):
        train_on_labels(tmp_path, ["x", "y", several])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "labels", ["C/C++/C#", "A/A+/A-/A*", "./,/:/?", "m2/m²", "PRP/PRP$", "NET/.NET", "Paris/Paris, TX/[0, 5]"]
)
def test_labels_that_really_differ_get_no_notice(tmp_path, labels):
    assert train_on_labels(tmp_path, labels.split("/")).classes_.tolist() == sorted(labels.split("/"))
