"""Fitting the correction for classes that are taken for each other. See `engine.confusion`.

It has a number for each pair of classes, and would flatter the rows that it was fitted to. So it is learned
in one pass, by an online Newton's method, and each row is scored before it is learned from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.labels import Label
from ...features.held_out import HeldOut
from ...features.shared.top_up import SMALL_ROWS, small_classes
from ...kernels import Array
from ...threads import each
from ..confusion import ConfusionCorrection
from ..settings import Settings
from ..state import State
from ..tally import Tally
from .blend import Blend, Problem
from .judging import left_out_evidence
from .measuring import Scored
from .trial import Trial

# Two classes need no more than their weights and biases. A class takes part from this many scored rows, and
# only the commonest do, since time and space follow their number squared.
_FEWEST_CLASSES, _MOST_CLASSES, _FEWEST_ROWS = 3, 256, 15
# There is more to learn the more classes there are and the more they are confused: about this many rows are
# worth scoring for each class and each nat of log loss.
_ROWS_WANTED = 1500
# Evidence this strong comes from a bell curve's tail. A small share of it would overrule any other class.
_WILD_EVIDENCE = 1000
# An entry of the matrix that is w from 0 costs stiffness * w² / 2 nats.
_STIFFNESS, _OFFSET_STIFFNESS = 200.0, 15.0
_MOST_STEPS, _FEWEST_IN_STEP = 64, 128
_ROWS_FOR_AXES, _SCORES_AT_ONCE = 6000, 1 << 20
_CAUTION = 0.75  # Steps are as if the curvature so far were this share of its two estimates' sum.


class _Rows(NamedTuple):
    """Left-out rows, in single precision."""

    evidence: Array  # Rows x classes: the weighted sum of the parts' scores.
    scores: Array  # The same with the priors and biases.
    codes: Array
    weights: Array
    turns: Array  # They are learned in the order of these numbers.


def corrected(
    settings: Settings, scored: Scored, tally: Tally, trial: Trial, problem: Problem, blend: Blend
) -> tuple[Settings, Scored]:
    """The settings with a correction if one can be learned, and what the trial's rows say of them."""
    is_small = small_classes(trial.held.classes, SMALL_ROWS * trial.held.unit)
    places = _taking_part(problem.codes[(problem.weights > 0) & ~is_small[problem.codes]], len(is_small))
    if not len(places):
        return settings, scored
    base = (np.log(trial.held.classes.frequencies) + blend.biases).astype(np.float32)
    own = _own_rows(trial, problem, blend, base)
    choices = [own]
    wanted = round(_ROWS_WANTED * len(places) * scored.log_loss())
    if not trial.rounds.periods and (further := trial.further(tally, wanted)):
        more = _further_rows(tally, settings, further[0], base, places)
        # The rows that fill a rare class's quota are most of its rows, so they must not all come last.
        turns = own.turns + (trial.places < trial.sample.size)
        own = own._replace(weights=further[1] * (own.weights > 0), turns=turns)
        together = _Rows(*map(np.concatenate, zip(own, more, strict=True)))
        # Further rows are left out without their groups, which may teach the wrong lesson.
        choices = [*choices, together] if trial.rounds else [together]

    fits = []
    for confusion, probabilities in filter(None, (_fit(rows, places, tally.classes) for rows in choices)):
        judged = np.where(scored.informed, probabilities[: len(scored.codes)].T, scored.probabilities)
        fits.append((confusion, replace(scored, probabilities=np.ascontiguousarray(judged))))
    if not fits:
        return settings, scored
    confusion, best = min(fits, key=lambda fit: fit[1].log_loss())
    # The first rows were scored by a correction that had hardly begun. Where that cost more than the later
    # ones gained, the uncorrected scores are nearer the truth.
    return replace(settings, confusion=confusion), min(best, scored, key=Scored.log_loss)


def _taking_part(codes: Array, n_classes: int) -> Array:
    """The classes to correct, given those of the scored rows. There may be none."""
    rows = np.bincount(codes, minlength=n_classes)
    commonest = np.argsort(-rows, kind="stable")[:_MOST_CLASSES]
    places = np.sort(commonest[rows[commonest] >= _FEWEST_ROWS])
    return places if len(places) >= _FEWEST_CLASSES else places[:0]


def _own_rows(trial: Trial, problem: Problem, blend: Blend, base: Array) -> _Rows:
    """Rounds take turns, so that a row is seldom scored by what its own group or a later time has taught."""
    first = 0 if problem.offset is None else problem.offset + 1
    evidence = np.tensordot(problem.scores[first:], blend.weights[first:].astype(np.float32), (0, 0)).T
    scores = evidence + base + problem.scores[:first].sum(axis=0).T
    turns = np.random.default_rng(0).random(len(scores))
    for number, rows in enumerate(trial.slices):
        turns[rows] = (number + turns[rows]) / len(trial.slices)
    return _Rows(evidence, np.ascontiguousarray(scores), problem.codes, problem.weights, turns)


