"""Reading clean CSV files, as training does: finding the header and inferring the types are included."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from harness import COMPARISON, Row, best, duration, timed, within
from pyarrow import csv

from tallybayes.data.files import Files

COPIES = {"imdb": 2, "adult": 16}  # About 65 MB each.


def reading(data: Path) -> Iterator[Row]:
    yield COMPARISON
    with tempfile.TemporaryDirectory() as scratch:
        for name, copies in COPIES.items():
            path = Path(scratch, f"{name}.csv")
            csv.write_csv(pa.concat_tables([pq.read_table(data / name / "train.parquet")] * copies), path)
            runs = (partial(_seconds, reader, path) for reader in (_read, csv.read_csv))
            (ours,), (bare,) = best(*runs, rounds=9)
            work = f"`{name}` × {copies} as CSV, all cores"
            yield within(work, ours, "`pyarrow.csv.read_csv`", bare, 1.5, duration)


def _seconds(reader: object, path: Path) -> list[float]:
    assert callable(reader)
    return [timed(reader, path)]


def _read(path: Path) -> int:
    with Files([path], target="label", others=True) as files:
        return sum(chunk.rows for chunk in files)
