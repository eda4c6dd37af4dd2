"""Time `tallybayes.sklearn` against scikit-learn's own estimators, on one thread.

Usage: python benchmarks/estimators.py
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import naive_bayes
from threadpoolctl import threadpool_limits

import tallybayes.sklearn

COUNTING = ("MultinomialNB", "ComplementNB", "BernoulliNB")
# Rows, columns, classes, and how the table is held. Data frames give arrays in Fortran order.
DENSE = [
    (10_000, 20, 3, "float64", "C"),
    (200_000, 12, 2, "float64", "C"),
    (50_000, 60, 5, "float64", "F"),
    (10_000, 784, 10, "float32", "C"),
    (10_000, 1_000, 2, "int64", "C"),
    (10_000, 200, 100, "float64", "C"),
]
# Rows, columns, classes, words in a row, and the type: int64 from CountVectorizer, float64 from tf-idf.
SPARSE = [
    (25_000, 75_000, 2, 230, "int64"),
    (11_000, 100_000, 20, 250, "float64"),
    (10_000, 2_500, 77, 12, "int64"),
    (120_000, 60_000, 4, 38, "float64"),
]
REPEATS = 5


def measure() -> list[tuple[str, float, float]]:
    """For each case: its name, our best seconds, and scikit-learn's best seconds."""
    results = []
    with threadpool_limits(1):
        for name, shape, X, y in cases():
            models = getattr(tallybayes.sklearn, name)(), getattr(naive_bayes, name)()
            for verb, arguments in (("fit", (X, y)), ("predict", (X,))):
                calls = [partial(getattr(model, verb), *arguments) for model in models]
                # Taking turns spreads any other load on the machine over both.
                ours, theirs = zip(*([timed(call) for call in calls] for _ in range(REPEATS)), strict=True)
                results.append((f"{name}.{verb} {shape}", min(ours), min(theirs)))
    return results


def cases() -> Iterator[tuple[str, str, Any, Any]]:
    random = np.random.default_rng(0)
    for rows, width, classes, kind, order in DENSE:
        y = random.integers(classes, size=rows)
        counts = random.poisson(random.gamma(2, 0.5, (classes, width))[y])
        shape = f"dense {rows:,} x {width:,}, {classes} classes, order {order}"
        for name in ("GaussianNB", *COUNTING):
            yield name, f"{shape}, {kind}", np.asarray(counts, kind, order), y
        yield "CategoricalNB", f"{shape}, int64", np.asarray(counts, order=order), y
    for rows, width, classes, words, kind in SPARSE:
        X, y = documents(random, rows, width, words), random.integers(classes, size=rows)
        X = X.astype(kind)
        if kind == "float64":
            X.data *= random.random(X.nnz)
        for name in COUNTING:
            yield name, f"sparse {rows:,} x {width:,}, {classes} classes, {kind}", X, y


def documents(random: np.random.Generator, rows: int, width: int, words: int) -> Any:
    """Word counts that follow Zipf's law, with the common words scattered among the columns."""
    row = np.repeat(np.arange(rows, dtype=np.int32), random.poisson(words, rows))
    ranks = (width ** random.random(len(row))).astype(int) - 1
    column = random.permutation(width).astype(np.int32)[ranks]
    return sparse.csr_array((np.ones(len(row)), (row, column)), shape=(rows, width))


def timed(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    results = measure()
    for name, ours, theirs in results:
        print(f"{name:<76}{ours * 1e3:8.1f} ms{theirs * 1e3:8.1f} ms{theirs / ours:6.1f}x")
    ratios = [theirs / ours for _, ours, theirs in results]
    print(f"Geometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
