"""Peak memory, each figure from a process of its own. Linux only."""

from __future__ import annotations

import io
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import costly
import numpy as np
import pyarrow.parquet as pq
from harness import COMPARISON, LONG_TEXTS, Row, duration, size, texts, verdict, within

import tallybayes as tb

# A child's peak starts from its parent's size, so a small process starts the command and measures it.
_CAPPED = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
ended = subprocess.run([sys.executable, "-m", "tallybayes", *sys.argv[1:]], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(ended.returncode, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def memory(data: Path) -> Iterator[Row]:
    yield COMPARISON
    for name in LONG_TEXTS:
        for ngrams, what in (1, "words"), (2, "words and pairs"):
            ours, theirs = (_alone(_text_fit, data, name, ngrams, peer) for peer in (False, True))
            yield within(f"Memory added by a fit of `{name}`, {what}", ours, "scikit-learn's", theirs, 1)
    many, few = (_alone(_wide_fit, classes) for classes in (2000, 20))
    yield within("2,000 classes, a million features", many, "20 classes, as many counts", few, 2)

    with tempfile.TemporaryDirectory() as scratch:
        reviews = pq.read_table(data / "imdb" / "train.parquet")
        for copies in (1, 10):
            with pq.ParquetWriter(Path(scratch, f"{copies}.parquet"), reviews.schema) as writer:
                for _ in range(copies):
                    writer.write_table(reviews)
        for flags, most_time, most_memory in (["--no-tune"], 11, 1.3), ([], None, None):
            one, ten = (
                min(_alone(_command, Path(scratch, f"{copies}.parquet"), flags) for _ in range(3))
                for copies in (1, 10)
            )
            work = f"`{' '.join(['train', *flags])}` on ten copies of `imdb`, all cores"
            yield within(f"{work}: time", ten[0], "one copy", one[0], most_time, duration)
            yield within(f"{work}: whole process", ten[1], "one copy", one[1], most_memory)


def costs(data: Path) -> Iterator[Row]:
    """Inputs that are small beside what a careless reader would make of them, and inputs at a limit."""
    yield "Work, under a cap of 4 GB", "Outcome", "Processor time", "Whole process", "Target"
    with tempfile.TemporaryDirectory() as scratch:
        for case in costly.cases(Path(scratch)):
            status, seconds, peak = _capped(case.arguments, scratch)
            outcome = {0: "done", 1: "refused"}.get(status, f"status {status}")
            met = outcome == case.outcome and peak <= case.most_bytes and seconds <= case.most_seconds
            target = f"{case.outcome} within {case.most_seconds} s and {size(case.most_bytes)}"
            yield case.work, outcome, duration(seconds), size(peak), verdict(target, met)


def _capped(arguments: list[str], folder: str) -> tuple[int, float, int]:
    """A command's status, its processor seconds, and the peak memory of the largest of its processes."""
    ended = subprocess.run(
        [sys.executable, "-c", _CAPPED, *arguments], cwd=folder, capture_output=True, text=True
    )
    status, seconds, peak = ended.stdout.split()
    # A crash and a lack of memory also end with 1, but are no refusals.
    is_refusal = "Error: " in ended.stderr and not re.search("Traceback|Out of memory", ended.stderr)
    return int(status) if is_refusal or status != "1" else 70, float(seconds), 1024 * int(peak)


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        return fresh.apply(function, arguments)


def _status(name: str) -> int:
    found = re.search(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def _added(work: Callable[[], object]) -> int:
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak, which reading the data has raised.
    before = _status("VmRSS")
    work()
    return _status("VmHWM") - before


def _text_fit(data: Path, name: str, ngrams: int, peer: bool) -> int:
    from text_speed import pipeline, textbook

    X, y = texts(data, name)
    return _added(lambda: (pipeline if peer else textbook)(ngrams).fit(X, y).predict(X[:1]))


def _wide_fit(classes: int) -> int:
    """A million words, each once in each of three classes."""
    random = np.random.default_rng(0)
    words = np.array([f"w{number}" for number in range(1_000_000)], object)
    home, X, y = random.integers(classes, size=len(words)), [], []
    for shift in range(3):
        order = np.argsort((home + shift) % classes, kind="stable")
        for label, mine in enumerate(np.split(order, np.cumsum(np.bincount((home + shift) % classes))[:-1])):
            for start in range(0, len(mine), 100):
                X.append(" ".join(words[mine[start : start + 100]]))
                y.append(label)
    return _added(lambda: tb.NaiveBayes(tune=False, n_jobs=1).fit(X, y).predict(X[:1]))


def _command(path: Path, flags: list[str]) -> tuple[float, int]:
    from tallybayes.cli import main

    start = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        status = main(["train", str(path), "--target", "label", "-o", f"{path}.tally", *flags])
    assert status == 0
    return time.perf_counter() - start, _status("VmHWM")
