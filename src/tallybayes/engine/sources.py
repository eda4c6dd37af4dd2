"""Where labelled rows come from. The engine only ever asks a source for a sum over its rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from ..data import memory, suspect_labels
from ..data.batch import Batch
from ..data.holders import is_path
from ..data.labels import Label, Labelled, attach
from ..data.stream import Paths, Stream
from ..errors import InputError, notify
from ..features import Kind
from . import inference
from .inference import Features
from .state import State
from .tally import Tally

Total = TypeVar("Total")


def no_rows() -> InputError:
    return InputError("There are no rows to learn from. Give one with a label and a weight above zero.")


class Source(ABC):
    target: str | None = None  # The label column's name, if it has one.
    inputs: tuple[str, ...] = ()  # The table's columns in order, dropped ones too.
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

    def typed_labels(self, labels: Sequence[Label]) -> Mapping[Label, Label]:
        """New names for labels whose type shows only once all have been seen."""
        return {}


class Batches(Source):
    """Rows that this process reads."""

    def __init__(self, batches: Iterable[Labelled], inputs: tuple[str, ...] = ()) -> None:
        self.batches, self.inputs = batches, inputs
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


class Streamed(Batches):
    """Rows from files, frames or queries."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream, stream.inputs)
        self.stream, self.target = stream, stream.target
        self.types_are_given = stream.files.format_of_input == "memory"

    def typed_labels(self, labels: Sequence[Label]) -> Mapping[Label, Label]:
        return self.stream.typed_labels(labels)


def as_source(rows: Source | Iterable[Labelled]) -> Source:
    if isinstance(rows, Source):
        return rows
    return Streamed(rows) if isinstance(rows, Stream) else Batches(rows)


def in_memory(X: Any, y: Any, sample_weight: Any, features: Features, groups: Any = None) -> Source:
    """Rows to train a new model on."""
    inference.check_features(features)

    def wanted(column: str) -> str | None:
        kind = inference.given_kind(features, column)
        return kind.cells if kind else None

    image_size = (_image_shape(features) or ())[:2]
    batch, inputs = memory.for_training(X, inference.dropped(features), wanted, image_size)
    rows = attach(batch, y, sample_weight, groups=groups)
    suspect_labels.notice_placeholders(rows.labels, (), can_skip=False)
    if rows.weights is not None and rows.rows and not 0.1 <= (mean := rows.weights.mean()) <= 10:
        notify(
            f"sample_weight averages {mean:.3g}. Weights count as numbers of rows, so small ones drown in "
            "the smoothing and large ones override it. Unless they are counts, scale them to average 1."
        )
    return Batches([rows], inputs)


def to_judge(
    state: State,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    learned: bool = False,
    skipped: list[int] | None = None,
) -> Iterator[Labelled]:
    """Labelled rows to measure a model on. For a path or a table, `y` and `groups` may name its columns.

    `skipped` is given the positions of the rows that are left out for having no label or no weight.
    """
    has_columns = is_path(X) or hasattr(type(X), "columns") or hasattr(X, "__arrow_c_stream__")
    if not (has_columns and isinstance(y, str | None)):
        rows = state.labelled(X, y, sample_weight, groups=groups, asking=not learned)
        if skipped is not None and np.ndim(sample_weight):
            skipped += np.flatnonzero(np.asarray(sample_weight, float) == 0).tolist()
        yield rows
        return
    if sample_weight is not None:
        raise InputError("sample_weight needs the labels as a list. Give y, or leave the weights out.")
    optional = () if learned else state.weightless  # Learned rows are taken out of every column's counts.
    with open_for(state, X, y, groups=groups, optional=optional, once=True) as stream:
        yield from stream
    if skipped is not None:
        skipped += stream.skipped_rows.tolist()


def open_for(
    state: State, data: Paths, target: str | None = None, *, labelled: bool = True, **options: Any
) -> Stream:
    """The columns of these files that a trained model reads. `options` are those of `Stream`."""
    schema = state.tally.schema
    columns = schema.columns or dict.fromkeys(map(str, range(schema.width)), "number")
    target = target or state.target or "label" if labelled else None
    options |= {"columns": columns, "shapes": schema.image_shapes, "legacy": schema.legacy}
    if not labelled:
        options["optional"] = state.weightless
    return Stream(data, target, state.known_classes, **options)


def open_for_training(data: Paths, target: str, features: Features, **options: Any) -> Stream:
    """All the columns of these files, but those that `features` drops. `options` are those of `Stream`."""
    inference.check_features(features)
    inference.refuse_kind_for(target, features)
    if isinstance(features, Kind) and features.cells != "number":
        # A folder or a mailbox is read by what is asked of the one column that it can give.
        own = "image" if features.cells == "image" else "text"
        options |= {"other_type": features.cells, "columns": {own: features.cells}, "optional": [own]}
    elif isinstance(features, Mapping):
        # Numbers are left to inference, which tells them from dates.
        cells = {str(name): kind.cells for name, kind in features.items() if kind}
        options["columns"] = {name: None if kind == "number" else kind for name, kind in cells.items()}
    options |= {"ignore": inference.dropped(features), "image_shape": _image_shape(features)}
    return Stream(data, target, others=True, **options)


def _image_shape(features: Features) -> tuple[int, ...] | None:
    kinds = features.values() if isinstance(features, Mapping) else [features]
    return next((kind.wanted_shape for kind in kinds if kind and kind.wanted_shape), None)
