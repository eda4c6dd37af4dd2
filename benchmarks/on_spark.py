"""Training on Spark against MLlib, and what a much larger job would cost. Needs Java, and Linux."""

from __future__ import annotations

import math
import multiprocessing
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyspark
from harness import COMPARISON, Row, faster, timed
from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import CountVectorizer, Tokenizer
from pyspark.sql import DataFrame, SparkSession

import tallybayes as tb
from tallybayes.model import engine_of
from tallybayes.spark import train

EXECUTORS = 2  # Of one core each.
COPIES = 6  # Of 65 MB each. An even number gives the executors the same work.
REPEATS = 3


def _reviews(data: Path) -> pa.Table:
    reviews = pa.concat_tables(pq.read_table(data / "imdb" / f"{part}.parquet") for part in ("train", "test"))
    # MLlib wants numbered classes. Giving them spares it a pass with StringIndexer.
    numbers = pc.index_in(reviews["label"], pc.unique(reviews["label"]))
    return pa.table({"text": reviews["text"], "label": numbers})


def spark_speed(data: Path) -> Iterator[Row]:
    yield COMPARISON
    reviews = _reviews(data)
    megabytes = COPIES * pc.sum(pc.binary_length(reviews["text"])).as_py() / 1e6
    seconds = on_cluster(reviews, COPIES)
    peer = "MLlib's `Tokenizer` + `CountVectorizer` + `NaiveBayes`"
    for name, target in ("textbook", 3), ("tuned", None):
        work = f"Train on {megabytes:.0f} MB, {COPIES * len(reviews):,} rows, {name}"
        yield faster(work, seconds[name], peer, seconds["mllib"], target)


def tally_costs(data: Path) -> Iterator[Row]:
    reviews = _reviews(data)
    yield f"A tally of {len(reviews):,} reviews, one thread", "Textbook", "Tuned"
    textbook, tuned = (_costs(reviews, tune) for tune in (False, True))
    for name in textbook:
        yield name, textbook[name], tuned[name]


def on_cluster(reviews: pa.Table, copies: int) -> dict[str, float]:
    """Seconds for each way to train. Each reads the same Parquet files, and nothing is cached."""
    os.environ.update(
        PYSPARK_PYTHON=sys.executable,
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_HOME=os.path.dirname(pyspark.__file__),
    )
    builder = SparkSession.builder.master(f"local-cluster[{EXECUTORS},1,2048]").config(
        map={
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": "2g",
            "spark.executor.memory": "2g",
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
        }
    )
    ways: dict[str, Callable[[DataFrame], object]] = {
        "textbook": partial(train, tune=False),
        "mllib": mllib,
        "tuned": train,
    }
    with tempfile.TemporaryDirectory() as scratch, builder.getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        small = written(spark, Path(scratch, "small"), reviews[:1000], EXECUTORS)
        large = written(spark, Path(scratch, "large"), reviews, copies)
        seconds = {}
        for name, way in ways.items():
            way(small)
            seconds[name] = timed(partial(way, large))
    return seconds


def written(spark: SparkSession, folder: Path, table: pa.Table, copies: int) -> DataFrame:
    folder.mkdir()
    for copy in range(copies):
        pq.write_table(table, folder / f"{copy}.parquet", row_group_size=5000)
    return spark.read.parquet(str(folder))


def mllib(df: DataFrame) -> object:
    """With its defaults, which keep only the 262,144 most frequent words."""
    words = Tokenizer(inputCol="text", outputCol="words")
    return Pipeline(
        stages=[words, CountVectorizer(inputCol="words", outputCol="features"), NaiveBayes()]
    ).fit(df)


def _costs(reviews: pa.Table, tune: bool) -> dict[str, str]:
    """On one thread, for one copy: more copies would add no features."""
    texts, labels, half = reviews["text"], reviews["label"], len(reviews) // 2
    model = tb.NaiveBayes(tune=tune, n_jobs=1).fit(texts[:half], labels[:half])
    first = engine_of(model).trained().tally
    second = engine_of(model.blank().partial_fit(texts[half:], labels[half:])).trained().tally
    whole = first + second
    sent, ours, theirs = map(pickle.dumps, (whole, first, second))

    def merging() -> float:
        total = pickle.loads(ours)
        return timed(lambda: total.absorb(pickle.loads(theirs)))

    # In this process, memory freed earlier would be used again and so go unseen.
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        held = fresh.apply(bytes_held, (sent,))
    writing = min(timed(partial(pickle.dumps, whole)) for _ in range(REPEATS))
    reading = min(merging() for _ in range(REPEATS))
    return {
        "Features": f"{whole.size:,}",
        "They grow as the rows to the power": f"{math.log(whole.size / first.size, len(reviews) / half):.2f}",
        "Bytes in memory, a feature": f"{held / whole.size:.0f}",
        "Bytes serialised, a feature": f"{len(sent) / whole.size:.0f}",
        "Nanoseconds to serialise, a feature": f"{1e9 * writing / whole.size:.0f}",
        "Nanoseconds to read and merge, a feature": f"{1e9 * reading / second.size:.0f}",
    }


def bytes_held(pickled: bytes) -> int:
    before = resident()
    tally = pickle.loads(pickled)
    held = resident() - before
    del tally
    return held


def resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
