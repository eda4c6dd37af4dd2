"""How many of some rows' cells are unlike those that a feature has counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..kernels import Array


class Oddities(NamedTuple):
    """One way in which cells can be odd. Each number is one for all `columns`, or an array with one each."""

    columns: Sequence[str]
    what: str  # Words to follow a percentage, such as "of its values were never seen".
    found: float | Array  # How many of the rows were odd in this way. A row may count in part.
    among: float | Array  # How many rows could have been.
    usual: float | Array  # The share that is odd among rows like the training rows. If unsure, overstate it.
