"""The row to ask next, and the thread that keeps the model and the questions up with the labels.

Asking never waits for that thread: while it has no row ready, a random one is as good as any.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..base import Model
from ..errors import InputError
from ..kernels import Array
from ..server import logs
from . import clustering
from .encoding import Encoding
from .fitting import Fitted, Fitter, TagFitter
from .labels import Labels
from .pool import Answer, Pool

_RANDOM_EVERY = 5  # Every fifth row comes from the pool's random order, to measure the model on.
# So many rows are chosen by clustering alone, since a model of fewer knows too little.
_TYPICAL_AT_START = 30
_CANDIDATES = 1500  # Rows are chosen among a random draw of this size, which bounds the time.
_FEWEST_ENCODED = 300  # With an encoder, choosing waits for ten vectors for each of the first clusters.
_CHOSEN_AT_ONCE = 10
_UNSURE_PER_CHOSEN = 10  # The least sure candidates are clustered, with this many for each row to choose.
_RESERVE = 2  # Rows that are still queued when the next are chosen, to be asked meanwhile.
_FIRST_FIT_SECONDS = 2  # The start waits this long, so that the first row can come with an answer.


class Session:
    """Edit the labels only while holding `lock`, and then call `catch_up`."""

    def __init__(
        self,
        pool: Pool,
        labels: Labels,
        fitter: Fitter,
        encoding: Encoding | None = None,
        save: Callable[[Model], None] = lambda model: None,
    ) -> None:
        self.pool, self.labels, self.encoding = pool, labels, encoding
        self.tagging = isinstance(fitter, TagFitter)
        self._fitter, self._save = fitter, save
        self.lock = threading.RLock()
        self.fit: Fitted | None = None
        self.progress: dict[str, Any] | None = None
        self.problem = ""  # Why the model is not up with the labels.
        self._current: int | None = None
        self._queue: list[int] = []
        self._random = np.random.default_rng(0)
        self._fitted_answers: Mapping[int, Answer] | None = None
        self._worker = ThreadPoolExecutor(1, "fitter")
        self._latest: Future[None] | None = None

    def row(self) -> int | None:
        """The row being asked, which stays until it is answered. None when all have been."""
        with self.lock:
            answers = self.labels.answers
            if self._current is None:
                queued = [] if (len(answers) + 1) % _RANDOM_EVERY == 0 else self._queued()
                at_random = (row for row in map(int, self.pool.order) if row not in answers)
                self._current = queued[0] if queued else next(at_random, None)
            return self._current

    def answer(self, answers: Mapping[int, Answer]) -> None:
        self.labels.set(answers)
        if self._current in answers:
            self._current = None

    def ask_again(self, row: int) -> None:
        self._current = row

    def undo(self) -> None:
        """A single row is asked again."""
        if len(rows := self.labels.undo().rows) == 1:
            self.ask_again(rows[0])

    def _queued(self) -> list[int]:
        return [row for row in self._queue if row not in self.labels.answers]

    # Choosing rows.

    @property
    def needs_rows(self) -> bool:
        return len(self._queued()) <= _RESERVE

    def choose_rows(self) -> None:
        """Queue those that would teach most: typical ones at first, and then varied unsure ones."""
        answers, queued = self.labels.answers, self._queued()
        ready = self.pool.order if self.encoding is None else self.pool.order[: self.encoding.done]
        waiting = ready[~np.isin(ready, [*answers, *queued])]
        if not len(waiting) or len(ready) < min(_FEWEST_ENCODED, len(self.pool.order)):
            return
        rows = self._random.choice(waiting, min(_CANDIDATES, len(waiting)), replace=False)
        has_enough = len(answers) + len(queued) >= _TYPICAL_AT_START
        if selector := self._fitter.selector(answers) if has_enough else None:
            margins = self._fitter.margins(selector, self.pool.batch[rows])
            least_sure = rows[np.argsort(margins, kind="stable")[: _UNSURE_PER_CHOSEN * _CHOSEN_AT_ONCE]]
            self._queue = queued + self._typical(least_sure, _CHOSEN_AT_ONCE)
        else:
            self._queue = queued + self._typical(rows, _TYPICAL_AT_START)

    def _typical(self, rows: Array, n: int) -> list[int]:
        """At most n of these rows, each from the centre of a cluster."""
        if self.encoding is None:
            vectors = clustering.word_vectors(self.pool.batch[rows], self._random)
        else:
            vectors = self.encoding.vectors(rows)
        return rows[clustering.central_rows(vectors, n, self._random)].tolist()

    # Keeping up.

    def refit(self, answers: Mapping[int, Answer]) -> None:
        self.fit = self._fitter.fit(answers, self._fitter.random_rows(answers))

    def catch_up(self) -> Future[None]:
        """The future is done once the model has the labels as they are now. Calls that wait share one fit."""
        with self.lock:
            if self._latest is None or self._latest.running() or self._latest.done():
                self._latest = self._worker.submit(self._catch_up)
            return self._latest

    @property
    def busy(self) -> bool:
        encoding = self.encoding is not None and self.encoding.done < len(self.pool.order)
        return encoding or not (self._latest is None or self._latest.done())

    def _catch_up(self) -> None:
        try:
            if is_behind := (answers := self.labels.answers) is not self._fitted_answers:
                if self.encoding and answers:
                    new_rows = answers.keys() - (self._fitted_answers or {}).keys()
                    self.encoding.encode_and_store(np.array(list(new_rows), int))
                self.refit(answers)
            if self.needs_rows:
                self.choose_rows()
            if is_behind:
                self.progress = self._fitter.progress(self.fit, answers) if self.fit else None
                if self.fit:
                    self._save(self.fit.model)
            self._fitted_answers, self.problem = answers, ""
        except (InputError, OSError) as error:
            self.problem = str(error)
        except Exception as error:
            logs.fault(error)
            self.problem = "Fitting failed. The server's log says where."

    @contextmanager
    def running(self) -> Iterator[None]:
        """On the way out, the model is saved with the last labels."""
        stop = threading.Event()
        with self._worker, ThreadPoolExecutor(1, "encoder") as encoder:
            if self.encoding:
                encoder.submit(self.encoding.run, stop)
            wait([self.catch_up()], _FIRST_FIT_SECONDS)
            try:
                yield
            finally:
                stop.set()
                self.catch_up().result()
