"""`evaluate` tells by itself whether it is given the learned rows."""

import numpy as np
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


@pytest.mark.parametrize("groups", [None, [row // 2 for row in range(400)]], ids=["singly", "in folds"])
@pytest.mark.parametrize(("weight", "factor"), [(1, 0.5), (1, 0.005), (0.001, 1)])
def test_the_scale_of_the_weights_changes_no_left_out_answer(weight, factor, groups):
    texts = [f"{text} only{row}" for row, text in enumerate(X)]
    expected = tb.NaiveBayes().fit(texts, Y, groups=groups).predict_left_out(texts, Y, groups=groups)
    scaled = tb.NaiveBayes().fit(texts, Y, weight, groups=groups).decay(factor)
    assert scaled.predict_left_out(texts, Y, groups=groups) == pytest.approx(expected, abs=1e-4)


def test_light_rows_keep_their_words_when_others_are_left_out():
    light = tb.NaiveBayes(tb.Text(alpha=1e-5), tune=False).fit(X, Y, 1e-5)
    whole = tb.NaiveBayes(tb.Text(alpha=1), tune=False).fit(X, Y)
    loss = tb.evaluate(light, X, Y, sample_weight=1e-5, learned=True).log_loss
    assert loss == pytest.approx(tb.evaluate(whole, X, Y, learned=True).log_loss, abs=1e-4)


def test_a_sum_of_tables_that_were_fitted_apart_leaves_decayed_rows_out():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(6000, 4))
    labels = (table[:, 0] * table[:, 1] > 0) ^ (rng.random(6000) < 0.15)
    older, newer = (tb.NaiveBayes().fit(table[at : at + 1500], labels[at : at + 1500]) for at in (0, 1500))
    model = older.decay(0.9) + newer
    on_new_rows = tb.evaluate(model, table[3000:], labels[3000:]).accuracy
    assert tb.evaluate(model, table[:3000], labels[:3000]).accuracy == pytest.approx(on_new_rows, abs=0.02)
    model.retune(table[:3000], labels[:3000])
    assert model.summary().estimate["accuracy"] == pytest.approx(on_new_rows, abs=0.03)


def test_labels_that_spell_one_number_are_corrected_apart():
    rows = {"size": list(range(60)), "shop": list("abc") * 20}
    model = tb.NaiveBayes().fit(rows, ["1.1", "1.10", "2"] * 20)
    model.correct({"size": [1], "shop": ["b"]}, ["2"])
    assert model.summary().class_rows == [20, 19, 21]
    with pytest.raises(ValueError, match=r"does not hold it under the label '1\.10'"):
        model.forget({"size": [0], "shop": ["a"]}, ["1.10"])


def test_rows_are_known_under_the_numbers_that_their_files_labels_became(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "size,label\n" + "".join(f"{n},{n % 2}.50\n" for n in range(40))
    )
    model = tb.train(path).forget({"size": [3]}, [1.5])
    assert model.summary().class_rows == [20, 19]
