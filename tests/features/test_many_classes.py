"""With very many classes, histograms and pairs work out only the scores that are asked for."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import people, take

import tallybayes as tb
from tallybayes.features.shared import cell_tables

pytestmark = pytest.mark.filterwarnings("ignore::tallybayes.Notice")


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize("bandwidth", [0, 0.1])
def test_scores_made_on_demand_equal_those_of_the_whole_table(monkeypatch, tune, bandwidth):
    X, _ = people(400)
    X = {name: X[name] for name in ("age", "income", "member")}
    y = (X["income"] > np.median(X["income"])) ^ X["member"]
    model = tb.NaiveBayes({"age": tb.Histogram(bandwidth=bandwidth)}, tune=tune).fit(X, y)
    whole = model.predict_log_proba(X)
    monkeypatch.setattr(cell_tables, "_SMALL", 0)
    reopened = pickle.loads(pickle.dumps(model))
    for row in range(0, 400, 20):
        assert_allclose(reopened.predict_log_proba(take(X, [row]))[0], whole[row], atol=1e-9)


def test_one_row_needs_no_table_of_values_by_classes():
    n_classes, random = 20_000, np.random.default_rng(0)
    model = tb.NaiveBayes().fit({"x": np.arange(200.0)}, np.arange(200) // 100)
    model.partial_fit({"x": random.normal(size=n_classes)}, np.arange(n_classes))
    tracemalloc.start()
    model.predict({"x": [0.5]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 8 * n_classes  # The table would have 258 rows.
