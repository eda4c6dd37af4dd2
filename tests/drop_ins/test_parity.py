"""On sound input, the five estimators have scikit-learn's attributes and numbers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, naive_bayes

import tallybayes as tb
import tallybayes.sklearn

NAMES = tallybayes.sklearn.__all__
LINEAR = ["BernoulliNB", "ComplementNB", "MultinomialNB"]
each_estimator = pytest.mark.parametrize("name", NAMES)
WIDTH = 9


def data(rows=150, classes=3):
    random = np.random.default_rng(0)
    y = random.permutation(rows) % classes
    width = max(WIDTH, classes)  # Many of both take another path, through BLAS.
    return random.poisson(random.gamma(2, 0.7, (classes, width))[y]), y, random.random(rows) + 0.1


def both(name, **options):
    return getattr(tallybayes.sklearn, name)(**options), getattr(naive_bayes, name)(**options)


def attributes(model):
    return {name: value for name, value in vars(model).items() if name.endswith("_")}


def assert_same(ours, theirs, X, tolerance=1e-9):
    assert attributes(ours).keys() == attributes(theirs).keys()
    pairs = {name: (getattr(ours, name), value) for name, value in attributes(theirs).items()}
    for method in "predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba":
        pairs[method] = getattr(ours, method)(X), getattr(theirs, method)(X)
    for name, (our, their) in pairs.items():
        for a, b in zip(our, their, strict=True) if isinstance(their, list) else [(our, their)]:
            a, b = np.asarray(a), np.asarray(b)
            assert a.shape == b.shape, name
            # Ours is always float64, since float32 cannot count past 2**24.
            assert a.dtype == (np.float64 if name == "class_count_" else b.dtype), name
            if b.dtype.kind == "f":
                assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False, err_msg=name)
            else:
                assert_array_equal(a, b, name)


def check(name, X, y, weights=None, tolerance=1e-9, **options):
    assert_same(*(model.fit(X, y, weights) for model in both(name, **options)), X, tolerance)


@each_estimator
def test_the_counting_and_scoring_are_ours_and_the_arguments_theirs(name):
    ours, theirs = both(name)
    assert ours.get_params() == theirs.get_params()
    for method in "fit", "partial_fit", "predict", "_joint_log_likelihood":
        assert getattr(ours, method).__module__.startswith("tallybayes.")
        assert getattr(theirs, method).__module__.startswith("sklearn.")


@each_estimator
@pytest.mark.parametrize("kind", ["float64", "float32", "int64", "int32", "int16", "uint8", "bool", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_dense(name, kind, order):
    X, y, weights = data()
    # scikit-learn's Gaussian does float32 arithmetic on float32 input.
    tolerance = 1e-4 if (name, kind) == ("GaussianNB", "float32") else 1e-9
    check(name, np.asarray(X, kind, order), y, None, tolerance)
    check(name, np.asarray(X, kind, order), y, weights, tolerance)


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("kind", ["float64", "float32", "int64", "int8"])
@pytest.mark.parametrize("holder", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse(name, kind, holder):
    X, y, weights = data()
    check(name, holder(X.astype(kind)), y)
    check(name, holder(X.astype(kind)), y, weights)


@each_estimator
@pytest.mark.parametrize("classes", [1, 2, 13, 70])
def test_any_number_of_classes(name, classes):
    X, y, weights = data(700, classes)
    check(name, X + np.random.default_rng(1).random(X.shape) * (X > 0), y, weights)


@each_estimator
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["pear", "fig", "apple"]),
        np.array(["pear", "fig", "apple"], object),
        np.array([7, -1, 10**12]),
        np.array([9, 0, 4], np.uint8),
        np.array([2.0, 0.0, 5.0]),
        np.array([True, False, True]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels(name, labels):
    X, y, _ = data()
    check(name, X, labels[y])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GaussianNB", {"priors": [0.2, 0.5, 0.3], "var_smoothing": 0.1}),
        ("GaussianNB", {"var_smoothing": 0}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, WIDTH), "fit_prior": False}),
        ("MultinomialNB", {"alpha": 0.01, "class_prior": [2, 5, 3]}),
        ("ComplementNB", {"alpha": np.linspace(0.1, 2, WIDTH)}),
        ("ComplementNB", {"norm": True}),
        ("BernoulliNB", {"binarize": 1.5, "alpha": 0.3}),
        ("CategoricalNB", {"min_categories": 30, "alpha": 0.5}),
        ("CategoricalNB", {"min_categories": np.arange(WIDTH) * 3 + 1, "fit_prior": False}),
    ],
)
def test_options(name, options):
    check(name, *data(), **options)


def test_bernoulli_thresholds():
    X, y, _ = data()
    check("BernoulliNB", X > 0, y, binarize=None)
    check("BernoulliNB", X - 1, y)
    check("BernoulliNB", (X / 10).astype(np.float32), y, binarize=0.1)


@pytest.mark.parametrize("load", [datasets.load_digits, datasets.load_breast_cancer, datasets.load_wine])
def test_gaussian_on_real_tables(load):
    check("GaussianNB", *load(return_X_y=True), tolerance=1e-7)


@each_estimator
def test_data_frames(name):
    X, y, _ = data()
    frame = pd.DataFrame(X).add_prefix("c")
    check(name, frame, pd.Series(y))
    with pytest.raises(ValueError, match="same order"):
        both(name)[0].fit(frame, y).predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("name", "holder"), [(name, np.asarray) for name in NAMES] + [(name, sparse.csr_array) for name in LINEAR]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_partial_fit_ends_where_fit_does(name, holder, weighted):
    X, y, weights = data()
    ours, theirs = both(name)
    # Sorted, so that the first batches lack classes. Pickled, since a stream often outlasts a process.
    for rows in np.split(np.argsort(y), [1, 20, 90]):
        ours.partial_fit(holder(X[rows]), y[rows], [2, 0, 1], weights[rows] if weighted else None)
        ours = pickle.loads(pickle.dumps(ours))
    assert_same(ours, theirs.fit(holder(X), y, weights if weighted else None), holder(X))


@each_estimator
def test_attributes_that_the_user_sets_take_effect(name):
    X, y, _ = data()
    models = [model.fit(X, y) for model in both(name)]
    for model in models:
        if name == "GaussianNB":
            model.theta_[0] += 1
        else:
            model.feature_log_prob_[0] -= 1
    assert_same(*models, X)


@pytest.mark.parametrize("name", ["GaussianNB", *LINEAR])
def test_an_attribute_of_the_wrong_shape_is_refused(name):
    X, y, _ = data()
    model = both(name)[0].fit(X, y)
    model.theta_ = model.feature_log_prob_ = -np.ones((3, WIDTH - 1))
    with pytest.raises(tb.InputError, match="shape"):
        model.predict(X)


@each_estimator
@pytest.mark.parametrize("classes", [3, 70])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_values_that_are_not_finite_are_refused(name, classes, value, message):
    X, y, _ = data(classes=classes)
    model, bad = both(name)[0].fit(X, y), X.astype(float)
    bad[-1, -1] = value
    for holder in [np.asarray, sparse.csr_array] if name in LINEAR else [np.asarray]:
        with pytest.raises(ValueError, match=message):
            model.predict(holder(bad))
        with pytest.raises(ValueError, match=message):
            model.partial_fit(holder(bad), y)
