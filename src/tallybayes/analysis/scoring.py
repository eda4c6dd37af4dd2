"""Labelled rows with their scores: as the model gives them, or as if it had not learned each row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from ..data.labels import Labelled, matcher
from ..engine.drift import Drift
from ..engine.predictor import MOST_HELD, Predictor
from ..features.base import floored_log
from ..features.memo import one_job
from ..kernels import Array
from ..tagging.predictor import TagPredictor
from ..threads import thread_count


class ScoredRows:
    """Runs of the rows, in order, each with its log scores. A tagger's are log-odds.

    Labels are named as the model names them. Rows that were `learned` are left out, for which `batches` is
    read several times. Other rows are read once, and a notice says if they are unlike the training rows.
    """

    def __init__(
        self, predictor: Predictor, batches: Iterable[Labelled], n_jobs: int | None, learned: bool
    ) -> None:
        self.predictor, self.batches, self.learned = predictor, batches, learned
        self.drift, self._n_jobs = Drift(predictor), n_jobs
        self._rename = matcher(predictor.tally.classes)

    def __iter__(self) -> Iterator[tuple[Labelled, Array]]:
        return self._left_out() if self.learned else self._as_new()

    def _as_new(self) -> Iterator[tuple[Labelled, Array]]:
        step = max(MOST_HELD // len(self.predictor.tally.classes), 1)
        for batch in self.batches:
            self.drift.add(batch.batch)
            rows = batch.renamed(self._rename)
            for start in range(0, rows.rows, step):
                piece = rows.piece(slice(start, start + step))
                yield piece, self.predictor.scores(piece.batch, self._n_jobs)[0]
        self.drift.notice()

    def _left_out(self) -> Iterator[tuple[Labelled, Array]]:
        from ..engine.left_out import Reading, left_out_batches, left_out_scores

        state, threads = self.predictor.state, thread_count(self._n_jobs)
        with one_job():
            if isinstance(self.predictor, TagPredictor):
                tag_predictor = partial(TagPredictor, priors=None)
                reading = Reading(tag_predictor, lambda state: tag_predictor(state).left_out_scores)
                for rows, scores in left_out_scores(state, self.batches, reading, threads):
                    yield rows.renamed(self._rename), scores
            else:
                for rows, probabilities in left_out_batches(
                    state, self.batches, self.predictor.priors, threads
                ):
                    yield rows.renamed(self._rename), floored_log(probabilities)
