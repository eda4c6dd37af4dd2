"""The one fit in the product: a weight for each part's scores, and a bias for each class.

It minimises the log loss of the left-out rows, plus a pull of each number toward an anchor, with no
weight below 0. That is convex, and has few variables, so Newton's method ends in a handful of steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...kernels import Array, _tuning
from ...lazy import cached_property

# A variable that is d from its anchor costs stiffness * d² / 2 nats. These matter only on a few dozen rows.
_WEIGHT_STIFFNESS = 3.0
_BIAS_STIFFNESS = 1.0
_IMMOVABLE = 1e12
# P free weights on pure noise gain about P / (2 * rows) nats a row by luck. A stiffness of this many
# times P / rows keeps that gain near 0.02, however wide the table.
_NOISE_PENALTY = 200
# Past this many useful parts (an image's ferns), each may stray by only about twice their shared weight.
_MANY_PARTS = 200
# A matrix of curvatures costs the square of the variables for each score. Past this many, steps that use
# only its diagonal end sooner.
_MOST_FOR_NEWTON = 256
# The fit ends with a step that promises less than this many nats, plus this share of the cost. Chance alone
# moves the best cost by half a nat for each variable.
_TOLERANCE, _PRECISION = 0.01, 2e-4
_ROUGHLY = 1e-2  # The precision of a fit that only places anchors.
_FAR = 0.02  # A step is long if it promises this share of the cost.
_MOST_STEPS = 100


@dataclass(frozen=True)
class Blend:
    weights: Array  # For each part.
    biases: Array  # For each class.


@dataclass(frozen=True)
class Problem:
    scores: Array  # float32, parts x classes x rows
    base: Array  # Each class's log frequency.
    codes: Array
    weights: Array  # How many independent rows each row is worth.
    with_biases: bool = True
    offset: int | None = None  # A part that is not the model's, and always has the weight 1.
    precision: float = _PRECISION

    @cached_property
    def _loss(self) -> _tuning.Loss:
        return _tuning.Loss(self.scores, self.codes, self.weights)

    def loss(self, blend: Blend) -> float:
        parts = np.flatnonzero(blend.weights)
        return self._loss.derivatives(parts, blend.weights[parts], self.base + blend.biases, False, 0)[0]

    def probabilities(self, blend: Blend, base: Array) -> Array:
        """Classes x rows, with these log frequencies."""
        parts = np.flatnonzero(blend.weights)
        return self._loss.probabilities(parts, blend.weights[parts], base + blend.biases)

    def fit(self, anchors: Array, used: Array, stiffness: Array, blocks: Sequence[slice] = ()) -> Fit:
        """Fit the `used` parts. Those whose anchor is NaN are drawn toward a weight that they share.

        `stiffness` is what each part has beyond the usual, for each row. Each of the `blocks` is the parts of
        one column, such as a text, which keep their own anchors only if together they beat chance.
        """
        anchors, stiffness = np.where(used, anchors, 0), _WEIGHT_STIFFNESS + stiffness * self.weights.sum()
        if self.offset is not None:
            anchors[self.offset], stiffness[self.offset] = 1, _IMMOVABLE
        start = Blend(anchors, np.zeros(len(self.base)))
        noise = self._blocks_of_noise(anchors, blocks) & used
        if np.isnan(anchors).any() or noise.any():
            start = self._share(anchors, stiffness, noise)
        return Fit.of(self, np.flatnonzero(used | (anchors > 0)), anchors, stiffness, start)

    def _blocks_of_noise(self, anchors: Array, blocks: Sequence[slice]) -> Array:
        """For each part, whether it is in a block that does no better than chance."""
        noise = np.zeros(len(anchors), bool)
        if blocks:
            sums = np.stack(
                [np.tensordot(anchors[own].astype(np.float32), self.scores[own], 1) for own in blocks]
            )
            n_columns = len(blocks) + int(np.isnan(anchors).sum())
            telling = replace(self, scores=sums)._beat_chance(np.arange(len(blocks)), n_columns)
            for own, tells in zip(blocks, telling, strict=True):
                noise[own] = not tells
        return noise

    def _share(self, anchors: Array, stiffness: Array, noise: Array) -> Blend:
        """Fill in the NaN anchors and their stiffness, scale those of `noise`, and return the blend that gave
        them.

        Many free weights would learn the sample by heart. So the parts that beat chance are first added
        up and given one weight; so are those that do not; and so are the blocks of noise.
        """
        shared, others = np.flatnonzero(np.isnan(anchors)), np.flatnonzero((anchors > 0) & ~noise)
        beats_chance = self._beat_chance(shared, len(shared)) if len(shared) else noise[:0]
        telling, weak = shared[beats_chance], shared[~beats_chance]
        members = np.zeros((2 + noise.any(), len(anchors)), np.float32)
        members[0, telling], members[1, weak], members[2:, noise] = 1, 1, anchors[noise]
        n_pools = len(members)
        summed = np.empty((n_pools + len(others), *self.scores.shape[1:]), np.float32)
        np.matmul(members, self.scores.reshape(len(anchors), -1), out=summed[:n_pools].reshape(n_pools, -1))
        summed[n_pools:] = self.scores[others]

        # The anchors are the textbook's 1. Columns repeat each other, so the best weight is usually less.
        guess = np.maximum(np.count_nonzero(members, axis=1), 1) ** -0.5
        start = Blend(np.concatenate([guess, anchors[others]]), np.zeros(len(self.base)))
        pooled = Fit.of(
            replace(self, scores=summed, precision=_ROUGHLY),
            np.arange(len(summed)),
            np.concatenate([np.ones(n_pools), anchors[others]]),
            np.concatenate([np.ones(n_pools), stiffness[others]]),
            start,
        ).blend
        anchors[telling], anchors[weak] = pooled.weights[:2]
        anchors[noise] *= pooled.weights[n_pools - 1]
        rows = max(self.weights.sum(), 1)
        stiffness[weak] = max(_WEIGHT_STIFFNESS, _NOISE_PENALTY * len(weak) / rows)
        stiffness[noise] = max(_WEIGHT_STIFFNESS, _NOISE_PENALTY * np.count_nonzero(noise))
        if len(telling) > _MANY_PARTS:
            stiffness[telling] = max(_WEIGHT_STIFFNESS, (2 * max(pooled.weights[0], 1e-4)) ** -2)
        weights = anchors.copy()
        weights[others] = pooled.weights[n_pools:]
        return Blend(weights, pooled.biases)

    def _beat_chance(self, parts: Array, n_rivals: int) -> Array:
        """Whether each part alone favours the right classes more than the luckiest of so many noise parts."""
        _, gradient, curvature = self._loss.derivatives(parts, np.zeros(len(parts)), self.base, False, 1)
        # With unrelated scores, the gradient's variance would be the curvature. But whenever row A's label
        # lifts row B's left-out score, B's lifts A's. Each coincidence counts twice, and that doubles it.
        deviation = np.sqrt(2 * curvature)
        # The largest of n standard normal numbers is about the root of 2 ln n.
        return -gradient > deviation * np.sqrt(2 * np.log(n_rivals))


@dataclass(frozen=True)
class Fit:
    """The best blend of some of a problem's parts."""

    objective: _Objective
    values: Array  # The weights of those parts, then the biases if there are any.
    cost: float
    curvature: Array | None  # Of the cost, if Newton's method was used.

    @classmethod
    def of(cls, problem: Problem, parts: Array, anchors: Array, stiffness: Array, start: Blend) -> Fit:
        n_biases = len(problem.base) * problem.with_biases
        objective = _Objective(
            problem,
            parts,
            np.concatenate([anchors[parts], np.zeros(n_biases)]),
            np.concatenate([stiffness[parts], np.full(n_biases, _BIAS_STIFFNESS)]),
        )
        return objective.minimise(np.concatenate([start.weights[parts], start.biases[:n_biases]]))

    @property
    def blend(self) -> Blend:
        problem, parts = self.objective.problem, self.objective.parts
        weights = np.zeros(len(problem.scores))
        weights[parts] = self.values[: len(parts)]
        return Blend(
            weights, self.values[len(parts) :] if problem.with_biases else np.zeros_like(problem.base)
        )

    def without_idle(self, optional: Array, share: float) -> Fit:
        """The fit without those `optional` parts that, given the others, save under this share of the
        cost."""
        parts = self.objective.parts
        free = np.flatnonzero((self.values > 0) | (np.arange(len(self.values)) >= len(parts)))
        candidates = np.flatnonzero(optional[parts[free[free < len(parts)]]])
        if self.curvature is None or not len(candidates):
            return self
        # What the cost, as a quadratic, would rise by if one weight were 0 and the others made up for it.
        inverse = np.linalg.inv(self.curvature[np.ix_(free, free)])
        rises = self.values[free[candidates]] ** 2 / (2 * inverse[candidates, candidates])
        if not rises.min() < share * self.cost:
            return self
        # One at a time, since each of two parts may be idle only because of the other.
        idle = candidates[rises.argmin()]
        start = self.values.copy()
        start[free] -= start[free[idle]] * inverse[idle] / inverse[idle, idle]
        kept = np.delete(np.arange(len(start)), free[idle])
        return self.objective.only(kept).minimise(start[kept]).without_idle(optional, share)


