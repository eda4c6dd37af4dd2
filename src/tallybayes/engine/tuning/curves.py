"""The curves by which decisions are made, from the left-out probabilities."""

from __future__ import annotations

import numpy as np

from ...kernels import Array
from ..settings import Curve

_POINTS = 200  # Half a percent of the rows between one point and the next.
_ALL_POINTS = 2000  # Shared by the curves of all classes,
_FEWEST_POINTS = 20  # as long as each has this many.
MOST_CURVES = 200
# A threshold is set this much lower, so that a row that ties with it in single precision passes in double.
_MARGIN = 1 - 1e-6


def _falling(scores: Array, keys: Array | None = None) -> tuple[Array, Array]:
    """The order of rising `keys` and then falling float32 scores of 0 or more, and where each run of ties
    ends."""
    # Such floats sort as their bits do, and sorting numbers that carry their own places is the quickest way.
    ranks = (0x7FFFFFFF - scores.view(np.int32)).astype(np.int64)
    if keys is not None:
        ranks |= keys << 31
    bits = len(scores).bit_length()
    packed = np.sort(ranks << bits | np.arange(len(scores)))
    ranks = packed >> bits
    return packed & ((1 << bits) - 1), np.flatnonzero(np.append(ranks[1:] != ranks[:-1], len(scores) > 0))


def _points(*columns: Array) -> Curve:
    return tuple(zip(*(column.tolist() for column in columns), strict=True))


def confidence_curve(confidence: Array, right: Array, weights: Array) -> Curve:
    """A confidence, the share of rows that had at least as much, and how often those were right."""
    if not weights.any():
        return ()
    order, ends = _falling(confidence)
    answered, correct = (np.cumsum(values[order])[ends] for values in (weights, weights * right))
    steps = np.linspace(0, answered[-1], _POINTS + 1)[1:]
    marks = np.unique(np.searchsorted(answered, steps).clip(max=len(ends) - 1))
    # Half a mistake is added, so that a lucky few cannot promise 100%.
    accuracy = (correct[marks] + 0.5) / (answered[marks] + 1)
    return _points(confidence[order[ends[marks]]].astype(float), answered[marks] / answered[-1], accuracy)


def flag_curves(probabilities: Array, codes: Array, weights: Array) -> dict[int, Curve]:
    """For each of the largest classes: a probability, and the recall and precision of flagging from it up."""
    sizes = np.bincount(codes, weights, len(probabilities))
    classes = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MOST_CURVES)])
    # Rows below a class's least likely member are never flagged, and with many classes those are most.
    floors = np.full(len(sizes), np.inf, np.float32)
    np.minimum.at(floors, codes, probabilities[codes, np.arange(len(codes))])
    if len(classes) < len(sizes):
        probabilities = probabilities[classes]
    places = np.flatnonzero(probabilities >= floors[classes, None])
    which, scores = places // len(codes), probabilities.ravel()[places]
    order, ends = _falling(scores, which)
    rows = (places - which * len(codes))[order]

    # Running sums through all the classes' rows. Each class's own are what they have grown by since its
    # start.
    flagged = np.cumsum(weights[rows])[ends]
    found = np.cumsum(weights[rows] * (codes[rows] == classes[which]))[ends]
    last = np.searchsorted(which[ends], np.arange(len(classes)), "right") - 1
    flagged_before, found_before = (np.append(0, sums[last[:-1]])[:, None] for sums in (flagged, found))
    members = np.maximum(found[last, None] - found_before, 1e-300)
    n_points = min(max(_ALL_POINTS // len(classes), _FEWEST_POINTS), _POINTS)
    wanted = found_before + members * (np.arange(1, n_points + 1) / n_points - 1e-9)
    marks = np.clip(np.searchsorted(found, wanted), np.append(0, last[:-1] + 1)[:, None], last[:, None])

    hits = found[marks] - found_before
    thresholds = scores[order[ends[marks]]].astype(float) * _MARGIN
    precision = (hits + 0.5) / (flagged[marks] - flagged_before + 1)
    table = np.stack([thresholds, hits / members, precision]).clip(0, 1)
    is_new = np.diff(marks, axis=1, prepend=-1) != 0  # One row may pass several of the wanted recalls.
    return {label: _points(*table[:, at, is_new[at]]) for at, label in enumerate(classes.tolist())}
