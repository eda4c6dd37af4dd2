"""The tuned default on tables: speed beside gradient boosting, size, and how costs grow."""

from __future__ import annotations

import io
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import memory
import numpy as np
import peers
import pyarrow.parquet as pq
from harness import COMPARISON, Row, best, duration, fit_then_predict, frame, size, timed, verdict, within
from sklearn.base import clone

import tallybayes as tb

# Test log losses of the first release, which had no regions and no joint Gaussian.
FIRST_RELEASE = {
    "adult": 0.275,
    "credit_g": 0.453,
    "house_votes": 0.157,
    "kr_vs_kp": 0.084,
    "mushroom": 0.010,
    "nursery": 0.032,
    "pendigits": 0.081,
    "phoneme": 0.316,
    "segment": 0.059,
    "spambase": 0.155,
    "splice": 0.090,
    "titanic": 0.453,
    "vehicle": 0.574,
    "vowel": 2.297,
    "waveform": 0.314,
    "wine_white": 1.089,
}
_LESSONS = 100


def table_speed(data: Path) -> Iterator[Row]:
    """One thread. We are given the frame as it is; boosting's categories are numbered before it is timed."""
    yield (
        *("Set", "Fit", "Times as fast as boosting", "Predict", "Times as fast as boosting"),
        *("File", "Log loss less the first release's", "Target"),
    )
    ratios, sizes, rises = [], [], []
    default = partial(tb.NaiveBayes, n_jobs=1)
    for name in peers.table_sets(data):
        (X, y), (test, truth) = frame(data, name), frame(data, name, "test")
        model, file = default().fit(X, y), io.BytesIO()
        model.save(file)
        sizes.append(file.tell())
        rises.append(tb.evaluate(model, test, truth).log_loss - FIRST_RELEASE.get(name, np.nan))
        encoder, boosting = (step for _, step in peers.boosting(X).steps)
        peer = fit_then_predict(
            partial(clone, boosting), encoder.fit_transform(X), y, encoder.transform(test)
        )
        ours, theirs = best(fit_then_predict(default, X, y, test), peer, rounds=2)
        ratios.append(np.divide(theirs, ours))
        timings = (cell for at in (0, 1) for cell in (duration(ours[at]), f"{ratios[-1][at]:.1f}"))
        yield f"`{name}`", *timings, size(sizes[-1]), f"{rises[-1]:+.3f}"
    fit, predict = map(geometric_mean, zip(*ratios, strict=True))
    largest, worst = max(sizes), np.nanmax(rises)
    targets = (
        verdict("fit 3×", fit >= 3),
        verdict("predict 2×", predict >= 2),
        verdict("3 MB", largest <= 3e6),
        verdict("+0.01", worst <= 0.01),
    )
    yield (
        "**Geometric mean, or the worst**",
        *("", f"{fit:.1f}", "", f"{predict:.1f}", size(largest), f"{worst:+.3f}", "; ".join(targets)),
    )


def table_costs(data: Path) -> Iterator[Row]:
    yield COMPARISON
    yield from _ten_times_the_rows(data)

    (X, y), (test, truth) = frame(data, "adult"), frame(data, "adult", "test")
    rows = [[row] for row in test[: _LESSONS + 1].to_dict("records")]

    def lessons(interactions: bool) -> list[float]:
        model = tb.NaiveBayes(n_jobs=1, interactions=interactions).fit(X, y)

        def run() -> None:
            for at in range(_LESSONS):
                model.partial_fit(rows[at], truth[at : at + 1]).predict(rows[at + 1])

        return [timed(run) / _LESSONS]

    (one,), (other,) = best(partial(lessons, True), partial(lessons, False), rounds=2)
    yield within(
        "`adult`: learn one row, then predict one", one, "`interactions=False`", other, None, duration
    )

    many = _one_row_of_many_classes(100_000)
    yield within(
        "Arrays made for one row of a tuned table with 100,000 classes", many, "its scores", 8e5, None
    )


def _ten_times_the_rows(data: Path) -> Iterator[Row]:
    table = pq.read_table(data / "adult" / "train.parquet")
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{copies}.parquet") for copies in (1, 10)]
        for path in paths:
            with pq.ParquetWriter(path, table.schema) as writer:
                for _ in range(int(path.stem)):
                    writer.write_table(table)
        one, ten = (
            min(memory._alone(memory._command, path, ["--jobs", "1"]) for _ in range(2)) for path in paths
        )
    work = "`train` on ten times the rows of `adult`"
    yield within(f"{work}: time", ten[0], "its own rows", one[0], 11, duration)
    yield within(f"{work}: whole process", ten[1], "its own rows", one[1], 1.3)


def _one_row_of_many_classes(n_classes: int) -> int:
    random, y = np.random.default_rng(0), np.arange(2 * n_classes) // 2
    X: dict[str, Any] = {name: y + random.normal(0, 50, len(y)) for name in "abc"} | {
        "d": (y % 9).astype(str)
    }
    model = tb.NaiveBayes().fit(X, y)
    tracemalloc.start()
    model.predict({name: column[:1] for name, column in X.items()})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
