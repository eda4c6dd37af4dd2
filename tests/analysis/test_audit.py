"""Finding wrong training labels."""

import numpy as np
import pytest
from support import textbook, topics

import tallybayes as tb
from tallybayes.analysis.audit import audit
from tallybayes.model import engine_of


def test_swapped_labels_come_first():
    X, true = topics(1000, 5, signal=0.8)
    y, swapped = true.copy(), np.arange(0, 1000, 25)
    y[swapped] = [f"topic{(int(label[-1]) + 1) % 5}" for label in true[swapped]]
    first = tb.audit(tb.NaiveBayes().fit(X, y), X, y)[:40]
    found = [doubt for doubt in first if doubt.row in swapped]
    assert len(found) >= 34 and all(doubt.label == y[doubt.row] for doubt in first)
    assert np.mean([doubt.suggestion == true[doubt.row] for doubt in found]) > 0.9
    assert "Suggestion" in repr(first) and "40 labels in doubt" in first._repr_html_()


def test_a_doubt_is_what_a_model_without_the_row_says():
    X, y = ["cheap pills", "cheap offer", "cheap now", "team now", "team lunch", "cheap"], list("ssshhh")
    (doubt,) = [doubt for doubt in tb.audit(textbook().fit(X, y), X, y) if doubt.row == 5]
    ham, spam = textbook().fit(X[:5], y[:5]).predict_proba(["cheap"])[0]
    expected = {"row": 5, "label": "h", "suggestion": "s", "confidence": spam, "label_probability": ham}
    assert doubt.to_dict() == pytest.approx(expected)


def test_rows_are_counted_across_batches():
    X, y = topics(200)
    engine = engine_of(model := textbook().fit(X, y))
    rows = engine.trained().labelled(X, y)
    with engine.answering() as predictor:
        in_batches = audit(predictor, [rows[at : at + 30] for at in range(0, 200, 30)], 1)
    assert len(in_batches) > 5 and {d.row for d in in_batches} == {d.row for d in tb.audit(model, X, y)}


def test_the_only_row_of_a_class_is_not_in_doubt():
    X, y = ["a b", "a c", "a b c", "a"], ["x", "x", "x", "alone"]
    assert tb.audit(textbook().fit(X, y), X, y) == []


@pytest.mark.parametrize("weight, decay", [(1, 0.005), (0.001, 1), (1000, 1)])
def test_doubts_are_found_whatever_the_scale_of_the_weights(weight, decay):
    X, y = topics(300, 3, signal=0.8)
    X, y = [*X, X[0] + " again"], [*y, "alone"]
    plain = tb.audit(tb.NaiveBayes().fit(X, y), X, y)
    clearest = {doubt.row for doubt in plain[:10]}
    model = tb.NaiveBayes().fit(X, y, weights := np.full(301, weight)).decay(decay)
    for given in None, weights:
        found = {doubt.row for doubt in tb.audit(model, X, y, sample_weight=given)}
        assert len(clearest) == 10 and clearest <= found and 300 not in found


def test_a_row_that_is_audited_alone_can_be_in_doubt():
    X, y = ["cheap pills", "cheap offer", "cheap now", "team now", "team lunch", "cheap"], list("ssshhh")
    assert [doubt.suggestion for doubt in tb.audit(textbook().fit(X, y), X[5:], y[5:])] == ["s"]


def test_rows_without_a_label_keep_their_numbers():
    table = {
        "text": [
            "cheap pills",
            "cheap offer",
            "none",
            "cheap now",
            "team now",
            "team lunch",
            "none",
            "cheap",
        ],
        "label": ["s", "s", None, "s", "h", "h", None, "h"],
    }
    assert tb.audit(tb.train(table, tune=False), table)[0].row == 7
