"""Training and prediction on Apache Spark DataFrames."""

from __future__ import annotations

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from .analysis.decide import Costs, Rule
from .api import blank_like
from .data import memory
from .data.batch import Batch
from .data.labels import Label, Labelled, matcher, only, read_labels
from .engine import inference
from .engine.inference import Features
from .engine.schema import Schema
from .engine.settings import Priors
from .engine.sources import Source, no_rows
from .engine.tally import Tally
from .errors import InputError, listing, notify, quote, require
from .kernels import _arrays
from .model import NaiveBayes, engine_of

require("pyspark", "spark")

from pyspark import StorageLevel, TaskContext  # noqa: E402
from pyspark.sql import Column, DataFrame, functions, types  # noqa: E402

__all__ = ["predict", "train"]

Total = TypeVar("Total")

# Parts merged by one task. Each level of the tree costs a shuffle, and each part in a task a wait.
_FAN_IN = 8
_PARTS = "task int, part binary"


def train(
    df: DataFrame,
    target: str | None = None,
    *,
    features: Features = None,
    priors: Priors = None,
    tune: bool = True,
    n_jobs: int | None = None,
    interactions: bool = True,
    event: str | None = None,
    like: NaiveBayes | None = None,
) -> NaiveBayes:
    """Count on the executors and tune on the driver. The arguments are those of `tallybayes.train`.

    `df` is read again for each sample that is needed, and must give the same rows every time.
    `n_jobs` is the driver's threads; a task has as many as `spark.task.cpus`.
    """
    model = NaiveBayes(features, priors=priors, tune=tune, n_jobs=n_jobs, interactions=interactions)
    if like is not None:
        model, state = blank_like(like, model, event), engine_of(like).trained()
        target = memory.require_column(target or state.target or "label", df.columns, "target")
        engine_of(model).learn_first(_Rows(df, _read_by(state.tally.schema), target, state.known_classes))
        return model
    trainer = engine_of(model).trainer(event=event)
    target = memory.require_column(target or "label", df.columns, "target")
    dropped = {memory.require_column(name, df.columns, "features") for name in inference.dropped(features)}
    inference.refuse_kind_for(target, features)
    names = [name for name in df.columns if name != target and name not in dropped]
    engine_of(model).begin(trainer.train(_Rows(df, names, target)))
    return model


def predict(
    model: NaiveBayes,
    df: DataFrame,
    *,
    proba: bool = False,
    min_confidence: float | None = None,
    accuracy: float | None = None,
    costs: Costs | None = None,
) -> DataFrame:
    """`df` with the columns `prediction` and `confidence`, and with `proba` a `p_<label>` for each class.

    The other options are those of `NaiveBayes.decide`. With any of them, a row without an answer has null.
    """
    with engine_of(model).answering() as predictor:
        rule, classes = Rule(predictor, min_confidence, accuracy, costs), list(predictor.tally.classes)
        names = _read_by(predictor.tally.schema)
        shared = df.sparkSession.sparkContext.broadcast(model)
    added = ["prediction", "confidence", *(f"p_{label}" for label in classes if proba)]
    taken = {name.lower() for name in df.columns}  # Spark's names ignore letter case.
    if clashes := [name for name in added if name.lower() in taken]:
        raise InputError(f"The data already has the columns {listing(clashes)}. Rename or drop them.")
    always = min_confidence is None and accuracy is None and costs is None
    spark_type, arrow_type = _label_types(classes)
    fields = [f"_{at}" for at in range(len(added))]

    def answer(*columns: pa.Array) -> pa.Array:
        # A worker keeps a broadcast's value, and the model its weights, from one task to the next.
        with engine_of(shared.value).answering() as predictor:
            scores, informed = predictor.scores(_batch(names, columns), _task().cpus())
        _arrays.normalise(scores, False)
        labels, confidence = rule.apply(scores, np.ones_like(informed) if always else informed)
        arrays = [pa.array(labels, arrow_type), confidence, *(scores.T if proba else ())]
        return pa.StructArray.from_arrays(arrays, fields)

    returned = ", ".join([f"{fields[0]} {spark_type}", *(f"{field} double" for field in fields[1:])])
    # Unlike mapInArrow, a column function leaves the columns that the model does not read in the JVM.
    function = functions.arrow_udf(answer, returned)  # type: ignore[attr-defined]
    answers = function(*(_column(df, name) for name in names))
    return df.select("*", *(answers[field].alias(name) for field, name in zip(fields, added, strict=True)))


