"""The tally of kinds that turn a row into numbered keys: pairs, regions and ferns."""

from __future__ import annotations

from typing import ClassVar, Self

from ...kernels import Array
from ...kernels._core import Table
from ..base import Feature, Step
from ..kind import Field
from . import tables


class KeyedFeature(Feature):
    # What a key stands for, in the message that refuses to forget it.
    key_meaning: ClassVar[str] = "these values together"
    # Whether `prune` drops its rare keys.
    prunable: ClassVar[bool] = False

    def __init__(self, field: Field, tuned: bool, n_classes: int) -> None:
        super().__init__(field, tuned, n_classes)
        self.table = Table(n_classes)

    @property
    def size(self) -> int:
        return self.table.n_features

    def stage(self, other: Self, classes: Array, scale: float, min_count: float = 0) -> list[Step]:
        which = other.table.live(min_count if self.prunable else 0)
        into = self.table.find(other.table.keys(which), scale > 0)
        return tables.stage(self.table, other.table, which, into, classes, scale, lambda _: self.key_meaning)
