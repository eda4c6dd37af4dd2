"""Time `Files` against a bare `pyarrow.csv.read_csv` on clean CSV files.

Usage: python benchmarks/reading.py DATA, where DATA has imdb/train.parquet and adult/train.parquet.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from tallybayes.files import Files

COPIES = {"imdb": 2, "adult": 16}  # About 65 MB each.
REPEATS = 7


def measure(data: Path) -> list[tuple[str, float, float]]:
    """For each set: its name, our best seconds, and PyArrow's best seconds."""
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, copies in COPIES.items():
            path = Path(scratch, f"{name}.csv")
            csv.write_csv(pa.concat_tables([pq.read_table(data / name / "train.parquet")] * copies), path)
            # Taking turns spreads any other load on the machine over both.
            ours, bare = zip(
                *((timed(read, path), timed(csv.read_csv, path)) for _ in range(REPEATS)), strict=True
            )
            results.append((f"{name} x {copies}", min(ours), min(bare)))
    return results


def read(path: Path) -> int:
    """One pass as training makes it, finding the header and inferring the types included."""
    with Files([path], target="label", others=True) as files:
        return sum(chunk.rows for chunk in files)


def timed(reader: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    reader(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    for name, ours, bare in measure(parser.parse_args().data):
        print(f"{name:12} tallybayes {ours:.3f} s   pyarrow.csv {bare:.3f} s   ratio {ours / bare:.2f}")


if __name__ == "__main__":
    main()
