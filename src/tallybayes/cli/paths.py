"""Opening data and models, and guarding what is written."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..data.batch import Batch
from ..data.stream import Stream
from ..engine.sources import open_for
from ..errors import InputError, listing
from ..model import NaiveBayes, engine_of, load
from .options import parse_priors
from .terminal import progress, tell


def open_model(path: str, jobs: int | None = None, prior: list[str] | None = None) -> NaiveBayes:
    model = load(path).set_params(n_jobs=jobs)
    return model.set_params(priors=parse_priors(prior)) if prior else model


@contextmanager
def open_data(
    activity: str | None,
    model: NaiveBayes,
    data: list[str],
    target: str | None,
    encoding: str,
    sheet: str | None,
    no_header: bool,
    **options: Any,
) -> Iterator[Stream]:
    """The model's columns of some files, under a progress bar that names the `activity`."""
    options = {"encoding": encoding, "sheet": sheet, "header": not no_header, "once": True} | options
    with (
        progress(activity) as advance,
        open_for(engine_of(model).trained(), data, target, progress=advance, **options) as stream,
    ):
        yield stream


def text_batch(model: NaiveBayes, texts: list[str]) -> Batch:
    """What --text gives, in place of files."""
    schema = engine_of(model).trained().tally.schema
    if list(schema.columns.values()) != ["string"]:
        needed = f"the columns {listing(schema.columns)}" if schema.columns else f"{schema.width} numbers"
        raise InputError(
            f"--text needs a model of one text column, but this one reads {needed}. Give a file."
        )
    return schema.read(texts)


def check_output(output: str, inputs: Iterable[str]) -> None:
    """Refuse, before the work and not after, a path that cannot or should not be written."""
    if output == "-":
        raise InputError("This result cannot go to standard output. Give -o a file name.")
    if os.path.isdir(output) or not os.path.basename(output):
        raise InputError(f"-o {output} is a folder. Give a file name.")
    if not os.path.isdir(os.path.dirname(os.path.realpath(output))):
        raise InputError(f"The folder of {output} does not exist. Make it, or give another -o.")
    for path in inputs if os.path.isfile(output) else ():
        with suppress(OSError):  # A missing input is reported by its reader.
            if os.path.samestat(os.stat(0 if path == "-" else path), os.stat(output)):
                raise InputError(f"{output} is also an input, and would be overwritten. Give another -o.")


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Be the only command that writes this model. Readers need no lock, since saving is atomic."""
    from filelock import FileLock, Timeout

    if os.path.exists(path) and not os.path.isfile(path):  # Such as /dev/null.
        yield
        return
    lock = FileLock(os.path.realpath(path) + ".lock")
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        tell(f"Note: Waiting for another command to finish writing {path}.")
        held = lock.acquire()
    with held:
        yield
