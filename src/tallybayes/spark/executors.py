"""What every task needs, and how an error in one gets back to the user."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark import Broadcast, TaskContext
from pyspark.sql import DataFrame

from ..engine.schema import Schema
from ..errors import InputError
from ..features import embedding
from ..features.encoders import locate


def task() -> TaskContext:
    context = TaskContext.get()
    assert context is not None
    return context


def send_encoders(df: DataFrame, schema: Schema) -> Broadcast[Any] | None:
    """The driver's copies of a schema's encoders, so that executors need neither files nor a network."""
    files = embedding.encoder_files(schema.fields)
    return df.sparkSession.sparkContext.broadcast(files) if files else None


@contextmanager
def in_task(encoders: Broadcast[Any] | None = None) -> Iterator[None]:
    """For a task's work. Any subclass of `InputError` leaves it under the one name that the driver knows."""
    if encoders is not None:
        locate.adopt(encoders.value)
    try:
        yield
    except InputError as error:
        raise InputError(str(error)) from None


@contextmanager
def reraising_input_errors() -> Iterator[None]:
    """For the driver, while a job runs. An executor's exception arrives as the text of its traceback."""
    try:
        yield
    except Exception as error:
        # The user's own functions, earlier in the query, may raise a subclass.
        names = "|".join(map(re.escape, _names_in_tracebacks(InputError)))
        if found := re.search(rf"(?<![\w.])(?:{names}): (.*)", str(error)):
            raise InputError(found[1]) from None
        raise


def _names_in_tracebacks(error: type[Exception]) -> Iterator[str]:
    # A class that was pickled whole, as a script's is, may arrive without its qualified name.
    for name in error.__qualname__, error.__name__:
        yield f"{error.__module__}.{name}".removeprefix("__main__.")
    for subclass in error.__subclasses__():
        yield from _names_in_tracebacks(subclass)
