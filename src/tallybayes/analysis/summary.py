"""What a model knows about itself: for `summary()`, `print`, `train`, `inspect` and the report."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ..data.labels import Label, names_in
from ..engine.importance import importances
from ..engine.predictor import Predictor
from ..engine.settings import RARE, Curve, Priors
from ..engine.state import State
from ..engine.tag_settings import TagSettings
from ..kernels import Array
from . import estimates
from .decide import confidence_for, flag_curve
from .explain import top_features_by_class
from .results import Record
from .views import markup, summary_wording

_MOST_CLASSES = 12
_ACCURACIES, _RECALLS = (0.9, 0.95, 0.99), (0.5, 0.8, 0.9)  # The targets whose thresholds are listed.


@dataclass(frozen=True)
class ColumnSummary(Record):
    """One column that a model reads."""

    name: str
    kind: str
    importance: float | None  # Its share of how far columns move the answers. None for a model without rows.


@dataclass(frozen=True)
class Details(Record):
    """What a state says of itself, without a predictor."""

    rows: float
    tagged: bool
    classes: list[Label]
    class_rows: list[float]
    target: str | None
    columns: dict[str, str]  # Each column's kind.
    options: dict[str, dict[str, Any]]  # Those of each column's kind.
    dates: list[str]  # The columns that hold dates.
    free_form: dict[str, str]  # The cell type of each column that holds a text, message, image or vector.
    weights: dict[str, float]  # The factor on each column's log-likelihood.
    derived: dict[str, list[list[str]]]  # For each kind of interaction in use, the columns of each one.
    features: int
    tuned: bool
    tuned_on_rows: float | None
    estimate: dict[str, Any]  # Empty unless tuning has run.
    decayed: bool
    pruned: bool
    remember: int | None
    cut: float | None  # The probability from which a tagger gives a tag.
    always_tags: bool | None  # Whether a tagger gives each row its likeliest tag, even below the cut.

    def to_dict(self) -> dict[str, Any]:
        omitted = () if self.tagged else ("cut", "always_tags")
        return {name: value for name, value in vars(self).items() if name not in omitted}


@dataclass(frozen=True, repr=False)
class Summary:
    """A model's rows, classes, columns and estimate. It prints, shows in a notebook, and has `to_dict()`.

    `estimate` is None unless tuning has run. Otherwise it has `accuracy` and its `range`,
    `balanced_accuracy`, `log_loss` and `baseline`, and for two classes `auc` and the rarer one's
    `average_precision` and `lift`. Where rows share a key or run in time, `known` and `new` have the same for
    each sort of row, and `periods` has each period's figures.

    `columns` have a `name`, a `kind` and an `importance`, the most important first.

    A tagger's `classes` are its tags, and its `estimate` has `micro_f1`, `precision_at_1`, `log_loss` and the
    `cut`. Its columns have no importance.
    """

    rows: float
    classes: list[Label]
    class_rows: list[float]
    estimate: dict[str, Any] | None
    columns: list[ColumnSummary]
    thresholds: list[dict[str, float]]  # What `decide(accuracy=...)` does at a few targets.
    flags: list[dict[str, float]]  # What `decide(flag=rarer, recall=...)` does at a few targets.
    priors: Priors
    details: Details = field(compare=False)

    @classmethod
    def of(cls, model: Predictor | State, priors: Priors = None) -> Summary:
        """A state will do for a model that cannot answer, whose columns then have no importance."""
        state = model if isinstance(model, State) else model.state
        details = summarise(state)
        rarer = None if details.tagged else rarer_class(details.class_rows)
        curve = () if rarer is None else state.settings.flag_curves.get(details.classes[rarer], ())
        estimate = details.estimate or None
        if estimate and not details.tagged:
            estimate = estimate | {"lift": _lift(curve, 1 - estimate["baseline"]) if curve else None}
        flags = _flags(model, rarer) if rarer is not None and curve and isinstance(model, Predictor) else []
        return cls(
            rows=details.rows,
            classes=details.classes,
            class_rows=details.class_rows,
            estimate=estimate,
            columns=_columns(model, details.columns),
            thresholds=list(_thresholds(state)),
            flags=flags,
            priors=priors,
            details=details,
        )

    def __repr__(self) -> str:
        return summary_wording.as_text(self)

    def _repr_html_(self) -> str:
        return markup.summary_html(self)

    def to_dict(self) -> dict[str, Any]:
        """The attributes and the details, in plain values that JSON can hold."""
        own = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "details"}
        return self.details.to_dict() | own | {"columns": [column.to_dict() for column in self.columns]}

    def by_column(self) -> dict[str, Any]:
        """As `inspect --json` has it: `columns` maps names to kinds, and `estimate` is never None."""
        importance = {column.name: column.importance for column in self.columns}
        changes = {"columns": self.details.columns, "estimate": self.estimate or {}}
        return self.to_dict() | changes | {"importance": importance}

    @property
    def rarer(self) -> Label:
        """Of a classifier's two classes, the one with fewer rows. Otherwise None."""
        at = None if self.details.tagged else rarer_class(self.class_rows)
        return None if at is None else self.classes[at]

    @property
    def lopsided(self) -> bool:
        """Whether one class has so many of the rows that accuracy says little."""
        return is_lopsided(np.array(self.class_rows))


