"""The record of answers, and the options that shape it."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from rare_rows import churn
from support import T, textbook, topics

import tallybayes as tb
from tallybayes.analysis import answers
from tallybayes.analysis.answers import Rule
from tallybayes.analysis.decide import confidence_for
from tallybayes.model import engine_of


def answered(model, X, **options):
    with engine_of(model).answering() as predictor:
        rule = pickle.loads(pickle.dumps(Rule(predictor, **options)))
        return rule.answer(predictor, predictor.tally.schema.read(X))


@pytest.fixture(scope="module")
def rare():
    return tb.NaiveBayes().fit(*churn(10_000)), *churn(30_000, seed=1)


def test_a_record_has_every_column_in_plain_values():
    first, second = answered(
        textbook().fit(*T), ["cheap", ""], top=1, proba=True, min_confidence=0.5
    ).records()
    assert json.loads(json.dumps(first)) == pytest.approx(
        {"prediction": "spam", "confidence": 14 / 17, "top_1": "spam", "top_1_probability": 14 / 17}
        | {"p_ham": 3 / 17, "p_spam": 14 / 17}
    )
    assert (second["prediction"], second["top_1"]) == (None, "spam")


def test_only_a_decision_withholds_answers():
    assert answered(textbook().fit(*T), [""], top=2, proba=True).labels.tolist() == ["spam"]
    assert textbook().fit(*T).decide([""]).tolist() == [None]


@pytest.mark.parametrize("k", [1, 3, 20, 99])
def test_the_short_list_is_the_start_of_the_sorted_probabilities(k):
    model, X = textbook().fit(*topics(300, 25)), [*topics(40, 25, seed=1)[0], ""]
    labels, probabilities = model.predict_top(X, k)
    order = np.argsort(-model.predict_joint_log_proba(X), axis=1, kind="stable")[:, :k]
    assert labels.tolist() == model.classes_[order].tolist()
    assert labels[:, 0].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(probabilities, np.take_along_axis(model.predict_proba(X), order, 1))


def test_pieces_change_nothing(monkeypatch):
    model, X = textbook().fit(*topics(200)), topics(50, seed=1)[0]
    options = {"top": 2, "proba": True, "min_confidence": 0.7}
    whole = answered(model, X, **options).records()
    monkeypatch.setattr("tallybayes.engine.predictor._MOST_SCORES", 10)
    monkeypatch.setattr(answers, "MOST_HELD", 100)
    with engine_of(model).answering() as predictor:
        rule, read = Rule(predictor, **options), predictor.tally.schema.read
        pieces = [piece.records() for _, piece in rule.pieces(predictor, read(X), 2)]
        assert [list(piece.columns()) for _, piece in rule.pieces(predictor, read([]))] == [rule.names]
    assert len(pieces) == 5 and [record for piece in pieces for record in piece] == whole


def test_memory_follows_the_answers():
    words = [f"w{n}" for n in range(10_000)]
    model = textbook(n_jobs=1).fit(words, range(10_000))
    tracemalloc.start()
    found = (
        model.predict(words[:2000]),
        model.decide(words[:2000]),
        model.predict_top(words[:2000], 2)[0][:, 0],
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert all(labels.tolist() == list(range(2000)) for labels in found)
    assert peak < 2000 * 10_000 * 8 / 4


@pytest.mark.parametrize(
    "options, message",
    [
        ({"top": 0}, "top"),
        ({"top": True}, "top"),
        ({"proba": "no"}, "proba"),
        ({"flag": "left"}, "either recall or precision"),
        ({"recall": 0.5}, "needs a class"),
        ({"flag": "left", "recall": 0.5, "precision": 0.5}, "either recall or precision"),
        ({"flag": "left", "recall": 80}, "from 0 to 1"),
        ({"flag": "gone", "recall": 0.5}, "no class 'gone'"),
        ({"flag": ["left"], "recall": 0.5}, "no class"),
        ({"flag": "left", "recall": 0.5, "accuracy": 0.9}, "cannot go with"),
    ],
)
def test_bad_options_are_refused(rare, options, message):
    with pytest.raises(tb.InputError, match=message):
        answered(rare[0], rare[1], **options)


@pytest.mark.parametrize("recall", [0.5, 0.8])
def test_flagging_finds_the_recall_asked_for(rare, recall):
    model, X, y = rare
    found = model.decide(X, flag="left", recall=recall)
    assert (found[y == "left"] == "left").mean() == pytest.approx(recall, abs=0.06)
    passes = model.predict_proba(X)[:, 0] >= model.threshold(flag="left", recall=recall)
    assert found.tolist() == np.where(passes, "left", "stayed").tolist()


def test_flagging_keeps_the_precision_asked_for(rare):
    model, X, y = rare
    assert (y[model.decide(X, flag="left", precision=0.3) == "left"] == "left").mean() == pytest.approx(
        0.3, abs=0.06
    )
    with pytest.warns(tb.Notice, match="no row is flagged"):
        assert set(model.decide(X, flag="left", precision=1)) == {"stayed"}


def test_priors_do_not_change_which_rows_give_a_recall(rare):
    model, X, _ = rare
    even = (model + model.blank()).set_params(priors="uniform")
    ours, theirs = (each.decide(X, flag="left", recall=0.7) for each in (model, even))
    assert (ours == theirs).mean() > 0.9999


def test_rows_that_are_not_flagged_get_the_best_other_class():
    model, (X, _) = tb.NaiveBayes().fit(*topics(600, 3)), topics(200, 3, seed=1)
    found, probabilities = model.decide(X, flag="topic0", recall=0.2), model.predict_proba(X)
    rest = found != "topic0"
    assert (model.predict(X)[rest] == "topic0").any()
    assert found[rest].tolist() == model.classes_[1 + probabilities[rest, 1:].argmax(axis=1)].tolist()


def test_the_textbook_cannot_flag():
    with pytest.raises(tb.InputError, match="tuning on"):
        textbook().fit(*T).decide(T[0], flag="ham", recall=0.5)


def test_a_target_accuracy_never_answers_a_near_guess():
    X, y = topics(1500, 20, signal=0.9, length=20)
    model = tb.NaiveBayes().fit(X, y)
    gibberish = ["xq" + "".join(X[0].split()[0][:3]) + "zzv"]
    assert model.summary().estimate["accuracy"] > 0.96 and model.predict_proba(gibberish).max() < 0.5
    assert model.decide(gibberish, min_confidence=0).tolist() != [None]
    assert model.decide(gibberish, accuracy=0.95).tolist() == [None]
    assert 0.5 <= model.threshold(accuracy=0.95) <= 0.95


@pytest.mark.parametrize(
    "accuracy, classes, expected",
    [(0.99, 5, 0.9), (0.9, 5, 0.5), (0.9, 2, 0.6), (0.4, 5, 0.4), (1, 5, np.inf)],
)
def test_thresholds_follow_the_curve_down_to_a_near_guess(accuracy, classes, expected):
    assert confidence_for(((0.9, 0.8, 0.995), (0.1, 1, 0.96)), accuracy, classes) == expected


def test_a_cost_that_is_spelt_twice_counts_once():
    model = textbook().fit(["a", "b"], [0, 1])  # "b" is 1 at two to one.
    assert model.decide(["b"], costs={(0, 1): 1.6, ("0", "1"): 1.6}).tolist() == [1]
    with pytest.raises(tb.InputError, match="two costs"):
        model.decide(["b"], costs={(0, 1): 1.6, ("0", "1"): 3})
