"""Where scikit-learn 1.9 gives NaN or a silently wrong answer, ours give the right one or an error.

docs/scikit-learn.md lists these.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, naive_bayes
from sklearn.exceptions import NotFittedError

import tallybayes as tb
from tallybayes.sklearn import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

DISCRETE = [BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB]
each_estimator = pytest.mark.parametrize("estimator", [GaussianNB, *DISCRETE])
each_holder = pytest.mark.parametrize("holder", [np.array, sparse.csr_array])


def signal_and_noise():
    random = np.random.default_rng(0)
    y = np.arange(400) % 2
    return random.normal(size=(400, 2)) + np.outer(y, [4, 0]), y


def test_gaussian_fed_row_by_row_equals_fit():
    X, y = (part[:300] for part in datasets.load_digits(return_X_y=True))
    model, whole = GaussianNB(), naive_bayes.GaussianNB().fit(X, y)
    for row in range(len(X)):
        model.partial_fit(X[[row]], y[[row]], range(10))
    assert_allclose(model.epsilon_, whole.epsilon_)
    assert_allclose(model.var_, whole.var_)
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-9)


def test_gaussian_with_only_constant_columns_gives_the_priors():
    model = GaussianNB().fit(np.full((4, 2), 0.1), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[0.1, 0.1], [5, 0]]), [[0.25, 0.75]] * 2)
    assert model.predict([[0.1, 0.1]]) == 1


def test_gaussian_without_smoothing_names_a_column_without_variance():
    model = GaussianNB(var_smoothing=0).fit([[0, 1], [1, 1], [2, 3], [3, 4]], [0, 0, 1, 1])
    with pytest.raises(tb.InputError, match="Column 1 has no variance"):
        model.predict([[0, 1]])


def test_a_huge_column_does_not_drown_the_others():
    X, y = signal_and_noise()
    scaled = X * [1, 1e7]
    expected = naive_bayes.GaussianNB().fit(X, y).predict_proba(X)
    assert_allclose(GaussianNB().fit(scaled, y).predict_proba(scaled), expected, atol=1e-6)


def test_a_column_that_is_drowned_all_the_same_gets_a_notice():
    X, y = signal_and_noise()
    with pytest.warns(tb.Notice, match="columns 0 vary so much less"):
        GaussianNB().fit(X * [1, 1.5e6], y)


def test_rows_without_weight_do_not_move_the_smoothing():
    X, y = signal_and_noise()
    model, plain = GaussianNB().fit([*X, [1e6, 0]], [*y, 0], [1] * len(y) + [0]), GaussianNB().fit(X, y)
    assert_allclose(model.epsilon_, plain.epsilon_)
    assert_allclose(model.var_, plain.var_)


def test_float32_counts_go_past_two_to_the_24():
    X = np.array([[0], [1]], np.float32)
    model = GaussianNB().fit(X, [0, 1], [2**24, 1]).partial_fit(X, [0, 1])
    assert model.class_count_.tolist() == [2**24 + 1, 2]
    assert model.theta_.dtype == model.predict_proba(X).dtype
    assert model.theta_.dtype == naive_bayes.GaussianNB().fit(X, [0, 1]).theta_.dtype


@pytest.mark.parametrize("width", [2, 3])
def test_bernoulli_alpha_is_per_column(width):
    X, alpha = np.array([[1, 0, 1], [1, 1, 0], [0, 1, 0]])[:, :width], np.array([0.5, 50, 2])[:width]
    model = BernoulliNB(alpha=alpha).fit(X, [0, 0, 1])
    expected = [(X[0] + X[1] + alpha) / (2 + 2 * alpha), (X[2] + alpha) / (1 + 2 * alpha)]
    assert_allclose(np.exp(model.feature_log_prob_), expected)


def test_bernoulli_without_a_threshold_refuses_counts():
    with pytest.raises(tb.InputError, match="must hold flags"):
        BernoulliNB(binarize=None).fit([[9], [0]], [0, 1])


@each_estimator
def test_an_undeclared_label_is_refused_and_nothing_is_learned(estimator):
    model = estimator().partial_fit([[1], [2]], [0, 1], classes=[0, 1])
    with pytest.raises(tb.InputError, match=r"label\(s\) 9 "):
        model.partial_fit([[1], [2], [3]], [1, 1, 9])
    assert model.class_count_.tolist() == [1, 1]


@each_estimator
def test_a_first_batch_that_fails_leaves_no_trace(estimator):
    model = estimator()
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit([[1], [np.nan]], [0, 1], classes=[0, 1])
    assert vars(model) == vars(estimator())


@each_estimator
def test_after_a_fit_that_fails_old_numbers_do_not_answer_under_new_labels(estimator):
    model = estimator().fit([[1], [2]], [0, 1])
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit([[1], [2]], ["a", "b"], [1, np.nan])
    with pytest.raises(NotFittedError):
        model.predict([[1]])


def test_an_unseen_category_is_named_with_its_remedy():
    model = CategoricalNB().fit([[0, 0], [1, 2]], [0, 1])
    with pytest.raises(tb.InputError, match=r"Row 1, column 1 of X has the category 3.*min_categories"):
        model.predict([[0, 2], [1, 3]])


def test_n_categories_covers_every_batch():
    model = CategoricalNB().partial_fit([[4, 0]], [0], classes=[0, 1]).partial_fit([[1, 2]], [1])
    assert model.n_categories_.tolist() == [5, 3]


@each_holder
def test_multinomial_without_smoothing(holder):
    model = MultinomialNB(alpha=0).fit(holder([[1, 1, 0], [0, 1, 3]]), [0, 1])
    assert_allclose(model.predict_proba(holder([[1, 0, 0], [0, 1, 0]])), [[1, 0], [2 / 3, 1 / 3]])
    with pytest.raises(tb.InputError, match="Row 1 of X has no most probable class"):
        model.predict(holder([[1, 0, 0], [1, 0, 1]]))


@each_holder
def test_bernoulli_without_smoothing(holder):
    model = BernoulliNB(alpha=0).fit(holder([[1, 0], [1, 1], [0, 1], [1, 1]]), [0, 0, 1, 1])
    assert_allclose(model.predict_proba(holder([[1, 0], [0, 1], [1, 1]])), [[1, 0], [0, 1], [0.5, 0.5]])


@each_holder
def test_complement_without_smoothing(holder):
    X = holder([[1, 1, 0], [0, 1, 3]])
    assert_array_equal(ComplementNB(alpha=0).fit(X, [0, 1]).predict_proba(X), np.eye(2))
    with pytest.raises(tb.InputError, match="norm=True"):
        ComplementNB(alpha=0, norm=True).fit(X, [0, 1])


@each_estimator
def test_negative_weights_are_refused(estimator):
    with pytest.raises(ValueError, match=r"Negative values.*sample_weight"):
        estimator().fit([[1], [2], [3]], [0, 1, 1], [1, 2, -1])


@pytest.mark.parametrize("estimator", DISCRETE)
@pytest.mark.parametrize("prior", [[5, -1], [0, 0], [np.nan, 1]])
def test_priors_that_cannot_be_probabilities_are_refused(estimator, prior):
    with pytest.raises(tb.InputError, match="class_prior"):
        estimator(class_prior=prior).fit([[1], [2]], [0, 1])


def test_a_damaged_sparse_matrix_is_refused():
    X = sparse.csr_array(np.eye(2))
    model = MultinomialNB().fit(X, [0, 1])
    X.indices[1] = 99
    with pytest.raises(tb.InputError, match="indices out of range"):
        model.predict(X)
