"""Arrays of numbers, by the textbook."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import estimators
import numpy as np
from harness import COMPARISON, Row, best, duration, faster, fit_then_predict, timed, verdict, within
from sklearn.naive_bayes import GaussianNB

import tallybayes as tb


def array_speed(data: Path) -> Iterator[Row]:
    yield COMPARISON
    random = np.random.default_rng(0)
    X, y = random.random((60_000, 784), np.float32), random.integers(10, size=60_000)
    textbook = partial(tb.NaiveBayes, tune=False, n_jobs=1)
    ours, theirs, (read,) = best(
        fit_then_predict(textbook, X, y, X), fit_then_predict(GaussianNB, X, y, X), lambda: [timed(X.max)]
    )
    for verb, one, other, target in zip(("fit", "predict"), ours, theirs, (10, 15), strict=True):
        work = f"Gaussian {verb}, 60,000 × 784 float32"
        yield faster(work, one, "`GaussianNB`", other, target)
        yield within(work, one, "one read of the array", read, None, duration)
    tracemalloc.start()
    textbook().fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield within("Arrays made by that fit and predict", peak, "the input", X.nbytes, 0.1)


def drop_in(data: Path) -> Iterator[Row]:
    yield "Estimator", "Cases", "Times as fast: geometric mean", "Least", "Most"
    ratios = {name: theirs / ours for name, ours, theirs in estimators.measure()}
    for estimator in dict.fromkeys(name.partition(".")[0] for name in ratios):
        mine = [ratio for name, ratio in ratios.items() if name.startswith(estimator)]
        yield f"`{estimator}`", str(len(mine)), *(f"{pick(mine):.1f}" for pick in (geometric_mean, min, max))
    mean, least = geometric_mean(ratios.values()), min(ratios.values())
    yield "All", str(len(ratios)), f"{mean:.1f}", f"{least:.1f}", f"{max(ratios.values()):.1f}"
    yield "Target", "", verdict("3", mean >= 3), verdict("1", least >= 1), ""