def model_html(constructor_call: str, model: Predictor | State | None, priors: Priors) -> str:
    """A model in a notebook: its summary and, if it can answer, what marks out its largest classes."""
    if model is None:
        return markup.model_html(constructor_call, None)
    summary = Summary.of(model, priors)
    largest = sorted(np.argsort(np.negative(summary.class_rows), kind="stable")[:_MOST_CLASSES].tolist())
    if isinstance(model, Predictor):
        features = top_features_by_class(model, largest, 6)
    else:
        features = {summary.classes[at]: [] for at in largest}
    return markup.model_html(constructor_call, summary, features)


def summarise(state: State) -> Details:
    tally, schema = state.tally, state.tally.schema
    weights: dict[str, float] = {}
    derived: dict[str, list[list[str]]] = defaultdict(list)
    for counted, settings in zip(schema.fields, state.settings.fields, strict=True):
        if counted.kind.derived:
            if settings.weights.any():
                derived[counted.kind.name].append(list(counted.columns))
            continue
        # A field has a weight for each of its columns, or several for its one column.
        each = settings.weights if len(settings.weights) == len(counted.columns) else settings.weights.max()
        for column, weight in zip(counted.columns, np.broadcast_to(each, len(counted.columns)), strict=True):
            weights[column] = max(weights.get(column, 0), float(weight))
    kinds, estimate = schema.kinds(), estimates.as_dict(state.settings)
    return Details(
        rows=whole(tally.rows),
        tagged=schema.tagged,
        classes=names_in(tally.classes),
        class_rows=[whole(rows) for rows in tally.class_rows[schema.tagged :].tolist()],
        target=state.target,
        columns={name: kind.name for name, kind in kinds.items()},
        options={name: kind.options for name, kind in kinds.items()},
        dates=[name for name, cells in schema.columns.items() if cells == "date"],
        free_form={name: kind.cells for name, kind in kinds.items() if kind.free_form},
        weights=weights,
        derived=dict(derived),
        features=tally.size,
        tuned=schema.tuned,
        tuned_on_rows=whole(state.settings.rows * tally.scale.unit) if estimate else None,
        estimate=estimate,
        decayed=state.decayed,
        pruned=state.pruned,
        remember=state.kept.size if state.kept else None,
        cut=(state.settings.tagging or TagSettings()).cut if schema.tagged else None,
        always_tags=not tally.tag_sets.has_untagged_rows if schema.tagged else None,
    )


def whole(rows: float) -> float:
    """A sum of weights, as an int if it is one but for rounding."""
    return round(rows) if math.isclose(rows, round(rows), rel_tol=1e-9) else float(rows)


def is_lopsided(class_weights: Array) -> bool:
    """Whether all classes but the commonest are, together, rare."""
    total = float(class_weights.sum())
    return 0 < total - float(class_weights.max(initial=0)) < RARE * total


def rarer_class(sizes: Sequence[float] | Array) -> int | None:
    """The index of the rarer of two classes. Of equal ones it is the second, as "yes" and 1 are."""
    return int(sizes[1] <= sizes[0]) if len(sizes) == 2 else None


def _columns(model: Predictor | State, kinds: dict[str, str]) -> list[ColumnSummary]:
    if isinstance(model, State) or model.tally.schema.tagged:
        return [ColumnSummary(name, kind, None) for name, kind in kinds.items()]
    schema = model.tally.schema
    # A matrix has one entry in `kinds` for all its columns. As an image or a vector it counts as one column.
    name, kind = next(iter(schema.kinds().items()))
    if schema.width and kind.free_form and len(kinds) == 1:
        return [ColumnSummary(name, kind.name, 1.0)]
    ranked = sorted(importances(model).items(), key=lambda entry: -entry[1])
    return [ColumnSummary(name, kinds.get(name, kind.name), float(share)) for name, share in ranked]


def _thresholds(state: State) -> Iterator[dict[str, float]]:
    if not (curve := state.settings.curve):
        return
    for accuracy in _ACCURACIES:
        threshold = confidence_for(curve, accuracy, len(state.tally.classes))
        if answered := max((share for confidence, share, _ in curve if confidence >= threshold), default=0):
            yield {"accuracy": accuracy, "threshold": threshold, "answered": answered}


def _flags(predictor: Predictor, index: int) -> list[dict[str, float]]:
    curve = flag_curve(predictor, index)
    firsts = curve[np.searchsorted(curve[:-1, 1], np.array(_RECALLS) - 1e-9)].tolist()
    return [
        {"recall": recall, "threshold": threshold, "precision": precision}
        for recall, (threshold, _, precision) in zip(_RECALLS, firsts, strict=True)
    ]


def _lift(curve: Curve, frequency: float) -> float:
    """Among the riskiest tenth of the rows, for a class of this frequency."""
    _, recalls, precisions = np.reshape([point for point in curve if point[2]], (-1, 3)).T
    flagged = np.maximum.accumulate(recalls * frequency / precisions)
    return float(np.interp(0.1, np.r_[0, flagged], np.r_[0, recalls]) / 0.1)
