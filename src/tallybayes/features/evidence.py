"""What a feature says about one row, or about one class."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..kernels import Array
from .held_out import Classes


@dataclass(frozen=True)
class Contribution:
    """One term of an explanation. A positive weight speaks for the answer, against the runner-up."""

    column: str | None  # None for the prior.
    feature: str
    weight: float
    spans: tuple[tuple[int, int], ...] = ()  # Where it stands in the original text.


@dataclass
class Reasons:
    """What the features have to say about one row."""

    contributions: list[Contribution] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)
    pixels: Array | None = None


@dataclass(frozen=True)
class TopFeature:
    """A feature that tells of a class."""

    column: str
    feature: str
    count: float  # In the class.
    probability: float  # P(feature | class)
    elsewhere: float  # P(feature | any other class)
    strength: float  # ln(probability / elsewhere), shrunk toward 0 where the counts are small.


def most_telling(
    own: Array, rest: Array, own_total: Any, rest_total: Any, classes: Classes, n: int
) -> Iterator[tuple[int, float]]:
    """The indices and strengths of the n counts that best mark a class out from the rest."""
    # Raw ratios would list words seen three times. Pseudocounts that grow with the data put first
    # what is both common and lopsided.
    own_total, rest_total = np.maximum(own_total, 1e-100), np.maximum(rest_total, 1e-100)
    prior = math.sqrt(classes.weights.sum()) / (own_total + rest_total)
    strength = np.log((own / own_total + prior) / (rest / rest_total + prior))
    best = np.flatnonzero((own > 0) & (strength > 0))
    if len(best) > n:
        best = best[np.argpartition(-strength[best], n)[:n]]
    return zip(best.tolist(), strength[best].tolist(), strict=True)
