"""What the benchmarks share: data, taking turns with a peer, and the rows of a table."""

from __future__ import annotations

import gc
import hashlib
import os
import pickle
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pyarrow.parquet as pq

import tallybayes as tb
from tallybayes.atomic import replacing

LONG_TEXTS = ("imdb", "20news")
COMPARISON = ("Work", "Ours", "Peer", "Its figure", "Ratio", "Target")

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tallybayes-benchmarks"

Value = TypeVar("Value")
Row = Sequence[str]


def texts(data: Path, name: str, part: str = "train") -> tuple[list[str], list[str]]:
    table = pq.read_table(data / name / f"{part}.parquet", columns=["text", "label"])
    return table["text"].to_pylist(), table["label"].to_pylist()


def frame(data: Path, name: str, part: str = "train") -> tuple[Any, list[str]]:
    table = pq.read_table(data / name / f"{part}.parquet").to_pandas()
    return table.drop(columns="label"), table["label"].tolist()


def cached(key: str, compute: Callable[[], Value]) -> Value:
    """For what is slow and never changes: a peer's accuracy, or a set's vectors. Never for a timing."""
    path = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.pickle"
    if not path.exists():
        result = pickle.dumps(compute())
        CACHE.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(result)
    return pickle.loads(path.read_bytes())


def megabytes(strings: Iterable[str]) -> float:
    return sum(len(string.encode()) for string in strings) / 1e6


def timed(call: Callable[..., object], *arguments: Any) -> float:
    gc.collect()
    start = time.perf_counter()
    result = call(*arguments)
    seconds = time.perf_counter() - start
    del result  # Freeing a model is not part of making it.
    return seconds


def best(*runs: Callable[[], Sequence[float]], rounds: int = 5) -> list[list[float]]:
    """Each run's least seconds for each of its steps. Taking turns spreads any other load over all."""
    laps = [[run() for run in runs] for _ in range(rounds)]
    return [[min(step) for step in zip(*mine, strict=True)] for mine in zip(*laps, strict=True)]


def fit_then_predict(make: Callable[[], Any], X: Any, y: Any, test: Any) -> Callable[[], tuple[float, float]]:
    def fit(model: Any) -> None:
        model.fit(X, y)
        if isinstance(model, tb.NaiveBayes):
            # The peers take logarithms of their counts in fit. We put that off until it is needed.
            model.predict(test[:1])

    def run() -> tuple[float, float]:
        model = make()
        return timed(fit, model), timed(model.predict, test)

    return run


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def size(count: float) -> str:
    return f"{count / 1e6:,.{0 if count >= 1e8 else 1}f} MB"


def verdict(target: str, met: bool) -> str:
    return target if met else f"{target} (**missed**)"


def faster(work: str, ours: float, peer: str, theirs: float, target: float | None = None) -> Row:
    ratio = theirs / ours
    goal = verdict(f"{target:g}×", ratio >= target) if target else ""
    return work, duration(ours), peer, duration(theirs), f"{ratio:.3g}× as fast", goal


def within(
    work: str, ours: float, peer: str, theirs: float, most: float | None, unit: Callable[[float], str] = size
) -> Row:
    ratio = ours / theirs
    goal = verdict(f"at most {most:g}", ratio <= most) if most else ""
    return work, unit(ours), peer, unit(theirs), f"{ratio:.3g} of it", goal
