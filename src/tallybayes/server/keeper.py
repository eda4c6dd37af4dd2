"""The one thread that follows the model file and saves lessons to it.

It changes the file as `tallybayes update` does: lock, load, learn, save. So a lesson builds on whatever
other processes have saved, and requests, which use the previous snapshot meanwhile, never wait for a
lesson or see one that is not on disk. Lessons that arrive during a save share the next one.
"""

from __future__ import annotations

import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..atomic import Busy, Replaced, Version, locked, replacing, version
from ..base import Model
from ..errors import InputError
from ..model import engine_of
from . import logs
from .metrics import Metrics
from .receipts import Receipt, Receipts
from .rows import labelled
from .snapshot import Snapshot, label_key, rows_in
from .teaching import Verb
from .wire import Refusal, collecting_notices

# How long a lesson waits for another process to release the model, before its caller is told to retry.
PATIENCE_SECONDS = 30
# How often to check for a new model file. It is soon enough to seem immediate, and costs microseconds.
_POLL_SECONDS = 0.1
# A pause before each save. Without it, a stream of lessons could keep a waiting command from the lock.
_PAUSE_SECONDS = 0.002


class Acknowledgement(NamedTuple):
    response: dict[str, Any]
    notices: list[str]
    replayed: bool = False


@dataclass(frozen=True)
class Submission:
    verb: Verb
    rows: list[Any]
    options: dict[str, Any]
    key: bytes | None = None  # A digest of the idempotency key.
    request: bytes = b""  # A digest of what was asked under that key.
    outcome: Future[Acknowledgement] = field(default_factory=Future)


