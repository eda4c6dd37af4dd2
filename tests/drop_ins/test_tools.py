"""`NaiveBayes` inside scikit-learn's tools, which it never imports itself."""

import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, cross_validate
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted
from support import T, people, take, textbook, topics

import tallybayes as tb


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_clone_keeps_the_parameters_and_drops_the_counts():
    model = tb.NaiveBayes({"text": tb.Text(alpha=0.5)}, priors={"ham": 0.9, "spam": 0.1}, n_jobs=1).fit(*T)
    copy = clone(model)
    assert is_classifier(copy) and copy.get_params() == model.get_params()
    check_is_fitted(model)
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)
    assert_allclose(copy.fit(*T).predict_proba(T[0]), model.predict_proba(T[0]))


def test_a_pipeline_passes_weights_and_parameters():
    X, y = topics(120)
    weights = np.arange(120) % 3 + 1
    ours, theirs = (make_pipeline(CountVectorizer(), model) for model in (tb.NaiveBayes(), MultinomialNB()))
    ours.set_params(naivebayes__tune=False).fit(X, y, naivebayes__sample_weight=weights)
    theirs.fit(X, y, multinomialnb__sample_weight=weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert_array_equal(ours.classes_, theirs.classes_)


@pytest.mark.parametrize("table", [False, True])
def test_cross_validation_equals_a_loop_over_stratified_folds(table):
    columns, y = people(240) if table else topics(240)
    expected = [
        -log_loss(
            y[test], tb.NaiveBayes().fit(take(columns, train), y[train]).predict_proba(take(columns, test))
        )
        for train, test in StratifiedKFold(3).split(y, y)
    ]
    X = pd.DataFrame(columns) if table else columns
    assert_allclose(cross_val_score(tb.NaiveBayes(), X, y, cv=3, scoring="neg_log_loss"), expected)


def test_grid_search_over_kinds():
    X, y = topics(240)
    kinds = [tb.Text(alpha=1e6), tb.Text(alpha=1)]
    search = GridSearchCV(textbook(), {"features": kinds}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"features": kinds[1]}
    assert_allclose(search.predict_proba(X), textbook(kinds[1]).fit(X, y).predict_proba(X))


def test_models_travel_to_and_from_worker_processes():
    X, y = topics(240)
    here = cross_validate(tb.NaiveBayes(), X, y, cv=2, return_estimator=True)
    with joblib.parallel_config("loky", idle_worker_timeout=1):
        there = cross_validate(tb.NaiveBayes(), X, y, cv=2, return_estimator=True, n_jobs=2)
    assert_array_equal(there["test_score"], here["test_score"])
    for returned, local in zip(there["estimator"], here["estimator"], strict=True):
        assert_allclose(returned.predict_proba(X), local.predict_proba(X), atol=1e-9)


def test_training_and_predicting_do_not_import_scikit_learn():
    run = python(
        "import sys, tallybayes as tb;"
        f"print(*tb.NaiveBayes().fit(*{T}).predict(['cheap']), 'sklearn' in sys.modules)"
    )
    assert run.stdout.split() == ["spam", "False"], run.stderr


def test_without_scikit_learn_the_import_names_the_extra():
    run = python("import sys; sys.modules['sklearn'] = None; import tallybayes.sklearn")
    assert "the 'sklearn' extra" in run.stderr and 'pip install "scikit-learn' in run.stderr
