"""A DataFrame as a source of rows: each pass is a sum over its partitions, made on the executors."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import Broadcast, StorageLevel
from pyspark.sql import DataFrame, types

from ..data import memory, suspect_labels
from ..data.batch import Batch
from ..data.columns import Spec, cell_type
from ..data.labels import Label, Labelled, matcher, names_in, read_groups, read_labels
from ..data.names import Names
from ..data.raw import as_labels
from ..data.sample import Sample
from ..data.skipping import Skipper
from ..data.stream import check_groups
from ..engine import inference
from ..engine.inference import Features
from ..engine.sources import Source, Total, labels_for, no_rows
from ..engine.state import State
from ..engine.tally import Tally
from ..errors import InputError, quote
from ..features import memo
from ..files.request import Notation, Request
from ..kernels._core import Strings
from . import columns, executors

# Parts merged by one task. Each level of the tree costs a shuffle, and each part in a task a wait.
_FAN_IN = 8
_PARTS = "task int, part binary"


class _PartialSum(NamedTuple):
    """The sum over some partitions. It is task output and no accumulator, so a retried task counts once."""

    total: Any  # None if they had no rows.
    labels: set[Label]
    skipper: Skipper
    encoded: set[memo.Entry]  # The vectors of sampled texts, which the driver would otherwise make again.

    def plus(self, other: _PartialSum, add: Callable[[Any, Any], Any]) -> _PartialSum:
        totals = [total for total in (self.total, other.total) if total is not None]
        total = add(*totals) if len(totals) == 2 else next(iter(totals), None)
        return _PartialSum(
            total, self.labels | other.labels, self.skipper + other.skipper, self.encoded | other.encoded
        )

    def serialised(self) -> pa.RecordBatch:
        task = pa.array([executors.task().partitionId()], pa.int32())
        return pa.record_batch({"task": task, "part": [pickle.dumps(self, pickle.HIGHEST_PROTOCOL)]})


@dataclass(frozen=True)
class _Reader:
    """Turns a partition's Arrow batches into labelled rows. They hold `names`, the labels and any groups."""

    names: list[str]
    read: Callable[[dict[str, pa.Array]], Batch]
    target: str
    groups: str | None
    skip_labels: Sequence[Label] | None
    tags: Request | None  # How a row's tags are read, if it may have several.
    classes: Sequence[Label] = ()  # Labels are named as these are.
    encoders: Broadcast[Any] | None = None
    sampled: frozenset[bytes] = frozenset()  # The digests of the texts that the driver will tune on.

    def work(
        self, work: Callable[[Iterable[Labelled], int], object], batches: Iterable[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        labels: set[Label] = set()
        skipper = Skipper(self.target, self.skip_labels)
        with executors.in_task(self.encoders), memo.one_job():
            rows = self._labelled(batches, labels, skipper)
            first = next(rows, None)
            total = None if first is None else work(chain([first], rows), executors.task().cpus())
            yield _PartialSum(total, labels, skipper, set(memo.kept(self.sampled))).serialised()

    def _labelled(
        self, batches: Iterable[pa.RecordBatch], labels: set[Label], skipper: Skipper
    ) -> Iterator[Labelled]:
        partition, start, rename = executors.task().partitionId(), 0, matcher(self.classes)
        for arrow in batches:
            place = partial(_place, partition, start)
            arrays, (targets, *grouping) = arrow.columns[: len(self.names)], arrow.columns[len(self.names) :]
            try:
                batch = self.read(columns.table(self.names, arrays))
            except InputError as error:  # Its row is counted from the start of this batch.
                raise InputError(f"partition {partition}, in the batch from row {start}: {error}") from None
            batch.place, start = place, start + batch.rows
            groups = read_groups(grouping[0], Spec(self.groups, place=place)) if self.groups else None
            if self.tags:
                targets = as_labels(targets, place, True, self.tags)
            rows = Labelled(batch, *read_labels(targets, f"Column {quote(self.target)}"), None, groups)
            if (rows := skipper.filter(rows)[0].renamed(rename)).rows:
                labels.update(names_in(rows.labels))
                yield rows


def _place(partition: int, start: int, row: int) -> str:
    return f"partition {partition}, row {start + row}"


def _merge(add: Callable[[Any, Any], Any], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    total = None
    with executors.in_task():
        for cell in chain.from_iterable(batch["part"] for batch in batches):
            part = pickle.loads(cell.as_buffer())
            total = part if total is None else total.plus(part, add)
    if total is not None:
        yield total.serialised()


class Partitions(Source):
    def __init__(self, df: DataFrame, reader: _Reader, missing: tuple[str, ...] = ()) -> None:
        self.reader, self.target, self._missing = reader, reader.target, missing
        self.inputs = tuple(name for name in df.columns if name not in (reader.target, reader.groups))
        self.separator = (reader.tags and reader.tags.split_labels) or ""
        wanted = [columns.selected(df, name) for name in reader.names]
        wanted.append(columns.labels(df, reader.target, bool(reader.tags)))
        wanted += [columns.selected(df, reader.groups)] if reader.groups else []
        # mapInArrow takes a dot in a name for a struct's field, so the columns travel by position.
        self.df = df.select(*(column.alias(f"_{at}") for at, column in enumerate(wanted)))
        self._sample: Sample | None = None
        self._reported = False

    @classmethod
    def for_training(
        cls,
        df: DataFrame,
        target: str,
        features: Features,
        groups: str | None,
        skip_labels: Sequence[Label] | None,
        missing: tuple[str, ...] = (),
        split_labels: str | None = None,
    ) -> Partitions:
        """All the columns but the target, the groups, and those that `features` drops."""
        target = Names(df.columns).find(target)
        inference.refuse_kind_for(target, features)
        groups = _group_column(df, groups, target)
        dropped = {Names(df.columns).find(name) for name in inference.dropped(features)}
        names = [name for name in df.columns if name not in (target, groups, *dropped)]
        cells = {name: _cell_type(df, name, features) for name in names}
        read = partial(_read_new, Request(columns=cells, others=True, missing=missing))
        tagged = split_labels is not None or columns.holds_lists(df, target)
        tags = Request(tagged=True, split_labels=split_labels) if tagged else None
        return cls(df, _Reader(names, read, target, groups, skip_labels, tags), missing)

    @classmethod
    def for_model(
        cls,
        df: DataFrame,
        target: str | None,
        state: State,
        groups: str | None,
        skip_labels: Sequence[Label] | None,
        split_labels: str | None = None,
    ) -> Partitions:
        """The columns that a trained model reads."""
        schema, target = state.tally.schema, Names(df.columns).find(target or state.target or "label")
        tags = labels_for(state, Request(split_labels=split_labels))
        reader = _Reader(
            columns.read_by(schema, df),
            schema.read,
            target,
            _group_column(df, groups, target),
            skip_labels,
            tags if tags.tagged else None,
            state.known_classes,
            executors.send_encoders(df, schema),
        )
        return cls(df, reader)

    def first(self) -> Batch:
        """A row of the columns' types, made without running the query."""
        dtypes = self.df.limit(0).toArrow().schema.types[: len(self.reader.names)]
        # Booleans with a gap are read as strings, which would call for a sample.
        cells = [pa.array([False if pa.types.is_boolean(dtype) else None], dtype) for dtype in dtypes]
        return self.reader.read(columns.table(self.reader.names, cells))

    def notations(self) -> Mapping[str, Notation]:
        return dict.fromkeys(self.reader.names, Notation(missing=self._missing))

    def count(self, like: Tally, threads: int) -> Tally:
        if self.reader.encoders is None and (encoders := executors.send_encoders(self.df, like.schema)):
            self.reader = replace(self.reader, encoders=encoders, sampled=_digests(self._sample))
        tally = super().count(like.blank(), threads)
        self.reader = replace(self.reader, sampled=frozenset())
        return tally

    def total(
        self, work: Callable[[Iterable[Labelled], int], Total], add: Callable[[Any, Any], Any], threads: int
    ) -> Total:
        part = self._sum(partial(self.reader.work, work), add)
        if part is None or part.total is None:
            raise no_rows()
        if not self._reported:
            self._reported = True
            part.skipper.report(part.labels)
            suspect_labels.notice(part.labels - set(self.reader.classes), self.reader.classes)
        if isinstance(part.total, Sample):
            self._sample = part.total
        memo.keep(part.encoded)
        return part.total

    def _sum(self, leaf: Any, add: Callable[[Any, Any], Any]) -> _PartialSum | None:
        # The tree's shape needs the number of parts. Asking the RDD for it would run the query's shuffles
        # an extra time, so the parts are made first and wait on the executors' disks.
        level = parts = self.df.mapInArrow(leaf, _PARTS).persist(StorageLevel.DISK_ONLY)
        try:
            with executors.reraising_input_errors():
                width = parts.count()
                while width > 1:
                    width = -(-width // _FAN_IN)
                    level = level.repartitionById(width, "task").mapInArrow(partial(_merge, add), _PARTS)
                roots = level.collect()
        finally:
            parts.unpersist()
        return pickle.loads(roots[0].part) if roots else None


def _group_column(df: DataFrame, groups: Any, target: str) -> str | None:
    if groups is None:
        return None
    check_groups(groups, target)
    return Names(df.columns).find(groups)


def _cell_type(df: DataFrame, name: str, features: Features) -> str | None:
    """What a column is to be read as, where partitions left to themselves might disagree."""
    if kind := inference.given_kind(features, name):
        return kind.cells
    if isinstance(df.schema[name].dataType, types.BinaryType):  # Messages, images or strings.
        column = columns.selected(df, name)
        some = df.where(column.isNotNull()).select(column).limit(1).toArrow()[0]
        return cell_type(_read_new(Request(others=True), {name: some}).columns[name])
    return "list" if columns.holds_vectors(df, name) else None


def _read_new(request: Request, table: dict[str, pa.Array]) -> Batch:
    return memory.for_training(table, request)[0]


def _digests(sample: Sample | None) -> frozenset[bytes]:
    held = sample.rows.batch.columns.values() if sample else ()
    texts = chain.from_iterable(column.tolist() for column in held if isinstance(column, Strings))
    return frozenset(map(memo.digest, filter(None, texts)))
