"""A tally and its settings, made ready to answer."""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np

from ..data.batch import Batch
from ..features.base import floored_log
from ..features.held_out import Classes
from ..kernels import Array
from ..threads import each, thread_count
from .settings import Priors, prior_probabilities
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
    """Read-only, so any number of threads may share one. It is valid until the tally changes."""

    def __init__(self, state: State, priors: Priors, threads: int = 1) -> None:
        tally, settings = state.tally, state.settings
        self.state, self.tally, self.settings, self.priors = state, tally, settings, copy.copy(priors)
        self.labels, biases, shares = state.by_class
        self.classes = Classes(tally.class_weights, shares, threads)
        self.log_priors = floored_log(prior_probabilities(priors, tally))
        # The biases were fitted beside the training frequencies; other priors just take their place.
        self.base = self.log_priors + biases
        self.base[tally.class_weights == 0] = -1e300
        # The tally's own features only count. These answer.
        self.features = [
            feature.prepared(own, self.classes)
            for feature, own in zip(tally.features, settings.fields, strict=True)
        ]

    def cuts(self, batch: Batch) -> Iterator[slice]:
        """The pieces in which a batch is scored, each one thread's job."""
        return batch.cuts(min(max(_MOST_SCORES // len(self.base), 1), self.tally.schema.rows_per_piece))

    def scores(self, batch: Batch, n_jobs: int | None = 1) -> tuple[Array, Array]:
        """Joint log scores (rows x classes), and for each row whether it gave any evidence (uint8)."""
        out, informed = np.empty((batch.rows, len(self.base))), np.zeros(batch.rows, np.uint8)
        if is_one_piece(batch, n_jobs):
            self._fill(batch, out, informed)
        else:
            cuts = self.cuts(batch)
            each(lambda cut: self._fill(batch[cut], out[cut], informed[cut]), cuts, thread_count(n_jobs))
        return out, informed

    def _fill(self, batch: Batch, out: Array, informed: Array) -> None:
        out[:] = self.base
        for feature in self.features:
            feature.score(batch, out, informed)
        if self.tally.schema.tuned and 0 in informed.tobytes():
            out[informed == 0] = self.log_priors
