"""NaiveBayes in scikit-learn's hands."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import T

import tallybayes as tb

EXPECTED_FAILURES = {
    "check_fit1d": "a flat X is one column, as a list of texts is",
    "check_supervised_y_2d": "a y of one column is unambiguous, so it gets no warning",
}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 5))
Y = X[:, 1] + X[:, 3] + RANDOM.normal(size=400) / 3 > 0


@parametrize_with_checks([tb.NaiveBayes()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_metadata_routing_passes_weights_and_groups_only_where_asked():
    weights, groups = RANDOM.integers(1, 3, 400), np.arange(400) // 4
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(StandardScaler(), tb.NaiveBayes()).fit(X, Y).score(X, Y) > 0.85
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            cross_validate(tb.NaiveBayes(), X, Y, params={"sample_weight": weights})
        model = tb.NaiveBayes().set_fit_request(sample_weight=True, groups=True)
        model = pickle.loads(pickle.dumps(clone(model.set_score_request(sample_weight=False))))
        params = {"sample_weight": weights, "groups": groups}
        folds = cross_validate(model, X, Y, cv=GroupKFold(2), params=params, return_estimator=True)
    summaries = [fitted.summary() for fitted in folds["estimator"]]
    assert sum(summary.rows for summary in summaries) == weights.sum()
    assert [summary.estimate["held_out"] for summary in summaries] == ["groups"] * 2


def test_an_untrained_model_raises_both_libraries_errors():
    with pytest.raises(NotFittedError) as caught:
        tb.NaiveBayes().predict(X)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), tb.InputError)
    assert not any(hasattr(tb.NaiveBayes(), name) for name in ("classes_", "feature_importances_"))


@pytest.mark.parametrize("tune", [True, False])
def test_selectors_find_the_columns_that_matter(tune):
    model = tb.NaiveBayes(tune=tune)
    for selector in RFE(model, n_features_to_select=2), SelectFromModel(model):
        assert np.flatnonzero(selector.fit(X, Y).get_support()).tolist() == [1, 3]


def test_the_attributes_follow_the_input_columns_dropped_ones_included():
    model = tb.NaiveBayes({"b": None}).fit(pd.DataFrame(X, columns=list("edcba")), Y)
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (5, list("edcba"))
    shares = model.feature_importances_
    assert (shares.argmax(), shares[3], shares.sum()) == (1, 0, pytest.approx(1))
    assert not hasattr(tb.NaiveBayes().fit(X, Y), "feature_names_in_")
    assert tb.NaiveBayes().fit(*T).feature_importances_.tolist() == [1]
