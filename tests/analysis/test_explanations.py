"""Explanations that several features add to, their names, and lists of them."""

import pickle

import numpy as np
import pytest
from support import T, people, textbook

import tallybayes as tb
from tallybayes.analysis.explain import Explanation
from tallybayes.analysis.highlight import segments
from tallybayes.analysis.views import plain
from tallybayes.features.evidence import Contribution, Reasons


def test_a_credit_joins_its_columns_line_or_makes_one():
    reasons = Reasons(ignored=["age = 31", "age group = old", "job is missing"])
    reasons.credit("size", "size = 4", 0.5)
    reasons.credit("age", "age = 31", 1)
    reasons.credit("age", "age = 31.0", 2)
    reasons.credit("job", "job is missing", 0)
    reasons.contributions.append(Contribution("size", "size 3 to 5", 1))
    reasons.settle()
    assert reasons.contributions == [
        Contribution("size", "size 3 to 5", 1.5),
        Contribution("age", "age = 31", 3),
    ]
    assert reasons.ignored == ["age group = old", "job is missing"]


def test_a_credit_to_a_span_joins_the_word_and_not_its_phrase():
    # The text is "no refund Owed Owed".
    terms = [
        Contribution("text", "no refund", 1, ((0, 9),)),
        Contribution("text", "refund (negated)", 1, ((3, 9),)),
    ]
    reasons = Reasons(list(terms), ["owed"])
    reasons.credit("text", "fund", 2, (5, 9))
    reasons.credit("text", "Owed", 3, (10, 14))
    reasons.credit("text", "Owed", 4, (15, 19))
    reasons.settle()
    assert [(term.feature, term.weight, term.spans) for term in reasons.contributions] == [
        ("no refund", 1, ((0, 9),)),
        ("refund (negated)", 3, ((3, 9),)),
        ("Owed", 7, ((10, 14), (15, 19))),
    ]
    assert reasons.ignored == []


def test_a_credit_goes_to_the_word_as_it_stands_there():
    terms = [
        Contribution("text", "good", 1, ((0, 4),)),
        Contribution("text", "good (negated)", 1, ((9, 13),)),
    ]
    reasons = Reasons(terms)
    reasons.credit("text", "good", 2, (9, 13))
    reasons.settle()
    assert [term.weight for term in reasons.contributions] == [1, 3]


def test_a_span_inside_a_word_colours_the_word():
    e = Explanation("a", "b", 2, 1, [Contribution("text", "fund", 2, ((5, 9),))], [], {"text": "no refund"})
    assert segments(e, "text") == [("no ", 0), ("refund", 2)]


def test_a_table_has_one_exact_line_for_each_column():
    random = np.random.default_rng(0)
    X = {name: random.normal(size=1500) for name in "abcd"}
    model = tb.NaiveBayes().fit(X, X["a"] * X["b"] * X["c"] + X["a"] / 4 - X["d"] / 4 > 0)
    assert len(model.summary().to_dict()["derived"].keys() - {"pair"}) >= 1
    for e in model.explain({name: values[:20] for name, values in X.items()}):
        lines = [term.column for term in e.contributions if term.column and "&" not in term.column]
        assert sorted(lines) == list("abcd") and not e.ignored
        assert sum(term.weight for term in e.contributions) == pytest.approx(e.margin)


def test_words_name_their_column_only_among_several_texts():
    def names(X):
        model = textbook({name: tb.Text() for name in X if name != "size"}).fit(X, T[1])
        tops = [plain.top_name(top, model.summary()) for top in model.top_features("spam")]
        return {name for name, _ in plain.terms(model.explain(X)[0])}, set(tops)

    for shown in names({"note": T[0], "size": [1, 2, 5]}):
        assert "“cheap”" in shown and not any("note" in name for name in shown)
    for shown in names({"text": T[0], "title": ["sale", "sale", "agenda"]}):
        assert {"“cheap”", "“sale” in title"} < shown


def test_a_list_of_explanations_shows_and_is_still_a_list():
    X, y = people(30)
    explanations = textbook().fit(X, y).explain(X)
    assert isinstance(explanations, list) and explanations == list(explanations)
    assert pickle.loads(pickle.dumps(explanations)) == explanations
    markup = explanations._repr_html_()
    assert markup.count("Log-odds") == 10 and "The first 10 of 30" in markup and "Ignored" not in markup
    assert explanations[2:5]._repr_html_().count("Log-odds") == 3
    assert repr(explanations).endswith("and 20 more") and repr(explanations[:0]) == "[]"


def test_mail_names_the_part_and_shows_its_html_as_text(tmp_path):
    html = "Content-Type: text/html\n\n<p class=own>cheap &lt;b class=own&gt; pills</p>"
    X, y = [f"Subject: sale\n{html}", "Subject: agenda\n\nteam meeting"], ["spam", "ham"]
    model = textbook(tb.Mail()).fit(X, y)
    assert "“sale” in subject" in repr(model.explain(X)[0]) and "“sale” in subject" in model._repr_html_()
    assert "“cheap” in body" in repr(model.explain(["\ncheap"])[0])
    assert [(column.name, column.kind) for column in model.summary().columns] == [("text", "mail")]
    tb.report(model, X, y[::-1], tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "subject (+" in page and "&lt;" in page and "class=own" not in page


def test_a_vector_is_one_column():
    X = np.random.default_rng(0).normal(size=(100, 6))
    model = tb.NaiveBayes(tb.Vector()).fit(X, X[:, 0] > 0)
    assert [(column.kind, column.importance) for column in model.summary().columns] == [("vector", 1)]


def test_lucky_values_of_an_id_are_not_telling():
    random = np.random.default_rng(0)
    X = {"shop": [f"s{n}" for n in random.integers(500, size=1500)], "plan": random.choice(["a", "b"], 1500)}
    y = random.random(1500) < np.where(X["plan"] == "a", 0.3, 0.03)
    assert "shop" in {top.column for top in textbook().fit(X, y).top_features(True)}
    assert [top.feature for top in tb.NaiveBayes().fit(X, y).top_features(True)] == ["plan = a"]