class Keeper:
    """Holds the `snapshot` of the model at `path`, and is the only one to replace it."""

    def __init__(self, path: str, load: Callable[[], Model], target: str | None, metrics: Metrics) -> None:
        self._path, self._load, self._target, self._metrics = path, load, target, metrics
        self._lessons: queue.SimpleQueue[Submission] = queue.SimpleQueue()
        self._logged_problem = ""
        self._version: Version | None = version(path)
        self._publish(Snapshot(self._load(), target))

    def check_can_learn(self) -> None:
        """Fail at the start and not at the first lesson."""
        self.snapshot.state.require_unpruned("learn")
        with suppress(Busy), locked(self._path, patience=0):
            pass  # The lock's file shows that the folder can be written.

    def submit(self, lesson: Submission) -> Future[Acknowledgement]:
        """The future is done once the lesson is on disk and in the snapshot, or has been refused."""
        self._lessons.put(lesson)
        return lesson.outcome

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._work, args=[stop], name="keeper", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _work(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if lessons := self._next_lessons():
                self._carry_out(lessons)
            self._follow_file()

    def _publish(self, snapshot: Snapshot) -> None:
        self.snapshot, self._logged_problem = snapshot, ""
        self._metrics.rows.set(snapshot.rows)
        self._metrics.stale.set(0)

    # Following the file.

    def _follow_file(self) -> None:
        try:
            if (found := version(self._path)) != self._version:
                self._version = found
                self._publish(Snapshot(self._load(), self._target))
                self._metrics.reloads.inc()
                logs.note(f"Reloaded {self._path}.")
        except OSError as error:
            self._version = None  # This may pass while the file stays the same, so keep trying.
            self._mark_stale(f"{self._path}: {error.strerror}.")
        except Exception as error:  # Whatever is wrong with the new file, the old model goes on.
            self._mark_stale(str(error) if isinstance(error, InputError) else type(error).__name__)

    def _mark_stale(self, problem: str) -> None:
        self._metrics.stale.set(1)
        if problem != self._logged_problem:
            self._logged_problem = problem
            logs.note(f"Still serving the previous model. {problem}")

    # Lessons.

    def _next_lessons(self) -> list[Submission]:
        lessons = []
        with suppress(queue.Empty):
            lessons.append(self._lessons.get(timeout=_POLL_SECONDS))
            time.sleep(_PAUSE_SECONDS)
            while True:
                lessons.append(self._lessons.get_nowait())
        return [lesson for lesson in lessons if lesson.outcome.set_running_or_notify_cancel()]

    def _carry_out(self, lessons: list[Submission]) -> None:
        outcomes: list[Acknowledgement | Exception]
        try:
            with locked(self._path, PATIENCE_SECONDS):
                outcomes = self._teach_and_save(lessons)
        except Exception as error:
            outcomes = [self._refusal(error)] * len(lessons)
        for lesson, outcome in zip(lessons, outcomes, strict=True):
            if isinstance(outcome, Exception):
                lesson.outcome.set_exception(outcome)
            else:
                lesson.outcome.set_result(outcome)

    def _teach_and_save(self, lessons: list[Submission]) -> list[Acknowledgement | Exception]:
        loaded = version(self._path)  # Before the load, so that a file that comes meanwhile is not replaced.
        model, receipts = self._load(), Receipts(self._path)
        engine = engine_of(model)
        stamp = engine.trained().stamp
        known = receipts.find([lesson.key for lesson in lessons if lesson.key], stamp)
        new: dict[bytes, Receipt] = {}
        outcomes: list[Acknowledgement | Exception] = []
        taught = []
        for lesson in lessons:
            if lesson.key and (receipt := known.get(lesson.key) or new.get(lesson.key)):
                outcomes.append(_replay(lesson, receipt))
                continue
            outcomes.append(outcome := self._teach(model, lesson))
            if isinstance(outcome, Acknowledgement):
                taught.append(lesson)
                if lesson.key:
                    new[lesson.key] = Receipt(lesson.request, outcome.response)
        if taught:
            # The stamp is always set, since a lesson that fits the model anew may drop it.
            engine.begin(replace(engine.trained(), stamp=receipts.store(new, stamp) if new else stamp))
            self._save(model, loaded)
            for lesson in taught:
                self._metrics.taught.labels(lesson.verb.name).inc(len(lesson.rows))
        return outcomes

    def _teach(self, model: Model, lesson: Submission) -> Acknowledgement | Exception:
        """A lesson that fails leaves the model as it was, so the others are still saved."""
        engine = engine_of(model)
        try:
            with collecting_notices() as notices:
                X, y = labelled(lesson.rows, engine.trained(), label_key(model, self._target))
                more = lesson.verb.teach(engine, X, y, **lesson.options)
        except Exception as error:
            return error
        return Acknowledgement({"rows": rows_in(model)} | more, notices)

    def _save(self, model: Model, loaded: Version) -> None:
        # Whatever can fail comes before the rename, so that a refused lesson has not been saved.
        snapshot = Snapshot(model, self._target)
        with self._metrics.saves.time(), replacing(self._path, over=loaded) as file:
            model.save(file)
            file.flush()
            saved = version(file.name)
        self._version = saved
        self._publish(snapshot)

    def _refusal(self, error: Exception) -> Exception:
        """For lessons that were not saved, through no fault of their own."""
        if isinstance(error, Busy | Replaced):
            problem = "Another process is writing the model."
        elif isinstance(error, OSError):
            problem = f"{error.filename or self._path}: {error.strerror}."
        elif isinstance(error, sqlite3.Error):
            problem = f"{Receipts(self._path).path}: {error}. If that file is damaged, delete it."
        elif isinstance(error, InputError):
            problem = str(error)
        else:
            return error
        logs.note(message := f"Nothing was saved. {problem}")
        return Refusal(503, f"{message} Send the lesson again later.", {"Retry-After": "1"})


def _replay(lesson: Submission, receipt: Receipt) -> Acknowledgement | Exception:
    if receipt.request == lesson.request:
        return Acknowledgement(receipt.response, [], replayed=True)
    return Refusal(422, "This Idempotency-Key was used for a different request. Give each lesson its own.")
