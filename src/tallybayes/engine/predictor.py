"""A tally and its settings, made ready to answer."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..data.batch import Batch
from ..data.labels import Label, positions
from ..features.base import floored_log
from ..kernels import Array
from ..threads import each, thread_count
from .corrections import NEAR_NATS, correction_keys, sketches_of, text_column
from .settings import Priors, prior_probabilities
from .sorting import Sorter
from .state import State

# Scores are made this many at a time, so that thousands of classes need no huge temporary arrays.
_MOST_SCORES = 1 << 20
# The scores (64 MB) that a caller may hold at once: enough pieces for eight threads.
MOST_HELD = 8 * _MOST_SCORES
# Cutting a batch up costs as much as scoring about ten short texts.
_FEW_ROWS = 32


def is_one_piece(batch: Batch, n_jobs: int | None) -> bool:
    """Whether the batch is so small that there is nothing to gain by cutting it up."""
    return batch.rows == 1 or (n_jobs == 1 and 0 < batch.rows <= _FEW_ROWS)


class Predictor:
    """Read-only, so any number of threads may share one. It is valid until the tally changes.

    Its attributes are for the expected sort of row. `scores` answers each row as its own sort.
    """

    def __init__(self, state: State, priors: Priors, threads: int = 1) -> None:
        tally, settings = state.tally, state.settings
        self.state, self.tally, self.settings, self.priors = state, tally, settings, copy.copy(priors)
        self._prepare(threads)
        self._others: list[Any] = [type(self)(other, priors, threads) for other in state.other_sorts]
        self.sorter = Sorter(tally, settings.holdout, list(settings.by_sort)) if self._others else None

    def _prepare(self, threads: int) -> None:
        state, tally, settings, priors = self.state, self.tally, self.settings, self.priors
        self.labels, self.classes = state.by_class.labels, state.classes(threads)
        raised = self.classes.prior_weights
        if has_new_classes := priors is None and raised is not tally.class_weights:
            self.log_priors = floored_log(raised / raised.sum())
        else:
            self.log_priors = floored_log(prior_probabilities(priors, tally))
        # The biases were fitted beside the training frequencies; other priors just take their place.
        self.temperature, self.mixing, fields = state.temperature, state.mixing(), settings.fields
        self.base = (state.by_class.biases + (self.mixing.shift if self.mixing else 0)) / self.temperature
        self.base += state.tempered(self.log_priors) if priors is None else self.log_priors
        if self.temperature != 1:
            fields = tuple(replace(own, weights=own.weights / self.temperature) for own in fields)
        self.base[tally.class_weights == 0] = -1e300
        # The tally's own features only count. These answer.
        self.features = [
            feature.prepared(own, self.classes) for feature, own in zip(tally.features, fields, strict=True)
        ]
        if has_new_classes:
            self.base += sum(feature.head_start(self.classes) for feature in self.features)

    @property
    def by_sort(self) -> list[Self]:
        """One for each sort of row, in the order of `Settings.by_sort`."""
        return [self, *self._others]

    def sorts(self, batch: Batch) -> Array:
        """Each row's place in `by_sort`."""
        return self.sorter(batch) if self.sorter else np.zeros(batch.rows, np.uint8)

    def is_corrected(self, row: Batch) -> bool:
        """For a batch of one row."""
        if not (corrections := self.state.corrections):
            return False
        hashes = correction_keys(row, self.tally.schema, self.settings.holdout)
        return bool(corrections.find(hashes)[1] or self._near_corrected(row)[1])

    def _near_corrected(self, batch: Batch) -> tuple[Array, list[Label]]:
        corrections = self.state.corrections
        if corrections.sketches and (column := text_column(self.tally.schema, self.settings.holdout)):
            return corrections.find_near(sketches_of(batch, column))
        return np.empty(0, np.intp), []

    def cuts(self, batch: Batch) -> Iterator[slice]:
        """The pieces in which a batch is scored, each one thread's job."""
        return batch.cuts(
            min(max(_MOST_SCORES // len(self.tally.classes), 1), self.tally.schema.rows_per_piece)
        )

    def scores(self, batch: Batch, n_jobs: int | None = 1) -> tuple[Array, Array]:
        """Joint log scores (rows x classes); and for each row (uint8), 0 if it gave no evidence, or else 1
        more than its place in `by_sort`."""
        out, informed = np.empty((batch.rows, len(self.base))), np.zeros(batch.rows, np.uint8)
        if is_one_piece(batch, n_jobs):
            self._answer(batch, out, informed)
        else:
            cuts = self.cuts(batch)
            each(lambda cut: self._answer(batch[cut], out[cut], informed[cut]), cuts, thread_count(n_jobs))
        return out, informed

    def _answer(self, batch: Batch, out: Array, informed: Array) -> None:
        if self.sorter is None:
            self._fill(batch, out, informed)
        else:
            sorts = self.sorter(batch)
            for at in np.flatnonzero(np.bincount(sorts)).tolist():
                rows = np.flatnonzero(sorts == at)
                scores, known = out[rows], informed[rows]
                self.by_sort[at]._fill(batch if len(rows) == batch.rows else batch[rows], scores, known)
                out[rows], informed[rows] = scores, (known > 0) * (at + 1)
        if self.state.corrections:
            near, labels = self._near_corrected(batch)
            if labels:
                out[near, positions(labels, self.tally.classes)] += NEAR_NATS
            hashes = correction_keys(batch, self.tally.schema, self.settings.holdout)
            self._correct(hashes, out, informed)

    def _correct(self, hashes: Array, scores: Array, informed: Array) -> None:
        self.state.corrections.apply(hashes, self.tally.classes, scores, informed)

    def _fill(self, batch: Batch, out: Array, informed: Array) -> None:
        out[:] = 0 if self.mixing else self.base
        for feature in self.features:
            feature.score(batch, out, informed)
        if self.mixing:
            self.mixing.mix(out)
            out += self.base
        if self.tally.schema.tuned and 0 in informed.tobytes():
            out[informed == 0] = self.log_priors
