"""Decoding many messages on several cores.

Decoding is most of the time that mail takes, and it holds the GIL. Threads that decode together spend longer
handing that over than they gain, so they take turns. Once they have waited long for their turns, each gives
its messages to a helper, which is this module run as a process. Either way the same function decodes them.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock, Timer
from typing import NamedTuple

from .texts import Texts, texts_of

_FEWEST_MESSAGES = 16  # Fewer are decoded at once, so that a short call never waits for a long one.
# A helper takes a third of a second to start, so a job gets helpers once its threads have waited longer.
_LONGEST_WAIT_SECONDS = 0.5
_IDLE_SECONDS = 5.0  # A pause this long ends a job, and a helper that is left without work for as long exits.


class Job(NamedTuple):
    messages: Sequence[bytes | None]
    as_stored: bool = False


def texts_of_all(job: Job) -> list[Texts | None]:
    return _decoded(job) if len(job.messages) < _FEWEST_MESSAGES else _scheduler.decode(job)


def _decoded(job: Job) -> list[Texts | None]:
    return [texts_of(message, job.as_stored) if message else None for message in job.messages]


class _Helper:
    """Its process ends when this object or our own process does, however that comes about."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        weakref.finalize(self, _stop, self.process)

    def decode(self, job: Job) -> list[Texts | None]:
        assert self.process.stdin and self.process.stdout
        pickle.dump(job, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:  # Leaving closes its pipes, and waits for it.
        process.kill()


class _Scheduler:
    """Lets a process's threads decode in turn, or through helpers. A race can only make the worse choice."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.turn = Lock()
        self.idle: list[_Helper] = []
        self.waited = 0.0  # By all of this job's threads. One thread alone never waits.
        self.latest = 0.0  # When messages last came.
        # In a frozen program, sys.executable is that program and not Python.
        self.can_start = bool(sys.executable) and not getattr(sys, "frozen", False)

    def decode(self, job: Job) -> list[Texts | None]:
        if (now := time.monotonic()) - self.latest > _IDLE_SECONDS:
            self.waited, self.idle = 0.0, []
        self.latest = now
        if self.waited >= _LONGEST_WAIT_SECONDS and (texts := self._by_helper(job)):
            return texts
        must_wait = self.turn.locked()
        with self.turn:
            self.waited += must_wait * (time.monotonic() - now)
            return _decoded(job)

    def _by_helper(self, job: Job) -> list[Texts | None] | None:
        """None if the helper fails. The caller then decodes the messages, and meets any error itself."""
        helper = None
        with suppress(IndexError):
            helper = self.idle.pop()
        is_new = helper is None
        if is_new and not self.can_start:
            return None
        try:
            texts = (helper := helper or _Helper()).decode(job)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.can_start &= not is_new  # An old one may just have exited after being idle.
            return None
        self.idle.append(helper)  # One that was interrupted is not put back.
        return texts


_scheduler = _Scheduler()
if sys.platform != "win32":  # A forked child has neither the other threads nor the helpers.
    os.register_at_fork(after_in_child=_scheduler.reset)


def _serve() -> None:
    """Until the requests stop, or their sender ends."""
    # Under PYTHONUNBUFFERED, `sys.stdout.buffer` drops the rest of a write that Ctrl-Z has cut short.
    with suppress(EOFError), open(sys.stdout.fileno(), "wb", closefd=False) as answers:
        while True:
            idle = Timer(_IDLE_SECONDS, os._exit, [0])
            idle.daemon = True
            idle.start()
            job = pickle.load(sys.stdin.buffer)
            idle.cancel()
            pickle.dump(_decoded(job), answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
