"""Logistic regression on pairs of a row and a tag, with weights that all tags share and some for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels import Array
from .block import sigmoid

_MOST_STEPS = 30
_TOLERANCE = 1e-4  # A step that would save less than this share of the loss is the last.


class Examples(NamedTuple):
    """Pairs of a row and a tag, in order of tag."""

    rows: Array
    tags: Array
    truth: Array  # Whether the row has the tag.
    weights: Array


class Regressors(NamedTuple):
    """`values` are regressors x examples. Each one's weight w costs its penalty times (w - default)² / 2."""

    values: Array
    defaults: Array
    penalties: Array

    @classmethod
    def of(cls, values: Array, defaults: Sequence[float], penalties: Sequence[float] = ()) -> Regressors:
        return cls(values, np.array(defaults, float), np.array(penalties or [1] * len(defaults), float))


class Solution(NamedTuple):
    shared: Array
    by_tag: Array  # tags x regressors
    logits: Array  # For each example.
    loss: float


def losses(logits: Array, truth: Array) -> Array:
    """Each answer's log loss."""
    return np.log1p(np.exp(-np.abs(logits))) + np.maximum(np.where(truth, -logits, logits), 0)


def fit(
    examples: Examples,
    n_tags: int,
    shared: Regressors | None = None,
    by_tag: Regressors | None = None,
    offsets: Array | float = 0,
) -> Solution:
    """By Newton's method. The tags' own weights are eliminated first, so its time is linear in the tags."""
    nothing = Regressors.of(np.empty((0, len(examples.rows))), [])
    shared, by_tag = shared or nothing, by_tag or nothing
    tag_starts = np.flatnonzero(np.diff(examples.tags, prepend=-1))
    seen = examples.tags[tag_starts]

    def sums_by_tag(values: Array) -> Array:
        sums = np.zeros((n_tags, *values.shape[:-1]))
        sums[seen] = np.moveaxis(np.add.reduceat(values, tag_starts, axis=-1), -1, 0)
        return sums

    def solution_at(weights: Array, own: Array) -> Solution:
        logits = offsets + weights @ shared.values + np.einsum("pq,qp->p", own[examples.tags], by_tag.values)
        penalty = shared.penalties @ (weights - shared.defaults) ** 2
        penalty += ((own - by_tag.defaults) ** 2 @ by_tag.penalties).sum()
        loss = examples.weights @ losses(logits, examples.truth) + penalty / 2
        return Solution(weights, own, logits, float(loss))

    best = solution_at(shared.defaults, np.tile(by_tag.defaults, (n_tags, 1)))
    for _ in range(_MOST_STEPS):
        probabilities = sigmoid(best.logits)
        errors = examples.weights * (probabilities - examples.truth)
        curvatures = examples.weights * probabilities * (1 - probabilities)
        gradient = shared.values @ errors + shared.penalties * (best.shared - shared.defaults)
        own_gradient = sums_by_tag(by_tag.values * errors)
        own_gradient += by_tag.penalties * (best.by_tag - by_tag.defaults)
        curved = shared.values * curvatures
        cross_hessian = sums_by_tag(by_tag.values[:, None] * curved)  # tags x own x shared
        own_hessian = sums_by_tag(by_tag.values[:, None] * (by_tag.values * curvatures))
        inverses = np.linalg.inv(own_hessian + np.diag(by_tag.penalties))
        moved = inverses @ cross_hessian
        hessian = curved @ shared.values.T + np.diag(shared.penalties)
        hessian -= np.tensordot(cross_hessian, moved, ((0, 1), (0, 1)))
        step = np.linalg.solve(hessian, gradient - np.tensordot(own_gradient, moved, 2))
        own_step = np.einsum("kqr,kr->kq", inverses, own_gradient) - moved @ step
        expected_gain = (gradient @ step + np.vdot(own_gradient, own_step)) / 2
        for length in 0.5 ** np.arange(20):
            tried = solution_at(best.shared - length * step, best.by_tag - length * own_step)
            if tried.loss < best.loss:
                best = tried
                break
        if expected_gain < _TOLERANCE * best.loss:
            break
    return best
