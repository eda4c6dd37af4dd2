"""The notice that rows are unlike the training rows."""

import warnings

import numpy as np
import pytest
from support import people, squares, take, topics

import tallybayes as tb


def customers(n, seed):
    random = np.random.default_rng(seed)
    months, plan = random.integers(1, 72, n), random.choice(["basic", "plus", "max"], n)
    refund = np.where(random.random(n) < 0.8, 0, random.uniform(5, 50, n))
    risk = 0.1 + 0.3 * (months < 20) + 0.3 * (plan == "basic") + 0.3 * (refund > 0)
    return {"months": months, "plan": plan, "refund": refund}, random.random(n) < risk


@pytest.fixture(scope="module", params=[True, False], ids=["tuned", "textbook"])
def model(request):
    return tb.NaiveBayes(tune=request.param).fit(*customers(2000, 0))


@pytest.mark.parametrize(
    ("column", "spoil"),
    [
        ("months", lambda months: months * 30),
        ("months", lambda months: months / 30),
        ("plan", lambda plan: np.unique(plan, return_inverse=True)[1]),
        ("plan", lambda plan: [None] * len(plan)),
    ],
    ids=["days", "too small", "codes", "gaps"],
)
def test_the_notice_names_just_the_column_that_changed(model, column, spoil):
    X, y = customers(300, 1)
    X[column] = spoil(X[column])
    for ask in model.predict, model.predict_proba, model.decide, lambda X: tb.evaluate(model, X, y):
        with pytest.warns(tb.Notice, match="unlike the training rows") as notices:
            ask(X)
        assert [name for name in X if f"'{name}'" in str(notices[0].message)] == [column]


def test_a_column_that_is_mostly_zero_shows_its_new_unit():
    X, _ = customers(300, 1)
    with pytest.warns(tb.Notice, match="in 'refund'"):
        tb.NaiveBayes().fit(*customers(2000, 0)).predict(X | {"refund": X["refund"] * 100})


def test_another_language_is_noticed():
    texts = [" ".join(f"слово{(at * 7 + word) % 90}" for word in range(9)) for at in range(50)]
    with pytest.warns(tb.Notice, match="in 'text', 100% of its words"):
        tb.NaiveBayes().fit(*topics(500)).predict(texts)


def strokes(n, seed):
    """A light bar on black, upright or lying, as in scanned digits."""
    random = np.random.default_rng(seed)
    upright, images = random.random(n) < 0.5, np.zeros((n, 20, 20))
    for image, at in zip(images, random.integers(4, 14, n), strict=True):
        image[4:16, at : at + 2] = random.integers(150, 256, (12, 2))
    return np.where(upright[:, None, None], images, images.transpose(0, 2, 1)), upright


@pytest.mark.parametrize(
    "spoil",
    [lambda images: 255 - images, lambda images: (images - images.mean()) / images.std()],
    ids=["inverted", "standardised"],
)
def test_images_that_were_prepared_in_another_way_are_noticed(spoil):
    model, (images, _) = tb.NaiveBayes().fit(*strokes(500, 0)), strokes(200, 1)
    with warnings.catch_warnings(action="error"):
        model.predict(images)
    with pytest.warns(tb.Notice, match="unlike the training rows"):
        model.predict(spoil(images))


@pytest.mark.parametrize("make", [customers, people, squares, lambda n, seed: topics(n, seed=seed)])
@pytest.mark.parametrize("rows", [8, 60, 1000])
@pytest.mark.parametrize("tune", [True, False])
def test_rows_from_the_same_source_raise_no_alarm(make, rows, tune):
    model, (X, _) = tb.NaiveBayes(tune=tune).fit(*make(rows, 0)), make(2000, 1)
    with warnings.catch_warnings(action="error"):
        model.predict(X)
        for start in range(0, 400, 20):
            model.predict(take(X, range(start, start + 20)))
