"""Where labelled rows come from. The engine only ever asks a source for a sum over its rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from ..data import memory, suspect_labels
from ..data.batch import Batch
from ..data.columns import spell
from ..data.holders import is_one_row, is_path
from ..data.labels import Label, Labelled, attach
from ..data.names import match
from ..data.stream import Paths, Stream
from ..errors import InputError, quote
from ..features import Kind
from ..files.request import Notation, Request
from . import inference
from .inference import Features
from .ledger import Ledger, listing_of
from .schema import Schema
from .state import State
from .tally import Tally

Total = TypeVar("Total")


def no_rows() -> InputError:
    return InputError("There are no rows to learn from. Give one with a label and a weight above zero.")


class Source(ABC):
    target: str | None = None  # The label column's name, if it has one.
    inputs: tuple[str, ...] = ()  # The table's columns in order, dropped ones too.
    separator = ""  # What parts the labels in one cell.
    types_are_given = True  # False where the columns' types were worked out from their cells.

    @abstractmethod
    def first(self) -> Batch:
        """Some rows that show the columns' types."""

    @abstractmethod
    def total(
        self, work: Callable[[Iterable[Labelled], int], Total], add: Callable[[Any, Any], Any], threads: int
    ) -> Total:
        """One pass over the rows: `work` on each share of them and a number of threads, summed by `add`."""

    def count(self, like: Tally, threads: int) -> Tally:
        """The rows in a new tally that counts as `like` does."""
        return self.total(like.counted, Tally.absorb, threads)

    def listed(self, schema: Schema, like: Ledger, threads: int) -> Ledger:
        """The rows in a new ledger that counts the same keys as `like`."""
        return self.total(lambda batches, _: listing_of(batches, schema, like), Ledger.plus, threads)

    def notations(self) -> Mapping[str, Notation]:
        """How the columns are written, once all the rows have been read."""
        return {}

    def typed_labels(self, labels: Sequence[Label]) -> Mapping[Label, Label]:
        """New names for labels whose type shows only once all have been seen."""
        return {}


class Changed(Source):
    """Another source's rows, each batch as `change` gives it."""

    def __init__(self, source: Source, change: Callable[[Labelled], Labelled]) -> None:
        self.source, self.change = source, change

    def first(self) -> Batch:
        return self.source.first()

    def total(
        self, work: Callable[[Iterable[Labelled], int], Total], add: Callable[[Any, Any], Any], threads: int
    ) -> Total:
        change = self.change
        return self.source.total(lambda batches, threads: work(map(change, batches), threads), add, threads)


class Batches(Source):
    """Rows that this process reads."""

    def __init__(
        self,
        batches: Iterable[Labelled],
        inputs: tuple[str, ...] = (),
        notations: Mapping[str, Notation] | None = None,
    ) -> None:
        self.batches, self.inputs, self._notations = batches, inputs, notations or {}
        self._begun: Iterator[Labelled] | None = None  # The pass that `first` looked into.

    def first(self) -> Batch:
        rest = (rows for rows in self._begun or self.batches if rows.rows)
        if (first := next(rest, None)) is None:
            raise no_rows()
        self._begun = chain([first], rest)
        return first.batch

    def total(
        self, work: Callable[[Iterable[Labelled], int], Total], add: Callable[[Any, Any], Any], threads: int
    ) -> Total:
        batches, self._begun = self._begun or self.batches, None
        return work(batches, threads)

    def notations(self) -> Mapping[str, Notation]:
        return self._notations


