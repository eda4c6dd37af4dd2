"""Fitting and predicting on lists of Python strings."""

from __future__ import annotations

import ctypes
import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import (
    COMPARISON,
    LONG_TEXTS,
    Row,
    best,
    duration,
    faster,
    fit_then_predict,
    megabytes,
    texts,
    timed,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import tallybayes as tb

PIPELINE = "`CountVectorizer` + `MultinomialNB`"
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Like ours: one character of a script without spaces, a word, or a sign.
_LIKE_TOKENS = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|\S"


def pipeline(ngrams: int = 1, **options: Any) -> Any:
    return make_pipeline(CountVectorizer(ngram_range=(1, ngrams), **options), MultinomialNB())


def textbook(ngrams: int = 1, n_jobs: int = 1) -> tb.NaiveBayes:
    return tb.NaiveBayes(tb.Text(ngrams=ngrams), tune=False, n_jobs=n_jobs)


def _against_slow_peer(ours: Callable[[], Any], theirs: Callable[[], Any]) -> list[list[float]]:
    """A run that takes many seconds averages out other load by itself, so it is made once."""
    return [*best(ours, rounds=3), *best(theirs, rounds=1)]


def textbook_speed(data: Path) -> Iterator[Row]:
    yield COMPARISON
    for name in LONG_TEXTS:
        rows = *texts(data, name), texts(data, name, "test")[0]
        for ngrams, what, targets in (1, "words", (30, 30)), (2, "words and pairs", (70, 40)):
            makers = partial(textbook, ngrams), partial(pipeline, ngrams)
            ours, theirs = _against_slow_peer(*(fit_then_predict(make, *rows) for make in makers))
            for verb, *seconds, target in zip(("fit", "predict"), ours, theirs, targets, strict=True):
                yield faster(f"`{name}`, {what}, {verb}", seconds[0], PIPELINE, seconds[1], target)
    for name in ("waimai_zh", "langid"):
        X, y = texts(data, name)
        copies = math.ceil(20 / megabytes(X))
        makers = textbook, partial(pipeline, token_pattern=_LIKE_TOKENS)
        runs = (fit_then_predict(make, X * copies, y * copies, X * copies) for make in makers)
        for verb, ours, theirs in zip(("fit", "predict"), *_against_slow_peer(*runs), strict=True):
            yield faster(f"`{name}` × {copies}, words, {verb}", ours, "the same, like tokens", theirs, 15)


def threads(data: Path) -> Iterator[Row]:
    yield COMPARISON
    for name in LONG_TEXTS:
        rows = *texts(data, name), texts(data, name, "test")[0]
        for what, make, targets in (
            ("default", tb.NaiveBayes, (1.6, None)),
            ("textbook, words", partial(textbook, 1), (1.7, 1.7)),
            ("textbook, words and pairs", partial(textbook, 2), (1.7, 1.7)),
        ):
            runs = (fit_then_predict(partial(make, n_jobs=n_jobs), *rows) for n_jobs in (2, 1))
            laps = best(*runs, rounds=5)
            for verb, two, one, target in zip(("fit", "predict"), *laps, targets, strict=True):
                yield faster(f"`{name}`, {what}, {verb}, two threads", two, "one thread", one, target)


def tuned_speed(data: Path) -> Iterator[Row]:
    """Predicting with the default. `default_fit` times its fit."""
    yield COMPARISON
    for name in LONG_TEXTS:
        (X, y), test = texts(data, name), texts(data, name, "test")[0]
        ours, theirs, prepared = tb.NaiveBayes(n_jobs=1).fit(X, y), _fast_text(X, y), _prepared(test)
        ours.predict(test[:1])
        (predict,), (peer,) = best(
            partial(_lap, ours.predict, test), partial(_lap, theirs.predict, prepared), rounds=2
        )
        yield faster(f"`{name}`, predict", predict, "fastText with pairs, its text prepared untimed", peer, 6)


def _prepared(strings: list[str]) -> list[str]:
    """As fastText wants its text: in lower case, with spaces around the punctuation."""
    return [" ".join(re.sub(r"([^\w\s])", r" \1 ", text.lower()).split()) for text in strings]


def _lap(call: Callable[..., object], *arguments: Any) -> list[float]:
    return [timed(call, *arguments)]


def _fast_text(X: list[str], y: list[str]) -> Any:
    import fasttext

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "train.txt")
        lines = (f"__label__{label} {text}\n" for text, label in zip(_prepared(X), y, strict=True))
        path.write_text("".join(lines), encoding="utf-8")
        # More epochs would not change how fast it predicts.
        return fasttext.train_supervised(str(path), wordNgrams=2, epoch=1, thread=1, verbose=0)


def model_file_speed(data: Path) -> Iterator[Row]:
    """What surrounds the default's fit on `imdb`, with all cores."""
    yield "Work", "Time", "Times the fit in memory"
    X, y = texts(data, "imdb")
    model = tb.NaiveBayes().fit(X, y)
    with tempfile.TemporaryDirectory() as scratch:
        path, rows = Path(scratch, "model.tally"), data / "imdb" / "train.parquet"
        command = [sys.executable, "-m", "tallybayes", "train", rows, "--target", "label", "-o", path]
        works: dict[str, Callable[[], object]] = {
            "Fit in memory": lambda: tb.NaiveBayes().fit(X, y).predict(X[:1]),
            "`tallybayes train`, the whole process": partial(
                subprocess.run, command, check=True, capture_output=True
            ),
            "Save": partial(model.save, path),
            "Load, to a first answer": lambda: tb.load(path).predict(X[:1]),
        }
        laps = best(*(partial(_lap, work) for work in works.values()), rounds=3)
    for work, (seconds,) in zip(works, laps, strict=True):
        yield work, duration(seconds), f"{seconds / laps[0][0]:.2g}"


def throughput(data: Path) -> Iterator[Row]:
    yield (
        "MB/s, one thread",
        "Split and hash only",
        "Words: fit",
        "predict",
        "Pairs: fit",
        "predict",
        "Tuned: fit",
        "predict",
    )
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, "bare_pass.so")
        source = Path(__file__).with_name("bare_pass.c")
        subprocess.run(["cc", "-O3", "-shared", "-fPIC", "-o", built, source], check=True)
        bare = ctypes.CDLL(str(built)).split_and_hash
    for name in LONG_TEXTS:
        X, y = texts(data, name)
        joined = " ".join(X).encode()
        makers = textbook, partial(textbook, 2), partial(tb.NaiveBayes, n_jobs=1)
        laps = best(
            lambda joined=joined: [timed(bare, joined, ctypes.c_size_t(len(joined)))],
            *(fit_then_predict(make, X, y, X) for make in makers),
            rounds=2,
        )
        yield f"`{name}`", *(f"{megabytes(X) / seconds:,.0f}" for steps in laps for seconds in steps)