def _further_rows(tally: Tally, settings: Settings, held: HeldOut, base: Array, places: Array) -> _Rows:
    """They are judged among the classes at `places` alone, which spares topping up the small ones."""
    fields = tuple(replace(own, chosen=own.chosen | {"small_rows": 0}) for own in settings.fields)
    state, takes_part = State(tally, replace(settings, fields=fields)), np.isin(np.arange(len(base)), places)
    evidence, weights = np.empty((len(held.codes), len(base)), np.float32), held.weights.copy()

    def score(rows: Array) -> None:
        some = replace(held, batch=held.batch[rows], codes=held.codes[rows], copies=held.copies[rows])
        scores, informed = left_out_evidence(state, replace(some, weights=held.weights[rows], threads=1))
        evidence[rows] = scores - scores.mean(axis=1, keepdims=True)
        weights[rows] *= informed & takes_part[some.codes]

    # Rows of one class share most of the work of leaving them out.
    n_parts = sum(len(own.weights) for own in state.settings.fields)
    n_pieces = min(max(n_parts * evidence.size // _SCORES_AT_ONCE + 1, held.threads), len(weights))
    each(score, np.array_split(np.argsort(held.codes, kind="stable"), n_pieces), held.threads)
    turns = np.random.default_rng(1).random(len(weights))
    return _Rows(evidence, evidence + np.where(takes_part, base, -np.inf), held.codes, weights, turns)


def _fit(rows: _Rows, places: Array, labels: Sequence[Label]) -> tuple[ConfusionCorrection, Array] | None:
    """The correction among the classes at `places`, and each row's probabilities before its turn."""
    # Classes come first and the rows are in their turns, so that every step works on long runs of numbers.
    order, n_rows = np.argsort(rows.turns), len(rows.turns)
    own: Array | slice = slice(None) if len(places) == len(labels) else places
    evidence, scores = (
        np.ascontiguousarray(each.take(order, axis=0).T) for each in (rows.evidence, rows.scores)
    )
    evidence = evidence[own] - evidence[own].mean(axis=0)
    if not max(evidence.max(), -evidence.min()) < _WILD_EVIDENCE:
        return None
    weights, codes = rows.weights[order].astype(np.float32), rows.codes[order]
    some = np.flatnonzero(order % (n_rows // _ROWS_FOR_AXES + 1) == 0)
    uncertainties = 1 - _softmax(scores.take(some, axis=1)).max(axis=0)
    usual, axes = _principal_axes(evidence.take(some, axis=1).T, weights[some] * uncertainties)
    # Along these axes the variables hardly overlap, so the curvature's diagonal can stand for all of it.
    inputs = np.ones((len(places) + 1, n_rows), np.float32)
    np.matmul(axes.T, evidence - usual[:, None], out=inputs[:-1])
    slopes = np.zeros((len(places) + 1, len(places)), np.float32)
    curvature = np.full_like(slopes, _STIFFNESS)
    curvature[-1] = _OFFSET_STIFFNESS

    probabilities = np.empty((n_rows, len(labels)), np.float32)
    for step in np.array_split(np.arange(n_rows), min(n_rows // _FEWEST_IN_STEP + 1, _MOST_STEPS)):
        start, end = step[0], step[-1] + 1
        x, chances, worth = inputs[:, start:end], scores[:, start:end].copy(), weights[start:end]
        chances[own] += slopes.T @ x
        probabilities[order[start:end]] = _softmax(chances).T
        chances = chances[own]
        errors = chances - (codes[start:end] == places[:, None])
        # A surprise has a large slope and almost no curvature. Its squared error keeps the step in bounds.
        curvature += (_CAUTION * worth * x * x) @ (chances * (1 - chances) + errors * errors).T
        slopes -= (worth * x) @ errors.T / curvature
    numbers = (array.astype(np.float64) for array in (usual, axes @ slopes[:-1], slopes[-1]))
    return ConfusionCorrection(tuple(labels[at] for at in places), *numbers), probabilities


def _principal_axes(evidence: Array, weights: Array) -> tuple[Array, Array]:
    """The rows' weighted mean, and as columns the axes along which they vary independently."""
    shares = weights / max(weights.sum(), 1e-30)
    offsets = (evidence - (mean := shares @ evidence)) * np.sqrt(shares)[:, None]
    return mean, np.linalg.eigh(offsets.T @ offsets)[1]


def _softmax(scores: Array) -> Array:
    """Of classes x rows, in place."""
    scores -= scores.max(axis=0)
    # The floor avoids subnormal numbers, which are very slow to multiply.
    np.exp(np.maximum(scores, -30, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return scores
