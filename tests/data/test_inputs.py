"""Whatever holds the rows, the model is the same; and what cannot be read is refused by name."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from sklearn.naive_bayes import GaussianNB
from support import C, G, T, chance, people, saved, squares, take, textbook, topics

import tallybayes as tb
from tallybayes import limits
from tallybayes.model import engine_of

X, Y = people(300)
TABLE = pa.table({name: pa.array(column, from_pandas=True) for name, column in X.items()})
FORMS = {
    "pandas": lambda: pd.DataFrame(X, index=np.arange(300)[::-1]),
    "pandas nullable": lambda: pd.DataFrame(X).convert_dtypes().astype({"job": "category"}),
    "pandas objects": lambda: pd.DataFrame(X).astype(object),
    "polars": lambda: pl.from_arrow(TABLE),
    "polars categories": lambda: pl.from_arrow(TABLE).with_columns(pl.col("job").cast(pl.Categorical)),
    "arrow": lambda: TABLE,
    "arrow in chunks": lambda: pa.concat_tables([TABLE[:3], TABLE[3:3], TABLE[3:201], TABLE[201:]]),
    "arrow slice": lambda: pa.concat_tables([TABLE[:13], TABLE]).combine_chunks()[13:],
    "arrow stream": lambda: TABLE.to_reader(64),
    "records": lambda: TABLE.to_pylist(),
    "lists": lambda: TABLE.to_pydict(),
}


def kinds(model):
    return {name: kind.name for name, kind in engine_of(model).trained().tally.schema.kinds().items()}


@pytest.mark.parametrize("form", FORMS)
def test_every_table_gives_the_same_model(form):
    model, expected = tb.NaiveBayes().fit(FORMS[form](), Y), tb.NaiveBayes().fit(X, Y)
    assert saved(model) == saved(expected)
    np.testing.assert_array_equal(model.predict_proba(FORMS[form]()), expected.predict_proba(X))


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda x: pa.array(x).dictionary_encode(),
        lambda x: np.array(x, object),
    ],
)
def test_every_sequence_of_texts_and_labels_gives_the_same_model(form):
    assert saved(textbook().fit(form(T[0]), form(T[1]))) == saved(textbook().fit({"text": T[0]}, T[1]))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u2", "i8", np.longdouble])
@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2]]
)
def test_every_array_equals_scikit_learn(dtype, layout):
    random = np.random.default_rng(0)
    values, y = random.integers(0, 100, (203, 11)), random.integers(3, size=203)
    array = layout(values.astype(dtype))
    array.setflags(write=False)
    expected = GaussianNB(var_smoothing=0).fit(values, y).predict_joint_log_proba(values)
    np.testing.assert_allclose(textbook().fit(array, y).predict_joint_log_proba(array), expected, atol=1e-9)
    assert saved(tb.NaiveBayes().fit(array, y)) == saved(tb.NaiveBayes().fit(values, y))


@pytest.mark.parametrize("kind", [tb.Gaussian(), tb.Poisson(), tb.Counts(), tb.Histogram(), tb.Categorical()])
@pytest.mark.parametrize("tune", [False, True])
def test_sparse_and_dense_agree_gaps_included(kind, tune):
    random = np.random.default_rng(0)
    y = random.integers(3, size=150)
    dense = np.where(
        random.random((150, 5)) < 0.05, np.nan, random.poisson(0.5 + y[:, None] * np.arange(5) / 4)
    )
    if tune:  # Whether equal rows are copies is judged more roughly in a sparse matrix.
        distinct = np.unique(np.nan_to_num(dense, nan=-1), axis=0, return_index=True)[1]
        dense, y = dense[distinct], y[distinct]
    # A sparse matrix gets no derived parts.
    a, b = (
        tb.NaiveBayes(kind, tune=tune, interactions=False).fit(form, y)
        for form in (dense, sparse.csr_array(dense))
    )
    np.testing.assert_allclose(
        a.predict_joint_log_proba(dense), b.predict_joint_log_proba(sparse.dok_array(dense)), atol=1e-6
    )


def test_poisson_is_the_textbooks_and_evidence_is_a_probability():
    model = textbook(tb.Poisson(alpha=0)).fit([[1], [3], [8], [10], [12]], list("aabbb"))
    assert np.exp(model.predict_joint_log_proba([[4]])[0]) == pytest.approx(
        [0.4, 0.6] * stats.poisson.pmf(4, [2, 10])
    )
    assert np.exp(model.log_evidence(np.arange(80)[:, None])).sum() == pytest.approx(1)
    assert np.exp(
        textbook().fit(*T).log_evidence(["cheap", "pills", "offer", "team", "meeting"])
    ).sum() == pytest.approx(1)
    for other in tb.NaiveBayes(), textbook(tb.Text(event="complement")):
        with pytest.raises(tb.InputError, match="log_evidence"):
            other.fit(*T).log_evidence(["cheap"])


def test_log_odds_stay_finite_where_the_probability_is_one():
    model, text = textbook().fit(*T), ["cheap " * 2000]
    assert chance(model, text, "spam") == 1
    assert model.log_odds(text, "spam")[0] == pytest.approx(np.log(2) + 2000 * np.log(7 / 3))


def test_columns_match_by_name_and_categories_by_value():
    model = textbook().fit(*C)
    asked = pd.DataFrame({"extra": [object()], " SIZE": [" Small "], "Colour": ["GREEN"]})
    assert chance(model, asked, "a") == chance(model, [("green", "small")], "a") == pytest.approx(9 / 11)
    assert chance(textbook(tb.Categorical(exact=True)).fit(*C), asked, "a") == pytest.approx(2 / 3)
    codes = textbook(tb.Categorical()).fit({"code": [1, 2, 2**60 + 1, None] * 3}, list("abca") * 3)
    assert list(codes.predict({"code": ["2.0", str(2**60 + 1), str(2**60)]})) == ["b", "c", "a"]


def test_long_identifiers_in_tuples_are_not_rounded_by_the_fractions_beside_them():
    rows, labels = [(2**60 + 1 + at % 2, 1.5 + at // 2) for at in range(4)], list("abab")
    named = dict(zip(("id", "x"), zip(*rows, strict=True), strict=True))
    for table, column in (rows, 0), (named, "id"):
        model = textbook({column: tb.Categorical()}).fit(table, labels)
        assert model.predict_proba(rows[:2])[:, 0] == pytest.approx([3 / 4, 1 / 4])


def test_kinds_are_inferred_and_can_be_overridden():
    texts, _ = topics(300)
    table = X | {
        "note": texts,
        "chinese": ["".join(chr(0x4E00 + (7 * row + at) % 500) for at in range(6)) for row in range(300)],
        "city": ["New York", "San Jose", "Cape Town"] * 100,
        "price": [decimal.Decimal(row) / 8 for row in range(300)],
        "junk": [{}] * 300,
    }
    assert kinds(tb.NaiveBayes({"junk": None, "income": tb.Gaussian()}).fit(table, Y)) == {
        "age": "histogram",
        "job": "categorical",
        "member": "categorical",
        "joined": "histogram",
        "income": "gaussian",
        "note": "text",
        "chinese": "text",
        "city": "categorical",
        "price": "histogram",
    }
    assert kinds(textbook({1: tb.Categorical(), 2: None}).fit(np.eye(3), [0, 1, 1])) == {
        "0": "gaussian",
        "1": "categorical",
    }


def test_dates_give_weekdays_in_any_spelling_or_zone():
    days = np.datetime64("2024-01-01") + np.arange(400)
    model = tb.NaiveBayes().fit({"day": days}, np.is_busday(days))
    assert model.predict({"day": ["2026-12-25", "2026-12-26"]}).tolist() == [True, False]
    late = datetime.datetime(2026, 12, 25, 23, tzinfo=datetime.timezone(datetime.timedelta(hours=-5)))
    for column in [late], pd.Series([late]):
        assert model.explain({"day": column})[0].contributions[0].feature == "day weekday = Saturday"


def test_explanations_speak_in_the_users_terms():
    model = tb.NaiveBayes().fit(*people(3000))
    (explanation,) = model.explain(take(X, [0]) | {"age": [40], "job": ["Wizard"]})
    (age,) = (term.feature.split() for term in explanation.contributions if term.column == "age")
    assert age[::2] == ["age", "to"] and 30 < int(age[1]) <= 40 <= int(age[3]) < 50
    alone = tb.NaiveBayes(interactions=False).fit(*people(300))
    assert "job = Wizard" in alone.explain(take(X, [0]) | {"job": ["Wizard"]})[0].ignored
    (explanation,) = tb.NaiveBayes().fit(*T).explain(["Cheaper? CHEAP!"])
    spans = {term.feature: term.spans for term in explanation.contributions}
    assert spans == {"prior": (), "cheaper": ((0, 7),), "cheap": ((9, 14),)} and explanation.ignored == [
        "?",
        "!",
    ]


@pytest.mark.parametrize("tune", [False, True])
def test_images_of_any_size_and_colour_and_their_regions(tune):
    (images, y), (asked, truth) = squares(200), squares(50, seed=1)
    model = tb.NaiveBayes(tune=tune).fit(images, y)
    bigger = asked.repeat(3, axis=1).repeat(2, axis=2)
    for form in asked, bigger, list(asked), np.stack([asked] * 3, axis=3):
        assert model.score(form, truth) >= 0.96
    (explanation,) = model.explain(asked[:1])
    corners = explanation.pixels[:5, :5].sum() + explanation.pixels[-5:, -5:].sum()
    assert corners > 0.6 * explanation.margin and explanation.contributions[0].feature.startswith("rows ")


def test_images_can_differ_by_colour_or_brightness_alone():
    noise, y = np.random.default_rng(0).random((90, 8, 8, 3)) / 5, np.arange(90) % 3
    images = noise + np.array([[0, 0, 0], [0.7, 0.7, 0.7], [0.7, 0, 0]])[y][:, None, None]
    model = tb.NaiveBayes().fit(images[:60], y[:60])
    assert model.score(images[60:], y[60:]) == 1
    with pytest.raises(tb.InputError, match="run from 0 to 1"):
        model.predict(images * 255)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: textbook().predict(["x"]), "not been trained"),
        (lambda: textbook().fit(*T).blank().predict(["x"]), "no rows"),
        (lambda: textbook().fit([], []), "no rows"),
        (lambda: textbook().fit(*T, [0, 0, 0]), "no rows"),
        (lambda: textbook().fit(T[0], ["a"]), "3 rows, but y has 1"),
        (lambda: textbook().fit(T[0], ["a", None, "b"]), "no label in row 1"),
        (lambda: textbook().fit(T[0], ["a", 1, "b"]), "mixes strings and numbers"),
        (lambda: textbook().fit(T[0], [["a"], ["a", "b"], []]), "Several labels"),
        (lambda: textbook().fit(T[0], np.eye(3)), "Several labels"),
        (lambda: textbook().fit(X, X["income"]), "continuous number"),
        (lambda: textbook().fit([b"bytes"], [0]), "row 0.*Decode"),
        (lambda: textbook().fit(*T).predict("cheap"), "single string"),
        (lambda: textbook().fit(*C).predict({"colour": ["red"]}), "no column 'size'"),
        (lambda: textbook().fit(*C).predict(["red"]), "single column"),
        (lambda: textbook().fit(*G).predict([[1, 2]]), "2 features.*expecting 1"),
        (lambda: textbook().fit({"a": [1], "b": [1, 2]}, [0]), "'b' has 2 rows"),
        (lambda: textbook().fit(np.eye(2), [0, 1]).predict([1, 0]), r"give \[X\]"),
        (lambda: textbook().fit(np.eye(2) * 1j, [0, 1]), "Complex data"),
        (lambda: textbook().fit(np.empty((2, 0)), [0, 1]), "0 feature"),
        (lambda: textbook().fit([[1], [1, 2]], [0, 1]), "row 1"),
        (lambda: textbook().fit({"n": [1, 2]}, [0, 1]).predict({"n": [1, "many"]}), "row 1.*'n'.*'many'"),
        (lambda: textbook().fit([[1, 2], [3, np.inf]], [0, 1]), "row 1, column '1'.*infinite"),
        (lambda: textbook().fit([[1e200], [3]], [0, 1]), "row 0.*too large"),
        (lambda: textbook().fit(*G).predict([[0], [-np.inf]]), "row 1.*infinite"),
        (lambda: textbook({"nope": tb.Text()}).fit(*T), "no column 'nope'"),
        (lambda: textbook("text").fit(*T), "features has 'text'"),
        (lambda: textbook(tb.Image()).fit(*T), "not an image"),
        (lambda: textbook(n_jobs=0).fit(*T), "n_jobs"),
        (lambda: textbook().fit(*T).top_features("eggs"), "no class 'eggs'"),
        (lambda: textbook().fit(*T).decay(2), "decay factor"),
        (lambda: tb.Text(event="gaussian"), "event"),
        (lambda: tb.Text(chars=(5, 3)), "chars"),
        (lambda: tb.Text(event="bernoulli", binary=False), "binary"),
        (lambda: tb.Categorical(alpha=-1), "alpha"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(tb.InputError, match=message):
        call()


def test_a_malformed_sparse_matrix_is_refused():
    matrix = sparse.csr_array(np.eye(2))
    matrix.indices[1] = 99
    with pytest.raises(tb.InputError, match="malformed"):
        textbook(tb.Gaussian()).fit(matrix, [0, 1])


def test_limits_are_enforced(monkeypatch):
    monkeypatch.setattr(limits, "CELL_BYTES", 11)
    with pytest.raises(tb.InputError, match="row 2, column 'text': the cell is over"):
        textbook().fit(*T)
    monkeypatch.setattr(limits, "CLASSES", 3)
    with pytest.raises(tb.InputError, match="over 3 classes"):
        textbook().fit(G[0], range(4))


@pytest.mark.parametrize("tune", [False, True])
def test_no_rows_get_no_answers_and_wild_values_get_finite_ones(tune):
    model = tb.NaiveBayes(tune=tune).fit(X, Y)
    assert model.predict_proba(take(X, [])).shape == (0, 2) and model.explain(take(X, [])) == []
    assert model.predict_proba(take(X, [0]) | {"age": [1e130], "income": [-1e130]}).sum() == pytest.approx(1)
    assert tb.NaiveBayes(tune=tune).fit(*T).predict([]).shape == (0,)


def test_a_frame_of_numbered_columns_must_be_as_wide_as_the_array_that_was_learned():
    model = tb.NaiveBayes().fit(np.array([[0, 0], [9, 9]]), ["low", "high"])
    assert model.predict(pd.DataFrame([[9, 9]]).assign(note="x")).tolist() == ["high"]
    with pytest.raises(tb.InputError, match="has 3 features"):
        model.predict(pd.DataFrame([[0, 9, 9]]))
