"""The one fit in the product: a weight for each part's scores, and a bias for each class."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...kernels import Array

# How hard weights are pulled toward their starting values. It matters only on a few dozen rows.
_STIFFNESS = 3.0
_MANY_PARTS = 200
# Times parts per row, the pull on weak parts. It keeps what they can gain by luck near 0.02 nats a row.
_DOUBT = 200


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
        """Weights of 0 or more, and biases. Parts with a NaN start begin from weights that they share."""
        shared, start = np.isnan(start) & ~muted, np.where(muted, 0, start)
        stiffness = np.full(len(start), _STIFFNESS)
        if shared.any():
            telling = shared & self._beat_chance(int(shared.sum()))
            groups, others = np.array([telling, shared & ~telling]), np.flatnonzero(start > 0)
            summed = np.concatenate([np.tensordot(groups.astype(float), self.scores, 1), self.scores[others]])
            pilot = replace(self, scores=summed)._minimise(
                np.r_[1, 1, start[others]], np.r_[1, 1, stiffness[others]], [False] * len(summed)
            )[0]
            start[shared] = (pilot[:2] @ groups)[shared]
            # Many free weights would learn the sample by heart, above all those of parts that may be noise.
            stiffness[groups[1]] = max(_STIFFNESS, _DOUBT * groups[1].sum() / max(self.weights.sum(), 1))
            if telling.sum() > _MANY_PARTS:
                stiffness[telling] = max(_STIFFNESS, 1 / (4 * max(pilot[0], 1e-4) ** 2))
        return self._minimise(start, stiffness, muted.tolist())

    def _beat_chance(self, among: int) -> Array:
        """Per part, whether it alone favours the right classes more than the luckiest of so much noise."""
        priors, rows = softmax(self.base.copy())[0], np.arange(len(self.codes))
        expected = priors @ self.scores
        slope = (self.scores[:, self.codes, rows] - expected) @ self.weights
        curvature = (
            np.einsum("c,pcr,pcr->pr", priors, self.scores, self.scores) - expected**2
        ) @ self.weights
        # Rows vouch for each other in pairs, which doubles the slope's variance.
        return slope > np.sqrt(2 * curvature.clip(0) * 2 * np.log(among))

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
