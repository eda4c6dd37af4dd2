"""The five estimators in the tools that save and export scikit-learn's."""

import copy
import pickle

import numpy as np
import pytest
import sklearn.naive_bayes
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

import tallybayes.sklearn
from tallybayes.sklearn import to_sklearn

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(3, size=90)
X = RANDOM.poisson(1 + np.eye(3, 4)[Y])


@pytest.fixture(params=tallybayes.sklearn.__all__)
def model(request):
    return getattr(tallybayes.sklearn, request.param)().fit(X, Y)


def test_the_copy_is_what_scikit_learn_would_have_fitted(model):
    exported, original = to_sklearn(model), getattr(sklearn.naive_bayes, type(model).__name__)().fit(X, Y)
    assert type(exported) is type(original) and vars(exported).keys() == vars(original).keys()
    before = model.predict_proba(X)
    for estimator in exported, original:
        estimator.partial_fit(X[:30], Y[:30])
    assert_allclose(exported.predict_proba(X), original.predict_proba(X))
    assert_allclose(model.predict_proba(X), before)


def test_estimators_inside_others_are_exported_too(model):
    search = GridSearchCV(make_pipeline(Binarizer(), model), {"binarizer__threshold": [0, 1]}, cv=2).fit(X, Y)
    exported = to_sklearn(search)
    assert b"tallybayes" not in pickle.dumps(exported)
    assert_allclose(exported.predict_proba(X), search.predict_proba(X))


def test_a_plain_deep_copy_stays_ours(model):
    duplicate = copy.deepcopy(model)
    assert type(duplicate) is type(model) and vars(duplicate).keys() == vars(model).keys()
    assert duplicate.class_count_ is not model.class_count_


def test_skl2onnx(model):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    rows = X.astype(np.int64 if type(model).__name__ == "CategoricalNB" else np.float32)
    graph = skl2onnx.to_onnx(to_sklearn(model), rows[:1], options={"zipmap": False})
    _, probabilities = runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-4)


def test_skops(model):
    skops = pytest.importorskip("skops.io")
    assert_allclose(skops.loads(skops.dumps(to_sklearn(model))).predict_proba(X), model.predict_proba(X))


def test_mlflow(model, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow.sklearn")
    mlflow.save_model(to_sklearn(model), tmp_path / "model", pip_requirements=[])
    assert_allclose(mlflow.load_model(str(tmp_path / "model")).predict_proba(X), model.predict_proba(X))
