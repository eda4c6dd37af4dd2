"""Fitting and predicting on lists of Python strings."""

from __future__ import annotations

import ctypes
import math
import re
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import fasttext
from harness import (
    COMPARISON,
    LONG_TEXTS,
    Row,
    best,
    faster,
    fit_then_predict,
    megabytes,
    texts,
    timed,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import tallybayes as tb

PIPELINE = "`CountVectorizer` + `MultinomialNB`"
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Like ours: one character of a script without spaces, a word, or a sign.
_LIKE_TOKENS = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|\S"


def pipeline(ngrams: int = 1, **options: Any) -> Any:
    return make_pipeline(CountVectorizer(ngram_range=(1, ngrams), **options), MultinomialNB())


def textbook(ngrams: int = 1, n_jobs: int = 1) -> tb.NaiveBayes:
    return tb.NaiveBayes(tb.Text(ngrams=ngrams), tune=False, n_jobs=n_jobs)


def textbook_speed(data: Path) -> Iterator[Row]:
    yield COMPARISON
    for name in LONG_TEXTS:
        rows = *texts(data, name), texts(data, name, "test")[0]
        for ngrams, what, targets in (1, "words", (30, 30)), (2, "words and pairs", (70, 40)):
            makers = partial(textbook, ngrams), partial(pipeline, ngrams)
            ours, theirs = best(*(fit_then_predict(make, *rows) for make in makers), rounds=3)
            for verb, *seconds, target in zip(("fit", "predict"), ours, theirs, targets, strict=True):
                yield faster(f"`{name}`, {what}, {verb}", seconds[0], PIPELINE, seconds[1], target)
    for name in ("waimai_zh", "langid"):
        X, y = texts(data, name)
        copies = math.ceil(20 / megabytes(X))
        makers = textbook, partial(pipeline, token_pattern=_LIKE_TOKENS)
        runs = (fit_then_predict(make, X * copies, y * copies, X * copies) for make in makers)
        for verb, ours, theirs in zip(("fit", "predict"), *best(*runs, rounds=3), strict=True):
            yield faster(f"`{name}` × {copies}, words, {verb}", ours, "the same, like tokens", theirs, 15)


def threads(data: Path) -> Iterator[Row]:
    yield COMPARISON
    for name in LONG_TEXTS:
        rows = *texts(data, name), texts(data, name, "test")[0]
        for ngrams, what in (1, "words"), (2, "words and pairs"):
            runs = (fit_then_predict(partial(textbook, ngrams, n_jobs), *rows) for n_jobs in (2, 1))
            for verb, two, one in zip(("fit", "predict"), *best(*runs, rounds=9), strict=True):
                yield faster(f"`{name}`, {what}, {verb}, two threads", two, "one thread", one, 1.7)


def tuned_speed(data: Path) -> Iterator[Row]:
    yield COMPARISON
    for name in LONG_TEXTS:
        (X, y), test = texts(data, name), texts(data, name, "test")[0]
        fast_text = _fast_text(X, y)

        def peers(X: Any = X, y: Any = y, test: Any = test, fast_text: Any = fast_text) -> list[float]:
            svm = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
            spaced = _spaced(test)
            return [
                timed(pipeline().fit, X, y),
                timed(svm.fit, X, y),
                timed(lambda: fast_text.predict(_spaced(test))),
                timed(fast_text.predict, spaced),
            ]

        ours = fit_then_predict(partial(tb.NaiveBayes, n_jobs=1), X, y, test)
        (fit, predict), (plain, svm, from_raw, from_spaced) = best(ours, peers, rounds=3)
        yield faster(f"`{name}`, tuned fit", fit, f"{PIPELINE}, untuned", plain, 2)
        yield faster(f"`{name}`, tuned fit", fit, "TF-IDF on words and pairs + `LinearSVC`", svm, 20)
        work = f"`{name}`, tuned predict"
        yield faster(work, predict, "fastText with pairs, from raw text", from_raw, 4)
        yield faster(work, predict, "the same, its text lower-cased and spaced beforehand", from_spaced, 4)


def _spaced(raw: list[str]) -> list[str]:
    """fastText splits only at spaces. This is how the text was prepared for its accuracy figures."""
    return [" ".join(re.sub(r"[^\w\s]", r" \g<0> ", text.lower()).split()) for text in raw]


def _fast_text(X: list[str], y: list[str]) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "train.txt")
        lines = (f"__label__{label} {text}\n" for text, label in zip(_spaced(X), y, strict=True))
        path.write_text("".join(lines), encoding="utf-8")
        # More epochs would not change how fast it predicts.
        return fasttext.train_supervised(str(path), wordNgrams=2, epoch=1, thread=1, verbose=0)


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
        )
        yield f"`{name}`", *(f"{megabytes(X) / seconds:,.0f}" for steps in laps for seconds in steps)
