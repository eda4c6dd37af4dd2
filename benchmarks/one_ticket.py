"""One short text at a time, with the tuned model of `banking77`."""

from __future__ import annotations

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import COMPARISON, Row, best, duration, faster, texts, timed, within
from text_speed import pipeline

import tallybayes as tb

_TICKETS = 500
_UNPICKLE = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).predict([sys.argv[2]]))"


def one_ticket(data: Path) -> Iterator[Row]:
    yield COMPARISON
    (X, y), (test, truth) = texts(data, "banking77"), texts(data, "banking77", "test")
    ours, theirs = tb.NaiveBayes(n_jobs=1).fit(X, y), pipeline(2).fit(X, y)
    peer = "`CountVectorizer` with pairs + `MultinomialNB`"

    def answer(model: Any) -> list[float]:
        return [timed(lambda: [model.predict_proba([text]) for text in test[:_TICKETS]]) / _TICKETS]

    (one,), (pairs,), (words,) = best(
        *(partial(answer, model) for model in (ours, theirs, pipeline().fit(X, y)))
    )
    yield faster("`predict_proba` of one ticket", one, peer, pairs, 50)
    yield faster("`predict_proba` of one ticket", one, "the same on words alone", words, 50)

    def learn() -> list[float]:
        model = ours + ours.blank()
        model.predict(test[:1])

        def tickets() -> None:
            for at in range(_TICKETS):
                model.partial_fit(test[at : at + 1], truth[at : at + 1]).predict(test[at + 1 : at + 2])

        return [timed(tickets) / _TICKETS]

    def refit() -> list[float]:
        return [timed(lambda: pipeline().fit(X + test[:1], y + truth[:1]).predict(test[1:2]))]

    (one,), (other,) = best(learn, refit)
    yield faster("Learn one ticket, then predict one", one, "refit on words alone, then predict", other, 100)

    def forget() -> list[float]:
        model = ours + ours.blank()
        model.predict(test[:1])

        def tickets() -> None:
            for at in range(_TICKETS):
                model.forget(X[at : at + 1], y[at : at + 1]).predict(test[at : at + 1])

        return [timed(tickets) / _TICKETS]

    (other,), (one,) = best(learn, forget, rounds=3)
    yield within(
        "Forget one ticket, then predict one", one, "learn one, then predict one", other, 2, duration
    )

    with tempfile.TemporaryDirectory() as scratch:
        saved, pickled = Path(scratch, "model.tally"), Path(scratch, "model.pickle")
        ours.save(saved)
        pickled.write_bytes(pickle.dumps(theirs))
        command = Path(sys.executable).with_name("tallybayes")
        commands = (
            [command, "predict", saved, "--text", test[0]],
            [sys.executable, "-c", _UNPICKLE, pickled, test[0]],
        )
        (one,), (other,) = best(*(partial(_process, command) for command in commands), rounds=7)
        yield faster("Process start to first answer", one, "unpickle the pipeline, then predict", other, 4)
        yield within("Model file", saved.stat().st_size, "the pickled pipeline", pickled.stat().st_size, 0.25)


def _process(command: list[Any]) -> list[float]:
    return [timed(partial(subprocess.run, command, check=True, capture_output=True))]
