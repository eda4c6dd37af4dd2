"""Forgetting a few rows changes the counts in place, and leaves what a model that never saw them has."""

import copy

import numpy as np
import pytest
from support import saved, textbook, topics

import tallybayes as tb
from tallybayes.errors import NotLearned
from tallybayes.model import engine_of

SECRET = "xylophonist zebediah isn't quizzical"


def tally(model):
    return engine_of(model).trained().tally


@pytest.mark.parametrize("classes", [2, 3, 30])
@pytest.mark.parametrize("tune", [True, False])
def test_a_forgotten_row_leaves_no_trace(classes, tune):
    X, y = topics(300, classes)
    model = tb.NaiveBayes(tune=tune).fit(X, y)
    asked = [SECRET, "zebediah", X[0] + " quizzical", X[1]]
    before, answers, counts = saved(model), model.predict_proba(asked), tally(model)
    ignored = model.explain([SECRET])[0].ignored
    assert ignored or tune  # A tuned model knows parts of these words.
    for _ in range(2):  # The second time, its words have ids already.
        model.partial_fit([X[0] + SECRET], y[:1])
        assert not np.allclose(model.predict_proba(asked), answers)
        model.forget([X[0] + SECRET], y[:1])
        assert tally(model) is counts and saved(model) == before
        np.testing.assert_allclose(model.predict_proba(asked), answers, atol=1e-12)
        assert model.explain([SECRET])[0].ignored == ignored


@pytest.mark.parametrize("row", ["cheap zebediah", "meeting", "pills cheap", "cheap cheap cheap", None])
def test_a_refusal_changes_nothing(row):
    model = textbook(tb.Text(ngrams=2)).fit(["cheap pills", "cheap offer", "team meeting"], list("ssh"))
    before = saved(model)
    with pytest.raises(NotLearned):
        model.forget([row], ["s"])
    assert saved(model) == before


@pytest.mark.parametrize("kind", [tb.Text(binary=True), tb.Counts(event="bernoulli")], ids=repr)
def test_no_feature_is_left_in_more_rows_than_its_class_has(kind):
    def rows(*flags):
        texts = [" ".join(word for word, on in zip("abc", row, strict=True) if on) for row in flags]
        return texts if isinstance(kind, tb.Text) else np.array(flags)

    # "a" is in half of the class's rows, until the others have been forgotten one at a time.
    model = textbook(kind).fit(rows(*[(1, 1, 0)] * 20, *[(0, 1, 0)] * 20, (0, 0, 1)), [0] * 40 + [1])
    for _ in range(20):
        model.forget(rows((0, 1, 0)), [0])
    with pytest.raises(NotLearned):
        model.forget(rows((0, 1, 0)), [0])
    model.forget(rows((1, 1, 0)), [0])


def test_forgotten_words_do_not_pile_up_in_memory():
    model = textbook().fit(["a", "b"], [0, 1])
    for turn in range(60):
        text = " ".join(f"w{turn}x{at}" for at in range(1000))
        model.partial_fit([text], [0]).forget([text], [0])
    assert tally(model).features[0].tables[0].n_ids < 25_000


def test_a_class_that_empties_is_gone():
    model = textbook().fit(["a", "b"], [0, 1])
    assert saved(copy.deepcopy(model).partial_fit(["c"], [2]).forget(["c"], [2])) == saved(model)
