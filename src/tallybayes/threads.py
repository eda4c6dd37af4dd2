"""Sharing a stream of jobs among threads. The kernels release the GIL, so threads are enough."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from numbers import Integral
from typing import TypeVar

from .errors import InputError, quote

Job = TypeVar("Job")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return int(asked) if asked.isdecimal() and int(asked) else cores
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs (--jobs) is {quote(n_jobs)}. Give how many threads, or -1 for all cores.")
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


def share(work: Callable[[Iterator[Job]], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """Run `work` once per thread, each taking its next job from `jobs` as it becomes free.

    The caller's thread is one of them, so Ctrl-C is seen after a job at most. Of several errors,
    the earliest job's is raised, as it would be on one thread.
    """
    rest = iter(jobs)
    first = list(islice(rest, threads))
    threads = len(first)
    queue = chain((first.pop(0) for _ in range(threads)), rest)
    if threads < 2:
        return [work(queue)]
    lock = threading.Lock()
    taken = 0
    results: list[Result] = []
    errors: list[tuple[int, BaseException]] = []

    def run() -> None:
        number = 0

        def mine() -> Iterator[Job]:
            nonlocal number, taken
            while not errors:
                with lock:
                    number = taken = taken + 1
                    job = list(islice(queue, 1))
                if not job:
                    return
                yield job.pop()

        try:
            results.append(work(mine()))
        except BaseException as error:
            errors.append((number if isinstance(error, Exception) else 0, error))

    helpers = [threading.Thread(target=run, daemon=True) for _ in range(threads - 1)]
    try:
        for helper in helpers:
            helper.start()
        run()
        for helper in helpers:
            helper.join()
    except BaseException as error:
        # The helpers may be reading tables that the caller is about to unlock.
        errors.append((0, error))
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
    if errors:
        raise min(errors, key=lambda entry: entry[0])[1]
    return results


def each(function: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """`map` on threads, in order."""
    done = share(lambda mine: [(at, function(job)) for at, job in mine], enumerate(jobs), threads)
    return [result for _, result in sorted(chain(*done), key=lambda entry: entry[0])]
