"""Text on untidy data: boilerplate, no tuning yet, and short lines that often repeat."""

import numpy as np
import pytest
from support import topics

import tallybayes as tb
from tallybayes.kernels._core import tokenise
from tallybayes.model import engine_of

SIGNATURE = " " + " ".join(f"footer{chr(97 + at % 26) * (1 + at // 26)}" for at in range(40))


def test_a_signature_does_not_drown_the_message():
    (X, y), (asked, truth) = topics(2000, 30, signal=0.5), topics(600, 30, seed=1, signal=0.5)
    signed = [text + SIGNATURE * (at % 10 < 3) for at, text in enumerate(X)]
    clean = tb.NaiveBayes().fit(X, y).score(asked, truth)
    model, asked = tb.NaiveBayes().fit(signed, y), [text + SIGNATURE for text in asked]
    assert model.score(asked, truth) > clean - 0.03
    terms = model.explain(asked[:1])[0].contributions
    assert sum(abs(term.weight) for term in terms if term.feature.count("footer") == 2) < 0.05


def test_weights_that_were_never_tuned_follow_the_classes_that_come():
    X, y = topics(150, 25)
    together, one_by_one = tb.NaiveBayes().partial_fit(X, y), tb.NaiveBayes()
    for text, label in zip(X, y, strict=True):
        one_by_one.partial_fit([text], [label])
    np.testing.assert_allclose(one_by_one.predict_proba(X), together.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 8, 60])
def test_confidence_before_tuning_is_near_the_accuracy(classes):
    (X, y), (asked, truth) = topics(100 * classes, classes), topics(1000, classes, seed=1)
    model = tb.NaiveBayes().partial_fit(X[:1], y[:1]).partial_fit(X[1:], y[1:])
    assert abs(model.predict_proba(asked).max(axis=1).mean() - model.score(asked, truth)) < 0.08


def kind_of(model, column):
    return engine_of(model).trained().tally.schema.kinds()[column]


def test_short_lines_of_which_many_are_one_offs_are_text():
    trades = ["bakery", "garage", "pharmacy"]

    def payments(seed):
        random = np.random.default_rng(seed)
        shops = np.where(
            random.random(1000) < 0.6, random.integers(9, size=1000), random.integers(9, 10**6, 1000)
        )
        lines = [f"shop{shop // 3} {trades[shop % 3]} ltd" for shop in shops]
        return {"payee": lines, "amount": random.random(1000)}, shops % 3

    model = tb.NaiveBayes().fit(*payments(0))
    assert isinstance(kind_of(model, "payee"), tb.Text) and model.score(*payments(1)) == 1


def test_names_of_several_words_that_all_repeat_are_categories():
    cities = [f"new town {at % 40}" for at in range(400)]
    model = tb.NaiveBayes().fit({"city": cities, "n": np.arange(400.0) % 37}, np.arange(400) % 2)
    assert isinstance(kind_of(model, "city"), tb.Categorical)


def test_only_true_apostrophes_negate_and_a_point_splits_a_number():
    def negated(text):
        return [word for word, marked, *_ in tokenise(text, True) if marked]

    assert negated("don't go") == negated("don\u2019t go") == ["go"] and not negated("don\u02bct go")
    assert [word for word, *_ in tokenise("3.14")] == ["3", ".", "14"]
