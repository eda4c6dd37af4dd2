"""One version of the served model. It never changes, so requests share it without a lock."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..analysis.answers import Rule
from ..analysis.summary import Summary, whole
from ..base import Model
from ..data.batch import Batch
from ..engine.predictor import Predictor
from ..engine.tally import Tally
from ..errors import InputError, NotTrained, hushed
from ..lazy import cached_property
from ..model import engine_of
from .rows import unlabelled
from .wire import Refusal, encode

# A question is quick if it has at most this many rows.
_QUICK_ROWS = 8
# About a millisecond's work, in terms: a row has one for each class and column.
_QUICK_TERMS = 5_000
# Reading a column costs as much as this many terms, however few the classes.
_TERMS_PER_COLUMN = 50


class Snapshot:
    """A model that is ready to answer. Whoever makes one must not change the `model` afterwards."""

    def __init__(self, model: Model, target: str | None) -> None:
        engine = engine_of(model)
        self.state, self.n_jobs, self._priors = engine.trained(), model.n_jobs, model.priors
        self.target = label_key(model, target)
        self.rows = rows_in(model)
        schema = self.state.tally.schema
        needed = [name for name in schema.columns if name not in self.state.weightless]
        # The column of a model that answers from one text alone.
        self.text_column = needed[0] if [schema.columns[name] for name in needed] == ["string"] else None
        self.quick_rows = _quick_rows(self.state.tally)
        self._predictor: Predictor | None = None
        with suppress(NotTrained), engine.answering() as predictor:  # A model may start with no rows.
            self._predictor = predictor
            hushed(self._warm_up)

    @property
    def predictor(self) -> Predictor:
        if self._predictor is None:
            raise Refusal(
                409, "The model has no rows yet. Teach it some, with /learn or `tallybayes update`."
            )
        return self._predictor

    @cached_property
    def plain_rule(self) -> Rule:
        """The rule of a question with no options."""
        return Rule(self.predictor)

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(self._predictor or self.state, self._priors)

    @cached_property
    def summary_json(self) -> str:
        return encode(self.summary.to_dict())

    def read(self, rows: list[Any]) -> Batch:
        """A question's rows."""
        return self.state.read(unlabelled(rows, self.state))

    def _warm_up(self) -> None:
        """Open any encoder now, so that no request waits for it, or finds that it is missing."""
        columns = self.state.tally.schema.columns
        if texts := {name: "text" for name, cells in columns.items() if cells == "string"}:
            try:
                row = self.read([texts])
            except InputError:  # Not every sort of cell may be missing.
                return
            self.predictor.scores(row)


def _quick_rows(tally: Tally) -> int:
    """How many small rows the model surely answers in about a millisecond. For some models that is none."""
    schema = tally.schema
    # A few bytes of an image or a message can unpack to a great many, and some kinds are slow on any row.
    has_slow_kind = any(field.kind.rows_per_piece for field in schema.without_derived().fields)
    if has_slow_kind or {"image", "bytes"} & set(schema.columns.values()):
        return 0
    terms = max(len(tally.classes), _TERMS_PER_COLUMN) * (schema.width or len(schema.columns))
    return min(_QUICK_TERMS // terms, _QUICK_ROWS)


def label_key(model: Model, target: str | None) -> str:
    """Where a lesson's row has its label. `target` is the server's own option."""
    return target or engine_of(model).trained().target or "label"


def rows_in(model: Model) -> float:
    return whole(engine_of(model).trained().tally.rows)
