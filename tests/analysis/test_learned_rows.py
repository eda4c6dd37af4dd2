"""`evaluate` tells by itself whether it is given the learned rows."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import saved, topics

import tallybayes as tb
from tallybayes.cli import main

X, Y = topics(400)


@pytest.fixture(scope="module")
def model():
    return tb.NaiveBayes().fit(X[:300], Y[:300])


def test_learned_rows_are_left_out_unless_the_user_says_otherwise(model):
    told = tb.evaluate(model, X[:300], Y[:300], learned=True)
    assert tb.evaluate(model, X[:300], Y[:300]) == told and told.learned
    assert tb.evaluate(model, X[:300], Y[:300], learned=False).accuracy > told.accuracy + 0.1
    assert not tb.evaluate(model, X[250:], Y[250:]).learned


@pytest.mark.parametrize(("rows", "learned"), [(slice(300), True), (slice(280, 400), False)])
def test_a_stream_that_can_be_read_only_once_is_told_too(model, rows, learned):
    stream = pa.table({"text": X[rows], "label": Y[rows]}).to_reader(max_chunksize=50)
    e = tb.evaluate(model, stream)
    assert (e.rows, e.learned) == (len(X[rows]), learned)


def test_the_command_needs_no_flag(model, tmp_path, capsys):
    model.save(path := tmp_path / "m.tally")
    pq.write_table(pa.table({"text": X[:300], "label": Y[:300]}), data := tmp_path / "rows.parquet")
    for flags, learned in ([], True), (["--new"], False):
        assert main(["evaluate", str(path), str(data), *flags]) == 0
        assert ("as if it had not been learned" in capsys.readouterr().out) == learned


def test_setting_remember_to_none_drops_the_rows_at_once():
    model = tb.NaiveBayes(remember=100).fit(X, Y)
    with_rows = len(saved(model))
    model.remember = None
    assert model.summary().details.remember is None and len(saved(model)) < with_rows


@pytest.mark.parametrize("label", ["a new label", "zero rows"])
def test_a_training_file_may_have_gained_a_label_that_the_model_lacks(model, label):
    more_X, more_y = [*X[:300], "brand new", "quite new"], [*Y[:300], label, label]
    e = tb.evaluate(model, more_X, more_y)
    assert e.learned and e.unseen == {label: 2}
    assert e.accuracy == pytest.approx(tb.evaluate(model, X[:300], Y[:300]).accuracy, abs=0.02)
    assert model.predict_left_out(more_X, more_y).shape == (302, len(model.classes_))
    assert all(doubt.label == more_y[doubt.row] for doubt in tb.audit(model, more_X, more_y))
    tagger = tb.Tagger().fit(X[:300], [[tag] for tag in Y[:300]])
    assert tb.evaluate(tagger, more_X, [[tag] for tag in more_y]).unseen == {label: 2}
