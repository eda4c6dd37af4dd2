"""The default model's accuracy on test sets, beside the peers' scores in `baselines.json`."""

from __future__ import annotations

import gzip
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from harness import Row, frame, texts, verdict

import tallybayes as tb

TABLES = ("adult", "credit_g", "house_votes", "mushroom", "spambase", "titanic")
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.
PRAISE = """good great excellent wonderful brilliant amazing superb fantastic enjoyable beautiful
perfect funny entertaining interesting charming touching clever original memorable impressive"""


def _peers(data: Path, group: str) -> dict[str, Any]:
    return json.loads((data / "baselines.json").read_text(encoding="utf-8"))[group]


def _scored(train: tuple[Any, Any], test: tuple[Any, Any]) -> Any:
    return tb.evaluate(tb.NaiveBayes().fit(*train), *test)


def _beside(name: str, ours: Sequence[Any], peers: Sequence[Sequence[dict[str, float]]]) -> Row:
    """The mean of our evaluations, and of each peer's."""
    cells = [f"{100 * mean(e.accuracy for e in ours):.1f}"]
    cells += [f"{mean(getattr(e, figure) for e in ours):.3f}" for figure in ("log_loss", "ece")]
    for scores in peers:
        accuracy, loss = (mean(score[figure] for score in scores) for figure in ("accuracy", "log_loss"))
        cells.append(f"{100 * accuracy:.1f} ({loss:.2f})")
    return name, *cells


def _table(ours: dict[str, Any], theirs: dict[str, Any], peers: dict[str, str]) -> Iterator[Row]:
    yield "Set", "Accuracy", "Log loss", "Calibration error", *peers.values()
    for name, evaluation in ours.items():
        yield _beside(f"`{name}`", [evaluation], [[theirs[name][peer]] for peer in peers])
    if len(ours) > 1:
        yield _beside("**Mean**", [*ours.values()], [[theirs[name][peer] for name in ours] for peer in peers])


def _targets(ours: dict[str, Any], **bounds: float) -> Row:
    cells = []
    for figure in ("accuracy", "log_loss", "ece"):
        bound, value = bounds.get(figure), mean(getattr(e, figure) for e in ours.values())
        met = bound and (100 * value >= bound if figure == "accuracy" else value <= bound)
        cells.append(verdict(f"{bound:g}", bool(met)) if bound else "")
    return "Target", *cells


def text_accuracy(data: Path) -> Iterator[Row]:
    theirs = _peers(data, "text")
    ours = {name: _scored(texts(data, name), texts(data, name, "test")) for name in theirs}
    peers = {
        "TfidfLinearSVC+temperature": "TF-IDF + SVM",
        "fastText": "fastText",
        "MultinomialNB": "`MultinomialNB`",
    }
    yield from _table(ours, theirs, peers)
    yield _targets(ours, accuracy=86.6, log_loss=0.36, ece=0.03)


def table_accuracy(data: Path) -> Iterator[Row]:
    ours = {name: _scored(frame(data, name), frame(data, name, "test")) for name in TABLES}
    peers = {"HistGradientBoosting": "Gradient boosting", "Khiops": "Khiops", "GaussianNB": "`GaussianNB`"}
    yield from _table(ours, _peers(data, "tables"), peers)
    yield _targets(ours, accuracy=88.5, log_loss=0.255)


def fashion(part: str) -> tuple[Any, Any]:
    images, labels = (
        np.frombuffer(
            gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=at
        )
        for name, at in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 28, 28), labels


def image_accuracy(data: Path) -> Iterator[Row]:
    ours = {"fashion_mnist": _scored(fashion("train"), fashion("t10k"))}
    peers = {"LogisticRegression": "Logistic regression", "GaussianNB default": "`GaussianNB`"}
    yield from _table(ours, _peers(data, "images"), peers)
    yield _targets(ours, accuracy=85)


def _at_least(what: str, share: float, target: float) -> Row:
    return what, f"{100 * share:.1f}%", verdict(f"at least {target:g}%", 100 * share >= target)


def _with_noise(table: Any, labels: list[str], random: np.random.Generator) -> tuple[Any, list[str]]:
    numbers = {f"noise_{at}": random.normal(size=len(table)) for at in range(10)}
    sizes = (2, 3, 4, 5, 8, 10, 15, 20, 50, 100)
    names = {
        f"noise_of_{n}": np.char.add("v", random.integers(n, size=len(table)).astype(str)) for n in sizes
    }
    return table.assign(**numbers, **names), labels


def behaviour(data: Path) -> Iterator[Row]:
    yield "Check", "Result", "Target"
    random = np.random.default_rng(0)
    small = []
    for name in _peers(data, "text"):
        (X, y), test = texts(data, name), texts(data, name, "test")
        for _ in range(3):
            chosen = random.choice(len(X), 100, replace=False)
            small.append(_scored(([X[at] for at in chosen], [y[at] for at in chosen]), test).accuracy)
    yield _at_least("Mean text accuracy from 100 training rows, three draws a set", mean(small), 62)

    model = tb.NaiveBayes().fit(*texts(data, "imdb"))
    answers = model.predict([f"it is not {word}" for word in PRAISE.split()])
    negative = answers == model.predict(["an awful, boring waste of time"])[0]
    yield _at_least('`imdb`: "it is not" and one of 20 words of praise, called negative', negative.mean(), 80)

    test, truth = texts(data, "banking77", "test")
    answers = tb.NaiveBayes().fit(*texts(data, "banking77")).decide(test, accuracy=0.95)
    right = [answer == label for answer, label in zip(answers, truth, strict=True) if answer is not None]
    yield _at_least("`banking77` with `accuracy=0.95`: rows answered", len(right) / len(truth), 85)
    yield _at_least("The same: right among those", mean(right), 94)

    parts = {name: (frame(data, name), frame(data, name, "test")) for name in (*TABLES, "airline_tweets")}
    clean = {name: _scored(*both) for name, both in parts.items()}
    yield _at_least("`adult` accuracy", clean["adult"].accuracy, 87.2)
    noisy = {name: _scored(*(_with_noise(*part, random) for part in parts[name])) for name in TABLES}
    rise = mean(noisy[name].log_loss - clean[name].log_loss for name in TABLES)
    yield (
        "Rise in the tables' mean log loss from 20 noise columns",
        f"{rise:.4f}",
        verdict("under 0.015", rise < 0.015),
    )
    whole = clean["airline_tweets"].log_loss
    alone = _scored(texts(data, "airline_tweets"), texts(data, "airline_tweets", "test")).log_loss
    yield (
        "`airline_tweets` log loss, all columns",
        f"{whole:.3f}",
        verdict(f"under {alone:.3f}, its text's", whole < alone),
    )
