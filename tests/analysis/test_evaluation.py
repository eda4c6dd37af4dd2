import json

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from support import T, textbook, topics

import tallybayes as tb
from tallybayes.analysis.evaluate import _Ranking


@pytest.mark.parametrize("classes", [2, 5])
def test_figures_equal_their_definitions(classes):
    model, (X, y) = textbook().fit(*topics(500, classes)), topics(1000, classes, seed=1)
    result, answers, probabilities = tb.evaluate(model, X, y), model.predict(X), model.predict_proba(X)
    right, confidence = answers == y, probabilities.max(axis=1)
    assert (result.rows, result.accuracy) == (1000, right.mean())
    assert result.interval == pytest.approx(stats.binomtest(right.sum(), 1000).proportion_ci(method="wilson"))
    assert result.log_loss == pytest.approx(metrics.log_loss(y, probabilities))
    assert result.auc == (
        pytest.approx(metrics.roc_auc_score(y, probabilities[:, 1]), abs=1e-5) if classes == 2 else None
    )
    bins = np.digitize(confidence, np.linspace(0, 1, 16), right=True)
    assert result.ece == pytest.approx(
        sum(abs((confidence - right)[bins == b].sum()) for b in set(bins)) / 1000
    )
    expected = np.transpose(metrics.precision_recall_fscore_support(y, answers))
    np.testing.assert_allclose([(c.precision, c.recall, c.f1, c.rows) for c in result.per_class], expected)
    matrix = metrics.confusion_matrix(y, answers) * (1 - np.eye(classes))
    assert (
        result.confusions[0].rows == matrix.max() and sum(c.rows for c in result.confusions) == matrix.sum()
    )
    for band in result.coverage:
        kept = confidence >= band.confidence
        assert (band.share, band.accuracy) == pytest.approx((kept.mean(), right[kept].mean()))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["rows"] == 1000


def test_unseen_labels_are_mistakes_and_are_named():
    with pytest.warns(tb.Notice, match="'eggs'"):
        result = tb.evaluate(textbook().fit(*T), ["cheap", "team"], ["spam", "eggs"])
    assert (result.accuracy, result.unseen) == (0.5, {"eggs": 1})
    assert result.log_loss == pytest.approx(-(np.log(14 / 17) + np.log(1e-15)) / 2)


def test_labels_match_across_types():
    assert tb.evaluate(textbook().fit(T[0], [1, 1, 0]), T[0], ["1.0", "1", "0"]).accuracy == 1
    assert textbook().fit(T[0], ["1", "1", "0"]).score(T[0], [1.0, 1.0, 0.0]) == 1


def test_rankings_stay_small_and_close():
    random, ranking = np.random.default_rng(0), _Ranking()
    for _ in range(12):
        values = random.random(100_000)
        ranking.add(values, random.random(100_000) < values)
    values, hits, misses = ranking.table()
    assert len(values) <= 400_000 and hits.sum() + misses.sum() == 1_200_000
    assert hits[values > 0.8].sum() / (hits + misses)[values > 0.8].sum() == pytest.approx(0.9, abs=0.003)
