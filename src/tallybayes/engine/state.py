"""Everything that a trained model is."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..data.labels import Label
from ..errors import InputError
from .settings import Settings
from .tally import Tally


@dataclass(frozen=True)
class State:
    tally: Tally  # It holds the schema.
    settings: Settings
    target: str | None = None  # The label column, if training read files.
    decayed: bool = False
    pruned: bool = False

    @property
    def known_classes(self) -> list[Label]:
        """What new rows' labels are matched to. A blank model has only those that it was tuned on."""
        return self.tally.classes or sorted(self.settings.shares)

    def require_unpruned(self, verb: str) -> None:
        if self.pruned:
            raise InputError(
                f"A pruned model only predicts and explains, so it cannot {verb}. "
                "Use the model that it came from."
            )

    def require_rows(self, verb: str) -> None:
        """For calls that take rows out of the counts."""
        self.require_unpruned(verb)
        if self.decayed:
            raise InputError(
                "After decay, rows no longer have the weight that they were learned with, so the model "
                f"cannot {verb}. Train again without them, or retune on new rows with learned=False."
            )

    def plus(self, other: State) -> State:
        self._require_combinable(other, "be merged")
        return replace(self, tally=self.tally + other.tally, decayed=self.decayed or other.decayed)

    def minus(self, other: State) -> State:
        self._require_combinable(other, "subtract")
        self.require_rows("subtract rows")
        other.require_rows("be subtracted")
        rest = self.tally - other.tally
        return replace(
            self, tally=rest, settings=self.settings.without(set(self.tally.classes) - set(rest.classes))
        )

    def _require_combinable(self, other: State, verb: str) -> None:
        self.require_unpruned(verb)
        other.require_unpruned(verb)
        self.tally.schema.require_same(other.tally.schema)
