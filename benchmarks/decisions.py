"""Rare classes, target accuracies and the audit, on real data."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Row, frame, texts, verdict

import tallybayes as tb

GIBBERISH = ["qwzx vbnm", "asdf ghjkl", "lorem ipsum dolor", "zzz the of", "blorp snark fizzle"]


def decisions(data: Path) -> Iterator[Row]:
    yield "Case", "Figure", "Result", "Target"
    yield from _rare_class(data)
    yield from _target_accuracy(data)
    yield from _audit(data)


def _thinned(X: Any, y: list[str], share: float) -> tuple[Any, Any]:
    """With only so many rows of the rarer class that they are this share of all."""
    labels = np.array(y)
    rare = labels == min(set(y), key=y.count)
    kept = ~rare | (np.cumsum(rare) <= (~rare).sum() * share / (1 - share))
    return X[kept], labels[kept]


def _rare_class(data: Path) -> Iterator[Row]:
    case = "`adult` thinned to 2% positives"
    train, (X, y) = (_thinned(*frame(data, "adult", part), 0.02) for part in ("train", "test"))
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always", tb.Notice)
        model = tb.NaiveBayes().fit(*train)
    told = any("flag" in str(notice.message) for notice in notices)
    yield case, "Training says how to flag", "yes" if told else "no", verdict("yes", told)
    tested, left_out = tb.evaluate(model, X, y), tb.evaluate(model, *train, learned=True)
    for name, key in ("Average precision", "average_precision"), ("ROC AUC", "auc"), ("Lift", "lift"):
        figures = model.summary().estimate[key], getattr(left_out, key), getattr(tested, key)
        yield "", f"{name}: estimated, left out, tested", ", ".join(f"{x:.3g}" for x in figures), ""
    for option, target in ("recall", 0.5), ("recall", 0.8), ("precision", 0.3), ("precision", 0.6):
        flagged = model.decide(X, flag=tested.rarer, **{option: target}) == tested.rarer
        found_recall, found_precision = flagged[y == tested.rarer].mean(), (y[flagged] == tested.rarer).mean()
        result = f"{flagged.sum():,} flagged: recall {found_recall:.1%}, precision {found_precision:.1%}"
        yield "", f"`{option}={target}`", result, ""


def _target_accuracy(data: Path) -> Iterator[Row]:
    model = tb.NaiveBayes().fit(*texts(data, "banking77"))
    X, y = texts(data, "banking77", "test")
    # The first target is below the estimate, so that only the rule against near guesses holds answers back.
    for at, accuracy in enumerate((0.85, 0.95, 0.99)):
        answers = model.decide(X, accuracy=accuracy)
        given = np.not_equal(answers, None)
        right = (answers == np.array(y))[given].mean()
        guesses = np.not_equal(model.decide(GIBBERISH, accuracy=accuracy), None).sum()
        result = (
            f"from {model.threshold(accuracy=accuracy):.2f}: {given.mean():.1%} answered, {right:.1%} right; "
            f"{guesses} of {len(GIBBERISH)} nonsense texts answered"
        )
        met = right >= accuracy - 0.01 and not guesses
        yield (
            "" if at else "`banking77`",
            f"`accuracy={accuracy}`",
            result,
            verdict("right; no nonsense", met),
        )


def _audit(data: Path) -> Iterator[Row]:
    X, y = texts(data, "banking77")
    classes, codes = np.unique(y, return_inverse=True)
    random = np.random.default_rng(0)
    swapped = random.choice(len(y), 500, replace=False)
    codes[swapped] = (codes[swapped] + random.integers(1, len(classes), 500)) % len(classes)
    first = tb.audit(tb.NaiveBayes().fit(X, classes[codes]), X, classes[codes])[:500]
    found = [doubt for doubt in first if doubt.row in swapped]
    share, mended = len(found) / 500, np.mean([doubt.suggestion == y[doubt.row] for doubt in found])
    case = "`banking77` with 500 labels swapped"
    yield case, "Swapped rows among the audit's first 500", f"{share:.1%}", verdict("90%", share >= 0.9)
    yield "", "Of those, suggested their true label", f"{mended:.1%}", ""
