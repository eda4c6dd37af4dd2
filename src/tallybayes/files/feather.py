"""Arrow's own files: Feather, and the streams in which Hugging Face keeps data sets."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from typing import Any

import pyarrow as pa

from .arrow import ArrowReader
from .inputs import Input
from .reader import Blocks
from .request import Request

_FILE = b"ARROW1\0\0"
FEATHER = _FILE, b"\xff\xff\xff\xff"  # How a file starts, and how a stream does.


class Feather(ArrowReader):
    format = "feather"

    def __init__(self, data: Input, request: Request) -> None:
        self.name, self._data = data.name, data
        with self._open() as opened:
            self.describe(opened.schema, request)

    def blocks(self, names: Sequence[str]) -> Blocks:
        wanted = self.positions(names)
        with self._open() as opened:
            if self._data.start.startswith(_FILE):
                opened = map(opened.get_batch, range(opened.num_record_batches))
            chosen = (_checked(batch.select(wanted)) for batch in opened)
            yield from self.regrouped(chosen, names, self.name, None)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with _WithinFile(self._data.open().detach()) as file:
                read = pa.ipc.open_file if self._data.start.startswith(_FILE) else pa.ipc.open_stream
                with _intervals_as_stored():
                    opened = read(file)
                yield opened
        except (pa.ArrowException, OSError, UnicodeError, MemoryError) as error:
            raise self.unreadable(error) from None


@contextmanager
def _intervals_as_stored() -> Iterator[None]:
    """pandas gives Arrow a type for intervals, which fails on the categories of them that `cut` makes."""
    with ExitStack() as restore:
        if pandas_types := sys.modules.get("pandas.core.arrays.arrow.extension_types"):
            with suppress(KeyError):  # Another thread has it out of the way.
                pa.unregister_extension_type("pandas.interval")
                restore.callback(
                    pa.register_extension_type, pandas_types.ArrowIntervalType(pa.int64(), "left")
                )
        yield


class _WithinFile(BufferedReader):
    """Arrow asks for whatever length a damaged file states, and Python would reserve it before reading."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, os.fstat(self.fileno()).st_size))


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The format stores arrays as they lie in memory, and Arrow trusts their offsets unless asked."""
    batch.validate(full=True)
    return batch
