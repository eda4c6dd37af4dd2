"""Text on untidy data: boilerplate, no tuning yet, and short lines that often repeat."""

import numpy as np
import pytest
import twin
from support import assert_same_counts, topics

import tallybayes as tb
from tallybayes.data.batch import Batch
from tallybayes.data.columns import strings
from tallybayes.kernels._core import token_hashes, tokenise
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


@pytest.mark.parametrize("skew", [0, 1])
def test_a_long_list_of_short_names_is_text_so_that_new_ones_are_understood(skew):
    def payees(shops):
        names = [f"shop{shop} {('bakery', 'garage', 'pharmacy')[shop % 3]}" for shop in shops]
        return {"payee": names, "amount": np.random.default_rng(0).random(len(shops))}

    shares = np.arange(1.0, 221) ** -skew
    shops, new = np.random.default_rng(0).choice(220, 1300, p=shares / shares.sum()), np.arange(300, 330)
    assert tb.NaiveBayes().fit(payees(shops), shops % 3).score(payees(new), new % 3) == 1
    plain = tb.NaiveBayes(tune=False).fit(payees(shops), shops % 3)
    assert isinstance(kind_of(plain, "payee"), tb.Categorical)


def test_names_of_several_words_that_all_repeat_are_categories():
    cities = [f"new town {at % 40}" for at in range(400)]
    model = tb.NaiveBayes().fit({"city": cities, "n": np.arange(400.0) % 37}, np.arange(400) % 2)
    assert isinstance(kind_of(model, "city"), tb.Categorical)


def negated(text, strict=False):
    return [word for word, marked, *_ in tokenise(text, True, strict) if marked]


@pytest.mark.parametrize("apostrophe", ["'", "\u2019", "", "`", "\u00b4", "\u02bc", "\u2018"])
def test_a_contraction_negates_however_its_apostrophe_is_typed(apostrophe):
    text = f"It ISN{apostrophe}T good"
    assert negated(text) == ["good"]
    assert negated(text, strict=True) == ["good"] * (apostrophe in ("'", "\u2019"))
    assert [token[:2] for token in tokenise(text, True)] == twin.negate(text)
    model = tb.NaiveBayes().fit(["it is good", "never good"], [1, 0])
    assert "good (negated)" in [term.feature for term in model.explain([text])[0].contributions]


def test_other_words_that_end_in_nt_do_not_negate():
    assert not negated("I want a pleasant event at a`t point")


def test_strict_negation_forgets_what_it_counted_and_still_merges():
    texts, labels = ["it isnt good", "fine", "it is good"], [0, 1, 1]
    strict = tb.NaiveBayes(tb.Text(strict_negation=True)).fit(texts, labels)
    total = strict + tb.NaiveBayes(tb.Text()).fit(["great"], [1])
    rest = tb.NaiveBayes(tb.Text(strict_negation=True)).fit(["fine", "it is good", "great"], [1, 1, 1])
    assert_same_counts(total.forget(texts[:1], [0]), rest)


@pytest.mark.parametrize("kind", [tb.Text(), tb.Text(buckets=64, negation=False)])
def test_counting_leaves_the_token_hashes_that_the_texts_have_alone(kind):
    texts = ["It isn't unbelievably good, but fine", None, "", "Привет, прекрасный мир"] * 2000
    feature = engine_of(tb.NaiveBayes(kind).fit(["a", "b"], [0, 1])).state.tally.features[0]
    feature.count(Batch(len(texts), {"text": (counted := strings(texts))}), np.zeros(8000, np.int32), None)
    assert token_hashes(counted) is token_hashes(counted)
    assert token_hashes(counted).tolist() == token_hashes(strings(texts)).tolist()


def test_token_hashes_follow_the_tokens_alone():
    texts = ["Good, cheap phone", " good ,cheap\r\nPHONE", "cheap, good phone", "good, cheapphone", "", None]
    first, same, *others, missing = token_hashes(strings(texts)).tolist()
    assert first == same and len({first, *others, 0}) == 5 and missing == 0


def test_a_point_splits_a_number():
    assert [word for word, *_ in tokenise("3.14")] == ["3", ".", "14"]
