"""A tagger's tally and settings, made ready to answer.

With z the weighted sum of a tag's terms plus its bias, the tag's log-odds are

    slope * (z + rivalry * ln Σ exp z) + offset        where the sum is over all of the row's tags.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..data.batch import Batch
from ..data.labels import Labelled, class_array, names_in, positions
from ..engine.corrections import LEFT_TO_THE_COUNTS
from ..engine.predictor import Predictor
from ..engine.tag_settings import Calibration, TagSettings
from ..errors import InputError
from ..features.evidence import Contribution, Reasons
from ..features.held_out import Classes
from ..kernels import Array
from .block import LeftOut, logit, sigmoid
from .columns import ColumnView
from .terms import Terms

# The log-odds of a tag that has no rows. Its probability rounds to 0.
_NEVER = -800.0
_LEAST_GROWTH = 0.1  # A model that has shrunk further must not take one row for more than ten.
_UNTUNED_OFFSET = -0.5  # Nearly all terms are positive, so a row that has few speaks against a tag.


def _untuned(priors: Array) -> TagSettings:
    """Rivalry moves a row's tags only as far as they are likelier, all together, than their priors."""
    usual_total = float(np.logaddexp.reduce(priors, initial=_NEVER))
    return TagSettings(later_tags=Calibration(offset=_UNTUNED_OFFSET - TagSettings.rivalry * usual_total))


class TagPredictor(Predictor):
    """Its `scores` are each tag's log-odds: rows x `labels`. A tag's class is its place there, plus 1."""

    def _prepare(self, threads: int) -> None:
        tally, self.tags = self.tally, names_in(self.tally.classes)
        self.labels, self.classes = class_array(self.tags), Classes(tally.class_weights[:1], np.ones(1))
        self.features = [ColumnView(feature, tally.class_weights) for feature in tally.features]  # type: ignore[misc]
        tuned_on = self.settings.rows if self.settings.tagging else 0
        growth = max(tally.size_in_rows / tuned_on, _LEAST_GROWTH) if tuned_on else 1
        self.terms = Terms.of_tally(tally, self.settings.fields, growth)
        self.tagging = self.settings.tagging or _untuned(self.terms.prior[1:])
        self.weights = np.array(self.tagging.weights or self.terms.default_weights)
        if len(self.weights) != len(self.terms.default_weights):
            raise InputError("The model is damaged: its weights do not fit its columns. Train it again.")
        own = [self.tagging.tags.get(tag, self.tagging.later_tags) for tag in self.tags]
        biases, self.slopes, self.offsets = np.reshape(own, (len(own), 3)).T
        self.biases = biases + self.tagging.intercept
        self.absent = tally.class_weights[1:] == 0
        # The answer to a row that gives no evidence.
        self.base = np.where(self.absent, _NEVER, self.terms.prior[1:])
        self.always_tags = not tally.tag_sets.has_untagged_rows

    def given(self, scores: Array, sorts: Array, cut: float | None = None) -> Array:
        """Rows x tags: whether each tag is given. `sorts` are the rows' places in `by_sort`.

        Without a `cut`, each sort of row has its own. If every learned row had a tag, so has every answer.
        """
        if cut is not None:
            return (sigmoid(scores) >= cut) & ~self.absent
        cuts = np.array([own.tagging.cut for own in self.by_sort])
        given = scores >= logit(cuts)[sorts, None]
        if self.always_tags and self.tags:
            given[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return given

    def _fill(self, batch: Batch, out: Array, informed: Array, left_out: LeftOut | None = None) -> None:
        for piece, terms in self.terms.of(batch, left_out) if self.tags else ():
            own, rivals, informed[piece] = self._sums(terms)
            calibrated = self.slopes * (own + rivals[:, None]) + self.offsets
            out[piece] = np.where(informed[piece, None] & ~self.absent, calibrated, terms[-1, :, 1:])
        out[:, self.absent] = _NEVER

    def _sums(self, terms: Array) -> tuple[Array, Array, Array]:
        """For each row: each tag's z, what all tags add to each, and whether it gave any evidence."""
        own = np.einsum("t,trk->rk", self.weights, terms[:, :, 1:]) + self.biases
        own[:, self.absent] = _NEVER
        largest = own.max(axis=1)
        total = largest + np.log(np.exp(own - largest[:, None]).sum(axis=1))
        return own, self.tagging.rivalry * total, self.terms.informed(terms)

    def left_out_scores(self, rows: Labelled, copies: Array) -> Array:
        """Those of learned rows, each as if the counts lacked so many `copies` of it."""
        out, left_out = np.empty((rows.rows, len(self.tags))), LeftOut.of(rows, self.tally.classes, copies)
        self._fill(rows.batch, out, np.zeros(rows.rows, np.uint8), left_out)
        return out

    def _correct(self, hashes: Array, scores: Array, informed: Array) -> None:
        rows, labels = self.state.corrections.find(hashes)
        chances = LEFT_TO_THE_COUNTS * sigmoid(scores[rows])
        for own, tags in zip(chances, labels, strict=True):
            own[positions(tags, self.tags)] += 1 - LEFT_TO_THE_COUNTS
        scores[rows] = np.where(self.absent, _NEVER, logit(chances.clip(1e-300)))
        informed[rows] = np.maximum(informed[rows], 1)

    def reasons(self, row: Batch, tag: int) -> Reasons:
        """For a row of this predictor's sort: terms that add up to the log-odds of the tag at this place."""
        reasons, slope = Reasons(), float(self.slopes[tag])
        for block, place in zip(self.terms.blocks, self.terms.places, strict=True):
            block.explain(row, tag + 1, slope * self.weights[place], reasons)
        reasons.settle()
        ((_, terms),) = self.terms.of(row)
        _, (rivals,), (informed,) = self._sums(terms)
        if not informed or self.absent[tag]:
            reasons.contributions = [Contribution(None, "prior", float(self.base[tag]))]
        else:
            reasons.contributions += self._other_terms(tag, float(rivals))
        return reasons

    def _other_terms(self, tag: int, rivals: float) -> Iterator[Contribution]:
        slope = float(self.slopes[tag])
        yield Contribution(
            None, "prior", float(slope * (self.base[tag] + self.biases[tag]) + self.offsets[tag])
        )
        if rivals:
            yield Contribution(None, "all the tags together", slope * rivals)
