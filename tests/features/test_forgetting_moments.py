"""Subtracting moments leaves rounding behind. It must neither refuse a sound forget nor pass for data."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import textbook

import tallybayes as tb


def column(values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("kind", [tb.Gaussian(), tb.Poisson(alpha=0)], ids=repr)
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (0, 0.1), (0, 1e-9), (0, 1e6), (0.1, 1), (1.7e9, 1)])
def test_forgetting_all_that_varied_leaves_a_constant(kind, offset, unit):
    asked = offset + unit * column([0, 1, 3])
    for zeros, gone, weight in product([1, 2, 6, 999], [[1], [3, 1], [100, 7, 1]], [1, 0.3]):
        kept = offset + column([0] * (zeros + 1)), ["a"] * zeros + ["b"]
        values = offset + unit * column(gone)
        model = textbook(kind).fit(
            np.r_[values, kept[0]], ["a"] * len(gone) + kept[1], [weight] * len(gone) + [1] * (zeros + 1)
        )
        for value in values:
            model.forget([value], ["a"], [weight])
        assert_allclose(model.predict_proba(asked), textbook(kind).fit(*kept).predict_proba(asked), atol=1e-3)


def test_one_class_forgets_its_only_one():
    model = textbook().fit(column([0, 0, 1]), ["a"] * 3).forget([[1]], ["a"])
    fresh = textbook().fit(column([0, 0]), ["a"] * 2)
    for each in model, fresh:
        each.partial_fit(column([2, 4]), ["b"] * 2)
    assert_allclose(model.predict_log_proba(column([0, 1e-4])), fresh.predict_log_proba(column([0, 1e-4])))


@pytest.mark.parametrize("outlier", [1e13, 1e17, 1e30, 1e100])
def test_ordinary_values_are_not_taken_for_zeros_after_a_huge_outlier(outlier):
    model = textbook().fit(column([-1, 1, outlier]), ["a"] * 3)
    with pytest.raises(tb.InputError, match="lost its digits"):
        model.forget([[outlier]], ["a"])


def test_a_value_that_was_never_learned_is_still_refused():
    model = textbook().fit(column([0, 0, 1]), ["a"] * 3)
    with pytest.raises(tb.InputError, match="do not account for"):
        model.forget([[1.001]], ["a"])
