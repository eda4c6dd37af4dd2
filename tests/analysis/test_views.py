"""Reprs, notebook views and the colouring of texts."""

import re
from html import unescape

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallybayes as tb
from tallybayes.analysis.explain import Explanation
from tallybayes.analysis.highlight import segments
from tallybayes.analysis.views.markup import AGAINST, FOR
from tallybayes.analysis.views.plain import percent
from tallybayes.features.evidence import Contribution

TEXTS, LABELS = ["cheap pills", "cheap cheap watches", "team lunch"], ["spam", "spam", "ham"]
ODD = "<i>\x1b[31m\x9b\0\ud800\u202e"


@pytest.fixture(scope="module")
def model():
    return tb.NaiveBayes(tune=False).fit(TEXTS, LABELS)


def text_of(markup):
    return " ".join(unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", markup)).split())


def test_a_weight_is_shared_among_its_spans_and_their_words():
    terms = [
        Contribution("text", "good", 2.0, ((4, 8), (10, 14))),
        Contribution("text", "not good", -3.0, ((0, 8),)),
        Contribution("other", "not", 9.0, ((0, 3),)),
        Contribution(None, "prior", 5.0),
    ]
    e = Explanation("a", "b", 13.0, 1.0, terms, [], {"text": "Not good, GOOD day", "other": "not"})
    expected = [("Not", -1.5), (" ", 0), ("good", -0.5), (", ", 0), ("GOOD", 1.0), (" day", 0)]
    assert segments(e, "text") == expected


PIECES = ["not ", "good", "½", "ﬁ", "好", "㍿", "…", "😀", "\ud800", "e\u0301", "\n", " ", "n't", "\0"]


@given(st.lists(st.sampled_from(PIECES)).map("".join).filter(bool))
def test_segments_keep_the_text_and_all_of_its_evidence(text):
    kind = tb.Text(ngrams=3, negation=True)
    model = tb.NaiveBayes(kind, tune=False).fit([text, "".join(PIECES)], ["a", "b"])
    (e,) = model.explain([text])
    pieces = segments(e, "text")
    assert "".join(piece for piece, _ in pieces) == text
    assert sum(weight for _, weight in pieces) == pytest.approx(e.margin, abs=1e-9)


def test_a_model_repr_has_only_what_is_not_default(model):
    assert repr(tb.NaiveBayes()) == "NaiveBayes()"
    assert repr(tb.NaiveBayes(tb.Text(ngrams=2), n_jobs=1)) == "NaiveBayes(features=Text(ngrams=2), n_jobs=1)"
    assert repr(model) == "NaiveBayes(tune=False) <3 rows, 1 column, 2 classes>"
    assert repr(model.blank()) == "NaiveBayes(tune=False) <0 rows, 1 column, 0 classes>"


def test_any_parameters_give_a_short_repr_on_one_line():
    model = tb.NaiveBayes(dict.fromkeys(range(1000), tb.Gaussian()), priors=np.eye(2), tune=ODD)
    assert repr(model).isprintable() and len(repr(model)) < 200
    assert "Not trained yet" in model._repr_html_()


def test_a_model_is_shown_even_when_it_cannot_answer(model):
    assert "spam 2 cheap" in text_of(model._repr_html_())
    assert "Rows 0" in text_of(model.blank()._repr_html_())
    broken = model + model
    broken.priors = "nonsense"
    assert "spam 4" in text_of(broken._repr_html_())


def test_an_explanation_lists_its_terms(model):
    (e,) = model.explain(["cheap team hello"])
    assert repr(e).splitlines() == [
        "'spam' (66.2%) against 'ham', margin +0.67",
        "     -1.05  team",
        "     +1.03  cheap",
        "     +0.69  prior",
        "  ignored: 'hello'",
    ]
    markup = e._repr_html_()
    assert re.search(f'background:{FOR}[^>]*"\\+1.03">cheap<', markup)
    assert re.search(f'background:{AGAINST}[^>]*underline[^>]*"-1.05">team<', markup)


def test_the_terms_of_a_long_explanation_still_add_up():
    text = " ".join(f"word{n}" for n in range(3000))
    (e,) = tb.NaiveBayes(tune=False).fit([text, "other " * 3000], ["a", "b"]).explain([text])
    weights = [float(line.split()[0]) for line in repr(e).splitlines()[1:]]
    assert len(weights) == 9 and sum(weights) == pytest.approx(e.margin, abs=0.05)
    assert f"({len(text):,} characters in all)" in e._repr_html_() and "word2999<" not in e._repr_html_()


def test_an_evaluation_shows_its_figures_and_mistakes(model):
    e = tb.evaluate(model, ["cheap", "pills", "team", "cheap"], ["spam", "spam", "ham", "ham"])
    assert re.search(r"Accuracy +75.0%.*\n +Baseline +50.0%", repr(e))
    assert "'ham' taken for 'spam': 1 row" in repr(e)
    assert "ham 2 100.0% 50.0% 66.7% spam 2 66.7% 100.0% 80.0%" in text_of(e._repr_html_())


def test_users_text_is_neither_markup_nor_control_codes():
    X = {ODD: [f"{ODD} a", "b"], f"{ODD}2": [ODD, "c"]}
    model = tb.NaiveBayes({ODD: tb.Text(), f"{ODD}2": tb.Categorical()}, tune=False).fit(X, [ODD, "b"])
    for shown in model, model.explain(X)[0], tb.evaluate(model, X, [f"{ODD}new", ODD]):
        assert repr(shown).replace("\n", "").isprintable()
        markup = shown._repr_html_().encode().decode()
        assert "&lt;i&gt;" in markup and "<i>" not in markup and "\x1b" not in markup


def test_only_certainty_is_shown_as_certain():
    assert [percent(p) for p in (0, 1e-9, 0.5, 0.99999, 1)] == [
        "0.0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100.0%",
    ]
