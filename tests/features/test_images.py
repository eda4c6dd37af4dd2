"""Images that are missing, and where the evidence of an image is shown."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_same_counts, counts, squares

import tallybayes as tb


@pytest.mark.parametrize("tune", [False, True])
def test_a_missing_image_gives_no_evidence(tune):
    images, labels = squares(60, side=6)
    images[labels == "top"] = 0  # A missing image must not be taken for a black one.
    model = tb.NaiveBayes(tb.Image(ferns=20 if tune else None), tune=tune).fit(images, labels)
    asked = np.stack([np.full((6, 6), np.nan), np.zeros((6, 6))])
    probabilities = model.predict_proba(asked)
    assert_allclose(probabilities[0], [np.mean(labels == label) for label in model.classes_])
    assert probabilities[1, 1] > 0.9
    why = model.explain(asked)[0]
    assert [term.column for term in why.contributions] == [None] and "is missing" in why.ignored[0]


def test_a_missing_image_adds_no_patterns_and_can_be_forgotten():
    images, labels = squares(30, side=6)
    model, fresh = (tb.NaiveBayes(tb.Image(ferns=9)).fit(images, labels) for _ in range(2))
    model.partial_fit(np.full((1, 6, 6), np.nan), ["top"])
    assert_allclose(counts(model)["0.counts"].sum(), 30 * 9)
    assert_same_counts(model.forget(np.full((1, 6, 6), np.nan), ["top"]), fresh)
