"""The block of a text: six terms each for its words, its runs of words and its character n-grams."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..data.batch import Batch
from ..features.evidence import Reasons
from ..features.operations import Operations, Words
from ..features.text import TextFeature, words
from ..kernels import Array, Rows, _core
from .block import Block, Filler, LeftOut
from .counts import N_TERMS, WORD_WEIGHTS, CountTerms, ScoresOf, gather_counts

# Typical fitted weights, for n-grams of words and of characters.
_NGRAM_WEIGHTS = (0.15, -0.25, 0.0, 2.0, 1.2, 3.0)
_CHARACTER_WEIGHTS = (0.1, -0.12, -0.7, 0.7, -0.5, 3.0)


class TextBlock(Block):
    def __init__(self, feature: TextFeature, sizes: Array, growth: float) -> None:
        self.feature, self.terms = feature, CountTerms(sizes, growth)
        self.default_weights = WORD_WEIGHTS + _NGRAM_WEIGHTS * (feature.ngrams - 1)
        if feature.kind.chars:
            self.default_weights += _CHARACTER_WEIGHTS

    def read(self, batch: Batch) -> Filler:
        encoded, fillers = self.feature.kernel.encode(self.feature.source.read(batch)), []
        for table, (ids, starts) in zip(self.feature.tables, encoded, strict=False):
            places, cells = gather_counts(table, ids)
            fillers.append(self.terms.filler(Rows(places, starts), cells))

        def fill(piece: slice, left_out: LeftOut | None, out: Array) -> None:
            for at, filler in enumerate(fillers):
                filler(piece, left_out, out[at * N_TERMS : (at + 1) * N_TERMS])

        return fill

    def operations(self, weights: Array) -> Operations:
        text, ids = self.feature.described()

        def words_of(block: int, scores_of: ScoresOf, damping: float) -> Operations:
            scores = scores_of(self.feature.tables[block], ids[block])
            yield Words(text, block, scores, np.zeros(len(self.terms.sizes) - 1), damping)

        for block, own in enumerate(weights.reshape(-1, N_TERMS)):
            yield from self.terms.operations(own, partial(words_of, block))

    def explain(self, row: Batch, tag: int, weights: Array, reasons: Reasons) -> None:
        feature, texts = self.feature, self.feature.source.read(row)
        if (text := texts[0]) is None:
            reasons.ignored.append(f"{feature.column} is missing")
            return
        reasons.show(feature.column, text)
        scored, in_order = feature.kernel.encode(texts), feature.kernel.encode(texts, repeats=True)
        by_place = []
        for at, table in enumerate(feature.tables):
            ids, own_weights = np.sort(scored[at][0]), weights[at * N_TERMS : (at + 1) * N_TERMS]
            added = self.terms.by_feature(table.cells(ids), tag, own_weights)
            # A feature counts once in a text, so its places share what it adds.
            distinct, which, times = np.unique(in_order[at][0], return_inverse=True, return_counts=True)
            by_place.append((added[np.searchsorted(ids, distinct)] / times)[which])
        tokens = _core.tokenise(text, bool(feature.kind.negation))
        if lengths := feature.kind.chars:
            by_place[0] = words.with_characters(
                by_place[0], by_place.pop(), tokens[: feature.char_tokens], lengths
            )
        words.attribute(feature.column, tokens, by_place, True, reasons)
