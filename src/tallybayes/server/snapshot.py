"""One version of the served model. It never changes, so requests share it without a lock."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

from ..analysis.answers import Rule
from ..analysis.summary import Summary, whole
from ..data.memory import JsonRows
from ..engine.predictor import Predictor
from ..errors import InputError, NotTrained, hushed
from ..model import NaiveBayes, engine_of
from .wire import Refusal, encode


class Snapshot:
    """A model that is ready to answer. Whoever makes one must not change the `model` afterwards."""

    def __init__(self, model: NaiveBayes, target: str | None) -> None:
        engine = engine_of(model)
        self.state, self.n_jobs, self._priors = engine.trained(), model.n_jobs, model.priors
        self.target = target or self.state.target or "label"
        self.rows = rows_in(model)
        # Whether the last short question took so little time that it was not worth a thread.
        self.is_quick = True
        self._predictor: Predictor | None = None
        with suppress(NotTrained), engine.answering() as predictor:  # A model may start with no rows.
            self._predictor = predictor
            self._try_a_text()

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
    def summary_json(self) -> str:
        return encode(Summary.of(self._predictor or self.state, self._priors).to_dict())

    def _try_a_text(self) -> None:
        """Open any encoder now, so that no request waits for it, or finds that it is missing."""
        columns = self.state.tally.schema.columns
        if texts := {name: "text" for name, cells in columns.items() if cells == "string"}:
            with hushed():
                try:
                    row = self.state.read(JsonRows([texts]))
                except InputError:  # Not every sort of cell may be missing.
                    return
                self.predictor.scores(row)


def rows_in(model: NaiveBayes) -> float:
    return whole(engine_of(model).trained().tally.class_weights.sum())
