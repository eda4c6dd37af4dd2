"""The one fit in the product: a weight for each part's scores, and a bias for each class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..kernels import Array

# How hard weights are pulled toward their starting values. It matters only on a few dozen rows.
_STIFFNESS = 3.0
_MANY_PARTS = 200


def softmax(logits: Array) -> tuple[Array, Array]:
    """Probabilities over the first axis, in place, and the logarithm of each normaliser."""
    best = logits.max(axis=0)
    logits -= best
    np.exp(logits, out=logits)
    total = logits.sum(axis=0)
    logits /= total
    return logits, best + np.log(total)


@dataclass(frozen=True)
class Problem:
    """Arrays have rows last, which keeps sums over few classes in vector instructions."""

    scores: Array  # parts x classes x rows, centred over the classes
    base: Array  # Each class's log frequency.
    codes: Array
    weights: Array

    def logits(self, weights: Array, biases: Array) -> Array:
        return np.tensordot(weights, self.scores, 1) + (self.base + biases)[:, None]

    def solve(self, start: Array, muted: Array) -> tuple[Array, Array]:
        """Weights of 0 or more, and biases. A NaN start is found first, as one number for all such parts."""
        shared, start = np.isnan(start) & ~muted, np.where(muted, 0, start)
        stiffness = np.full(len(start), _STIFFNESS)
        if shared.any():
            others = np.flatnonzero(start > 0)
            summed = np.concatenate(
                [np.tensordot(shared.astype(float), self.scores, 1)[None], self.scores[others]]
            )
            pilot = Problem(summed, self.base, self.codes, self.weights)
            start[shared] = one = pilot._minimise(
                np.r_[1, start[others]], np.r_[1, stiffness[others]], [False] * len(summed)
            )[0][0]
            if shared.sum() > _MANY_PARTS:  # Hundreds of free weights would learn the sample by heart.
                stiffness[shared] = max(_STIFFNESS, 1 / (4 * max(one, 1e-4) ** 2))
        return self._minimise(start, stiffness, muted.tolist())

    def _minimise(self, start: Array, stiffness: Array, muted: list[bool]) -> tuple[Array, Array]:
        from scipy.optimize import minimize

        (n_parts, n_classes, n_rows), total = self.scores.shape, self.weights.sum()
        if not total:
            return start, np.zeros(n_classes)
        flat, own = self.scores.reshape(n_parts, -1), self.codes * n_rows + np.arange(n_rows)
        anchor, pull = np.r_[start, np.zeros(n_classes)], np.r_[stiffness, np.ones(n_classes)]
        # Steps are taken in units of each variable's curvature, so that one step size suits all.
        spread = np.einsum("ij,ij->i", flat, flat) / flat.shape[1] * total
        unit = (np.r_[spread, np.bincount(self.codes, self.weights, n_classes)] / 4 + pull) ** -0.5

        def loss(steps: Array) -> tuple[float, Array]:
            values = steps * unit
            logits = self.logits(values[:n_parts], values[n_parts:])
            right = logits.take(own)
            errors, normalisers = softmax(logits)
            errors.ravel()[own] -= 1
            errors *= self.weights
            gap = values - anchor
            gradient = np.r_[flat @ errors.ravel(), errors.sum(axis=1)] + pull * gap
            return self.weights @ (normalisers - right) + pull @ gap**2 / 2, gradient * unit

        bounds = [(0, 0 if mute else None) for mute in muted] + [(None, None)] * n_classes
        options = {"maxiter": 100, "maxcor": 20, "ftol": 1e-7, "gtol": 1e-2}
        values = (
            minimize(loss, anchor / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
            * unit
        )
        return values[:n_parts], values[n_parts:]
