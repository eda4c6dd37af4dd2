"""What the evaluations of a classifier and of a tagger share: the figures of each class, and calibration."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.labels import Label
from ..kernels import Array
from .summary import whole

LEAST_PROBABILITY = 1e-15  # A log loss counts any smaller one as this, so that it stays finite.


@dataclass(frozen=True)
class ClassScore:
    """How one class fared. Precision is how often that answer is right; recall, how often it is found."""

    label: Label
    rows: float
    precision: float
    recall: float
    f1: float

    @classmethod
    def of(cls, label: Label, rows: float, given: float, hits: float) -> ClassScore:
        """From how many rows have the label, how many were given it, and how many both."""
        return cls(
            label, whole(rows), hits / (given or 1), hits / (rows or 1), 2 * hits / (rows + given or 1)
        )


@dataclass(frozen=True)
class Band:
    """Some of the rows: their share of all, a confidence, and how often they were right."""

    share: float
    confidence: float
    accuracy: float


class CalibrationBins:
    """Probabilities against outcomes, in equal bins that each include their upper edge."""

    def __init__(self, n_bins: int) -> None:
        self._n_bins = n_bins
        self._sums = np.zeros((3, n_bins))  # Weights, and the weighted sums of probabilities and of outcomes.

    def add(self, probabilities: Array, came_true: Array, weights: Array) -> None:
        bins = (np.ceil(probabilities * self._n_bins).astype(int) - 1).clip(0, self._n_bins - 1)
        self._sums += [np.bincount(bins, weights * x, self._n_bins) for x in (1, probabilities, came_true)]

    def error(self) -> float:
        """The expected calibration error."""
        weights, expected, observed = self._sums
        return float(np.abs(expected - observed).sum() / (weights.sum() or 1))

    def bands(self) -> list[Band]:
        """Each bin that is not empty, with its mean probability."""
        total = float(self._sums[0].sum())
        return [
            Band(n / total, expected / n, observed / n)
            for n, expected, observed in self._sums.T.tolist()
            if n
        ]
