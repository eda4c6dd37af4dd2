"""Tables that were fitted apart differ in their derived parts, and add up without them."""

import warnings

import numpy as np
import pytest
from support import assert_same_counts

import tallybayes as tb


def crossed(n, seed):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, n)).round(2)  # Few enough values for a histogram to keep them all.
    return {"a": a, "b": b, "c": c}, 2 * a * b + 2 * c + random.logistic(size=n) > 0


def test_the_sum_reads_each_column_as_tuning_would_alone_and_says_so():
    left, right, (asked, _) = crossed(900, 0), crossed(900, 1), crossed(200, 2)
    first, second = tb.NaiveBayes().fit(*left), tb.NaiveBayes().fit(*right)
    with pytest.warns(tb.Notice, match="leaves those out.*--like"):
        total = first + second
    plain = tb.NaiveBayes(interactions=False).fit(*left).partial_fit(*right)
    assert_same_counts(total, plain)
    np.testing.assert_allclose(total.predict_proba(asked), plain.predict_proba(asked), atol=0.02)
    with warnings.catch_warnings(action="error"):
        assert_same_counts(total - second, tb.NaiveBayes(interactions=False).fit(*left))


def test_the_remedy_keeps_the_interactions():
    first, asked = tb.NaiveBayes().fit(*crossed(900, 0)), crossed(2000, 2)
    with warnings.catch_warnings(action="error"):
        whole = first + first.blank().partial_fit(*crossed(900, 1))
    apart = first + tb.NaiveBayes().fit(*crossed(900, 1))
    assert whole.score(*asked) > apart.score(*asked) + 0.02