@dataclass(frozen=True)
class _Objective:
    """The cost of a vector of weights and biases: the loss, and the pull toward the anchors."""

    problem: Problem
    parts: Array
    anchors: Array
    stiffness: Array

    def only(self, variables: Array) -> _Objective:
        parts = self.parts[variables[variables < len(self.parts)]]
        return _Objective(self.problem, parts, self.anchors[variables], self.stiffness[variables])

    def at(self, values: Array, dimensions: int) -> tuple[float, Array, Array]:
        """The cost, its gradient, and none (0), the diagonal (1) or all (2) of its curvature."""
        problem, n_parts, gap = self.problem, len(self.parts), values - self.anchors
        base = problem.base + values[n_parts:] if problem.with_biases else problem.base
        loss, gradient, curvature = problem._loss.derivatives(
            self.parts, values[:n_parts], base, problem.with_biases, dimensions
        )
        if dimensions:
            curvature.ravel()[:: (len(values) + 1) ** (dimensions - 1)] += self.stiffness
        pull = self.stiffness * gap
        return loss + float(pull @ gap) / 2, gradient + pull, curvature

    def minimise(self, start: Array) -> Fit:
        if not (len(start) and self.problem.weights.any()):
            return Fit(self, self.anchors, 0, None)
        lowest = np.where(np.arange(len(start)) < len(self.parts), 0, -np.inf)
        method = self._newton if len(start) <= _MOST_FOR_NEWTON else self._limited_memory
        return method(np.maximum(start, lowest), lowest)

    def _newton(self, values: Array, lowest: Array) -> Fit:
        cost, gradient, curvature = self.at(values, 2)
        stretch = 1.0
        for _ in range(_MOST_STEPS):
            tolerance = _TOLERANCE + self.problem.precision * cost
            step = _bounded_step(gradient, curvature, lowest - values)
            promised = -float(gradient @ step + step @ curvature @ step / 2)
            if promised < tolerance:
                return Fit(self, values + step, cost - promised, curvature)
            # The curvature costs several gradients, so it is measured again only after a long step.
            far = promised > _FAR * cost
            step = np.maximum(step * (stretch if far else 1), lowest - values)
            new_cost, new_gradient, new_curvature = self.at(values + step, 2 if far else 0)
            overshot = not new_cost < cost
            while not new_cost < cost:
                if not -gradient @ step > tolerance:
                    return Fit(self, values, cost, curvature)
                step /= 3
                new_cost, new_gradient, _ = self.at(values + step, 0)
            # The loss flattens as rows are fitted, so a Newton step falls short. The slope that is left
            # after this step says how far to stretch the next.
            slope_left = (new_gradient @ step) / min(gradient @ step, -1e-300)
            stretch = 1.0 if overshot else min(max(stretch * (1 + 2 * slope_left), 1), 2)
            values, change, cost, gradient = values + step, new_gradient - gradient, new_cost, new_gradient
            if overshot or change @ step <= 0:
                curvature = self.at(values, 2)[2]
            elif far:
                curvature = new_curvature
            else:  # The BFGS correction, which makes it agree with how the gradient changed.
                bent = curvature @ step
                curvature += np.outer(change, change / (change @ step)) - np.outer(bent, bent / (bent @ step))
        return Fit(self, values, cost, curvature)

    def _limited_memory(self, start: Array, lowest: Array) -> Fit:
        from scipy.optimize import Bounds, minimize

        # Steps are taken in units of each variable's curvature, so that one step size suits all.
        unit = self.at(start, 1)[2] ** -0.5

        def scaled(steps: Array) -> tuple[float, Array]:
            cost, gradient, _ = self.at(steps * unit, 0)
            return cost, gradient * unit

        options = {"maxiter": _MOST_STEPS, "maxcor": 20, "ftol": 1e-6, "gtol": 1e-2}
        best = minimize(
            scaled, start / unit, jac=True, method="L-BFGS-B", bounds=Bounds(lowest), options=options
        )
        return Fit(self, best.x * unit, float(best.fun), None)


def _bounded_step(gradient: Array, curvature: Array, least: Array) -> Array:
    """The step to the bottom of a quadratic, in which no variable moves by less than `least` (0 or below).

    It guesses which variables end on their bounds, solves for the rest, and corrects the guess.
    """
    bound = (least == 0) & (gradient > 0)
    for _ in range(20):
        system = np.where(bound[:, None], np.eye(len(bound)), curvature) if bound.any() else curvature
        try:
            step = np.linalg.solve(system, np.where(bound, least, -gradient))
        except np.linalg.LinAlgError:
            break
        guess = np.where(bound, gradient + curvature @ step > 0, step < least)
        if (guess == bound).all():
            if gradient @ step < 0:
                return np.where(bound, least, step)
            break
        bound = guess
    # The guesses can cycle, and rounding can spoil a huge curvature. A short step downhill is always safe.
    return np.maximum(-gradient / (np.abs(np.diag(curvature)) * len(gradient)), least)
