"""How many of some rows' cells are unlike those that a feature has counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..kernels import Array


class Oddities(NamedTuple):
    """One way in which cells can be odd. Each number is one for all `columns`, or an array with one each."""

    columns: Sequence[str]
    what: str  # It follows a percentage: "of its values were never seen".
    found: float | Array  # How many of the rows were odd in this way. A row may count in part.
    among: float | Array  # How many rows could have been.
    usual: float | Array  # The share to expect of rows like the training rows. Too high is the safe side.
