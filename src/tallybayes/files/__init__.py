"""Reading and writing users' files.

inputs      a path or a pipe -> UTF-8 blocks
formats     which reader a file needs: delimited, jsonl, fasttext, excel, parquet or folders
source      what every reader gives: named columns of raw cells, in batches
columns     raw cells -> typed columns, the same way for every format
reading     `Files`, which joins these up
writing     results as CSV, JSON Lines or Parquet
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .reading import Chunk, Files
    from .source import CellType

__all__ = ["CellType", "Chunk", "Files"]


def __getattr__(name: str) -> object:
    # Reading needs PyArrow, whose import would double the time to write one prediction.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import reading

    return getattr(reading, name)
