"""From the terms of left-out rows to a tagger's settings, in three logistic fits and a cut."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data.batch import Batch
from ..data.labels import Label
from ..engine.tag_settings import Calibration, TagEstimate, TagSettings
from ..kernels import Array
from . import logistic
from .block import LeftOut, sigmoid
from .logistic import Examples, Regressors
from .terms import Terms

# With many tags, tuning sees a sample of each row's: those that it has, and its likeliest so many.
_LIKELIEST = 20
_DRAWN = 10  # About so many more are drawn, and weighted to stand for the rest.
# A tag's own slope has this penalty for straying from 1. That of every other weight is 1.
_SLOPE_PENALTY = 10
# No slope is lower, so that where nothing can be learned more evidence still never speaks against a tag.
_LEAST_SLOPE = 0.01
_CUTS = 100  # The cut is a multiple of one over this.


class PairTerms(NamedTuple):
    """Some pairs of a row and a tag, with their terms."""

    rows: Array
    tags: Array
    truth: Array  # Whether the row has the tag.
    sampling_weights: Array  # How many of its row's tags each pair stands for.
    terms: Array  # Along each of the terms' directions: directions x pairs

    @classmethod
    def of(cls, terms: Terms, batch: Batch, left_out: LeftOut, numbers: Array) -> Iterator[PairTerms]:
        """For the batch's rows, which go by these `numbers`."""
        for piece, values in terms.of(batch, left_out):
            own, truth = left_out.within(piece), np.zeros(values.shape[1:], bool)
            truth[own.rows, own.classes] = True
            weights = _sampling_weights(np.tensordot(terms.default_weights, values, 1), numbers[piece])
            weights[truth] = 1
            rows, classes = chosen = np.nonzero(weights)
            projected = terms.directions @ values[:, rows, classes]
            yield cls(numbers[piece][rows], classes - 1, truth[chosen], weights[chosen], projected)

    @classmethod
    def joined(cls, parts: Iterable[PairTerms]) -> PairTerms:
        """In order of tag."""
        whole = cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
        order = np.argsort(whole.tags, kind="stable")
        return cls(*(array.take(order, axis=-1) for array in whole))


def _sampling_weights(scores: Array, numbers: Array) -> Array:
    """For rows x classes, how many of its row's tags each stands for. Class 0 is no tag."""
    sampling_weights, n_tags = np.ones(scores.shape), scores.shape[1] - 1
    if n_tags > _LIKELIEST + _DRAWN:
        # Evenly spaced tags, from a start that moves on with each row, are a fair draw that needs no seed.
        spacing = n_tags // _DRAWN
        sampling_weights *= spacing * (np.arange(n_tags + 1) % spacing == numbers[:, None] % spacing)
        likeliest = 1 + np.argpartition(scores[:, 1:], -_LIKELIEST, axis=1)[:, -_LIKELIEST:]
        np.put_along_axis(sampling_weights, likeliest, 1, axis=1)
    sampling_weights[:, 0] = 0
    return sampling_weights


def fit(
    pairs: PairTerms, directions: Array, default_weights: Array, row_weights: Array, tags: Sequence[Label]
) -> TagSettings:
    """`directions` and `default_weights` are the terms'. `row_weights` are by the rows' numbers."""
    examples = Examples(pairs.rows, pairs.tags, pairs.truth, pairs.sampling_weights * row_weights[pairs.rows])
    ones, n_tags = np.ones(len(pairs.rows)), len(tags)

    # First, the terms' weights and each tag's bias. The last term is the tag's prior, and its weight stays 1.
    # Leaving a row out lowers the priors of its own tags, so a fitted weight would tell them by that.
    regressors = Regressors.of(np.vstack([pairs.terms[:-1], ones]), [*directions[:-1] @ default_weights, 0])
    weighted = logistic.fit(examples, n_tags, regressors, Regressors.of(ones[None], [0]), pairs.terms[-1])

    # Second, the rivalry: a tag is less likely where others are likely too, unless tags come in bunches.
    odds = np.bincount(pairs.rows, pairs.sampling_weights * np.exp(weighted.logits.clip(-700, 700)))
    regressors = Regressors.of(np.array([weighted.logits, np.log(odds[pairs.rows]), ones]), [1, 0, 0])
    rivalled = logistic.fit(examples, n_tags, shared=regressors)

    # Third, each tag's own slope and offset.
    regressors = Regressors.of(np.array([rivalled.logits, ones]), [1, 0], [_SLOPE_PENALTY, 1])
    calibrated = logistic.fit(examples, n_tags, by_tag=regressors)

    scale, rivalry, shift = rivalled.shared.tolist()
    scale = max(scale, _LEAST_SLOPE)
    by_tag = zip(tags, weighted.by_tag[:, 0].tolist(), *calibrated.by_tag.T.tolist(), strict=True)
    cut, estimate = _best_cut(examples, calibrated.logits, row_weights)
    return TagSettings(
        weights=tuple((np.append(weighted.shared[:-1], 1) @ directions).tolist()),
        intercept=float(weighted.shared[-1]),
        rivalry=rivalry / scale,
        tags={
            tag: Calibration(bias, max(slope * scale, _LEAST_SLOPE), slope * shift + offset)
            for tag, bias, slope, offset in by_tag
        },
        later_tags=Calibration(0, scale, shift),
        cut=cut,
        estimate=estimate,
    )


def _best_cut(examples: Examples, logits: Array, row_weights: Array) -> tuple[float, TagEstimate]:
    """The one cut for all tags that gives the best micro-F1, and the figures at it."""
    rows, _, truth, weights = examples
    by_row = np.lexsort((-logits, rows))
    likeliest = by_row[np.unique(rows[by_row], return_index=True)[1]]  # One example of each row.
    steps = np.minimum(sigmoid(logits) * _CUTS, _CUTS - 1).astype(np.intp)
    tagged_rows = np.unique(rows[truth])
    if len(tagged_rows) == len(likeliest):  # Then every row will get its likeliest tag.
        steps[likeliest] = _CUTS - 1
    true_weights = weights * truth
    given, hits = (np.bincount(steps, each, _CUTS)[::-1].cumsum()[::-1] for each in (weights, true_weights))
    micro_f1 = 2 * hits / np.maximum(given + hits[0], 1e-300)
    # Of cuts that do equally well, the middle one is the safest.
    best = 1 + np.flatnonzero(micro_f1[1:] >= micro_f1[1:].max() - 1e-9)
    step = int(best[len(best) // 2])
    return step / _CUTS, TagEstimate(
        micro_f1=float(micro_f1[step]),
        precision_at_1=float(true_weights[likeliest].sum() / max(row_weights[tagged_rows].sum(), 1e-300)),
        log_loss=float(weights @ logistic.losses(logits, truth) / row_weights[rows[likeliest]].sum()),
        sampled=len(likeliest),
    )