class Streamed(Batches):
    """Rows from files, frames or queries."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream, stream.inputs)
        self.stream, self.target = stream, stream.target
        self.separator = stream.request.split_labels or ""
        self.types_are_given = stream.chunks.format == "memory"

    def notations(self) -> Mapping[str, Notation]:
        return self.stream.chunks.notations()

    def typed_labels(self, labels: Sequence[Label]) -> Mapping[Label, Label]:
        return self.stream.typed_labels(labels)


def as_source(rows: Source | Iterable[Labelled]) -> Source:
    if isinstance(rows, Source):
        return rows
    return Streamed(rows) if isinstance(rows, Stream) else Batches(rows)


def in_memory(X: Any, y: Any, sample_weight: Any, features: Features, groups: Any = None) -> Source:
    """Rows to train a new model on."""
    batch, inputs, notations = memory.for_training(X, with_kinds(Request(), features))
    rows = attach(batch, y, sample_weight, groups=groups)
    suspect_labels.notice_placeholders(rows.labels, (), can_skip=False)
    return Batches([rows], inputs, notations)


@contextmanager
def to_judge(
    state: State,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    learned: bool | None = False,
    skipped: list[int] | None = None,
) -> Iterator[Iterable[Labelled]]:
    """Labelled rows to measure a model on. For a path or a table, `y` and `groups` may name its columns.

    `skipped` is given, at the end, the positions of the rows that had no label or no weight.
    """
    if not _names_its_labels(X, y, state):
        yield [state.labelled(X, y, sample_weight, groups=groups, asking=not learned)]
        if skipped is not None and np.ndim(sample_weight):
            skipped += np.flatnonzero(np.asarray(sample_weight, float) == 0).tolist()
        return
    if sample_weight is not None:
        raise InputError("sample_weight needs the labels as a list. Give y, or leave the weights out.")
    with open_for(state, X, Request(target=y, groups=groups, **judging(state, learned))) as stream:
        yield stream
    if skipped is not None:
        skipped += stream.skipped_rows.tolist()


def judging(state: State, learned: bool | None) -> dict[str, Any]:
    """The fields of a `Request` for rows to measure a model on.

    Learned rows are taken out of every column's counts, which takes several passes.
    """
    may_be_learned = state.tally.ledger is not None if learned is None else learned
    return {"once": not may_be_learned, "optional": () if learned else state.weightless}


def _names_its_labels(X: Any, y: Any, state: State) -> bool:
    """Whether X is something that `train` takes, and y no more than the name of its label column."""
    if not isinstance(y, str | None):
        return False
    if y is not None and is_one_row(X, state.tally.schema.columns):  # Then y may be that row's label.
        return match(y, list(map(str, X))) is not None
    if isinstance(X, list | tuple) and not (X and isinstance(X[0], Mapping)):  # Paths and tables, or rows.
        return bool(X) and all(is_path(item) or hasattr(type(item), "columns") for item in X)
    return not hasattr(X, "dtype") or bool(getattr(X.dtype, "names", None))


def open_for(state: State, data: Paths, request: Request, *, labelled: bool = True) -> Stream:
    """The columns that a trained model reads. Rows that are not `labelled` may lack the weightless ones."""
    schema = state.tally.schema
    own = schema.request
    request = replace(
        labels_for(state, request),
        columns=own.columns or memory.numbered_columns(schema.width),
        optional={*own.optional, *(request.optional if labelled else state.weightless)},
        target=request.target or state.target or "label" if labelled else None,
        notations=own.notations,
        shapes=own.shapes,
        legacy=own.legacy,
    )
    return Stream(data, request)


def labels_for(state: State, request: Request) -> Request:
    """The request, with labels read as a trained model reads them."""
    schema = state.tally.schema
    if request.split_labels is not None and not schema.tagged:
        raise InputError(
            "This model gives each row one label, so it takes no split_labels (--split-labels). "
            "Leave that out, or train a new model with it."
        )
    split_labels = separator(request.split_labels) or schema.separator or None
    return replace(request, classes=state.known_classes, tagged=schema.tagged, split_labels=split_labels)


def open_for_training(data: Paths, features: Features, request: Request) -> Stream:
    """All the columns, but those that `features` drops."""
    request = with_kinds(request, features)
    if request.target is not None:
        inference.refuse_kind_for(request.target, features)
    if request.other_type not in (None, "number"):
        # A folder or a mailbox is read by what is asked of the one column that it can give.
        own = "image" if request.other_type == "image" else "text"
        return Stream(data, replace(request, columns={own: request.other_type}, optional=[own]))
    # Numbers are left to inference, which tells them from dates.
    columns = {name: None if cells == "number" else cells for name, cells in request.columns.items()}
    return Stream(data, replace(request, columns=columns, other_type=None))


def gap_words(missing: Any) -> tuple[str, ...]:
    """The user's `missing`, which may also be a single word."""
    words = list(missing) if np.iterable(missing) and not isinstance(missing, str) else [missing]
    if missing is not None and not all(isinstance(word, str | Real) for word in words):
        raise InputError(f"missing is {quote(missing)}. Give a list of words or numbers, such as ['NEW'].")
    return tuple(dict.fromkeys(text for word in words if word is not None and (text := spell(word).strip())))


def separator(split_labels: Any) -> str | None:
    """The user's `split_labels`."""
    if split_labels is not None and not (isinstance(split_labels, str) and split_labels):
        raise InputError(f"split_labels is {quote(split_labels)}. Give what parts the labels, such as ','.")
    return split_labels


def with_kinds(request: Request, features: Features) -> Request:
    """The request for a new model's columns, as the cell types that their kinds read."""
    inference.check_features(features)
    named = features if isinstance(features, Mapping) else {}
    kinds = named.values() if named else [features]
    return replace(
        request,
        others=True,
        columns={str(name): kind.cells for name, kind in named.items() if kind},
        other_type=features.cells if isinstance(features, Kind) else None,
        ignore=[*request.ignore, *inference.dropped(features)],
        image_shape=next((k.wanted_shape for k in kinds if isinstance(k, Kind) and k.wanted_shape), ()),
    )