class _Rows(Source):
    """The named columns of a DataFrame, with labels named as `classes` names them."""

    def __init__(self, df: DataFrame, names: list[str], target: str, classes: Sequence[Label] = ()) -> None:
        self.names, self.target, self.classes = names, target, classes
        self.inputs, self.skipped = tuple(name for name in df.columns if name != target), 0
        # mapInArrow takes a dot in a name for a struct's field, so the columns travel by position.
        self.df = df.select(*(_column(df, name).alias(f"_{at}") for at, name in enumerate([*names, target])))

    def first(self) -> Batch:
        """A row of the columns' types, made without running the query."""
        kinds = self.df.limit(0).toArrow().schema.types[:-1]
        # Booleans with a gap are read as strings, which would call for a sample.
        cells = [pa.array([False if pa.types.is_boolean(kind) else None], kind) for kind in kinds]
        return _batch(self.names, cells)

    def count(self, like: Tally, threads: int) -> Tally:
        tally = super().count(like.blank(), threads)
        if skipped := self.skipped:
            notify(f"Skipped {skipped:,} row{'s' * (skipped > 1)} with no label in column {self.target!r}.")
        return tally

    def total(
        self, work: Callable[[Iterable[Labelled], int], Total], add: Callable[[Any, Any], Any], threads: int
    ) -> Total:
        """The sum of `work` on each partition's rows and threads. It also counts rows without a label.

        Both are task output rather than accumulators, so Spark counts a retried task once.
        """
        leaf = partial(_work_on_partition, work, self.names, str(self.target), self.classes)
        # The tree's shape needs the number of parts. Asking the RDD for it would run the query's shuffles
        # an extra time, so the parts are made first and wait on the executors' disks.
        level = parts = self.df.mapInArrow(leaf, _PARTS).persist(StorageLevel.DISK_ONLY)
        try:
            width = parts.count()
            while width > 1:
                width = -(-width // _FAN_IN)
                level = level.repartitionById(width, "task").mapInArrow(partial(_merge, add), _PARTS)
            roots = level.collect()
        except Exception as error:
            # An executor's exception arrives as the text of its traceback.
            if found := re.search(r"tallybayes\.errors\.InputError: (.*)", str(error)):
                raise InputError(found[1]) from None
            raise
        finally:
            parts.unpersist()
        total, self.skipped = pickle.loads(roots[0].part) if roots else (None, 0)
        if total is None:
            raise no_rows()
        return total


def _work_on_partition(
    work: Callable[[Iterator[Labelled], int], object],
    names: list[str],
    target: str,
    classes: Sequence[Label],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    seen = skipped = 0
    partition, rename = _task().partitionId(), matcher(classes)

    def place(start: int, row: int) -> str:
        return f"partition {partition}, row {start + row}"

    def labelled() -> Iterator[Labelled]:
        nonlocal seen, skipped
        for arrow in batches:
            *columns, labels = arrow.columns
            rows = Labelled(_batch(names, columns), *read_labels(labels, f"Column {quote(target)}"))
            rows.batch.place = partial(place, seen)
            seen += rows.rows
            if (unlabelled := rows.codes < 0).any():
                skipped += int(unlabelled.sum())
                rows = only(rows, ~unlabelled)
            if rows.rows:
                yield rows.renamed(rename)

    total = work(labelled(), _task().cpus())
    yield _part(total if seen > skipped else None, skipped)


def _merge(add: Callable[[Any, Any], Any], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    total, skipped = None, 0
    for batch in batches:
        for cell in batch["part"]:
            part, unlabelled = pickle.loads(cell.as_buffer())
            skipped += unlabelled
            if part is not None:
                total = part if total is None else add(total, part)
    yield _part(total, skipped)


def _part(total: object, skipped: int) -> pa.RecordBatch:
    task = pa.array([_task().partitionId()], pa.int32())
    return pa.record_batch({"task": task, "part": [pickle.dumps((total, skipped), pickle.HIGHEST_PROTOCOL)]})


def _task() -> TaskContext:
    task = TaskContext.get()
    assert task is not None
    return task


def _batch(names: Sequence[str], columns: Iterable[pa.Array]) -> Batch:
    return memory.for_training(dict(zip(names, columns, strict=True)))[0]


def _read_by(schema: Schema) -> list[str]:
    return list(schema.columns or map(str, range(schema.width)))


def _column(df: DataFrame, name: str) -> Column:
    name = memory.require_column(name, df.columns, "the model")
    kind = df.schema[name].dataType
    if not isinstance(kind, types.AtomicType | types.NullType):
        raise InputError(
            f"Column {quote(name)} has the type {quote(kind.simpleString())}, but a cell must hold one "
            "string, number, boolean or date. Give the columns that it was made from, or leave it out."
        )
    return df["`" + name.replace("`", "``") + "`"]


def _label_types(classes: list[Label]) -> tuple[str, pa.DataType]:
    """Spark's and Arrow's. Whole labels among fractional ones are held as integers."""
    kind = pa.array(classes).type
    return {"bool": "boolean", "int64": "long"}.get(str(kind), str(kind)), kind
