"""The compiled loops of tuning, the weight fit and the curves, each against a plain twin."""

from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from tallybayes.engine.ranking import Ranking, Tallied
from tallybayes.engine.tuning import blend
from tallybayes.engine.tuning.curves import flag_curves
from tallybayes.features.pair import PSEUDOCOUNT, _interaction
from tallybayes.kernels import _tuning


def problem(n_parts, n_classes, n_rows, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers(n_classes, size=n_rows)
    signal = random.uniform(-0.5, 1.5, (n_parts, 1, 1)) * (np.arange(n_classes)[:, None] == codes)
    scores = (random.normal(size=(n_parts, n_classes, n_rows)) + signal).astype(np.float32)
    return scores, codes, random.uniform(0.5, 2, n_rows)


def plain_derivatives(scores, codes, row_weights, values):
    """With a bias as a part that scores 1 for its class."""
    n_classes, n_rows = scores.shape[1:]
    design = np.concatenate([scores, np.eye(n_classes)[:, :, None].repeat(n_rows, 2)])
    logs = log_softmax(np.tensordot(values, design, 1), axis=0)
    deviations = design - (np.exp(logs) * design).sum(axis=1, keepdims=True)
    own = codes, np.arange(n_rows)
    curvature = np.einsum("pcr,qcr,cr->pq", deviations, deviations, np.exp(logs) * row_weights)
    return -logs[own] @ row_weights, -deviations[:, *own] @ row_weights, curvature


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 2, 7), (7, 3, 1030), (4, 11, 513)])
def test_the_loss_and_its_derivatives_match_the_formulas(shape):
    (scores, codes, weights), random = problem(*shape), np.random.default_rng(1)
    parts, base = np.arange(len(scores))[::-2].copy(), random.normal(size=shape[1])
    blended, loss = random.uniform(0, 2, len(parts)), _tuning.Loss(scores, codes, weights)
    expected = plain_derivatives(scores[parts], codes, weights, np.r_[blended, base])
    for ours, theirs in zip(loss.derivatives(parts, blended, base, True, 2), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-3)
    np.testing.assert_allclose(
        loss.derivatives(parts, blended, base, True, 1)[2], np.diag(expected[2]), 1e-4, 2e-3
    )
    without_biases = expected[2][: len(parts), : len(parts)]
    np.testing.assert_allclose(
        loss.derivatives(parts, blended, base, False, 2)[2], without_biases, 1e-4, 2e-3
    )
    logits = np.tensordot(blended, scores[parts], 1) + base[:, None]
    np.testing.assert_allclose(loss.probabilities(parts, blended, base), softmax(logits, axis=0), rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_packing_centres_and_transposes(dtype, order):
    scores = np.random.default_rng(0).normal(size=(2, 600, 3)).astype(dtype, order)
    out = np.zeros((2, 3, 700), np.float32)
    _tuning.pack(scores, out[:, :, 50:650])
    centred = scores - scores.mean(axis=2, keepdims=True)
    np.testing.assert_allclose(out[:, :, 50:650], centred.transpose(0, 2, 1), atol=1e-6)
    assert not out[:, :, :50].any() and not out[:, :, 650:].any()


def counted_rows(n_classes, even):
    """Rows with two columns of a few values. The last class has one row, and so has the first column's 4."""
    random = np.random.default_rng(0)
    codes = np.append(random.integers(n_classes - 1, size=79), n_classes - 1)
    first, second = np.append(4, random.integers(4, size=79)), random.integers(3, size=80)
    copies = np.ones(80) if even else random.choice([0, 0.3, 1, 2], 80)
    weights, class_weights = random.random(80), np.bincount(codes, copies) + (np.arange(n_classes) == 0)
    return _tuning.HeldRows(codes, copies, weights, class_weights), codes, copies, weights, first, second


def counts_without(row, values, n_values, codes, copies):
    counts = np.zeros((n_values, codes.max() + 1))
    np.add.at(counts, (values, codes), copies * (np.arange(len(codes)) != row))
    return counts


@pytest.mark.parametrize("even", [True, False], ids=["one copy each", "any copies"])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_values_scores_and_losses_are_those_of_recounting_without_each_row(n_classes, even):
    held, codes, copies, weights, values, _ = counted_rows(n_classes, even)
    counts, alphas, losses = counts_without(-1, values, 5, codes, copies), [0.1, 10], np.zeros(2)
    for row, (value, own) in enumerate(zip(values, codes, strict=True)):
        rest = counts_without(row, values, 5, codes, copies)
        sizes = rest.sum(axis=0) + (np.arange(n_classes) == 0)
        for at, alpha in enumerate(alphas):
            added = alpha * n_classes * (sizes / sizes.sum()).clip(1e-10)
            scores, totals = held.share_scores(counts, values, alpha)
            np.testing.assert_allclose(scores[row], np.log1p(rest[value] / added), atol=1e-12)
            assert totals[row] == pytest.approx(rest[value].sum(), abs=0, rel=1e-12)
            chance = (rest[value, own] + added[own]) / (rest[value].sum() + alpha * n_classes)
            losses[at] -= weights[row] * np.log(chance)
    ours = held.share_losses(np.array([3 * counts, counts]), values, alphas)
    np.testing.assert_allclose(ours[2:], losses, rtol=1e-6)
    assert ours[0] < ours[2]  # With three times the counts, a row's other copies vouch for it.


@pytest.mark.parametrize("even", [True, False], ids=["one copy each", "any copies"])
def test_a_pairs_scores_are_those_of_recounting_without_each_row(even):
    held, codes, copies, _, first, second = counted_rows(3, even)
    cells = 3 * first + second

    def sums(row):
        joint = counts_without(row, cells, 15, codes, copies).reshape(5, 3, 3)
        margins = joint.sum(axis=1).repeat(3, axis=0), np.tile(joint.sum(axis=0), (5, 1))
        return joint.reshape(15, 3), *margins, joint.sum(axis=(0, 1))

    expected = [_interaction(*sums(row))[cell] for row, cell in enumerate(cells)]
    np.testing.assert_allclose(held.pair_scores(*sums(-1), cells, PSEUDOCOUNT), expected, atol=1e-12)


def test_held_rows_refuse_tables_that_do_not_fit():
    held, codes, copies, weights, values, _ = counted_rows(2, True)
    counts = np.ones((5, 2))
    for call, *arguments in [
        (_tuning.HeldRows, codes + 1, copies, weights, np.ones(2)),
        (_tuning.HeldRows, codes, copies[1:], weights, np.ones(2)),
        (held.share_scores, counts[:4], values, 1),
        (held.share_scores, np.ones((5, 3)), values, 1),
        (held.share_losses, counts[None], values[1:], [1]),
        (held.share_losses, counts[None], values - 1, [1]),
        (held.pair_scores, counts, counts[:4], counts, np.ones(2), values, 2),
        (held.pair_scores, counts, counts, counts, np.ones(3), values, 2),
    ]:
        with pytest.raises(ValueError, match="do not fit"):
            call(*arguments)


def test_the_bindings_refuse_arrays_that_do_not_fit():
    scores, codes, weights = problem(2, 3, 10)
    cells, good = np.zeros((2, 10), np.uint8), _tuning.Loss(scores, codes, weights)
    rows = cells, codes.astype(np.int32), weights
    rest = weights, np.ones((10, 3), np.float32), np.array([2, 2])
    for call in (
        lambda: _tuning.Loss(scores, codes + 1, weights),
        lambda: _tuning.Loss(scores, codes, weights[1:]),
        lambda: good.probabilities(np.array([2]), np.ones(1), np.zeros(3)),
        lambda: good.probabilities(np.array([0]), np.ones(1), np.zeros(2)),
        lambda: _tuning.pack(scores, scores),
        lambda: _tuning.pair_gains(rows, (cells + 2, *rows[1:]), *rest, np.array([[0, 1]]), 2),
        lambda: _tuning.pair_gains(rows, rows, *rest, np.array([[0, 2]]), 2),
    ):
        with pytest.raises(ValueError, match="do not fit"):
            call()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_pair_gains_what_recounting_without_each_row_says(n_classes):
    random, sizes, n = np.random.default_rng(0), np.array([2, 3, 5]), 60
    cells = random.integers(sizes[:, None], size=(3, n)).astype(np.uint8)
    codes, totals = (
        random.integers(n_classes, size=n).astype(np.int32),
        random.integers(1, 4, n).astype(float),
    )
    copies, weights = np.minimum(totals, random.integers(3, size=n)), random.random(n)
    chances = random.dirichlet(np.ones(n_classes), n).astype(np.float32)

    def twin(a, b):
        slope = curvature = 0
        for row in range(n):
            left = (totals - copies * (np.arange(n) == row))[:, None] * np.eye(n_classes)[codes]
            first, second = cells[a] == cells[a, row], cells[b] == cells[b, row]
            independent = (first @ left) * (second @ left) / left.sum(axis=0)
            scores = np.log(((first & second) @ left + PSEUDOCOUNT) / (independent + PSEUDOCOUNT))
            scores -= chances[row] @ scores
            slope += weights[row] * scores[codes[row]]
            curvature += weights[row] * chances[row] @ scores**2
        return slope, curvature

    pairs = np.array([*combinations(range(3), 2)])
    rows = (cells, codes, totals), (cells, codes, weights)
    gains = _tuning.pair_gains(*rows, copies, chances, sizes, pairs, PSEUDOCOUNT)
    np.testing.assert_allclose(gains, [twin(*pair) for pair in pairs], atol=1e-4)


@pytest.mark.parametrize("most_for_newton", [0, 100])
@pytest.mark.parametrize("seed", range(3))
def test_the_fit_finds_the_minimum(seed, most_for_newton, monkeypatch):
    monkeypatch.setattr(blend, "_MOST_FOR_NEWTON", most_for_newton)
    scores, codes, weights = problem(8, 3, 400, seed)
    anchors, stiffness = np.r_[np.full(8, 3.0), np.zeros(3)], np.r_[np.full(8, 3), np.ones(3)]

    def cost(values):
        loss, gradient, _ = plain_derivatives(scores, codes, weights, values)
        return loss + stiffness @ (values - anchors) ** 2 / 2, gradient + stiffness * (values - anchors)

    best = minimize(cost, anchors, jac=True, bounds=[(0, None)] * 8 + [(None, None)] * 3)
    ours = (
        blend.Problem(scores, np.zeros(3), codes, weights)
        .fit(anchors[:8], np.ones(8, bool), np.zeros(8))
        .blend
    )
    assert ours.weights.min() >= 0 and cost(np.r_[ours.weights, ours.biases])[0] < best.fun + 0.05


def test_the_areas_match_scikit_learn():
    random = np.random.default_rng(0)
    positive, weights = random.random(3000) < 0.2, random.random(3000)
    scores = (random.normal(size=3000) + positive).round(1)
    expected = [
        area(positive, scores, sample_weight=weights) for area in (roc_auc_score, average_precision_score)
    ]
    (tallied := Tallied()).add(scores, positive, weights)
    ranking = Ranking(tallied.table())
    assert [ranking.auc(), ranking.average_precision()] == pytest.approx(expected)


def test_each_point_of_a_flag_curve_is_what_its_threshold_gives():
    random = np.random.default_rng(0)
    codes, weights = random.choice([0, 2, 3], 900, p=[0.8, 0.15, 0.05]), random.uniform(0.5, 2, 900)
    logits = (random.normal(size=(4, 900)) + 2 * (np.arange(4)[:, None] == codes)).round()
    probabilities = softmax(logits, axis=0).round(3).astype(np.float32)
    curves = flag_curves(probabilities, codes, weights)
    assert list(curves) == [0, 2, 3]
    for label, curve in curves.items():
        assert curve[-1][1] == pytest.approx(1) and list(curve) == sorted(curve, reverse=True)
        for threshold, recall, precision in curve:
            flagged, members = probabilities[label] >= threshold, codes == label
            assert recall == pytest.approx(weights @ (flagged & members) / (weights @ members))
            assert precision == pytest.approx((weights @ (flagged & members) + 0.5) / (weights @ flagged + 1))
